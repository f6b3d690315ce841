"""The limits of the engine that made a run: its batch, and its KV cache."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.model_shape import GIB
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.step import Step
from bench.memory.fit import CPU, SMALL_CARD, Batching, Fit, GpuMemory, fit_memory
from bench.memory.subject import Subject, from_catalogue
from bench.predict.layer_costs import DENSE, Layout, layout_of, token_bytes
from bench.predict.simulator import Requests
from bench.stats.step_summary import in_flight

LEAST_KV_PCT = 0.5
HIDDEN_STATE = 0.5
"""A gauge that shows under this share of the stated room tells of a state for each request."""


def most_decoding(step: Step) -> int:
    """The most requests that were being answered at one moment."""
    assert step.records is not None
    good = step.records.succeeded()
    firsts, lasts = np.sort(good["first_token_s"]), np.sort(good["last_token_s"])
    ended = np.searchsorted(lasts, firsts, side="right")
    return int((np.arange(1, len(good) + 1) - ended).max(initial=1))


def _card(setup: Setup) -> GpuMemory | None:
    cards = hardware.of(setup)
    return GpuMemory.of(cards.gpu) if cards and cards.gpu else None


def _count(run: Run) -> int:
    cards = hardware.of(run.setup)
    return cards.count if cards else run.setup.settings.tensor_parallel_size


def subject_of(run: Run) -> Subject | None:
    """An unstated precision is taken as 16-bit, which leaves the least room, if there is one."""
    if (model := catalogue.find_model(run.model)) is None:
        return None
    precision = run.setup.settings.precision or "16-bit"
    if not (model.runs_in("16-bit") or model.runs_in(precision)):
        precision = next(iter(model.checkpoints))
    return from_catalogue(model, precision).under(run.setup.settings)


def layout_of_run(run: Run, variety: float) -> Layout:
    subject = subject_of(run)
    return layout_of(subject.shape, _count(run), subject.kv_bits, variety) if subject else DENSE


def default_batching(setup: Setup) -> Batching:
    on_cpu = "cpu" in f"{setup.gpu} {setup.engine_version}".lower()
    return card.batching if (card := _card(setup)) else CPU if on_cpu else SMALL_CARD


def batching_of(run: Run, steps: Sequence[Step]) -> list[Batching]:
    """What it may have been. A server that Sizeup did not start can have a lower limit."""
    default = default_batching(run.setup).under(run.setup.settings)
    if run.setup.settings.max_num_seqs:
        return [default]
    seen = max(map(most_decoding, steps))
    found = [Batching(max(default.tokens, seen), max(default.sequences, seen))]
    sent = max(in_flight(s.records, s.records["scheduled_s"]).max() for s in steps if s.records)
    if not run.setup.command and seen < default.sequences and sent > 1.25 * seen + 1:
        found.append(default._replace(sequences=seen))
    return found


def kv_tokens_of(
    run: Run, steps: Sequence[Step], sample: Requests, layout: Layout = DENSE
) -> int | None:
    """As vLLM stated it, or from its gauge, or the memory fit. Never less than the run held."""
    stated, gauged = _stated(run, layout), _from_gauge(steps, sample.shared, layout)
    if stated and gauged and gauged < HIDDEN_STATE * stated:
        stated = None
    found = stated or gauged or kv_tokens_by_fit(run)
    if found is None:
        return None
    return max(found, int(layout.held((sample.prompts + sample.answers).max())) + 1)


def _stated(run: Run, layout: Layout) -> int | None:
    """vLLM gives the number of full-length requests that fit, times that length."""
    stated, subject, card = run.setup.kv_cache_tokens, subject_of(run), _card(run.setup)
    uneven = (layout.window or layout.state_tokens) and run.setup.settings.max_model_len
    if not (uneven and stated and subject and card):
        return stated
    fit = _fit(run, subject, card)
    return _tokens(run, subject, stated / fit.context * fit.request_gib)


def _from_gauge(steps: Sequence[Step], shared: int, layout: Layout) -> int | None:
    tokens = percent = 0.0
    for step in steps:
        assert step.records is not None
        good = step.records.succeeded()
        first, last = good["first_token_s"], good["last_token_s"]
        readings = [s for s in step.telemetry.samples if (s.kv_cache_pct or 0) >= LEAST_KV_PCT]
        for reading in readings[:: 1 + len(readings) // 30]:
            live = (first <= reading.at_s) & (reading.at_s < last)
            # With prompts being read or requests preempted, the rows cannot tell what was held.
            if live.any() and abs(live.sum() - (reading.running or 0)) <= 0.1 * live.sum():
                progress = (reading.at_s - first[live]) / (last[live] - first[live])
                own = good["input_tokens"][live] - shared + progress * good["output_tokens"][live]
                tokens, percent = (
                    tokens + shared + sum(map(layout.held, own.tolist())),
                    percent + (reading.kv_cache_pct or 0),
                )
    return round(100 * tokens / percent) if tokens > 0 else None


def kv_tokens_by_fit(run: Run) -> int | None:
    subject, card = subject_of(run), _card(run.setup)
    if not (subject and card):
        return None
    fit = _fit(run, subject, card)
    return _tokens(run, subject, fit.room_gib) if fit.has_room else None


def _fit(run: Run, subject: Subject, card: GpuMemory) -> Fit:
    settings = replace(run.setup.settings, tensor_parallel_size=_count(run))
    weights = subject.weight_bytes(settings.language_model_only)
    return fit_memory(subject.shape, weights, card, settings, subject.kv_bits)


def _tokens(run: Run, subject: Subject, gib: float) -> int:
    return int(gib * GIB / token_bytes(subject.shape, _count(run), subject.kv_bits))
