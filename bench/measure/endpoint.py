"""First contact with a server: which model it serves, and how it wants to be asked."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

from bench.body import TEMPLATE_FIELDS
from bench.errors import EngineError
from bench.formats import list_prices
from bench.measure.address import HEADER_ADVICE, KEY_PLACES, Address
from bench.measure.dialect import Dialect, Request
from bench.measure.load import Load, send_one
from bench.prices import Prices
from bench.thinking import SWITCH

TOO_LONG = re.compile(
    r"max_model_len|context[ _](length|size|window)"
    r"|maximum (context|model length)|prompt is too long",
    re.I,
)
_NO_STREAMING = re.compile(r"\bstream(ing)?\b", re.I)
CLOSES_WITHIN_S = 0.25


@dataclass(frozen=True)
class Served:
    """What a server says of itself. None where it does not say."""

    name: str
    checkpoint: str | None = None
    context_tokens: int | None = None
    engine: str | None = None
    engine_version: str | None = None
    token_prices: Prices = field(default_factory=dict)


def describe(address: Address, names: list[str]) -> Served:
    """Find the first of `names` among the server's models. A gateway need not list any."""
    try:
        status, body = address.get(address.route("/models"))
    except OSError as error:
        raise EngineError(address.unreachable(error)) from error
    reply = _parsed(body) if status == 200 else None
    if isinstance(reply, list):  # Together's, which need not hold every name that it serves
        card = _by_name(reply).get(names[0], {})
        return Served(names[0], token_prices=list_prices.in_model_list(card))
    cards = reply.get("data") if isinstance(reply, dict) else None
    # Azure lists the models that could be deployed, and is asked by a deployment's name.
    if not isinstance(cards, list) or not cards or address.is_azure:
        return Served(names[0])
    listed = _by_name(cards)
    name = next((x for x in names if x in listed or list_prices.without_routing(x) in listed), None)
    if name is None:
        offered = address.redact(", ".join(list(listed)[:10]))
        raise EngineError(f"{address.url} does not serve {names[0]}. Ask for one of: {offered}.")
    card = listed.get(name) or listed[list_prices.without_routing(name)]
    context, root = card.get("max_model_len"), card.get("root")
    is_vllm = card.get("owned_by") == "vllm"
    return Served(
        name,
        root if isinstance(root, str) else None,
        context if isinstance(context, int) else None,
        "vllm" if is_vllm else None,
        _version(address) if is_vllm else None,
        list_prices.in_model_list(card),
    )


def _by_name(cards: list[Any]) -> dict[str, dict[str, Any]]:
    listed = {str(card.get("id")): card for card in cards if isinstance(card, dict)}
    return listed | {id_.removeprefix("models/"): card for id_, card in listed.items()}  # Gemini's


def _version(address: Address) -> str | None:
    try:
        version = _json(address.get("/version")[1]).get("version")
    except OSError:
        return None
    return version if isinstance(version, str) else None


def _parsed(body: bytes | str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _json(body: bytes | str) -> dict[str, Any]:
    parsed = _parsed(body)
    return parsed if isinstance(parsed, dict) else {}


def server_message(detail: str) -> str:
    """The human part of an error reply."""
    reply = _json(detail)
    error = reply.get("error", reply)
    message = (error.get("message") or error.get("detail")) if isinstance(error, dict) else error
    return " ".join(str(message or detail).split())[:300]


def negotiate(
    dialect: Dialect, request: Callable[[], Request], cancel: Event, timeout_s: float
) -> tuple[Dialect, Load]:
    """Send one request, dropping whatever option the server refuses, until it is accepted.

    Faults that may pass, such as 429 or a broken stream, are left for the steps to count.
    """
    typed_version = dialect.address.version
    while True:
        linger_s = CLOSES_WITHIN_S if dialect.reuses_connections else 0
        load = send_one(dialect, request(), cancel, timeout_s, linger_s=linger_s)
        cause, detail = next(iter(load.first_errors.items()), ("", ""))
        if not re.fullmatch(r"http (3\d\d|40[0-5]|413|422)|no connection", cause):
            reuses = dialect.reuses_connections and not load.closed_unannounced
            return replace(dialect, reuses_connections=reuses), load
        no_route = cause == "http 404" and not dialect.chat and dialect.model not in detail
        if no_route and dialect.address.version == typed_version:
            dialect = replace(dialect, address=dialect.address.with_other_version(), chat=True)
        else:
            dialect = _simpler(dialect, cause, detail, typed_version)


def _simpler(dialect: Dialect, cause: str, detail: str, typed_version: str) -> Dialect:
    url = replace(dialect.address, version=typed_version).url
    said = server_message(detail)
    if cause in ("http 401", "http 403"):
        advice = "Check the API key" if dialect.address.api_key else "Give an API key"
        raise EngineError(
            f"{url} refused access ({cause}). {advice} ({KEY_PLACES}). {HEADER_ADVICE}"
        )
    if TOO_LONG.search(detail):
        raise EngineError(
            f"The requests are longer than the model's context. The server said: {said} "
            "Shorten the prompts or answers, or serve the model with a longer context."
        )
    if cause in ("http 400", "http 422"):
        if dialect.thinking and (TEMPLATE_FIELDS in detail or SWITCH in detail):
            raise EngineError(
                f"{url} refuses the switch for thinking ({cause}): {said} Leave thinking unset, "
                "and give the server's own field, such as reasoning_effort, as the extra body."
            )
        if dialect.running_usage:
            return replace(dialect, running_usage=False)
        if dialect.salts and "cache_salt" in said:
            return replace(dialect, salts=False)
        if dialect.length_key == "max_tokens" and "max_completion_tokens" in detail:
            return replace(dialect, length_key="max_completion_tokens")
        if dialect.stream_options and "stream_options" in detail:
            return replace(dialect, stream_options=False)
        if dialect.stream and _NO_STREAMING.search(said):
            return replace(dialect, stream=False)
        if dialect.chat and "chat template" in detail.lower():
            return replace(dialect, chat=False)
        if dialect.ignore_eos:
            return replace(dialect, ignore_eos=False)
        if dialect.salts:
            return replace(dialect, salts=False)
    if dialect.chat and cause in ("http 404", "http 405") and dialect.model not in detail:
        return replace(dialect, chat=False)
    if cause in ("http 400", "http 422") and (dialect.extra_body or dialect.as_written):
        yours = "the file's requests" if dialect.as_written else "the extra body"
        raise EngineError(
            f"{url} refused a request for {dialect.model} ({cause}): {said} Sizeup drops none of "
            f"your fields, so change {yours} or the server's settings."
        )
    raise EngineError(
        f"{url} refused a request for {dialect.model} ({cause}): {said} Check the model's name, "
        "and that the address is the base URL of an OpenAI-compatible server."
    )
