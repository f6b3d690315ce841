"""Traffic from Prometheus: a range query's JSON, and what a query's text says of its unit."""

import math
import re
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.formats import series, units
from bench.formats.series import Point, Rates

ASSUMED = "The file gives no unit, so its values are taken as req/s."
_NOT_REQUESTS = re.compile(r"tokens|bytes|_sum\b|_bucket\b|quantile|[*/]")


def read(name: str, document: Any) -> Rates | None:
    """None if it is no answer from Prometheus."""
    data = document.get("data", document) if isinstance(document, dict) else None
    if not isinstance(data, dict) or "resultType" not in data:
        return None
    if data["resultType"] != "matrix" or not data.get("result"):
        raise InputError(f"{name} holds no series over time. Save the answer of query_range.")
    found = {}
    for number, result in enumerate(data["result"], 1):
        where = f"{name}, series {number}"
        try:
            labels = ",".join(f"{key}={value}" for key, value in result["metric"].items())
            metric = str(result["metric"].get("__name__", ""))
            points = [_point(f"{where}, point {n}", *x) for n, x in enumerate(result["values"], 1)]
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
        found[labels if labels and labels not in found else f"series {number}"] = points
    if all(len(points) == 1 for points in found.values()):
        raise InputError(f"{name} has a single moment. Query a longer range.")
    rates = series.summed(name, found, may_skip=True)
    return replace(rates, notes=[*rates.notes, ASSUMED])


def _point(where: str, at: Any, written: Any) -> Point:
    value = 0.0 if math.isnan(float(written)) else float(written)
    if not (0 <= value < 1e19 and 0 <= float(at) < 1e11):
        raise InputError(f"{where} must be a time in seconds and a number, zero or more.")
    return Point(where, float(at), value, 1.0)


def query_unit(where: str, header: str) -> tuple[float, float] | None:
    """For a header that is a query: the seconds that a value is per, and those that it averages."""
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
    return (window if call[1] == "increase" else 1.0), (0.0 if call[1] == "irate" else window)
