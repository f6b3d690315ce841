"""Prepares measured requests for the simulator, and compares its latencies with theirs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.request_records import Floats, Records
from bench.core.run import Run
from bench.core.step import Step
from bench.predict.limits import most_decoding
from bench.predict.shared_history import SharedHistory, shared_history
from bench.predict.simulator import (
    Requests,
    SimulatedServer,
    SimulatedTimes,
    Traffic,
    simulate_fleet,
)

MOST_STEPS = 12
REQUESTS_PER_STEP = 600
GROUP_SIZE = 10
"""The fewest consecutive requests whose mean latency is one observation."""
MOST_GROUPS = 12


class Replay(NamedTuple):
    """Some measured requests, ready to simulate, with the latencies that they really had."""

    requests: Requests
    send_times: Floats
    started: list[NDArray[np.intp]]
    """Groups of consecutive requests whose first token was seen."""
    ended: list[NDArray[np.intp]]
    """Groups of consecutive requests whose last token was seen."""
    measured: SimulatedTimes
    weight: float = 1.0
    """How many observations each group counts as."""
    history: SharedHistory | None = None

    def log_errors(self, server: SimulatedServer) -> tuple[Floats, Floats]:
        """Returns log(simulated ÷ measured) of the groups' mean TTFTs and end-to-end times."""
        traffic = Traffic(self.requests, self.send_times, self.history)
        sent, first, last, _ = simulate_fleet(server, traffic).times
        real_sent, real_first, real_last, _ = self.measured
        return (
            _log_ratios(self.started, first - sent, real_first - real_sent),
            _log_ratios(self.ended, last - sent, real_last - real_sent),
        )


def _log_ratios(groups: list[NDArray[np.intp]], simulated: Floats, measured: Floats) -> Floats:
    ratios = [simulated[group].sum() / max(measured[group].sum(), 1e-6) for group in groups]
    return np.log(ratios, dtype=np.float64)


def replay_until(
    horizon_s: float, requests: Requests, measured: SimulatedTimes, group_size: int
) -> Replay:
    """Returns a replay of requests at their own times, judged on what happened by `horizon_s`."""

    def groups(times: Floats) -> list[NDArray[np.intp]]:
        seen = np.flatnonzero(times <= horizon_s)
        count = min(MOST_GROUPS, max(1, len(seen) // group_size))
        return np.array_split(seen, count) if len(seen) else []

    send_times = measured.sent_s - measured.sent_s.min()
    started, ended = groups(measured.first_token_s), groups(measured.last_token_s)
    return Replay(requests, send_times, started, ended, measured)


def replay_of(run: Run, step: Step) -> Replay:
    """Returns a replay of a step's first requests."""
    good, at_once = successes(step), most_decoding(step)
    replayed = Records(good.table[: max(REQUESTS_PER_STEP, 3 * at_once)])
    # From the send, so that a wait inside another tool's client is not taken for the server's.
    sent = np.where(np.isnan(replayed["sent_s"]), replayed["scheduled_s"], replayed["sent_s"])
    measured = SimulatedTimes(sent, replayed["first_token_s"], replayed["last_token_s"], 0)
    horizon_s = math.inf
    if len(replayed) < len(good):  # later on, they ran beside requests that are left out
        horizon_s = max(sent.max(), float(np.median(measured.last_token_s)))
    requests = _requests_of(run, step, replayed)
    replay = replay_until(horizon_s, requests, measured, max(GROUP_SIZE, at_once // 2))
    replay = replay._replace(history=_history_of(run, replayed, requests))
    if step.rate is not None or step.concurrency is None:
        return replay
    # Closed-loop clients drift out of step with their replay, so only the whole is comparable.
    whole = replay_until(horizon_s, requests, measured, len(replayed))
    whole = whole._replace(history=replay.history)
    return whole._replace(send_times=whole.send_times[: step.concurrency], weight=len(replay.ended))


def _history_of(run: Run, replayed: Records, requests: Requests) -> SharedHistory | None:
    """Returns what the requests' prompts shared, or None if they were not sent in sessions."""
    repeated = replayed["repeated_tokens"]
    if np.isnan(repeated).all():
        return None
    previous = previous_turns(replayed)
    if not run.workload.upload:  # a generated turn repeats all of the one before, template included
        repeated = np.where(previous >= 0, requests.prompts[previous], 0)
    repeated = np.fmax(repeated, requests.shared)
    earlier = np.maximum(0, previous)
    earlier[0] = -1
    return shared_history(requests.prompts, earlier, repeated)


def previous_turns(records: Records) -> NDArray[np.int64]:
    """Returns the index of the turn before each request in its session, or -1 if it has none."""
    by_session = np.argsort(records["session"], kind="stable")
    continues = np.diff(records["session"][by_session]) == 0
    previous = np.full(len(records), -1)
    previous[by_session[1:][continues]] = by_session[:-1][continues]
    return previous


def steps_to_replay(steps: Sequence[Step]) -> list[Step]:
    """Picks at most `MOST_STEPS` steps, spread evenly from the lightest load to the heaviest."""
    ordered = sorted(steps, key=most_decoding)
    places = np.linspace(0, len(ordered) - 1, min(MOST_STEPS, len(ordered)))
    return [ordered[round(place)] for place in places.tolist()]


def successes(step: Step) -> Records:
    assert step.records is not None
    return step.records.succeeded()


def sample_of(run: Run, steps: Sequence[Step]) -> Requests:
    """Returns the lengths of every request that succeeded in these steps."""

    def turns(step: Step) -> Records:
        counted = step.counted() if step.users else None  # without those that primed the cache
        return (counted and counted.succeeded()) or successes(step)

    parts = [_requests_of(run, step, turns(step)) for step in steps]
    prompts = np.concatenate([part.prompts for part in parts])
    return Requests(prompts, np.concatenate([part.answers for part in parts]), parts[0].shared)


def _requests_of(run: Run, step: Step, good: Records) -> Requests:
    prompts = np.nan_to_num(good["input_tokens"], nan=round(step.input_tokens or 1)).clip(1)
    return Requests(prompts, good["output_tokens"], run.workload.shared_prefix_tokens)
