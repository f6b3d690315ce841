"""Importing: a preview of dropped files, and a form for a published claim."""

import hashlib
from collections.abc import Sequence
from typing import Any

import streamlit as st

from bench import wording
from bench.core import catalogue, hardware
from bench.core.evaluation import EvaluationWithAnswers
from bench.core.money import SYMBOLS, Money
from bench.core.run import Claims, Run
from bench.core.sla import METRIC_NAMES, Sla
from bench.core.step import Step
from bench.evaluate import report
from bench.formats.importing import SUFFIXES, File, Names, Understood, Unread, to_runs, understand
from bench.formats.logs import detect
from bench.formats.logs.log import Log, to_whole
from bench.formats.results import sweeps
from bench.formats.results.detect import TOOLS
from bench.formats.results.plain_table import TEMPLATE
from bench.formats.results.reading import Reading, latencies, text
from bench.report.step_details import stated_setup, steps_table
from bench.service import evaluations, runs
from bench.ui import actions, extras, fields, nav, show, tabs
from bench.ui.server import library
from bench.ui.set_up import precision_names
from bench.ui.state import Workspace

NO_MODEL = "a model that the files do not name"
NOT_GIVEN = "Not given"
"""The value in the address for a name that the user left out. It must never change."""
NOT_GIVEN_LABEL = "Not given"
ORIGINS = {"files": "Files", "folder": "A folder", "claim": "A published claim"}
DROPS_KEPT = 4
CAUSES_SHOWN = 20
ALREADY_HERE = "This run is already in the store."


def import_forms(space: Workspace) -> None:
    show.line("Import results", "headline")
    logs = f"The per-item logs of {detect.TOOLS} become evaluations."
    show.line(f"Drop files from {TOOLS}. The files of one sweep become one run. {logs}", "reason")
    origin = extras.chosen(space, "import_from", ORIGINS)
    tie = fields.bound(
        space.draft, "import_from", origin, lambda new: extras.keep(space, "import_from", new)
    )
    st.segmented_control("From", ORIGINS, required=True, format_func=ORIGINS.__getitem__, **tie)
    with show.bad_input():
        if origin == "claim":
            _claim_form(space)
        else:
            _files_form(space, origin == "folder")


@st.cache_resource
def _drops() -> dict[str, list[File]]:
    """Held for all sessions, so that they outlast a page switch and a reload."""
    return {}


def _files_form(space: Workspace, folder: bool) -> None:
    def take(files: Sequence[Any]) -> None:
        before = _drops().get(space.extras.get("dropped", ""), [])
        both = {(x.name, x.data) for x in before} | {(x.name, x.getvalue()) for x in files}
        digest = hashlib.sha256()
        for name, data in sorted(both):
            digest.update(name.encode() + hashlib.sha256(data).digest())
        space.extras["dropped"] = key = digest.hexdigest()[:12]
        # As in a folder, a stray file among results is only skipped.
        _drops()[key] = [File(name, data, len(both) > 1) for name, data in sorted(both)]
        for old in list(_drops())[:-DROPS_KEPT]:
            del _drops()[old]

    several = "directory" if folder else True
    fields.upload(space.draft, "results", "Result files", take, accept_multiple_files=several)
    st.download_button("Template for a table", TEMPLATE, "sizeup-results.csv", "text/csv")
    if "dropped" not in space.extras:
        return
    files = _drops().get(space.extras["dropped"])
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Clear the files", on_click=_clear, args=[space])
        names = [file.name for file in files or ()]
        more = [f"{len(names) - 5:,} more"] if names[5:] else []
        show.line(wording.listed(names[:5] + more) or "They are no longer held. Drop them again.")
    if files:
        _preview(_understand(files, space.extras["dropped"]), space)


def _clear(space: Workspace, prefixes: tuple[str, ...] = ("dropped", "named_")) -> None:
    for name in [name for name in space.extras if name.startswith(prefixes)]:
        del space.extras[name]


@st.cache_resource(max_entries=2, show_spinner="Reading the files")
def _understand(_files: Sequence[File], digest: str) -> Understood:
    return understand(
        Unread(file.name, f"{file.name} lacks a result's ending, such as .json or .csv.")
        if file.optional and not file.name.lower().endswith(SUFFIXES)
        else file
        for file in _files
    )


