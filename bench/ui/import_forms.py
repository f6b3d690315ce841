"""Draws the Library's Import tab: a preview of uploaded files, and a form for a published claim."""

import hashlib
from collections.abc import Sequence
from typing import Any, cast, get_args

import streamlit as st

from bench import wording
from bench.core import catalogue, hardware
from bench.core.evaluation import EvaluationWithAnswers
from bench.core.money import SYMBOLS, Money
from bench.core.run import Claims, Run
from bench.core.setups import Precision, shown
from bench.core.sla import METRIC_NAMES
from bench.core.step import Step
from bench.evaluate import report
from bench.formats.importing import (
    SUFFIXES,
    File,
    ImportContents,
    SweepNames,
    UnreadableFile,
    read_files,
    to_runs,
)
from bench.formats.logs import detect
from bench.formats.logs.log import Log, to_evaluation
from bench.formats.results import sweeps
from bench.formats.results.detect import TOOLS
from bench.formats.results.plain_table import TEMPLATE
from bench.formats.results.reading import Reading, latencies, text
from bench.report.step_details import stated_setup, steps_table
from bench.service import evaluations, runs
from bench.stats.corrections import corrected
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
FILE_NAMES_SHOWN = 5
CAUSES_SHOWN = 20
ALREADY_HERE = "This run is already in the store."


def import_forms(workspace: Workspace) -> None:
    show.line("Import results", "headline")
    logs = f"The per-item logs of {detect.TOOLS} become evaluations."
    show.line(f"Drop files from {TOOLS}. The files of one sweep become one run. {logs}", "reason")
    origin = extras.selected_option(workspace, "import_from", ORIGINS)
    binding = fields.bind(
        workspace.draft,
        "import_from",
        origin,
        lambda new: extras.set_value(workspace, "import_from", new),
    )
    st.segmented_control("From", ORIGINS, required=True, format_func=ORIGINS.__getitem__, **binding)
    with show.catch_input_errors():
        if origin == "claim":
            _claim_form(workspace)
        else:
            _files_form(workspace, origin == "folder")


@st.cache_resource
def _dropped_files() -> dict[str, list[File]]:
    """Returns the recent uploads by digest. All sessions share them, so they outlast a reload."""
    return {}


def _files_form(workspace: Workspace, is_folder: bool) -> None:
    """Shows the uploader, and a preview of all the files that have been dropped on it."""

    def on_upload(files: Sequence[Any]) -> None:
        earlier = _dropped_files().get(workspace.extras.get("dropped", ""), [])
        contents = {(file.name, file.data) for file in earlier}
        contents |= {(file.name, file.getvalue()) for file in files}
        digest = hashlib.sha256()
        for name, data in sorted(contents):
            digest.update(name.encode() + hashlib.sha256(data).digest())
        workspace.extras["dropped"] = key = digest.hexdigest()[:12]
        # Among several files, one that cannot be read is skipped and does not fail the import.
        _dropped_files()[key] = [
            File(name, data, len(contents) > 1) for name, data in sorted(contents)
        ]
        for old in list(_dropped_files())[:-DROPS_KEPT]:
            del _dropped_files()[old]

    accepts = "directory" if is_folder else True
    fields.upload(
        workspace.draft, "results", "Result files", on_upload, accept_multiple_files=accepts
    )
    st.download_button("Template for a table", TEMPLATE, "sizeup-results.csv", "text/csv")
    if "dropped" not in workspace.extras:
        return
    files = _dropped_files().get(workspace.extras["dropped"])
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Clear the files", on_click=_clear, args=[workspace])
        names = wording.listed_up_to([file.name for file in files or ()], FILE_NAMES_SHOWN)
        show.line(names or "Those files are gone. Upload them again.")
    if files:
        _preview(_parse_files(files, workspace.extras["dropped"]), workspace)


def _clear(workspace: Workspace, prefixes: tuple[str, ...] = ("dropped", "named_")) -> None:
    """Removes the query parameters that start with these prefixes, which resets their widgets."""
    for name in [name for name in workspace.extras if name.startswith(prefixes)]:
        del workspace.extras[name]


@st.cache_resource(max_entries=2, show_spinner="Reading the files")
def _parse_files(_files: Sequence[File], digest: str) -> ImportContents:
    """Parses the files. The cache's key is `digest`, as Streamlit does not hash `_files`."""
    return read_files(
        UnreadableFile(file.name, f"{file.name} lacks a result's ending, such as .json or .csv.")
        if file.optional and not file.name.lower().endswith(SUFFIXES)
        else file
        for file in _files
    )


