"""Works out from a file's content which load-testing tool wrote it, and reads it."""

from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.formats.results import aiperf, guidellm, inference_perf, plain_table, printed, vllm
from bench.formats.results.reading import Reading
from bench.formats.text import decode, json_items, looks_like_json

TOOLS = "vllm bench, SGLang, GuideLLM, AIPerf, inference-perf, a table or a Sizeup bundle"
_JSON_READERS = (
    vllm.read_serve,
    vllm.read_throughput,
    guidellm.read,
    aiperf.read_summary,
    inference_perf.read,
)


def read_results(name: str, data: bytes) -> list[Reading] | None:
    """Returns one reading for each load level in a file, or None if it is not a tool's result."""
    content = decode(name, data)
    if looks_like_json(content):
        readings = _from_json(name, list(json_items(name, content)))
    elif printed.has_result_block(content):
        blocks = _from_json(name, list(printed.results(name, content)))
        readings = [replace(reading, printed=True) for reading in blocks or ()]
    else:
        readings = aiperf.read_csv(name, content) or plain_table.read(name, content)
    return readings and [replace(reading, file=name) for reading in readings]


def _from_json(name: str, items: list[tuple[str, Any]]) -> list[Reading] | None:
    where = name
    readings: list[Reading] = []
    try:
        if from_lines := aiperf.read_requests([item for _, item in items]):
            return from_lines
        for where, item in items:  # noqa: B007 (the error names it)
            item_readings = _read_item(item)
            if not item_readings:
                if readings:
                    raise InputError("This is not a result like those above it.")
                return None
            readings += item_readings
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    except KeyError as error:
        raise InputError(f"{where}: the field {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        field = _field_at_fault(dict(items).get(where), error)
        raise InputError(
            f"{where}: {field} does not hold what its tool writes ({error})."
        ) from error
    return readings or None


def _read_item(item: Any) -> list[Reading] | None:
    """Returns the readings from the first reader that recognises a JSON item."""
    if isinstance(item, dict):
        for read in _JSON_READERS:
            if readings := read(item):
                return readings
    return None


def _field_at_fault(item: Any, error: Exception) -> str:
    """Names the field that held a bad value. Python's error quotes only the value."""
    fields = item.items() if isinstance(item, dict) else ()
    keys = [key for key, value in fields if isinstance(value, str) and repr(value) in str(error)]
    return keys[0][:60] if len(keys) == 1 else "a field"
