"""Replays stretches of a history through the simulator, to compare it with what was reported.

A stretch is some consecutive windows of one replica. Its requests are made up: as many in each
window as were counted there, with that window's mean prompt. The histograms' buckets are too coarse
to calibrate on, so only exact sums are compared: the TTFT, the time for each token and the tokens.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bench.core.request_records import Floats
from bench.observe.history import Counter, History
from bench.predict.shared_history import Integers
from bench.predict.simulator import Requests, SimulatedServer, Traffic, simulate_fleet

FEWEST_REQUESTS, MOST_REQUESTS = 20, 300
"""The requests in one stretch."""
FEWEST_STRETCHES, MOST_STRETCHES = 10, 32
REQUESTS_TO_SIMULATE = 12_000
MOST_REPEATS = 8
LEAD_IN_REQUEST_TIMES = 3
"""The lead-in fills the server as it was at a stretch's start. It lasts so many mean requests."""
APART_S = 1e5
"""The simulated time between two stretches, in which any backlog drains."""


class Stretch(NamedTuple):
    replica: int
    lead_in: int
    """The first window that is replayed. Those before `start` do not count."""
    start: int
    end: int

    def total(self, history: History, counter: Counter) -> float:
        """Returns how much a counter rose. It is NaN if the server lacks it."""
        rises = history.counts.get(counter)
        return (
            math.nan if rises is None else float(rises[self.replica, self.start : self.end].sum())
        )

    def rps(self, history: History) -> float:
        return self.total(history, "started") / ((self.end - self.start) * history.window_s)


class Means(NamedTuple):
    """Each stretch's mean latencies and throughput. NaN is unknown."""

    ttft_s: Floats
    token_s: Floats
    tokens_per_s: Floats
    """It follows from the traffic alone, until the server falls behind."""


class Replay(NamedTuple):
    """Some stretches as one run of simulated traffic, with what the real servers reported."""

    traffic: Traffic
    stretch_of: Integers
    """For each copy of a stretch in the traffic, the stretch's place in the other fields."""
    requests: Means
    """For each mean, the requests' worth of work that it rests on."""
    rps: Floats
    seen: Means

    def simulated(self, server: SimulatedServer) -> Means:
        times, _, _, tokens, decoding_s = simulate_fleet(server, self.traffic)
        # As in vLLM, a request's TTFT is booked when its first token comes.
        spans = np.searchsorted(self.traffic.tally_at_s, times.first_token_s)
        ttft_s, firsts = (
            np.bincount(spans, weights, len(tokens) + 1)[1::2]
            for weights in (times.first_token_s - times.sent_s, None)
        )

        def mean(totals: ArrayLike, counts: ArrayLike) -> Floats:
            total, count = (np.bincount(self.stretch_of, each) for each in (totals, counts))
            return np.maximum(1e-9, total / np.maximum(1e-9, count))

        decoded, seconds = np.diff(tokens)[::2], np.diff(self.traffic.tally_at_s)[::2]
        token_s = mean(np.diff(decoding_s)[::2], decoded)
        return Means(mean(ttft_s, firsts), token_s, mean(decoded + firsts, seconds))


