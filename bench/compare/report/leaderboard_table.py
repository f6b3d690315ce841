"""Presents the leaderboard of stored runs as a headline, a table, a chart and JSON."""

from collections.abc import Sequence
from typing import Any

from bench import wording
from bench.compare import bill_wording, cost
from bench.compare.leaderboard import RankedRow, leading_group, trade_off, unpriced_gpus
from bench.compare.ranking_notes import leaderboard_caveats
from bench.compare.report import ranking_wording
from bench.compare.report.amounts import money
from bench.compare.report.decision_json import candidate_json
from bench.compare.report.price_sources import short_price_note
from bench.compare.request import RankBy
from bench.compare.requirements import LicenceNotPermissive
from bench.compare.users import in_traffic_unit, unit_name
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Series, Table
from bench.core.evidence import Estimated
from bench.core.money import SYMBOLS
from bench.core.note import texts

TIED = "tied"
FIGURE_NAMES = {"cost": "cost", "capacity": "capacity", "tokens": "tokens a second"}


def board_summary(entries: Sequence[RankedRow], by: RankBy) -> tuple[str, list[str]]:
    """Words the ranking's headline and its caveats."""
    return _headline(leading_group(entries), by), texts(leaderboard_caveats(entries, by))


def _headline(rows: Sequence[RankedRow], by: RankBy) -> str:
    passing = [row.assessment for row in rows if row.assessment.passes]
    if not passing:
        return "No set-up is known to meet this SLA."
    first, unpriced = f"{rows[0].name} on {rows[0].gpu}", unpriced_gpus(rows, by)
    if rows[0].rank and unpriced:
        return f"{first} leads those with a price, but {wording.listed(unpriced)} may cost less."
    if rows[0].rank:
        return ranking_wording.headline(first, rows)
    if all(map(ranking_wording.why_unqualified, passing)):
        return "No set-up that meets this SLA is known to meet your other requirements."
    if by == "cost" and not any(each.price for each in passing):
        return "No set-up that meets this SLA has a price yet."
    return f"No run gives the {FIGURE_NAMES[by]} to rank by."


def board_table(entries: Sequence[RankedRow], assumptions: Assumptions, by: RankBy) -> Table:
    """Tabulates the ranking, without the columns that no row fills."""
    only_claims = all(entry.is_claim for entry in entries)
    rows = [
        {"": ranking_wording.rank(entry, only_claims), **_cells(entry, assumptions, by)}
        for entry in entries
    ]
    headers = [
        header
        for header in (rows[0] if rows else ())
        if any(row[header] not in ("", wording.UNKNOWN) for row in rows)
    ]
    return Table(headers, [[row[header] for header in headers] for row in rows])


def _cells(entry: RankedRow, assumptions: Assumptions, by: RankBy) -> dict[str, str]:
    assessed, bill = entry.assessment, entry.assessment.bill
    if assumptions.peak:
        servers = bill_wording.servers(bill), bill_wording.servers_range(bill)
        monthly = (
            bill_wording.monthly(bill, assumptions),
            bill_wording.monthly_range(bill, assumptions),
        )
        costs = {
            "Servers": bill_wording.with_range(*servers),
            "A month": bill_wording.with_range(*monthly),
        }
    else:
        costs = {"1,000 requests": money(bill.per_1000_requests_full, assumptions)}
    shows_tokens = by == "tokens" or assessed.capacity.value is None
    figures = {"Tokens/s": wording.number(assessed.tokens_per_s) if shows_tokens else "", **costs}
    return {
        "Model": entry.name,
        "GPU": entry.gpu,
        "Capacity": ranking_wording.capacity(assessed),
        **(figures if assessed.passes else dict.fromkeys(figures, "")),
        "Based on": _source(entry),
        "Note": _note(entry, assumptions),
    }


def _note(entry: RankedRow, assumptions: Assumptions) -> str:
    assessed = entry.assessment
    if any(isinstance(each, LicenceNotPermissive) for each in assessed.ruled_out):
        return "restrictive licence"
    price = cost.price_in_use(assessed, assumptions)
    is_stated = _is_costed(entry) and price and price.origin == "stated"
    tied = f"may be {TIED}" if entry.is_tie_unsure else TIED
    notes = (tied if entry.tied else "", "at its source's price" if is_stated else "")
    return ranking_wording.why_unqualified(assessed) or ", ".join(filter(None, notes))


