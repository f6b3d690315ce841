"""Checks a request to measure or to evaluate, and turns it into the order for a job."""

import math
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from bench import catalogue, hardware, thinking
from bench.access import EndpointAccess
from bench.body import checked_extra
from bench.errors import InputError, check_range
from bench.evaluate.request import EvaluateRequest
from bench.formats.aliases import why_not_runnable
from bench.formats.text import decode, read_file
from bench.formats.uploads import read_whole
from bench.hosts import cluster_address
from bench.jobs.orders import order_to_extend, own_sla, side_of
from bench.measure import engine_args
from bench.measure.address import is_typed_as_http, parse_address
from bench.measure.request import MeasureRequest
from bench.option_groups import (
    THE_TASK,
    AccessOptions,
    EndpointOptions,
    LaunchOptions,
    TaskOptions,
    WorkloadOptions,
)
from bench.options import for_each_model
from bench.order import Order, Side
from bench.pacing import MAX_RATE, StepPlan, recorded_rate
from bench.service import evaluating, tasks
from bench.service.access import with_headers_and_ca_file, with_keys_named
from bench.service.library import Library
from bench.setups import GPUS, EngineSettings
from bench.sla import parse_sla
from bench.task import Item, Task
from bench.time_limits import DEFAULT_BUDGET_S, QUICK_BUDGET_S
from bench.workload import Upload, Workload, with_upload

__all__ = ["order_to_extend", "own_sla", "side_of"]  # pages may not import bench.jobs themselves
DEFAULT_STEP_S = 30
ALLOWED_WITH_EXTEND = (
    *("extend", "sla", "budget", "quick", "timeout"),
    *EndpointOptions.declared(),
    *AccessOptions.declared(),
    *LaunchOptions.declared(),
)
"""Any other option would change what is measured."""
ONLY_WITH_A_TASK = tuple(
    name for name in TaskOptions.declared() if name not in ("task", "seed", "extra_body")
)
NEEDS_A_TRACE = "--arrival trace needs a trace: give its file as --workload."
TaskWithItems = tuple[Task, tuple[Item, ...]]


def order_to_measure(library: Library, request: MeasureRequest) -> tuple[Order, Upload]:
    """Returns the order, and the prompts or trace that its workload's file held."""
    if bool(request.models) == (request.extend is not None):
        raise InputError("Name the models to measure, or else a run to --extend.")
    if request.budget is not None:
        request.refuse(["quick"], "with --budget, as both set the time")
    if request.task.name is None:
        request.refuse(ONLY_WITH_A_TASK, "without --task")
    if request.extend is not None:
        order = _order_to_measure_longer(library, request, request.extend)
        return _with_access(order, request), Upload()
    task = None if request.task.name is None else load_task(request.task)
    order, upload = _order_for_models(request, task)
    order = _with_access(order, request)
    if task:
        evaluating.keep_task(library, *task)
    return order, upload


def order_to_evaluate(library: Library, request: EvaluateRequest) -> Order:
    """Returns the order, and stores the task's items for the job to read."""
    if not request.models:
        raise InputError("Name the models to evaluate.")
    task, items = load_task(request.task)
    order = evaluating.order_for(_sides(request), task)
    order = replace(order, items_at_once=request.concurrency, asks_again=request.again)
    order = _with_access(order, request)
    evaluating.keep_task(library, task, items)
    return order


def load_task(options: TaskOptions) -> TaskWithItems:
    """Reads the task that the options name. Unlike on a page, its schema may be a file."""
    if options.schema is not None and not options.schema.lstrip().startswith("{"):
        path = Path(options.schema).expanduser()
        options = replace(options, schema=decode(path.name, read_file(path)))
    return tasks.task_from(options)


def check_for_a_page(order: Order, command: str) -> None:
    """Refuses an order that a page may not start. `command` would start it from a shell."""
    _check_runnable(order)
    if any(side.settings.engine_args for side in order.sides):
        raise InputError(f"A page cannot start vLLM with engine arguments. Use `{command}`.")


def _check_runnable(order: Order) -> None:
    if why_not := why_not_runnable(order):
        raise InputError(why_not)


