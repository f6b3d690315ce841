"""Defines a candidate: a model to compare, as the user names it and with its evidence found."""

from msgspec import Struct

from bench.core.endpoint_access import VARIABLE_NAME, EndpointAccess
from bench.core.errors import InputError
from bench.core.evaluation import Score
from bench.core.evidence import Evidence, WithRun
from bench.core.prices import PER_TOKEN, Prices
from bench.core.run import Run
from bench.core.setups import EngineSettings


class CandidateSpec(Struct, frozen=True, kw_only=True):
    """What a user names: a model, with its settings and where it runs. Jobs store it."""

    model: str
    """A catalogue name, a Hugging Face id or a folder. To compare, also a run's id or api:NAME."""
    settings: EngineSettings = EngineSettings()
    endpoint: str | None = None
    api_key_env: str | None = None
    """The name of the variable that holds the endpoint's key. The key itself is never here."""
    access: EndpointAccess = EndpointAccess()
    gpu: str | None = None
    """The cards to find evidence on or to find in a cluster, or those behind an endpoint."""
    extends: str | None = None
    """In a job, the run whose steps the new one starts from."""
    checks: str | None = None
    """In a job, the predicted run that the new one puts to the test."""

    def __post_init__(self) -> None:
        if self.api_key_env and not VARIABLE_NAME.fullmatch(self.api_key_env):
            raise InputError("Give the name of the key's variable, such as MY_KEY, not the key.")


def check_model_name(name: str) -> None:
    """Refuses a name that could not be given to an engine or put in an address."""
    if not name.strip() or len(name) > 500 or not name.isprintable():
        raise InputError("A model's name must be one line of 1 to 500 characters.")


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
    unpaired_log: str = ""
    """The task key of its imported log, if that cannot be paired with the other candidates'."""
    passed_over: tuple[str, ...] = ()
    """The ids of the other runs that could have been its evidence."""
    to_measure: CandidateSpec | None = None
    """What to benchmark for better evidence, unless the user has measured it already."""

    @property
    def run(self) -> Run | None:
        return self.evidence.run if isinstance(self.evidence, WithRun) else None

    @property
    def is_billed_by_token(self) -> bool:
        """Whether it has prices for tokens, and so no servers to count or pay for."""
        return all(kind in self.prices for kind in PER_TOKEN)
