"""Draws the controls that edit the SLA: a metric, a percentile and a time for each limit."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.sla import Limit, Metric, Sla, parse_sla
from bench.formats.typed_numbers import printed, typed_number
from bench.ui import fields, show
from bench.ui.draft import Draft

NO_LIMIT = "none"
METRICS: dict[str, str] = {
    "ttft": "Time to first token",
    "tpot": "Time per token",
    "e2e": "Whole answer",
    NO_LIMIT: "No limit",
}
DEFAULT_MS: dict[Metric, float] = {"ttft": 500, "tpot": 50, "e2e": 10_000}
"""The limit in milliseconds that each metric starts with."""
PERCENTILES = (50, 90, 95, 99, 99.9)
METRIC_HELP = (
    "Time to first token (TTFT) is the wait for an answer to start. Time per token (TPOT) is for "
    "each one after it."
)
TYPED_HELP = "Such as: p99 TTFT < 300 ms and p95 TPOT < 50 ms"


def limits(draft: Draft) -> None:
    """Shows the controls for each limit. Call it in a horizontal container, and `errors` below."""
    for index, limit in enumerate(draft.assumptions.sla.limits or [None]):
        with st.container(horizontal=True, gap="xxsmall", wrap=False, width="content"):
            _metric_box(draft, index, limit)
            if limit:
                _percentile_and_ms(draft, index, limit)


def errors(draft: Draft) -> None:
    """Shows the message for each limit that holds a refused value."""
    for name in [name for name in draft.errors if name.startswith("limit-")]:
        fields.show_error(draft, name)


def _set_limit(draft: Draft, index: int, limit: Limit | None) -> None:
    """Replaces the limit at this index, adds it at the end, or removes it if it is None."""
    sla = draft.assumptions.sla
    changed = (*sla.limits[:index], *filter(None, [limit]), *sla.limits[index + 1 :])
    draft.errors = {
        name: text for name, text in draft.errors.items() if not name.startswith("limit-")
    }
    draft.enter(sla=replace(sla, limits=changed))


def _metric_box(draft: Draft, index: int, limit: Limit | None) -> None:
    def change(metric: Any) -> None:
        if metric == NO_LIMIT:
            return _set_limit(draft, index, None)
        # Only a time that the user typed is kept. A default would be far off for another metric.
        if limit and "sla" in draft.entered and limit.ms != DEFAULT_MS[limit.metric]:
            ms = limit.ms
        else:
            ms = DEFAULT_MS[metric]
        _set_limit(draft, index, Limit(metric, limit.percentile if limit else 99, ms))

    label = "Second limit on" if index else "SLA on"
    value = limit.metric if limit else NO_LIMIT
    fields.select(
        draft, f"metric-{index}", label, METRICS, value, change, help=METRIC_HELP, width=172
    )


def _percentile_and_ms(draft: Draft, index: int, limit: Limit) -> None:
    def change_rank(text: str) -> None:
        rank = typed_number(text.strip().lower().removeprefix("p"), "%")
        _set_limit(draft, index, replace(limit, percentile=rank or limit.percentile))

    def change_ms(text: str) -> None:
        ms = typed_number(text, "ms s")
        if ms is None:
            raise InputError("The SLA's limit needs a value. For none, pick “No limit”.")
        in_seconds = text.strip().lower().endswith("s") and "ms" not in text.lower()
        _set_limit(draft, index, replace(limit, ms=ms * 1000 if in_seconds else ms))

    ranks = [f"p{rank:g}" for rank in sorted({*PERCENTILES, limit.percentile})]
    fields.select(
        draft,
        f"limit-rank-{index}",
        "Percentile",
        dict(zip(ranks, ranks, strict=True)),
        f"p{limit.percentile:g}",
        change_rank,
        accept_new_options=True,
        width=fields.width_for(f"p{limit.percentile:g}", 88, 54),
    )
    binding = fields.bind(draft, f"limit-ms-{index}", printed(limit.ms), change_ms)
    width = fields.width_for(printed(limit.ms), 80)
    st.text_input("Limit (ms)", autocomplete="off", width=width, **binding)


def more_limits(draft: Draft, usual: Sla | None = None) -> None:
    """Shows the rarer controls: another limit, the failure rate, and the whole SLA as text.

    If the `usual` SLA differs from the current one, it is offered too.
    """
    sla = draft.assumptions.sla
    used = {limit.metric for limit in sla.limits}
    unused = [metric for metric in DEFAULT_MS if metric not in used] or ["ttft"]
    another = Limit(unused[0], 95, DEFAULT_MS[unused[0]])
    st.button("Add a limit", on_click=partial(_set_limit, draft, len(sla.limits), another))

    def change_failures(percent: float | None) -> None:
        if percent is None:
            raise InputError("The share of failed requests needs a value.")
        draft.enter(sla=replace(draft.assumptions.sla, max_failure_rate=percent / 100))

    label = "Failed requests allowed (%)"
    fields.number_box(draft, "failures", label, sla.max_failure_rate * 100, change_failures)
    _text_box(draft)
    if usual is not None and usual != sla:
        preset_button(draft, None, f"Use the usual SLA ({usual.describe()})")


def _text_box(draft: Draft) -> None:
    """Shows the whole SLA as text that the user can edit."""
    sla = draft.assumptions.sla
    # `describe` leaves out the failure rate, so it serves only while that is the default.
    has_default_failures = sla.max_failure_rate == Sla().max_failure_rate
    text = sla.describe() if has_default_failures else str(sla)
    binding = fields.bind(draft, "sla", text, lambda new: draft.enter(sla=parse_sla(new)))
    st.text_input("The whole SLA, as text", help=show.escape_label(TYPED_HELP), **binding)
    fields.show_error(draft, "sla")


def preset_button(draft: Draft, sla: Sla | None, label: str) -> None:
    """Shows a button that switches to this SLA, or with None to the usual one.

    It does not count as the user's own, so an example or another selection replaces it.
    """

    def use_it() -> None:
        draft.entered.discard("sla")
        draft.preset_sla = sla

    st.button(label, on_click=use_it, type="tertiary")
