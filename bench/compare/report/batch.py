"""A batch of requests with a deadline: the answer, and each candidate's figures."""

from collections.abc import Callable, Sequence

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.cost import OVERNIGHT_HOURS, Batch
from bench.compare.report.amounts import marked, money
from bench.core.assumptions import Assumptions, Way
from bench.core.document import Section, Table

COSTS: dict[Way, str] = {
    "monthly": "Rent for whole months",
    "hourly": "Rent for whole hours",
    "own": "Owned: the share of the hours used",
}
Cell = Callable[[Assessment, Batch], str]


def batch_sentence(sides: Sequence[Assessment], given: Assumptions) -> str:
    """About the candidate that takes the fewest server hours. Empty with no batch."""
    if not given.batch_requests:
        return ""
    known = [(side, batch) for side in sides if (batch := cost.batch(side, given))]
    if not known:
        return "The batch's time is unknown without a server's throughput."
    side, batch = min(known, key=lambda pair: pair[1].hours_on_one_server)
    hours, deadline = f"{_hours(batch, given)} h", f"the {given.deadline_hours:,g} h deadline"
    servers, price = wording.count(batch.servers, "server"), _price(side, batch, given)
    if not given.batch_servers:
        answer = f"needs {servers} for {deadline}: the batch takes {hours}, {price}"
    elif batch.meets_deadline:
        answer = f"makes {deadline}: the batch takes {hours} on {servers}, {price}"
    else:
        answer = f"misses {deadline}: the batch takes {hours} on {servers}, {price}"
    if not batch.meets_deadline:
        return f"{side.name} {answer}. It needs {batch.servers_for_deadline:,} servers."
    if given.pay == "monthly" and batch.cost_by_the_hour is not None:
        hourly = _amount(batch.cost_by_the_hour, side, given, "hourly")
        return f"{side.name} {answer}. By the hour it is {hourly}."
    return f"{side.name} {answer}."


def batch_section(sides: Sequence[Assessment], given: Assumptions) -> Section | None:
    """The answer is its title, which every rendering puts first."""
    if not given.batch_requests:
        return None
    batches = [(side, cost.batch(side, given)) for side in sides]
    cells = _time_cells(given)
    cells[COSTS[given.pay]] = lambda side, x: _amount(x.cost, side, given, given.pay)
    if given.pay == "monthly" and any(x and x.cost_by_the_hour for _, x in batches):
        cells[COSTS["hourly"]] = lambda side, x: _amount(x.cost_by_the_hour, side, given, "hourly")
    rows = [
        [label, *(show(side, batch) if batch else wording.UNKNOWN for side, batch in batches)]
        for label, show in cells.items()
    ]
    several = sum(batch is not None for _, batch in batches) > 1
    return Section(
        title=batch_sentence(sides, given),
        table=Table(["", *(side.name for side in sides)], rows),
        footnote=f"A batch of {given.batch_requests:,.0f} requests, at each model's best "
        "throughput with no latency limit, start-up time aside."
        + " The heading is for the one that takes the fewest hours on one server."
        * several,
    )


def _time_cells(given: Assumptions) -> dict[str, Cell]:
    """Servers that were counted from the deadline always meet it, so they get no yes or no."""
    deadline, overnight = (
        f"deadline ({given.deadline_hours:,g} h)",
        f"overnight ({OVERNIGHT_HOURS} h)",
    )
    cells: dict[str, Cell] = {
        "Hours on one server": lambda _, x: wording.number(x.hours_on_one_server)
    }
    if given.batch_servers:
        if given.batch_servers > 1:
            cells[f"Hours on {given.batch_servers:,} servers"] = lambda _, x: _hours(x, given)
        cells[f"Meets the {deadline}"] = lambda _, x: _enough(x.servers, x.servers_for_deadline)
        cells[f"Fits {overnight}"] = lambda _, x: _enough(x.servers, x.servers_for_overnight)
        return cells
    if given.deadline_hours != OVERNIGHT_HOURS:
        cells[f"Servers for {overnight}"] = lambda _, x: f"{x.servers_for_overnight:,}"
    cells[f"Servers for the {deadline}"] = lambda _, x: f"{x.servers:,}"
    cells["Hours on those"] = lambda _, x: _hours(x, given)
    return cells


def _enough(servers: int, needed: int) -> str:
    return "yes" if servers >= needed else f"no; {needed:,} servers would"


def _hours(batch: Batch, given: Assumptions) -> str:
    """With more digits where a near miss would read as the deadline itself."""
    text = wording.number(batch.hours)
    looks_met = not batch.meets_deadline and text == wording.number(given.deadline_hours)
    return wording.number(batch.hours, 6) if looks_met else text


def _amount(amount: float | None, side: Assessment, given: Assumptions, way: Way) -> str:
    # To a hundredth of a penny, or float error would print £27 as £27.00.
    text = money(amount and (round(amount, 4) or amount), given)
    return marked(text, cost.price_of(side, given, way) if amount else None)


def _price(side: Assessment, batch: Batch, given: Assumptions) -> str:
    if batch.cost is None:
        return "at an unknown cost"
    basis = {
        "monthly": f"rented for {wording.count(cost.months_rented(batch.hours), 'month')}",
        "hourly": "rented by the hour",
        "own": "as the share of the hours used",
    }
    return f"at {_amount(batch.cost, side, given, given.pay)} {basis[given.pay]}"
