"""The widgets that ask a what-if."""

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


class Asked(NamedTuple):
    change: PredictionQuery
    """All that the fleet is sized by."""
    one_step: Callable[[], tuple[PredictionQuery, float]]
    """The single step, and its load."""


def question_form(space: Workspace, known: Workload, usual_rps: float) -> Asked | None:
    """None until a wanted trace has been given."""
    prompt, answer, arrive, load = st.columns(4)
    with arrive:
        kind = extras.choice(space, "if_arrivals", "Requests arrive", ARRIVALS)
    capped = kind == "trace"
    labels = LENGTH_CAP_LABELS if capped else LENGTH_LABELS
    lengths = []
    for column, part, least, now in (
        (prompt, "prompt", MIN_INPUT_TOKENS, known.input_tokens),
        (answer, "answer", 1, known.with_thinking(0).output_tokens),
    ):
        name = f"if_{part}_cap" if capped else f"if_{part}"
        label = labels[part]
        with column:
            unset = "no cap" if capped else f"{wording.number(now)}, as now"
            lengths.append(extras.count(space, name, label, least, MAX_TOKENS, placeholder=unset))
    tokens_in, tokens_out = lengths
    if capped:
        return _trace(space, tokens_in, tokens_out, load, usual_rps)
    with load:
        rate = _rate(space, usual_rps)
    change = PredictionQuery(input_tokens=tokens_in, output_tokens=tokens_out)
    if kind == "spike":
        return _spike(space, change, known.with_lengths(tokens_in, tokens_out), rate)
    if kind == "bursts":
        about = "How uneven the gaps between requests are. Random arrivals are 1."
        change = replace(
            change, burstiness=_number(space, "if_burstiness", "Burstiness", 1, 10, 2, about)
        )
    elif kind == "random":
        change = replace(change, burstiness=1.0)
    return Asked(change, lambda: (change, rate))


def _spike(space: Workspace, change: PredictionQuery, workload: Workload, rate: float) -> Asked:
    height, length = st.columns(2)
    with height:
        factor = _number(space, "if_spike", "The spike multiplies your peak by", 1, 10, 3)
    with length:
        about = "For the single step below. The fleet carries the spike for as long as it lasts."
        seconds = _number(space, "if_spike_s", "It lasts for (s)", 1, 3600, 30, about)

    def one_step() -> tuple[PredictionQuery, float]:
        question = with_spike(workload, rate, factor, seconds)
        return question, recorded_rate(question.trace, len(question.trace))

    return Asked(replace(change, spike=factor), one_step)


def _number(
    space: Workspace,
    name: str,
    label: str,
    low: float,
    high: float,
    usual: float,
    about: str | None = None,
) -> float:
    unset = wording.number(usual)
    return (
        extras.number(space, name, label, float(low), high, placeholder=unset, help=about) or usual
    )


def _rate(space: Workspace, usual_rps: float) -> float:
    usual = min(MAX_RATE, max(0.001, float(f"{usual_rps:.3g}")))
    about = "For the single step below. The fleet is sized for your traffic."
    return _number(space, "if_rate", "Load on a server (req/s)", 0.001, MAX_RATE, usual, about)


def _trace(
    space: Workspace, most_in: int | None, most_out: int | None, load: Any, usual_rps: float
) -> Asked | None:
    def take(file: Any) -> None:
        digest = saved_inputs.keep_upload(library(), read_trace(file.name, file.getvalue()))
        space.extras |= {"if_trace": digest, "if_trace_name": file.name}

    about = "In Azure's, BurstGPT's or Mooncake's format."
    fields.upload(space.draft, "trace", "Trace", take, help=about)
    if "if_trace" not in space.extras:
        return None
    whole = saved_inputs.kept_upload(library(), space.extras["if_trace"])
    trace, name = cap_lengths(whole, most_in, most_out).trace, space.extras.get("if_trace_name")
    question = PredictionQuery(trace=trace, trace_name=name or "your trace")
    peak = peak_of(trace)
    show.note(f"{question.trace_name}: {trace_sentence(trace, peak)} The fleet is sized for it.")
    show.chart(trace_chart(trace, peak), "trace")
    with load:
        rate = _rate(space, min(peak.average_rps, usual_rps))
    return Asked(question, lambda: (question, rate))
