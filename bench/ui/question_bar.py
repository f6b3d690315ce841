"""Draws the bar at the top of a page, which picks the models, GPU, workload and SLA."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare.examples import ARTICLES, BENCHMARKS, EXAMPLES
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.candidate import CandidateSpec
from bench.core.hardware import EXAMPLE_DESCRIPTION, gpu_of
from bench.core.workload import Workload
from bench.formats import list_prices
from bench.service import selections
from bench.service.resolver import pinned_runs
from bench.ui import (
    address,
    extras,
    fields,
    my_server,
    show,
    sla_controls,
    task_form,
    workload_form,
)
from bench.ui.own_cards import on_own_cards, own_cards
from bench.ui.server import library
from bench.ui.state import WANTS_FILE, Workspace

ORDINALS = ("First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth")
OWN_FILE = "My own prompts or trace…"
MODEL_HELP = "Pick one, or type a Hugging Face id, a folder or an endpoint's model name."
GPU_HELP = (
    f"One server's cards. Pick one, or type 2x RTX 3090, RTX 4090 48GB or {EXAMPLE_DESCRIPTION}."
)
NO_RIVAL = "No second model"
MIXED = "Differs by model"


def question_bar(
    workspace: Workspace,
    with_models: bool = True,
    with_examples: bool = False,
    with_gpu: bool = True,
) -> None:
    """Draws the bar. `with_examples` adds a second row: examples, more models, a task and cards."""
    with st.container(key="question", horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        if with_models:
            for place in range(len(workspace.selection.specs)):
                _model_box(workspace, place)
        if with_gpu:
            _gpu_box(workspace, with_models)
        _workload_box(workspace, with_models)
        sla_controls.limits(workspace.draft)
        _more_limits(workspace)
    for name in [
        name for name in workspace.draft.errors if name.startswith("model-") or name == "gpu"
    ]:
        show.note(workspace.draft.errors.pop(name), "error")
    sla_controls.errors(workspace.draft)
    if WANTS_FILE in workspace.extras:
        workload_form.upload_form(workspace)
    elif with_examples and workspace.workload.upload:
        with show.catch_input_errors():
            workload_form.upload_summary(workspace)
    if with_examples:
        with st.container(key="asides", horizontal=True, vertical_alignment="bottom", gap="xsmall"):
            _example_pills(workspace)
            _add_model_popover(workspace)
            task_form.picker(workspace)
            own_cards(workspace)
            my_server.button()
        my_server.form(workspace)


def _width(text: str | None, minimum: int) -> int:
    return min(350, fields.width_for(text or MIXED, minimum, 50))


def change_model(workspace: Workspace, place: int, name: str) -> None:
    """Puts another model, run or hosted API in one place of the selection."""
    stored, spec = library().runs(), workspace.selection.specs[place]
    was_example = workspace.example is not None and place < 2
    selection = selections.unpinned(workspace.selection, stored, [0, 1] if was_example else [])
    name = name.strip() if name.strip() in stored else address.checked_name(name)
    # The endpoint is kept, since it may well serve the new model too.
    keeps_endpoint = spec.endpoint and name not in stored and not list_prices.names_an_api(name)
    new_spec = replace(spec, model=name) if keeps_endpoint else CandidateSpec(model=name)
    workspace.select(on_own_cards(workspace, selection.with_spec(place, new_spec)))


def _model_box(workspace: Workspace, place: int) -> None:
    """Shows the box for the model at one place, and a button to remove it if there are over two."""
    spec, name = workspace.selection.specs[place], workspace.models[place]

    def remove(fewest: int = 2) -> None:
        specs = workspace.selection.specs
        if len(specs) > fewest and specs[place : place + 1] == (spec,):
            workspace.select(
                selections.with_gpu_and_workload(workspace.selection, library().runs()).without(
                    place
                )
            )

    def change(chosen: str) -> None:
        if chosen == NO_RIVAL:
            return remove(fewest=1)
        change_model(workspace, place, chosen)

    names = [*selections.choices(library()).models, name]
    if place == 1 and len(workspace.selection.specs) == 2:
        names.insert(0, NO_RIVAL)
    with st.container(
        horizontal=True, vertical_alignment="bottom", gap="xxsmall", wrap=False, width="content"
    ):
        fields.select(
            workspace.draft,
            f"model-{place}",
            f"{ORDINALS[place]} model",
            dict(zip(names, names, strict=True)),
            name,
            change,
            accept_new_options=True,
            help=MODEL_HELP,
            width=_width(name, 170),
        )
        if len(workspace.selection.specs) > 2:
            key, help_text = f"remove-{place}-{spec}", show.escape_label(f"Take {name} out")
            st.button("✕", key=key, help=help_text, on_click=remove, type="tertiary")


def _gpu_box(workspace: Workspace, with_models: bool) -> None:
    """Shows the GPU box.

    It is empty if a model is on another GPU, and disabled if all are endpoints or hosted APIs.
    """

    def change(gpu: str) -> None:
        workspace.select(
            selections.on_gpu(workspace.selection, library().runs(), address.checked_gpu(gpu))
        )

    pinned = pinned_runs(workspace.selection, library().runs()).values()
    used = {gpu_of(run.setup) for run in pinned if not run.setup.endpoint}
    used |= {spec.gpu for spec in workspace.selection.specs if spec.gpu and not spec.endpoint}
    value = None if with_models and used - {workspace.gpu} else workspace.gpu
    names = [*selections.choices(library()).gpus, workspace.gpu]
    options = dict(zip(names, names, strict=True))
    settings: dict[str, Any] = {"placeholder": MIXED, "width": _width(value, 150)}
    specs = selections.unpinned(workspace.selection, library().runs()).specs
    if with_models and all(spec.endpoint or list_prices.names_an_api(spec.model) for spec in specs):
        value, settings = None, {"placeholder": "The endpoints'", "width": 150, "disabled": True}
    settings |= {"accept_new_options": True, "help": GPU_HELP}
    fields.select(workspace.draft, "gpu", "GPU", options, value, change, **settings)


def _workloads_by_name(current: Workload) -> dict[str, Workload]:
    """Returns the workloads to offer, each under the shortest name that is not yet taken."""
    offered: dict[str, Workload] = {}
    for workload in dict.fromkeys([*selections.choices(library()).workloads, current]):
        details = [workload.lengths()]
        if workload.as_written:
            details.append("as written")
        if workload.extra_body:
            details.append("with an extra body")
        long_name = f"{workload.label} ({', '.join(details)})"
        names = (workload.label, long_name, f"{long_name}, variant {len(offered)}")
        offered[next(name for name in names if name not in offered)] = workload
    return offered


def _workload_box(workspace: Workspace, with_models: bool) -> None:
    """Shows the workload box. It is empty if a compared run is of another workload."""
    current = workspace.workload
    offered = _workloads_by_name(current)

    def change(name: str) -> None:
        extras.set_value(workspace, WANTS_FILE, name == OWN_FILE)
        if name != OWN_FILE:
            workspace.set_workload(offered[name])

    pinned = pinned_runs(workspace.selection, library().runs()).values()
    value = next((name for name, workload in offered.items() if workload == current), None)
    if with_models and not all(selections.is_on_workload(run, current) for run in pinned):
        value = None
    if WANTS_FILE in workspace.extras:
        value = OWN_FILE
    fields.select(
        workspace.draft,
        "workload",
        "Workload",
        {name: name for name in (*offered, OWN_FILE)},
        value,
        change,
        placeholder=MIXED,
        help=show.escape_label(f"{current.about} Tokens: {current.lengths()}."),
        width=_width(value, 170),
    )


def _more_limits(workspace: Workspace) -> None:
    popover = st.popover("More limits", type="tertiary", key="limits", on_change="rerun")
    if popover.open:
        with popover:
            sla_controls.more_limits(workspace.draft, workspace.usual_sla())


def _example_pills(workspace: Workspace) -> None:
    def change(name: str | None) -> None:
        if name:
            workspace.open_example(EXAMPLES[name])

    example = workspace.example if len(workspace.selection.specs) == 2 else None
    current = next((name for name, listed in EXAMPLES.items() if listed is example), None)
    for key, label, names in (
        ("article", "What the articles claim", list(ARTICLES)),
        ("example", "Example benchmarks", list(BENCHMARKS)),
    ):
        binding = fields.bind(workspace.draft, key, current if current in names else None, change)
        st.pills(label, names, wrap=False, **binding)
    if workspace.address_before_example is not None:
        help_text = "Back to the question that you had."
        undo = partial(workspace.load_address, workspace.address_before_example)
        st.button("Undo", help=help_text, on_click=undo, type="tertiary")
    if example and example.assumptions.sla != workspace.draft.assumptions.sla:
        sla_controls.preset_button(
            workspace.draft, example.assumptions.sla, "Use the example's SLA"
        )


def _add_model_popover(workspace: Workspace) -> None:
    def add(prefix: str, name: str) -> None:
        selection = selections.with_gpu_and_workload(workspace.selection, library().runs())
        spec = CandidateSpec(
            model=name if name in library().runs() else address.checked_name(prefix + name)
        )
        workspace.select(
            on_own_cards(
                workspace, selection._replace(specs=(*selection.specs, spec)[:MAX_CANDIDATES])
            )
        )
        st.session_state["add"] = False

    is_full = len(workspace.selection.specs) == MAX_CANDIDATES
    help_text = f"A comparison takes {wording.count(MAX_CANDIDATES, 'model')}." if is_full else None
    popover = st.popover(
        "Add a model",
        type="tertiary",
        key="add",
        on_change="rerun",
        disabled=is_full,
        help=help_text,
    )
    if not popover.open or is_full:
        return
    with popover:
        for label, prefix, names in (
            ("Another model", "", selections.choices(library()).models),
            ("Or a hosted API, at its list price", list_prices.PREFIX, list_prices.all_listed()),
        ):
            fields.select(
                workspace.draft,
                f"model-added-{prefix}",
                label,
                {name: name for name in names},
                None,
                partial(add, prefix),
                accept_new_options=not prefix,
                width=320,
            )
