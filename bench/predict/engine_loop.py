"""Runs the simulated engines behind their balancer. Numba compiles and caches this file.

Each step gives every decoding sequence a token, and spends the rest of its token budget on waiting
prompts, first come first served and in chunks. When the KV cache runs out, the newest sequence is
preempted and later computed again. Steps in which nothing changes are summed in closed form, so the
cost is for each request and not for each token.

The prefix cache follows vLLM's. Whole blocks stay in it after their request ends. When room is
needed, the least recently used go first, and a prompt's end goes before its start.

Numba's cache notices changes only in this file, so all compiled code must stay in it.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

from bench.core.request_records import Floats
from bench.predict.timing import ANY_SERVER, NEXT_IN_ORDER, NONE, STOP, EngineRules, Timing

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any
"""A row of a NumPy array of one of the types below, whose fields Numba reads as attributes."""
Table = Any
"""An array of such rows."""

LARGEST_GRAPH = 512
"""The most tokens in a step for which vLLM keeps a CUDA graph."""

REQUEST = np.dtype(
    [
        ("prompt", int),  # without `rules.shared`
        ("answer", int),
        ("segment", int),  # the last segment of its prompt, or 0 if no prompt is tracked
        ("server", int),  # or ANY_SERVER, until the balancer has chosen
        ("followed_by", int),  # a request that is sent once this one ends, or a constant
        ("pause_s", float),  # the wait before it is sent, if it follows another
        ("entry", int),  # its segment's entry in that server's cache
        ("earlier", int),  # its neighbours among that server's unfinished requests
        ("later", int),
        ("generated", int),  # the tokens that it had made when it was last preempted
        ("end_step", int),  # while it decodes, the step at which it will end
        ("cache_hit", int),  # the tokens that it found cached; NONE until it is first admitted
        ("sent_s", float),
        ("received_s", float),  # when it reaches the scheduler
        ("first_token_s", float),
        ("last_token_s", float),
    ]
)
SEGMENT = np.dtype(
    [
        ("parent", int),  # the segment that comes before it in every prompt that has it
        ("end", int),  # the tokens from the start of the prompt to its end
        ("entry", int),  # its first entry in any server's cache
    ]
)
ENTRY = np.dtype(
    [
        ("server", int),
        ("parent", int),
        ("sibling", int),  # the same segment's entry on another server
        ("start", int),
        ("end", int),
        ("cached", int),  # how many of its tokens are in the cache, from its start
        ("users", int),  # the running requests and the entries in use that continue it
        ("older", int),  # its neighbours in the order of eviction
        ("newer", int),
    ]
)
ENGINE = np.dtype(
    [
        ("now_s", float),
        ("due_s", float),  # when it must next be looked at
        ("planned_s", float),  # when the scheduler chose what the next step holds
        ("received_s", float),  # when the latest request reaches the scheduler
        ("step", int),
        ("connections", int),
        ("head", int),  # the first request that is not yet decoding
        ("tail", int),
        ("prompt_left", int),  # the unread tokens of the head, once it has begun
        ("decoding", int),
        ("held_tokens", int),  # the sum of what each decoding request holds
        ("overlap", int),  # the tokens that this sum and the head count more than once
        ("idle_tokens", int),  # cached tokens that no running request uses
        ("oldest", int),  # the ends of the order of eviction
        ("newest", int),
        ("preemptions", int),
        # The steps that are under way.
        ("steps", int),
        ("batch", int),
        ("step_s", float),
        ("growth_s", float),  # how much longer each takes than the one before
        ("first_read", int),  # the requests from this one up to the head start their answers
        ("awaits_arrival", int),  # whether the steps end early if a request comes
    ]
)


TALLY = np.dtype([("at_s", float), ("tokens", float), ("seconds", float)])
"""The tokens that were decoded up to a time, and the seconds that requests spent decoding them."""
EVENT = np.dtype([("at", float), ("request", int)])
"""An item of a binary heap. Row 0 of a heap holds its size, as `request`."""


_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False}
"""Nothing here allocates, so Numba's reference counting is off. It would take half of the time."""


