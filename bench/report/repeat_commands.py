"""Writes the `measure` and `evaluate` commands that Sizeup prints for users to run.

Each function builds the request that would repeat a run, leaving out what is the default, and
`command_line` turns that request into words.
"""

import math
import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from bench.core import catalogue, thinking
from bench.core.assumptions import Assumptions
from bench.core.candidate import CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.endpoint_access import EndpointAccess
from bench.core.evidence import Evidence, HostedApi, WithRun
from bench.core.job_order import MAX_BUDGET_S, name_to_measure
from bench.core.option_groups import (
    AccessOptions,
    EndpointOptions,
    LaunchOptions,
    TaskOptions,
    WorkloadOptions,
)
from bench.core.run import Run
from bench.core.setups import EngineOptions
from bench.core.sla import Sla
from bench.core.task import Task
from bench.core.time_limits import DEFAULT_TIMEOUT_S, default_budget_s
from bench.core.workload import MAX_CLIENTS, Workload
from bench.evaluate.request import EvaluateRequest
from bench.formats import aliases
from bench.measure.request import MeasureRequest
from bench.measure.user_search import step_to_repeat
from bench.stats.percentiles import requests_needed

Value = TypeVar("Value")
PROVIDER_URL = "PROVIDER_URL"
API_OVER_PEAK, API_REQUESTS = 1.5, 300
"""An API is timed at this multiple of the peak, so that even the low end of its result is over it.
At least so many requests are sent.
"""
RETIRED = (
    "# No command starts this workload afresh. It sent conversations without pauses, and Sizeup's "
    "conversations now have them."
)


class TaskArguments(NamedTuple):
    """What a command needs in order to ask one variant of a task."""

    options: TaskOptions
    judge_access: AccessOptions = AccessOptions()


def repeat_command(run: Run, task: Task | None = None, model: str | None = None) -> str:
    """Returns the command that measures a run again, or the nearest thing on your own GPU.

    `task` is the one that was scored with it, and `model` replaces the run's name for the model.
    """
    models = [model or name_to_measure(run)]
    if task is None or _is_retired(run.workload):
        return command_for(models, run)
    on_task = task_arguments(task, task.name, None)
    request = _measure_request(models, run, on_task)
    if run.workload.name == task.name:
        return command_line("measure", request)
    after_the_task = WorkloadOptions.declared().keys() - request.workload.chosen().keys()
    request = replace(request, workload=_workload_with_arrivals(run.workload, request))
    if task.count == task.size:  # the seed then picks no items, so the run's own can stay
        request = replace(request, seed=run.seed, task=replace(request.task, seed=run.seed))
    return command_line("measure", request, last=after_the_task)


def command_for(models: Sequence[str], run: Run, on_task: TaskArguments | None = None) -> str:
    """Returns the command that measures these models as that run was measured.

    `on_task` names the task that is its workload.
    """
    if _is_retired(run.workload):
        return RETIRED
    return command_line("measure", _measure_request(models, run, on_task))


def measure_command(
    specs: Sequence[CandidateSpec],
    workload: Workload,
    sla: Sla,
    on_task: TaskArguments | None = None,
) -> str:
    """Returns the command that searches for these models' capacities. They share their settings."""
    if _is_retired(workload):
        return RETIRED
    models, spec = [spec.model for spec in specs], specs[0]
    load = MeasureRequest(sla=None if sla == default_sla([], workload) else str(sla))
    if not spec.endpoint:  # it is measured on whichever card the machine has
        spec = replace(spec, gpu=None)
    return command_line("measure", _request(models, spec, workload, load, on_task))


def evaluate_command(evidence: Evidence, on_task: TaskArguments) -> str:
    """Returns the command that scores a candidate's model.

    It asks its endpoint, or starts the model with the settings that decide its answers.
    """
    if isinstance(evidence, WithRun):
        spec = _spec_of(evidence.run)
    elif isinstance(evidence, HostedApi):
        spec = CandidateSpec(model=evidence.model.partition("/")[2], endpoint=PROVIDER_URL)
    else:
        spec = CandidateSpec(model=evidence.model, settings=evidence.setup.settings)
    settings, endpoint = spec.settings, spec.endpoint
    request = EvaluateRequest(
        models=(spec.model,),
        endpoints=EndpointOptions.from_values(endpoint=endpoint, api_key_env=spec.api_key_env),
        engine=EngineOptions.from_values(
            precision=None if endpoint else settings.precision,
            thinking=settings.thinking or _on_if_it_has_tokens(spec),
            kv_cache_dtype=settings.kv_cache_dtype,
            reasoning_parser=settings.reasoning_parser,
        ),
        launch=LaunchOptions(engine_args=settings.engine_args),
        task=on_task.options,
        access=_access_of(spec, on_task),
    )
    return command_line("evaluate", request)


def _on_if_it_has_tokens(spec: CandidateSpec) -> str | None:
    """Thinking tokens turn thinking on, and an evaluation must say so in their place."""
    return "on" if spec.settings.thinking_tokens and thinking.is_switchable(spec.model) else None


