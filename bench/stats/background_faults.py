"""Finds background faults: failures and stalls that come at any load, in all of a run's requests.

A small step often escapes them by luck, so no single step can show that they are absent.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.request_records import Floats, Records
from bench.core.sla import Limit, Metric
from bench.core.step import Step
from bench.stats.random_draws import DRAWS, recurrence
from bench.stats.stalls import stalls_s
from bench.stats.step_summary import in_flight

BLOCK_S = 2.0
"""Failures this close together may have one cause."""
RISES_WITH_LOAD = 10.0
"""The deviance past which heavier loads are taken to fare worse than lighter ones."""
DELAYED: tuple[Metric, ...] = ("ttft", "e2e")
Flags = NDArray[np.bool_]


class Failures(NamedTuple):
    """The failures whose rate does not rise with load."""

    share: Floats = np.zeros(DRAWS)
    """Draws of the share of requests that fail."""
    in_bunches: bool = False
    loads: tuple[float, ...] = ()
    """The loads at which they were seen."""
    up_to_load: float = math.inf
    """Beyond this load, or the next field's requests in flight, failures are due to load."""
    up_to_in_flight: float = math.inf

    def among(self, step: Step) -> Flags:
        """Flags the step's counted requests that are background failures."""
        assert step.records is not None
        failed = ~step.records.ok & (load_of(step) <= self.up_to_load)
        if failed.any():
            failed &= _others_in_flight(step.records) <= self.up_to_in_flight
        return failed[counted_rows(step)]


class Stalls(NamedTuple):
    """The spans in which the server started no answer, where they do not rise with load."""

    lengths_s: tuple[float, ...] = ()
    rates: tuple[float, ...] = ()
    """The arrival rate during each stall."""
    requests: int = 0
    watched_s: float = 0.0
    usual_ms: Mapping[Metric, float] = {}

    def share(self, limit: Limit) -> Floats:
        """Returns draws of the share of requests that stalls make miss the limit at light load."""
        if not self.lengths_s or limit.metric not in self.usual_ms:
            return np.zeros(DRAWS)
        slack_s = max(0.0, limit.ms - self.usual_ms[limit.metric]) / 1000
        caught = np.maximum(np.array(self.lengths_s) - slack_s, 0) * self.rates
        # Only the longest may matter, and those are known less well than their number says.
        effective_count = sum(self.lengths_s) / max(self.lengths_s)
        return float(caught.sum()) / self.requests * recurrence(effective_count, stream=101)


def load_of(step: Step) -> float:
    """Returns a step's rate, or else its number of clients or users."""
    return step.rate or step.concurrency or step.users or 1


def counted_rows(step: Step) -> slice:
    """Returns the rows of the step's requests that lie in its counted window."""
    assert step.records is not None
    if step.window_s is None:
        return slice(None)
    scheduled, (start_s, end_s) = step.records["scheduled_s"], step.window_s
    return slice(scheduled.searchsorted(start_s), scheduled.searchsorted(end_s, "right"))


def sustainable(steps: Sequence[Step]) -> list[Step]:
    """Returns the measured steps that did not overload the server, lightest first.

    A stall can pass for overload, so an overloaded step is kept if another step completed more than
    its load.
    """
    measured = [step for step in steps if step.valid and step.records and step.requests]
    best_rps = max((step.throughput_rps for step in measured if step.throughput_rps), default=0)
    comparable = [step for step in measured if step.rate] or measured
    return sorted((s for s in comparable if not s.overloaded or load_of(s) < best_rps), key=load_of)


def find_failures(steps: Sequence[Step]) -> Failures:
    """Finds the background failures in steps that `sustainable` chose."""
    if not any(step.failed for step in steps):
        return Failures()
    columns = zip(*(_columns(step, number) for number, step in enumerate(steps)), strict=True)
    failed, loads, others, blocks = map(np.concatenate, columns)
    overall_bunch = _bunch_size(failed, blocks)
    up_to_load = _flat_up_to(loads, failed, overall_bunch)
    kept = loads <= up_to_load
    up_to_in_flight = _flat_up_to(others[kept], failed[kept], overall_bunch)
    kept &= others <= up_to_in_flight
    failed, loads, blocks = failed[kept], loads[kept], blocks[kept]
    if not failed.any():
        return Failures(up_to_load=up_to_load, up_to_in_flight=up_to_in_flight)
    # An unbroken run of failures is one event, however many blocks it spans.
    opens_run = ~np.append(False, failed[:-1] & failed[1:])
    blocks = np.maximum.accumulate(np.where(opens_run, blocks, 0))
    bunch = _bunch_size(failed, blocks)
    share = np.minimum(failed.mean() * recurrence(failed.sum() / bunch, stream=100), 1)
    seen_at = tuple(np.unique(loads[failed]).tolist())
    return Failures(share, bunch > 3, seen_at, up_to_load, up_to_in_flight)


