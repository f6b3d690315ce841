"""Groups of widgets that edit a draft: traffic, the fleet, money and priorities."""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from bench.compare.report.traffic import profile_chart, profile_points
from bench.core.assumptions import WAYS
from bench.core.errors import InputError, check_range
from bench.core.money import SYMBOLS, Money
from bench.formats.traffic import read_traffic
from bench.ui import fields, show
from bench.ui.draft import Draft
from bench.ui.fields import ladder

CURRENCIES = {code: f"{symbol} {code}" for code, symbol in SYMBOLS.items()}


def traffic_volume(draft: Draft) -> None:
    if draft.given.traffic_by == "peak":
        help_text = "Requests a second at the busiest time."
        fields.slider(draft, "peak_rps", "Peak traffic (req/s)", ladder(0.1, 5000), help_text)
    elif draft.given.traffic_by == "day":
        fields.slider(draft, "requests_per_day", "Requests a day", ladder(1000, 1e9))
    elif draft.given.peak:
        show.line(profile_points(draft.given)[0])


def traffic(draft: Draft) -> None:
    kinds = {"peak": "Peak req/s", "day": "Requests a day", "profile": "A profile or a log"}
    change = partial(_restate_traffic, draft)
    fields.select(draft, "traffic_by", "Traffic given as", kinds, draft.given.traffic_by, change)
    if draft.given.traffic_by == "profile":
        _profile(draft)
    traffic_volume(draft)
    if draft.given.has_profile:
        for note in profile_points(draft.given)[1:]:
            show.line(note)
        show.chart(profile_chart(draft.given), "profile-chart")
    if draft.given.traffic_by != "profile" or draft.given.profile_hides_peak:
        fields.slider(draft, "peak_factor", "Peak factor", ladder(1, 20), "Peak ÷ average traffic.")
    fields.slider(draft, "growth_pct", "Growth a month (%)", range(31))


def _restate_traffic(draft: Draft, kind: str) -> None:
    """The same traffic in the other unit, unless the user has given one there."""
    given = draft.given
    name = {"peak": "peak_rps", "day": "requests_per_day"}.get(kind)
    if name and name not in draft.entered and given.peak:
        same = given.peak if kind == "peak" else given.peak / given.peak_factor * 86_400
        with suppress(InputError):  # out of that unit's range
            draft.given = replace(given, **{name: float(f"{same:.10g}")})
    draft.enter(traffic_by=kind)


def _profile(draft: Draft) -> None:
    def take(file: Any) -> None:
        draft.enter(**read_traffic(file.name, file.getvalue())._asdict())

    about = "Requests or req/s at any regular interval, a Prometheus or Grafana export, or a log."
    fields.upload(draft, "profile", "Traffic over time (CSV or JSON)", take, help=about)


def fleet(draft: Draft) -> None:
    def change(percent: float | None) -> None:
        if percent is None:
            raise InputError("Utilisation needs a value.")
        check_range("Utilisation in %", percent, 1, 100)
        draft.enter(utilisation=percent / 100)

    label, about = (
        "Target utilisation (%)",
        "How much of its capacity a server may use at the peak.",
    )
    percent = round(100 * draft.given.utilisation, 9)
    fields.value_slider(draft, "utilisation", label, percent, change, range(20, 101, 5), about)
    fields.slider(draft, "spares", "Spare servers", range(11), "Kept idle, in case one fails.")


def way_to_pay(draft: Draft) -> None:
    fields.choice(draft, "pay", "Way to pay", WAYS, help="The one that the verdict and charts use.")


def ownership(draft: Draft) -> None:
    def change_kwh(amount: float | None) -> None:
        if amount is None:
            raise InputError("The price of a kWh needs a value.")
        draft.enter(electricity_price=amount, electricity_currency=draft.given.currency)

    given = draft.given
    fields.slider(draft, "write_off_months", "Write-off (months)", range(6, 73, 6))
    kwh = float(f"{given.shown(Money(given.electricity_price, given.electricity_currency)):.6g}")
    label = f"Electricity ({SYMBOLS[given.currency]} a kWh)"
    fields.value_box(draft, "electricity_price", label, kwh, change_kwh)
    about = "Of one card. Used only where none was measured."
    fields.number(draft, "card_watts", "Card power (W)", True, help=about)
    fields.number(draft, "host_watts", "Host power (W)", help="All of the server but the card.")
    fields.number(draft, "overhead_pct", "Overhead (%)", help="Space, cooling and upkeep, on top.")


def request_lengths(draft: Draft) -> None:
    for end in ("input", "output"):
        label, about = f"{end.capitalize()} tokens a request", "Used only where a run does not say."
        fields.number(draft, f"{end}_tokens", label, True, help=about)


def currency(draft: Draft) -> None:
    about = "Of every box and result. A price that you gave in another is converted."
    fields.choice(draft, "currency", "Currency", CURRENCIES, help=about)


def exchange_rates(draft: Draft) -> None:
    for name, label in (("usd_per_gbp", "Dollars per pound"), ("eur_per_gbp", "Euros per pound")):
        fields.number(draft, name, label, help="An assumption: use today's rate.")


def batch(draft: Draft) -> None:
    fields.number(draft, "batch_requests", "Requests in the batch", True)
    fields.number(draft, "deadline_hours", "Deadline (hours)")
    label = "Servers that you have"
    fields.number(draft, "batch_servers", label, True, placeholder="as many as it takes")


def priorities(draft: Draft) -> None:
    options = ("cost", "latency", "throughput", "quality", "safety")
    fields.choice(draft, "priority", "What matters most", {x: x.capitalize() for x in options})
    fields.switch(
        draft, "permissive_only", "Require a permissive licence", "Such as Apache 2.0 or MIT."
    )
    fields.number(draft, "min_quality", "Minimum score", optional=True)
