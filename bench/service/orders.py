"""From the options of `sizeup measure` to an order."""

import math
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench import catalogue
from bench.body import checked_extra
from bench.errors import InputError, check_range
from bench.formats.text import read_file
from bench.formats.uploads import read_whole
from bench.jobs.orders import order_to_extend, own_sla, side_of, with_key_variables
from bench.measure.address import parse_address
from bench.order import DEFAULT_BUDGET_S, QUICK_BUDGET_S, Order, Side
from bench.pacing import MAX_RATE, StepPlan, recorded_rate
from bench.service.library import Library
from bench.service.options import Given, for_each_model, refuse
from bench.setups import SETTINGS, EngineSettings
from bench.sla import parse_sla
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
WITH_EXTEND = ("extend", "sla", "budget", "quick", "timeout", "api_key_env", "trust_remote_code")
"""Any other option would change what is measured."""


def order_from(library: Library, models: Sequence[str], given: Given) -> tuple[Order, Upload]:
    if bool(models) == ("extend" in given):
        raise InputError("Name the models to measure, or else a run to --extend.")
    if "budget" in given:
        refuse(given, ["quick"], "with --budget, as both set the time")
    budget_s = given.get("budget", QUICK_BUDGET_S if "quick" in given else DEFAULT_BUDGET_S)
    order, upload = _fresh(models, given, budget_s) if models else _longer(library, given, budget_s)
    if all(side.endpoint for side in order.sides):
        # Its other settings are recorded as what it runs with.
        refuse(given, ["trust_remote_code"], "with an endpoint, whose engine Sizeup does not start")
    else:
        refuse(given, ["gpu", "api_key_env"], "without an endpoint")
    if names := given.get("api_key_env"):
        order = with_key_variables(order, for_each_model("api_key_env", names, len(order.sides)))
    return replace(order, timeout_s=given.get("timeout", order.timeout_s)), upload


def _longer(library: Library, given: Given, budget_s: float) -> tuple[Order, Upload]:
    others = [name for name in given if name not in WITH_EXTEND]
    refuse(given, others, "with --extend, which goes on with the run's own set-up and workload")
    run = library.load(given["extend"])
    sla = parse_sla(given["sla"]) if "sla" in given else own_sla(run)
    order = order_to_extend(run, sla, budget_s)
    if "trust_remote_code" in given:
        (side,) = order.sides
        if not (side.endpoint or run.setup.settings.trust_remote_code):
            refuse(given, ["trust_remote_code"], f"to extend {run.id}, which ran without it")
        trusting = replace(side, settings=replace(side.settings, trust_remote_code=True))
        order = replace(order, sides=(trusting,))
    return order, Upload()


def _fresh(models: Sequence[str], given: Given, budget_s: float) -> tuple[Order, Upload]:
    changes = {field: given[name] for name, field in WORKLOAD_FIELDS.items() if name in given}
    changes["force_length"] = "natural_stop" not in given
    changes["as_written"] = "as_written" in given
    changes["extra_body"] = checked_extra(given.get("extra_body", ""))
    workload, upload = build_workload(given.get("workload", "api"), changes)
    rate, concurrency, requests = map(given.get, ("rate", "concurrency", "requests"))
    step = single_step(upload, rate, concurrency, requests, given.get("ramp", 0.0))
    _check_load(given, workload, step)
    order = Order(
        sides=_sides(models, given),
        workload=workload,
        seed=given.get("seed", secrets.randbelow(2**31)),
        sla=parse_sla(given.get("sla", workload.sla)),
        budget_s=budget_s,
        step=step,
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
        name: for_each_model(name, given[name], len(models))
        for name in ("endpoint", "gpu", *(setting.name for setting in SETTINGS))
        if name in given
    }
    sides = []
    for index, model in enumerate(models):
        own = {name: values[index] for name, values in columns.items()}
        endpoint = parse_address(own.pop("endpoint")).url if "endpoint" in own else None
        gpu = own.pop("gpu", None)
        settings = EngineSettings(**own, trust_remote_code="trust_remote_code" in given)
        sides.append(Side(model=model, settings=settings, endpoint=endpoint, gpu=gpu))
    return tuple(sides)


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
