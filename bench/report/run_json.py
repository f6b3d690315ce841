"""Converts runs to the JSON that commands print. Every key is always there, and unknown is null."""

from typing import Any

import msgspec

from bench.core.run import Run
from bench.core.sla import METRIC_NAMES, Sla
from bench.core.step import Step
from bench.stats.capacity import capacity
from bench.stats.capacity_result import Capacity
from bench.stats.percentiles import goodput_rps
from bench.stats.users import bottleneck, user_capacity

FIGURES = ("mean", "p50", "p90", "p95", "p99")


def plain(value: Any) -> Any:
    """Converts a value to built-in types, with the defaults of its structs written out."""
    if isinstance(value, msgspec.Struct):
        return plain(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return msgspec.to_builtins(value)


def capacity_json(result: Capacity) -> dict[str, Any]:
    return dict(plain(result))


def step_json(step: Step, sla: Sla | None = None) -> dict[str, Any]:
    latencies = {
        f"{metric}_ms": {figure: step.latency_ms.get(metric, {}).get(figure) for figure in FIGURES}
        for metric in METRIC_NAMES
    }
    telemetry = plain(msgspec.structs.replace(step.telemetry, samples=()))
    del telemetry["samples"]
    return {
        "rate": step.rate,
        "concurrency": step.concurrency,
        "users": step.users,
        "requests": step.requests,
        "failed": step.failed,
        "failures": step.failures,
        "valid": step.valid,
        "invalid_reason": step.invalid_reason,
        "set_aside": step.set_aside,
        "quota_rps": step.quota_rps,
        "overloaded": step.overloaded if step.records or step.window_s else None,
        "throughput_rps": step.throughput_rps,
        "goodput_rps": goodput_rps(step, sla) if sla else None,
        "output_tokens_per_s": step.output_tokens_per_s,
        "input_tokens": step.input_tokens,
        "output_tokens": step.output_tokens,
        "thinking": plain(step.thinking),
        **latencies,
        "band_ms": plain(step.band_ms) or None,
        "duration_s": step.duration_s,
        "host": step.host,
        "prefix_cache_hit_rate": step.telemetry.prefix_cache_hit_rate,
        "telemetry": telemetry,
    }


def run_json(run: Run, sla: Sla | None = None) -> dict[str, Any]:
    """Returns a run as JSON. Its capacity is for `sla`, or else for the SLA that it searched."""
    sla = sla or run.searched_sla
    users_sla = sla if run.workload.has_sessions else None
    return {
        "id": run.id,
        "model": run.model,
        "source": run.source,
        "label": run.label,
        "state": run.state,
        "created_at": plain(run.created_at),
        "credit": run.credit,
        "setup": plain(run.setup),
        "workload": plain(run.workload),
        "seed": run.seed,
        "extends": run.extends,
        "prediction": plain(run.prediction),
        "checks": run.checks,
        "part_of": plain(run.part_of),
        "sla": str(sla) if sla else None,
        "capacity_rps": capacity_json(capacity(run, sla)) if sla else None,
        "capacity_users": capacity_json(user_capacity(run, users_sla)) if users_sla else None,
        "bottleneck": bottleneck(run, users_sla) if users_sla else None,
        "warnings": run.all_warnings(),
        "answers": plain(run.answers),
        "steps": [step_json(step, sla) for step in run.steps],
    }
