"""Computes capacity: the highest arrival rate that one server sustains within an SLA.

The "knee" is the rate at which the SLA first breaks.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bench.core.run import Run
from bench.core.sla import Limit, Sla
from bench.core.step import KEPT_UP, Step
from bench.stats import predicted_band
from bench.stats.background_faults import Stalls, find_failures, sustainable
from bench.stats.breaking_points import FAILURES, OVERLOAD, knee_draws, lone_client
from bench.stats.capacity_result import HIDDEN_PACE, KNEE_NOT_REACHED, Capacity, too_few_requests
from bench.stats.curve import Curve, Level, open_loop
from bench.stats.fault_impact import FaultImpact, allowance_used, fault_impacts
from bench.stats.observed_latency import observed_capacity
from bench.stats.percentiles import (
    applies,
    meets,
    meets_limit,
    percentile,
    requests_needed,
    too_many_failures,
)
from bench.stats.rate_limit import QUOTA, SAFE_SHARE, known_quota, rate_limited
from bench.stats.run_cache import per_run
from bench.stats.users import at_pace, rps_per_user, user_capacity

CLOSED_LOOP_NOISE = 0.05


@per_run
def curve_of(run: Run) -> Curve:
    """Returns the curve of latency against rate that is fitted through the run's steps."""
    return Curve(run.steps, run.workload, run.analysis)


@per_run
def capacity(run: Run, sla: Sla) -> Capacity:
    """Returns the run's capacity within the SLA, by the best method that its steps allow."""
    return run.analysis.saved_result(repr(sla), Capacity, lambda: _capacity(run, sla))


def _capacity(run: Run, sla: Sla) -> Capacity:
    if run.workload.has_sessions:
        users = user_capacity(run, sla)
        return at_pace(users, rps_per_user(run, users.value or 1) or 0)
    if any(limit.metric == "tpot" for limit in sla.limits) and any(map(_has_no_tpot, run.steps)):
        return _without_the_untimed_steps(run, sla)
    result, quota_rps = _from_steps(run, sla), known_quota(run.steps)
    return _within_quota(result, quota_rps) if quota_rps else result


def _has_no_tpot(step: Step) -> bool:
    return step.valid and step.lacks_tpot and not step.overloaded


def _without_the_untimed_steps(run: Run, sla: Sla) -> Capacity:
    """Returns the capacity under a TPOT limit, for a run in which some steps have no TPOT.

    Those steps cannot pass that limit, though they can still miss another.
    """
    other_limits = tuple(limit for limit in sla.limits if limit.metric != "tpot")
    if (by_other_limits := capacity(run, replace(sla, limits=other_limits))).kind in (
        "missed",
        "none",
    ):
        return by_other_limits
    timed = _timed(run)
    if sum(map(_counted_s, timed.steps)) < sum(map(_counted_s, run.steps)) / 2:
        return Capacity(kind="unknown", note=HIDDEN_PACE)
    of_timed = capacity(timed, sla)
    return (
        by_other_limits
        if by_other_limits.value and of_timed.value and by_other_limits.value < of_timed.value
        else of_timed
    )


@per_run
def _timed(run: Run) -> Run:
    """Returns the run without the steps that have no TPOT."""
    return replace(run, steps=tuple(step for step in run.steps if not _has_no_tpot(step)))


def _within_quota(measured: Capacity, quota_rps: float) -> Capacity:
    """Caps a capacity at the server's rate limit.

    A brief step can pass above the limit, by using up the allowance of the rest of its window.
    """
    limit_note, safe_rps = rate_limited(quota_rps), SAFE_SHARE * quota_rps
    if not measured.value:
        return replace(measured, note=f"{limit_note} {measured.note}")
    if measured.kind == "ceiling":
        return replace(
            measured, value=min(measured.value, quota_rps), note=f"{limit_note} {measured.note}"
        )
    high = min(measured.at_best or math.inf, quota_rps / SAFE_SHARE)
    if measured.value < SAFE_SHARE * safe_rps:
        return replace(measured, high=high, note=f"{limit_note} {measured.note}".strip())
    value = min(measured.value, safe_rps)
    low = min(measured.for_budget or value, SAFE_SHARE * value)
    return Capacity(
        kind="estimate", value=value, low=low, high=high, binding=QUOTA, note=limit_note
    )