def stretches_of(history: History) -> list[Stretch]:
    """Cuts each replica's sound windows into stretches of about equally many requests."""
    started = history.counts["started"]
    size = np.clip(np.nansum(started) / MOST_STRETCHES, FEWEST_REQUESTS, MOST_REQUESTS)
    lead_in = math.ceil(_lead_in_s(history) / history.window_s)
    # A full server admits requests in waves, which a brief stretch would catch by luck.
    fewest_windows = math.ceil(lead_in / LEAD_IN_REQUEST_TIMES / 2)
    is_sound = history.is_sound & ~np.isnan(started + history.counts["decoding_s"])
    running = history.gauges.get("running", np.ones_like(started))
    stretches = []
    for replica, row in enumerate(is_sound):
        changes = np.flatnonzero(np.diff(row, prepend=False, append=False))
        for first, last in changes.reshape(-1, 2).tolist():
            # If all that run after a brief first window began within it, no lead-in is needed.
            began_idle = lead_in > 3 and running[replica, first] <= started[replica, first] + 2
            start = first if began_idle else first + min(lead_in, (last - first) // 3)
            for end in _ends(started[replica, start:last], size, fewest_windows, start):
                stretches.append(Stretch(replica, max(first, start - lead_in), start, end))
                start = end
    return stretches


def _ends(counts: Floats, size: float, fewest_windows: int, first: int) -> Iterator[int]:
    """Yields the end of each stretch. The last takes in whatever is too little for another."""
    totals, done, end = np.cumsum(counts), 0.0, -1
    while len(totals) and totals[-1] - done >= FEWEST_REQUESTS / 2:
        end = max(int(np.searchsorted(totals, done + size)), end + fewest_windows)
        if end >= len(totals) or totals[-1] - totals[end] < size / 2:
            end = len(totals) - 1
        done = totals[end]
        yield first + end + 1


def _lead_in_s(history: History) -> float:
    totals = history.totals
    request_s = (totals.get("ttft_s", 0) + totals["decoding_s"]) / totals["started"]
    return LEAD_IN_REQUEST_TIMES * request_s


def replay_of(
    history: History, stretches: Sequence[Stretch], sample: Requests, burstiness: float = 1.0
) -> Replay:
    """Builds the traffic for as many stretches as are quick to simulate, at all loads."""
    lead_in_s, random = _lead_in_s(history), np.random.default_rng(0)
    by_load = sorted(stretches, key=lambda each: each.rps(history))
    cost = by_load[len(by_load) * 2 // 3].rps(history) * lead_in_s + MOST_REQUESTS
    most = int(np.clip(REQUESTS_TO_SIMULATE / cost, FEWEST_STRETCHES, MOST_STRETCHES))
    if len(by_load) > most:  # the heavier loads say the most about capacity
        places = np.round(np.linspace(0.02, 1, most) ** 0.7 * (len(by_load) - 1)).astype(int)
        by_load = [by_load[place] for place in np.unique(places)]

    def copies() -> list[_Copy]:
        return [_copy(history, each, sample, lead_in_s, burstiness, random) for each in by_load]

    made = copies()
    repeats = min(MOST_REPEATS, REQUESTS_TO_SIMULATE // sum(len(each.times_s) for each in made))
    made += (each for _ in range(repeats - 1) for each in copies())
    offsets_s = np.cumsum([0, *(APART_S + each.counted_s[1] for each in made[:-1])]).tolist()
    placed = list(zip(made, offsets_s, strict=True))
    prompts, answers = (np.concatenate([each.requests[n] for each in made]) for n in (0, 1))

    def totals(counter: Counter) -> Floats:
        return np.array([each.total(history, counter) for each in by_load])

    decoded = totals("generated_tokens") - totals("started")
    answers_worth = totals("generated_tokens") / sample.answers.mean()
    rps = np.array([each.rps(history) for each in by_load])
    return Replay(
        Traffic(
            Requests(prompts, answers, sample.shared),
            np.concatenate([each.times_s + offset_s for each, offset_s in placed]),
            tally_at_s=tuple(at + offset_s for each, offset_s in placed for at in each.counted_s),
        ),
        np.arange(len(made)) % len(by_load),
        Means(totals("started"), answers_worth, answers_worth),
        rps,
        Means(
            totals("ttft_s") / totals("started"),
            totals("decoding_s") / np.where(decoded > totals("started") / 2, decoded, np.nan),
            totals("generated_tokens") / totals("started") * rps,
        ),
    )


class _Copy(NamedTuple):
    """One random draw of a stretch's requests, with its lead-in starting at zero."""

    requests: Requests
    times_s: Floats
    counted_s: tuple[float, float]


def _copy(
    history: History,
    stretch: Stretch,
    sample: Requests,
    lead_in_s: float,
    burstiness: float,
    random: np.random.Generator,
) -> _Copy:
    replica, windows = stretch.replica, slice(stretch.lead_in, stretch.end)
    started = history.counts["started"][replica, windows]
    # A request is counted at its first token, so those that are still waiting arrived as well.
    waiting = history.gauges.get("waiting", np.zeros_like(history.counts["started"]))[replica]
    arrived = np.maximum.accumulate(np.cumsum(started) + np.nan_to_num(waiting[windows]))
    before = stretch.lead_in - 1
    backlog = round(np.nan_to_num(waiting[before])) if before >= 0 else 0
    arrived = np.maximum(backlog, [0, *arrived])

    # A long window has one steady rate, so a part of it can stand for the whole.
    edges_s = history.window_s * np.arange(len(arrived))
    start_s = edges_s[stretch.start - stretch.lead_in]
    first_s, end_s = max(0.0, start_s - lead_in_s), edges_s[-1]
    if stretch.end - stretch.start == 1:
        end_s = min(end_s, start_s + MOST_REQUESTS / stretch.rps(history))
    kept_s = edges_s.clip(first_s, end_s)
    kept = np.round(np.interp(kept_s, edges_s, arrived)).astype(int)
    times_s = [np.zeros(backlog)]
    for window in np.flatnonzero(np.diff(kept)):
        count, span_s = kept[window + 1] - kept[window], kept_s[window + 1] - kept_s[window]
        gaps = np.cumsum(random.gamma(1 / burstiness**2, size=count + 1) + 1e-12)
        times_s.append(kept_s[window] - first_s + span_s * gaps[:-1] / gaps[-1])

    numbers = np.arange(kept[0] - backlog, kept[-1])
    prompt_tokens = history.counts["prompt_tokens"][replica, windows]
    prompt = _prompts(numbers, started, prompt_tokens, sample, random)
    answers = random.choice(sample.answers, len(prompt))
    if (stretch.end - stretch.start) * history.window_s > 2 * lead_in_s and len(answers):
        mean = stretch.total(history, "generated_tokens") / stretch.total(history, "started")
        answers = answers * mean / answers.mean()
    longest = (sample.prompts + sample.answers).max()
    answers = np.maximum(1, np.minimum(np.round(answers), longest - prompt))
    counted_s = (start_s - first_s, end_s - first_s)
    return _Copy(Requests(prompt, answers, sample.shared), np.concatenate(times_s), counted_s)


def _prompts(
    numbers: Integers,
    started: Floats,
    prompt_tokens: Floats,
    sample: Requests,
    random: np.random.Generator,
) -> Floats:
    """Draws the prompts of these arrivals, so that those which start in a window have its mean.

    Requests start in the order in which they arrive. Any that start later keep their random length.
    """
    own_tokens = sample.prompts - sample.shared
    drawn = random.choice(own_tokens, len(numbers))
    windows = np.searchsorted(np.cumsum(started), numbers + 0.5)
    counts, totals = (np.bincount(windows, each, len(started) + 1) for each in (None, drawn))
    wanted = np.append(prompt_tokens / np.maximum(started, 1e-9) - sample.shared, np.nan)
    scales = np.nan_to_num(wanted * counts / np.maximum(totals, 1), nan=1)
    prompts: Floats = sample.shared + np.round(drawn * scales[windows]).clip(1, own_tokens.max())
    return prompts
