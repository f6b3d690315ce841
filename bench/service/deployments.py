"""Answers a `DeployRequest`, and writes the `sizeup deploy` command that ends a verdict."""

import os
import shlex
import time
from typing import Any, NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.compare.assess import assess_server
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.compare.plausibility import is_outside_estimate
from bench.compare.request import CompareRequest
from bench.compare.servers import servers_for
from bench.compare.users import pace_at_capacity, traffic_text, with_pace
from bench.core import catalogue, hardware, thinking
from bench.core.assumptions import Assumptions
from bench.core.candidate import CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.errors import EngineError, InputError
from bench.core.evaluation import Evaluation
from bench.core.evidence import Evidence, HostedApi, WithRun
from bench.core.job_order import name_to_measure
from bench.core.note import Note
from bench.core.option_groups import THE_TASK, AssumptionOptions
from bench.core.run import Run
from bench.core.setups import CONTEXT, EngineOptions
from bench.core.sla import parse_sla
from bench.core.task import Task
from bench.core.workload import Workload
from bench.deploy import clients, context_length, notes, plan, recorded_command
from bench.deploy.deployment import Deployment, deployment
from bench.deploy.plan import DeployOptions, ScoredRequest
from bench.deploy.request import DeployRequest
from bench.evaluate.task_requests import TaskRequests
from bench.formats import aliases, checkpoints
from bench.formats.checkpoints import Checkpoint
from bench.measure.engine_command import serve_arguments
from bench.memory.fit import GpuMemory
from bench.memory.needs import needed_on
from bench.memory.subject import ASKED_AGAIN_AFTER_S, SizedModel, can_be_sized, subject_named
from bench.service import evaluation_lookup, run_tasks
from bench.service.assumptions import assumptions_from
from bench.service.comparisons import Comparison
from bench.service.estimates import estimates_beside, second_opinions
from bench.service.library import Library
from bench.service.named_candidates import candidates_named, changed_workload
from bench.service.traffic import fleets_of, with_the_workloads_traffic
from bench.stats.capacity import capacity
from bench.stats.users import at_pace


def deploy(library: Library, request: DeployRequest) -> Deployment:
    """Finds the run that a request names, counts its servers, and writes the file."""
    sla = None if request.sla is None else parse_sla(request.sla)
    settings = replace(request.engine, max_model_len=()).for_one_model()
    spec = CandidateSpec(model=request.run, gpu=request.gpu, settings=settings)
    workload = changed_workload(library, request.workload, request.changes)
    found = candidates_named(library, [spec], workload, sla)
    run, sla = run_to_serve(found.evidence[0]), sla or found.default_sla
    budget = replace(assumptions_from(request.traffic), sla=sla)
    if request.workload and request.servers is None:
        budget = with_the_workloads_traffic(library, budget, found.workload, AssumptionOptions())
    budget = with_pace(budget, [run.workload], [pace_at_capacity(run, sla)])
    estimate = estimates_beside(library, [run], budget).get(run.id)
    fleet = fleets_of(library, [run], sla)[run.id] if budget.peak else None
    server = assess_server(found.candidates[0], "a", run.model, budget, estimate, fleet)
    carried = server.capacity
    wishes = DeployOptions(
        format=request.format,
        servers=_servers(run, server, request, budget),
        max_model_len=next(iter(request.engine.max_model_len), None),
        host=request.host,
        port=request.port,
        sla=sla,
        utilisation=budget.utilisation,
        trust_remote_code=request.trust_remote_code,
        counted_from=at_pace(carried, 1 / server.capacity_scale) if budget.peak else None,
    )
    deployed = deploy_run(library, with_its_file(run, found.workload), wishes, request.evaluation)
    if request.evaluation is not None and deployed.evaluation is None:
        raise InputError(
            f"The requests of {request.evaluation} are not in this store. Leave --evaluation out."
        )
    if budget.peak is None:
        return deployed
    counted = notes.HowServersWereCounted(
        peak=traffic_text(budget.peak, budget, digits=6),
        sla=sla,
        capacity=traffic_text(carried.for_budget or 0, budget),
        routing=fleet.routing if fleet and server.has_simulated_fleet else None,
        is_by_a_traces_peak=server.is_by_a_traces_peak,
        utilisation=budget.utilisation,
        spares=budget.spares,
    )
    return replace(deployed, notes=[counted.text(), *deployed.notes])


