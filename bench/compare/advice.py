"""Words what an analyst would point out about the candidates, and the case for each."""

from collections.abc import Iterator
from typing import NamedTuple

from bench import wording
from bench.compare.assessment import Assessment
from bench.compare.pairwise import Estimate, PaceUnit, clearly_above, paces
from bench.compare.verdict_reasons import failed_requirements, per
from bench.core import catalogue
from bench.core.assumptions import Assumptions
from bench.core.evidence import DoesNotFit
from bench.core.money import format_money
from bench.core.sla import METRIC_NAMES, Metric
from bench.evaluate import accuracy_wording as words
from bench.stats.accuracy import difference, unread_answers_decide

NOTICEABLE = 1.05
"""A smaller ratio between two figures is not worth a remark."""
MEDIAN = 50


class PaceLead(NamedTuple):
    """How many times as many requests, or tokens, a candidate serves as its rival."""

    ratio: float
    unit: PaceUnit


def _main_latency(assumptions: Assumptions) -> tuple[Metric, float]:
    """Returns the metric and percentile of the SLA's first limit, or else p99 TTFT."""
    limits = assumptions.sla.limits
    return (limits[0].metric, limits[0].percentile) if limits else ("ttft", 99)


def _latencies_if_quicker(
    own: Assessment, rival: Assessment, assumptions: Assumptions, percentile: float
) -> tuple[float, float] | None:
    """Returns both latencies in ms, if the candidate's is the lower by more than noise."""
    metric, _ = _main_latency(assumptions)
    if metric == "ttft" and own.thinks:  # its first token is not yet its answer
        return None
    quick, slow = (each.latency(assumptions.sla, metric, percentile) for each in (own, rival))
    if not (quick.value and slow.value and _noticeably_less(quick.value, slow.value)):
        return None
    is_clear = clearly_above(
        Estimate(slow.value, slow.low, slow.high), Estimate(quick.value, quick.low, quick.high)
    )
    return (quick.value, slow.value) if is_clear else None


def _ms_against(first: float, second: float) -> str:
    return f"{wording.with_unit(first, 'ms')} against {wording.with_unit(second, 'ms')}"


def _noticeably_less(first: float | None, second: float | None) -> bool:
    return bool(first and second and first * NOTICEABLE < second)


def _pace(assessed: Assessment, assumptions: Assumptions) -> tuple[float | None, PaceUnit]:
    """Returns its capacity, or else what it served, whether or not it passed."""
    if assessed.capacity.value:
        return assessed.capacity.value, "users" if assessed.counts_users else "requests"
    step = assessed.best_step(assumptions.sla)
    if step and not step.rate and step.throughput_rps:
        return step.throughput_rps, "requests"
    return assessed.tokens_per_s, "tokens"


def pace_lead(own: Assessment, rival: Assessment, assumptions: Assumptions) -> PaceLead | None:
    """Returns the candidate's lead in pace, or None if it is not ahead by more than noise."""
    if own.replicas != rival.replicas or rival.letter in own.unlike_rivals:  # no fair match
        return None
    own_pace, unit = _pace(own, assumptions)
    rival_pace, rival_unit = _pace(rival, assumptions)
    if not (own_pace and rival_pace and unit == rival_unit and own_pace > rival_pace * 1.001):
        return None
    compared = paces(own, rival) if own.passes and rival.passes else None
    if compared and not clearly_above(compared[0], compared[1]):
        return None
    return PaceLead(own_pace / rival_pace, unit)


def observations(own: Assessment, rival: Assessment, assumptions: Assumptions) -> Iterator[str]:
    """Points out where a candidate is ahead of a rival, or only seems to be."""
    if lead := pace_lead(own, rival, assumptions):
        more = wording.more_by(lead.ratio, f"{lead.unit} {per(lead.unit)}", rival.name)
        yield f"{own.name} serves {more}."
    metric, tail = _main_latency(assumptions)
    medians = _latencies_if_quicker(own, rival, assumptions, MEDIAN)
    tails = _latencies_if_quicker(rival, own, assumptions, tail)
    if medians and tails:
        rival_tail, own_tail = tails
        yield (
            f"{own.name} has the better median {METRIC_NAMES[metric]} ({_ms_against(*medians)}) "
            f"but the worse tail (p{tail:g} of {_ms_against(own_tail, rival_tail)}). An SLA is "
            "about the tail."
        )
    own_busy, rival_busy = (_gpu_utilisation(each, assumptions) for each in (own, rival))
    if own_busy and rival_busy and own_busy > rival_busy + 1 and pace_lead(rival, own, assumptions):
        yield (
            f"{own.name} keeps the GPU busier ({own_busy:.0f}% against {rival_busy:.0f}%). "
            "That is not a win: it does less with the time."
        )
    own_cost, rival_cost = (each.claims.cost_per_million_tokens for each in (own, rival))
    if own_cost and rival_cost:
        own_amount, rival_amount = (
            assumptions.in_result_currency(own_cost),
            assumptions.in_result_currency(rival_cost),
        )
        if _noticeably_less(own_amount, rival_amount):
            yield (
                f"{own.name} is stated to cost {own_cost} per million tokens against {rival_cost}, "
                f"or {own_amount / rival_amount:.0%} as much."
            )


