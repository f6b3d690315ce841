"""Draws the Set-up tab: each model's evidence and engine settings, and the workload's details."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.report.evidence_wording import describe_evidence
from bench.core import catalogue, thinking
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.endpoint_access import EndpointAccess
from bench.core.setups import (
    ADVANCED_SETTINGS,
    PRECISION,
    SERVER_SETTINGS,
    THINKING,
    THINKING_TOKENS,
    Setting,
    shown,
)
from bench.core.time_limits import default_budget_s
from bench.core.workload import Workload
from bench.formats import list_prices
from bench.measure.address import is_typed_as_http, parse_address
from bench.measure.search import seconds_for_percentile
from bench.report.run_list import run_label
from bench.service import selections
from bench.service.benchmark_plan import BenchmarkPlan
from bench.service.model_evidence import runs_of_model
from bench.stats.capacity import capacity
from bench.ui import address, extras, fields, show, workload_form
from bench.ui.server import library
from bench.ui.setting_fields import UNSET, setting_widget, with_value
from bench.ui.state import Workspace

BEST_EVIDENCE = "best"
"""The option that leaves Sizeup to choose a model's evidence."""
MINUTES = (1, 10, 30, 60, 180)


def _budget_options(workload: Workload) -> tuple[dict[str, str], str]:
    """Returns the label of each time that can be chosen, by its minutes, and the usual one."""
    quick, usual = (round(default_budget_s(workload.think_time_s, x) / 60) for x in (True, False))
    labels = {
        minutes: f"{minutes} min" if minutes % 60 else f"{minutes // 60} h"
        for minutes in sorted({*MINUTES, quick, usual})
        if minutes >= quick or not workload.has_sessions
    }
    labels[quick] = f"Quick, {labels[quick]}"
    return {str(minutes): label for minutes, label in labels.items()}, str(usual)


def budget_s(workspace: Workspace, workload: Workload | None = None) -> float:
    """Returns the time that a benchmark may spend on each model, in seconds."""
    options, usual = _budget_options(workload or workspace.workload)
    return 60 * float(extras.selected_option(workspace, "minutes", options, usual))


def time_budget(workspace: Workspace, workload: Workload) -> float:
    """Shows the box for the time to spend on each model, and returns that time in seconds."""
    help_text = "A longer benchmark is more precise. Starting the engine takes extra time."
    options, usual = _budget_options(workload)
    extras.select(workspace, "minutes", "Time for each model", options, usual, help=help_text)
    return budget_s(workspace, workload)


def set_up(workspace: Workspace, plan: BenchmarkPlan) -> None:
    candidates = workspace.candidates()
    with st.container():
        if plan.problem:
            show.note(plan.problem, "warning")
    *model_columns, workload_column = show.grid(len(candidates) + 1, 3, border=True)
    for place, column in enumerate(model_columns):
        with column:
            _candidate_column(workspace, place, candidates[place], plan)
    with workload_column:
        workload_form.details(workspace)
        time_budget(workspace, workspace.workload)
        _time_needed(workspace)


def _candidate_column(
    workspace: Workspace, place: int, candidate: Candidate, plan: BenchmarkPlan
) -> None:
    """Draws one candidate's column: its evidence, precision, thinking, endpoint and settings."""
    name, stored = workspace.models[place], library().runs()
    show.line(name, "title")
    show.line(describe_evidence(candidate))
    if list_prices.names_an_api(name):
        return
    closest = plan.closest.get(place)
    if (
        closest
        and closest.differences
        and closest.run.id == candidate.evidence.id
        and not closest.run.built_in
    ):
        differences = wording.listed(wording.differences(closest.differences))
        show.line(f"A new benchmark here would differ from it in {differences}.")
    _evidence_box(workspace, place, name)
    spec = selections.unpinned(workspace.selection, stored, [place]).specs[place]

    def change(**values: Any) -> None:
        selection = selections.unpinned(workspace.selection, library().runs(), [place])
        workspace.select(selection.with_spec(place, replace(selection.specs[place], **values)))

    def change_endpoint(text: str) -> None:
        url = parse_address(text.strip()).url if text.strip() else None
        gpu = spec.gpu if bool(url) == bool(spec.endpoint) else None
        change(endpoint=url, access=EndpointAccess(typed_http=is_typed_as_http(text)), gpu=gpu)

    def change_setting(setting: Setting, value: Any) -> None:
        settings = with_value(spec.settings, setting, value)
        if not settings.thinking_tokens or (
            setting is THINKING and thinking.thinks(name, settings) is False
        ):
            settings = replace(settings, thinking_tokens=None)
        thinking.check(name, settings, workspace.workload)
        if not spec.endpoint:
            catalogue.choose_checkpoint(name, settings.precision)  # raises if there is none
        change(settings=settings)

    def widget(setting: Setting) -> None:
        key, value = f"{setting.name}-{place}", setting.value(spec.settings)
        setting_widget(draft, key, setting, value, partial(change_setting, setting))

    draft, shown_name = workspace.draft, show.escape_label(name)
    if not spec.endpoint:
        precisions = {UNSET: "Whichever has the best evidence", **precision_names()}
        value, on_change = spec.settings.precision or UNSET, partial(change_setting, PRECISION)
        key, label = f"precision-{place}", f"Precision of {shown_name}"
        fields.select(draft, key, label, precisions, value, on_change, help=PRECISION.help)
        fields.show_error(draft, key)
    _thinking_controls(workspace, place, spec, change_setting)
    st.text_input(
        f"Endpoint for {shown_name}",
        placeholder="none: Sizeup starts vLLM",
        help="The base URL of an OpenAI-compatible server that is already running.",
        **fields.bind(
            draft, f"endpoint-{place}", address.endpoint_as_typed(spec) or "", change_endpoint
        ),
    )
    fields.show_error(draft, f"endpoint-{place}")
    if spec.endpoint:
        binding = fields.bind(
            draft, f"its-gpu-{place}", spec.gpu or "", lambda gpu: change(gpu=gpu.strip() or None)
        )
        st.text_input(
            f"GPU behind {shown_name}", placeholder="for the record", max_chars=100, **binding
        )
        return
    with st.expander("Its own GPU, and engine settings", key=f"engine-{place}"):
        names = [*selections.choices(library()).gpus, *filter(None, [spec.gpu])]
        fields.select(
            draft,
            f"gpu-{place}",
            f"GPU for {shown_name}",
            {UNSET: "As the others"} | {gpu: gpu for gpu in names},
            spec.gpu or UNSET,
            lambda gpu: change(gpu=None if gpu == UNSET else address.checked_gpu(gpu)),
            accept_new_options=True,
        )
        fields.show_error(draft, f"gpu-{place}")
        for setting in SERVER_SETTINGS:
            if setting not in (PRECISION, *ADVANCED_SETTINGS):
                widget(setting)
    with st.expander("Batching, caching and speculation", key=f"rarer-{place}"):
        for setting in ADVANCED_SETTINGS:
            widget(setting)


