"""Presents the budget, in servers and money, as figures, tables and sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.compare import bill_wording, cost
from bench.compare.assessment import Assessment, Bill
from bench.compare.report import accuracy
from bench.compare.report.amounts import money
from bench.compare.report.price_sources import price_note
from bench.compare.report.traffic import profile_points
from bench.core import hardware
from bench.core.assumptions import PAYMENT_METHODS, Assumptions, PaymentMethod
from bench.core.document import Figure, FigureCard, Section, Table
from bench.core.money import Money
from bench.core.prices import PER_TOKEN

SERVERS_HELP = "Peak ÷ (capacity × utilisation), rounded up, plus spares."
CAPACITY_HELP = "The highest arrival rate that one server sustains within the SLA."


def api_name(assumptions: Assumptions) -> str:
    """Returns the label of the hosted API that self-hosting is compared with."""
    return f"Hosted API, at {assumptions.api_basis}" if assumptions.api_basis else "Hosted API"


def capacity_figure(candidate: Assessment) -> Figure:
    capacity = candidate.capacity
    return Figure(
        "Capacity",
        wording.capacity_figure(capacity),
        wording.capacity_range(capacity),
        CAPACITY_HELP,
    )


def bill_figures(bill: Bill, assumptions: Assumptions) -> list[Figure]:
    """Returns a card's figures for servers and monthly cost, each with its range."""
    return [
        Figure(
            "Servers", bill_wording.servers(bill), bill_wording.servers_range(bill), SERVERS_HELP
        ),
        Figure(
            "Monthly cost",
            bill_wording.monthly(bill, assumptions),
            bill_wording.monthly_range(bill, assumptions),
            PAYMENT_METHODS[assumptions.pay],
        ),
    ]


def _cards_phrase(candidate: Assessment, preposition: str = "of") -> str:
    """Returns a phrase such as " of 2 cards", or nothing for a server of one card."""
    count = hardware.read(candidate.hardware or "").count
    return f" {preposition} {count} cards" if count > 1 else ""


def priced_figures(candidate: Assessment, bill: Bill, assumptions: Assumptions) -> list[Figure]:
    """Returns `bill_figures`, with a note on the price that the monthly cost rests on."""
    servers, monthly = bill_figures(bill, assumptions)
    price = cost.price_in_use(candidate, assumptions)
    if candidate.is_billed_by_token:
        lengths = candidate.input_tokens and candidate.output_tokens
        note = "By the token" if lengths else "By the token; lengths unknown"
        return [replace(servers, value="none"), replace(monthly, note=note, help="")]
    if price is None:
        return [servers, replace(monthly, note=f"Needs a price for {candidate.priced_thing}")]
    if not bill.monthly:
        return [servers, replace(monthly, note="")]
    notes = []
    if assumptions.pay == "monthly":
        rent = money(assumptions.in_result_currency(price.money), assumptions)
        notes.append(f"{rent} a server{_cards_phrase(candidate)}")
    if monthly.note:
        notes.append(monthly.note)
    return [servers, replace(monthly, note="; ".join(notes))]


