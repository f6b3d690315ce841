"""Builds the first screen of a comparison: the question, the verdict and each candidate's card."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench import wording
from bench.compare import bill_wording, capacity_wording
from bench.compare.assessment import Assessment, Bill, Headroom, with_load_tests, with_servers
from bench.compare.cost import SECONDS_A_MONTH
from bench.compare.decision import Decision
from bench.compare.own_cards import on_own_cards
from bench.compare.report import accuracy, observed
from bench.compare.report.amounts import money
from bench.compare.report.price_sources import short_price_note
from bench.compare.report.traffic import as_entered, peak_sentence
from bench.compare.servers import carried_by, multiplied_servers
from bench.compare.users import traffic_text
from bench.core import catalogue, hardware, thinking
from bench.core.assumptions import Assumptions
from bench.core.document import HEADROOM, Figure, FigureCard, Report
from bench.core.evidence import DoesNotFit, TypedIn, WithRun, is_bare_claim
from bench.core.fleet import ROUTING_NAMES
from bench.core.note import texts
from bench.core.setups import PRECISION
from bench.core.sla import METRIC_NAMES, Limit
from bench.core.workload import Workload

CAPACITY_HELP = "The most requests a second that one server handles within the SLA."
SERVERS_HELP = "The servers that your peak needs, including any spares."
HEADROOM_HELP = "How far the latency stays under the SLA's limit."
PER_1000_HELP = "What 1,000 requests cost on a server that is always busy."
OWN_CARDS_HELP = "The capacity of all the servers that your own cards make."
ESTIMATE_HELP = "What Sizeup's simulator gives for the same model and card."
WHO_USERS_ARE = "Users are people or agents with a session open, including those who are pausing."
SHORT_AGENT = "A coding agent's prompts are often far longer than these, and need more servers."


def summary(decision: Decision) -> Report:
    """Returns the part of the report that fits on the first screen, with no charts or sections."""
    candidates, verdict = decision.assessments, decision.verdict
    assumptions = decision.question.assumptions
    digits = _digits(candidates, assumptions)
    footnotes = (
        peak_sentence(assumptions),
        _volume(decision, digits),
        _lengths_estimated(decision),
        capacity_wording.what_limits(candidates),
        WHO_USERS_ARE if any(each.users for each in candidates) else "",
        SHORT_AGENT if any(_is_the_built_in_agent(each) for each in candidates) else "",
        observed.footnote(candidates[0])
        if decision.outlook
        else _how_servers_are_counted(decision),
        _cost_of_affinity(decision),
        short_price_note(candidates, assumptions),
    )
    return Report(
        title=" vs ".join(candidate.name for candidate in candidates),
        context=f"{_question(decision, digits)}\nSLA: {wording.sla_in_words(assumptions.sla)}.",
        headline=verdict.headline,
        reason=f"{verdict.reason} {verdict.next_step}".strip(),
        caveats=texts(decision.main_notes),
        cards=_without_unknown_rows([_card(decision, each, digits) for each in candidates]),
        footnote=" ".join(filter(None, footnotes)),
        glossary=wording.glossary(assumptions.sla),
    )


def _question(decision: Decision, digits: int) -> str:
    """Words the workload, the hardware and the traffic."""
    candidates, assumptions = decision.assessments, decision.question.assumptions
    gpus = dict.fromkeys(each.hardware for each in with_servers(candidates) if each.hardware)
    workloads = [run.workload.with_thinking(0) for _, run in with_load_tests(candidates)]
    text = wording.listed(list(dict.fromkeys(each.label for each in workloads))) or "Requests"
    lengths = {(each.input_tokens, each.output_tokens) for each in workloads}
    if len(lengths) == 1 and all(lengths.pop()):
        text += f" ({_lengths(workloads[0])})"
    if gpus:
        text += f" on {wording.listed(list(gpus))}"
    if assumptions.peak and assumptions.traffic_by in ("users", "day"):
        text += f", for {as_entered(assumptions)}"
    elif assumptions.peak:
        rate = wording.number(assumptions.peak, max(3, digits))
        text += f", at a peak of {rate} request{'' if rate == '1' else 's'} a second"
    if assumptions.batch_requests:
        text += f", for a batch of {assumptions.batch_requests:,.0f} requests"
    sessions = (each.evidence.workload for each in candidates)
    if pauses := dict.fromkeys(
        f"{wording.number(x.think_time_s)} s" for x in sessions if x.has_sessions
    ):
        text += f", with a think time of {wording.listed(list(pauses))} between turns"
    return f"{text}."


def _is_the_built_in_agent(candidate: Assessment) -> bool:
    workload, agent = candidate.evidence.workload, catalogue.workloads()["agent"]
    return (workload.label, workload.input_tokens) == (agent.label, agent.input_tokens)


def _digits(candidates: Sequence[Assessment], assumptions: Assumptions) -> int:
    servers = with_servers(candidates)
    multiplied = (each for each in servers if not each.has_simulated_fleet)
    capacities = [rps for each in multiplied if (rps := each.capacity.for_budget)]
    fewest = 2 if all(each.is_estimate for each in servers) else 3
    return bill_wording.digits_to_check_by_hand(capacities, assumptions, fewest)


def _volume(decision: Decision, digits: int) -> str:
    """Gives the step between the peak and the volume, wherever a figure depends on it."""
    assumptions = decision.question.assumptions
    if not assumptions.peak:
        return ""
    times = f"{assumptions.peak_factor:g} times the average"
    sentences = []
    if assumptions.traffic_by == "day":
        rate = wording.number(assumptions.peak, max(3, digits))
        sentences.append(f"The peak is taken to be {times}, or {rate} req/s.")
    if any(each.is_billed_by_token and each.bill.monthly for each in decision.assessments):
        monthly = assumptions.peak * assumptions.average_share * SECONDS_A_MONTH
        basis = f", taking the peak to be {times}" if assumptions.traffic_by == "peak" else ""
        if pace := assumptions.shared_pace_rps:
            turn = f"each user to send one every {wording.number(1 / pace, 2)} s"
            basis = f", taking {turn}, and the peak to be {times}"
        sentences.append(f"An API is billed for {monthly:,.0f} requests a month{basis}.")
    return " ".join(sentences)


def _lengths_estimated(decision: Decision) -> str:
    """Gives the lengths behind Sizeup's estimate of a claim, which may not state its own."""
    workloads = (each.evidence.workload for each in decision.second_opinions.values())
    lengths = list(dict.fromkeys(map(_lengths, workloads)))
    return f"Sizeup's estimate assumes {wording.listed(lengths)}." if lengths else ""


