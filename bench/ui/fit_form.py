"""The "Will it fit" tab: any model's memory on a GPU, and roughly how fast it might be."""

from typing import Any, cast

import streamlit as st

from bench import wording
from bench.core import catalogue, hardware
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.setups import CONTEXT, GPUS, MEMORY_SHARE, PRECISION, EngineSettings, Precision
from bench.formats.config_values import Config
from bench.formats.model_config import read_config
from bench.memory.fit import DEFAULT_CONTEXT, DEFAULT_SHARE, GpuMemory
from bench.memory.subject import Subject, find_card, from_config, subject_named
from bench.report.load_charts import Shown, load_charts
from bench.service import estimates, saved_inputs, selections
from bench.service.memory_fit import fit
from bench.stats.capacity import capacity
from bench.ui import extras, fields, nav, show
from bench.ui.server import library
from bench.ui.set_up import USUAL, precision_names
from bench.ui.state import Workspace


def will_it_fit(space: Workspace) -> None:
    answer = st.container()
    with show.bad_input():
        subject, card, settings = _form(space)
        found = fit(subject, card, settings)
        with answer:
            show.verdict(report := found.report)
        figures, bar = st.columns(2)
        with figures:
            show.cards(report.cards)
        with bar:
            show.chart(report.charts[0], "memory")
        show.sections(report.sections)
        if found.fit.fits and card.name == hardware.read(space.gpu).card_name:
            _speed(space, subject, settings)


def _form(space: Workspace) -> tuple[Subject, GpuMemory, EngineSettings]:
    def take(file: Any) -> None:
        config = read_config(file.name, file.getvalue())
        space.extras["fit_config"] = saved_inputs.keep(library(), "config", (file.name, config))

    def take_model(name: str) -> None:
        space.extras.pop("fit_config", None)
        space.extras["fit_model"] = name

    own = space.extras.get("fit_config")
    model = space.extras.get("fit_model", next(iter(catalogue.models().values())).name)
    models, precisions, contexts = st.columns(3)
    with models:
        names = [*(one.name for one in catalogue.models().values()), model]
        fields.select(
            space.draft,
            "fit_model",
            "Model",
            dict(zip(names, names, strict=True)),
            None if own else model,
            take_model,
            accept_new_options=True,
            placeholder="Your config.json",
            help="Pick one, or type a Hugging Face id or a folder.",
        )
    with precisions:
        options = {USUAL: "As it is stored", **precision_names()}
        picked = extras.choice(space, "fit_precision", "Precision", options, help=PRECISION.help)
        precision = None if picked == USUAL else cast(Precision, picked)
    with contexts:
        about: dict[str, Any] = {"placeholder": f"{DEFAULT_CONTEXT:,}", "help": CONTEXT.help}
        limits = int(CONTEXT.low), int(CONTEXT.high)
        context = extras.count(space, "fit_context", CONTEXT.label, *limits, **about)
    with st.expander("A config.json or a card of your own, and more settings", key="fit-more"):
        fields.upload(space.draft, "config", "config.json", take, help="In place of the model.")
        sizes, shares, counts = st.columns(3)
        with sizes:
            about = {"placeholder": f"as the {space.gpu}", "help": "For a card that is not listed."}
            gib = extras.number(space, "fit_gib", "GPU memory (GiB)", 1.0, 1000, **about)
        with shares:
            about = {"placeholder": f"{DEFAULT_SHARE:g}", "help": MEMORY_SHARE.help}
            share = extras.number(space, "fit_share", MEMORY_SHARE.label, 0.05, 1, **about)
        with counts:
            cards = hardware.read(space.gpu)
            about = {"placeholder": str(cards.count), "help": GPUS.help}
            gpus = extras.count(space, "fit_gpus", "GPUs a server", 1, int(GPUS.high), **about)
    settings = EngineSettings(
        precision=precision,
        max_model_len=context,
        gpu_memory_utilization=share,
        tensor_parallel_size=gpus or cards.count,
    )
    if own:
        name, config = saved_inputs.kept(library(), "config", own, tuple[str, Config])
    subject = from_config(name, config, precision) if own else subject_named(model, precision)
    return subject, find_card(f"{gib}GiB" if gib else cards.card_name), settings


def _speed(space: Workspace, subject: Subject, settings: EngineSettings) -> None:
    gpu = hardware.read(space.gpu).with_count(settings.tensor_parallel_size).name
    is_upload = "fit_config" in space.extras
    try:
        if is_upload:
            run = estimates.estimate_of(subject, gpu, settings, space.workload)
        else:
            run = estimates.estimate_for(library(), subject.name, gpu, settings, space.workload)
    except InputError as error:
        return show.line(f"There is no estimate of its speed. {error}")
    sla, workload = space.draft.given.sla, run.workload
    found = capacity(run, sla)
    st.subheader("How fast it might be")
    show.line(
        f"{wording.origin(run).capitalize()} for {workload.label} ({workload.lengths()}) at "
        f"{sla.describe()}: {wording.capacity_figure(found)}. {wording.capacity_range(found)}",
        "reason",
    )
    said = [run.credit or "", *run.warnings, "Measure it before budgeting."]
    show.note(" ".join(said), "warning")
    show.charts(load_charts([Shown("a", run.model, run)], sla)[1:], "estimate")
    if is_upload:
        return show.line("To compare it, type its Hugging Face id, folder or path as a model.")
    selection = selections.spelt_out(space.selection, library().runs())
    spec = CandidateSpec(
        model=subject.name, gpu=None if gpu == space.gpu else gpu, settings=settings
    )
    if st.button("Add it to the comparison", disabled=len(selection.specs) == MAX_CANDIDATES):
        space.ask(selection._replace(specs=tuple(dict.fromkeys((*selection.specs, spec)))))
        nav.switch(space, nav.COMPARE)
