"""The kinds of evidence that a candidate's figures can rest on.

Four kinds hold a run. The other four describe a candidate that has none. All eight have an `id`,
a `model`, a `setup` and a `workload`, so code that only names or prices a candidate need not ask
which kind it has.
"""

from typing import ClassVar, Literal, Protocol

from msgspec import Struct

from bench.core.run import Run, Source
from bench.core.setups import Setup
from bench.core.workload import Workload

Shortage = Literal["memory", "context"]


class ServedModel(Protocol):
    """A model, how it is served and the requests that it gets. Runs and all evidence are one."""

    @property
    def id(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def setup(self) -> Setup: ...
    @property
    def workload(self) -> Workload: ...


class WithRun(Struct, frozen=True):
    """The base of the kinds of evidence that hold a run."""

    run: Run

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def model(self) -> str:
        return self.run.model

    @property
    def setup(self) -> Setup:
        return self.run.setup

    @property
    def workload(self) -> Workload:
        return self.run.workload

    @property
    def source(self) -> Source:
        return self.run.source

    @property
    def credit(self) -> str | None:
        return self.run.credit


class Benchmarked(WithRun, frozen=True):
    """Requests were really sent and timed, by Sizeup or by a tool whose results were imported."""


class Estimated(WithRun, frozen=True):
    """Sizeup's simulator predicted the run."""


class Observed(WithRun, frozen=True):
    """The simulator was fitted to the metrics of the user's running servers."""


class PublishedClaim(WithRun, frozen=True):
    """The run's figures come from someone's article or table."""


class WithoutRun(Struct, frozen=True, kw_only=True):
    """The base of the kinds of evidence that have no run."""

    id: str
    """Stands where a run's id would, in JSON and as the key of a price."""
    model: str
    workload: Workload
    setup: Setup = Setup()

    source: ClassVar[Source] = "reported"
    """What the JSON gives as the candidate's `source`."""

    @property
    def credit(self) -> str | None:
        return None


class HostedApi(WithoutRun, frozen=True, kw_only=True):
    """A hosted API that nobody has timed, so that only its list price is known.

    Its tokeniser is unknown too, so its workload has the mean lengths of the other candidates.
    """

    @property
    def credit(self) -> str:
        return "A hosted API, known only by its price."


class TypedIn(WithoutRun, frozen=True, kw_only=True):
    """The user typed in a server's capacity, on the Budget page."""

    capacity_rps: float

    @property
    def credit(self) -> str:
        return "Its capacity was typed in, and has not been measured."


class DoesNotFit(WithoutRun, frozen=True, kw_only=True):
    """The set-up cannot run the workload, and stays in the comparison marked as not fitting."""

    reason: str
    lacks: Shortage = "memory"

    source: ClassVar[Source] = "predicted"

    @property
    def credit(self) -> str:
        return self.reason


class Missing(WithoutRun, frozen=True, kw_only=True):
    """No run exists and none can be estimated. A question with such a candidate has no verdict."""

    reason: str
    needs_thinking_length: bool = False
    is_too_big: bool = False
    has_too_short_a_context: bool = False
    remedies: str = ""
    """What would make it fit, if it is too big. The reason ends with this too."""


RunEvidence = Benchmarked | Estimated | Observed | PublishedClaim
Evidence = RunEvidence | HostedApi | TypedIn | DoesNotFit | Missing


def evidence_from(run: Run) -> RunEvidence:
    """Wraps a run as the kind of evidence that its source makes it."""
    match run.source:
        case "measured" | "imported":
            return Benchmarked(run)
        case "predicted":
            return Estimated(run)
        case "observed":
            return Observed(run)
        case "reported":
            return PublishedClaim(run)


def is_bare_claim(run: Run) -> bool:
    """Tells whether a run is a vendor's claim, or a published figure with no lengths.

    Nobody can tell what such a figure would be for a given workload.
    """
    if run.source != "reported":
        return False
    has_lengths = run.workload.input_tokens and run.workload.output_tokens
    return run.claims.by_vendor or not has_lengths
