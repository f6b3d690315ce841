"""Finds steps that appear in more than one file, so that each is imported once.

One step is often in a tool's exports, in its log and in its user's own summary.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from bench.core.step import Step
from bench.formats.results import aiperf, plain_table
from bench.formats.results.reading import Reading, with_requests

_ROUNDING = 0.006  # the most that printing with two decimals changes a figure, with a margin


def merged(readings: Sequence[Reading]) -> list[Reading]:
    """Returns each step once, with what its several files say about it combined."""
    by_figures: dict[tuple[object, ...], list[Reading]] = defaultdict(list)
    # The fullest account comes first: one that names its model, then one with exact figures.
    for reading in sorted(readings, key=lambda r: (r.model is None, r.step.records is None)):
        step = reading.step
        copies = by_figures[reading.tool, step.requests, step.throughput_rps, repr(step.latency_ms)]
        if all(replace(other, file=reading.file) != reading for other in copies):
            copies.append(reading)
    distinct = [reading for copies in by_figures.values() for reading in copies]
    exports: dict[tuple[object, ...], list[Reading]] = defaultdict(list)
    for reading in (reading for reading in distinct if reading.tool == aiperf.TOOL):
        _add_export(exports[reading.folder, reading.step.requests], reading)
    others = [reading for reading in distinct if reading.tool != aiperf.TOOL]
    return others + [reading for same_folder in exports.values() for reading in same_folder]


def _add_export(same_folder: list[Reading], reading: Reading) -> None:
    """Adds an AIPerf reading to those of its folder, or merges it into one of the same step."""
    index = next((i for i, other in enumerate(same_folder) if _is_same_step(other, reading)), None)
    if index is None:
        same_folder.append(reading)
    elif reading.step.records and not same_folder[index].step.records:
        step = with_requests(same_folder[index].step, reading.step.records.table.tolist())
        same_folder[index] = replace(same_folder[index], step=step)


def _is_same_step(first: Reading, second: Reading) -> bool:
    """Returns whether `second` is another AIPerf export of the step that `first` describes."""
    if first.file == second.file or second.model:
        return False
    means = [
        [r.step.latency_ms.get(metric, {}).get("mean") for r in (first, second)]
        for metric in ("ttft", "e2e")
    ]
    # Without streaming there is no TTFT in any of them.
    stated = [pair for pair in means if pair != [None, None]]
    return bool(stated) and all(
        first_ms and second_ms and math.isclose(first_ms, second_ms, abs_tol=_ROUNDING)
        for first_ms, second_ms in stated
    )


def redundant_files(readings: Sequence[Reading], optional: Collection[str]) -> dict[str, str]:
    """Returns the logs and tables that add nothing to a tool's saved results, each with the reason.

    `optional` holds the files that came among others, and so may be skipped.
    """
    saved, by_file = [], defaultdict(list)
    for reading in readings:
        if reading.printed or (reading.tool == plain_table.TOOL and reading.file in optional):
            by_file[reading.file].append(reading)
        elif reading.tool != plain_table.TOOL:
            saved.append(reading)
    saved.sort(key=_throughput)

    def is_saved(row: Reading) -> bool:
        tolerance = _ROUNDING + 0.005 * _throughput(row)
        low = bisect_left(saved, _throughput(row) - tolerance, key=_throughput)
        near = saved[low : bisect_right(saved, _throughput(row) + tolerance, key=_throughput)]
        return any(
            _agree(row.step, other.step)
            for other in near
            if row.printed or not row.model or (other.model or "").endswith(row.model)
        )

    reasons = {
        file: f"{file} only repeats results that the tool saved."
        for file, rows in by_file.items()
        if all(map(is_saved, rows))
    }
    # Where the steps were saved, a log without a saved result is a warm-up or a trial.
    log_folders = {by_file[file][0].folder for file in reasons if by_file[file][0].printed}
    for file, (first, *_) in by_file.items():
        if first.printed and first.folder in log_folders and file in optional:
            reasons.setdefault(file, f"{file} is a log among saved results. Import it alone.")
    return reasons


def _throughput(reading: Reading) -> float:
    return reading.step.throughput_rps or 0


def _agree(rounded: Step, exact: Step) -> bool:
    """Returns whether the figures that two steps both have are equal, allowing for rounding."""
    pairs = [
        (rounded.output_tokens_per_s, exact.output_tokens_per_s),
        *(
            (ms, exact.latency_ms.get(metric, {}).get(rank))
            for metric, figures in rounded.latency_ms.items()
            for rank, ms in figures.items()
        ),
    ]
    close = [
        abs(rounded_value - exact_value)
        <= (0.5 if rounded_value == round(rounded_value) else 0.051)
        for rounded_value, exact_value in pairs
        if rounded_value is not None and exact_value is not None
    ]
    return bool(close) and all(close)
