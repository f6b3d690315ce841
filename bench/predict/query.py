"""Defines the query of a what-if prediction, and builds the requests to simulate for it."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.errors import InputError, TooLongError, check_range
from bench.core.scaling import scaling_offer
from bench.core.sessions import sessions_of
from bench.core.workload import (
    MAX_SPREAD,
    MAX_TOKENS,
    MIN_INPUT_TOKENS,
    Arrival,
    TraceRow,
    Upload,
    Workload,
    from_upload,
)
from bench.predict.basis import Basis, generated_lengths
from bench.predict.session_steps import SessionPool, pool_of
from bench.predict.simulator import Requests, kv_room

MAX_REQUESTS = 50_000
LENGTH_STREAM = 2
CALM_BEFORE_S, CALM_AFTER_S = 60, 120
"""The seconds of steady traffic before and after a spike."""


class PredictionQuery(Struct, frozen=True, kw_only=True):
    """How the traffic to predict differs from the basis's. None leaves a value as it is.

    A trace brings its own lengths and arrivals.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    length_spread: float | None = None
    shared_prefix: int | None = None
    arrival: Arrival | None = None
    burstiness: float | None = None
    """Above 1 it makes arrivals bursty, and 1 makes them random."""
    trace: tuple[TraceRow, ...] = ()
    trace_name: str = ""
    trace_of: Workload | None = None
    """The workload that the trace was made from, whose shared prefix and kind of text still hold.
    """
    spike: float | None = None
    """The factor by which the traffic is multiplied for a while."""
    spike_s: float | None = None
    """How long the spike lasts. None means that it may last for any time."""
    think_time_s: float | None = None

    def __post_init__(self) -> None:
        check_range("Input tokens", self.input_tokens, MIN_INPUT_TOKENS, MAX_TOKENS)
        check_range("Output tokens", self.output_tokens, 1, MAX_TOKENS)
        check_range("Burstiness", self.burstiness, 1, 10)
        check_range("The spike's factor", self.spike, 1, 100)
        check_range("The spike's length in seconds", self.spike_s, 0.1, 86_400)
        if len(self.trace) > MAX_REQUESTS:
            raise InputError(
                f"{self.trace_name} has {len(self.trace):,} requests, and a prediction replays at "
                f"most {MAX_REQUESTS:,}. Use the part around its peak."
            )


def with_spike(workload: Workload, rate: float, factor: float, spike_s: float) -> PredictionQuery:
    """Returns a query whose trace runs at `rate`, and at `factor` times that for `spike_s`."""
    spans = np.array([0, CALM_BEFORE_S, spike_s, CALM_AFTER_S])
    expected = np.cumsum(spans * rate * np.array([1, 1, factor, 1]))
    count, random = round(expected[-1]), np.random.default_rng(0)
    check_range("The number of requests in the spike", count, 10, MAX_REQUESTS)
    times = np.interp(np.sort(random.uniform(0, expected[-1], count)), expected, np.cumsum(spans))
    prompts, answers, shared = generated_lengths(workload.with_thinking(0))
    drawn = zip(times - times[0], random.integers(len(prompts), size=count), strict=True)
    rows = (
        TraceRow(float(at_s), int(prompts[index] - shared), int(answers[index]))
        for at_s, index in drawn
    )
    name = f"{workload.label}, with a {factor:g}× spike for {spike_s:g} s"
    return PredictionQuery(
        trace=tuple(rows), trace_name=name, trace_of=workload, spike=factor, spike_s=spike_s
    )


def workload_for(basis: Basis, query: PredictionQuery) -> Workload:
    """Returns the workload that `measure` would have to send to test this prediction."""
    workload = basis.workload
    if query.trace:
        api, origin = catalogue.workloads()["api"], query.trace_of
        traced = from_upload(query.trace_name, Upload(trace=query.trace), api)
        if origin is None:
            traced = replace(traced, extra_body=workload.extra_body)
            return traced.with_thinking(workload.thinking_tokens)
        origin = origin.with_thinking(workload.thinking_tokens)
        return replace(origin, title=traced.title, arrival="trace", upload=traced.upload)
    if workload.second_hand or workload.upload:
        prompts, answers, shared = basis.sample
        like = Workload(
            name=workload.name,
            title=workload.title,
            input_tokens=max(MIN_INPUT_TOKENS, round(prompts.mean())),
            output_tokens=round(answers.mean()),
            thinking_tokens=min(workload.thinking_tokens, round(answers.mean()) - 1),
            shared_prefix_tokens=shared,
            length_spread=round(
                min(MAX_SPREAD, math.sqrt(3) * float(answers.std() / answers.mean())), 2
            ),
        )
        workload = with_replay_of(workload, like) if basis.trace or workload.has_sessions else like
    changed = with_lengths_of(query, workload)
    if changed.has_sessions:
        return changed
    if query.burstiness and query.burstiness > 1:
        return changed.changed(arrival="bursty", burstiness=query.burstiness)
    if query.burstiness or (changed.arrival == "closed" and not query.arrival):
        return changed.changed(arrival="poisson")
    return changed.changed(arrival=query.arrival) if query.arrival else changed


