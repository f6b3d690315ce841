"""Fits the simulator to a history, and says how far the fitted server may be from the real one."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from bench.core import catalogue
from bench.core.request_records import Floats
from bench.core.run import Run
from bench.memory.subject import from_catalogue
from bench.observe import limits
from bench.observe.history import History
from bench.observe.stretches import Replay, Stretch, replay_of
from bench.observe.traffic import bunching
from bench.predict.basis import generated_lengths
from bench.predict.calibration import Calibrated, speed_error
from bench.predict.least_squares import fit_positive
from bench.predict.limits import default_batching, kv_tokens_by_fit, layout_of_run, subject_of
from bench.predict.platform import platform_of
from bench.predict.roofline import timing_on
from bench.predict.rough import roofline
from bench.predict.saturation import saturation
from bench.predict.simulator import Requests, SimulatedServer
from bench.predict.timing import Timing
from bench.predict.timing_forms import Form, free_form, rescaled_form, roofline_form
from bench.stats.predicted_band import combined_error

NOISES = ((0.08, 1.0), (0.025, 0.3), (0.05, 0.7))
"""For each of `Means`, its log's standard deviation: a steady part, and one ÷ √(the requests)."""
FREE_FORM_HANDICAP = 2.0
"""Free timings must fit so much better, as they miss where a GPU runs out of arithmetic."""
FORM_ERROR = 1.15
"""What the simulator's formulas miss of a real server, even if they fit its means exactly. It was
set so that the range holds the truth in `benchmarks.observed_capacity`."""
CALMER_BY, CLEARLY_BETTER = 1.6, 0.85
"""Arrivals are tried so much less bunched, for as long as that leaves this share of the loss."""


class Fit(NamedTuple):
    server: SimulatedServer
    error: float
    """The factor by which the real server may be slower or quicker, at the loads that were seen."""
    misfit: float
    """How far the simulated latencies are from the reported ones, beyond chance."""
    saturation_rps: float
    highest_rps: float
    """The highest load that it was fitted to."""
    burstiness: float
    """How bunched the arrivals are, as in a `Workload`."""

    @property
    def reached(self) -> float:
        return self.highest_rps / self.saturation_rps


def fit_server(history: History, stretches: Sequence[Stretch], run: Run) -> Fit:
    """Returns the simulated server that reports what the real ones did.

    `run` has the model, set-up and workload, and no steps yet.
    """
    sample, burstiness = generated_lengths(run.workload), bunching(history)
    replay = replay_of(history, stretches, sample, burstiness)
    forms = _forms(run, _limits(history, run, sample), replay, sample)
    with ThreadPoolExecutor(len(forms)) as threads:  # the simulator releases the GIL
        fits = list(threads.map(lambda each: _fit(each[0], replay, history), forms))
    losses = [fit.fitted.loss * handicap for fit, (_, handicap) in zip(fits, forms, strict=True)]
    best = fits[int(np.argmin(losses))]

    # Counts also vary if the rate itself wanders, which queues nobody. The latencies tell which.
    while burstiness > 1:
        calmer = round(burstiness / CALMER_BY, 1) if burstiness > 1.2 * CALMER_BY else 1.0
        calmer_replay = replay_of(history, stretches, sample, calmer)
        fit = _fit(best.form._replace(start=best.fitted.values), calmer_replay, history)
        if fit.fitted.loss > CLEARLY_BETTER * best.fitted.loss:
            break
        best, burstiness, replay = fit, calmer, calmer_replay

    misfit = _misfit(best.server, replay)
    error = combined_error(speed_error(best, misfit, 1, sample, sample), FORM_ERROR)
    highest_rps = float(np.sort(replay.rps)[-2:].mean())
    return Fit(
        best.server, error, misfit, saturation(best.server, sample)[0], highest_rps, burstiness
    )


def _limits(history: History, run: Run, sample: Requests) -> SimulatedServer:
    """Returns a server with the replicas' limits, and no timings yet."""
    layout = layout_of_run(run, roofline().efficiency.variety)
    batching = default_batching(run.setup).under(run.setup.settings)
    most_seen = int(np.nanmax(np.nan_to_num(history.gauges.get("running", np.zeros(1)))))
    if not run.setup.settings.max_num_seqs:
        sequences = limits.sequence_limit(history) or max(batching.sequences, most_seen)
        batching = batching._replace(sequences=sequences, tokens=max(batching.tokens, sequences))
    kv_tokens = limits.kv_tokens(history, sample, layout)
    if kv_tokens is None and (fitted := kv_tokens_by_fit(run)):
        kv_tokens = max(fitted, int(layout.held((sample.prompts + sample.answers).max())) + 1)
    return SimulatedServer(Timing(), batching, kv_tokens, run.workload.history_share, layout)


