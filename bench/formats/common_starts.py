"""Finds which earlier prompt each prompt starts like, from the ids or the text of its blocks."""

import itertools
from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

Blocks = Sequence[Hashable]
"""The ids of a prompt's blocks. Two prompts start alike for as long as their ids are the same."""
TEXT_BLOCK_BYTES = 32


class CommonStart(NamedTuple):
    """How many prompts back the most alike one is, and how many blocks the two have in common."""

    rows_back: int = 0
    blocks: int = 0


def common_starts(prompts: Sequence[Blocks]) -> list[CommonStart]:
    """Returns, for each prompt, the latest earlier one that has the longest start in common."""
    latest: dict[Hashable, int] = {}
    starts = []
    for index, blocks in enumerate(prompts):
        known = sum(1 for _ in itertools.takewhile(latest.__contains__, blocks))
        start = CommonStart()
        if known:
            earlier = latest[blocks[known - 1]]
            # Some files give a block the same id wherever it stands, so the lists are compared.
            if length := common_length(blocks[:known], prompts[earlier]):
                start = CommonStart(index - earlier, length)
        starts.append(start)
        latest.update(zip(blocks, itertools.repeat(index)))
    return starts


def common_length(first: Blocks, second: Blocks) -> int:
    """Returns how many blocks two prompts have in common at their start."""
    if first == second[: len(first)]:
        return len(first)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second)))  # noqa: B905


def start_of_all(prompts: Iterable[Blocks]) -> int:
    """Returns how many blocks all the prompts have in common at their start."""
    first, *others = prompts
    for other in others:
        first = first[: common_length(first, other)]
    return len(first)


def blocks_of_text(text: bytes) -> Blocks:
    """Returns an id for each block of a text, which depends on all the text up to there."""
    pieces = (text[at : at + TEXT_BLOCK_BYTES] for at in range(0, len(text), TEXT_BLOCK_BYTES))
    ids = itertools.accumulate(pieces, lambda before, piece: hash((before, piece)), initial=0)
    return array("q", ids)[1:]
