"""Presents the leaderboard of stored runs as a headline, a table, a chart and JSON."""

from collections.abc import Sequence
from typing import Any

from bench import wording
from bench.compare import cost
from bench.compare.leaderboard import RankedRow, has_a_leader, trade_off, unpriced_gpus
from bench.compare.ranking_notes import leaderboard_caveats
from bench.compare.report.amounts import money
from bench.compare.report.decision_json import candidate_json
from bench.compare.report.price_sources import price_note
from bench.compare.request import RankBy
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Series, Table
from bench.core.money import SYMBOLS
from bench.core.note import texts

MAX_TIES_NAMED = 3


def board_summary(entries: Sequence[RankedRow], by: RankBy) -> tuple[str, list[str]]:
    """Words the ranking's headline and its caveats."""
    return _headline(entries, by), texts(leaderboard_caveats(entries, by))


def _headline(entries: Sequence[RankedRow], by: RankBy) -> str:
    passing = [entry for entry in entries if entry.assessment.passes]
    if not passing:
        return "Nothing here is known to meet this SLA."
    unpriced = unpriced_gpus(entries, by)
    if not has_a_leader(entries, by):
        return "Nothing here has a price yet." if unpriced else "No run gives that figure yet."
    if tied := [f"{entry.name} on {entry.gpu}" for entry in entries if entry.tied]:
        return f"No clear first among {wording.listed_up_to(tied, MAX_TIES_NAMED)}."
    first = f"{passing[0].name} on {passing[0].gpu}"
    if unpriced:
        return f"{first} leads those with a price, but {wording.listed(unpriced)} may cost less."
    return f"{first} ranks first."


def board_table(
    entries: Sequence[RankedRow], assumptions: Assumptions, by: RankBy | None = None
) -> Table:
    """Tabulates the ranking. "=1" marks a tie for first, and ◆ the Pareto front."""
    rows = []
    for place, entry in enumerate(entries, 1):
        candidate, price = entry.assessment, cost.price_in_use(entry.assessment, assumptions)
        capacity = wording.capacity_figure(candidate.capacity)
        source = "vendor's claim" if candidate.claims.by_vendor else candidate.evidence.source
        if entry.tied:
            rank = "=1"
        elif candidate.passes and (by != "cost" or candidate.price):
            rank = str(place)
        else:
            rank = "–"
        stated = " (a source's price)" if price and price.origin == "stated" else ""
        monthly = money(candidate.bill.monthly, assumptions)
        rows.append(
            [
                rank,
                f"{entry.name} ◆" if entry.on_pareto_front else entry.name,
                entry.gpu,
                "misses the SLA" if candidate.passes is False else capacity,
                wording.number(candidate.tokens_per_s if candidate.passes else None),
                wording.number(candidate.bill.servers),
                monthly + stated if candidate.bill.monthly else monthly,
                f"{source}: {candidate.evidence.id}",
            ]
        )
    return Table(["", "Model", "GPU", "Capacity", "Tokens/s", "Servers", "A month", "Source"], rows)


def board_rows(entries: Sequence[RankedRow], assumptions: Assumptions) -> list[dict[str, Any]]:
    """Returns each entry's figures, as they appear in JSON."""
    return [
        candidate_json(entry.assessment, assumptions)
        | {"tied": entry.tied, "on_front": entry.on_pareto_front}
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
    for name, on_front in (("Pareto front", True), ("Others", False)):
        points = sorted(
            (point, f"{entry.name} on {entry.gpu}, {entry.assessment.evidence.source}")
            for entry in entries
            if entry.on_pareto_front == on_front and (point := trade_off(entry.assessment))
        )
        if points:
            series.append(
                Series(
                    name=name,
                    owner="a" if on_front else "neutral",
                    x=[monthly for (monthly, _), _ in points],
                    y=[capacity for (_, capacity), _ in points],
                    style="line" if on_front else "points",
                    labels=[label for _, label in points],
                )
            )
    return Chart(
        title="Capacity against cost",
        x_label=f"Monthly cost at your traffic ({SYMBOLS[assumptions.currency]})",
        y_label="Capacity of one server (req/s)",
        series=series,
        note="On the front (◆ in the table), nothing else is both as cheap and as capable. "
        f"{price_note([entry.assessment for entry in entries], assumptions)}".strip(),
    )
