"""Defines a short benchmark that exercises the whole GPU path, and checks the run it gives."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from bench import wording
from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.candidate import CandidateSpec
from bench.core.errors import SizeupError
from bench.core.job_order import JobOrder
from bench.core.run import Run
from bench.health.finding import Finding
from bench.measure import gpu
from bench.measure.engine_log import TOOK_FREE_MEMORY
from bench.memory.fit import GpuMemory
from bench.memory.subject import find_subject

SMALL_MODEL = "Qwen/Qwen2.5-0.5B-Instruct-AWQ"
GPU_STEP = StepPlan(concurrency=32, requests=1000)
CPU_STEP = StepPlan(concurrency=4, requests=12)
ALREADY_COMPILED = "Directly load"
KV_TOLERANCE = 0.1
REPORT_IT = "Please report this, with the engine log and the output of `sizeup doctor`."


def trial_order(model: str | None, has_gpu: bool) -> JobOrder:
    """Returns the order for the trial: one short step, on a small model unless one is named."""
    return JobOrder(
        candidates=(CandidateSpec(model=model or SMALL_MODEL),),
        workload=catalogue.workloads()["api" if has_gpu else "short"],
        seed=1,
        step=GPU_STEP if has_gpu else CPU_STEP,
    )


def _pass_or_fail(subject: str, passed: bool, detail: str, fix: str) -> Finding:
    """Returns an "ok" finding if the check passed, or else a problem with its fix."""
    return Finding(subject, "ok" if passed else "problem", detail, "" if passed else fix)


def check_trial(run: Run, log: str, left_behind_gib: float | None) -> Iterator[Finding]:
    """Checks the trial's load, metrics, telemetry, cooling and memory.

    `log` is the engine's log. `left_behind_gib` is how much more GPU memory is in use after the
    trial than before it, if that is known.
    """
    step, setup = run.steps[-1], run.setup
    telemetry = step.telemetry
    yield Finding("Launch", "ok", f"{run.model}, {setup.settings.precision}, on {setup.gpu}")
    throughput = wording.with_unit(step.output_tokens_per_s, "tokens/s")
    yield _pass_or_fail(
        "Load",
        step.valid and not step.failed and step.output_tokens == run.workload.output_tokens,
        f"{step.requests} requests, {step.failed} failed, {throughput}",
        step.invalid_reason or " ".join(step.warnings) or REPORT_IT,
    )
    yield _pass_or_fail(
        "Engine metrics",
        telemetry.peak_kv_cache_pct is not None,
        f"KV cache at most {wording.with_unit(telemetry.peak_kv_cache_pct, '%')} full",
        REPORT_IT,
    )
    readings = {
        "%": telemetry.gpu_utilisation_pct,
        "W": telemetry.power_w,
        "GiB": telemetry.peak_memory_gib,
    }
    readings["°C"] = telemetry.peak_temperature_c
    detail = ", ".join(wording.with_unit(value, unit) for unit, value in readings.items())
    if None in readings.values() and telemetry.gpu_utilisation_pct:
        yield Finding("GPU telemetry", "note", detail, "The card omits some; they stay unknown.")
    else:
        fix = "NVML saw no load. Check that nvidia-smi shows the card that vLLM uses."
        yield _pass_or_fail("GPU telemetry", bool(telemetry.gpu_utilisation_pct), detail, fix)
    if gpu.THERMAL in (telemetry.throttling or ()):
        yield Finding("Cooling", "problem", "The GPU slowed itself.", "Improve its cooling.")
    yield from _check_memory_fit(run, log)
    if left_behind_gib is not None:
        detail = f"{max(0, left_behind_gib):.1f} GiB more is in use than before"
        yield _pass_or_fail("Release", left_behind_gib < 0.5, detail, "See what nvidia-smi lists.")


def _check_memory_fit(run: Run, log: str) -> Iterator[Finding]:
    """Compares the KV cache size that vLLM reported with the one that Sizeup predicts."""
    logged_sizes, cards = (
        re.findall(r"GPU KV cache size: ([\d,]+) tokens", log),
        gpu.visible_cards(),
    )
    actual_tokens = run.setup.kv_cache_tokens or (
        int(logged_sizes[-1].replace(",", "")) if logged_sizes else None
    )
    size = gpu.usable_and_free_gib(cards[0]) if cards else None
    if not (actual_tokens and size):
        yield Finding("Memory fit", "note", "vLLM gave no GPU KV cache size.", REPORT_IT)
        return
    settings, (memory_gib, free_gib) = run.setup.settings, size
    if settings.gpu_memory_utilization is None and TOOK_FREE_MEMORY in log:
        memory_gib = free_gib
    elif settings.gpu_memory_utilization is None:
        settings = replace(settings, gpu_memory_utilization=gpu.MAX_MEMORY_SHARE)
    try:
        subject = find_subject(run.setup.checkpoint or run.model, settings.precision)
        if "--kv-cache-dtype" in run.setup.command:
            subject = replace(subject, kv_bits=16)
        fit = subject.fit_on(GpuMemory(cards[0].name, memory_gib), settings)
    except SizeupError as error:
        yield Finding("Memory fit", "note", "Not checked.", str(error))
        return
    predicted_tokens = fit.kv_tokens_after_graphs
    detail = f"vLLM has {actual_tokens:,} KV tokens, and the memory fit says {predicted_tokens:,}"
    if ALREADY_COMPILED in log:
        predicted_tokens = replace(
            fit, start_gib=fit.start_gib - fit.compile_gib
        ).kv_tokens_after_graphs
        detail += f" for a first start and {predicted_tokens:,} for a later one, as this was"
    yield _pass_or_fail(
        "Memory fit", abs(predicted_tokens / actual_tokens - 1) <= KV_TOLERANCE, detail, REPORT_IT
    )
