"""Fits the simulator to a run, by replaying the run's own requests through it."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from bench import wording
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.step import Step
from bench.memory.cache import BLOCK_TOKENS
from bench.memory.subject import from_catalogue
from bench.predict.basis import Basis
from bench.predict.least_squares import Fitted, fit_positive
from bench.predict.limits import batching_of, kv_tokens_of, layout_of_run, subject_of
from bench.predict.platform import platform_of
from bench.predict.replays import (
    Replay,
    previous_turns,
    replay_of,
    sample_of,
    steps_to_replay,
    successes,
)
from bench.predict.roofline import timing_on
from bench.predict.rough import roofline
from bench.predict.saturation import saturation
from bench.predict.simulator import Requests, SimulatedServer
from bench.predict.timing import Timing
from bench.predict.timing_forms import Form, first_guesses, free_form, rescaled_form
from bench.stats.predicted_band import WELL_LOADED, with_unseen_load
from bench.stats.run_cache import per_run

LEAST_REQUESTS = 5
NOISE = 0.08
"""The standard deviation of one observation's logarithm."""
# Standard deviations of log speed: from one minute to the next, and for each e-fold of length.
DRIFT = 0.05
EXTRAPOLATION = 0.04
BUSY_BATCH = 32
POOR_FIT = 0.2
FREE_FORM_HANDICAP = 1.5
"""Free timings must fit so much better than the rescaled estimate, as they extrapolate worse."""


class Calibrated(NamedTuple):
    """A form, and the values of it that fit some replays best."""

    form: Form
    fitted: Fitted

    @property
    def server(self) -> SimulatedServer:
        return self.form.server(self.fitted.values)


@per_run
def usable_steps(run: Run) -> list[Step]:
    """Returns the steps that can be calibrated on, or none if they hold too few requests.

    A step needs a record for each request, few failures and known lengths.
    """

    def usable(step: Step) -> bool:
        good = step.records.succeeded() if step.records and step.valid else None
        if not good or not step.records or len(good) < 0.95 * len(step.records):
            return False
        if (good["timed_tokens"] < 0.9 * good["output_tokens"] - 2).mean() > 0.05:
            return False  # their first chunks came late, and would pass for slow prefill
        has_prompts = np.isfinite(good["input_tokens"]).all() or step.input_tokens
        has_load = step.rate or step.concurrency or step.users or step.window_s is None
        return bool(has_prompts and has_load and (good["output_tokens"] >= 1).all())

    steps = [] if run.is_simulated else list(filter(usable, run.steps))
    return steps if sum(len(step.records or ()) for step in steps) >= LEAST_REQUESTS else []


def calibrate(run: Run) -> Basis:
    """Fits the simulator's timings to a run, and returns the result as a basis for predictions."""
    steps = usable_steps(run)
    if not steps:
        raise InputError(f"Run {run.id} has too few per-request rows good enough to calibrate on.")
    sample = sample_of(run, steps)
    prompts = sample.prompts
    replays = [replay_of(run, step) for step in steps_to_replay(steps)]
    layout = layout_of_run(run, roofline().efficiency.variety)
    caches_prefixes = run.setup.settings.prefix_caching != "off"
    cached_sample = sample if caches_prefixes else sample._replace(shared=0)
    kv_tokens = kv_tokens_of(run, steps, cached_sample, layout)
    # A step's own history replaces this share, which then serves only to judge the saturation.
    history_share = run.workload.repeated_share or run.workload.history_share
    limits = [
        SimulatedServer(
            Timing(),
            batching,
            kv_tokens,
            history_share,
            layout,
            caches_prefixes,
            block_tokens=run.setup.kv_block_tokens or BLOCK_TOKENS,
        )
        for batching in batching_of(run, steps)
    ]
    guesses = first_guesses(list(map(successes, steps)), cached_sample)
    calibrated = best_fit(run, limits, guesses, replays)
    server = calibrated.server
    error_by_step = np.array([replay.log_errors(server)[1].mean() for replay in replays])
    misfit = float(np.sqrt((error_by_step**2).mean()))
    best_rps = max(step.throughput_rps or 0 for step in steps)
    reached = max(1e-3, best_rps / saturation(server, sample)[0])
    return Basis(
        model=run.model,
        setup=run.setup,
        workload=run.workload,
        server=server._replace(history_share=0.0),
        sample=sample,
        template_tokens=max(0, _template_tokens(run, steps, sample)),
        error=partial(speed_error, calibrated, misfit, reached, sample),
        calibrated_on=run.id,
        sla=str(run.searched_sla) if run.searched_sla else run.workload.sla,
        credit=f"Simulated, after calibration on {len(prompts):,} requests of run {run.id}.",
        warnings=_warnings(server, misfit, reached),
    )


