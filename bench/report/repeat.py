"""The command that repeats a run."""

import math
import shlex
from collections.abc import Sequence
from typing import cast

from bench import catalogue
from bench.access import EndpointAccess
from bench.assumptions import Assumptions
from bench.formats import aliases, list_prices
from bench.order import DEFAULT_BUDGET_S, DEFAULT_TIMEOUT_S, MAX_BUDGET_S, name_to_measure
from bench.run import Run
from bench.setups import SETTINGS
from bench.stats.percentiles import requests_needed
from bench.task import Task
from bench.workload import Workload

Options = dict[str, object]
"""None leaves an option out, True is a flag, and a list or a tuple repeats the option.

A tuple's values are joined to it with =, since they may start with a dash.
"""
PROVIDER_URL = "PROVIDER_URL"
API_OVER_PEAK, API_REQUESTS = 1.5, 300
"""So that the low end of the rate that was carried still lies over the peak."""


def repeat_command(run: Run, task: Task | None = None, model: str | None = None) -> str:
    """Returns the command that measures a run again, or the nearest thing on your own GPU.

    `task` is the one that was scored with it, and `model` replaces the run's name for the model.
    """
    models = [model or name_to_measure(run)]
    if task is None:
        return command_for(models, run)
    options = task_options(task, task.name, None)
    if run.workload.name != task.name:
        own = _requests(run.workload.with_thinking(0)) | _arrivals(run)
        options |= {name: value for name, value in own.items() if value is not None}
        if task.count == task.size:  # the seed then picks no items, so the run's own can stay
            del options["seed"]
    return command_for(models, run, options)


def command_for(models: Sequence[str], run: Run, on_task: Options | None = None) -> str:
    """Measures these models as that run was. `on_task` names the task that is its workload."""
    requests = _arrivals(run)
    if not on_task:
        requests = _requests(run.workload.with_thinking(0)) | requests
    elif run.workload.arrival == "poisson":
        requests = {}
    options = _server(run) | requests | _load(run)
    options |= {"seed": run.seed, "timeout": _unless(run.timeout_s, DEFAULT_TIMEOUT_S)}
    return _command(["sizeup", "measure", *models], _with_access(options, run, on_task or {}))


def evaluate_command(run: Run, on_task: Options) -> str:
    """Scores that run's model, at its endpoint or with the settings that decide its answers."""
    setup, model, endpoint = run.setup, name_to_measure(run), run.setup.endpoint
    if list_prices.is_api(run.id):
        model, endpoint = run.model.partition("/")[2], PROVIDER_URL
    server: Options = {
        "endpoint": endpoint,
        "api-key-env": run.api_key_env,
        "precision": None if endpoint else setup.settings.precision,
        "thinking": setup.settings.thinking,
        "kv-cache-dtype": setup.settings.kv_cache_dtype,
        "reasoning-parser": setup.settings.reasoning_parser,
        "engine-arg": setup.settings.engine_args,
    }
    return _command(["sizeup", "evaluate", model], _with_access(server, run, on_task))


def timing_command(
    api: Run, workload: Workload, given: Assumptions, on_task: Options | None
) -> str:
    """One step, since a search would buy as many requests as the provider can answer."""
    rate = float(f"{API_OVER_PEAK * (given.peak or 1):.2g}")
    enough = (5 * requests_needed(limit.percentile) for limit in given.sla.limits)
    load: Options = {
        "rate": rate,
        "requests": max(API_REQUESTS, math.ceil(60 * rate), *enough),
        "sla": given.sla if given.sla.limits else None,
    }
    options = {"endpoint": PROVIDER_URL} | (on_task or _requests(workload.with_thinking(0))) | load
    return _command(["sizeup", "measure", api.model.partition("/")[2]], options)


def task_options(task: Task, named: str, usual: Task | None) -> Options:
    """Those that give the very task. `usual` is what `--task NAMED` alone gives, if known."""
    scoring, judge = task.scoring, task.scoring.judge
    return {
        "task": named,
        "input-column": task.input_column,
        "expected-column": task.expected_column,
        "scorer": _unless(scoring.scorer, usual and usual.scoring.scorer),
        "instruction": _unless(task.instruction, usual and usual.instruction),
        "max-tokens": task.max_tokens if task.max_tokens_given else None,
        "extra-body": task.extra_body or None,
        "limit": task.limit,
        "seed": task.seed or None,
        "schema": _unless(scoring.schema, usual.scoring.schema if usual else ""),
        "rubric": scoring.rubric or None,
        "judge": judge and judge.model,
        "judge-endpoint": judge and judge.endpoint,
        "judge-api-key-env": judge and judge.api_key_env,
        **(_access_options(judge.access, judge.endpoint) if judge else {}),
    }


