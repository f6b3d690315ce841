"""Turns a history into an observed run: a simulated curve, with all that was learnt beside it."""

import re
import secrets
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from bench import wording
from bench.core import catalogue, hardware
from bench.core.errors import InputError
from bench.core.observation import FittedServer, Histogram, Observation, SeenPeriod
from bench.core.run import Prediction, Run, run_id
from bench.core.setups import EngineSettings, Precision, Setup
from bench.core.sla import Metric, Sla
from bench.formats.locations import short_name
from bench.observe import limits
from bench.observe.fitting import Fit, fit_server
from bench.observe.history import Distribution, History, Latest, Period
from bench.observe.lengths import cache_hit_rate, workload_of
from bench.observe.stretches import stretches_of
from bench.observe.traffic import ObservedTraffic, observed_traffic, steady_rates, unevenness
from bench.predict.calibration import POOR_FIT
from bench.predict.curves import predict_curve
from bench.predict.observed import observed_basis
from bench.predict.query import PredictionQuery
from bench.predict.simulator import SimulatedServer
from bench.stats.growth import WEEK_S
from bench.stats.predicted_band import combined_error, with_unseen_load

LEAST_REQUESTS = 30
LONGEST_NAME = 100
STALE_S = 3600
SPECULATION_ERROR, UNLIKE_REPLICAS_ERROR = 1.5, 1.3
"""The errors that these add to the fit's own. They are judgements."""
SPECULATES = (
    "The servers use speculative decoding, which gains less as load rises. The simulator does not "
    "model that, so the capacity's range is wider."
)
UNLIKE_REPLICAS = (
    "The replicas' KV caches differ in size, so they are on different cards or settings. They were "
    "fitted as one kind, so the range is wider. Observe each kind on its own to narrow it."
)
_IN_A_NAME: dict[Precision, str] = {
    "int4": r"awq|gptq|int4|w4a16|4-?bit",
    "fp8": r"fp8",
    "fp4": r"fp4",
}


def observed_run(
    history: History,
    checkpoint: str | None = None,
    gpu: str | None = None,
    settings: EngineSettings | None = None,
    sla: Sla | None = None,
    replicas: int | None = None,
) -> Run | None:
    """Fits the simulator to a history. It returns None if there are too few requests for that.

    The other arguments are what the user states, which the metrics do not.
    """
    if history.totals["started"] < LEAST_REQUESTS:
        return None
    if not history.totals["generated_tokens"]:
        raise InputError(
            "The servers generated no tokens, as when they serve embeddings. Sizeup sizes only "
            "servers that generate text."
        )
    if not (stretches := stretches_of(history)):
        return None
    model, setup = _model_and_setup(history, checkpoint, gpu, settings or EngineSettings())
    name, known = run_id(model, f"observed-{secrets.token_hex(3)}"), catalogue.find_model(model)
    workload = workload_of(history, name, known.shape.context if known else None)
    run = Run(
        id=name,
        model=model,
        source="observed",
        workload=workload if sla is None else replace(workload, sla=str(sla)),
        setup=setup,
        created_at=datetime.fromtimestamp(history.ended_s, UTC),
    )
    fit = fit_server(history, stretches, run)
    if fit.burstiness > 1:
        run = replace(
            run, workload=run.workload.changed(arrival="bursty", burstiness=fit.burstiness)
        )
    widenings = dict(_widenings(history))
    error = combined_error(fit.error, *widenings.values())
    fit = fit._replace(error=round(error, 4))
    traffic = observed_traffic(history, fit.burstiness)
    run = replace(
        run,
        prediction=Prediction(
            error=round(with_unseen_load(error, fit.reached), 4), calibrated_on=name
        ),
        observation=_observation(
            history, traffic, fit, setup.settings, replicas or max(1, history.replicas)
        ),
        credit=_credit(history, fit),
        warnings=(
            *_warnings(history, fit, is_counted=replicas is None),
            *history.notes,
            *traffic.remarks,
            *widenings,
        ),
    )
    return replace(run, steps=predict_curve(observed_basis(run), PredictionQuery()).steps)


def model_name(history: History, checkpoint: str | None) -> str:
    """Returns the catalogue's name for the model if it has one, or else a name with no path."""
    names = [checkpoint] if checkpoint else [history.checkpoint or "", history.model]
    known = next(filter(None, (catalogue.find_model(short_name(name)) for name in names)), None)
    own_name = short_name(checkpoint or history.model)[:LONGEST_NAME]
    return known.name if known else own_name or "The served model"


def _model_and_setup(
    history: History, checkpoint: str | None, gpu: str | None, settings: EngineSettings
) -> tuple[str, Setup]:
    files = short_name(checkpoint or history.checkpoint or history.model)
    config = history.cache_configs[0] if history.cache_configs else {}
    has_fp8_cache = config.get("cache_dtype", "").startswith("fp8")
    settings = replace(
        settings,
        precision=settings.precision or _precision_in(files),
        tensor_parallel_size=hardware.read(gpu).count if gpu else 1,
        kv_cache_dtype="fp8" if has_fp8_cache else None,
        prefix_caching="off" if config.get("enable_prefix_caching") == "False" else None,
    )
    setup = Setup(
        checkpoint=files if "/" in files else None,
        settings=settings,
        engine="vllm",
        engine_version=history.engine_version,
        gpu=gpu,
    )
    return model_name(history, checkpoint), setup


def _precision_in(name: str) -> Precision | None:
    """Returns the precision that a checkpoint's name shows. A model's short name shows none."""
    if "/" in name and catalogue.find_model(name):
        return catalogue.usual_precision(name)
    return next((each for each, words in _IN_A_NAME.items() if re.search(words, name, re.I)), None)


