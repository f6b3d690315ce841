"""The SLA as plain controls: a metric, a percentile and a limit."""

from collections.abc import Callable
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
FIRST_MS: dict[Metric, float] = {"ttft": 500, "tpot": 50, "e2e": 10_000}
PERCENTILES = (50, 90, 95, 99, 99.9)
METRIC_HELP = (
    "Time to first token (TTFT) is the wait for an answer to start. Time per token (TPOT) is for "
    "each one after it."
)
TYPED_HELP = "Such as: p99 TTFT < 300 ms and p95 TPOT < 50 ms"


def limits(draft: Draft) -> None:
    """For a horizontal container. `errors` goes below it."""
    for index, limit in enumerate(draft.given.sla.limits or [None]):
        with st.container(horizontal=True, gap="xxsmall", wrap=False, width="content"):
            _metric(draft, index, limit)
            if limit:
                _percentile_and_ms(draft, index, limit)


def errors(draft: Draft) -> None:
    for name in [name for name in draft.errors if name.startswith("limit-")]:
        fields.show_error(draft, name)


def _set(draft: Draft, index: int, limit: Limit | None) -> None:
    sla = draft.given.sla
    changed = (*sla.limits[:index], *filter(None, [limit]), *sla.limits[index + 1 :])
    draft.errors = {x: text for x, text in draft.errors.items() if not x.startswith("limit-")}
    draft.enter(sla=replace(sla, limits=changed))


def _metric(draft: Draft, index: int, limit: Limit | None) -> None:
    def change(metric: Any) -> None:
        if metric == NO_LIMIT:
            return _set(draft, index, None)
        # A limit that the user did not type would be far off for another metric.
        ms = limit.ms if limit and "sla" in draft.entered else FIRST_MS[metric]
        ms = FIRST_MS[metric] if limit and limit.ms == FIRST_MS[limit.metric] else ms
        _set(draft, index, Limit(metric, limit.percentile if limit else 99, ms))

    label, value = "And on" if index else "SLA on", limit.metric if limit else NO_LIMIT
    fields.select(
        draft, f"metric-{index}", label, METRICS, value, change, help=METRIC_HELP, width=172
    )


def _percentile_and_ms(draft: Draft, index: int, limit: Limit) -> None:
    def change_rank(text: str) -> None:
        rank = typed_number(text.strip().lower().removeprefix("p"), "%")
        _set(draft, index, replace(limit, percentile=rank or limit.percentile))

    def change_ms(text: str) -> None:
        ms = typed_number(text, "ms s")
        if ms is None:
            raise InputError("The SLA's limit needs a value. For none, pick “No limit”.")
        in_seconds = text.strip().lower().endswith("s") and not text.lower().count("ms")
        _set(draft, index, replace(limit, ms=ms * 1000 if in_seconds else ms))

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
    tie = fields.bound(draft, f"limit-ms-{index}", printed(limit.ms), change_ms)
    width = fields.width_for(printed(limit.ms), 80)
    st.text_input("Limit (ms)", autocomplete="off", width=width, **tie)


def more(draft: Draft, usual: Sla | None = None) -> None:
    """Further limits, failures, and the whole SLA as text."""
    sla = draft.given.sla
    unused = [x for x in FIRST_MS if x not in {limit.metric for limit in sla.limits}] or ["ttft"]
    another = Limit(unused[0], 95, FIRST_MS[unused[0]])
    st.button("Add a limit", on_click=partial(_set, draft, len(sla.limits), another))

    def change_failures(percent: float | None) -> None:
        if percent is None:
            raise InputError("The share of failed requests needs a value.")
        draft.enter(sla=replace(draft.given.sla, max_failure_rate=percent / 100))

    label = "Failed requests allowed (%)"
    fields.value_box(draft, "failures", label, sla.max_failure_rate * 100, change_failures)
    typed(draft, "sla", "The whole SLA, as text", sla, lambda new: draft.enter(sla=new))
    if usual is not None and usual != sla:
        offer(draft, usual, f"Use the usual SLA ({usual.describe()})")


def typed(draft: Draft, name: str, label: str, sla: Sla, keep: Callable[[Sla], None]) -> None:
    usual_failures = sla.max_failure_rate == Sla().max_failure_rate
    text = sla.describe() if usual_failures else str(sla)
    tie = fields.bound(draft, name, text, lambda new: keep(parse_sla(new)))
    st.text_input(label, help=show.plain(TYPED_HELP), **tie)
    fields.show_error(draft, name)


def offer(draft: Draft, sla: Sla, label: str) -> None:
    """Taking it hands the SLA back to examples and workloads."""

    def take() -> None:
        draft.entered.discard("sla")
        draft.given = replace(draft.given, sla=sla)

    st.button(label, on_click=take, type="tertiary")
