"""Presents the budget, in servers and money, as figures, tables and sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.compare import bill_wording, capacity_wording, cost
from bench.compare.assessment import Assessment, Bill, with_servers
from bench.compare.decision import Decision
from bench.compare.report import accuracy
from bench.compare.report.amounts import money
from bench.compare.report.batch import batch_figures
from bench.compare.report.price_sources import (
    exchange_rate,
    has_typed_lengths,
    hosted_api_sentence,
    price_note,
    price_sentences,
    scaling_phrase,
)
from bench.compare.report.summary import ESTIMATE_HELP, cash_note, purchase_figures, summary
from bench.compare.report.traffic import as_entered, profile_points
from bench.compare.servers import average_servers, multiplied_servers
from bench.compare.users import traffic_number, traffic_text
from bench.core import hardware
from bench.core.assumptions import PAYMENT_METHODS, Assumptions, PaymentMethod
from bench.core.document import Figure, FigureCard, Section, Table
from bench.core.fleet import ROUTING_NAMES
from bench.core.money import Money

SERVERS_HELP = "The servers that carry your peak at the target utilisation, plus spares."
CAPACITY_HELP = "The highest arrival rate that one server sustains within the SLA."


def api_name(assumptions: Assumptions) -> str:
    """Returns the label of the hosted API that self-hosting is compared with."""
    source = assumptions.api_list_price_source
    return f"Hosted API, at {source}" if source else "Hosted API"


def capacity_figure(candidate: Assessment) -> Figure:
    return Figure(
        "Capacity",
        capacity_wording.figure(candidate),
        wording.capacity_range(capacity_wording.shown(candidate)),
        capacity_wording.USERS_HELP if candidate.users else CAPACITY_HELP,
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


def servers_working(candidate: Assessment, assumptions: Assumptions) -> str:
    """Shows the sum behind the number of servers, as in "30 ÷ (10 req/s × 80%), rounded up"."""
    capacity, peak = candidate.capacity.for_budget, assumptions.peak
    if candidate.is_billed_by_token or not (capacity and peak):
        return ""
    digits = bill_wording.digits_to_check_by_hand([capacity], assumptions)
    working = (
        f"{traffic_number(peak, assumptions, digits)} ÷ "
        f"({traffic_text(capacity, assumptions, digits)} × "
        f"{100 * assumptions.utilisation:g}%), rounded up"
    )
    if assumptions.spares:
        working += f", plus {wording.count(assumptions.spares, 'spare')}"
    return working


def _simulated_count(candidate: Assessment, assumptions: Assumptions) -> str:
    """Words how a simulated fleet was counted, with the count that multiplication would give."""
    multiplied, fleet = multiplied_servers(candidate, assumptions), candidate.fleet
    if not (fleet and candidate.has_simulated_fleet and candidate.capacity.for_budget):
        return ""
    simulated = f"Simulated with {ROUTING_NAMES[fleet.routing]}"
    if not multiplied:
        return simulated
    working = servers_working(candidate, assumptions)
    return f"{simulated}. Without simulating, it would be {multiplied:,}: {working}"


def priced_figures(candidate: Assessment, bill: Bill, assumptions: Assumptions) -> list[Figure]:
    """Returns `bill_figures`, with a note on the price that the monthly cost rests on."""
    servers, monthly = bill_figures(bill, assumptions)
    if candidate.is_billed_by_token:
        lengths = candidate.input_tokens and candidate.output_tokens
        note = "By the token" if lengths else "By the token; lengths unknown"
        return [replace(servers, value="none"), replace(monthly, note=note, help="")]
    if not (cost.price_in_use(candidate, assumptions) or bill.monthly):
        return [servers, replace(monthly, note=f"Needs a price for {candidate.priced_thing}")]
    each = cost.server_month(candidate, assumptions, assumptions.pay)
    if each is None:
        return [servers, replace(monthly, note="Needs the card's power")]
    if not (bill.monthly or bill.monthly_low):
        return [servers, monthly]
    if assumptions.pay == "own":
        notes = [cash_note(bill, assumptions)]
    else:
        notes = [f"{money(each, assumptions)} a server{_cards_phrase(candidate)}"]
    if scaling := scaling_phrase(candidate, assumptions):
        notes.append(scaling)
    if monthly.note:
        notes.append(monthly.note)
    return [servers, replace(monthly, note="; ".join(filter(None, notes)))]


def budget_cards(candidates: Sequence[Assessment], assumptions: Assumptions) -> list[FigureCard]:
    """Returns a card for each candidate, with its capacity, servers, costs and any accuracy."""
    cards = []
    for candidate in candidates:
        bill = cost.bill(candidate, assumptions, assumptions.pay)
        year = Figure(
            "Next 12 months", money(bill.yearly, assumptions), "", "With growth, if you set any."
        )
        servers, monthly = priced_figures(candidate, bill, assumptions)
        its_range = "fewer" if bill_wording.is_only_a_maximum(bill) else servers.note
        if simulated := _simulated_count(candidate, assumptions):
            note = f"It may be {its_range}. {simulated}" if its_range else simulated
        else:
            working = servers_working(candidate, assumptions)
            note = ". It may be ".join(filter(None, (working, its_range)))
        servers = replace(servers, note=note)
        figures = [capacity_figure(candidate), servers, monthly]
        if not candidate.is_billed_by_token:
            figures[2:2] = purchase_figures(bill, assumptions)
        if not assumptions.peak and (batch := cost.batch(candidate, assumptions)):
            figures = batch_figures(batch, assumptions)
        if bill.yearly is not None:
            figures.append(year)
        if accuracy.has_scores(candidates):
            figures += accuracy.figures(candidate, assumptions)
        cards.append(FigureCard(candidate.letter, candidate.name, "", figures))
    return cards


def with_their_sources(cards: Sequence[FigureCard], decision: Decision) -> list[FigureCard]:
    """Adds what each card rests on, as the verdict words it, and the estimate beside a claim."""
    return [
        replace(
            card,
            source=in_verdict.source,
            figures=[*card.figures, *(x for x in in_verdict.figures if x.help == ESTIMATE_HELP)],
        )
        for card, in_verdict in zip(cards, summary(decision).cards, strict=True)
    ]


def budget_sentence(candidates: Sequence[Assessment], assumptions: Assumptions) -> str:
    """States each candidate's number of servers and monthly bill."""
    if not assumptions.peak:
        return "Give the traffic to see servers and money."
    return " ".join(_budget_sentence(candidate, assumptions) for candidate in candidates)