def _part(function: Function) -> Function:
    """Compiles a function that only the loop calls."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(forceinline=True, **options)(function))


def _compiled(function: Function) -> Function:
    """Compiles a function, and keeps the result on disk if any folder can be written to."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, njit(**_OPTIONS)(function))


@_compiled
def run(
    timing: Timing,
    rules: EngineRules,
    engines: Table,
    requests: Table,
    segments: Table,
    entries: Table,
    follow_ups: Table,
    endings: Table,
    tallies: Table,
    starts: Floats,
    already_cached: int,
    until_s: float,
) -> float:
    """Answers the requests, writes their times into `requests`, and returns when sending stopped.

    The first `already_cached` requests are only put into the cache. The next ones are sent at
    `starts`, which are in order. Any others are sent as `followed_by` says, up to `until_s`.
    `follow_ups` is an empty heap, and `endings` has one for each engine. `tallies` are filled in
    for a lone engine. They are in order of time, and the last is at infinity.
    """
    used = 0  # of the entries
    for server in range(len(engines)):
        engine = engines[server]
        engine.due_s, engine.received_s = math.inf, -math.inf
        engine.head = engine.tail = engine.oldest = engine.newest = NONE
    for index in range(already_cached):
        request = requests[index]
        engine = engines[request.server]
        used = _find_entry(request, segments, entries, used)
        _take(engine, entries, request.entry)
        _release(engine, entries, request.entry, request.prompt)
        _evict(rules, engine, entries, 0)

    next_start, next_in_order, server, tally = 0, already_cached, 0, 0
    while True:
        start_s = starts[next_start] if next_start < len(starts) else math.inf
        send_s = min(start_s, _first(follow_ups))
        soonest = _soonest(engines)
        engine = engines[soonest]
        if engine.due_s < send_s:
            if engine.steps:
                tally = _add_to_tallies(engine, tallies, tally)
                _end_steps(timing, rules, engine, requests, entries, endings[soonest])
                while _first(endings[soonest]) <= engine.step:
                    request = requests[_pop(endings[soonest])]
                    _finish(timing, rules, engine, requests, request)
                    used = _keep_cached(rules, engine, request, entries, used)
                    until_s = _follow_up(request, requests, follow_ups, until_s)
                if _first(follow_ups) <= engine.now_s:
                    continue  # that request is in time for the next step
            engine.due_s = _plan(timing, rules, engine, requests, entries, endings[soonest])
        elif send_s == math.inf:
            return until_s
        else:
            index = NEXT_IN_ORDER if send_s == start_s else _pop(follow_ups)
            next_start += send_s == start_s
            if index == NEXT_IN_ORDER:
                index, next_in_order = next_in_order, next_in_order + 1
            if index < len(requests) and send_s <= until_s:
                request = requests[index]
                if request.server == ANY_SERVER:
                    request.server = _least_connections(engines, server)
                server = request.server
                used = _find_entry(request, segments, entries, used)
                _enqueue(timing, rules, engines[server], requests, index, send_s)


@_part
def _add_to_tallies(engine: Record, tallies: Table, index: int) -> int:
    """Counts the steps that are ending, and returns the first tally that is still to come."""
    total, steps_s = tallies[len(tallies) - 1], engine.due_s - engine.now_s
    while tallies[index].at_s < engine.due_s:
        share = max(0.0, tallies[index].at_s - engine.now_s) / steps_s
        tallies[index].tokens = total.tokens + share * engine.batch * engine.steps
        tallies[index].seconds = total.seconds + share * engine.batch * steps_s
        index += 1
    total.tokens += engine.batch * engine.steps
    total.seconds += engine.batch * steps_s
    return index


@_part
def _soonest(engines: Table) -> int:
    soonest = 0
    for server in range(1, len(engines)):
        if engines[server].due_s < engines[soonest].due_s:
            soonest = server
    return soonest


