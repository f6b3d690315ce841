"""Chooses each step of the capacity search, as a pure function of the steps so far.

Closed-loop probes find the scale, since they cannot overload the server without bound. Short
open-loop steps then bracket the knee, a few more draw the rest of the curve, and the remaining time
goes to the two rates around the current estimate.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bench.core.arrivals import MAX_RATE, MAX_REQUESTS, StepPlan
from bench.core.sla import Limit, Sla
from bench.core.step import Step
from bench.core.workload import Workload
from bench.stats.breaking_points import knee_draws
from bench.stats.curve import Curve, open_loop
from bench.stats.fault_impact import allowance_used, fault_impacts
from bench.stats.percentiles import requests_needed, too_many_failures

GRID = 1.08
"""The ratio between rates on a fixed ladder, so that repeat visits add up to one long sample."""
PROBE_SHARE = 0.2
"""The share of the time budget that closed-loop probes may take."""
MAX_PROBE_CLIENTS = 1024
PROBE_FAILURES = 0.1
"""The failure rate that stops probing. Less may be failures that come at any load."""
CURVE_POINTS = (0.5, 1.25, 0.75, 0.25)
"""Multiples of the knee that are visited once, so that other SLAs can be answered later."""
CLEAR_OF_KNEE = 0.75
"""A step below this share of the knee stays stable even if the server's pace wavers."""
FLOOR_LOAD = 0.7
"""The share of the server's best pace at which failures and stalls are counted."""


def next_step(
    steps: Sequence[Step],
    workload: Workload,
    sla: Sla,
    budget_s: float,
    left_s: float,
    *,
    max_rate: float | None = None,
) -> StepPlan | None:
    """Returns the next step to measure, or None when the search is over.

    `max_rate` is the server's rate limit. With one, no closed loop is used, as it would break the
    limit.
    """
    if left_s <= 0 or is_hopeless(steps, budget_s - left_s):
        return None
    served, this_run = _inherited_and_new(steps, budget_s - left_s)
    evidence = served + this_run
    to_repeat = steps[-1] if steps and steps[-1].set_aside else None
    probes = [step for step in evidence if step.concurrency]
    if max_rate is None and workload.arrival == "closed" and workload.clients:
        # A ramp runs once, unless it was set aside and some of the budget is left.
        needed_share = 0.1 if to_repeat else 0.9
        return _ramp(workload, left_s) if left_s > needed_share * budget_s else None
    sla = _attainable(sla, probes)
    if max_rate is None:
        saturating = workload.arrival == "closed"
        probing = len(probes) == len(evidence)
        if to_repeat and to_repeat.concurrency and not saturating:
            return StepPlan(concurrency=to_repeat.concurrency, duration_s=_probe_s(budget_s))
        if probing and (probe := _next_probe(probes, sla, saturating, budget_s, left_s)):
            return probe
        if saturating and probes:
            return _hold_saturation(probes, left_s)
    top_rate = min(_client_limit(evidence), max_rate or math.inf)
    rate, near_knee = _choose_rate(evidence, workload, sla, budget_s, left_s, top_rate)
    if to_repeat and to_repeat.rate:
        rate = to_repeat.rate
    rate = min(rate, max_rate or math.inf)
    return _at_rate(evidence or steps, rate, near_knee, budget_s, left_s)


def seconds_for_percentile(rank: float, rate: float) -> float:
    """Returns a time budget that leaves about ten requests beyond the percentile near the knee."""
    return 10 * requests_needed(rank) / rate / 0.6


def _inherited(steps: Sequence[Step], spent_s: float) -> int:
    """Counts the steps from an earlier run: those that the time spent cannot account for."""
    count = len(steps)
    for step in reversed(steps):
        spent_s -= step.duration_s or 0
        if spent_s < -1e-3:
            break
        count -= 1
    return count


def _inherited_and_new(steps: Sequence[Step], spent_s: float) -> tuple[list[Step], list[Step]]:
    """Returns an earlier run's steps that were served, and this run's that were not set aside."""
    inherited = _inherited(steps, spent_s)
    served = [step for step in steps[:inherited] if not step.set_aside and not all_failed(step)]
    return served, [step for step in steps[inherited:] if not step.set_aside]


def all_failed(step: Step) -> bool:
    return bool(step.failed) and step.failed == step.requests


def is_hopeless(steps: Sequence[Step], spent_s: float) -> bool:
    """Returns whether every recent request failed, so that more load would show nothing new."""
    served, this_run = _inherited_and_new(steps, spent_s)
    return len(this_run) >= (3 if served else 2) and all(map(all_failed, this_run[-3:]))


def _probe_s(budget_s: float) -> float:
    return min(budget_s / 100, 4)


