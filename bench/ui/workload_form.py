"""Draws the forms for a workload's lengths and arrivals, and for uploading prompts or a trace."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.replays import Replay, replay_of, replayed_as, replays_of
from bench.core.request_body import checked_extra
from bench.core.scaling import scaled_to_context
from bench.core.trace_peaks import Peak, has_a_rate, peak_of
from bench.core.workload import Upload, Workload, is_sent_as_written_by_default, with_upload
from bench.formats.uploads import read_with_original
from bench.report.upload_preview import preview, trace_chart
from bench.service import saved_inputs
from bench.ui import fields, show
from bench.ui.server import library
from bench.ui.state import Workspace

FILE_DIGESTS = "file"
"""The query parameter that holds two digests: of the upload as sent, and of the uncapped file."""
ARRIVALS = {
    "poisson": "At random",
    "constant": "Evenly",
    "bursty": "In bursts",
    "closed": "Closed loop",
}
LENGTHS = {
    "input_tokens": ("Input tokens", "The mean length of a prompt."),
    "output_tokens": ("Output tokens", "The mean length of an answer."),
    "shared_prefix_tokens": ("Shared prefix tokens", "Tokens that every prompt starts with."),
}
LENGTH_SPREAD = ("Length spread", "Lengths vary evenly within this fraction of their mean.")
BURSTINESS = ("Burstiness", "How uneven the gaps between requests are. Random arrivals are 1.")
THINK_TIME = ("Think time (s)", "The mean pause between an answer and the user's next turn.")
SCALE_TO_CONTEXT = (
    "Scale to context",
    "Shrinks all lengths by one factor, so that the longest request fits this many tokens.",
)
REPLAYS: dict[Replay, str] = {
    "sessions": "Its users' sessions",
    "times": "At its recorded times",
    "text": "Its own text",
}


class FileChoices(NamedTuple):
    """How the user has chosen to send an uploaded file."""

    replay: Replay | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    context_tokens: int | None = None

    @classmethod
    def of(cls, workload: Workload) -> "FileChoices":
        return cls(
            replay_of(workload),
            workload.given_input_tokens,
            workload.given_output_tokens,
            workload.given_context_tokens,
        )


def upload_form(workspace: Workspace) -> None:
    """Shows the uploader. A trace also sets the traffic, unless the user has entered some."""

    def on_upload(file: Any) -> None:
        built_in = catalogue.workloads()
        whole = read_with_original(file.name, file.getvalue())
        uncapped = replayed_as(file.name, whole, None)
        base = replace(
            built_in["api"],
            sla=built_in["rag"].sla,
            extra_body=workspace.workload.extra_body,
            as_written=_goes_as_written(uncapped, None),
        )
        _use_file(workspace, file.name, whole, base, FileChoices())

    help_text = (
        "Prompts as JSONL, CSV, ShareGPT or an OpenAI batch file; a gateway's log; a trace in "
        "Azure's, BurstGPT's or Mooncake's format; or Weka's sessions, of which several can be "
        "zipped."
    )
    fields.upload(workspace.draft, "own-file", "Prompts or trace", on_upload, help=help_text)
    show.note(f"Upload a file. Until then, the figures below are for {workspace.workload.label}.")


def _goes_as_written(uncapped: Upload, output_tokens: int | None) -> bool:
    """Returns the default for a file. One that cannot go as written is rewritten, and not refused.

    A refusal would leave the page with no file, and so no way to choose rewriting.
    """
    has_obstacle = bool(uncapped.original and uncapped.original.obstacle)
    return is_sent_as_written_by_default(uncapped, output_tokens) and not has_obstacle


def _use_file(
    workspace: Workspace, name: str, whole: Upload, base: Workload, choices: FileChoices
) -> None:
    """Makes the file the workload, as the user has chosen to send it.

    The whole file is saved too, so that a choice can be changed again.
    """
    uncapped = replayed_as(name, whole, choices.replay)
    workload, upload = scaled_to_context(
        *with_upload(name, uncapped, base, choices.input_tokens, choices.output_tokens),
        choices.context_tokens,
    )
    if base.has_sessions and workload.has_sessions:
        workload = replace(workload, think_time_s=base.think_time_s)
    sent, digest = (saved_inputs.store_upload(library(), version) for version in (upload, whole))
    workspace.extras[FILE_DIGESTS] = f"{sent}.{digest}"
    workspace.set_workload(workload)


def details(workspace: Workspace) -> None:
    """Shows the controls that change the current workload."""
    workload = workspace.workload
    show.line(workload.label, "title")
    if workload.second_hand:
        return show.line(
            f"Another tool's workload ({workload.lengths()}), which cannot be changed."
        )
    with show.catch_input_errors():
        if workload.upload:
            _file_details(workspace)
        else:
            show.line(workload.about)
            for name, (label, help_text) in LENGTHS.items():
                change = partial(_change_length, workspace, name, label)
                value = getattr(workload, name)
                fields.number_box(
                    workspace.draft, f"workload-{name}", label, value, change, help=help_text
                )
            _number_box(workspace, "length_spread", *LENGTH_SPREAD)
            if workload.has_sessions:
                _scale_box(workspace, None, partial(_scale_built_in, workspace))
    if workload.has_sessions:
        _number_box(workspace, "think_time_s", *THINK_TIME)
    elif workload.arrival != "trace":
        help_text = "In a closed loop each client waits for its answer. Real traffic is burstier."
        arrive = partial(_change, workspace, "arrival")
        label = "Requests arrive"
        fields.select(
            workspace.draft, "arrival", label, ARRIVALS, workload.arrival, arrive, help=help_text
        )
    if workload.arrival == "bursty":
        _number_box(workspace, "burstiness", *BURSTINESS)
    if not workload.as_written:
        _natural_stop(workspace, workload)
    _extra_body(workspace, workload)


def _number_box(workspace: Workspace, name: str, label: str, help_text: str) -> None:
    def change(value: float | None) -> None:
        if value is None:
            raise InputError(f"{label} needs a value.")
        _change(workspace, name, float(value))

    value = getattr(workspace.workload, name)
    fields.number_box(workspace.draft, f"workload-{name}", label, value, change, help=help_text)


def _scale_box(
    workspace: Workspace, tokens: int | None, scale: Callable[[int | None], None]
) -> None:
    label, help_text = SCALE_TO_CONTEXT
    fields.number_box(
        workspace.draft,
        "scale-to-context",
        label,
        tokens,
        lambda value: scale(fields.to_integer(value, label)),
        placeholder="tokens",
        help=help_text,
    )


def _scale_built_in(workspace: Workspace, tokens: int | None) -> None:
    workspace.set_workload(scaled_to_context(workspace.workload, Upload(), tokens)[0])


def _extra_body(workspace: Workspace, workload: Workload) -> None:
    def change(text: str) -> None:
        _change(workspace, "extra_body", checked_extra(text))

    st.text_input(
        "Extra body (JSON)",
        placeholder='{"temperature": 0}',
        help="Fields to add to every request. Any with text in them are kept out of links.",
        autocomplete="off",
        **fields.bind(workspace.draft, "extra-body", workload.extra_body, change),
    )
    fields.show_error(workspace.draft, "extra-body")


def _natural_stop(workspace: Workspace, workload: Workload) -> None:
    binding = fields.bind(
        workspace.draft,
        "natural",
        not workload.force_length,
        lambda natural: _change(workspace, "force_length", not natural),
    )
    st.checkbox("Let answers stop naturally", help=wording.FORCED_LENGTH, **binding)


def _change(workspace: Workspace, name: str, value: object) -> None:
    workspace.set_workload(workspace.workload.changed(**{name: value}))


def _change_length(workspace: Workspace, name: str, label: str, value: float | None) -> None:
    if value is None:
        raise InputError(f"{label} needs a value.")
    _change(workspace, name, fields.to_integer(value, label))


def _file(workspace: Workspace) -> tuple[Upload, Upload, Workload]:
    """Returns the whole upload, the part that is replayed, and a workload with no given lengths."""
    workload = workspace.workload
    recorded_sent, _, digest = workspace.extras.get(FILE_DIGESTS, "").partition(".")
    sent = workload.upload or ""
    digest, replay = digest if recorded_sent == sent else sent, replay_of(workload)
    whole = saved_inputs.load_upload(library(), digest)
    uncapped = library().remember(
        ("replayed", digest, replay), lambda: replayed_as(workload.name, whole, replay)
    )
    base = replace(workload, output_tokens=catalogue.workloads()["api"].output_tokens)
    return whole, uncapped, base


def _peak(workspace: Workspace, uncapped: Upload) -> Peak:
    key = ("peak", workspace.workload.upload, workspace.extras.get(FILE_DIGESTS))
    return library().remember(key, lambda: peak_of(uncapped.trace))


def upload_summary(workspace: Workspace) -> None:
    """Shows what was read from the user's file, and how it will be sent."""
    workload = workspace.workload
    whole, uncapped, base = _file(workspace)

    def replay_as(replay: Replay) -> None:
        as_written = replay == "text" and _goes_as_written(whole, None)
        changed = replace(
            base, as_written=as_written, force_length=not as_written, arrival="poisson", unsent=()
        )
        choices = FileChoices.of(workload) if replay != "text" else FileChoices()
        _use_file(workspace, workload.name, whole, changed, choices._replace(replay=replay))

    def switch(as_written: bool) -> None:
        changed = replace(base, as_written=as_written, force_length=not as_written)
        _use_file(workspace, workload.name, whole, changed, FileChoices.of(workload))

    key = ("preview", workload, workspace.extras.get(FILE_DIGESTS))
    show.note(" ".join(library().remember(key, lambda: preview(workload, uncapped))))
    with st.container(horizontal=True, vertical_alignment="center"):
        if len(replays := replays_of(whole)) > 1:
            ways = {replay: REPLAYS[replay] for replay in replays}
            fields.select(
                workspace.draft, "replay", "Replay the log", ways, replay_of(workload), replay_as
            )
        if uncapped.prompts and uncapped.original:
            help_text = (
                "They keep their own roles, tools, schema and sampling. Turn this off to rewrite "
                "them as plain text, with answers of a set length."
            )
            binding = fields.bind(workspace.draft, "as-written", workload.as_written, switch)
            st.checkbox("Send requests as written", help=help_text, **binding)
        elif uncapped.prompts:
            show.line("To send these requests as written, upload their file again.")
        if has_a_rate(uncapped.trace):
            peak = _peak(workspace, uncapped)
            if workspace.draft.assumptions.at_peak_of(peak) != workspace.draft.assumptions:
                st.button("Size the fleet for this peak", on_click=workspace.set_peak, args=[peak])
    fields.show_error(workspace.draft, "as-written")


