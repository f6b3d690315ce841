"""Builds the parts of a report that are about the user's running servers."""

from statistics import fmean
from typing import Any

from msgspec.structs import replace

from bench import wording
from bench.compare import outlook_wording as words
from bench.compare.assessment import Assessment
from bench.compare.outlook import Outlook
from bench.compare.report import approval
from bench.compare.report.amounts import money
from bench.core.assumptions import Assumptions
from bench.core.document import Brief, Figure, Section, Table
from bench.core.sla import METRIC_NAMES
from bench.report.run_json import plain
from bench.stats.observed_latency import seen_limits

SPARE_HELP = "The share of your replicas' capacity that the peak leaves unused."
FULL_HELP = "The day on which growth takes the peak to your replicas' capacity."
LIMIT_WORDS = {
    "given": "at most {:,}, as you stated",
    "seen": "at most {:,}, and others then had to wait",
    "default": "no limit was reached, so vLLM's default of {:,} is assumed",
}
SECTION_TITLE = "What your servers reported"


def figures(assessed: Assessment, outlook: Outlook, assumptions: Assumptions) -> list[Figure]:
    """Returns the card's figures for the replicas that there are."""
    cost = words.monthly_change(assessed, outlook.replicas, assumptions)
    found = [Figure("Replicas now", f"{outlook.replicas:,}", cost)]
    if outlook.headroom_pct is not None:
        found.append(Figure("Capacity to spare", *_to_spare(outlook), SPARE_HELP))
    if outlook.full_on and (outlook.headroom_pct or 0) > 0:
        found.append(Figure("Full on", *_full_on(outlook), FULL_HELP))
    return found


def _to_spare(outlook: Outlook) -> tuple[str, str]:
    low, value, high = (
        words.percent(pct) if pct and pct > 0 else "none"
        for pct in (outlook.headroom_pct_low, outlook.headroom_pct, outlook.headroom_pct_high)
    )
    its_range = "" if low == high else f"up to {high}" if low == "none" else f"{low} to {high}"
    return (its_range or value, "") if outlook.load_to_settle_rps else (value, its_range)


def _full_on(outlook: Outlook) -> tuple[str, str]:
    assert outlook.full_on is not None
    assert outlook.full_on_earliest is not None
    earliest = wording.day(outlook.full_on_earliest)
    if outlook.load_to_settle_rps:
        return earliest, "at the earliest"
    latest = f"to {wording.day(outlook.full_on_latest)}" if outlook.full_on_latest else "or later"
    return wording.day(outlook.full_on), f"{earliest} {latest}"


def footnote(assessed: Assessment) -> str:
    """Says in brief what an observed candidate's figures rest on."""
    seen = assessed.observation
    assert seen is not None
    average_rps = fmean(seen.hourly_requests) / 3600
    span_s = seen.profile_detail.span_s
    when = (
        "Outside the gaps"
        if seen.seen_s < span_s / 2
        else f"Over the last {wording.duration(span_s)}"
    )
    sentence = f"{when}, the traffic averaged {wording.number(average_rps)} req/s."
    if seen.unevenness > 1:
        sentence += (
            f" The busiest replica gets {seen.unevenness:g} times the mean, and fills first."
        )
    if seen.server.sequences_from == "default":
        sentence += (
            f" A replica is taken to run up to {seen.server.sequences:,} requests at once, which "
            "is vLLM's default."
        )
    return sentence


def outlook_json(outlook: Outlook) -> dict[str, Any]:
    return dict(plain(outlook._asdict()))