def _gpu_utilisation(assessed: Assessment, assumptions: Assumptions) -> float | None:
    step = assessed.best_step(assumptions.sla)
    return step.telemetry.gpu_utilisation_pct if step else None


def reasons_to_choose(own: Assessment, rival: Assessment, assumptions: Assumptions) -> list[str]:
    """Makes the case for a candidate over its best rival. Each reason completes "Choose it if…"."""
    if isinstance(own.evidence, DoesNotFit):
        lacks_memory = own.evidence.lacks == "memory"
        return ["you can give it more memory" if lacks_memory else "your requests can be shorter"]
    reasons = [
        *_better_marks(own, rival),
        *_better_performance(own, rival, assumptions),
        *_better_model(own, rival),
    ]
    if own.ruled_out and reasons:
        reasons.append(f"you can accept that it {failed_requirements(own)}")
    return reasons


def _better_performance(
    own: Assessment, rival: Assessment, assumptions: Assumptions
) -> Iterator[str]:
    if rival.letter in own.unlike_rivals:
        return
    if own.passes and rival.passes is False:
        how = "is estimated" if own.is_estimate else "was seen"
        yield f"the SLA must hold: only it {how} to pass"
    own_bill, rival_bill = own.bill.monthly, rival.bill.monthly
    if own_bill and rival_bill and own_bill < rival_bill * 0.999:
        saving = format_money(rival_bill - own_bill, assumptions.currency)
        yield f"the bill matters most: it saves {saving} a month"
    if own.passes and (lead := pace_lead(own, rival, assumptions)):
        yield f"traffic will grow: each server handles {wording.more_by(lead.ratio, lead.unit)}"
    metric, tail = _main_latency(assumptions)
    for percentile, concern in (
        (tail, "the slowest requests matter"),
        (MEDIAN, "the typical request matters"),
    ):
        if both := _latencies_if_quicker(own, rival, assumptions, percentile):
            yield f"{concern}: its p{percentile:g} {METRIC_NAMES[metric]} is {_ms_against(*both)}"


def _better_marks(own: Assessment, rival: Assessment) -> Iterator[str]:
    scores = (own.score, rival.score)
    safety_scores = (own.safety, rival.safety)
    if own.score and own.score.marked and not rival.score:
        accuracy = words.figure(own.score)
        yield f"accuracy must be known: it gets {accuracy} right, and {rival.name} is untested"
    # Keyed by the scores, so that a task that is also the safety task is named once.
    concerns = {safety_scores: "safety", scores: "accuracy"}
    for (score, rival_score), concern in concerns.items():
        if not (score and rival_score) or unread_answers_decide(score, rival_score):
            continue
        if (gap := difference(score, rival_score)) and gap.low > 0:
            task = words.task_name(score)
            yield f"{concern} matters most: on {task} it leads by {words.gap(gap)}"


def _better_model(own: Assessment, rival: Assessment) -> Iterator[str]:
    """Gives the reasons that lie in the model itself: its quality, size, licence and context."""
    quality, rival_quality = own.quality, rival.quality
    if quality is not None and rival_quality is not None and quality > rival_quality:
        yield f"quality matters most: you score it {quality:g} against {rival_quality:g}"
    both_evaluated = own.score and rival.score
    untested = None in (quality, rival_quality) and not both_evaluated
    model, other = (
        catalogue.find_model(own.evidence.model),
        catalogue.find_model(rival.evidence.model),
    )
    if not model or not other:
        return
    if untested and model.parameters > other.parameters * NOTICEABLE:
        yield "quality matters most: it is the larger model, though its answers were not tested"
    if model.safety_tuned and not other.safety_tuned and not own.safety:
        yield "you want safety tuning built in, going by its publisher's statement"
    if model.permissive and not other.permissive:
        yield f"you need a permissive licence: it is {model.licence}"
    if model.shape.context > other.shape.context:
        yield (
            f"requests can be longer than {other.shape.context:,} tokens: its context is "
            f"{model.shape.context:,}"
        )
