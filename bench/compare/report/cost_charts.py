"""Builds the cost charts: cost against traffic, cost over time, and which model is cheaper."""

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
from bench.compare.report.amounts import money
from bench.compare.sensitivity import JUST_OVER, boundary, cheaper_by_limit_and_traffic
from bench.compare.servers import highest_peak, next_server_month, peaks_by_month
from bench.compare.users import first_above, in_traffic_unit, traffic_text, unit_name
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Grid, Guide, Owner, Series, Style
from bench.core.money import SYMBOLS

MAX_STAIRS = 60
MAX_CROSSOVERS = 6
MAP_CELLS = 21
MOST_ABOVE_THE_SERVERS = 1.6
"""An API's line is cut off at this many times the dearest servers, or it would flatten theirs."""


class CostCurve(NamedTuple):
    """A candidate or the hosted API, with its monthly cost as a function of peak req/s."""

    name: str
    owner: Owner
    monthly: Callable[[float], float | None]
    predicted: bool = False
    is_api: bool = False

    def series(self, x: list[float], peaks: Sequence[float], style: Style) -> Series:
        """Returns the monthly cost at each peak, plotted against `x`."""
        return Series(
            name=f"{self.name}, predicted" if self.predicted else self.name,
            owner=self.owner,
            x=x,
            y=[self.monthly(peak) for peak in peaks],
            style="predicted" if self.predicted else style,
        )


