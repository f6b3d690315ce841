"""Looks up hosted APIs' list prices in the table that the genai-prices package carries."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

from bench.core.errors import InputError
from bench.core.money import Money
from bench.core.prices import PER_TOKEN, PRICE_RANGES, Price, PriceKind, Prices
from bench.formats import aliases

PREFIX = "api:"
DATED = {"0.4.0": date(2026, 12, 31)}
"""The end of the month of the table's latest change, by release. The package does not date it."""
FIELDS: dict[PriceKind, str] = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
FASTEST, CHEAPEST = ":nitro", ":floor"
"""OpenRouter takes these after any model's name, to choose its fastest or cheapest provider."""
OTHER_HOSTS = {"https://api.together.ai": "https://api.together.xyz"}
"""A provider's address that the table lacks, with the one that it has."""


class ListedModel(NamedTuple):
    """A hosted model and its list prices."""

    name: str
    """As provider/model."""
    prices: Prices


def _table() -> Any:
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    return get_snapshot()


@cache
def _release() -> str:
    return version("genai-prices")


def _listed(provider: Any, model: Any) -> ListedModel | None:
    """Returns a model's prices on the table's date, so that no answer depends on the clock.

    A provider that is cheaper at some hours is taken at its full rate. The result is None unless
    the model is priced by its input and output tokens, with no fee for each request.
    """
    day, name = DATED.get(_release()), f"{provider.id}/{model.id}"
    source = f"{name} in genai-prices {_release()}, {f'{day:%B %Y}' if day else 'undated'}"
    hours = range(24) if isinstance(model.prices, list) else [0]
    by_hour = [model.get_prices(datetime.combine(day or date.max, time(h), UTC)) for h in hours]
    rates = max(by_hour, key=lambda each: _base(each.output_mtok) or 0)
    if any(each != rates for each in by_hour):
        source += ", at its peak-hours rate"
    if rates.input_mtok is None or not _base(rates.output_mtok) or rates.requests_kcount:
        return None
    prices = {
        kind: _price(rate, source)
        for kind, field in FIELDS.items()
        if (rate := getattr(rates, field)) is not None
    }
    return ListedModel(name, prices)


def _base(rate: Any) -> Any:
    """Returns the rate for short prompts, whether or not longer ones cost more."""
    return getattr(rate, "base", rate)


def _price(rate: Any, source: str) -> Price:
    tiers = tuple((tier.start, float(tier.price)) for tier in getattr(rate, "tiers", ()))
    return Price(Money(float(_base(rate)), "USD"), "list", source, tiers)


@cache
def all_listed() -> dict[str, ListedModel]:
    """Returns every priced model that is not deprecated, by provider/model."""
    pairs = ((provider, model) for provider in _table().providers for model in provider.models)
    entries = (_listed(provider, model) for provider, model in pairs if not model.deprecated)
    return {listed.name: listed for listed in entries if listed}


@cache
def find(name: str) -> ListedModel:
    """Looks up a model by provider/model, or by its name alone where that implies its provider.

    For an unknown name it raises an `InputError` that suggests close ones.
    """
    name = name.strip()
    provider, _, model = name.partition("/")
    for model_ref, provider_id in ((model, provider), (name, None)):
        with suppress(LookupError):
            provider_and_model = _table().find_provider_model(model_ref, None, provider_id, None)
            if model_ref and (listed := _listed(*provider_and_model)):
                return listed
    containing = [known for known in all_listed() if name.lower() in known.lower()]
    shortest = sorted(containing, key=len)[:5]
    close = shortest or difflib.get_close_matches(name[:100], all_listed(), 3)
    hint = f" Did you mean {', '.join(PREFIX + known for known in close)}?" if close else ""
    raise InputError(f"No list price is known for {name[:100]!r}.{hint}")


def names_an_api(name: str) -> bool:
    """Tells whether a name that the user gave has the form api:NAME."""
    return name.lower().startswith(PREFIX)


def named(name: str) -> ListedModel:
    """Looks up a model by a name of the form api:NAME."""
    return find(name[len(PREFIX) :])


def without_routing(model: str) -> str:
    """Gives the name under which OpenRouter lists a model, without :nitro or :floor."""
    return model.rpartition(":")[0] if model.endswith((FASTEST, CHEAPEST)) else model


def at_endpoint(url: str, model: str) -> ListedModel | None:
    """Looks up a model's list price, but only where the address is a provider's own."""
    if not url.startswith("https://"):
        return None
    if name := aliases.hosted_api_of(url):
        with suppress(InputError):  # it may have left the list since the bundle was made
            return find(name)
    origin = "/".join(url.split("/")[:3])
    url = OTHER_HOSTS.get(origin, origin) + url.removeprefix(origin)
    if model.endswith(FASTEST):  # the list has the cheapest provider's price, and not this one's
        return None
    with suppress(LookupError):
        return _listed(*_table().find_provider_model(without_routing(model), None, None, url))
    return None


def in_model_list(entry: Mapping[str, Any]) -> Prices:
    """Reads the prices in a model's entry at /models, as Together and DeepInfra write them.

    Both give US dollars for a million tokens. The result is empty if there is no usable price.
    """
    match entry:
        case {"pricing": {"input": input_price, "output": output_price}}:
            pass
        case {
            "metadata": {"pricing": {"input_tokens": input_price, "output_tokens": output_price}}
        }:
            pass
        case _:
            return {}
    source = f"its provider's list of models, {datetime.now(UTC):%B %Y}"
    prices: Prices = {}
    for kind, amount in zip(PER_TOKEN, (input_price, output_price), strict=True):
        limits = PRICE_RANGES[kind]
        if type(amount) not in (int, float) or not limits.low <= amount <= limits.high:
            return {}
        prices[kind] = Price(Money(float(amount), "USD"), "list", source)
    return prices
