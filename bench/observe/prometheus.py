"""Reads the history of vLLM's metrics from Prometheus, or anything that has its query API.

Prometheus's own `rate` takes care of restarts and gaps. The traffic is read for the whole time, and
everything else only for the day around the last week's peak and for the last day, so that a long
history stays quick.
"""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench import wording
from bench.core.errors import InputError
from bench.core.observation import Histogram
from bench.core.request_records import Floats
from bench.formats.series import HOUR_S, MINUTE_S
from bench.measure.address import Address
from bench.observe.history import (
    CACHE_CONFIG,
    COUNTERS,
    DISTRIBUTIONS,
    GAUGES,
    STARTED,
    Counter,
    Distribution,
    Flags,
    Gauge,
    History,
    Latest,
    Period,
    check_has_essentials,
    choose_model,
    histogram_of,
    with_the_queue,
)
from bench.observe.pages import PREFIX
from bench.observe.query_api import Grid, Labels, QueryApi
from bench.stats.growth import DAY_S, WEEK_S

MOST_WINDOWS = 1440
QUERIES_AT_ONCE = 4
FAILED = 'finished_reason="error"'
SETTLING_S = 600
"""How long a backlog may outlast the adding of a replica."""
SCRAPER_LABELS = "job, service, endpoint, prometheus_replica"
"""Series that differ only in these are one engine, scraped twice."""
ENVIRONMENT_LABELS = ("namespace", "env", "environment", "cluster")
"""Replicas that differ in one of these rarely share their traffic."""
_LABEL = re.compile(r"([A-Za-z_]\w*)=(.+)", re.ASCII)


@dataclass(frozen=True)
class _Metrics:
    """Writes the queries for one model's engines."""

    prefix: str
    present: Collection[str]
    matchers: tuple[str, ...]
    scrape_s: float = 0.0

    def series(self, name: str, *more: str) -> str:
        return f"{self.prefix}{name}{{{','.join((*self.matchers, *more))}}}"

    def rate(self, name: str, seconds: float, *more: str) -> str:
        """The window is one scrape longer, so that its first and last samples span `seconds`."""
        window = f"[{math.ceil(seconds + self.scrape_s) + 1}s]"
        return _once_each(f"rate({self.series(name, *more)}{window})")


class _Extent(NamedTuple):
    """When a model's replicas were scraped, and how often."""

    first_s: float
    last_s: float
    scrape_s: float


def _once_each(query: str) -> str:
    return f"max without ({SCRAPER_LABELS}, finished_reason) ({query})"


def read_history(
    address: Address, since_s: float, model: str | None, labels: Sequence[str]
) -> History:
    """Reads the history of one model's replicas. `labels` narrow them down, as NAME=VALUE."""
    api, now_s = QueryApi(address), time.time()
    whole = Grid.ending_at(now_s, HOUR_S, math.ceil(since_s / HOUR_S))
    metrics, served, hours_seen = _find_model(api, whole, model, labels)
    extent = _extent(api, metrics, whole.times_s[hours_seen], now_s - since_s)
    metrics = _Metrics(metrics.prefix, metrics.present, metrics.matchers, extent.scrape_s)
    span_s = extent.last_s - extent.first_s
    step_s = max(extent.scrape_s, MINUTE_S if span_s > HOUR_S else 0)
    minutes = Grid.ending_at(extent.last_s, step_s, int(span_s / step_s))
    traffic_rps = api.total(f"sum({metrics.rate(STARTED, step_s)})", minutes)
    if np.isnan(traffic_rps).all():
        raise InputError(_too_short(served))
    waiting = api.total(f"sum({_once_each(metrics.series(GAUGES['waiting'][0]))})", minutes)
    traffic_rps = with_the_queue(traffic_rps, waiting, step_s)
    detail = _busiest_day(minutes, traffic_rps, extent)
    with ThreadPoolExecutor(QUERIES_AT_ONCE) as threads:
        present = threads.submit(_present, api, metrics, extent)
        configs = threads.submit(_cache_configs, api, metrics, extent.last_s)
        counts, gauges = _detail(api, metrics, detail, threads)
        periods = _periods(api, metrics, detail, counts["started"], threads)
    replicas, latest = present.result()
    return History(
        model=served,
        ended_s=extent.last_s,
        replicas=max(replicas),
        fewest_replicas=min(replicas),
        traffic_rps=traffic_rps,
        traffic_step_s=step_s,
        window_s=detail.step_s,
        counts=counts,
        gauges=gauges,
        is_sound=_away_from_gaps(counts["started"]),
        periods=periods,
        latest=latest,
        cache_configs=configs.result(),
        notes=tuple(_notes(traffic_rps, step_s)),
    )


