"""The files that serve a run, by the options of `sizeup deploy`."""

import os
import shlex
import time
from typing import NamedTuple

from msgspec.structs import replace

from bench import catalogue, hardware, thinking, wording
from bench.assumptions import Assumptions
from bench.decide.cost import servers_for
from bench.decide.second_opinion import disagree, in_words
from bench.deploy import clients, plan, recorded, room
from bench.deploy.deployment import Deployment, deployment
from bench.deploy.plan import Scored, Wishes
from bench.errors import EngineError, InputError
from bench.evaluate.requests import Requests
from bench.formats import aliases, checkpoints, list_prices
from bench.formats.checkpoints import Checkpoint
from bench.measure.engine_command import serve_arguments
from bench.memory.fit import GpuMemory
from bench.memory.named import ASKED_AGAIN_AFTER_S, can_be_sized, subject_named
from bench.memory.needs import needed_on
from bench.memory.subject import Subject
from bench.order import name_to_measure
from bench.prices import Book
from bench.run import Run
from bench.service import evaluating, repeating
from bench.service.comparing import THE_TASK, Comparison
from bench.service.library import Library
from bench.service.options import Given, flag, refuse
from bench.service.pricing import question_of
from bench.service.resolving import resolve
from bench.service.speaking import Wanted
from bench.setups import CONTEXT, SETTINGS, EngineSettings
from bench.sla import Sla, parse_sla
from bench.stats.capacity import capacity
from bench.task import Task

FINDS_A_MODEL = [setting.name for setting in SETTINGS if setting is not CONTEXT]
BUDGET = ("peak_rps", "utilisation", "spares")


def deploy(library: Library, name: str, given: Given) -> Deployment:
    """`name` is a run's id, a label or a model."""
    sla = parse_sla(given["sla"]) if "sla" in given else None
    settings = EngineSettings(**{x: given[x] for x in FINDS_A_MODEL if x in given})
    wanted = Wanted(name, given.get("gpu"), settings)
    run = resolve(library, [wanted], given.get("workload"), sla or Sla())[0].run
    _check_can_be_served(run)
    sla = sla or run.searched_sla or run.step_sla or parse_sla(run.workload.sla)
    budget = Assumptions(sla=sla, **{x: given[x] for x in BUDGET if x in given})
    own = {x: given[x] for x in Wishes.__struct_fields__ if x in given}
    own |= {"sla": sla, "servers": _servers(run, given, budget), "utilisation": budget.utilisation}
    found = deploy_run(library, run, Wishes(**own), given.get("evaluation"))
    if "evaluation" in given and found.evaluation is None:
        raise InputError(
            f"The requests of {given['evaluation']} are not in this store. Leave --evaluation out."
        )
    if budget.peak is None:
        return found
    carried = capacity(run, sla)
    each = wording.with_unit(carried.for_budget, "req/s")
    counted = (
        f"The number of servers is for {budget.peak:,g} req/s at {sla.describe()}, from "
        f"{budget.utilisation:.0%} of {each} each and {wording.count(budget.spares, 'spare')}."
    )
    return replace(found, notes=[f"{counted} {carried.note}".strip(), *found.notes])


def deploy_run(
    library: Library, run: Run, wishes: Wishes, evaluation_id: str | None = None
) -> Deployment:
    """Writes the file that serves a run. `evaluation_id` picks the request that goes with it."""
    _check_can_be_served(run)
    command, doubts = run.setup.command, _second_opinion(library, run, wishes)
    if not command:
        run, command = _as_sizeup_would_start_it(library, run)
    task = repeating.task_of(library, run)
    if task is None and repeating.has_lost_task(library, run):
        run = _with_generated_requests(run)
    planned = plan.plan(run, command, wishes)._replace(
        task=task, scored=_scored(library, run, task, evaluation_id), cuda_home=_cuda_home(run)
    )
    benchmarked = run.setup.settings.max_model_len
    if wishes.max_model_len is None:
        context = room.largest_context(planned, _subject(planned))
        if not planned.picks_context:  # an old vLLM must be told a length that is sure to start
            context = benchmarked or run.workload.context_needed()
        planned = planned._replace(context=context)
    elif not (run.setup.command and wishes.max_model_len <= (benchmarked or 0)):
        doubts += room.check_context(planned, wishes.max_model_len, _subject(planned))
    return deployment(planned, doubts)


def _scored(
    library: Library, run: Run, task: Task | None, evaluation_id: str | None
) -> Scored | None:
    """Finds the evaluation named, or else the newest of the run's task, or else of any task."""
    stored = library.evaluations()
    own = [x for x in stored.values() if evaluating.speaks_for(x, run.model, run.setup)]
    if evaluation_id:
        own = [x for x in own if x.id == evaluation_id]
        if not own:
            raise InputError(
                f"{evaluation_id[:100]!r} is not an evaluation of {run.model} with these settings. "
                "`sizeup runs --evaluations` lists them."
            )
    elif task:
        own = [x for x in own if x.task.key == task.key]
    else:
        own = [x for x in own if x.state == "finished" and not x.task.is_smoke_test]
    for one in (x for x in own if x.source == "measured"):
        if items := library.items(one.task.digest):
            requests = Requests(one.task, items, one.model, one.setup)
            return Scored(one, requests.body(clients.shared_part(requests.items)))
    return None


def _with_generated_requests(run: Run) -> Run:
    """Lets the check send requests of the same mean lengths, where the real ones are not here."""
    answers = [step.output_tokens for step in run.steps if step.output_tokens]
    output_tokens = max(1, round(answers[-1])) if answers else None
    workload = catalogue.workloads()["api"].with_lengths(run.workload.input_tokens, output_tokens)
    settings = run.setup.settings
    if (costed := thinking.as_costed(run)) is not None:
        settings = replace(settings, thinking="on" if costed else "off")
    return replace(run, workload=workload, setup=replace(run.setup, settings=settings))


