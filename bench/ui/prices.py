"""Draws the widgets for server prices, hosted API prices and the user's quality scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, with_servers
from bench.compare.pricing import typed_api_prices
from bench.compare.snapshot import HIDDEN_ENDPOINT
from bench.core import hardware, list_rents
from bench.core.assumptions import PRICE_PERIODS, Assumptions, PaymentMethod
from bench.core.money import SYMBOLS, Currency
from bench.core.price_keys import candidate_key, hardware_key, run_key, score_key
from bench.core.prices import CACHE_KINDS, HOSTED_API, HOURS_A_MONTH, Price, PriceKind
from bench.formats import list_prices
from bench.formats.typed_numbers import typed_price
from bench.service.pricing import checked_price
from bench.ui import actions, fields, show
from bench.ui.draft import Draft
from bench.ui.server import library

SLIDER_RANGES = {"monthly": (10, 20_000), "hourly": (0.01, 50), "own": (200, 200_000)}
"""The range of the price slider for each way to pay."""
API_LABELS: dict[PriceKind, str] = {
    "input": "Input",
    "cached_input": "Cached input",
    "output": "Output",
}
SavePrice = Callable[["PriceTarget", PriceKind, Price | None], None]


class PriceTarget(NamedTuple):
    """The hardware or candidate that one price is for, with the candidates that it applies to."""

    key: str
    candidates: list[Assessment]
    draft_keys: list[str]
    """The keys under which a draft's price book may hold a price for those candidates."""


def hardware_targets(candidates: Sequence[Assessment]) -> list[PriceTarget]:
    """Groups the self-hosted candidates by the hardware whose price they share."""
    targets: dict[str, PriceTarget] = {}
    for candidate in candidates:
        if candidate.is_billed_by_token:
            continue
        served = candidate.evidence
        if candidate.hardware:
            group = candidate.hardware
        elif served.setup.endpoint == HIDDEN_ENDPOINT:
            # A link hides addresses, so two servers that name no GPU may look alike in it.
            group = f"{hardware_key(served)} {served.id}"
        else:
            group = hardware_key(served)
        target = targets.setdefault(group, PriceTarget(hardware_key(served), [], []))
        target.candidates.append(candidate)
        target.draft_keys.extend((run_key(served), candidate_key(served)))
    return list(targets.values())


def _save_in_store(draft: Draft, target: PriceTarget, kind: PriceKind, price: Price | None) -> None:
    """Saves a price in the store, and drops any that the address gave for the same target."""
    for key in target.draft_keys:
        draft.price_book.prices.get(key, {}).pop(kind, None)
    actions.save_prices(target.key, {kind: price})


def save_in_draft(draft: Draft, target: PriceTarget, kind: PriceKind, price: Price | None) -> None:
    """Sets a price in the draft alone, for a reader's copy of a shared link."""
    for key in target.draft_keys:
        others = {
            other_kind: other_price
            for other_kind, other_price in draft.price_book.prices.get(key, {}).items()
            if other_kind != kind
        }
        draft.price_book.prices[key] = others | ({kind: price} if price else {})


def server_prices(
    draft: Draft,
    targets: Sequence[PriceTarget],
    way: PaymentMethod | None = None,
    save: SavePrice | None = None,
) -> None:
    """Shows a price slider for each target, for one way to pay: by default the chosen way.

    Prices are read from the store and saved there, unless `save` is given to receive them.
    """
    way = way or draft.assumptions.pay
    stored = {} if save else library().price_book().prices
    for target in targets:
        stored_price = stored.get(target.key, {}).get(way)
        in_use = [cost.price_of(candidate, way) for candidate in target.candidates]
        from_address = (draft.price_book.prices.get(key, {}).get(way) for key in target.draft_keys)
        price = next(filter(None, from_address), None) or stored_price
        _server_price(draft, target, way, price, in_use, save or partial(_save_in_store, draft))
        if price and price == stored_price and way == draft.assumptions.pay:
            show.line("This price is saved for every comparison on this hardware.")


def _server_price(
    draft: Draft,
    target: PriceTarget,
    way: PaymentMethod,
    own_price: Price | None,
    in_use: Sequence[Price | None],
    save: SavePrice,
) -> None:
    """Shows one target's slider, and says where any other price in use comes from.

    `own_price` is the one that the user gave, and `in_use` has each candidate's actual price.
    """
    assumptions, name = draft.assumptions, target.candidates[0].priced_thing
    other_prices = [price for price in in_use if price and price != own_price]
    change, on_text = _price_callbacks(assumptions.currency, way, partial(save, target, way))
    fields.number_slider(
        draft,
        f"{way}-{target.draft_keys[0] if target.candidates[0].hardware is None else target.key}",
        _label(name, assumptions, way),
        _amount(own_price, assumptions),
        change,
        fields.log_stops(*SLIDER_RANGES[way]),
        "The price of one server. It is kept for every comparison on this hardware.",
        _amount(other_prices[0], assumptions) if other_prices else None,
        on_text=on_text,
    )
    names_by_price: dict[Price, list[str]] = {}
    for candidate, price in zip(target.candidates, in_use, strict=True):
        if price and price != own_price:
            names_by_price.setdefault(price, []).append(candidate.name)
    if len(set(in_use)) > 1:
        sentences = (
            f"{_short_list(names)}: {price.money}, {price.basis()}."
            for price, names in names_by_price.items()
        )
        show.line(" ".join(sentences))
    elif other_prices and (other_prices[0].origin != "yours" or other_prices[0].source):
        price = other_prices[0]
        converted = "" if price.money.currency == assumptions.currency else "converted from "
        show.line(f"That is {converted}{price.money}, {price.basis()}.")


