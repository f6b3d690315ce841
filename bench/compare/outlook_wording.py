"""Words the outlook of running servers: the SLA, the headroom, the date and what to do."""

import math

from bench import wording
from bench.compare import bill_wording
from bench.compare.assessment import Assessment
from bench.compare.outlook import Outlook, growth_in_use
from bench.compare.servers import multiplied_servers
from bench.core.assumptions import Assumptions
from bench.core.money import format_money
from bench.core.observation import Observation
from bench.stats.growth import LEAST_DAYS
from bench.stats.observed_latency import SeenLimit, failure_rate, is_sla_met, seen_limits
from bench.stats.percentiles import requests_needed
from bench.wording import day


def percent(value: float) -> str:
    """Words a share of capacity that is spare. A server with any load never has 100%."""
    return f"{min(99, value):.0f}%"


def headline(outlook: Outlook, assumptions: Assumptions, for_approvers: bool = False) -> str:
    """Says whether the servers meet the SLA, and how much room they have."""
    noun, sla = ("server", "the speed target") if for_approvers else ("replica", "the SLA")
    is_one = outlook.replicas == 1
    yours = f"Your {noun}" if is_one else f"Your {outlook.replicas:,} {noun}s"
    if outlook.meets_sla is False:
        return f"{yours} {'misses' if is_one else 'miss'} {sla}."
    meet, has, their = ("meets", "has", "its") if is_one else ("meet", "have", "their")
    peak = f"a peak of {wording.number(assumptions.peak)} requests a second"
    spares = min(assumptions.spares, outlook.replicas - 1)
    lost = f", with {spares:,} kept as {'a spare' if spares == 1 else 'spares'}" if spares else ""
    spare_pct = outlook.headroom_pct_low if outlook.load_to_settle_rps else outlook.headroom_pct
    if spare_pct is None or spare_pct <= 0:
        is_short = (outlook.headroom_pct or 0) < 0
        problem = f"probably cannot carry {peak}{lost}" if is_short else f"{has} no known headroom"
        return (
            f"{yours} {meet} {sla} today, but {problem}."
            if outlook.meets_sla
            else f"{yours} {problem}."
        )
    amount = f"{'at least' if outlook.load_to_settle_rps else 'about'} {percent(spare_pct)}"
    when = "the peak" if outlook.has_seen_a_week else "the traffic that was seen"
    room = (
        f"{amount} of {their} capacity to spare at {when if outlook.is_as_observed else peak}{lost}"
    )
    return f"{yours} {meet} {sla}, with {room}." if outlook.meets_sla else f"{yours} {has} {room}."


def reason(assessed: Assessment, outlook: Outlook, assumptions: Assumptions) -> str:
    """Gives what lies behind the headline, when the servers fill, and what to add or remove."""
    seen = assessed.observation
    assert seen is not None
    return wording.paragraph(
        _against_the_sla(seen, outlook, assumptions),
        when_full(seen, outlook, assumptions),
        _what_to_do(assessed, outlook, assumptions),
    )


def what_would_settle_it(assessed: Assessment, outlook: Outlook) -> str:
    seen, sentences = assessed.observation, []
    assert seen is not None
    if outlook.load_to_settle_rps:
        sentences.append(
            f"No replica was seen above {wording.number(seen.highest_rps_each, 2)} req/s, which is "
            "too light a load to show its capacity. Ten minutes at a higher load would settle it: "
            f"raise one replica gradually towards {wording.number(outlook.load_to_settle_rps, 2)} "
            "req/s, and stop early if its latency nears the SLA."
        )
    if not outlook.has_seen_a_week:
        sentences.append(
            f"Only {wording.duration(seen.seen_s)} of traffic was seen, so your "
            "real peak may be higher. Read a week or more from Prometheus, or give your peak."
        )
    return " ".join(sentences)


def latency_seen(seen: SeenLimit) -> str:
    """Words the bucket that a percentile is in, as in "between 250 and 500 ms"."""
    low, high = (f"{ms:,.10g}" for ms in (seen.low_ms, seen.high_ms))
    if seen.high_ms == math.inf:
        return f"over {low} ms" if seen.low_ms else wording.UNKNOWN
    return f"between {low} and {high} ms" if seen.low_ms else f"at most {high} ms"


