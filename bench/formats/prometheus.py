"""Reads traffic from a Prometheus range query's JSON, and a query's unit from its text."""

import math
import re
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.formats import series, units
from bench.formats.series import Rates, TrafficPoint

ASSUMED = "The file gives no unit, so its values are taken as req/s."
_NOT_REQUESTS = re.compile(r"tokens|bytes|_sum\b|_bucket\b|quantile|[*/]")


def read(name: str, document: Any) -> Rates | None:
    """Returns the summed rates in a range query's response, or None for any other document."""
    data = document.get("data", document) if isinstance(document, dict) else None
    if not isinstance(data, dict) or "resultType" not in data:
        return None
    if data["resultType"] != "matrix" or not data.get("result"):
        raise InputError(f"{name} holds no series over time. Save the answer of query_range.")
    points_by_series = {}
    for number, result in enumerate(data["result"], 1):
        where = f"{name}, series {number}"
        try:
            labels = ",".join(f"{key}={value}" for key, value in result["metric"].items())
            metric = str(result["metric"].get("__name__", ""))
            points = [
                _point(f"{where}, point {n}", *pair) for n, pair in enumerate(result["values"], 1)
            ]
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"{where} needs a metric, and values of [time, number].") from error
        if metric and (_NOT_REQUESTS.search(metric) or not re.search("[:_](i?rate|rps)", metric)):
            raise InputError(
                f"{where}: {metric[:80]} is not a rate of requests. Query one such as "
                "sum(rate(vllm:request_success_total[5m]))."
            )
        if not points:
            raise InputError(f"{where} has no values.")
        series.check_not_a_counter(where, [point.value for point in points])
        points_by_series[
            labels if labels and labels not in points_by_series else f"series {number}"
        ] = points
    if all(len(points) == 1 for points in points_by_series.values()):
        raise InputError(f"{name} has a single moment. Query a longer range.")
    rates = series.summed(name, points_by_series, may_skip=True)
    return replace(rates, notes=[*rates.notes, ASSUMED])


def _point(where: str, at: Any, raw_value: Any) -> TrafficPoint:
    value = 0.0 if math.isnan(float(raw_value)) else float(raw_value)
    if not (0 <= value < 1e19 and 0 <= float(at) < 1e11):
        raise InputError(f"{where} must be a time in seconds and a number, zero or more.")
    return TrafficPoint(where, float(at), value, 1.0)


def query_unit(where: str, header: str) -> tuple[float, float] | None:
    """Returns the unit and the window of a column whose header is a query, or else None.

    The unit is the number of seconds that a value is counted over. The window is the number of
    seconds that it averages, or 0 if that is not known.
    """
    query = re.sub(r"\{.*?\}", "", header[:1000])
    call = re.search(r"\b(i?rate|increase) ?\([^\[]*\[(.*?)\]", query)
    if call is None:
        return None
    span = re.fullmatch(r"(\d{1,9})([smhd])", call[2])
    window = int(span[1]) * units.SECONDS[span[2].replace("m", "min")] if span else 0.0
    if _NOT_REQUESTS.search(query) or (call[1] == "increase" and not window):
        raise InputError(
            f"{where}: this query may not give requests a second. Export a plain rate() of "
            "requests, or name the column with its unit, as in requests (req/min)."
        )
    unit_s = window if call[1] == "increase" else 1.0
    averaged_s = 0.0 if call[1] == "irate" else window
    return unit_s, averaged_s
