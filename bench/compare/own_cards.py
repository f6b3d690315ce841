"""Works out whether the cards that the user owns carry their traffic, and says so."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bench import wording
from bench.compare import capacity_wording
from bench.compare.assessment import Assessment
from bench.compare.servers import carried_by, servers_for
from bench.compare.users import traffic_text
from bench.core import hardware
from bench.core.assumptions import Assumptions
from bench.core.evidence import DoesNotFit
from bench.core.sla import Sla
from bench.stats.capacity import capacity


class OnOwnCards(NamedTuple):
    """A candidate on the user's own cards, as several replicas or as one server."""

    replicas: int
    cards_each: int
    capacity_rps: float | None
    """The capacity of all the replicas together, on the basis that servers are counted from."""
    cards_needed: int | None
    """The cards that the peak needs, with the spares."""
    carries: bool | None
    """Whether they carry the peak. None if there is no traffic, or the evidence allows either."""

    def layout(self) -> str:
        """Words how the cards are divided, as in "2 servers of 2 cards each"."""
        if self.replicas == 1:
            return f"one server of {self.cards_each} cards" if self.cards_each > 1 else "one server"
        return f"{self.replicas} servers of {wording.count(self.cards_each, 'card')} each"


class OwnCardsAnswer(NamedTuple):
    refusal: str = ""
    """The headline, if the cards are not enough for any candidate."""
    explanation: str = ""


def on_own_cards(assessed: Assessment, assumptions: Assumptions) -> OnOwnCards | None:
    """Places a candidate on the user's own cards. Returns None if it does not run on them."""
    if not (assessed.replicas and assessed.hardware) or isinstance(assessed.evidence, DoesNotFit):
        return None
    replicas, cards_each = assessed.replicas, hardware.read(assessed.hardware).count
    servers, server_rps = assessed.bill.servers, assessed.capacity.for_budget
    peak, most_rps = assumptions.peak, _most_rps(assessed, assumptions.sla)
    carries = None
    if servers and servers <= replicas:
        carries = True
    elif not most_rps or (
        peak and servers_for(peak, most_rps, assumptions, assessed.fleet) > replicas
    ):
        carries = False
    return OnOwnCards(
        replicas=replicas,
        cards_each=cards_each,
        capacity_rps=server_rps * carried_by(replicas, assessed.fleet) if server_rps else None,
        cards_needed=None if servers is None else servers * cards_each,
        carries=carries,
    )


def _most_rps(assessed: Assessment, sla: Sla) -> float:
    """Returns the highest capacity that the evidence leaves possible.

    A tighter SLA never raises it, so a "no" cannot turn into "cannot tell".
    """
    found = assessed.capacity
    if found.kind == "none":
        return found.high or 0.0
    if found.kind == "missed" and (lightest := assessed.best_step(sla)):
        return (lightest.rate or lightest.throughput_rps or math.inf) * assessed.capacity_scale
    if found.kind == "unknown" and assessed.run and not assessed.unusable:
        return (capacity(assessed.run, Sla()).at_best or math.inf) * assessed.capacity_scale
    return found.at_best or math.inf


def _meets_all_but_the_sla(candidate: Assessment) -> bool:
    """A missed SLA is for `answer` to explain. Any other failed requirement is not."""
    return not candidate.ruled_out or (candidate.passes is False and len(candidate.ruled_out) == 1)


