"""Predictions, each worked out once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from bench import catalogue, hardware, thinking
from bench.assumptions import Assumptions
from bench.decide.cost import servers_for
from bench.errors import InputError
from bench.formats.text import read_file
from bench.formats.uploads import read_trace
from bench.jobs.orders import order_to_check
from bench.memory.named import can_be_sized, subject_named
from bench.memory.subject import Subject
from bench.option_groups import WorkloadOptions
from bench.order import Order
from bench.pacing import StepPlan
from bench.peaks import peak_of
from bench.predict.basis import Basis
from bench.predict.choice import basis_for_model, basis_for_run, only_mean_lengths
from bench.predict.footing import on_footing
from bench.predict.question import MAX_REQUESTS, Question
from bench.predict.request import SEED, PredictRequest
from bench.predict.runs import LEAST_REQUESTS, long_step, predict_curve, predict_step
from bench.run import Run
from bench.service import runs
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD
from bench.service.orders import build_workload, single_step
from bench.service.rough_curves import rough_curve
from bench.setups import EngineSettings
from bench.sla import Sla, parse_sla
from bench.stats.capacity import capacity
from bench.store.runs import stamp_of, with_requests
from bench.workload import Upload, Workload, cap_lengths

LEAST_CLOSED_LOOP_REQUESTS = 200


class Predicted(NamedTuple):
    run: Run
    sla: Sla
    upload: Upload
    footed: Run | None = None
    """A trace's curve on the footing of the run that it was predicted from."""

    @property
    def fleet(self) -> dict[str, Any] | None:
        """For a trace's curve: its peak, and the servers that keep the SLA through it."""
        if not (self.upload.trace and self.run.steps[1:]):
            return None
        footed = self.footed or self.run
        peak, found = peak_of(self.upload.trace), capacity(footed, self.sla).for_budget
        usual = Assumptions()
        return {
            "peak_rps": peak.rps,
            "peak_window_s": peak.window_s,
            "average_rps": peak.average_rps,
            "utilisation": usual.utilisation,
            "servers": servers_for(peak.average_rps, found, usual) if found else None,
            "warnings": [text for text in footed.warnings if text not in self.run.warnings],
        }


def basis_of(library: Library, run: Run) -> Basis:
    """A run with its own requests needs nothing else from the store."""
    self_contained = run.source != "predicted" and any(step.records for step in run.steps)
    with library.open() as db:
        key = ("basis", run.id, stamp_of(db, run.id) if self_contained else library.revision())
        return library.remember(key, lambda: basis_for_run(run, with_requests(db, run.model)))