def _with_access(order: Order, request: MeasureRequest | EvaluateRequest) -> Order:
    """Adds the keys, headers, CA file and time-out, and refuses those that cannot apply."""
    _check_runnable(order)
    if all(side.endpoint for side in order.sides):
        # An endpoint's engine settings are allowed, and are recorded as what it runs with.
        reason = "with an endpoint, whose engine Sizeup does not start"
        request.refuse(LaunchOptions.declared(), reason)
    else:
        request.refuse(["api_key_env"], "without an endpoint")
        if not cluster_address():
            request.refuse(["gpu"], "without an endpoint or a cluster")
    if request.endpoints.key_variables:
        order = with_keys_named(order, request.endpoints.key_variables)
    order = with_headers_and_ca_file(order, request.access)
    return order if request.timeout is None else replace(order, timeout_s=request.timeout)


def _budget_s(request: MeasureRequest) -> float:
    if request.budget is not None:
        return request.budget
    return QUICK_BUDGET_S if request.quick else DEFAULT_BUDGET_S


def _order_to_measure_longer(library: Library, request: MeasureRequest, run_id: str) -> Order:
    others = [name for name in request.chosen() if name not in ALLOWED_WITH_EXTEND]
    request.refuse(others, "with --extend, which goes on with the run's own set-up and workload")
    run = library.load(run_id)
    sla = own_sla(run) if request.sla is None else parse_sla(request.sla)
    arguments = engine_args.checked(request.launch.engine_args)
    order = order_to_extend(run, sla, _budget_s(request), arguments)
    if request.launch.trust_remote_code:
        (side,) = order.sides
        if not (side.endpoint or run.setup.settings.trust_remote_code):
            request.refuse(["trust_remote_code"], f"to extend {run.id}, which ran without it")
        trusting = replace(side, settings=replace(side.settings, trust_remote_code=True))
        order = replace(order, sides=(trusting,))
    return _with_endpoint_typed_again(order, request.endpoints.urls)


def _with_endpoint_typed_again(order: Order, urls: Sequence[str]) -> Order:
    """Lets the user write http:// for an extended run, so that its key may go unencrypted."""
    (side,) = order.sides
    (url,) = for_each_model("endpoint", urls, 1)
    if url is None:
        return order
    if parse_address(url).url != side.endpoint:
        raise InputError("With --extend, --endpoint can only repeat the run's own. Leave it out.")
    access = replace(side.access, typed_http=is_typed_as_http(url))
    return replace(order, sides=(replace(side, access=access),))


def _order_for_models(request: MeasureRequest, task: TaskWithItems | None) -> tuple[Order, Upload]:
    if task and _task_is_the_workload(request):
        workload, upload = _task_as_workload(request.workload, task)
    elif request.workload.name == THE_TASK and not os.path.exists(THE_TASK):
        raise InputError("--workload task sends a task's items, so name one with --task.")
    else:
        workload, upload = build_workload(request.workload)
    ramp_s = request.ramp or 0.0
    step = single_step(upload, request.rate, request.concurrency, request.requests, ramp_s)
    _check_load(request, workload, step)
    if workload.as_written:
        request.refuse(["thinking_tokens"], "with --as-written, which measures real thinking")
    sides = _sides(request)
    for side in sides:
        thinking.check(side.model, side.settings, workload)
    order = Order(
        sides=sides,
        workload=workload,
        seed=secrets.randbelow(2**31) if request.seed is None else request.seed,
        sla=parse_sla(workload.sla if request.sla is None else request.sla),
        budget_s=_budget_s(request),
        step=step,
        task=task[0] if task else None,
    )
    return order, upload


def _task_is_the_workload(request: MeasureRequest) -> bool:
    workload, task = request.workload.name, request.task.name or ""
    if workload is None or workload == THE_TASK:
        return True
    return os.path.isfile(workload) and os.path.isfile(task) and os.path.samefile(workload, task)


def _task_as_workload(options: WorkloadOptions, task: TaskWithItems) -> tuple[Workload, Upload]:
    lengths = ("input_tokens", "output_tokens", "length_spread", "shared_prefix")
    options.refuse(lengths, "when the task is the workload, as its items go as written")
    if options.arrival == "trace":
        raise InputError(NEEDS_A_TRACE)
    workload, upload = tasks.as_workload(*task)
    sla = catalogue.workloads()["rag"].sla
    return replace(workload, sla=sla, **_arrival_fields(options)), upload


