"""Chooses how to ask a task again when unreadable or cut-off answers leave a comparison open."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.core.evaluation import Score
from bench.core.task import JUDGED


class Remedy(NamedTuple):
    """The changes that would give those answers a mark."""

    structured_output: bool
    higher_limit: bool
    judge: bool

    def sentence(self) -> str:
        """Words it as the next step. It is empty if nothing would help."""
        if self.judge:
            return "Have a judge model read the answers, or tell the models what form to give them."
        ways = ["structured output"] if self.structured_output else []
        if self.higher_limit:
            ways.append("a higher token limit")
        return f"Ask again with {' and '.join(ways)}." if ways else ""


def remedy_for(scores: Sequence[Score], can_be_structured: bool = True) -> Remedy:
    """Returns the remedy for these scores, which are all on one task."""
    structured_output = can_be_structured and all(
        score.scorer in ("label", "json") and not (score.is_structured or score.fell_back)
        for score in scores
    )
    is_ours = all(score.scorer != "imported" for score in scores)
    higher_limit = is_ours and any(score.count("cut_off") for score in scores)
    needs_a_reader = is_ours and all(score.scorer not in JUDGED for score in scores)
    judge = needs_a_reader and not (structured_output or higher_limit)
    return Remedy(structured_output, higher_limit, judge)
