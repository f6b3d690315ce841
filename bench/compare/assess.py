"""Works out each candidate's capacity, bill and headroom, and holds it to the requirements."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bench.compare import cost, requirements
from bench.compare.accuracy_rules import shortfalls
from bench.compare.assessment import Assessment, Headroom, binding_limits
from bench.compare.fairness import different_work
from bench.compare.requirements import FailedRequirement, OpenQuestion, Shortfall
from bench.compare.servers import carried_by
from bench.compare.shared_error import capacity_against_a_peer
from bench.compare.users import pace_at_capacity
from bench.compare.work_done import short_work
from bench.core import catalogue, hardware, thinking
from bench.core.assumptions import Assumptions, Letter
from bench.core.candidate import Candidate
from bench.core.candidate_names import names
from bench.core.evidence import (
    Benchmarked,
    DoesNotFit,
    Estimated,
    HostedApi,
    PublishedClaim,
    TypedIn,
)
from bench.core.fleet import Fleet
from bench.core.question import Question
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.sla import Limit, Sla
from bench.stats.capacity import capacity
from bench.stats.capacity_result import Capacity
from bench.stats.latency import step_for_load
from bench.stats.latency_result import Latency
from bench.stats.multiple_comparisons import bonferroni_factor
from bench.stats.percentiles import applies, meets
from bench.stats.users import at_pace, bottleneck, user_capacity

MISSES = ("missed", "none")
"""The kinds of capacity which mean that no load met the SLA."""
MEASURED_POWER = "measured near capacity"


def assess(question: Question, for_winner_only: bool = False) -> tuple[Assessment, ...]:
    """Assesses every candidate of a question.

    `for_winner_only` skips the headroom, which is slow to work out, unless a candidate misses the
    SLA. Only then can headroom decide the winner.
    """
    assumptions, servers = question.assumptions, assess_servers(question)
    with_headroom = not for_winner_only or any(each.capacity.kind in MISSES for each in servers)
    alone = [assess_fleet(each, assumptions, with_headroom) for each in servers]
    held = (held_to_accuracy(each, alone, assumptions) for each in alone)
    return tuple(replace(each, unlike_rivals=_unlike_rivals(each, alone)) for each in held)


def _unlike_rivals(assessed: Assessment, everyone: Sequence[Assessment]) -> tuple[Letter, ...]:
    rivals = (each for each in everyone if each.letter != assessed.letter)
    return tuple(rival.letter for rival in rivals if different_work(assessed, rival))


def second_opinions(question: Question, assessed: Sequence[Assessment]) -> dict[Letter, Assessment]:
    """Assesses Sizeup's own estimate for each one-point claim, at that candidate's prices."""
    assumptions, opinions = question.assumptions, {}
    for each in assessed:
        estimate = question.estimates.get(each.evidence.id)
        if estimate and isinstance(each.evidence, PublishedClaim):
            candidate = replace(each.candidate, evidence=Estimated(estimate))
            server = assess_server(candidate, each.letter, each.name, assumptions)
            opinions[each.letter] = with_bill(server, assumptions)
    return opinions


def assess_servers(question: Question) -> list[Assessment]:
    """Runs `assess_server` on every candidate of a question."""
    assumptions, servers = question.assumptions, []
    for candidate, (letter, name) in zip(question.candidates, names(question).items(), strict=True):
        run_id = candidate.evidence.id
        estimate, fleet = question.estimates.get(run_id), question.fleets.get(run_id)
        servers.append(assess_server(candidate, letter, name, assumptions, estimate, fleet))
    return servers


def assess_server(
    candidate: Candidate,
    letter: Letter,
    name: str,
    assumptions: Assumptions,
    estimate: Run | None = None,
    fleet: Fleet | None = None,
) -> Assessment:
    """Works out what one server does: its capacity, its requests' lengths and its power.

    `estimate` and `fleet` are those that the question holds for the candidate's run.
    """
    evidence, sla = candidate.evidence, assumptions.sla
    card_watts, watts_source = _unmeasured_power(evidence.setup, assumptions)
    unmeasured = Assessment(
        candidate=candidate,
        letter=letter,
        name=name,
        capacity=Capacity(kind="unknown", note="Nothing has been measured."),
        # With no run the workload's lengths are only borrowed, so the user's own come first.
        input_tokens=assumptions.input_tokens or evidence.workload.input_tokens,
        output_tokens=assumptions.output_tokens or evidence.workload.output_tokens,
        card_watts=card_watts,
        watts_source=watts_source,
        replicas=_replicas(evidence.setup, assumptions),
    )
    if candidate.run and (short := short_work(candidate.run)):
        return replace(unmeasured, unusable=requirements.DidLessWork(short))
    if candidate.score and candidate.score.is_of_a_newer_model:
        return replace(unmeasured, unusable=requirements.ModelReplaced())
    if candidate.run and thinking.is_uncounted(candidate.run):
        return replace(unmeasured, unusable=requirements.ThinkingLeftOut())
    if candidate.run:
        tested = _with_figures_of(candidate.run, unmeasured, assumptions)
        return _for_the_traffic(tested, assumptions, estimate, fleet)
    if isinstance(evidence, TypedIn):
        typed = Capacity(kind="typed", value=evidence.capacity_rps, note="Typed in, not measured.")
        server = replace(unmeasured, capacity=typed, flat_out_rps=typed.value, passes=True)
        if pace := assumptions.shared_pace_rps:
            return replace(server, users=at_pace(typed, 1 / pace), user_rps=pace, counts_users=True)
        return server
    if isinstance(evidence, HostedApi) and not sla.limits:
        return replace(unmeasured, passes=True)
    return unmeasured


def reassessed(
    server: Assessment, assumptions: Assumptions, estimate: Run | None, fleet: Fleet | None
) -> Assessment:
    """Brings a run that was assessed by the SLA alone up to the rest of the assumptions.

    It reads no steps, so a ranking can keep the first part and repeat only this one.
    """
    setup = server.evidence.setup
    if server.watts_source != MEASURED_POWER:
        card_watts, watts_source = _unmeasured_power(setup, assumptions)
        server = replace(server, card_watts=card_watts, watts_source=watts_source)
    server = replace(server, replicas=_replicas(setup, assumptions))
    return server if server.unusable else _for_the_traffic(server, assumptions, estimate, fleet)


def _for_the_traffic(
    tested: Assessment, assumptions: Assumptions, estimate: Run | None, fleet: Fleet | None
) -> Assessment:
    """Restates a run's capacity in the terms of the user's peak, and gives it its fleet."""
    if estimate and tested.users is None:
        tested = _with_simulated_capacity(tested, estimate, assumptions)
    scale = (fleet and fleet.trace_peak_factor) or 1.0
    if assumptions.shared_pace_rps and tested.user_rps:
        scale = assumptions.shared_pace_rps / tested.user_rps
    against_a_peer = tested.capacity_against_a_peer
    return replace(
        tested,
        fleet=fleet and fleet.at_capacity(tested.capacity.value),
        counts_users=assumptions.counts_users,
        capacity_scale=scale,
        capacity=at_pace(tested.capacity, scale),
        capacity_against_a_peer=against_a_peer and at_pace(against_a_peer, scale),
    )


def _with_figures_of(run: Run, server: Assessment, assumptions: Assumptions) -> Assessment:
    sla, workload = assumptions.sla, run.workload
    within_sla = capacity(run, sla)
    server = replace(
        server,
        capacity=within_sla,
        capacity_against_a_peer=capacity_against_a_peer(run, sla),
        flat_out_rps=flat_out_capacity(run, sla).for_budget,
        request_s=_shortest_request_s(run),
        input_tokens=workload.input_tokens or assumptions.input_tokens,
        output_tokens=workload.output_tokens or assumptions.output_tokens,
    )
    if workload.has_sessions:
        server = replace(
            server,
            users=user_capacity(run, sla),
            user_rps=pace_at_capacity(run, sla),
            bottleneck=bottleneck(run, sla),
        )
    best_step = step_for_load(run, sla, None)
    if within_sla.kind in MISSES:
        server = replace(server, passes=False)
    elif within_sla.value:
        server = replace(server, passes=True)
    elif best_step and best_step.records is None and not run.prediction and meets(best_step, sla):
        server = replace(server, passes=True)  # a source may give tokens/s and no rate
    if best_step is None:
        return server

    tokens_per_s = best_step.output_tokens_per_s
    output_tokens = best_step.output_tokens or server.output_tokens
    if server.flat_out_rps is None and tokens_per_s and output_tokens and not best_step.failed:
        server = replace(server, flat_out_rps=tokens_per_s / output_tokens)
    if watts := best_step.telemetry.power_w:
        server = replace(server, card_watts=watts, watts_source=MEASURED_POWER)
    return replace(
        server,
        input_tokens=best_step.input_tokens or server.input_tokens,
        output_tokens=output_tokens,
        tokens_per_s=tokens_per_s,
        overloaded=bool(best_step.overloaded),
    )


def flat_out_capacity(run: Run, sla: Sla) -> Capacity:
    """Returns a run's capacity with no limit on latency."""
    return capacity(run, Sla(max_failure_rate=sla.max_failure_rate))


