"""Defines a tuning: a group of runs that looks for one model's best engine settings.

A tuning makes trials, each with other settings. It then checks the best against the baseline,
measuring both afresh, so that a lucky trial cannot pass for a gain.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from bench.core.errors import InputError, check_range
from bench.core.setups import EngineSettings
from bench.core.sla import Sla
from bench.core.workload import Workload

TOKENS, SEQUENCES = "max_num_batched_tokens", "max_num_seqs"
KV_CACHE, SHARE = "kv_cache_dtype", "gpu_memory_utilization"
SIMULATED = (SEQUENCES, TOKENS, KV_CACHE, SHARE)
UNSIMULATED = ("prefix_caching", "spec_method")
"""Only a trial can tell what these do."""
TUNABLE = (*SIMULATED, *UNSIMULATED)
Role = Literal["trial", "baseline", "best"]
DEFAULT_BUDGET_S = 3600.0
MOST_TRIALS = 8
CHECK_ORDER = ("baseline", "best", "best", "baseline")
"""The starts of the check. In this order, a machine that slowly drifts favours neither."""
PLACES_FOR_TRIALS = 100
"""A job stores each candidate's result under its index, and its trials from 100 × (index + 1)."""


def changes(before: EngineSettings, after: EngineSettings) -> list[str]:
    """Returns the names of the tunable settings that differ."""
    return [name for name in TUNABLE if getattr(before, name) != getattr(after, name)]


class TuningScope(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the user allows a tuning to change. Its time is the order's budget."""

    may_change_answers: bool = False
    tolerated_loss_pts: float | None = None
    """With a task, how much accuracy a setting may cost. With None, only a clear loss counts."""
    keeps: tuple[str, ...] = ()
    """The settings that stay as they were given."""

    def __post_init__(self) -> None:
        check_range("The tolerated loss in points", self.tolerated_loss_pts, 0, 100)
        if others := [name for name in self.keeps if name not in TUNABLE]:
            known = ", ".join(name.replace("_", "-") for name in TUNABLE)
            raise InputError(f"A tuning never changes {others[0][:50]!r}. It may change: {known}.")


class Trial(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One start of the engine, with the settings that were tried and what came of them."""

    settings: EngineSettings
    why: str
    run: str | None = None
    capacity_rps: float | None = None
    """Its measured capacity within the SLA."""
    failure: str | None = None
    """Why it gave no run."""
    lost_accuracy: str | None = None
    """Why its accuracy rules it out, however fast it is."""
    evaluation: str | None = None
    seconds: float = 0.0
    """Its whole time, from start to stop."""
    start_s: float = 0.0
    """The part that went on starting, warming up and stopping the engine."""


class Gain(Struct, frozen=True):
    """The best settings' capacity ÷ the baseline's, with a 95% interval. None is unknown."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    is_shown: bool = False
    """Whether it is beyond chance. It is so, with no ratio, if only the best meet the SLA."""


class SettingEffect(Struct, frozen=True):
    """What one changed setting is worth: the best capacity ÷ that with this one put back."""

    setting: str
    factor: float | None
    by: Literal["measured", "simulated"]


class Tuning(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One model's tuning, from its first trial to its result. It is saved after every start."""

    id: str
    model: str
    workload: Workload
    sla: Sla
    budget_s: float
    scope: TuningScope = field(default=TuningScope(), name="remit")  # the name that stores hold
    """What the user allowed it to change."""
    defaults: dict[str, int] = {}
    """The engine's own limits on sequences and on batched tokens."""
    created_at: datetime | None = None
    trials: tuple[Trial, ...] = ()
    """The first is the baseline."""
    challenger: int | None = None
    """The index of the trial that the search chose. None while it goes on."""
    was_cut_short: bool = False
    """Whether time ran out while there were still settings worth trying."""
    checks: tuple[Trial, ...] = ()
    """The starts of the check, in `check_order`."""
    baseline: str | None = None
    best: str | None = None
    """The ids of the resulting runs, once it has finished. They differ only if a gain was shown."""
    gain: Gain = Gain()
    effects: tuple[SettingEffect, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Checks the choice, since tunings also come from other people's bundles."""
        if self.best or self.checks:
            check_range("A tuning's choice", self.challenger or 0, 0, len(self.trials) - 1)

    @property
    def spent_s(self) -> float:
        return sum(trial.seconds for trial in (*self.trials, *self.checks))

    @property
    def is_finished(self) -> bool:
        return self.best is not None

    @property
    def meets_the_sla(self) -> bool:
        """Whether any trial that ran may meet the SLA. An unknown capacity may."""
        return any(trial.capacity_rps != 0 for trial in self.trials if trial.run)

    @property
    def only_the_baseline_ran(self) -> bool:
        return len(self.trials) > 1 and not any(trial.run for trial in self.trials[1:])

    @property
    def check_order(self) -> tuple[str, ...]:
        """Whose settings each start of the check has.

        With nothing to hold it against, the choice is only measured afresh.
        """
        if not self.challenger:
            return ("baseline",)
        return CHECK_ORDER if self.trials[0].run else ("best",)

    def run_ids(self) -> list[str]:
        """Returns the ids of all its runs: trials, checks and results."""
        ids = (*(trial.run for trial in (*self.trials, *self.checks)), self.baseline, self.best)
        return list(dict.fromkeys(filter(None, ids)))


class TuningRole(Struct, frozen=True, omit_defaults=True):
    """Says which tuning a run belongs to, and its role in it."""

    tuning: str
    role: Role
    budget_s: float
    gain: Gain = Gain()
    changed: dict[str, int | float | str | None] = {}
    baseline_rps: float | None = None
    """The baseline's cautious capacity. With `gain` and `changed`, it tells a link the result."""


def trial_places(index: int) -> range:
    """Returns the indexes under which a job stores one candidate's trials, and then its checks.

    The checks begin at offset `MOST_TRIALS`.
    """
    return range(PLACES_FOR_TRIALS * (index + 1), PLACES_FOR_TRIALS * (index + 2))
