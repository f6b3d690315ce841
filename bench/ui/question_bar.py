"""The top of a page: the models, the GPU, the workload and the SLA."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.examples import EXAMPLES
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.candidate import CandidateSpec
from bench.core.hardware import DESCRIBED, gpu_of
from bench.core.workload import Workload
from bench.formats import list_prices
from bench.service import selections
from bench.service.resolver import pinned_runs
from bench.ui import address, extras, fields, show, sla_controls, task_form, workload_form
from bench.ui.own_cards import own_cards, placed
from bench.ui.server import library
from bench.ui.state import WANTS_FILE, Workspace, usual_sla

PLACES = ("First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth")
OWN_FILE = "My own prompts or trace…"
MODEL_HELP = "Pick one, or type a Hugging Face id, a folder or an endpoint's model name."
GPU_HELP = f"One server's cards. Pick one, or type 2x RTX 3090, RTX 4090 48GB or {DESCRIBED}."
MIXED = "Differs by model"


def question_bar(
    space: Workspace, with_models: bool = True, with_gpu: bool = True, with_examples: bool = False
) -> None:
    with st.container(key="question", horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        for place in range(len(space.selection.specs) if with_models else 0):
            _model(space, place)
        if with_gpu:
            _gpu(space, with_models)
        _workload(space, with_models)
        sla_controls.limits(space.draft)
        if not with_examples:
            _more_limits(space)
    for name in [name for name in space.draft.errors if name.startswith("model-") or name == "gpu"]:
        show.note(space.draft.errors.pop(name), "error")
    sla_controls.errors(space.draft)
    if WANTS_FILE in space.extras:
        workload_form.own_file(space)
    elif with_examples and space.workload.upload:
        with show.bad_input():
            workload_form.understood(space)
    if with_examples:
        with st.container(key="asides", horizontal=True, vertical_alignment="center", gap="xsmall"):
            _examples(space)
            _add(space)
            task_form.picker(space)
            own_cards(space)
            _more_limits(space)


def _width(text: str | None, least: int) -> int:
    return min(350, fields.width_for(text or MIXED, least, 50))


def _model(space: Workspace, place: int) -> None:
    spec, name = space.selection.specs[place], space.models[place]

    def change(new: str) -> None:
        stored = library().runs()
        was_example = space.example is not None and place < 2
        selection = selections.unpinned(space.selection, stored, [0, 1] if was_example else [])
        new = new.strip() if new.strip() in stored else address.checked_name(new)
        # An endpoint is where a model is served, and may well serve the next one.
        stays = spec.endpoint and new not in stored and not list_prices.names_an_api(new)
        selection = selection.with_spec(
            place, replace(spec, model=new) if stays else CandidateSpec(model=new)
        )
        space.ask(placed(space, selection))

    def remove() -> None:
        if len(space.selection.specs) > 2 and space.selection.specs[place : place + 1] == (spec,):
            space.ask(selections.spelt_out(space.selection, library().runs()).without(place))

    names = [*selections.choices(library()).models, name]
    with st.container(
        horizontal=True, vertical_alignment="bottom", gap="xxsmall", wrap=False, width="content"
    ):
        fields.select(
            space.draft,
            f"model-{place}",
            f"{PLACES[place]} model",
            dict(zip(names, names, strict=True)),
            name,
            change,
            accept_new_options=True,
            help=MODEL_HELP,
            width=_width(name, 170),
        )
        if len(space.selection.specs) > 2:
            key, about = f"remove-{place}-{spec}", show.plain(f"Take {name} out")
            st.button("✕", key, about, remove, type="tertiary")


def _gpu(space: Workspace, with_models: bool) -> None:
    def change(gpu: str) -> None:
        space.ask(selections.on_gpu(space.selection, library().runs(), address.checked_gpu(gpu)))

    pinned = pinned_runs(space.selection, library().runs()).values()
    used = {gpu_of(run.setup) for run in pinned if not run.setup.endpoint}
    used |= {spec.gpu for spec in space.selection.specs if spec.gpu and not spec.endpoint}
    value = None if with_models and used - {space.gpu} else space.gpu
    names = [*selections.choices(library()).gpus, space.gpu]
    options = dict(zip(names, names, strict=True))
    settings: dict[str, Any] = {"placeholder": MIXED, "width": _width(value, 150)}
    specs = selections.unpinned(space.selection, library().runs()).specs
    if with_models and all(spec.endpoint or list_prices.names_an_api(spec.model) for spec in specs):
        value, settings = None, {"placeholder": "The endpoints'", "width": 150, "disabled": True}
    settings |= {"accept_new_options": True, "help": GPU_HELP}
    fields.select(space.draft, "gpu", "GPU", options, value, change, **settings)


def _workload(space: Workspace, with_models: bool) -> None:
    current, offered = space.workload, dict[str, Workload]()
    for workload in dict.fromkeys([*selections.choices(library()).workloads, current]):
        how = [workload.lengths(), *["as written"] * workload.as_written]
        how += ["with an extra body"] * bool(workload.extra_body)
        full = f"{workload.label} ({', '.join(how)})"
        names = (workload.label, full, f"{full}, variant {len(offered)}")
        offered[next(name for name in names if name not in offered)] = workload

    def change(name: str) -> None:
        extras.keep(space, WANTS_FILE, name == OWN_FILE)
        if name != OWN_FILE:
            space.take_workload(offered[name])

    pinned = pinned_runs(space.selection, library().runs()).values()
    value = next((name for name, workload in offered.items() if workload == current), None)
    if with_models and not all(selections.is_on_workload(run, current) for run in pinned):
        value = None
    if WANTS_FILE in space.extras:
        value = OWN_FILE
    fields.select(
        space.draft,
        "workload",
        "Workload",
        {name: name for name in (*offered, OWN_FILE)},
        value,
        change,
        placeholder=MIXED,
        help=show.plain(f"{current.about} Tokens: {current.lengths()}."),
        width=_width(value, 170),
    )


def _more_limits(space: Workspace) -> None:
    if (more := st.popover("More limits", type="tertiary", key="limits", on_change="rerun")).open:
        with more:
            workload = space.workload
            sla_controls.more(space.draft, None if workload.second_hand else usual_sla(workload))


def _examples(space: Workspace) -> None:
    def change(name: str | None) -> None:
        if name:
            space.open_example(EXAMPLES[name])

    example = space.example if len(space.selection.specs) == 2 else None
    current = next((name for name, one in EXAMPLES.items() if one is example), None)
    tie = fields.bound(space.draft, "example", current, change)
    st.pills("Examples", list(EXAMPLES), label_visibility="collapsed", wrap=False, **tie)
    if space.before_example is not None:
        about = "Back to the question that you had."
        undo = partial(space.go_to, space.before_example)
        st.button("Undo", help=about, on_click=undo, type="tertiary")
    if example and example.assumptions.sla != space.draft.given.sla:
        sla_controls.offer(space.draft, example.assumptions.sla, "Use the example's SLA")


def _add(space: Workspace) -> None:
    def add(prefix: str, name: str) -> None:
        selection = selections.spelt_out(space.selection, library().runs())
        spec = CandidateSpec(
            model=name if name in library().runs() else address.checked_name(prefix + name)
        )
        space.ask(
            placed(space, selection._replace(specs=(*selection.specs, spec)[:MAX_CANDIDATES]))
        )
        st.session_state["add"] = False

    full = len(space.selection.specs) == MAX_CANDIDATES
    about = f"A comparison takes {wording.count(MAX_CANDIDATES, 'model')}." if full else None
    more = st.popover(
        "Add a model", type="tertiary", key="add", on_change="rerun", disabled=full, help=about
    )
    if not more.open or full:
        return
    with more:
        for label, prefix, names in (
            ("Another model", "", selections.choices(library()).models),
            ("Or a hosted API, at its list price", list_prices.PREFIX, list_prices.everything()),
        ):
            fields.select(
                space.draft,
                f"model-added-{prefix}",
                label,
                {name: name for name in names},
                None,
                partial(add, prefix),
                accept_new_options=not prefix,
                width=320,
            )
