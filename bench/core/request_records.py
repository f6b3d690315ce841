"""Holds the timings and token counts of each request, from which a step's figures are computed."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.run_analysis import Analysis
from bench.core.sla import Metric

Floats = NDArray[np.float64]


class Record(NamedTuple):
    """The timings of one request, in seconds from the step's start. An unknown value is NaN."""

    scheduled_s: float
    sent_s: float
    first_token_s: float
    last_token_s: float
    done_s: float
    input_tokens: float
    output_tokens: float
    asked_tokens: float
    error: str = ""
    timed_tokens: float = math.nan
    """The number of tokens made between `first_token_s` and `last_token_s`. NaN means all but the
    first, as usual. It is fewer if several came in the first chunk, and zero if that cannot be
    told.
    """
    session: float = math.nan
    """A number that is distinct for each session that the step sent. NaN means that it had none."""
    repeated_tokens: float = math.nan
    """The planned length of the start that it shares with an earlier prompt of the step.

    It is zero for the first prompt that is sent of a session, and NaN if no sharing was planned.
    """


_DTYPE = np.dtype([(name, "U20" if name == "error" else "f8") for name in Record._fields])
_FIRST_OPTIONAL = Record._fields.index("error") + 1


class Records:
    """The records of one step, held by column and in order of schedule."""

    def __init__(self, table: NDArray[np.void]) -> None:
        self.table = table
        self._count = len(table)

    @cached_property
    def analysis(self) -> Analysis:
        """The cache of what has been computed from these records."""
        return Analysis()

    @staticmethod
    def lazy(count: int, read: Callable[[], "Records"]) -> "Records":
        """Returns `count` records that are loaded by `read` only once their values are needed."""
        return _LazyRecords(count, read)

    @classmethod
    def of(cls, rows: Iterable[tuple[Any, ...]]) -> "Records":
        """Builds records from rows in the order of `Record`, which may stop after `error`."""
        unknown = (math.nan,) * (len(Record._fields) - _FIRST_OPTIONAL)
        full_rows = [(*row, *unknown[len(row) - _FIRST_OPTIONAL :]) for row in rows]
        table = np.array(full_rows, dtype=_DTYPE)
        return cls(table[np.argsort(table["scheduled_s"], kind="stable")])

    @classmethod
    def of_successes(cls, *columns: Floats, **optional: Floats) -> "Records":
        """Builds records of successful requests, from each of `Record`'s columns before `error`.

        Any later column is given by name.
        """
        table = np.zeros(len(columns[0]), dtype=_DTYPE)
        for name, column in zip(Record._fields[: _FIRST_OPTIONAL - 1], columns, strict=True):
            table[name] = column
        for name in Record._fields[_FIRST_OPTIONAL:]:
            table[name] = optional.get(name, math.nan)
        return cls(table[np.argsort(table["scheduled_s"], kind="stable")])

    def rows(self) -> list[tuple[Any, ...]]:
        """Returns plain rows, with None for unknowns. Unused last columns are left out."""
        columns = list(Record._fields)
        while len(columns) > _FIRST_OPTIONAL and np.isnan(self[columns[-1]]).all():
            columns.pop()
        return [
            tuple(None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row)
            for row in self.table[columns].tolist()
        ]

    def __len__(self) -> int:
        return self._count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Records) and self.rows() == other.rows()

    def __getitem__(self, column: str) -> Floats:
        values: Floats = self.table[column]
        return values

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Whether each request succeeded."""
        succeeded: NDArray[np.bool_] = self.table["error"] == ""
        return succeeded

    def succeeded(self) -> "Records":
        return Records(self.table[self.ok])

    def scheduled_within(self, start_s: float, end_s: float) -> "Records":
        scheduled = self["scheduled_s"]
        return Records(self.table[(scheduled >= start_s) & (scheduled <= end_s)])

    def latency_ms(self, metric: Metric) -> Floats:
        """Returns each request's latency.

        A failed request's is infinite, so that it misses every limit. The TPOT of an answer of one
        token is NaN.
        """
        if metric == "tpot":
            timed = self["timed_tokens"]
            gaps = np.where(np.isnan(timed), self["output_tokens"] - 1, timed)
            span_s = self["last_token_s"] - self["first_token_s"]
            seconds = span_s / np.where(gaps > 0, gaps, np.nan)
        else:
            end = "first_token_s" if metric == "ttft" else "last_token_s"
            seconds = self[end] - np.fmin(self["scheduled_s"], self["sent_s"])
        return np.where(self.ok, seconds * 1000, np.inf)


class _LazyRecords(Records):
    def __init__(self, count: int, read: Callable[[], Records]) -> None:
        self._count, self._read = count, read

    @cached_property
    def table(self) -> NDArray[np.void]:  # type: ignore[override]
        return self._read().table