def _attainable(sla: Sla, probes: Sequence[Step]) -> Sla:
    """Loosens each limit that a lone request misses, so that a curve can still be drawn."""
    limits = []
    for limit in sla.limits:
        alone_ms = (probes[0].median_ms(limit.metric) or 0) if probes else 0
        limits.append(replace(limit, ms=3 * alone_ms) if alone_ms > limit.ms else limit)
    return replace(sla, limits=tuple(limits))


def _ramp(workload: Workload, left_s: float) -> StepPlan:
    """Plans a ramp, then a hold a fifth as long. A budget shorter than the ramp shortens both."""
    ramp_s = min(workload.ramp_s, left_s)
    hold_s = ramp_s / 5 if ramp_s else left_s
    return StepPlan(concurrency=workload.clients, ramp_s=ramp_s, duration_s=ramp_s + hold_s)


def _request_s(step: Step) -> float:
    return (step.median_ms("e2e") or 0) / 1000


def _next_probe(
    probes: Sequence[Step], sla: Sla, saturating: bool, budget_s: float, left_s: float
) -> StepPlan | None:
    """Plans a closed-loop probe with more clients, or returns None if probing is done."""
    duration_s = _probe_s(budget_s)
    if not probes:
        return StepPlan(concurrency=1, duration_s=duration_s)
    last = probes[-1]
    clients = last.concurrency or 1
    slowed = _request_s(last) > 1.5 * _request_s(probes[0])
    if slowed:
        growth = 2
    elif saturating and _request_s(last) > budget_s / 30:
        growth = 8  # there is time for only a few probes
    else:
        growth = 4
    # In tokens, which a few requests of unusual length do not sway.
    paces = [step.output_tokens_per_s or 0 for step in probes]
    stalled = len(paces) > 1 and paces[-1] < 1.15 * max(paces[:-1])
    if stalled and saturating and budget_s - left_s + 4 * _request_s(last) < PROBE_SHARE * budget_s:
        # A batch can gain a little from each of several more doublings, and there is time to see.
        stalled = max(paces[-2:]) < 1.02 * max(paces[:-2], default=0)
    tolerant = replace(sla, max_failure_rate=max(sla.max_failure_rate, PROBE_FAILURES))
    past_sla = too_many_failures(last, tolerant) and len(probes) > 1
    # TTFT is left out: clients that start together queue for prefill, as real arrivals do not.
    past_sla |= any(
        limit.metric != "ttft" and (last.median_ms(limit.metric) or 0) > 1.5 * limit.ms
        for limit in sla.limits
    )
    spent_after_s = budget_s - left_s + duration_s + 2 * _request_s(last)
    # Stopping short of saturation would pass a few clients' pace off as the server's.
    share = 1.0 if saturating else PROBE_SHARE
    if stalled or past_sla or clients >= MAX_PROBE_CLIENTS or spent_after_s > share * budget_s:
        return None
    return StepPlan(concurrency=min(clients * growth, MAX_PROBE_CLIENTS), duration_s=duration_s)


def _hold_saturation(probes: Sequence[Step], left_s: float) -> StepPlan | None:
    """Plans to spend the time that is left at the best probe's number of clients."""
    best = max(probes, key=lambda step: (step.valid, step.output_tokens_per_s or 0))
    hold_s = left_s - 1.5 * _request_s(best)
    if hold_s < max(1, 2 * _request_s(best)):
        return None
    ramp_s = min(_request_s(best), hold_s / 4)
    return StepPlan(concurrency=best.concurrency, ramp_s=ramp_s, duration_s=hold_s)


def _at_rate(
    steps: Sequence[Step], rate: float, near_knee: bool, budget_s: float, left_s: float
) -> StepPlan | None:
    """Plans an open-loop step at the rate, or returns None if there is too little time left."""
    request_s = _expected_request_s(steps, rate)
    shortest_s = max(5 * request_s, 8 / rate)
    sending_s = max(budget_s / (8 if near_knee else 36), shortest_s * (2 if near_knee else 1))
    slow_ms = [
        step.latency_ms.get("e2e", {}).get("p95", 0)
        for step in steps
        if step.rate and step.rate <= rate
    ]
    drain_s = max(1.2 * request_s, max(slow_ms, default=0) / 1000)
    if left_s - sending_s - 2 * drain_s < max(shortest_s, budget_s / 50):
        sending_s = left_s - drain_s
    if sending_s < max(2 * request_s, 2 / rate, budget_s / 100):
        return None
    return StepPlan(
        rate=rate,
        requests=min(MAX_REQUESTS, max(1, round(rate * sending_s))),
        lead_in_s=min(2 * request_s, sending_s / 4),
        lead_out_s=min(request_s, sending_s / 10),
        max_in_flight=math.ceil(32 + rate * max(budget_s / 30, 4 * request_s)),
    )


