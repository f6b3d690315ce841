"""The ways in which a candidate can fail the user's requirements, or not be known to meet them.

Each is a value with its wording. The rules that find them are in `assessment` and `accuracy_rules`.
"""

from abc import abstractmethod

from msgspec import Struct

from bench import wording
from bench.compare.work_done import ShortWork
from bench.core.evaluation import Score
from bench.core.sla import Limit
from bench.evaluate import accuracy_wording as words
from bench.stats.accuracy import AccuracyDifference
from bench.stats.capacity_result import Capacity


class FailedRequirement(Struct, frozen=True):
    """A reason that a candidate is ruled out."""

    @abstractmethod
    def clause(self) -> str:
        """Words it to follow the candidate's name, as in "misses p99 TTFT ≤ 300 ms"."""


class OutOfMemory(FailedRequirement, frozen=True):
    def clause(self) -> str:
        return "does not fit in memory"


class ContextTooShort(FailedRequirement, frozen=True):
    def clause(self) -> str:
        return "has too short a context for these requests"


class MissesLimit(FailedRequirement, frozen=True):
    limit: Limit

    def clause(self) -> str:
        return f"misses {self.limit.describe()}"


class MissesSla(FailedRequirement, frozen=True):
    """It misses the SLA for another cause than a latency limit, such as failed requests."""

    cause: str | None

    def clause(self) -> str:
        return f"misses the SLA ({self.cause})"


class LicenceNotPermissive(FailedRequirement, frozen=True):
    licence: str

    def clause(self) -> str:
        return f"has no permissive licence ({self.licence})"


class QualityTooLow(FailedRequirement, frozen=True):
    quality: float
    minimum: float

    def clause(self) -> str:
        return f"scores {self.quality:g}, under your minimum of {self.minimum:g}"


class AccuracyTooLow(FailedRequirement, frozen=True):
    score: Score
    minimum_pct: float

    def clause(self) -> str:
        return f"gets {words.figure(self.score)} right, under your minimum of {self.minimum_pct:g}%"


class LossTooLarge(FailedRequirement, frozen=True):
    rival: str
    loss: AccuracyDifference
    """The rival's accuracy less its own."""
    tolerated_pts: float

    def clause(self) -> str:
        return (
            f"is less accurate than {self.rival} by {words.gap(self.loss)}, where you tolerate "
            f"{self.tolerated_pts:g}"
        )


class OpenQuestion(Struct, frozen=True):
    """A requirement that the evidence can neither confirm nor deny for a candidate."""

    @abstractmethod
    def sentence(self) -> str:
        """Words it as a full sentence, in which "it" is the candidate."""


class CapacityUnknown(OpenQuestion, frozen=True):
    capacity: Capacity

    def sentence(self) -> str:
        return self.capacity.note


class DidLessWork(OpenQuestion, frozen=True):
    """Its server read or wrote less than was asked, so its speed is not that of the workload."""

    work: ShortWork

    def sentence(self) -> str:
        tokens = wording.count(round(self.work.tokens), "token")
        lengths = f"{tokens} where the workload has {self.work.asked:,}"
        if self.work.of == "prompts":
            return (
                f"Its server cut the prompts short, and read {lengths}. Give that server a longer "
                "context, and measure it again."
            )
        return (
            f"Its server ignored the output length, and wrote {lengths}. Measure every model with "
            "an output length that this server reaches, or use a server that keeps to it."
        )


class ThinkingLeftOut(OpenQuestion, frozen=True):
    def sentence(self) -> str:
        return (
            "It always thinks, and this run left no room for that. Measure it again with a "
            "thinking length, or on your own requests."
        )


class ModelReplaced(OpenQuestion, frozen=True):
    def sentence(self) -> str:
        return (
            "The model behind its endpoint has changed, and its speed may be that of the earlier "
            "one, so measure it again."
        )


class LatencyNotMeasured(OpenQuestion, frozen=True):
    def sentence(self) -> str:
        return "Its latency has not been measured."


class PeakNotTested(OpenQuestion, frozen=True):
    """A hosted API was tested only under the user's peak, and no second server can be added."""

    known_rps: float
    known_users: float | None = None

    def sentence(self) -> str:
        known = wording.with_unit(self.known_rps, "req/s")
        if self.known_users:
            known = wording.count(int(self.known_users), "user")
        return f"It is only known to carry {known}, which is under your peak."


class LicenceUnknown(OpenQuestion, frozen=True):
    def sentence(self) -> str:
        return "Its licence is not in the catalogue, so check it yourself."


class QualityUnknown(OpenQuestion, frozen=True):
    def sentence(self) -> str:
        return "It has no quality score to hold against your minimum."


class NotEvaluated(OpenQuestion, frozen=True):
    def sentence(self) -> str:
        return "Its accuracy is unknown, so evaluate it on the task."


class NearMinimumAccuracy(OpenQuestion, frozen=True):
    score: Score
    minimum_pct: float
    more_items: int | None

    def sentence(self) -> str:
        return (
            f"It gets {words.figure(self.score)} right, which may be on either side of your "
            f"minimum of {self.minimum_pct:g}%. {words.would_settle(self.more_items)}"
        )


class UnmarkedItemsDecide(OpenQuestion, frozen=True):
    """Whether it reaches the minimum accuracy hangs on items that could not be asked."""

    score: Score
    minimum_pct: float
    unmarked: int

    def sentence(self) -> str:
        advice = "Choose another judge." if self.score.unclear_verdicts else "Evaluate it again."
        return (
            f"It gets {words.figure(self.score)} right, but {self.unmarked:,} items have no mark, "
            f"and they could put it under your minimum of {self.minimum_pct:g}%. {advice}"
        )


class UnreadAnswersDecide(OpenQuestion, frozen=True):
    """Whether it meets a requirement hangs on answers that were unreadable or cut off."""

    score: Score
    """The score that has those answers, which is its own unless `rival` names another's."""
    requirement: str
    rival: str = ""

    def sentence(self) -> str:
        return (
            f"{self.rival or 'It'} gave {words.unread_answers(self.score)}, which may be correct, "
            f"so Sizeup cannot tell whether {self.requirement}."
        )


class LossUnknown(OpenQuestion, frozen=True):
    rival: str

    def sentence(self) -> str:
        return f"Its loss against {self.rival} is unknown: no item has marks for both."


class NearToleratedLoss(OpenQuestion, frozen=True):
    rival: str
    loss: AccuracyDifference
    """The rival's accuracy less its own."""
    tolerated_pts: float
    more_items: int | None

    def sentence(self) -> str:
        return (
            f"It may be up to {words.points_at_most(self.loss.high)} points less accurate than "
            f"{self.rival}, and you tolerate {self.tolerated_pts:g}. "
            f"{words.would_settle(self.more_items)}"
        )


Shortfall = FailedRequirement | OpenQuestion
"""A requirement that a candidate is not known to meet."""