def section(assessed: Assessment, assumptions: Assumptions) -> Section | None:
    """Tabulates what an observed candidate's servers reported. It is None for any other."""
    if (seen := assessed.observation) is None:
        return None
    as_seen = Assumptions().with_profile(seen.hourly_requests, seen.profile_detail)
    detail, workload, peak = seen.profile_detail, assessed.evidence.workload, as_seen.peak or 0
    limits = seen_limits(seen.current_periods, assumptions.sla)
    rows = {
        "Period": f"{wording.duration(seen.seconds)}, up to {seen.ended_at:%Y-%m-%d %H:%M} UTC",
        "Traffic, in its last week" if seen.seconds > 1.01 * detail.span_s else "Traffic": (
            f"{wording.number(peak * as_seen.average_share)} req/s on average, and "
            f"{wording.number(peak)} at the peak, on {seen.peak_at:%Y-%m-%d at %H:%M}"
        ),
        "Growth": detail.growth and f"{wording.growth_range(detail.growth)} a month",
        "Mean tokens": workload.lengths(),
        "Found in the prefix cache": (
            None
            if seen.prefix_cache_hit_rate is None
            else f"{seen.prefix_cache_hit_rate:.0%} of the prompts' tokens"
        ),
        "Mean latency": ", ".join(
            f"{METRIC_NAMES[metric]} {wording.with_unit(seen.mean_ms[metric], 'ms')}"
            for metric in METRIC_NAMES
            if metric in seen.mean_ms
        ),
        **{x.limit.name: words.latency_seen(x) for x in limits},
        "Preemptions": None if seen.preemptions is None else f"{seen.preemptions:,.0f}",
        "Requests at once": LIMIT_WORDS[seen.server.sequences_from].format(seen.server.sequences),
        "The busiest replica": seen.unevenness > 1 and f"{seen.unevenness:g} times the mean load",
    }
    scope = ""
    if detail.span_s > 1.1 * seen.periods[0].seconds:
        scope = "The tokens, the cache, the mean latency and the preemptions are the busiest day's."
    if seen.current_periods == (seen.latest,):
        scope += " Each percentile is for the last day, or the time since replicas were added."
    elif len(seen.periods) > 1:
        scope += " Each percentile is the highest of the busiest day, its busiest hour and today."
    return Section(
        title=SECTION_TITLE,
        owner=assessed.letter,
        table=Table([], [[label, text] for label, text in rows.items() if text]),
        footnote=scope.strip(),
    )


def brief(bare: Brief, assessed: Assessment, outlook: Outlook, assumptions: Assumptions) -> Brief:
    """Fills in the brief of one observed candidate, for whoever pays for its servers."""
    seen = assessed.observation
    assert seen is not None
    now = assessed.price and assessed.price * outlook.replicas
    shown = [Figure("Servers now", f"{outlook.replicas:,}")]
    if now:
        shown.append(Figure("Each month", money(now, assumptions), "today"))
    shown += (each for each in figures(assessed, outlook, assumptions) if each.label == "Full on")
    stated = (
        approval.traffic_assumption(assumptions),
        approval.price_assumption(assessed, assumptions),
        approval.length_assumption(assessed, assumptions),
    )
    return replace(
        bare,
        headline=words.headline(outlook, assumptions, for_approvers=True),
        warnings=list(assessed.run.warnings[:2]) if assessed.run else [],
        ask=_ask(assessed, outlook, assumptions),
        figures=shown,
        confidence=wording.paragraph(approval.basis(assessed), _how_sure(assessed, outlook)),
        assumptions=list(filter(None, stated)),
    )


def _ask(assessed: Assessment, outlook: Outlook, assumptions: Assumptions) -> str:
    def more(servers: int) -> str:
        cost = words.monthly_change(assessed, servers, assumptions)
        return wording.count(servers, "more server") + (f", at {cost}" if cost else "")

    then = words.further_growth(outlook, "server")
    if outlook.is_overloaded:
        return f"Approve at least {more(outlook.to_add or 1)}."
    if outlook.to_add and words.is_only_uneven(assessed, outlook, assumptions):
        return "No more spending is needed, once the work is spread evenly over them."
    if outlook.to_add:
        return f"Approve {more(outlook.to_add)}.{then}"
    if outlook.to_add is None or outlook.meets_sla is False:
        return "Do not approve anything yet, as more servers may not help."
    if outlook.to_remove:
        saving = words.monthly_change(assessed, outlook.to_remove, assumptions)
        could_go = f"{wording.count(outlook.to_remove, 'server')} could go"
        return f"No more spending is needed. {could_go}{f', saving {saving}' if saving else ''}."
    if outlook.add_by and not outlook.load_to_settle_rps:
        planned = f"Plan for {more(1)}, by {wording.day(outlook.add_by)}."
        return f"No more spending is needed today. {planned}{then}"
    return "No more spending is needed for this traffic."


def _how_sure(assessed: Assessment, outlook: Outlook) -> str:
    seen, bill = assessed.observation, assessed.bill
    assert seen is not None
    if not outlook.has_seen_a_week:
        span = wording.duration(seen.seen_s)
        return f"They were watched for only {span}, so the real peak may be higher."
    if bill.servers_low and bill.servers_high and bill.servers_low < bill.servers_high:
        return f"This traffic could need {bill.servers_low:,} to {bill.servers_high:,} servers."
    return ""
