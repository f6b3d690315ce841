"""Draws widgets whose values are kept in `Workspace.extras`, and so in the address.

In each function, `name` is the query parameter. Each widget returns its current value, and passes
`settings` on to Streamlit.
"""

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


def set_value(workspace: Workspace, name: str, value: object) -> None:
    """Sets a query parameter, or removes it if the value is None, "" or False."""
    if value is None or value == "" or value is False:
        workspace.extras.pop(name, None)
    else:
        workspace.extras[name] = f"{value:.13g}" if isinstance(value, float) else str(value)


def text_box(workspace: Workspace, name: str, label: str, **settings: Any) -> str:
    value = workspace.extras.get(name, "")[: settings.get("max_chars")]
    st.text_input(
        label,
        **fields.bind(workspace.draft, name, value, partial(set_value, workspace, name)),
        **settings,
    )
    return value


def checkbox(workspace: Workspace, name: str, label: str, **settings: Any) -> bool:
    binding = fields.bind(
        workspace.draft, name, name in workspace.extras, partial(set_value, workspace, name)
    )
    st.checkbox(label, **binding, **settings)
    return name in workspace.extras


def selected_option(
    workspace: Workspace, name: str, options: Mapping[str, str], default: str = ""
) -> str:
    """Returns the parameter's value if it is an option, or else `default` or the first option."""
    value = workspace.extras.get(name, "")
    return value if value in options else default or next(iter(options))


def select(
    workspace: Workspace,
    name: str,
    label: str,
    options: Mapping[str, str],
    default: str = "",
    **settings: Any,
) -> str:
    """Shows a select box. `options` maps each value in the address to its label."""
    typed = workspace.extras.get(name)
    if settings.get("accept_new_options") and typed is not None and typed not in options:
        options = {**options, typed: typed}
    value = selected_option(workspace, name, options, default)
    fields.select(
        workspace.draft,
        name,
        label,
        options,
        value,
        partial(set_value, workspace, name),
        **settings,
    )
    return value


def number_box(
    workspace: Workspace, name: str, label: str, low: float, high: float, **settings: Any
) -> float | None:
    """Shows a box for a number between `low` and `high`, and returns None while it is empty.

    If both limits are integers, the number must be whole.
    """

    def checked(value: float | None) -> float | None:
        check_range(label, value, low, high)
        is_whole = isinstance(low, int) and isinstance(high, int)
        return fields.to_integer(value, label) if is_whole else value

    try:
        value = checked(typed_number(workspace.extras.get(name, "")))
    except InputError as error:
        show.note(f"Ignored in the address: {error}", "warning")
        value = None
    fields.number_box(
        workspace.draft,
        name,
        label,
        value,
        lambda new: set_value(workspace, name, checked(new)),
        **settings,
    )
    return value


def integer_box(
    workspace: Workspace, name: str, label: str, low: int, high: int, **settings: Any
) -> int | None:
    return fields.to_integer(number_box(workspace, name, label, low, high, **settings), label)


def get_list(workspace: Workspace, name: str) -> list[str]:
    """Reads a parameter that holds a JSON list. A malformed one gives an empty list."""
    try:
        return [str(value) for value in json.loads(workspace.extras.get(name, "[]"))]
    except (ValueError, TypeError):
        return []


def set_list(workspace: Workspace, name: str, values: Sequence[str]) -> None:
    set_value(workspace, name, json.dumps(values, separators=(",", ":")) if values else None)


def multiselect(workspace: Workspace, name: str, label: str, options: Sequence[str]) -> list[str]:
    values = get_list(workspace, name)
    binding = fields.bind(workspace.draft, name, values, partial(set_list, workspace, name))
    st.multiselect(label, list(dict.fromkeys([*options, *values])), placeholder="all", **binding)
    return values


def open_tab(workspace: Workspace, name: str, tabs: Sequence[Tab]) -> Tab:
    """Returns the tab that the address names, or else the one that its path opens, or the first."""
    default = nav.opening_tab()
    if default is None or default not in tabs:
        default = tabs[0]
    return next((tab for tab in tabs if tab.key == workspace.extras.get(name)), default)


def tab_bar(workspace: Workspace, name: str, tabs: Sequence[Tab]) -> tuple[Tab, DeltaGenerator]:
    """Shows a row of tabs, and returns the open one with its container.

    The caller draws only that tab, so the others cost nothing.
    """
    shown = open_tab(workspace, name, tabs)
    # Streamlit identifies a tab by its title.
    key_by_title = {tab.title: tab.key for tab in tabs}

    def change(title: str) -> None:
        set_value(workspace, name, key_by_title.get(title))

    binding = fields.bind(workspace.draft, name, shown.title, change)
    containers = st.tabs(list(key_by_title), **binding)
    return shown, containers[tabs.index(shown)]
