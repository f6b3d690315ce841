"""Reads traffic from a table: one of the user's own, a Grafana export, or a log of requests."""

import re
from dataclasses import replace
from typing import NamedTuple

from bench import wording
from bench.core.errors import InputError
from bench.formats import cells, series, traces, traffic_columns, units
from bench.formats.series import HOUR_S, JITTER, Rates, TrafficPoint
from bench.formats.table import ParsedTable, header_key, read_table
from bench.formats.traffic_choice import (
    AmbiguousTrafficError,
    TrafficChoice,
    check_nothing_chosen_for_a_log,
    unit_labels,
)
from bench.formats.traffic_columns import NAMED, Values

_TIMES = "timestamp datetime time hour hours hourofday minute minutes second seconds date day week"
COLUMNS = {
    "hour": (*_TIMES.split(), "timestampms", "timestamps", "timems", "times", "ts", "starttime"),
    "requests": (
        *("requests", "requestcount", "numrequests", "nummodelrequests", "calls", "count"),
        *(
            thing + per + period
            for thing in ("requests", "req")
            for per in ("per", "")
            for period in ("hour", "h", "minute", "min", "day")
        ),
        *("rpm", "qpm"),
    ),
    "rps": ("rps", "reqs", "requestss", "requestspersecond", "requestssec", "reqsec", "qps"),
}
_SERIES = (
    "region zone cluster instance host server pod replica model modelname service endpoint route "
    "gateway app job team tenant customer series"
)
"""Columns that tell apart rows of the same time. A "day" or a "quarter" must not be summed over."""
_SUMMARY = re.compile(r"(?i)(?<![a-z])(total|all|sum|avg|average|mean|max|peak|p\d\d)(?![a-z])")
_EARLIER = re.compile(r"(?i)\b(last|previous|prior|yesterday|ago|offset)\b")
_PERIODS = {"date": 86_400.0, "hourofday": 3600.0} | {
    name: units.SECONDS[name] for name in _TIMES.split() if name in units.SECONDS
}
"""The interval that a time column is named after."""


class _Timeline(NamedTuple):
    """When each row is, and which series it belongs to."""

    columns: list[str]
    """The columns that give the times and the labels."""
    rows_by_label: dict[str, list[int]]
    times: list[float]
    places: list[str]
    step_s: float | None
    """The interval between rows. None if the file has no times."""
    is_named_interval: bool = False
    """Whether the rows are the intervals that the time column names, as under "hour"."""


def read(name: str, text: str, choice: TrafficChoice) -> Rates:
    """Returns the request rates in a table, trying the most explicit layouts first."""
    for required in (["hour", "requests"], ["hour", "rps"], ["requests"], ["rps"]):
        if table := read_table(name, text, COLUMNS, required, keep_others=True):
            return _rates(table, choice)
    if times := traces.times_in_log(name, text):
        check_nothing_chosen_for_a_log(name, choice)
        return series.by_the_minute(name, times)
    table = read_table(name, text, COLUMNS, ["hour"], keep_others=True)
    if table and any(
        traffic_columns.may_be_traffic(table, key) for key in table.headers if key != "hour"
    ):
        return _rates(table, choice)
    raise _no_traffic(name)


def _no_traffic(name: str) -> InputError:
    return InputError(
        f'{name} needs a column named "requests" or "rps", or a time and series of numbers. A log '
        "needs a time and token counts."
    )


def _rates(table: ParsedTable, choice: TrafficChoice) -> Rates:
    """Returns the sum of the chosen series, or raises `AmbiguousTrafficError`."""
    timeline = _timeline(table)
    numeric = [
        key
        for key in table.headers
        if key not in timeline.columns and traffic_columns.may_be_traffic(table, key)
    ]
    if not numeric:
        raise _no_traffic(table.name)
    columns, labels = _likely_columns(table, numeric, timeline), list(timeline.rows_by_label)
    titles = _titles(table, numeric)
    picked = choice.picked(
        table.name,
        [*titles.values(), *filter(None, labels)],
        [*(titles[key] for key in columns), *filter(None, labels)],
    )
    picked_columns = [key for key in numeric if titles[key] in picked]
    picked_labels = [label for label in labels if label in picked]
    in_doubt = []
    if not picked_columns and not traffic_columns.are_parts_of_one_query(
        [table.headers[key] for key in columns]
    ):
        in_doubt += [titles[key] for key in columns]
    if not picked_labels and len(labels) > 1 and _not_a_part(labels):
        in_doubt += labels
    columns, labels = picked_columns or columns, picked_labels or labels

    values = {}
    if in_doubt:  # a column that the user will not choose need not be readable
        unitless = [key for key in columns if not _has_unit(table, key, timeline)]
    else:
        values = {key: _values(table, key, timeline, choice) for key in columns}
        unitless = [key for key in columns if _lacks_a_unit(table, key, values[key], timeline)]
    asks_unit = bool(unitless) and choice.unit is None
    if in_doubt or asks_unit:
        raise _question(
            table.name, [titles[key] for key in unitless if asks_unit], in_doubt, timeline
        )
    _check_chosen_unit(table.name, choice, list(values.values()), timeline)
    rates = _summed(table, {titles[key]: values[key] for key in columns}, labels, timeline, choice)
    unused = [
        titles.get(key, header)
        for key, header in table.headers.items()
        if key not in (*columns, *timeline.columns)
    ]
    notes = [*rates.notes]
    if unused:
        notes.append(f"These columns were not used: {wording.some_names(unused, 8)}.")
    if left_out := [label for label in timeline.rows_by_label if label not in labels]:
        notes.append(f"These series were not used: {wording.some_names(left_out, 8)}.")
    return replace(rates, notes=notes)


