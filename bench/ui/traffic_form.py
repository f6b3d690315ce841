"""Draws the upload of a traffic profile, and asks for its unit and series if they are ambiguous."""

from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from bench.core.errors import InputError
from bench.formats.traffic import Traffic, read_traffic
from bench.formats.traffic_choice import NO_CHOICE, AmbiguousTrafficError, TrafficChoice
from bench.ui import fields, show
from bench.ui.draft import Draft


@dataclass
class _AmbiguousFile:
    """An uploaded file that needs a choice. It is kept so that the user can change that choice."""

    name: str
    data: bytes
    question: AmbiguousTrafficError
    choice: TrafficChoice = NO_CHOICE
    problem: str = ""
    """What is still to be chosen."""
    hourly_requests: tuple[float, ...] = ()
    """What the choice gave, to tell when the address has moved on to another profile."""


def upload(draft: Draft) -> None:
    """Shows the uploader, and below it the controls that the last file needs."""
    key = f"{draft.name}-ambiguous-profile"

    def on_upload(uploaded: Any) -> None:
        try:
            _enter(draft, read_traffic(uploaded.name, uploaded.getvalue()))
            st.session_state.pop(key, None)
        except AmbiguousTrafficError as question:
            file = _AmbiguousFile(uploaded.name, uploaded.getvalue(), question)
            st.session_state[key] = file
            _withhold(draft, file, question.problem)

    help_text = (
        "Requests or req/s at any regular interval, a Prometheus or Grafana export, or a log."
    )
    fields.upload(draft, "profile", "Traffic over time (CSV or JSON)", on_upload, help=help_text)
    file = st.session_state.get(key)
    if file and file.hourly_requests == draft.assumptions.hourly_requests:
        _controls(draft, file)


def _enter(draft: Draft, traffic: Traffic) -> None:
    """Takes a profile as the traffic, and its growth too unless the user has set one."""
    draft.enter(**traffic._asdict())
    draft.apply_defaults(draft.assumptions.with_profile(*traffic))


def _withhold(draft: Draft, file: _AmbiguousFile, problem: str) -> None:
    """Clears the traffic, so that no figure from an earlier file or choice stays on show."""
    draft.enter(hourly_requests=(), profile_detail=None)
    file.problem, file.hourly_requests = problem, ()


def _choose(draft: Draft, file: _AmbiguousFile, **changes: Any) -> None:
    file.choice = replace(file.choice, **changes)
    try:
        traffic = read_traffic(file.name, file.data, file.choice)
    except AmbiguousTrafficError as question:
        _withhold(draft, file, question.problem)
        if question.unit_labels and not file.question.unit_labels:
            file.question.unit_labels = question.unit_labels
    except InputError as error:
        _withhold(draft, file, str(error))
    else:
        _enter(draft, traffic)
        file.problem, file.hourly_requests = "", traffic.hourly_requests


def _controls(draft: Draft, file: _AmbiguousFile) -> None:
    with st.container(key=f"{draft.name}-profile-problem"):  # so that the controls keep their place
        if file.problem:
            show.note(file.problem, "warning")
    if units := file.question.unit_labels:
        fields.select(
            draft,
            "profile-unit",
            "The values are",
            {unit: meaning.capitalize() for unit, meaning in units.items()},
            file.choice.unit,
            lambda unit: _choose(draft, file, unit=unit),
            index=None,
            placeholder="Choose their unit",
        )
    if file.question.series:
        binding = fields.bind(
            draft,
            "profile-series",
            list(file.choice.series),
            lambda names: _choose(draft, file, series=tuple(names)),
        )
        st.multiselect(
            "The series that are your traffic",
            file.question.series,
            placeholder="Choose one, or several to add them up",
            **binding,
        )
