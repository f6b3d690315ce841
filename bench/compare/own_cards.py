"""Works out whether the cards that the user owns carry their traffic, and says so."""

from collections.abc import Sequence
from typing import NamedTuple

from bench import wording
from bench.compare.assessment import Assessment
from bench.core import hardware
from bench.core.assumptions import Assumptions
from bench.core.evidence import DoesNotFit


class OnOwnCards(NamedTuple):
    """A candidate on the user's own cards, as several replicas or as one server."""

    replicas: int
    cards_each: int
    capacity_rps: float | None
    """The capacity of all the replicas together."""
    cards_needed: int | None
    """The cards that the peak needs, at the cautious capacity and with the spares."""
    carries: bool | None
    """Whether they carry the peak. None if there is no traffic, or the evidence allows either."""

    def layout(self) -> str:
        """Words how the cards are divided, as in "2 replicas across 2 cards"."""
        servers = f"{self.replicas} replicas" if self.replicas > 1 else "one server"
        return f"{servers} across {self.cards_each} cards" if self.cards_each > 1 else servers


def on_own_cards(assessed: Assessment) -> OnOwnCards | None:
    """Places a candidate on the user's own cards. Returns None if it does not run on them."""
    bill = assessed.bill
    if not (assessed.replicas and assessed.hardware) or isinstance(assessed.evidence, DoesNotFit):
        return None
    replicas, cards_each = assessed.replicas, hardware.read(assessed.hardware).count
    carries = None
    if bill.servers and bill.servers <= replicas:
        carries = True
    elif assessed.capacity.kind == "none" or (bill.servers_low or 0) > replicas:
        carries = False
    server_rps = assessed.capacity.value
    return OnOwnCards(
        replicas=replicas,
        cards_each=cards_each,
        capacity_rps=None if server_rps is None else server_rps * replicas,
        cards_needed=None if bill.servers is None else bill.servers * cards_each,
        carries=carries,
    )


def sentence(ranked: Sequence[Assessment], assumptions: Assumptions) -> str:
    """Says whether the user's own cards carry the peak. It is empty if the user named none.

    It speaks of the best candidate that would carry it, or else of the best that qualifies.
    """
    if not assumptions.own_cards:
        return ""
    owned = hardware.read(assumptions.own_cards)
    cards = f"your {owned.name}"
    if not any(each.replicas for each in ranked):
        return f"These figures are for other hardware than {cards}."
    qualified = (each for each in ranked if not each.ruled_out)
    options = [(each, placed) for each in qualified if (placed := on_own_cards(each))]
    if not options:
        return f"Nothing that qualifies runs on {cards}."
    if not assumptions.peak:
        return f"Give your traffic to see whether {cards} can carry it."
    best, layout = next(((each, placed) for each, placed in options if placed.carries), options[0])
    peak, model = f"your peak of {wording.number(assumptions.peak)} req/s", best.evidence.model
    if layout.carries:
        carried = f"Your {owned.name} {_how_surely(best)} carry {peak}"
        if layout.cards_needed and layout.cards_needed < owned.count:
            return f"{carried}: {model} needs {layout.cards_needed} of the cards."
        return f"{carried}, with {model} as {layout.layout()}."
    if layout.cards_needed is None:
        if layout.carries is None:
            return f"The evidence cannot tell whether {cards} can carry {peak}."
        return f"Your {owned.name} cannot carry {peak}: {model} misses the SLA."
    needs = f"{model} would need {wording.count(layout.cards_needed, 'card')}"
    if layout.carries is None:
        return f"Your {owned.name} may not carry {peak}: on cautious figures {needs}."
    return f"Your {owned.name} cannot carry {peak}: {needs}."


def _how_surely(assessed: Assessment) -> str:
    if assessed.evidence.source == "predicted":
        return "should"
    return "may" if assessed.capacity.kind == "ceiling" else "can"
