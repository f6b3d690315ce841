"""Works out each candidate's capacity, bill and headroom, and holds it to the requirements."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bench.compare import cost, requirements
from bench.compare.accuracy_rules import shortfalls
from bench.compare.assessment import Assessment, Headroom, binding_limits
from bench.compare.requirements import FailedRequirement, OpenQuestion, Shortfall
from bench.core import catalogue, hardware
from bench.core.assumptions import Assumptions, Letter
from bench.core.candidate import Candidate
from bench.core.candidate_names import names
from bench.core.evidence import DoesNotFit, HostedApi, TypedIn
from bench.core.question import Question
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.sla import Sla
from bench.stats.capacity import Capacity, capacity
from bench.stats.latency import step_for_load
from bench.stats.multiple_comparisons import bonferroni_factor
from bench.stats.percentiles import applies, meets

MISSES = ("missed", "none")
"""The kinds of capacity which mean that no load met the SLA."""


def assess(question: Question, for_winner_only: bool = False) -> tuple[Assessment, ...]:
    """Assesses every candidate of a question.

    `for_winner_only` skips the headroom, which is slow to work out, unless a candidate misses the
    SLA. Only then can headroom decide the winner.
    """
    assumptions, servers = question.assumptions, assess_servers(question)
    with_headroom = not for_winner_only or any(each.capacity.kind in MISSES for each in servers)
    alone = [assess_fleet(each, assumptions, with_headroom) for each in servers]
    return tuple(_held_to_accuracy(each, alone, assumptions) for each in alone)


def assess_servers(question: Question) -> list[Assessment]:
    """Runs `assess_server` on every candidate of a question."""
    return [
        assess_server(candidate, letter, name, question.assumptions)
        for candidate, (letter, name) in zip(
            question.candidates, names(question).items(), strict=True
        )
    ]


def assess_server(
    candidate: Candidate, letter: Letter, name: str, assumptions: Assumptions
) -> Assessment:
    """Works out what one server does: its capacity, its requests' lengths and its power."""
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
    if candidate.run:
        return _with_figures_of(candidate.run, unmeasured, assumptions)
    if isinstance(evidence, TypedIn):
        typed = Capacity(kind="typed", value=evidence.capacity_rps, note="Typed in, not measured.")
        return replace(unmeasured, capacity=typed, flat_out_rps=evidence.capacity_rps, passes=True)
    if isinstance(evidence, HostedApi) and not sla.limits:
        return replace(unmeasured, passes=True)
    return unmeasured


def _with_figures_of(run: Run, server: Assessment, assumptions: Assumptions) -> Assessment:
    sla, workload = assumptions.sla, run.workload
    within_sla = capacity(run, sla)
    server = replace(
        server,
        capacity=within_sla,
        flat_out_rps=capacity(run, Sla(max_failure_rate=sla.max_failure_rate)).for_budget,
        input_tokens=workload.input_tokens or assumptions.input_tokens,
        output_tokens=workload.output_tokens or assumptions.output_tokens,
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
        server = replace(server, card_watts=watts, watts_source="measured near capacity")
    return replace(
        server,
        input_tokens=best_step.input_tokens or server.input_tokens,
        output_tokens=output_tokens,
        tokens_per_s=tokens_per_s,
        overloaded=bool(best_step.overloaded),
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
    fleet = _with_load(with_bill(server, assumptions), assumptions)
    unmet = [*_unmet_by_server(fleet, assumptions), *_unmet_by_model(fleet.candidate, assumptions)]
    return replace(
        fleet,
        headroom=_headroom(fleet, assumptions.sla) if with_headroom else (),
        ruled_out=_failures(unmet),
        open_questions=_open_questions(unmet),
    )


def _with_load(fleet: Assessment, assumptions: Assumptions) -> Assessment:
    """Spreads the peak over the servers that are not spares."""
    peak, servers, capacity_rps = assumptions.peak, fleet.bill.servers, fleet.capacity.value
    if not (peak and servers and capacity_rps):
        return fleet
    active = servers - assumptions.spares
    spare_rps = capacity_rps * active - peak
    spare_pct = 100 * spare_rps / (capacity_rps * active)
    return replace(fleet, load_rps=peak / active, spare_rps=spare_rps, spare_pct=spare_pct)


def _headroom(fleet: Assessment, sla: Sla) -> tuple[Headroom, ...]:
    best_step = fleet.best_step(sla)
    return tuple(
        Headroom(limit, fleet.latency(sla, limit.metric, limit.percentile))
        for limit in sla.limits
        if best_step is None or applies(limit, best_step)
    )


def _held_to_accuracy(
    assessed: Assessment, everyone: Sequence[Assessment], assumptions: Assumptions
) -> Assessment:
    """Adds the requirements on accuracy, which depend on the other candidates' scores.

    A rival that is ruled out and has no score sets no bar, as it may not even be able to run.
    """
    rivals = [x for x in everyone if x is not assessed and (x.score or not x.ruled_out)]
    unmet = shortfalls(assessed, rivals, assumptions, bonferroni_factor(len(everyone) - 1))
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
        yield requirements.OutOfMemory()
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
        yield requirements.PeakNotTested(known_rps)  # no second server can be added to an API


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