@_part
def _follow_up(request: Record, requests: Table, follow_ups: Table, until_s: float) -> float:
    """Schedules what a finished request's client sends next, and returns when sending stops."""
    following, done_s = request.followed_by, request.last_token_s
    if following == STOP:
        return float(min(until_s, done_s))
    if following == NEXT_IN_ORDER:
        _push(follow_ups, done_s, following)
    elif following != NONE:
        _push(follow_ups, done_s + requests[following].pause_s, following)
    return until_s


# The balancer, and each engine's queue.


@_part
def _least_connections(engines: Table, previous: int) -> int:
    """Returns the server with the fewest requests. As in nginx, equals take turns."""
    best = (previous + 1) % len(engines)
    for offset in range(2, len(engines) + 1):
        if not engines[best].connections:
            break
        other = (previous + offset) % len(engines)
        if engines[other].connections < engines[best].connections:
            best = other
    return best


@_part
def _enqueue(
    timing: Timing, rules: EngineRules, engine: Record, requests: Table, index: int, sent_s: float
) -> None:
    request = requests[index]
    tokenising_s = (request.prompt + rules.shared) * timing.tokenise_s
    engine.received_s = max(sent_s, engine.received_s + rules.arrival_gap_s) + tokenising_s
    request.sent_s, request.received_s = sent_s, engine.received_s
    request.earlier, request.later, request.cache_hit = engine.tail, NONE, NONE
    if engine.tail != NONE:
        requests[engine.tail].later = index
    if engine.head == NONE:
        engine.head = index
    engine.tail = index
    engine.connections += 1
    if engine.awaits_arrival:
        _stop_for_arrival(rules, engine, request.received_s)
        engine.due_s = _end_of_steps(engine)
    elif engine.due_s == math.inf:
        engine.due_s = sent_s


@_part
def _is_waiting(engine: Record, requests: Table) -> bool:
    """Tells whether the scheduler has a request whose prompt is still to be read."""
    return bool(engine.head != NONE and requests[engine.head].received_s <= engine.planned_s)


# The scheduler.


