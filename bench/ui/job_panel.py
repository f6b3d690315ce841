"""Shows jobs: the progress of active ones, the outcome of an awaited one, and earlier ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from urllib.parse import parse_qsl

import streamlit as st

from bench import wording
from bench.core.assumptions import LETTERS
from bench.core.candidate_names import names_of
from bench.core.errors import StoreError
from bench.report.load_charts import ChartedRun, load_charts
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
    """Shows the queued and running jobs, in a fragment that refreshes itself."""
    if active := jobs.active(library()):
        st.fragment(_watch, run_every=POLL_S)(_milestones(active))


def _milestones(active: Sequence[Job]) -> list[tuple[int, ...]]:
    """Returns each job's id with its numbers of runs and evaluations.

    These change when a job ends or moves on to another model, which is when the whole page
    should be drawn again.
    """
    return [
        (job.id, len(jobs.run_ids(library(), job.id)), len(jobs.evaluation_ids(library(), job.id)))
        for job in active
    ]


def _watch(expected: list[tuple[int, ...]]) -> None:
    """Draws each active job, or reruns the whole page if `_milestones` has changed."""
    require_operator()
    active = jobs.active(library())
    if _milestones(active) != expected:
        st.rerun()
    try:
        jobs.check_room(library())
    except StoreError as error:  # the worker cannot report a full disk, as it cannot write
        show.note(str(error), "error")
    for position, job in enumerate(active):
        run_ids = jobs.run_ids(library(), job.id)
        runs = {place: library().load(run_id) for place, run_id in run_ids.items()}
        with st.container(border=True, gap="xsmall"):
            _progress(job, active[:position])
            if job.order.tunes:
                for search in tuning.of_job(library(), job.id):
                    if search.trials:
                        show.line(so_far(search))
            elif begun := {place: run for place, run in runs.items() if run.steps}:
                named = zip(begun.items(), names_of(list(begun.values())), strict=True)
                shown = [ChartedRun(LETTERS[place], name, run) for (place, run), name in named]
                charts = load_charts(shown, job.order.sla, as_curves=True)
                show.charts(charts[1:2] or charts, f"job-{job.id}", across=1)
            engine_log(job.id)


def _progress(job: Job, ahead: Sequence[Job]) -> None:
    """Shows a job's title, Cancel button and progress. `ahead` are the jobs queued before it."""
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
    for line in _status(job).splitlines():
        show.line(line, "reason")
    st.progress(min(1.0, max(0.0, job.progress)))
    if job.message:
        show.note(job.message, "warning")
    show.line("It goes on if you close this tab or restart the app.")


def _status(job: Job) -> str:
    """Says what a running job is doing and how long is left. It may take several lines."""
    if job.cancel_requested:
        return "Cancelling"
    stage = job.stage or "Starting"
    if not job.left_s:
        return stage
    duration = wording.duration(job.left_s)
    if job.order.tunes:
        time_left = f"at most {duration} of tuning left"
    elif job.order.benchmarks:
        time_left = f"about {duration} of measuring left"
    else:
        time_left = f"about {duration} of asking left"
    return f"{stage}\nIn all, {time_left}" if "\n" in stage else f"{stage}, {time_left}"


def engine_log(job_id: int) -> None:
    """Shows the end of a job's engine log in an expander, if it has one."""
    require_operator()
    path = jobs.engine_log(library(), job_id)
    if path.exists():
        with path.open("rb") as file, st.expander("Engine log", key=f"log-{job_id}"):
            file.seek(max(0, path.stat().st_size - LOG_BYTES))
            st.code(file.read().decode(errors="replace"), language=None, height=260)


def awaited_outcome(workspace: Workspace, api_keys: Mapping[str, str]) -> None:
    """Shows how the job that the user is waiting for ended, once it has.

    `api_keys` are the keys, by endpoint, whose fields are already on the page.
    """
    awaited = saved_inputs.awaited(library())
    if awaited is None:
        return
    job_id, query_string = awaited
    job = jobs.get(library(), job_id)
    if job.active:
        return
    selection, _ = address.from_query(dict(parse_qsl(query_string)))
    forget = partial(saved_inputs.await_job, library(), None)
    if job.state == "cancelled" and selection != workspace.selection:
        return
    if job.state == "finished" and selection == workspace.selection:
        run_ids = [] if job.order.step else list(jobs.run_ids(library(), job.id).values())
        if job.order.tunes:
            with_new_runs = selections.showing_tuned_runs(
                selection, workspace.candidates(), library().load_all(run_ids)
            )
        else:
            with_new_runs = selections.showing_runs(selection, workspace.candidates(), run_ids)
        if with_new_runs != selection:
            workspace.select(with_new_runs)
            workspace.await_job(job.id)
            st.rerun()
        forget()
        return show.note(f"{_title(job)} has finished. {job.message}".strip(), "success")
    if job.state == "finished":
        show.note(f"{_title(job)} has finished.", "success")
    else:
        show.note(f"{_title(job)}\n{job.message}", "error" if job.state == "failed" else "info")
    if job.state == "failed" and any(spec.endpoint for spec in job.order.candidates):
        show.line("To ask an endpoint for another name, type it into the model's box.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if job.state == "finished":
            st.button("Show the result", on_click=workspace.select_from_evidence, args=[selection])
        else:
            _resume_button(job, api_keys)
        st.button("Dismiss", on_click=forget)
    if job.state == "failed":
        engine_log(job.id)


def earlier_jobs(workspace: Workspace) -> None:
    """Lists the most recent ended jobs, and every older one that did not finish."""
    numbered = enumerate(jobs.ended(library(), -1))
    ended = [job for index, job in numbered if index < FINISHED_SHOWN or job.state != "finished"]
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
                    workspace.compare(run_ids, job.order.sla)
                    nav.switch(workspace, nav.COMPARE)
                if len(run_ids) == 1:
                    parameters = {tabs.LIBRARY_PARAMETER: tabs.RUNS.key, "run": run_ids[0]}
                    st.button(
                        "Open its run",
                        key=f"open-{job.id}",
                        on_click=workspace.extras.update,
                        args=[parameters],
                    )
                if job.state != "finished":
                    _resume_button(job, {})
                if not (run_ids or jobs.evaluation_ids(library(), job.id)):
                    with st.popover("Delete", key=f"delete-job-{job.id}"):
                        st.caption("This also erases any uploaded text that nothing else uses.")
                        key = f"erase-job-{job.id}"
                        st.button("Delete this job", key, on_click=actions.erase_job, args=[job.id])
            engine_log(job.id)


def _resume_button(job: Job, api_keys: Mapping[str, str]) -> None:
    """Shows Resume, with a key field for each of the job's endpoints that has none on the page."""
    without_field = [spec for spec in job.order.candidates if spec.endpoint not in api_keys]
    typed_keys = {**api_keys, **key_fields(without_field, f"job-{job.id}")}
    if st.button("Resume", key=f"resume-{job.id}", help="Goes on from its last finished step."):
        with show.catch_input_errors():
            actions.resume_job(job.id, typed_keys=typed_keys)
            st.rerun()