def budget_cards(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[FigureCard]:
    """Returns a card for each candidate, with its capacity, servers, costs and any accuracy."""
    cards = []
    for candidate in candidates:
        bill = cost.bill(candidate, assumptions, assumptions.pay)
        year = Figure(
            "Next 12 months", money(bill.yearly, assumptions), "", "With growth, if you set any."
        )
        figures = [capacity_figure(candidate), *priced_figures(candidate, bill, assumptions), year]
        if accuracy.has_scores(candidates):
            figures += accuracy.figures(candidate, assumptions)
        cards.append(FigureCard(candidate.letter, candidate.name, "", figures))
    return cards


def budget_sentence(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """States each candidate's number of servers and monthly bill."""
    if not assumptions.peak:
        return "Give the traffic to see servers and money."
    parts = []
    for candidate in candidates:
        bill = cost.bill(candidate, assumptions, assumptions.pay)
        monthly = money(bill.monthly, assumptions)
        if bill.monthly is not None:
            monthly += " a month"
        if candidate.is_billed_by_token:
            parts.append(f"{candidate.name}: the bill is {monthly}.")
        elif bill.servers is None:
            parts.append(f"{candidate.name}: no budget without a capacity.")
        else:
            parts.append(f"{candidate.name}: {bill_wording.fleet(bill)}. The bill is {monthly}.")
    return " ".join(parts)


class _CostRow(NamedTuple):
    """A row of the cost table, with a cell for each candidate. None is unknown."""

    label: str
    cells: Sequence[str | None]
    hosted_api: str | None = None


def _cost_rows(
    candidates: Sequence[Assessment], api: Bill, assumptions: Assumptions
) -> list[_CostRow]:
    def amount(bill: Bill, field: str) -> str | None:
        value = getattr(bill, field)
        return None if value is None else money(value, assumptions)

    bills = [cost.bill(candidate, assumptions, assumptions.pay) for candidate in candidates]
    fleets = [
        _fleet_cell(candidate, bill) for candidate, bill in zip(candidates, bills, strict=True)
    ]
    rows = [_CostRow("Servers", fleets, "none")]
    for label, field in (
        ("Monthly cost", "monthly"),
        ("Next 12 months", "yearly"),
        ("Per 1,000 requests, at your traffic", "per_1000_requests"),
        ("Per 1,000 requests, at full load", "per_1000_requests_full"),
        ("Per million tokens, at your traffic", "per_million_tokens"),
        ("Per million tokens, at full load", "per_million_tokens_full"),
    ):
        rows.append(_CostRow(label, [amount(bill, field) for bill in bills], amount(api, field)))
    per_correct = [accuracy.per_correct_cell(candidate, assumptions) for candidate in candidates]
    rows.append(_CostRow(f"{accuracy.PER_CORRECT}, at your traffic", per_correct))
    counted = [which if tokens else None for tokens, which in map(cost.counted_tokens, candidates)]
    rows.append(_CostRow("Tokens counted", counted, "input and output tokens"))
    energy = [cost.joules_per_request(candidate, assumptions) for candidate in candidates]
    for index, when in enumerate(("at your traffic", "at full load")):
        joules = (pair[index] for pair in energy)
        cells = [None if value is None else wording.with_unit(value, "J") for value in joules]
        rows.append(_CostRow(f"Energy per request, {when}", cells))
    rows.append(_CostRow("Card power", [_power_cell(candidate) for candidate in candidates]))
    return rows


def _fleet_cell(candidate: Assessment, bill: Bill) -> str | None:
    if candidate.is_billed_by_token:
        return "none"
    return bill_wording.fleet(bill) if bill.servers or bill.servers_low else None


def _power_cell(candidate: Assessment) -> str | None:
    if not candidate.card_watts:
        return None
    cards = _cards_phrase(candidate, "for")
    return f"{wording.number(candidate.card_watts)} W{cards}, {candidate.watts_source}"


def cost_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section:
    """Tabulates the costs, beside the hosted API's if it has a price and no API is a candidate.

    Rows that are unknown throughout are left out, unless that would leave none.
    """
    api = cost.api_bill(candidates, assumptions)
    with_api = api.per_1000_requests is not None and not any(
        candidate.is_billed_by_token for candidate in candidates
    )
    headers = ["", *(candidate.name for candidate in candidates)]
    if with_api:
        headers.append(api_name(assumptions))
    rows = [
        (row.label, [*row.cells, row.hosted_api] if with_api else row.cells)
        for row in _cost_rows(candidates, api, assumptions)
    ]
    shown = [(label, cells) for label, cells in rows if any(cells)] or rows[:2]
    return Section(
        title="Cost",
        table=Table(
            headers,
            [[label, *(cell or wording.UNKNOWN for cell in cells)] for label, cells in shown],
        ),
        footnote=f"{PAYMENT_METHODS[assumptions.pay]}. Tokenisers differ, so cost per request "
        f"is the fair figure. {price_note(candidates, assumptions)}".strip(),
    )


def ways_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section:
    """Tabulates the monthly cost of renting, of owning, and of paying an API by the token."""

    def row(way: PaymentMethod) -> list[str]:
        return [PAYMENT_METHODS[way], *(monthly(candidate, way) for candidate in candidates)]

    def monthly(candidate: Assessment, way: PaymentMethod) -> str:
        if candidate.is_billed_by_token:
            return "no servers"
        return money(cost.bill(candidate, assumptions, way).monthly, assumptions)

    def by_the_token(candidate: Assessment) -> str:
        if candidate.is_billed_by_token:
            bill = cost.bill(candidate, assumptions, assumptions.pay)
            return f"{money(bill.monthly, assumptions)}, at its own price"
        return money(cost.api_bill(candidates, assumptions).monthly, assumptions)

    if assumptions.follows_profile:
        hourly = "follows your hourly profile"
    else:
        hourly = f"is at full size for {24 * assumptions.average_share:.3g} hours a day"
    missing_inputs = ""
    if not all(candidate.card_watts or candidate.is_billed_by_token for candidate in candidates):
        missing_inputs += " Owning needs the card's power, which you can enter below."
    if cost.api_lengths(candidates) is None:
        missing_inputs += " The API needs a request's tokens in and out, which you can enter below."
    return Section(
        title="Three ways to pay, a month",
        table=Table(
            ["", *(candidate.name for candidate in candidates)],
            [*map(row, PAYMENT_METHODS), [api_name(assumptions), *map(by_the_token, candidates)]],
        ),
        footnote=f"By the hour, the fleet {hourly} and always keeps one server and the spares."
        + missing_inputs,
    )


def assumptions_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section:
    """Lists all that the budget assumes: the SLA, traffic, prices and exchange rates."""
    sla = assumptions.sla
    points = [f"SLA: {sla.describe()}, and at most {sla.max_failure_rate:.2%} failed."]
    if assumptions.peak:
        average = assumptions.peak * assumptions.average_share
        points.append(
            f"Traffic: {wording.number(assumptions.peak)} req/s at the peak and "
            f"{wording.number(average)} on average, growing {assumptions.growth_pct:g}% a month. "
            f"That is {average * cost.SECONDS_A_MONTH:,.0f} requests a month now."
        )
    points += profile_points(assumptions)
    if assumptions.min_accuracy_pct is not None:
        points.append(
            f"Accuracy must be at least {assumptions.min_accuracy_pct:g}%, by its 95% interval."
        )
    if assumptions.tolerated_loss_pts is not None:
        points.append(
            f"Accuracy may be up to {assumptions.tolerated_loss_pts:g} points under the best "
            "candidate's, by the 95% interval of their difference."
        )
    points.append(
        f"Servers run at up to {assumptions.utilisation:.0%} of capacity, "
        f"with {wording.count(assumptions.spares, 'spare')}."
    )
    for candidate in candidates:
        price, monthly = (
            cost.price_in_use(candidate, assumptions),
            cost.server_month(candidate, assumptions, assumptions.pay),
        )
        if price and candidate.is_billed_by_token:
            prices = [candidate.prices[kind].money for kind in PER_TOKEN]
            points.append(_token_prices_sentence(candidate.name, prices, price.basis()))
        elif price and monthly:
            bought = f"from {price.money} to buy, " if assumptions.pay == "own" else ""
            points.append(
                f"A server{_cards_phrase(candidate)} for {candidate.name}: "
                f"{money(monthly, assumptions)} a month, {bought}{price.basis()}."
            )
    if assumptions.pay == "own":
        kwh_price = Money(assumptions.electricity_price, assumptions.electricity_currency)
        points.append(
            f"Owning: written off over {assumptions.write_off_months} months, "
            f"{assumptions.host_watts:g} W for the host, {kwh_price} a kWh and "
            f"{assumptions.overhead_pct:g}% overhead."
        )
    if assumptions.api_input_price is not None and assumptions.api_output_price is not None:
        prices = [
            Money(amount, assumptions.api_currency)
            for amount in (assumptions.api_input_price, assumptions.api_output_price)
        ]
        points.append(
            _token_prices_sentence("Hosted API", prices, assumptions.api_basis or "assumed")
        )
    if assumptions.input_tokens or assumptions.output_tokens:
        points.append(
            f"Where a run gives no lengths: {wording.number(assumptions.input_tokens)} tokens in "
            f"and {wording.number(assumptions.output_tokens)} out, assumed."
        )
    points.append(f"£1 = ${assumptions.usd_per_gbp:g} = €{assumptions.eur_per_gbp:g}, assumed.")
    return Section(title="Assumptions", points=points)


def _token_prices_sentence(name: str, prices: Sequence[Money], basis: str) -> str:
    return f"{name}: {prices[0]} in and {prices[1]} out per million tokens, {basis}."
