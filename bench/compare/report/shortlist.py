"""The catalogue on one card, as a sentence and a row for each model and precision."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.caveats import shortlist_caveats
from bench.compare.leaderboard import RankedRow
from bench.compare.plausibility import is_outside_estimate
from bench.compare.report.amounts import money
from bench.core import catalogue, thinking
from bench.core.assumptions import Assumptions
from bench.core.note import texts
from bench.core.setups import PRECISION, EngineSettings, Precision
from bench.memory.fit import Fit
from bench.stats.capacity import Capacity


class Row(NamedTuple):
    model: catalogue.Model
    precision: Precision
    fit: Fit | None
    standing: Assessment | None = None
    entry: RankedRow | None = None
    estimate: Capacity | None = None
    """Sizeup's own, beside a claim."""
    remark: str = ""
    """Why it is not ranked."""

    @property
    def key(self) -> str:
        return f"{self.model.key}:{self.precision}"

    @property
    def name(self) -> str:
        return f"{self.model.name}, {PRECISION.trait(EngineSettings(precision=self.precision))}"

    @property
    def doubted(self) -> bool:
        claimed = self.standing and self.standing.capacity.value
        return self.estimate is not None and is_outside_estimate(claimed or None, self.estimate)

    @property
    def is_too_big(self) -> bool:
        return self.standing is None and self.fit is not None and not self.fit.fits

    @property
    def passes(self) -> bool:
        return bool(self.entry and self.entry.assessment.passes)


class Line(NamedTuple):
    """Each pair is a figure and its note."""

    rank: str
    name: str
    weights_share: float | None
    needed_share: float
    memory: str
    capacity: tuple[str, str]
    cost: tuple[str, str]


def summary(rows: Sequence[Row], gpu: str, given: Assumptions) -> tuple[str, str, list[str]]:
    """A headline, its reason and the caveats."""
    passing = [row for row in rows if row.passes]
    fitting = {row.model.key for row in rows if row.fit and row.fit.fits}
    fit = f"{len(fitting)} of {len({row.model.key for row in rows})} models fit the {gpu}."
    fit = fit if any(row.fit for row in rows) else ""
    if not passing:
        return "Nothing here is known to meet this SLA.", f"{fit} Loosen it, or benchmark some.", []
    tied = [row for row in passing if row.entry and row.entry.tied]
    first = f"{passing[0].name} ranks first{', on a claim' * passing[0].doubted}"
    if tied:
        first = f"The top {len(tied)} are too close to call"
    largest = max(passing, key=lambda row: row.model.parameters)
    also = f" The largest that meets the SLA is {largest.name}." * (largest is not passing[0])
    if passing[0].doubted:
        also += f" By Sizeup's own figures, {max(passing, key=_own_rps).name} serves the most."
    sides = [row.entry.assessment for row in passing if row.entry]
    caveats = shortlist_caveats(sides, any(row.doubted for row in passing), given)
    return f"{first}.", f"{fit}{also}".strip(), texts(caveats)


def _own_rps(row: Row) -> float:
    found = row.estimate if row.doubted else row.standing and row.standing.capacity
    return found.value if found and found.value else -math.inf


def lines(rows: Sequence[Row], given: Assumptions) -> list[Line]:
    return [_line(row, place, given) for place, row in enumerate(rows, 1)]


def _line(row: Row, place: int, given: Assumptions) -> Line:
    rank = "–" if not row.passes else "=1" if row.entry and row.entry.tied else str(place)
    if row.fit is None:
        return Line(rank, row.name, None, 0, "memory unknown", _capacity(row), _cost(row, given))
    fit, room = row.fit, row.fit.allowed_gib
    memory = f"{fit.needed_gib:.1f} of {room:.1f} GiB"
    memory += f"; {wording.count(fit.sequences, 'request')} at once" if fit.fits else ""
    shares = (min(1, gib / room) for gib in (fit.weights_gib, fit.needed_gib))
    return Line(
        rank, row.name, next(shares), next(shares), memory, _capacity(row), _cost(row, given)
    )


def _capacity(row: Row) -> tuple[str, str]:
    side = row.standing
    if side is None or side.run is None:
        return "does not fit" if row.is_too_big else "no evidence", row.remark
    if row.remark:
        return "not ranked", row.remark
    run, figure = side.run, wording.capacity_figure(side.capacity)
    is_predicted = run.source == "predicted"
    if side.passes is False:
        figure = "predicted to miss" if is_predicted else "misses the SLA"
    elif is_predicted and side.capacity.kind == "unknown":
        figure = "may miss the SLA at any load"
    source = "vendor's claim" if run.claims.by_vendor else wording.source(run)
    if is_predicted:
        source = wording.origin(run)
    if thinking.is_uncounted(run):
        source += ", with thinking off"
    if row.estimate:
        source += f"; Sizeup estimates {wording.estimated_capacity(row.estimate)}"
    return figure, source


def _cost(row: Row, given: Assumptions) -> tuple[str, str]:
    if row.entry is None or row.entry.assessment.bill.servers is None:
        return "", ""
    bill, price = row.entry.assessment.bill, cost.price_in_use(row.entry.assessment, given)
    servers = wording.count(row.entry.assessment.bill.servers, "server")
    if bill.monthly is None or price is None:
        return servers, "needs a price"
    basis = "" if price.origin == "yours" else f"; {price.basis()}"
    return f"{money(bill.monthly, given)} a month", servers + basis