def _file_details(workspace: Workspace) -> None:
    """Shows a trace's chart, and the boxes that set or cap an uploaded file's lengths."""
    workload = workspace.workload
    whole, uncapped, base = _file(workspace)
    choices = FileChoices.of(workload)
    lengths = {"input": workload.given_input_tokens, "output": workload.given_output_tokens}
    is_default = workload.as_written == _goes_as_written(uncapped, lengths["output"])

    def change(end: str, label: str, value: float | None) -> None:
        new = lengths | {end: fields.to_integer(value, label)}
        as_written = (
            _goes_as_written(uncapped, new["output"]) if is_default else workload.as_written
        )
        sending = base
        if as_written != workload.as_written:
            sending = replace(base, as_written=as_written, force_length=not as_written)
        changed = choices._replace(input_tokens=new["input"], output_tokens=new["output"])
        _use_file(workspace, workload.name, whole, sending, changed)

    def scale(tokens: int | None) -> None:
        _use_file(workspace, workload.name, whole, base, choices._replace(context_tokens=tokens))

    if has_a_rate(uncapped.trace):
        show.chart(trace_chart(uncapped.trace, _peak(workspace, uncapped)), "own-trace")
    for end in ["output"] if uncapped.prompts else lengths:
        stays_as_written = _goes_as_written(uncapped, 1) if is_default else workload.as_written
        is_a_cap = stays_as_written or not uncapped.prompts
        label = f"Cap {end} tokens at" if is_a_cap else "Output tokens"
        placeholder = "as in the file" if uncapped.prompts else "no cap"
        on_change = partial(change, end, label)
        fields.number_box(
            workspace.draft, f"file-{end}", label, lengths[end], on_change, placeholder=placeholder
        )
    if not uncapped.prompts:
        _scale_box(workspace, choices.context_tokens, scale)
