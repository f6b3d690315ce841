"""Simulated vLLM servers that report vLLM's metrics, and share no code with Sizeup's simulator.

A step's time is that of `tuning_servers`: a smooth maximum of reading and arithmetic, with padded
tiles, a penalty on small batches and a limit on CUDA graphs. Each server also gets its own luck in
bandwidth, arithmetic and overhead. Lengths are log-normal, and some of each prompt may be cached.
"""

import math
from bisect import bisect_left
from collections import Counter, deque
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import accumulate

import numpy as np

from bench.core import catalogue
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from benchmarks import tuning_servers
from benchmarks.tuning_servers import JITTER, Card

LAG_S = 0.004
TOKENS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000]
GAPS = [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20]
TTFT = [
    0.001,
    0.005,
    0.01,
    0.02,
    0.04,
    0.06,
    0.08,
    0.1,
    0.25,
    0.5,
    0.75,
    1,
    2.5,
    5,
    7.5,
    10,
    20,
    40,
]
EDGES = {
    "time_to_first_token_seconds": TTFT,
    "request_time_per_output_token_seconds": GAPS,
    "e2e_request_latency_seconds": [0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 60, 120],
    "request_prompt_tokens": TOKENS,
    "request_generation_tokens": TOKENS,
}


@dataclass(frozen=True)
class Case:
    model: str
    precision: str
    card: Card
    prompt: int
    answer: int
    sla_text: str
    shared: int = 0
    spread: float = 0.5
    """The standard deviation of the lengths' logarithms."""
    max_num_seqs: int | None = None
    seed: int = 0

    @property
    def sla(self):
        return parse_sla(self.sla_text)

    @property
    def checkpoint(self):
        return catalogue.choose_checkpoint(self.model, self.precision)[0]


@dataclass
class Request:
    sent_s: float
    prompt: int
    answer: int
    left: int
    made: int = 0
    scheduled_s: float | None = None
    first_s: float | None = None
    ends_at: int = 0