def timing_command(
    api: HostedApi, workload: Workload, assumptions: Assumptions, on_task: TaskArguments | None
) -> str:
    """Returns the command that times a hosted API.

    It is one step, since a search would buy as many requests as the provider can answer.
    """
    if _is_retired(workload):
        return RETIRED
    rate, sla = float(f"{API_OVER_PEAK * (assumptions.peak or 1):.2g}"), assumptions.sla
    enough = (5 * requests_needed(limit.percentile) for limit in sla.limits)
    request = MeasureRequest(
        models=(api.model.partition("/")[2],),
        endpoints=EndpointOptions(urls=(PROVIDER_URL,)),
        rate=rate,
        requests=max(API_REQUESTS, math.ceil(60 * rate), *enough),
        sla=str(sla) if sla.limits else None,
    )
    if workload.has_sessions and not on_task:
        users = API_OVER_PEAK * (assumptions.peak or 1) * max(1, workload.think_time_s or 0)
        request = replace(request, rate=None, users=min(math.ceil(users), MAX_CLIENTS))
    if on_task:
        request = replace(request, task=on_task.options, access=on_task.judge_access)
    else:
        request = replace(request, workload=_workload_options(workload))
    return command_line("measure", request, last=("rate", "users", "requests", "sla"))


def task_arguments(task: Task, name: str, usual: Task | None) -> TaskArguments:
    """Returns the options that give exactly this task.

    `usual` is what `--task NAME` alone gives, if that is known.
    """
    scoring = task.scoring
    options = TaskOptions(
        name=name,
        input_column=task.input_column,
        expected_column=task.expected_column,
        scorer=_unless(scoring.scorer, usual.scoring.scorer if usual else None),
        instruction=_unless(task.instruction, usual.instruction if usual else None),
        structured_output=_structured_output(task, usual),
        max_tokens=task.max_tokens if task.max_tokens_given else None,
        extra_body=task.extra_body or None,
        limit=task.limit,
        seed=task.seed or None,
        schema=_unless(scoring.schema, usual.scoring.schema if usual else ""),
        rubric=scoring.rubric or None,
    )
    if not (judge := scoring.judge):
        return TaskArguments(options)
    options = replace(
        options,
        judge=judge.model,
        judge_endpoint=judge.endpoint,
        judge_api_key_env=judge.api_key_env,
    )
    return TaskArguments(options, _access_options(judge.access, judge.endpoint))


def _structured_output(task: Task, usual: Task | None) -> bool | None:
    """Returns the switch that asks as this task was asked, or None if that needs no switch."""
    is_structured = bool(task.response_schema)
    if usual is None:
        return is_structured if task.instruction or is_structured else None
    by_default = bool(usual.response_schema) and task.instruction == usual.instruction
    return None if is_structured == by_default else is_structured


def command_line(
    command: str, request: MeasureRequest | EvaluateRequest, last: Collection[str] = ()
) -> str:
    """Returns a request as a shell command, or a comment if it names a place that was hidden."""
    words = ["sizeup", command, *request.as_arguments(last)]
    if why_not := aliases.why_unreachable(*words):
        return f"# {' '.join(why_not.split())}"  # a comment, so that pasting it runs nothing
    return shlex.join(words)


def _spec_of(run: Run) -> CandidateSpec:
    """Returns what was measured. The GPU is named only where Sizeup would not find it itself."""
    setup = run.setup
    return CandidateSpec(
        model=name_to_measure(run),
        settings=thinking.settings_to_repeat(run),
        endpoint=setup.endpoint,
        api_key_env=run.api_key_env,
        access=run.access,
        gpu=setup.gpu if setup.endpoint or setup.host else None,
    )


def _measure_request(
    models: Sequence[str], run: Run, on_task: TaskArguments | None
) -> MeasureRequest:
    load = replace(_load_of(run), timeout=_unless(run.timeout_s, DEFAULT_TIMEOUT_S), seed=run.seed)
    return _request(models, _spec_of(run), run.workload, load, on_task)


def _request(
    models: Sequence[str],
    spec: CandidateSpec,
    workload: Workload,
    load: MeasureRequest,
    on_task: TaskArguments | None,
) -> MeasureRequest:
    """Adds the models, where they are served and their requests to a request with only a load."""
    settings = thinking.without_unused_tokens(spec.model, spec.settings, workload)
    request = replace(
        load,
        models=tuple(models),
        gpu=() if spec.gpu is None else (spec.gpu,),
        engine=EngineOptions.giving(settings),
        launch=LaunchOptions(
            trust_remote_code=settings.trust_remote_code, engine_args=settings.engine_args
        ),
        access=_access_of(spec, on_task),
    )
    if spec.endpoint:
        endpoints = EndpointOptions.from_values(
            endpoint=spec.endpoint, api_key_env=spec.api_key_env
        )
        request = replace(request, endpoints=endpoints)
    if on_task is None:
        return replace(request, workload=_workload_with_arrivals(workload, load))
    if workload.arrival != "poisson":
        request = replace(request, workload=_with_arrivals(WorkloadOptions(), workload, load))
    return replace(request, task=on_task.options, seed=on_task.options.seed)


