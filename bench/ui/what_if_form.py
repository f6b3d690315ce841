"""Draws the form that describes a what-if: other lengths, arrivals or engine settings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core.arrivals import StepPlan, recorded_rate
from bench.core.scaling import scaled_to_context
from bench.core.setups import SETTINGS
from bench.core.trace_peaks import peak_of
from bench.core.workload import (
    LEAST_CONTEXT,
    MAX_CLIENTS,
    MAX_SPREAD,
    MAX_THINK_TIME_S,
    MAX_TOKENS,
    MIN_INPUT_TOKENS,
    Workload,
    cap_lengths,
    from_upload,
)
from bench.formats.uploads import read_trace
from bench.predict.query import MAX_REQUESTS, PredictionQuery, with_lengths_of, with_spike
from bench.predict.simulable import SIMULATED
from bench.report.upload_preview import trace_chart, trace_sentence
from bench.service import saved_inputs
from bench.service.bases import Changes
from bench.service.what_if import NO_CHANGES
from bench.ui import extras, fields, setting_fields, show
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.ui.workload_form import BURSTINESS, LENGTH_SPREAD, LENGTHS, SCALE_TO_CONTEXT

ARRIVALS = {
    "same": "As they do now",
    "random": "At random",
    "evenly": "Evenly",
    "bursts": "In bursts",
    "spike": "With a spike",
    "trace": "As in my trace",
}
LENGTH_LABELS = {"prompt": "Prompt tokens", "answer": "Answer tokens"}
LENGTH_CAP_LABELS = {"prompt": "Cap prompts at", "answer": "Cap answers at"}
MAX_RATE = 10_000.0
STEP_S, MIN_REQUESTS = 120, 30
TURNS_A_USER = 16
PREFIX = "if_"
ONLY_THE_STEP = "Only the test at one load, below, uses this. The fleet is sized for your traffic."
OFFERED = tuple(setting for setting in SETTINGS if setting in SIMULATED)


class WhatIfScenario(NamedTuple):
    """What the user wants predicted."""

    change: PredictionQuery
    """The change of traffic that the fleet is sized for."""
    one_step: Callable[[], tuple[PredictionQuery, StepPlan]]
    """Returns the query for the single simulated step, and its load."""
    settings: Changes = NO_CHANGES
    """The engine settings to change, for every model."""


def question_form(
    workspace: Workspace, workload: Workload, default_load: float
) -> WhatIfScenario | None:
    """Shows the form and returns its scenario, or None while a trace has yet to be uploaded.

    `default_load` is that of the single step: in users for sessions, and otherwise in req/s.
    """
    traffic, more = st.container(), st.expander("Engine settings, and more about the requests")
    with more:
        requests = _requests_form(workspace, workload)
        show.line(
            "These settings change for every model. Speculative decoding and natural stops cannot "
            "be simulated: choose them in Set-up, and run a benchmark."
        )
        setting_fields.settings_grid(workspace, PREFIX, OFFERED, unset="as now")
    with traffic:
        form = _sessions_form if workload.has_sessions else _traffic_form
        scenario = form(workspace, workload, requests, default_load)
    settings = setting_fields.entered(workspace, PREFIX, OFFERED)
    return scenario and scenario._replace(settings=settings)


def _requests_form(workspace: Workspace, workload: Workload) -> PredictionQuery:
    """Asks for the spread of the lengths and the shared prefix. A trace has its own."""
    has_new_trace = workspace.extras.get("if_arrivals") == "trace" and not workload.has_sessions
    if has_new_trace or workload.arrival == "trace" or workload.repeated_share is not None:
        return PredictionQuery()
    spread_column, prefix_column, *_ = st.columns(setting_fields.COLUMNS)
    with spread_column:
        label, help_text = LENGTH_SPREAD
        spread = extras.number_box(
            workspace, "if_spread", label, 0.0, MAX_SPREAD, placeholder="as now", help=help_text
        )
    with prefix_column:
        label, help_text = LENGTHS["shared_prefix_tokens"]
        as_now = f"{workload.shared_prefix_tokens:,}, as now"
        prefix = extras.integer_box(
            workspace, "if_prefix", label, 0, MAX_TOKENS, placeholder=as_now, help=help_text
        )
    return PredictionQuery(length_spread=spread, shared_prefix=prefix)


def _lengths_form(
    workspace: Workspace, workload: Workload, columns: Sequence[Any], as_caps: bool = False
) -> list[int | None]:
    """Asks for the mean prompt and answer, or for caps on those of a trace."""
    labels, lengths = LENGTH_CAP_LABELS if as_caps else LENGTH_LABELS, []
    for column, part, minimum, current in zip(
        columns, labels, (MIN_INPUT_TOKENS, 1), workload.mean_lengths, strict=True
    ):
        name = f"if_{part}_cap" if as_caps else f"if_{part}"
        placeholder = "no cap" if as_caps else f"{wording.number(current)}, as now"
        with column:
            lengths.append(
                extras.integer_box(
                    workspace, name, labels[part], minimum, MAX_TOKENS, placeholder=placeholder
                )
            )
    return lengths


def _sessions_form(
    workspace: Workspace, workload: Workload, requests: PredictionQuery, default_users: float
) -> WhatIfScenario:
    """Asks for the lengths and the think time of sessions, and adds them to `requests`."""
    *length_columns, think_column, load_column = st.columns(4)
    tokens_in, tokens_out = _lengths_form(workspace, workload, length_columns)
    with think_column:
        think_time_s = extras.number_box(
            workspace,
            "if_think_time",
            "Think time (s)",
            0.0,
            MAX_THINK_TIME_S,
            placeholder=f"{wording.number(workload.think_time_s)}, as now",
            help="The mean pause between the end of an answer and the next turn.",
        )
    with load_column:
        usual = max(1, round(default_users))
        users = (
            extras.integer_box(
                workspace,
                "if_users",
                "Users on a server",
                1,
                MAX_CLIENTS,
                placeholder=f"{usual:,}",
                help=ONLY_THE_STEP,
            )
            or usual
        )
    change = replace(
        requests, input_tokens=tokens_in, output_tokens=tokens_out, think_time_s=think_time_s
    )
    plan = StepPlan(users=users, requests=min(MAX_REQUESTS, TURNS_A_USER * users))
    return WhatIfScenario(change, lambda: (change, plan))


def _traffic_form(
    workspace: Workspace, workload: Workload, requests: PredictionQuery, default_rps: float
) -> WhatIfScenario | None:
    """Asks for the lengths and the arrivals, and adds them to `requests`."""
    prompt_column, answer_column, arrivals_column, load_column = st.columns(4)
    with arrivals_column:
        kind = extras.select(workspace, "if_arrivals", "Requests arrive", ARRIVALS)
    capped = kind == "trace"
    tokens_in, tokens_out = _lengths_form(
        workspace, workload, (prompt_column, answer_column), capped
    )
    if capped:
        return _trace_form(workspace, tokens_in, tokens_out, load_column, default_rps)
    with load_column:
        rate = _rate_box(workspace, default_rps)
    change = replace(requests, input_tokens=tokens_in, output_tokens=tokens_out)
    if kind == "spike":
        return _spike_form(workspace, change, with_lengths_of(change, workload), rate)
    if kind == "bursts":
        label, help_text = BURSTINESS
        change = replace(
            change,
            burstiness=_number_or_default(workspace, "if_burstiness", label, 1, 10, 2, help_text),
        )
    elif kind == "random":
        change = replace(change, burstiness=1.0)
    elif kind == "evenly":
        change = replace(change, arrival="constant")
    # A brief test at a set rate has no use for the trace's clock.
    brief = (
        replace(change, burstiness=1.0)
        if kind == "same" and workload.arrival == "trace"
        else change
    )
    return WhatIfScenario(change, lambda: (brief, _brief_step(brief, rate)))


def _brief_step(question: PredictionQuery, rate: float) -> StepPlan:
    requests = len(question.trace) or min(MAX_REQUESTS, max(MIN_REQUESTS, round(rate * STEP_S)))
    return StepPlan(rate=rate, requests=requests)


def _spike_form(
    workspace: Workspace, change: PredictionQuery, workload: Workload, rate: float
) -> WhatIfScenario:
    """Asks for a spike's height and length, and adds it to the scenario."""
    height, length = st.columns(2)
    with height:
        factor = _number_or_default(
            workspace, "if_spike", "The spike multiplies your peak by", 1, 10, 3
        )
    with length:
        help_text = "A queue can absorb a brief spike. One of over five minutes counts as lasting."
        seconds = _number_or_default(
            workspace, "if_spike_s", "It lasts for (s)", 1, 3600, 30, help_text
        )

    def one_step() -> tuple[PredictionQuery, StepPlan]:
        question = with_spike(workload, rate, factor, seconds)
        return question, _brief_step(question, recorded_rate(question.trace, len(question.trace)))

    return WhatIfScenario(replace(change, spike=factor, spike_s=seconds), one_step)


