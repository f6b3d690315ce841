"""What must be said beside a verdict, wherever its figures go."""

import itertools
import math
from collections.abc import Iterator, Sequence

from bench import wording
from bench.assumptions import PER, Assumptions
from bench.decide import cost
from bench.decide.assessment import Assessment
from bench.decide.candidate import Candidate
from bench.decide.duel import differ_in_cards
from bench.matching import not_like_for_like
from bench.run import Run
from bench.stats.capacity import throughput_cap

MEASURED_ON_A_TRACE = (
    "Capacity is an average rate, with the bursts of the part of the trace that was sent. Against "
    "the trace's peak, the fleet may be larger than it needs to be."
)


def caveats(a: Assessment, b: Assessment, given: Assumptions) -> list[str]:
    return caveats_of((a, b), given)


def caveats_of(field: Sequence[Assessment], given: Assumptions) -> list[str]:
    tested = [one for one in field if one.run.steps]
    found = [
        _provenance(tested, given),
        *price_caveats([one.candidate for one in field], given),
        *_comparability(tested, given),
        *_soft_figures(tested),
    ]
    warnings = [_own_warnings(one) for one in field]
    for one, own in zip(field, warnings, strict=True):
        shared = [text for text in own if all(text in theirs for theirs in warnings)]
        found += [text if text in shared else f"{one.name}: {text}" for text in own]
    return [text for text in dict.fromkeys(found) if text]


def price_caveats(candidates: Sequence[Candidate], given: Assumptions) -> Iterator[str]:
    for candidate in candidates:
        price = cost.price_in_use(candidate, given)
        if price and price.is_placeholder:
            yield (
                f"{price.money} {PER[given.pay]} for {candidate.priced_thing} is a placeholder, "
                "and no quote. Enter your own price."
            )
        elif price and price.origin == "list":
            yield f"{candidate.name} is at its {price.basis()}. Check it with the provider."
        if candidate.is_api and candidate.input_tokens and candidate.output_tokens:
            yield (
                f"{candidate.name} is billed for {candidate.input_tokens:,.0f} tokens in and "
                f"{candidate.output_tokens:,.0f} out a request."
            )


def unlike_in(runs: Sequence[Run]) -> list[str]:
    """The first difference of each kind, among the runs that hold figures."""
    pairs = itertools.combinations([run for run in runs if run.steps], 2)
    by_kind: dict[str, str] = {}
    for difference in (found for pair in pairs for found in not_like_for_like(*pair)):
        by_kind.setdefault(difference.partition(" (")[0], difference)
    return list(by_kind.values())


def _comparability(field: Sequence[Assessment], given: Assumptions) -> Iterator[str]:
    if unlike := unlike_in([one.run for one in field]):
        yield (
            f"These runs are not like for like: they differ in {wording.listed(unlike)}. The gap "
            "may come from that, and not from the models."
        )
    servers = [one for one in field if not one.candidate.is_api]
    if len(servers) > 1 and not any(one.run.setup.gpu for one in servers):
        which = "Neither" if len(servers) == 2 else "No"
        yield f"{which} run says which GPU it ran on, so the hardware may differ."
    if len({one.run.id for one in field}) < len(field):
        yield "Both sides are the same run." if len(field) == 2 else "One run stands twice."
    unpriced = any(one.price is None for one in servers)
    alike = len({one.candidate.hardware for one in servers} - {None}) < 2
    no_money = not given.peak and all(one.price is None for one in servers)
    no_money = no_money and not differ_in_cards(servers)
    if given.priority == "cost" and len(servers) > 1 and unpriced and (alike or no_money):
        each = "both, the two" if len(servers) == 2 else "each, the"
        yield f"Without a price for {each} servers are taken to cost the same."


def _soft_figures(field: Sequence[Assessment]) -> Iterator[str]:
    if ceilings := [one.name for one in field if one.candidate.capacity.kind == "ceiling"]:
        everyone = "both" if len(field) == 2 else "each"
        who = everyone if len(ceilings) == len(field) > 1 else wording.listed(ceilings)
        yield f"Capacity is an optimistic ceiling for {who}: it was not found by random arrivals."
    for one in field:
        found = one.candidate.capacity
        summary_only = found.value and found.low is None and found.kind != "ceiling"
        if summary_only and throughput_cap(one.run) == math.inf:
            yield f"{one.name}: its source gives the load offered, but not the load completed."
    lengths = [(tokens, one.name) for one in field if (tokens := one.candidate.output_tokens)]
    if lengths and max(lengths)[0] >= 1.25 * min(lengths)[0]:
        first, second = (pair for pair in lengths if pair in (min(lengths), max(lengths)))
        yield (
            f"Answers averaged {first[0]:,.0f} tokens for {first[1]} and {second[0]:,.0f} for "
            f"{second[1]}. Shorter answers look faster."
        )


def _provenance(field: Sequence[Assessment], given: Assumptions) -> str:
    prices = (cost.price_in_use(one.candidate, given) for one in field)
    assumed = any(price and price.origin in ("yours", "placeholder") for price in prices)
    by_claim: dict[str, list[str]] = {}
    for one in field:
        if claim := _second_hand(one.run):
            by_claim.setdefault(claim, []).append(one.name)
    if [len(who) for who in by_claim.values()] == [len(field)] and len(field) > 1:
        what = f"This is {next(iter(by_claim))}"
    else:
        what = "; ".join(
            f"{wording.listed(who)} rest{'s' * (len(who) == 1)} on {claim}"
            for claim, who in by_claim.items()
        )
    at_a_price = " at an assumed price" if assumed else ""
    return what and f"{what}{at_a_price}. Measure it on your own GPU before budgeting."


def _second_hand(run: Run) -> str | None:
    if run.source == "predicted":
        return "a rough estimate" if run.is_rough else "a prediction"
    if run.source == "reported":
        return "a vendor's claim" if run.claims.by_vendor else "a published report"
    return "a built-in example from other hardware" if run.built_in else None


def _own_warnings(side: Assessment) -> list[str]:
    run, found = side.run, side.run.all_warnings()
    if run.source == "measured" and run.workload.arrival == "trace" and run.searched_sla:
        found.append(MEASURED_ON_A_TRACE)
    if run.state != "finished":
        found.append(f"The run is {'still going' if run.state == 'running' else 'incomplete'}.")
    if invalid := [s.invalid_reason for s in run.steps if not (s.valid or s.set_aside)]:
        found.append(f"Left out as invalid: {wording.count(len(invalid), 'step')}. {invalid[0]}")
    return found
