"""Words the parts of `observe`'s answer that a comparison does not have, and builds its JSON."""

from collections.abc import Sequence
from typing import Any

from bench import wording
from bench.compare import bill_wording
from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.compare.outlook import Outlook
from bench.compare.report.decision_json import decision_json
from bench.compare.report.observed import outlook_json
from bench.core.assumptions import Assumptions
from bench.core.setups import PRECISION
from bench.observe.history import History
from bench.observe.lengths import cache_hit_rate, mean_lengths
from bench.observe.runs import LEAST_REQUESTS, mean_latencies_ms, model_name
from bench.plan.options import PlanOption
from bench.report.run_json import plain

_OF_THE_CANDIDATE = (
    *("model", "hardware", "capacity_rps", "servers", "servers_low", "servers_high"),
    *("monthly_cost", "monthly_cost_low", "monthly_cost_high", "upfront_cost", "server_price"),
)
_OF_THE_DECISION = ("verdict", "sla", "currency", "warnings", "notes")


def too_idle(history: History) -> str:
    """Says why there is no capacity, and what would give one."""
    requests = round(history.totals["started"])
    came = f"Only {wording.count(requests, 'request')} came" if requests else "No request came"
    when = wording.duration(seconds := history.counts["started"].shape[1] * history.window_s)
    if history.seconds > 2 * seconds:
        when = "the last week's busiest day"
    sentence = f"{came} in {when}, so the capacity is unknown."
    if requests >= LEAST_REQUESTS:
        sentence = "The metrics have too many gaps to show a speed, so the capacity is unknown."
    return (
        f"{sentence} It takes at least {LEAST_REQUESTS} requests to give a range, and about ten "
        "minutes at half of a replica's capacity to give a narrow one. Observe it for longer or at "
        "a busier time. If it has no users yet, benchmark it with `sizeup measure MODEL --endpoint "
        "URL`."
    )


def cheaper_set_ups(
    own: Assessment, assumptions: Assumptions, options: Sequence[PlanOption]
) -> str:
    """Says whether another card or model would cost less than the replicas that the peak needs."""
    if not options:
        return "No other card, and no other model of its size, is estimated to cost less."
    own_precision = own.evidence.setup.settings.precision
    own_least = PlanOption(own, assumptions).lowest_yearly
    sentences = []
    for option in options:
        bill, settings = option.assessed.bill, option.assessed.evidence.setup.settings
        cost = bill_wording.with_range(
            f"{bill_wording.monthly(bill, assumptions)} a month",
            bill_wording.monthly_range(bill, assumptions),
        )
        verb = "would cost less" if option.surely_beats(own_least) else "might cost less"
        sentence = f"{option.in_words()}, in {PRECISION.trait(settings)}, {verb}: about {cost}."
        if (option.model, settings.precision) != (own.evidence.model, own_precision):
            sentence += " Its answers have not been compared."
        sentences.append(sentence)
    return " ".join(sentences)


def observed_json(
    history: History,
    checkpoint: str | None,
    decision: Decision | None,
    options: Sequence[PlanOption],
) -> dict[str, Any]:
    """Returns what `--json` prints. With no decision, all that follows from a capacity is null."""
    has_requests = history.totals["started"] >= 1 or not history.totals_since_start
    totals = history.totals if has_requests else history.totals_since_start
    input_tokens, output_tokens = mean_lengths(totals)
    means_ms = mean_latencies_ms(history)
    seconds = history.seconds
    figures: dict[str, Any] = {
        "run": None,
        **dict.fromkeys((*_OF_THE_CANDIDATE, *_OF_THE_DECISION, *Outlook._fields)),
        "model": model_name(history, checkpoint),
        "replicas": history.replicas,
        "seconds": seconds,
        "requests": round(history.average_rps * seconds),
        "average_rps": history.average_rps,
        **dict.fromkeys(("peak_rps", "growth_pct", "growth_pct_low", "growth_pct_high")),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "prefix_cache_hit_rate": cache_hit_rate(totals),
        **{f"mean_{metric}_ms": means_ms.get(metric) for metric in ("ttft", "tpot", "e2e")},
        "preemptions": history.total("preemptions"),
        "cheaper": [_option_json(option) for option in options],
    }
    if decision is None:
        return figures | {
            "verdict": too_idle(history),
            "warnings": list(history.notes),
            "notes": [],
        }
    (assessed,), assumptions = decision.assessments, decision.question.assumptions
    whole, seen, outlook = (
        decision_json(decision),
        assessed.observation,
        decision.outlook,
    )
    assert seen is not None
    assert outlook is not None
    figures |= {name: whole["candidates"][0][name] for name in _OF_THE_CANDIDATE}
    figures |= {name: whole[name] for name in _OF_THE_DECISION}
    if growth := seen.profile_detail.growth:
        figures |= {
            "growth_pct": growth.pct,
            "growth_pct_low": growth.low,
            "growth_pct_high": growth.high,
        }
    return (
        figures
        | outlook_json(outlook)
        | {"run": assessed.evidence.id, "peak_rps": assumptions.peak}
    )


def _option_json(option: PlanOption) -> dict[str, Any]:
    assessed, bill = option.assessed, option.assessed.bill
    return {
        "model": option.model,
        "precision": assessed.evidence.setup.settings.precision,
        "hardware": assessed.hardware,
        "capacity_rps": plain(assessed.capacity),
        "servers": bill.servers,
        "monthly_cost": bill.monthly,
        "monthly_cost_low": bill.monthly_low,
        "monthly_cost_high": bill.monthly_high,
    }