def _from_steps(run: Run, sla: Sla) -> Capacity:
    steps = [step for step in run.steps if step.valid]
    if not steps:
        note = "The run has no valid step." if run.steps else "Nothing has been measured."
        return Capacity(kind="unknown", note=note)
    if run.observation:
        return observed_capacity(run, sla, _predicted(run, sla))
    if run.is_simulated:
        return _predicted(run, sla)
    if limit := _missed_when_idle(steps, sla):
        note = f"Even a lone request misses {limit.describe()}."
        return Capacity(kind="none", value=0.0, low=0.0, high=0.0, binding=limit.name, note=note)
    if open_loop(steps):
        return from_curve(curve_of(run), sla)
    faults = fault_impacts(find_failures(sustainable(steps)), Stalls(), sla)
    return _ruled_out_by_faults(faults, steps, sla) or _from_best_step(run, steps, sla)


def _predicted(run: Run, sla: Sla) -> Capacity:
    if not predicted_band.is_predicted_curve(run):
        return Capacity(kind="unknown", note="One predicted step gives no capacity.")

    def knee(slowdown: float) -> tuple[float, str]:
        knees = ((rps, name) for name, rps in predicted_band.knees_rps(run, sla, slowdown).items())
        return min([(predicted_band.saturation_rps(run) / slowdown, OVERLOAD), *knees])

    (high, _), (value, binding), (low, _) = map(knee, predicted_band.slowdowns(run))
    if run.prediction and run.prediction.saturation_error:
        high = min(high, predicted_band.saturation_rps(run) * run.prediction.saturation_error)
    if not value:
        note = f"Even a light load is predicted to miss the limit on {binding}."
        if high:
            note += f" That is within the estimate's error, so it may carry up to {high:.2g} req/s."
        return Capacity(kind="none", value=0.0, low=0.0, high=high, binding=binding, note=note)
    binding = _real_cause(binding, run.steps, sla)
    return Capacity(kind="predicted", value=value, low=low, high=high, binding=binding)


def _real_cause(binding: str, steps: Sequence[Step], sla: Sla) -> str:
    """Names overload in place of a limit on TPOT that even an overloaded step kept.

    A curve takes every latency to be endless at saturation, but a queue adds nothing to TPOT.
    """
    limits = [limit for limit in sla.limits if limit.name == binding and limit.metric == "tpot"]
    was_kept = all(meets_limit(step, limit) for limit in limits for step in steps)
    return OVERLOAD if limits and was_kept and any(step.overloaded for step in steps) else binding


def from_curve(curve: Curve, sla: Sla) -> Capacity:
    """Returns the capacity from a fitted curve, allowing for failures and stalls at any load."""
    faults = fault_impacts(curve.failures, curve.stalls, sla)
    if not faults:
        return _from_knees(curve, sla)
    if ruled_out := _ruled_out_by_faults(faults, open_loop(curve.steps), sla):
        return ruled_out
    result = _from_knees(curve, sla)
    notes = [result.note, *(fault.sentence for fault in faults if fault.matters)]
    return replace(result, note=" ".join(filter(None, notes)))


def _ruled_out_by_faults(
    faults: list[FaultImpact], steps: Sequence[Step], sla: Sla
) -> Capacity | None:
    """Returns the capacity if failures or stalls may break the SLA at any load, or else None.

    That verdict holds even if one step passed.
    """
    used = allowance_used(faults)
    if percentile(used, 97.5) <= 1:
        return None
    worst = max(faults, key=lambda fault: fault.used[0])
    causes = " ".join(fault.sentence for fault in faults if fault is worst or fault.matters)
    if percentile(used, 2.5) > 1 and worst.widespread:
        note = f"{causes} So no rate meets the SLA."
        return Capacity(kind="none", value=0.0, low=0.0, high=0.0, binding=worst.name, note=note)
    if all(meets(step, sla) is False for step in steps):
        missed = _without_a_passing_step(steps, sla)
        return replace(missed, note=f"{missed.note} {causes}")
    note = f"{causes} That alone may break the SLA at any rate. Find its cause, or measure longer."
    return Capacity(kind="unknown", binding=worst.name, note=note)


