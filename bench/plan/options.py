"""Turns a plan's candidates into its options: each model on its cheapest set-up and way to pay."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.assess import assess_fleet
from bench.compare.assessment import Assessment
from bench.compare.ranking import ranking_key
from bench.core import hardware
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
    def yearly(self) -> float:
        """The cost of the first year, with growth and any write-off. A plan is decided by it."""
        assert self.assessed.bill.yearly is not None
        return self.assessed.bill.yearly

    @property
    def lowest_yearly(self) -> float:
        return self._yearly_at(self.assessed.capacity.at_best or math.inf) or 0.0

    def surely_beats(self, api_yearly: float) -> bool:
        """Tells whether it costs less than the API even at the top of its range.

        If the user's own cards would be too few there, they could still rent such servers.
        """
        if not (at_worst := self.assessed.capacity.at_worst):
            return False
        highest = self._yearly_at(at_worst) or cost.yearly_cost(*self, "monthly", at_worst)
        return highest is not None and highest < api_yearly

    def in_words(self) -> str:
        """Words it, as in "Qwen3 8B on 5 rented RTX 4090 servers"."""
        count, cards = self.assessed.bill.servers or 0, hardware.read(self.assessed.hardware or "")
        rented = "" if self.assumptions.pay == "own" else "rented "
        servers = wording.count(count, f"{rented}{cards.name} server")
        if cards.count > 1:
            servers = f"{wording.count(count, f'{rented}server')} with {cards.name} in each"
        if not rented:
            to_buy = cost.servers_to_buy(self.assessed, count)
            how = {0: " that you own", count: " that you buy"}
            servers += how.get(to_buy, f" ({to_buy:,} of them to buy)")
        return f"{self.model} on {servers}"

    def _yearly_at(self, capacity_rps: float) -> float | None:
        return cost.yearly_cost(*self, self.assumptions.pay, capacity_rps)


def paying(assumptions: Assumptions, ways: Iterable[PaymentMethod]) -> list[Assumptions]:
    """Returns the assumptions once for each way to pay."""
    return [replace(assumptions, pay=way) for way in ways]


def billed(server: Assessment, ways: Sequence[Assumptions]) -> list[PlanOption]:
    """Bills a server by each way to pay whose whole first year is known, the cheapest first.

    Equal bills keep the order of `ways`, so a rent by the hour leads only if it saves money.
    """
    every = (PlanOption(assess_fleet(server, way, with_headroom=False), way) for way in ways)
    known = (option for option in every if option.assessed.bill.yearly is not None)
    return sorted(known, key=lambda option: round(option.yearly, 5))


def cheapest_first(options: Iterable[PlanOption]) -> list[PlanOption]:
    """Orders options by their first year, and equal ones as a comparison would."""
    return sorted(
        options,
        key=lambda each: (round(each.yearly, 5), ranking_key(each.assessed, each.assumptions)),
    )
