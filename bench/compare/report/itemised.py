"""Tabulates what a month of self-hosting is made of, with its cash and write-off apart."""

from collections.abc import Callable, Sequence

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, CostItems
from bench.compare.report.amounts import money
from bench.core.assumptions import Assumptions
from bench.core.document import Section, Table

TITLE = "What a month is made of"
NO_STAFF = "Staff time is counted as zero until you give its cost."


def items_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section | None:
    """Itemises the month of each candidate that has one. It is None if none does."""
    bills = {each.name: cost.bill(each, assumptions, assumptions.pay) for each in candidates}
    known = {name: bill.items for name, bill in bills.items() if bill.items}
    if not known:
        return None
    rows = [
        [label, *(money(round(amount(items), 2), assumptions) for items in known.values())]
        for label, amount in _rows(assumptions).items()
    ]
    notes = ["" if assumptions.staff_cost else NO_STAFF]
    if assumptions.pay != "own":
        notes.append("The rent includes the host and the electricity.")
    else:
        purchases = (money(bills[name].upfront, assumptions) for name in known)
        rows.insert(0, ["Cash up front, once", *purchases])
        notes += _notes_on_owning([x for x in candidates if x.name in known], assumptions)
    return Section(title=TITLE, table=Table(["", *known], rows), footnote=wording.paragraph(*notes))


def _rows(assumptions: Assumptions) -> dict[str, Callable[[CostItems], float]]:
    spares = wording.count(assumptions.spares, "spare") if assumptions.spares else "spares (none)"
    if assumptions.pay != "own":
        return {
            "Rent of the working servers": lambda items: items.servers,
            f"Rent of {spares}": lambda items: items.spares,
            "Staff time": lambda items: items.staff,
            "Total": lambda items: items.total,
        }
    return {
        "Electricity at your traffic": lambda items: items.electricity,
        f"Space, cooling and upkeep ({assumptions.overhead_pct:g}%)": lambda items: items.overhead,
        "Staff time": lambda items: items.staff,
        "Cash each month": lambda items: items.cash,
        "Write-off of the working servers": lambda items: items.servers,
        f"Write-off of {spares}": lambda items: items.spares,
        "Write-off of their hosts": lambda items: items.hosts,
        "Total, with the write-off": lambda items: items.total,
    }


def _notes_on_owning(owned: Sequence[Assessment], assumptions: Assumptions) -> list[str]:
    notes = []
    if any(each.replicas for each in owned):
        notes.append("The servers that you already own are paid for, so they have no write-off.")
    if any(cost.bill(each, assumptions, "own").upfront for each in owned):
        if not assumptions.host_price:
            notes.append("The purchase price is taken to include the machine that holds the cards.")
        notes.append(f"The purchase is written off over {assumptions.write_off_months} months.")
    return notes
