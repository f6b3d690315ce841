"""Works out an imported run's workload, from its files and from any name that the user gives."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec.structs import replace

from bench.core import catalogue
from bench.core.matching import same_prompts, similar_lengths
from bench.core.workload import Workload
from bench.formats.results.reading import Reading


def workload_of(
    sweep: Sequence[Reading], given: str | None = None, stored: Iterable[Workload] = ()
) -> tuple[Workload, str | None]:
    """Returns a sweep's workload, and a warning or None.

    If `given` names a built-in or stored workload whose lengths contradict the files, that name is
    not used, and the warning says why.
    """
    from_files = _from_files(sweep, sweep[0].dataset)
    if not given or given == sweep[0].dataset:
        return from_files, None
    same_name = _with_name(given, catalogue.workloads().values()) or _with_name(given, stored)
    if not same_name:
        return _from_files(sweep, given), None
    total = sweep[0].total_tokens
    for other in same_name:
        renamed = replace(from_files, name=other.name, title=other.label)
        if _fits(renamed, total, other):
            return renamed, None
    lengths = f"{total:,.0f} a request" if total else from_files.lengths()
    return from_files, (
        f"It does not count as {same_name[0].label}, because its lengths in tokens are {lengths}, "
        f"and that workload's are {same_name[0].lengths()}."
    )


def _with_name(name: str, workloads: Iterable[Workload]) -> list[Workload]:
    return [
        workload
        for workload in workloads
        if name.lower() in (workload.name.lower(), workload.label.lower())
    ]


def _fits(from_files: Workload, total_tokens: float | None, other: Workload) -> bool:
    """Returns whether the files' workload has the same prompts as `other`, or similar lengths."""
    other_total = (
        other.input_tokens and other.output_tokens and other.input_tokens + other.output_tokens
    )
    return same_prompts(from_files, other) or (
        similar_lengths(from_files.input_tokens, other.input_tokens)
        and similar_lengths(from_files.output_tokens, other.output_tokens)
        and similar_lengths(total_tokens, other_total)
    )


def _from_files(sweep: Sequence[Reading], name: str | None) -> Workload:
    """Returns a workload with the sweep's mean input and output lengths."""

    def mean(lengths: list[float | None]) -> int | None:
        known = [length for length in lengths if length]
        return max(1, round(fmean(known))) if known else None

    built_in = next(iter(_with_name(name or "", catalogue.workloads().values())), None)
    return Workload(
        name=built_in.name if built_in else (name or "imported").lower(),
        title=built_in.title if built_in else name or "Imported",
        input_tokens=mean([reading.step.input_tokens for reading in sweep]),
        output_tokens=mean([reading.step.output_tokens for reading in sweep]),
        second_hand=True,
    )
