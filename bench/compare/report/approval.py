"""Words one candidate's money for someone who approves it, and who need know nothing of GPUs.

The briefs of a comparison and of a plan are both made of these parts.
"""

import math

from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment
from bench.compare.outlook import growth_in_use
from bench.compare.payback import first_year_cash
from bench.compare.report.amounts import money
from bench.compare.report.price_sources import has_typed_lengths
from bench.compare.report.traffic import as_entered
from bench.compare.servers import peaks_by_month, servers_for
from bench.core.assumptions import PRICE_PERIODS, RANGES, Assumptions
from bench.core.document import Figure
from bench.core.evidence import TypedIn, is_bare_claim
from bench.core.money import Money
from bench.stats.capacity_result import Capacity

WORDS_IN_A_TOKEN = 0.75
"""The usual rule of thumb for English."""
ASSUMPTIONS_SHOWN = 3


def spending(assessed: Assessment, assumptions: Assumptions) -> str:
    """Words a known bill to follow "Approve", as in "£494 a month to rent 4 servers".

    With growth it leads with the first year, since the first month would understate it.
    """
    year, today = first_year_cash(assessed, assumptions), _spending_today(assessed, assumptions)
    if not (assumptions.growth_pct and year) or math.isclose(year, _flat_year(assessed)):
        return today
    later, servers = "That rises with the traffic", _servers_in_month_12(assessed, assumptions)
    if servers and servers > (assessed.bill.servers or 0):
        later = f"Growth takes that to {servers:,} servers by month 12"
    later = later_purchases(assessed, assumptions).removesuffix(".") or later
    return f"{money(year, assumptions)} for the first year. It starts as {today}. {later}"


def later_purchases(assessed: Assessment, assumptions: Assumptions) -> str:
    """Says what growth makes the user buy in the first year. It is empty if that is nothing."""
    servers = _servers_in_month_12(assessed, assumptions) or 0
    in_all = cost.purchase_cost(assessed, assumptions, assumptions.pay, servers) or 0
    if (more := in_all - (assessed.bill.upfront or 0)) <= 0:
        return ""
    added = servers - max(assessed.bill.servers or 0, assessed.replicas or 0)
    return f"Growth needs {wording.count(added, 'more server')}, for {money(more, assumptions)}."


def _flat_year(assessed: Assessment) -> float:
    return (assessed.bill.upfront or 0) + 12 * (assessed.bill.monthly_cash or 0)


def _servers_in_month_12(assessed: Assessment, assumptions: Assumptions) -> int | None:
    if assessed.is_billed_by_token or not (capacity_rps := assessed.capacity.for_budget):
        return None
    peak = peaks_by_month(assumptions, 12)[-1]
    return servers_for(peak, capacity_rps, assumptions, assessed.fleet)


def _spending_today(assessed: Assessment, assumptions: Assumptions) -> str:
    bill, cash = assessed.bill, money(assessed.bill.monthly_cash, assumptions)
    if not (bill.items and bill.servers):
        return f"{cash} a month for this AI service, paid by use"
    servers = wording.count(bill.servers, "server")
    if assumptions.spares:
        servers += f" ({assumptions.spares:,} of them spare)"
    staff = " and staff" if bill.items.staff else ""
    if not bill.items.is_owned:
        return f"{cash} a month to rent{staff} {servers} for this AI model"
    if not bill.upfront:
        return f"{cash} a month to run{staff} {servers} that you already own, for this AI model"
    to_buy = cost.servers_to_buy(assessed, bill.servers)
    if to_buy < bill.servers:
        servers = f"{to_buy:,} of the {servers}"
    return (
        f"{money(bill.upfront, assumptions)} to buy {servers} for this AI model, plus {cash} a "
        f"month to run{staff} them"
    )


def cost_in_words(assessed: Assessment, assumptions: Assumptions) -> str:
    """Words a known bill briefly, as in "£9,000 to buy and £346 a month"."""
    bill = assessed.bill
    monthly = f"{money(assessed.bill.monthly_cash, assumptions)} a month"
    return f"{money(bill.upfront, assumptions)} to buy and {monthly}" if bill.upfront else monthly