def _name_box(
    space: Workspace, name: str, label: str, stated: str | None, known: list[str]
) -> str | None:
    options = {stated: stated} if stated else {NOT_GIVEN: NOT_GIVEN_LABEL}
    options |= {option: option for option in known}
    picked = extras.choice(space, name, label, options, accept_new_options=True)
    return None if picked == NOT_GIVEN else text(picked)


def _model_box(space: Workspace, stated: str | None, key: str) -> str | None:
    known = [model.name for model in catalogue.models().values()]
    return _name_box(space, f"{key}_model", "Model", stated, known)


def _gpu_box(space: Workspace, stated: str | None, key: str) -> str | None:
    return _name_box(space, f"{key}_gpu", "GPU", stated, [gpu.name for gpu in hardware.gpus()])


def _preview(found: Understood, space: Workspace) -> None:
    if found.skipped:
        causes = [f"Skipped: {cause}" for cause in found.causes.values()]
        more = [f"And {len(causes) - CAUSES_SHOWN:,} more."] if causes[CAUSES_SHOWN:] else []
        show.note("\n".join(causes[:CAUSES_SHOWN] + more), "warning")
    stored, here = runs.stored_workloads(library()), library().runs()
    workloads = list(dict.fromkeys(x.label for x in (*catalogue.workloads().values(), *stored)))
    # Every name is asked for first, since one run's may decide how another is told apart.
    places, named = [], []
    for sweep in found.sweeps:
        with st.container(border=True):
            heading = st.container()
            named.append((sweep, _names(sweep, space, workloads)))
            places.append((heading, st.container()))
    made = runs.as_stored(library(), to_runs(named, stored))
    for run, (heading, body) in zip(made, places, strict=True):
        with heading:
            _heading(run)
        with body:
            _details(run, run.id in here)
    for run in (run for run in found.bundled if not run.is_trial):
        known = f" {ALREADY_HERE}" if run.id in here else ""
        show.line(f"From a bundle: {run.model}, {wording.source(run)}.{known}")
    ready = [run for run in (*made, *found.bundled) if run.model != NO_MODEL]
    new = [run for run in ready if not library().has_run(run.id)]
    wholes = _evaluations(found, space)
    fresh = [x for x in wholes if x.evaluation.id not in library().evaluations()]
    if new or fresh:
        label = f"Import {report.with_runs(len(new), len(fresh))}"
    elif ready or wholes:
        label = f"Open {report.with_runs(len(ready), len(wholes))}"
    else:
        label = f"Import {report.with_runs(len(made), len(found.logs))}"
    if st.button(label, type="primary", disabled=not (ready or wholes)):
        actions.import_runs(ready, found.uploads, wholes, found.tunings)
        _clear(space)
        if listed := [run for run in ready if not run.is_trial]:
            _open(listed, space)
        elif wholes:
            space.extras[tabs.LIBRARY_PARAMETER] = tabs.EVALUATIONS.key
            space.extras["evaluation"] = wholes[0].evaluation.id
        st.rerun()


def _evaluations(found: Understood, space: Workspace) -> list[EvaluationWithAnswers]:
    """Those that have a model. Logs that name the same one share a box for it."""
    groups: dict[str, list[Log]] = {}
    for log in found.logs:
        groups.setdefault(log.model or log.file, []).append(log)
    wholes = []
    for name, logs in groups.items():
        with st.container(border=True):
            show.line(f"{wording.count(len(logs), 'evaluation')} of {name}", "title")
            key = f"named_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
            if model := _model_box(space, logs[0].model, key):
                wholes += _scores([to_whole(log, model) for log in logs])
            else:
                show.note("Say which model this is, or it is left out.", "warning")
    if found.evaluations:
        show.line("From a bundle:")
        wholes += _scores(found.evaluations)
    return list({whole.evaluation.id: whole for whole in wholes}.values())


def _scores(wholes: list[EvaluationWithAnswers]) -> list[EvaluationWithAnswers]:
    show.table(report.table(evaluations.scored(wholes)))
    if warnings := dict.fromkeys(text for x in wholes for text in x.evaluation.warnings):
        show.note("\n".join(warnings), "warning")
    return wholes