def _access_options(access: EndpointAccess, only_for: str | None) -> Options:
    """Gives --header and --ca-file. `only_for` is the URL to tie each header to, if any."""
    scope = f"@{only_for}" if only_for else ""
    headers = [f"{header.name}={header.variable}{scope}" for header in access.headers]
    return {"header": headers, "ca-file": access.ca_file}


def _with_access(options: Options, run: Run, on_task: Options) -> Options:
    """Joins a run's options and a task's, keeping the headers of both the run and the judge."""
    endpoint = run.setup.endpoint
    if not endpoint:
        return options | on_task
    own = _access_options(run.access, endpoint if on_task.get("judge-endpoint") else None)
    headers = cast(list[str], own["header"]) + cast(list[str], on_task.get("header", []))
    both = {
        "header": list(dict.fromkeys(headers)),
        "ca-file": own["ca-file"] or on_task.get("ca-file"),
    }
    return options | on_task | both


def _command(words: list[str], options: Options) -> str:
    for name, value in options.items():
        if value is True:
            words.append(f"--{name}")
        elif isinstance(value, list):
            for one in value:
                words += [f"--{name}", one]
        elif isinstance(value, tuple):
            words += [f"--{name}={one}" for one in value]
        elif value is not None:
            words += [f"--{name}", _text(value)]
    if why_not := aliases.why_unreachable(*words):
        return f"# {' '.join(why_not.split())}"  # a comment, so that pasting it runs nothing
    return shlex.join(words)


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _unless(value: object, default: object) -> object:
    return None if value == default else value


def _server(run: Run) -> Options:
    setup, settings = run.setup, run.setup.settings
    endpoint = {"endpoint": setup.endpoint, "api-key-env": run.api_key_env, "gpu": setup.gpu}
    return {
        **(endpoint if setup.endpoint else {"gpu": setup.gpu} if setup.host else {}),
        **{x.flag[2:]: _unless(x.value(settings), x.default) for x in SETTINGS},
        "trust-remote-code": _unless(settings.trust_remote_code, False),
        "engine-arg": settings.engine_args,
    }


def _named(workload: Workload) -> Workload:
    """What `--workload` alone would give."""
    known = catalogue.workloads()
    return known["api"] if workload.upload else known.get(workload.name, known["api"])


def _requests(workload: Workload) -> Options:
    manner: Options = {
        "natural-stop": _unless(not (workload.force_length or workload.as_written), False),
        "as-written": _unless(workload.as_written, False),
        "extra-body": _unless(workload.extra_body, ""),
    }
    if workload.upload:
        return {
            "workload": workload.name,
            "input-tokens": workload.given_input_tokens,
            "output-tokens": workload.given_output_tokens,
            **manner,
        }
    base = _named(workload)
    options: Options = {
        "workload": base.name,
        "input-tokens": _unless(workload.input_tokens, base.input_tokens),
        "output-tokens": _unless(workload.output_tokens, base.output_tokens),
    }
    if not workload.second_hand:  # of which only the lengths are known
        usual_prefix = base.with_lengths(workload.input_tokens, None).shared_prefix_tokens
        options["length-spread"] = _unless(workload.length_spread, base.length_spread)
        options["shared-prefix"] = _unless(workload.shared_prefix_tokens, usual_prefix)
    return options | manner


def _arrivals(run: Run) -> Options:
    workload, load = run.workload, _load(run)
    closed = workload.arrival == "closed"
    overruled = load.get("rate") if closed else load.get("concurrency")
    if workload.second_hand or workload.arrival == "trace" or overruled:
        return {}
    base = _named(workload)
    # A file may be a trace, whose own arrivals any other kind has to replace.
    usual = None if workload.upload else base.arrival
    options: Options = {"arrival": _unless(workload.arrival, usual)}
    if workload.arrival == "bursty":
        options["burstiness"] = _unless(workload.burstiness, base.burstiness)
    return options


def _load(run: Run) -> Options:
    if run.searched_sla:
        budget_s = run.budget_s and min(run.budget_s, MAX_BUDGET_S)
        return {"sla": run.searched_sla, "budget": _unless(budget_s, DEFAULT_BUDGET_S)}
    if run.seed is None or not run.steps:
        return {}
    step = run.steps[-1]
    return {
        "rate": step.rate,
        "concurrency": step.concurrency,
        "requests": len(step.records) if step.records else None,
        "ramp": _unless(run.workload.ramp_s, 0) if step.concurrency else None,
        "sla": run.step_sla,
    }
