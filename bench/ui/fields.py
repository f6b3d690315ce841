"""Draws widgets that show a value and pass each edit to a callback.

If the callback raises `InputError`, the widget shows the message and nothing changes. The
`assumption_*` widgets edit one field of the draft's assumptions, and need no callback.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from bench import wording
from bench.core.assumptions import RANGES
from bench.core.errors import InputError
from bench.formats.typed_numbers import check_point_is_decimal, printed, typed_number
from bench.ui import show
from bench.ui.draft import Draft

INTEGER_FIELDS = (
    "spares",
    "months",
    "write_off_months",
    "input_tokens",
    "output_tokens",
    "batch_servers",
)
OnChange = Callable[[Any], None]
"""A callback that is given a widget's new value, and saves it or raises `InputError`."""
_STOPS_IN_A_DECADE = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


def log_stops(low: float, high: float) -> list[float]:
    """Returns round values from `low` to `high`, evenly spread on a log scale, for a slider."""
    values = (
        round(step * 10.0**power, 6) for power in range(-3, 12) for step in _STOPS_IN_A_DECADE
    )
    return [value for value in values if low <= value <= high]


def width_for(text: str, minimum: int, padding: int = 32) -> int:
    """Returns the width in pixels that a box needs so as not to clip this text."""
    return max(minimum, padding + 8 * len(text))


def _apply_edit(draft: Draft, key: str, change: OnChange, error_key: str) -> None:
    """Passes a widget's new value to `change`, and records or clears the field's error."""
    try:
        change(st.session_state[key])
    except InputError as error:
        draft.errors[error_key] = str(error)
    else:
        draft.errors.pop(error_key, None)


def bind(draft: Draft, name: str, value: Any, change: OnChange, suffix: str = "") -> dict[str, Any]:
    """Returns the keyword arguments that make a widget show `value` and call `change` on an edit.

    A widget with no `suffix` keeps a refused value on show, so that the user can correct it. One
    with a suffix, such as the slider beside a box, always shows `value`.
    """
    stem = f"{draft.name}-{name}{suffix}"
    renewals = st.session_state.setdefault("renewals", {})
    key = f"{stem}-{renewals.get(stem, 0)}"
    shows_refused_value = not suffix and name in draft.errors and key in st.session_state
    if not shows_refused_value:
        if st.session_state.get(key, value) != value:
            # The value changed elsewhere, so the widget gets a new key. Otherwise a second click
            # would send the old value back as if it were an edit.
            renewals[stem] = renewals.get(stem, 0) + 1
            key = f"{stem}-{renewals[stem]}"
        st.session_state[key] = value
        if not suffix:
            draft.errors.pop(name, None)
    return {"key": key, "on_change": _apply_edit, "args": (draft, key, change, name)}


def show_error(draft: Draft, name: str) -> None:
    """Shows the message for this field's refused value, if it has one."""
    if name in draft.errors:
        show.note(f"{draft.errors[name]} The results still use the last good value.", "error")


def to_integer(value: float | None, label: str) -> int | None:
    """Returns the value as an integer, or raises `InputError` if it has a fraction."""
    if value is not None and not float(value).is_integer():
        raise InputError(f"{label} must be a whole number, not {printed(value)}.")
    return None if value is None else int(value)


def _assumption_setter(draft: Draft, name: str, optional: bool = True) -> OnChange:
    """Returns a callback that enters a value in this field of the draft's assumptions."""

    def change(value: Any) -> None:
        if value is None and not optional:
            raise InputError(f"{RANGES[name].name} needs a value.")
        draft.enter(
            **{name: to_integer(value, RANGES[name].name) if name in INTEGER_FIELDS else value}
        )

    return change