def _against_the_sla(seen: Observation, outlook: Outlook, assumptions: Assumptions) -> str:
    limits = seen_limits(seen.current_periods, assumptions.sla)
    if outlook.meets_sla is False:
        misses = [
            f"{each.limit.name} was {latency_seen(each)}" for each in limits if each.is_met is False
        ]
        if (failed := failure_rate(seen.current_periods)) > assumptions.sla.max_failure_rate:
            misses.append(f"{wording.number(100 * failed, 2)}% of the requests failed")
        is_past = seen.latest and is_sla_met((seen.latest,), assumptions.sla) is not False
        when = f" around the peak of {day(seen.peak_at)}" if is_past else ""
        return f"The metrics show that {wording.listed(misses)}{when}."
    unsettled = next((each for each in limits if each.is_met is None), None)
    if unsettled is None:
        if is_sla_met(seen.periods, assumptions.sla) is False:
            return f"Fewer replicas missed it around the peak of {day(seen.peak_at)}."
        return ""
    limit, opening = unsettled.limit, "The metrics cannot tell whether the SLA is met"
    if unsettled.low_ms or unsettled.high_ms < math.inf:
        return f"{opening}: they show only that {limit.name} was {latency_seen(unsettled)}."
    if limit.metric in seen.periods[0].latency_ms:
        return f"{opening}, as {limit.name} needs {requests_needed(limit.percentile):,} requests."
    return f"{opening}, as they have no histogram for {limit.name}."


def when_full(seen: Observation, outlook: Outlook, assumptions: Assumptions) -> str:
    """Says how fast the traffic grows, and on what date that fills the servers."""
    if outlook.headroom_pct is None or outlook.headroom_pct < 0:
        return ""
    they, growth = "it is" if outlook.replicas == 1 else "they are", growth_in_use(assumptions)
    if not growth.pct:
        if (found := seen.profile_detail.growth) is None:
            return (
                f"To say when {they} full, Sizeup needs {LEAST_DAYS} days of traffic, "
                "or the growth that you expect."
            )
        if found.low > 0:
            return f"With no growth, {they} never full."
        trend = "is shrinking" if found.high < 0 else "shows no clear growth"
        sentence = f"The traffic {trend} ({wording.growth_range(found)} a month)."
        if outlook.full_on_earliest:
            sentence += f" At worst, {they} full on {day(outlook.full_on_earliest)}."
        return sentence
    if_it_grows = f"If traffic grows {wording.growth(assumptions)}"
    if assumptions.estimated_growth:
        if_it_grows = f"If traffic keeps growing {wording.growth_with_range(growth)}"
    if outlook.load_to_settle_rps and outlook.full_on_earliest:
        return f"{if_it_grows}, {they} full on {day(outlook.full_on_earliest)} at the earliest."
    if outlook.full_on is None:
        return f"{if_it_grows}, {they} not full for over three years."
    return f"{if_it_grows}, {they} full around {day(outlook.full_on)}."


def monthly_change(assessed: Assessment, servers: int, assumptions: Assumptions) -> str:
    """Words what so many servers cost a month. It is empty if they have no price."""
    if not assessed.price:
        return ""
    return f"{format_money(servers * assessed.price, assumptions.currency)} a month"


def further_growth(outlook: Outlook, noun: str) -> str:
    """Says how many growth adds, if that is more than the first step. It starts with a space."""
    if (later := outlook.to_add_in_3_months or 0) <= max(1, outlook.to_add or 0):
        return ""
    return f" In three months, growth needs {wording.count(outlook.replicas + later, noun)} in all."


def is_only_uneven(assessed: Assessment, outlook: Outlook, assumptions: Assumptions) -> bool:
    """Tells whether the replicas would be enough if each got the same load."""
    return (multiplied_servers(assessed, assumptions) or math.inf) <= outlook.replicas


def _what_to_do(assessed: Assessment, outlook: Outlook, assumptions: Assumptions) -> str:
    if outlook.to_add is None:
        return "Even a lightly loaded replica may miss this SLA, so more replicas may not help."
    if outlook.is_overloaded:
        more = wording.count(outlook.to_add, "replica")
        return f"Requests come faster than they are served. Add at least {more}, and observe again."
    target = f"to keep the peak within {100 * assumptions.utilisation:g}% of capacity"
    then = further_growth(outlook, "replica")
    if outlook.to_add and outlook.load_to_settle_rps:
        return f"This peak needs {bill_wording.servers_range(assessed.bill)} replicas."
    if outlook.to_add:
        cost = monthly_change(assessed, outlook.to_add, assumptions)
        cost = f", for {cost}" if cost else ""
        add = f"{wording.count(outlook.to_add, 'replica')} now{cost}, {target}.{then}"
        if is_only_uneven(assessed, outlook, assumptions):
            return f"Spread the load evenly, and these replicas are enough. Otherwise add {add}"
        return f"Add {add}"
    if outlook.meets_sla is False:
        return "Load does not explain the miss, so more replicas may not help. Look for a fault."
    if outlook.to_remove:
        saving = monthly_change(assessed, outlook.to_remove, assumptions)
        saving = f", which saves {saving}" if saving else ""
        until = " for at least three months" if assumptions.growth_pct else ""
        return f"{wording.count(outlook.to_remove, 'replica')} could go{until}{saving}."
    if outlook.add_by and not outlook.load_to_settle_rps:
        return f"Add a replica by {day(outlook.add_by)}, {target}.{then}"
    if outlook.to_remove == 0 and (assessed.bill.servers or 0) < outlook.replicas:
        return "Keep them all: fewer might do, but their capacity or the growth is too uncertain."
    return ""
