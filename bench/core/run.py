"""Defines a run: the results of loading one model, on one set-up, with one workload."""

import re
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import check_range
from bench.core.money import Money
from bench.core.observation import Observation
from bench.core.old_warnings import still_current
from bench.core.prices import Prices
from bench.core.request_records import Records
from bench.core.run_analysis import Analysis
from bench.core.setups import Setup
from bench.core.sla import Sla
from bench.core.step import Step
from bench.core.tuning import TuningRole
from bench.core.workload import Workload

Source = Literal["measured", "imported", "reported", "predicted", "observed"]
SIMULATED: tuple[Source, ...] = ("predicted", "observed")
RunState = Literal["running", "finished", "incomplete"]
SPECULATING_ON_GENERATED_WORDS = (
    "Generated words say nothing about speculative decoding, whose gain depends on how well real "
    "answers can be guessed. Measure a file of your own requests, as written."
)


def run_id(model: str, suffix: str) -> str:
    """Returns an id made of the last part of the model's name, in URL-safe form, and the suffix."""
    last_part = re.split(r"[/\\]", model.rstrip("/\\"))[-1]
    name = re.sub(r"[^a-z0-9.]+", "-", last_part.lower()).strip("-.")[:40]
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
    """Whether the source says that it batches more sequences than the other model in it."""


class Prediction(Struct, frozen=True, kw_only=True):
    """How a predicted run was made, and how far it may be out."""

    error: float
    """The factor by which the real server may be slower or quicker."""
    calibrated_on: str | None = None
    """The id of the run that the simulator was fitted to. None for a rough estimate."""
    own_error: float | None = None
    """The part of a rough estimate's error that other models on the same hardware do not share."""
    correction: float | None = None
    """How many times slower a rough estimate was made, to agree with benchmarks on its card."""
    saturation_error: float | None = None
    """The most by which the saturation rate may be higher, if that is less than `error`."""
    most_at_once: int | None = None
    """The requests that it was held to running at once, because no more were ever tested."""
    band_error: float | None = None
    """For sessions, the error at which each step's band was simulated."""
    users_scale: float | None = None
    """For sessions, the factor on each step's users that makes the curve agree with a benchmark."""
    spike: float | None = None
    """The factor of a brief spike that its capacity leaves room for."""
    spike_s: float | None = None
    trace_peak_factor: float | None = None
    """For a trace that was replayed whole, its busiest minute ÷ its average."""
    guesses_answer_length: bool = False

    def __post_init__(self) -> None:
        check_range("A prediction's error", self.error, 1, 100)
        check_range("A prediction's own error", self.own_error, 1, 100)
        check_range("A prediction's correction", self.correction, 0.01, 100)
        check_range("A prediction's error at saturation", self.saturation_error, 1, 100)


class Answer(Struct, frozen=True):
    """A sample of what the model wrote, for the user to read."""

    prompt: str
    text: str
    ended_naturally: bool


class Run(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """One benchmark, whether measured, imported, published or predicted. Each step is one load.

    An observed run is a prediction too, from a simulator that was fitted to a server's metrics.
    """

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
    """The SLA that its capacity search was for. None if it was not a search."""
    step_sla: Sla | None = None
    """The SLA that a single step was asked about, where it is not the workload's."""
    budget_s: float | None = None
    """The time that its search was given, with that of the runs that it extends."""
    timeout_s: float | None = None
    api_key_env: str | None = None
    """The name of the variable that held its endpoint's key."""
    access: EndpointAccess = EndpointAccess()
    beside_other_origins: bool = False
    """Copied from `JobOrder`, so that measuring longer is as careful with a shared key."""
    default_token_limit: int | None = None
    """Copied from `JobOrder`, so that measuring longer gives a thinking model the same room."""
    extends: str | None = None
    """The run whose steps this one starts from."""
    inherited_steps: int = 0
    prediction: Prediction | None = None
    observation: Observation | None = None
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
        """The cache of what has been computed from this run."""
        return Analysis()

    @property
    def is_simulated(self) -> bool:
        """Whether its steps come from the simulator."""
        return self.source in SIMULATED

    @property
    def is_rough(self) -> bool:
        """Whether it is predicted from the card's specifications alone, with no calibration."""
        return self.prediction is not None and self.prediction.calibrated_on is None

    @property
    def is_trial(self) -> bool:
        return self.part_of is not None and self.part_of.role == "trial"

    @property
    def is_tuned(self) -> bool:
        """Whether a tuning chose its settings, and showed that they beat its baseline."""
        return self.part_of is not None and self.part_of.gain.is_shown

    def all_warnings(self) -> list[str]:
        """Returns the warnings of the run and of its steps, without repeats."""
        warnings = list(self.warnings)
        for step in self.steps:
            warnings += step.warnings_to_show()
        if self.setup.settings.spec_method and self.workload.has_generated_words:
            warnings.append(SPECULATING_ON_GENERATED_WORDS)
        return list(dict.fromkeys(still_current(warnings)))


class RunSize(NamedTuple):
    """The size of a run: its number of steps, and their total duration if that is known."""

    steps: int
    seconds: float | None

    @classmethod
    def of(cls, run: Run) -> "RunSize":
        durations = [step.duration_s for step in run.steps if step.duration_s]
        return cls(len(run.steps), sum(durations) if durations else None)


def _encode_records(value: Any) -> Any:
    if isinstance(value, Records):
        return value.rows()
    raise NotImplementedError(type(value))


def _decode_records(kind: type, value: Any) -> Any:
    if kind is Records:
        return Records.of(value)
    raise NotImplementedError(kind)


def to_json(value: Any) -> str:
    """Encodes any of Sizeup's types as JSON, losing nothing."""
    return msgspec.json.encode(value, enc_hook=_encode_records).decode()


def from_json(text: str | bytes, kind: Any) -> Any:
    """Decodes what `to_json` wrote, as the type `kind`."""
    return _decoder(kind).decode(text)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_decode_records)