def _budget_sentence(candidate: Assessment, assumptions: Assumptions) -> str:
    bill = cost.bill(candidate, assumptions, assumptions.pay)
    monthly = _monthly_cell(bill, assumptions, " a month")
    if candidate.is_billed_by_token:
        if monthly is None:
            return f"{candidate.name} cannot be priced without the lengths of a request."
        return f"{candidate.name} costs {monthly}."
    if not (bill.servers or bill.servers_low):
        return f"{candidate.name} has no budget, since no load is known to meet the SLA."
    fleet = bill_wording.fleet(bill)
    if average := average_servers(candidate, assumptions):
        fleet += f" at the peak, {wording.number(average)} on average"
    if monthly is None:
        return f"{candidate.name} needs {fleet}. Its cost is unknown."
    if purchase := bill_wording.purchase(bill, assumptions):
        return f"{candidate.name} needs {fleet}, at {purchase} and {monthly} with the write-off."
    return f"{candidate.name} needs {fleet}, at {monthly}."


def _monthly_cell(bill: Bill, assumptions: Assumptions, unit: str = "") -> str | None:
    """Words the monthly cost with its range, or returns None if it is unknown."""
    if bill.monthly is None and bill.monthly_low is None:
        return None
    return bill_wording.with_range(
        bill_wording.monthly(bill, assumptions) + unit,
        bill_wording.monthly_range(bill, assumptions),
    )


class _CostRow(NamedTuple):
    """A row of the cost table, with a cell for each candidate. None is unknown."""

    label: str
    cells: Sequence[str | None]
    hosted_api: str | None = None
    is_for_servers: bool = False


