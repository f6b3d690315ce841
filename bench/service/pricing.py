"""The user's prices and scores: keeping them, and giving them to a question."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from bench import catalogue
from bench.assumptions import QUALITY_RANGE, SIDES, Assumptions
from bench.compare.request import PriceRequest
from bench.decide import pricing
from bench.decide.candidate import Candidate, from_entrant, names_of
from bench.errors import InputError
from bench.formats import list_prices
from bench.money import Currency, Money, parse_currency
from bench.prices import HOSTED_API, PER_TOKEN, PRICE_RANGES, Book, Kind, Origin, Price, Prices
from bench.question import Question
from bench.run import Run
from bench.service.library import Library
from bench.service.lookup import find_hardware
from bench.service.predicting import second_opinions
from bench.setups import Precision
from bench.stats.capacity import Capacity
from bench.store import book
from bench.store.transaction import writing


class PriceRow(NamedTuple):
    thing: str
    kind: Kind
    amount: float
    currency: Currency
    origin: Origin
    source: str


def question_of(
    library: Library,
    runs: Sequence[Run],
    given: Assumptions,
    own: Book | None = None,
    fallback: Book | None = None,
) -> Question:
    """`own` holds for this question alone, and `fallback` where nothing else has a price."""
    known = book_for(library, runs, own, fallback)
    if given.own_cards:
        known = pricing.with_cards_priced_alike(known, given.own_cards)
    entrants = pricing.entrants_of(runs, known)
    given = pricing.with_hosted_api(given, known)
    return Question(entrants, given, library.peers_of(runs), second_opinions(library, runs))


def typed_budget(
    library: Library,
    runs: Sequence[Run],
    capacities: Mapping[int, float],
    given: Assumptions,
    own: Book,
    fallback: Book,
) -> tuple[list[Run], list[Candidate], Assumptions]:
    """Those of the first two whose capacity is typed in. Their runs give only what is priced."""
    known = book_for(library, runs, own, fallback)
    entrants, names = pricing.entrants_of(runs, known), names_of(runs)
    kept, servers = [], []
    for place, capacity_rps in sorted(capacities.items()):
        entrant = replace(entrants[place], run=replace(runs[place], steps=()))
        server = from_entrant(entrant, SIDES[place], names[place], given)
        typed = Capacity(kind="typed", value=capacity_rps, note="Typed in, not measured.")
        kept.append(runs[place])
        servers.append(replace(server, capacity=typed, flat_out_rps=capacity_rps))
    return kept, servers, pricing.with_hosted_api(given, known)


def with_scores_of(question: Question | None, typed: Sequence[Candidate]) -> list[Candidate]:
    """A typed capacity changes no model's accuracy."""
    entrants = question.entrants if question else ()
    scores = {side: one.score for side, one in zip(SIDES, entrants, strict=False)}
    return [replace(one, score=scores.get(one.side)) for one in typed]


def book_for(
    library: Library, runs: Sequence[Run], own: Book | None = None, fallback: Book | None = None
) -> Book:
    known = (own or Book()).over(library.book())
    listed = {pricing.hardware_key(run): x for run in runs if (x := _api_prices(run, known))}
    return known.over(Book(listed)).over(fallback or Book())


def _api_prices(run: Run, known: Book) -> Prices | None:
    """The user's for that API, or else the list's, or else what its endpoint said it charged."""
    listed = None
    if run.id.startswith(list_prices.PREFIX):
        listed = list_prices.find(run.model)
    elif run.setup.endpoint and not run.setup.gpu:
        listed = list_prices.at_endpoint(run.setup.endpoint, run.setup.served_name or run.model)
        if listed is None:
            return run.token_prices
    return listed.prices | known.prices.get(listed.name, {}) if listed else None


def checked_price(kind: Kind, amount: float, currency: Currency) -> Price:
    PRICE_RANGES[kind].check(amount)
    return Price(Money(amount, currency))


def keep_prices(library: Library, thing: str, prices: Mapping[Kind, Price | None]) -> None:
    """None forgets one."""
    with library.open() as db, writing(db):
        for kind, price in prices.items():
            book.save_price(db, thing, kind, price)


def keep_score(library: Library, thing: str, score: float | None) -> None:
    QUALITY_RANGE.check(score)
    with library.open() as db:
        book.save_score(db, thing, score)


def _run_named(library: Library, name: str) -> Run | None:
    stored = library.runs()
    labelled = (run for run in stored.values() if run.label.casefold() == name.casefold() != "")
    return stored.get(name) or next(labelled, None)