def _lengths(workload: Workload) -> str:
    lengths = f"{workload.input_tokens:,} tokens in, {workload.output_tokens:,} out"
    return lengths + workload.scaling_clause()


def _how_servers_are_counted(decision: Decision) -> str:
    assumptions = decision.question.assumptions
    counted = [each for each in decision.assessments if each.bill.servers]
    if not counted:
        return ""
    routings = [
        ROUTING_NAMES[x.fleet.routing] for x in counted if x.fleet and x.has_simulated_fleet
    ]
    multiplied = [each for each in counted if not each.has_simulated_fleet]
    share = f"{100 * assumptions.utilisation:g}% of capacity"
    if routings:
        balancer = wording.listed(list(dict.fromkeys(routings)))
        behind = f"with {balancer}" if multiplied else f"behind a load balancer ({balancer})"
        sentence = f"Servers are simulated {behind}, at up to {share}"
    else:
        divisor = f"({share})" if assumptions.utilisation < 1 else "capacity"
        sentence = f"Servers = peak ÷ {divisor}, rounded up"
    if assumptions.spares:
        sentence += f", plus {wording.count(assumptions.spares, 'spare')}"
    if routings and multiplied:
        names = wording.listed([each.name for each in multiplied])
        sentence += f", but multiplied for {names}"
    elif multiplied and decision.question.fleets:
        sentence += "; no load balancer was simulated"
    if any(each.is_by_a_traces_peak for each in counted):
        sentence += ". Capacity is each server's share of the trace's busiest minute"
    capacities = (each.capacity for each in counted)
    if any(each.for_budget != each.value and each.kind != "at_least" for each in capacities):
        sentence += ". A measured capacity counts at the low end of its range"
    return f"{sentence}."


def _cost_of_affinity(decision: Decision) -> str:
    """Explains why sessions need more servers than one server's capacity suggests."""
    assumptions, shares = decision.question.assumptions, []
    for each in decision.assessments:
        servers, multiplied = each.bill.servers, multiplied_servers(each, assumptions)
        if each.users and servers and multiplied and servers > multiplied:
            active = servers - assumptions.spares
            rps = (each.capacity.for_budget or 0) * carried_by(active, each.fleet) / active
            shares.append(f"{capacity_wording.amount(each, rps)} for {each.name}")
    if not shares:
        return ""
    return (
        "The capacity above is for a lone server. Sessions spread unevenly over several, so the "
        f"budget counts on about {wording.listed(shares)}."
    )


