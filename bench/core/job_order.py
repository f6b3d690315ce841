"""Defines a job's order: the models to run, the workload and the load. The queue stores it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from bench.core import catalogue, hardware, thinking
from bench.core.answer_format import Fallback
from bench.core.arrivals import StepPlan
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.candidate import CandidateSpec, check_model_name
from bench.core.errors import check_range
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.task import Task
from bench.core.time_limits import DEFAULT_BUDGET_S, DEFAULT_TIMEOUT_S
from bench.core.tuning import TuningScope
from bench.core.workload import MAX_CLIENTS, Workload

MAX_BUDGET_S = 86_400.0


class JobOrder(Struct, frozen=True, kw_only=True):
    """The work of one job. With `step`, each model gets that step, and otherwise a search."""

    candidates: tuple[CandidateSpec, ...] = field(name="sides")  # the name that stores hold
    workload: Workload
    seed: int
    sla: Sla = Sla()
    budget_s: float = DEFAULT_BUDGET_S
    step: StepPlan | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S
    beside_other_origins: bool = False
    """Whether the comparison has endpoints outside this job, which the shared key may be for."""
    task: Task | None = None
    """Each model is asked this task's items, after any benchmark and on the same engine."""
    benchmarks: bool = True
    """Whether to measure speed. If not, the job only scores the task."""
    items_at_once: int | None = None
    asks_again: bool = False
    """Whether to ask every item afresh, without reusing answers from other jobs."""
    tunes: TuningScope | None = None
    """Set for a tuning. Each model's settings are then its baseline, and `budget_s` its total."""
    task_token_limit: int | None = None
    """As `default_token_limit`, for an order that times a task's requests but has no `task`."""
    fallback: Fallback | None = None
    """Set once the job has given up structured output. The task and workload then lack it."""

    @property
    def default_token_limit(self) -> int | None:
        """The limit that Sizeup put on the workload's requests, and may raise for thinking."""
        return default_token_limit(self.task, self.workload) or self.task_token_limit

    def as_sent(self) -> Workload:
        """Returns the workload with the ramp that is really used, for the run to record.

        A step has a ramp of its own, and a budget that is shorter than the ramp shortens it.
        """
        ramp_s = self.step.ramp_s if self.step else min(self.workload.ramp_s, self.budget_s)
        return replace(self.workload, ramp_s=ramp_s)

    def __post_init__(self) -> None:
        for spec in self.candidates:
            check_model_name(spec.model)
        check_range("The number of models", len(self.candidates), 1, MAX_CANDIDATES)
        check_range("The time budget in seconds", self.budget_s, 1, MAX_BUDGET_S)
        check_range("The time-out in seconds", self.timeout_s, 0.1, 86_400)
        check_range("The concurrency", self.items_at_once, 1, MAX_CLIENTS)
        check_range("The seed", self.seed, 0, 2**32)


def specs_to_measure(
    specs: Iterable[CandidateSpec], workload: Workload
) -> tuple[CandidateSpec, ...]:
    """Returns the candidates for a new order, each with its thinking settled and checked."""
    return tuple(
        replace(spec, settings=thinking.settings_to_measure(spec.model, spec.settings, workload))
        for spec in specs
    )


def default_token_limit(task: Task | None, workload: Workload) -> int | None:
    """Returns the task's limit on answers, if it is the workload and Sizeup chose the limit."""
    if task and task.name == workload.name and not task.max_tokens_given:
        return task.max_tokens
    return None


def candidate_names(specs: Sequence[CandidateSpec]) -> list[str]:
    """Returns each model's name, with its cards if the same model is on several kinds."""
    models = [catalogue.display_name(spec.model) for spec in specs]
    cards = [
        hardware.with_card_count(spec.gpu, spec.settings.tensor_parallel_size) if spec.gpu else None
        for spec in specs
    ]
    kinds = Counter(model for model, _ in set(zip(models, cards, strict=True)))
    return [
        f"{model} ({card})" if card and kinds[model] > 1 else model
        for model, card in zip(models, cards, strict=True)
    ]


def name_to_measure(run: Run) -> str:
    """Returns the name by which the run's engine or endpoint knows the model."""
    setup = run.setup
    if not setup.endpoint:
        return setup.checkpoint or run.model
    if setup.served_name:
        return setup.served_name
    # An older run has the served name as its checkpoint, unless the server named its files.
    if setup.checkpoint and catalogue.display_name(setup.checkpoint) == run.model:
        return setup.checkpoint
    return run.model
