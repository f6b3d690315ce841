"""Reads traffic from a table: one of the user's own, a Grafana export, or a log of requests."""

import re
from dataclasses import replace

from bench import wording
from bench.core.errors import InputError
from bench.formats import cells, prometheus, series, traces, units
from bench.formats.series import HOUR_S, Rates, TrafficPoint
from bench.formats.table import ParsedTable, header_key, read_table
from bench.formats.units import Unit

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
_NO_DATA = ("", "null", "nan", "undefined", "-")


def read(name: str, text: str) -> Rates:
    """Returns the request rates in a table, trying the most explicit layouts first."""
    for required in (["hour", "requests"], ["hour", "rps"], ["requests"], ["rps"]):
        if table := read_table(name, text, COLUMNS, required, keep_others=True):
            return _rates(table, [required[-1]])
    if times := traces.times_in_log(name, text):
        return series.by_the_minute(name, times)
    table = read_table(name, text, COLUMNS, ["hour"], keep_others=True)
    if table:
        columns = [
            column for column in table.headers if column != "hour" and _is_series(table, column)
        ]
        if columns:
            return _rates(table, columns)
    raise InputError(
        f'{name} needs a column named "requests" or "rps", or a time and series with their unit, '
        'such as "eu (req/s)". A log needs a time and token counts.'
    )


def _is_series(table: ParsedTable, column: str) -> bool:
    """Returns whether a column holds a rate of requests, by its header or its first value."""
    header = table.headers[column]
    if prometheus.query_unit(f"{table.name}, {header}", header) or _is_unnamed(header):
        return True
    first = next((row[column] for _, row in table.rows if row[column].lower() not in _NO_DATA), "")
    unit_texts = (*units.split_header(header)[1], units.split_cell(first)[1])
    return any(
        unit and unit.of == "requests" and unit.is_rate for unit in map(units.parse, unit_texts)
    )


def _is_unnamed(header: str) -> bool:
    """Returns whether a header is Grafana's name for a series with no legend."""
    return bool(re.fullmatch(r"\{.*\}|value( #\w)?", header, re.IGNORECASE))


def _rates(table: ParsedTable, columns: list[str]) -> Rates:
    """Returns the sum of the series in these columns, split further by labels such as a region."""
    others = [column for column in table.headers if column not in columns]
    time_column = (
        "hour"
        if "hour" in others
        else next((key for key in others if _has_times(table, key)), None)
    )
    label_columns = [
        key for key in others if time_column and header_key(table.headers[key]) in _SERIES.split()
    ]
    groups: dict[str, list[int]] = {}
    for index, (_, row) in enumerate(table.rows):
        groups.setdefault(" ".join(row[key] for key in label_columns), []).append(index)
    _check_no_summary(table, columns, list(groups))
    points_by_series, windows = {}, [0.0]
    places, times = _times(table, time_column, list(groups.values())) if time_column else ([], [])
    for column in columns:
        values, periods, window = _values(table, column)
        windows.append(window)
        if not time_column:
            places = [where for where, _ in table.cells(column)]
            times = [n * max(HOUR_S, periods[0] or 0) for n in range(len(values))]
        for label, rows in groups.items():
            title = f"{table.headers[column] if columns[1:] else ''} {label}".strip()
            points = [TrafficPoint(places[n], times[n], values[n], periods[n]) for n in rows]
            points_by_series[f"{title} ({column})" if title in points_by_series else title] = points
    rates = series.summed(table.name, points_by_series, may_skip=columns[0] not in COLUMNS)
    notes = list(rates.notes)
    if not time_column or len(rates.rps) == 1:
        notes.append(
            f"The file gives no times, so each row is taken as {rates.step_s / HOUR_S:g} h."
        )
    all_points = [point for points in points_by_series.values() for point in points]
    if rates.step_s < HOUR_S and all(point.per_s is None for point in all_points):
        notes.append(_taken_as_counts(table.headers[columns[0]], all_points, rates.step_s))
    if any(
        _is_unnamed(table.headers[key]) and table.rows[0][1][key][-1:].isdigit() for key in columns
    ):
        notes.append(prometheus.ASSUMED)
    if unused := [
        table.headers[key] for key in others if key != time_column and key not in label_columns
    ]:
        notes.append(f"These columns were not used: {wording.some_names(unused, 8)}.")
    return replace(rates, window_s=max(rates.step_s, *windows), notes=notes)


def _taken_as_counts(header: str, points: list[TrafficPoint], step_s: float) -> str:
    """Returns a note that values with no unit are read as counts, or raises if one is a fraction.

    A dashboard's "Requests" is often a rate, which a fraction gives away.
    """
    if fraction := next((point for point in points if point.value % 1), None):
        raise InputError(
            f"{fraction.where}: {fraction.value:g} is no count of requests. Give {header[:40]!r} "
            f"its unit, such as (req/s) or (req/{step_s:g}s)."
        )
    return (
        f"{header[:40]!r} is taken as the requests in each {wording.duration(step_s)}. If it is "
        'a rate, name it "rps".'
    )


def _has_times(table: ParsedTable, column: str) -> bool:
    return bool(re.match(r"\d\d?:\d\d|\d{1,4}([-/.])\d\d?\1\d", table.rows[0][1][column]))


def _check_no_summary(table: ParsedTable, columns: list[str], labels: list[str]) -> None:
    """Rejects series that must not be added up: a total of the others, or another period's."""
    headers = [
        table.headers[column]
        for column in columns
        if not re.search(r"\{|\w\(", table.headers[column])
    ]
    for names, count in ((headers, len(columns)), (labels, len(labels))):
        if count > 1 and (name := next(filter(_SUMMARY.search, names), None)):
            raise InputError(
                f"{table.name}: the series would be added up, but {name[:40]!r} seems to sum up "
                "others. Keep only the one that shows the peak, or only the parts."
            )
        if count > 1 and (name := next(filter(_EARLIER.search, names), None)):
            raise InputError(
                f"{table.name}: the series would be added up, but {name[:40]!r} seems to be of "
                "another time. Keep one period's."
            )


def _values(table: ParsedTable, column: str) -> tuple[list[float], list[float | None], float]:
    """Returns a column's numbers, the time that each is counted over, and their query's window."""
    header, value_cells = table.headers[column], table.cells(column)
    where, window = f"{table.name}, {header}", 0.0
    if query := prometheus.query_unit(where, header):
        column_unit, window = Unit("requests", query[0]), query[1]
    else:
        column_unit = (
            Unit("requests", 1.0) if _is_unnamed(header) else units.of_header(where, header)
        )
    if column == "rps" and not column_unit.seconds:
        column_unit = Unit("requests", 1.0)
    if column not in COLUMNS:
        value_cells = [
            (place, "0 req/s" if text.lower() in _NO_DATA else text) for place, text in value_cells
        ]
    are_counts = column == "requests" and (column_unit.seconds or HOUR_S) >= HOUR_S
    are_counts = are_counts and not units.split_cell(value_cells[0][1])[1].endswith(("/s", "ps"))
    values, cell_units = cells.amounts(
        value_cells, column_unit, table.decimal_mark, counts=are_counts
    )
    for (place, text), unit in zip(value_cells, cell_units, strict=True):
        if unit.of not in ("", "requests"):
            raise InputError(f"{place}: the unit of {text[:40]!r} is not requests or req/s.")
    if _is_unnamed(header) or header_key(header).endswith("count"):
        series.check_not_a_counter(where, values)
    return values, [unit.seconds for unit in cell_units], window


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
