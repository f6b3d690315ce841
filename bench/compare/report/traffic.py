"""Describes the traffic in the form that it was given, and charts an uploaded profile."""

from bench import wording
from bench.compare.users import first_above, traffic_text
from bench.core.assumptions import Assumptions, ProfileDetail
from bench.core.document import Chart, Series

_TIME_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def as_entered(assumptions: Assumptions) -> str:
    """Words the traffic in the user's own unit, as in "400,000 requests a day"."""
    peak = assumptions.peak or 0
    if assumptions.counts_users:
        return f"{traffic_text(peak, assumptions)} at once"
    if assumptions.traffic_by == "day":
        return wording.count(round(assumptions.requests_per_day or 0), "request") + " a day"
    if assumptions.has_profile:
        return f"about {volume_text(peak, assumptions)}"
    rate = wording.number(peak, 6)
    return f"a peak of {rate} request{'' if rate == '1' else 's'} a second"


def volume_text(peak_rps: float, assumptions: Assumptions) -> str:
    """Words another amount of the same traffic, to three figures: in users, or requests a day."""
    if assumptions.counts_users:
        return f"{traffic_text(first_above(peak_rps, assumptions), assumptions)} at once"
    daily = float(f"{assumptions.requests_a_day(peak_rps):.3g}")
    return f"{wording.number(daily)} requests a day"


def _detail(assumptions: Assumptions) -> ProfileDetail:
    """Returns the profile's detail, or builds it from the hourly figures if there is none."""
    hours = assumptions.hourly_requests
    return assumptions.profile_detail or ProfileDetail(
        window_s=3600,
        span_s=3600 * len(hours),
        outline=tuple(requests / max(hours) for requests in hours),
    )


def _largest_unit(seconds: float, at_least: int = 1) -> tuple[str, int]:
    """Returns the name and length of the largest unit of time that fits so many times."""
    for noun, size in _TIME_UNITS:
        if seconds >= at_least * size:
            return noun, size
    return _TIME_UNITS[-1]


def _duration_text(seconds: float) -> str:
    noun, size = _largest_unit(seconds)
    amount = wording.number(seconds / size)
    return f"{amount} {noun}" if amount == "1" else f"{amount} {noun}s"


def profile_points(assumptions: Assumptions) -> list[str]:
    """Returns a sentence on the profile's peak, followed by any notes on how it was read.

    The list is empty if there is no profile.
    """
    if not assumptions.has_profile:
        return []
    detail = _detail(assumptions)
    window = _duration_text(detail.window_s).removeprefix("1 ")
    sentence = (
        f"Your traffic covers {_duration_text(detail.span_s)}. Over its busiest {window} it "
        f"averages {wording.number(assumptions.busiest_rps)} req/s"
    )
    if detail.is_observed:
        sentence = (
            f"In the last {_duration_text(detail.span_s)} that were observed, your traffic peaked "
            f"at {wording.number(assumptions.busiest_rps)} req/s."
        )
    elif assumptions.peak_over_busiest == 1:
        sentence += ", which is taken as the peak."
    else:
        sentence += f". {peak_sentence(assumptions)}"
    return [wording.paragraph(sentence, _growth_sentence(detail)), *detail.notes]


def _growth_sentence(detail: ProfileDetail) -> str:
    if detail.growth is None:
        return ""
    found, its_range = detail.growth, wording.growth_range(detail.growth)
    if found.low > 0:
        return f"It grew {wording.growth_with_range(found)}."
    return f"It {'shrank' if found.high < 0 else 'shows no clear growth'} ({its_range} a month)."


def peak_sentence(assumptions: Assumptions) -> str:
    """Says how a profile's peak allows for bursts. It is empty if no allowance was made."""
    if not assumptions.has_profile or assumptions.peak_over_busiest == 1:
        return ""
    window = _duration_text(assumptions.profile_window_s).removeprefix("1 ")
    times = f"{assumptions.burst_allowance:g} times the busiest {window}"
    if assumptions.profile_hides_peak:
        times = (
            f"{assumptions.peak_factor:g} times the busiest {window} for its busiest hour, and "
            f"{assumptions.burst_allowance:g} times that"
        )
    sentence = (
        f"The peak is taken as {wording.number(assumptions.peak)} req/s: {times}, for bursts."
    )
    if assumptions.burst_factor:
        return sentence
    return f"{sentence} Smooth traffic needs less, and a log of requests would show how much."


def profile_chart(assumptions: Assumptions) -> Chart:
    """Charts the profile's request rate over time."""
    detail = _detail(assumptions)
    noun, size = _largest_unit(detail.span_s, at_least=3)
    # The last value is repeated, to give its stair a width.
    rps = [share * assumptions.busiest_rps for share in (*detail.outline, *detail.outline[-1:])]
    x = [index * detail.span_s / size / len(detail.outline) for index in range(len(rps))]
    return Chart(
        title="Your traffic",
        x_label=f"{noun.capitalize()}s from the start",
        y_label="req/s",
        series=[
            Series(name="Traffic", owner="neutral", x=x, y=rps, style="stairs", in_legend=False)
        ],
    )
