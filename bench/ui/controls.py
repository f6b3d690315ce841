"""Draws the groups of widgets that edit the assumptions: traffic, fleet, money and priorities."""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from bench.compare.report.traffic import profile_chart, profile_points
from bench.core.assumptions import AMOUNT_RANGES, PAYMENT_METHODS
from bench.core.errors import InputError, check_range
from bench.core.money import RATES_DATE, SYMBOLS, Currency, Money
from bench.formats.typed_numbers import typed_price
from bench.ui import fields, show, traffic_form
from bench.ui.draft import Draft
from bench.ui.fields import log_stops

CURRENCIES = {code: f"{symbol} {code}" for code, symbol in SYMBOLS.items()}


def traffic_volume(draft: Draft) -> None:
    """Shows the slider for users, peak or daily traffic, or a line on the uploaded profile."""
    if draft.assumptions.traffic_by == "users":
        _users(draft)
    elif draft.assumptions.traffic_by == "peak":
        help_text = "Requests a second at the busiest time."
        fields.assumption_slider(
            draft, "peak_rps", "Peak traffic (req/s)", log_stops(0.1, 5000), help_text
        )
    elif draft.assumptions.traffic_by == "day":
        fields.assumption_slider(draft, "requests_per_day", "Requests a day", log_stops(1000, 1e9))
    elif draft.assumptions.peak:
        show.line(profile_points(draft.assumptions)[0])


def _users(draft: Draft) -> None:
    def change(users: float | None) -> None:
        if users is None:
            raise InputError(f"{label} needs a value.")
        draft.enter(users=fields.to_integer(users, label))

    label, users = "Users at once", draft.assumptions.users
    help_text = (
        "The people or agents with a session open at the busiest time, including those who are "
        "pausing between turns."
    )
    stops = [stop for stop in log_stops(1, 100_000) if stop.is_integer()]
    fields.number_slider(draft, "users", label, users, change, stops, help_text, rests_at=1)


def traffic(draft: Draft, has_sessions: bool) -> None:
    """Shows all the traffic controls: its unit, volume, peak factor and growth."""
    kinds = {"peak": "Peak req/s", "day": "Requests a day", "profile": "A profile or a log"}
    if has_sessions:
        kinds = {"users": "Users at once"} | kinds
    change = partial(_change_traffic_unit, draft)
    fields.select(
        draft, "traffic_by", "Traffic given as", kinds, draft.assumptions.traffic_by, change
    )
    if draft.assumptions.traffic_by == "profile":
        traffic_form.upload(draft)
    traffic_volume(draft)
    if draft.assumptions.has_profile:
        for note in profile_points(draft.assumptions)[1:]:
            show.line(note)
        show.chart(profile_chart(draft.assumptions), "profile-chart")
    if draft.assumptions.traffic_by != "profile" or draft.assumptions.profile_hides_peak:
        fields.assumption_slider(
            draft, "peak_factor", "Peak factor", log_stops(1, 20), "Peak ÷ average traffic."
        )
    if draft.assumptions.has_profile and (
        draft.assumptions.burst_allowance > 1 or draft.assumptions.burst_factor
    ):
        fields.assumption_box(
            draft,
            "burst_factor",
            "Burst factor",
            optional=True,
            help="The busiest minute ÷ the busiest average in your file.",
            placeholder=f"{draft.assumptions.burst_allowance:g}, from a public trace",
        )
    growth(draft)


def _change_traffic_unit(draft: Draft, kind: str) -> None:
    """Switches the unit of traffic, converting the volume unless the user set one in that unit."""
    assumptions = draft.assumptions
    name = {"peak": "peak_rps", "day": "requests_per_day"}.get(kind)
    if name and name not in draft.entered and assumptions.peak:
        converted = (
            assumptions.peak
            if kind == "peak"
            else assumptions.peak / assumptions.peak_factor * 86_400
        )
        with suppress(InputError):  # out of that unit's range
            draft.assumptions = replace(assumptions, **{name: float(f"{converted:.10g}")})
    draft.enter(traffic_by=kind)


def fleet(draft: Draft) -> None:
    """Shows the sliders for target utilisation and spare servers."""

    def change(percent: float | None) -> None:
        if percent is None:
            raise InputError("Utilisation needs a value.")
        check_range("Utilisation in %", percent, 1, 100)
        draft.enter(utilisation=percent / 100)

    label = "Target utilisation (%)"
    help_text = "How much of its capacity a server may use at the peak."
    percent = round(100 * draft.assumptions.utilisation, 9)
    fields.number_slider(draft, "utilisation", label, percent, change, range(20, 101, 5), help_text)
    fields.assumption_slider(
        draft, "spares", "Spare servers", range(11), "Kept idle, in case one fails."
    )


def way_to_pay(draft: Draft) -> None:
    fields.assumption_select(
        draft, "pay", "Way to pay", PAYMENT_METHODS, help="The verdict and the charts use this."
    )
    if draft.assumptions.pay == "hourly":
        help_text = "Servers stop when traffic is low. Otherwise the whole fleet stays up."
        fields.assumption_checkbox(draft, "autoscale", "The fleet scales with traffic", help_text)


