"""Words the shortlist: how each model of the catalogue, at each precision, does on one GPU."""

from collections.abc import Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import bill_wording, capacity_wording
from bench.compare.assessment import Assessment
from bench.compare.leaderboard import RankedRow, leading_group
from bench.compare.ranking_notes import shortlist_caveats
from bench.compare.report import ranking_wording
from bench.core import catalogue, thinking
from bench.core.assumptions import Assumptions
from bench.core.evidence import is_bare_claim
from bench.core.note import texts
from bench.core.run import Run
from bench.core.setups import PRECISION, EngineSettings, Precision
from bench.memory.fit import Fit
from bench.predict.learning import NOTABLE_CORRECTION


class ShortlistRow(NamedTuple):
    """One model at one precision, with its memory fit and its best evidence on the GPU."""

    model: catalogue.Model
    precision: Precision
    fit: Fit | None
    settings: EngineSettings
    """What it is served with, its precision included."""
    assessment: Assessment | None = None
    """Its capacity and its bill. None if it has no evidence."""
    entry: RankedRow | None = None
    """Its row in the ranking, if it takes part."""
    why_unranked: str = ""
    """Why it is not ranked."""
    estimate: Run | None = None
    """Its whole curve, if its evidence is an estimate. The assessment keeps no steps."""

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
    def is_too_big(self) -> bool:
        return self.assessment is None and self.fit is not None and not self.fit.fits


class ShortlistLine(NamedTuple):
    """The texts that the `shortlisted` macro of parts.html shows for one row.

    The shares are of the memory that the engine may use. Each pair is a figure and its note.
    """

    rank: str
    name: str
    remark: str
    """That it is tied, or why it has no rank."""
    weights_share: float | None
    needed_share: float
    memory: str
    capacity: tuple[str, str]
    cost: tuple[str, str]


def summary(rows: Sequence[ShortlistRow], gpu: str) -> tuple[str, str, list[str]]:
    """Returns the shortlist's headline, the reason for it, and its caveats."""
    entries = leading_group([row.entry for row in rows if row.entry])
    ranked = [row for row in rows[: len(entries)] if row.entry and row.entry.rank]
    fitting = {row.model.key for row in rows if row.fit and row.fit.fits}
    sentences = []
    if any(row.fit for row in rows):
        models = len({row.model.key for row in rows})
        sentences.append(f"{len(fitting)} of {models} models fit the {gpu}.")
    if not ranked:
        return "No model is known to meet your requirements.", " ".join(sentences), []
    largest = max(ranked, key=lambda row: row.model.parameters)
    if largest is not ranked[0]:
        sentences.append(f"The largest that meets your requirements is {largest.name_in_a_list}.")
    headline = ranking_wording.headline(ranked[0].name_in_a_list, entries)
    return headline, " ".join(sentences), texts(shortlist_caveats(entries))


def lines(rows: Sequence[ShortlistRow], assumptions: Assumptions) -> list[ShortlistLine]:
    """Words each row for display, in the order given."""
    only_claims = all(row.entry.is_claim for row in rows if row.entry)
    return [_line(row, only_claims, assumptions) for row in rows]


def _line(row: ShortlistRow, only_claims: bool, assumptions: Assumptions) -> ShortlistLine:
    fit, memory = row.fit, "memory unknown"
    if fit:
        memory = f"{fit.needed_gib:.1f} of {fit.allowed_gib:.1f} GiB"
    if fit and fit.fits:
        memory += f"; {wording.count(fit.sequences, 'request')} at once"
    return ShortlistLine(
        rank=ranking_wording.rank(row.entry, only_claims) if row.entry else wording.NOT_APPLICABLE,
        name=row.name,
        remark=_remark(row),
        weights_share=min(1, fit.weights_gib / fit.allowed_gib) if fit else None,
        needed_share=min(1, fit.needed_gib / fit.allowed_gib) if fit else 0,
        memory=memory,
        capacity=_capacity_cell(row),
        cost=_cost_cell(row.assessment, assumptions) if row.assessment else ("", ""),
    )


def _remark(row: ShortlistRow) -> str:
    if row.assessment is None:
        return ""
    if row.entry and row.entry.tied and row.entry.rank != 1:
        return "Too close to call with the first"
    return row.why_unranked or ranking_wording.why_unqualified(row.assessment)


def _capacity_cell(row: ShortlistRow) -> tuple[str, str]:
    """Returns the row's capacity in words, and a note on where it comes from."""
    assessed = row.assessment
    if assessed is None or assessed.run is None:
        return "does not fit" if row.is_too_big else "no figures", row.why_unranked
    run, figure = assessed.run, ranking_wording.capacity(assessed)
    source = "estimated" if assessed.is_estimate else wording.source(run)
    if is_bare_claim(run):
        source = "a published claim"
    correction = run.prediction.correction if run.prediction else None
    if correction and abs(correction - 1) >= NOTABLE_CORRECTION:
        source += f", {wording.slower_or_faster(correction)} to match this card's benchmarks"
    if thinking_trait := thinking.trait(run):
        source += f", with {thinking_trait}"
    if assessed.bottleneck:
        source += f"; limited by {capacity_wording.BOTTLENECKS[assessed.bottleneck]}"
    return figure, source


def _cost_cell(assessed: Assessment, assumptions: Assumptions) -> tuple[str, str]:
    """Returns the monthly cost in words, and a note on its range and its servers."""
    bill = assessed.bill
    if not (bill.servers or bill.servers_low):
        return "", ""
    if not (bill.monthly or bill.monthly_low):
        return bill_wording.fleet(bill), "needs a price"
    notes = (bill_wording.monthly_range(bill, assumptions), bill_wording.fleet(bill))
    return f"{bill_wording.monthly(bill, assumptions)} a month", "; ".join(filter(None, notes))