def _check_load(request: MeasureRequest, workload: Workload, step: StepPlan | None) -> None:
    if step:
        request.refuse(["budget", "quick"], "for one step, as it times a capacity search")
    if not (step and step.concurrency):
        request.refuse(["ramp"], "without --concurrency, whose clients it brings in")
    if workload.arrival != "bursty":
        request.refuse(["burstiness"], "without --arrival bursty")
    if step and step.concurrency and workload.arrival != "closed":
        request.refuse(["arrival"], "with --concurrency, whose clients each wait for an answer")
    if step and step.rate and workload.arrival == "closed":
        request.refuse(["arrival"], "as closed at a rate: a closed loop takes --concurrency")


def _sides(request: MeasureRequest | EvaluateRequest) -> tuple[Side, ...]:
    """Gives each model its own endpoint, cards and engine settings."""
    models, engine, launch = request.models, request.engine, request.launch
    urls = for_each_model("endpoint", request.endpoints.urls, len(models))
    gpus = for_each_model("gpu", request.gpu, len(models))
    all_settings = engine.for_each_model(len(models))
    sides = []
    for model, url, gpu, settings in zip(models, urls, gpus, all_settings, strict=True):
        endpoint, access = None, EndpointAccess()
        if url is not None:
            endpoint = parse_address(url).url
            access = EndpointAccess(typed_http=is_typed_as_http(url))
        if gpu and not endpoint:
            gpu, settings = _across_cards(gpu, settings, bool(engine.tensor_parallel_size))
        settings = replace(
            settings,
            trust_remote_code=launch.trust_remote_code,
            engine_args=engine_args.checked(launch.engine_args),
        )
        sides.append(
            Side(model=model, settings=settings, endpoint=endpoint, access=access, gpu=gpu)
        )
    checked = thinking.for_each(
        models, [side.settings for side in sides], tokens_for_all=len(engine.thinking_tokens) == 1
    )
    return tuple(replace(side, settings=own) for side, own in zip(sides, checked, strict=True))


def _across_cards(
    gpu: str, settings: EngineSettings, is_count_stated: bool
) -> tuple[str, EngineSettings]:
    """Reads "2x RTX 3090" as one server across two cards. Returns the card and the settings."""
    cards = hardware.read(gpu)
    if cards.count == 1:
        return cards.card_name, settings
    if is_count_stated and settings.tensor_parallel_size != cards.count:
        raise InputError(f"{cards.name} contradicts {GPUS.flag}. Give the number of cards once.")
    return cards.card_name, replace(settings, tensor_parallel_size=cards.count)


def build_workload(options: WorkloadOptions) -> tuple[Workload, Upload]:
    """Returns a built-in workload or a file's, as the options change it."""
    name, known = "api" if options.name is None else options.name, catalogue.workloads()
    extra_body = checked_extra(options.extra_body or "")
    if name not in known and not os.path.exists(name):
        raise InputError(f"{name[:100]!r} is neither a file nor one of: {', '.join(known)}.")
    path = Path(name)
    upload = Upload() if name in known else read_whole(path.name, read_file(path))
    if options.arrival == "trace" and not upload.trace:
        raise InputError(NEEDS_A_TRACE)
    sending = _arrival_fields(options) | {
        "force_length": not options.natural_stop,
        "as_written": options.as_written,
        "extra_body": extra_body,
    }
    if name in known:
        if options.as_written:
            raise InputError("--as-written needs your own requests: give their file as --workload.")
        base = known[name]
        if options.shared_prefix is None:  # the usual prefix shrinks with a shorter prompt
            base = base.with_lengths(options.input_tokens, None)
        return base.changed(**_length_fields(options), **sending), upload
    fixed = ["length_spread", "shared_prefix"]
    if upload.prompts:
        fixed.append("input_tokens")
    options.refuse(fixed, f"with {path.name}, whose requests are sent as they are")
    base = replace(known["api"], sla=known["rag"].sla, **sending)
    caps = options.input_tokens, options.output_tokens
    workload, upload = with_upload(path.name, upload, base, *caps)
    return replace(workload, arrival=options.arrival or workload.arrival), upload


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
