"""Answers a `PredictRequest`, and orders the measurement that puts a prediction to the test."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from bench.compare.servers import servers_for
from bench.core import hardware, thinking
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.fleet import routing_for
from bench.core.job_order import JobOrder
from bench.core.option_groups import LaunchOptions, WorkloadOptions
from bench.core.run import Run
from bench.core.setups import GPUS, EngineSettings
from bench.core.sla import Sla, parse_sla
from bench.core.trace_peaks import peak_of
from bench.core.workload import TraceRow, Upload, Workload
from bench.jobs.orders import order_to_check
from bench.measure import engine_args
from bench.memory.subject import can_be_sized
from bench.predict.baseline import scaled_to_evidence
from bench.predict.basis import Basis
from bench.predict.basis_choice import has_same_timings
from bench.predict.curves import is_trace_curve
from bench.predict.file_lengths import FileLengths, lengths_of
from bench.predict.query import MAX_REQUESTS, PredictionQuery, trace_for
from bench.predict.request import PredictRequest
from bench.predict.runs import LEAST_REQUESTS, long_step
from bench.predict.simulable import NO_NATURAL_STOP, argument_name, check_workload
from bench.service import runs
from bench.service.answer_lengths import with_known_lengths
from bench.service.bases import basis_of, basis_of_model, changed_basis
from bench.service.estimates import assumed_lengths, curve, point, simulable
from bench.service.file_lengths import with_its_rows
from bench.service.library import Library
from bench.service.lookup import find_hardware
from bench.service.usual_gpu import usual_gpu
from bench.service.workloads import (
    NEEDS_A_TRACE,
    build_workload,
    single_step,
    trace_workload,
    with_think_time,
)
from bench.stats.capacity import capacity

LEAST_CLOSED_LOOP_REQUESTS = 200
NOT_A_CLOSED_LOOP = (
    "This is the capacity under random arrivals. To simulate the workload's {} clients, give them "
    "as the concurrency."
)


class _Simulation(NamedTuple):
    """The server and the traffic to simulate, and the file that the traffic comes from."""

    basis: Basis
    question: PredictionQuery
    upload: Upload


class PredictionResult(NamedTuple):
    """A predicted run, with the SLA and the trace that it was made for."""

    run: Run
    sla: Sla
    upload: Upload
    scaling_warnings: tuple[str, ...] = ()
    """How a trace's curve was scaled to the capacity of the run that it was predicted from."""

    @property
    def fleet(self) -> dict[str, Any] | None:
        """Returns a trace's peak, and the servers that keep the SLA through it.

        It is None for a single step, or without a trace.
        """
        if not is_trace_curve(self.run):
            return None
        peak, found = peak_of(self.upload.trace), capacity(self.run, self.sla)
        usual = Assumptions()

        def servers(capacity_rps: float | None, budget: Assumptions = usual) -> int | None:
            return servers_for(peak.average_rps, capacity_rps, budget) if capacity_rps else None

        return {
            "peak_rps": peak.rps,
            "peak_window_s": peak.window_s,
            "average_rps": peak.average_rps,
            "routing": routing_for(self.run.workload),
            "utilisation": usual.utilisation,
            "servers": servers(found.for_budget),
            "servers_low": servers(found.at_best),
            "servers_high": servers(found.at_worst),
            "servers_at_full_use": servers(found.for_budget, Assumptions(utilisation=1)),
            "warnings": list(self.scaling_warnings),
        }


def order_to_test(
    library: Library, predicted: Run, launch: LaunchOptions | None = None
) -> JobOrder:
    """Returns the order that measures a predicted step, as its calibrating run was measured."""
    if predicted.workload.repeated_share is not None and not predicted.workload.upload:
        raise InputError("To test this prediction, benchmark the file that it was made from.")
    origin = predicted.prediction.calibrated_on if predicted.prediction else None
    calibrated_on, launch = library.runs().get(origin or ""), launch or LaunchOptions()
    arguments = engine_args.checked(launch.engine_args)
    return order_to_check(predicted, calibrated_on, arguments, launch.trust_remote_code)


