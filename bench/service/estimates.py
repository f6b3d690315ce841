"""Simulates curves and steps, and estimates models that have no run. Each result is cached."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.workload import Workload
from bench.memory.fit import SMALL_CARD
from bench.memory.subject import SizedModel, can_be_sized, subject_named
from bench.predict.basis import Basis, only_mean_lengths
from bench.predict.basis_choice import stated_settings
from bench.predict.calibration import usable_steps
from bench.predict.curves import predict_curve
from bench.predict.file_lengths import FileLengths
from bench.predict.query import PredictionQuery, with_replay_of
from bench.predict.request import SEED
from bench.predict.rough import estimate_basis
from bench.predict.simulable import check_workload
from bench.predict.simulator import Requests, SimulatedServer, simulate
from bench.predict.single_steps import predict_step
from bench.predict.timing import Timing
from bench.service.answer_lengths import with_known_lengths
from bench.service.bases import basis_of, basis_of_model, with_defaults_filled_in
from bench.service.estimate_cache import rough_curve
from bench.service.estimate_correction import corrected
from bench.service.file_lengths import keep_stand_in, lengths_of_file
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD

ANSWER_LENGTH_ASSUMED = (
    "The estimate assumes answers of {:,} tokens, because nobody has measured how long the answers "
    "to these requests are. Longer answers cost more. Benchmark them, or give each request in the "
    'file its "output tokens".'
)


def load_simulator() -> None:
    """Loads the simulator's compiled loop, and compiles it if this installation has not yet."""
    one_token = np.ones(1)
    server = SimulatedServer(Timing(step_s=1.0), SMALL_CARD)
    simulate(server, Requests(one_token, one_token), np.zeros(1))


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


def _curve_of_model(
    library: Library,
    name: str,
    gpu: str,
    settings: EngineSettings,
    workload: Workload,
    lengths: FileLengths | None = None,
) -> Run:
    """Returns a model's curve: calibrated if the store allows, and otherwise rough."""
    basis = basis_of_model(library, name, gpu, settings, workload, lengths)
    if basis.calibrated_on or basis.correction:
        return curve(library, basis, PredictionQuery())
    name, gpu, settings, workload = with_defaults_filled_in(name, gpu, settings, workload)
    subject = subject_named(name, settings.precision)
    return rough_curve(subject, hardware.choose(gpu), settings, workload, lengths)


def estimate_of(
    library: Library, subject: SizedModel, gpu: str, settings: EngineSettings, workload: Workload
) -> Run:
    """Returns a rough curve for a model that has no name to look up, such as an uploaded config."""
    check_workload(workload)
    likely = replace(
        workload, output_tokens=workload.output_tokens or workload.likely_output_tokens
    )
    asked = subject, hardware.choose(gpu), settings, simulable(likely)
    basis = corrected(library, estimate_basis(*asked))
    return predict_curve(basis, PredictionQuery()) if basis.correction else rough_curve(*asked)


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
    settings, known, stand_in, lengths = requests_to_simulate(library, name, settings, workload)
    estimated = _curve_of_model(library, name, gpu, settings, stand_in, lengths)
    if not workload.upload:
        return estimated
    warnings = [] if lengths else [only_mean_lengths(workload)]
    guess = assumed_lengths(workload, known)
    assert estimated.prediction is not None
    return replace(
        estimated,
        prediction=replace(estimated.prediction, guesses_answer_length=bool(guess)),
        warnings=(*estimated.warnings, *guess, *warnings),
    )


class SimulatedRequests(NamedTuple):
    """What an estimate simulates for one model, on any hardware."""

    settings: EngineSettings
    known: Workload
    """The workload, with the lengths that this model's answers are taken to have."""
    stand_in: Workload
    """A generated workload like it."""
    lengths: FileLengths | None


def requests_to_simulate(
    library: Library, name: str, settings: EngineSettings, workload: Workload
) -> SimulatedRequests:
    check_workload(workload)
    settings, known = with_known_lengths(library, name, settings, workload.with_thinking(0))
    lengths = lengths_of_file(library, workload)
    stand_in = simulable(known, lengths)
    if lengths:
        keep_stand_in(library, stand_in, lengths)
    return SimulatedRequests(settings, known, stand_in, lengths)


def assumed_lengths(workload: Workload, known: Workload) -> list[str]:
    """Returns the warning that the answers' length is a guess, if it is."""
    is_guess = not workload.output_tokens and known.output_tokens == workload.likely_output_tokens
    return [ANSWER_LENGTH_ASSUMED.format(known.output_tokens)] if is_guess else []


def simulable(workload: Workload, lengths: FileLengths | None = None) -> Workload:
    """Replaces a file or another tool's workload with a built-in one of the same mean lengths.

    `lengths` are the file's own.
    """
    if not (workload.second_hand or workload.upload):
        return workload
    built_in, means = catalogue.workloads(), (workload.input_tokens, workload.output_tokens)
    if workload.name in built_in and not lengths:
        return built_in[workload.name].with_lengths(*means)
    if not all(means):
        raise InputError(f"An estimate needs its lengths, which {workload.label} does not state.")
    usual = built_in[USUAL_WORKLOAD].with_lengths(*means)
    usual = replace(usual, title=workload.label, sla=workload.sla or usual.sla)
    if workload.upload and workload.arrival in ("constant", "bursty"):
        usual = replace(usual, arrival=workload.arrival, burstiness=workload.burstiness)
    if lengths is None:
        return with_replay_of(workload, usual) if workload.has_sessions else usual
    return replace(
        with_replay_of(workload, usual) if lengths.trace else usual,
        shared_prefix_tokens=lengths.shared,
        longest_request_tokens=workload.longest_request_tokens,
    )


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
                    library, run.model, gpu, stated_settings(run), workload
                )
    return estimates


def estimates_beside(
    library: Library, compared: Sequence[Run], assumptions: Assumptions
) -> dict[str, Run]:
    """Returns what `Question.estimates` holds: second opinions, and curves in place of some tests.

    Neither a closed loop nor one server's replay of a trace can say how many servers a peak needs
    within an SLA. The simulator can, once it is calibrated on their requests.
    """
    estimates = second_opinions(library, compared)
    if not assumptions.peak:
        return estimates
    for run in compared:
        is_closed_loop = not any(step.rate or step.users for step in run.steps if step.valid)
        is_trace = run.workload.arrival == "trace"
        if not ((is_closed_loop or is_trace) and usable_steps(run)):
            continue
        with suppress(InputError):
            if is_trace and (basis := basis_of(library, run)).trace:
                estimates[run.id] = curve(library, basis, PredictionQuery())
            elif is_closed_loop and assumptions.sla.limits:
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
