"""Which run speaks for a candidate. The choice never looks at a result, or it would pick luck."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from bench.core import hardware, thinking
from bench.core.matching import same_prompts, similar_lengths, workload_differences
from bench.core.run import Extent, Run, Source
from bench.core.setups import RECORDED_SETTINGS, SETTINGS
from bench.core.workload import Workload

TRUST: dict[Source, int] = {"measured": 0, "imported": 1, "reported": 2, "predicted": 3}


def preference(run: Run, extent: Extent) -> tuple[float, ...]:
    """Within a kind of source, smaller is better: the fuller, then the newer."""
    if run.source == "measured":
        # Two searches of one budget differ by a step or two, which must not outweigh the date.
        fullness = round(math.log2(extent.seconds)) if extent.seconds else 0
    else:
        fullness = extent.steps
    newest = -run.created_at.timestamp() if run.created_at else 0
    return run.state != "finished", run.searched_sla is None, -fullness, newest


def best_of(
    runs: Sequence[Run],
    extents: Mapping[str, Extent],
    can_answer: Callable[[Run], bool],
    rivals_sources: Counter[str | None] | None = None,
) -> Run:
    """The most direct kind, the user's own first; one that can answer the SLA; then `preference`.

    Between equals, a source that also speaks for the rivals compares like with like.
    """
    shared = rivals_sources or Counter()
    trust = min((TRUST[run.source], run.built_in) for run in runs)
    ranked = sorted(
        (run for run in runs if (TRUST[run.source], run.built_in) == trust),
        key=lambda run: (preference(run, extents[run.id]), -shared[run.credit], run.id),
    )
    return next(filter(can_answer, ranked), ranked[0]) if ranked[1:] else ranked[0]


def by_set_up(runs: Iterable[Run]) -> list[list[Run]]:
    """The runs of each candidate: a model, precision, settings and hardware."""
    alike: dict[tuple[object, ...], list[Run]] = {}
    for run in runs:
        setup = run.setup
        settings = thinking.spelt_out(run.model, setup)
        chosen = (x.value(settings) for x in RECORDED_SETTINGS if not x.automatic)
        where = hardware.name_of(setup) or setup.endpoint
        alike.setdefault((run.model, setup.variant, where, *chosen), []).append(run)
    return [part for group in alike.values() for part in _by_stated_settings(group)]


def _by_stated_settings(group: list[Run]) -> list[list[Run]]:
    """A lesser source may have had any settings, so only the best kind is told apart by them."""
    trust = min(TRUST[run.source] for run in group)
    parts: dict[tuple[object, ...], list[Run]] = {}
    for run in (run for run in group if TRUST[run.source] == trust):
        stated = (x.value(run.setup.settings) for x in SETTINGS if x.automatic)
        parts.setdefault((run.setup.endpoint, *stated), []).append(run)
    return list(parts.values())


def by_workload(runs: Iterable[Run]) -> dict[Workload, list[Run]]:
    """Runs that can be ranked together, under the first one's workload."""
    exact: dict[Workload, list[Run]] = {}
    for run in runs:
        exact.setdefault(run.workload.with_thinking(0), []).append(run)
    groups: dict[Workload, list[Run]] = {}
    for workload, own in exact.items():
        home = next((key for key in groups if _belongs(own, key, groups[key])), workload)
        groups.setdefault(home, []).extend(own)
    return groups


def _belongs(runs: Sequence[Run], home: Workload, there: Sequence[Run]) -> bool:
    own, models = runs[0].workload.with_thinking(0), {run.model for run in runs}
    if not workload_differences(own, home):
        return True
    # One model at two lengths of answer shows that the lengths were set, and are not its own.
    return same_prompts(own, home) and all(
        similar_lengths(run.workload.output_tokens, own.output_tokens)
        for run in there
        if run.model in models
    )


def on_workload(runs: Iterable[Run], workload: Workload) -> list[Run]:
    everything = list(runs)
    direct = {run.id for run in everything if not workload_differences(run.workload, workload)}
    if not workload.second_hand:
        return [run for run in everything if run.id in direct]
    groups = by_workload(sorted(everything, key=lambda run: run.workload != workload))
    return next((group for group in groups.values() if group[0].id in direct), [])
