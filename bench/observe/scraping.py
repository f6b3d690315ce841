"""Watches servers' /metrics pages for a while. It sends only GET requests."""

import itertools
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from bench import wording
from bench.core.errors import InputError
from bench.core.request_records import Floats
from bench.measure.address import Address
from bench.observe.access import refusal
from bench.observe.history import (
    COUNTERS,
    DISTRIBUTIONS,
    GAUGES,
    STARTED,
    Flags,
    History,
    Period,
    check_has_essentials,
    choose_model,
    first_present,
    histogram_of,
    with_the_queue,
)
from bench.observe.pages import Engine, Page, Reading, Series, read_page

MOST_READINGS = 300
LONGEST_SOUND_GAP = 3
"""A longer gap between two readings, in intervals, hides when its requests came."""
MOST_RESTARTS = 2
TIMEOUT_S = 10

Progress = Callable[[float, float], None]
"""Is told the seconds that have passed, and the total."""
Readings = dict[int, Reading]
"""One engine's readings, by the number of their interval."""


class _Rises(NamedTuple):
    """How one engine's counters rose in each interval."""

    by_series: dict[Series, Floats]
    is_sound: Flags
    restarts: int


def watch(
    addresses: Sequence[Address], seconds: float, model: str | None, progress: Progress | None
) -> History:
    """Reads each server's page at a steady interval. Ctrl-C ends it early, and keeps the result."""
    with ThreadPoolExecutor(len(addresses)) as threads:
        pages = list(threads.map(_first_page, addresses))
    served = choose_model({name for page in pages for name in page.models}, model)
    serving = [(x, page) for x, page in zip(addresses, pages, strict=True) if served in page.models]
    for address, page in serving:
        for reading in page.models[served].values():
            check_has_essentials({name for name, _ in reading}, f"{address.url}/metrics")
    checkpoint, version = _description(serving[0][0], served)

    intervals = min(MOST_READINGS, math.ceil(seconds))
    interval_s, started_s, stop = seconds / intervals, time.monotonic(), Event()
    with ThreadPoolExecutor(len(serving)) as threads:
        watches = [
            threads.submit(_watch_one, address, served, started_s, interval_s, intervals, stop)
            for address, _ in serving
        ]
        try:
            with suppress(KeyboardInterrupt):
                while wait(watches, timeout=0.25).not_done:
                    if progress:
                        progress(min(seconds, time.monotonic() - started_s), seconds)
        finally:
            stop.set()
    engines = [readings for each in watches for readings in each.result().values()]
    configs = [config for _, page in serving for config in page.cache_configs]
    history = history_of(served, engines, interval_s, configs)
    notes = history.notes
    if others := len(addresses) - len(serving):
        notes += (f"{wording.count(others, 'server')} with another model did not count.",)
    return replace(history, checkpoint=checkpoint, engine_version=version, notes=notes)


def _first_page(address: Address) -> Page:
    """Reads a server's page, or says why it cannot be watched."""
    place = f"{address.url}/metrics"
    try:
        status, body = address.get("/metrics", TIMEOUT_S)
    except OSError as error:
        raise InputError(address.unreachable(error)) from error
    if status != 200:
        raise InputError(refusal(place, status, "Give the address of a vLLM server."))
    text = body.decode(errors="replace")
    try:
        page = read_page(text)
    except ValueError as error:
        raise InputError(f"{place} has a line that is not in Prometheus's format.") from error
    if page.models:
        return page
    if "prometheus_build_info" in text:
        raise InputError(
            f"{address.url} is Prometheus, and not vLLM. Read its history with "
            "`sizeup observe --prometheus URL`."
        )
    raise InputError(
        f"{place} is not vLLM's page of metrics: it has no vllm:{STARTED}. Only vLLM can be "
        "observed, and only while it logs statistics, as it does by default. To benchmark another "
        "server, use `sizeup measure MODEL --endpoint URL`."
    )


def _description(address: Address, served: str) -> tuple[str | None, str | None]:
    """Returns the checkpoint behind a served name, and vLLM's version, if the server tells."""
    checkpoint = version = None
    unavailable = (OSError, ValueError, LookupError, TypeError, AttributeError)
    with suppress(*unavailable):
        models = json.loads(address.get(address.route("/models"), 2)[1])["data"]
        checkpoint = {each["id"]: each.get("root") for each in models}[served][:500].strip()
    with suppress(*unavailable):
        version = json.loads(address.get("/version", 2)[1])["version"][:40].strip()
    return checkpoint, version


def _watch_one(
    address: Address, model: str, started_s: float, interval_s: float, intervals: int, stop: Event
) -> dict[Engine, Readings]:
    """Reads one page until the time is up. A reading that fails leaves a gap."""
    engines: dict[Engine, Readings] = defaultdict(dict)
    number = 0
    while number <= intervals:
        if stop.wait(max(0, started_s + number * interval_s - time.monotonic())):
            break
        with suppress(OSError, ValueError):
            status, body = address.get("/metrics", TIMEOUT_S)
            number = max(number, int((time.monotonic() - started_s) / interval_s + 0.25))
            page = read_page(body.decode(errors="replace") if status == 200 else "")
            for engine, reading in page.models.get(model, {}).items():
                engines[engine][number] = reading
        number = max(number + 1, math.ceil((time.monotonic() - started_s) / interval_s))
    return engines