def _server_row(label: str, cells: Sequence[str | None]) -> _CostRow:
    """Returns a row that does not apply to a hosted API."""
    return _CostRow(label, cells, is_for_servers=True)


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
    averages = [average_servers(candidate, assumptions) for candidate in candidates]
    each = [cost.server_month(candidate, assumptions, assumptions.pay) for candidate in candidates]
    simulated = [_simulated_count(candidate, assumptions) for candidate in candidates]
    counts = [
        text or ("Multiplied, with nothing to calibrate a fleet on" if bill.servers else None)
        for text, bill in zip(simulated, bills, strict=True)
    ]
    rows = [
        _CostRow("Servers", fleets, "none"),
        _server_row(
            "Peak ÷ (capacity × utilisation)",
            [
                None if text else servers_working(candidate, assumptions) or None
                for text, candidate in zip(simulated, candidates, strict=True)
            ],
        ),
        _server_row("Behind a load balancer", counts if any(simulated) else simulated),
        _server_row("Servers on average", [wording.number(x) if x else None for x in averages]),
        _server_row(
            f"One server, a month{_when_busy(assumptions)}",
            [money(x, assumptions) if x else None for x in each],
        ),
        _server_row(
            "Cash up front",
            [amount(bill, "upfront") if assumptions.pay == "own" else None for bill in bills],
        ),
        _CostRow(
            "Monthly cost",
            [_monthly_cell(bill, assumptions) for bill in bills],
            _monthly_cell(api, assumptions),
        ),
    ]
    for label, field in (
        ("Next 12 months", "yearly"),
        ("Per 1,000 requests, at your traffic", "per_1000_requests"),
        ("Per 1,000 requests, at full load", "per_1000_requests_full"),
        ("Per million tokens, at your traffic", "per_million_tokens"),
        ("Per million tokens, at full load", "per_million_tokens_full"),
    ):
        rows.append(_CostRow(label, [amount(bill, field) for bill in bills], amount(api, field)))
    per_correct = [accuracy.per_correct_cell(candidate, assumptions) for candidate in candidates]
    rows.append(_CostRow(f"{accuracy.PER_CORRECT}, at your traffic", per_correct))
    if any(each.output_tokens and not each.input_tokens for each in candidates):
        counted = [which if n else None for n, which in map(cost.counted_tokens, candidates)]
        rows.append(_CostRow("Tokens counted", counted, "input and output tokens"))
    energy = [cost.joules_per_request(candidate, assumptions) for candidate in candidates]
    for index, when in enumerate(("at your traffic", "at full load")):
        joules = (pair[index] for pair in energy)
        cells = [None if value is None else wording.with_unit(value, "J") for value in joules]
        rows.append(_server_row(f"Energy per request, {when}", cells))
    rows.append(_server_row("Card power", [_power_cell(candidate) for candidate in candidates]))
    return rows


def _when_busy(assumptions: Assumptions) -> str:
    """An owned server's cost depends on its load, so one figure for it must say which load."""
    return " at full load" if assumptions.pay == "own" else ""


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
    is_api = [*(each.is_billed_by_token for each in candidates), True][: len(headers) - 1]

    def cells_of(row: _CostRow) -> list[str]:
        return [
            cell or (wording.NOT_APPLICABLE if row.is_for_servers and for_api else wording.UNKNOWN)
            for cell, for_api in zip([*row.cells, row.hosted_api], is_api, strict=False)
        ]

    rows = _cost_rows(candidates, api, assumptions)
    shown = [row for row in rows if any(row.cells) or (with_api and row.hosted_api)] or rows[:1]
    return Section(
        title="Cost",
        table=Table(headers, [[row.label, *cells_of(row)] for row in shown]),
        footnote=price_note(candidates, assumptions),
    )


