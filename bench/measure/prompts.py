"""Generates the text of each request.

Given a seed, the text is the same for every model, apart from each request's random opening.
"""

import hashlib
import os
import random
from collections.abc import Iterator
from itertools import count, cycle

import msgspec
from msgspec.structs import replace

from bench.core.request_body import limit_of
from bench.core.workload import MIN_INPUT_TOKENS, Message, Prompt, TraceRow, Upload, Workload
from bench.measure.request_format import ModelRequest, SessionId
from bench.measure.shared_prompts import SessionPrompts, SharedPrompts, new_mark, planned_for
from bench.measure.words import CORPUS_WORDS, OPENING_WORDS, passage, task_words, unique_opening

CONVERSATIONS_BETWEEN_TURNS = 2
"""How many conversations begin between two turns. With more, short steps see little history."""


def requests(
    workload: Workload, upload: Upload, seed: int, start: int = 0, mark: str | None = None
) -> Iterator[ModelRequest]:
    """Yields the workload's requests from number `start` onwards, without end.

    A trace's prompts repeat those of an earlier call only if both calls have the same `mark`.
    """
    mark = mark or new_mark()
    if workload.has_sessions:
        return _turn_after_turn(SessionPrompts(workload, upload.trace, seed))
    if not any(row.has_history for row in upload.trace):
        return _unshared(workload, upload, seed, start)
    if upload.prompts:
        return _with_sessions(_unshared(workload, upload, seed, start), upload.trace, start, mark)
    return _replayed(workload, upload.trace, seed, start, mark)


def _turn_after_turn(prompts: SessionPrompts) -> Iterator[ModelRequest]:
    """Yields whole sessions one after another, for a load that is no step, such as a warm-up."""
    for number, place in enumerate(cycle(range(len(prompts.sessions))), 1):
        for turn in range(len(prompts.sessions[place])):
            yield prompts.request(place, turn, number)


def _replayed(
    workload: Workload, trace: tuple[TraceRow, ...], seed: int, start: int, mark: str
) -> Iterator[ModelRequest]:
    """Yields a trace's requests with their shared starts. Each pass through it has new text."""
    prompts = SharedPrompts(workload, trace, seed)
    for index in count(start):
        passes, place = divmod(index, len(trace))
        row = trace[place]
        yield ModelRequest(
            prompts.messages(place, f"{mark} {passes}"),
            row.output_tokens + workload.thinking_tokens,
            session=_session_in(trace, index, mark),
            planned=planned_for(row, workload),
        )


def _with_sessions(
    sent: Iterator[ModelRequest], trace: tuple[TraceRow, ...], start: int, mark: str
) -> Iterator[ModelRequest]:
    for index, request in enumerate(sent, start):
        yield request._replace(session=_session_in(trace, index, mark))


def _session_in(trace: tuple[TraceRow, ...], index: int, mark: str) -> SessionId | None:
    """Returns the session of a trace's request. Each pass through the trace has new sessions."""
    passes, place = divmod(index, len(trace))
    session = trace[place].session
    return SessionId(mark, passes * len(trace) + session) if session else None


def _unshared(workload: Workload, upload: Upload, seed: int, start: int) -> Iterator[ModelRequest]:
    """Yields the requests of a workload whose sharing is not planned row by row."""
    rng = random.Random(f"lengths {seed} {start}")
    if workload.as_written and upload.original:
        yield from _as_written(upload.original.requests, start)
    if workload.keeps_history and not workload.upload:
        yield from _growing(workload, seed, rng)
    for index in count(start):
        if upload.prompts:
            prompt = upload.prompts[index % len(upload.prompts)]
            if prompt.output_tokens:
                output_tokens = prompt.output_tokens + workload.thinking_tokens
            else:
                output_tokens = workload.output_tokens or 1
            yield ModelRequest(_with_opening(prompt), output_tokens)
            continue
        if upload.trace:
            row = upload.trace[index % len(upload.trace)]
            own_tokens = row.input_tokens
            output_tokens = row.output_tokens + workload.thinking_tokens
        elif workload.is_observed:
            yield _like_the_observed(workload, seed, rng)
            continue
        else:
            own_tokens = _vary(_own_tokens(workload), workload.length_spread, rng)
            output_tokens = _vary(workload.output_tokens or 1, workload.length_spread, rng)
        yield ModelRequest(_conversation(workload, own_tokens, seed, rng), output_tokens)


