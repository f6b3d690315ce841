"""Reads a traffic profile: the requests in each hour, and how far the peaks rise above them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.core.assumptions import Growth, ProfileDetail
from bench.core.errors import InputError
from bench.formats import prometheus, series, traces, traffic_table
from bench.formats.series import HOUR_S, Rates
from bench.formats.text import decode, json_items, looks_like_json
from bench.formats.traffic_choice import NO_CHOICE, TrafficChoice, check_nothing_chosen_for_a_log
from bench.stats.growth import growth_of

OUTLINE_POINTS = 200


class Traffic(NamedTuple):
    """The fields of `Assumptions` that a profile sets."""

    hourly_requests: tuple[float, ...]
    profile_detail: ProfileDetail


def read_traffic(name: str, data: bytes, choice: TrafficChoice = NO_CHOICE) -> Traffic:
    """Reads a profile from a table, a Prometheus range query or a log of requests.

    It raises `AmbiguousTrafficError` if neither the file nor `choice` settles the unit and series.
    """
    text = decode(name, data)
    read = _from_json if looks_like_json(text) else traffic_table.read
    rates = read(name, text, choice)
    if not max(rates.highest_rps or rates.rps):
        raise InputError(f"{name} has no traffic in any hour.")
    return traffic_of(rates, growth_of(np.array(rates.rps), rates.step_s))


def traffic_of(rates: Rates, growth: Growth | None) -> Traffic:
    """Turns rates, some of which are above zero, into a profile."""
    highest = rates.highest_rps or rates.rps
    peak = max(highest)
    span_s = len(rates.rps) * rates.step_s
    # Equal parts, so that a few rows over a whole hour do not weigh as much as an hour.
    hours = _parts(rates.rps, max(1, round(span_s / HOUR_S)))
    means = [math.fsum(hour) / len(hour) for hour in hours]
    outline = _parts(highest, min(len(rates.rps), OUTLINE_POINTS))
    detail = ProfileDetail(
        window_s=rates.window_s,
        span_s=span_s,
        bursts=tuple(
            max(1.0, max(hour) / mean) if mean else 1.0
            for hour, mean in zip(_parts(highest, len(hours)), means, strict=True)
        ),
        outline=tuple(round(max(part) / peak, 4) for part in outline),
        notes=tuple(rates.notes),
        growth=growth,
    )
    return Traffic(tuple(float(f"{mean * HOUR_S:.15g}") for mean in means), detail)


def _parts(values: Sequence[float], count: int) -> list[Sequence[float]]:
    """Splits values into `count` nearly equal parts. A value that spans several is in each."""
    edges = (n * len(values) // count for n in range(count + 1))
    return [values[start : max(end, start + 1)] for start, end in itertools.pairwise(edges)]


def _from_json(name: str, text: str, choice: TrafficChoice) -> Rates:
    items = list(json_items(name, text))
    if len(items) == 1 and (rates := prometheus.read(name, items[0][1], choice)):
        return rates
    times = traces.times_of(name, items)
    if not times or not traces.are_requests(items[0][1]):
        raise InputError(
            f"{name} is neither the answer of a Prometheus range query nor a log of requests, "
            "each with its time and its tokens, messages or id."
        )
    check_nothing_chosen_for_a_log(name, choice)
    ids = [item.get("request_id") for _, item in items]
    return series.by_the_minute(name, traces.first_time_of_each_request(times, ids))
