"""Simulates vLLM servers answering requests. `engine_loop` holds their scheduler."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.request_records import Floats, Records
from bench.core.sla import Metric
from bench.memory.cache import BLOCK_TOKENS
from bench.memory.fit import Batching
from bench.predict.layer_costs import DENSE, Layout
from bench.predict.shared_history import Integers, SharedHistory
from bench.predict.timing import ANY_SERVER, NEXT_IN_ORDER, NONE, EngineRules, Timing

ARRIVAL_GAP = 0.002
"""The least gap between arrivals, in step times. Requests sent together still arrive in turn."""
UNLIMITED = 2**52
ROUTING_STREAM = 3


class SimulatedServer(NamedTuple):
    """A simulated server: its speed, its batch limits and its KV cache."""

    timing: Timing
    batching: Batching
    kv_tokens: int | None = None
    """The size of the KV cache. None means unknown, and then it never runs out."""
    history_share: float = 0.0
    """The share of each prompt after the shared prefix that is cached. It takes room but no time.

    It is for stored runs of conversations without pauses. Sessions have a `SharedHistory` instead.
    """
    layout: Layout = DENSE
    caches_prefixes: bool = True
    """If it does not, then neither a shared prefix nor any history is cached."""
    plans_ahead: bool = False
    """Whether it chooses each step while the one before runs, as vLLM's asynchronous scheduling
    does. A new request then waits one step longer."""

    block_tokens: int = BLOCK_TOKENS
    """The size of the cache's blocks, where a `SharedHistory` is cached."""

    def slowed(self, factor: float) -> "SimulatedServer":
        """Returns the server that takes `factor` times as long over everything."""
        return self._replace(timing=self.timing.slowed(factor))


class Requests(NamedTuple):
    """The prompt and answer lengths of some requests. Each prompt includes the `shared` prefix."""

    prompts: Floats
    answers: Floats
    shared: int = 0


def with_mean(lengths: Floats, mean: float | None) -> Floats:
    """Stretches lengths to a mean, in whole tokens. With no mean they stay as they are."""
    return np.maximum(1, np.round(lengths * mean / lengths.mean())) if mean else lengths


class SimulatedTimes(NamedTuple):
    """When each simulated request was sent, got its first token and finished."""

    sent_s: Floats
    first_token_s: Floats
    last_token_s: Floats
    preemptions: int

    def seconds(self, answers: Floats) -> dict[Metric, Floats]:
        """Returns each request's latencies. The TPOT of an answer of one token is NaN."""
        sent, first, last, _ = self
        gaps = np.where(answers > 1, answers - 1, np.nan)
        return {"ttft": first - sent, "tpot": (last - first) / gaps, "e2e": last - sent}

    def records(self, requests: Requests) -> Records:
        sent, first, last, _ = self
        lengths = (requests.prompts, requests.answers, requests.answers)
        return Records.of_successes(sent, sent, first, last, last, *lengths)


class Traffic(NamedTuple):
    """Some requests, with when they are sent and what their prompts have in common."""

    requests: Requests
    send_times: Floats
    history: SharedHistory | None = None
    """With it, the prefix cache is simulated block by block."""
    sessions: Integers | None = None
    """Each request's session, or zero. A session stays on one server."""
    followed_by: Integers | None = None
    """For each request, the one that its user sends next, or `STOP`. Those have no send time."""
    pauses_s: Floats | None = None
    """The pause before each request that follows another."""
    already_cached: int = 0
    """So many requests come first, and are only put into the cache."""
    until_s: float = math.inf
    seed: int = 0
    """Chooses each session's server."""
    tally_at_s: tuple[float, ...] = ()
    """For a lone server, the times at which to count what it has decoded, in order."""


class Outcome(NamedTuple):
    """What became of some traffic. A request that was never sent has NaN as its `sent_s`."""

    times: SimulatedTimes
    cache_hits: Floats
    """The tokens of each prompt that were found in the cache."""
    until_s: float
    """When the users stopped sending."""
    decoded_tokens: Floats
    """The tokens after an answer's first that had been made by each of `tally_at_s`."""
    decoding_s: Floats
    """The seconds that requests had spent on those tokens."""


def simulate(server: SimulatedServer, requests: Requests, send_times: Floats) -> SimulatedTimes:
    """Simulates the server answering these requests, and returns their times.

    With fewer send times than requests, each time starts a client of a closed loop, and the
    requests are sent in order by whichever client is free.
    """
    return simulate_fleet(server, Traffic(requests, send_times)).times


