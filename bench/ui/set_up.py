"""The Set-up tab: what each model rests on and is served with, and the workload's details."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.report.evidence_wording import rests_on
from bench.core import catalogue, thinking
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.endpoint_access import EndpointAccess
from bench.core.setups import (
    ADVANCED_SETTINGS,
    PRECISION,
    SERVER_SETTINGS,
    SPEC_METHOD,
    THINKING,
    THINKING_TOKENS,
    EngineSettings,
    Setting,
    shown,
)
from bench.core.time_limits import DEFAULT_BUDGET_S, QUICK_BUDGET_S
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
from bench.ui.state import Workspace

BEST, USUAL = "best", "usual"
MINUTES = {
    "1": "1 min",
    f"{QUICK_BUDGET_S / 60:g}": "Quick, 2 min",
    f"{DEFAULT_BUDGET_S / 60:g}": "10 min",
    "30": "30 min",
    "60": "1 h",
    "180": "3 h",
}


def budget_s(space: Workspace) -> float:
    return 60 * float(extras.chosen(space, "minutes", MINUTES, f"{DEFAULT_BUDGET_S / 60:g}"))


def time_budget(space: Workspace) -> float:
    about = "Longer gives a narrower interval. Starting the engine comes on top."
    now = f"{budget_s(space) / 60:g}"
    extras.choice(space, "minutes", "Time for each model", MINUTES, now, help=about)
    return budget_s(space)


def set_up(space: Workspace, plan: BenchmarkPlan) -> None:
    candidates = space.candidates()
    with st.container():
        if plan.problem:
            show.note(plan.problem, "warning")
    *models, last = show.grid(len(candidates) + 1, 3, border=True)
    for place, column in enumerate(models):
        with column:
            _candidate(space, place, candidates[place], plan)
    with last:
        workload_form.details(space)
        time_budget(space)
        _time_needed(space)


def _candidate(space: Workspace, place: int, candidate: Candidate, plan: BenchmarkPlan) -> None:
    name, stored = space.models[place], library().runs()
    show.line(name, "title")
    show.line(rests_on(candidate))
    if list_prices.names_an_api(name):
        return
    near = plan.closest.get(place)
    if near and near.differences and near.run.id == candidate.evidence.id and not near.run.built_in:
        differences = wording.listed(wording.differences(near.differences))
        show.line(f"From a benchmark here it differs in {differences}.")
    _evidence(space, place, name)
    spec = selections.unpinned(space.selection, stored, [place]).specs[place]

    def change(**values: Any) -> None:
        selection = selections.unpinned(space.selection, library().runs(), [place])
        space.ask(selection.with_spec(place, replace(selection.specs[place], **values)))

    def change_endpoint(text: str) -> None:
        url = parse_address(text.strip()).url if text.strip() else None
        gpu = spec.gpu if bool(url) == bool(spec.endpoint) else None
        change(endpoint=url, access=EndpointAccess(typed_http=is_typed_as_http(text)), gpu=gpu)

    def change_setting(setting: Setting, value: Any) -> None:
        value = None if value == USUAL else value
        value = fields.whole(value, setting.label) if setting.kind is int else value
        value = setting.default if value is None else value
        unused = {"spec_tokens": None} if setting is SPEC_METHOD and not value else {}
        settings = replace(spec.settings, **{setting.name: value}, **unused)
        if not settings.thinking_tokens or (
            setting is THINKING and thinking.thinks(name, settings) is False
        ):
            settings = replace(settings, thinking_tokens=None)
        thinking.check(name, settings, space.workload)
        if not spec.endpoint:
            catalogue.choose_checkpoint(name, settings.precision)
        change(settings=settings)

    draft, of = space.draft, show.plain(name)
    if not spec.endpoint:
        precisions = {USUAL: "Whichever has the best evidence", **precision_names()}
        value, keep = spec.settings.precision or USUAL, partial(change_setting, PRECISION)
        key, label = f"precision-{place}", f"Precision of {of}"
        fields.select(draft, key, label, precisions, value, keep, help=PRECISION.help)
        fields.show_error(draft, key)
    _thinking(space, place, spec, change_setting)
    st.text_input(
        f"Endpoint for {of}",
        placeholder="none: Sizeup starts vLLM",
        help="The base URL of an OpenAI-compatible server that is already running.",
        **fields.bound(draft, f"endpoint-{place}", address.as_typed(spec) or "", change_endpoint),
    )
    fields.show_error(draft, f"endpoint-{place}")
    if spec.endpoint:
        tie = fields.bound(
            draft, f"its-gpu-{place}", spec.gpu or "", lambda gpu: change(gpu=gpu.strip() or None)
        )
        st.text_input(f"GPU behind {of}", placeholder="for the record", max_chars=100, **tie)
        return
    with st.expander("Its own GPU, and engine settings", key=f"engine-{place}"):
        names = [*selections.choices(library()).gpus, *filter(None, [spec.gpu])]
        fields.select(
            draft,
            f"gpu-{place}",
            f"GPU for {of}",
            {USUAL: "As the others"} | {gpu: gpu for gpu in names},
            spec.gpu or USUAL,
            lambda gpu: change(gpu=None if gpu == USUAL else address.checked_gpu(gpu)),
            accept_new_options=True,
        )
        fields.show_error(draft, f"gpu-{place}")
        for setting in (x for x in SERVER_SETTINGS if x not in (PRECISION, *ADVANCED_SETTINGS)):
            _setting(space, place, setting, spec.settings, change_setting)
    with st.expander("Batching, caching and speculation", key=f"rarer-{place}"):
        for setting in ADVANCED_SETTINGS:
            _setting(space, place, setting, spec.settings, change_setting)


def _setting(
    space: Workspace,
    place: int,
    setting: Setting,
    settings: EngineSettings,
    change: Callable[[Setting, Any], None],
) -> None:
    draft, key, label = space.draft, f"{setting.name}-{place}", setting.label
    value, keep = setting.value(settings), partial(change, setting)
    if setting.kind is bool:
        st.checkbox(label, help=setting.help, **fields.bound(draft, key, value, keep))
    elif setting.kind is not str:
        fields.value_box(draft, key, label, value, keep, placeholder="automatic", help=setting.help)
    elif setting.choices:
        options = {USUAL: "Not set", **{choice: shown(choice) for choice in setting.choices}}
        fields.select(draft, key, label, options, value or USUAL, keep, help=setting.help)
        fields.show_error(draft, key)
    else:
        tie = fields.bound(draft, key, value or "", lambda text: keep(text.strip() or None))
        st.text_input(label, placeholder="none", help=setting.help, **tie)
        fields.show_error(draft, key)


def _thinking(
    space: Workspace, place: int, spec: CandidateSpec, change: Callable[[Setting, Any], None]
) -> None:
    """Only what the model can do is offered."""
    name, draft, settings = space.models[place], space.draft, spec.settings
    of, thinks = show.plain(name), thinking.thinks(name, settings)
    if thinking.is_switchable(name) or settings.thinking:
        options = {USUAL: "Not set", "on": "On", "off": "Off"}
        key, value, keep = (
            f"thinking-{place}",
            settings.thinking or USUAL,
            partial(change, THINKING),
        )
        fields.select(draft, key, f"Thinking for {of}", options, value, keep, help=THINKING.help)
        fields.show_error(draft, key)
    elif thinks:
        show.line("It always thinks before it answers.")
    if settings.thinking_tokens or (thinks is not False and not space.workload.as_written):
        fields.value_box(
            draft,
            f"thinking-tokens-{place}",
            f"Thinking tokens for {of}",
            settings.thinking_tokens,
            partial(change, THINKING_TOKENS),
            placeholder="none counted",
            help=THINKING_TOKENS.help,
        )


def precision_names() -> dict[str, str]:
    return {x: shown(x) for x in PRECISION.choices}


def _evidence(space: Workspace, place: int, model: str) -> None:
    stored, spec = library().runs(), space.selection.specs[place]

    def change(run_id: str) -> None:
        selection = selections.unpinned(space.selection, library().runs(), [place])
        space.ask_of_evidence(
            selection if run_id == BEST else selection.with_spec(place, CandidateSpec(model=run_id))
        )

    predicted = (run for run in stored.values() if run.model == model and run.prediction)
    runs = [
        *runs_of_model(stored, model),
        *predicted,
        *filter(None, [stored.get(spec.model)]),
    ]
    if runs:
        options = {BEST: "The best there is"}
        options |= {run.id: run_label(run, with_model=False) for run in runs}
        value, label = spec.model if spec.model in stored else BEST, f"Evidence for {model}"
        fields.select(space.draft, f"evidence-{place}", show.plain(label), options, value, change)


def _time_needed(space: Workspace) -> None:
    """How long the SLA's percentile needs, at the slowest pace in hand or at example paces."""
    sla = space.draft.given.sla
    if not sla.limits:
        return
    rank = max(limit.percentile for limit in sla.limits)
    known = [capacity(each.run, sla).value for each in space.candidates() if each.run]
    times = [
        f"{wording.duration(seconds_for_percentile(rank, pace))} if a server manages "
        f"{wording.number(pace)} req/s"
        for pace in sorted(filter(None, known))[:1] or [1.0, 10.0]
    ]
    show.line(
        f"A firm p{rank:g} needs about {', or '.join(times)}. You can measure longer afterwards."
    )
