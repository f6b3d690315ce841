"""Generates the text of each request.

Given a seed, the text is the same for every model, apart from each request's random opening.
"""

import hashlib
import os
import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import msgspec

from bench.core.request_body import limit_of
from bench.core.workload import MIN_INPUT_TOKENS, Message, Prompt, Upload, Workload
from bench.measure.request_format import ModelRequest

# Everyday words, so that a word is one token in the usual vocabularies.
NOUNS = """man woman child teacher doctor friend family team king driver student artist dog cat
horse bird fish house door window table garden river road bridge city town market school church
office station ship train car book letter map picture song story plan game box key bag stone tree
field hill island forest wall floor kitchen machine paper glass camera phone clock boat farm
tower""".split()  # noqa: SIM905
ADJECTIVES = "old young small large quiet bright dark cold warm new green red blue long busy empty"
VERBS = "found saw left took made kept moved opened passed reached watched followed showed needed"
PLACES = "near behind under beside inside beyond above with"
LINKS = "and but then while because so when after"
OPENING_WORDS = MIN_INPUT_TOKENS  # 64 ** 8 openings
CORPUS_WORDS = 20_000
CONVERSATIONS_BETWEEN_TURNS = 2
"""How many conversations begin between two turns. With more, short steps see little history."""


def unique_opening() -> str:
    """Returns random words to begin a prompt.

    They are unseeded on purpose: a repeated run must not find its prompts in the prefix cache.
    """
    return " ".join([NOUNS[byte % len(NOUNS)] for byte in os.urandom(OPENING_WORDS)])


@lru_cache(maxsize=2)
def _corpus(seed: int) -> list[str]:
    pick = random.Random(f"text {seed}").choice
    clause = [["the"], ADJECTIVES.split(), NOUNS, VERBS.split(), ["the"], NOUNS, PLACES.split()]
    clause += [["the"], NOUNS, LINKS.split()]
    return [pick(clause[index % len(clause)]) for index in range(CORPUS_WORDS)]


def _passage(seed: int, offset: int, words: int) -> str:
    corpus = _corpus(seed)
    if offset + words > len(corpus):
        corpus = corpus * (2 + words // len(corpus))
    return " ".join(corpus[offset : offset + max(0, words)])


def requests(
    workload: Workload, upload: Upload, seed: int, start: int = 0
) -> Iterator[ModelRequest]:
    """Yields the workload's requests from number `start` onwards, without end."""
    rng = random.Random(f"lengths {seed} {start}")
    if workload.as_written and upload.original:
        yield from _as_written(upload.original.requests, start)
    if workload.keeps_history:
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
        else:
            own_tokens = _vary(_own_tokens(workload), workload.length_spread, rng)
            output_tokens = _vary(workload.output_tokens or 1, workload.length_spread, rng)
        yield ModelRequest(_conversation(workload, own_tokens, seed, rng), output_tokens)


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
    """Yields the turns of conversations whose history grows.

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
    task = workload.task.split() if size >= OPENING_WORDS + 2 * len(workload.task.split()) else []
    messages = []
    for index in range(2 * workload.turns - 1):
        words = _passage(seed, 10 * rng.randrange(CORPUS_WORDS // 10), size).split()
        if index % 2 == 0:
            words[size - len(task) :] = task
        if index == 0:
            words[:OPENING_WORDS] = [
                _passage(seed, 0, workload.shared_prefix_tokens),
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
    task = workload.task if own_tokens >= OPENING_WORDS + 2 * len(workload.task.split()) else ""
    words = max(0, own_tokens - OPENING_WORDS - len(task.split()))
    # The number of messages is odd, so that the user has both the first and the last.
    max_parts = 2 * (words // 16) + 1
    parts = min(2 * rng.randint(1, workload.turns) - 1, max_parts)
    size, spare = divmod(words, parts)
    sizes = [size + 1 if index < spare else size for index in range(parts)]
    texts = [_passage(seed, 10 * rng.randrange(CORPUS_WORDS // 10), size) for size in sizes]
    texts[0] = f"{_passage(seed, 0, workload.shared_prefix_tokens)} {unique_opening()} {texts[0]}"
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
