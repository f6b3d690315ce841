"""Finds server outages in a step, and sets that step aside: it says nothing about its load."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench import wording
from bench.core.request_records import Records
from bench.core.step import Step
from bench.stats.step_summary import in_flight

NO_SERVER = (
    "no connection",
    "connection lost",
    "cut short",
    *(f"http {status}" for status in (502, 503, 504, 521, 522, 523)),
)
"""The causes of failure that mean that no server was there to answer."""
FEWEST_FAILURES = 3
SHORTEST_S = 1.0
"""The shortest outage. Less is a bunch of failures, unless the step's edge hides its length."""
MAX_FORGIVEN = 2
"""How many outages a run may set aside. Further ones count against the server."""


class Outage(NamedTuple):
    """A span of a step in which the server was away. It may touch the step's start or end."""

    from_s: float
    to_s: float
    failures: int
    at_start: bool
    at_end: bool

    def describe(self) -> str:
        lasted = f"{wording.number(self.to_s - self.from_s, 2)} s"
        if self.at_start and self.at_end:
            span = f"for all {lasted} of the step"
        elif self.at_start:
            span = f"for the step's first {wording.number(self.to_s, 2)} s"
        else:
            how_long = "to its end" if self.at_end else f"for {lasted}"
            span = f"from {wording.number(self.from_s, 2)} s into the step {how_long}"
            if self.at_end:
                span += f", {lasted} later"
        failed = wording.count(self.failures, "request")
        return f"An outage: the server was away {span}, and {failed} failed."


def set_aside_if_outage(step: Step, earlier_steps: Sequence[Step]) -> Step:
    """Returns the step, set aside if an outage spoilt it.

    An outage that recurs is evidence about the server, so its step stays valid.
    """
    spans = outages(step)
    if step.set_aside or not spans or _is_evidence(step, earlier_steps):
        return step
    reason = " ".join(outage.describe() for outage in spans)
    return replace(step, invalid_reason=reason, set_aside="outage")


def set_aside_outages(steps: Sequence[Step]) -> list[Step]:
    """Sets aside each step that an outage spoilt.

    It is for the steps that a longer measurement inherits, which may never have been checked.
    """
    done: list[Step] = []
    for step in steps:
        done.append(set_aside_if_outage(step, done))
    return done


def outages(step: Step) -> list[Outage]:
    """Returns the spans in which every request that was sent failed for lack of a server."""
    records = step.records
    if records is None or records.ok.all():
        return []
    unserved = np.isin(records.table["error"], NO_SERVER)
    edges = np.flatnonzero(np.diff(unserved, prepend=False, append=False))
    good, spans = records.succeeded(), []
    for start, end in edges.reshape(-1, 2).tolist():
        failed_at = records["done_s"][start:end]
        at_start, at_end = start == 0, end == len(records)
        outage = Outage(failed_at.min(), failed_at.max(), end - start, at_start, at_end)
        lasted = at_start or at_end or outage.to_s - outage.from_s >= SHORTEST_S
        if (at_start and at_end) or (
            lasted
            and _beyond_chance(outage.failures, int(unserved.sum()), len(records))
            and not _was_full(good, records["sent_s"][end - 1])
        ):
            spans.append(outage)
    return spans


def _beyond_chance(in_a_row: int, failures: int, requests: int) -> bool:
    """Returns whether so many failures in a row are too many to be random failures."""
    share_elsewhere = (failures - in_a_row) / (requests - in_a_row)
    return in_a_row >= FEWEST_FAILURES and requests * share_elsewhere**in_a_row < 0.01


def _was_full(good: Records, moment_s: float) -> bool:
    """Returns whether the server held nearly its most requests at that moment.

    It was then shedding load, which is not an outage.
    """
    if not len(good):
        return False
    most = in_flight(good, good["scheduled_s"]).max()
    return bool(in_flight(good, np.array([moment_s]))[0] >= 0.9 * most)


def _is_evidence(step: Step, earlier_steps: Sequence[Step]) -> bool:
    """Returns whether outages have recurred often enough to count against the server."""
    spoilt = [index for index, earlier in enumerate(earlier_steps) if earlier.set_aside == "outage"]
    tries = sum(_load(earlier_steps[index]) == _load(step) for index in spoilt)
    begun_here = _new_outages(step, earlier_steps)
    if not begun_here:
        return tries > 1  # or a server that never answers this load would be repeated for ever
    before = sum(_new_outages(earlier_steps[index], earlier_steps[:index]) for index in spoilt)
    return tries > 0 or before + begun_here > MAX_FORGIVEN


def _load(step: Step) -> tuple[float | None, ...]:
    return step.rate, step.concurrency, step.users


def _new_outages(step: Step, earlier_steps: Sequence[Step]) -> int:
    """Counts the outages that began in this step."""
    count = len(outages(step))
    return count - 1 if _continues_outage(step, earlier_steps) else count


def _continues_outage(step: Step, earlier_steps: Sequence[Step]) -> bool:
    """Returns whether the step opens in the outage that the one before was set aside for."""
    if not earlier_steps or earlier_steps[-1].set_aside != "outage":
        return False
    left_open = any(outage.at_end for outage in outages(earlier_steps[-1]))
    return left_open and any(outage.at_start for outage in outages(step))