def ownership(draft: Draft) -> None:
    """Shows the costs of owning a server: write-off, electricity and overhead."""

    def change_kwh(amount: float | None, named: Currency | None = None) -> None:
        if amount is None:
            raise InputError("The price of a kWh needs a value.")
        draft.enter(
            electricity_price=amount, electricity_currency=named or draft.assumptions.currency
        )

    assumptions = draft.assumptions
    fields.assumption_slider(draft, "write_off_months", "Write-off (months)", range(6, 73, 6))
    kwh_price = Money(assumptions.electricity_price, assumptions.electricity_currency)
    kwh = float(f"{assumptions.in_result_currency(kwh_price):.6g}")
    label = f"Electricity ({SYMBOLS[assumptions.currency]} a kWh)"
    fields.number_box(
        draft,
        "electricity_price",
        label,
        kwh,
        change_kwh,
        on_text=lambda text: change_kwh(*typed_price(text)),
    )
    help_text = "The power of one card. It is used only if none was measured."
    fields.assumption_box(draft, "card_watts", "Card power (W)", optional=True, help=help_text)
    help_text = "What a card draws while it has no request, in % of what it draws when busy."
    fields.assumption_box(draft, "idle_power_pct", "Idle power (%)", help=help_text)
    _amount_box(
        draft,
        "host_price",
        "Price of a host ({})",
        placeholder="in the purchase price",
        help="The machine that holds a server's cards, if their purchase price leaves it out.",
    )
    fields.assumption_box(
        draft, "host_watts", "Host power (W)", help="All of the server but the card."
    )
    fields.assumption_box(
        draft, "overhead_pct", "Overhead (%)", help="Added for space, cooling and upkeep."
    )


def _amount_box(draft: Draft, name: str, label: str, **settings: Any) -> None:
    """Shows a box for an amount of money. `label` has a place for the currency's sign.

    A typed sign also sets the currency of the results, unless the user has chosen that.
    """

    def change(amount: float | None, named: Currency | None = None) -> None:
        AMOUNT_RANGES[name].check(amount)
        in_currency = named or draft.assumptions.currency
        draft.enter(**{name: None if amount is None else Money(amount, in_currency)})
        if named and "currency" not in draft.entered:
            draft.enter(currency=named)

    assumptions = draft.assumptions
    given = getattr(assumptions, name)
    fields.number_box(
        draft,
        name,
        label.format(SYMBOLS[assumptions.currency]),
        given and round(assumptions.in_result_currency(given), 2),
        change,
        on_text=lambda text: change(*typed_price(text, large=True)),
        **settings,
    )


def staff_cost(draft: Draft) -> None:
    help_text = "What it costs to have people run the servers. It is zero until you give it."
    _amount_box(draft, "staff_cost", "Staff time ({} a month)", placeholder="0", help=help_text)


def original_api_spend(draft: Draft) -> None:
    help_text = "The copy raises or lowers it with the traffic."
    _amount_box(draft, "api_spend", "API bill at the original traffic ({} a month)", help=help_text)


def growth(draft: Draft) -> None:
    fields.assumption_slider(draft, "growth_pct", "Growth a month (%)", range(31))


def api_spend(draft: Draft) -> None:
    help_text = "What this traffic costs on a hosted API today. You can type its currency's sign."
    _amount_box(draft, "api_spend", "Your API bill ({} a month)", help=help_text)


def request_lengths(draft: Draft) -> None:
    """Shows the boxes for the token counts to assume where a run gives none."""
    for end in ("input", "output"):
        label, help_text = (
            f"{end.capitalize()} tokens a request",
            "Used only where a run does not say.",
        )
        fields.assumption_box(draft, f"{end}_tokens", label, optional=True, help=help_text)


def currency(draft: Draft) -> None:
    help_text = "Every price and result is converted to this currency."
    fields.assumption_select(draft, "currency", "Currency", CURRENCIES, help=help_text)


def exchange_rates(draft: Draft) -> None:
    for name, label in (("usd_per_gbp", "Dollars per pound"), ("eur_per_gbp", "Euros per pound")):
        help_text = f"It starts at the European Central Bank's rate of {RATES_DATE}."
        fields.assumption_box(draft, name, label, help=help_text)


def batch(draft: Draft) -> None:
    """Shows the boxes for a batch's size, deadline and servers."""
    fields.assumption_box(draft, "batch_requests", "Requests in the batch", optional=True)
    fields.assumption_box(draft, "deadline_hours", "Deadline (hours)")
    label = "Servers that you have"
    fields.assumption_box(
        draft, "batch_servers", label, optional=True, placeholder="as many as it takes"
    )


def priorities(draft: Draft) -> None:
    """Shows what the verdict should favour, and its licence and score requirements."""
    options = ("cost", "latency", "throughput", "quality", "safety")
    fields.assumption_select(
        draft, "priority", "What matters most", {option: option.capitalize() for option in options}
    )
    licence(draft)
    fields.assumption_box(draft, "min_quality", "Minimum score", optional=True)


def licence(draft: Draft) -> None:
    fields.assumption_checkbox(
        draft, "permissive_only", "Require a permissive licence", "Such as Apache 2.0 or MIT."
    )
