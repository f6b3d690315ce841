"""What was understood of a traffic profile, in words and as a chart."""

from bench import wording
from bench.core.assumptions import Assumptions, ProfileDetail
from bench.core.document import Chart, Series

_SPANS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def _detail(given: Assumptions) -> ProfileDetail:
    hours = given.hourly_requests
    return given.profile_detail or ProfileDetail(
        window_s=3600, span_s=3600 * len(hours), outline=tuple(x / max(hours) for x in hours)
    )


def _span(seconds: float) -> str:
    noun, size = next((x for x in _SPANS if seconds >= x[1]), _SPANS[-1])
    amount = wording.number(seconds / size)
    return f"{amount} {noun}{'' if amount == '1' else 's'}"


def profile_points(given: Assumptions) -> list[str]:
    """The first gives the peak and its window. Empty with no profile."""
    if not given.has_profile:
        return []
    detail, peak = _detail(given), wording.number(given.peak)
    opening, window = f"A profile of {_span(detail.span_s)}", _span(detail.window_s)
    if given.profile_hides_peak:
        return [
            f"{opening}, whose busiest {window} averages {wording.number(given.busiest_rps)} "
            f"req/s. That is too coarse to show a peak, so {peak} req/s is assumed: a peak factor "
            f"of {given.peak_factor:g}.",
            *detail.notes,
        ]
    return [f"{opening}, peaking at {peak} req/s over {window}.", *detail.notes]


def profile_chart(given: Assumptions) -> Chart:
    detail = _detail(given)
    noun, size = next((x for x in _SPANS if detail.span_s >= 3 * x[1]), _SPANS[-1])
    # The last value is repeated, to give its stair a width.
    rps = [share * given.busiest_rps for share in (*detail.outline, *detail.outline[-1:])]
    x = [n * detail.span_s / size / len(detail.outline) for n in range(len(rps))]
    return Chart(
        title="Your traffic",
        x_label=f"{noun.capitalize()}s from the start",
        y_label="req/s",
        series=[
            Series(name="Traffic", owner="neutral", x=x, y=rps, style="stairs", in_legend=False)
        ],
    )
