"""Explains why a model stops scaling, from vLLM's own counters at its heaviest step."""

from bench.core.run import Run

KV_FULL_PCT = 95


def lacks_kv_cache(run: Run) -> bool:
    """Returns whether the KV cache filled up, or requests were preempted, in any valid step."""
    readings = (step.telemetry for step in run.steps if step.valid)
    return any(
        reading.preemptions or (reading.peak_kv_cache_pct or 0) >= KV_FULL_PCT
        for reading in readings
    )


def why_it_saturates(run: Run) -> str | None:
    """Returns sentences that name the bottleneck and say what would help.

    Returns None without vLLM's metrics, or if the run never pushed the engine hard. For a run of
    sessions, `users.bottleneck` tells instead.
    """
    steps = [step for step in run.steps if step.valid and step.telemetry.mean_waiting is not None]
    if not steps or run.workload.has_sessions:
        return None
    # Clients that start together always queue for a moment, so arrival rates tell more.
    steps = [step for step in steps if step.rate] or steps
    heaviest = max(steps, key=lambda step: step.rate or step.concurrency or 0)
    telemetry, at = heaviest.telemetry, f"At {heaviest.describe_load()}"
    cache = (
        f"{telemetry.peak_kv_cache_pct:.0f}% full"
        if telemetry.peak_kv_cache_pct is not None
        else "unseen"
    )
    if telemetry.preemptions:
        return (
            f"Preemption. {at} the KV cache ran out and vLLM restarted requests "
            f"{telemetry.preemptions:,.0f} times. More GPU memory or shorter requests would help."
        )
    if (telemetry.peak_kv_cache_pct or 0) >= KV_FULL_PCT:
        return (
            f"KV cache full. {at} it was {cache}. More GPU memory or shorter requests would help."
        )
    if (telemetry.mean_waiting or 0) >= 2:
        return (
            f"Queueing. {at}, {telemetry.mean_waiting:.0f} requests waited on average with the "
            f"KV cache only {cache}: prefill or the limit on sequences is what holds them."
        )
    lightest_ms = min(step.median_ms("tpot") or 0 for step in run.steps if step.valid)
    if heaviest.overloaded or 0 < 1.5 * lightest_ms < (heaviest.median_ms("tpot") or 0):
        return (
            f"Compute. {at} little waited and the KV cache was only {cache}, but each token took "
            "longer as the batch grew. A faster GPU or a smaller model would help."
        )
    return None
