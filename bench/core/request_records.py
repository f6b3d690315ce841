"""One flat record per request. Every figure of a measured step derives from these."""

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
    """Times are seconds from the step's start. What is unknown is NaN."""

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
    """How many were made between the first token's time and the last's, where that is not all but
    one, as when several come in the first chunk. Zero where there is no telling."""


_DTYPE = np.dtype([(name, "U20" if name == "error" else "f8") for name in Record._fields])
_USUAL = list(Record._fields[:-1])


class Records:
    """The records of one step, held by column and in order of schedule."""

    def __init__(self, table: NDArray[np.void]) -> None:
        self.table = table
        self._count = len(table)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis()

    @staticmethod
    def later(count: int, read: Callable[[], "Records"]) -> "Records":
        """So many records, which are read when more than their number is first needed."""
        return _Later(count, read)

    @classmethod
    def of(cls, rows: Iterable[tuple[Any, ...]]) -> "Records":
        whole = [(*row, math.nan) if len(row) == len(_USUAL) else tuple(row) for row in rows]
        table = np.array(whole, dtype=_DTYPE)
        return cls(table[np.argsort(table["scheduled_s"], kind="stable")])

    @classmethod
    def of_successes(cls, *columns: Floats) -> "Records":
        """From every column before the error."""
        table = np.zeros(len(columns[0]), dtype=_DTYPE)
        table["timed_tokens"] = math.nan
        for name, column in zip(_USUAL[:-1], columns, strict=True):
            table[name] = column
        return cls(table[np.argsort(table["scheduled_s"], kind="stable")])

    def rows(self) -> list[tuple[Any, ...]]:
        """Plain values, with None for what is unknown. `timed_tokens` is left out if unused."""
        table = self.table[_USUAL] if np.isnan(self["timed_tokens"]).all() else self.table
        return [
            tuple(None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row)
            for row in table.tolist()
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
        succeeded: NDArray[np.bool_] = self.table["error"] == ""
        return succeeded

    def succeeded(self) -> "Records":
        return Records(self.table[self.ok])

    def scheduled_within(self, start_s: float, end_s: float) -> "Records":
        scheduled = self["scheduled_s"]
        return Records(self.table[(scheduled >= start_s) & (scheduled <= end_s)])

    def latency_ms(self, metric: Metric) -> Floats:
        """Infinite for a failed request, which misses every limit. One token has no TPOT."""
        if metric == "tpot":
            timed = self["timed_tokens"]
            gaps = np.where(np.isnan(timed), self["output_tokens"] - 1, timed)
            span_s = self["last_token_s"] - self["first_token_s"]
            seconds = span_s / np.where(gaps > 0, gaps, np.nan)
        else:
            end = "first_token_s" if metric == "ttft" else "last_token_s"
            seconds = self[end] - np.fmin(self["scheduled_s"], self["sent_s"])
        return np.where(self.ok, seconds * 1000, np.inf)


class _Later(Records):
    def __init__(self, count: int, read: Callable[[], Records]) -> None:
        self._count, self._read = count, read

    @cached_property
    def table(self) -> NDArray[np.void]:  # type: ignore[override]
        return self._read().table