def _columns(step: Step, number: int) -> tuple[Flags, Floats, Floats, Floats]:
    """Returns, for each counted request: whether it failed, the load, how many others were in
    flight, and its block of time.
    """
    assert step.records is not None
    records, rows = step.records, counted_rows(step)
    blocks = records["scheduled_s"][rows] // BLOCK_S + number * 1e6
    loads = np.full(len(blocks), float(load_of(step)))
    return ~records.ok[rows], loads, _others_in_flight(records)[rows], blocks


def _others_in_flight(records: Records) -> Floats:
    return in_flight(records, records["scheduled_s"]) - 1


def _bunch_size(failed: Flags, blocks: Floats) -> float:
    """Returns how many of the failures are worth one independent failure."""
    _, block, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    share, counts = failed.mean(), np.bincount(block, failed)
    if share == 1:
        return float(sizes.max())
    spread = ((counts - share * sizes) ** 2).sum() / (counts.sum() * (1 - share))
    return max(1.0, float(spread))


def _flat_up_to(
    loads: Floats, events: Flags | Floats, bunch: float, exposure: Floats | None = None
) -> float:
    """Returns the load up to which events come at one rate, or infinity if they never rise."""
    levels, group = np.unique(loads, return_inverse=True)
    seen, watched = np.bincount(group, events).cumsum(), np.bincount(group, exposure).cumsum()
    top = len(levels) - 1
    while top and seen[top]:
        below, expected = seen[:top], seen[top] * watched[:top] / watched[top]
        deviance = _deviance(below, expected) + _deviance(seen[top] - below, seen[top] - expected)
        deviance = np.where(below < expected, deviance / bunch, 0)
        if deviance.max() < RISES_WITH_LOAD:
            break
        top = int(deviance.argmax())
    return float(levels[top]) if top < len(levels) - 1 else math.inf


def _deviance(seen: Floats, expected: Floats) -> Floats:
    """Returns the Poisson deviance of the counts that were seen from those expected."""
    deviance: Floats = 2 * seen * np.log(np.maximum(seen, 1e-9) / expected)
    return deviance


def find_stalls(steps: Sequence[Step]) -> Stalls:
    """Finds the stalls in steps that `sustainable` chose.

    Closed loops are left out: they send nothing during a stall, so cannot show one.
    """
    steps = [step for step in steps if step.rate and step.window_s and step.median_ms("ttft")]
    if not steps:
        return Stalls()
    usual_ms = {metric: _usual_ms(steps, metric) for metric in DELAYED}
    by_step = [stalls_s(step, usual_ms["ttft"] / 1000) for step in steps]
    if not any(by_step):
        return Stalls()
    rates = np.array([load_of(step) for step in steps])
    requests = np.array([step.requests for step in steps], dtype=float)
    kept = rates <= _flat_up_to(rates, np.array(list(map(len, by_step))), 1, requests)
    spans_s = np.array([step.window_s[1] - step.window_s[0] for step in steps if step.window_s])
    kept_stalls = [(length, rates[n]) for n in np.flatnonzero(kept) for length in by_step[n]]
    return Stalls(
        tuple(length for length, _ in kept_stalls),
        tuple(float(rate) for _, rate in kept_stalls),
        int(requests[kept].sum()),
        float(spans_s[kept].sum()),
        usual_ms,
    )


def _usual_ms(steps: Sequence[Step], metric: Metric) -> float:
    """Returns the typical latency at light load: the lower quartile of the steps' medians.

    No single small step can decide that.
    """
    medians = sorted(ms for step in steps if (ms := step.median_ms(metric)))
    return medians[len(medians) // 4]
