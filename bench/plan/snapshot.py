"""Freezes a plan into the same snapshot that a comparison's links and exports are made from."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from bench.compare.snapshot import Snapshot, for_readers, server_figures, with_authors_words
from bench.core import catalogue
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.question import Question
from bench.plan.decision import LeftOut, decide_plan
from bench.plan.report import full_report, plan_json


def freeze_plan(
    question: Question, left_out: Sequence[LeftOut] = (), title: str = "", note: str = ""
) -> Snapshot:
    """Decides a plan and freezes it, with nothing in it that readers may not see.

    The report lists every option. The workbook and a reader's copy have only the first few.
    """
    # Any other model may be named by a private folder, and so may its reason.
    public = [each for each in left_out if each.model in _public_models()]
    plan = decide_plan(for_readers(question), public)
    apis = [plan.api] if plan.api else []
    lead_first = sorted(plan.options, key=lambda option: option is not plan.lead)
    options = lead_first[: MAX_CANDIDATES - len(apis)]
    kept = [*(option.assessed for option in options), *apis]
    ids = {each.evidence.id for each in kept}
    return Snapshot(
        created_at=datetime.now(UTC),
        question=replace(
            plan.question,
            candidates=tuple(each.candidate for each in kept),
            assumptions=plan.lead.assumptions if plan.lead else plan.assumptions,
            peers=(),
            estimates={id_: x for id_, x in plan.question.estimates.items() if id_ in ids},
            fleets={id_: x for id_, x in plan.question.fleets.items() if id_ in ids},
        ),
        report=with_authors_words(full_report(plan), title, note),
        figures=plan_json(plan),
        servers=tuple(map(server_figures, kept)),
        ways_paid=tuple(option.assumptions.pay for option in options),
    )


def _public_models() -> set[str]:
    return {model.name for model in catalogue.models().values()}