def _too_short(model: str) -> str:
    return f"Prometheus has too few samples of {model[:100]} to give a rate. Try again later."


def _matchers(labels: Sequence[str]) -> tuple[str, ...]:
    """Turns each NAME=VALUE into a matcher. A name that is given twice may have either value."""
    values = defaultdict(list)
    for label in labels:
        if not (match := _LABEL.fullmatch(label.strip())):
            raise InputError(f"Write a label as NAME=VALUE, such as env=prod, not {label[:60]!r}.")
        values[match[1]].append(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", match[2].strip("\"'")))
    return tuple(f"{name}=~{_quoted('|'.join(each))}" for name, each in values.items())


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _find_model(
    api: QueryApi, hours: Grid, wanted: str | None, labels: Sequence[str]
) -> tuple[_Metrics, str, Flags]:
    """Returns the queries for the model that is meant, its name, and the hours that have it."""
    matchers, names = _matchers(labels), api.metric_names(hours)
    prefixes = [match[1] for name in names if (match := re.fullmatch(f"({PREFIX}){STARTED}", name))]
    kinds = f"model_name, {', '.join(ENVIRONMENT_LABELS)}"
    found: list[tuple[str, Labels, Flags]] = []
    for prefix in prefixes:
        series = _Metrics(prefix, (), matchers).series(STARTED)
        rows = api.rows(f"count by ({kinds}) (count_over_time({series}[1h]))", hours)
        found += [(prefix, kind, ~np.isnan(row)) for kind, row in rows]
    if not found:
        narrowed = " with those labels" if labels and prefixes else ""
        raise InputError(
            f"{api.address.url} has no metrics from vLLM{narrowed} in the last "
            f"{wording.duration(hours.count * HOUR_S)}. Sizeup looked for vllm:{STARTED}."
        )

    def still_running(among: Sequence[tuple[str, Labels, Flags]]) -> list[tuple[str, Labels]]:
        """Leaves out whatever stopped over a day before the rest."""
        last_hours = [np.flatnonzero(seen)[-1] for _, _, seen in among]
        pairs = zip(among, last_hours, strict=True)
        return [(x[0], x[1]) for x, last_hour in pairs if last_hour > max(last_hours) - 24]

    offered = [(x[0], x[1]) for x in found] if wanted else still_running(found)
    model = choose_model({kind.get("model_name", "") for _, kind in offered}, wanted)
    found = [each for each in found if each[1].get("model_name", "") == model]
    prefix, _ = still_running(found)[0]
    _check_one_environment([kind for _, kind, _ in found], matchers)
    present = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
    check_has_essentials(present, api.address.url)
    hours_seen = np.any([seen for own, _, seen in found if own == prefix], axis=0)
    metrics = _Metrics(prefix, present, (*matchers, f"model_name={_quoted(model)}"))
    _check_counted_once(api, metrics, hours)
    return metrics, model, hours_seen


def _check_counted_once(api: QueryApi, metrics: _Metrics, hours: Grid) -> None:
    """Asks which job to read, if jobs label one address differently and it would count twice."""
    if any(each.startswith("job=") for each in metrics.matchers):
        return
    series = metrics.series(STARTED)
    repeated = f"count by (instance, engine) ({_once_each(series)}) > 1"
    rows = api.rows(f"count by (job) ({series} and on (instance, engine) ({repeated}))", hours)
    if len(jobs := sorted(labels.get("job", "") for labels, _ in rows)) > 1:
        raise InputError(
            f"Several jobs scrape the same address: {wording.some_names(jobs)}. Choose one, as in "
            f"`sizeup observe … --label job={jobs[0][:60]}`, so that no server counts twice. If "
            "they are different servers, give that label once for each."
        )


