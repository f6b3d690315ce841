"""Saves the user's prices and quality scores, and applies them to a question's candidates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from bench.compare import pricing, token_prices
from bench.compare.request import PriceRequest
from bench.compare.users import pace_at_capacity, with_pace
from bench.core import catalogue, hardware, list_rents
from bench.core.assumptions import QUALITY_RANGE, Assumptions
from bench.core.candidate import Candidate
from bench.core.errors import InputError
from bench.core.evidence import HostedApi, TypedIn
from bench.core.money import Currency, Money, parse_currency
from bench.core.price_keys import candidate_key, hardware_key, score_key
from bench.core.prices import (
    CACHE_KINDS,
    HOSTED_API,
    HOURS_A_MONTH,
    PER_TOKEN,
    PRICE_RANGES,
    RENTS,
    Price,
    PriceBook,
    PriceKind,
    PriceOrigin,
    Prices,
)
from bench.core.question import Question
from bench.core.run import Run
from bench.core.setups import Precision
from bench.formats import list_prices
from bench.service.estimates import estimates_beside
from bench.service.hosted_apis import priced_for_the_prompts
from bench.service.library import Library
from bench.service.lookup import find_hardware, runs_named
from bench.service.traffic import fleets_of, needs_fleets
from bench.store import prices as stored_prices
from bench.store.transaction import writing


class PriceRow(NamedTuple):
    """One price, as `sizeup price` lists it."""

    thing: str
    kind: PriceKind
    amount: float
    currency: Currency
    origin: PriceOrigin
    source: str


def question_of(
    library: Library,
    candidates: Sequence[Candidate],
    assumptions: Assumptions,
    own: PriceBook | None = None,
) -> Question:
    """Prices the candidates, and gathers what their figures are checked against.

    Args:
        own: Prices and scores for this question alone. They overrule the store's.
    """
    known = book_for(library, candidates, own, assumptions.input_tokens)
    typed = pricing.typed_api_prices(assumptions)
    hosted = known.prices.get(HOSTED_API, {}) | typed
    hosted = priced_for_the_prompts(library, hosted, candidates, assumptions.input_tokens)
    hosted = token_prices.with_cache_rules(hosted, candidates[0].evidence.workload)
    runs = [candidate.run for candidate in candidates if candidate.run]
    workloads = [candidate.evidence.workload for candidate in candidates]
    paces = (pace_at_capacity(run, assumptions.sla) for run in runs)
    assumptions = with_pace(assumptions, workloads, paces)
    return Question(
        pricing.with_api_priced(pricing.with_prices(candidates, known), typed),
        pricing.with_hosted_api(assumptions, hosted),
        peers=library.peers_of(runs),
        estimates=estimates_beside(library, runs, assumptions),
        fleets=fleets_of(library, runs, assumptions.sla) if needs_fleets(assumptions) else {},
    )


def with_typed_capacities(question: Question, capacities: Mapping[int, float]) -> Question:
    """Returns the question about only those candidates whose capacity was typed in.

    `capacities` gives them by index, in the traffic's unit. Each candidate keeps its hardware,
    prices and scores.
    """
    candidates = []
    for index, capacity in sorted(capacities.items()):
        replaced = question.candidates[index].evidence
        typed = TypedIn(
            id=replaced.id,
            model=replaced.model,
            workload=replaced.workload,
            setup=replaced.setup,
            capacity_rps=capacity * (question.assumptions.shared_pace_rps or 1),
        )
        candidates.append(replace(question.candidates[index], evidence=typed))
    return Question(tuple(candidates), question.assumptions, task=question.task)


def book_for(
    library: Library,
    candidates: Sequence[Candidate],
    own: PriceBook | None = None,
    input_tokens: int | None = None,
) -> PriceBook:
    """Returns the prices that may apply: `own`, then the store's, then hosted APIs' list prices.

    `input_tokens` is the prompt length that the user gave for candidates that state none.
    """
    known, listed = (own or PriceBook()).merged_over(library.price_book()), {}
    for candidate in candidates:
        if prices := _token_prices(candidate, known):
            # An API that was never timed is taken to get the same prompts as its rivals.
            senders = [candidate] if candidate.run else [candidate, *candidates]
            prices = priced_for_the_prompts(library, prices, senders, input_tokens)
            listed[hardware_key(candidate.evidence)] = prices
    return known.merged_over(PriceBook(listed))


def _token_prices(candidate: Candidate, known: PriceBook) -> Prices | None:
    """Returns an API's prices: the user's, or else the list's, or else what its endpoint stated."""
    evidence, setup = candidate.evidence, candidate.evidence.setup
    if isinstance(evidence, HostedApi):
        listed = list_prices.find(evidence.model)
    elif not setup.endpoint or setup.gpu:
        return None
    elif at_endpoint := list_prices.at_endpoint(
        setup.endpoint, setup.served_name or evidence.model
    ):
        listed = at_endpoint
    else:
        return candidate.run.token_prices if candidate.run else None
    return listed.prices | known.prices.get(listed.name, {})


def checked_price(kind: PriceKind, amount: float, currency: Currency) -> Price:
    PRICE_RANGES[kind].check(amount)
    return Price(Money(amount, currency))


