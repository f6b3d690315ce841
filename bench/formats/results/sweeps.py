"""Builds a run from the readings of one sweep."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from msgspec import structs

from bench import wording
from bench.core import catalogue, hardware
from bench.core.errors import InputError
from bench.core.run import Claims, Run, run_id, to_json
from bench.core.setups import Precision, Setup
from bench.core.workload import Workload
from bench.formats.results.grouping import folders_of
from bench.formats.results.reading import Reading, check_order
from bench.formats.results.workloads import workload_of


def to_run(
    sweep: Sequence[Reading],
    model: str,
    gpu: str | None,
    workload_name: str | None = None,
    precision: Precision | None = None,
    stored: Iterable[Workload] = (),
) -> Run:
    """Returns the imported run for a sweep, with warnings about anything doubtful in its files.

    Its id comes from its content, so that importing it again adds nothing.
    """
    first, steps = sweep[0], tuple(reading.step for reading in sweep)
    catalogue_model = catalogue.find_model(model)
    # Only a quantised checkpoint's name proves its precision: others can be quantised on loading.
    named_precisions = (
        named
        for repo, named in (catalogue_model.precisions.items() if catalogue_model else ())
        if repo == model and named != "16-bit"
    )
    count = hardware.split(first.gpu)[0] or first.cards or 1
    setup = Setup(
        checkpoint=model if "/" in model else None,
        settings=structs.replace(
            first.settings, precision=precision or first.precision or next(named_precisions, None)
        ),
        variant=", ".join(filter(None, (first.label, *first.traits))) or None,
        engine=first.engine,
        engine_version=first.engine_version,
        gpu=hardware.with_card_count(gpu, count),
    )
    workload, contradiction = workload_of(sweep, workload_name, stored)
    warnings = (
        *(warning for reading in sweep for warning in reading.warnings),
        contradiction,
        _card_count_warning(count, gpu),
        _unused_fields_warning(sweep),
        _folders_warning(folders_of(sweep)),
    )
    files = sorted({PurePath(reading.file).name for reading in sweep})
    origin = files[0] if len(files) == 1 else wording.count(len(files), "file")
    return Run(
        id=run_id(catalogue.display_name(model), _digest([model, setup, workload, steps])),
        model=catalogue.display_name(model),
        source="imported",
        workload=workload,
        setup=setup,
        steps=steps,
        created_at=min((reading.date for reading in sweep if reading.date), default=None),
        credit=f"From {first.tool}: {origin}.",
        claims=Claims(offline_tokens_per_s=first.offline_tokens_per_s),
        warnings=tuple(dict.fromkeys(filter(None, warnings))),
    )


def _card_count_warning(stated: int, gpu: str | None) -> str | None:
    """Warns if the files show several GPUs, and `gpu` is missing or gives another count."""
    named_count = hardware.split(gpu)[0]
    if stated == 1 or (gpu and named_count in (None, stated)):
        return None
    if gpu:
        return f"The files show {stated} cards, but the run is recorded on {gpu}, as you asked."
    return f"The files show {stated} cards, but do not say which GPU they are."


def _folders_warning(folders: Sequence[str]) -> str | None:
    if len(folders) < 2:
        return None
    return (
        f"Its steps come from the folders {wording.listed(folders[:4])}. If those hold different "
        "set-ups, delete this run and import them separately."
    )


def _unused_fields_warning(sweep: Sequence[Reading]) -> str | None:
    values: dict[str, dict[str, None]] = {}
    for key, value in (pair for reading in sweep for pair in reading.unused):
        values.setdefault(key, {})[value[:40]] = None
    named = (f"{key} ({' or '.join(list(seen)[:3])})" for key, seen in values.items())
    return (
        f"Sizeup did not use these fields of the files: {', '.join(named)[:300]}."
        if values
        else None
    )


def to_claim(reading: Reading, credit: str, claims: Claims) -> Run:
    """Returns a reported run for a published figure that the user typed in."""
    if not reading.model:
        raise InputError("Name the model.")
    if not (reading.step.throughput_rps or reading.step.output_tokens_per_s):
        raise InputError("Give the throughput, in requests or in output tokens a second.")
    check_order(reading.step.latency_ms)
    run = to_run([reading], reading.model, reading.gpu)
    claim_id = run_id(run.model, _digest([run.id, credit, claims]))
    return structs.replace(run, id=claim_id, source="reported", credit=credit, claims=claims)


def _digest(content: object) -> str:
    return hashlib.sha256(to_json(content).encode()).hexdigest()[:8]
