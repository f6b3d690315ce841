"""The rules that find doubts about figures that Sizeup did not measure.

They hold a source's figures against physics, against each other and against the catalogue.
`notes` holds the sentences.
"""

import itertools
from collections.abc import Iterator, Sequence

from bench.compare import notes
from bench.compare.cost import SECONDS_A_MONTH
from bench.core import catalogue, hardware
from bench.core.matching import differences
from bench.core.money import Money
from bench.core.note import Note, without_repeats
from bench.core.question import Question
from bench.core.run import Run
from bench.core.sla import Metric
from bench.stats.capacity_result import Capacity
from bench.stats.token_floor import token_floor

# Each is the ratio by which two figures may differ before that is a doubt.
THROUGHPUT_TOLERANCE = 1.05
PRICE_TOLERANCE = 1.2
LITTLE_TOLERANCE = 1.5
USUAL_TOKENS = 384
"""The length of a request, in and out together, where its source gives none."""


def find_doubts(question: Question) -> list[Note]:
    """Finds every doubt about the question's imported and reported runs."""
    doubts: list[Note] = []
    for run in question.runs:
        if run.source == "measured" or run.is_simulated:
            continue
        doubts += _faster_than_memory(run)
        doubts += _littles_law(run)
        doubts += _context(run)
        for rival in question.runs:
            doubts += _packing(run, rival)
        doubts += _disagreements(run, (*question.runs, *question.peers))
    if any(run.claims.latency_undefined for run in question.runs):
        doubts.append(notes.LatencyUndefined())
    doubts += _implied_prices(question)
    return without_repeats(doubts)


def _lowest_ms(run: Run, metric: Metric) -> float | None:
    """Returns the lowest figure, or upper bound, that any step states for this latency."""
    figures = [
        ms
        for step in run.steps
        for stated in (step.latency_ms, step.latency_below_ms)
        for ms in stated.get(metric, {}).values()
    ]
    return min(figures, default=None)


def _faster_than_memory(run: Run) -> Iterator[Note]:
    if (floor := token_floor(run)) is None:
        return
    tokens = run.workload.output_tokens
    stated_ms = _lowest_ms(run, "ttft" if run.claims.latency_undefined else "e2e")
    if tokens and stated_ms and stated_ms < tokens * floor.ms:
        yield notes.LatencyUnderFloor(run.model, stated_ms, tokens, floor)


def _littles_law(run: Run) -> Iterator[Note]:
    """Holds each step's stated latency against its clients divided by its throughput."""
    for step in run.steps:
        if not step.concurrency or not step.throughput_rps:
            continue
        implied_s = step.concurrency / step.throughput_rps
        law = notes.LittlesLaw(step.describe_load(), step.throughput_rps, implied_s)
        end_to_end = step.latency_ms.get("e2e", {})
        stated_s = (end_to_end.get("mean") or end_to_end.get("p50") or 0) / 1000
        if stated_s and not 1 / LITTLE_TOLERANCE < stated_s / implied_s < LITTLE_TOLERANCE:
            yield notes.BreaksLittlesLaw(run.model, law, stated_s)
        elif run.claims.latency_undefined:
            yield notes.LatencyNotEndToEnd(run.model, law)


def _context(run: Run) -> Iterator[Note]:
    model, claimed = catalogue.find_model(run.model), run.claims.context_tokens
    if model and claimed and claimed > model.shape.context:
        yield notes.ContextOverstated(run.model, claimed, model.shape.context)


def _packing(run: Run, rival: Run) -> Iterator[Note]:
    """Checks a claim to hold more sequences than the other model of the same publication."""
    model, rival_model = catalogue.find_model(run.model), catalogue.find_model(rival.model)
    if not (run.claims.packs_more_sequences and model and rival_model):
        return
    # With windows or a recurrent state, a token's share depends on the request's length.
    stated_tokens = (run.workload.input_tokens or 0) + (run.workload.output_tokens or 0)
    tokens = stated_tokens or USUAL_TOKENS
    own_bytes, rival_bytes = (
        round((shape.kv_bytes(tokens) + shape.state_bytes) / tokens)
        for shape in (model.shape, rival_model.shape)
    )
    if run.credit == rival.credit and own_bytes > rival_bytes:
        yield notes.PackingOverstated(run.model, own_bytes, rival_model.name, rival_bytes)


def _peak_throughput(run: Run) -> notes.Throughput | None:
    """Returns the most that the run completed, or None if it was never offered more than that."""
    best = max(
        (step for step in run.steps if step.valid),
        key=lambda step: (step.throughput_rps or 0, step.output_tokens_per_s or 0),
        default=None,
    )
    if best is None or (best.rate and (best.throughput_rps or best.rate) > 0.95 * best.rate):
        return None
    if best.throughput_rps:
        return notes.Throughput(best.throughput_rps, "requests")
    if best.output_tokens_per_s:
        return notes.Throughput(best.output_tokens_per_s, "tokens")
    return None


def _disagreements(run: Run, others: Sequence[Run]) -> Iterator[Note]:
    """Finds other runs that state the same set-up and workload, but another throughput."""
    for peer in others:
        if peer.id == run.id or peer.model != run.model or not (run.setup.gpu and peer.setup.gpu):
            continue
        peak, peer_peak = _peak_throughput(run), _peak_throughput(peer)
        if not (peak and peer_peak and peak.of == peer_peak.of):
            continue
        low, high = sorted((peak.per_second, peer_peak.per_second))
        if high > THROUGHPUT_TOLERANCE * low and not differences(run.setup, run.workload, peer):
            yield notes.RunsDisagree(run.model, peak, peer.id, peer_peak)


def _implied_price(run: Run) -> notes.ImpliedPrice | None:
    """Returns what the server must cost if the stated cost per token holds at the stated pace."""
    stated = run.claims.cost_per_million_tokens
    tokens_per_s = max((step.output_tokens_per_s or 0 for step in run.steps), default=0)
    if not stated or not tokens_per_s:
        return None
    monthly = round(stated.amount * tokens_per_s * SECONDS_A_MONTH / 1e6)
    return notes.ImpliedPrice(stated, Money(monthly, stated.currency))


def _implied_prices(question: Question) -> Iterator[Note]:
    def are_apart(first: Money, second: Money) -> bool:
        low, high = sorted(map(question.assumptions.in_result_currency, (first, second)))
        return high > PRICE_TOLERANCE * low

    priced = [(run, price) for run in question.runs if (price := _implied_price(run))]
    for (first_run, first), (second_run, second) in itertools.combinations(priced, 2):
        same_card = hardware.name_of(first_run.setup) == hardware.name_of(second_run.setup)
        if same_card and are_apart(first.monthly, second.monthly):
            yield notes.ImpliedPricesDiffer(first, second)
    for run, implied in priced:
        stated = run.claims.server_price
        if stated and are_apart(implied.monthly, stated):
            yield notes.StatedPriceDisagrees(run.model, implied.monthly, stated)


def is_outside_estimate(claimed_rps: float | None, estimate: Capacity) -> bool:
    """Tells whether the claim is outside the estimate's band."""
    if not claimed_rps or estimate.low is None or estimate.high is None:
        return False
    return not estimate.low <= claimed_rps <= estimate.high
