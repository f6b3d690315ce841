"""Chooses a prediction's basis: calibration on a run if one is usable, or else a rough estimate."""

from collections.abc import Iterable

from msgspec.structs import replace

from bench.core import catalogue, hardware, thinking
from bench.core.run import Run
from bench.core.setups import ENGINE_ARGS, SERVER_SETTINGS, EngineSettings, Setup
from bench.core.workload import MIN_INPUT_TOKENS, Workload
from bench.memory.needs import chosen_settings
from bench.predict.basis import NO_LENGTHS, Basis
from bench.predict.calibration import calibrate, usable_steps
from bench.predict.rough import find_rough

NO_PRECISION = "The run does not state its precision, so 16-bit is assumed."


def basis_for_run(run: Run, others: Iterable[Run]) -> Basis:
    """Returns the basis for predicting from a run, calibrated on that run itself if possible.

    `others` are the same model's runs, best first. They are read only if they are needed.
    """
    run = replace(run, setup=replace(run.setup, settings=thinking.settings_to_repeat(run)))
    if usable_steps(run):
        return calibrate(run)
    workload, assumed = _generated_workload(run)
    settings, model = run.setup.settings, catalogue.find_model(run.model)
    if model and not model.runs_in("16-bit"):
        settings = replace(settings, precision=settings.precision or next(iter(model.checkpoints)))
    if prediction := run.prediction:  # reuse the run that this prediction was calibrated on
        others = (other for other in others if other.id == prediction.calibrated_on)
    basis = basis_for_model(run.model, run.setup.gpu, _with_precision(settings), workload, others)
    if settings.precision is None and not basis.calibrated_on:
        assumed.append(NO_PRECISION)
    return basis.with_warnings(*assumed)


def basis_for_model(
    model: str, gpu: str | None, settings: EngineSettings, workload: Workload, others: Iterable[Run]
) -> Basis:
    """Returns a basis calibrated on the first usable run of `others` with this GPU and settings.

    If there is none, it returns a rough estimate.
    """
    for other in others:
        same_gpu = hardware.name_of(other.setup) == hardware.name_of(
            Setup(gpu=gpu, settings=settings)
        )
        run_settings = other.setup.settings
        if same_gpu and _has_same_speed_settings(other, settings) and usable_steps(other):
            # Thinking changes the lengths, and not the server's pace.
            asked = replace(
                run_settings, thinking=settings.thinking, thinking_tokens=settings.thinking_tokens
            )
            basis = calibrate(replace(other, setup=replace(other.setup, settings=asked)))
            basis = basis.with_workload(workload)
            return basis if run_settings.precision else basis.with_warnings(NO_PRECISION)
    return find_rough(model, gpu, settings, workload)


def only_mean_lengths(workload: Workload) -> str:
    """Returns the warning that an uploaded workload is simulated by its mean lengths alone."""
    return (
        f"The estimate uses only the mean lengths of {workload.label}. Very uneven requests need "
        "more servers, and requests that share a long prefix need fewer."
    )


def _with_precision(settings: EngineSettings) -> EngineSettings:
    return replace(settings, precision=settings.precision or "16-bit")


def _has_same_speed_settings(run: Run, settings: EngineSettings) -> bool:
    asked = chosen_settings(run.model, replace(run.setup, settings=settings))
    return _speed_settings(chosen_settings(run.model, run.setup)) == _speed_settings(asked)


def _speed_settings(settings: EngineSettings) -> tuple[object, ...]:
    """Returns the values of the settings that affect speed, without those that Sizeup picks."""
    chosen = (setting for setting in (*SERVER_SETTINGS, ENGINE_ARGS) if not setting.automatic)
    return tuple(setting.value(_with_precision(settings)) for setting in chosen)


def _generated_workload(run: Run) -> tuple[Workload, list[str]]:
    """Returns a generated workload like the run's, and warnings of what had to be assumed."""
    workload, api = run.workload, catalogue.workloads()["api"]
    if not (workload.second_hand or workload.upload):
        return workload, []
    step = run.steps[0] if run.steps else None
    prompt = workload.input_tokens or (step and step.input_tokens)
    answer = workload.output_tokens or (step and step.output_tokens)
    assumed = [] if prompt and answer else [NO_LENGTHS]
    if workload.upload:
        assumed.append(only_mean_lengths(workload))
    prompt_tokens = max(MIN_INPUT_TOKENS, round(prompt)) if prompt else None
    answer_tokens = max(1, round(answer) - workload.thinking_tokens) if answer else None
    generated = api.with_lengths(prompt_tokens, answer_tokens)
    return generated.with_thinking(workload.thinking_tokens), assumed
