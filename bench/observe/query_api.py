"""Sends queries to Prometheus's HTTP API, and returns their results as arrays."""

import math
from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
import numpy as np
from msgspec import Struct

from bench.core.errors import InputError
from bench.core.request_records import Floats
from bench.measure.address import MAX_REPLY_BYTES, Address
from bench.observe.access import refusal

MOST_POINTS = 10_080
"""Prometheus refuses to return more than 11,000 points for a series."""
TIMEOUT_S = 120
NOT_PROMETHEUS = (
    "Give the address that Prometheus's /api/v1/query is under. To watch vLLM itself, use "
    "`sizeup observe URL`."
)

Labels = Mapping[str, str]
Data = TypeVar("Data")


class Grid(NamedTuple):
    """Evenly spaced times."""

    start_s: float
    step_s: float
    count: int  # type: ignore[assignment]

    @classmethod
    def ending_at(cls, end_s: float, step_s: float, count: int) -> "Grid":
        end_s, count = math.ceil(end_s), max(1, count)
        return cls(end_s - (count - 1) * step_s, step_s, count)

    @property
    def times_s(self) -> Floats:
        return self.start_s + self.step_s * np.arange(self.count, dtype=float)

    def at(self, index: int) -> "Grid":
        return Grid(self.start_s + index * self.step_s, self.step_s, 1)

    def pieces(self) -> Iterator["Grid"]:
        for first in range(0, self.count, MOST_POINTS):
            yield self.at(first)._replace(count=min(MOST_POINTS, self.count - first))


class _Series(Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]]


class _Matrix(Struct):
    result: list[_Series]


class _Reply(Struct, Generic[Data]):
    data: Data


class _Failure(Struct):
    error: str


class QueryApi(NamedTuple):
    address: Address

    def metric_names(self, grid: Grid) -> list[str]:
        span = {"start": grid.start_s - grid.step_s, "end": grid.times_s[-1]}
        return self._get("label/__name__/values", span, list[str])

    def rows(self, query: str, grid: Grid) -> list[tuple[Labels, Floats]]:
        """Returns each series of a query with its value at each time, which is NaN in a gap."""
        rows: dict[frozenset[tuple[str, str]], Floats] = {}
        for piece in grid.pieces():
            span = {"start": piece.start_s, "end": piece.times_s[-1], "step": piece.step_s}
            for series in self._get("query_range", {"query": query, **span}, _Matrix).result:
                key = frozenset(series.metric.items())
                row = rows.setdefault(key, np.full(grid.count, np.nan))
                times_s, values = np.array(series.values).reshape(-1, 2).T
                # A cache in front of Prometheus may move the times to multiples of the step.
                places = np.round((times_s - grid.start_s) / grid.step_s).astype(int)
                row[places.clip(0, grid.count - 1)] = np.where(np.isinf(values), np.nan, values)
        return [(dict(key), row) for key, row in rows.items() if not np.isnan(row).all()]

    def total(self, query: str, grid: Grid) -> Floats:
        """Returns the values of a query that gives one series at most."""
        return next((row for _, row in self.rows(query, grid)), np.full(grid.count, np.nan))

    def sample_times(self, range_selector: str, at_s: float) -> list[Floats]:
        """Returns the times of each series' raw samples."""
        matrix = self._get("query", {"query": range_selector, "time": at_s}, _Matrix)
        return [np.array([at for at, _ in each.values]) for each in matrix.result if each.values]

    def _get(self, route: str, parameters: Mapping[str, object], kind: type[Data]) -> Data:
        place = self.address.url
        try:
            status, body = self.address.get(f"/api/v1/{route}?{urlencode(parameters)}", TIMEOUT_S)
        except OSError as error:
            raise InputError(self.address.unreachable(error)) from error
        if len(body) == MAX_REPLY_BYTES:
            raise InputError(
                f"{place} has too many replicas to read at once. Narrow them by a label."
            )
        try:
            if status == 200:
                return msgspec.json.decode(body, type=_Reply[kind], strict=False).data  # type: ignore[valid-type]
            if status not in (401, 403):
                reason = self.address.redact(msgspec.json.decode(body, type=_Failure).error)
                raise InputError(f"{place} refused a query (HTTP {status}): {reason[:300]}")
        except msgspec.DecodeError:
            if status == 200:
                raise InputError(
                    f"{place} does not answer as Prometheus does. {NOT_PROMETHEUS}"
                ) from None
        raise InputError(refusal(place, status, NOT_PROMETHEUS))