def money_figures(assessed: Assessment, assumptions: Assumptions) -> list[Figure]:
    """Returns the cash now, the month and the first year, all as cash that is paid."""
    bill, notes = assessed.bill, []
    if bill.items and bill.items.write_off:
        notes.append(f"depreciation adds {money(bill.items.write_off, assumptions)}")
    if bill.items and not assumptions.staff_cost:
        notes.append(f"staff time counted as {money(0, assumptions)}")
    return three_figures(
        bill.upfront,
        assessed.bill.monthly_cash,
        first_year_cash(assessed, assumptions),
        assumptions,
        "; ".join(notes),
    )


def three_figures(
    upfront: float | None,
    monthly: float | None,
    first_year: float | None,
    assumptions: Assumptions,
    monthly_note: str = "",
) -> list[Figure]:
    included = ["purchases"] if upfront else []
    if assumptions.growth_pct:
        included.append("growth")
    year_note = f"with {wording.listed(included)}" if included else ""
    if first_year is None:
        year_note = "growth needs servers that have no price"
    return [
        Figure("Cash now", money(upfront, assumptions)),
        Figure(
            "This month" if assumptions.growth_pct else "Each month",
            money(monthly, assumptions),
            monthly_note,
        ),
        Figure("First year", money(first_year, assumptions), year_note),
    ]


def basis(assessed: Assessment) -> str:
    """Says how far a candidate's speed, and so its number of servers, is known."""
    run = assessed.run
    if assessed.is_billed_by_token:
        return "This is the API's price for the traffic given, so it moves only with the traffic."
    if isinstance(assessed.evidence, TypedIn) or run is None:
        return "A server's capacity was typed in, and has not been measured."
    if is_bare_claim(run):
        return "The number of servers rests on a published claim, which has not been checked."
    if run.observation:
        return "Capacity is estimated from what your servers report, with no load test."
    if run.source == "predicted":
        return "The number of servers is an estimate, not yet tested."
    if run.built_in or run.source == "reported":
        return "The number of servers comes from someone else's published test."
    if assessed.is_estimate:
        return "The number of servers is estimated from a test of one."
    return "The number of servers comes from a test of one."


def range_in_money(assessed: Assessment, assumptions: Assumptions) -> str:
    """Words how far the cash could be from the budget. It is empty if there is no range."""
    bill, capacity = assessed.bill, assessed.capacity
    if assessed.is_billed_by_token or capacity.kind in ("typed", "ceiling"):
        return ""
    best, worst = (
        _at_capacity(assessed, rps) if rps else None
        for rps in (min(capacity.at_best or math.inf, 1e12), capacity.at_worst)
    )

    def between(low: float | None, high: float | None) -> str:
        if high is None:
            return f"{money(low, assumptions)} or more"
        return f"{money(low, assumptions)} to {money(high, assumptions)}"

    low, high = (cost.bill(x, assumptions, assumptions.pay) if x else None for x in (best, worst))
    growth = growth_in_use(assumptions)
    most = RANGES["growth_pct"].high
    slow, fast = (replace(assumptions, growth_pct=min(most, x)) for x in (growth.low, growth.high))
    ends = ((best, slow), (worst, fast))
    years = [first_year_cash(x, under) if x else None for x, under in ends]
    year = between(*years)
    if bill.servers == (bill.servers_low or 1 + assumptions.spares) == bill.servers_high:
        if assumptions.growth_pct and years[0] and years[0] != years[1]:
            return f"At these prices and with growth, the first year could be {year}."
        return "Within the margin of error, no more servers would be needed."
    if bill.upfront and low:
        purchase = between(low.upfront, high.upfront if high else None)
        first = f"At these prices, the purchase could be {purchase}"
    else:
        cash = (x.items.cash if x and x.items else None for x in (low, high))
        first = f"At these prices, the month could be {between(*cash)}"
    if first_year_cash(assessed, assumptions) is None:
        return f"{first}."
    return f"{first}, and the first year {year}."


def _at_capacity(assessed: Assessment, capacity_rps: float) -> Assessment:
    return replace(assessed, capacity=Capacity(kind="typed", value=capacity_rps))