def _without_unknown_rows(cards: list[FigureCard]) -> list[FigureCard]:
    """Drops a figure that no candidate knows, unless its note says what it is waiting for."""
    known = {
        figure.label
        for card in cards
        for figure in card.figures
        if figure.value not in (wording.UNKNOWN, wording.NOT_APPLICABLE) or figure.note
    }
    return [
        replace(card, figures=[figure for figure in card.figures if figure.label in known])
        for card in cards
    ]


def _card(decision: Decision, candidate: Assessment, digits: int) -> FigureCard:
    """Returns a candidate's card: capacity, servers, cost, headroom, and any accuracy."""
    assumptions = decision.question.assumptions
    figures = [_speed(candidate, digits), *_bill(candidate, assumptions)]
    outlook = decision.outlook
    if assumptions.growth_pct and assumptions.peak and not outlook:
        growing = f"growing {wording.growth(assumptions, False)}" if candidate.bill.yearly else ""
        figures.append(Figure("Next 12 months", money(candidate.bill.yearly, assumptions), growing))
    if outlook:
        needed = figures[:1] if outlook.to_add is None or outlook.is_overloaded else figures
        figures = [*observed.figures(candidate, outlook, assumptions), *map(_as_needed, needed)]
    elif limit := _limit_for_headroom(decision):
        figures.append(_headroom(candidate, limit))
    if accuracy.has_scores(decision.assessments):
        figures += accuracy.figures(candidate, assumptions)
    if placed := on_own_cards(candidate, assumptions):
        value, note = wording.UNKNOWN, ""
        if placed.capacity_rps:
            value = traffic_text(placed.capacity_rps, assumptions, digits)
            note = f"as {placed.layout()}"
        figures.append(Figure("On your cards", value, note, OWN_CARDS_HELP))
    if estimate := decision.second_opinions.get(candidate.letter):
        figures.append(_second_opinion(estimate, assumptions))
    if candidate.passes is False or isinstance(candidate.evidence, DoesNotFit):
        figures = [_dash_if_unknown(figure) for figure in figures]
    is_winner = decision.verdict.winner == candidate.letter
    return FigureCard(
        candidate.letter, candidate.name, source_in_brief(candidate), figures, is_winner
    )


def _as_needed(figure: Figure) -> Figure:
    """Tells the servers that the peak needs from those that run now, on one card."""
    labels = {
        "Capacity per server": "Capacity per replica",
        "Servers": "Replicas needed today",
        "Monthly cost": "Monthly cost of those",
    }
    return replace(figure, label=labels.get(figure.label, figure.label))


def _dash_if_unknown(figure: Figure) -> Figure:
    """A candidate that cannot serve the traffic has no bill, which is not the same as unknown."""
    is_unknown = figure.value == wording.UNKNOWN and not figure.note
    return replace(figure, value=wording.NOT_APPLICABLE) if is_unknown else figure


def _speed(candidate: Assessment, digits: int) -> Figure:
    capacity = capacity_wording.shown(candidate)
    if capacity.value is None and candidate.passes and candidate.tokens_per_s:
        return Figure("Throughput", wording.with_unit(candidate.tokens_per_s, "tokens/s"))
    value, note = capacity_wording.figure(candidate, digits), ""
    if isinstance(candidate.evidence, DoesNotFit):
        value = "does not fit" if candidate.evidence.lacks == "memory" else "context too short"
    elif candidate.passes is False:
        value = "misses the SLA"
    elif capacity.kind == "at_least" and (rps := candidate.capacity.for_budget):
        value = f"at least {capacity_wording.amount(candidate, rps, digits)}"
    elif capacity.low is not None and not capacity.is_only_an_upper_bound:
        low = wording.number(capacity.low, digits)
        high = "or more" if capacity.high is None else f"to {wording.number(capacity.high, digits)}"
        note = f"{low} {high}"
    if candidate.users and not candidate.counts_users and (rps := candidate.capacity.for_budget):
        counted_as = f"counted as {wording.number(rps, digits)} req/s"
        note = f"{note}; {counted_as}" if note else counted_as
    help_text = capacity_wording.USERS_HELP if candidate.users else CAPACITY_HELP
    return Figure("Capacity per server", value, note, help_text)