def _forms(
    run: Run, server: SimulatedServer, replay: Replay, sample: Requests
) -> list[tuple[Form, float]]:
    """Returns the families of timings to try, each with the handicap on its loss."""
    subject, platform = subject_of(run), platform_of(run.setup)
    # An unknown model is taken to have the proportions of the commonest kind.
    proportions = subject or from_catalogue(catalogue.models()["llama-3.1-8b"], "16-bit")
    guess = server._replace(timing=_first_guess(replay, sample, server.history_share))
    forms = [(free_form(proportions, guess), FREE_FORM_HANDICAP)]
    if subject and platform:
        timing = timing_on(subject, platform, roofline().efficiency)
        ahead = platform.generation == "asynchronous"
        forms.append((rescaled_form(server._replace(timing=timing, plans_ahead=ahead)), 1.0))
    return [*forms, (roofline_form(proportions, guess, is_known=subject is not None), 1.0)]


def _first_guess(replay: Replay, sample: Requests, history_share: float) -> Timing:
    """Takes the least time for a token as a step, and the rest of the least TTFT as prefill."""
    ttft_s, token_s = (np.nanmin([*each, math.inf]) for each in replay.seen[:2])
    step_s = 0.9 * token_s if token_s < math.inf else ttft_s / 3
    computed = max(1.0, (float(sample.prompts.mean()) - sample.shared) * (1 - history_share))
    prefill_s = max(ttft_s - step_s, ttft_s / 3) if ttft_s < math.inf else computed * step_s / 100
    # If every stretch had a queue, its TTFT is mostly that. Prompts cannot take all of the time.
    each_s = min(prefill_s, 0.3 / float(np.quantile(replay.rps, 0.9))) / computed
    return Timing(step_s, each_s, each_s, min(step_s, prefill_s) / 5, step_s / 10)


def _log_errors(server: SimulatedServer, replay: Replay) -> tuple[Floats, Floats]:
    """Returns the log error of each latency that was reported, and its standard deviation."""
    errors, noises = [], []
    for simulated, seen, requests, (steady, by_chance) in zip(
        replay.simulated(server), replay.seen, replay.requests, NOISES, strict=True
    ):
        is_known = seen > 0
        errors.append(np.log(simulated[is_known] / seen[is_known]))
        noises.append(np.hypot(steady, by_chance / np.sqrt(requests[is_known])))
    return np.concatenate(errors), np.concatenate(noises)


def _fit(form: Form, replay: Replay, history: History) -> Calibrated:
    outside = _time_outside_the_engine(history)
    mean_prompt = float(replay.traffic.requests.prompts.mean())

    def residuals(values: Floats) -> Floats:
        server = form.server(values)
        errors, noises = _log_errors(server, replay)
        lag_s = server.timing.lag_s + mean_prompt * server.timing.tokenise_s
        of_lag = [(lag_s - outside[0]) / outside[1]] if outside else []
        return np.concatenate([errors / noises, of_lag, form.priors(values)])

    return Calibrated(form, fit_positive(residuals, form.start))


def _time_outside_the_engine(history: History) -> tuple[float, float] | None:
    """Returns the part of TTFT that is neither queueing nor prefill, with its standard deviation.

    vLLM's queue time starts only once the step that was under way has ended, so the wait for that
    is taken off.
    """
    totals = history.totals
    decoded = totals["generated_tokens"] - totals["started"]
    if not all(totals.get(name) for name in ("ttft_s", "prefill_s", "finished")) or decoded <= 0:
        return None
    inside_s = (totals.get("queue_s", 0) + totals["prefill_s"]) / totals["finished"]
    ttft_s, step_s = totals["ttft_s"] / totals["started"], totals["decoding_s"] / decoded
    return max(0.0, ttft_s - inside_s - step_s / 2), step_s / 2 + 0.05 * ttft_s


def _misfit(server: SimulatedServer, replay: Replay) -> float:
    errors, noises = (each[: -len(replay.rps)] for each in _log_errors(server, replay))  # latencies
    typical = 1.4826 * float(np.median(np.abs(errors)))
    return math.sqrt(max(0.0, typical**2 - float(np.median(noises)) ** 2))
