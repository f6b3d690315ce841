"""Groups runs by set-up and by workload, and chooses the best run of a group.

The choice never looks at a run's results, because that would favour lucky runs.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from bench.core import hardware, thinking
from bench.core.matching import same_prompts, similar_lengths, workload_differences
from bench.core.run import Run, RunSize, Source
from bench.core.setups import RECORDED_SETTINGS, SETTINGS
from bench.core.workload import Workload

TRUST: dict[Source, int] = {
    "measured": 0,
    "imported": 1,
    "observed": 2,
    "reported": 3,
    "predicted": 4,
}
"""The order in which kinds of source are trusted, with the most trusted first."""


def preference(run: Run, extent: RunSize) -> tuple[float, ...]:
    """Returns the key that sorts runs of one kind of source, best first.

    Finished runs come first, then capacity searches, then longer runs, then newer ones.
    """
    if run.source == "measured":
        # Two searches of one budget differ by a step or two, which must not outweigh the date.
        fullness = round(math.log2(extent.seconds)) if extent.seconds else 0
    else:
        fullness = extent.steps
    newest = -run.created_at.timestamp() if run.created_at else 0
    return run.state != "finished", run.searched_sla is None, -fullness, newest


def best_of(
    runs: Sequence[Run],
    extents: Mapping[str, RunSize],
    can_answer: Callable[[Run], bool],
    rivals_sources: Counter[str | None] | None = None,
) -> Run:
    """Chooses the run that a candidate's figures will come from.

    The most trusted kind of source wins, and the user's own runs come before built-in ones. Among
    those, it takes the first by `preference` that can answer the SLA. A tie goes to a source that
    also covers the rivals, so that like is compared with like. A tuning's check comes after any
    longer search for the same SLA.
    """
    rivals_covered = rivals_sources or Counter()
    trust = min((TRUST[run.source], run.built_in) for run in runs)
    trusted = [run for run in runs if (TRUST[run.source], run.built_in) == trust]
    ranked = sorted(
        trusted,
        key=lambda run: (
            _is_a_weaker_check(run, trusted, extents),
            preference(run, extents[run.id]),
            -rivals_covered[run.credit],
            run.id,
        ),
    )
    if len(ranked) == 1:  # `can_answer` is slow
        return ranked[0]
    return next(filter(can_answer, ranked), ranked[0])


def _is_a_weaker_check(run: Run, others: Sequence[Run], extents: Mapping[str, RunSize]) -> bool:
    """Tells whether a run comes from a tuning, and another search for its SLA measured longer."""
    return run.part_of is not None and any(
        other.searched_sla == run.searched_sla
        and (extents[other.id].seconds or 0) > (extents[run.id].seconds or 0)
        for other in others
    )


def by_set_up(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups runs by their model, precision, engine settings and hardware."""
    groups: dict[tuple[object, ...], list[Run]] = {}
    for run in runs:
        setup = run.setup
        settings = thinking.settings_of(run)
        chosen = (setting.value(settings) for setting in RECORDED_SETTINGS if not setting.automatic)
        where = hardware.name_of(setup) or setup.endpoint
        groups.setdefault((run.model, setup.variant, where, *chosen), []).append(run)
    return [part for group in groups.values() for part in _by_stated_settings(group)]


def _by_stated_settings(group: list[Run]) -> list[list[Run]]:
    """Splits a group by the settings that vLLM would otherwise choose for itself.

    Only runs from the most trusted kind of source are kept, because a weaker source may have used
    any settings.
    """
    trust = min(TRUST[run.source] for run in group)
    parts: dict[tuple[object, ...], list[Run]] = {}
    for run in (run for run in group if TRUST[run.source] == trust):
        stated = (setting.value(run.setup.settings) for setting in SETTINGS if setting.automatic)
        parts.setdefault((run.setup.endpoint, *stated), []).append(run)
    return list(parts.values())


def by_workload(runs: Iterable[Run]) -> dict[Workload, list[Run]]:
    """Groups runs that can be ranked together. A group's key is its first run's workload."""
    exact: dict[Workload, list[Run]] = {}
    for run in runs:
        exact.setdefault(run.workload.with_thinking(0), []).append(run)
    groups: dict[Workload, list[Run]] = {}
    for workload, its_runs in exact.items():
        group_key = next((key for key in groups if _belongs(its_runs, key, groups[key])), workload)
        groups.setdefault(group_key, []).extend(its_runs)
    return groups


def _belongs(runs: Sequence[Run], group_workload: Workload, group: Sequence[Run]) -> bool:
    """Tells whether runs of one exact workload can join a group."""
    workload, models = runs[0].workload.with_thinking(0), {run.model for run in runs}
    if not workload_differences(workload, group_workload):
        return True
    # Models may answer the same prompts at different lengths. If one model has two lengths, though,
    # the lengths were set by the test, and the workloads really differ.
    return same_prompts(workload, group_workload) and all(
        similar_lengths(run.workload.output_tokens, workload.output_tokens)
        for run in group
        if run.model in models
    )


def on_workload(runs: Iterable[Run], workload: Workload) -> list[Run]:
    """Returns the runs that can be ranked on a workload."""
    all_runs = list(runs)
    matching_ids = {run.id for run in all_runs if not workload_differences(run.workload, workload)}
    if not workload.second_hand:
        return [run for run in all_runs if run.id in matching_ids]
    groups = by_workload(sorted(all_runs, key=lambda run: run.workload != workload))
    return next((group for group in groups.values() if group[0].id in matching_ids), [])
