"""Converts a decision to the JSON that the command line prints. An unknown figure is null."""

from collections.abc import Sequence
from typing import Any

from bench.compare import cost
from bench.compare.accuracy_rules import accuracy_difference
from bench.compare.assessment import Assessment, Bill
from bench.compare.bill_wording import api_basis
from bench.compare.cost import per_1000_correct
from bench.compare.decision import Decision
from bench.compare.outlook import outlook_of
from bench.compare.own_cards import on_own_cards
from bench.compare.report.observed import outlook_json
from bench.compare.servers import average_servers, multiplied_servers
from bench.compare.users import whole_users
from bench.core import thinking
from bench.core.assumptions import Assumptions
from bench.core.evaluation import Score
from bench.core.note import texts
from bench.report.run_json import plain
from bench.stats.accuracy import accuracy
from bench.stats.users import at_pace


def decision_json(decision: Decision) -> dict[str, Any]:
    """Returns the verdict and every candidate's figures.

    A comparison of exactly two also has them under "a" and "b", and names its "winner" so.
    """
    assumptions, verdict = decision.question.assumptions, decision.verdict
    candidates = decision.assessments
    task = _task_json(candidates, decision.question.task)
    has_safety = any(candidate.safety for candidate in candidates)
    rows = []
    for candidate in candidates:
        row = candidate_json(candidate, assumptions)
        if task:
            row |= accuracy_json(candidate, assumptions)
        if has_safety:
            row["safety"] = _score_json(candidate.safety)
        if outlook := outlook_of(candidate, assumptions):
            row["outlook"] = outlook_json(outlook)
        if estimate := decision.second_opinions.get(candidate.letter):
            fleet = _fleet_json(estimate.bill)
            row["estimate"] = {"capacity_rps": plain(estimate.capacity), **fleet}
        rows.append(row)
    pair = {"winner": verdict.winner, "a": rows[0], "b": rows[1]} if len(rows) == 2 else {}
    api = cost.api_bill(candidates, assumptions)
    return {
        **pair,
        **task,
        "winner_index": decision.ruling.winner,
        "ranking": list(decision.ruling.order),
        "tied": sorted(decision.ruling.tied),
        "outcome": verdict.outcome,
        "verdict": str(verdict),
        "warnings": texts(decision.notes),
        "notes": [note.to_dict() for note in decision.notes],
        "sla": str(assumptions.sla),
        "peak_rps": assumptions.peak,
        "growth_pct": assumptions.growth_pct,
        "users": assumptions.users if assumptions.counts_users else None,
        "currency": assumptions.currency,
        "hosted_api_monthly_cost": api.monthly,
        "hosted_api_basis": api_basis(assumptions) if api.monthly else None,
        "candidates": rows,
    }


def candidate_json(candidate: Assessment, assumptions: Assumptions) -> dict[str, Any]:
    """Returns one candidate's set-up, capacity, headroom and costs."""
    tightest, bill, price = (
        candidate.tightest,
        candidate.bill,
        cost.price_in_use(candidate, assumptions),
    )
    predicted, fleet = candidate.is_estimate, candidate.fleet
    return {
        "id": candidate.evidence.id,
        "run": candidate.evidence.id,
        "model": candidate.evidence.model,
        "precision": candidate.evidence.setup.settings.precision,
        "thinking": thinking.settings_of(candidate.evidence).thinking,
        "thinking_share": thinking.share_of(candidate.run) if candidate.run else None,
        "hardware": candidate.hardware,
        "name": candidate.name,
        "source": candidate.evidence.source,
        "tuned": candidate.is_tuned,
        "credit": candidate.evidence.credit,
        "passes": None if predicted else candidate.passes,
        "predicted_to_pass": candidate.passes if predicted else None,
        "capacity_rps": plain(at_pace(candidate.capacity, 1 / candidate.capacity_scale)),
        "capacity_users": plain(candidate.users),
        "bottleneck": candidate.bottleneck,
        "think_time_s": candidate.evidence.workload.think_time_s,
        "output_tokens_per_s": candidate.tokens_per_s,
        "headroom_ms": tightest.ms if tightest else None,
        "headroom_limit": str(tightest.limit) if tightest else None,
        "headroom_at": tightest.latency.where if tightest else None,
        "headroom_rps": candidate.spare_rps,
        "headroom_pct": candidate.spare_pct,
        "quality": candidate.quality,
        "server_price": candidate.price,
        "price_origin": price.origin if price else None,
        "price_source": (price.source or None) if price else None,
        "own_cards": _own_cards_json(candidate, assumptions),
        **_fleet_json(bill),
        "servers_average": average_servers(candidate, assumptions),
        "servers_multiplied": multiplied_servers(candidate, assumptions),
        "routing": fleet.routing if fleet and candidate.has_simulated_fleet else None,
        "trace_peak_factor": fleet.trace_peak_factor if fleet else None,
        "upfront_cost": bill.upfront,
        "monthly_cash": bill.monthly_cash,
        "yearly_cost": bill.yearly,
        "cost_per_1000_requests": bill.per_1000_requests,
        "cost_per_million_tokens": bill.per_million_tokens,
    }


def _own_cards_json(candidate: Assessment, assumptions: Assumptions) -> dict[str, Any] | None:
    if (placed := on_own_cards(candidate, assumptions)) is None:
        return None
    rps = placed.capacity_rps
    users = rps and candidate.users_at(rps)
    return placed._asdict() | {
        "capacity_rps": rps and rps / candidate.capacity_scale,
        "capacity_users": users and whole_users(users),
    }


def _fleet_json(bill: Bill) -> dict[str, float | None]:
    return {
        "servers": bill.servers,
        "servers_low": bill.servers_low,
        "servers_high": bill.servers_high,
        "monthly_cost": bill.monthly,
        "monthly_cost_low": bill.monthly_low,
        "monthly_cost_high": bill.monthly_high,
    }


def _task_json(candidates: Sequence[Assessment], task: str) -> dict[str, Any]:
    """Returns the task's name, and how the first candidate's accuracy differs from each other's.

    It is empty if there is no task.
    """
    task = task or next((candidate.score.task for candidate in candidates if candidate.score), "")
    if not task:
        return {}
    differences = (accuracy_difference(candidates[0], candidate) for candidate in candidates[1:])
    return {"task": task, "differences": [gap._asdict() if gap else None for gap in differences]}


def accuracy_json(candidate: Assessment, assumptions: Assumptions) -> dict[str, Any]:
    value, low, high = per_1000_correct(candidate, assumptions) or (None, None, None)
    return {
        "accuracy": _score_json(candidate.score),
        "cost_per_1000_correct": value,
        "cost_per_1000_correct_low": low,
        "cost_per_1000_correct_high": high,
    }


def _score_json(score: Score | None) -> dict[str, Any] | None:
    if score is None or (estimate := accuracy(score)) is None:
        return None
    return estimate._asdict() | {
        "evaluation": score.evaluation,
        "structured_output": score.is_structured,
        "marked": score.marked,
        "correct": score.count("correct"),
        "unreadable": score.count("unreadable"),
        "cut_off": score.count("cut_off"),
        "failed": score.count("failed"),
        "model_judged": bool(score.judge),
        "smoke_test": score.is_smoke_test,
    }