def _like_the_observed(workload: Workload, seed: int, rng: random.Random) -> ModelRequest:
    """Returns a request of observed lengths. Its cached history goes as a longer shared prefix."""
    own_tokens = max(1, round(_own_tokens(workload) * rng.choice(workload.prompt_sizes)))
    cached = int(own_tokens * workload.cached_history_share)
    answer = (workload.output_tokens or 1) * rng.choice(workload.answer_sizes or (1,))
    prompt_tokens = workload.shared_prefix_tokens + own_tokens
    answer = min(answer, workload.longest_request() - prompt_tokens)
    with_history = replace(
        workload, input_tokens=None, shared_prefix_tokens=workload.shared_prefix_tokens + cached
    )
    messages = _conversation(with_history, own_tokens - cached, seed, rng)
    return ModelRequest(messages, max(1, round(answer)))


def _as_written(bodies: tuple[str, ...], start: int) -> Iterator[ModelRequest]:
    """Yields the user's own requests in a loop.

    Each pass through the file has its own cache salt, so requests share only what they share in the
    file.
    """
    unseeded = os.urandom(16).hex()
    for index in count(start):
        passes, row = divmod(index, len(bodies))
        body = msgspec.json.decode(bodies[row])
        salt = hashlib.sha256(f"{unseeded} {passes} {body.get('cache_salt')}".encode()).hexdigest()
        yield ModelRequest((), limit_of(body) or 0, body, salt)


def _growing(workload: Workload, seed: int, rng: random.Random) -> Iterator[ModelRequest]:
    """Yields the turns of conversations whose history grows, and which have no think time.

    First, second and later turns alternate, so that every stretch has the same mix.
    """
    under_way: dict[int, tuple[Message, ...]] = {}
    for index in count():
        newest, turn = divmod(index, workload.turns)
        number = newest - turn * CONVERSATIONS_BETWEEN_TURNS
        whole = under_way.pop(number, None) or _whole_conversation(workload, seed, rng)
        if turn < workload.turns - 1:
            under_way[number] = whole
        output_tokens = _vary(workload.output_tokens or 1, workload.length_spread, rng)
        yield ModelRequest(whole[: 2 * turn + 1], output_tokens)


def _whole_conversation(workload: Workload, seed: int, rng: random.Random) -> tuple[Message, ...]:
    """Returns a conversation of equal messages, whose prompts average the workload's length."""
    size = _vary(round(_own_tokens(workload) / workload.turns), workload.length_spread, rng)
    task = task_words(workload.task, size)
    messages = []
    for index in range(2 * workload.turns - 1):
        words = passage(seed, 10 * rng.randrange(CORPUS_WORDS // 10), size).split()
        if index % 2 == 0:
            words[size - len(task) :] = task
        if index == 0:
            words[:OPENING_WORDS] = [
                passage(seed, 0, workload.shared_prefix_tokens),
                unique_opening(),
            ]
        messages.append(Message("assistant" if index % 2 else "user", " ".join(words).strip()))
    return tuple(messages)


def typical_request(workload: Workload, seed: int) -> ModelRequest:
    """Returns a request of the workload's mean lengths."""
    messages = _conversation(workload, _own_tokens(workload), seed, random.Random(seed))
    return ModelRequest(messages, workload.output_tokens or 1)


def _own_tokens(workload: Workload) -> int:
    """Returns the length of a prompt without the shared prefix."""
    return (workload.input_tokens or MIN_INPUT_TOKENS) - workload.shared_prefix_tokens


def _vary(mean: int, spread: float, rng: random.Random) -> int:
    return max(1, round(mean * rng.uniform(1 - spread, 1 + spread)))


def _conversation(
    workload: Workload, own_tokens: int, seed: int, rng: random.Random
) -> tuple[Message, ...]:
    """Returns one request's messages.

    The shared prefix opens the first user message, since Gemma 2 refuses a system role.
    """
    task = " ".join(task_words(workload.task, own_tokens))
    words = max(0, own_tokens - OPENING_WORDS - len(task.split()))
    # The number of messages is odd, so that the user has both the first and the last.
    max_parts = 2 * (words // 16) + 1
    parts = min(2 * rng.randint(1, workload.turns) - 1, max_parts)
    size, spare = divmod(words, parts)
    sizes = [size + 1 if index < spare else size for index in range(parts)]
    texts = [passage(seed, 10 * rng.randrange(CORPUS_WORDS // 10), size) for size in sizes]
    texts[0] = f"{passage(seed, 0, workload.shared_prefix_tokens)} {unique_opening()} {texts[0]}"
    texts[-1] = f"{texts[-1].strip()} {task}"
    return tuple(
        Message("assistant" if index % 2 else "user", text.strip())
        for index, text in enumerate(texts)
    )


def _with_opening(prompt: Prompt) -> tuple[Message, ...]:
    """Returns an uploaded prompt with a random opening.

    Its system prompt is the user's shared prefix, so the opening comes straight after that.
    """
    system = [message.content for message in prompt.messages if message.role == "system"]
    first, *rest = [message for message in prompt.messages if message.role != "system"]
    return (Message("user", "\n\n".join([*system, unique_opening(), first.content])), *rest)
