"""Finds out whether refusals with status 429 come from a rate limit, and measures it."""

import math
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from bench.core.arrivals import MAX_RATE, StepPlan
from bench.core.request_records import Records
from bench.core.step import Step
from bench.measure.load import Load
from bench.measure.probe import REFUSING_S, Probe

IN_A_ROW = 5
ROUND_S = 5.0
MAX_PACE = 16
"""The fastest pace to try, as a multiple of the pace that was first refused."""


def _refused(records: Records) -> NDArray[np.bool_]:
    refused: NDArray[np.bool_] = records.table["error"] == "http 429"
    return refused


def suspects_quota(step: Step, told_to_wait: bool) -> bool:
    """Returns whether a step's refusals look like a rate limit.

    Scattered refusals with no Retry-After are failures like any other.
    """
    if step.records is None or not (refused := _refused(step.records)).any():
        return False
    return told_to_wait or np.convolve(refused, np.ones(IN_A_ROW)).max() >= IN_A_ROW


def measure_quota(probe: Probe, step: Step) -> float | None:
    """Returns the rate limit in requests a second, from one renewal of the quota to the next.

    Returns None if the server turns out to accept nearly all that it is offered.
    """
    first_pace = max(step.rate or step.throughput_rps or 1, 1)
    round_s, pace = max(ROUND_S, 3 * probe.alone_s), 2 * first_pace
    renewed_at, accepted = probe.wait_until_served(), 1
    while perf_counter() - renewed_at < REFUSING_S:
        probe.on_wait("Measuring the server's rate limit")
        count = math.ceil(pace * round_s)
        load = probe.send(StepPlan(rate=pace, requests=count, max_in_flight=32 + count // 2))
        refused = _refused(load.records)
        accepted += int((~refused).sum())
        # Requests can overtake one another, so a lone success among refusals proves no renewal.
        trickle, renewals = _accepted_after(1, refused), _accepted_after(3, refused)
        for accepted_at, fewest in ((trickle, 8), (renewals, 2)):
            if len(accepted_at) >= fewest and accepted_at[-1] - accepted_at[0] > pace:
                return _between_renewals(load, accepted_at[0], accepted_at[-1])
        if refused[-1]:
            return accepted / (probe.wait_until_served() - renewed_at)
        if renewals:  # a new window opened within the round
            renewed_at = load.started_at + float(load.records["sent_s"][renewals[0]])
            accepted = int((~refused[renewals[0] :]).sum())
        if not load.cut_off:
            pace = min(2 * pace, MAX_PACE * first_pace, MAX_RATE)
    return None


def _accepted_after(refusals: int, refused: NDArray[np.bool_]) -> list[int]:
    """Returns the indexes of the requests that were accepted straight after so many refusals."""
    indexes = range(refusals, len(refused))
    return [
        index for index in indexes if not refused[index] and refused[index - refusals : index].all()
    ]


def _between_renewals(load: Load, first: int, last: int) -> float | None:
    """Returns the rate that was accepted between two requests, for a quota that soon renews.

    Returns None if under 30% were refused: at twice its pace, a real quota refuses far more.
    """
    refused, sent_s = _refused(load.records)[first:last], load.records["sent_s"]
    if refused.mean() < 0.3:
        return None
    return int((~refused).sum()) / float(sent_s[last] - sent_s[first])
