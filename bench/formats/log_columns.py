"""Reads the columns that a log may have beside times and lengths: sessions, ends and sharing."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bench.core.errors import InputError
from bench.formats import cells, units
from bench.formats.common_starts import Blocks, blocks_of_text
from bench.formats.prompts import PromptRow
from bench.formats.table import ParsedTable, header_key

_SESSIONS = """conversationid sessionid litellmsessionid xsessionid xlitellmsessionid
heliconesessionid genaiconversationid threadid chatid session conversation""".split()  # noqa: SIM905
_ENDS = ("endtime", "endedat", "finishedat", "completedat", "end")
_DURATIONS = ("latency", "e2elatency", "duration", "requestduration", "responsetime", "elapsedtime")
_CACHED = ("cachedtokens", "cachereadinputtokens", "cachereadtokens", "cachedinputtokens")
_NO_VALUE = ("", "-", "null", "none", "nan", "n/a", "#n/a", "na", "undefined", "unknown")
COLUMNS = {
    "session": (*_SESSIONS, *(f"metadata{name}" for name in _SESSIONS)),
    "end": tuple(name + unit for name in _ENDS for unit in ("", *units.SECONDS)),
    "duration": tuple(name + unit for name in _DURATIONS for unit in (*units.SECONDS, "")),
    "cached": (*_CACHED, "prompttokensdetailscachedtokens", "usageprompttokensdetailscachedtokens"),
    "cache_writes": ("cachecreationinputtokens",),
    "blocks": ("hashids",),
}
_AT_ANY_DEPTH = ("session", "cached", "cache_writes")
MOST_DEPTH = 4
SAMPLED_ITEMS = 200
BLOCK_SIZES = (512, *(2**power for power in range(12, -1, -1)))
"""The tokens of one block that are tried, starting with Mooncake's."""
FULL_TEXT_SHARE = 0.5
"""Text that is a smaller share of the logged tokens than this is only a part of the prompt."""


def paths_in(items: Sequence[tuple[str, Any]]) -> dict[str, tuple[str, ...]]:
    """Returns where JSON items hold each of these columns, if any of them has a value for it."""
    sample = items[:: max(1, len(items) // SAMPLED_ITEMS)]
    filled = dict.fromkeys(path for _, item in sample for path in _filled_paths(item))
    return {
        column: path
        for column, spellings in COLUMNS.items()
        for spelling in reversed(spellings)
        for path in reversed(filled)
        if header_key(path[-1]) == spelling and (len(path) == 1 or column in _AT_ANY_DEPTH)
    }


def _filled_paths(item: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, value in item.items() if isinstance(item, dict) else ():
        if isinstance(value, dict):
            if len(above) < MOST_DEPTH:
                yield from _filled_paths(value, (*above, key))
        elif value not in (None, "") and (header_key(key) == "hashids") == isinstance(value, list):
            yield (*above, key)


def sessions(table: ParsedTable) -> list[str]:
    """Returns each row's session id, which is empty where it has none."""
    ids = (row.get("session", "") for _, row in table.rows)
    return ["" if text.lower() in _NO_VALUE else text for text in ids]


def counts(table: ParsedTable, column: str) -> list[int | None]:
    """Returns a column of token counts. One that is all zeros was not filled in, so is unknown."""
    filled = _filled(table, column)
    values = cells.numbers(list(filled.values()), whole=True, mark=table.decimal_mark)
    by_row = dict(zip(filled, map(int, values), strict=True)) if any(values) else {}
    return [by_row.get(index) for index in range(len(table.rows))]


def leaves_cache_out(table: ParsedTable) -> bool:
    """Tells whether the input tokens leave out those of the cache, as in Anthropic's usage."""
    cached, inputs = (header_key(table.headers.get(column, "")) for column in ("cached", "input"))
    return cached.endswith("cachereadinputtokens") and inputs.endswith("inputtokens")


def durations_s(table: ParsedTable, times: Sequence[float]) -> list[float | None]:
    """Returns how long each request took, from its end or its latency.

    It raises an `InputError` if the column cannot be read, or does not give its unit.
    """
    by_row: dict[int, float] = {}
    if filled := _filled(table, "end"):
        ends = cells.seconds(list(filled.values()), table.headers["end"], mark=table.decimal_mark)
        by_row = {row: end - times[row] for row, end in zip(filled, ends, strict=True)}
        if not all(-1 <= seconds < cells.DAY_S for seconds in by_row.values()):
            raise InputError(f"{table.headers['end']} is not on the same clock as the start times.")
    elif filled := _filled(table, "duration"):
        header = table.headers["duration"]
        usual = units.of_header(f"{table.name}, {header}", header)
        is_in_ms = (usual.seconds or 1) < 1  # so "2,150" is thousands, as no answer takes 2 ms
        values, cell_units = cells.amounts(
            list(filled.values()), usual, table.decimal_mark, counts=is_in_ms
        )
        if any(unit.of != "time" for unit in cell_units):
            raise InputError(f"{header} has no unit. Add one to its name, as in {header}_ms.")
        by_row = {
            row: value * (unit.seconds or 1)
            for row, value, unit in zip(filled, values, cell_units, strict=True)
        }
    return [max(0.0, by_row[row]) if row in by_row else None for row in range(len(table.rows))]


def listed_blocks(table: ParsedTable, inputs: Sequence[int]) -> list[tuple[Blocks, float]]:
    """Returns each row's `hash_ids` and the tokens of one, which follow from the prompts' lengths.

    It raises an `InputError` if no size of block fits them.
    """
    lists = [re.findall(r"[\w.+-]+", row["blocks"]) for _, row in table.rows]
    pairs = [
        (len(ids), tokens) for ids, tokens in zip(lists, inputs, strict=True) if ids and tokens
    ]
    for size in BLOCK_SIZES:
        if sum(abs(count * size - tokens) <= size for count, tokens in pairs) >= 0.9 * len(pairs):
            return [(ids, size) for ids in lists]
    raise InputError("No size of block makes the hash_ids as long as the prompts.")


def text_of(row: PromptRow) -> bytes:
    """Returns a request's text in the order that a model reads it: tools first, then messages."""
    request = json.loads(row.written or "{}")
    parts = [request.get(key) for key in ("tools", "functions", "prompt") if key in request]
    texts = (json.dumps(part, ensure_ascii=False) for part in parts + request.get("messages", []))
    return "".join(texts).encode(errors="replace")


def text_blocks(text: bytes, input_tokens: int) -> tuple[Blocks, float]:
    """Returns a prompt's blocks and the tokens of one, or none if the log kept only part of it."""
    if not text or len(text) / 4 < FULL_TEXT_SHARE * input_tokens:
        return (), 0.0
    blocks = blocks_of_text(text)
    return blocks, input_tokens / len(blocks)


def _filled(table: ParsedTable, column: str) -> dict[int, tuple[str, str]]:
    """Returns the cells of a column that have a value, by their row."""
    column_cells = table.cells(column) if column in table.headers else []
    return {row: cell for row, cell in enumerate(column_cells) if cell[1].lower() not in _NO_VALUE}