def _load_of(run: Run) -> MeasureRequest:
    """Returns a request with only the run's search, or its last step."""
    if run.searched_sla:
        budget_s = min(run.budget_s, MAX_BUDGET_S) if run.budget_s else None
        usual_s = default_budget_s(run.workload.think_time_s)
        return MeasureRequest(sla=str(run.searched_sla), budget=_unless(budget_s, usual_s))
    if run.seed is None or not run.steps or (run.prediction and len(run.steps) > 1):
        return MeasureRequest()
    step, sla = run.steps[-1], str(run.step_sla) if run.step_sla else None
    if step.users:
        requests = step_to_repeat(run.workload, step).requests
        return MeasureRequest(users=step.users, requests=requests, sla=sla)
    return MeasureRequest(
        rate=step.rate,
        concurrency=step.concurrency,
        requests=len(step.records) if step.records else None,
        ramp=_unless(run.workload.ramp_s, 0) if step.concurrency else None,
        sla=sla,
    )


def _access_of(spec: CandidateSpec, on_task: TaskArguments | None) -> AccessOptions:
    """Joins the headers and CA file of the endpoint with those of the task's judge."""
    judge_access = on_task.judge_access if on_task else AccessOptions()
    if not spec.endpoint:
        return judge_access
    has_judge = on_task is not None and bool(on_task.options.judge_endpoint)
    endpoint_access = _access_options(spec.access, spec.endpoint if has_judge else None)
    return AccessOptions(
        headers=tuple(dict.fromkeys(endpoint_access.headers + judge_access.headers)),
        ca_file=endpoint_access.ca_file or judge_access.ca_file,
    )


def _access_options(access: EndpointAccess, only_for: str | None) -> AccessOptions:
    """Returns the options for this access. `only_for` is the URL to tie each header to, if any."""
    scope = f"@{only_for}" if only_for else ""
    headers = tuple(f"{header.name}={header.variable}{scope}" for header in access.headers)
    return AccessOptions(headers=headers, ca_file=access.ca_file)


def _workload_with_arrivals(workload: Workload, load: MeasureRequest) -> WorkloadOptions:
    return _with_arrivals(_workload_options(workload), workload, load)


def _workload_options(workload: Workload) -> WorkloadOptions:
    """Returns the options that give a workload's requests, but not how they arrive."""
    workload = workload.with_thinking(0)  # --thinking-tokens adds them again
    options = WorkloadOptions(
        natural_stop=not (workload.force_length or workload.as_written),
        as_written=workload.as_written if workload.has_own_prompts else None,
        extra_body=workload.extra_body or None,
        think_time=_unless(workload.think_time_s, _built_in_base(workload).think_time_s),
    )
    if workload.upload:
        return replace(
            options,
            name=workload.name,
            input_tokens=workload.given_input_tokens,
            output_tokens=workload.given_output_tokens,
            scale_to_context=workload.given_context_tokens,
        )
    base = _built_in_base(workload)
    options = replace(
        options,
        name=base.name,
        input_tokens=_unless(workload.input_tokens, base.input_tokens),
        output_tokens=_unless(workload.output_tokens, base.output_tokens),
    )
    if workload.second_hand:  # of which only the lengths are known
        return options
    usual_prefix = base.with_lengths(workload.input_tokens, None).shared_prefix_tokens
    return replace(
        options,
        length_spread=_unless(workload.length_spread, base.length_spread),
        shared_prefix=_unless(workload.shared_prefix_tokens, usual_prefix),
    )


def _with_arrivals(
    options: WorkloadOptions, workload: Workload, load: MeasureRequest
) -> WorkloadOptions:
    """Adds how the requests arrive, unless the load or the workload's file already says."""
    is_overruled = load.rate if workload.arrival == "closed" else load.concurrency
    if workload.arrival == "trace" and workload.keeps_history and not is_overruled:
        return replace(options, arrival="trace")  # a log of sessions is otherwise sent by users
    if workload.second_hand or workload.is_replayed or is_overruled:
        return options
    base = _built_in_base(workload)
    # A file may be a trace, whose own arrivals any other kind has to replace.
    usual = None if workload.upload else base.arrival
    options = replace(options, arrival=_unless(workload.arrival, usual))
    if workload.arrival == "bursty":
        return replace(options, burstiness=_unless(workload.burstiness, base.burstiness))
    return options


def _is_retired(workload: Workload) -> bool:
    """Tells whether it is an earlier release's conversation, whose name now means sessions."""
    return workload.keeps_history and not (workload.has_sessions or workload.upload)


def _built_in_base(workload: Workload) -> Workload:
    """Returns what `--workload` alone would give."""
    if workload.is_observed:
        return workload
    known = catalogue.workloads()
    return known["api"] if workload.upload else known.get(workload.name, known["api"])


def _unless(value: Value, default: object) -> Value | None:
    """Returns the value, or None if it is the default and so need not be written."""
    return None if value == default else value