def _short_list(names: Sequence[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if len(names) > 2 else wording.listed(names)


def _label(name: str, assumptions: Assumptions, way: PaymentMethod) -> str:
    return f"{show.escape_label(name)}: {SYMBOLS[assumptions.currency]} {PRICE_PERIODS[way]}"


def _amount(price: Price | None, assumptions: Assumptions) -> float | None:
    """Returns a price in the page's currency, to six significant figures."""
    return float(f"{assumptions.in_result_currency(price.money):.6g}") if price else None


def _price_callbacks(
    currency: Currency, kind: PriceKind, save: Callable[[Price | None], None]
) -> tuple[fields.OnChange, fields.OnChange]:
    """Returns a price's two callbacks: for a slider's amount, and for text that may name a
    currency.
    """

    def change(amount: float | None, named: Currency | None = None) -> None:
        save(None if amount is None else checked_price(kind, amount, named or currency))

    return change, lambda text: change(*typed_price(text, kind in ("monthly", "own")))


def candidate_prices(draft: Draft, candidates: Sequence[Assessment]) -> None:
    """Shows boxes that give one candidate a price of its own, in place of its hardware's."""
    stored_prices, way, assumptions = (
        library().price_book().prices,
        draft.assumptions.pay,
        draft.assumptions,
    )
    targets = {}
    for server in with_servers(candidates):
        if server.hardware:
            key = candidate_key(server.evidence)
            targets[key] = PriceTarget(key, [server], [run_key(server.evidence), key])
    with st.expander("Give one model its own price", key="overrides", on_change="rerun") as box:
        if not box.open:
            return
        for key, target in targets.items():
            change, on_text = _price_callbacks(
                assumptions.currency, way, partial(_save_in_store, draft, target, way)
            )
            fields.number_box(
                draft,
                f"{way}-{key}",
                _label(f"{target.candidates[0].name} alone", assumptions, way),
                _amount(stored_prices.get(key, {}).get(way), assumptions),
                change,
                on_text=on_text,
                placeholder="as its hardware",
            )


def card_prices(draft: Draft, card: str) -> None:
    """Shows boxes for the user's own rent and purchase price of one card, and saves them."""
    stored, assumptions = library().price_book().prices.get(card, {}), draft.assumptions
    listed = list_rents.hourly_rent(hardware.read(card))
    placeholders: dict[PaymentMethod, str] = {"monthly": "not set", "own": "not set"}
    if listed:
        placeholders["monthly"] = (
            f"{_amount(listed.times(HOURS_A_MONTH), assumptions):,.0f}, listed"
        )

    def save(way: PaymentMethod, price: Price | None) -> None:
        actions.save_prices(card, {way: price})

    for way, placeholder in placeholders.items():
        change, on_text = _price_callbacks(assumptions.currency, way, partial(save, way))
        fields.number_box(
            draft,
            f"{way}-{card}",
            _label(card, assumptions, way),
            _amount(stored.get(way), assumptions),
            change,
            on_text=on_text,
            placeholder=placeholder,
            help="For one card. It is saved for every plan and comparison.",
        )


def quality_scores(draft: Draft, candidates: Sequence[Assessment]) -> None:
    """Shows a box for the user's own quality score of each model."""

    def save(key: str, score: float | None) -> None:
        actions.save_score(key, score)
        draft.price_book.scores.pop(key, None)

    by_key = {score_key(candidate.evidence): candidate.quality for candidate in candidates}
    for key, score in by_key.items():
        label, help_text = (
            f"Your score for {show.escape_label(key)}",
            "On any scale; higher is better.",
        )
        fields.number_box(draft, f"score-{key}", label, score, partial(save, key), help=help_text)


def hosted_api_prices(draft: Draft, assumptions: Assumptions) -> None:
    """Shows the hosted API's token prices, and a list of providers' prices to take them from.

    `assumptions` are the question's, which hold the API's prices as they apply.
    """

    def save(prices: dict[PriceKind, Price | None]) -> None:
        draft.assumptions = replace(
            draft.assumptions, **{f"api_{kind}_price": None for kind in API_LABELS}, api_basis=""
        )
        draft.entered -= {f"api_{kind}_price" for kind in API_LABELS}
        actions.save_prices(HOSTED_API, prices)

    def use_list_price() -> None:
        if name := st.session_state["listed-api"]:
            save({**dict.fromkeys(CACHE_KINDS), **list_prices.all_listed()[name].prices})
        st.session_state["listed-api"] = None

    def save_one(kind: PriceKind, price: Price | None) -> None:
        save({**typed, kind: price})

    typed, currency = typed_api_prices(draft.assumptions), assumptions.currency
    applied = library().price_book().prices.get(HOSTED_API, {}) | typed
    if assumptions.api_output_price is not None and assumptions.api_cached_input_price is None:
        applied.pop("cached_input", None)  # a list price for it does not go with the user's own
    for kind, label in API_LABELS.items():
        price = applied.get(kind)
        change, on_text = _price_callbacks(currency, kind, partial(save_one, kind))
        fields.number_box(
            draft,
            f"api-{kind}",
            f"{label} ({SYMBOLS[currency]} per million tokens)",
            _amount(price, assumptions),
            change,
            on_text=on_text,
            help=show.escape_label(
                "A price in another currency can be typed with its sign: $0.15."
            ),
        )
    if assumptions.api_basis:
        show.line(f"The API is at {assumptions.api_basis}.")
    expander = st.expander("Take a list price", key="list-prices", on_change="rerun")
    if expander.open:
        expander.selectbox(
            "Provider and model",
            list(list_prices.all_listed()),
            None,
            key="listed-api",
            on_change=use_list_price,
        )