def _check_one_environment(kinds: Sequence[Labels], matchers: Sequence[str]) -> None:
    for name in ENVIRONMENT_LABELS:
        values = sorted({kind[name] for kind in kinds if name in kind})
        if len(values) > 1 and not any(each.startswith(f"{name}=") for each in matchers):
            raise InputError(
                f"This model runs with several values of the label {name}: "
                f"{wording.some_names(values)}. Choose one, as in "
                f"`sizeup observe … --label {name}={values[0][:60]}`. If they share their traffic, "
                "give that label once for each."
            )


def _extent(api: QueryApi, metrics: _Metrics, hours_s: Floats, since_s: float) -> _Extent:
    """Looks at the raw samples of the first and the last hour that have any."""
    first, last = (api.sample_times(f"{metrics.series(STARTED)}[1h]", hours_s[n]) for n in (0, -1))
    recent, early = (
        [gap for times_s in hour for gap in np.diff(times_s)] for hour in (last, first)
    )
    if not (first and last and (recent or early)):
        raise InputError(_too_short("this model"))
    scrape_s = max(1, round(np.median(recent or early)))
    first_s = max(since_s, min(times_s[0] for times_s in first))
    last_s = max(times_s[-1] for times_s in last)
    if last_s - first_s < 4 * scrape_s:
        raise InputError(_too_short("this model"))
    return _Extent(float(first_s), float(last_s), scrape_s)


def _busiest_day(minutes: Grid, traffic_rps: Floats, extent: _Extent) -> Grid:
    """Returns the windows of the day around the last week's busiest hour, or of all there is."""
    recent = np.nan_to_num(traffic_rps[-round(WEEK_S / minutes.step_s) :])
    per_hour = min(len(recent), max(1, round(HOUR_S / minutes.step_s)))
    hourly = np.convolve(recent, np.ones(per_hour), "same")
    # Of nearly equal days the latest is taken, as it is the most like today.
    busiest_s = minutes.times_s[-len(recent) :][hourly >= 0.98 * hourly.max()][-1]
    end_s = min(extent.last_s, max(busiest_s + DAY_S / 2, extent.first_s + DAY_S))
    span_s = min(DAY_S, end_s - extent.first_s)
    step_s = extent.scrape_s * max(2, math.ceil(span_s / MOST_WINDOWS / extent.scrape_s))
    return Grid.ending_at(end_s, step_s, int(span_s / step_s))


def _detail(
    api: QueryApi, metrics: _Metrics, windows: Grid, threads: ThreadPoolExecutor
) -> tuple[dict[Counter, Floats], dict[Gauge, Floats]]:
    """Returns each engine's counts and gauges in each window."""

    def either(queries: Iterable[str]) -> str:
        """Replicas may run different versions of vLLM, so each uses the first name that it has."""
        return " or ".join(queries)

    def of_counter(counter: Counter) -> str:
        only = [FAILED] if counter == "failed" else []
        names = (name for name in COUNTERS[counter] if name in metrics.present)
        return either(metrics.rate(name, windows.step_s, *only) for name in names)

    def of_gauge(gauge: Gauge) -> str:
        names = (name for name in GAUGES[gauge] if name in metrics.present)
        return either(_once_each(metrics.series(name)) for name in names)

    rates = {x: threads.submit(api.rows, q, windows) for x in COUNTERS if (q := of_counter(x))}
    levels = {x: threads.submit(api.rows, q, windows) for x in GAUGES if (q := of_gauge(x))}
    engines = [frozenset(labels.items()) for labels, _ in rates["started"].result()]

    def table(rows: Sequence[tuple[Labels, Floats]]) -> Floats:
        by_engine = {frozenset(labels.items()): row for labels, row in rows}
        unseen = np.full(windows.count, np.nan)
        return np.array([by_engine.get(engine, unseen) for engine in engines])

    counts = {x: table(rows) * windows.step_s for x, job in rates.items() if (rows := job.result())}
    check_has_essentials({COUNTERS[counter][0] for counter in counts}, api.address.url)
    return counts, {x: table(rows) for x, job in levels.items() if (rows := job.result())}


