"""Simulates continuous batching as vLLM's scheduler does it, one engine step at a time.

Each step gives every decoding sequence a token, and spends the rest of its token budget on
waiting prompts, first come first served and in chunks. When the KV cache runs out, the newest
sequence is preempted and later computed again. Steps in which nothing changes are summed in
closed form, so the cost is for each request and not for each token.

Sliding windows are averaged over the requests, as a share of their cache and of their attention.
"""

import math
from collections import deque
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from bench.core.errors import InputError
from bench.core.request_records import Floats, Records
from bench.memory.fit import Batching
from bench.predict.layer_costs import DENSE, Layout

ARRIVAL_GAP = 0.002
"""The least gap between arrivals, in step times. Requests sent together still arrive in turn."""


class Timing(NamedTuple):
    """The costs of an engine step in seconds: `step_s`, plus the others for what the step holds."""

    step_s: float
    prompt_token_s: float
    """The cost of each prompt token that is read."""
    sequence_s: float
    """The cost of each sequence that is given a token."""
    lag_s: float
    """The delay outside the engine: the network, the tokeniser and the stream."""
    batch_s: float = 0.0
    """Multiplied by the square root of the number decoding, as small batches are less efficient."""
    context_token_s: float = 0.0
    """The cost of each token in the context of a decoding sequence."""
    attention_s: float = 0.0
    """The cost of each pair of a prompt token and one before it."""
    overlap_s: float = 0.0
    """How much of the tokens' arithmetic is done while the weights are being read."""
    experts_s: float = 0.0
    """The time to read every expert. A step pays for the share that its tokens pick."""
    experts_overlap_s: float = 0.0
    """As `overlap_s`, while every expert is being read."""

    def slowed(self, factor: float) -> "Timing":
        """Returns these timings, each multiplied by `factor`."""
        return Timing(*(seconds * factor for seconds in self))


class SimulatedServer(NamedTuple):
    """A simulated server: its speed, its batch limits and its KV cache."""

    timing: Timing
    batching: Batching
    kv_tokens: int | None = None
    """The size of the KV cache. None means unknown, and then it never runs out."""
    history_share: float = 0.0
    """The share of each prompt after the shared prefix that is cached. It takes room but no time.
    """
    layout: Layout = DENSE
    caches_prefixes: bool = True


class Requests(NamedTuple):
    """The prompt and answer lengths of some requests. Each prompt includes the `shared` prefix."""

    prompts: Floats
    answers: Floats
    shared: int = 0


class SimulatedTimes(NamedTuple):
    """When each simulated request was sent, got its first token and finished."""

    sent_s: Floats
    first_token_s: Floats
    last_token_s: Floats
    preemptions: int

    def records(self, requests: Requests) -> Records:
        sent, first, last, _ = self
        lengths = (requests.prompts, requests.answers, requests.answers)
        return Records.of_successes(sent, sent, first, last, last, *lengths)


