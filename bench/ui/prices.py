"""Widgets for prices and scores, each tied to the thing that it belongs to."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import streamlit as st
from msgspec.structs import replace

from bench import wording
from bench.compare import cost
from bench.compare.assessment import Assessment, with_servers
from bench.compare.examples import PLACEHOLDERS
from bench.compare.snapshot import HIDDEN_ENDPOINT
from bench.core.assumptions import PER, Assumptions, Way
from bench.core.money import SYMBOLS, Currency, Money
from bench.core.price_keys import candidate_key, hardware_key, run_key, score_key
from bench.core.prices import HOSTED_API, PER_TOKEN, Kind, Price
from bench.formats import list_prices
from bench.formats.typed_numbers import typed_price
from bench.service.pricing import checked_price
from bench.ui import actions, fields, show
from bench.ui.draft import Draft
from bench.ui.server import library

LADDERS = {"monthly": (10, 20_000), "hourly": (0.01, 50), "own": (200, 200_000)}
Keep = Callable[["Thing", Kind, Price | None], None]


class Thing(NamedTuple):
    """What one price is for, with the candidates that it applies to."""

    key: str
    candidates: list[Assessment]
    own_keys: list[str]
    """Those under which a draft may hold a price for them."""


def hardware_of(candidates: Sequence[Assessment]) -> list[Thing]:
    things: dict[str, Thing] = {}
    for candidate in candidates:
        if not candidate.is_billed_by_token:
            served = candidate.evidence
            # A link hides addresses, so two servers that name no GPU may look alike in it.
            alone = (
                f"{hardware_key(served)} {served.id}"
                if served.setup.endpoint == HIDDEN_ENDPOINT
                else ""
            )
            thing = things.setdefault(
                candidate.hardware or alone or hardware_key(served),
                Thing(hardware_key(served), [], []),
            )
            thing.candidates.append(candidate)
            thing.own_keys.extend((run_key(served), candidate_key(served)))
    return list(things.values())


def in_the_store(draft: Draft, thing: Thing, kind: Kind, price: Price | None) -> None:
    """It replaces whatever the address had brought."""
    for key in thing.own_keys:
        draft.own.prices.get(key, {}).pop(kind, None)
    actions.keep_prices(thing.key, {kind: price})


def in_the_copy(draft: Draft, thing: Thing, kind: Kind, price: Price | None) -> None:
    for key in thing.own_keys:
        others = {x: known for x, known in draft.own.prices.get(key, {}).items() if x != kind}
        draft.own.prices[key] = others | ({kind: price} if price else {})


def servers(
    draft: Draft, things: Sequence[Thing], way: Way | None = None, keep: Keep | None = None
) -> None:
    """For one way to pay: by default the one that decides."""
    way = way or draft.given.pay
    kept = {} if keep else library().book().prices
    for thing in things:
        price = kept.get(thing.key, {}).get(way)
        in_use = [cost.price_of(one, draft.given, way) for one in thing.candidates]
        brought = (draft.own.prices.get(key, {}).get(way) for key in thing.own_keys)
        price = next(filter(None, brought), None) or price
        _server(draft, thing, way, price, in_use, keep or partial(in_the_store, draft))
        if price and price == kept.get(thing.key, {}).get(way) and way == draft.given.pay:
            show.line("Saved for this hardware. Back and bookmarks leave it as it is.")


def _server(
    draft: Draft,
    thing: Thing,
    way: Way,
    own: Price | None,
    in_use: Sequence[Price | None],
    keep: Keep,
) -> None:
    given, name = draft.given, thing.candidates[0].priced_thing
    others = [price for price in in_use if price and price != own]
    change, on_text = _changers(given.currency, way, partial(keep, thing, way))
    fields.value_slider(
        draft,
        f"{way}-{thing.own_keys[0] if thing.candidates[0].hardware is None else thing.key}",
        _label(name, given, way),
        _amount(own, given),
        change,
        fields.ladder(*LADDERS[way]),
        "The price of one server. It is kept for every comparison on this hardware.",
        _amount(others[0], given) if others else None,
        on_text=on_text,
    )
    users: dict[Price, list[str]] = {}
    for candidate, price in zip(thing.candidates, in_use, strict=True):
        if price and price != own:
            users.setdefault(price, []).append(candidate.name)
    if len(set(in_use)) > 1:
        said = (f"{_some(names)}: {x.money}, {x.basis()}." for x, names in users.items())
        show.line(" ".join(said))
    elif others and others[0].origin != "yours":
        show.line(f"{others[0].money}, {others[0].basis()}.")


def _some(names: Sequence[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if names[2:] else wording.listed(names)


def _label(name: str, given: Assumptions, way: Way) -> str:
    return f"{show.plain(name)}: {SYMBOLS[given.currency]} {PER[way]}"


def _amount(price: Price | None, given: Assumptions) -> float | None:
    return float(f"{given.shown(price.money):.6g}") if price else None


def _changers(
    currency: Currency, kind: Kind, keep: Callable[[Price | None], None]
) -> tuple[fields.Change, fields.Change]:
    """For an amount, and for text, which may name another currency."""

    def change(amount: float | None, in_currency: Currency = currency) -> None:
        keep(None if amount is None else checked_price(kind, amount, in_currency))

    return change, lambda text: change(*typed_price(text, currency, kind in ("monthly", "own")))


def overrides(draft: Draft, candidates: Sequence[Assessment]) -> None:
    """A price for one candidate, in place of its hardware's."""
    kept, way, given = library().book().prices, draft.given.pay, draft.given
    things = {}
    for server in with_servers(candidates):
        if server.hardware:
            key = candidate_key(server.evidence)
            things[key] = Thing(key, [server], [run_key(server.evidence), key])
    with st.expander("Price one candidate apart", key="overrides", on_change="rerun") as box:
        for key, thing in things.items() if box.open else ():
            change, on_text = _changers(
                given.currency, way, partial(in_the_store, draft, thing, way)
            )
            fields.value_box(
                draft,
                f"{way}-{key}",
                _label(f"{thing.candidates[0].name} alone", given, way),
                _amount(kept.get(key, {}).get(way), given),
                change,
                on_text=on_text,
                placeholder="as its hardware",
            )


