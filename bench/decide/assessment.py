"""How one candidate stands on its own: whether it qualifies, its headroom and its bill."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from bench import catalogue, wording
from bench.assumptions import Assumptions, SideName
from bench.decide import accuracy_reasons, cost
from bench.decide.accuracy_rules import shortfalls
from bench.decide.candidate import Candidate, candidates, from_run
from bench.question import Question
from bench.run import Run
from bench.sla import Limit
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
    ruled_out: tuple[str, ...]
    """Each requirement that it fails, as a clause: "misses p99 TTFT ≤ 300 ms"."""
    open_questions: tuple[str, ...]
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
    short = shortfalls(own.candidate, rivals, given, widening_for(len(field) - 1))
    missed = [
        accuracy_reasons.missed(own.candidate, x, given) for x in short if x.result == "missed"
    ]
    unsettled = [
        accuracy_reasons.unsettled(own.candidate, x, given) for x in short if x.result != "missed"
    ]
    return replace(
        own,
        ruled_out=(*own.ruled_out, *missed),
        open_questions=(*own.open_questions, *unsettled),
        only_accuracy_open=bool(unsettled) and not own.open_questions,
    )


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
    ruled_out, open_questions = _requirements(run, candidate, given)
    if run.does_not_fit:
        ruled_out.insert(0, "does not fit in memory")
    elif passes is False:
        missed = next((x.describe() for x in sla.limits if x.name == found.binding), None)
        ruled_out.insert(0, f"misses {missed}" if missed else f"misses the SLA ({found.binding})")
    elif passes is None:
        open_questions.insert(0, found.note if run.steps else "Its latency has not been measured.")
    elif candidate.is_api and given.peak and found.for_budget and found.for_budget < given.peak:
        # No second server can be added to an API.
        seen = wording.with_unit(found.for_budget, "req/s")
        open_questions.insert(0, f"It is only known to carry {seen}, which is under your peak.")
    return Assessment(
        run=run,
        candidate=candidate,
        passes=passes,
        ruled_out=tuple(ruled_out),
        open_questions=tuple(open_questions),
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


def _requirements(
    run: Run, candidate: Candidate, given: Assumptions
) -> tuple[list[str], list[str]]:
    ruled_out, open_questions = [], []
    model, score = catalogue.find_model(run.model), candidate.quality
    if given.permissive_only and model is None:
        open_questions.append("Its licence is not in the catalogue, so check it yourself.")
    elif given.permissive_only and model and not model.permissive:
        ruled_out.append(f"has no permissive licence ({model.licence})")
    if given.min_quality is not None and score is None:
        open_questions.append("It has no quality score to hold against your minimum.")
    elif given.min_quality is not None and score is not None and score < given.min_quality:
        ruled_out.append(f"scores {score:g}, under your minimum of {given.min_quality:g}")
    return ruled_out, open_questions
