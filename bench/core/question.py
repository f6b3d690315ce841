"""Defines the question of a comparison or a plan: its candidates, and what the user assumes."""

from msgspec import Struct
from msgspec.structs import replace

from bench.core.assumptions import Assumptions, PaymentMethod
from bench.core.candidate import Candidate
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
    ways_to_pay: tuple[PaymentMethod, ...] = ()
    """In a plan, each candidate takes the cheapest of these. A comparison has none, and one way."""

    @property
    def is_a_plan(self) -> bool:
        return bool(self.ways_to_pay)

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
