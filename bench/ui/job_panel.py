"""Watching jobs: position, stage, progress, a chart that fills in, the log and Cancel."""

from collections.abc import Mapping, Sequence
from functools import partial
from urllib.parse import parse_qsl

import streamlit as st

from bench import wording
from bench.core.assumptions import LETTERS
from bench.core.candidate_names import names_of
from bench.core.errors import StoreError
from bench.report.load_charts import Shown, load_charts
from bench.service import jobs, queue_wait, saved_inputs, selections, tuning
from bench.service.jobs import Job
from bench.tune.report import so_far
from bench.ui import actions, address, nav, show, tabs
from bench.ui.key_fields import key_fields
from bench.ui.server import library, require_operator
from bench.ui.state import Workspace

POLL_S = 2
FINISHED_SHOWN = 5
LOG_BYTES = 12_000


def _title(job: Job) -> str:
    return f"Job {job.id}: {queue_wait.title(job)}"


def active_jobs() -> None:
    if active := jobs.active(library()):
        st.fragment(_watch, run_every=POLL_S)(_stage_of(active))


def _stage_of(active: Sequence[Job]) -> list[tuple[int, ...]]:
    """It changes when a job ends or moves on to another model, and so when the page should."""
    made = (jobs.run_ids, jobs.evaluation_ids)
    return [(job.id, *(len(ids(library(), job.id)) for ids in made)) for job in active]


def _watch(expected: list[tuple[int, ...]]) -> None:
    require_operator()
    active = jobs.active(library())
    if _stage_of(active) != expected:
        st.rerun()
    try:
        jobs.check_room(library())
    except StoreError as error:  # which the worker, unable to write, cannot report
        show.note(str(error), "error")
    for position, job in enumerate(active):
        made = {n: library().load(id_) for n, id_ in jobs.run_ids(library(), job.id).items()}
        with st.container(border=True, gap="xsmall"):
            _progress(job, active[:position])
            if job.order.tunes:
                for one in (one for one in tuning.of_job(library(), job.id) if one.trials):
                    show.line(so_far(one))
            elif begun := {n: run for n, run in made.items() if run.steps}:
                named = zip(begun.items(), names_of(list(begun.values())), strict=True)
                shown = [Shown(LETTERS[n], name, run) for (n, run), name in named]
                charts = load_charts(shown, job.order.sla, as_curves=True)
                show.charts(charts[1:2] or charts, f"job-{job.id}", across=1)
            engine_log(job.id)


def _progress(job: Job, ahead: Sequence[Job]) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show.line(_title(job), "title")
        st.button(
            "Cancel",
            key=f"cancel-{job.id}",
            on_click=actions.cancel_job,
            args=[job.id],
            disabled=job.cancel_requested,
        )
    if job.state == "queued":
        show.line(queue_wait.describe(ahead) if ahead else "About to start.", "reason")
        if ahead:
            show.line(
                "Jobs run one at a time. To start sooner, cancel those above and resume later."
            )
        return
    doing = "tuning" if job.order.tunes else "measuring" if job.order.benchmarks else "asking"
    about = "at most" if job.order.tunes else "about"
    before = "\nIn all, " if "\n" in job.stage else ", "
    left = f"{before}{about} {wording.duration(job.left_s)} of {doing} left" if job.left_s else ""
    said = "Cancelling" if job.cancel_requested else f"{job.stage or 'Starting'}{left}"
    for line in said.splitlines():
        show.line(line, "reason")
    st.progress(min(1.0, max(0.0, job.progress)))
    if job.message:
        show.note(job.message, "warning")
    show.line("It goes on if you close this tab or restart the app.")


def engine_log(job_id: int) -> None:
    require_operator()
    path = jobs.engine_log(library(), job_id)
    if path.exists():
        with path.open("rb") as file, st.expander("Engine log", key=f"log-{job_id}"):
            file.seek(max(0, path.stat().st_size - LOG_BYTES))
            st.code(file.read().decode(errors="replace"), language=None, height=260)


def outcome(space: Workspace, keys: Mapping[str, str]) -> None:
    """Of the benchmark that the user is waiting for, once it has ended.

    `keys` are those whose fields are on the page already.
    """
    awaited = saved_inputs.awaited(library())
    if awaited is None or (job := jobs.get(library(), awaited[0])).active:
        return
    selection, _ = address.from_query(dict(parse_qsl(awaited[1])))
    forget = partial(saved_inputs.await_job, library(), None)
    if job.state == "cancelled" and selection != space.selection:
        return
    if job.state == "finished" and selection == space.selection:
        made = [] if job.order.step else list(jobs.run_ids(library(), job.id).values())
        if job.order.tunes:
            with_them = selections.showing_tuned_runs(
                selection, space.candidates(), library().load_all(made)
            )
        else:
            with_them = selections.showing_runs(selection, space.candidates(), made)
        if with_them != selection:
            space.ask(with_them)
            space.await_job(job.id)
            st.rerun()
        forget()
        return show.note(f"{_title(job)} has finished. {job.message}".strip(), "success")
    if job.state == "finished":
        show.note(f"{_title(job)} has finished.", "success")
    else:
        show.note(f"{_title(job)}\n{job.message}", "error" if job.state == "failed" else "info")
    if job.state == "failed" and any(side.endpoint for side in job.order.sides):
        show.line("To ask an endpoint for another name, type it into the model's box.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if job.state == "finished":
            st.button("Show the result", on_click=space.ask_of_evidence, args=[selection])
        else:
            _resume_button(job, keys)
        st.button("Dismiss", on_click=forget)
    if job.state == "failed":
        engine_log(job.id)


def earlier_jobs(space: Workspace) -> None:
    every = enumerate(jobs.ended(library(), -1))
    ended = [job for place, job in every if place < FINISHED_SHOWN or job.state != "finished"]
    if not ended and not jobs.active(library()):
        show.note("No benchmark has been run yet. Start one on the Compare page.")
    for job in ended:
        run_ids = list(jobs.run_ids(library(), job.id).values())
        with st.container(border=True):
            show.line(
                f"{_title(job)}. {job.state.capitalize()}, started {wording.age(job.created_at)}.",
                "title",
            )
            if job.message:
                show.line(job.message)
            with st.container(horizontal=True, vertical_alignment="bottom"):
                if len(run_ids) > 1 and st.button("Compare these runs", key=f"open-{job.id}"):
                    space.compare(run_ids, job.order.sla)
                    nav.switch(space, nav.COMPARE)
                if len(run_ids) == 1:
                    opened = {tabs.LIBRARY_PARAMETER: tabs.RUNS.key, "run": run_ids[0]}
                    st.button("Open its run", f"open-{job.id}", None, space.extras.update, [opened])
                if job.state != "finished":
                    _resume_button(job, {})
                if not (run_ids or jobs.evaluation_ids(library(), job.id)):
                    with st.popover("Delete", key=f"delete-job-{job.id}"):
                        st.caption("This also erases any uploaded text that nothing else uses.")
                        key = f"erase-job-{job.id}"
                        st.button("Delete this job", key, on_click=actions.erase_job, args=[job.id])
            engine_log(job.id)


def _resume_button(job: Job, keys: Mapping[str, str]) -> None:
    others = [side for side in job.order.sides if side.endpoint not in keys]
    typed_keys = {**keys, **key_fields(others, f"job-{job.id}")}
    if st.button("Resume", key=f"resume-{job.id}", help="Goes on from its last finished step."):
        with show.bad_input():
            actions.resume_job(job.id, typed_keys=typed_keys)
            st.rerun()