def predict(library: Library, request: PredictRequest) -> PredictionResult:
    """Simulates a run's server or a model's, and stores the result as a predicted run."""
    _check_arrivals(request)
    is_run = request.run in library.runs() or not can_be_sized(request.run)
    basis, question, upload = (_for_run if is_run else _for_model)(library, request)
    plan = _plan(() if basis.workload.has_sessions else trace_for(basis, question), request)
    sla = parse_sla(basis.sla if request.sla is None else request.sla)
    if plan:
        run = point(library, basis, question, plan, request.seed)
    else:
        if basis.workload.clients and not question.arrival:
            basis = basis.with_warnings(NOT_A_CLOSED_LOOP.format(basis.workload.clients))
        run = curve(library, basis, question, request.seed)
    simulated = run
    if is_run and is_trace_curve(run):
        run = _scaled_to_its_run(library, library.load(request.run), basis, run, sla)
    if not upload.trace and (rows := trace_for(basis, question)):
        run, upload = with_its_rows(library, run, rows)
    runs.add(library, [run], [upload])
    scaling = tuple(text for text in run.warnings if text not in simulated.warnings)
    return PredictionResult(run, sla, upload, scaling)


def _scaled_to_its_run(library: Library, evidence: Run, basis: Basis, run: Run, sla: Sla) -> Run:
    """Scales a trace's curve by the simulator's error on the run that it was predicted from."""
    is_its_server = basis.calibrated_on in (None, evidence.id) and has_same_timings(
        evidence, run.setup
    )
    if not is_its_server or evidence.workload.is_replayed:
        return run
    unchanged = curve(library, basis_of(library, evidence), PredictionQuery())
    return scaled_to_evidence(evidence, unchanged, run, sla)


def _check_arrivals(request: PredictRequest) -> None:
    """Refuses arrivals that contradict the load or one another."""
    arrival = request.changes.arrival
    if request.concurrency is None:
        request.refuse(["ramp"], "without --concurrency, whose clients it brings in")
        if arrival == "closed":
            raise InputError("A closed loop is simulated at one load, so give --concurrency.")
    else:
        contradicting = ["burstiness"] if arrival == "closed" else ["burstiness", "arrival"]
        request.refuse(contradicting, "with --concurrency, whose clients each wait for an answer")
    if arrival not in (None, "bursty"):
        request.refuse(["burstiness"], f"with --arrival {arrival}")


def _changes(request: PredictRequest) -> dict[str, Any]:
    """Returns the engine settings that the request gives, by their names in `EngineSettings`."""
    changes = {name: values[0] for name, values in request.engine.chosen().items()}
    if request.launch.trust_remote_code:
        changes["trust_remote_code"] = True
    if request.launch.engine_args:
        changes["engine_args"] = engine_args.checked(request.launch.engine_args)
    return changes


def _for_model(library: Library, request: PredictRequest) -> _Simulation:
    name = request.run
    gpu, changes = (
        find_hardware(library, request.gpu or usual_gpu(library.runs())),
        _changes(request),
    )
    settings = EngineSettings(**changes)
    settings = replace(settings, thinking_tokens=settings.thinking_tokens or None)
    if GPUS.name in changes and hardware.read(gpu).count not in (1, settings.tensor_parallel_size):
        raise InputError(f"{gpu} contradicts {GPUS.flag}. Give the number of cards once.")
    asked = _named_workload(library, request, name, settings)
    basis = basis_of_model(library, name, gpu, asked.settings, asked.simulable, asked.lengths)
    return asked.simulation(basis)


def _for_run(library: Library, request: PredictRequest) -> _Simulation:
    run, options, changes = library.load(request.run), request.changes, _changes(request)
    gpu = None if request.gpu is None else find_hardware(library, request.gpu)
    if changes.get("engine_args"):  # they are added to the run's own
        changes["engine_args"] = _added(run.setup.settings.engine_args, changes["engine_args"])
    basis = changed_basis(library, run, changes, gpu)
    if options.name is not None or request.trace:
        asked = _named_workload(library, request, run.model, basis.setup.settings)
        workload = thinking.with_thinking(asked.simulable, asked.settings)
        basis = dataclasses.replace(basis, setup=replace(basis.setup, settings=asked.settings))
        if options.name is None:  # a trace is held to the run's own SLA
            request.refuse(["extra_body"], "without --workload, as a run keeps its requests")
            workload = replace(workload, sla=basis.sla)
        return asked.simulation(basis.with_workload(workload, asked.lengths))
    request.refuse(
        ["as_written", "extra_body", "scale_to_context"],
        "without --workload, as a run keeps its requests",
    )
    if options.natural_stop and run.workload.force_length:
        raise InputError(NO_NATURAL_STOP)
    with_think_time(run.workload, options)  # refuses what does not go with its sessions, or none
    if options.arrival == "trace":
        raise InputError(NEEDS_A_TRACE)
    question = PredictionQuery(
        input_tokens=options.input_tokens,
        output_tokens=options.output_tokens,
        length_spread=options.length_spread,
        shared_prefix=options.shared_prefix,
        arrival=None if options.arrival == "closed" else options.arrival,
        burstiness=options.burstiness,
        think_time_s=options.think_time,
    )
    return _Simulation(basis, question, Upload())