def _thinking_controls(
    workspace: Workspace, place: int, spec: CandidateSpec, change: Callable[[Setting, Any], None]
) -> None:
    """Shows the controls for thinking, but only those that apply to this model."""
    name, draft, settings = workspace.models[place], workspace.draft, spec.settings
    shown_name = show.escape_label(name)
    thinks = thinking.will_think(name, settings, workspace.workload)
    if thinking.is_switchable(name) or settings.thinking:
        unset = replace(settings, thinking=None)
        is_off_if_unset = thinking.will_think(name, unset, workspace.workload) is False
        options = {
            UNSET: "Off by default" if is_off_if_unset else "Not set",
            "on": "On",
            "off": "Off",
        }
        key, value = f"thinking-{place}", settings.thinking or UNSET
        on_change = partial(change, THINKING)
        fields.select(
            draft, key, f"Thinking for {shown_name}", options, value, on_change, help=THINKING.help
        )
        fields.show_error(draft, key)
    elif thinks:
        show.line("It always thinks before it answers.")
    # Giving thinking tokens turns thinking on, for a model that has it on by default.
    if settings.thinking_tokens or thinks is not False or thinking.thinks(name, settings):
        fields.number_box(
            draft,
            f"thinking-tokens-{place}",
            f"Thinking tokens for {shown_name}",
            settings.thinking_tokens,
            partial(change, THINKING_TOKENS),
            placeholder="per answer",
            help=THINKING_TOKENS.help,
        )


def precision_names() -> dict[str, str]:
    """Returns the label of each precision."""
    return {precision: shown(precision) for precision in PRECISION.choices}


def _evidence_box(workspace: Workspace, place: int, model: str) -> None:
    """Shows the box that pins a model to one of its stored runs, if it has any."""
    stored, spec = library().runs(), workspace.selection.specs[place]

    def change(run_id: str) -> None:
        selection = selections.unpinned(workspace.selection, library().runs(), [place])
        workspace.select_from_evidence(
            selection
            if run_id == BEST_EVIDENCE
            else selection.with_spec(place, CandidateSpec(model=run_id))
        )

    predicted = (run for run in stored.values() if run.model == model and run.prediction)
    runs = [
        *runs_of_model(stored, model),
        *predicted,
        *filter(None, [stored.get(spec.model)]),
    ]
    if runs:
        options = {BEST_EVIDENCE: "The best there is"}
        options |= {run.id: run_label(run, with_model=False) for run in runs}
        value, label = (
            spec.model if spec.model in stored else BEST_EVIDENCE,
            f"Evidence for {model}",
        )
        fields.select(
            workspace.draft, f"evidence-{place}", show.escape_label(label), options, value, change
        )


def _time_needed(workspace: Workspace) -> None:
    """Says how long a benchmark needs in order to pin down the SLA's highest percentile.

    It assumes the lowest capacity among the candidates, or two example rates if none is known.
    """
    sla = workspace.draft.assumptions.sla
    if workspace.workload.has_sessions:
        usual = wording.duration(default_budget_s(workspace.workload.think_time_s))
        return show.line(
            f"Finding the number of users takes about {usual}, because each step must last for "
            "several of their pauses. You can measure longer afterwards."
        )
    if not sla.limits:
        return
    percentile = max(limit.percentile for limit in sla.limits)
    capacities = [
        capacity(candidate.run, sla).value for candidate in workspace.candidates() if candidate.run
    ]
    rates = sorted(filter(None, capacities))[:1] or [1.0, 10.0]
    times = [
        f"{wording.duration(seconds_for_percentile(percentile, rate))} if a server manages "
        f"{wording.number(rate)} req/s"
        for rate in rates
    ]
    show.line(
        f"Measuring p{percentile:g} reliably takes about {', or '.join(times)}. "
        "You can measure longer afterwards."
    )
