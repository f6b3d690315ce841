"""Chooses what a prediction starts from: calibration where a run allows it, or else roofline."""

from collections.abc import Iterable

from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.run import Run
from bench.core.setups import ENGINE_ARGS, SERVER_SETTINGS, EngineSettings, Setup
from bench.core.workload import MIN_INPUT_TOKENS, Workload
from bench.memory.needs import chosen_settings
from bench.predict.basis import NO_LENGTHS, Basis
from bench.predict.calibration import calibrate, usable_steps
from bench.predict.rough import find_rough

NO_PRECISION = "The run does not state its precision, so 16-bit is assumed."


def basis_for_run(run: Run, others: Iterable[Run]) -> Basis:
    """`others` are the same model's runs, best first. They are read only if they are needed."""
    if usable_steps(run):
        return calibrate(run)
    workload, assumed = _known(run)
    settings, model = run.setup.settings, catalogue.find_model(run.model)
    if model and not model.runs_in("16-bit"):
        settings = replace(settings, precision=settings.precision or next(iter(model.checkpoints)))
    if made_from := run.prediction:  # it goes back to the server that it was simulated on
        others = (other for other in others if other.id == made_from.calibrated_on)
    basis = basis_for_model(run.model, run.setup.gpu, _with_precision(settings), workload, others)
    if settings.precision is None and not basis.calibrated_on:
        assumed.append(NO_PRECISION)
    return basis.warning(*assumed)


def basis_for_model(
    model: str, gpu: str | None, settings: EngineSettings, workload: Workload, others: Iterable[Run]
) -> Basis:
    for other in others:
        same_gpu = hardware.name_of(other.setup) == hardware.name_of(
            Setup(gpu=gpu, settings=settings)
        )
        theirs = other.setup.settings
        if same_gpu and _paced_alike(other, settings) and usable_steps(other):
            # Thinking changes the lengths, and not the server's pace.
            asked = replace(
                theirs, thinking=settings.thinking, thinking_tokens=settings.thinking_tokens
            )
            basis = calibrate(replace(other, setup=replace(other.setup, settings=asked)))
            return basis.serving(workload).warning(*[NO_PRECISION] * (not theirs.precision))
    return find_rough(model, gpu, settings, workload)


def only_mean_lengths(workload: Workload) -> str:
    return f"Of {workload.label}, only the mean lengths are used."


def _with_precision(settings: EngineSettings) -> EngineSettings:
    return replace(settings, precision=settings.precision or "16-bit")


def _paced_alike(run: Run, settings: EngineSettings) -> bool:
    asked = chosen_settings(run.model, replace(run.setup, settings=settings))
    return _pace_setters(chosen_settings(run.model, run.setup)) == _pace_setters(asked)


def _pace_setters(settings: EngineSettings) -> tuple[object, ...]:
    chosen = (x for x in (*SERVER_SETTINGS, ENGINE_ARGS) if not x.automatic)
    return tuple(x.value(_with_precision(settings)) for x in chosen)


def _known(run: Run) -> tuple[Workload, list[str]]:
    """The run's workload as one that can be generated, and what had to be assumed for that."""
    own, api = run.workload, catalogue.workloads()["api"]
    if not (own.second_hand or own.upload):
        return own, []
    step = run.steps[0] if run.steps else None
    prompt = own.input_tokens or (step and step.input_tokens)
    answer = own.output_tokens or (step and step.output_tokens)
    assumed = [] if prompt and answer else [NO_LENGTHS]
    if own.upload:
        assumed.append(only_mean_lengths(own))
    prompt_tokens = max(MIN_INPUT_TOKENS, round(prompt)) if prompt else None
    answer_tokens = max(1, round(answer) - own.thinking_tokens) if answer else None
    return api.with_lengths(prompt_tokens, answer_tokens).with_thinking(
        own.thinking_tokens
    ), assumed