def _added(own: tuple[str, ...], given: tuple[str, ...]) -> tuple[str, ...]:
    """Returns a run's engine arguments with those given, which replace any of the same name."""
    by_name = {argument_name(argument): argument for argument in (*own, *given)}
    return tuple(sorted(by_name.values()))


class _NamedWorkload(NamedTuple):
    """A workload as the request gives it, and what the simulator takes in its place."""

    settings: EngineSettings
    """The model's settings, with the thinking that the workload implies."""
    sent: Workload
    upload: Upload
    simulable: Workload
    lengths: FileLengths | None

    def simulation(self, basis: Basis) -> _Simulation:
        basis = basis.with_warnings(*assumed_lengths(self.sent, self.simulable))
        if self.lengths is None:
            return _Simulation(basis, PredictionQuery(), self.upload)
        basis = dataclasses.replace(basis, file=thinking.with_thinking(self.sent, self.settings))
        return _Simulation(basis, PredictionQuery(), self.upload)


def _named_workload(
    library: Library, request: PredictRequest, model: str, settings: EngineSettings
) -> _NamedWorkload:
    options = request.changes
    if request.trace:
        workload, upload = _replayed(request, request.trace)
    else:
        if options.burstiness and not options.arrival:
            options = replace(options, arrival="poisson" if options.burstiness == 1 else "bursty")
        workload, upload = build_workload(options, library.runs().values())
    check_workload(workload)
    thinking.check(model, settings)
    settings = thinking.with_default(model, settings, workload)
    settings, known = with_known_lengths(library, model, settings, workload)
    lengths = lengths_of(workload, upload) if workload.upload else None
    return _NamedWorkload(settings, workload, upload, simulable(known, lengths), lengths)


def _replayed(request: PredictRequest, path: Path) -> tuple[Workload, Upload]:
    """Returns the workload that replays a trace. A workload that is named gives only its SLA."""
    changes = request.changes
    if changes.burstiness is not None:
        raise InputError("A trace has bursts of its own. Leave out --burstiness.")
    fixed = ["length_spread", "shared_prefix"]
    if changes.arrival not in ("trace", "closed"):
        fixed.append("arrival")
    request.refuse(fixed, "with --trace, which has its own lengths and arrivals")
    workload, upload = trace_workload(path, replace(changes, arrival=None))
    if changes.name is None:
        return workload, upload
    named, _ = build_workload(WorkloadOptions(name=changes.name))
    if named.upload:
        request.refuse(["trace"], "with a file as --workload")
    return replace(workload, sla=named.sla), upload


def _plan(trace: tuple[TraceRow, ...], request: PredictRequest) -> StepPlan | None:
    """Returns the one step to simulate, or None for the whole curve.

    A step that is then to be measured is kept brief. Any other is long enough to be steady.
    """
    rate, concurrency, requests = request.rate, request.concurrency, request.requests
    if request.users is not None:
        request.refuse(["rate", "concurrency", "ramp"], "with --users, who set their own pace")
        return StepPlan(users=request.users, requests=requests or LEAST_REQUESTS)
    if trace and requests is None and (rate or concurrency or request.measure):
        requests = len(trace)
    ramp_s = request.ramp or 0.0
    plan = single_step(Upload(trace=trace), rate, concurrency, requests, ramp_s)
    if plan is None and request.measure:
        raise InputError("--measure tests one step, so give --rate or --concurrency.")
    if plan is None or request.measure or requests is not None:
        return plan
    if plan.rate:
        return long_step(plan.rate, LEAST_REQUESTS)
    count = max(LEAST_CLOSED_LOOP_REQUESTS, min(plan.requests or 0, MAX_REQUESTS))
    return replace(plan, requests=count)