def scores(draft: Draft, candidates: Sequence[Assessment]) -> None:
    def keep(key: str, score: float | None) -> None:
        actions.keep_score(key, score)
        draft.own.scores.pop(key, None)

    by_key = {score_key(each.evidence): each.quality for each in candidates}
    for key, score in by_key.items():
        label, about = f"Your score for {show.plain(key)}", "On any scale; higher is better."
        fields.value_box(draft, f"score-{key}", label, score, partial(keep, key), help=about)


def hosted_api(draft: Draft, given: Assumptions) -> None:
    """`given` has the API's prices as they apply."""

    def keep(prices: dict[Kind, Price | None]) -> None:
        draft.given = replace(
            draft.given, api_input_price=None, api_output_price=None, api_basis=""
        )
        draft.entered -= {"api_input_price", "api_output_price"}
        actions.keep_prices(HOSTED_API, prices)

    def take_listed() -> None:
        if name := st.session_state["listed-api"]:
            keep({**list_prices.everything()[name].prices})
        st.session_state["listed-api"] = None

    def keep_one(kind: Kind, price: Price | None) -> None:
        keep({kind: price})

    kept, currency = library().book().prices.get(HOSTED_API, {}), given.currency
    typed = (draft.given.api_input_price, draft.given.api_output_price)
    for kind, brought in zip(PER_TOKEN, typed, strict=True):
        price = kept.get(kind) if brought is None else Price(Money(brought, given.api_currency))
        change, on_text = _changers(currency, kind, partial(keep_one, kind))
        fields.value_box(
            draft,
            f"api-{kind}",
            f"{kind.capitalize()} ({SYMBOLS[currency]} per million tokens)",
            _amount(price, given),
            change,
            on_text=on_text,
            help=show.plain("A price in another currency can be typed with its sign: $0.15."),
            placeholder=wording.number(_amount(PLACEHOLDERS.prices[HOSTED_API][kind], given)),
        )
    if given.api_basis:
        show.line(f"This is at {given.api_basis}.")
    if (listed := st.expander("Take a list price", key="list-prices", on_change="rerun")).open:
        listed.selectbox(
            "Provider and model",
            list(list_prices.everything()),
            None,
            key="listed-api",
            on_change=take_listed,
        )
