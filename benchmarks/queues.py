"""Simulated servers with a known capacity, which run the real search in simulated time."""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from bench.core.arrivals import StepPlan, client_starts, send_times
from bench.core.request_records import Records
from bench.core.sla import Sla
from bench.core.step import Step
from bench.core.workload import Workload
from bench.measure.outages import set_aside_if_outage
from bench.measure.search import next_step
from bench.stats.percentiles import percentile
from bench.stats.step_summary import closed_loop_step, open_loop_step

POISSON = Workload(name="simulated")
REFUSAL_S = 0.0005
"""What a client spends on a request that is refused at once."""


class Source:
    """Hands a server its arrivals, open or closed loop, and collects what it finishes."""

    def __init__(self, plan, seed, start, clock_s):
        self.plan, self.rows, self.in_flight = plan, [], 0
        self.clock_s, self.taken = clock_s, start  # both run on from step to step
        self.stopped_s = None
        if plan.rate:
            self.due = send_times(POISSON, (), plan.rate, plan.requests, seed, start).tolist()
        else:
            self.due = client_starts(plan.concurrency, plan.ramp_s)

    def take(self):
        now = heapq.heappop(self.due)
        self.in_flight += 1
        self.taken += 1
        if self.plan.max_in_flight and self.in_flight > self.plan.max_in_flight:
            self.stopped_s, self.due = now, []
        return now

    def finish(self, sent, first, last, tokens, error="", prompt=0):
        self.in_flight -= 1
        self.rows.append((sent, sent, first, last, last, prompt, tokens, tokens, error))
        if self.plan.concurrency and last < self.plan.duration_s:
            heapq.heappush(self.due, last)
        elif self.plan.concurrency and self.stopped_s is None:
            self.stopped_s = last


@dataclass(frozen=True)
class SlotQueue:
    """First come, first served, with a fixed number of slots: an M/G/c queue.

    The servers of `benchmarks.awkward` each change one of its habits.
    """

    slots: int
    ttft_s: float
    tpot_s: float
    tokens: int
    variable: bool = False

    @property
    def alone_s(self):
        return self.ttft_s + (self.tokens - 1) * self.tpot_s

    def lengths(self, random):
        while True:  # log-normal with the same mean and a standard deviation of 0.8 of it
            draws = random.lognormal(-0.245, 0.7, 4096) if self.variable else np.ones(4096)
            yield from np.maximum(2, np.round(self.tokens * draws)).tolist()

    def refusal(self, source, now_s, random):
        """The error that a request gets on arrival, if any. `now_s` is on the search's clock."""
        return ""

    def delays(self, now_s, tokens):
        """Seconds from taking a slot to the first token, and from that to the last."""
        return self.ttft_s, (tokens - 1) * self.tpot_s

    def back_at(self, now_s):
        return now_s

    def serve(self, source, random):
        free_at, ends, lengths = [0.0] * self.slots, [], self.lengths(random)
        while source.due or ends:
            if ends and (not source.due or ends[0][0] <= source.due[0]):
                last, sent, first, tokens, error = heapq.heappop(ends)
                source.finish(sent, first, last, tokens, error)
                continue
            sent, tokens = source.take(), next(lengths)
            if error := self.refusal(source, source.clock_s + sent, random):
                refused = sent + REFUSAL_S * source.in_flight
                heapq.heappush(ends, (refused, sent, math.nan, 0, error))
                continue
            begun = max(sent, free_at[0])
            waiting_s, writing_s = self.delays(source.clock_s + begun, tokens)
            first = begun + waiting_s
            last = first + writing_s
            heapq.heapreplace(free_at, last)
            heapq.heappush(ends, (last, sent, first, tokens, ""))


@dataclass(frozen=True)
class BatchingEngine:
    """Continuous batching: every request slows the others, so TPOT rises smoothly with load."""

    base_s: float
    prefill_s: float
    per_sequence_s: float
    tokens: int
    max_sequences: int = 128

    @property
    def alone_s(self):
        return self.prefill_s + self.tokens * (self.base_s + self.per_sequence_s)

    def back_at(self, now_s):
        return now_s

    def serve(self, source, random):
        now, waiting, running = 0.0, deque(), deque()
        for turn in itertools.count():
            if not (source.due or waiting or running):
                return
            if not (waiting or running):
                now = max(now, source.due[0])
            while source.due and source.due[0] <= now:
                waiting.append(source.take())
            admitted = min(len(waiting), 8, self.max_sequences - len(running))
            now += self.base_s + admitted * self.prefill_s
            now += (len(running) + admitted) * self.per_sequence_s
            running.extend(
                (turn + self.tokens - 1, waiting.popleft(), now) for _ in range(admitted)
            )
            while running and running[0][0] == turn:
                _, sent, first = running.popleft()
                source.finish(sent, first, now, self.tokens)


def simulate(server, plan: StepPlan, seed: int, start: int = 0, clock_s: float = 0.0) -> Step:
    source = Source(plan, seed, start, clock_s)
    server.serve(source, np.random.default_rng([seed, 99, start]))
    records = Records.of(source.rows)
    if plan.concurrency:
        return closed_loop_step(records, plan.concurrency, plan.ramp_s, source.stopped_s)
    sending_s = source.stopped_s or plan.requests / plan.rate
    cut_off = source.stopped_s is not None
    window = plan.window(sending_s)
    return open_loop_step(records, plan.rate, sending_s, window, server.alone_s, cut_off)


def search(
    server, sla: Sla, budget_s: float, seed: int, workload=POISSON, earlier=(), max_rate=None
) -> list[Step]:
    """As a live search does, it waits for an absent server, out of its budget."""
    steps, clock_s = list(earlier), 0.0
    while plan := next_step(steps, workload, sla, budget_s, budget_s - clock_s, max_rate=max_rate):
        step = simulate(server, plan, seed, sum(len(step.records) for step in steps), clock_s)
        steps.append(set_aside_if_outage(step, steps))
        clock_s = server.back_at(clock_s + step.duration_s)
    return steps


def true_capacity(server, sla: Sla, low: float, high: float, requests: int = 1_000_000) -> float:
    """Bisection on very long steps. It shares nothing with the estimator but the percentile."""
    for _ in range(10):
        rate = (low + high) / 2
        records = simulate(server, StepPlan(rate=rate, requests=requests), seed=777).records
        held = (~records.ok).mean() <= sla.max_failure_rate and all(
            percentile(records.latency_ms(x.metric), x.percentile) <= x.ms for x in sla.limits
        )
        low, high = (rate, high) if held else (low, rate)
    return (low + high) / 2
