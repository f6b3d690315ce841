"""Continuous batching as vLLM's scheduler does it, one engine step at a time.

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
"""In step times. Requests sent together still reach the engine one after another."""


class Timing(NamedTuple):
    """Seconds. A step takes `step_s`, plus the rest for what is in it."""

    step_s: float
    prompt_token_s: float
    sequence_s: float
    lag_s: float
    """Outside the engine: the network, the tokeniser and the stream."""
    batch_s: float = 0.0
    """For the square root of the number decoding: small batches use the hardware less well."""
    context_token_s: float = 0.0
    """For each token in the context of a decoding sequence."""
    attention_s: float = 0.0
    """For each pair of a prompt token and one before it."""
    overlap_s: float = 0.0
    """How much of the tokens' arithmetic is done while the weights are being read."""
    experts_s: float = 0.0
    """To read every expert. A step pays for the share that its tokens pick."""
    experts_overlap_s: float = 0.0
    """As `overlap_s`, while every expert is being read."""

    def slowed(self, factor: float) -> "Timing":
        return Timing(*(seconds * factor for seconds in self))


class Server(NamedTuple):
    timing: Timing
    batching: Batching
    kv_tokens: int | None = None
    """None where it is unknown, and then it never runs out."""
    history_share: float = 0.0
    """Of each request's own prompt, the share that is found cached. It takes room, but no time."""
    layout: Layout = DENSE
    caches_prefixes: bool = True


class Requests(NamedTuple):
    """Lengths in tokens. The shared prefix is part of each prompt."""

    prompts: Floats
    answers: Floats
    shared: int = 0


class SimulatedTimes(NamedTuple):
    sent_s: Floats
    first_token_s: Floats
    last_token_s: Floats
    preemptions: int

    def records(self, requests: Requests) -> Records:
        sent, first, last, _ = self
        lengths = (requests.prompts, requests.answers, requests.answers)
        return Records.of_successes(sent, sent, first, last, last, *lengths)


def simulate(server: Server, requests: Requests, send_times: Floats) -> SimulatedTimes:
    """With fewer times than requests, each time starts a client of a closed loop.

    Pages wait for this loop, so it spells out `min` and `max` where it meets them most.
    """
    requests = requests if server.caches_prefixes else requests._replace(shared=0)
    step_s, prompt_token_s, sequence_s, lag_s, batch_s = server.timing[:5]
    context_token_s, attention_s, overlap_s, experts_s, experts_overlap_s = server.timing[5:]
    (token_budget, most_sequences), history_share = server.batching, server.history_share
    layout, count = server.layout, len(requests.prompts)
    passed_by, variety, block = 1 - layout.picked, layout.variety, layout.block
    shared = requests.shared // block * block
    room, state = kv_room(server, requests), layout.state_tokens
    own_tokens = np.maximum(1, requests.prompts - shared)
    if layout.window:
        kept = layout.cache_share(requests.prompts, requests.answers)
        context_token_s, state = context_token_s * kept, round(state / kept)
        attention_s *= layout.attention_share(requests.prompts)
        room = max(int(room / kept), int((own_tokens + requests.answers).max()) + state)
    # The room that each takes before its answer: its own prompt, and its state.
    own = (own_tokens + state).astype(int).tolist()
    answers = requests.answers.astype(int).tolist()

    sent = send_times.tolist()
    first, last, made = [0.0] * count, [0.0] * count, [0] * count
    due = sorted(zip(sent, range(len(sent)), strict=True))
    waiting: deque[int] = deque()
    decoding: dict[int, int] = {}  # the turn at which each ends, oldest first
    endings: list[tuple[int, int]] = []
    turn = held = prompt_left = preemptions = 0
    now, heard = 0.0, -math.inf
    gap_s = ARRIVAL_GAP * step_s

    while due or waiting or decoding:
        while due:
            at = due[0][0] if due[0][0] > heard + gap_s else heard + gap_s
            if at > now:
                if waiting or decoding:
                    break
                now = at  # an idle engine waits for it
            waiting.append(heappop(due)[1])
            heard = at

        # The prompt in progress is the newest, so it is the first to go.
        batch = len(decoding)
        reserved = own[waiting[0]] + made[waiting[0]] + 1 if prompt_left else 0
        squeezed = held + batch + reserved > room
        if squeezed and prompt_left:
            prompt_left, preemptions = 0, preemptions + 1
        while held + batch > room:
            batch -= 1
            index, ends = decoding.popitem()
            made[index] = answers[index] - (ends - turn)
            held -= own[index] + made[index]
            waiting.appendleft(index)
            preemptions += 1

        context = held + batch * (shared - state)
        budget, prefill_s, prefilling = token_budget - batch, 0.0, False
        started: list[int] = []
        while waiting and budget > 0 and not squeezed:
            index = waiting[0]
            length = own[index] + made[index]
            if not prompt_left:
                if batch + len(started) >= most_sequences or held + batch + length + 1 > room:
                    break
                prompt_left = length - state
                if history_share and not made[index]:
                    cached = (shared + int(prompt_left * history_share)) // block * block
                    prompt_left -= cached - shared
            chunk = prompt_left if prompt_left < budget else budget
            before = shared + length - state - prompt_left + chunk / 2
            prefill_s += chunk * (prompt_token_s + attention_s * before)
            budget, prompt_left, prefilling = budget - chunk, prompt_left - chunk, True
            if not prompt_left:
                started.append(waiting.popleft())
                held += length + 1

        one_s = step_s + batch * sequence_s + batch**0.5 * batch_s + context * context_token_s
        arithmetic_s, free_s = (token_budget - budget) * prompt_token_s, overlap_s
        if experts_s:
            read = 1 - passed_by ** (token_budget - budget) ** variety
            one_s, free_s = one_s + read * experts_s, free_s + read * experts_overlap_s
        one_s -= free_s if free_s < arithmetic_s else arithmetic_s
        growth_s, turns = batch * context_token_s / 2, 1
        if batch and not prefilling and not squeezed:
            turns, most = endings[0][0] - turn, (room - held) // batch
            if due and not waiting:
                # The root of n × one + n(n − 1) × growth = the time to the next arrival.
                until_s, b = due[0][0] - now, one_s - growth_s
                square = b * b + 4 * growth_s * until_s if until_s > 0 else b * b
                root = math.ceil(2 * until_s / (b + math.sqrt(square)))
                most = root if root < most else most
            turns = most if most < turns else turns
            turns = turns if turns > 1 else 1
        now += turns * (one_s + (turns - 1) * growth_s) + prefill_s
        turn, held = turn + turns, held + turns * batch

        for index in started:
            if not made[index]:
                first[index] = now + lag_s
            decoding[index] = turn + answers[index] - made[index] - 1
            heappush(endings, (decoding[index], index))
        while endings and endings[0][0] <= turn:
            ends, index = heappop(endings)
            if decoding.get(index) == ends:  # or else it was preempted
                del decoding[index]
                held -= own[index] + answers[index]
                last[index] = now + lag_s
                if len(sent) < count:
                    heappush(due, (now + lag_s, len(sent)))
                    sent.append(now + lag_s)
    return SimulatedTimes(np.array(sent), np.array(first), np.array(last), preemptions)


def kv_room(server: Server, requests: Requests) -> int:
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