def _titles(table: ParsedTable, columns: list[str]) -> dict[str, str]:
    """Returns a distinct name for each column: its header, with a number if that is repeated."""
    titles: dict[str, str] = {}
    for number, key in enumerate(columns, 1):
        header = " ".join(table.headers[key].split())
        titles[key] = f"{header} {number}" if header in titles.values() else header
    return titles


def _timeline(table: ParsedTable) -> _Timeline:
    others = [key for key in table.headers if key not in NAMED]
    column = (
        "hour"
        if "hour" in others
        else next((key for key in others if _has_times(table, key)), None)
    )
    if column is None:
        places = [f"{table.name}, line {line}" for line, _ in table.rows]
        return _Timeline([], {"": list(range(len(places)))}, [], places, None)
    label_columns = [key for key in others if header_key(table.headers[key]) in _SERIES.split()]
    groups: dict[str, list[int]] = {}
    for index, (_, row) in enumerate(table.rows):
        groups.setdefault(" ".join(row[key] for key in label_columns), []).append(index)
    places, times = _times(table, column, list(groups.values()))
    period = _PERIODS.get(header_key(table.headers[column]))
    # Faults in the times are found now, so that no answer to a question leads to a refusal.
    empty = {
        label: [TrafficPoint(places[n], times[n], 0, None) for n in rows]
        for label, rows in groups.items()
    }
    step_s = series.summed(table.name, empty, _may_skip(table)).step_s
    if len(set(times)) == 1:
        step_s = period or step_s
    is_named = period is not None and abs(step_s - period) <= JITTER * period
    return _Timeline([column, *label_columns], groups, times, places, step_s, is_named)


def _may_skip(table: ParsedTable) -> bool:
    """Returns whether this is a monitoring system's export, which omits times with no traffic."""
    return not any(key in table.headers for key in NAMED)


def _has_times(table: ParsedTable, column: str) -> bool:
    return bool(re.match(r"\d\d?:\d\d|\d{1,4}([-/.])\d\d?\1\d", table.rows[0][1][column]))


def _likely_columns(table: ParsedTable, numeric: list[str], timeline: _Timeline) -> list[str]:
    """Returns the columns that could be the traffic.

    Beside a column that is plainly requests, bare numbers are something else, such as a cost.
    """
    if timeline.step_s and not any(
        key in NAMED and _has_unit(table, key, timeline) for key in numeric
    ):
        return [key for key in numeric if header_key(table.headers[key]) not in _PERIODS] or numeric
    return [key for key in numeric if key in NAMED or traffic_columns.states_a_rate(table, key)]


def _not_a_part(names: list[str]) -> str:
    """Says why one of these series should not be added to the others, or returns an empty text."""
    for name in (name for name in names if not re.search(r"\{|\w\(", name)):
        if _SUMMARY.search(name):
            return f"{name[:40]!r} seems to sum up others"
        if _EARLIER.search(name):
            return f"{name[:40]!r} seems to be of another time"
    return ""


def _is_count(table: ParsedTable, column: str, timeline: _Timeline) -> bool:
    """Returns whether the headers say that a column has the requests in each row's interval."""
    if column != "requests" or timeline.step_s is None:
        return False
    return timeline.is_named_interval or traffic_columns.says_count(table.headers[column])


def _has_unit(table: ParsedTable, column: str, timeline: _Timeline) -> bool:
    return traffic_columns.states_a_rate(table, column) or _is_count(table, column, timeline)


def _values(table: ParsedTable, column: str, timeline: _Timeline, choice: TrafficChoice) -> Values:
    if choice.unit is None:
        # While the unit is still to be asked, 1,450 need not be settled.
        are_counts = _is_count(table, column, timeline) or not _has_unit(table, column, timeline)
    else:
        are_counts = (choice.per_s or HOUR_S) >= HOUR_S
    return traffic_columns.values(table, column, are_counts)


