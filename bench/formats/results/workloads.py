"""An imported run's workload: what its files say, or one that the user names if they allow it."""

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
    """With a warning if the files contradict the name, which is then not taken."""
    own = _stated(sweep, sweep[0].dataset)
    if not given or given == sweep[0].dataset:
        return own, None
    namesakes = _called(given, catalogue.workloads().values()) or _called(given, stored)
    if not namesakes:
        return _stated(sweep, given), None
    total = sweep[0].total_tokens
    for other in namesakes:
        named = replace(own, name=other.name, title=other.label)
        if _fits(named, total, other):
            return named, None
    lengths = f"{total:,.0f} a request" if total else own.lengths()
    return own, (
        f"It is not filed under {namesakes[0].label}, whose tokens are {namesakes[0].lengths()}: "
        f"the files' are {lengths}."
    )


def _called(name: str, workloads: Iterable[Workload]) -> list[Workload]:
    return [x for x in workloads if name.lower() in (x.name.lower(), x.label.lower())]


def _fits(own: Workload, total_tokens: float | None, other: Workload) -> bool:
    whole = other.input_tokens and other.output_tokens and other.input_tokens + other.output_tokens
    return same_prompts(own, other) or (
        similar_lengths(own.input_tokens, other.input_tokens)
        and similar_lengths(own.output_tokens, other.output_tokens)
        and similar_lengths(total_tokens, whole)
    )


def _stated(sweep: Sequence[Reading], name: str | None) -> Workload:
    def mean(lengths: list[float | None]) -> int | None:
        known = [length for length in lengths if length]
        return max(1, round(fmean(known))) if known else None

    built_in = next(iter(_called(name or "", catalogue.workloads().values())), None)
    return Workload(
        name=built_in.name if built_in else (name or "imported").lower(),
        title=built_in.title if built_in else name or "Imported",
        input_tokens=mean([reading.step.input_tokens for reading in sweep]),
        output_tokens=mean([reading.step.output_tokens for reading in sweep]),
        second_hand=True,
    )
