"""From the options of `sizeup measure` and `sizeup evaluate` to an order."""

import math
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench import catalogue, hardware, thinking
from bench.access import EndpointAccess
from bench.body import checked_extra
from bench.errors import InputError, check_range
from bench.formats.aliases import why_not_runnable
from bench.formats.text import decode, read_file
from bench.formats.uploads import read_whole
from bench.hosts import cluster_address
from bench.jobs.orders import order_to_extend, own_sla, side_of
from bench.measure import engine_args
from bench.measure.address import is_typed_as_http, parse_address
from bench.order import DEFAULT_BUDGET_S, QUICK_BUDGET_S, Order, Side
from bench.pacing import MAX_RATE, StepPlan, recorded_rate
from bench.service import evaluating, tasks
from bench.service.access import with_headers_and_ca_file, with_keys_named
from bench.service.library import Library
from bench.service.options import Given, as_list, for_each_model, refuse
from bench.setups import GPUS, SETTINGS, EngineSettings
from bench.sla import parse_sla
from bench.task import Item, Task
from bench.workload import Upload, Workload, with_upload

__all__ = ["order_to_extend", "own_sla", "side_of"]
DEFAULT_STEP_S = 30
WORKLOAD_FIELDS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "length_spread": "length_spread",
    "shared_prefix": "shared_prefix_tokens",
    "arrival": "arrival",
    "burstiness": "burstiness",
}
FOR_THE_ENGINE = ("trust_remote_code", "engine_arg")
"""Only the command line can give these, and a stored run never does."""
WITH_EXTEND = (
    *("extend", "sla", "budget", "quick", "timeout"),
    *("endpoint", "api_key_env", "header", "ca_file", *FOR_THE_ENGINE),
)
"""Any other option would change what is measured."""
TASK_OPTIONS = (
    *("scorer", "instruction", "limit", "max_tokens", "schema", "rubric"),
    *("judge", "judge_endpoint", "judge_api_key_env", "input_column", "expected_column"),
)
TaskWithItems = tuple[Task, tuple[Item, ...]]


def order_from(library: Library, models: Sequence[str], given: Given) -> tuple[Order, Upload]:
    if bool(models) == ("extend" in given):
        raise InputError("Name the models to measure, or else a run to --extend.")
    if "budget" in given:
        refuse(given, ["quick"], "with --budget, as both set the time")
    budget_s = given.get("budget", QUICK_BUDGET_S if "quick" in given else DEFAULT_BUDGET_S)
    if "task" not in given:
        refuse(given, TASK_OPTIONS, "without --task")
    asked = task_of(given) if models and "task" in given else None
    order, upload = (
        _fresh(models, given, budget_s, asked) if models else _longer(library, given, budget_s)
    )
    order = _with_access(order, given)
    if asked:
        evaluating.keep_task(library, *asked)
    return order, upload


def order_to_evaluate(library: Library, models: Sequence[str], given: Given) -> Order:
    if not models:
        raise InputError("Name the models to evaluate.")
    task, items = task_of(given)
    order = evaluating.order_for(_sides(models, given), task)
    order = replace(order, items_at_once=given.get("concurrency"), asks_again="again" in given)
    order = _with_access(order, given)
    evaluating.keep_task(library, task, items)
    return order


def task_of(given: Given) -> TaskWithItems:
    """Here a schema may be a file."""
    if "schema" in given and not given["schema"].lstrip().startswith("{"):
        path = Path(given["schema"]).expanduser()
        given = given | {"schema": decode(path.name, read_file(path))}
    return tasks.task_from(given["task"], given)


def engine_args_from(given: Given) -> tuple[str, ...]:
    """`--engine-arg`, checked, for `EngineSettings.engine_args`."""
    return engine_args.checked(given.get("engine_arg", ()))


def check_for_a_page(order: Order, command: str) -> None:
    """`command` is what does the same from the command line."""
    _check_runnable(order)
    if any(side.settings.engine_args for side in order.sides):
        raise InputError(f"A page cannot start vLLM with engine arguments. Use `{command}`.")


def _check_runnable(order: Order) -> None:
    if why_not := why_not_runnable(order):
        raise InputError(why_not)


