"""Cuts prompts into the segments that they share, which the simulated prefix cache then tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.request_records import Floats
from bench.core.workload import TraceRow

Integers = NDArray[np.int64]


class SharedHistory(NamedTuple):
    """A tree of segments, in which each prompt is a path from the root. The root is segment 0."""

    parents: Integers
    ends: Integers
    """The tokens from the start of a prompt to the end of each segment."""
    last_segments: Integers
    """The segment at which each prompt ends."""
    path_lengths: int
    """The number of segments in all the prompts together."""


def shared_history(prompts: Floats, earlier: Integers, repeated: Floats) -> SharedHistory:
    """Builds the tree of prompts, each of which starts with `repeated` tokens of an `earlier` one.

    An earlier prompt is given by its index, or by -1 where there is none.
    """
    lengths = np.maximum(1, prompts).astype(np.int64)
    rows = np.arange(len(lengths))
    starts = np.minimum(repeated, np.minimum(lengths, lengths[earlier])).astype(np.int64)
    starts[earlier < 0] = 0
    # Each prompt branches off the one that first sent the last token that it repeats.
    owners = np.where(starts > 0, earlier, -1)
    while len(moving := np.flatnonzero((owners >= 0) & (starts <= starts[owners]))):
        owners[moving] = owners[owners[moving]]

    # A cut is the end of a segment. Its key sorts by the prompt that owns it, and then by place.
    width = int(lengths.max()) + 1
    branches = np.where(owners >= 0, (owners + 1) * width + starts, 0)
    own_ends = (rows + 1) * width + lengths
    cuts = np.sort(np.concatenate([[0], branches, own_ends]))
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]  # np.unique hashes, which is several times slower
    cut_owners, ends = np.divmod(cuts, width)
    parents = np.arange(len(cuts)) - 1
    firsts = np.flatnonzero(np.diff(cut_owners)) + 1
    parents[0], parents[firsts] = 0, np.searchsorted(cuts, branches)
    last_segments = np.searchsorted(cuts, own_ends)
    return SharedHistory(parents, ends, last_segments, int(_depths(parents)[last_segments].sum()))


def _depths(parents: Integers) -> Integers:
    """Returns each segment's distance from the root, by doubling the distance that is known."""
    depths, above = np.sign(np.arange(len(parents))), parents
    while above.any():
        depths, above = depths + depths[above], above[above]
    return depths


def history_of_trace(trace: Sequence[TraceRow], prompts: Floats) -> SharedHistory | None:
    """Returns what a trace's prompts share, or None if it does not say."""
    rows_back = np.array([row.rows_back for row in trace])
    if not rows_back.any():
        return None
    earlier = np.where(rows_back > 0, np.arange(len(trace)) - rows_back, -1)
    return shared_history(prompts, earlier, np.array([row.repeated_tokens for row in trace], float))
