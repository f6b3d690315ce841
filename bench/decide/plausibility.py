"""Checks on figures that Sizeup did not measure. Each doubt is a sentence."""

import itertools
from collections.abc import Iterator

from bench import catalogue, hardware, wording
from bench.decide.cost import SECONDS_A_MONTH
from bench.matching import differences
from bench.money import Money
from bench.question import Question
from bench.run import Run
from bench.shape import BITS
from bench.sla import METRIC_NAMES

DISAGREEMENT = 1.05
PRICE_DISAGREEMENT = 1.2
LITTLE_TOLERANCE = 1.5
TPOT_TOLERANCE = 1.4
USUAL_TOKENS = 384


def doubts(question: Question) -> list[str]:
    found = []
    for run in question.runs:
        if run.source in ("measured", "predicted"):
            continue
        checks = [*_bandwidth_floor(run), *_littles_law(run), *_context(run)]
        checks += [doubt for rival in question.runs for doubt in _packing(run, rival)]
        checks += _tpot_against_end_to_end(run)
        checks += _disagreements(run, (*question.runs, *question.peers))
        found += [f"{run.model}: {doubt}" for doubt in checks]
    if any(run.claims.latency_undefined for run in question.runs):
        found.append("The source never defines “latency”. It is read here as TTFT.")
    return list(dict.fromkeys([*found, *_implied_prices(question)]))


def token_floor_ms(run: Run) -> tuple[float, str] | None:
    """The least time that a token can take: one read of the weights that it uses.

    Several cards are taken to share that read perfectly.
    """
    model, cards = catalogue.find_model(run.model), hardware.of(run.setup)
    if not model or not cards or not (gpu := cards.gpu):
        return None
    # An unstated precision gets the benefit of the doubt. So does a model that is published in
    # FP4 alone, whose runs often state the precision of its activations.
    shape, precision = model.shape, run.setup.settings.precision or "int4"
    if precision == "fp4" or list(model.checkpoints) == ["fp4"]:
        read_bytes = shape.read_bytes(16) / 4  # NVFP4 can take in the output layer too
    else:
        read_bytes = shape.read_bytes(BITS[precision])
    gb_s = gpu.bandwidth_gb_s * cards.count
    which = "active weights" if shape.experts else "weights"
    return read_bytes / gb_s / 1e6, f"{read_bytes / 1e9:.1f} GB of {which} at {gb_s:g} GB/s"


def _lowest(run: Run, metric: str) -> float | None:
    figures = [
        ms
        for step in run.steps
        for known in (step.latency_ms, step.latency_below_ms)
        for name, by_rank in known.items()
        if name == metric
        for ms in by_rank.values()
    ]
    return min(figures, default=None)


def _bandwidth_floor(run: Run) -> Iterator[str]:
    if (floor := token_floor_ms(run)) is None:
        return
    token_ms, how = floor
    if (tpot := _lowest(run, "tpot")) and tpot < token_ms:
        yield (
            f"a TPOT of {wording.number(tpot)} ms is under the {wording.number(token_ms)} ms that "
            f"reading {how} takes. Only speculative decoding could explain it."
        )
    tokens = run.workload.output_tokens
    stated = _lowest(run, "ttft" if run.claims.latency_undefined else "e2e")
    if tokens and stated and stated < tokens * token_ms:
        yield (
            f"{wording.number(stated)} ms cannot be end to end: reading {how}, once for each of "
            f"{tokens} tokens, takes {tokens * token_ms / 1000:.2f} s."
        )


def _littles_law(run: Run) -> Iterator[str]:
    for step in run.steps:
        if not step.concurrency or not step.throughput_rps:
            continue
        implied_s = step.concurrency / step.throughput_rps
        law = (
            f"{step.describe_load()} at {wording.number(step.throughput_rps)} req/s imply "
            f"{wording.number(implied_s, 2)} s a request (Little's law)"
        )
        e2e = step.latency_ms.get("e2e", {})
        stated_s = (e2e.get("mean") or e2e.get("p50") or 0) / 1000
        if stated_s and not 1 / LITTLE_TOLERANCE < stated_s / implied_s < LITTLE_TOLERANCE:
            yield f"{law}, but the source says {wording.number(stated_s, 2)} s."
        elif run.claims.latency_undefined:
            yield f"{law}, so a shorter latency is not end to end."