def with_its_file(run: Run, workload: Workload) -> Run:
    """Gives an estimate the trace or sessions that it stands in for, so that a check sends them."""
    is_replayed = workload.upload and not workload.has_own_prompts
    if not (run.prediction and is_replayed and run.workload.label == workload.label):
        return run
    return replace(run, workload=workload.with_thinking(run.workload.thinking_tokens))


def deploy_run(
    library: Library, run: Run, wishes: DeployOptions, evaluation_id: str | None = None
) -> Deployment:
    """Writes the file that serves a run. `evaluation_id` picks the request that goes with it."""
    if cause := why_not(run):
        raise InputError(cause)
    command, doubts = run.setup.command, _second_opinion(library, run, wishes)
    if not command:
        run, command = _as_sizeup_would_start_it(library, run)
    task = run_tasks.task_of(library, run)
    if task is None and run_tasks.has_lost_task(library, run):
        run = _with_generated_requests(run)
    planned = plan.plan(run, command, wishes)._replace(
        task=task, scored=_scored(library, run, task, evaluation_id), cuda_home=_cuda_home(run)
    )
    benchmarked = run.setup.settings.max_model_len
    if wishes.max_model_len is None:
        context = context_length.largest_context(planned, _subject(planned))
        if not planned.picks_context:  # an old vLLM must be told a length that is sure to start
            context = benchmarked or run.workload.context_needed()
        planned = planned._replace(context=context)
    elif not (run.setup.command and wishes.max_model_len <= (benchmarked or 0)):
        doubts += context_length.check_context(planned, wishes.max_model_len, _subject(planned))
    return deployment(planned, doubts)


def _scored(
    library: Library, run: Run, task: Task | None, evaluation_id: str | None
) -> ScoredRequest | None:
    """Finds the evaluation named, or else the newest of the run's task, or else of any task."""
    evaluations = [
        evaluation
        for evaluation in library.evaluations().values()
        if evaluation_lookup.score_applies_to(evaluation, run.model, thinking.setup_of(run))
        and _is_wanted(evaluation, task, evaluation_id)
    ]
    if evaluation_id and not evaluations:
        raise InputError(
            f"{evaluation_id[:100]!r} is not an evaluation of {run.model} with these settings. "
            "`sizeup runs --evaluations` lists them."
        )
    for evaluation in evaluations:
        if evaluation.source == "measured" and (items := library.items(evaluation.task.digest)):
            requests = TaskRequests(evaluation.task, items, evaluation.model, evaluation.setup)
            return ScoredRequest(evaluation, requests.body(clients.shared_part(requests.items)))
    return None


def _is_wanted(evaluation: Evaluation, task: Task | None, evaluation_id: str | None) -> bool:
    if evaluation_id:
        return evaluation.id == evaluation_id
    if task:
        return evaluation.task.key == task.key
    return evaluation.state == "finished" and not evaluation.task.is_smoke_test


def _with_generated_requests(run: Run) -> Run:
    """Lets the check send requests of the same mean lengths, where the real ones are not here."""
    answers = [step.output_tokens for step in run.steps if step.output_tokens]
    output_tokens = max(1, round(answers[-1])) if answers else None
    workload = catalogue.workloads()["api"].with_lengths(run.workload.input_tokens, output_tokens)
    settings = run.setup.settings
    if (costed := thinking.default_for_deployment(run)) is not None:
        settings = replace(settings, thinking="on" if costed else "off")
    return replace(run, workload=workload, setup=replace(run.setup, settings=settings))


def _cuda_home(run: Run) -> str | None:
    """Returns the toolkit that the run used. Without a record of it, this shell's stands in."""
    if plan.on_cpu(run.setup):
        return None
    folder = run.setup.cuda_home or os.environ.get("CUDA_HOME")
    return folder if folder and folder.isprintable() else None