def _number_or_default(
    workspace: Workspace,
    name: str,
    label: str,
    low: float,
    high: float,
    default: float,
    help_text: str | None = None,
) -> float:
    """Shows a box for a number, and returns `default` while it is empty."""
    placeholder = wording.number(default)
    return (
        extras.number_box(
            workspace, name, label, float(low), high, placeholder=placeholder, help=help_text
        )
        or default
    )


def _rate_box(workspace: Workspace, default_rps: float) -> float:
    default = min(MAX_RATE, max(0.001, float(f"{default_rps:.3g}")))
    return _number_or_default(
        workspace, "if_rate", "Load on a server (req/s)", 0.001, MAX_RATE, default, ONLY_THE_STEP
    )


def _trace_form(
    workspace: Workspace,
    max_input: int | None,
    max_output: int | None,
    load_column: Any,
    default_rps: float,
) -> WhatIfScenario | None:
    """Asks for a trace and previews it with its lengths capped. Returns None without one."""

    def on_upload(file: Any) -> None:
        digest = saved_inputs.store_upload(library(), read_trace(file.name, file.getvalue()))
        workspace.extras |= {"if_trace": digest, "if_trace_name": file.name}

    help_text = "In Azure's, BurstGPT's or Mooncake's format."
    fields.upload(workspace.draft, "trace", "Trace", on_upload, help=help_text)
    if "if_trace" not in workspace.extras:
        return None
    uncapped = saved_inputs.load_upload(library(), workspace.extras["if_trace"])
    name = workspace.extras.get("if_trace_name") or "your trace"
    label, help_text = SCALE_TO_CONTEXT
    context = extras.integer_box(
        workspace, "if_context", label, LEAST_CONTEXT, MAX_TOKENS, placeholder="no", help=help_text
    )
    capped = cap_lengths(uncapped, max_input, max_output)
    workload = from_upload(name, capped, Workload(name=name))
    trace = scaled_to_context(workload, capped, context)[1].trace
    question = PredictionQuery(trace=trace, trace_name=name)
    peak = peak_of(trace)
    show.note(f"{question.trace_name}: {trace_sentence(trace, peak)} The fleet is sized for it.")
    show.chart(trace_chart(trace, peak), "trace")
    with load_column:
        rate = _rate_box(workspace, min(peak.average_rps, default_rps))
    return WhatIfScenario(question, lambda: (question, _brief_step(question, rate)))
