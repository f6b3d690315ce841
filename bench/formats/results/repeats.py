"""One step is often in several files: a tool's exports, its log, and its user's own summary."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from bench.core.step import Step
from bench.formats.results import aiperf, plain_table
from bench.formats.results.reading import Reading, with_requests

_ROUNDING = 0.006  # of a figure with two decimals


def merged(readings: Sequence[Reading]) -> list[Reading]:
    """Each step once, with all that its files say of it."""
    kept: dict[tuple[object, ...], list[Reading]] = defaultdict(list)
    # The fullest account comes first: one that names its model, then one with exact figures.
    for reading in sorted(readings, key=lambda r: (r.model is None, r.step.records is None)):
        step = reading.step
        copies = kept[reading.tool, step.requests, step.throughput_rps, repr(step.latency_ms)]
        if all(replace(other, file=reading.file) != reading for other in copies):
            copies.append(reading)
    single = [reading for copies in kept.values() for reading in copies]
    exports: dict[tuple[object, ...], list[Reading]] = defaultdict(list)
    for reading in (reading for reading in single if reading.tool == aiperf.TOOL):
        _add_export(exports[reading.folder, reading.step.requests], reading)
    others = [reading for reading in single if reading.tool != aiperf.TOOL]
    return others + [reading for beside in exports.values() for reading in beside]


def _add_export(beside: list[Reading], reading: Reading) -> None:
    index = next((i for i, other in enumerate(beside) if _is_part_of(other, reading)), None)
    if index is None:
        beside.append(reading)
    elif reading.step.records and not beside[index].step.records:
        step = with_requests(beside[index].step, reading.step.records.table.tolist())
        beside[index] = replace(beside[index], step=step)


def _is_part_of(first: Reading, second: Reading) -> bool:
    if first.file == second.file or second.model:
        return False
    means = [
        [r.step.latency_ms.get(metric, {}).get("mean") for r in (first, second)]
        for metric in ("ttft", "e2e")
    ]
    # Without streaming there is no TTFT in any of them.
    stated = [pair for pair in means if pair != [None, None]]
    return bool(stated) and all(
        one and two and math.isclose(one, two, abs_tol=_ROUNDING) for one, two in stated
    )


def restating(readings: Sequence[Reading], optional: Collection[str]) -> dict[str, str]:
    """The logs and tables that only repeat what a tool saved, each with that as its cause."""
    saved, by_file = [], defaultdict(list)
    for reading in readings:
        if reading.printed or (reading.tool == plain_table.TOOL and reading.file in optional):
            by_file[reading.file].append(reading)
        elif reading.tool != plain_table.TOOL:
            saved.append(reading)
    saved.sort(key=_pace)

    def is_saved(row: Reading) -> bool:
        slack = _ROUNDING + 0.005 * _pace(row)
        low = bisect_left(saved, _pace(row) - slack, key=_pace)
        near = saved[low : bisect_right(saved, _pace(row) + slack, key=_pace)]
        return any(
            _agree(row.step, other.step)
            for other in near
            if row.printed or not row.model or (other.model or "").endswith(row.model)
        )

    found = {
        file: f"{file} only repeats results that the tool saved."
        for file, rows in by_file.items()
        if all(map(is_saved, rows))
    }
    # Where the steps were saved, a log without a saved result is a warm-up or a trial.
    logged = {by_file[file][0].folder for file in found if by_file[file][0].printed}
    for file, (first, *_) in by_file.items():
        if first.printed and first.folder in logged and file in optional:
            found.setdefault(file, f"{file} is a log among saved results. Import it alone.")
    return found


def _pace(reading: Reading) -> float:
    return reading.step.throughput_rps or 0


def _agree(rounded: Step, exact: Step) -> bool:
    pairs = [
        (rounded.output_tokens_per_s, exact.output_tokens_per_s),
        *(
            (ms, exact.latency_ms.get(metric, {}).get(rank))
            for metric, figures in rounded.latency_ms.items()
            for rank, ms in figures.items()
        ),
    ]
    close = [
        abs(one - two) <= (0.5 if one == round(one) else 0.051)
        for one, two in pairs
        if one is not None and two is not None
    ]
    return bool(close) and all(close)