def _second_opinion(library: Library, run: Run, wishes: DeployOptions) -> list[Note]:
    """Warns if the number of servers rests on a claim that Sizeup's own estimate disputes."""
    if not wishes.servers or run.source != "reported":
        return []
    estimate, claimed = second_opinions(library, [run]).get(run.id), capacity(run, wishes.sla).value
    if estimate is None:
        return []
    estimated = capacity(estimate, wishes.sla)
    if not is_outside_estimate(claimed, estimated):
        return []
    return [notes.ServersFromADisputedClaim(claimed, estimated)]


def run_to_serve(evidence: Evidence) -> Run:
    """Returns the run behind a candidate, or raises an InputError if it cannot be deployed."""
    if isinstance(evidence, HostedApi):
        raise InputError(f"{evidence.model} is a hosted API, so there is no server to start.")
    if not isinstance(evidence, WithRun):
        cards = hardware.name_of(evidence.setup)
        raise InputError(f"{evidence.model} does not fit in the memory of {cards}.")
    if cause := why_not(evidence.run):
        raise InputError(cause)
    return evidence.run


def why_not(run: Run) -> str | None:
    """Says why a run cannot be deployed, or returns None if it can."""
    name = name_to_measure(run)
    if run.setup.endpoint:
        return (
            f"{run.model} was measured at an endpoint, so how its server was started is unknown. "
            "Let `sizeup measure` start the model, and deploy that run."
        )
    if hidden := aliases.why_not_startable(run):
        return hidden
    if not run.setup.command and (name.lower().endswith(".json") or not can_be_sized(name)):
        return f"The checkpoint of {run.model} is unknown. Measure it by its Hugging Face id."
    return None


def may_load_code(run: Run) -> bool:
    """Says whether the run has flags or variables that can load code, and so need trust."""
    setup = run.setup
    command = setup.command
    if not command:  # Sizeup did not start it, so only its settings are known
        trust = ("--trust-remote-code",) if setup.settings.trust_remote_code else ()
        command = ("vllm", "serve", "model", *trust, *setup.settings.engine_args)
    return bool(recorded_command.read(command, setup.environment or ()).risky)


class DeployCommand(NamedTuple):
    subject: str
    """What a sentence calls the candidate that it serves: "it", or its name."""
    text: str


def command_for_the_best(comparison: Comparison) -> DeployCommand | None:
    """Returns the `sizeup deploy` command for a comparison's best server, if it has one."""
    place = _place_of_the_best(comparison.decision)
    if place is None:
        return None
    best, run = comparison.decision.assessments[place], comparison.candidates[place].run
    if run is None or run.observation or best.open_questions or why_not(run):
        return None
    request = DeployRequest(run=run.id)
    if not comparison.library.has_run(run.id):
        request = _request_for_an_estimate(run, comparison.request)
    sla = comparison.question.assumptions.sla
    sla_text = None if sla == default_sla([run]) else str(sla)
    request = replace(request, sla=sla_text, servers=best.bill.servers)
    if plan.on_cpu(run.setup) and (best.bill.servers or 1) > 1:  # each needs a machine of its own
        request = replace(request, format="kubernetes")
    score = comparison.question.candidates[place].score
    if score and _scored(comparison.library, run, None, score.evaluation):
        request = replace(request, evaluation=score.evaluation)
    subject = "it" if place == comparison.decision.ruling.winner else best.name
    # What the user asked of the comparison reads first, and then what it found.
    last = {"sla", "servers", "evaluation"}
    if not comparison.request.engine.precision:
        last.add("precision")
    return DeployCommand(subject, shlex.join(["sizeup", "deploy", *request.as_arguments(last)]))


def _place_of_the_best(decision: Decision) -> int | None:
    """Returns the winner's place, or that of a leader that is clear of all but hosted APIs."""
    ruling = decision.ruling
    servers = [place for place in ruling.tied if not decision.assessments[place].is_billed_by_token]
    return servers[0] if servers == [ruling.order[0]] else ruling.winner


