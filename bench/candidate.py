"""A candidate in a comparison: its evidence, with the prices and scores that belong to it."""

from msgspec import Struct

from bench.evaluation import Score
from bench.evidence import Evidence, WithRun
from bench.order import Side
from bench.prices import PER_TOKEN, Prices
from bench.run import Run


class Candidate(Struct, frozen=True):
    """Everything about one candidate that does not depend on the SLA or the traffic."""

    evidence: Evidence
    prices: Prices = {}
    quality: float | None = None
    """The user's own score for it, on any scale."""
    score: Score | None = None
    """Its marks on the question's task."""
    safety: Score | None = None
    """Its marks on the user's prompts that should be answered or refused."""
    passed_over: tuple[str, ...] = ()
    """The ids of the other runs that could have been its evidence."""
    to_measure: Side | None = None
    """What to benchmark for better evidence, unless the user has measured it already."""

    @property
    def run(self) -> Run | None:
        return self.evidence.run if isinstance(self.evidence, WithRun) else None

    @property
    def is_billed_by_token(self) -> bool:
        """Whether it has prices for tokens, and so no servers to count or pay for."""
        return all(kind in self.prices for kind in PER_TOKEN)
