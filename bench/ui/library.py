"""The Library's runs: filtering them, the one that is open, and those that were deleted."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from bench import wording
from bench.core.hosts import cluster_address
from bench.core.run import Run
from bench.formats.bundle import SUFFIX
from bench.report import hosts as report
from bench.report import run_list
from bench.report.run_list import run_label
from bench.service import hosts, runs
from bench.ui import actions, extras, fields, run_view, show, sla_controls
from bench.ui.evaluations import WITH_LOCATIONS
from bench.ui.server import library
from bench.ui.state import Workspace

FILTERS = {
    "only_model": "Model",
    "only_gpu": "GPU",
    "only_workload": "Workload",
    "only_source": "Source",
}
"""Each filter's query parameter, and the column of `run_list.row` that it filters."""


def stored_runs(space: Workspace) -> None:
    stored = library().runs()
    first, *columns = st.columns(1 + len(FILTERS))
    with first:
        search = extras.text(space, "search", "Search", placeholder="any word of a run")
    filters = {}
    for (parameter, name), column in zip(FILTERS.items(), columns, strict=True):
        with column:
            values = run_list.values_of(stored.values(), name)
            filters[name] = extras.several(space, parameter, name, values)
    found = {run.id: run for run in run_list.matching(stored.values(), search, filters)}
    with st.container():
        if found:
            _table(found, len(stored))
        else:
            show.note("No run matches. Clear the search or a filter.")
    with st.container():
        _bin(space)
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        sla_controls.limits(space.draft)
    sla_controls.errors(space.draft)
    opened = _open_run(space, found, (search, filters))
    if opened in stored:
        run_view.show_run(library().load(opened), space)
    elif opened:
        _missing_run(space, opened)


def _table(found: Mapping[str, Run], total: int) -> None:
    rows = [run_list.row(run) for run in found.values()]
    filled = [column for column in rows[0] if any(row[column] for row in rows)]
    height = min(212, 37 + 35 * len(rows))
    st.dataframe(rows, hide_index=True, column_order=filled, height=height)
    with st.popover(f"Export {len(found):,} of {wording.count(total, 'run')}", key="export"):
        with_prompts = st.checkbox(
            "Include uploaded prompts, and these models' task items and answers"
        )
        with_locations = st.checkbox(WITH_LOCATIONS)
        closed = [run_id for run_id, run in found.items() if run.state != "running"]
        bundle = actions.bundler(closed, with_prompts, with_locations)
        st.download_button("Download the bundle", bundle, f"runs{SUFFIX}")


def _open_run(space: Workspace, found: Mapping[str, Run], filtered_by: object) -> str:
    """A filter moves on only from a run that the user did not choose."""
    was_by, first = st.session_state.get("first-found", (None, ""))
    if found and (not first or (was_by != filtered_by and first not in found)):
        in_hand = (spec.model for spec in space.selection.specs if spec.model in found)
        first = next(in_hand, next(iter(found)))
    st.session_state["first-found"] = (filtered_by, first)
    opened = space.extras.get("run", first)
    run = library().runs().get(opened)
    offered = {x.id: run_label(x) for x in (*found.values(), *filter(None, [run]))}
    change = partial(extras.keep, space, "run")
    fields.select(space.draft, "run", "Open a run", offered, run and run.id, change)
    with st.container():
        if run and run.id not in found:
            show.line("The open run is not among those that the filters let through.")
    return opened


def _deleted() -> dict[str, Run]:
    latest: dict[str, Run] = {}
    for run in runs.in_the_bin(library()):
        latest.setdefault(run.id, run)
    return latest


def _restore(space: Workspace, run_id: str) -> None:
    actions.restore_run(run_id)
    space.extras["run"] = run_id


def _missing_run(space: Workspace, run_id: str) -> None:
    """No other run takes its place, where a second click could reach it."""
    if run := _deleted().get(run_id):
        show.note(f"Deleted {run_label(run)}.")
        st.button("Undo", key=f"undo-{run_id}", on_click=_restore, args=[space, run_id])
    else:
        show.note(f"Run {run_id[:100]} is not in the store. Open another.", "warning")


def _bin(space: Workspace) -> None:
    deleted = _deleted()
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
            st.button("Restore", key=f"restore-{run_id}", on_click=_restore, args=[space, run_id])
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
    """Work changes by the minute, so opening the tab asks afresh."""
    show.line(f"Jobs run on the Ray cluster at {cluster_address()}.")
    with st.spinner("Asking the hosts"):
        found = hosts.known(library(), afresh=True)
    if found and found.problem:
        show.note(found.problem, "error")
    elif found:
        show.table(report.table(found.hosts))
    st.button("Look again")