def _tpot_against_end_to_end(run: Run) -> Iterator[str]:
    """Some tools divide by chunks and not by tokens. One step's worth is enough to say so."""
    for step in run.steps:
        ttft, tpot, e2e = (step.latency_ms.get(m, {}).get("mean") for m in METRIC_NAMES)
        if ttft and tpot and e2e and (tokens := step.output_tokens or 0) > 1:
            implied = (e2e - ttft) / (tokens - 1)
            if implied > TPOT_TOLERANCE * tpot:
                yield (
                    f"its mean TPOT is stated as {wording.number(tpot)} ms, but its end-to-end "
                    f"time, TTFT and answer length imply {wording.number(implied)} ms. Do not "
                    "rely on it for a TPOT limit."
                )
                return


def _context(run: Run) -> Iterator[str]:
    model, claimed = catalogue.find_model(run.model), run.claims.context_tokens
    if model and claimed and claimed > model.shape.context:
        yield f"the source claims a context of {claimed:,} tokens; it is {model.shape.context:,}."


def _packing(run: Run, rival: Run) -> Iterator[str]:
    model, other = catalogue.find_model(run.model), catalogue.find_model(rival.model)
    if run.claims.packs_more_sequences and model and other and run.credit == rival.credit:
        # With windows or a recurrent state, a token's share depends on the request's length.
        tokens = (run.workload.input_tokens or 0) + (
            run.workload.output_tokens or 0
        ) or USUAL_TOKENS
        shapes = model.shape, other.shape
        own, theirs = (round((x.kv_bytes(tokens) + x.state_bytes) / tokens) for x in shapes)
        if own > theirs:
            yield (
                f"it is said to pack more sequences, but its KV cache takes {own // 1024} KiB a "
                f"token against {theirs // 1024} KiB for {other.name}."
            )


def _peak(run: Run) -> tuple[float, str] | None:
    """The most that the run completed, unless it was never offered more than that."""
    steps = [step for step in run.steps if step.valid]
    best = max(
        steps, key=lambda s: (s.throughput_rps or 0, s.output_tokens_per_s or 0), default=None
    )
    if best is None or (best.rate and (best.throughput_rps or best.rate) > 0.95 * best.rate):
        return None
    if best.throughput_rps:
        return best.throughput_rps, "req/s"
    return (best.output_tokens_per_s, "tokens/s") if best.output_tokens_per_s else None


def _disagreements(run: Run, others: tuple[Run, ...]) -> Iterator[str]:
    for peer in others:
        if peer.id == run.id or peer.model != run.model or not (run.setup.gpu and peer.setup.gpu):
            continue
        own, theirs = _peak(run), _peak(peer)
        if (
            not own
            or not theirs
            or own[1] != theirs[1]
            or differences(run.setup, run.workload, peer)
        ):
            continue
        if max(own[0], theirs[0]) > DISAGREEMENT * min(own[0], theirs[0]):
            yield (
                f"the same stated set-up gives {wording.number(own[0])} {own[1]} here and "
                f"{wording.number(theirs[0])} in run {peer.id}."
            )


def implied_monthly_price(run: Run) -> Money | None:
    """What the server must cost if the stated cost per token holds at the stated pace."""
    stated = run.claims.cost_per_million_tokens
    pace = max((step.output_tokens_per_s or 0 for step in run.steps), default=0)
    if not stated or not pace:
        return None
    return Money(round(stated.amount * pace * SECONDS_A_MONTH / 1e6), stated.currency)


def _implied_prices(question: Question) -> Iterator[str]:
    def apart(first: Money, second: Money) -> bool:
        low, high = sorted(map(question.assumptions.shown, (first, second)))
        return high > PRICE_DISAGREEMENT * low

    priced = [(run, price) for run in question.runs if (price := implied_monthly_price(run))]
    for (a, first), (b, second) in itertools.combinations(priced, 2):
        same_card = hardware.name_of(a.setup) == hardware.name_of(b.setup)
        if same_card and apart(first, second):
            yield (
                f"{a.claims.cost_per_million_tokens} and {b.claims.cost_per_million_tokens} per "
                f"million tokens imply about {first} and {second} a month for the same card."
            )
    for run, implied in priced:
        if (stated := run.claims.server_price) and apart(implied, stated):
            yield f"{run.model}: its cost per token implies {implied} a month, not {stated}."