def with_lengths_of(query: PredictionQuery, workload: Workload) -> Workload:
    """Returns the workload with the lengths, spread and shared prefix that the query gives."""
    changed = workload.with_lengths(query.input_tokens, query.output_tokens)
    if query.length_spread is not None:
        changed = changed.changed(length_spread=query.length_spread)
    if query.shared_prefix is not None:
        changed = replace(changed, shared_prefix_tokens=query.shared_prefix)
    if query.think_time_s is not None and workload.has_sessions:
        changed = replace(changed, think_time_s=query.think_time_s)
    return changed


def with_replay_of(file: Workload, stand_in: Workload) -> Workload:
    """Marks a file's generated stand-in as sent like it: in sessions, or at recorded times."""
    stand_in = replace(stand_in, length_scale=file.length_scale)
    if not file.is_replayed:
        return stand_in
    return replace(
        stand_in,
        input_tokens=file.input_tokens,
        arrival=file.arrival,
        keeps_history=file.keeps_history,
        think_time_s=file.think_time_s,
        repeated_share=file.repeated_share,
    )


def trace_for(basis: Basis, query: PredictionQuery) -> tuple[TraceRow, ...]:
    """Returns the rows to replay: the query's, or else the basis's at the lengths asked for.

    There are none if the requests are generated, or if the query gives them other arrivals.
    """
    if query.trace or not basis.trace:
        return query.trace
    if not basis.workload.has_sessions and (query.arrival or query.burstiness):
        return ()
    if not (query.input_tokens or query.output_tokens):
        return basis.trace
    now, wanted = (workload_for(basis, each).mean_lengths for each in (PredictionQuery(), query))
    longer_in, longer_out = ((new or 1) / (old or 1) for new, old in zip(wanted, now, strict=True))
    return tuple(
        replace(
            row,
            input_tokens=max(1, round(row.input_tokens * longer_in)),
            repeated_tokens=round(row.repeated_tokens * longer_in),
            output_tokens=max(1, round(row.output_tokens * longer_out)),
        )
        for row in basis.trace
    )


def sessions_for(basis: Basis, query: PredictionQuery) -> SessionPool:
    """Returns the sessions that the simulated users draw from."""
    workload, trace = workload_for(basis, query), trace_for(basis, query)
    if workload.repeated_share is not None and not trace:
        raise InputError(
            f"The sessions of {workload.label} are not in this store, so they cannot be simulated. "
            "Give their file again."
        )
    sessions = sessions_of(workload, trace)
    pool = pool_of(sessions, workload.shared_prefix_tokens, basis.template_tokens)
    _within_context(basis, query, pool.turns)
    return pool


def requests_for(basis: Basis, query: PredictionQuery, count: int) -> Requests:
    """Returns `count` requests to simulate.

    They are the trace's, or else the basis's lengths in a random order, stretched to the means that
    the query asks for.
    """
    workload = workload_for(basis, query)
    if not workload.has_sessions and (trace := trace_for(basis, query)):
        rows = np.array([(row.input_tokens, row.output_tokens) for row in trace], dtype=float)
        prompts, answers = rows[np.arange(count) % len(rows)].T
        shared = workload.shared_prefix_tokens
        prompts = prompts + shared + basis.template_tokens
        answers = np.maximum(1, answers) + basis.workload.thinking_tokens
        return _within_context(basis, query, Requests(prompts, answers, shared))
    if query.length_spread is not None:  # which asks for even lengths, in place of the basis's own
        basis = basis.with_workload(workload)
    prompts, answers, shared = basis.sample
    random = np.random.default_rng([0, LENGTH_STREAM])
    order = [random.permutation(len(prompts)) for _ in range(math.ceil(count / len(prompts)))]
    unshared = np.maximum(1, prompts - shared - basis.template_tokens)
    shared = workload.shared_prefix_tokens
    if workload.input_tokens and (query.input_tokens or query.shared_prefix is not None):
        unshared = unshared * (workload.input_tokens - shared) / unshared.mean()
    if query.output_tokens:
        answers = answers * (query.output_tokens + workload.thinking_tokens) / answers.mean()
    chosen = np.concatenate(order)[:count]
    prompts = shared + basis.template_tokens + np.maximum(1, np.round(unshared[chosen]))
    return _within_context(
        basis, query, Requests(prompts, np.maximum(1, np.round(answers[chosen])), shared)
    )


def _within_context(basis: Basis, query: PredictionQuery, requests: Requests) -> Requests:
    """Returns the requests, or raises `InputError` if one is too long for the server."""
    workload = basis.file or workload_for(basis, query)
    model, longest = catalogue.find_model(basis.model), (requests.prompts + requests.answers).max()
    context = basis.context or (model and model.shape.context)
    if context and longest > context:
        remedy = scaling_offer(workload, context) or " Shorten the requests."
        if basis.setup.settings.max_model_len and context != (model and model.shape.context):
            remedy = f" You can raise the context length that you set.{remedy}"
        raise TooLongError(
            f"The longest request has {longest:,.0f} tokens, and the context of {basis.model} is "
            f"{context:,}.{remedy}"
        )
    try:
        kv_room(basis.server, requests)
    except InputError as error:
        room = (basis.server.kv_tokens or 0) - basis.server.layout.state_tokens
        raise InputError(f"{error}{scaling_offer(workload, room)}") from None
    return requests