def simulate_fleet(server: SimulatedServer, traffic: Traffic, servers: int = 1) -> Outcome:
    """Simulates so many copies of the server behind a load balancer."""
    from bench.predict import engine_loop  # slow to import

    requests, history = traffic.requests, traffic.history
    if history or not server.caches_prefixes:  # a history covers the shared prefix too
        requests = requests._replace(shared=0)
    if history and server.layout.block == 1:  # a hybrid's layout has its blocks already
        # A request's last block is half empty on average.
        block = server.block_tokens
        server = server._replace(
            layout=server.layout._replace(block=block, state_tokens=block // 2)
        )
    if history:
        server = server._replace(history_share=0.0)
    timing, rules = _timing_and_rules(server, requests)

    starts = np.asarray(traffic.send_times, float)[: len(requests.prompts)]
    table, order = _request_table(traffic._replace(send_times=starts), rules.shared, servers)
    segments, most_entries = np.zeros(1, engine_loop.SEGMENT), 0
    if history and server.caches_prefixes:
        segments = np.zeros(len(history.parents), engine_loop.SEGMENT)
        segments["parent"], segments["entry"] = history.parents, NONE
        segments["end"] = history.ends // rules.block * rules.block
        table["segment"] = history.last_segments[order]
        most_entries = min(history.path_lengths, len(segments) * servers) + len(table)

    engines = np.zeros(servers, engine_loop.ENGINE)
    tallies = np.full(len(traffic.tally_at_s) + 1, math.nan, engine_loop.TALLY)
    tallies["at_s"][:-1], tallies[-1] = traffic.tally_at_s, (math.inf, 0, 0)
    until_s = engine_loop.run(
        timing,
        rules,
        engines,
        table,
        segments,
        np.empty(most_entries, engine_loop.ENTRY),
        np.zeros(len(starts) + 1, engine_loop.EVENT),
        np.zeros((servers, min(rules.most_sequences, len(table)) + 1), engine_loop.EVENT),
        tallies,
        np.sort(starts, kind="stable"),
        traffic.already_cached,
        float(traffic.until_s),
    )
    sent, first, last, hits = np.empty((4, len(table)))
    sent[order], first[order] = table["sent_s"], table["first_token_s"]
    last[order], hits[order] = table["last_token_s"], table["cache_hit"]
    times = SimulatedTimes(sent, first, last, int(engines["preemptions"].sum()))
    tallies[np.isnan(tallies["tokens"])] = tallies[-1]  # those after the last request had ended
    return Outcome(times, hits, until_s, tallies["tokens"][:-1], tallies["seconds"][:-1])


def _request_table(
    traffic: Traffic, shared: int, servers: int
) -> tuple[NDArray[np.void], Integers]:
    """Returns the requests as the engine's loop takes them, and the place that each came from."""
    from bench.predict import engine_loop

    (prompts, answers, _), starts = traffic.requests, traffic.send_times
    table, order = np.zeros(len(prompts), engine_loop.REQUEST), np.arange(len(prompts))
    is_closed_loop = traffic.followed_by is None and len(starts) < len(prompts)
    if not is_closed_loop:
        first = traffic.already_cached
        order[first : first + len(starts)] = first + np.argsort(starts, kind="stable")
    table["prompt"] = np.maximum(1, prompts[order] - shared)
    table["answer"], table["sent_s"] = np.maximum(1, answers[order]), math.nan
    table["server"] = ANY_SERVER
    if traffic.sessions is not None:
        table["server"] = _servers_of(traffic.sessions, servers, traffic.seed)[order]
    table["followed_by"] = NEXT_IN_ORDER if is_closed_loop else NONE
    if traffic.followed_by is not None and traffic.pauses_s is not None:
        table["followed_by"], table["pause_s"] = traffic.followed_by[order], traffic.pauses_s[order]
    return table, order


def _servers_of(sessions: Integers, servers: int, seed: int) -> Integers:
    """Gives each session a random server, as a hash does. Other requests may go to any."""
    places = np.random.default_rng([seed, ROUTING_STREAM]).random(sessions.max() + 1)
    return np.where(sessions > 0, places[sessions] * servers, ANY_SERVER).astype(np.int64)


def _timing_and_rules(server: SimulatedServer, requests: Requests) -> tuple[Timing, EngineRules]:
    """Returns what the engine's loop needs, always with the same types so that it compiles once.

    Sliding windows are averaged over the requests, as a share of their cache and their attention.
    """
    timing, layout = server.timing, server.layout
    shared = requests.shared // layout.block * layout.block
    room, state = kv_room(server, requests), layout.state_tokens
    if layout.window:
        kept = layout.cache_share(requests.prompts, requests.answers)
        timing = timing._replace(
            context_token_s=timing.context_token_s * kept,
            mixed_context_token_s=timing.mixed_context_token_s * kept,
            attention_s=timing.attention_s * layout.attention_share(requests.prompts),
        )
        state = round(state / kept)
        longest = (np.maximum(1, requests.prompts - shared) + requests.answers).max()
        room = min(UNLIMITED, max(int(room / kept), int(longest) + state))
    rules = EngineRules(
        token_budget=int(server.batching.tokens),
        most_sequences=int(server.batching.sequences),
        room=int(room),
        shared=int(shared),
        state=int(state),
        block=int(layout.block),
        history_share=float(server.history_share if server.caches_prefixes else 0),
        picked=float(layout.picked),
        variety=float(layout.variety),
        plans_ahead=bool(server.plans_ahead),
        arrival_gap_s=ARRIVAL_GAP * float(timing.step_s + timing.weights_s),
    )
    return Timing(*map(float, timing)), rules


def kv_room(server: SimulatedServer, requests: Requests) -> int:
    """Returns the KV cache's tokens that are left beside the shared prefix.

    Raises `InputError` if the longest request cannot fit even alone.
    """
    if server.kv_tokens is None:
        return UNLIMITED
    longest = int((np.maximum(requests.prompts, requests.shared + 1) + requests.answers).max())
    layout = server.layout
    if layout.held(longest) > server.kv_tokens:
        state = f", of which its state takes {layout.state_tokens:,}" if layout.state_tokens else ""
        raise InputError(
            f"A request of {longest:,} tokens cannot fit in a KV cache of {server.kv_tokens:,}"
            f"{state}. Shorten the prompts or answers."
        )
    return server.kv_tokens - requests.shared // layout.block * layout.block
