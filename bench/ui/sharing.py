"""Widgets for links and exports."""

from collections.abc import Callable, Mapping
from functools import partial

import streamlit as st
from msgspec.structs import replace

from bench.compare.notes import ReadersCopy
from bench.compare.snapshot import Snapshot, freeze
from bench.core.question import Question
from bench.export.downloads import DOWNLOADS, ExportFormat
from bench.service import links
from bench.ui import actions, show
from bench.ui.server import exposure, library, require_operator
from bench.web import urls


def base_url() -> str:
    """The public URL, or else the address that this visitor is using."""
    page = (st.context.url or "").removesuffix(f"/{st.session_state.path}")
    return exposure().public_url or page


def is_open(link_id: str) -> bool:
    return any(link.id == link_id and not link.revoked for link in links.shared(library()))


def downloads(label: str, files: Mapping[str, tuple[str, str, Callable[[], bytes]]]) -> None:
    """By label: a name, a type and what makes it. Each is made only when its button is pressed.

    Opening the list reruns the page, so a value that was typed just before is in the file.
    """
    opened = st.popover(label, icon=":material/download:", key="downloads", on_change="rerun")
    for name, (file, mime, make) in files.items() if opened.open else ():
        opened.download_button(name, make, file, mime, on_click="ignore", width="stretch")


def download_buttons(snapshot: Callable[[], Snapshot]) -> None:
    def write(download: ExportFormat) -> bytes:
        return download.write(snapshot())

    files = {x.label: (f"sizeup{end}", x.mime, partial(write, x)) for end, x in DOWNLOADS.items()}
    downloads("Download as a file", files)


def link_list() -> None:
    require_operator()
    made = links.shared(library())
    if not made:
        show.note("No link has been made yet. Make one under Share, on the Compare page.")
    for link in made:
        with st.container(border=True):
            with st.container(horizontal=True, vertical_alignment="center"):
                with st.container(gap=None):
                    when = f"{link.created_at:%Y-%m-%d %H:%M} UTC"
                    show.line("A revoked link" if link.revoked else link.title, "title")
                    show.line(when if link.revoked else f"{' vs '.join(link.models)} · {when}")
                if not link.revoked:
                    with st.popover("Revoke", key=f"revoke-{link.id}"):
                        st.caption("Its readers lose it and their copies, for good.")
                        st.button(
                            "Revoke this link",
                            key=f"sure-{link.id}",
                            on_click=actions.revoke_link,
                            args=[link.id],
                        )
            if not link.revoked:
                st.code(urls.link_url(base_url(), link.id), language=None, wrap_lines=True)


def as_copy(original: Snapshot, scenario: Question) -> Snapshot:
    """Marked in its title and caveats, so that no export of it passes for the original."""
    copy, note = freeze(scenario), original.report.note
    caveat = ReadersCopy()
    report = replace(
        copy.report,
        title=f"Copy of: {original.report.title}",
        caveats=[caveat.text(), *copy.report.caveats],
        note=replace(note, title="The author's note on the original") if note else None,
    )
    figures = copy.figures | {
        "warnings": [caveat.text(), *copy.figures["warnings"]],
        "notes": [caveat.to_dict(), *copy.figures["notes"]],
    }
    return replace(copy, report=report, figures=figures)
