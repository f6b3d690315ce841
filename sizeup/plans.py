"""What `Store.plan` returns: whether to self-host, and each model's cheapest set-up."""

from dataclasses import dataclass, field
from typing import Any

from bench.core.assumptions import PaymentMethod
from bench.plan.decision import Recommendation
from bench.service import links
from bench.service.plan_requests import RequestedPlan
from sizeup.results import Frozen


@dataclass(frozen=True)
class PlanOption:
    """One model on its cheapest set-up, under the names of `--json`. None is unknown."""

    model: str
    precision: str | None
    hardware: str
    pay: PaymentMethod
    servers: int
    """With the spares."""
    servers_low: int | None
    servers_high: int | None
    monthly_cost: float
    """With any write-off."""
    monthly_cost_low: float | None
    monthly_cost_high: float | None
    monthly_cash: float
    upfront_cost: float
    first_year_cash: float | None
    break_even_requests_per_day: float | None
    """None too if more traffic would not make it the cheaper."""
    payback_months: int | None
    """0 if it saves money at once, and None if it is not paid back."""
    compare_command: str
    measure_command: str | None


@dataclass(frozen=True, repr=False)
class Plan(Frozen):
    """What `plan` returns."""

    _requested: RequestedPlan = field(compare=False)

    @property
    def recommendation(self) -> Recommendation:
        """One of "self-host", "api" and "unclear"."""
        return self._requested.plan.recommendation

    @property
    def verdict(self) -> str:
        """The answer in words, with its break-even and payback."""
        return str(self.snapshot.figures["verdict"])

    @property
    def hosted_api_monthly_cost(self) -> float | None:
        return self._requested.plan.api_monthly

    @property
    def options(self) -> list[PlanOption]:
        """One for each model, the cheapest first."""
        names = PlanOption.__dataclass_fields__
        return [PlanOption(**{x: row[x] for x in names}) for row in self.to_dict()["options"]]

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return self._requested.figures

    def share(self) -> str:
        """Freezes the plan, and returns its link."""
        return links.share(self._requested.library, self.snapshot).url