def _bill(candidate: Assessment, assumptions: Assumptions) -> list[Figure]:
    """Returns the servers and the monthly cost or, with no traffic, the cost of requests."""
    bill = candidate.bill
    if not assumptions.peak:
        per_1000 = bill.per_1000_requests_full
        note = "at full load" if per_1000 and not candidate.is_billed_by_token else ""
        label = "Cost of 1,000 requests"
        return [Figure(label, money(per_1000, assumptions), note, PER_1000_HELP)]
    monthly = bill_wording.monthly(bill, assumptions)
    if candidate.is_billed_by_token:
        return [Figure("Servers", "none"), Figure("Monthly cost", monthly, "paid by the token")]
    note = bill_wording.monthly_range(bill, assumptions)
    if not (bill.monthly or bill.monthly_low) and (bill.servers or bill.servers_low):
        note = "needs a price"
    return [
        Figure(
            "Servers", bill_wording.servers(bill), bill_wording.servers_range(bill), SERVERS_HELP
        ),
        *purchase_figures(bill, assumptions),
        Figure(
            "Monthly cost", monthly, "; ".join(filter(None, (note, cash_note(bill, assumptions))))
        ),
    ]


def purchase_figures(bill: Bill, assumptions: Assumptions) -> list[Figure]:
    """Returns a figure for the cash up front, if the servers are owned."""
    if assumptions.pay != "own" or bill.upfront is None:
        return []
    note = "" if bill.upfront else "you own the cards"
    return [Figure("Cash up front", money(bill.upfront, assumptions), note)]


def cash_note(bill: Bill, assumptions: Assumptions) -> str:
    """Splits an owned fleet's month into cash and write-off. It is empty with no write-off."""
    if not (bill.items and bill.items.write_off):
        return ""
    cash, write_off = (money(x, assumptions) for x in (bill.items.cash, bill.items.write_off))
    return f"{cash} in cash and {write_off} of write-off"


def _limit_for_headroom(decision: Decision) -> Limit | None:
    """Returns the one limit that all cards show: that which any candidate comes closest to.

    With no traffic, a curve has no load to read a latency at, and so no headroom is shown.
    """
    candidates = decision.assessments
    has_a_load = decision.question.assumptions.peak or any(
        each.passes is False or len(run.steps) == 1 for each, run in with_load_tests(candidates)
    )
    known = (h for each in candidates for h in each.headroom if h.latency.value or h.at_least_ms)
    tightest = max(known, key=lambda headroom: headroom.used, default=None)
    return tightest.limit if tightest and has_a_load else None


def headroom_text(headroom: Headroom) -> str:
    """Words how far the latency is below its limit, such as "at least 40 ms"."""
    if headroom.ms is None and headroom.at_least_ms is not None:
        return f"at least {wording.with_unit(headroom.at_least_ms, 'ms')}"
    return wording.with_unit(headroom.ms, "ms").replace("-", "−")


def _headroom(candidate: Assessment, limit: Limit) -> Figure:
    headroom = next((each for each in candidate.headroom if each.limit == limit), None)
    value = headroom_text(headroom) if headroom else wording.UNKNOWN
    note = f"to the {limit.ms:,g} ms {METRIC_NAMES[limit.metric]} limit"
    if (candidate.replicas or candidate.observation) and candidate.load_rps:
        note = f"{note}, on your cards"
    if candidate.passes is False and headroom and not headroom.is_broken:
        value, note = "none", ""
    elif value == wording.UNKNOWN:
        is_overloaded = candidate.spare_rps is not None and candidate.spare_rps < 0
        value, note = ("none", "your cards are overloaded") if is_overloaded else (value, "")
    return Figure(HEADROOM, value, note, HEADROOM_HELP)


def _second_opinion(estimate: Assessment, assumptions: Assumptions) -> Figure:
    """Returns what the simulator gives for a claim: in servers and money, if there is traffic."""
    bill, note = estimate.bill, ""
    if bill.servers:
        value = bill_wording.fleet(bill)
        if bill.monthly:
            monthly = f"{bill_wording.monthly(bill, assumptions)} a month"
            value, note = wording.count(bill.servers, "server"), monthly
    else:
        value = wording.estimated_capacity(estimate.capacity)
    return Figure("Sizeup's estimate", value, note, ESTIMATE_HELP)


def source_in_brief(candidate: Assessment) -> str:
    """Says in a few words where a card's figures come from, and for what set-up."""
    evidence = candidate.evidence
    if isinstance(evidence, TypedIn):
        return " · ".join(filter(None, ("typed in", candidate.hardware)))
    if not isinstance(evidence, WithRun):
        return "" if isinstance(evidence, DoesNotFit) else "list price only"
    run = evidence.run
    source = "estimated" if candidate.is_estimate and not run.observation else wording.source(run)
    if is_bare_claim(run):
        source = f"what the {'article' if run.claims.by_vendor else 'source'} claims"
    set_up = (PRECISION.trait(run.setup.settings), thinking.trait(run), hardware.name_of(run.setup))
    return " · ".join(filter(None, (source, *set_up)))
