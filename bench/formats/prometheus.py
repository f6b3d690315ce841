"""Reads traffic from a Prometheus range query's JSON, and a query's unit from its text."""

import math
import re
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.formats import series, units
from bench.formats.series import Rates, TrafficPoint
from bench.formats.traffic_choice import AmbiguousTrafficError, TrafficChoice, unit_labels

_CALL = re.compile(r"\b(i?rate|increase) ?\([^\[]*\[(.*?)\]")
_NOT_REQUESTS = re.compile(r"tokens|bytes|_sum\b|_bucket\b|quantile|[*/]")


def read(name: str, document: Any, choice: TrafficChoice) -> Rates | None:
    """Returns the summed rates in a range query's response, or None for any other document."""
    data = document.get("data", document) if isinstance(document, dict) else None
    if not isinstance(data, dict) or "resultType" not in data:
        return None
    if data["resultType"] != "matrix" or not data.get("result"):
        raise InputError(f"{name} holds no series over time. Save the answer of query_range.")
    points_by_series, names_its_unit = {}, True
    per_s = choice.per_s if choice.unit else 1.0
    for number, result in enumerate(data["result"], 1):
        where = f"{name}, series {number}"
        try:
            labels = ",".join(f"{key}={value}" for key, value in result["metric"].items())
            metric = str(result["metric"].get("__name__", ""))
            points = [
                _point(f"{where}, point {n}", per_s, *pair)
                for n, pair in enumerate(result["values"], 1)
            ]
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"{where} needs a metric, and values of [time, number].") from error
        if metric and (_NOT_REQUESTS.search(metric) or not re.search("[:_](i?rate|rps)", metric)):
            raise InputError(
                f"{where}: {metric[:80]} is not a rate of requests. Query one such as "
                "sum(rate(vllm:request_success_total[5m]))."
            )
        names_its_unit &= bool(
            metric
        )  # only a recording rule, such as job:requests:rate5m, has one
        if not points:
            raise InputError(f"{where} has no values.")
        series.check_not_a_counter(where, [point.value for point in points])
        points_by_series[
            labels if labels and labels not in points_by_series else f"series {number}"
        ] = points
    if all(len(points) == 1 for points in points_by_series.values()):
        raise InputError(f"{name} has a single moment. Query a longer range.")
    titles = list(points_by_series)
    picked = choice.picked(name, titles, titles) or titles
    rates = series.summed(name, {title: points_by_series[title] for title in picked}, may_skip=True)
    if choice.unit:
        return replace(rates, notes=[*rates.notes, choice.note(rates.step_s)])
    if not names_its_unit:
        problem = (
            f"{name} does not say whether its values are counts or rates. A query of rate() "
            "gives requests a second."
        )
        raise AmbiguousTrafficError(problem, unit_labels(rates.step_s), ())
    return rates


def _point(where: str, per_s: float | None, at: Any, raw_value: Any) -> TrafficPoint:
    value = 0.0 if math.isnan(float(raw_value)) else float(raw_value)
    if not (0 <= value < 1e19 and 0 <= float(at) < 1e11):
        raise InputError(f"{where} must be a time in seconds and a number, zero or more.")
    return TrafficPoint(where, float(at), value, per_s)


def is_query(header: str) -> bool:
    """Returns whether a column is named by a query of rate() or increase()."""
    return bool(_CALL.search(_without_labels(header)))


def _without_labels(header: str) -> str:
    return re.sub(r"\{.*?\}", "", header[:1000])


def query_unit(where: str, header: str) -> tuple[float, float] | None:
    """Returns the unit and the window of a column whose header is a query, or else None.

    The unit is the number of seconds that a value is counted over. The window is the number of
    seconds that it averages, or 0 if that is not known.
    """
    query = _without_labels(header)
    call = _CALL.search(query)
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
