"""Provides the words that generated prompts are made of."""

import os
import random
from functools import lru_cache
from itertools import accumulate

from bench.core.workload import MIN_INPUT_TOKENS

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


def unique_opening() -> str:
    """Returns random words to begin a prompt.

    They are unseeded on purpose: a repeated run must not find its prompts in the prefix cache.
    """
    return nouns_for(os.urandom(OPENING_WORDS))


def nouns_for(data: bytes) -> str:
    """Returns one noun for each byte."""
    return " ".join([NOUNS[byte % len(NOUNS)] for byte in data])


@lru_cache(maxsize=2)
def _corpus(seed: int) -> tuple[str, list[int]]:
    """Returns the seed's text twice over, and the place in it at which each word starts."""
    pick = random.Random(f"text {seed}").choice
    clause = [["the"], ADJECTIVES.split(), NOUNS, VERBS.split(), ["the"], NOUNS, PLACES.split()]
    clause += [["the"], NOUNS, LINKS.split()]
    words = 2 * [f"{pick(clause[index % len(clause)])} " for index in range(CORPUS_WORDS)]
    return "".join(words), [0, *accumulate(map(len, words))]


def passage(seed: int, offset: int, words: int) -> str:
    """Returns so many words of the seed's text from an offset, going round it if need be."""
    text, starts = _corpus(seed)
    rounds, rest = divmod(max(0, words), CORPUS_WORDS)
    start = starts[offset]
    whole_rounds = text[start : starts[offset + CORPUS_WORDS]] * rounds if rounds else ""
    return (whole_rounds + text[start : starts[offset + rest]])[:-1]


def task_words(task: str, room: int) -> list[str]:
    """Returns the instruction that ends a message of `room` words, or nothing if it is short."""
    words = task.split()
    return words if room >= OPENING_WORDS + 2 * len(words) else []
