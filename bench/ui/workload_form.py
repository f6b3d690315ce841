"""A workload's details: its lengths and arrivals, or the user's own file."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.request_body import checked_extra
from bench.core.trace_peaks import Peak, has_a_pace, peak_of
from bench.core.workload import Upload, Workload, with_upload
from bench.formats.uploads import read_whole
from bench.predict.runs import TRACE_CAPACITY
from bench.report.upload_preview import preview, trace_chart
from bench.service import saved_inputs
from bench.service.what_if import with_peak
from bench.ui import fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

WHOLE_FILE = "file"
TRAFFIC = {"traffic_by", "peak_rps", "requests_per_day", "peak_factor"}
ARRIVALS = {
    "poisson": "At random",
    "constant": "Evenly",
    "bursty": "In bursts",
    "closed": "Closed loop",
}
LENGTHS = {
    "input_tokens": ("Input tokens", "The mean length of a prompt."),
    "output_tokens": ("Output tokens", "The mean length of an answer."),
    "shared_prefix_tokens": ("Shared prefix tokens", "Common to all prompts, so cached."),
}


def own_file(space: Workspace) -> None:
    def take(file: Any) -> None:
        known = catalogue.workloads()
        base = replace(known["api"], sla=known["rag"].sla, extra_body=space.workload.extra_body)
        whole = read_whole(file.name, file.getvalue())
        _send(space, file.name, whole, base, None, None)
        if has_a_pace(whole.trace) and not space.draft.entered & TRAFFIC:
            space.draft.given = with_peak(space.draft.given, peak_of(whole.trace))

    about = (
        "Prompts as JSONL, CSV, ShareGPT or an OpenAI batch file; a gateway's log; or a trace in "
        "Azure's, BurstGPT's or Mooncake's format."
    )
    fields.upload(space.draft, "own-file", "Prompts or trace", take, help=about)
    show.note(f"Upload a file. Until then, the figures below are for {space.workload.label}.")


def _send(space: Workspace, name: str, whole: Upload, base: Workload, *lengths: int | None) -> None:
    """The whole file is kept too, so that a cap can be lifted again."""
    workload, upload = with_upload(name, whole, base, *lengths)
    sent, digest = (saved_inputs.keep_upload(library(), one) for one in (upload, whole))
    space.extras[WHOLE_FILE] = f"{sent}.{digest}"
    space.take_workload(workload)


def details(space: Workspace) -> None:
    workload = space.workload
    show.line(workload.label, "title")
    if workload.second_hand:
        return show.line(
            f"Another tool's workload ({workload.lengths()}), which cannot be changed."
        )
    with show.bad_input():
        if workload.upload:
            _file_details(space)
        else:
            show.line(workload.about)
            for name, (label, about) in LENGTHS.items():
                change = partial(_change_length, space, name, label)
                value = getattr(workload, name)
                fields.value_box(space.draft, f"workload-{name}", label, value, change, help=about)
    if workload.arrival != "trace":
        about = "In a closed loop each client waits for its answer, which gives only a ceiling."
        arrive = partial(_change, space, "arrival")
        label = "Requests arrive"
        fields.select(space.draft, "arrival", label, ARRIVALS, workload.arrival, arrive, help=about)
    if not workload.as_written:
        _natural_stop(space, workload)
    _extra_body(space, workload)


def _extra_body(space: Workspace, workload: Workload) -> None:
    def change(text: str) -> None:
        _change(space, "extra_body", checked_extra(text))

    st.text_input(
        "Extra body (JSON)",
        placeholder='{"temperature": 0}',
        help="Fields to add to every request. Any with text in them are kept out of links.",
        autocomplete="off",
        **fields.bound(space.draft, "extra-body", workload.extra_body, change),
    )
    fields.show_error(space.draft, "extra-body")


def _natural_stop(space: Workspace, workload: Workload) -> None:
    tie = fields.bound(
        space.draft,
        "natural",
        not workload.force_length,
        lambda natural: _change(space, "force_length", not natural),
    )
    st.checkbox("Let answers stop naturally", help=wording.FORCED_LENGTH, **tie)


def _change(space: Workspace, name: str, value: object) -> None:
    space.take_workload(space.workload.changed(**{name: value}))


def _change_length(space: Workspace, name: str, label: str, value: float | None) -> None:
    if value is None:
        raise InputError(f"{label} needs a value.")
    _change(space, name, fields.whole(value, label))


def _whole_file(space: Workspace) -> tuple[Upload, Workload]:
    """And the workload to send it by, before any lengths of the user's."""
    known, _, digest = space.extras.get(WHOLE_FILE, "").partition(".")
    sent, usual = space.workload.upload or "", catalogue.workloads()["api"].output_tokens
    whole = saved_inputs.kept_upload(library(), digest if known == sent else sent)
    return whole, replace(space.workload, output_tokens=usual)


def _peak(space: Workspace, whole: Upload) -> Peak:
    key = ("peak", space.workload.upload, space.extras.get(WHOLE_FILE))
    return library().remember(key, lambda: peak_of(whole.trace))


def understood(space: Workspace) -> None:
    """What was read from the user's file, and how it will be sent."""
    workload, (whole, base) = space.workload, _whole_file(space)

    def switch(as_written: bool) -> None:
        changed = replace(base, as_written=as_written, force_length=not as_written)
        lengths = (workload.given_input_tokens, workload.given_output_tokens)
        _send(space, workload.name, whole, changed, *lengths)

    key = ("preview", workload, space.extras.get(WHOLE_FILE))
    show.note(" ".join(library().remember(key, lambda: preview(workload, whole))))
    with st.container(horizontal=True, vertical_alignment="center"):
        if whole.prompts and whole.original:
            about = "With their own roles, tools, schema and sampling, and no words added."
            tie = fields.bound(space.draft, "as-written", workload.as_written, switch)
            st.checkbox("Send requests as written", help=about, **tie)
        elif whole.prompts:
            show.line("To send these requests as written, upload their file again.")
        if has_a_pace(whole.trace):
            peak = _peak(space, whole)
            label = "Size the fleet for this peak"
            if all(x.run and TRACE_CAPACITY in x.run.warnings for x in space.candidates()):
                # Such a capacity allows for the peak already.
                label, peak = "Size the fleet for this trace", peak._replace(rps=peak.average_rps)
            if with_peak(space.draft.given, peak) != space.draft.given:
                st.button(label, on_click=space.take_peak, args=[peak])
    fields.show_error(space.draft, "as-written")


def _file_details(space: Workspace) -> None:
    workload, (whole, base) = space.workload, _whole_file(space)
    lengths = {"input": workload.given_input_tokens, "output": workload.given_output_tokens}

    def change(end: str, label: str, value: float | None) -> None:
        new = lengths | {end: fields.whole(value, label)}
        _send(space, workload.name, whole, base, *new.values())

    if has_a_pace(whole.trace):
        show.chart(trace_chart(whole.trace, _peak(space, whole)), "own-trace")
    for end in ["output"] if whole.prompts else lengths:
        label = "Output tokens" if whole.prompts else f"Cap {end} tokens at"
        keep, unset = partial(change, end, label), "as in the file" if whole.prompts else "no cap"
        fields.value_box(space.draft, f"file-{end}", label, lengths[end], keep, placeholder=unset)
