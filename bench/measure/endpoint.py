"""Makes first contact with a server: finds the model it serves, and the requests it accepts."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

from bench.core.errors import EngineError
from bench.core.prices import Prices
from bench.core.request_body import TEMPLATE_FIELDS
from bench.core.thinking import SWITCH
from bench.formats import list_prices
from bench.measure.address import HEADER_ADVICE, KEY_PLACES, Address
from bench.measure.load import Load, send_one
from bench.measure.request_format import ModelRequest, RequestFormat

OWN_FIELD_ADVICE = (
    "Leave thinking unset, and set it in the extra body by the server's own field, such as "
    '{"reasoning_effort": "none"}.'
)
TOO_LONG = re.compile(
    r"max_model_len|context[ _](length|size|window)"
    r"|maximum (context|model length)|prompt is too long",
    re.I,
)
_NO_STREAMING = re.compile(r"\bstream(ing)?\b", re.I)
CLOSES_WITHIN_S = 0.25
"""How long to watch for a server closing a connection that it said it would keep."""


@dataclass(frozen=True)
class EndpointModel:
    """What a server reports about a model. A field is None where it does not say."""

    name: str
    checkpoint: str | None = None
    context_tokens: int | None = None
    engine: str | None = None
    engine_version: str | None = None
    token_prices: Prices = field(default_factory=dict)


def describe_served_model(address: Address, names: list[str]) -> EndpointModel:
    """Finds the first of `names` among the server's models. A gateway need not list any."""
    try:
        status, body = address.get(address.route("/models"))
    except OSError as error:
        raise EngineError(address.unreachable(error)) from error
    reply = _parsed(body) if status == 200 else None
    if isinstance(reply, list):  # Together's form, which need not list every model it serves
        card = _by_name(reply).get(names[0], {})
        return EndpointModel(names[0], token_prices=list_prices.in_model_list(card))
    cards = reply.get("data") if isinstance(reply, dict) else None
    # Azure lists the models that could be deployed, and is asked by a deployment's name.
    if not isinstance(cards, list) or not cards or address.is_azure:
        return EndpointModel(names[0])
    listed = _by_name(cards)
    matches = (
        name for name in names if name in listed or list_prices.without_routing(name) in listed
    )
    name = next(matches, None)
    if name is None:
        offered = address.redact(", ".join(list(listed)[:10]))
        raise EngineError(f"{address.url} does not serve {names[0]}. Ask for one of: {offered}.")
    card = listed.get(name) or listed[list_prices.without_routing(name)]
    context, root = card.get("max_model_len"), card.get("root")
    is_vllm = card.get("owned_by") == "vllm"
    return EndpointModel(
        name,
        root if isinstance(root, str) else None,
        context if isinstance(context, int) else None,
        "vllm" if is_vllm else None,
        _version(address) if is_vllm else None,
        list_prices.in_model_list(card),
    )


def _by_name(cards: list[Any]) -> dict[str, dict[str, Any]]:
    listed = {str(card.get("id")): card for card in cards if isinstance(card, dict)}
    # Gemini lists each name with a prefix that requests leave out.
    return listed | {id_.removeprefix("models/"): card for id_, card in listed.items()}


def _version(address: Address) -> str | None:
    try:
        version = _json_object(address.get("/version")[1]).get("version")
    except OSError:
        return None
    return version if isinstance(version, str) else None


def _parsed(body: bytes | str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _json_object(body: bytes | str) -> dict[str, Any]:
    parsed = _parsed(body)
    return parsed if isinstance(parsed, dict) else {}


def server_message(detail: str) -> str:
    """Returns the readable message in an error reply."""
    reply = _json_object(detail)
    error = reply.get("error", reply)
    message = (error.get("message") or error.get("detail")) if isinstance(error, dict) else error
    return " ".join(str(message or detail).split())[:300]


def negotiate(
    request_format: RequestFormat,
    request: Callable[[], ModelRequest],
    cancel: Event,
    timeout_s: float,
) -> tuple[RequestFormat, Load]:
    """Sends one request, and drops each option that the server refuses until it is accepted.

    Faults that may pass, such as 429 or a broken stream, are left for the steps to count.
    """
    typed_version = request_format.address.version
    while True:
        linger_s = CLOSES_WITHIN_S if request_format.reuses_connections else 0
        load = send_one(request_format, request(), cancel, timeout_s, linger_s=linger_s)
        cause, detail = next(iter(load.first_errors.items()), ("", ""))
        if not re.fullmatch(r"http (3\d\d|40[0-5]|413|422)|no connection", cause):
            reuses = request_format.reuses_connections and not load.closed_unannounced
            return replace(request_format, reuses_connections=reuses), load
        no_route = (
            cause == "http 404" and not request_format.chat and request_format.model not in detail
        )
        if no_route and request_format.address.version == typed_version:
            request_format = replace(
                request_format, address=request_format.address.with_other_version(), chat=True
            )
        else:
            request_format = _without_refused_option(request_format, cause, detail, typed_version)


def _without_refused_option(
    request_format: RequestFormat, cause: str, detail: str, typed_version: str
) -> RequestFormat:
    """Returns the format without the option that the server seems to have refused.

    Raises EngineError if dropping an option cannot help.
    """
    url = replace(request_format.address, version=typed_version).url
    model, message = request_format.model, server_message(detail)
    if cause in ("http 401", "http 403"):
        advice = "Check the API key" if request_format.address.api_key else "Give an API key"
        raise EngineError(
            f"{url} refused access ({cause}). {advice} ({KEY_PLACES}). {HEADER_ADVICE}"
        )
    if TOO_LONG.search(detail):
        raise EngineError(
            f"The requests are longer than the model's context. The server said: {message} "
            "Shorten the prompts or answers, or serve the model with a longer context."
        )
    if cause in ("http 400", "http 422"):
        if request_format.thinking and (TEMPLATE_FIELDS in detail or SWITCH in detail):
            raise EngineError(
                f"{url} refuses the switch for thinking ({cause}): {message} {OWN_FIELD_ADVICE}"
            )
        if request_format.running_usage:
            return replace(request_format, running_usage=False)
        if request_format.salts and "cache_salt" in message:
            return replace(request_format, salts=False)
        if request_format.length_key == "max_tokens" and "max_completion_tokens" in detail:
            return replace(request_format, length_key="max_completion_tokens")
        if request_format.stream_options and "stream_options" in detail:
            return replace(request_format, stream_options=False)
        if request_format.stream and _NO_STREAMING.search(message):
            return replace(request_format, stream=False)
        if request_format.chat and "chat template" in detail.lower():
            return replace(request_format, chat=False)
        if request_format.ignore_eos:
            return replace(request_format, ignore_eos=False)
        if request_format.salts:
            return replace(request_format, salts=False)
    if (
        request_format.chat
        and cause in ("http 404", "http 405")
        and request_format.model not in detail
    ):
        return replace(request_format, chat=False)
    if cause in ("http 400", "http 422") and (
        request_format.extra_body or request_format.as_written
    ):
        advice = "change the extra body or the server's settings"
        if request_format.as_written:
            advice = (
                "change the file's requests or the server's settings, or choose to rewrite them"
            )
        raise EngineError(
            f"{url} refused a request for {model} ({cause}): {message} Sizeup drops none of "
            f"your fields, so {advice}."
        )
    raise EngineError(
        f"{url} refused a request for {model} ({cause}): {message} Check the model's name, "
        "and that the address is the base URL of an OpenAI-compatible server."
    )
