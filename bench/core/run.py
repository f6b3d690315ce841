"""A run: one model, engine setting, GPU and workload, with its steps."""

import re
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import check_range
from bench.core.money import Money
from bench.core.prices import Prices
from bench.core.request_records import Records
from bench.core.run_analysis import Analysis
from bench.core.setups import Setup
from bench.core.sla import Sla
from bench.core.step import Step
from bench.core.tuning import TuningRole
from bench.core.workload import Workload

Source = Literal["measured", "imported", "reported", "predicted"]
RunState = Literal["running", "finished", "incomplete"]
SPECULATING_ON_GENERATED_WORDS = (
    "Generated words say nothing about speculative decoding, whose gain depends on how well real "
    "answers can be guessed. Measure a file of your own requests, as written."
)


def run_id(model: str, suffix: str) -> str:
    name = re.sub(r"[^a-z0-9.]+", "-", re.split(r"[/\\]", model.rstrip("/\\"))[-1].lower()).strip(
        "-."
    )[:40]
    return f"{name or 'run'}-{suffix}"


class Claims(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a publication states beside its steps."""

    by_vendor: bool = False
    latency_undefined: bool = False
    """The source says only "latency"; its figures are filed under TTFT."""
    offline_tokens_per_s: float | None = None
    server_price: Money | None = None
    cost_per_million_tokens: Money | None = None
    context_tokens: int | None = None
    packs_more_sequences: bool = False
    """Said of this model against the other in the same publication."""


class Prediction(Struct, frozen=True, kw_only=True):
    error: float
    """The factor by which the real server may be slower or quicker."""
    calibrated_on: str | None = None
    """A run's id. None for a rough estimate."""

    def __post_init__(self) -> None:
        check_range("A prediction's error", self.error, 1, 100)


class Answer(Struct, frozen=True):
    prompt: str
    text: str
    ended_naturally: bool


class Run(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    id: str
    model: str
    source: Source
    workload: Workload
    setup: Setup = Setup()
    steps: tuple[Step, ...] = ()
    state: RunState = "finished"
    created_at: datetime | None = None
    seed: int | None = None
    searched_sla: Sla | None = None
    step_sla: Sla | None = None
    """The SLA that a single step was asked about, where it is not the workload's."""
    budget_s: float | None = None
    """The time that its search was given, with that of the runs that it extends."""
    timeout_s: float | None = None
    api_key_env: str | None = None
    """The name of the variable that held its endpoint's key."""
    access: EndpointAccess = EndpointAccess()
    beside_other_origins: bool = False
    """As in its order, so that measuring longer is as careful with a shared key."""
    default_token_limit: int | None = None
    """As in its order, so that measuring longer gives a thinking model the same room."""
    extends: str | None = None
    """The run whose steps this one starts from."""
    inherited_steps: int = 0
    prediction: Prediction | None = None
    checks: str | None = None
    """The predicted run that this one was measured to test."""
    part_of: TuningRole | None = None
    credit: str | None = None
    claims: Claims = Claims()
    token_prices: Prices | None = None
    """What its endpoint said that it charged, in its list of models."""
    answers: tuple[Answer, ...] = ()
    warnings: tuple[str, ...] = ()
    built_in: bool = False
    label: str = ""
    """The user's own words. The one thing about a finished run that can change."""

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis()

    @property
    def is_rough(self) -> bool:
        return self.prediction is not None and self.prediction.calibrated_on is None

    @property
    def is_trial(self) -> bool:
        return self.part_of is not None and self.part_of.role == "trial"

    @property
    def is_tuned(self) -> bool:
        """Its settings are a tuning's choice, which may be those that it started from."""
        return self.part_of is not None and self.part_of.role == "best"

    def all_warnings(self) -> list[str]:
        from_steps = (warning for step in self.steps for warning in step.told())
        guesses = self.setup.settings.spec_method and self.workload.has_generated_words
        speculation = [SPECULATING_ON_GENERATED_WORDS] if guesses else []
        return list(dict.fromkeys((*self.warnings, *from_steps, *speculation)))


class Extent(NamedTuple):
    """How much a run holds."""

    steps: int
    seconds: float | None

    @classmethod
    def of(cls, run: Run) -> "Extent":
        durations = [step.duration_s for step in run.steps if step.duration_s]
        return cls(len(run.steps), sum(durations) if durations else None)


def _records_out(value: Any) -> Any:
    if isinstance(value, Records):
        return value.rows()
    raise NotImplementedError(type(value))


def _records_in(kind: type, value: Any) -> Any:
    if kind is Records:
        return Records.of(value)
    raise NotImplementedError(kind)


def to_json(value: Any) -> str:
    """Any value of the vocabulary in Sizeup's own lossless JSON."""
    return msgspec.json.encode(value, enc_hook=_records_out).decode()


def from_json(text: str | bytes, kind: Any) -> Any:
    return _decoder(kind).decode(text)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_records_in)
