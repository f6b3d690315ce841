"""Defines what the user assumes in a comparison: an SLA, traffic, costs and priorities."""

from functools import cached_property
from operator import mul
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from bench.core.bursts import usual_burst_factor
from bench.core.errors import InputError, check_range
from bench.core.money import PER_POUND, Currency, Money
from bench.core.prices import HOURS_A_MONTH, PRICE_RANGES, Range
from bench.core.sla import Sla

if TYPE_CHECKING:  # it needs NumPy, which `--help` does not load
    from bench.core.trace_peaks import Peak

Letter = Literal["a", "b", "c", "d", "e", "f", "g", "h"]
"""The letter of a candidate's position in a comparison, which decides its colour."""
PaymentMethod = Literal["monthly", "hourly", "own"]
"""How a server is paid for."""
TrafficForm = Literal["peak", "day", "profile", "users"]
"""How the traffic is given: as a peak rate, requests a day, a profile, or users at once."""
Priority = Literal["cost", "latency", "throughput", "quality", "safety"]
FIRST_TWO_LETTERS: tuple[Letter, Letter] = ("a", "b")
LETTERS: tuple[Letter, ...] = get_args(Letter)
MAX_CANDIDATES = len(LETTERS)
PAYMENT_METHODS: dict[PaymentMethod, str] = {
    "monthly": "Rent by the month",
    "hourly": "Rent by the hour",
    "own": "Own",
}
PRICE_PERIODS: dict[PaymentMethod, str] = {
    "monthly": "a month",
    "hourly": "an hour",
    "own": "to buy",
}
MAX_PROFILE_HOURS = 24 * 366
QUALITY_RANGE = Range("A quality score", 0, 1_000_000)
CAPACITY_RANGE = Range("Capacity in req/s", 0.0001, 1_000_000)
RANGES = {
    "peak_rps": Range("Peak traffic in req/s", 0.0001, 10_000_000),
    "requests_per_day": Range("Requests a day", 1, 100_000_000_000),
    "users": Range("Users at once", 1, 10_000_000),
    "peak_factor": Range("The peak factor", 1, 100),
    "burst_factor": Range("The burst factor", 1, 100),
    "growth_pct": Range("Growth a month in %", 0, 100),
    "months": Range("Months ahead", 1, 60),
    "utilisation": Range("Utilisation", 0.01, 1),
    "spares": Range("Spare servers", 0, 10_000),
    "write_off_months": Range("The write-off period in months", 1, 240),
    "electricity_price": Range("The price of a kWh", 0, 100),
    "card_watts": Range("The card's power in W", 1, 100_000),
    "host_watts": Range("The host's power in W", 0, 100_000),
    "idle_power_pct": Range("Idle power in %", 0, 100),
    "overhead_pct": Range("Overhead in %", 0, 1000),
    "api_input_price": PRICE_RANGES["input"],
    "api_output_price": PRICE_RANGES["output"],
    "api_cached_input_price": PRICE_RANGES["cached_input"],
    "input_tokens": Range("Input tokens", 1, 1_000_000),
    "output_tokens": Range("Output tokens", 1, 1_000_000),
    "usd_per_gbp": Range("Dollars per pound", 0.01, 100),
    "eur_per_gbp": Range("Euros per pound", 0.01, 100),
    "min_quality": Range("The minimum quality score", 0, 1_000_000),
    "min_accuracy_pct": Range("The minimum accuracy in %", 0, 100),
    "tolerated_loss_pts": Range("The tolerated loss in points", 0, 100),
    "batch_requests": Range("The batch's volume", 1, 1e12),
    "deadline_hours": Range("The deadline in hours", 0.01, 10_000),
    "batch_servers": Range("Servers for the batch", 1, 1_000_000),
}
AMOUNT_RANGES = {
    "host_price": Range("The price of a host", 0, 100_000_000),
    "staff_cost": Range("The cost of staff time", 0, 100_000_000),
    "api_spend": Range("The monthly spend on the API", 0.01, 1_000_000_000),
}
"""The assumptions that are an amount with a currency of its own."""


class Growth(Struct, frozen=True):
    """How fast some traffic grew, in % a month, with its 95% interval."""

    pct: float
    low: float
    high: float

    @property
    def for_budget(self) -> float:
        """The growth to plan for. It is zero unless the traffic clearly grew."""
        return min(self.pct, RANGES["growth_pct"].high) if self.low > 0 else 0.0


class ProfileDetail(Struct, frozen=True, kw_only=True):
    """What a traffic file shows besides its hourly totals. None of it depends on the volume."""

    window_s: float
    """The length of time that each of the file's rates is averaged over."""
    span_s: float
    bursts: tuple[float, ...] = ()
    """Each hour's peak ÷ its average."""
    outline: tuple[float, ...] = ()
    """For a chart: the highest rate in each equal part of the span ÷ the highest of all."""
    notes: tuple[str, ...] = ()
    """Sentences on how the file was read."""
    growth: Growth | None = None
    """None if the profile is too short to show any."""
    is_observed: bool = False
    """Whether it comes from the servers' own metrics, and not from a file."""

    @property
    def growth_for_budget(self) -> float:
        return self.growth.for_budget if self.growth else 0.0


class Assumptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """Everything that the user assumes about a comparison, other than prices and scores.

    It is flat, so that each field is one widget, one option and one query parameter. Links store
    it, and a link with a field that is not here fails to open rather than losing that value. So
    removing a field needs a step in `bench.store.upgrade`.
    """

    sla: Sla = Sla()
    traffic_by: TrafficForm = "peak"
    peak_rps: float | None = None
    requests_per_day: float | None = None
    users: float | None = None
    """The people or agents with a session open at the busiest time, including those who pause."""
    user_pace_rps: float | None = None
    """The requests a second that each of them sends. It comes from the candidates' runs."""
    peak_factor: float = 2.0
    """Peak ÷ average."""
    hourly_requests: tuple[float, ...] = ()
    profile_detail: ProfileDetail | None = None
    burst_factor: float | None = None
    """A profile's busiest minute ÷ its busiest average. None takes the figure from real traces."""
    growth_pct: float = 0.0
    months: int = 12
    utilisation: float = 0.8
    spares: int = 0
    own_cards: str | None = None
    """The hardware that the user has, such as "2 × RTX 3090"."""

    currency: Currency = "GBP"
    """The currency that results are shown in. Each price keeps a currency of its own."""
    usd_per_gbp: float = PER_POUND["USD"]
    eur_per_gbp: float = PER_POUND["EUR"]
    pay: PaymentMethod = "monthly"
    autoscale: bool = False
    """Whether a fleet that is rented by the hour shrinks when traffic is low."""
    write_off_months: int = 36
    electricity_price: float = 0.25
    electricity_currency: Currency = "GBP"
    card_watts: float | None = None
    """Used where a run measured no power."""
    idle_power_pct: float = 10.0
    """What a card draws while it has no request, as a share of what it draws when busy."""
    host_watts: float = 100.0
    host_price: Money | None = None
    """To buy the machine that holds a server's cards, if their own price leaves it out."""
    overhead_pct: float = 20.0
    staff_cost: Money | None = None
    """The staff time that running the servers takes, a month."""
    api_spend: Money | None = None
    """What the traffic costs on a hosted API today, a month. It overrules the prices below."""
    api_input_price: float | None = None
    api_output_price: float | None = None
    api_cached_input_price: float | None = None
    api_currency: Currency = "USD"
    api_basis: str = ""
    """Where those prices came from, if not from the user, as in "the list price (…)"."""
    input_tokens: int | None = None
    """Used where a run does not give its lengths."""
    output_tokens: int | None = None
    capacity_from: Literal["runs", "typed"] = "runs"
    """For the budget page alone, which also works with no run."""
    batch_requests: float | None = None
    deadline_hours: float = 8.0
    batch_servers: int | None = None
    """The servers that the user has. Without it, a batch gets as many as its deadline needs."""

    priority: Priority = "cost"
    permissive_only: bool = False
    min_quality: float | None = None
    min_accuracy_pct: float | None = None
    tolerated_loss_pts: float | None = None
    """Percentage points of accuracy, against the most accurate candidate."""

    def __post_init__(self) -> None:
        for field, limits in RANGES.items():
            limits.check(getattr(self, field))
        for field, limits in AMOUNT_RANGES.items():
            if money := getattr(self, field):
                limits.check(money.amount)
        if self.min_accuracy_pct and self.min_accuracy_pct <= 1:
            raise InputError(
                f"The minimum accuracy is in percent, and {self.min_accuracy_pct:g} looks like a "
                f"share. Give {100 * self.min_accuracy_pct:g} if you mean that."
            )
        check_range("The length of your cards' name", len(self.own_cards or ""), 0, 100)
        check_range("The hours of a profile", len(self.hourly_requests), 0, MAX_PROFILE_HOURS)
        if self.hourly_requests:
            check_range("The busiest hour's requests", max(self.hourly_requests), 1, 3.6e10)
            if min(self.hourly_requests) < 0:
                raise InputError("An hour cannot have fewer than zero requests.")
        if self.profile_detail and self.profile_detail.bursts:
            bursts = self.profile_detail.bursts
            if len(bursts) != len(self.hourly_requests) or not all(
                1 <= burst < 1e9 for burst in bursts
            ):
                raise InputError("The profile's peaks do not match its hours. Give the file again.")

    @property
    def shared_pace_rps(self) -> float | None:
        """The pace that converts users to req/s. It is None unless the traffic is in users."""
        return self.user_pace_rps if self.traffic_by == "users" else None

    @property
    def counts_users(self) -> bool:
        return self.shared_pace_rps is not None

    @property
    def has_profile(self) -> bool:
        return self.traffic_by == "profile" and bool(self.hourly_requests)

    @property
    def estimated_growth(self) -> Growth | None:
        """The profile's own growth, if that is where a `growth_pct` above zero comes from."""
        detail = self.profile_detail if self.has_profile else None
        is_in_use = detail and self.growth_pct and self.growth_pct == detail.growth_for_budget
        return detail.growth if detail and is_in_use else None

    @property
    def profile_window_s(self) -> float:
        """The length of time that each of the profile's rates is averaged over."""
        return self.profile_detail.window_s if self.profile_detail else 3600

    @property
    def burst_allowance(self) -> float:
        """How far the busiest minute is taken to rise above the profile's busiest average."""
        return self.burst_factor or usual_burst_factor(self.profile_window_s)

    @property
    def peak_over_busiest(self) -> float:
        """The peak ÷ the highest rate that the profile shows."""
        return self.burst_allowance * (self.peak_factor if self.profile_hides_peak else 1)

    @property
    def profile_hides_peak(self) -> bool:
        """Whether the profile's rows span over an hour, so that the peak factor applies too."""
        return self.has_profile and self.profile_window_s > 3600

    @cached_property
    def hourly_peaks(self) -> tuple[float, ...]:
        """Each hour's highest rate in the profile, in requests an hour."""
        bursts = self.profile_detail.bursts if self.profile_detail else ()
        return tuple(map(mul, self.hourly_requests, bursts)) or self.hourly_requests

    @cached_property
    def busiest_rps(self) -> float:
        """The highest rate in the profile."""
        return max(self.hourly_peaks, default=0) / 3600

    @property
    def follows_profile(self) -> bool:
        """Whether a fleet rented by the hour can be sized for each of the profile's hours."""
        return self.has_profile and not self.profile_hides_peak

    @property
    def peak(self) -> float | None:
        """The peak traffic in req/s, in whichever form the traffic was given."""
        if self.traffic_by == "profile":
            return self.busiest_rps * self.peak_over_busiest or None
        if self.traffic_by == "day":
            return self.requests_per_day and self.requests_per_day / 86_400 * self.peak_factor
        if self.traffic_by == "users":
            return self.users and self.user_pace_rps and self.users * self.user_pace_rps
        return self.peak_rps

    @cached_property
    def average_share(self) -> float:
        """Average traffic ÷ peak."""
        if not self.has_profile:
            return 1 / self.peak_factor
        share = sum(self.hourly_requests) / len(self.hourly_requests) / max(self.hourly_peaks)
        return share / self.peak_over_busiest

    @property
    def api_list_price_source(self) -> str:
        """Names the list that the hosted API is billed by. A spend that was given overrules it."""
        return "" if self.api_spend else self.api_basis

    def requests_a_day(self, peak_rps: float) -> float:
        """Returns the requests on an average day, for traffic that has this peak."""
        return peak_rps * self.average_share * 86_400

    @property
    def requests_a_month(self) -> float | None:
        return self.peak and self.requests_a_day(self.peak) * HOURS_A_MONTH / 24

    def at_peak(self, peak_rps: float) -> "Assumptions":
        """Returns these assumptions at another peak rate. A traffic profile keeps its shape."""
        if pace := self.shared_pace_rps:
            return replace(self, users=min(max(1, peak_rps / pace), RANGES["users"].high))
        if not self.has_profile:
            return replace(self, traffic_by="peak", peak_rps=peak_rps)
        scale = peak_rps / (self.peak or 1)
        return replace(self, hourly_requests=tuple(hour * scale for hour in self.hourly_requests))

    def at_peak_of(self, peak: "Peak") -> "Assumptions":
        """Returns these assumptions with a trace's own peak and peak factor as their traffic."""
        factor = min(peak.factor, RANGES["peak_factor"].high)
        return replace(self, traffic_by="peak", peak_rps=peak.rps, peak_factor=factor)

    def with_profile(
        self, hourly_requests: tuple[float, ...], detail: ProfileDetail
    ) -> "Assumptions":
        """Returns these assumptions with a profile as their traffic, and with its growth."""
        return replace(
            self,
            traffic_by="profile",
            hourly_requests=hourly_requests,
            profile_detail=detail,
            growth_pct=detail.growth_for_budget,
        )

    def in_result_currency(self, money: Money | None) -> float:
        """Converts an amount to the currency that results are shown in. No amount adds nothing."""
        if money is None:
            return 0.0
        if money.currency == self.currency:
            return money.amount
        per_gbp = {"GBP": 1.0, "USD": self.usd_per_gbp, "EUR": self.eur_per_gbp}
        return money.amount / per_gbp[money.currency] * per_gbp[self.currency]