def _with_access(order: Order, given: Given) -> Order:
    _check_runnable(order)
    if all(side.endpoint for side in order.sides):
        # Its other settings are recorded as what it runs with.
        refuse(given, FOR_THE_ENGINE, "with an endpoint, whose engine Sizeup does not start")
    else:
        refuse(given, ["api_key_env"], "without an endpoint")
        refuse(given, [] if cluster_address() else ["gpu"], "without an endpoint or a cluster")
    if names := given.get("api_key_env"):
        order = with_keys_named(order, names)
    order = with_headers_and_ca_file(order, given)
    return replace(order, timeout_s=given.get("timeout", order.timeout_s))


def _longer(library: Library, given: Given, budget_s: float) -> tuple[Order, Upload]:
    others = [name for name in given if name not in WITH_EXTEND]
    refuse(given, others, "with --extend, which goes on with the run's own set-up and workload")
    run = library.load(given["extend"])
    sla = parse_sla(given["sla"]) if "sla" in given else own_sla(run)
    order = order_to_extend(run, sla, budget_s, engine_args_from(given))
    if "trust_remote_code" in given:
        (side,) = order.sides
        if not (side.endpoint or run.setup.settings.trust_remote_code):
            refuse(given, ["trust_remote_code"], f"to extend {run.id}, which ran without it")
        trusting = replace(side, settings=replace(side.settings, trust_remote_code=True))
        order = replace(order, sides=(trusting,))
    if "endpoint" in given:
        order = _with_endpoint_typed_again(order, given["endpoint"])
    return order, Upload()


def _with_endpoint_typed_again(order: Order, endpoints: Sequence[str]) -> Order:
    """Lets the user write http:// for an extended run, so that its key may go unencrypted."""
    (side,), (typed,) = order.sides, for_each_model("endpoint", endpoints, 1)
    if parse_address(typed).url != side.endpoint:
        raise InputError("With --extend, --endpoint can only repeat the run's own. Leave it out.")
    access = replace(side.access, typed_http=is_typed_as_http(typed))
    return replace(order, sides=(replace(side, access=access),))


def _workload(given: Given, asked: TaskWithItems | None) -> tuple[Workload, Upload]:
    name = given.get("workload", "task" if asked else "api")
    changes = {field: given[name] for name, field in WORKLOAD_FIELDS.items() if name in given}
    if asked and _is_the_task(name, given["task"]):
        paced = {field: changes[field] for field in ("arrival", "burstiness") if field in changes}
        fixed = [option for option in WORKLOAD_FIELDS if option not in paced]
        refuse(given, fixed, "when the task is the workload, as its items go as written")
        if paced.get("arrival") == "trace":
            raise InputError("--arrival trace needs a trace: give its file as --workload.")
        workload, upload = tasks.as_workload(*asked)
        return replace(workload, sla=catalogue.workloads()["rag"].sla, **paced), upload
    if name == "task" and not os.path.exists(name):
        raise InputError("--workload task sends a task's items, so name one with --task.")
    changes["force_length"] = "natural_stop" not in given
    changes["as_written"] = "as_written" in given
    changes["extra_body"] = checked_extra(given.get("extra_body", ""))
    return build_workload(name, changes)


def _is_the_task(workload: str, task: str) -> bool:
    are_files = os.path.isfile(workload) and os.path.isfile(task)
    return workload == "task" or (are_files and os.path.samefile(workload, task))


def _fresh(
    models: Sequence[str], given: Given, budget_s: float, asked: TaskWithItems | None
) -> tuple[Order, Upload]:
    workload, upload = _workload(given, asked)
    rate, concurrency, requests = map(given.get, ("rate", "concurrency", "requests"))
    step = single_step(upload, rate, concurrency, requests, given.get("ramp", 0.0))
    _check_load(given, workload, step)
    if workload.as_written:
        refuse(given, ["thinking_tokens"], "with --as-written, which measures real thinking")
    sides = _sides(models, given)
    for side in sides:
        thinking.check(side.model, side.settings, workload)
    order = Order(
        sides=sides,
        workload=workload,
        seed=given.get("seed", secrets.randbelow(2**31)),
        sla=parse_sla(given.get("sla", workload.sla)),
        budget_s=budget_s,
        step=step,
        task=asked[0] if asked else None,
    )
    return order, upload


