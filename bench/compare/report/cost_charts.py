"""Charts of money: against traffic, over the months, and the map of the cheaper model."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, binding_limits
from bench.compare.decision import Decision
from bench.compare.report.amounts import placeholder_note
from bench.compare.sensitivity import JUST_OVER, boundary, cheaper_by_limit_and_traffic
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Grid, Guide, Owner, Series, Style
from bench.core.money import SYMBOLS

MAX_STAIRS = 60
MAX_CROSSOVERS = 6
MAP_CELLS = 21


class Option(NamedTuple):
    name: str
    owner: Owner
    monthly: Callable[[float], float | None]
    predicted: bool = False

    def series(self, x: list[float], peaks: Sequence[float], style: Style) -> Series:
        return Series(
            name=f"{self.name}, predicted" if self.predicted else self.name,
            owner=self.owner,
            x=x,
            y=[self.monthly(peak) for peak in peaks],
            style="predicted" if self.predicted else style,
        )


def _options(sides: Sequence[Assessment], given: Assumptions) -> list[Option]:
    found = [
        Option(
            c.name,
            c.side,
            partial(cost.monthly_cost, c, given, given.pay),
            c.capacity.kind == "predicted",
        )
        for c in sides
    ]
    if not any(side.is_billed_by_token for side in sides):
        found.append(Option("Hosted API", "neutral", partial(cost.api_monthly_cost, sides, given)))
    return [option for option in found if option.monthly(1.0) is not None]


def _cheapest(options: Sequence[Option], peak: float) -> Option | None:
    """None for a tie."""
    first, *rest = sorted(options, key=lambda option: option.monthly(peak) or 0)
    tied = rest and math.isclose(first.monthly(peak) or 0, rest[0].monthly(peak) or 0)
    return None if tied else first


def _loads(sides: Sequence[Assessment], given: Assumptions) -> list[float]:
    """An even spread, and both sides of every stair."""
    stairs = [c.capacity.for_budget * given.utilisation for c in sides if c.capacity.for_budget]
    top = max([2 * (given.peak or 1), *(2.2 * stair for stair in stairs)])
    edges = [s * n for s in stairs if top / s < MAX_STAIRS for n in range(1, math.ceil(top / s))]
    spread = np.linspace(top / 500, top, 60).tolist()
    return sorted([*spread, *edges, *(edge * JUST_OVER for edge in edges)])


def crossovers(options: Sequence[Option], loads: Sequence[float]) -> list[tuple[float, Option]]:
    """Each load from which another option is the cheapest."""
    found, leader = [], _cheapest(options, loads[0])
    for before, after in itertools.pairwise(loads):
        now = _cheapest(options, after)
        if now is not None and now is not leader:
            found.append((boundary(partial(_leads, options, now), before, after), now))
            leader = now
    return found


def _leads(options: Sequence[Option], option: Option, peak: float) -> bool:
    return _cheapest(options, peak) is option


def _money_axis(given: Assumptions) -> str:
    return f"Monthly cost ({SYMBOLS[given.currency]})"


def staircase(sides: Sequence[Assessment], given: Assumptions) -> Chart | None:
    options = _options(sides, given)
    if not any(option.owner != "neutral" for option in options):
        return None
    loads = _loads(sides, given)
    series = [option.series(loads, loads, "trace") for option in options]
    crossed = crossovers(options, loads)
    if marks := crossed[:MAX_CROSSOVERS]:
        series.append(
            Series(
                name="Crossover",
                owner="neutral",
                x=[load for load, _ in marks],
                y=[option.monthly(load) for load, option in marks],
                style="crosses",
                labels=[f"{o.name} is cheapest from {wording.number(x)} req/s" for x, o in marks],
            )
        )
    more = f"The first {MAX_CROSSOVERS} crossovers are marked." if crossed[MAX_CROSSOVERS:] else ""
    return Chart(
        title="Cost against traffic",
        x_label="Peak traffic (req/s)",
        y_label=_money_axis(given),
        series=series,
        guides=[Guide("x", given.peak, "Your peak")] if given.peak else [],
        note=f"{more} {_price_note(options, sides, given)}".strip(),
    )


def _price_note(options: Sequence[Option], sides: Sequence[Assessment], given: Assumptions) -> str:
    has_api = given.api_basis and any(option.owner == "neutral" for option in options)
    api = f"The hosted API is at {given.api_basis}." if has_api else ""
    return f"{placeholder_note(sides, given)} {api}".strip()


def months_ahead(sides: Sequence[Assessment], given: Assumptions) -> Chart | None:
    options, peaks = _options(sides, given), cost.peaks_by_month(given, given.months)
    if not options or not peaks:
        return None
    months = [float(month) for month in range(1, len(peaks) + 1)]
    series = [option.series(months, peaks, "stairs") for option in options]
    notes = []
    for side in sides:
        if month := cost.next_server_month(side, given):
            notes.append(f"{side.name} needs another server in month {month}.")
            y = [cost.monthly_cost(side, given, given.pay, peaks[month - 1])]
            series.append(
                Series(
                    name="Another server due",
                    owner=side.side,
                    x=[float(month)],
                    y=y,
                    style="crosses",
                    labels=notes[-1:],
                    in_legend=False,
                )
            )
    notes = notes or ["No further server is due in this time."]
    return Chart(
        title=f"Cost over time, with traffic growing {given.growth_pct:g}% a month",
        x_label="Month",
        y_label=_money_axis(given),
        series=series,
        note=" ".join([*notes, _price_note(options, sides, given)]).strip(),
    )


def cheaper_map(decision: Decision) -> Chart | None:
    given = decision.question.assumptions
    if not (given.sla.limits and given.peak and all(side.price for side in decision.assessments)):
        return None
    binding = {
        limit
        for side in decision.assessments
        for limit in binding_limits(side.capacity, given.sla.limits)
    }
    limit = next((limit for limit in given.sla.limits if limit in binding), given.sla.limits[0])
    limits = (limit.ms * np.geomspace(1 / 3, 3, MAP_CELLS)).tolist()
    peaks = (given.peak * np.geomspace(1 / 10, 10, MAP_CELLS)).tolist()
    rows = cheaper_by_limit_and_traffic(decision.question, limit, limits, peaks)
    if len({cell for row in rows for cell in row}) < 2:
        return None
    sides = decision.assessments
    keys = [*(side.side for side in sides), "same", None]
    legend: list[tuple[str, Owner | None]] = [(side.name, side.side) for side in sides]
    nobody = "Neither" if len(sides) == 2 else "None"
    legend += [("Same bill", "neutral"), (f"{nobody} known to pass", None)]
    unweighed = "Accuracy is not weighed. " * any(side.score for side in sides)
    return Chart(
        title="Which model is cheaper",
        x_label="Peak traffic (req/s)",
        y_label=f"Limit on {limit.name} (ms)",
        grid=Grid(peaks, limits, [[keys.index(cell) for cell in row] for row in rows], legend),
        series=[
            Series(
                name="You are here", owner="neutral", x=[given.peak], y=[limit.ms], style="crosses"
            )
        ],
        log_x=True,
        log_y=True,
        note="By the budget figure, among the models known to pass at that limit. "
        f"{unweighed}{placeholder_note(sides, given)}".strip(),
    )