def _rises(readings: Readings, intervals: int) -> _Rises:
    """Spreads what was counted between two readings over the intervals between them."""
    gauges = {name for names in GAUGES.values() for name in names}
    by_series: dict[Series, Floats] = defaultdict(lambda: np.full(intervals, np.nan))
    is_sound, restarts = np.zeros(intervals, bool), 0
    for (start, before), (end, after) in itertools.pairwise(readings.items()):
        counters = {series: value for series, value in after.items() if series[0] not in gauges}
        has_restarted = any(value < before.get(series, 0) for series, value in counters.items())
        restarts += has_restarted
        is_sound[start:end] = not has_restarted and end - start <= LONGEST_SOUND_GAP
        for series, value in counters.items():
            rise = value if has_restarted else value - before.get(series, value)
            by_series[series][start:end] = rise / (end - start)
        # A fall to a high count is another server's, as no new one could have done so much.
        started, was_started = after[STARTED, None], before[STARTED, None]
        if has_restarted and started > 1000 * (end - start) and started > was_started / 2:
            restarts += MOST_RESTARTS
    if restarts > MOST_RESTARTS:
        raise InputError(
            "A server's counters kept jumping back, so its address probably leads to a load "
            "balancer. Give the address of each replica, or read from Prometheus."
        )
    return _Rises(dict(by_series), is_sound, restarts)


def history_of(
    model: str,
    engines: Sequence[Readings],
    interval_s: float,
    cache_configs: Sequence[Mapping[str, str]] = (),
) -> History:
    """Returns the history that some engines' readings give, up to now."""
    if all(len(readings) < 2 for readings in engines):
        raise InputError("The servers were read only once, which shows no traffic. Watch longer.")
    intervals, notes = max(max(readings) for readings in engines), []
    rises = [_rises(readings, intervals) for readings in engines]
    latest = [readings[max(readings)] for readings in engines]
    unseen = np.full(intervals, np.nan)

    def table(names: Sequence[str], row: Callable[[int, str], Floats]) -> Floats | None:
        """Replicas may run different versions of vLLM, so each finds its own name."""
        own = [first_present(names, {name for name, _ in reading}) for reading in latest]
        rows = [unseen if name is None else row(n, name) for n, name in enumerate(own)]
        return np.array(rows) if any(own) else None

    def rise(engine: int, name: str) -> Floats:
        return rises[engine].by_series.get((name, None), unseen)

    def level(engine: int, name: str) -> Floats:
        readings = (engines[engine].get(number + 1, {}) for number in range(intervals))
        return np.array([reading.get((name, None), np.nan) for reading in readings])

    def last(engine: int, name: str) -> Floats:
        return np.full(intervals, latest[engine][name, None])

    def summed_buckets(names: Sequence[str]) -> dict[float, float]:
        """Keeps only the edges that every replica has."""
        each_engines = []
        for each in rises:
            own = first_present(names, {name for name, _ in each.by_series})
            buckets = ((edge, x) for (name, edge), x in each.by_series.items() if name == own)
            each_engines.append({edge: np.nansum(x) for edge, x in buckets if edge is not None})
        each_engines = list(filter(None, each_engines)) or [{}]
        edges = set.intersection(*map(set, each_engines))
        return {edge: float(sum(buckets[edge] for buckets in each_engines)) for edge in edges}

    counts = {key: x for key, names in COUNTERS.items() if (x := table(names, rise)) is not None}
    histograms = {key: histogram_of(summed_buckets(names)) for key, names in DISTRIBUTIONS.items()}
    is_seen = ~np.isnan(counts["started"])
    if restarts := sum(each.restarts for each in rises):
        notes.append(f"The time around {wording.count(restarts, 'restart')} was left out.")
    if silent := sum(max(readings) < intervals - LONGEST_SOUND_GAP for readings in engines):
        notes.append(f"{wording.count(silent, 'replica')} stopped answering, and did not count.")
    gauges = {key: x for key, names in GAUGES.items() if (x := table(names, level)) is not None}
    traffic_rps = np.nansum(counts["started"], axis=0) / interval_s
    if "waiting" in gauges:
        traffic_rps = with_the_queue(traffic_rps, gauges["waiting"].sum(axis=0), interval_s)
    buckets = {key: histogram for key, histogram in histograms.items() if histogram}
    return History(
        model=model,
        ended_s=time.time(),
        replicas=len(engines) - silent,
        fewest_replicas=len(engines) - silent,
        traffic_rps=np.where(is_seen.any(axis=0), traffic_rps, np.nan),
        traffic_step_s=interval_s,
        window_s=interval_s,
        counts=counts,
        gauges=gauges,
        is_sound=np.array([each.is_sound for each in rises]),
        periods=(Period(windows=slice(None), histograms=buckets),),
        cache_configs=tuple(cache_configs),
        totals_since_start={
            key: float(np.nansum(values[:, 0]))
            for key, names in COUNTERS.items()
            if (values := table(names, last)) is not None
        },
        notes=tuple(notes),
    )
