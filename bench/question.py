"""A question: two to eight candidates, each with its evidence, and what the user assumes."""

from msgspec import Struct
from msgspec.structs import replace

from bench.assumptions import LETTERS, Assumptions
from bench.errors import check_range
from bench.evaluation import Score
from bench.prices import Prices
from bench.run import Run

MAX_CANDIDATES = len(LETTERS)


class Entrant(Struct, frozen=True):
    """A candidate's evidence, with the values that belong to it and go where it goes."""

    run: Run
    prices: Prices = {}
    quality: float | None = None
    score: Score | None = None
    """On the question's task."""
    safety: Score | None = None
    """On the user's prompts that should be answered or refused."""


class Question(Struct, frozen=True):
    """All that a verdict depends on."""

    entrants: tuple[Entrant, ...]
    assumptions: Assumptions = Assumptions()
    peers: tuple[Run, ...] = ()
    """Other runs of the same models, against which figures that we did not measure are checked."""
    estimates: dict[str, Run] = {}
    """Sizeup's own curve for a run that is one reported point, by that run's id."""
    task: str = ""
    """The name of the task that the entrants' scores are on, also where none has one yet."""

    def __post_init__(self) -> None:
        check_range("The number of candidates", len(self.entrants), 2, MAX_CANDIDATES)

    @property
    def runs(self) -> tuple[Run, ...]:
        return tuple(entrant.run for entrant in self.entrants)

    def assuming(self, assumptions: Assumptions) -> "Question":
        return replace(self, assumptions=assumptions)