def _names(sweep: Sequence[Reading], space: Workspace, workloads: list[str]) -> Names:
    first = sweep[0]
    # By content, so that a name typed for one file never stays behind for another.
    content = sweeps.to_run(sweep, first.model or NO_MODEL, first.gpu).id + first.file
    key = f"named_{hashlib.sha256(content.encode()).hexdigest()[:6]}"
    left, middle, right = st.columns(3)
    with left:
        model = _model_box(space, first.model, key)
    with middle:
        gpu = _gpu_box(space, first.gpu, key)
    with right:
        workload = _name_box(space, f"{key}_workload", "Workload", first.dataset, workloads)
    return Names(model or NO_MODEL, gpu, workload)


def _heading(run: Run) -> None:
    show.line(f"{wording.count(len(run.steps), 'step')} of {run.model}", "title")
    kept = "every request" if all(s.records for s in run.steps) else "only the percentiles given"
    show.line(f"{run.credit} {run.workload.lengths().capitalize()}; {kept}.")
    if facts := stated_setup(run):
        show.line(" · ".join(facts))


def _details(run: Run, is_here: bool) -> None:
    if run.model == NO_MODEL:
        show.note("Say which model this is, or it is left out.", "warning")
    elif is_here:
        show.note(ALREADY_HERE)
    elif not run.setup.gpu:
        show.note("The files do not say which GPU. Without it, the figures cannot be checked.")
    if run.warnings:
        show.note("\n".join(run.warnings), "warning")
    show.table(steps_table(run, None))


def _open(imported: Sequence[Run], space: Workspace) -> None:
    """Two runs or more go straight to a verdict."""
    if len(imported) == 1:
        space.extras |= {tabs.LIBRARY_PARAMETER: tabs.RUNS.key, "run": imported[0].id}
        st.rerun()
    has_latency = all(run.steps[0].latency_ms for run in imported if run.steps)
    space.compare([run.id for run in imported], None if has_latency else Sla())
    nav.switch(space, nav.COMPARE)


def _claim_form(space: Workspace) -> None:
    def figure(name: str, label: str, most: float = 1e9) -> float | None:
        return extras.number(space, f"claim_{name}", label, 0.001, most, placeholder="not given")

    def count(name: str, label: str) -> int | None:
        return extras.count(space, f"claim_{name}", label, 1, 1_000_000, placeholder="not given")

    setup, pace, speed = st.columns(3)
    with setup:
        model, gpu = _model_box(space, None, "claim"), _gpu_box(space, None, "claim")
        precisions = {NOT_GIVEN: NOT_GIVEN_LABEL, **precision_names()}
        picked: Any = extras.choice(space, "claim_precision", "Precision", precisions)
        precision = None if picked == NOT_GIVEN else picked
        titles = {workload.title: workload.title for workload in catalogue.workloads().values()}
        workload = extras.choice(space, "claim_workload", "Workload", titles)
        credit = extras.text(space, "claim_credit", "Where it was published", max_chars=300)
        by_vendor = not extras.switch(space, "claim_neutral", "The publisher does not sell this")
    with pace:
        rps = figure("rps", "Requests a second")
        tokens_per_s = figure("tokens", "Output tokens a second")
        clients = count("clients", "Concurrent clients")
        tokens_in, tokens_out = count("in", "Input tokens"), count("out", "Output tokens")
    with speed:
        kinds = {"undefined": "It does not say"} | {str(x): y for x, y in METRIC_NAMES.items()}
        kind = extras.choice(space, "claim_latency", "Its latency is", kinds)
        ms = {rank: figure(rank, f"{rank} latency (ms)") for rank in ("p50", "p95", "p99")}
        currency = space.draft.given.currency
        price = figure("price", f"Server price ({SYMBOLS[currency]} a month)", 1e7)
    if not st.button("Add this claim", type="primary"):
        return
    if any(name.startswith("claim_") for name in space.draft.errors):
        return show.note("Mend the marked figures first.", "error")
    stated = {rank: value for rank, value in ms.items() if value}
    step = Step(
        concurrency=clients,
        throughput_rps=rps,
        output_tokens_per_s=tokens_per_s,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        latency_ms=latencies(**{"ttft" if kind == "undefined" else kind: stated}),
    )
    claims = Claims(
        by_vendor=by_vendor,
        latency_undefined=kind == "undefined" and bool(stated),
        server_price=Money(price, currency) if price else None,
    )
    reading = Reading(
        tool="a form", step=step, model=model, gpu=gpu, precision=precision, dataset=workload
    )
    run = sweeps.to_claim(reading, credit.strip() or "Typed in; its source was not given.", claims)
    actions.import_runs([run], [])
    _clear(space, ("claim_",))
    _open([run], space)
