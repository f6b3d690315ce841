"""Checks a request to measure or to evaluate, and turns it into the order for a job."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from bench.core import hardware, thinking
from bench.core.arrivals import StepPlan
from bench.core.candidate import CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError
from bench.core.hosts import cluster_address
from bench.core.job_order import JobOrder, specs_to_measure
from bench.core.option_groups import (
    THE_TASK,
    AccessOptions,
    EndpointOptions,
    LaunchOptions,
    TaskOptions,
)
from bench.core.options import for_each_model
from bench.core.setups import GPUS, EngineSettings
from bench.core.sla import parse_sla
from bench.core.task import Item, Task
from bench.core.time_limits import default_budget_s
from bench.core.workload import Upload, Workload
from bench.evaluate.request import EvaluateRequest
from bench.formats.aliases import why_not_runnable
from bench.formats.text import decode, read_file
from bench.jobs.orders import order_to_extend, spec_of
from bench.measure import engine_args
from bench.measure.address import is_typed_as_http, parse_address
from bench.measure.request import MeasureRequest
from bench.measure.user_search import one_step
from bench.service import evaluation_lookup, tasks
from bench.service.access import with_headers_and_ca_file, with_keys_named
from bench.service.library import Library
from bench.service.workloads import build_workload, single_step, task_as_workload

__all__ = ["order_to_extend", "spec_of"]  # pages may not import bench.jobs themselves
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
TaskWithItems = tuple[Task, tuple[Item, ...]]


def order_to_measure(library: Library, request: MeasureRequest) -> tuple[JobOrder, Upload]:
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
    order, upload = _order_for_models(library, request, task)
    order = _with_access(order, request)
    if task:
        evaluation_lookup.keep_task(library, *task)
    return order, upload


def order_to_evaluate(library: Library, request: EvaluateRequest) -> JobOrder:
    """Returns the order, and stores the task's items for the job to read."""
    if not request.models:
        raise InputError("Name the models to evaluate.")
    task, items = load_task(request.task)
    order = evaluation_lookup.order_for(_specs(request), task, items)
    order = replace(order, items_at_once=request.concurrency, asks_again=request.again)
    order = _with_access(order, request)
    evaluation_lookup.keep_task(library, task, items)
    return order


def load_task(options: TaskOptions) -> TaskWithItems:
    """Reads the task that the options name. Unlike on a page, its schema may be a file."""
    if options.schema is not None and not options.schema.lstrip().startswith("{"):
        path = Path(options.schema).expanduser()
        options = replace(options, schema=decode(path.name, read_file(path)))
    return tasks.task_from(options)


def check_for_a_page(order: JobOrder, command: str) -> None:
    """Refuses an order that a page may not start. `command` would start it from a shell."""
    _check_runnable(order)
    if any(spec.settings.engine_args for spec in order.candidates):
        raise InputError(f"A page cannot start vLLM with engine arguments. Use `{command}`.")


def _check_runnable(order: JobOrder) -> None:
    if why_not := why_not_runnable(order):
        raise InputError(why_not)


def _with_access(order: JobOrder, request: MeasureRequest | EvaluateRequest) -> JobOrder:
    """Adds the keys, headers, CA file and time-out, and refuses those that cannot apply."""
    _check_runnable(order)
    if all(spec.endpoint for spec in order.candidates):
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


def _budget_s(request: MeasureRequest, workload: Workload) -> float:
    if request.budget is not None:
        return request.budget
    return default_budget_s(workload.think_time_s, request.quick)


