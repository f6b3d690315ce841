"""Words a bill's servers and money, with the range that the evidence allows."""

from collections.abc import Callable, Sequence

from bench import wording
from bench.compare.assessment import Bill
from bench.compare.servers import servers_for
from bench.core.assumptions import Assumptions
from bench.core.money import format_money

MOST_DIGITS = 12


def servers(bill: Bill) -> str:
    """Words the budgeted number of servers, as in "3" or "at least 7"."""
    return _figure(bill.servers, bill.servers_low, wording.number)


def servers_range(bill: Bill) -> str:
    """Words the range around `servers`, as in "3 to 5". It is empty if there is none."""
    if bill.servers_high == 1:
        return ""
    return _range(bill.servers, bill.servers_low, bill.servers_high, wording.number)


def monthly(bill: Bill, assumptions: Assumptions) -> str:
    """Words the budgeted monthly cost, as in "£360" or "at least £840"."""
    return _figure(bill.monthly, bill.monthly_low, _in_currency(assumptions))


def monthly_range(bill: Bill, assumptions: Assumptions) -> str:
    """Words the range around `monthly`, as in "£360 to £600". It is empty if there is none."""
    if bill.servers_high == 1:
        return ""
    return _range(bill.monthly, bill.monthly_low, bill.monthly_high, _in_currency(assumptions))


def fleet(bill: Bill) -> str:
    """Words the servers with their range, as in "57 servers (25 to 201)"."""
    count = bill.servers or bill.servers_low
    if count is None:
        return wording.UNKNOWN
    return with_range(f"{servers(bill)} server{'' if count == 1 else 's'}", servers_range(bill))


def is_only_a_maximum(bill: Bill) -> bool:
    """Tells whether the server was never tested to its limit, so that fewer may well do."""
    return bill.servers_low is None and 1 < (bill.servers or 0) == bill.servers_high


def with_range(figure: str, its_range: str) -> str:
    return f"{figure} ({its_range})" if its_range else figure


def _in_currency(assumptions: Assumptions) -> Callable[[float], str]:
    return lambda amount: format_money(amount, assumptions.currency)


def _figure(value: float | None, low: float | None, show: Callable[[float], str]) -> str:
    if value is not None:
        return show(value)
    return wording.UNKNOWN if low is None else f"at least {show(low)}"


def _range(
    value: float | None, low: float | None, high: float | None, show: Callable[[float], str]
) -> str:
    if value is None or low == high:
        return ""
    if high is None:
        return f"{show(low or value)} or more"
    if low is None:
        return "at most" if high == value else f"up to {show(high)}"
    return f"{show(low)} to {show(high)}"


def digits_to_check_by_hand(
    capacities: Sequence[float], assumptions: Assumptions, fewest: int = 3
) -> int:
    """Returns the fewest digits with which the peak and each capacity still give its servers.

    The peak is taken to be shown with at least three.
    """
    peak = assumptions.peak
    if not peak:
        return fewest

    def is_enough(digits: int) -> bool:
        shown_peak = wording.rounded(peak, max(3, digits))
        return all(
            servers_for(shown_peak, wording.rounded(rps, digits), assumptions)
            == servers_for(peak, rps, assumptions)
            for rps in capacities
        )

    return next(filter(is_enough, range(fewest, MOST_DIGITS)), MOST_DIGITS)


def api_basis(assumptions: Assumptions) -> str:
    """Says where the cost of the hosted API that servers are held against comes from."""
    if assumptions.api_spend:
        return "the spend that you gave"
    return assumptions.api_basis or "an assumed price"


def purchase(bill: Bill, assumptions: Assumptions) -> str:
    """Words the cash up front, to go before the monthly cost. It is empty if there is none."""
    return f"{format_money(bill.upfront, assumptions.currency)} to buy" if bill.upfront else ""
