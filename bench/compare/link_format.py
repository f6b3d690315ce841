"""The document that a share link stores, and its conversion to and from a `Snapshot`.

These structs are the stored format, so that the live types can change freely. To change the format,
raise `LINK_FORMAT` and add a step to `bench.store.upgrade`.
"""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from bench.compare.snapshot import ServerFigures, Snapshot
from bench.core.assumptions import Assumptions, PaymentMethod
from bench.core.candidate import Candidate
from bench.core.document import Report
from bench.core.evaluation import Score
from bench.core.evidence import (
    DoesNotFit,
    Evidence,
    HostedApi,
    Shortage,
    TypedIn,
    WithRun,
    evidence_from,
)
from bench.core.fleet import Fleet
from bench.core.prices import Prices
from bench.core.question import Question
from bench.core.run import Run, from_json, to_json
from bench.core.setups import Setup
from bench.core.workload import Workload
from bench.stats.capacity_result import Capacity


class _Stored(Struct, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """A field that the upgrade overlooked is an error, and is never dropped in silence."""


class _StoredRun(_Stored, tag="run"):
    run: Run


class _StoredApi(_Stored, tag="hosted_api"):
    id: str
    model: str
    workload: Workload


class _StoredTooBig(_Stored, tag="does_not_fit"):
    id: str
    model: str
    workload: Workload
    setup: Setup
    reason: str
    lacks: Shortage = "memory"


class _StoredTyped(_Stored, tag="typed_in"):
    id: str
    model: str
    workload: Workload
    setup: Setup
    capacity_rps: float


_StoredEvidence = _StoredRun | _StoredApi | _StoredTooBig | _StoredTyped


class _StoredCandidate(Struct, kw_only=True, forbid_unknown_fields=True):
    evidence: _StoredEvidence
    prices: Prices
    quality: float | None
    score: Score | None
    safety: Score | None
    name: str
    capacity: Capacity
    input_tokens: float | None
    output_tokens: float | None
    card_watts: float | None
    unpaired_log: str = ""
    capacity_scale: float = 1.0
    request_s: float | None = None
    flat_out_rps: float | None = None
    replicas: int | None = None


class _StoredLink(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int
    created_at: datetime
    report: Report
    figures: dict[str, Any]
    candidates: list[_StoredCandidate]
    assumptions: Assumptions
    peers: tuple[Run, ...] = ()
    estimates: dict[str, Run] = {}
    task: str = ""
    fleets: dict[str, Fleet | None] = {}
    ways_to_pay: tuple[PaymentMethod, ...] = ()
    ways_paid: tuple[PaymentMethod, ...] = ()


def write_link(snapshot: Snapshot, link_format: int) -> str:
    """Returns the JSON that a link stores."""
    question = snapshot.question
    link = _StoredLink(
        format=link_format,
        created_at=snapshot.created_at,
        report=snapshot.report,
        figures=snapshot.figures,
        candidates=list(map(_stored_candidate, question.candidates, snapshot.servers)),
        assumptions=question.assumptions,
        peers=question.peers,
        estimates=question.estimates,
        task=question.task,
        fleets=question.fleets,
        ways_to_pay=question.ways_to_pay,
        ways_paid=snapshot.ways_paid,
    )
    return to_json(link)


def read_link(document: bytes) -> Snapshot:
    """Reads a link's JSON, which must be in today's format."""
    link: _StoredLink = from_json(document, _StoredLink)
    candidates = tuple(
        Candidate(
            _live_evidence(x.evidence), x.prices, x.quality, x.score, x.safety, x.unpaired_log
        )
        for x in link.candidates
    )
    servers = tuple(
        ServerFigures(**{name: getattr(stored, name) for name in ServerFigures.__struct_fields__})
        for stored in link.candidates
    )
    return Snapshot(
        created_at=link.created_at,
        question=Question(
            candidates,
            link.assumptions,
            link.peers,
            link.estimates,
            link.task,
            link.fleets,
            link.ways_to_pay,
        ),
        report=link.report,
        figures=link.figures,
        servers=servers,
        ways_paid=link.ways_paid,
    )


def _stored_candidate(candidate: Candidate, server: ServerFigures) -> _StoredCandidate:
    return _StoredCandidate(
        evidence=_stored_evidence(candidate.evidence),
        prices=candidate.prices,
        quality=candidate.quality,
        score=candidate.score,
        safety=candidate.safety,
        unpaired_log=candidate.unpaired_log,
        **asdict(server),
    )


def _stored_evidence(evidence: Evidence) -> _StoredEvidence:
    match evidence:
        case WithRun(run=run):
            return _StoredRun(run=run)
        case HostedApi():
            return _StoredApi(id=evidence.id, model=evidence.model, workload=evidence.workload)
        case DoesNotFit():
            return _StoredTooBig(**asdict(evidence))
        case TypedIn():
            return _StoredTyped(**asdict(evidence))
    raise TypeError(f"A link cannot hold evidence of the kind {type(evidence).__name__}.")


def _live_evidence(stored: _StoredEvidence) -> Evidence:
    match stored:
        case _StoredRun(run=run):
            return evidence_from(run)
        case _StoredApi():
            return HostedApi(id=stored.id, model=stored.model, workload=stored.workload)
        case _StoredTooBig():
            return DoesNotFit(**asdict(stored))
        case _StoredTyped():
            return TypedIn(**asdict(stored))
