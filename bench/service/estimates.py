"""Simulates curves and steps, and estimates models that have no run. Each result is cached."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from bench.core import catalogue, hardware, thinking
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.workload import Workload
from bench.memory.subject import SizedModel, can_be_sized, subject_named
from bench.predict.basis import Basis
from bench.predict.basis_choice import basis_for_model, basis_for_run, only_mean_lengths
from bench.predict.calibration import usable_steps
from bench.predict.query import PredictionQuery
from bench.predict.request import SEED
from bench.predict.runs import predict_curve, predict_step
from bench.service.answer_lengths import with_known_lengths
from bench.service.estimate_cache import rough_curve
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD
from bench.store.runs import runs_with_requests, stamp_of

ANSWER_LENGTH_ASSUMED = (
    "The estimate assumes answers of {:,} tokens, because nobody has measured how long the answers "
    "to these requests are. Longer answers cost more, and a benchmark would show their length."
)


def basis_of(library: Library, run: Run) -> Basis:
    """Returns what the simulator needs in order to stand in for a run's server."""
    # A run with its own requests needs nothing else from the store, so only its stamp matters.
    self_contained = run.source != "predicted" and any(step.records for step in run.steps)
    with library.open() as db:
        key = ("basis", run.id, stamp_of(db, run.id) if self_contained else library.revision())
        return library.remember(key, lambda: basis_for_run(run, runs_with_requests(db, run.model)))


