"""The budget as figures, tables and sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, Bill
from bench.compare.report import accuracy
from bench.compare.report.amounts import marked, money, placeholder_note
from bench.compare.report.traffic import profile_points
from bench.core import hardware
from bench.core.assumptions import WAYS, Assumptions, Way
from bench.core.document import Card, Figure, Section, Table
from bench.core.money import Money
from bench.core.prices import PER_TOKEN

SERVERS_HELP = "Peak ÷ (cautious capacity × utilisation), rounded up, plus spares."
CAPACITY_HELP = "The highest arrival rate that one server sustains within the SLA."


def api_name(given: Assumptions) -> str:
    return f"Hosted API, at {given.api_basis}" if given.api_basis else "Hosted API"


def _may_do(bill: Bill, given: Assumptions) -> str:
    if bill.servers is None or bill.servers in (bill.lowest_servers, 1 + given.spares):
        return ""
    return f"{bill.lowest_servers:,} may do" if bill.lowest_servers else "fewer may do"


def fleet_sentence(bill: Bill, given: Assumptions) -> str:
    if bill.servers is None:
        return wording.UNKNOWN
    return "; ".join(
        filter(None, (f"budget {wording.count(bill.servers, 'server')}", _may_do(bill, given)))
    )


def capacity_figure(side: Assessment) -> Figure:
    found = side.capacity
    return Figure(
        "Capacity", wording.capacity_figure(found), wording.capacity_range(found), CAPACITY_HELP
    )


def bill_figures(bill: Bill, given: Assumptions) -> list[Figure]:
    lower = bill.lowest_monthly not in (None, bill.monthly)
    return [
        Figure(
            "Servers",
            wording.number(bill.servers),
            _may_do(bill, given),
            SERVERS_HELP,
        ),
        Figure(
            "Monthly cost",
            money(bill.monthly, given),
            f"{money(bill.lowest_monthly, given)} at best" if lower else "",
            WAYS[given.pay],
        ),
    ]


def _cards_phrase(side: Assessment, preposition: str = "of") -> str:
    """Returns a phrase such as " of 2 cards", or nothing for a server of one card."""
    count = hardware.read(side.hardware or "").count
    return f" {preposition} {count} cards" if count > 1 else ""


def priced_figures(side: Assessment, bill: Bill, given: Assumptions) -> list[Figure]:
    """Servers and monthly cost, with the price that they rest on."""
    servers, monthly = bill_figures(bill, given)
    price = cost.price_in_use(side, given)
    if side.is_billed_by_token:
        lengths = side.input_tokens and side.output_tokens
        how = "By the token" if lengths else "By the token; lengths unknown"
        return [replace(servers, value="none"), replace(monthly, note=how, help="")]
    if price is None:
        return [servers, replace(monthly, note=f"Needs a price for {side.priced_thing}")]
    each = f"{money(given.shown(price.money), given)} a server{_cards_phrase(side)}"
    each = each if given.pay == "monthly" else ""
    notes = [each, "a placeholder price" if price.is_placeholder else "", monthly.note]
    return [servers, replace(monthly, note="; ".join(filter(None, notes)) if bill.monthly else "")]


def budget_cards(sides: Sequence[Assessment], given: Assumptions) -> list[Card]:
    cards = []
    for side in sides:
        bill = cost.bill(side, given, given.pay)
        year = Figure(
            "Next 12 months", money(bill.yearly, given), "", "With growth, if you set any."
        )
        figures = [capacity_figure(side), *priced_figures(side, bill, given), year]
        figures += accuracy.figures(side, given) if accuracy.has_scores(sides) else []
        cards.append(Card(side.side, side.name, "", figures))
    return cards


def budget_sentence(sides: Sequence[Assessment], given: Assumptions) -> str:
    if not given.peak:
        return "Give the traffic to see servers and money."
    parts = []
    for side in sides:
        bill = cost.bill(side, given, given.pay)
        monthly = money(bill.monthly, given) + " a month" * (bill.monthly is not None)
        if side.is_billed_by_token:
            parts.append(f"{side.name}: the bill is {monthly}.")
        elif bill.servers is None:
            parts.append(f"{side.name}: no budget without a capacity.")
        else:
            parts.append(f"{side.name}: {fleet_sentence(bill, given)}. The bill is {monthly}.")
    return " ".join(parts)


class _CostRow(NamedTuple):
    """A row of the cost table, with a cell for each candidate. None is unknown."""

    label: str
    cells: Sequence[str | None]
    hosted_api: str | None = None


def _cost_rows(sides: Sequence[Assessment], api: Bill, given: Assumptions) -> list[_CostRow]:
    def amount(bill: Bill, field: str) -> str | None:
        value = getattr(bill, field)
        return None if value is None else money(value, given)

    bills = [cost.bill(side, given, given.pay) for side in sides]
    fleets = [_fleet_cell(side, bill, given) for side, bill in zip(sides, bills, strict=True)]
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
    per_correct = [accuracy.per_correct_cell(side, given) for side in sides]
    rows.append(_CostRow(f"{accuracy.PER_CORRECT}, at your traffic", per_correct))
    counted = [which if tokens else None for tokens, which in map(cost.counted_tokens, sides)]
    rows.append(_CostRow("Tokens counted", counted, "input and output tokens"))
    energy = [cost.joules_per_request(side, given) for side in sides]
    for index, when in enumerate(("at your traffic", "at full load")):
        joules = (pair[index] for pair in energy)
        cells = [None if value is None else wording.with_unit(value, "J") for value in joules]
        rows.append(_CostRow(f"Energy per request, {when}", cells))
    rows.append(_CostRow("Card power", [_power_cell(side) for side in sides]))
    return rows


def _fleet_cell(side: Assessment, bill: Bill, given: Assumptions) -> str | None:
    if side.is_billed_by_token:
        return "none"
    return None if bill.servers is None else fleet_sentence(bill, given)


def _power_cell(side: Assessment) -> str | None:
    if not side.card_watts:
        return None
    return f"{wording.number(side.card_watts)} W{_cards_phrase(side, 'for')}, {side.watts_source}"


def cost_section(sides: Sequence[Assessment], given: Assumptions) -> Section:
    """Tabulates the costs, beside the hosted API's if it has a price and no API is a candidate.

    Rows that are unknown throughout are left out, unless that would leave none.
    """
    api = cost.api_bill(sides, given)
    with_api = api.per_1000_requests is not None and not any(
        side.is_billed_by_token for side in sides
    )
    headers = ["", *(side.name for side in sides)]
    if with_api:
        headers.append(api_name(given))
    rows = [
        (row.label, [*row.cells, row.hosted_api] if with_api else row.cells)
        for row in _cost_rows(sides, api, given)
    ]
    shown = [(label, cells) for label, cells in rows if any(cells)] or rows[:2]
    return Section(
        title="Cost",
        table=Table(
            headers,
            [[label, *(cell or wording.UNKNOWN for cell in cells)] for label, cells in shown],
        ),
        footnote=f"{WAYS[given.pay]}. Tokenisers differ, so cost per request is the fair figure. "
        f"{placeholder_note(sides, given)}".strip(),
    )


def ways_section(sides: Sequence[Assessment], given: Assumptions) -> Section:
    def row(way: Way) -> list[str]:
        return [WAYS[way], *(monthly(side, way) for side in sides)]

    def monthly(side: Assessment, way: Way) -> str:
        if side.is_billed_by_token:
            return "no servers"
        amount, price = cost.bill(side, given, way).monthly, cost.price_of(side, given, way)
        return marked(money(amount, given), price if amount else None)

    def by_the_token(side: Assessment) -> str:
        if side.is_billed_by_token:
            return f"{money(cost.bill(side, given, given.pay).monthly, given)}, at its own price"
        return money(cost.api_bill(sides, given).monthly, given)

    hourly = (
        "follows your hourly profile"
        if given.follows_profile
        else (f"is at full size for {24 * given.average_share:.3g} hours a day")
    )
    gaps = ""
    if not all(side.card_watts or side.is_billed_by_token for side in sides):
        gaps += " Owning needs the card's power, which you can enter below."
    if cost.api_lengths(sides) is None:
        gaps += " The API needs a request's tokens in and out, which you can enter below."
    return Section(
        title="Three ways to pay, a month",
        table=Table(
            ["", *(s.name for s in sides)],
            [*map(row, WAYS), [api_name(given), *map(by_the_token, sides)]],
        ),
        footnote=f"By the hour, the fleet {hourly} and always keeps one server and the spares."
        + gaps,
    )


def assumptions_section(sides: Sequence[Assessment], given: Assumptions) -> Section:
    points = [f"SLA: {given.sla.describe()}, and at most {given.sla.max_failure_rate:.2%} failed."]
    if given.peak:
        average = given.peak * given.average_share
        points.append(
            f"Traffic: {wording.number(given.peak)} req/s at the peak and "
            f"{wording.number(average)} on average, growing {given.growth_pct:g}% a month. That "
            f"is {average * cost.SECONDS_A_MONTH:,.0f} requests a month now."
        )
    points += profile_points(given)
    if given.min_accuracy_pct is not None:
        points.append(
            f"Accuracy must be at least {given.min_accuracy_pct:g}%, by its 95% interval."
        )
    if given.tolerated_loss_pts is not None:
        points.append(
            f"Accuracy may be up to {given.tolerated_loss_pts:g} points under the best "
            "candidate's, by the 95% interval of their difference."
        )
    points.append(
        f"Servers run at up to {given.utilisation:.0%} of capacity, "
        f"with {wording.count(given.spares, 'spare')}."
    )
    for side in sides:
        price, monthly = cost.price_in_use(side, given), cost.server_month(side, given, given.pay)
        if price and side.is_billed_by_token:
            points.append(
                _token_prices(side.name, [side.prices[x].money for x in PER_TOKEN], price.basis())
            )
        elif price and monthly:
            bought = f"from {price.money} to buy, " * (given.pay == "own")
            points.append(
                f"A server{_cards_phrase(side)} for {side.name}: {money(monthly, given)} a month, "
                f"{bought}{price.basis()}."
            )
    if given.pay == "own":
        points.append(
            f"Owning: written off over {given.write_off_months} months, {given.host_watts:g} W for "
            f"the host, {Money(given.electricity_price, given.electricity_currency)} a kWh and "
            f"{given.overhead_pct:g}% overhead."
        )
    if given.api_input_price is not None and given.api_output_price is not None:
        prices = [
            Money(p, given.api_currency) for p in (given.api_input_price, given.api_output_price)
        ]
        points.append(_token_prices("Hosted API", prices, given.api_basis or "assumed"))
    if given.input_tokens or given.output_tokens:
        points.append(
            f"Where a run gives no lengths: {wording.number(given.input_tokens)} tokens in and "
            f"{wording.number(given.output_tokens)} out, assumed."
        )
    points.append(f"£1 = ${given.usd_per_gbp:g} = €{given.eur_per_gbp:g}, assumed.")
    return Section(title="Assumptions", points=points)


def _token_prices(name: str, prices: Sequence[Money], basis: str) -> str:
    return f"{name}: {prices[0]} in and {prices[1]} out per million tokens, {basis}."
