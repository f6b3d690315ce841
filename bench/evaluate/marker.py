"""Turns replies into marked answers, and holds back those that a judge has yet to see."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from bench.core.answer_format import LABEL, is_of_labels
from bench.core.evaluation import Mark, MarkedReply, Reply, ReplyToStore
from bench.core.task import JUDGED, Item, Task
from bench.evaluate.task_requests import digest
from bench.scoring import judging, marking
from bench.scoring.fields import json_in
from bench.scoring.text import answer_in

NOT_JUDGED = Mark("failed", "The judge has not marked it yet.")


class ReplyCache(NamedTuple):
    """Looks up the stored replies of candidates and of judges, by the digest of the request."""

    reply: Callable[[str], Reply | None]
    judgement: Callable[[str], Reply | None]


class AwaitingJudge(NamedTuple):
    """A reply that the judge has yet to mark. `asked` is the digest of its request."""

    item: Item
    asked: str
    reply: Reply


class Marker:
    """Marks one candidate's replies. Those that need the judge collect in `waiting`."""

    def __init__(self, task: Task, kept: ReplyCache) -> None:
        scoring = task.scoring
        self.scoring, self.kept = scoring, kept
        self._has_wrapped_labels = is_of_labels(task.response_schema)
        self.judge = scoring.judge if scoring.scorer in JUDGED else None
        self.waiting: list[AwaitingJudge] = []
        self.has_judged = False

    def mark(self, item: Item, asked: str, reply: Reply) -> ReplyToStore:
        """Marks a reply to the request with the digest `asked`.

        If that needs a judgement that is not stored, the reply is queued and for now marked as
        failed.
        """
        if self.judge is None:
            mark: Mark | None = marking.mark(self.scoring, item, self._to_mark(reply))
        elif (mark := judging.without_a_judge(reply, self.scoring)) is None:
            waiting = AwaitingJudge(item, asked, reply)
            if (judgement := self.kept.judgement(self._digest(waiting))) is not None:
                return self.judged(waiting, judgement)
            self.waiting.append(waiting)
        marked = MarkedReply(item.number, reply, mark or NOT_JUDGED)
        return ReplyToStore(marked, None if reply.error else asked)

    def request_for(self, waiting: AwaitingJudge) -> dict[str, Any]:
        """Returns the body of the request that asks the judge about a reply."""
        return judging.request_for(self.scoring, waiting.item, self._to_mark(waiting.reply))

    def judged(self, waiting: AwaitingJudge, judgement: Reply) -> ReplyToStore:
        """Marks a waiting reply by what the judge said."""
        mark = judging.read(self.scoring, waiting.item, judgement)
        marked = MarkedReply(waiting.item.number, waiting.reply, mark)
        if mark.outcome == "failed":  # so the judge is asked again
            return ReplyToStore(marked, waiting.asked)
        self.has_judged = True
        return ReplyToStore(marked, waiting.asked, self._digest(waiting), judgement)

    def _to_mark(self, reply: Reply) -> Reply:
        """Takes a structured label out of its JSON object, so that any scorer can mark it."""
        value = json_in(answer_in(reply.text)) if self._has_wrapped_labels else None
        if isinstance(value, dict) and isinstance(value.get(LABEL), str):
            return replace(reply, text=value[LABEL], cut_off=False)
        return reply

    def _digest(self, waiting: AwaitingJudge) -> str:
        assert self.judge is not None
        return digest(self.judge.endpoint, self.judge.model, self.request_for(waiting))