def simulate(server: SimulatedServer, requests: Requests, send_times: Floats) -> SimulatedTimes:
    """Simulates the server answering these requests, and returns their times.

    With fewer send times than requests, each time starts a client of a closed loop.

    Pages wait for this loop, so it is one function, and its hottest lines use conditional
    expressions in place of `min` and `max`.
    """
    requests = requests if server.caches_prefixes else requests._replace(shared=0)
    step_s, prompt_token_s, sequence_s, lag_s, batch_s = server.timing[:5]
    context_token_s, attention_s, overlap_s, experts_s, experts_overlap_s = server.timing[5:]
    (token_budget, most_sequences), history_share = server.batching, server.history_share
    layout, count = server.layout, len(requests.prompts)
    unpicked_share, variety, block = 1 - layout.picked, layout.variety, layout.block
    shared = requests.shared // block * block
    room, state = kv_room(server, requests), layout.state_tokens
    own_tokens = np.maximum(1, requests.prompts - shared)
    if layout.window:
        window_share = layout.cache_share(requests.prompts, requests.answers)
        context_token_s, state = context_token_s * window_share, round(state / window_share)
        attention_s *= layout.attention_share(requests.prompts)
        room = max(int(room / window_share), int((own_tokens + requests.answers).max()) + state)
    # The cache that each request takes before its answer: its own prompt, and its state.
    base_tokens = (own_tokens + state).astype(int).tolist()
    answers = requests.answers.astype(int).tolist()

    sent = send_times.tolist()
    first_token_s, last_token_s, generated = [0.0] * count, [0.0] * count, [0] * count
    arrivals = sorted(zip(sent, range(len(sent)), strict=True))
    waiting: deque[int] = deque()
    decoding: dict[int, int] = {}  # the turn (engine step) at which each ends, oldest first
    endings: list[tuple[int, int]] = []
    turn = used_tokens = prompt_left = preemptions = 0
    now, last_arrival_s = 0.0, -math.inf
    gap_s = ARRIVAL_GAP * step_s

    while arrivals or waiting or decoding:
        # Queue the requests that have arrived.
        while arrivals:
            arrival_s = (
                arrivals[0][0]
                if arrivals[0][0] > last_arrival_s + gap_s
                else last_arrival_s + gap_s
            )
            if arrival_s > now:
                if waiting or decoding:
                    break
                now = arrival_s  # an idle engine waits for it
            waiting.append(heappop(arrivals)[1])
            last_arrival_s = arrival_s

        # Preempt if the cache is full. The prompt in progress is the newest, so it goes first.
        batch = len(decoding)
        reserved = base_tokens[waiting[0]] + generated[waiting[0]] + 1 if prompt_left else 0
        cache_is_full = used_tokens + batch + reserved > room
        if cache_is_full and prompt_left:
            prompt_left, preemptions = 0, preemptions + 1
        while used_tokens + batch > room:
            batch -= 1
            index, end_turn = decoding.popitem()
            generated[index] = answers[index] - (end_turn - turn)
            used_tokens -= base_tokens[index] + generated[index]
            waiting.appendleft(index)
            preemptions += 1

        # Spend the rest of the token budget on waiting prompts.
        context = used_tokens + batch * (shared - state)
        budget, prefill_s, prefilling = token_budget - batch, 0.0, False
        started: list[int] = []
        while waiting and budget > 0 and not cache_is_full:
            index = waiting[0]
            length = base_tokens[index] + generated[index]
            if not prompt_left:
                if (
                    batch + len(started) >= most_sequences
                    or used_tokens + batch + length + 1 > room
                ):
                    break
                prompt_left = length - state
                if history_share and not generated[index]:
                    cached = (shared + int(prompt_left * history_share)) // block * block
                    prompt_left -= cached - shared
            chunk = prompt_left if prompt_left < budget else budget
            tokens_before = shared + length - state - prompt_left + chunk / 2
            prefill_s += chunk * (prompt_token_s + attention_s * tokens_before)
            budget, prompt_left, prefilling = budget - chunk, prompt_left - chunk, True
            if not prompt_left:
                started.append(waiting.popleft())
                used_tokens += length + 1

        # Advance the clock by one turn, or by all the turns until the batch next changes.
        turn_s = step_s + batch * sequence_s + batch**0.5 * batch_s + context * context_token_s
        arithmetic_s, free_s = (token_budget - budget) * prompt_token_s, overlap_s
        if experts_s:
            experts_read = 1 - unpicked_share ** (token_budget - budget) ** variety
            turn_s, free_s = (
                turn_s + experts_read * experts_s,
                free_s + experts_read * experts_overlap_s,
            )
        turn_s -= free_s if free_s < arithmetic_s else arithmetic_s
        growth_s, turns = batch * context_token_s / 2, 1
        if batch and not prefilling and not cache_is_full:
            turns, most_turns = endings[0][0] - turn, (room - used_tokens) // batch
            if arrivals and not waiting:
                # Solves n × turn_s + n(n − 1) × growth_s = the time to the next arrival.
                until_s, linear_s = arrivals[0][0] - now, turn_s - growth_s
                discriminant = (
                    linear_s * linear_s + 4 * growth_s * until_s
                    if until_s > 0
                    else linear_s * linear_s
                )
                root = math.ceil(2 * until_s / (linear_s + math.sqrt(discriminant)))
                most_turns = root if root < most_turns else most_turns
            turns = most_turns if most_turns < turns else turns
            turns = turns if turns > 1 else 1
        now += turns * (turn_s + (turns - 1) * growth_s) + prefill_s
        turn, used_tokens = turn + turns, used_tokens + turns * batch

        # Start decoding the prompts that were read, and finish the answers that are complete.
        for index in started:
            if not generated[index]:
                first_token_s[index] = now + lag_s
            decoding[index] = turn + answers[index] - generated[index] - 1
            heappush(endings, (decoding[index], index))
        while endings and endings[0][0] <= turn:
            end_turn, index = heappop(endings)
            if decoding.get(index) == end_turn:  # or else it was preempted
                del decoding[index]
                used_tokens -= base_tokens[index] + answers[index]
                last_token_s[index] = now + lag_s
                if len(sent) < count:
                    heappush(arrivals, (now + lag_s, len(sent)))
                    sent.append(now + lag_s)
    return SimulatedTimes(
        np.array(sent), np.array(first_token_s), np.array(last_token_s), preemptions
    )


def kv_room(server: SimulatedServer, requests: Requests) -> int:
    """Returns the KV cache's tokens that are left beside the shared prefix.

    Raises `InputError` if the longest request cannot fit even alone.
    """
    if server.kv_tokens is None:
        return 2**62
    longest = int((np.maximum(requests.prompts, requests.shared + 1) + requests.answers).max())
    layout = server.layout
    if layout.held(longest) > server.kv_tokens:
        state = f", of which its state takes {layout.state_tokens:,}" if layout.state_tokens else ""
        raise InputError(
            f"A request of {longest:,} tokens cannot fit in a KV cache of {server.kv_tokens:,}"
            f"{state}. Shorten the prompts or answers."
        )
    return server.kv_tokens - requests.shared // layout.block * layout.block
