"""How one candidate stands on its own: whether it qualifies, its headroom and its bill."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bench import catalogue
from bench.assumptions import Assumptions, SideName
from bench.decide import cost, requirements
from bench.decide.accuracy_rules import shortfalls
from bench.decide.candidate import Candidate, candidates, from_run
from bench.decide.requirements import FailedRequirement, OpenQuestion, Shortfall
from bench.question import Question
from bench.run import Run
from bench.sla import Limit
from bench.stats.capacity import Capacity
from bench.stats.comparisons import widening_for
from bench.stats.latency import Latency, latency_at, step_for_load
from bench.stats.percentiles import applies, meets

MISSES = ("missed", "none")


class Headroom(Struct, frozen=True):
    limit: Limit
    latency: Latency

    @property
    def ms(self) -> float | None:
        return None if self.latency.value is None else self.limit.ms - self.latency.value

    @property
    def is_broken(self) -> bool:
        return self.ms is not None and self.ms < 0

    @property
    def at_least_ms(self) -> float | None:
        """Where a source gives only an upper bound on the latency."""
        return self.limit.ms - self.latency.high if self.latency.high <= self.limit.ms else None


class Assessment(Struct, frozen=True, kw_only=True):
    run: Run
    candidate: Candidate
    passes: bool | None
    """Whether some load is known to meet the SLA. None where the evidence cannot tell."""
    ruled_out: tuple[FailedRequirement, ...]
    """Each requirement that it fails. A missed SLA comes first."""
    open_questions: tuple[OpenQuestion, ...]
    """Each requirement that the evidence does not settle."""
    bill: cost.Bill
    price: float | None
    load_rps: float | None
    """On each active server at the peak. With no traffic, the best passing step stands in."""
    headroom: tuple[Headroom, ...]
    spare_rps: float | None
    spare_pct: float | None
    tokens_per_s: float | None
    overloaded: bool
    """Even its best step could not keep up, so no looser limit would let it pass."""
    only_accuracy_open: bool = False
    """Nothing else about it is in question, so it can be beaten whatever its accuracy."""

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def tightest(self) -> Headroom | None:
        """The limit with the smallest share of itself to spare. An unknown one may be any."""

        def used(headroom: Headroom) -> float:
            latency = headroom.latency
            return (latency.high if latency.value is None else latency.value) / headroom.limit.ms

        broken = [h for h in self.headroom if h.is_broken]
        return max(broken or self.headroom, key=used, default=None)


def assess(question: Question, for_winner_only: bool = False) -> tuple[Assessment, ...]:
    """Headroom is the dear part, and it can decide the winner only where a candidate misses."""
    field = candidates(question)
    with_headroom = not for_winner_only or any(one.capacity.kind in MISSES for one in field)
    alone = [
        assess_candidate(run, candidate, question.assumptions, with_headroom)
        for run, candidate in zip(question.runs, field, strict=True)
    ]
    return tuple(_held_to_accuracy(one, alone, question.assumptions) for one in alone)


def _held_to_accuracy(
    own: Assessment, field: Sequence[Assessment], given: Assumptions
) -> Assessment:
    """A rival that is out and has no score sets no bar: it may not even be able to run."""
    rivals = [x.candidate for x in field if x is not own and (x.candidate.score or not x.ruled_out)]
    unmet = shortfalls(own.candidate, rivals, given, widening_for(len(field) - 1))
    return replace(
        own,
        ruled_out=own.ruled_out + _failures(unmet),
        open_questions=own.open_questions + _open_questions(unmet),
        only_accuracy_open=bool(_open_questions(unmet)) and not own.open_questions,
    )


def _failures(unmet: Sequence[Shortfall]) -> tuple[FailedRequirement, ...]:
    return tuple(each for each in unmet if isinstance(each, FailedRequirement))


def _open_questions(unmet: Sequence[Shortfall]) -> tuple[OpenQuestion, ...]:
    return tuple(each for each in unmet if isinstance(each, OpenQuestion))


def assess_run(
    run: Run, side: SideName, name: str, given: Assumptions, with_headroom: bool = True
) -> Assessment:
    return assess_candidate(run, from_run(run, side, name, given), given, with_headroom)


def assess_candidate(
    run: Run, candidate: Candidate, given: Assumptions, with_headroom: bool = True
) -> Assessment:
    found, sla = candidate.capacity, given.sla
    best_step = step_for_load(run, sla, None)
    passes: bool | None = None
    if found.kind in MISSES:
        passes = False
    elif found.value:
        passes = True
    elif best_step and best_step.records is None and not run.prediction and meets(best_step, sla):
        passes = True  # a source may give tokens/s and no rate
    elif candidate.is_api and not (run.steps or sla.limits):
        passes = True
    bill = cost.bill(candidate, given, given.pay)
    load_rps = spare_rps = spare_pct = None
    if given.peak and bill.servers and found.value:
        active = bill.servers - given.spares
        load_rps, spare_rps = given.peak / active, found.value * active - given.peak
        spare_pct = 100 * spare_rps / (found.value * active)
    limits = [limit for limit in sla.limits if best_step is None or applies(limit, best_step)]
    unmet = [
        *_unmet_by_server(run, candidate, passes, given),
        *_unmet_by_model(run, candidate, given),
    ]
    return Assessment(
        run=run,
        candidate=candidate,
        passes=passes,
        ruled_out=_failures(unmet),
        open_questions=_open_questions(unmet),
        bill=bill,
        price=cost.server_month(candidate, given, given.pay),
        load_rps=load_rps,
        headroom=tuple(
            Headroom(x, latency_at(run, sla, x.metric, x.percentile, load_rps))
            for x in limits
            if with_headroom
        ),
        spare_rps=spare_rps,
        spare_pct=spare_pct,
        overloaded=bool(best_step and best_step.overloaded),
        tokens_per_s=best_step.output_tokens_per_s if best_step else None,
    )


def binding_limits(capacity: Capacity, limits: Sequence[Limit]) -> list[Limit]:
    """Returns those of the limits that bound the capacity. There is none if something else does.

    A capacity is stored and printed as JSON with its limit's name, so that name is an identifier.
    """
    return [limit for limit in limits if limit.name == capacity.binding]


def _unmet_by_server(
    run: Run, candidate: Candidate, passes: bool | None, assumptions: Assumptions
) -> Iterator[Shortfall]:
    """Finds why the candidate is not known to serve the user's traffic within the SLA."""
    capacity, peak = candidate.capacity, assumptions.peak
    if run.does_not_fit:
        yield requirements.DoesNotFit()
    elif passes is False:
        missed = binding_limits(capacity, assumptions.sla.limits)
        if missed:
            yield requirements.MissesLimit(missed[0])
        else:
            yield requirements.MissesSla(capacity.binding)
    elif passes is None and run.steps:
        yield requirements.CapacityUnknown(capacity)
    elif passes is None:
        yield requirements.LatencyNotMeasured()
    elif candidate.is_api and peak and capacity.for_budget and capacity.for_budget < peak:
        yield requirements.PeakNotTested(capacity.for_budget)


def _unmet_by_model(
    run: Run, candidate: Candidate, assumptions: Assumptions
) -> Iterator[Shortfall]:
    """Holds the model against the user's requirements on its licence and its quality score."""
    if assumptions.permissive_only:
        model = catalogue.find_model(run.model)
        if model is None:
            yield requirements.LicenceUnknown()
        elif not model.permissive:
            yield requirements.LicenceNotPermissive(model.licence)
    if (minimum := assumptions.min_quality) is not None:
        if candidate.quality is None:
            yield requirements.QualityUnknown()
        elif candidate.quality < minimum:
            yield requirements.QualityTooLow(candidate.quality, minimum)
