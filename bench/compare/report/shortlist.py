"""Words the shortlist: how each model of the catalogue, at each precision, does on one GPU."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.leaderboard import RankedRow
from bench.compare.plausibility import is_outside_estimate
from bench.compare.ranking_notes import shortlist_caveats
from bench.compare.report.amounts import money
from bench.core import catalogue, thinking
from bench.core.assumptions import Assumptions
from bench.core.note import texts
from bench.core.setups import PRECISION, EngineSettings, Precision
from bench.memory.fit import Fit
from bench.stats.capacity import Capacity


class ShortlistRow(NamedTuple):
    """One model at one precision, with its memory fit and its best evidence on the GPU."""

    model: catalogue.Model
    precision: Precision
    fit: Fit | None
    assessment: Assessment | None = None
    """How its evidence does against the SLA, before any price. None if it has no evidence."""
    entry: RankedRow | None = None
    """Its priced place in the ranking, if it is ranked."""
    estimate: Capacity | None = None
    """Sizeup's own estimate, where the evidence is someone else's claim."""
    why_unranked: str = ""
    """Why it is not ranked."""

    @property
    def key(self) -> str:
        return f"{self.model.key}:{self.precision}"

    @property
    def name(self) -> str:
        return f"{self.model.name}, {self._precision_label}"

    @property
    def name_in_a_list(self) -> str:
        """The name without its comma, which would read as a separator."""
        return f"{self.model.name} {self._precision_label}"

    @property
    def _precision_label(self) -> str | None:
        return PRECISION.trait(EngineSettings(precision=self.precision))

    @property
    def doubted(self) -> bool:
        """Whether its claimed capacity lies outside Sizeup's own estimate."""
        claimed = self.assessment and self.assessment.capacity.value
        return self.estimate is not None and is_outside_estimate(claimed or None, self.estimate)

    @property
    def is_too_big(self) -> bool:
        return self.assessment is None and self.fit is not None and not self.fit.fits

    @property
    def passes(self) -> bool:
        return bool(self.entry and self.entry.assessment.passes)


class ShortlistLine(NamedTuple):
    """The texts that the `shortlisted` macro of parts.html shows for one row.

    The shares are of the memory that the engine may use. Each pair is a figure and its note.
    """

    rank: str
    name: str
    weights_share: float | None
    needed_share: float
    memory: str
    capacity: tuple[str, str]
    cost: tuple[str, str]


def summary(
    rows: Sequence[ShortlistRow], gpu: str, assumptions: Assumptions
) -> tuple[str, str, list[str]]:
    """Returns the shortlist's headline, the reason for it, and its caveats."""
    passing = [row for row in rows if row.passes]
    fitting = {row.model.key for row in rows if row.fit and row.fit.fits}
    fit = ""
    if any(row.fit for row in rows):
        fit = f"{len(fitting)} of {len({row.model.key for row in rows})} models fit the {gpu}."
    if not passing:
        return "Nothing here is known to meet this SLA.", f"{fit} Loosen it, or benchmark some.", []
    tied = [row for row in passing if row.entry and row.entry.tied]
    leader = passing[0]
    if tied:
        headline = f"The top {len(tied)} are too close to call."
    elif leader.doubted:
        headline = f"{leader.name} ranks first, on a claim."
    else:
        headline = f"{leader.name} ranks first."
    reason = fit
    largest = max(passing, key=lambda row: row.model.parameters)
    if largest is not leader:
        reason += f" The largest that meets the SLA is {largest.name}."
    if leader.doubted:
        fastest = max(passing, key=_trusted_rps)
        reason += f" By Sizeup's own figures, {fastest.name} serves the most."
    candidates = [row.entry.assessment for row in passing if row.entry]
    caveats = shortlist_caveats(candidates, any(row.doubted for row in passing), assumptions)
    return headline, reason.strip(), texts(caveats)


def _trusted_rps(row: ShortlistRow) -> float:
    """Returns a row's capacity, with Sizeup's estimate in place of a doubted claim."""
    capacity = row.estimate if row.doubted else row.assessment and row.assessment.capacity
    return capacity.value if capacity and capacity.value else -math.inf


def lines(rows: Sequence[ShortlistRow], assumptions: Assumptions) -> list[ShortlistLine]:
    """Words each row for display, in the order given."""
    return [_line(row, place, assumptions) for place, row in enumerate(rows, 1)]


def _line(row: ShortlistRow, place: int, assumptions: Assumptions) -> ShortlistLine:
    if not row.passes:
        rank = "–"
    elif row.entry and row.entry.tied:
        rank = "=1"
    else:
        rank = str(place)
    capacity_cell, cost_cell = _capacity_cell(row), _cost_cell(row, assumptions)
    fit = row.fit
    if fit is None:
        return ShortlistLine(rank, row.name, None, 0, "memory unknown", capacity_cell, cost_cell)
    memory = f"{fit.needed_gib:.1f} of {fit.allowed_gib:.1f} GiB"
    if fit.fits:
        memory += f"; {wording.count(fit.sequences, 'request')} at once"
    weights_share = min(1, fit.weights_gib / fit.allowed_gib)
    needed_share = min(1, fit.needed_gib / fit.allowed_gib)
    return ShortlistLine(
        rank, row.name, weights_share, needed_share, memory, capacity_cell, cost_cell
    )


def _capacity_cell(row: ShortlistRow) -> tuple[str, str]:
    """Returns the row's capacity in words, and a note on where it comes from."""
    candidate = row.assessment
    if candidate is None or candidate.run is None:
        return "does not fit" if row.is_too_big else "no evidence", row.why_unranked
    if row.why_unranked:
        return "not ranked", row.why_unranked
    run, figure = candidate.run, wording.capacity_figure(candidate.capacity)
    is_predicted = run.source == "predicted"
    if candidate.passes is False:
        figure = "predicted to miss" if is_predicted else "misses the SLA"
    elif is_predicted and candidate.capacity.kind == "unknown":
        figure = "may miss the SLA at any load"
    source = "vendor's claim" if run.claims.by_vendor else wording.source(run)
    if is_predicted:
        source = wording.origin(run)
    if thinking_trait := thinking.trait(run):
        source += f", with {thinking_trait}"
    if row.estimate:
        source += f"; Sizeup estimates {wording.estimated_capacity(row.estimate)}"
    return figure, source


def _cost_cell(row: ShortlistRow, assumptions: Assumptions) -> tuple[str, str]:
    """Returns the row's monthly cost in words, and a note on its servers and price."""
    if row.entry is None or row.entry.assessment.bill.servers is None:
        return "", ""
    bill, price = row.entry.assessment.bill, cost.price_in_use(row.entry.assessment, assumptions)
    servers = wording.count(row.entry.assessment.bill.servers, "server")
    if bill.monthly is None or price is None:
        return servers, "needs a price"
    basis = "" if price.origin == "yours" else f"; {price.basis()}"
    return f"{money(bill.monthly, assumptions)} a month", servers + basis