def traffic_assumption(assumptions: Assumptions) -> str:
    parts = [f"Traffic is {as_entered(assumptions)}"]
    if assumptions.traffic_by == "day":
        times = "twice" if assumptions.peak_factor == 2 else f"{assumptions.peak_factor:g} times"
        parts.append(f"peaking at {times} the average")
    growing = f"growing {wording.growth(assumptions)}"
    parts.append(growing if assumptions.growth_pct else "with no growth")
    sentence = f"{', '.join(parts)}."
    if not assumptions.estimated_growth:
        return sentence
    peaks = peaks_by_month(assumptions, 12)
    times = wording.number(peaks[-1] / peaks[0], 2)
    return f"{sentence} If that recent trend lasts, month 12 has {times} times the traffic."


def price_assumption(assessed: Assessment, assumptions: Assumptions) -> str:
    """Words the price of a server or of an API's requests. It is empty if there is none."""
    if (price := cost.price_in_use(assessed, assumptions)) is None:
        return ""
    source = {"yours": "as typed in", "stated": "as its source states"}.get(
        price.origin, price.source or price.basis()
    )
    if assessed.is_billed_by_token:
        source = "its list price" if price.origin == "list" else source
        per_1000 = money(assessed.bill.per_1000_requests, assumptions)
        return f"The API charges {per_1000} for 1,000 requests, {source}."
    server = f"{assessed.hardware} server" if assessed.hardware else "server"
    if assumptions.pay == "own":
        each = money(cost.purchase_price(assessed, assumptions), assumptions)
        return f"One {server} costs {each} to buy, {source}."
    rent = money(assumptions.in_result_currency(price.money), assumptions)
    return f"One {server} rents for {rent} {PRICE_PERIODS[assumptions.pay]}, {source}."


def length_assumption(assessed: Assessment, assumptions: Assumptions) -> str:
    """Words the size of a request. It is empty if that is unknown."""
    if not (assessed.input_tokens and assessed.output_tokens):
        return ""
    tokens_in, tokens_out = round(assessed.input_tokens), round(assessed.output_tokens)
    words_in, words_out = (
        wording.number(float(f"{tokens * WORDS_IN_A_TOKEN:.2g}"))
        for tokens in (tokens_in, tokens_out)
    )
    typed = ", as entered" if has_typed_lengths(assessed, assumptions) else ""
    if _guesses_answer_length(assessed):
        typed = ". The answer's length is a guess, and longer answers cost more"
    return (
        f"A request is about {words_in} words and its answer {words_out} ({tokens_in:,} and "
        f"{tokens_out:,} tokens){typed}."
    )


def _guesses_answer_length(assessed: Assessment) -> bool:
    prediction = assessed.run.prediction if assessed.run else None
    return bool(prediction and prediction.guesses_answer_length)


def main_assumptions(assessed: Assessment, assumptions: Assumptions) -> list[str]:
    """Words the traffic, and the two other assumptions that drive the most of the cost."""
    items = assessed.bill.items
    by_size = items.total - items.staff if items else assessed.bill.monthly or 0
    by_price = items.write_off if items and items.is_owned else by_size
    # A typed capacity is what it is, whatever the requests are like.
    by_length = 0 if isinstance(assessed.evidence, TypedIn) else by_size
    if _guesses_answer_length(assessed):
        by_length = math.inf
    if assessed.bill.upfront:  # the purchase is what the reader is asked for, so it always shows
        by_price = math.inf
    weighed = [
        (by_price, price_assumption(assessed, assumptions)),
        (by_length, length_assumption(assessed, assumptions)),
    ]
    if items and items.staff:
        weighed.append(
            (items.staff, f"Staff time costs {money(items.staff, assumptions)} a month.")
        )
    if items and items.electricity:
        kwh_price = Money(cost.kwh_price(assumptions), assumptions.currency)
        weighed.append((items.electricity, f"Electricity costs {kwh_price} a kWh."))
    if items:
        share = f"{100 * assumptions.utilisation:g}%"
        weighed.append((1e-9, f"At the peak, a server works at up to {share} of its capacity."))
    heaviest = [text for _, text in sorted(weighed, key=lambda pair: -pair[0]) if text]
    return [traffic_assumption(assumptions), *heaviest][:ASSUMPTIONS_SHOWN]
