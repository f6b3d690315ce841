"""Draws a tuning's conclusions, once its trials and its check are over."""

import math
import secrets
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from bench import wording
from bench.core.evaluation import Score
from bench.core.run import Run, run_id
from bench.core.tuning import KV_CACHE, Gain, Role, Tuning, TuningRole, TuningScope, changes
from bench.evaluate import accuracy_wording
from bench.stats.accuracy import AccuracyDifference, difference, extreme_differences
from bench.stats.capacity import capacity
from bench.stats.saturation_causes import lacks_kv_cache, why_it_saturates
from bench.tune import schedule
from bench.tune.gain import gain, pooled
from bench.tune.space import changes_answers
from bench.tune.trial_search import TrialSearch

AS_GOOD = Gain(1.0, 1.0, 1.0)


def lost_accuracy(before: Score | None, after: Score, remit: TuningScope) -> str | None:
    """Says why a setting that changes answers may not be used, or returns None if it may."""
    if not (before and (loss := difference(before, after))):
        return "Its answers could not be compared with the baseline's."
    tolerated = remit.tolerated_loss_pts
    extremes = extreme_differences(before, after) or ()
    if len({_why_too_large(each, tolerated) is None for each in extremes}) > 1:
        return "Too many answers were unreadable or cut off to tell whether it loses accuracy."
    return _why_too_large(loss, tolerated)


def _why_too_large(loss: AccuracyDifference, tolerated_pts: float | None) -> str | None:
    if loss.low > 0 and (tolerated_pts is None or 100 * loss.low > tolerated_pts):
        return f"It is less accurate by {accuracy_wording.gap(loss)}."
    if tolerated_pts is not None and 100 * loss.high > tolerated_pts:
        most = accuracy_wording.points_at_most(loss.high)
        return f"It may lose up to {most} points of accuracy, and you tolerate {tolerated_pts:g}."
    return None


def is_checked(tuning: Tuning) -> bool:
    """Tells whether the check is over: it is done, a start failed, or there is no time for it."""
    is_over = len(tuning.checks) == len(tuning.check_order)
    return (
        is_over or any(check.failure for check in tuning.checks) or schedule.check_s(tuning) is None
    )


def conclude(
    tuning: Tuning,
    search: TrialSearch,
    load: Callable[[str], Run],
    baseline_marks: Score | None = None,
    best_marks: Score | None = None,
) -> tuple[Tuning, list[Run]]:
    """Returns the finished tuning, and the new runs that stand for its baseline and its choice.

    Each run pools the starts that its settings had in the check. `load` fetches a run by its id.
    """
    challenger, baseline = search.tried[tuning.challenger or 0], search.tried[0]
    starts: dict[str, list[Run]] = {"baseline": [], "best": []}
    for role, check in zip(tuning.check_order, tuning.checks, strict=False):
        if check.run:
            starts[role].append(load(check.run))
    result = _gain(tuning, starts) if baseline.run else Gain(is_shown=True)

    def pooled_run(role: Role, checks: list[Run], trial: Run | None) -> Run:
        run = pooled(checks or list(filter(None, [trial])))
        name = run_id(run.model, f"{'tuned' if role == 'best' else role}-{secrets.token_hex(3)}")
        return replace(run, id=name, part_of=TuningRole(tuning.id, role, tuning.budget_s))

    new_runs = []
    if baseline.run:
        is_unbeaten = not result.is_shown and result.value is not None
        baseline_role: Role = "best" if is_unbeaten else "baseline"
        new_runs.append(pooled_run(baseline_role, starts["baseline"], baseline.run))
    if result.is_shown:
        best = pooled_run("best", starts["best"], challenger.run)
        changed = {
            name: getattr(challenger.settings, name) or tuning.defaults.get(name)
            for name in changes(baseline.settings, challenger.settings)
        }
        baseline_rps = capacity(new_runs[0], tuning.sla).for_budget if new_runs else None
        part = TuningRole(tuning.id, "best", tuning.budget_s, result, changed, baseline_rps)
        new_runs.append(replace(best, part_of=part))
    finished = replace(
        tuning,
        baseline=new_runs[0].id if baseline.run else None,
        best=new_runs[-1].id,
        gain=result,
        effects=search.effects(challenger) if result.is_shown else (),
    )
    notes = tuple(_notes(finished, search, new_runs, baseline_marks, best_marks))
    return replace(finished, notes=notes), new_runs


def _gain(tuning: Tuning, starts: dict[str, list[Run]]) -> Gain:
    """Works out the gain over a baseline that ran, from the check's runs of each role."""
    if tuning.only_the_baseline_ran or not tuning.meets_the_sla:
        return Gain()
    if not tuning.challenger:  # the baseline was the best trial
        had_no_time_for_a_rival = len(tuning.trials) == 1 and tuning.was_cut_short
        return Gain() if had_no_time_for_a_rival else AS_GOOD
    if len(starts["baseline"]) + len(starts["best"]) != len(tuning.check_order):
        return Gain()
    return gain(starts["baseline"], starts["best"], tuning.sla)


def _notes(
    tuning: Tuning, search: TrialSearch, runs: list[Run], before: Score | None, after: Score | None
) -> Iterator[str]:
    """Yields what the user should know about the result. The sentences are stored with it."""
    baseline, best = tuning.trials[0].settings, runs[-1].setup.settings
    if len(runs) == 2 and tuning.gain.value:
        was, now = (wording.capacity_figure(capacity(run, tuning.sla)) for run in runs)
        yield f"In the check, the tuned settings carried {now}, and the baseline {was}."
    if tuning.baseline and (limit := why_it_saturates(runs[0])):
        yield f"What held the baseline back: {limit}"
    if tuning.was_cut_short or not tuning.checks:
        enough_s = max(schedule.least_budget_s(tuning), 1.5 * tuning.budget_s)
        left = "every promising trial" if tuning.checks else "the check"
        yield (
            f"There was no time for {left}: a start takes "
            f"{wording.duration(schedule.start_s(tuning))} here. Try a budget of "
            f"{60 * math.ceil(enough_s / 60):,} s."
        )
    if changes_answers(baseline, best):
        if before and after:
            yield accuracy_wording.comparison_sentence(
                "The tuned one", "the baseline", after, before
            )
        else:
            yield "An 8-bit KV cache can change answers, and no task was given to check them."
    elif lacks_kv_cache(runs[-1]) and not tuning.scope.may_change_answers:
        yield (
            "The KV cache fills up. An 8-bit one holds twice as much, but it can change answers, "
            "so it is tried only if you allow that."
        )
    if tuning.scope.may_change_answers and len(search.space.values(KV_CACHE)) == 1:
        yield "An 8-bit KV cache was allowed, but could not be tried on this set-up."
