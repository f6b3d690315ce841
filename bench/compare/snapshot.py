"""Freezes a decision into a snapshot, which share links store and exports are made from."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from bench.compare.assessment import Assessment
from bench.compare.decision import decide
from bench.compare.report.comparison import full_report
from bench.compare.report.decision_json import decision_json
from bench.core.assumptions import LETTERS, PaymentMethod
from bench.core.candidate import Candidate
from bench.core.candidate_names import names_of
from bench.core.document import Report, Section
from bench.core.errors import check_range
from bench.core.evaluation import Score
from bench.core.evidence import DoesNotFit, Evidence, ServedModel, WithRun
from bench.core.question import Question
from bench.core.request_body import may_hold_secrets
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.workload import Prompt, Workload
from bench.formats.locations import Scrubber, names_in, short_name
from bench.report.run_json import plain
from bench.stats.capacity_result import Capacity

MAX_TITLE, MAX_NOTE = 200, 5000
PROMPTS_SHOWN = 5
HIDDEN_ENDPOINT = "an endpoint"
"""What links store in place of an address. Old links hold it too, so it must never change."""


class ServerFigures(Struct, frozen=True, kw_only=True):
    """What one candidate's server did when a decision was frozen. The workbook starts from it."""

    name: str
    capacity: Capacity
    input_tokens: float | None
    output_tokens: float | None
    card_watts: float | None
    capacity_scale: float = 1.0
    request_s: float | None = None
    flat_out_rps: float | None = None
    replicas: int | None = None


class Snapshot(Struct, frozen=True, kw_only=True):
    """A decision as it stood when it was shared.

    The report never changes. If a reader moves a slider, a copy is worked out from `question`.
    """

    created_at: datetime
    question: Question
    report: Report
    figures: dict[str, Any]
    """The decision as `--json` prints it."""
    servers: tuple[ServerFigures, ...]
    """One for each candidate."""
    ways_paid: tuple[PaymentMethod, ...] = ()
    """In a plan, the way to pay that was chosen for each candidate that is a server."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Each candidate's JSON, or in a plan each option's."""
        figures = self.figures
        if self.question.is_a_plan:
            return list(figures["options"])
        # Links from release 0.1.0 have no "candidates", only "a" and "b".
        return figures.get("candidates") or [figures["a"], figures["b"]]

    @property
    def winner_index(self) -> int | None:
        """The place in `rows` of the one to choose, if there is one."""
        if self.question.is_a_plan:
            is_chosen = self.figures["recommendation"] == "self-host"
            return self.figures["option_index"] if is_chosen else None
        return next((n for n, card in enumerate(self.report.cards) if card.winner), None)

    def frozen_servers(self) -> list[Assessment]:
        """Returns the candidates with their frozen figures, as the formulas for cost take them."""
        each = zip(LETTERS, self.question.candidates, self.servers, strict=False)
        return [
            Assessment(
                candidate=candidate,
                letter=letter,
                fleet=self.question.fleets.get(candidate.evidence.id),
                **asdict(figures),
            )
            for letter, candidate, figures in each
        ]


def freeze(
    question: Question,
    title: str = "",
    note: str = "",
    prompts: tuple[Prompt, ...] = (),
    answers: Sequence[Section] = (),
) -> Snapshot:
    """Decides a question and freezes the result, with nothing in it that readers may not see.

    Args:
        prompts: The uploaded prompts that the operator chose to show.
        answers: The sections with a task's items, answers or classes that the operator chose.
    """
    decision = decide(for_readers(question))
    report = with_authors_words(full_report(decision), title, note)
    sections = [*report.sections, *answers]
    if prompts:
        texts = [_excerpt(prompt) for prompt in prompts[:PROMPTS_SHOWN]]
        sections.append(Section(title="A sample of the prompts", points=texts))
    return Snapshot(
        created_at=datetime.now(UTC),
        question=decision.question,
        report=replace(report, sections=sections),
        figures=decision_json(decision) | ({"answers": plain(list(answers))} if answers else {}),
        servers=tuple(map(server_figures, decision.assessments)),
    )


def with_authors_words(report: Report, title: str, note: str) -> Report:
    """Gives a report the title and the note that its author typed, if any."""
    check_title(title)
    check_range("The note's length", len(note), 0, MAX_NOTE)
    authors_note = Section(title="Note", points=[note.strip()]) if note.strip() else None
    return replace(report, title=title.strip() or report.title, note=authors_note)