def _client_limit(steps: Sequence[Step]) -> float:
    """Returns the highest rate to try: below any at which the client twice fell behind."""
    too_fast = [step.rate for step in steps if step.rate and not step.valid]
    too_fast = [rate for rate in too_fast if sum(other <= rate for other in too_fast) >= 2]
    return 0.8 * min(too_fast, default=MAX_RATE)


def _choose_rate(
    steps: Sequence[Step],
    workload: Workload,
    sla: Sla,
    budget_s: float,
    left_s: float,
    top_rate: float,
) -> tuple[float, bool]:
    """Returns the next rate, and whether it is near enough the knee to deserve a long step."""
    tried = open_loop(steps)
    if not tried:
        first_rate = min(_first_guess(steps, sla), top_rate) if steps else 0.7 * top_rate
        return _on_grid(first_rate), False
    curve = Curve(steps, workload)
    knee = float(min(draws[0] for draws in knee_draws(curve, sla).values()))
    rates = sorted(step.rate or 0 for step in tried)
    best_seen = max(step.throughput_rps or 0 for step in steps)
    faults = fault_impacts(curve.failures, curve.stalls, sla)
    if allowance_used(faults)[0] > 1 and best_seen:
        worst = max(faults, key=lambda fault: fault.used[0])
        if not worst.widespread:  # a lighter load may be free of it, and only a long step can tell
            return _on_grid(min(worst.loads) / 2), True
        # No rate passes. Ever lower ones would only be small steps that pass by luck.
        knee = max(rates[0], min(FLOOR_LOAD * best_seen, rates[-1]))
    if knee == math.inf and curve.levels:
        growth = 1.25 if rates[-1] < best_seen or len(tried) < 3 else 1.6
        return _on_grid(min(rates[-1] * growth, top_rate)), rates[-1] * GRID > top_rate
    if not curve.levels or knee < rates[0]:
        return _on_grid(max(0.5 * rates[0], 0.85 * min(knee, rates[0]))), False
    below = max(rate for rate in rates if rate <= knee)
    above = min((rate for rate in rates if rate > knee), default=math.inf)
    if min(knee / below, above / knee) > 1.2:
        return _on_grid(min(knee, top_rate)), False
    saturated = any(step.overloaded for step in tried)
    multiples = CURVE_POINTS if saturated else (*CURVE_POINTS, 1.6)
    for multiple in multiples:
        rate = knee * multiple
        covered = any(abs(math.log(other / rate)) < 0.15 for other in rates)
        cost_s = max(6 * _expected_request_s(steps, rate), 8 / rate)
        # Every rate near the knee may yet fail, and with no stable step there is no capacity.
        needed = multiple == CURVE_POINTS[0] and rates[0] > CLEAR_OF_KNEE * knee
        wanted = needed or left_s > budget_s / 2
        if wanted and not covered and rate < top_rate and cost_s < budget_s / 15:
            return _on_grid(rate), False
    rung = math.floor(math.log(min(knee, top_rate), GRID))
    rungs = [_on_grid(GRID**rung), _on_grid(GRID ** (rung + 1))]
    passed = any(level.offered >= rungs[1] and level.rate < knee for level in curve.levels)
    if passed and rungs[1] * GRID < top_rate:
        # Both have passed, so the knee rests on a guess at what lies above them.
        rungs.append(_on_grid(GRID ** (rung + 2)))

    def requests_at(rate: float) -> int:
        return sum(step.requests or 0 for step in tried if step.rate == rate)

    return min(rungs, key=requests_at), True


def _first_guess(probes: Sequence[Step], sla: Sla) -> float:
    """Returns the first open-loop rate: 70% of the best throughput of a passing probe."""

    def within(step: Step, limit: Limit) -> bool:
        return limit.metric == "ttft" or (step.median_ms(limit.metric) or 0) <= limit.ms

    passing = [step for step in probes if all(within(step, limit) for limit in sla.limits)]
    best_rps = max(step.throughput_rps or 0 for step in passing or probes[:1])
    return 0.7 * best_rps if best_rps else 1.0


def _expected_request_s(steps: Sequence[Step], rate: float) -> float:
    """Returns a typical request's duration at this rate, from the stable steps around it."""
    stable = [s for s in open_loop(steps) if not s.overloaded and _request_s(s)]
    points: list[tuple[float, float]] = []
    for step in sorted(stable or steps, key=lambda s: s.rate or s.concurrency or 0):
        load = step.throughput_rps or 0
        if not points or load > 1.1 * points[-1][0]:
            points.append((load, _request_s(step)))
    if not points:
        return 0.0
    return float(np.interp(rate, [load for load, _ in points], [time for _, time in points]))


def _on_grid(rate: float) -> float:
    """Rounds a rate to the nearest rung of the ladder."""
    return float(f"{GRID ** round(math.log(max(rate, 0.001), GRID)):.3g}")
