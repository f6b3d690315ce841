"""Turns a plan's candidates into its options: each model on its cheapest set-up and way to pay."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import cost
from bench.compare.assess import assess_fleet
from bench.compare.assessment import Assessment
from bench.compare.ranking import ranking_key
from bench.core.assumptions import Assumptions, PaymentMethod


class PlanOption(NamedTuple):
    """One way to self-host: a model on some servers, and a way to pay for them."""

    assessed: Assessment
    assumptions: Assumptions
    """The plan's own, with this option's way to pay."""

    @property
    def model(self) -> str:
        return self.assessed.evidence.model

    @property
    def monthly(self) -> float:
        assert self.assessed.bill.monthly is not None
        return self.assessed.bill.monthly

    @property
    def lowest_monthly(self) -> float:
        return cost.lowest_monthly(self.assessed, self.assumptions) or 0.0


def paying(assumptions: Assumptions, ways: Iterable[PaymentMethod]) -> list[Assumptions]:
    """Returns the assumptions once for each way to pay."""
    return [replace(assumptions, pay=way) for way in ways]


def cheapest_way(server: Assessment, ways: Sequence[Assumptions]) -> PlanOption | None:
    """Bills a server by each way to pay, and returns the cheapest. It is None if none has a bill.

    Of equal bills the first wins, so a rent by the hour is chosen only if it saves money.
    """
    billed = (PlanOption(assess_fleet(server, way, with_headroom=False), way) for way in ways)
    known = (option for option in billed if option.assessed.bill.monthly is not None)
    return min(known, key=lambda option: round(option.monthly, 6), default=None)


def cheapest_first(options: Iterable[PlanOption]) -> list[PlanOption]:
    """Orders options by their bills, and equal bills as a comparison would."""
    return sorted(
        options,
        key=lambda each: (round(each.monthly, 6), ranking_key(each.assessed, each.assumptions)),
    )