def _lacks_a_unit(table: ParsedTable, column: str, values: Values, timeline: _Timeline) -> bool:
    bare = [n for n, per_s in zip(values.numbers, values.per_s, strict=True) if per_s is None]
    # A fraction shows that a column is no count, whatever its name.
    return any(n % 1 for n in bare) if _is_count(table, column, timeline) else any(bare)


def _question(
    name: str, unitless: list[str], in_doubt: list[str], timeline: _Timeline
) -> AmbiguousTrafficError:
    problems, reason = [], _not_a_part(in_doubt)
    if unitless:
        problems.append(
            f"{name} does not say whether the values of {wording.some_names(unitless, 4)} are "
            "counts or rates."
        )
    if in_doubt:
        problems.append(
            f"{'It' if unitless else name} has several series ({wording.some_names(in_doubt, 4)}), "
            f"and {reason or 'your traffic could be one of them or their sum'}."
        )
    labels = unit_labels(timeline.step_s) if unitless else {}
    return AmbiguousTrafficError(" ".join(problems), labels, in_doubt, may_sum=not reason)


def _check_chosen_unit(
    name: str, choice: TrafficChoice, columns: list[Values], timeline: _Timeline
) -> None:
    """Refuses a chosen unit that cannot apply, so that it is never ignored."""
    if choice.unit is None:
        return
    stated = {
        per_s
        for column in columns
        for n, per_s in zip(column.numbers, column.per_s, strict=True)
        if n
    }
    if not (per_s := choice.per_s or timeline.step_s):
        raise InputError(f"{name} has no times, so its unit must be a rate such as req/h.")
    if None not in stated and stated - {per_s}:
        raise InputError(f"{name} states its own unit, which is not {choice.unit}.")


def _summed(
    table: ParsedTable,
    columns: dict[str, Values],
    labels: list[str],
    timeline: _Timeline,
    choice: TrafficChoice,
) -> Rates:
    """Adds up these columns, in the rows that have these labels."""
    chosen_per_s = choice.per_s or timeline.step_s
    first_per_s = next(iter(columns.values())).per_s[0] or chosen_per_s or 0
    times = timeline.times or [n * max(HOUR_S, first_per_s) for n in range(len(table.rows))]
    points = {
        f"{title if len(columns) > 1 else ''} {label}".strip(): [
            TrafficPoint(
                timeline.places[n], times[n], values.numbers[n], values.per_s[n] or chosen_per_s
            )
            for n in timeline.rows_by_label[label]
        ]
        for title, values in columns.items()
        for label in labels
    }
    rates = series.summed(table.name, points, _may_skip(table))
    if len(rates.rps) == 1 and timeline.step_s:
        rates = replace(rates, step_s=timeline.step_s)
    notes = list(rates.notes)
    if not timeline.step_s or (len(rates.rps) == 1 and not timeline.is_named_interval):
        notes.append(
            f"The file gives no times, so each row is taken as {rates.step_s / HOUR_S:g} h."
        )
    if choice.unit and any(None in values.per_s for values in columns.values()):
        notes.append(choice.note(rates.step_s))
    window_s = max(rates.step_s, *(values.window_s for values in columns.values()))
    return replace(rates, window_s=window_s, notes=notes)


def _times(
    table: ParsedTable, column: str, groups: list[list[int]]
) -> tuple[list[str], list[float]]:
    """Returns each row's place and time. Hours of the day may pass midnight, within each series."""
    header = table.headers[column]
    # A range such as "09:00-10:00" stands for its start.
    time_cells = [
        (where, re.sub(r"(?<=:\d\d)\s*[-–]\s*\d\d?:\d\d$", "", text) if len(text) < 16 else text)
        for where, text in table.cells(column)
    ]
    wraps = cells.is_clock(time_cells[0][1])
    if cells.is_amount(time_cells[0][1]):
        texts = [text for _, text in time_cells]
        are_hours_of_day = any(
            texts == [str(n) for n in range(start, start + 24)] for start in (0, 1)
        )
        in_hours = are_hours_of_day or header_key(header).startswith("hour")
        times = cells.seconds(time_cells, header, HOUR_S if in_hours else None, table.decimal_mark)
        wraps = in_hours and max(times) <= cells.DAY_S
    else:
        times = [moment.timestamp() for moment in cells.moments(time_cells)]
    for rows in groups if wraps else ():
        for n, at in zip(rows, cells.unwrapped([times[n] for n in rows], cells.DAY_S), strict=True):
            times[n] = at
    return [where for where, _ in time_cells], times