def check_title(title: str) -> None:
    check_range("The title's length", len(title), 0, MAX_TITLE)


def server_figures(assessed: Assessment) -> ServerFigures:
    return ServerFigures(
        name=assessed.name,
        capacity=assessed.capacity,
        input_tokens=assessed.input_tokens,
        output_tokens=assessed.output_tokens,
        card_watts=assessed.card_watts,
        capacity_scale=assessed.capacity_scale,
        request_s=assessed.request_s,
        flat_out_rps=assessed.flat_out_rps,
        replicas=assessed.replicas,
    )


def _excerpt(prompt: Prompt) -> str:
    return prompt.messages[-1].content[:1000]


def shows_prompt(snapshot: Snapshot, prompt: Prompt) -> bool:
    """Tells whether the snapshot's report quotes a prompt."""
    sections = filter(None, (snapshot.report.note, *snapshot.report.sections))
    return any(_excerpt(prompt) in section.points for section in sections)


def public_names(question: Question) -> list[str]:
    """Returns the candidates' names as readers see them, for the sections in `answers`."""
    return names_of(for_readers(question).evidence)


def for_readers(question: Question) -> Question:
    """Removes the operator's folders, labels, internal addresses and private request fields."""
    # Folders that end alike keep one more part each, or no reader could tell them apart.
    models = {evidence.model for evidence in question.evidence}
    depth = 1 if len({short_name(model) for model in models}) == len(models) else 2
    every: list[ServedModel] = [*question.evidence, *question.peers, *question.estimates.values()]
    bodies = dict.fromkeys(served.workload.extra_body for served in every)
    secret = [body for body in bodies if may_hold_secrets(body)]
    hosts = list(dict.fromkeys(served.setup.host for served in every if served.setup.host))
    scrubber = Scrubber(
        for_endpoint=lambda _url, _model: HIDDEN_ENDPOINT,
        for_path=lambda path: short_name(path, depth if path in models else 1),
        for_host=lambda host: f"host {hosts.index(host) + 1}" if host in hosts else "another host",
    )
    return replace(
        question,
        candidates=tuple(_public_candidate(x, scrubber, secret) for x in question.candidates),
        peers=tuple(_public_run(run, scrubber, secret) for run in question.peers),
        estimates={id_: _public_run(x, scrubber, secret) for id_, x in question.estimates.items()},
    )


def _public_candidate(candidate: Candidate, scrubber: Scrubber, secret: list[str]) -> Candidate:
    return Candidate(
        _public_evidence(candidate.evidence, scrubber, secret),
        prices=candidate.prices,
        quality=candidate.quality,
        score=_public_score(candidate.score, candidate.evidence, scrubber),
        safety=_public_score(candidate.safety, candidate.evidence, scrubber),
        unpaired_log=candidate.unpaired_log,
    )


def _public_evidence(evidence: Evidence, scrubber: Scrubber, secret: list[str]) -> Evidence:
    if isinstance(evidence, WithRun):
        return replace(evidence, run=_public_run(evidence.run, scrubber, secret))
    if isinstance(evidence, DoesNotFit):
        known = names_in(evidence.model, Setup())
        evidence = replace(evidence, reason=scrubber.sentence(evidence.reason, known))
    return replace(
        evidence,
        model=scrubber.name(evidence.model),
        setup=scrubber.setup(evidence.setup, evidence.model),
        workload=_public_workload(scrubber.workload(evidence.workload), secret),
    )


def _public_run(run: Run, scrubber: Scrubber, secret: list[str]) -> Run:
    run = scrubber.run(run)
    if any(step.host for step in run.steps):
        run = replace(run, steps=tuple(replace(step, host=None) for step in run.steps))
    setup = replace(run.setup, command=(), served_name=None)
    return replace(run, setup=setup, workload=_public_workload(run.workload, secret), label="")


def _public_workload(workload: Workload, secret_bodies: list[str]) -> Workload:
    workload = replace(workload, file_notes=())
    if workload.extra_body not in secret_bodies:
        return workload
    number = secret_bodies.index(workload.extra_body) + 1  # different bodies must stay different
    return replace(workload, extra_body=f"private fields {number}")


def _public_score(score: Score | None, served: ServedModel, scrubber: Scrubber) -> Score | None:
    if score is None:
        return None
    known = names_in(served.model, served.setup)
    warnings = tuple(scrubber.sentence(text, known) for text in score.warnings)
    return replace(score, judge=score.judge and short_name(score.judge), warnings=warnings)