def answer(ranked: Sequence[Assessment], assumptions: Assumptions) -> OwnCardsAnswer:
    """Says whether the user's own cards carry the peak. It is empty if the user named none.

    It speaks of the best candidate that would carry it, or else of the one that comes nearest.
    """
    if not assumptions.own_cards:
        return OwnCardsAnswer()
    owned = hardware.read(assumptions.own_cards)
    cards = f"your {owned.name}"
    if not any(each.replicas for each in ranked):
        return OwnCardsAnswer(explanation=f"These figures are for other hardware than {cards}.")
    allowed = filter(_meets_all_but_the_sla, ranked)
    options = [(each, placed) for each in allowed if (placed := on_own_cards(each, assumptions))]
    if not options:
        return OwnCardsAnswer(explanation=f"Nothing that qualifies runs on {cards}.")
    if not assumptions.peak:
        if users := _users_carried(options, owned.name):
            return OwnCardsAnswer(explanation=users)
        return OwnCardsAnswer(explanation=f"Give your traffic to see whether {cards} can carry it.")
    peak = f"your peak of {traffic_text(assumptions.peak, assumptions)}"
    for best, placed in options:
        if placed.carries:
            carried = f"Your {owned.name} {'should' if best.is_estimate else 'can'} carry {peak}"
            if placed.cards_needed and placed.cards_needed < owned.count:
                how = f": {best.evidence.model} needs {placed.cards_needed} of the cards."
            else:
                how = f", with {best.evidence.model} as {placed.layout()}."
            least_rps = (best.capacity.low or 0) * carried_by(placed.replicas, best.fleet)
            if best.is_estimate and least_rps < assumptions.peak:
                how += " At the low end of the estimate it falls short, so benchmark it first."
            return OwnCardsAnswer(explanation=carried + how)
    nearest, placed = min(options, key=lambda option: option[1].cards_needed or math.inf)
    remedy = _what_would_work(nearest, placed, assumptions)
    if not assumptions.spares and any(
        (x.capacity_rps or 0) >= assumptions.peak for _, x in options
    ):
        return OwnCardsAnswer(
            f"Only just: {cards} would carry {peak}, but with too little to spare.", remedy
        )
    if all(placed.carries is False for _, placed in options):
        return OwnCardsAnswer(f"No: {cards} cannot carry {peak} within the SLA.", remedy)
    if all(each.is_estimate for each, _ in options):
        return OwnCardsAnswer(f"Probably not: {cards} looks too small for {peak}.", remedy)
    return OwnCardsAnswer(explanation=f"Your {owned.name} may not carry {peak}. {remedy}".strip())


def _users_carried(options: Sequence[tuple[Assessment, OnOwnCards]], cards: str) -> str:
    """Says how many users the cards serve with the best candidate, for a workload of sessions."""
    for best, placed in options:
        if best.users and placed.capacity_rps:
            users = capacity_wording.amount(best, placed.capacity_rps)
            serve = f"should serve about {users}" if best.is_estimate else f"can serve {users}"
            return f"Your {cards} {serve} at once, with {best.evidence.model} as {placed.layout()}."
    return ""


def _what_would_work(assessed: Assessment, placed: OnOwnCards, assumptions: Assumptions) -> str:
    """Says how many cards the peak needs, and what peak the user's own cards would carry."""
    model, server_rps = assessed.evidence.model, assessed.capacity.for_budget
    fleet, condition = assessed.fleet, ""
    if assessed.passes is False:
        server_rps = (assessed.flat_out_rps or 0) * assessed.capacity_scale
        fleet, condition = None, "With no latency limit, "
    if not (server_rps and assumptions.peak):
        return ""
    about = "about " if assessed.is_estimate else ""
    needed = servers_for(assumptions.peak, server_rps, assumptions, fleet) * placed.cards_each
    split = f", with {placed.cards_each} to a server" if placed.cards_each > 1 else ""
    needs = f"{condition}{model} would need {about}{wording.count(needed, 'card')}{split}."
    active = placed.replicas - assumptions.spares
    if active < 1 or needed <= placed.replicas * placed.cards_each:
        return needs
    carried_rps = server_rps * carried_by(active, fleet) * assumptions.utilisation
    carried = traffic_text(carried_rps, assumptions, 2)
    share = f"{100 * assumptions.utilisation:g}% of its capacity"
    return f"{needs} Your hardware would carry a peak of {about}{carried}, at {share}."