def _text_box(
    draft: Draft,
    name: str,
    label: str,
    value: float | None,
    change: OnChange,
    on_text: OnChange | None = None,
    label_suffix: str = "",
    **settings: Any,
) -> None:
    """Shows a text box for a number, since a browser's number box silently drops commas.

    `on_text`, if given, receives the raw text in place of `change`. `label_suffix` is left out of
    error messages.
    """

    def read(text: str) -> None:
        try:
            if text.strip().endswith(".000"):  # as 2, it would pass for a whole number
                check_point_is_decimal(text.strip())
            parsed = typed_number(text, label + label_suffix)
        except InputError as error:
            raise InputError(f"{label}: {error}") from error
        change(parsed)

    binding = bind(draft, name, printed(value), on_text or read)
    st.text_input(label + label_suffix, autocomplete="off", **binding, **settings)


def number_box(
    draft: Draft, name: str, label: str, value: float | None, change: OnChange, **settings: Any
) -> None:
    """Shows a box for a number, with any error below it. An empty box gives None."""
    settings.setdefault("placeholder", "not set")
    _text_box(draft, name, label, value, change, **settings)
    show_error(draft, name)


def assumption_box(
    draft: Draft, name: str, label: str, *, optional: bool = False, **settings: Any
) -> None:
    value, change = getattr(draft.assumptions, name), _assumption_setter(draft, name, optional)
    number_box(draft, name, label, value, change, **settings)


def assumption_slider(
    draft: Draft, name: str, label: str, stops: Sequence[float], help: str | None = None
) -> None:
    value, change = (
        getattr(draft.assumptions, name),
        _assumption_setter(draft, name, optional=False),
    )
    number_slider(draft, name, label, value, change, stops, help, rests_at=stops[0])


def number_slider(
    draft: Draft,
    name: str,
    label: str,
    value: float | None,
    change: OnChange,
    stops: Sequence[float],
    help: str | None = None,
    fallback: float | None = None,
    rests_at: float | None = None,
    on_text: OnChange | None = None,
) -> None:
    """Shows a slider with a box for the exact value beside it.

    `fallback` is the value that applies while the box is empty. If there is neither, the slider
    rests at `rests_at`, or without that only the box is shown.
    """
    shown_fallback = fallback and wording.rounded(fallback, 3)
    position = next(
        (known for known in (value, shown_fallback, rests_at) if known is not None), None
    )
    if position is None:  # any position of the slider would look like a value
        return number_box(draft, name, label, value, change, help=help, on_text=on_text)
    with st.container(horizontal=True, vertical_alignment="bottom", gap="small", wrap=False):
        binding = bind(draft, name, float(position), change, "-slider")
        options = sorted({float(stop) for stop in (*stops, position)})
        st.select_slider(
            label, options, format_func=lambda stop: wording.number(stop, 6), help=help, **binding
        )
        _text_box(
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
    change: OnChange,
    **settings: Any,
) -> None:
    """Shows a select box. `options` maps values to labels, and emptying the box changes nothing."""
    binding = bind(draft, name, value, lambda new: None if new is None else change(new), "-select")
    st.selectbox(
        label,
        list(options),
        format_func=lambda option: options.get(option, option),
        **binding,
        **settings,
    )


def assumption_select(
    draft: Draft, name: str, label: str, options: Mapping[Any, str], **settings: Any
) -> None:
    value = getattr(draft.assumptions, name)
    select(draft, name, label, options, value, _assumption_setter(draft, name), **settings)


def assumption_checkbox(draft: Draft, name: str, label: str, help: str | None = None) -> None:
    st.checkbox(
        label,
        help=help,
        **bind(draft, name, getattr(draft.assumptions, name), _assumption_setter(draft, name)),
    )


def upload(draft: Draft, name: str, label: str, on_upload: OnChange, **settings: Any) -> None:
    """Shows a file uploader that passes its files to `on_upload` and then starts empty again.

    An uploader loses its files on a page switch, so it cannot be where they are kept.
    """
    count = st.session_state.setdefault(f"uploads-{name}", 0)
    key = f"{draft.name}-{name}-{count}"

    def change(files: Any) -> None:
        st.session_state[f"uploads-{name}"] += 1
        if files:
            on_upload(files)

    st.file_uploader(
        label, key=key, on_change=_apply_edit, args=(draft, key, change, name), **settings
    )
    if name in draft.errors:
        show.note(draft.errors[name], "error")
