"""Generates prompts that start like earlier ones: the turns of sessions, and a trace's requests.

Each row's own words follow from a random mark and the row's number. So any prompt can be built
without the ones before it, and none has to be kept.
"""

import hashlib
import secrets
import zlib
from array import array
from collections.abc import Sequence

from msgspec.structs import replace

from bench.core.sessions import sessions_of
from bench.core.workload import Message, TraceRow, Workload
from bench.measure.request_format import ModelRequest, PlannedPrompt, SessionId
from bench.measure.words import CORPUS_WORDS, OPENING_WORDS, nouns_for, passage, task_words

NO_ROW = -1


def new_mark() -> str:
    """Returns a mark that makes text and sessions unlike any that were sent before."""
    return secrets.token_hex(8)


def planned_for(row: TraceRow, workload: Workload) -> PlannedPrompt:
    known = max(row.repeated_tokens, workload.shared_prefix_tokens)
    return PlannedPrompt(row.input_tokens, row.repeated_tokens, max(0, row.input_tokens - known))


class SharedPrompts:
    """Builds the prompt of any row, so that it shares just what the rows say that it shares."""

    def __init__(self, workload: Workload, rows: Sequence[TraceRow], seed: int) -> None:
        self.workload, self.rows, self.seed = workload, rows, seed
        self._own_from = array("q")
        """For each row, the place in its prompt at which its own words begin."""
        self._follows = array("q")
        """For each row, the earlier row whose own words come just before that place."""
        for place, row in enumerate(rows):
            earlier = place - row.rows_back if 0 < row.rows_back <= place else NO_ROW
            own_from = workload.shared_prefix_tokens
            if earlier != NO_ROW:
                own_from = max(own_from, min(row.repeated_tokens, rows[earlier].input_tokens))
            own_from = min(own_from, row.input_tokens)
            while earlier != NO_ROW and self._own_from[earlier] >= own_from:
                earlier = self._follows[earlier]
            self._own_from.append(own_from)
            self._follows.append(earlier)

    def messages(self, place: int, mark: str) -> tuple[Message, ...]:
        """Returns a row's prompt. Prompts with different marks share only the shared prefix.

        A generated turn adds an answer and a question. A file's prompt is one message, since it may
        part from an earlier one at any word, and a template's cost for each message would add up.
        """
        parts, end = [], self.rows[place].input_tokens
        while place != NO_ROW:
            parts.append((place, end - self._own_from[place]))
            place, end = self._follows[place], self._own_from[place]
        texts = [[passage(self.seed, 0, end)]]
        for number, (place, words) in enumerate(reversed(parts)):
            whole = self.rows[place].input_tokens - self._own_from[place]
            if number == 0 or self.workload.upload or whole < 2:
                texts[-1] += self._own_words(place, mark, whole, words)
            else:
                answer = passage(self.seed, _offset(f"answer {place} {whole}"), whole // 2)
                question_words = whole - whole // 2
                texts += [answer], self._own_words(place, mark, question_words, question_words)
        return tuple(
            Message("assistant" if index % 2 else "user", " ".join(filter(None, pieces)))
            for index, pieces in enumerate(texts)
        )

    def _own_words(self, place: int, mark: str, whole: int, wanted: int) -> list[str]:
        """Returns, in pieces, the first `wanted` of the `whole` words that a row adds."""
        task = task_words(self.workload.task, whole)
        task_from = whole - len(task)
        digest = hashlib.blake2s(f"{mark} {place}".encode(), digest_size=OPENING_WORDS).digest()
        offset = _offset(f"question {place} {whole}")
        return [
            nouns_for(digest[:wanted]),
            passage(self.seed, offset, min(wanted, task_from) - OPENING_WORDS),
            *task[: max(0, wanted - task_from)],
        ]


def _offset(key: str) -> int:
    """Returns the start of a clause in the corpus, which is the same for every model."""
    return 10 * (zlib.crc32(key.encode()) % (CORPUS_WORDS // 10))


class SessionPrompts:
    """Builds the requests of one load of sessions. No other load has the same text."""

    def __init__(self, workload: Workload, trace: Sequence[TraceRow], seed: int) -> None:
        self.workload, self.sessions = workload, sessions_of(workload, trace)
        self._prompts = [SharedPrompts(workload, rows, seed) for rows in self.sessions]
        self._mark = new_mark()

    def request(self, place: int, turn: int, number: int) -> ModelRequest:
        """Returns a turn of the session at `place`. `number` tells apart each sending of one."""
        row, session = self.sessions[place][turn], SessionId(self._mark, number)
        return ModelRequest(
            self._prompts[place].messages(turn, str(session)),
            row.output_tokens,
            session=session,
            planned=planned_for(row, self.workload),
        )

    def priming(self, place: int, turn: int, number: int) -> ModelRequest:
        """Returns a request that only puts a turn's prompt into the server's cache."""
        row = self.sessions[place][turn]
        planned = planned_for(replace(row, repeated_tokens=0), self.workload)
        return self.request(place, turn, number)._replace(output_tokens=1, planned=planned)
