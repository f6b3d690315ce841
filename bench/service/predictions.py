"""Answers a `PredictRequest`, and orders the measurement that puts a prediction to the test."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from bench.compare.cost import servers_for
from bench.core import catalogue, thinking
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.job_order import JobOrder
from bench.core.option_groups import WorkloadOptions
from bench.core.run import Run
from bench.core.sla import Sla, parse_sla
from bench.core.trace_peaks import peak_of
from bench.core.workload import Upload, cap_lengths
from bench.formats.text import read_file
from bench.formats.uploads import read_trace
from bench.jobs.orders import order_to_check
from bench.memory.subject import can_be_sized
from bench.predict.baseline import scaled_to_evidence
from bench.predict.basis import Basis
from bench.predict.query import MAX_REQUESTS, PredictionQuery
from bench.predict.request import PredictRequest
from bench.predict.runs import LEAST_REQUESTS, long_step
from bench.service import runs
from bench.service.answer_lengths import with_known_lengths
from bench.service.estimates import basis_of, basis_of_model, curve, point
from bench.service.library import Library
from bench.service.lookup import find_hardware
from bench.service.workloads import build_workload, single_step
from bench.stats.capacity import capacity

LEAST_CLOSED_LOOP_REQUESTS = 200


class PredictionResult(NamedTuple):
    """A predicted run, with the SLA and the trace that it was made for."""

    run: Run
    sla: Sla
    upload: Upload
    footed: Run | None = None
    """A trace's curve, scaled to the capacity of the run that it was predicted from."""

    @property
    def fleet(self) -> dict[str, Any] | None:
        """Returns a trace's peak, and the servers that keep the SLA through it.

        It is None for a single step, or without a trace.
        """
        if not self.upload.trace or len(self.run.steps) < 2:
            return None
        footed = self.footed or self.run
        peak, capacity_rps = peak_of(self.upload.trace), capacity(footed, self.sla).for_budget
        usual = Assumptions()
        return {
            "peak_rps": peak.rps,
            "peak_window_s": peak.window_s,
            "average_rps": peak.average_rps,
            "utilisation": usual.utilisation,
            "servers": servers_for(peak.average_rps, capacity_rps, usual) if capacity_rps else None,
            "warnings": [text for text in footed.warnings if text not in self.run.warnings],
        }


def order_to_test(library: Library, predicted: Run) -> JobOrder:
    """Returns the order that measures a predicted step, as its calibrating run was measured."""
    origin = predicted.prediction.calibrated_on if predicted.prediction else None
    return order_to_check(predicted, library.runs().get(origin or ""))


def predict(library: Library, request: PredictRequest) -> PredictionResult:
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
    upload = Upload(trace=question.trace)
    runs.add(library, [run], [upload])
    if not (question.trace and plan is None and request.run in library.runs()):
        return PredictionResult(run, sla, upload)
    unchanged = curve(library, basis, PredictionQuery())
    return PredictionResult(
        run, sla, upload, scaled_to_evidence(library.load(request.run), unchanged, run, sla)
    )


def _question(request: PredictRequest) -> PredictionQuery:
    """Returns how the traffic is to differ. For a trace, the two lengths are caps."""
    changes, path = request.changes, request.trace
    question = PredictionQuery(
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
    return PredictionQuery(trace=upload.trace, trace_name=path.name)


def _plan(question: PredictionQuery, request: PredictRequest) -> StepPlan | None:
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
    thinking.check(name, settings)
    settings = thinking.with_default(name, settings, workload)
    settings, workload = with_known_lengths(library, name, settings, workload)
    return basis_of_model(library, name, find_hardware(library, request.gpu), settings, workload)
