"""Turns the options for a workload and a load into a `Workload` and a step."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from bench.core import catalogue
from bench.core.arrivals import MAX_RATE, StepPlan, recorded_rate
from bench.core.errors import InputError, check_range
from bench.core.option_groups import WorkloadOptions
from bench.core.replays import Replay, replayed_as, replays_of
from bench.core.request_body import checked_extra
from bench.core.run import Run
from bench.core.scaling import scaled_to_context
from bench.core.task import Item, Task
from bench.core.workload import Upload, Workload, is_sent_as_written_by_default, with_upload
from bench.formats.uploads import name_of, read_path, timed_trace
from bench.service import tasks

DEFAULT_STEP_S = 30
NEEDS_A_TRACE = "--arrival trace needs a trace: give its file as --workload."


def build_workload(options: WorkloadOptions, runs: Iterable[Run] = ()) -> tuple[Workload, Upload]:
    """Returns a built-in workload, an observed run's or a file's, as the options change it."""
    name, known = "api" if options.name is None else options.name, catalogue.workloads()
    if observed := next((x.workload for x in runs if x.observation and x.id == name), None):
        return _built_in(observed, options)
    if name not in known and not os.path.exists(name):
        raise InputError(f"{name[:100]!r} is neither a file nor one of: {', '.join(known)}.")
    if name in known:
        return _built_in(known[name], options)
    path = Path(name)
    upload = read_path(path)
    return _of_file(name_of(path), upload, options, _replay(upload, options))


def trace_workload(path: Path, options: WorkloadOptions) -> tuple[Workload, Upload]:
    """Returns a file's requests at their recorded times, or its sessions if they have no clock."""
    upload = read_path(path)
    if "sessions" in replays_of(upload) and "times" not in replays_of(upload):
        return _of_file(name_of(path), upload, options, "sessions")
    return _of_file(name_of(path), timed_trace(name_of(path), upload), options, "times")


def _built_in(base: Workload, options: WorkloadOptions) -> tuple[Workload, Upload]:
    if options.arrival == "trace":
        raise InputError(NEEDS_A_TRACE)
    if options.as_written:
        raise InputError("--as-written needs your own requests: give their file as --workload.")
    if options.shared_prefix is None:  # the usual prefix shrinks with a shorter prompt
        base = base.with_lengths(options.input_tokens, None)
    workload = base.changed(**_length_fields(options), **_sending_fields(options, False))
    scaled, upload = scaled_to_context(workload, Upload(), options.scale_to_context)
    if scaled == workload:
        options.refuse(["scale_to_context"], f"with {workload.label}, which already fits")
    return with_think_time(scaled, options), upload


def _replay(upload: Upload, options: WorkloadOptions) -> Replay:
    """Returns how the options ask for a log of sessions to be replayed."""
    if upload.prompts and options.as_written is not None:
        return "text"
    has_clock = "times" in replays_of(upload)
    return "times" if options.arrival == "trace" or (options.arrival and has_clock) else "sessions"


def _of_file(
    name: str, whole: Upload, options: WorkloadOptions, replay: Replay
) -> tuple[Workload, Upload]:
    upload, known = replayed_as(name, whole, replay), catalogue.workloads()
    if options.arrival == "trace" and not upload.trace:
        raise InputError(NEEDS_A_TRACE)
    as_written = options.as_written
    if as_written is None:
        as_written = is_sent_as_written_by_default(upload, options.output_tokens)
    fixed = ["length_spread", "shared_prefix"]
    if upload.prompts:
        fixed += ["input_tokens", "scale_to_context"]
    elif options.as_written:
        options.refuse(["as_written"], f"with {name}, which has only times and lengths")
    options.refuse(fixed, f"with {name}, whose requests are sent as they are")
    base = replace(known["api"], sla=known["rag"].sla, **_sending_fields(options, as_written))
    workload, upload = with_upload(name, upload, base, options.input_tokens, options.output_tokens)
    workload, upload = scaled_to_context(workload, upload, options.scale_to_context)
    workload = replace(workload, arrival=options.arrival or workload.arrival)
    return with_think_time(workload, options), upload


def _sending_fields(options: WorkloadOptions, as_written: bool) -> dict[str, object]:
    return _arrival_fields(options) | {
        "force_length": not options.natural_stop,
        "as_written": as_written,
        "extra_body": checked_extra(options.extra_body or ""),
    }


def with_think_time(workload: Workload, options: WorkloadOptions) -> Workload:
    """Gives a workload of sessions the think time that was asked for, and refuses it for others."""
    if not workload.has_sessions:
        options.refuse(["think_time"], f"with {workload.label}, which has no sessions")
        return workload
    options.refuse(["arrival", "burstiness"], "with sessions, whose turns follow their answers")
    if options.think_time is None:
        return workload
    return replace(workload, think_time_s=options.think_time)


def task_as_workload(
    options: WorkloadOptions, task: Task, items: Sequence[Item]
) -> tuple[Workload, Upload]:
    """Returns a task's own requests as a workload. The options can only change their arrivals."""
    changes = ["input_tokens", "output_tokens", "length_spread", "shared_prefix", "think_time"]
    changes.append("scale_to_context")
    if options.as_written is False:
        changes.append("as_written")
    options.refuse(changes, "when the task is the workload, as its items go as written")
    if options.arrival == "trace":
        raise InputError(NEEDS_A_TRACE)
    workload, upload = tasks.as_workload(task, items)
    return replace(workload, **_arrival_fields(options)), upload


def _arrival_fields(options: WorkloadOptions) -> dict[str, object]:
    return _those_set(arrival=options.arrival, burstiness=options.burstiness)


def _length_fields(options: WorkloadOptions) -> dict[str, object]:
    return _those_set(
        input_tokens=options.input_tokens,
        output_tokens=options.output_tokens,
        length_spread=options.length_spread,
        shared_prefix_tokens=options.shared_prefix,
    )


def _those_set(**fields: object) -> dict[str, object]:
    """Returns the fields of a `Workload` that are to change."""
    return {name: value for name, value in fields.items() if value is not None}


def single_step(
    upload: Upload, rate: float | None, concurrency: int | None, requests: int | None, ramp_s: float
) -> StepPlan | None:
    """Returns the step that the load options describe, or None if they ask for a search."""
    check_range("The rate in req/s", rate, 0.0001, MAX_RATE)
    if rate is None and concurrency is None:
        if requests is None:
            return None
        if not upload.trace:
            raise InputError(
                "--requests sets the size of one step, so give --rate or --concurrency."
            )
        rate = recorded_rate(upload.trace, max(1, requests))
    if requests is None:
        requests = max(20, math.ceil(rate * DEFAULT_STEP_S) if rate else 10 * (concurrency or 1))
    if concurrency and 0 < requests < concurrency:
        raise InputError(f"{concurrency} clients need at least {concurrency} requests.")
    return StepPlan(rate=rate, concurrency=concurrency, requests=requests, ramp_s=ramp_s)