def _cuda_home(run: Run) -> str | None:
    """Returns the toolkit that the run used. Without a record of it, this shell's stands in."""
    if plan.on_cpu(run.setup):
        return None
    folder = run.setup.cuda_home or os.environ.get("CUDA_HOME")
    return folder if folder and folder.isprintable() else None


def _second_opinion(library: Library, run: Run, wishes: Wishes) -> list[str]:
    """The doubt that a comparison would raise about the capacity behind the number of servers."""
    if not wishes.servers or run.source != "reported":
        return []
    question = question_of(library, [run, run], Assumptions(sla=wishes.sla), Book({}))
    estimate, claimed = question.estimates.get(run.id), capacity(run, wishes.sla).value
    if estimate is None or not disagree(claimed, own := capacity(estimate, wishes.sla)):
        return []
    return [
        f"The number of servers rests on a claimed {wording.with_unit(claimed, 'req/s')} each. "
        f"Sizeup's own estimate is {in_words(own)}."
    ]


def why_not(run: Run) -> str | None:
    """None if it can be deployed."""
    name = name_to_measure(run)
    if list_prices.is_api(run.id):
        return f"{run.model} is a hosted API, so there is no server to start."
    if run.setup.endpoint:
        return (
            f"{run.model} was measured at an endpoint, so how its server was started is unknown. "
            "Let `sizeup measure` start the model, and deploy that run."
        )
    if hidden := aliases.why_not_startable(run):
        return hidden
    if run.does_not_fit:
        return f"{run.model} does not fit in the memory of {hardware.name_of(run.setup)}."
    if not run.setup.command and (name.lower().endswith(".json") or not can_be_sized(name)):
        return f"The checkpoint of {run.model} is unknown. Measure it by its Hugging Face id."
    return None


def may_load_code(run: Run) -> bool:
    setup = run.setup
    unstarted = (
        "vllm",
        "serve",
        "model",
        *["--trust-remote-code"] * setup.settings.trust_remote_code,
    )
    command = setup.command or (*unstarted, *setup.settings.engine_args)
    return bool(recorded.read(command, setup.environment or ()).risky)


class Command(NamedTuple):
    of: str
    text: str


def command_for_the_best(found: Comparison) -> Command | None:
    """Of the winner, or of a leader that is clear of all but hosted APIs. None with no server."""
    sides, ruling = found.decision.sides, found.decision.ruling
    servers = [n for n in ruling.tied if not sides[n].candidate.is_api]
    place = servers[0] if len(servers) == 1 and servers[0] == ruling.order[0] else ruling.winner
    if place is None or sides[place].open_questions or why_not(run := found.evidence[place].run):
        return None
    name, options = run.id, dict[str, object]()
    if not found.library.has_run(run.id):  # an estimate, which is made again
        name, workload = run.model, found.given.get("workload", run.workload.name)
        options = {
            "gpu": hardware.name_of(run.setup),
            "workload": workload != THE_TASK and workload,
        }
        own = (x for x in SETTINGS if x.name in FINDS_A_MODEL and x.name in found.given)
        options |= {x.name: x.value(run.setup.settings) for x in own}
        options["precision"] = run.setup.settings.precision
    given = found.question.assumptions
    options |= {"sla": given.sla != Sla() and given.sla, "servers": sides[place].bill.servers}
    score = found.question.entrants[place].score
    if score and _scored(found.library, run, None, score.evaluation):
        options["evaluation"] = score.evaluation
    words = ["sizeup", "deploy", name]
    for option, value in options.items():
        if value is not None and value is not False:
            words += [flag(option)] if value is True else [flag(option), str(value)]
    return Command("it" if place == ruling.winner else sides[place].name, shlex.join(words))


def _check_can_be_served(run: Run) -> None:
    if cause := why_not(run):
        raise InputError(cause)


def _servers(run: Run, given: Given, budget: Assumptions) -> int | None:
    if budget.peak is None:
        idle = ["peak_rps", "spares"] + ["utilisation"] * (given.get("format") != "alerts")
        refuse(given, idle, "without a --peak-rps above 0")
        return given.get("servers")
    refuse(given, ["servers"], "with --peak-rps, which settles the number")
    found = capacity(run, budget.sla)
    if found.for_budget is None:
        raise InputError(
            f"No load is known at which {run.model} meets {budget.sla.describe()}, so servers "
            f"cannot be counted. {found.note} Give --servers, or another --sla."
        )
    return servers_for(budget.peak, found.for_budget, budget)


def _subject(planned: plan.Plan) -> Subject | None:
    try:
        return subject_named(planned.recorded.checkpoint, planned.run.setup.settings.precision)
    except InputError:  # its files are out of reach, and the check says what it could not tell
        return None


def _as_sizeup_would_start_it(library: Library, run: Run) -> tuple[Run, tuple[str, ...]]:
    """The run with the settings that a measurement would fill in, and its command."""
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
    """Without the hub, the catalogue knows enough for the flags, but no revision."""
    try:
        return checkpoints.find(name)
    except EngineError as error:
        if (model := catalogue.find_model(name)) is None:
            raise InputError(str(error)) from error
    config = {"model_type": (model.architecture or "").partition("For")[0].lower()}
    is_quantised = name != model.checkpoints.get("16-bit")
    return Checkpoint(
        name, "", config | ({"quantization_config": {}} if is_quantised else {}), None
    )