def save_prices(library: Library, thing: str, prices: Mapping[PriceKind, Price | None]) -> None:
    """Saves the prices of one thing. A price of None is forgotten."""
    with library.open() as db, writing(db):
        for kind, price in prices.items():
            stored_prices.save_price(db, thing, kind, price)


def save_score(library: Library, thing: str, score: float | None) -> None:
    """Saves a model's quality score, or forgets it if it is None."""
    QUALITY_RANGE.check(score)
    with library.open() as db:
        stored_prices.save_score(db, thing, score)


def _run_named(library: Library, name: str) -> Run | None:
    """Returns a run by its id or label. Runs that share a label share their prices and score."""
    return next(iter(runs_named(library, name)), None)


def change_prices(library: Library, request: PriceRequest) -> list[PriceRow]:
    """Keeps or forgets a price, if asked to. Returns the prices of what is named, or else all."""
    name, forget = request.name, request.forget
    stated: dict[PriceKind, float | None] = {
        "monthly": request.monthly,
        "hourly": request.hourly,
        "own": request.purchase,
        "input": request.input,
        "output": request.output,
        "cached_input": request.cached_input,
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
    library: Library, name: str, amounts: Mapping[PriceKind, float | None], currency: Currency
) -> None:
    """Saves the prices that the user typed, once they are known to suit what was named."""
    kinds = {kind for kind, amount in amounts.items() if amount is not None}
    thing, per_token = _priced_thing(library, name), kinds & {*PER_TOKEN, *CACHE_KINDS}
    is_api = name.lower() == "api" or list_prices.names_an_api(name)
    if per_token and kinds - {"cached_input"} != set(PER_TOKEN):
        raise InputError(
            "A price by the token takes --input and --output, and no other but --cached-input."
        )
    if kinds and is_api and not per_token:
        raise InputError("An API is priced by the token. Give --input and --output.")
    if per_token and not (is_api or _run_named(library, name)):
        raise InputError(f"{thing} is hardware. Give --monthly, --hourly or --purchase.")
    prices = {
        kind: None if amount is None else checked_price(kind, amount, currency)
        for kind, amount in amounts.items()
    }
    # New prices by the token replace the old ones whole.
    save_prices(library, thing, dict.fromkeys(CACHE_KINDS if per_token else ()) | prices)


def _priced_thing(library: Library, name: str) -> str:
    """Returns the key that prices are stored under, for a GPU, a run or an API."""
    if name in library.price_book().prices:
        return name
    if run := _run_named(library, name):
        return candidate_key(run)
    if name.lower() == "api":
        return HOSTED_API
    if list_prices.names_an_api(name):
        return list_prices.named(name).name
    with suppress(InputError):
        return find_hardware(library, name)
    raise InputError(
        f"{name[:100]!r} is not a GPU that Sizeup knows or has a run on, a run's id or label, or "
        "api:NAME. To price one model apart from its hardware, name one of its runs."
    )


def _price_rows(library: Library, name: str | None) -> list[PriceRow]:
    """Lists all saved prices, or those of one thing with its list price if it has one."""
    by_thing = library.price_book().prices
    if name is not None:
        thing = _priced_thing(library, name)
        if list_prices.names_an_api(name):
            by_thing = {thing: by_thing.get(thing) or list_prices.find(thing).prices}
        elif _run_named(library, name):
            by_thing = {thing: by_thing.get(thing, {})}
        else:
            by_thing = {thing: _hardware_prices(thing, library.price_book())}
    return [
        PriceRow(thing, kind, amount, price.money.currency, price.origin, source)
        for thing, prices in by_thing.items()
        for kind, price in prices.items()
        for amount, source in _amounts_by_length(price)
    ]


def _amounts_by_length(price: Price) -> list[tuple[float, str]]:
    """Returns a price's amount and source, and the same for each tier of longer prompts."""
    tiers = [
        (amount, f"the same, for prompts over {over:,} tokens") for over, amount in price.tiers
    ]
    return [(price.money.amount, price.source), *tiers]


def _hardware_prices(name: str, book: PriceBook) -> Prices:
    """Returns the user's prices for a server, with its list rent if they gave no rent."""
    prices = pricing.hardware_prices(hardware.read(name), book) | book.prices.get(name, {})
    listed = list_rents.hourly_rent(hardware.read(name))
    if listed is None or any(way in prices for way in RENTS):
        return prices
    return prices | {"hourly": listed, "monthly": listed.times(HOURS_A_MONTH)}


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
        save_score(library, _scored_thing(library, name, precision), score)
    return library.price_book().scores


def _scored_thing(library: Library, name: str, precision: Precision | None) -> str:
    """Returns the key that a quality score is stored under, for a model, a run or an API."""
    if name in library.price_book().scores and precision is None:
        return name
    if run := _run_named(library, name):
        if precision:
            raise InputError("--precision goes with a model, not with a run. Leave it out.")
        return score_key(run)
    if list_prices.names_an_api(name):
        return list_prices.named(name).name
    model = catalogue.display_name(name)
    keys = {score_key(run) for run in library.runs().values() if run.model == model}
    if catalogue.find_model(name) or (keys and precision):
        return f"{model}, {precision or catalogue.usual_precision(name)}"
    if not keys:
        raise InputError(f"There is no run, label or model {name[:100]!r}.")
    if len(keys) != 1:
        raise InputError(f"{name[:100]!r} is not one model at one precision. Name one of its runs.")
    return keys.pop()