def basis_of_model(
    library: Library, name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> Basis:
    """Returns the basis for a model on a GPU, calibrated on its runs if the store allows."""
    asked = _with_defaults_filled_in(name, gpu, settings, workload)
    with library.open() as db:
        key = ("basis", *asked, library.revision())
        return library.remember(
            key, lambda: basis_for_model(*asked, runs_with_requests(db, asked[0]))
        )


def _with_defaults_filled_in(
    name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> tuple[str, str, EngineSettings, Workload]:
    thinking.check(name, settings)
    workload = thinking.with_thinking(workload, settings)
    precision = settings.precision or catalogue.usual_precision(name)
    cards = max(hardware.read(gpu).count, settings.tensor_parallel_size)
    settings = replace(settings, precision=precision, tensor_parallel_size=cards)
    return catalogue.display_name(name), gpu, settings, workload


def curve(library: Library, basis: Basis, question: PredictionQuery, seed: int = SEED) -> Run:
    """Simulates a server over a range of loads."""
    key = ("curve", basis, question, seed)
    return library.remember(key, lambda: predict_curve(basis, question, seed))


def point(
    library: Library, basis: Basis, question: PredictionQuery, plan: StepPlan, seed: int = SEED
) -> Run:
    """Simulates a server at one load."""
    key = ("point", basis, question, plan, seed)
    return library.remember(key, lambda: predict_step(basis, question, plan, seed))


def estimate(
    library: Library, name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> Run:
    """Returns a model's curve: calibrated if the store allows, and otherwise rough."""
    basis = basis_of_model(library, name, gpu, settings, workload)
    if basis.calibrated_on:
        return curve(library, basis, PredictionQuery())
    return _rough(name, gpu, settings, workload)


def _rough(name: str, gpu: str, settings: EngineSettings, workload: Workload) -> Run:
    name, gpu, settings, workload = _with_defaults_filled_in(name, gpu, settings, workload)
    subject = subject_named(name, settings.precision)
    return rough_curve(subject, hardware.choose(gpu), settings, workload)


def rough_estimate_of(run: Run) -> Run:
    """Returns what a run's set-up would be estimated at, had it never been measured."""
    if not can_be_sized(run.model):
        raise InputError("An estimate needs the model's Hugging Face id, folder or config.json.")
    gpu, workload = hardware.name_of(run.setup) or "", _simulable(run.workload.with_thinking(0))
    return _rough(run.model, gpu, run.setup.settings, workload)


def estimate_of(subject: SizedModel, gpu: str, settings: EngineSettings, workload: Workload) -> Run:
    """Returns a rough curve for a model that has no name to look up, such as an uploaded config."""
    likely = replace(
        workload, output_tokens=workload.output_tokens or workload.likely_output_tokens
    )
    return rough_curve(subject, hardware.choose(gpu), settings, _simulable(likely))


def estimate_for(
    library: Library, name: str, gpu: str, settings: EngineSettings, workload: Workload
) -> Run:
    """Returns a curve for any model, hardware and workload, or says what an estimate needs."""
    if not gpu:
        raise InputError("An estimate needs a known GPU.")
    own_runs = (run for run in library.runs().values() if run.model == catalogue.display_name(name))
    if not any(hardware.name_of(run.setup) == gpu for run in own_runs):
        if not can_be_sized(name):
            raise InputError("An estimate needs its Hugging Face id, folder or config.json.")
        if not (hardware.read(gpu).gpu or hardware.is_a_family(gpu)):
            raise InputError(
                f"An estimate needs this card's figures, as in {hardware.EXAMPLE_DESCRIPTION}."
            )
    settings, known = with_known_lengths(library, name, settings, workload.with_thinking(0))
    estimated = estimate(library, name, gpu, settings, _simulable(known))
    if not workload.upload:
        return estimated
    warnings = [only_mean_lengths(workload)]
    if known.output_tokens == workload.likely_output_tokens and not workload.output_tokens:
        warnings.insert(0, ANSWER_LENGTH_ASSUMED.format(known.output_tokens))
    return replace(estimated, warnings=(*estimated.warnings, *warnings))


def _simulable(workload: Workload) -> Workload:
    """Replaces a file or another tool's workload with a built-in one of the same lengths."""
    if not (workload.second_hand or workload.upload):
        return workload
    built_in, lengths = catalogue.workloads(), (workload.input_tokens, workload.output_tokens)
    if workload.name in built_in:
        return built_in[workload.name].with_lengths(*lengths)
    if not all(lengths):
        raise InputError(f"An estimate needs its lengths, which {workload.label} does not state.")
    usual = built_in[USUAL_WORKLOAD].with_lengths(*lengths)
    return replace(usual, title=workload.label, sla=workload.sla or usual.sla)


def second_opinions(library: Library, compared: Sequence[Run]) -> dict[str, Run]:
    """Returns Sizeup's own estimate for each run that is one reported point, by that run's id."""
    estimates = {}
    for run in compared:
        one_point = run.source == "reported" and len(run.steps) == 1
        if one_point and run.setup.settings.precision and catalogue.find_model(run.model):
            gpu = hardware.name_of(run.setup) or ""
            workload = run.workload
            if workload.name not in catalogue.workloads():  # the default lengths fill any gaps
                usual = catalogue.workloads()[USUAL_WORKLOAD]
                workload = replace(
                    workload,
                    input_tokens=workload.input_tokens or usual.input_tokens,
                    output_tokens=workload.output_tokens or usual.output_tokens,
                )
            with suppress(InputError):
                estimates[run.id] = estimate_for(
                    library, run.model, gpu, run.setup.settings, workload
                )
    return estimates


def estimates_beside(
    library: Library, compared: Sequence[Run], assumptions: Assumptions
) -> dict[str, Run]:
    """Returns what `Question.estimates` holds: the second opinions, and simulated closed loops.

    A closed loop cannot say how many servers a peak needs within an SLA. The simulator can, once it
    is calibrated on the loop's requests.
    """
    estimates = second_opinions(library, compared)
    if not (assumptions.peak and assumptions.sla.limits):
        return estimates
    for run in compared:
        if not any(step.rate for step in run.steps if step.valid) and usable_steps(run):
            with suppress(InputError):
                estimates[run.id] = _under_random_arrivals(library, run)
    return estimates


def _under_random_arrivals(library: Library, closed_loop: Run) -> Run:
    """Simulates a closed loop's server, running no more requests at once than it was seen to.

    The server may have a limit just above the test's clients, and the test could not show that.
    """
    basis = basis_of(library, closed_loop)

    def simulate() -> Run:
        clients = max(step.concurrency or step.requests or 1 for step in usable_steps(closed_loop))
        batching = basis.server.batching
        if clients >= batching.sequences:
            return predict_curve(basis, PredictionQuery())
        server = basis.server._replace(batching=batching._replace(sequences=clients))
        simulated = predict_curve(dataclasses.replace(basis, server=server), PredictionQuery())
        assert simulated.prediction is not None
        return replace(simulated, prediction=replace(simulated.prediction, most_at_once=clients))

    return library.remember(("random arrivals", basis), simulate)
