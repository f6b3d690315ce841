"""A what-if: how the traffic differs from what is known, and the requests that follow from it."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.errors import InputError, check_range
from bench.core.workload import (
    MAX_TOKENS,
    MIN_INPUT_TOKENS,
    TraceRow,
    Upload,
    Workload,
    from_upload,
)
from bench.predict.basis import Basis, generated_lengths
from bench.predict.simulator import Requests

MAX_REQUESTS = 50_000
LENGTH_STREAM = 2
CALM_BEFORE_S, CALM_AFTER_S = 60, 120


class PredictionQuery(Struct, frozen=True, kw_only=True):
    """None leaves a thing as it was. A trace brings its own lengths and arrivals."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    burstiness: float | None = None
    trace: tuple[TraceRow, ...] = ()
    trace_name: str = ""
    trace_of: Workload | None = None
    """For a trace made from a workload, whose shared prefix and kind of text still hold."""
    spike: float | None = None
    """The factor by which the traffic is multiplied for a while."""

    def __post_init__(self) -> None:
        check_range("Input tokens", self.input_tokens, MIN_INPUT_TOKENS, MAX_TOKENS)
        check_range("Output tokens", self.output_tokens, 1, MAX_TOKENS)
        check_range("Burstiness", self.burstiness, 1, 10)
        check_range("The spike's factor", self.spike, 1, 100)
        if len(self.trace) > MAX_REQUESTS:
            raise InputError(
                f"{self.trace_name} has {len(self.trace):,} requests, and a prediction replays at "
                f"most {MAX_REQUESTS:,}. Use the part around its peak."
            )


def with_spike(workload: Workload, rate: float, factor: float, spike_s: float) -> PredictionQuery:
    """The workload's requests at `rate`, which is multiplied by `factor` for a while."""
    spans = np.array([0, CALM_BEFORE_S, spike_s, CALM_AFTER_S])
    expected = np.cumsum(spans * rate * np.array([1, 1, factor, 1]))
    count, random = round(expected[-1]), np.random.default_rng(0)
    check_range("The number of requests in the spike", count, 10, MAX_REQUESTS)
    times = np.interp(np.sort(random.uniform(0, expected[-1], count)), expected, np.cumsum(spans))
    prompts, answers, shared = generated_lengths(workload.with_thinking(0))
    drawn = zip(times - times[0], random.integers(len(prompts), size=count), strict=True)
    rows = (TraceRow(float(at), int(prompts[n] - shared), int(answers[n])) for at, n in drawn)
    name = f"{workload.label}, with a {factor:g}× spike for {spike_s:g} s"
    return PredictionQuery(trace=tuple(rows), trace_name=name, trace_of=workload, spike=factor)


def workload_for(basis: Basis, question: PredictionQuery) -> Workload:
    """What `measure` would have to send."""
    known = basis.workload
    if question.trace:
        api, origin = catalogue.workloads()["api"], question.trace_of
        traced = from_upload(question.trace_name, Upload(trace=question.trace), api)
        if origin is None:
            return traced.with_thinking(known.thinking_tokens)
        origin = origin.with_thinking(known.thinking_tokens)
        return replace(origin, title=traced.title, arrival="trace", upload=traced.upload)
    if known.second_hand or known.upload:
        prompts, answers, _ = basis.sample
        known = Workload(
            name=known.name,
            title=known.title,
            input_tokens=max(MIN_INPUT_TOKENS, round(prompts.mean())),
            output_tokens=round(answers.mean()),
            thinking_tokens=min(known.thinking_tokens, round(answers.mean()) - 1),
            length_spread=round(min(0.9, math.sqrt(3) * float(answers.std() / answers.mean())), 2),
        )
    changed = known.with_lengths(question.input_tokens, question.output_tokens)
    if question.burstiness and question.burstiness > 1:
        return replace(
            changed, arrival="bursty", burstiness=question.burstiness, clients=None, ramp_s=0
        )
    if question.burstiness or changed.arrival == "closed":
        return replace(changed, arrival="poisson", clients=None, ramp_s=0)
    return changed


def requests_for(basis: Basis, question: PredictionQuery, count: int) -> Requests:
    """The known lengths in a random order, stretched to the means asked for."""
    if question.trace:
        rows = np.array([(r.input_tokens, r.output_tokens) for r in question.trace], dtype=float)
        prompts, answers = rows[np.arange(count) % len(rows)].T
        shared = question.trace_of.shared_prefix_tokens if question.trace_of else 0
        prompts = prompts + shared + basis.template_tokens
        answers = np.maximum(1, answers) + basis.workload.thinking_tokens
        return _checked(basis, Requests(prompts, answers, shared))
    workload, (prompts, answers, shared) = workload_for(basis, question), basis.sample
    random = np.random.default_rng([0, LENGTH_STREAM])
    order = [random.permutation(len(prompts)) for _ in range(math.ceil(count / len(prompts)))]
    own = np.maximum(1, prompts - shared - basis.template_tokens)
    shared = workload.shared_prefix_tokens
    if question.input_tokens:
        own = own * (question.input_tokens - shared) / own.mean()
    if question.output_tokens:
        answers = answers * (question.output_tokens + workload.thinking_tokens) / answers.mean()
    chosen = np.concatenate(order)[:count]
    prompts = shared + basis.template_tokens + np.maximum(1, np.round(own[chosen]))
    return _checked(basis, Requests(prompts, np.maximum(1, np.round(answers[chosen])), shared))


def _checked(basis: Basis, requests: Requests) -> Requests:
    model, longest = catalogue.find_model(basis.model), (requests.prompts + requests.answers).max()
    context = basis.context or (model and model.shape.context)
    if context and longest > context:
        raise InputError(
            f"The longest request has {longest:,.0f} tokens, and the context of {basis.model} is "
            f"{context:,}. Shorten the prompts or answers."
        )
    return requests