def _shortest_request_s(run: Run) -> float | None:
    means = (step.latency_ms.get("e2e", {}).get("mean") for step in run.steps if step.valid)
    return min((ms / 1000 for ms in means if ms), default=None)


def _with_simulated_capacity(
    tested: Assessment, curve: Run, assumptions: Assumptions
) -> Assessment:
    """Replaces a closed loop's or a trace's capacity with that of its calibrated simulator."""
    is_limited = assumptions.sla.limits or curve.workload.arrival == "trace"
    is_needed = assumptions.peak and is_limited and tested.capacity.kind != "none"
    if not (is_needed and isinstance(tested.evidence, Benchmarked)):
        return tested
    simulated = capacity(curve, assumptions.sla)
    if simulated.value and curve.prediction and curve.prediction.most_at_once:
        simulated = replace(simulated, high=None)  # the real server may run more at once
    passes = simulated.kind not in MISSES
    return replace(
        tested,
        capacity=simulated,
        capacity_against_a_peer=None,
        simulated=curve,
        passes=passes,
        overloaded=False,
    )


def _unmeasured_power(setup: Setup, assumptions: Assumptions) -> tuple[float | None, str | None]:
    """Returns the watts that a server's cards draw, and where that figure comes from."""
    cards = hardware.of(setup)
    if assumptions.card_watts:
        return assumptions.card_watts * (cards.count if cards else 1), "assumed"
    if cards and cards.rated_watts:
        return cards.rated_watts, "rated, not measured"
    return None, None


