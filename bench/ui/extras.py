"""Widgets whose values live in the workspace's extras, and so in the address."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from bench.core.errors import InputError, check_range
from bench.formats.typed_numbers import typed_number
from bench.ui import fields, nav, show
from bench.ui.state import Workspace
from bench.ui.tabs import Tab


def keep(space: Workspace, name: str, value: object) -> None:
    """Nothing is kept for an empty value."""
    if value is None or value == "" or value is False:
        space.extras.pop(name, None)
    else:
        space.extras[name] = f"{value:.13g}" if isinstance(value, float) else str(value)


def text(space: Workspace, name: str, label: str, **settings: Any) -> str:
    value = space.extras.get(name, "")[: settings.get("max_chars")]
    st.text_input(
        label, **fields.bound(space.draft, name, value, partial(keep, space, name)), **settings
    )
    return value


def switch(space: Workspace, name: str, label: str, **settings: Any) -> bool:
    tie = fields.bound(space.draft, name, name in space.extras, partial(keep, space, name))
    st.checkbox(label, **tie, **settings)
    return name in space.extras


def chosen(space: Workspace, name: str, options: Mapping[str, str], default: str = "") -> str:
    """By default the first."""
    value = space.extras.get(name, "")
    return value if value in options else default or next(iter(options))


def choice(
    space: Workspace,
    name: str,
    label: str,
    options: Mapping[str, str],
    default: str = "",
    **settings: Any,
) -> str:
    typed = space.extras.get(name)
    if settings.get("accept_new_options") and typed is not None and typed not in options:
        options = {**options, typed: typed}
    value = chosen(space, name, options, default)
    fields.select(space.draft, name, label, options, value, partial(keep, space, name), **settings)
    return value


def number(
    space: Workspace, name: str, label: str, low: float, high: float, **settings: Any
) -> float | None:
    """None while it is empty. Between two whole limits, it must be whole."""

    def checked(value: float | None) -> float | None:
        check_range(label, value, low, high)
        is_whole = isinstance(low, int) and isinstance(high, int)
        return fields.whole(value, label) if is_whole else value

    try:
        value = checked(typed_number(space.extras.get(name, "")))
    except InputError as error:
        show.note(f"Ignored in the address: {error}", "warning")
        value = None
    fields.value_box(
        space.draft, name, label, value, lambda new: keep(space, name, checked(new)), **settings
    )
    return value


def count(
    space: Workspace, name: str, label: str, low: int, high: int, **settings: Any
) -> int | None:
    return fields.whole(number(space, name, label, low, high, **settings), label)


def listed(space: Workspace, name: str) -> list[str]:
    try:
        return [str(value) for value in json.loads(space.extras.get(name, "[]"))]
    except (ValueError, TypeError):
        return []


def keep_list(space: Workspace, name: str, values: Sequence[str]) -> None:
    keep(space, name, json.dumps(values, separators=(",", ":")) if values else None)


def several(space: Workspace, name: str, label: str, options: Sequence[str]) -> list[str]:
    values = listed(space, name)
    tie = fields.bound(space.draft, name, values, partial(keep_list, space, name))
    st.multiselect(label, list(dict.fromkeys([*options, *values])), placeholder="all", **tie)
    return values


def tab_bar(space: Workspace, name: str, tabs: Sequence[Tab]) -> tuple[Tab, DeltaGenerator]:
    """Shows a row of tabs, and returns the open one with its container.

    The caller draws only that tab, so the others cost nothing.
    """
    by_key = {tab.key: tab for tab in tabs}
    default = nav.opening_tab()
    if default is None or default not in tabs:
        default = tabs[0]
    open_tab = by_key.get(space.extras.get(name, ""), default)
    # Streamlit identifies a tab by its title.
    key_by_title = {tab.title: tab.key for tab in tabs}

    def change(title: str) -> None:
        keep(space, name, key_by_title.get(title))

    tie = fields.bound(space.draft, name, open_tab.title, change)
    containers = st.tabs(list(key_by_title), **tie)
    return open_tab, containers[tabs.index(open_tab)]
