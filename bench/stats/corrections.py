"""Corrects or withholds the figures of an imported or reported run that are known to be wrong.

The store keeps a run as its source stated it, and `corrected` is applied each time it is read. So
runs that an earlier release imported are corrected too.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from bench.core.request_records import Records
from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Metric
from bench.core.step import KEPT_UP, Step
from bench.stats.percentiles import summary
from bench.stats.pooling import pooled_step
from bench.stats.token_floor import token_floor

BUSY_CLIENTS = 0.8
"""A step that kept this share of its clients busy was in effect a closed loop."""
TPOT_TOLERANCE = 1.4
REPEAT_TOLERANCE = 1.25
"""Two tests of one load that differ by more than this factor may be of different set-ups."""

# Stored runs hold these sentences, and are recognised by them, so they must never change.
CUT_OFF = "The time limit cut off many requests, so the slowest are missing."
_SENT_TOO_FEW = "At some steps the tool sent fewer requests than it was asked to."
_OUTDATED = (
    _SENT_TOO_FEW,
    "One load appears more than once, and the best of them counts. If they came from different "
    "set-ups, delete this run and import them separately.",
    "The tool limited requests in flight and left the wait for a slot out of its latencies, so "
    "they are too low wherever that limit was reached.",
    "Its GPU telemetry was not used.",
)

_Corrected = tuple[Step, str | None]
"""A step, and what to tell the user if any of its figures was withheld."""


def corrected(run: Run) -> Run:
    """Returns the run with wrong figures corrected or withheld, and repeated loads pooled.

    A warning says what was withheld. Sizeup's own measurements and predictions are left alone.
    """
    if run.source not in ("imported", "reported") or not run.steps:
        return run
    steps, withheld = [], []
    for step in run.steps:
        for correct in (_for_unsent, _for_client_limit, _for_cut_off, _for_tpot, _for_token_floor):
            step, warning = correct(run, step)
            withheld.append(warning)
        steps.append(step)
    by_load = _by_load(steps)
    kept = (warning for warning in run.warnings if warning not in _OUTDATED)
    warnings = tuple(dict.fromkeys(filter(None, (*kept, *withheld, _disagreement(by_load)))))
    pooled = tuple(map(pooled_step, by_load))
    # Steps are compared by identity, as comparing their requests would read them from the store.
    if warnings == run.warnings and list(map(id, pooled)) == list(map(id, run.steps)):
        return run
    return replace(run, steps=pooled, warnings=warnings)


def _fell_behind(step: Step) -> bool:
    return bool(step.rate and step.throughput_rps and step.throughput_rps < KEPT_UP * step.rate)


def _typical_ms(step: Step, metric: Metric) -> float | None:
    return step.latency_ms.get(metric, {}).get("mean") or step.median_ms(metric)


def _generating_s(step: Step) -> float | None:
    """Returns a typical request's time from its first token to its last."""
    ttft, tpot, e2e = (_typical_ms(step, metric) for metric in METRIC_NAMES)
    if ttft and e2e:
        return max(0, e2e - ttft) / 1000
    return tpot * step.output_tokens / 1000 if tpot and step.output_tokens else None


def _without_waits(step: Step) -> Step:
    """Withholds the latencies that include any wait in a queue, which leaves TPOT."""
    tpot = step.latency_ms.get("tpot")
    return replace(step, latency_ms={"tpot": tpot} if tpot else {}, records=None)


def _without_tpot(step: Step) -> Step:
    records = step.records
    if records:
        records = Records(records.table.copy())
        records.table["timed_tokens"] = 0
    others = {metric: figures for metric, figures in step.latency_ms.items() if metric != "tpot"}
    return replace(step, latency_ms=others, records=records)


def _for_unsent(run: Run, step: Step) -> _Corrected:
    """Lowers a rate that the tool failed to send, where an earlier release stored it as asked."""
    if _SENT_TOO_FEW in run.warnings and _fell_behind(step):
        return replace(step, rate=step.throughput_rps), None
    return step, None


def _for_client_limit(_run: Run, step: Step) -> _Corrected:
    """Corrects a step at a set rate whose requests had to wait for a free client.

    Load tools start a request's clock only once it has a client, so that wait is missing.
    """
    if not (step.rate and step.concurrency and step.latency_ms.keys() - {"tpot"}):
        return step, None
    request_s = (_typical_ms(step, "e2e") or 0) / 1000
    if not request_s and (generating_s := _generating_s(step)):
        request_s = generating_s + (_typical_ms(step, "ttft") or 0) / 1000
    in_flight = (step.throughput_rps or step.rate) * request_s  # Little's law
    # Under random arrivals, the number in flight varies by about its square root.
    may_be_full = in_flight + 3 * math.sqrt(in_flight) > step.concurrency
    if not (may_be_full if in_flight else _fell_behind(step)):
        return step, None
    if step.records and (step.records["sent_s"] > step.records["scheduled_s"]).any():
        good = step.records.succeeded()
        waits: dict[Metric, dict[str, float]] = {
            "ttft": summary(good.latency_ms("ttft")),
            "e2e": summary(good.latency_ms("e2e")),
        }
        return replace(step, latency_ms=step.latency_ms | waits), None
    if _fell_behind(step) and (not in_flight or in_flight >= BUSY_CLIENTS * step.concurrency):
        return replace(step, rate=None, overloaded=False), None
    return _without_waits(step), (
        "At its heavier loads, the load tool held requests back and did not count their wait. "
        "TTFT and end-to-end time at those loads would be too low, so they are not used."
    )