def _replicas(setup: Setup, assumptions: Assumptions) -> int | None:
    needed, owned = hardware.of(setup), hardware.read(assumptions.own_cards or "")
    if needed is None or needed.card_name != owned.card_name:
        return None
    return owned.count // needed.count or None


def with_bill(server: Assessment, assumptions: Assumptions) -> Assessment:
    return replace(
        server,
        bill=cost.bill(server, assumptions, assumptions.pay),
        price=cost.server_month(server, assumptions, assumptions.pay),
    )


def assess_fleet(server: Assessment, assumptions: Assumptions, with_headroom: bool) -> Assessment:
    """Adds the bill, the headroom and the unmet requirements to what `assess_server` found."""
    assessed = _with_load(with_bill(server, assumptions), assumptions)
    unmet = [
        *_unmet_by_server(assessed, assumptions),
        *_unmet_by_model(assessed.candidate, assumptions),
    ]
    return replace(
        assessed,
        headroom=_headroom(assessed, assumptions.sla) if with_headroom else (),
        ruled_out=_failures(unmet),
        open_questions=_open_questions(unmet),
    )


def multiplied(assessed: Assessment, assumptions: Assumptions) -> Assessment:
    """Returns the candidate with the bill and the load that it would have with no fleet."""
    return _with_load(with_bill(replace(assessed, fleet=None), assumptions), assumptions)