def _from_knees(curve: Curve, sla: Sla) -> Capacity:
    """Returns the capacity from the lowest rate at which any part of the SLA breaks."""
    knees = knee_draws(curve, sla)
    # Failures also break a percentile, at the same rate, and are then the thing to name.
    binding = min(knees, key=lambda name: (knees[name][0], name not in (OVERLOAD, FAILURES)))
    draws = np.min(list(knees.values()), axis=0)
    if not curve.levels or draws[0] < _lowest_rate_shown(curve.levels[0], sla):
        if (
            binding == OVERLOAD
            and draws[0] < math.inf
            and not sla.limits
            and _has_few_failures(curve, sla)
        ):
            # With no latency limit, what an overloaded server completes is its capacity.
            low, high = (percentile(draws, rank) for rank in (2.5, 97.5))
            return Capacity(
                kind="estimate", value=float(draws[0]), low=low, high=high, binding=binding
            )
        if knees.get(FAILURES, draws)[0] == 0 or draws[0] == np.inf:
            binding = FAILURES
        return _below_every_rate(open_loop(curve.steps), sla, binding)
    rank = max((limit.percentile for limit in sla.limits), default=50)
    top_level = _highest_level_with_enough_requests(curve, rank)
    if top_level is None:
        return too_few_requests(rank, sum(len(level.records) for level in curve.levels))
    reached = draws[0] < math.inf
    # No draw goes past the rates that have enough requests, unless the server was seen to saturate.
    saturated = top_level is curve.levels[-1] and curve.saturation[0] < math.inf
    capped = draws if saturated else np.minimum(draws, min(top_level.rate, top_level.offered))
    value = float(capped[0]) if reached else top_level.offered
    high = max(percentile(draws * curve.rate_error, 97.5), value)
    # The knee was seen, but at a rate with too few requests.
    too_few = reached and value < draws[0]
    note = f"The test was too short to show p{rank:g} at heavier loads." if too_few else ""
    return Capacity(
        kind="estimate" if reached and not too_few else "at_least",
        value=value,
        low=min(percentile(capped * curve.rate_error, 2.5), value),
        high=high if high < math.inf and reached else None,
        binding=_real_cause(binding, open_loop(curve.steps), sla)
        if reached and not too_few
        else None,
        note=note if reached else KNEE_NOT_REACHED,
    )


def _lowest_rate_shown(lowest: Level, sla: Sla) -> float:
    """Returns the rate below which a knee would be a guess, since nothing was measured there.

    Bunched arrivals can raise a level's corrected rate past saturation. If it passed, the rate
    that it was offered still stands.
    """
    passed = all(meets(step, sla) for step in lowest.steps)
    return min(lowest.rate, lowest.offered) if passed else lowest.rate


def _below_every_rate(steps: Sequence[Step], sla: Sla, binding: str) -> Capacity:
    """Returns the capacity of a run whose knee is below every rate that was tried.

    The lowest step may still have passed, if it was too brief for its queue to grow.
    """
    lowest = min(step.rate or 0 for step in steps)
    where = f"at {lowest:.3g} req/s, the lowest rate tried"
    if all(meets(step, sla) for step in steps if step.rate == lowest):
        note = f"It met the SLA {where}, but other steps suggest that this would not last."
        return Capacity(kind="unknown", binding=binding, note=f"{note} Measure longer.")
    note = f"It missed the SLA ({binding}) {where}. Lower rates are unknown."
    return Capacity(kind="missed", binding=binding, note=note)


def _has_few_failures(curve: Curve, sla: Sla) -> bool:
    return not any(too_many_failures(step, sla) for step in open_loop(curve.steps))


def _highest_level_with_enough_requests(curve: Curve, rank: float) -> Level | None:
    """Returns the highest level that has enough requests at or above it to show the percentile.

    Requests at a higher rate count for every lower one, since more load never helps.
    """
    count = 0
    for level in reversed(curve.levels):
        count += len(level.records)
        if count >= requests_needed(rank):
            return level
    return None


def _missed_when_idle(steps: Sequence[Step], sla: Sla) -> Limit | None:
    """Returns a limit that a lone client's median misses, if every other step misses it too."""
    lone = lone_client(steps)
    if lone is None or sum(step.requests or 0 for step in steps) < 5:
        return None
    for limit in sla.limits:
        too_slow = (lone.median_ms(limit.metric) or 0) > limit.ms
        if too_slow and all(meets_limit(step, limit) is False for step in steps):
            return limit
    return None


@per_run
def throughput_cap(run: Run) -> float:
    """Returns the highest rate that a run's summary figures show it can complete."""
    caps = [max((step.throughput_rps or 0 for step in run.steps if step.valid), default=0)]
    if run.claims.offline_tokens_per_s and run.workload.output_tokens:
        caps.append(run.claims.offline_tokens_per_s / run.workload.output_tokens)
    return min((cap for cap in caps if cap), default=math.inf)


def supported_rate(run: Run, step: Step) -> float | None:
    """Returns the rate that a step shows the server can sustain, if that step passes."""
    if step.rate is not None:
        return min(step.rate, throughput_cap(run))
    if step.throughput_rps is None and step.output_tokens_per_s and run.workload.output_tokens:
        return step.output_tokens_per_s / run.workload.output_tokens
    return step.throughput_rps


