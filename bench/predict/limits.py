"""Infers the limits of the engine that made a run: its batch size and the size of its KV cache."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.model_shape import GIB
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.step import Step
from bench.memory.fit import (
    CPU,
    SMALL_CARD,
    Batching,
    Fit,
    GpuMemory,
    fit_memory,
    fit_on_own_engine,
)
from bench.memory.subject import SizedModel, from_catalogue
from bench.predict.layer_costs import DENSE, Layout, layout_of, token_bytes
from bench.predict.simulator import Requests
from bench.stats.step_summary import in_flight

LEAST_KV_PCT = 0.5
HIDDEN_STATE = 0.5
"""If the usage gauge implies under this share of the logged cache, each request also holds a state
that the logged size leaves out.
"""


def most_decoding(step: Step) -> int:
    """Returns the most requests that were being answered at any one moment of the step."""
    assert step.records is not None
    good = step.records.succeeded()
    firsts, lasts = np.sort(good["first_token_s"]), np.sort(good["last_token_s"])
    ended = np.searchsorted(lasts, firsts, side="right")
    return int((np.arange(1, len(good) + 1) - ended).max(initial=1))


def _card(setup: Setup) -> GpuMemory | None:
    cards = hardware.of(setup)
    return GpuMemory.of(cards.gpu) if cards and cards.gpu else None


def _card_count(run: Run) -> int:
    cards = hardware.of(run.setup)
    return cards.count if cards else run.setup.settings.tensor_parallel_size


def subject_of(run: Run) -> SizedModel | None:
    """Returns the run's model for sizing, or None if it is not in the catalogue.

    An unstated precision is taken as 16-bit, which leaves the least room, if the model has that.
    """
    if (model := catalogue.find_model(run.model)) is None:
        return None
    precision = run.setup.settings.precision or "16-bit"
    if not (model.runs_in("16-bit") or model.runs_in(precision)):
        precision = next(iter(model.checkpoints))
    return from_catalogue(model, precision).under(run.setup.settings)


def layout_of_run(run: Run, variety: float) -> Layout:
    """Returns the layout of the run's model, or a dense one if the model is unknown."""
    subject = subject_of(run)
    return (
        layout_of(subject.shape, _card_count(run), subject.kv_bits, variety) if subject else DENSE
    )


def default_batching(setup: Setup) -> Batching:
    """Returns vLLM's default batch limits on the set-up's hardware."""
    if card := _card(setup):
        return card.batching
    on_cpu = "cpu" in f"{setup.gpu} {setup.engine_version}".lower()
    return CPU if on_cpu else SMALL_CARD


def batching_of(run: Run, steps: Sequence[Step]) -> list[Batching]:
    """Returns the batch limits that the run's engine may have had, for calibration to try.

    A server that Sizeup did not start can have a lower limit than the default.
    """
    default = default_batching(run.setup).under(run.setup.settings)
    if run.setup.settings.max_num_seqs:
        return [default]
    largest_batch = max(map(most_decoding, steps))
    limits = [Batching(max(default.tokens, largest_batch), max(default.sequences, largest_batch))]
    most_in_flight = max(
        in_flight(step.records, step.records["scheduled_s"]).max() for step in steps if step.records
    )
    if (
        not run.setup.command
        and largest_batch < default.sequences
        and most_in_flight > 1.25 * largest_batch + 1
    ):
        limits.append(default._replace(sequences=largest_batch))
    return limits


def kv_tokens_of(
    run: Run, steps: Sequence[Step], sample: Requests, layout: Layout = DENSE
) -> int | None:
    """Returns the size of the run's KV cache in tokens, or None if that is unknown.

    It comes from vLLM's log, or its usage gauge, or the memory fit, in that order. It is never less
    than the longest request took.
    """
    stated, gauged = (
        _kv_tokens_from_log(run, layout),
        _kv_tokens_from_gauge(steps, sample.shared, layout),
    )
    if stated and gauged and gauged < HIDDEN_STATE * stated:
        stated = None
    tokens = stated or gauged or kv_tokens_by_fit(run)
    if tokens is None:
        return None
    return max(tokens, int(layout.held((sample.prompts + sample.answers).max())) + 1)


def _kv_tokens_from_log(run: Run, layout: Layout) -> int | None:
    """Returns the size that vLLM logged, in the units of `Layout`.

    For a model with windows or state, vLLM logs the number of full-length requests that fit, times
    that length, so this converts it.
    """
    stated, subject, card = run.setup.kv_cache_tokens, subject_of(run), _card(run.setup)
    uneven = (layout.window or layout.state_tokens) and run.setup.settings.max_model_len
    if not (uneven and stated and subject and card):
        return stated
    fit = _fit(run, subject, card)
    return _gib_to_tokens(run, subject, stated / fit.context * fit.request_gib)


def _kv_tokens_from_gauge(steps: Sequence[Step], shared: int, layout: Layout) -> int | None:
    """Estimates the cache's size from the tokens in flight and vLLM's gauge of its use."""
    tokens = percent = 0.0
    for step in steps:
        assert step.records is not None
        good = step.records.succeeded()
        first, last = good["first_token_s"], good["last_token_s"]
        readings = [
            sample
            for sample in step.telemetry.samples
            if (sample.kv_cache_pct or 0) >= LEAST_KV_PCT
        ]
        for reading in readings[:: 1 + len(readings) // 30]:
            live = (first <= reading.at_s) & (reading.at_s < last)
            # With prompts being read or requests preempted, the rows cannot tell what was held.
            if live.any() and abs(live.sum() - (reading.running or 0)) <= 0.1 * live.sum():
                progress = (reading.at_s - first[live]) / (last[live] - first[live])
                lengths = (
                    good["input_tokens"][live] - shared + progress * good["output_tokens"][live]
                )
                tokens = tokens + shared + sum(map(layout.held, lengths.tolist()))
                percent += reading.kv_cache_pct or 0
    return round(100 * tokens / percent) if tokens > 0 else None


def kv_tokens_by_fit(run: Run) -> int | None:
    """Returns the size that the memory fit gives the run's KV cache, or None if it gives none."""
    subject, card = subject_of(run), _card(run.setup)
    if not (subject and card):
        return None
    fit = _fit(run, subject, card)
    return _gib_to_tokens(run, subject, fit.room_gib) if fit.has_room else None


def _fit(run: Run, subject: SizedModel, card: GpuMemory) -> Fit:
    settings = replace(run.setup.settings, tensor_parallel_size=_card_count(run))
    weights = subject.weight_bytes(settings.language_model_only)
    # Where Sizeup started vLLM on a card, a share that is not set is nearly all of it.
    fit = fit_on_own_engine if run.setup.command and run.setup.driver else fit_memory
    return fit(subject.shape, weights, card, settings, subject.kv_bits)


def _gib_to_tokens(run: Run, subject: SizedModel, gib: float) -> int:
    return int(gib * GIB / token_bytes(subject.shape, _card_count(run), subject.kv_bits))
