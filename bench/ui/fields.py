"""Widgets bound to one field of a draft. A bad value gets a message and changes nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from bench import wording
from bench.core.assumptions import RANGES
from bench.core.errors import InputError
from bench.formats.typed_numbers import printed, typed_number
from bench.ui import show
from bench.ui.draft import Draft

WHOLE = ("spares", "months", "write_off_months", "input_tokens", "output_tokens", "batch_servers")
Change = Callable[[Any], None]
"""Takes a widget's new value, and keeps it or raises an InputError."""
_LADDER = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


def ladder(low: float, high: float) -> list[float]:
    """Round values, evenly spread on a log scale."""
    values = (round(step * 10.0**power, 6) for power in range(-3, 12) for step in _LADDER)
    return [value for value in values if low <= value <= high]


def width_for(text: str, least: int, frame: int = 32) -> int:
    """In pixels, so that a box never clips its value."""
    return max(least, frame + 8 * len(text))


def commit(draft: Draft, key: str, change: Change, error_key: str) -> None:
    try:
        change(st.session_state[key])
    except InputError as error:
        draft.errors[error_key] = str(error)
    else:
        draft.errors.pop(error_key, None)


def bound(draft: Draft, name: str, value: Any, change: Change, widget: str = "") -> dict[str, Any]:
    """The arguments that tie a widget to the draft. A refused value stays in its box."""
    stem, renewals = f"{draft.name}-{name}{widget}", st.session_state.setdefault("renewals", {})
    key = f"{stem}-{renewals.get(stem, 0)}"
    if widget or name not in draft.errors or key not in st.session_state:
        if st.session_state.get(key, value) != value:
            # A new widget, or a second click would bring the old value back as if it were an edit.
            renewals[stem] = renewals.get(stem, 0) + 1
            key = f"{stem}-{renewals[stem]}"
        st.session_state[key] = value
        if not widget:
            draft.errors.pop(name, None)
    return {"key": key, "on_change": commit, "args": (draft, key, change, name)}


def show_error(draft: Draft, name: str) -> None:
    if name in draft.errors:
        show.note(f"{draft.errors[name]} The results still use the last good value.", "error")


def whole(value: float | None, what: str) -> int | None:
    if value is not None and not float(value).is_integer():
        raise InputError(f"{what} must be a whole number, not {printed(value)}.")
    return None if value is None else int(value)


def _setter(draft: Draft, name: str, optional: bool = True) -> Change:
    def change(value: Any) -> None:
        if value is None and not optional:
            raise InputError(f"{RANGES[name].name} needs a value.")
        draft.enter(**{name: whole(value, RANGES[name].name) if name in WHOLE else value})

    return change


def box(
    draft: Draft,
    name: str,
    label: str,
    value: float | None,
    change: Change,
    on_text: Change | None = None,
    label_suffix: str = "",
    **settings: Any,
) -> None:
    """Shows a text box for a number, as a browser's number box drops a comma unseen.

    `on_text` reads the text in place of the usual reader. `label_suffix` is left out of errors.
    """

    def read(text: str) -> None:
        try:
            number = typed_number(text, label + label_suffix)
        except InputError as error:
            raise InputError(f"{label}: {error}") from error
        change(number)

    tie = bound(draft, name, printed(value), on_text or read)
    st.text_input(label + label_suffix, autocomplete="off", **tie, **settings)


def value_box(
    draft: Draft, name: str, label: str, value: float | None, change: Change, **settings: Any
) -> None:
    settings.setdefault("placeholder", "not set")
    box(draft, name, label, value, change, **settings)
    show_error(draft, name)


def number(draft: Draft, name: str, label: str, optional: bool = False, **settings: Any) -> None:
    value, change = getattr(draft.given, name), _setter(draft, name, optional)
    value_box(draft, name, label, value, change, **settings)


def slider(
    draft: Draft, name: str, label: str, stops: Sequence[float], help: str | None = None
) -> None:
    value, change = getattr(draft.given, name), _setter(draft, name, optional=False)
    value_slider(draft, name, label, value, change, stops, help, rests_at=stops[0])


def value_slider(
    draft: Draft,
    name: str,
    label: str,
    value: float | None,
    change: Change,
    stops: Sequence[float],
    help: str | None = None,
    fallback: float | None = None,
    rests_at: float | None = None,
    on_text: Change | None = None,
) -> None:
    """A slider with exact entry beside it.

    `fallback` is what applies when the box is empty. With neither, the slider is at `rests_at`.
    """
    position = next((x for x in (value, fallback, rests_at) if x is not None), None)
    if position is None:  # any place on the slider would pass for a value
        return value_box(draft, name, label, value, change, help=help, on_text=on_text)
    with st.container(horizontal=True, vertical_alignment="bottom", gap="small", wrap=False):
        tie = bound(draft, name, float(position), change, "-slider")
        options = sorted({float(stop) for stop in (*stops, position)})
        st.select_slider(
            label, options, format_func=lambda x: wording.number(x, 6), help=help, **tie
        )
        box(
            draft,
            name,
            label,
            value,
            change,
            on_text,
            label_suffix=", exact",
            label_visibility="collapsed",
            placeholder=wording.number(fallback) if fallback else "",
            width=width_for(printed(max(position, stops[-1])), 88),
        )
    show_error(draft, name)


def select(
    draft: Draft,
    name: str,
    label: str,
    options: Mapping[Any, str],
    value: Any,
    change: Change,
    **settings: Any,
) -> None:
    """Emptying the box changes nothing."""
    tie = bound(draft, name, value, lambda new: None if new is None else change(new), "-select")
    st.selectbox(label, list(options), format_func=lambda x: options.get(x, x), **tie, **settings)


def choice(
    draft: Draft, name: str, label: str, options: Mapping[Any, str], **settings: Any
) -> None:
    value = getattr(draft.given, name)
    select(draft, name, label, options, value, _setter(draft, name), **settings)


def switch(draft: Draft, name: str, label: str, help: str | None = None) -> None:
    st.checkbox(
        label, help=help, **bound(draft, name, getattr(draft.given, name), _setter(draft, name))
    )


def upload(draft: Draft, name: str, label: str, take: Change, **settings: Any) -> None:
    """Hands its files over and starts empty again, since no page switch would keep them."""
    count = st.session_state.setdefault(f"uploads-{name}", 0)
    key = f"{draft.name}-{name}-{count}"

    def change(files: Any) -> None:
        st.session_state[f"uploads-{name}"] += 1
        if files:
            take(files)

    st.file_uploader(label, key=key, on_change=commit, args=(draft, key, change, name), **settings)
    if name in draft.errors:
        show.note(draft.errors[name], "error")
