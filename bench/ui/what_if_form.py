"""Draws the form that describes a what-if: other lengths, bursts, a spike or a trace."""

from collections.abc import Callable
from typing import Any, NamedTuple

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core.arrivals import recorded_rate
from bench.core.trace_peaks import peak_of
from bench.core.workload import MAX_TOKENS, MIN_INPUT_TOKENS, Workload, cap_lengths
from bench.formats.uploads import read_trace
from bench.predict.query import PredictionQuery, with_spike
from bench.report.upload_preview import trace_chart, trace_sentence
from bench.service import saved_inputs
from bench.ui import extras, fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

ARRIVALS = {
    "same": "As they do now",
    "random": "At random",
    "bursts": "In bursts",
    "spike": "With a spike",
    "trace": "As in my trace",
}
LENGTH_LABELS = {"prompt": "Prompt tokens", "answer": "Answer tokens"}
LENGTH_CAP_LABELS = {"prompt": "Cap prompts at", "answer": "Cap answers at"}
MAX_RATE = 10_000.0


class WhatIfScenario(NamedTuple):
    """What the user wants predicted."""

    change: PredictionQuery
    """The change of traffic that the fleet is sized for."""
    one_step: Callable[[], tuple[PredictionQuery, float]]
    """Returns the query for the single simulated step, and its rate in req/s."""


def question_form(
    workspace: Workspace, workload: Workload, default_rps: float
) -> WhatIfScenario | None:
    """Shows the form and returns its scenario, or None while a trace has yet to be uploaded."""
    prompt_column, answer_column, arrivals_column, load_column = st.columns(4)
    with arrivals_column:
        kind = extras.select(workspace, "if_arrivals", "Requests arrive", ARRIVALS)
    capped = kind == "trace"
    labels = LENGTH_CAP_LABELS if capped else LENGTH_LABELS
    lengths = []
    for column, part, minimum, current in (
        (prompt_column, "prompt", MIN_INPUT_TOKENS, workload.input_tokens),
        (answer_column, "answer", 1, workload.with_thinking(0).output_tokens),
    ):
        name = f"if_{part}_cap" if capped else f"if_{part}"
        label = labels[part]
        with column:
            placeholder = "no cap" if capped else f"{wording.number(current)}, as now"
            lengths.append(
                extras.integer_box(
                    workspace, name, label, minimum, MAX_TOKENS, placeholder=placeholder
                )
            )
    tokens_in, tokens_out = lengths
    if capped:
        return _trace_form(workspace, tokens_in, tokens_out, load_column, default_rps)
    with load_column:
        rate = _rate_box(workspace, default_rps)
    change = PredictionQuery(input_tokens=tokens_in, output_tokens=tokens_out)
    if kind == "spike":
        return _spike_form(workspace, change, workload.with_lengths(tokens_in, tokens_out), rate)
    if kind == "bursts":
        help_text = "How uneven the gaps between requests are. Random arrivals are 1."
        change = replace(
            change,
            burstiness=_number_or_default(
                workspace, "if_burstiness", "Burstiness", 1, 10, 2, help_text
            ),
        )
    elif kind == "random":
        change = replace(change, burstiness=1.0)
    return WhatIfScenario(change, lambda: (change, rate))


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
        help_text = (
            "Only the test at one load, below, uses this. The fleet is sized for a lasting spike."
        )
        seconds = _number_or_default(
            workspace, "if_spike_s", "It lasts for (s)", 1, 3600, 30, help_text
        )

    def one_step() -> tuple[PredictionQuery, float]:
        question = with_spike(workload, rate, factor, seconds)
        return question, recorded_rate(question.trace, len(question.trace))

    return WhatIfScenario(replace(change, spike=factor), one_step)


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
    help_text = "Only the test at one load, below, uses this. The fleet is sized for your traffic."
    return _number_or_default(
        workspace, "if_rate", "Load on a server (req/s)", 0.001, MAX_RATE, default, help_text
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
    trace, name = (
        cap_lengths(uncapped, max_input, max_output).trace,
        workspace.extras.get("if_trace_name"),
    )
    question = PredictionQuery(trace=trace, trace_name=name or "your trace")
    peak = peak_of(trace)
    show.note(f"{question.trace_name}: {trace_sentence(trace, peak)} The fleet is sized for it.")
    show.chart(trace_chart(trace, peak), "trace")
    with load_column:
        rate = _rate_box(workspace, min(peak.average_rps, default_rps))
    return WhatIfScenario(question, lambda: (question, rate))