def _away_from_gaps(started: Floats) -> Flags:
    """A window beside a gap was seen only in part, and may hold a restart."""
    is_seen = np.pad(~np.isnan(started), ((0, 0), (1, 1)), mode="edge")
    is_sound: Flags = is_seen[:, :-2] & is_seen[:, 1:-1] & is_seen[:, 2:]
    return is_sound


def _periods(
    api: QueryApi, metrics: _Metrics, windows: Grid, started: Floats, threads: ThreadPoolExecutor
) -> tuple[Period, ...]:
    """Returns the histograms of all the windows and, if they are long, of their busiest hour."""
    spans, per_hour = [slice(0, windows.count)], max(1, round(HOUR_S / windows.step_s))
    if windows.count > 2 * per_hour:
        hourly = np.convolve(np.nansum(started, axis=0), np.ones(per_hour), "valid")
        spans.append(slice(int(hourly.argmax()), int(hourly.argmax()) + per_hour))

    jobs = [
        threads.submit(
            _histograms, api, metrics, (x.stop - x.start) * windows.step_s, windows.at(x.stop - 1)
        )
        for x in spans
    ]
    return tuple(
        Period(windows=span, histograms=job.result()) for span, job in zip(spans, jobs, strict=True)
    )


def _histograms(
    api: QueryApi, metrics: _Metrics, seconds: float, end: Grid
) -> dict[Distribution, Histogram]:
    def buckets(names: Sequence[str]) -> Mapping[float, float]:
        counts: dict[float, float] = defaultdict(float)
        for name in names:
            if counts or name not in metrics.present:
                continue
            # From version 3, Prometheus writes the edge "1" as "1.0", so a history may have both.
            for labels, row in api.rows(f"sum by (le) ({metrics.rate(name, seconds)})", end):
                counts[float(labels.get("le", "inf"))] += float(np.nansum(row)) * seconds
        return counts

    return {key: x for key, names in DISTRIBUTIONS.items() if (x := histogram_of(buckets(names)))}


def _present(api: QueryApi, metrics: _Metrics, extent: _Extent) -> tuple[list[int], Latest]:
    """Returns the usual number of engines in each hour of the last day, and how they are doing.

    The median leaves out the moments of a rolling update, when old and new engines overlap.
    """
    span_s = min(DAY_S, extent.last_s - extent.first_s)
    step_s = max(extent.scrape_s, round(span_s / 288))
    grid = Grid.ending_at(extent.last_s, step_s, int(span_s / step_s))
    counts = api.total(f"count({_once_each(metrics.series(STARTED))})", grid)
    times_s, counts = grid.times_s[~np.isnan(counts)], counts[~np.isnan(counts)]
    hours = np.array_split(counts, max(1, round(len(counts) * step_s / HOUR_S)))
    replicas = [int(np.median(hour)) for hour in hours if len(hour)] or [1]
    if replicas[0] < replicas[-1] == max(replicas):
        since_s = float(extent.last_s - times_s[counts < replicas[-1]][-1] - step_s)
        span_s = max(since_s - SETTLING_S, min(span_s, SETTLING_S))
    end = Grid.ending_at(extent.last_s, 1, 1)

    def total(name: str, *only: str) -> float:
        rps = api.total(f"sum({metrics.rate(name, span_s, *only)})", end)
        return float(np.nansum(rps)) * span_s

    failed = total(COUNTERS["failed"][0], FAILED)
    return replicas, Latest(span_s, total(STARTED), failed, _histograms(api, metrics, span_s, end))


def _cache_configs(api: QueryApi, metrics: _Metrics, at_s: float) -> tuple[Labels, ...]:
    """This metric does not name its model, so it is matched by the server that gave it."""
    query = f"{metrics.prefix}{CACHE_CONFIG} and on (instance, pod) {metrics.series(STARTED)}"
    return tuple(labels for labels, _ in api.rows(query, Grid.ending_at(at_s, 1, 1)))


def _notes(traffic_rps: Floats, step_s: float) -> Iterable[str]:
    if (gaps_s := np.isnan(traffic_rps).sum() * step_s) > 0.01 * len(traffic_rps) * step_s:
        yield f"The metrics have gaps of {wording.duration(gaps_s)} in all, which were left out."
