"""Continuous batching as vLLM's scheduler does it, one engine step at a time.

Each step gives every decoding sequence a token, and spends the rest of its token budget on
waiting prompts, first come first served and in chunks. When the KV cache runs out, the newest
sequence is preempted and later computed again. Steps in which nothing changes are summed in
closed form, so the cost is for each request and not for each token.
"""

import math
from collections import deque
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from bench.errors import InputError
from bench.memory.fit import Batching
from bench.records import Floats, Records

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

    def slowed(self, factor: float) -> "Timing":
        return Timing(*(seconds * factor for seconds in self))


class Server(NamedTuple):
    timing: Timing
    batching: Batching
    kv_tokens: int | None = None
    """None where it is unknown, and then it never runs out."""
    history_share: float = 0.0
    """Of each request's own prompt, the share that is found cached. It takes room, but no time."""


class Requests(NamedTuple):
    """Lengths in tokens. The shared prefix is part of each prompt, and is always cached."""

    prompts: Floats
    answers: Floats
    shared: int = 0


class Outcome(NamedTuple):
    sent_s: Floats
    first_token_s: Floats
    last_token_s: Floats
    preemptions: int

    def records(self, requests: Requests) -> Records:
        sent, first, last, _ = self
        lengths = (requests.prompts, requests.answers, requests.answers)
        return Records.of_successes(sent, sent, first, last, last, *lengths)


def simulate(server: Server, requests: Requests, send_times: Floats) -> Outcome:
    """With fewer times than requests, each time starts a client of a closed loop.

    Pages wait for this loop, so it spells out `min` and `max` where it meets them most.
    """
    step_s, prompt_token_s, sequence_s, lag_s, batch_s = server.timing[:5]
    context_token_s, attention_s, overlap_s = server.timing[5:]
    (token_budget, most_sequences), history_share = server.batching, server.history_share
    shared, count = requests.shared, len(requests.prompts)
    own = np.maximum(1, requests.prompts - shared).astype(int).tolist()
    answers = requests.answers.astype(int).tolist()
    room = kv_room(server, requests)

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

        context = held + batch * shared
        budget, prefill_s, prefilling = token_budget - batch, 0.0, False
        started: list[int] = []
        while waiting and budget > 0 and not squeezed:
            index = waiting[0]
            length = own[index] + made[index]
            if not prompt_left:
                if batch + len(started) >= most_sequences or held + batch + length + 1 > room:
                    break
                prompt_left = length if made[index] else length - int(length * history_share)
            chunk = prompt_left if prompt_left < budget else budget
            before = shared + length - prompt_left + chunk / 2
            prefill_s += chunk * (prompt_token_s + attention_s * before)
            budget, prompt_left, prefilling = budget - chunk, prompt_left - chunk, True
            if not prompt_left:
                started.append(waiting.popleft())
                held += length + 1

        one_s = step_s + batch * sequence_s + batch**0.5 * batch_s + context * context_token_s
        arithmetic_s = (token_budget - budget) * prompt_token_s
        one_s -= overlap_s if overlap_s < arithmetic_s else arithmetic_s
        growth_s, turns = batch * context_token_s / 2, 1
        if batch and not prefilling and not squeezed:
            turns = min(endings[0][0] - turn, (room - held) // batch)
            if due and not waiting:
                # The root of n × one + n(n − 1) × growth = the time to the next arrival.
                until_s, b = due[0][0] - now, one_s - growth_s
                root = 2 * until_s / (b + math.sqrt(b * b + 4 * growth_s * max(until_s, 0)))
                turns = min(turns, math.ceil(root))
            turns = max(1, turns)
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
    return Outcome(np.array(sent), np.array(first), np.array(last), preemptions)


def kv_room(server: Server, requests: Requests) -> int:
    if server.kv_tokens is None:
        return 2**62
    longest = int((np.maximum(requests.prompts, requests.shared + 1) + requests.answers).max())
    if longest > server.kv_tokens:
        raise InputError(
            f"A request of {longest:,} tokens cannot fit in a KV cache of {server.kv_tokens:,}. "
            "Shorten the prompts or answers."
        )
    return server.kv_tokens - requests.shared
