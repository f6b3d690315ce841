"""Defines the question that a comparison answers: its candidates, and what the user assumes."""

from msgspec import Struct
from msgspec.structs import replace

from bench.core.assumptions import MAX_CANDIDATES, Assumptions
from bench.core.candidate import Candidate
from bench.core.errors import check_range
from bench.core.evidence import Evidence
from bench.core.fleet import Fleet
from bench.core.run import Run


class Question(Struct, frozen=True):
    """Everything that a verdict depends on."""

    candidates: tuple[Candidate, ...]
    assumptions: Assumptions = Assumptions()
    peers: tuple[Run, ...] = ()
    """Other runs of the same models, against which figures that we did not measure are checked."""
    estimates: dict[str, Run] = {}
    """Sizeup's own curve for each one-point claim, closed loop and measured trace, by run id."""
    task: str = ""
    """The name of the task that the candidates' scores are on, also where none has one yet."""
    fleets: dict[str, Fleet | None] = {}
    """What several of each run's servers carry, by its id. None if that cannot be simulated."""

    def __post_init__(self) -> None:
        check_range("The number of candidates", len(self.candidates), 2, MAX_CANDIDATES)

    @property
    def evidence(self) -> list[Evidence]:
        """Each candidate's evidence, in their order."""
        return [candidate.evidence for candidate in self.candidates]

    @property
    def runs(self) -> list[Run]:
        """The runs of those candidates that have one."""
        return [candidate.run for candidate in self.candidates if candidate.run]

    def assuming(self, assumptions: Assumptions) -> "Question":
        return replace(self, assumptions=assumptions)