class Server:
    """One engine, whose `values` are its metrics by name and bucket."""

    def __init__(self, case):
        self.case, luck = case, np.exp(np.random.default_rng(case.seed).normal(0, 0.15, 4))
        usual = tuning_servers.Case(case.model, case.precision, case.card, "api")
        settings = EngineSettings(max_num_seqs=case.max_num_seqs, max_model_len=2048)
        self.engine = engine = tuning_servers.Engine(usual, settings)
        engine.read_s *= luck[0]
        engine.token_s *= luck[1]
        engine.context_s *= luck[2]
        engine.sequence_s *= luck[3] ** 4
        self.room = 0.99 * engine.kv_tokens - case.shared
        self.values, self.buckets, self.latencies = Counter(), Counter(), []

    def requests(self, times_s, random):
        case, count = self.case, len(times_s)
        factors = np.exp(
            case.spread * random.normal(0, 1, (2, count)).clip(-3, 3) - case.spread**2 / 2
        )
        lengths = np.maximum(2, np.round(factors.T * [case.prompt - case.shared, case.answer]))
        rows = zip(times_s.tolist(), lengths.astype(int).tolist(), strict=True)
        return deque(Request(at, prompt, answer, prompt) for at, (prompt, answer) in rows)

    def observe(self, name, value):
        self.values[f"{name}_sum"] += value
        self.values[f"{name}_count"] += 1
        if name in EDGES:
            self.buckets[name, bisect_left(EDGES[name], value)] += 1

    def reading(self, running, waiting, held):
        """Returns the metrics as `bench.observe.pages` would read them."""
        usage = (held + self.case.shared * bool(running)) / self.engine.kv_tokens
        gauges = {"num_requests_running": running, "num_requests_waiting": waiting}
        zeros = dict.fromkeys((f"{x}_{end}" for x in EDGES for end in ("sum", "count")), 0)
        zeros |= dict.fromkeys(COUNTED, 0)
        values = zeros | dict(self.values) | gauges | {"kv_cache_usage_perc": usage}
        reading = {(name, None): value for name, value in values.items()}
        for name, edges in EDGES.items():
            counts = accumulate(self.buckets[name, n] for n in range(len(edges) + 1))
            pairs = zip((*edges, math.inf), counts, strict=True)
            reading |= {(f"{name}_bucket", float(edge)): count for edge, count in pairs}
        return reading

    def serve(self, times_s, seed, every_s=math.inf, until_s=0):
        """Answers requests that are sent at these times, and returns a reading every so often."""
        random, engine, shared = np.random.default_rng(seed), self.engine, self.case.shared
        due, waiting, running, endings = self.requests(times_s, random), deque(), {}, []
        jitter = random.normal(0, JITTER, 4099).tolist()
        now, turn, held, number, readings = 0.0, 0, 0, 0, []
        while due or waiting or running:
            if not (waiting or running):
                now = max(now, due[0].sent_s)
            while len(readings) * every_s <= min(now, until_s):
                readings.append(self.reading(len(running), len(waiting), held))
            while due and due[0].sent_s <= now:
                waiting.append(due.popleft())
                waiting[-1].queued_s = now
            is_full = held + len(running) > self.room
            while held + len(running) > self.room:
                _, request = running.popitem()
                request.made = request.answer - (request.ends_at - turn)
                request.left = request.prompt + request.made
                held -= request.left
                waiting.appendleft(request)
                self.values["num_preemptions_total"] += 1
            batch, read, pairs, ready = len(running), 0, 0, []
            context = held + batch * shared
            while waiting and not is_full and batch + read < engine.tokens:
                request = waiting[0]
                length = request.prompt + request.made
                if batch + len(ready) >= engine.sequences or held + batch + length + 16 > self.room:
                    break
                request.scheduled_s = request.scheduled_s or now
                chunk = min(request.left, engine.tokens - batch - read)
                pairs += chunk * (shared + length - request.left + chunk / 2)
                read, request.left = read + chunk, request.left - chunk
                if not request.left:
                    ready.append(waiting.popleft())
                    held += length + 1
            one_s, turns = engine.step_s(batch, read, context, pairs), 1
            if not (read or is_full):  # nothing changes for a while
                turns = min(endings[0][0] - turn, (self.room - held) // batch, 16)
                if due:
                    turns = min(turns, math.ceil((due[0].sent_s - now) / one_s))
                turns = max(1, int(turns))
                one_s += batch * (turns - 1) / 2 * engine.context_s
            took_s = one_s * (turns + jitter[turn % 4099] * turns**0.5)
            now, turn, held = now + took_s, turn + turns, held + batch * turns
            self.values["generation_tokens_total"] += batch * turns + len(ready)
            self.values["inter_token_latency_seconds_sum"] += batch * took_s
            for request in ready:
                number += 1
                running[number], request.ends_at = request, turn + request.answer - request.made - 1
                heappush(endings, (request.ends_at, number))
                if request.first_s is None:
                    self.begin(request, now)
            while endings and (endings[0][0] <= turn or endings[0][1] not in running):
                if request := running.pop(heappop(endings)[1], None):
                    held -= request.prompt + request.answer
                    self.finish(request, now)
        while len(readings) * every_s <= until_s:
            readings.append(self.reading(0, 0, 0))
        return readings

    def begin(self, request, now):
        request.first_s = now
        self.observe("time_to_first_token_seconds", now + LAG_S - request.sent_s)
        self.values["prompt_tokens_total"] += request.prompt + self.case.shared
        self.values["prompt_tokens_cached_total"] += self.case.shared

    def finish(self, request, now):
        tpot_s = (now - request.first_s) / (request.answer - 1)
        self.observe("request_time_per_output_token_seconds", tpot_s)
        self.observe("e2e_request_latency_seconds", now + LAG_S - request.sent_s)
        self.observe("request_prompt_tokens", request.prompt + self.case.shared)
        self.observe("request_generation_tokens", request.answer)
        self.observe("request_queue_time_seconds", request.scheduled_s - request.queued_s)
        self.observe("request_prefill_time_seconds", request.first_s - request.scheduled_s)
        ttft_s = request.first_s + LAG_S - request.sent_s
        self.latencies.append((request.sent_s, ttft_s, tpot_s, now + LAG_S - request.sent_s))


COUNTED = (
    *("prompt_tokens_total", "prompt_tokens_cached_total", "generation_tokens_total"),
    *("inter_token_latency_seconds_sum", "num_preemptions_total"),
    *("request_queue_time_seconds_sum", "request_prefill_time_seconds_sum"),
)


def arrivals(rate_at, seconds, seed, burstiness=1.0):
    """Returns random send times whose rate follows `rate_at(seconds)`."""
    grid = np.linspace(0, seconds, 2000)
    expected = np.cumsum([0, *rate_at(grid[1:])]) * grid[1]
    shape = 1 / burstiness**2
    gaps = np.random.default_rng(seed).gamma(shape, 1 / shape, int(1.3 * expected[-1]) + 50)
    totals = np.cumsum(gaps)
    return np.interp(totals[totals < expected[-1]], expected, grid)


def meets_sla(case, rate, requests, burstiness):
    server, seconds = Server(case), requests / rate
    server.serve(arrivals(lambda at: np.full(len(at), rate), seconds, 1, burstiness), 1)
    sent_s, *latencies = np.array(server.latencies).T
    counted = (sent_s > 0.1 * seconds) & (sent_s < 0.95 * seconds)
    by_metric = dict(zip(("ttft", "tpot", "e2e"), latencies, strict=True))
    limits = case.sla.limits
    return all(
        1000 * np.percentile(by_metric[x.metric][counted], x.percentile) <= x.ms for x in limits
    )


def true_capacity(case, requests=12_000, burstiness=1.0):
    """Finds the highest rate that meets the SLA, by bisection on long steps."""
    low, high = 0.02, 500.0
    while high > 1.015 * low:
        middle = math.sqrt(low * high)
        count = requests if high < 2 * low else requests // 8
        low, high = (middle, high) if meets_sla(case, middle, count, burstiness) else (low, middle)
    return low


def watched(case, peak_rps, seconds, seed, every_s, burstiness=1.0):
    """Returns the readings of a server whose load swings between a third of a peak and the peak."""

    def rate_at(at_s):
        return peak_rps * (2 - np.cos(4 * np.pi * at_s / seconds)) / 3

    times_s = arrivals(rate_at, seconds, seed, burstiness)
    return Server(case).serve(times_s, seed, every_s, seconds)