def _order_to_measure_longer(library: Library, request: MeasureRequest, run_id: str) -> JobOrder:
    others = [name for name in request.chosen() if name not in ALLOWED_WITH_EXTEND]
    request.refuse(others, "with --extend, which goes on with the run's own set-up and workload")
    run = library.load(run_id)
    sla = default_sla([run]) if request.sla is None else parse_sla(request.sla)
    arguments = engine_args.checked(request.launch.engine_args)
    order = order_to_extend(run, sla, _budget_s(request, run.workload), arguments)
    if request.launch.trust_remote_code:
        (spec,) = order.candidates
        if not (spec.endpoint or run.setup.settings.trust_remote_code):
            request.refuse(["trust_remote_code"], f"to extend {run.id}, which ran without it")
        trusting = replace(spec, settings=replace(spec.settings, trust_remote_code=True))
        order = replace(order, candidates=(trusting,))
    return _with_endpoint_typed_again(order, request.endpoints.urls)


def _with_endpoint_typed_again(order: JobOrder, urls: Sequence[str]) -> JobOrder:
    """Lets the user write http:// for an extended run, so that its key may go unencrypted."""
    (spec,) = order.candidates
    (url,) = for_each_model("endpoint", urls, 1)
    if url is None:
        return order
    if parse_address(url).url != spec.endpoint:
        raise InputError("With --extend, --endpoint can only repeat the run's own. Leave it out.")
    access = replace(spec.access, typed_http=is_typed_as_http(url))
    return replace(order, candidates=(replace(spec, access=access),))


def _order_for_models(
    library: Library, request: MeasureRequest, task: TaskWithItems | None
) -> tuple[JobOrder, Upload]:
    if task and _task_is_the_workload(request):
        workload, upload = task_as_workload(request.workload, *task)
    elif request.workload.name == THE_TASK and not os.path.exists(THE_TASK):
        raise InputError("--workload task sends a task's items, so name one with --task.")
    else:
        workload, upload = build_workload(request.workload, library.runs().values())
    step = _step(request, workload, upload)
    _check_load(request, workload, step)
    if workload.as_written:
        reason = "with requests that are sent as written, whose real thinking is measured"
        request.refuse(["thinking_tokens"], reason)
    order = JobOrder(
        candidates=specs_to_measure(_specs(request), workload),
        workload=workload,
        seed=secrets.randbelow(2**31) if request.seed is None else request.seed,
        sla=parse_sla(workload.sla if request.sla is None else request.sla),
        budget_s=_budget_s(request, workload),
        step=step,
        task=task[0] if task else None,
    )
    return order, upload


def _task_is_the_workload(request: MeasureRequest) -> bool:
    workload, task = request.workload.name, request.task.name or ""
    if workload is None or workload == THE_TASK:
        return True
    return os.path.isfile(workload) and os.path.isfile(task) and os.path.samefile(workload, task)


def _step(request: MeasureRequest, workload: Workload, upload: Upload) -> StepPlan | None:
    """Returns the one step that was asked for, or None for a search."""
    if not workload.has_sessions:
        reason = f"with {workload.label}, which has no sessions"
        request.refuse(["users"], reason)
        ramp_s = request.ramp or 0.0
        return single_step(upload, request.rate, request.concurrency, request.requests, ramp_s)
    reason = f"with {workload.label}, whose load is set by --users"
    request.refuse(["rate", "concurrency", "ramp"], reason)
    if request.users is None:
        request.refuse(["requests"], "without --users, as it sets the size of one step")
        return None
    return one_step(workload, request.users, request.requests)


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


def _specs(request: MeasureRequest | EvaluateRequest) -> tuple[CandidateSpec, ...]:
    """Gives each model its own endpoint, cards and engine settings."""
    models, engine, launch = request.models, request.engine, request.launch
    urls = for_each_model("endpoint", request.endpoints.urls, len(models))
    gpus = for_each_model("gpu", request.gpu, len(models))
    all_settings = engine.for_each_model(len(models))
    specs = []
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
        specs.append(
            CandidateSpec(model=model, settings=settings, endpoint=endpoint, access=access, gpu=gpu)
        )
    checked = thinking.settings_for_each_model(
        models, [spec.settings for spec in specs], tokens_for_all=len(engine.thinking_tokens) == 1
    )
    return tuple(replace(spec, settings=own) for spec, own in zip(specs, checked, strict=True))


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