def _for_cut_off(run: Run, step: Step) -> _Corrected:
    """Withholds the latencies of a step that ended with a queue of requests that were not timed."""
    if not (CUT_OFF in run.warnings and step.rate and step.duration_s and _fell_behind(step)):
        return step, None
    unfinished = (step.rate - (step.throughput_rps or 0)) * step.duration_s
    being_served = step.rate * (_generating_s(step) or 0)
    chance = 2 * math.sqrt(step.rate * step.duration_s)
    if unfinished <= being_served + chance or not step.latency_ms.keys() - {"tpot"}:
        return step, None
    return _without_waits(step), (
        "At its heavier loads, the test ended with a queue of requests that were never timed. "
        "TTFT and end-to-end time at those loads would be too low, so they are not used."
    )


def _for_tpot(_run: Run, step: Step) -> _Corrected:
    """Corrects a TPOT that is too low for the step's TTFT, end-to-end time and answer length."""
    ttft, tpot, e2e = (step.latency_ms.get(metric, {}).get("mean") for metric in METRIC_NAMES)
    tokens = step.output_tokens or 0
    if not (ttft and tpot and e2e and tokens > 1):
        return step, None
    implied_ms = (e2e - ttft) / (tokens - 1)
    if implied_ms <= TPOT_TOLERANCE * tpot:
        return step, None
    timed = summary(step.records.latency_ms("tpot")) if step.records else {}
    if implied_ms <= TPOT_TOLERANCE * timed.get("mean", 0):
        return replace(step, latency_ms=step.latency_ms | {"tpot": timed}), None
    step = _without_tpot(step)
    if not step.records:
        step = replace(step, latency_ms=step.latency_ms | {"tpot": {"mean": implied_ms}})
    return step, (
        "The TPOT that its source states is too low for its end-to-end times, so it is not used."
    )


def _for_token_floor(run: Run, step: Step) -> _Corrected:
    """Withholds a TPOT that is quicker than the GPU can read the model's weights."""
    stated = step.latency_ms.get("tpot", {})
    # The quickest requests can look impossibly quick, if their tokens came in a bunch.
    usual = [ms for name, ms in stated.items() if name == "mean" or float(name[1:]) >= 50]
    speculates = run.setup.settings.spec_method or "speculative" in (run.setup.variant or "")
    if not usual or speculates or not (floor := token_floor(run)) or min(usual) >= floor.ms:
        return step, None
    return _without_tpot(step), (
        f"Its TPOT is not used, because this GPU needs at least {floor.ms:.3g} ms a "
        "token to read the model's weights, and its source states less. Check that the GPU and "
        "the precision are named correctly."
    )


def _by_load(steps: Sequence[Step]) -> list[list[Step]]:
    """Groups the tests of each load, in their order. A step that is not pooled stands alone."""
    groups = defaultdict(list)
    for index, step in enumerate(steps):
        # The fitted curve already pools steps that have a rate and their requests.
        can_pool = step.valid and not (step.rate and step.records)
        load: object = index
        if can_pool and (step.rate or step.concurrency):
            load = step.rate, step.concurrency
        elif can_pool and step.requests and step.duration_s:  # all sent at once
            load = "burst", step.requests
        groups[load].append(step)
    return list(groups.values())


def _disagreement(by_load: Sequence[Sequence[Step]]) -> str | None:
    """Warns if the tests of one load are too far apart for chance."""

    def disagree(repeats: Sequence[Step]) -> bool:
        figures = [[step.throughput_rps for step in repeats]]
        figures += [[step.median_ms(metric) for step in repeats] for metric in METRIC_NAMES]
        known = (list(filter(None, values)) for values in figures)
        return any(values and max(values) > REPEAT_TOLERANCE * min(values) for values in known)

    loads = [repeats[0].describe_load() for repeats in by_load if disagree(repeats)]
    if not loads:
        return None
    return (
        f"Its repeated tests at {', '.join(loads[:3])} disagree, and were pooled. If they are "
        "of different set-ups, delete this run and import them separately."
    )