def _is_costed(entry: RankedRow) -> bool:
    """Tells whether a row qualifies and shows a cost. It may still have no sure place."""
    assessed, bill = entry.assessment, entry.assessment.bill
    has_a_cost = assessed.passes and (bill.monthly or (entry.is_lower_bound and bill.monthly_low))
    return bool(entry.rank or (has_a_cost and not ranking_wording.why_unqualified(assessed)))


def _source(entry: RankedRow) -> str:
    evidence = entry.assessment.evidence
    if isinstance(evidence, Estimated):
        return "estimate"
    return f"{'claim' if entry.is_claim else evidence.source}: {evidence.id}"


def board_footnote(entries: Sequence[RankedRow], assumptions: Assumptions) -> str:
    """Explains the table's marks, and says where its prices come from."""
    sentences = []
    if any(entry.tied for entry in entries):
        sentences.append(f"The gap between rows marked “{TIED}” is within the margin of error.")
    if len({entry.is_claim for entry in entries}) > 1:
        sentences.append("Published claims come last, and are ranked only against each other.")
    if any(entry.is_lower_bound for entry in entries):
        sentences.append(
            "Fleets were simulated only for the rows that could lead. Others show the least that "
            "they could need, and comparing them gives their bills."
        )
    sentences.append(
        short_price_note([x.assessment for x in entries if _is_costed(x)], assumptions)
    )
    return " ".join(sentences).strip()


def board_rows(entries: Sequence[RankedRow], assumptions: Assumptions) -> list[dict[str, Any]]:
    """Returns each entry's figures, as they appear in JSON."""
    return [
        candidate_json(entry.assessment, assumptions)
        | {
            "rank": entry.rank,
            "is_claim": entry.is_claim,
            "tied": entry.tied,
            "on_front": entry.on_pareto_front,
        }
        for entry in entries
    ]


def board_json(
    entries: Sequence[RankedRow], assumptions: Assumptions, by: RankBy
) -> dict[str, Any]:
    headline, caveats = board_summary(entries, by)
    return {
        "verdict": headline,
        "warnings": caveats,
        "candidates": board_rows(entries, assumptions),
    }


def pareto_chart(entries: Sequence[RankedRow], assumptions: Assumptions) -> Chart:
    """Charts capacity against monthly cost, with a line through the Pareto front."""
    series = []
    for name, on_front in (("Best value", True), ("Others", False)):
        points = sorted(
            (point, f"{entry.name} on {entry.gpu}, {entry.assessment.evidence.source}")
            for entry in leading_group(entries)
            if entry.on_pareto_front == on_front and (point := trade_off(entry.assessment))
        )
        if points:
            series.append(
                Series(
                    name=name,
                    owner="a" if on_front else "neutral",
                    x=[monthly for (monthly, _), _ in points],
                    y=[in_traffic_unit(rps, assumptions) for (_, rps), _ in points],
                    style="line" if on_front else "points",
                    labels=[label for _, label in points],
                )
            )
    least = sorted(
        (monthly, rps, f"{entry.name} on {entry.gpu}, {entry.assessment.evidence.source}")
        for entry in entries
        if entry.is_lower_bound
        and (monthly := entry.assessment.bill.monthly_low)
        and (rps := entry.assessment.capacity.value)
    )
    if least:
        series.append(
            Series(
                name="At least this cost",
                owner="b",
                x=[monthly for monthly, _, _ in least],
                y=[in_traffic_unit(rps, assumptions) for _, rps, _ in least],
                style="points",
                labels=[label for _, _, label in least],
            )
        )
    return Chart(
        title="Capacity against cost",
        x_label=f"Monthly cost at your traffic ({SYMBOLS[assumptions.currency]})",
        y_label=f"Capacity of one server ({unit_name(assumptions)})",
        series=series,
        note="The line joins the set-ups for which no other is both as cheap and as capable.",
    )