def _request_for_an_estimate(run: Run, compared: CompareRequest) -> DeployRequest:
    """An estimate is not stored, so this names all that `deploy` needs to make it again."""
    workload = compared.workload or run.workload.name
    names = {"precision", *compared.engine.chosen()} - {CONTEXT.name}
    settings = {name: getattr(run.setup.settings, name) for name in names}
    model = catalogue.find_model(run.model)
    return DeployRequest(
        run=model.key if model else run.model,
        gpu=hardware.name_of(run.setup),
        workload=None if workload == THE_TASK else workload,
        changes=compared.changes,
        engine=EngineOptions.from_values(**settings),
    )


def _servers(
    run: Run, server: Assessment, request: DeployRequest, budget: Assumptions
) -> int | None:
    """Returns the number of servers: as given, or else counted from the peak."""
    if budget.peak is None:
        idle = ["peak_rps", "spares"]
        if request.format != "alerts":  # whose capacity alert has a use for it
            idle.append("utilisation")
        traffic = "--users or --peak-rps" if budget.counts_users else "a --peak-rps above 0"
        request.refuse(idle, f"without {traffic}")
        return request.servers
    traffic = "--users" if budget.counts_users else "--peak-rps"
    request.refuse(["servers"], f"with {traffic}, which settles the number")
    carried, fleet = server.capacity, server.fleet
    if carried.is_only_an_upper_bound and carried.at_best:
        least = wording.count(servers_for(budget.peak, carried.at_best, budget, fleet), "server")
        raise InputError(
            f"{run.model} needs at least {least}, but its test cannot say how many more. "
            f"{carried.note} Give --servers, or measure its capacity with `sizeup measure`."
        )
    if carried.for_budget is None:
        raise InputError(
            f"No load is known at which {run.model} meets {budget.sla.describe()}, so servers "
            f"cannot be counted. {carried.note} Give --servers, or another --sla."
        )
    return servers_for(budget.peak, carried.for_budget, budget, fleet)


def _subject(planned: plan.DeployPlan) -> SizedModel | None:
    try:
        return subject_named(planned.recorded.checkpoint, planned.run.setup.settings.precision)
    except InputError:  # its files are out of reach, and the check says what it could not tell
        return None


def _as_sizeup_would_start_it(library: Library, run: Run) -> tuple[Run, tuple[str, ...]]:
    """Returns the run with the settings that a measurement would fill in, and its command."""
    setup, cards = run.setup, hardware.of(run.setup)
    name, precision = catalogue.choose_checkpoint(name_to_measure(run), setup.settings.precision)
    period = time.monotonic() // ASKED_AGAIN_AFTER_S
    checkpoint = library.remember(("checkpoint", name, period), lambda: _checkpoint(name))
    checkpoint = Checkpoint(
        checkpoint.name, setup.revision or checkpoint.revision, checkpoint.config, None
    )
    settings = replace(setup.settings, precision=precision)
    settings = replace(settings, tensor_parallel_size=cards.count) if cards else settings
    settings = needed_on(name, settings, GpuMemory.of(cards.gpu) if cards and cards.gpu else None)
    arguments = serve_arguments(checkpoint, settings, plan.on_cpu(setup), plan.version_for(setup))
    if not (checkpoint.revision or checkpoint.is_folder):
        at = arguments.index("--revision")
        del arguments[at : at + 2]
    return replace(run, setup=replace(setup, settings=settings)), ("vllm", *arguments)


def _checkpoint(name: str) -> Checkpoint:
    """Finds a model's files. Without the hub, the catalogue gives its flags, but no revision."""
    try:
        return checkpoints.find(name)
    except EngineError as error:
        if (model := catalogue.find_model(name)) is None:
            raise InputError(str(error)) from error
    config: dict[str, Any] = {"model_type": (model.architecture or "").partition("For")[0].lower()}
    if name != model.checkpoints.get("16-bit"):
        config["quantization_config"] = {}
    return Checkpoint(name, "", config, None)