def _observation(
    history: History, traffic: ObservedTraffic, fit: Fit, settings: EngineSettings, replicas: int
) -> Observation:
    totals = history.totals
    uneven = unevenness(history, fit.burstiness)
    busiest = history.counts["started"][:, history.periods[-1].windows]
    each_rps = np.nansum(busiest, axis=0) / np.maximum(1, (~np.isnan(busiest)).sum(axis=0))
    steady_rps = steady_rates(each_rps / history.window_s, history.window_s, fit.burstiness)
    last_week = history.traffic_rps[-round(WEEK_S / history.traffic_step_s) :]
    return Observation(
        ended_at=datetime.fromtimestamp(history.ended_s, UTC),
        seconds=history.seconds,
        seen_s=float(np.isfinite(last_week).sum()) * history.traffic_step_s,
        replicas=replicas,
        unevenness=uneven,
        hourly_requests=traffic.profile.hourly_requests,
        profile_detail=traffic.profile.profile_detail,
        peak_at=datetime.fromtimestamp(traffic.peak_s, UTC),
        peak_rps_each=uneven * float(steady_rps.max()),
        periods=tuple(_seen_in(history, period) for period in history.periods),
        latest=_seen_latest(history.latest, replicas) if history.latest else None,
        mean_ms=mean_latencies_ms(history),
        prefix_cache_hit_rate=cache_hit_rate(totals),
        preemptions=totals.get("preemptions"),
        highest_rps_each=fit.highest_rps,
        fit_error=fit.error,
        server=_as_stored(history, fit.server, settings),
    )


def _seen_in(history: History, period: Period) -> SeenPeriod:
    started = history.counts["started"][:, period.windows]
    return SeenPeriod(
        seconds=started.shape[1] * history.window_s,
        requests=float(np.nansum(started)),
        failed=history.total("failed", period.windows) or 0.0,
        rps_each=float(np.nanmean(started)) / history.window_s,
        latency_ms=_latencies_ms(period.histograms),
    )


def _seen_latest(latest: Latest, replicas: int) -> SeenPeriod:
    return SeenPeriod(
        seconds=latest.seconds,
        requests=latest.requests,
        failed=latest.failed,
        rps_each=latest.requests / latest.seconds / replicas,
        latency_ms=_latencies_ms(latest.histograms),
    )


def _latencies_ms(histograms: dict[Distribution, Histogram]) -> dict[Metric, Histogram]:
    def in_ms(name: Distribution) -> Histogram | None:
        if (histogram := histograms.get(name)) is None:
            return None
        edges = tuple(round(1000 * edge, 6) for edge in histogram.edges)
        return replace(histogram, edges=edges, is_upper_bound=name == "token_gap")

    found: dict[Metric, Histogram | None] = {
        "ttft": in_ms("ttft"),
        "tpot": in_ms("tpot") or in_ms("token_gap"),
        "e2e": in_ms("e2e"),
    }
    return {metric: histogram for metric, histogram in found.items() if histogram}


def mean_latencies_ms(history: History) -> dict[Metric, float]:
    totals, means = history.totals, dict[Metric, float]()
    if totals["started"] and "ttft_s" in totals:
        means["ttft"] = 1000 * totals["ttft_s"] / totals["started"]
        means["e2e"] = means["ttft"] + 1000 * totals["decoding_s"] / totals["started"]
    if (decoded := totals["generated_tokens"] - totals["started"]) >= 1:
        means["tpot"] = 1000 * totals["decoding_s"] / decoded
    return means


def _as_stored(history: History, server: SimulatedServer, settings: EngineSettings) -> FittedServer:
    is_seen = limits.sequence_limit(history)
    return FittedServer(
        timing_s={name: seconds for name, seconds in server.timing._asdict().items() if seconds},
        batch_tokens=server.batching.tokens,
        sequences=server.batching.sequences,
        sequences_from="given" if settings.max_num_seqs else "seen" if is_seen else "default",
        kv_tokens=server.kv_tokens,
        plans_ahead=server.plans_ahead,
    )


def _credit(history: History, fit: Fit) -> str:
    return (
        "Simulated, after calibration on what the servers' metrics report of "
        f"{history.totals['started']:,.0f} requests. The highest load seen was "
        f"{wording.number(100 * min(1, fit.reached), 2)}% of what a replica can serve with no SLA."
    )


def _widenings(history: History) -> Iterator[tuple[str, float]]:
    """Yields each reason to trust the fit less, with the error that it adds."""
    if history.total("draft_tokens"):
        yield SPECULATES, SPECULATION_ERROR
    if limits.has_unlike_replicas(history):
        yield UNLIKE_REPLICAS, UNLIKE_REPLICAS_ERROR


def _warnings(history: History, fit: Fit, is_counted: bool) -> Iterator[str]:
    if (age_s := time.time() - history.ended_s) > STALE_S:
        yield (
            f"The metrics stopped {wording.duration(age_s)} before they were read, so this answer "
            "is for the servers as they were then."
        )
    if fit.misfit > POOR_FIT:
        yield (
            f"The simulator is {fit.misfit:.0%} out on the latencies that it was fitted to, so the "
            "range is wider. The servers' speed may have changed during that time."
        )
    if fit.server.kv_tokens is None:
        yield (
            "The metrics do not give the size of the KV cache. If it fills up, the real capacity "
            "will be lower."
        )
    if is_counted and history.fewest_replicas < history.replicas:
        yield (
            f"Between {history.fewest_replicas:,} and {history.replicas:,} replicas ran in the "
            f"last day. The headroom is for {history.replicas:,}."
        )