def _name_box(
    workspace: Workspace, name: str, label: str, stated: str | None, known: list[str]
) -> str | None:
    """Shows a box to pick or type a name, and returns it, or None if it is left out.

    `stated` is the name that the files give, which is the default.
    """
    options = {stated: stated} if stated else {NOT_GIVEN: NOT_GIVEN_LABEL}
    options |= {option: option for option in known}
    picked = extras.select(workspace, name, label, options, accept_new_options=True)
    return None if picked == NOT_GIVEN else text(picked)


def _model_box(workspace: Workspace, stated: str | None, key: str) -> str | None:
    known = [model.name for model in catalogue.models().values()]
    return _name_box(workspace, f"{key}_model", "Model", stated, known)


def _gpu_box(workspace: Workspace, stated: str | None, key: str) -> str | None:
    return _name_box(workspace, f"{key}_gpu", "GPU", stated, [gpu.name for gpu in hardware.gpus()])


def _preview(parsed: ImportContents, workspace: Workspace) -> None:
    """Shows what would be imported, with boxes for missing names, and the Import button."""
    if parsed.skipped:
        causes = [f"Skipped: {cause}" for cause in parsed.causes.values()]
        if len(causes) > CAUSES_SHOWN:
            causes[CAUSES_SHOWN:] = [f"And {len(causes) - CAUSES_SHOWN:,} more."]
        show.note("\n".join(causes), "warning")
    stored_workloads, stored_runs = runs.stored_workloads(library()), library().runs()
    all_workloads = (*catalogue.workloads().values(), *stored_workloads)
    workloads = list(dict.fromkeys(workload.label for workload in all_workloads))
    # Every name is asked for before any run is built, since one run's names can affect another's.
    containers, named = [], []
    for sweep in parsed.sweeps:
        with st.container(border=True):
            heading = st.container()
            named.append((sweep, _ask_names(sweep, workspace, workloads)))
            containers.append((heading, st.container()))
    sweep_runs = runs.as_stored(library(), to_runs(named, stored_workloads))
    for run, (heading, body) in zip(map(corrected, sweep_runs), containers, strict=True):
        with heading:
            _run_heading(run)
        with body:
            _run_details(run, run.id in stored_runs)
    for run in (run for run in parsed.bundled if not run.is_trial):
        remark = f" {ALREADY_HERE}" if run.id in stored_runs else ""
        show.line(f"From a bundle: {run.model}, {wording.source(run)}.{remark}")
    ready_runs = [run for run in (*sweep_runs, *parsed.bundled) if run.model != NO_MODEL]
    new_runs = [run for run in ready_runs if not library().has_run(run.id)]
    ready_evaluations = _preview_evaluations(parsed, workspace)
    new_evaluations = [
        answered
        for answered in ready_evaluations
        if answered.evaluation.id not in library().evaluations()
    ]
    if new_runs or new_evaluations:
        label = f"Import {report.count_runs_and_evaluations(len(new_runs), len(new_evaluations))}"
    elif ready_runs or ready_evaluations:
        label = f"Open {report.count_runs_and_evaluations(len(ready_runs), len(ready_evaluations))}"
    else:
        label = f"Import {report.count_runs_and_evaluations(len(sweep_runs), len(parsed.logs))}"
    if st.button(label, type="primary", disabled=not (ready_runs or ready_evaluations)):
        actions.import_runs(ready_runs, parsed.uploads, ready_evaluations, parsed.tunings)
        _clear(workspace)
        if visible_runs := [run for run in ready_runs if not run.is_trial]:
            _open_imported(visible_runs, workspace)
        elif ready_evaluations:
            workspace.extras[tabs.LIBRARY_PARAMETER] = tabs.EVALUATIONS.key
            workspace.extras["evaluation"] = ready_evaluations[0].evaluation.id
        st.rerun()


def _preview_evaluations(
    parsed: ImportContents, workspace: Workspace
) -> list[EvaluationWithAnswers]:
    """Previews the evaluations, and returns those whose model is known.

    Logs that name the same model share one box for its name.
    """
    groups: dict[str, list[Log]] = {}
    for log in parsed.logs:
        groups.setdefault(log.model or log.file, []).append(log)
    ready = []
    for name, logs in groups.items():
        with st.container(border=True):
            show.line(f"{wording.count(len(logs), 'evaluation')} of {name}", "title")
            key = f"named_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
            if model := _model_box(workspace, logs[0].model, key):
                from_logs = [to_evaluation(log, model) for log in logs]
                _show_scores(from_logs)
                ready += from_logs
            else:
                show.note("Say which model this is, or it is left out.", "warning")
    if parsed.evaluations:
        show.line("From a bundle:")
        _show_scores(parsed.evaluations)
        ready += parsed.evaluations
    return list({with_answers.evaluation.id: with_answers for with_answers in ready}.values())


def _show_scores(previewed: Sequence[EvaluationWithAnswers]) -> None:
    show.table(report.table(evaluations.scored(previewed)))
    warnings = (warning for answered in previewed for warning in answered.evaluation.warnings)
    if distinct := dict.fromkeys(warnings):
        show.note("\n".join(distinct), "warning")