def change_prices(library: Library, request: PriceRequest) -> list[PriceRow]:
    """Keeps or forgets a price, if asked to. Returns the prices of what is named, or else all."""
    name, forget = request.name, request.forget
    stated: dict[Kind, float | None] = {
        "monthly": request.monthly,
        "hourly": request.hourly,
        "own": request.purchase,
        "input": request.input,
        "output": request.output,
    }
    amounts = {kind: amount for kind, amount in stated.items() if amount is not None}
    lacks_a_name = name is None and (amounts or forget)
    if lacks_a_name or (amounts and forget) or (request.currency and not amounts):
        raise InputError("Name what the price is for, and give either the price or --forget.")
    if name and (amounts or forget):
        usual_currency = "USD" if "output" in amounts else "GBP"
        currency = parse_currency(request.currency or usual_currency)
        _keep_typed(library, name, dict.fromkeys(PRICE_RANGES) if forget else amounts, currency)
    return _price_rows(library, None if forget else name)


def _keep_typed(
    library: Library, name: str, amounts: Mapping[Kind, float | None], currency: Currency
) -> None:
    given = {kind for kind, amount in amounts.items() if amount is not None}
    thing, per_token = _priced_thing(library, name), given & set(PER_TOKEN)
    is_api = name.lower() == "api" or list_prices.is_api(name)
    if per_token and given != set(PER_TOKEN):
        raise InputError("A price by the token takes --input and --output, and no other.")
    if given and is_api and not per_token:
        raise InputError("An API is priced by the token. Give --input and --output.")
    if per_token and not (is_api or _run_named(library, name)):
        raise InputError(f"{thing} is hardware. Give --monthly, --hourly or --purchase.")
    prices = {
        kind: None if amount is None else checked_price(kind, amount, currency)
        for kind, amount in amounts.items()
    }
    keep_prices(library, thing, prices)


def _priced_thing(library: Library, name: str) -> str:
    if name in library.book().prices:
        return name
    if run := _run_named(library, name):
        return pricing.candidate_key(run)
    if name.lower() == "api":
        return HOSTED_API
    if list_prices.is_api(name):
        return list_prices.named(name).name
    with suppress(InputError):
        return find_hardware(name, list(library.runs().values()))
    raise InputError(
        f"{name[:100]!r} is not a GPU that Sizeup knows or has a run on, a run's id or label, or "
        "api:NAME. To price one model apart from its hardware, name one of its runs."
    )


def _price_rows(library: Library, name: str | None) -> list[PriceRow]:
    """All that are kept, or those of one thing, with its list price if it has one."""
    found = library.book().prices
    if name is not None:
        thing, is_listed = _priced_thing(library, name), list_prices.is_api(name)
        found = {
            thing: (list_prices.find(thing).prices if is_listed else {}) | found.get(thing, {})
        }
    return [
        PriceRow(thing, kind, one.money.amount, one.money.currency, one.origin, one.source)
        for thing, prices in found.items()
        for kind, one in prices.items()
    ]


def change_scores(
    library: Library,
    name: str | None,
    score: float | None,
    precision: Precision | None,
    forget: bool,
) -> dict[str, float]:
    """Keeps or forgets a model's quality score, if one is named. Returns all that are kept."""
    unnamed = name is None and (forget or precision or score is not None)
    if unnamed or (name is not None and forget == (score is not None)):
        raise InputError("Name a model, and give either its score or --forget.")
    if name is not None:
        keep_score(library, _scored_thing(library, name, precision), score)
    return library.book().scores


def _scored_thing(library: Library, name: str, precision: Precision | None) -> str:
    if name in library.book().scores and precision is None:
        return name
    if run := _run_named(library, name):
        if precision:
            raise InputError("--precision goes with a model, not with a run. Leave it out.")
        return pricing.score_key(run)
    if list_prices.is_api(name):
        return list_prices.named(name).name
    model = catalogue.display_name(name)
    keys = {pricing.score_key(run) for run in library.runs().values() if run.model == model}
    if catalogue.find_model(name) or (keys and precision):
        return f"{model}, {precision or catalogue.usual_precision(name)}"
    if not keys:
        raise InputError(f"There is no run, label or model {name[:100]!r}.")
    if len(keys) != 1:
        raise InputError(f"{name[:100]!r} is not one model at one precision. Name one of its runs.")
    return keys.pop()