def ways_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section:
    """Tabulates the monthly cost of renting, of owning, and of paying an API by the token.

    A way to pay that has no price is left out, and the footnote says what it needs.
    """
    servers, api = with_servers(candidates), cost.api_bill(candidates, assumptions)

    def monthly(candidate: Assessment, way: PaymentMethod) -> str | None:
        if candidate.is_billed_by_token:
            return None
        bill = cost.bill(candidate, assumptions, way)
        cell, purchase = _monthly_cell(bill, assumptions), bill_wording.purchase(bill, assumptions)
        return f"{purchase}; {cell} with its write-off" if cell and purchase else cell

    def by_the_token(candidate: Assessment) -> str | None:
        if not candidate.is_billed_by_token:
            return _monthly_cell(api, assumptions) if len(servers) == len(candidates) else None
        return _monthly_cell(cost.bill(candidate, assumptions, assumptions.pay), assumptions)

    rows = {
        label: [monthly(candidate, way) for candidate in candidates]
        for way, label in PAYMENT_METHODS.items()
    }
    api_label = api_name(assumptions) if len(servers) == len(candidates) else "By the token"
    rows[api_label] = [by_the_token(candidate) for candidate in candidates]
    shown = [
        [label, *(cell or wording.NOT_APPLICABLE for cell in cells)]
        for label, cells in rows.items()
        if any(cells)
    ]
    notes = [_hourly_sentence(assumptions)] if any(rows[PAYMENT_METHODS["hourly"]]) else []
    if any(cost.purchase_cost(x, assumptions, "own", x.bill.servers or 1) is None for x in servers):
        notes.append("Owning needs a purchase price.")
    if not all(server.card_watts for server in servers):
        notes.append("Owning needs the card's power.")
    if not any(rows[api_label]):
        lacks = "the lengths of a request" if cost.api_lengths(candidates) is None else "its prices"
        notes.append(f"A hosted API needs {lacks}.")
    return Section(
        title="Ways to pay, a month",
        table=Table(["", *(candidate.name for candidate in candidates)], shown) if shown else None,
        footnote=" ".join(notes),
    )


def _hourly_sentence(assumptions: Assumptions) -> str:
    """Says for which hours a fleet that is rented by the hour is paid for."""
    if not assumptions.autoscale:
        return (
            "A fleet that is rented by the hour stays up all month, unless you say that it scales."
        )
    if assumptions.follows_profile:
        return "A fleet that is rented by the hour is sized for each hour of your traffic."
    return (
        "A fleet that is rented by the hour is at full size for "
        f"{24 * assumptions.average_share:.3g} hours a day. Otherwise it has one server, and any "
        "spares."
    )


def assumptions_section(candidates: Sequence[Assessment], assumptions: Assumptions) -> Section:
    """Lists all that the budget assumes: the SLA, traffic, prices and exchange rates."""
    sla = assumptions.sla
    points = [f"SLA: {sla.describe()}, and at most {sla.max_failure_rate:.2%} failed."]
    if assumptions.peak:
        average = assumptions.peak * assumptions.average_share
        growth = f", growing {wording.growth(assumptions)}" if assumptions.growth_pct else ""
        pace = assumptions.shared_pace_rps
        turns = f", at one from each user every {wording.number(1 / pace)} s" if pace else ""
        daily = f"{as_entered(assumptions)}, or " if assumptions.traffic_by == "day" else ""
        points.append(
            f"Traffic: {daily}{traffic_text(assumptions.peak, assumptions)} at the peak and "
            f"{traffic_number(average, assumptions)} on average{growth}. "
            f"That is {average * cost.SECONDS_A_MONTH:,.0f} requests a month{turns}."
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
        if monthly := cost.server_month(candidate, assumptions, assumptions.pay):
            points.append(
                f"One server{_cards_phrase(candidate)} for {candidate.name} costs "
                f"{money(monthly, assumptions)} a month{_when_busy(assumptions)}."
            )
    points += price_sentences(candidates, assumptions)
    if assumptions.pay == "hourly":
        points.append(_hourly_sentence(assumptions))
    if assumptions.pay == "own":
        kwh_price = Money(assumptions.electricity_price, assumptions.electricity_currency)
        points.append(
            f"Owning: written off over {assumptions.write_off_months} months, "
            f"{assumptions.host_watts:g} W for the host, {kwh_price} a kWh and "
            f"{assumptions.overhead_pct:g}% overhead. An idle card draws "
            f"{assumptions.idle_power_pct:g}% of a busy one's power."
        )
        if rate := exchange_rate([kwh_price.currency], assumptions):
            points.append(f"The price of a kWh is converted at {rate}.")
    if hosted_api := hosted_api_sentence(candidates, assumptions):
        points.append(hosted_api)
    if typed := [each.name for each in candidates if has_typed_lengths(each, assumptions)]:
        lengths = {"in": assumptions.input_tokens, "out": assumptions.output_tokens}
        given = [f"{tokens:,} tokens {end}" for end, tokens in lengths.items() if tokens]
        points.append(
            f"For {wording.listed(typed)}, a request is taken to have {wording.listed(given)}. "
            "That was typed in, and not measured."
        )
    return Section(title="Assumptions", points=points)