def _template_tokens(run: Run, steps: Sequence[Step], sample: Requests) -> int:
    """Returns how many tokens more than the workload's the server counted in a mean prompt."""
    if run.workload.upload or run.workload.second_hand:
        return 0
    if not run.workload.has_sessions:
        return round(float(sample.prompts.mean()) - (run.workload.input_tokens or 0))
    # A brief test's turns are not of the mean length, so each is held against its own plan.
    excess: list[float] = []
    for good in map(successes, steps):
        previous = previous_turns(good)
        excess += (good["input_tokens"][previous] - good["repeated_tokens"])[previous >= 0].tolist()
    known = [tokens for tokens in excess if not math.isnan(tokens)]
    return round(fmean(known)) if known else 0


def best_fit(
    run: Run,
    limits: Sequence[SimulatedServer],
    guesses: Sequence[Timing],
    replays: Sequence[Replay],
) -> Calibrated:
    """Fits each form of timings under each of the limits that the server may have had."""
    subject, platform = subject_of(run), platform_of(run.setup)
    # An unknown model is taken to have the proportions of the commonest kind.
    proportions = subject or from_catalogue(
        catalogue.models()["llama-3.1-8b"], run.setup.settings.precision or "16-bit"
    )
    forms = [
        (free_form(proportions, server._replace(timing=guess)), FREE_FORM_HANDICAP)
        for guess in guesses
        for server in limits
    ]
    if subject and platform:
        timing = timing_on(subject, platform, roofline().efficiency)
        ahead = platform.generation == "asynchronous"
        estimated = (server._replace(timing=timing, plans_ahead=ahead) for server in limits)
        forms += [(rescaled_form(server), 1) for server in estimated]
    fits = [(_fit(form, replays), handicap) for form, handicap in forms]
    return min(fits, key=lambda fit: fit[0].fitted.loss * fit[1])[0]


def _fit(form: Form, replays: Sequence[Replay]) -> Calibrated:
    def residuals(values: Floats) -> Floats:
        server = form.server(values)
        errors = [
            part * math.sqrt(replay.weight) / NOISE
            for replay in replays
            for part in replay.log_errors(server)
        ]
        return np.concatenate([*errors, form.priors(values)])

    return Calibrated(form, fit_positive(residuals, form.start))


def speed_error(
    calibrated: Calibrated, misfit: float, reached: float, sample: Requests, asked: Requests
) -> float:
    """Returns the factor by which the speed on `asked` may be out: two standard deviations.

    It combines drift, the misfit, the parameters' uncertainty, and how far the lengths and load are
    from the run's. `reached` is the share of the predicted saturation that the run completed.
    """
    form, fitted = calibrated
    cost_s, nudges = _busy_cost_s(calibrated.server, asked), np.exp(0.01 * np.eye(len(form.start)))
    nudged_s = [_busy_cost_s(form.server(fitted.values * nudge), asked) for nudge in nudges]
    shares = np.log(np.array(nudged_s) / cost_s) / 0.01
    distance = distance_between(asked, sample)
    parameter_sd = math.sqrt(float(shares @ fitted.covariance @ shares))
    spread = math.hypot(DRIFT, misfit / 2, parameter_sd, EXTRAPOLATION * distance)
    return with_unseen_load(math.exp(2 * spread), reached)


def distance_between(asked: Requests, sample: Requests) -> float:
    """Returns how far apart two sets of requests' mean lengths are, in e-folds."""
    return math.hypot(
        math.log(asked.prompts.mean() / max(1, sample.prompts.mean())),
        math.log(asked.answers.mean() / sample.answers.mean()),
    )


def _busy_cost_s(server: SimulatedServer, asked: Requests) -> float:
    """Returns roughly the engine's time for one such request, while it is busy."""
    timing, answer = server.timing, float(asked.answers.mean())
    prompt = float(asked.prompts.mean()) - asked.shared
    tokens = BUSY_BATCH * (1 + prompt / answer)
    experts_s = timing.experts_s * server.layout.experts_read(BUSY_BATCH)
    step_s = (
        timing.step_s
        + timing.batch_s * math.sqrt(BUSY_BATCH)
        + math.hypot(timing.weights_s, tokens * timing.weights_token_s)
        + math.hypot(experts_s, tokens * timing.experts_token_s)
    )
    token_s = step_s / BUSY_BATCH + timing.sequence_s + prompt * timing.context_token_s
    return prompt * timing.prompt_token_s + answer * token_s


def _warnings(server: SimulatedServer, misfit: float, reached: float) -> tuple[str, ...]:
    warnings = []
    if misfit > POOR_FIT:
        warnings.append(
            f"The simulator is {misfit:.0%} out on the run that it was fitted to. That server may "
            "have been noisy, or may not batch requests as vLLM does."
        )
    if reached < WELL_LOADED / 2:
        warnings.append(
            f"The run reached only {wording.number(100 * reached, 1)}% of the most that the server "
            "is predicted to carry, so heavier loads are a guess. Measure its capacity to be sure."
        )
    if server.kv_tokens is None:
        warnings.append(
            "The size of the server's KV cache is unknown. If it fills up, the real capacity will "
            "be lower than predicted."
        )
    return tuple(warnings)
