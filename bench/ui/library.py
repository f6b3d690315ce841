"""Draws the Library's Runs tab, with its filters and bin, and its Hosts tab."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from bench import wording
from bench.core.default_sla import default_sla
from bench.core.hosts import cluster_address
from bench.core.run import Run
from bench.formats.bundle import SUFFIX
from bench.report import hosts as report
from bench.report import run_list
from bench.report.run_list import run_label
from bench.service import hosts, runs
from bench.ui import actions, extras, fields, run_view, show, sla_controls
from bench.ui.evaluations import WITH_LOCATIONS_LABEL
from bench.ui.server import library
from bench.ui.state import Workspace

FILTERS = {
    "only_model": "Model",
    "only_gpu": "GPU",
    "only_workload": "Workload",
    "only_source": "Source",
}
"""Each filter's query parameter, and the column of `run_list.row` that it filters."""


def stored_runs(workspace: Workspace) -> None:
    """Draws the Runs tab: the filters, the table, the bin and the open run."""
    stored = library().runs()
    first, *columns = st.columns(1 + len(FILTERS))
    with first:
        search = extras.text_box(workspace, "search", "Search", placeholder="any word of a run")
    filters = {}
    for (parameter, name), column in zip(FILTERS.items(), columns, strict=True):
        with column:
            values = run_list.values_of(stored.values(), name)
            filters[name] = extras.multiselect(workspace, parameter, name, values)
    matching = {run.id: run for run in run_list.matching(stored.values(), search, filters)}
    with st.container():
        if matching:
            _table(matching, len(stored))
        else:
            show.note("No run matches. Clear the search or a filter.")
    with st.container():
        _bin(workspace)
    open_id = _pick_run(workspace, matching, (search, filters))
    if open_id in stored and not workspace.draft.preset_sla:
        workspace.draft.default_sla_to(default_sla([stored[open_id]]))
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        sla_controls.limits(workspace.draft)
    sla_controls.errors(workspace.draft)
    if open_id in stored:
        run_view.show_run(library().load(open_id), workspace)
    elif open_id:
        _missing_run(workspace, open_id)


def _table(matching: Mapping[str, Run], total: int) -> None:
    """Shows the matching runs, without empty columns, and offers them as a bundle."""
    rows = run_list.rows(list(matching.values()))
    filled_columns = [column for column in rows[0] if any(row[column] for row in rows)]
    height = min(212, 37 + 35 * len(rows))
    st.dataframe(rows, hide_index=True, column_order=filled_columns, height=height)
    with st.popover(f"Export {len(matching):,} of {wording.count(total, 'run')}", key="export"):
        with_prompts = st.checkbox(
            "Include uploaded prompts, and these models' task items and answers"
        )
        with_locations = st.checkbox(WITH_LOCATIONS_LABEL)
        ended_ids = [run_id for run_id, run in matching.items() if run.state != "running"]
        bundle = actions.bundler(ended_ids, with_prompts, with_locations)
        st.download_button("Download the bundle", bundle, f"runs{SUFFIX}")


def _pick_run(workspace: Workspace, matching: Mapping[str, Run], filters: object) -> str:
    """Shows the box that picks a run, and returns the open run's id.

    If the user has picked none, a default is open. It changes only when a new filter hides it.
    """
    previous_filters, default_id = st.session_state.get("first-found", (None, ""))
    if matching and (
        not default_id or (previous_filters != filters and default_id not in matching)
    ):
        compared = (spec.model for spec in workspace.selection.specs if spec.model in matching)
        default_id = next(compared, next(iter(matching)))
    st.session_state["first-found"] = (filters, default_id)
    open_id = workspace.extras.get("run", default_id)
    run = library().runs().get(open_id)
    offered = {
        offered_run.id: run_label(offered_run)
        for offered_run in (*matching.values(), *filter(None, [run]))
    }
    change = partial(extras.set_value, workspace, "run")
    fields.select(workspace.draft, "run", "Open a run", offered, run and run.id, change)
    with st.container():
        if run and run.id not in matching:
            show.line("The open run is not among the search results.")
    return open_id


def _runs_in_bin() -> dict[str, Run]:
    """Returns the runs in the bin by id, keeping the latest if one was deleted more than once."""
    latest: dict[str, Run] = {}
    for run in runs.in_the_bin(library()):
        latest.setdefault(run.id, run)
    return latest


def _restore(workspace: Workspace, run_id: str) -> None:
    actions.restore_run(run_id)
    workspace.extras["run"] = run_id


def _missing_run(workspace: Workspace, run_id: str) -> None:
    """Says that the open run is gone, and offers Undo if it is in the bin.

    No other run opens in its place, since a double click could then delete that one too.
    """
    if run := _runs_in_bin().get(run_id):
        show.note(f"Deleted {run_label(run)}.")
        st.button("Undo", key=f"undo-{run_id}", on_click=_restore, args=[workspace, run_id])
    else:
        show.note(f"Run {run_id[:100]} is not in the store. Open another.", "warning")


def _bin(workspace: Workspace) -> None:
    deleted = _runs_in_bin()
    if not deleted:
        return
    with st.expander(f"Bin: {wording.count(len(deleted), 'run')}", key="bin"):
        st.caption("Deleted runs are kept until you erase them.")
        run_id = st.selectbox(
            "Run in the bin",
            list(deleted),
            None,
            format_func=lambda key: run_label(deleted[key]),
            key="binned-run",
        )
        if run_id is None:
            return
        with st.container(horizontal=True):
            st.button(
                "Restore", key=f"restore-{run_id}", on_click=_restore, args=[workspace, run_id]
            )
            dialog = st.popover("Erase", key=f"erase-{run_id}", on_change="rerun")
        if not dialog.open:  # finding what else uses its prompts takes a while
            return
        with dialog:
            show.line(f"Erase {run_label(deleted[run_id])}? This cannot be undone.")
            for sentence in runs.consequences(library(), run_id, from_the_bin=True):
                show.line(sentence)
            st.button(
                "Erase for good",
                key=f"erase-sure-{run_id}",
                on_click=actions.erase_run,
                args=[run_id],
            )


def host_list() -> None:
    """Draws the Hosts tab. It asks the cluster afresh, since hosts' work changes quickly."""
    show.line(f"Jobs run on the Ray cluster at {cluster_address()}.")
    with st.spinner("Asking the hosts"):
        survey = hosts.recent_survey(library(), afresh=True)
    if survey and survey.problem:
        show.note(survey.problem, "error")
    elif survey:
        show.table(report.table(survey.hosts))
    st.button("Look again")
