"""Says why a candidate has no figures, and offers what would supply them."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from bench.compare.report.evidence_wording import why_no_evidence
from bench.core import thinking
from bench.core.evidence import Missing
from bench.core.setups import THINKING_TOKENS
from bench.service import model_names
from bench.ui import fields, show
from bench.ui.question_bar import change_model
from bench.ui.server import library
from bench.ui.state import Workspace


def explain(workspace: Workspace) -> None:
    """Shows each missing candidate's reason, with the models that may be meant or a length box."""
    said = set()
    for place, evidence in enumerate(workspace.evidence()):
        if not isinstance(evidence, Missing):
            continue
        name = workspace.selection.specs[place].model
        is_unknown = not (evidence.setup.endpoint or model_names.is_known(library(), name))
        matches = model_names.models_like(library(), name) if is_unknown else []
        reason = model_names.no_such_model(name, matches) if matches else why_no_evidence(evidence)
        if reason not in said:
            said.add(reason)
            show.line(reason, "reason")
        with st.container(horizontal=True):
            for match in matches:
                choose = partial(change_model, workspace, place, match)
                st.button(show.escape_label(match), f"meant-{place}-{match}", on_click=choose)
        if evidence.needs_thinking_length:
            _thinking_length_box(workspace, place)


def _thinking_length_box(workspace: Workspace, place: int) -> None:
    spec, name = workspace.selection.specs[place], workspace.models[place]

    def change(tokens: float | None) -> None:
        length = fields.to_integer(tokens, THINKING_TOKENS.label)
        settings = replace(spec.settings, thinking_tokens=length or None)
        thinking.check(name, settings, workspace.workload)
        workspace.select(workspace.selection.with_spec(place, replace(spec, settings=settings)))

    fields.number_box(
        workspace.draft,
        f"thinking-length-{place}",
        f"Tokens that {show.escape_label(name)} thinks for each answer",
        None,
        change,
        placeholder="such as 500",
        width=420,
    )
