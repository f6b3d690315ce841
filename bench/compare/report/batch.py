"""Reports how long a batch of requests takes, whether it meets its deadline, and its cost."""

from collections.abc import Callable, Sequence

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.cost import OVERNIGHT_HOURS, Batch
from bench.compare.report.amounts import money
from bench.core.assumptions import Assumptions, PaymentMethod
from bench.core.document import Figure, Section, Table

COST_LABELS: dict[PaymentMethod, str] = {
    "monthly": "Rent for whole months",
    "hourly": "Rent for whole hours",
    "own": "Cost of those hours on your own servers",
}
CellText = Callable[[Batch], str]


def batch_sentence(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Sums up the batch for the candidate that needs the fewest server hours.

    It is empty if the assumptions have no batch.
    """
    if not assumptions.batch_requests:
        return ""
    known = [
        (candidate, batch)
        for candidate in candidates
        if (batch := cost.batch(candidate, assumptions))
    ]
    if not known:
        return "The batch's time is unknown without a server's throughput."
    candidate, batch = min(known, key=lambda pair: pair[1].hours_on_one_server)
    hours, deadline = (
        f"{hours_text(batch, assumptions)} h",
        f"the {assumptions.deadline_hours:,g} h deadline",
    )
    servers, price = (
        wording.count(batch.servers, "server"),
        _cost_phrase(batch, assumptions),
    )
    if not assumptions.batch_servers:
        answer = f"needs {servers} for {deadline}: the batch takes {hours}, {price}"
    elif batch.meets_deadline:
        answer = f"makes {deadline}: the batch takes {hours} on {servers}, {price}"
    else:
        answer = f"misses {deadline}: the batch takes {hours} on {servers}, {price}"
    if not batch.meets_deadline:
        return f"{candidate.name} {answer}. It needs {batch.servers_for_deadline:,} servers."
    if assumptions.pay == "monthly" and cost_to_pay(batch, assumptions)[1]:
        monthly = cost_text(batch.cost, assumptions)
        return f"{candidate.name} {answer}. Rented by the month, it is {monthly}."
    return f"{candidate.name} {answer}."


def batch_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section | None:
    """Tabulates each candidate's time and cost for the batch, or returns None if there is none.

    The summary sentence is the section's title, since every format shows that first.
    """
    if not assumptions.batch_requests:
        return None
    batches = [cost.batch(candidate, assumptions) for candidate in candidates]
    cells = _time_cells(assumptions)
    cells[COST_LABELS[assumptions.pay]] = lambda batch: cost_text(batch.cost, assumptions)
    if assumptions.pay == "monthly" and any(batch and batch.cost_by_the_hour for batch in batches):
        cells[COST_LABELS["hourly"]] = lambda batch: cost_text(batch.cost_by_the_hour, assumptions)
    if not any(batch and batch.cost for batch in batches):
        del cells[COST_LABELS[assumptions.pay]]
    rows = [
        [
            label,
            *(cell(batch) if batch else wording.UNKNOWN for batch in batches),
        ]
        for label, cell in cells.items()
    ]
    footnote = (
        f"The batch has {assumptions.batch_requests:,.0f} requests. Each server runs as fast as "
        "it can, with no latency limit. The time to start it is not counted."
    )
    if sum(batch is not None for batch in batches) > 1:
        footnote += " The heading describes the fastest model."
    return Section(
        title=batch_sentence(candidates, assumptions),
        table=Table(["", *(each.name for each in candidates)], rows) if any(batches) else None,
        footnote=footnote,
    )


def _time_cells(assumptions: Assumptions) -> dict[str, CellText]:
    """Returns the label of each row about time, with the function that words its cells.

    "Meets the deadline" is shown only if the user gave the number of servers. Otherwise that number
    is worked out from the deadline, and always meets it.
    """
    deadline = f"deadline ({assumptions.deadline_hours:,g} h)"
    overnight = f"overnight ({OVERNIGHT_HOURS} h)"
    cells: dict[str, CellText] = {
        "Hours on one server": lambda batch: wording.number(batch.hours_on_one_server)
    }
    if assumptions.batch_servers:
        if assumptions.batch_servers > 1:
            cells[f"Hours on {assumptions.batch_servers:,} servers"] = lambda batch: hours_text(
                batch, assumptions
            )
        cells[f"Meets the {deadline}"] = lambda batch: _yes_or_servers_needed(
            batch.servers, batch.servers_for_deadline
        )
        cells[f"Fits {overnight}"] = lambda batch: _yes_or_servers_needed(
            batch.servers, batch.servers_for_overnight
        )
        return cells
    if assumptions.deadline_hours != OVERNIGHT_HOURS:
        cells[f"Servers for {overnight}"] = lambda batch: f"{batch.servers_for_overnight:,}"
    cells[f"Servers for the {deadline}"] = lambda batch: f"{batch.servers:,}"
    cells["Hours on those"] = lambda batch: hours_text(batch, assumptions)
    return cells


def _yes_or_servers_needed(servers: int, needed: int) -> str:
    return "yes" if servers >= needed else f"no; {needed:,} servers would"


def hours_text(batch: Batch, assumptions: Assumptions) -> str:
    """Formats the batch's hours, with more digits if a near miss would read as the deadline."""
    text = wording.number(batch.hours)
    looks_met = not batch.meets_deadline and text == wording.number(assumptions.deadline_hours)
    return wording.number(batch.hours, 6) if looks_met else text


def cost_text(amount: float | None, assumptions: Assumptions) -> str:
    if not amount:
        return money(amount, assumptions)
    # Rounded to a hundredth of a penny, or float error would print £27 as £27.00.
    return money(round(amount, 4) or amount, assumptions)


def cost_to_pay(batch: Batch, assumptions: Assumptions) -> tuple[float | None, bool]:
    """Returns the batch's cost, and whether that is a rent by the hour.

    Nobody rents for a month to run for a night, if the server can be had by the hour.
    """
    hourly = batch.cost_by_the_hour
    if assumptions.pay == "monthly" and hourly is not None and hourly < (batch.cost or 0):
        return hourly, True
    return batch.cost, assumptions.pay == "hourly"


def batch_figures(batch: Batch, assumptions: Assumptions) -> list[Figure]:
    """Returns a card's figures, for a question that has a batch and no traffic."""
    return [
        Figure("Servers for the batch", f"{batch.servers:,}"),
        Figure("Hours", hours_text(batch, assumptions)),
        Figure("The batch's cost", cost_text(cost_to_pay(batch, assumptions)[0], assumptions)),
    ]


def _cost_phrase(batch: Batch, assumptions: Assumptions) -> str:
    """Returns a phrase such as "at £27 rented by the hour"."""
    if batch.cost is None:
        return "at an unknown cost"
    basis = {
        "monthly": f"rented for {wording.count(cost.months_rented(batch.hours), 'month')}",
        "hourly": "rented by the hour",
        "own": "for those hours on your own servers",
    }
    amount, is_by_the_hour = cost_to_pay(batch, assumptions)
    way = "hourly" if is_by_the_hour else assumptions.pay
    return f"at {cost_text(amount, assumptions)} {basis[way]}"
