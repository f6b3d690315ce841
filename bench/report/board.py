"""The leaderboard as a table and a chart."""

from collections.abc import Sequence
from typing import Any

from bench import wording
from bench.assumptions import Assumptions
from bench.decide import cost
from bench.decide.leaderboard import Entry, Ranking, trade_off
from bench.money import SYMBOLS
from bench.report.amounts import marked, money, placeholder_note
from bench.report.decision_json import candidate_json
from bench.report.document import Chart, Series, Table

TIED_NAMED = 3


def board_summary(entries: Sequence[Entry], by: Ranking) -> tuple[str, list[str]]:
    """A headline, and what must be said beside it."""
    passing = [entry for entry in entries if entry.side.passes]
    if not passing:
        return "Nothing here is known to meet this SLA.", ["Loosen it, or pick another workload."]
    caveats = []
    unpriced = sorted({e.gpu for e in passing if not e.side.price}) if by == "cost" else []
    if unpriced:
        caveats.append(f"Without a price, {wording.listed(unpriced)} cannot be ranked by cost.")
    if any(entry.side.run.source != "measured" or entry.side.run.built_in for entry in passing):
        caveats.append("Some figures are other people's. Measure the leaders before budgeting.")
    lengths = [tokens for e in passing if (tokens := e.side.candidate.output_tokens)]
    if lengths and max(lengths) >= 1.25 * min(lengths):
        caveats.append(
            f"Answers averaged {min(lengths):,.0f} to {max(lengths):,.0f} tokens, by model. "
            "Shorter answers look faster."
        )
    first, tied = passing[0], [f"{e.name} on {e.gpu}" for e in entries if e.tied]
    figures = {"cost": first.side.price, "capacity": first.side.candidate.capacity.value}
    if not figures.get(by, first.side.tokens_per_s):
        lacking = "Nothing here has a price yet." if unpriced else "No run gives that figure yet."
        return lacking, caveats
    if not tied and unpriced:
        others = f"{wording.listed(unpriced)} may cost less"
        return f"{first.name} on {first.gpu} leads those with a price, but {others}.", caveats
    if not tied:
        return f"{first.name} on {first.gpu} ranks first.", caveats
    more = [f"{len(tied) - TIED_NAMED:,} more"] if len(tied) > TIED_NAMED else []
    caveats.insert(
        0, "Those marked = cannot be told apart. Comparing them says what would settle it."
    )
    return f"No clear first among {wording.listed([*tied[:TIED_NAMED], *more])}.", caveats


def board_table(entries: Sequence[Entry], given: Assumptions, by: Ranking | None = None) -> Table:
    rows = []
    for place, entry in enumerate(entries, 1):
        side, price = entry.side, cost.price_in_use(entry.side.candidate, given)
        capacity = wording.capacity_figure(side.candidate.capacity)
        source = "vendor's claim" if side.run.claims.by_vendor else side.run.source
        has_place = side.passes and (by != "cost" or side.price)
        stated = " (a source's price)" if price and price.origin == "stated" else ""
        monthly = money(side.bill.monthly, given)
        rows.append(
            [
                "=1" if entry.tied else str(place) if has_place else "–",
                entry.name + " ◆" * entry.on_front,
                entry.gpu,
                "misses the SLA" if side.passes is False else capacity,
                wording.number(side.tokens_per_s if side.passes else None),
                wording.number(side.bill.servers),
                marked(monthly, price) + stated if side.bill.monthly else monthly,
                f"{source}: {side.run.id}",
            ]
        )
    return Table(["", "Model", "GPU", "Capacity", "Tokens/s", "Servers", "A month", "Source"], rows)


def board_rows(entries: Sequence[Entry], given: Assumptions) -> list[dict[str, Any]]:
    return [
        candidate_json(entry.side, given) | {"tied": entry.tied, "on_front": entry.on_front}
        for entry in entries
    ]


def board_json(entries: Sequence[Entry], given: Assumptions, by: Ranking) -> dict[str, Any]:
    headline, caveats = board_summary(entries, by)
    return {"verdict": headline, "warnings": caveats, "candidates": board_rows(entries, given)}


def pareto_chart(entries: Sequence[Entry], given: Assumptions) -> Chart:
    series = []
    for name, on_front in (("Pareto front", True), ("Others", False)):
        points = sorted(
            (point, f"{entry.name} on {entry.gpu}, {entry.side.run.source}")
            for entry in entries
            if entry.on_front == on_front and (point := trade_off(entry.side))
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
        x_label=f"Monthly cost at your traffic ({SYMBOLS[given.currency]})",
        y_label="Capacity of one server (req/s)",
        series=series,
        note="On the front (◆ in the table), nothing else is both as cheap and as capable. "
        f"{placeholder_note([entry.side.candidate for entry in entries], given)}".strip(),
    )
