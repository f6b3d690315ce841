"""What `Store.observe` returns: how much room running servers have, and until when."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from bench.service.observations import Observed
from bench.stats.capacity_result import Capacity
from sizeup.results import Comparison, Run


@dataclass(frozen=True, repr=False)
class Observation:
    """What `observe` returns, under the names of `--json`. None is unknown."""

    run: Run | None
    """The stored run, for `compare`, `plan` and others. None if the servers were too idle."""
    comparison: Comparison | None
    """The answer for that run, which can be shared, exported and charted."""
    capacity_rps: Capacity | None
    """What one replica carries within the SLA."""
    full_on: date | None
    verdict: str
    meets_sla: bool | None
    replicas: int
    headroom_pct: float | None
    to_add: int | None
    to_remove: int | None
    average_rps: float
    peak_rps: float | None
    growth_pct: float | None
    """The traffic's growth a month."""
    input_tokens: float | None
    output_tokens: float | None
    prefix_cache_hit_rate: float | None
    _figures: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls, observed: Observed) -> "Observation":
        figures, run, comparison = observed.figures, observed.run, observed.comparison
        typed: dict[str, Any] = {
            "run": run and comparison and Run(run, comparison.question.assumptions.sla),
            "comparison": comparison and Comparison(comparison.snapshot, comparison),
            "capacity_rps": figures["capacity_rps"] and Capacity(**figures["capacity_rps"]),
            "full_on": figures["full_on"] and date.fromisoformat(figures["full_on"]),
            "_figures": figures,
        }
        return cls(**{name: (figures | typed)[name] for name in cls.__dataclass_fields__})

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return dict(self._figures)

    def __repr__(self) -> str:
        return self.verdict
