"""A frozen decision: what a link holds, and what every export is made from."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bench.body import may_hold_secrets
from bench.decide.candidate import Candidate, names_of
from bench.decide.decision import decide
from bench.errors import check_range
from bench.evaluation import Score
from bench.formats.locations import Scrubber, names_in, short_name
from bench.question import Question
from bench.report.decision_json import decision_json
from bench.report.document import Report, Section
from bench.report.note import full_report
from bench.report.run_json import plain
from bench.run import Run
from bench.workload import Prompt

FORMAT = 3
MAX_TITLE, MAX_NOTE = 200, 5000
PROMPTS_SHOWN = 5
HIDDEN_ENDPOINT = "an endpoint"
"""What links store in place of an address. Old links hold it too, so it must never change."""


class Snapshot(Struct, frozen=True, kw_only=True):
    """The report and figures are shown as stored. Only a reader's copy is worked out again."""

    format: int
    created_at: datetime
    scenario: Question
    report: Report
    figures: dict[str, Any]
    candidates: tuple[Candidate, ...]


def freeze(
    scenario: Question,
    title: str = "",
    note: str = "",
    prompts: tuple[Prompt, ...] = (),
    answers: Sequence[Section] = (),
) -> Snapshot:
    """`prompts` are the uploaded ones that the operator chose to show, and `answers` likewise the
    sections that hold a task's items, answers or classes.
    """
    check_range("The title's length", len(title), 0, MAX_TITLE)
    check_range("The note's length", len(note), 0, MAX_NOTE)
    decision = decide(_for_readers(scenario))
    report = full_report(decision)
    sections = [*report.sections, *answers]
    authors_note = Section(title="Note", points=[note.strip()]) if note.strip() else None
    if prompts:
        texts = [_excerpt(prompt) for prompt in prompts[:PROMPTS_SHOWN]]
        sections.append(Section(title="A sample of the prompts", points=texts))
    return Snapshot(
        format=FORMAT,
        created_at=datetime.now(UTC),
        scenario=decision.scenario,
        report=replace(
            report, title=title.strip() or report.title, sections=sections, note=authors_note
        ),
        figures=decision_json(decision) | ({"answers": plain(list(answers))} if answers else {}),
        candidates=tuple(side.candidate for side in decision.assessments),
    )


def _excerpt(prompt: Prompt) -> str:
    return prompt.messages[-1].content[:1000]


def shows_prompt(snapshot: Snapshot, prompt: Prompt) -> bool:
    sections = filter(None, (snapshot.report.note, *snapshot.report.sections))
    return any(_excerpt(prompt) in section.points for section in sections)


def public_names(question: Question) -> list[str]:
    """The candidates' names as readers see them, for the sections in `answers`."""
    return names_of(_for_readers(question).runs)


def _for_readers(question: Question) -> Question:
    """Without the operator's folders, labels and internal addresses."""
    # Folders that end alike keep one more part each, or no reader could tell them apart.
    models = {run.model for run in question.runs}
    depth = 1 if len({short_name(model) for model in models}) == len(models) else 2
    every = (*question.runs, *question.peers, *question.estimates.values())
    secret = list(dict.fromkeys(filter(may_hold_secrets, (x.workload.extra_body for x in every))))
    hosts = list(dict.fromkeys(filter(None, (run.setup.host for run in every))))
    scrubber = Scrubber(
        for_endpoint=lambda _url, _model: HIDDEN_ENDPOINT,
        for_path=lambda path: short_name(path, depth if path in models else 1),
        for_host=lambda host: f"host {hosts.index(host) + 1}" if host in hosts else "another host",
    )
    entrants = (
        replace(
            one,
            run=_public(one.run, scrubber, secret),
            score=_public_score(one.score, one.run, scrubber),
            safety=_public_score(one.safety, one.run, scrubber),
        )
        for one in question.entrants
    )
    peers = (_public(run, scrubber, secret) for run in question.peers)
    estimates = {
        run_id: _public(run, scrubber, secret) for run_id, run in question.estimates.items()
    }
    return replace(question, entrants=tuple(entrants), peers=tuple(peers), estimates=estimates)


def _public(run: Run, scrubber: Scrubber, secret_bodies: list[str]) -> Run:
    run = scrubber.run(run)
    workload = replace(run.workload, file_notes=())
    if workload.extra_body in secret_bodies:  # numbered, so that unlike ones stay unlike
        number = secret_bodies.index(workload.extra_body) + 1
        workload = replace(workload, extra_body=f"private fields {number}")
    setup = replace(run.setup, command=(), served_name=None)
    if any(step.host for step in run.steps):
        run = replace(run, steps=tuple(replace(step, host=None) for step in run.steps))
    return replace(run, setup=setup, workload=workload, label="")


def _public_score(score: Score | None, run: Run, scrubber: Scrubber) -> Score | None:
    if score is None:
        return None
    known = names_in(run.model, run.setup)
    warnings = tuple(scrubber.sentence(text, known) for text in score.warnings)
    return replace(score, judge=score.judge and short_name(score.judge), warnings=warnings)