def _ask_names(sweep: Sequence[Reading], workspace: Workspace, workloads: list[str]) -> SweepNames:
    """Asks for a sweep's model, GPU, workload and precision."""
    first = sweep[0]
    # The key depends on the content, so a name typed for one file never applies to another.
    content = sweeps.to_run(sweep, first.model or NO_MODEL, first.gpu).id + first.file
    key = f"named_{hashlib.sha256(content.encode()).hexdigest()[:6]}"
    left, middle, right, last = st.columns([3, 3, 3, 2])
    with left:
        model = _model_box(workspace, first.model, key)
    with middle:
        gpu = _gpu_box(workspace, first.gpu, key)
    with right:
        workload = _name_box(workspace, f"{key}_workload", "Workload", first.dataset, workloads)
    with last:
        stated = first.precision or NOT_GIVEN
        options = {stated: shown(first.precision) if first.precision else NOT_GIVEN_LABEL}
        options |= {choice: shown(choice) for choice in get_args(Precision)}
        picked = extras.select(workspace, f"{key}_precision", "Precision", options)
    precision = None if picked == NOT_GIVEN else cast(Precision, picked)
    return SweepNames(model or NO_MODEL, gpu, workload, precision)


def _run_heading(run: Run) -> None:
    show.line(f"{wording.count(len(run.steps), 'step')} of {run.model}", "title")
    detail = (
        "every request" if all(step.records for step in run.steps) else "only the percentiles given"
    )
    show.line(f"{run.credit} {run.workload.lengths().capitalize()}; {detail}.")
    if facts := stated_setup(run):
        show.line(" · ".join(facts))


def _run_details(run: Run, is_stored: bool) -> None:
    if run.model == NO_MODEL:
        show.note("Say which model this is, or it is left out.", "warning")
    elif is_stored:
        show.note(ALREADY_HERE)
    elif not run.setup.gpu:
        show.note("The files do not say which GPU. Without it, the figures cannot be checked.")
    if run.warnings:
        show.note("\n".join(run.warnings), "warning")
    show.table(steps_table(run, None))


def _open_imported(imported: Sequence[Run], workspace: Workspace) -> None:
    """Opens a single imported run in the Library, or compares several on the Compare page."""
    if len(imported) == 1:
        workspace.extras |= {tabs.LIBRARY_PARAMETER: tabs.RUNS.key, "run": imported[0].id}
        st.rerun()
    workspace.compare([run.id for run in imported])
    nav.switch(workspace, nav.COMPARE)


def _claim_form(workspace: Workspace) -> None:
    """Shows a form for figures that someone published, and stores them as a run."""

    def figure(name: str, label: str, most: float = 1e9) -> float | None:
        return extras.number_box(
            workspace, f"claim_{name}", label, 0.001, most, placeholder="not given"
        )

    def count(name: str, label: str) -> int | None:
        return extras.integer_box(
            workspace, f"claim_{name}", label, 1, 1_000_000, placeholder="not given"
        )

    setup_column, throughput_column, latency_column = st.columns(3)
    with setup_column:
        model, gpu = _model_box(workspace, None, "claim"), _gpu_box(workspace, None, "claim")
        precisions = {NOT_GIVEN: NOT_GIVEN_LABEL, **precision_names()}
        picked: Any = extras.select(workspace, "claim_precision", "Precision", precisions)
        precision = None if picked == NOT_GIVEN else picked
        titles = {workload.title: workload.title for workload in catalogue.workloads().values()}
        workload = extras.select(workspace, "claim_workload", "Workload", titles)
        credit = extras.text_box(workspace, "claim_credit", "Where it was published", max_chars=300)
        by_vendor = not extras.checkbox(
            workspace, "claim_neutral", "The publisher does not sell this"
        )
    with throughput_column:
        rps = figure("rps", "Requests a second")
        tokens_per_s = figure("tokens", "Output tokens a second")
        clients = count("clients", "Concurrent clients")
        tokens_in, tokens_out = count("in", "Input tokens"), count("out", "Output tokens")
    with latency_column:
        kinds = {"undefined": "It does not say"} | {
            str(metric): name for metric, name in METRIC_NAMES.items()
        }
        kind = extras.select(workspace, "claim_latency", "Its latency is", kinds)
        ms = {rank: figure(rank, f"{rank} latency (ms)") for rank in ("p50", "p95", "p99")}
        currency = workspace.draft.assumptions.currency
        price = figure("price", f"Server price ({SYMBOLS[currency]} a month)", 1e7)
    if not st.button("Add this claim", type="primary"):
        return
    if any(name.startswith("claim_") for name in workspace.draft.errors):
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
    _clear(workspace, ("claim_",))
    _open_imported([run], workspace)
