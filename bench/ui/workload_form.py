"""A workload's details: its lengths and arrivals, or the user's own file."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from bench import catalogue, wording
from bench.errors import InputError
from bench.formats.uploads import read_upload
from bench.service import keeping
from bench.ui import fields, show
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.workload import Upload, Workload, with_upload

WHOLE_FILE = "file"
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
        whole = read_upload(file.name, file.getvalue())
        _send(space, file.name, whole, replace(known["api"], sla=known["rag"].sla), None, None)

    about = (
        "Prompts as JSONL, CSV or ShareGPT; a trace in Azure's, BurstGPT's or Mooncake's format."
    )
    fields.upload(space.draft, "own-file", "Prompts or trace", take, help=about)
    show.note(f"Upload a file. Until then, the figures below are for {space.workload.label}.")


def _send(space: Workspace, name: str, whole: Upload, base: Workload, *lengths: int | None) -> None:
    """The whole file is kept too, so that a cap can be lifted again."""
    workload, upload = with_upload(name, whole, base, *lengths)
    sent, digest = (keeping.keep_upload(library(), one) for one in (upload, whole))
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
            _file_details(space, workload, workload.upload)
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


def _file_details(space: Workspace, workload: Workload, sent: str) -> None:
    known, _, digest = space.extras.get(WHOLE_FILE, "").partition(".")
    whole = keeping.kept_upload(library(), digest if known == sent else sent)
    lengths = {"input": workload.given_input_tokens, "output": workload.given_output_tokens}

    def change(end: str, label: str, value: float | None) -> None:
        base = replace(workload, output_tokens=catalogue.workloads()["api"].output_tokens)
        new = lengths | {end: fields.whole(value, label)}
        _send(space, workload.name, whole, base, *new.values())

    kind = "requests in the trace" if whole.trace else "prompts"
    show.line(f"{len(whole.trace or whole.prompts):,} {kind}, about {workload.lengths()}.")
    for end in lengths if whole.trace else ["output"]:
        label = f"Cap {end} tokens at" if whole.trace else "Output tokens"
        keep, unset = partial(change, end, label), "no cap" if whole.trace else "as in the file"
        fields.value_box(space.draft, f"file-{end}", label, lengths[end], keep, placeholder=unset)
