"""Chooses a prediction's basis: calibration on a run if one is usable, or else a rough estimate."""

from collections.abc import Iterable

from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.run import Run
from bench.core.setups import EngineSettings, Setup
from bench.core.workload import MIN_INPUT_TOKENS, Workload
from bench.memory.needs import chosen_settings
from bench.predict.basis import NO_LENGTHS, Basis, only_mean_lengths
from bench.predict.calibration import calibrate, usable_steps
from bench.predict.observed import observed_basis
from bench.predict.other_settings import basis_under, change_of_unknown_effect
from bench.predict.query import with_replay_of
from bench.predict.rough import find_rough
from bench.predict.simulable import OF_THE_SCHEDULER, check_settings, speed_arguments

NO_PRECISION = "The run does not state its precision, so 16-bit is assumed."


def basis_for_run(run: Run, others: Iterable[Run]) -> Basis:
    """Returns the basis for predicting from a run, calibrated on that run itself if possible.

    `others` are the same model's runs, best first. They are read only if they are needed.
    """
    if run.observation:
        return observed_basis(run)
    if usable_steps(run):
        check_settings(run.setup.settings, calibrated=True)
        return calibrate(run)
    if prediction := run.prediction:  # reuse the run that this prediction was calibrated on
        others = (other for other in others if other.id == prediction.calibrated_on)
    return basis_for_set_up(run, run.setup.gpu, stated_settings(run), others)


def stated_settings(run: Run) -> EngineSettings:
    """Returns a run's settings, without a context that was only sized for its own lengths."""
    settings = run.setup.settings
    return settings if run.prediction else replace(settings, max_model_len=None)


def basis_for_set_up(
    run: Run, gpu: str | None, settings: EngineSettings, others: Iterable[Run]
) -> Basis:
    """Returns the basis for a run's model and workload, on this GPU and with these settings."""
    workload, assumed = _generated_workload(run)
    model = catalogue.find_model(run.model)
    if model and not model.runs_in("16-bit"):
        settings = replace(settings, precision=settings.precision or next(iter(model.checkpoints)))
    basis = basis_for_model(run.model, gpu, _with_precision(settings), workload, others)
    if settings.precision is None and not basis.calibrated_on:
        assumed.append(NO_PRECISION)
    return basis.with_warnings(*assumed)


def basis_for_model(
    model: str, gpu: str | None, settings: EngineSettings, workload: Workload, others: Iterable[Run]
) -> Basis:
    """Returns a basis calibrated on a usable run of `others` whose timings hold for this set-up.

    A run with the very same settings is preferred. If there is none at all, it is a rough estimate.
    """
    wanted = Setup(gpu=gpu, settings=settings)
    run = _closest_run(wanted, others)
    if run is None:
        return find_rough(model, gpu, settings, workload)
    check_settings(settings, calibrated=True)
    own = observed_basis(run) if run.observation else calibrate(run)
    basis = basis_under(run, own, _on_the_run(run, wanted)).with_workload(workload)
    return basis if run.setup.settings.precision else basis.with_warnings(NO_PRECISION)


def has_same_timings(run: Run, wanted: Setup) -> bool:
    """Tells whether a step would take as long on this set-up as on the run's."""

    def key(setup: Setup) -> tuple[object, ...]:
        settings = _with_precision(setup.settings)
        cards = hardware.name_of(setup) or settings.tensor_parallel_size
        return cards, settings.precision, settings.spec_method, speed_arguments(settings)

    return key(run.setup) == key(wanted)


def _closest_run(wanted: Setup, others: Iterable[Run]) -> Run | None:
    closest = None
    for run in others:
        if not (has_same_timings(run, wanted) and (run.observation or usable_steps(run))):
            continue
        own, asked = run.setup.settings, _on_the_run(run, wanted)
        if change_of_unknown_effect(run, asked):
            continue
        if all(x.value(own) == x.value(asked) for x in OF_THE_SCHEDULER if not x.automatic):
            return run
        closest = closest or run
    return closest


def _on_the_run(run: Run, wanted: Setup) -> EngineSettings:
    """Returns the wanted settings, with the run's own where Sizeup would choose them."""
    own, asked = run.setup.settings, wanted.settings
    chosen = chosen_settings(run.model, run.setup)
    filled_in = {
        setting.name: setting.value(own)
        for setting in OF_THE_SCHEDULER
        if setting.value(chosen) != setting.value(own) and not setting.value(asked)
    }
    return replace(
        asked,
        precision=own.precision,
        tensor_parallel_size=own.tensor_parallel_size,
        gpu_memory_utilization=asked.gpu_memory_utilization or own.gpu_memory_utilization,
        **filled_in,
    )


def _with_precision(settings: EngineSettings) -> EngineSettings:
    return replace(settings, precision=settings.precision or "16-bit")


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
    if workload.upload:
        generated = with_replay_of(workload, generated)
    return generated.with_thinking(workload.thinking_tokens), assumed
