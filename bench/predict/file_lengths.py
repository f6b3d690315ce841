"""Takes the lengths to simulate from a user's own prompts or trace."""

from itertools import takewhile

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bench.core.trace_peaks import has_a_rate
from bench.core.workload import Prompt, TraceRow, Upload, Workload, prompt_lengths
from bench.predict.simulator import Requests, with_mean

MOST_ROWS = 4096
"""A longer file is sampled evenly, from its shortest request to its longest."""


class FileLengths(Struct, frozen=True):
    """The lengths of a file's requests, without any thinking. Each prompt includes `shared`."""

    prompts: tuple[int, ...]
    answers: tuple[int, ...]
    shared: int = 0
    trace: tuple[TraceRow, ...] = ()
    """Every row, if the file is replayed. At recorded times, a row's prompt leaves `shared` out."""

    def as_requests(self, workload: Workload) -> Requests:
        """Returns the requests, with answers that average the workload's, thinking included."""
        mean = workload.with_thinking(0).output_tokens
        answers = with_mean(np.array(self.answers, dtype=float), mean)
        prompts = np.array(self.prompts, dtype=float)
        return Requests(prompts, answers + workload.thinking_tokens, self.shared)

    def as_trace(self, workload: Workload) -> tuple[TraceRow, ...]:
        """Returns the rows, with answers that average the workload's, leaving thinking aside."""
        answers = np.array([row.output_tokens for row in self.trace], dtype=float)
        mean = workload.with_thinking(0).output_tokens
        if not (self.trace and mean) or round(answers.mean()) == mean:
            return self.trace
        rows = zip(self.trace, with_mean(answers, mean).tolist(), strict=True)
        return tuple(replace(row, output_tokens=int(answer)) for row, answer in rows)


def lengths_of(workload: Workload, upload: Upload) -> FileLengths:
    """Returns the lengths of the requests that `measure` would send from the file."""
    rows = np.array(_rows(workload, upload))
    if len(rows) > MOST_ROWS:
        middles = ((np.arange(MOST_ROWS) + 0.5) * len(rows) / MOST_ROWS).astype(int)
        rows = rows[np.lexsort(rows.T[::-1])][middles]
    prompts, answers = (tuple(column.tolist()) for column in rows.T)
    if workload.has_sessions:
        return FileLengths(prompts, answers, workload.shared_prefix_tokens, upload.trace)
    shared = _shared_tokens(workload, upload.prompts)
    is_replayed = workload.arrival == "trace" and has_a_rate(upload.trace)
    return FileLengths(
        prompts, answers, shared, _trace_of(workload, upload, shared) if is_replayed else ()
    )


def _trace_of(workload: Workload, upload: Upload, shared: int) -> tuple[TraceRow, ...]:
    """Returns the file's trace. Timed prompts get their own lengths, less the shared prefix."""
    if not upload.prompts:
        return upload.trace
    rows = np.array(_rows(workload, upload))
    return tuple(
        TraceRow(row.at_s, prompt - shared, answer)
        for row, (prompt, answer) in zip(upload.trace, rows.tolist(), strict=True)
    )


def _rows(workload: Workload, upload: Upload) -> list[tuple[int, int]]:
    """Returns each request's prompt and answer tokens."""
    if not upload.prompts:
        return [(max(1, row.input_tokens), max(1, row.output_tokens)) for row in upload.trace]
    rows = prompt_lengths(upload, workload.with_thinking(0))
    if not workload.as_written:
        return rows
    # A request's own limit says little of its answer, unless the file states real lengths.
    stated = [prompt.output_tokens or 0 for prompt in upload.prompts]
    if not all(stated) or round(np.mean(stated)) != workload.likely_output_tokens:
        stated = [1] * len(rows)
    return [(prompt, answer) for (prompt, _), answer in zip(rows, stated, strict=True)]


def _shared_tokens(workload: Workload, prompts: tuple[Prompt, ...]) -> int:
    """Returns the length of the start that all prompts share.

    A rewritten prompt has random words after its system prompt, so it shares no more than that.
    """

    def start(prompt: Prompt) -> str:
        kept = (x for x in prompt.messages if workload.as_written or x.role == "system")
        return "".join(message.content for message in kept)

    texts = {start(prompt).encode() for prompt in prompts}
    if not texts or (workload.as_written and len(texts) < 2):  # each pass starts a fresh cache
        return 0
    pairs = zip(min(texts), max(texts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))) // 4