def _check_load(given: Given, workload: Workload, step: StepPlan | None) -> None:
    if step:
        refuse(given, ["budget", "quick"], "for one step, as it times a capacity search")
    if not (step and step.concurrency):
        refuse(given, ["ramp"], "without --concurrency, whose clients it brings in")
    if workload.arrival != "bursty":
        refuse(given, ["burstiness"], "without --arrival bursty")
    if step and step.concurrency and workload.arrival != "closed":
        refuse(given, ["arrival"], "with --concurrency, whose clients each wait for an answer")
    if step and step.rate and workload.arrival == "closed":
        refuse(given, ["arrival"], "as closed at a rate: a closed loop takes --concurrency")


def _sides(models: Sequence[str], given: Given) -> tuple[Side, ...]:
    columns = {
        name: for_each_model(name, as_list(given[name]), len(models))
        for name in ("endpoint", "gpu", *(setting.name for setting in SETTINGS))
        if name in given
    }
    sides = []
    for index, model in enumerate(models):
        own = {name: values[index] for name, values in columns.items()}
        endpoint, access = None, EndpointAccess()
        if (typed := own.pop("endpoint", None)) is not None:
            endpoint = parse_address(typed).url
            access = EndpointAccess(typed_http=is_typed_as_http(typed))
        gpu = own.pop("gpu", None)
        if gpu and not endpoint:
            gpu, own = _card_and_count(gpu, own)
        settings = EngineSettings(
            **own,
            trust_remote_code="trust_remote_code" in given,
            engine_args=engine_args_from(given),
        )
        sides.append(
            Side(model=model, settings=settings, endpoint=endpoint, access=access, gpu=gpu)
        )
    for_all = len(given.get("thinking_tokens", ())) == 1
    chosen = thinking.for_each(models, [side.settings for side in sides], for_all)
    return tuple(replace(side, settings=own) for side, own in zip(sides, chosen, strict=True))


def _card_and_count(gpu: str, settings: Given) -> tuple[str, Given]:
    """Several cards are one server across them."""
    cards = hardware.read(gpu)
    if cards.count == 1:
        return cards.card_name, settings
    if settings.get(GPUS.name, cards.count) != cards.count:
        raise InputError(f"{cards.name} contradicts {GPUS.flag}. Give the number of cards once.")
    return cards.card_name, settings | {GPUS.name: cards.count}


def build_workload(name: str, changes: dict[str, Any]) -> tuple[Workload, Upload]:
    """`changes` holds the fields that options set. For a trace, the two lengths are caps."""
    known = catalogue.workloads()
    if name not in known and not os.path.exists(name):
        raise InputError(f"{name[:100]!r} is neither a file nor one of: {', '.join(known)}.")
    path = Path(name)
    upload = Upload() if name in known else read_whole(path.name, read_file(path))
    if changes.get("arrival") == "trace" and not upload.trace:
        raise InputError("--arrival trace needs a trace: give its file as --workload.")
    if name in known:
        if changes.get("as_written"):
            raise InputError("--as-written needs your own requests: give their file as --workload.")
        base = known[name]
        if "shared_prefix_tokens" not in changes:
            base = base.with_lengths(changes.get("input_tokens"), None)
        return base.changed(**changes), upload
    given = [option for option, field in WORKLOAD_FIELDS.items() if field in changes]
    fixed = ["length_spread", "shared_prefix"] + (["input_tokens"] if upload.prompts else [])
    refuse(given, fixed, f"with {path.name}, whose requests are sent as they are")
    others = dict(changes)
    lengths = [others.pop(field, None) for field in ("input_tokens", "output_tokens")]
    base = replace(known["api"], sla=known["rag"].sla, **others)
    workload, upload = with_upload(path.name, upload, base, *lengths)
    return replace(workload, arrival=changes.get("arrival", workload.arrival)), upload


def single_step(
    upload: Upload, rate: float | None, concurrency: int | None, requests: int | None, ramp_s: float
) -> StepPlan | None:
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