def _cost_curves(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[CostCurve]:
    """Returns a curve for each candidate whose cost is known.

    The hosted API gets one too, unless an API is already among the candidates.
    """
    curves = [
        CostCurve(
            candidate.name,
            candidate.letter,
            partial(cost.monthly_cost, candidate, assumptions, assumptions.pay),
            candidate.capacity.kind == "predicted",
            candidate.is_billed_by_token,
        )
        for candidate in candidates
    ]
    if not any(candidate.is_billed_by_token for candidate in candidates):
        curves.append(
            CostCurve(
                "Hosted API",
                "neutral",
                partial(cost.api_monthly_cost, candidates, assumptions),
                is_api=True,
            )
        )
    return [curve for curve in curves if curve.monthly(1.0) is not None]


def _cheapest(curves: Sequence[CostCurve], peak: float) -> CostCurve | None:
    """Returns the curve that is cheapest at this peak, or None for a tie."""
    first, *rest = sorted(curves, key=lambda curve: curve.monthly(peak) or 0)
    tied = rest and math.isclose(first.monthly(peak) or 0, rest[0].monthly(peak) or 0)
    return None if tied else first


def _peaks_to_plot(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[float]:
    """Returns the peaks to plot: an even spread, and both sides of each step up in servers."""
    counted = [each for each in candidates if each.capacity.for_budget]
    on_one = (highest_peak(each, 1, assumptions) for each in counted)
    highest = max(
        [2 * (assumptions.peak or assumptions.shared_pace_rps or 1), *(2.2 * rps for rps in on_one)]
    )
    edges: list[float] = []
    for each in counted:
        stairs = [highest_peak(each, servers, assumptions) for servers in range(1, MAX_STAIRS + 1)]
        if highest < stairs[-1]:
            edges += [rps for rps in stairs if rps < highest]
    spread = np.linspace(highest / 500, highest, 60).tolist()
    return sorted([*spread, *edges, *(edge * JUST_OVER for edge in edges)])


def crossovers(
    curves: Sequence[CostCurve], loads: Sequence[float]
) -> list[tuple[float, CostCurve]]:
    """Returns each load at which another curve becomes the cheapest, with that curve."""
    crossings, leader = [], _cheapest(curves, loads[0])
    for before, after in itertools.pairwise(loads):
        cheapest = _cheapest(curves, after)
        if cheapest is not None and cheapest is not leader:
            crossings.append(
                (boundary(partial(_is_cheapest, curves, cheapest), before, after), cheapest)
            )
            leader = cheapest
    return crossings


def _is_cheapest(curves: Sequence[CostCurve], curve: CostCurve, peak: float) -> bool:
    return _cheapest(curves, peak) is curve


def _traffic_axis(assumptions: Assumptions) -> str:
    return "Users at once" if assumptions.counts_users else "Peak traffic (req/s)"


def _money_axis(assumptions: Assumptions) -> str:
    return f"Monthly cost ({SYMBOLS[assumptions.currency]})"


def staircase(candidates: Sequence[Assessment], assumptions: Assumptions) -> Chart | None:
    """Charts monthly cost against peak traffic. It is None if no candidate's cost is known."""
    curves = _cost_curves(candidates, assumptions)
    if not any(curve.owner != "neutral" for curve in curves):
        return None
    loads = _peaks_to_plot(candidates, assumptions)
    x = [in_traffic_unit(load, assumptions) for load in loads]
    series = [curve.series(x, loads, "trace") for curve in curves]
    crossings = crossovers(curves, loads)
    if marks := crossings[:MAX_CROSSOVERS]:
        series.append(
            Series(
                name="Crossover",
                owner="neutral",
                x=[in_traffic_unit(load, assumptions) for load, _ in marks],
                y=[curve.monthly(load) for load, curve in marks],
                style="crosses",
                labels=[
                    f"{curve.name} is cheapest from "
                    + traffic_text(first_above(load, assumptions), assumptions)
                    for load, curve in marks
                ],
            )
        )
    y_max, cut_off = _top_of_the_chart(curves, loads, assumptions)
    note = wording.paragraph(cut_off, _api_note(curves, assumptions))
    if len(crossings) > MAX_CROSSOVERS:
        note = f"The first {MAX_CROSSOVERS} crossovers are marked. {note}".strip()
    return Chart(
        title="Cost against traffic",
        x_label=_traffic_axis(assumptions),
        y_label=_money_axis(assumptions),
        series=series,
        guides=[Guide("x", in_traffic_unit(assumptions.peak, assumptions), "Your peak")]
        if assumptions.peak
        else [],
        y_max=y_max,
        note=note,
    )


def _top_of_the_chart(
    curves: Sequence[CostCurve], peaks: Sequence[float], assumptions: Assumptions
) -> tuple[float | None, str]:
    """Returns where to end the axis if an API's line would flatten the others, and a note on it."""
    on_servers = (x.monthly(peak) or 0 for x in curves if not x.is_api for peak in peaks)
    top = MOST_ABOVE_THE_SERVERS * max(on_servers, default=0)
    above = [x for x in curves if top and x.is_api and (x.monthly(peaks[-1]) or 0) > top]
    notes = (
        f"The line of {x.name} goes off the top, up to {money(x.monthly(peaks[-1]), assumptions)}."
        for x in above
    )
    return top if above else None, " ".join(notes)


def _api_note(curves: Sequence[CostCurve], assumptions: Assumptions) -> str:
    source = assumptions.api_list_price_source
    has_api = source and any(curve.owner == "neutral" for curve in curves)
    return f"The hosted API is at {source}." if has_api else ""


def months_ahead(candidates: Sequence[Assessment], assumptions: Assumptions) -> Chart | None:
    """Charts monthly cost as traffic grows, and marks when each candidate next needs a server."""
    curves, peaks = (
        _cost_curves(candidates, assumptions),
        peaks_by_month(assumptions, assumptions.months),
    )
    if not curves or not peaks:
        return None
    months = [float(month) for month in range(1, len(peaks) + 1)]
    series = [curve.series(months, peaks, "stairs") for curve in curves]
    notes = []
    for candidate in candidates:
        if month := next_server_month(candidate, assumptions):
            notes.append(f"{candidate.name} needs another server in month {month}.")
            y = [cost.monthly_cost(candidate, assumptions, assumptions.pay, peaks[month - 1])]
            series.append(
                Series(
                    name="Another server due",
                    owner=candidate.letter,
                    x=[float(month)],
                    y=y,
                    style="crosses",
                    labels=notes[-1:],
                    in_legend=False,
                )
            )
    notes = notes or ["No further server is due in this time."]
    y_max, cut_off = _top_of_the_chart(curves, peaks, assumptions)
    return Chart(
        title=f"Cost over time, with traffic growing {wording.growth(assumptions, False)}",
        x_label="Month",
        y_label=_money_axis(assumptions),
        series=series,
        y_max=y_max,
        note=wording.paragraph(*notes, cut_off, _api_note(curves, assumptions)),
    )


def cheaper_map(decision: Decision) -> Chart | None:
    """Charts which candidate is cheapest over a grid of peak traffic and latency limit.

    Returns None if a rival, a limit, the traffic or a price is missing, or one answer fills it.
    """
    assumptions = decision.question.assumptions
    if not (
        len(decision.assessments) > 1
        and assumptions.sla.limits
        and assumptions.peak
        and all(candidate.price for candidate in decision.assessments)
    ):
        return None
    binding = {
        limit
        for candidate in decision.assessments
        for limit in binding_limits(candidate.capacity, assumptions.sla.limits)
    }
    limit = next(
        (limit for limit in assumptions.sla.limits if limit in binding), assumptions.sla.limits[0]
    )
    limits = (limit.ms * np.geomspace(1 / 3, 3, MAP_CELLS)).tolist()
    peaks = (assumptions.peak * np.geomspace(1 / 10, 10, MAP_CELLS)).tolist()
    rows = cheaper_by_limit_and_traffic(decision.question, limit, limits, peaks)
    if len({cell for row in rows for cell in row}) < 2:
        return None
    candidates = decision.assessments
    keys = [*(candidate.letter for candidate in candidates), "same", None]
    legend: list[tuple[str, Owner | None]] = [
        (candidate.name, candidate.letter) for candidate in candidates
    ]
    nobody = "Neither" if len(candidates) == 2 else "None"
    legend += [("Same bill", "neutral"), (f"{nobody} known to pass", None)]
    unweighed = (
        "Accuracy is not weighed. " if any(candidate.score for candidate in candidates) else ""
    )
    return Chart(
        title="Which model is cheaper",
        x_label=_traffic_axis(assumptions),
        y_label=f"Limit on {limit.name} (ms)",
        grid=Grid(
            [in_traffic_unit(peak, assumptions) for peak in peaks],
            limits,
            [[keys.index(cell) for cell in row] for row in rows],
            legend,
            unit_name(assumptions),
        ),
        series=[
            Series(
                name="You are here",
                owner="neutral",
                x=[in_traffic_unit(assumptions.peak, assumptions)],
                y=[limit.ms],
                style="crosses",
            )
        ],
        log_x=True,
        log_y=True,
        note="By the budget figure, among the models known to pass at that limit. "
        f"{unweighed}".strip(),
    )