@_part
def _plan(
    timing: Timing,
    rules: EngineRules,
    engine: Record,
    requests: Table,
    entries: Table,
    endings: Table,
) -> float:
    """Chooses the engine's next steps, and returns when it must next be looked at."""
    if not (engine.decoding or _is_waiting(engine, requests)):
        if engine.head == NONE:
            return math.inf
        engine.planned_s = requests[engine.head].received_s
        engine.now_s = max(engine.now_s, engine.planned_s)
        return float(engine.now_s)
    cache_is_full = _preempt(rules, engine, requests, entries, endings)
    batch = engine.batch = engine.decoding
    engine.first_read = engine.head
    context = engine.held_tokens + batch * (rules.shared - rules.state)
    read, pairs = (0, 0.0) if cache_is_full else _read_prompts(rules, engine, requests, entries)
    step_s = _gpu_time(timing, rules, batch, context, read, pairs)
    least_s = _launch_time(timing, batch, read)
    engine.steps, engine.step_s, engine.growth_s = 1, max(step_s, least_s), 0.0
    if read or cache_is_full or not batch:
        return _end_of_steps(engine)

    room = rules.room - engine.held_tokens + engine.overlap
    steps = min(_first(endings) - engine.step, room // batch)
    growth_s = batch * timing.context_token_s
    if step_s >= least_s:
        engine.growth_s = growth_s
    elif growth_s:  # the GPU waits for the host, until the contexts have grown enough
        steps = min(steps, np.ceil((least_s - step_s) / growth_s))
    engine.steps = max(1, int(steps))
    if engine.head == NONE:
        engine.awaits_arrival = 1
    elif not _is_waiting(engine, requests):
        _stop_for_arrival(rules, engine, requests[engine.head].received_s)
    return _end_of_steps(engine)


@_part
def _stop_for_arrival(rules: EngineRules, engine: Record, arrival_s: float) -> None:
    """Cuts a run of steps that only decode, so that a request which arrives can join the batch."""
    # Solves n × step_s + n(n − 1) × growth_s ÷ 2 = the time until the arrival.
    until_s, linear_s = max(0.0, arrival_s - engine.now_s), engine.step_s - engine.growth_s / 2
    root = 2 * until_s / (linear_s + math.sqrt(linear_s**2 + 2 * engine.growth_s * until_s))
    engine.steps = max(1, int(min(engine.steps, np.ceil(root) + rules.plans_ahead)))
    engine.awaits_arrival = 0


@_part
def _held(rules: EngineRules, request: Record) -> int:
    """Returns the cache that a request takes before it makes another token."""
    tokens: int = request.prompt + request.generated + rules.state
    return tokens


@_part
def _reserved(rules: EngineRules, engine: Record, requests: Table) -> int:
    """Returns the cache that is kept for a prompt which has been read only in part."""
    return _held(rules, requests[engine.head]) + 1 if engine.prompt_left else 0


@_part
def _preempt(
    rules: EngineRules, engine: Record, requests: Table, entries: Table, endings: Table
) -> bool:
    """Frees room for the next step's tokens, newest request first. Tells whether it had to."""
    needed = engine.held_tokens + engine.decoding + _reserved(rules, engine, requests)
    if needed - engine.overlap <= rules.room:
        return False
    if engine.prompt_left:
        request = requests[engine.head]
        read = (
            (request.prompt + request.generated - engine.prompt_left) // rules.block * rules.block
        )
        _release(engine, entries, request.entry, read)
        engine.prompt_left = 0
        engine.preemptions += 1
    while engine.held_tokens + engine.decoding - engine.overlap > rules.room:
        engine.head = engine.tail if engine.head == NONE else requests[engine.head].earlier
        request = requests[engine.head]
        request.generated = request.answer - (request.end_step - engine.step)
        _remove(endings, engine.head)
        _release(engine, entries, request.entry, request.prompt)
        engine.held_tokens -= _held(rules, request)
        engine.decoding -= 1
        engine.preemptions += 1
    return True


@_part
def _read_prompts(
    rules: EngineRules, engine: Record, requests: Table, entries: Table
) -> tuple[int, float]:
    """Spends the step's spare token budget on waiting prompts.

    Returns the tokens that were read, and the pairs of tokens that attention had to compare.
    """
    batch, read, pairs = engine.decoding, 0, 0.0
    while _is_waiting(engine, requests) and batch + read < rules.token_budget:
        request = requests[engine.head]
        held = _held(rules, request)
        if not engine.prompt_left:
            overlap = engine.overlap + _in_use(entries, request.entry)
            has_room = engine.held_tokens + batch + held + 1 - overlap <= rules.room
            if engine.decoding >= rules.most_sequences or not has_room:
                break
            engine.prompt_left = _admit(rules, engine, request, entries)
        chunk = min(engine.prompt_left, rules.token_budget - batch - read)
        pairs += chunk * (rules.shared + held - rules.state - engine.prompt_left + chunk / 2)
        read += chunk
        engine.prompt_left -= chunk
        if not engine.prompt_left:
            engine.held_tokens += held + 1
            engine.decoding += 1
            engine.head = request.later
    return read, pairs


@_part
def _admit(rules: EngineRules, engine: Record, request: Record, entries: Table) -> int:
    """Gives a request what is cached of its prompt, and returns the tokens left to compute."""
    tokens: int = request.prompt + request.generated
    # The last token is always computed, since it gives the answer's first.
    hit = min(_take(engine, entries, request.entry), (tokens - 1) // rules.block * rules.block)
    if rules.history_share and not request.generated:
        cached = (rules.shared + int(tokens * rules.history_share)) // rules.block * rules.block
        hit = cached - rules.shared
    if request.cache_hit == NONE:
        request.cache_hit = rules.shared + hit
    return tokens - hit


@_part
def _end_of_steps(engine: Record) -> float:
    return float(_start_of_last_step(engine) + engine.step_s + (engine.steps - 1) * engine.growth_s)


@_part
def _start_of_last_step(engine: Record) -> float:
    mean_step_s = engine.step_s + (engine.steps - 2) * engine.growth_s / 2
    return float(engine.now_s + (engine.steps - 1) * mean_step_s)


@_part
def _end_steps(
    timing: Timing,
    rules: EngineRules,
    engine: Record,
    requests: Table,
    entries: Table,
    endings: Table,
) -> None:
    """Moves the clock past the steps that were under way, and starts the answers that they read."""
    end_s = _end_of_steps(engine)
    engine.planned_s = _start_of_last_step(engine) if rules.plans_ahead else end_s
    engine.now_s = end_s
    engine.step += engine.steps
    engine.held_tokens += engine.steps * engine.batch
    engine.steps = engine.awaits_arrival = 0
    _evict(rules, engine, entries, _reserved(rules, engine, requests))
    index = engine.first_read
    while index != NONE and index != engine.head:
        request = requests[index]
        if not request.generated:
            request.first_token_s = engine.now_s + timing.lag_s
        request.end_step = engine.step + request.answer - request.generated - 1
        _push(endings, float(request.end_step), index)
        index = request.later


@_part
def _finish(
    timing: Timing, rules: EngineRules, engine: Record, requests: Table, request: Record
) -> None:
    request.last_token_s = engine.now_s + timing.lag_s
    engine.held_tokens -= request.prompt + request.answer + rules.state
    engine.decoding -= 1
    engine.connections -= 1
    if request.earlier != NONE:
        requests[request.earlier].later = request.later
    if request.later == NONE:
        engine.tail = request.earlier
    else:
        requests[request.later].earlier = request.earlier


# The time that a step takes.


@_part
def _gpu_time(
    timing: Timing, rules: EngineRules, batch: int, context: int, prompt_tokens: int, pairs: float
) -> float:
    """Returns the GPU's time for one step. `context` counts the decoding sequences' tokens."""
    tokens = batch + prompt_tokens
    context_token_s = timing.context_token_s
    if prompt_tokens:
        context_token_s = max(context_token_s, timing.mixed_context_token_s)
    seconds = (
        timing.step_s
        + _overlapped(timing.weights_s, tokens * timing.weights_token_s)
        + prompt_tokens * timing.prompt_token_s
        + pairs * timing.attention_s
        + batch * timing.sequence_s
        + math.sqrt(batch) * timing.batch_s
        + context * context_token_s
    )
    if timing.experts_s:
        share_read = 1 - (1 - rules.picked) ** float(tokens) ** rules.variety
        seconds += _overlapped(share_read * timing.experts_s, tokens * timing.experts_token_s)
    return seconds


@_part
def _launch_time(timing: Timing, batch: int, prompt_tokens: int) -> float:
    """Returns the host's time to launch a step's kernels, during which the GPU works."""
    if not prompt_tokens:
        return timing.launch_s
    if batch + prompt_tokens <= LARGEST_GRAPH:
        return timing.prompt_launch_s
    return timing.large_launch_s


@_part
def _overlapped(reading_s: float, arithmetic_s: float) -> float:
    """Returns the time of matrix products, which read weights and compute at the same time."""
    return math.sqrt(reading_s * reading_s + arithmetic_s * arithmetic_s)


# The prefix cache. It tracks segments of prompts, each a run of whole blocks.


@_part
def _start_entry(entry: Record, server: int, start: int, end: int) -> None:
    entry.server, entry.start, entry.end = server, start, end
    entry.parent, entry.cached, entry.users = NONE, 0, 0


@_part
def _find_entry(request: Record, segments: Table, entries: Table, used: int) -> int:
    """Gives a prompt its entry on its server, making any that are missing. Returns those used."""
    request.entry, child, place = NONE, NONE, request.segment
    while place:
        segment = segments[place]
        index = segment.entry
        while index != NONE and entries[index].server != request.server:
            index = entries[index].sibling
        existed = index != NONE
        if not existed:
            index, used = used, used + 1
            _start_entry(entries[index], request.server, segments[segment.parent].end, segment.end)
            entries[index].sibling, segment.entry = segment.entry, index
        if child == NONE:
            request.entry = index
        else:
            entries[child].parent = index
        child, place = index, 0 if existed else segment.parent
    return used


@_part
def _in_use(entries: Table, index: int) -> int:
    """Returns how many of a prompt's first tokens other running requests already hold."""
    while index != NONE and not entries[index].users:
        index = entries[index].parent
    return 0 if index == NONE else int(entries[index].end)


@_part
def _take(engine: Record, entries: Table, index: int) -> int:
    """Keeps a prompt's blocks from being evicted, and returns how many tokens were cached."""
    hit = 0
    while index != NONE:
        entry = entries[index]
        entry.users += 1
        if entry.users > 1:
            engine.overlap += entry.end
            hit += entry.end
            break
        if entry.cached:
            _unlist(engine, entries, entry)
            engine.idle_tokens -= entry.cached
            hit += entry.cached
        index = entry.parent
    return hit


@_part
def _release(engine: Record, entries: Table, index: int, computed: int) -> None:
    """Lets a prompt's blocks be evicted, its end first. `computed` of its tokens stay cached."""
    while index != NONE:
        entry = entries[index]
        entry.users -= 1
        if entry.users:
            engine.overlap -= entry.end
            break
        entry.cached = max(0, min(entry.end, computed) - entry.start)
        if entry.cached:
            entry.older, entry.newer = engine.newest, NONE
            if engine.newest == NONE:
                engine.oldest = index
            else:
                entries[engine.newest].newer = index
            engine.newest = index
            engine.idle_tokens += entry.cached
        index = entry.parent


@_part
def _keep_cached(
    rules: EngineRules, engine: Record, request: Record, entries: Table, used: int
) -> int:
    """Leaves a finished request in the cache. Its answer is never reused, but takes room."""
    if request.entry == NONE:
        return used
    state = max(0, rules.state - rules.block // 2)  # a block that is not full is not kept
    end = (request.prompt + request.answer + state) // rules.block * rules.block
    answer = entries[used]
    _start_entry(answer, request.server, entries[request.entry].end, end)
    answer.parent, answer.users = request.entry, 1
    _release(engine, entries, used, end)
    return used + 1


@_part
def _evict(rules: EngineRules, engine: Record, entries: Table, reserved: int) -> None:
    """Evicts the least recently used blocks, until the running requests have their room."""
    excess = engine.held_tokens + reserved - engine.overlap + engine.idle_tokens - rules.room
    while excess > 0 and engine.oldest != NONE:
        entry = entries[engine.oldest]
        evicted = min(entry.cached, -(-excess // rules.block) * rules.block)
        entry.cached -= evicted
        engine.idle_tokens -= evicted
        excess -= evicted
        if not entry.cached:
            _unlist(engine, entries, entry)


@_part
def _unlist(engine: Record, entries: Table, entry: Record) -> None:
    """Takes an entry out of the order of eviction."""
    if entry.older == NONE:
        engine.oldest = entry.newer
    else:
        entries[entry.older].newer = entry.newer
    if entry.newer == NONE:
        engine.newest = entry.older
    else:
        entries[entry.newer].older = entry.older


# Binary heaps in arrays. `heapq` needs lists, which need reference counting.


@_part
def _first(heap: Table) -> float:
    return float(heap[1].at) if heap[0].request else math.inf


@_part
def _push(heap: Table, at: float, request: int) -> None:
    heap[0].request += 1
    _rise(heap, heap[0].request, at, request)


@_part
def _rise(heap: Table, place: int, at: float, request: int) -> None:
    """Puts an item at a place in the heap, or as far above it as it belongs."""
    while place > 1 and heap[place // 2].at > at:
        heap[place].at, heap[place].request = heap[place // 2].at, heap[place // 2].request
        place //= 2
    heap[place].at, heap[place].request = at, request


@_part
def _pop(heap: Table) -> int:
    request: int = heap[1].request
    _remove(heap, request)
    return request


@_part
def _remove(heap: Table, request: int) -> None:
    place, size = 1, heap[0].request - 1
    while heap[place].request != request:
        place += 1
    heap[0].request = size
    while 2 * place <= size:
        child = 2 * place
        child += child < size and heap[child + 1].at < heap[child].at
        heap[place].at, heap[place].request = heap[child].at, heap[child].request
        place = child
    if place <= size:
        _rise(heap, place, heap[size + 1].at, heap[size + 1].request)
