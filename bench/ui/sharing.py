"""Draws the download buttons and the list of shared links, and marks a reader's copy."""

from collections.abc import Callable, Mapping
from functools import partial

import streamlit as st
from msgspec.structs import replace

from bench.compare.notes import ReadersCopy
from bench.compare.snapshot import Snapshot, freeze
from bench.core.assumptions import Assumptions
from bench.core.question import Question
from bench.export.downloads import DOWNLOADS, ExportFormat
from bench.plan.snapshot import freeze_plan
from bench.service import links
from bench.ui import actions, show
from bench.ui.server import exposure, library, require_operator
from bench.web import urls


def base_url() -> str:
    """Returns the public URL, or else the address at which this visitor reached the app."""
    page = (st.context.url or "").removesuffix(f"/{st.session_state.path}")
    return exposure().public_url or page


def is_open(link_id: str) -> bool:
    """Returns whether the link exists and has not been revoked."""
    return any(link.id == link_id and not link.revoked for link in links.list_shared(library()))


def downloads(label: str, files: Mapping[str, tuple[str, str, Callable[[], bytes]]]) -> None:
    """Shows a popover of download buttons. A file is made only when its button is pressed.

    `files` maps each label to a file name, a MIME type and a function that makes the file. Opening
    the popover reruns the page, so a value typed just before is in the file.
    """
    popover = st.popover(
        label, icon=":material/download:", key=f"downloads-{label}", on_change="rerun"
    )
    if not popover.open:
        return
    for button_label, (file_name, mime, make) in files.items():
        popover.download_button(
            button_label, make, file_name, mime, on_click="ignore", width="stretch"
        )


def download_buttons(snapshot: Callable[[], Snapshot]) -> None:
    """Offers the snapshot in every export format. `snapshot` is called only on a download."""

    def write(export_format: ExportFormat) -> bytes:
        return export_format.write(snapshot())

    files = {
        export.label: (f"sizeup{suffix}", export.mime, partial(write, export))
        for suffix, export in DOWNLOADS.items()
    }
    downloads("Download as a file", files)


def link_list() -> None:
    """Draws the Library's Links tab, where each link can be copied or revoked."""
    require_operator()
    shared = links.list_shared(library())
    if not shared:
        show.note(
            "No link has been made yet. Make one under Share, on Compare, Budget or Shortlist."
        )
    for link in shared:
        with st.container(border=True):
            with st.container(horizontal=True, vertical_alignment="center"):
                with st.container(gap=None):
                    when = f"{link.created_at:%Y-%m-%d %H:%M} UTC"
                    show.line("A revoked link" if link.revoked else link.title, "title")
                    show.line(when if link.revoked else f"{' vs '.join(link.models)} · {when}")
                if not link.revoked:
                    with st.popover("Revoke", key=f"revoke-{link.id}"):
                        st.caption("The link and all copies of it will stop working, for good.")
                        st.button(
                            "Revoke this link",
                            key=f"sure-{link.id}",
                            on_click=actions.revoke_link,
                            args=[link.id],
                        )
            if not link.revoked:
                st.code(urls.link_url(base_url(), link.id), language=None, wrap_lines=True)


def as_copy(original: Snapshot, scenario: Question) -> Snapshot:
    """Returns a snapshot of a reader's changed question.

    Its title and caveats say that it is a copy, so that no export of it passes for the original.
    """
    scenario = _with_spend_in_proportion(scenario, original.question.assumptions)
    copy = freeze_plan(scenario) if scenario.is_a_plan else freeze(scenario)
    caveat, note, brief = ReadersCopy(), original.report.note, copy.report.brief
    report = replace(
        copy.report,
        title=f"Copy of: {original.report.title}",
        caveats=[caveat.text(), *copy.report.caveats],
        brief=brief and replace(brief, warnings=[caveat.text(), *brief.warnings]),
        note=replace(note, title="The author's note on the original") if note else None,
    )
    figures = copy.figures | {
        "warnings": [caveat.text(), *copy.figures["warnings"]],
        "notes": [caveat.to_dict(), *copy.figures["notes"]],
    }
    return replace(copy, report=report, figures=figures)


def _with_spend_in_proportion(scenario: Question, original: Assumptions) -> Question:
    """Scales the spend on an API with the traffic, as it was the bill for the original's."""
    changed, spend = scenario.assumptions, scenario.assumptions.api_spend
    before, now = original.requests_a_month, changed.requests_a_month
    if not (spend and before and now):
        return scenario
    scaled = replace(spend, amount=max(0.01, round(spend.amount * now / before, 2)))
    return scenario.assuming(replace(changed, api_spend=scaled))