def _with_load(assessed: Assessment, assumptions: Assumptions) -> Assessment:
    """Spreads the peak over the servers that are not spares: the user's, or those budgeted."""
    peak, capacity_rps = assumptions.peak, assessed.capacity.for_budget
    seen = assessed.observation
    servers = seen.replicas if seen else assessed.replicas or assessed.bill.servers
    if not (peak and servers and capacity_rps):
        return assessed
    active = max(1, servers - assumptions.spares)
    lone_servers = carried_by(active, assessed.fleet)
    spare_rps = capacity_rps * lone_servers - peak
    spare_pct = 100 * spare_rps / (capacity_rps * lone_servers)
    return replace(assessed, load_rps=peak / lone_servers, spare_rps=spare_rps, spare_pct=spare_pct)


def _headroom(assessed: Assessment, sla: Sla) -> tuple[Headroom, ...]:
    best_step = assessed.best_step(sla)
    is_over_capacity = (assessed.load_rps or 0) > (assessed.capacity.value or math.inf) * (1 + 1e-9)

    def headroom(limit: Limit) -> Headroom:
        latency = assessed.latency(sla, limit.metric, limit.percentile)
        if is_over_capacity:  # the user's own cards are too few, and no test went that far
            latency = Latency(None, latency.low, math.inf, "over capacity on your cards")
        return Headroom(limit, latency)

    return tuple(
        headroom(limit) for limit in sla.limits if best_step is None or applies(limit, best_step)
    )


def held_to_accuracy(
    assessed: Assessment, everyone: Sequence[Assessment], assumptions: Assumptions
) -> Assessment:
    """Adds the requirements on accuracy, which depend on the other candidates' scores.

    A rival that is ruled out and has no score sets no bar, as it may not even be able to run.
    """
    rivals = [x for x in everyone if x is not assessed and (x.score or not x.ruled_out)]
    unmet = shortfalls(assessed, rivals, assumptions, bonferroni_factor(max(1, len(everyone) - 1)))
    return replace(
        assessed,
        ruled_out=assessed.ruled_out + _failures(unmet),
        open_questions=assessed.open_questions + _open_questions(unmet),
        only_accuracy_open=bool(_open_questions(unmet)) and not assessed.open_questions,
    )


def _failures(unmet: Sequence[Shortfall]) -> tuple[FailedRequirement, ...]:
    return tuple(each for each in unmet if isinstance(each, FailedRequirement))


def _open_questions(unmet: Sequence[Shortfall]) -> tuple[OpenQuestion, ...]:
    return tuple(each for each in unmet if isinstance(each, OpenQuestion))


def _unmet_by_server(assessed: Assessment, assumptions: Assumptions) -> Iterator[Shortfall]:
    """Finds why the candidate is not known to serve the user's traffic within the SLA."""
    known_rps, peak = assessed.capacity.for_budget, assumptions.peak
    if isinstance(assessed.evidence, DoesNotFit):
        lacks_memory = assessed.evidence.lacks == "memory"
        yield requirements.OutOfMemory() if lacks_memory else requirements.ContextTooShort()
    elif assessed.unusable:
        yield assessed.unusable
    elif assessed.passes is False:
        missed = binding_limits(assessed.capacity, assumptions.sla.limits)
        if missed:
            yield requirements.MissesLimit(missed[0])
        else:
            yield requirements.MissesSla(assessed.capacity.binding)
    elif assessed.passes is None and assessed.run and assessed.run.steps:
        yield requirements.CapacityUnknown(assessed.capacity)
    elif assessed.passes is None:
        yield requirements.LatencyNotMeasured()
    elif assessed.is_billed_by_token and peak and known_rps and known_rps < peak:
        # No second server can be added to an API.
        known_users = assessed.users.for_budget if assessed.users else None
        yield requirements.PeakNotTested(known_rps, known_users)


def _unmet_by_model(candidate: Candidate, assumptions: Assumptions) -> Iterator[Shortfall]:
    """Holds the model against the user's requirements on its licence and its quality score."""
    if assumptions.permissive_only:
        model = catalogue.find_model(candidate.evidence.model)
        if model is None:
            yield requirements.LicenceUnknown()
        elif not model.permissive:
            yield requirements.LicenceNotPermissive(model.licence)
    if (minimum := assumptions.min_quality) is not None:
        if candidate.quality is None:
            yield requirements.QualityUnknown()
        elif candidate.quality < minimum:
            yield requirements.QualityTooLow(candidate.quality, minimum)
