"""A question's verdict together with everything that belongs beside it."""

from msgspec import Struct
from msgspec.structs import replace

from bench.decide.accuracy_caveats import accuracy_caveats
from bench.decide.assessment import Assessment, assess
from bench.decide.caveats import caveats_of, unlike_among
from bench.decide.plausibility import doubts
from bench.decide.ranking import Ruling, rule
from bench.decide.second_opinion import disagreements
from bench.decide.verdict import Verdict, in_words
from bench.question import Question


class Decision(Struct, frozen=True):
    scenario: Question
    a: Assessment
    b: Assessment
    verdict: Verdict
    caveats: list[str]
    doubts: list[str]
    others: tuple[Assessment, ...] = ()
    ruling: Ruling = Ruling("not_enough_evidence", (0, 1), {})

    @property
    def sides(self) -> tuple[Assessment, ...]:
        """Every candidate, in the order given."""
        return self.a, self.b, *self.others

    @property
    def ranked(self) -> list[Assessment]:
        return [self.sides[index] for index in self.ruling.order]

    def rival_of(self, assessed: Assessment) -> Assessment:
        """The best of the others."""
        return next(one for one in self.ranked if one is not assessed)


def decide(question: Question) -> Decision:
    field, given = assess(question), question.assumptions
    ruling = rule(field, given)
    verdict, beside = in_words(ruling, field, given), caveats_of(field, given)
    beside[1:1] = disagreements(field, question.estimates, given.sla)
    beside += accuracy_caveats([one.candidate for one in field], question.task)
    if verdict.winner and unlike_among(field):
        headline = f"{verdict.headline[:-1]}, but the runs are not comparable."
        verdict = replace(verdict, headline=headline)
    a, b, *others = field
    return Decision(question, a, b, verdict, beside, doubts(question), tuple(others), ruling)
