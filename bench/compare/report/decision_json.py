"""A decision as the command line's JSON. Unknown is null."""

from collections.abc import Sequence
from typing import Any

from bench.compare import cost
from bench.compare.accuracy_rules import accuracy_difference
from bench.compare.assessment import Assessment
from bench.compare.cost import per_1000_correct
from bench.compare.decision import Decision
from bench.compare.own_cards import on_own_cards
from bench.core import thinking
from bench.core.assumptions import Assumptions
from bench.core.evaluation import Score
from bench.core.note import texts
from bench.report.run_json import plain
from bench.stats.accuracy import accuracy


def decision_json(decision: Decision) -> dict[str, Any]:
    given, verdict = decision.question.assumptions, decision.verdict
    each = [candidate_json(side, given) for side in decision.assessments]
    sides = decision.assessments
    task = _task_json(sides, decision.question.task)
    if task:
        each = [own | _accuracy_json(side, given) for own, side in zip(each, sides, strict=True)]
    if any(side.safety for side in sides):
        each = [own | {"safety": _score_json(x.safety)} for own, x in zip(each, sides, strict=True)]
    pair = {"winner": verdict.winner, "a": each[0], "b": each[1]} if len(each) == 2 else {}
    api = cost.api_bill(sides, given)
    return (
        pair
        | task
        | {
            "winner_index": decision.ruling.winner,
            "ranking": list(decision.ruling.order),
            "tied": sorted(decision.ruling.tied),
            "outcome": verdict.outcome,
            "verdict": str(verdict),
            "warnings": texts(decision.notes),
            "notes": [note.to_dict() for note in decision.notes],
            "sla": str(given.sla),
            "peak_rps": given.peak,
            "currency": given.currency,
            "hosted_api_monthly_cost": api.monthly,
            "hosted_api_basis": (given.api_basis or "an assumed price") if api.monthly else None,
            "candidates": each,
        }
    )


def candidate_json(side: Assessment, given: Assumptions) -> dict[str, Any]:
    tightest, bill, price = side.tightest, side.bill, cost.price_in_use(side, given)
    predicted, own = side.evidence.source == "predicted", on_own_cards(side)
    return {
        "id": side.evidence.id,
        "run": side.evidence.id,
        "model": side.evidence.model,
        "precision": side.evidence.setup.settings.precision,
        "thinking": thinking.spelt_out(side.evidence.model, side.evidence.setup).thinking,
        "thinking_share": thinking.share_of(side.run) if side.run else None,
        "hardware": side.hardware,
        "name": side.name,
        "source": side.evidence.source,
        "tuned": side.is_tuned,
        "credit": side.evidence.credit,
        "passes": None if predicted else side.passes,
        "predicted_to_pass": side.passes if predicted else None,
        "capacity_rps": plain(side.capacity),
        "output_tokens_per_s": side.tokens_per_s,
        "headroom_ms": tightest.ms if tightest else None,
        "headroom_limit": str(tightest.limit) if tightest else None,
        "headroom_at": tightest.latency.where if tightest else None,
        "headroom_rps": side.spare_rps,
        "headroom_pct": side.spare_pct,
        "quality": side.quality,
        "server_price": side.price,
        "price_origin": price.origin if price else None,
        "own_cards": own._asdict() if own else None,
        "servers": bill.servers,
        "servers_at_best": bill.lowest_servers,
        "monthly_cost": bill.monthly,
        "monthly_cost_at_best": bill.lowest_monthly,
        "yearly_cost": bill.yearly,
        "cost_per_1000_requests": bill.per_1000_requests,
        "cost_per_million_tokens": bill.per_million_tokens,
    }


def _task_json(sides: Sequence[Assessment], task: str) -> dict[str, Any]:
    """Nothing without a task. The differences are of the first against each other."""
    task = task or next((side.score.task for side in sides if side.score), "")
    differences = (accuracy_difference(sides[0], side) for side in sides[1:])
    return {"task": task, "differences": [x and x._asdict() for x in differences]} if task else {}


def _accuracy_json(side: Assessment, given: Assumptions) -> dict[str, Any]:
    value, low, high = per_1000_correct(side, given) or (None, None, None)
    return {
        "accuracy": _score_json(side.score),
        "cost_per_1000_correct": value,
        "cost_per_1000_correct_low": low,
        "cost_per_1000_correct_high": high,
    }


def _score_json(score: Score | None) -> dict[str, Any] | None:
    if score is None or (found := accuracy(score)) is None:
        return None
    return found._asdict() | {
        "evaluation": score.evaluation,
        "marked": score.marked,
        "correct": score.count("correct"),
        "unreadable": score.count("unreadable"),
        "cut_off": score.count("cut_off"),
        "failed": score.count("failed"),
        "model_judged": bool(score.judge),
        "smoke_test": score.is_smoke_test,
    }