def basis_of_model(
    library: Library, name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> Basis:
    asked = _in_full(name, gpu, settings, workload)
    with library.open() as db:
        key = ("basis", *asked, library.revision())
        return library.remember(key, lambda: basis_for_model(*asked, with_requests(db, asked[0])))


def _in_full(
    name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> tuple[str, str, EngineSettings, Workload]:
    thinking.check(name, settings)
    workload = thinking.with_thinking(workload, settings)
    precision = settings.precision or catalogue.usual_precision(name)
    cards = max(hardware.read(gpu).count, settings.tensor_parallel_size)
    settings = replace(settings, precision=precision, tensor_parallel_size=cards)
    return catalogue.display_name(name), gpu, settings, workload


def curve(library: Library, basis: Basis, question: Question, seed: int = SEED) -> Run:
    key = ("curve", basis, question, seed)
    return library.remember(key, lambda: predict_curve(basis, question, seed))


def point(
    library: Library, basis: Basis, question: Question, plan: StepPlan, seed: int = SEED
) -> Run:
    key = ("point", basis, question, plan, seed)
    return library.remember(key, lambda: predict_step(basis, question, plan, seed))


def estimate(
    library: Library, name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> Run:
    """A model's curve, calibrated if the store allows."""
    basis = basis_of_model(library, name, gpu, settings, workload)
    if basis.calibrated_on:
        return curve(library, basis, Question())
    name, gpu, settings, workload = _in_full(name, gpu, settings, workload)
    subject = subject_named(name, settings.precision)
    return rough_curve(subject, hardware.choose(gpu), settings, workload)


def estimate_of(subject: Subject, gpu: str, settings: EngineSettings, workload: Workload) -> Run:
    """For a model that has no name to be found by, such as an uploaded config."""
    return rough_curve(subject, hardware.choose(gpu), settings, _simulable(workload))


def estimate_for(
    library: Library, name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> Run:
    """For any model, hardware and workload. The error says what an estimate would need."""
    if not gpu:
        raise InputError("An estimate needs a known GPU.")
    own_runs = (run for run in library.runs().values() if run.model == catalogue.display_name(name))
    if not any(hardware.name_of(run.setup) == gpu for run in own_runs):
        if not can_be_sized(name):
            raise InputError("An estimate needs its Hugging Face id, folder or config.json.")
        if not hardware.read(gpu).gpu:
            raise InputError(f"An estimate needs this card's figures, as in {hardware.DESCRIBED}.")
    found = estimate(library, name, gpu, settings, _simulable(workload.with_thinking(0)))
    if not workload.upload:
        return found
    return replace(found, warnings=(*found.warnings, only_mean_lengths(workload)))


def _simulable(workload: Workload) -> Workload:
    """Another source's workload, or a file, stands as a built-in one at its own lengths."""
    if not (workload.second_hand or workload.upload):
        return workload
    built_in, lengths = catalogue.workloads(), (workload.input_tokens, workload.output_tokens)
    if workload.name in built_in:
        return built_in[workload.name].with_lengths(*lengths)
    if not all(lengths):
        raise InputError(f"An estimate needs its lengths, which {workload.label} does not state.")
    return replace(built_in[USUAL_WORKLOAD].with_lengths(*lengths), title=workload.label)


def second_opinions(library: Library, compared: Sequence[Run]) -> dict[str, Run]:
    """Sizeup's own estimate for each run that is one reported point, by that run's id."""
    found = {}
    for run in compared:
        one_point = run.source == "reported" and len(run.steps) == 1
        if one_point and run.setup.settings.precision and catalogue.find_model(run.model):
            gpu = hardware.name_of(run.setup) or ""
            with suppress(InputError):
                found[run.id] = estimate_for(
                    library, run.model, gpu, run.setup.settings, run.workload
                )
    return found


def order_to_test(library: Library, predicted: Run) -> Order:
    origin = predicted.prediction and predicted.prediction.calibrated_on
    return order_to_check(predicted, library.runs().get(origin or ""))


def predict(library: Library, request: PredictRequest) -> Predicted:
    """Simulates a run's server or a model's, and stores the result as a predicted run."""
    question = _question(request)
    plan = _plan(question, request)
    if plan and plan.concurrency:
        request.refuse(["burstiness"], "with --concurrency, whose clients each wait for an answer")
    basis = _basis(library, request)
    sla = parse_sla(basis.sla if request.sla is None else request.sla)
    if plan:
        run = point(library, basis, question, plan, request.seed)
    else:
        run = curve(library, basis, question, request.seed)
    if question.trace:
        workload = replace(
            run.workload,
            given_input_tokens=request.changes.input_tokens,
            given_output_tokens=request.changes.output_tokens,
        )
        run = replace(run, workload=workload)
    run, upload = thinking.with_warning(run), Upload(trace=question.trace)
    runs.add(library, [run], [upload])
    if not (question.trace and plan is None and request.run in library.runs()):
        return Predicted(run, sla, upload)
    unchanged = curve(library, basis, Question())
    return Predicted(run, sla, upload, on_footing(library.load(request.run), unchanged, run, sla))


def _question(request: PredictRequest) -> Question:
    """Returns how the traffic is to differ. For a trace, the two lengths are caps."""
    changes, path = request.changes, request.trace
    question = Question(
        input_tokens=changes.input_tokens,
        output_tokens=changes.output_tokens,
        burstiness=changes.burstiness,
    )
    if path is None:
        return question
    if changes.burstiness is not None:
        raise InputError("A trace has bursts of its own. Leave out --burstiness.")
    whole = read_trace(path.name, read_file(path))
    upload = cap_lengths(whole, changes.input_tokens, changes.output_tokens)
    return Question(trace=upload.trace, trace_name=path.name)


def _plan(question: Question, request: PredictRequest) -> StepPlan | None:
    """Returns the one step to simulate, or None for the whole curve.

    A step that is then to be measured is kept brief. Any other is long enough to be steady.
    """
    rate, concurrency, requests = request.rate, request.concurrency, request.requests
    if question.trace and requests is None and (rate or concurrency or request.measure):
        requests = len(question.trace)
    plan = single_step(Upload(trace=question.trace), rate, concurrency, requests, 0)
    if plan is None and request.measure:
        raise InputError("--measure tests one step, so give --rate or --concurrency.")
    if plan is None or request.measure or requests is not None:
        return plan
    if plan.rate:
        return long_step(plan.rate, LEAST_REQUESTS)
    count = max(LEAST_CLOSED_LOOP_REQUESTS, min(plan.requests or 0, MAX_REQUESTS))
    return StepPlan(concurrency=concurrency, requests=count)


def _basis(library: Library, request: PredictRequest) -> Basis:
    name = request.run
    if name in library.runs() or not can_be_sized(name):
        run = library.load(name)
        if request.gpu is not None or request.engine.precision or request.workload is not None:
            raise InputError("--gpu, --precision and --workload go with a model, not with a run.")
        request.refuse(["thinking", "thinking_tokens"], "with a run, which keeps its own")
        return basis_of(library, run)
    if request.gpu is None:
        raise InputError(
            f"Say which GPU {catalogue.display_name(name)} would run on, such as --gpu 'RTX 3090'."
        )
    workload, upload = build_workload(WorkloadOptions(name=request.workload))
    if upload.prompts or upload.trace:
        raise InputError("Here --workload is a workload's name. Give a trace as --trace.")
    settings = request.engine.for_one_model()
    settings = replace(settings, thinking_tokens=settings.thinking_tokens or None)
    return basis_of_model(library, name, hardware.choose(request.gpu).name, settings, workload)