def _from_best_step(run: Run, steps: Sequence[Step], sla: Sla) -> Capacity:
    """Returns the capacity from the best passing step, for a run with no curve to fit."""
    passing = [step for step in steps if meets(step, sla)]
    if not passing:
        return _without_a_passing_step(steps, sla)
    rank = max((limit.percentile for limit in sla.limits), default=0)
    large_enough = [
        step
        for step in passing
        if step.records is None or (step.requests or 0) >= requests_needed(rank)
    ]
    if not large_enough:
        return too_few_requests(rank, max(step.requests or 0 for step in passing))
    if run.searched_sla:  # a search's best step is often just its briefest and luckiest
        longest_s = max(map(_counted_s, large_enough))
        large_enough = [step for step in large_enough if _counted_s(step) >= longest_s / 3]
    best = max(large_enough, key=lambda step: (supported_rate(run, step) or 0, step.rate or 0))
    value = supported_rate(run, best)
    if value is None:
        note = "The source gives neither requests a second nor the length of an answer."
        return Capacity(kind="unknown", note=note)
    if best.rate is None:
        return _ceiling(run, best, value, sla)
    if value < KEPT_UP * best.rate:
        note = f"It was offered {best.rate:g} req/s but never completed more than {value:.3g}."
        return Capacity(kind="tested", value=value, binding=OVERLOAD, note=note)
    misses = [step for step in steps if (step.rate or 0) > best.rate and meets(step, sla) is False]
    if not misses:
        return Capacity(kind="at_least", value=value, note=KNEE_NOT_REACHED)
    miss = min(misses, key=lambda step: step.rate or 0)
    note = f"It passed at {best.rate:g} req/s and missed at {miss.rate:g}, with no test between."
    below = supported_rate(run, miss)
    return Capacity(
        kind="tested", value=value, below=below, binding=_broken_limit(miss, sla), note=note
    )


def _ceiling(run: Run, step: Step, throughput_rps: float, sla: Sla) -> Capacity:
    """Returns the capacity from a step that had no arrival rate.

    A fixed number of clients never queue up as random arrivals do, so under a latency limit their
    throughput is only an upper bound. A published claim is passed on as it stands.
    """
    if run.source == "reported":
        return Capacity(kind="ceiling", value=throughput_rps, note="As the source claims.")
    how = f"with {step.describe_load()}" if step.concurrency else "at one load"
    note = f"It was measured {how}, and not with random arrivals."
    noise = CLOSED_LOOP_NOISE + _length_noise(step)
    below = throughput_rps * (1 + noise) if step.records else None
    low = 0.0 if sla.limits else None
    return Capacity(kind="ceiling", value=throughput_rps, low=low, below=below, note=note)


def _counted_s(step: Step) -> float:
    """Returns the length of the window in which the step's requests count."""
    return step.window_s[1] - step.window_s[0] if step.window_s else 0.0


def _length_noise(step: Step) -> float:
    """Returns two relative standard errors of the mean answer length.

    Throughput in requests has the same error.
    """
    lengths = step.records.succeeded()["output_tokens"] if step.records else np.array([])
    lengths = lengths[~np.isnan(lengths)]
    if len(lengths) < 2:
        return 0.5 if len(lengths) else 0.0
    return float(2 * lengths.std(ddof=1) / lengths.mean() / math.sqrt(len(lengths)))


def _without_a_passing_step(steps: Sequence[Step], sla: Sla) -> Capacity:
    lightest = min(
        steps, key=lambda step: step.rate or step.concurrency or step.throughput_rps or 0
    )
    if meets(lightest, sla) is None:
        unknown = [limit.name for limit in sla.limits if meets_limit(lightest, limit) is None]
        return Capacity(kind="unknown", note=f"The source does not give {' or '.join(unknown)}.")
    binding = _broken_limit(lightest, sla)
    where = "the reported load"
    if lightest.rate is not None or lightest.concurrency is not None:
        where = f"{lightest.describe_load()}, its lightest load"
    note = f"It missed the SLA ({binding}) at {where}. Lower loads are unknown."
    return Capacity(kind="missed", binding=binding, note=note)


def _broken_limit(step: Step, sla: Sla) -> str:
    """Returns the name of the first part of the SLA that the step breaks."""
    if too_many_failures(step, sla):
        return FAILURES
    missed = (
        limit.name
        for limit in sla.limits
        if applies(limit, step) and meets_limit(step, limit) is False
    )
    return next(missed, OVERLOAD)
