"""Decides which key and headers each endpoint of an order is sent. They are never stored."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event

from msgspec import structs

from bench.access import EndpointAccess, Header
from bench.errors import InputError, SizeupError
from bench.measure.address import (
    Credentials,
    address_with,
    check_ca_file,
    is_typed_as_http,
    parse_address,
)
from bench.measure.dialect import Dialect, Request
from bench.measure.load import send_one
from bench.measure.preflight import prepare
from bench.order import Order, Side
from bench.workload import Message

Keys = Mapping[int, Credentials]
"""By the side's place in its order."""
JUDGE = -1
"""The place of the judge's key."""
SHARED_VARIABLE = "SIZEUP_API_KEY"
NEEDED_BY_ENGINE = {"HF_TOKEN"}
"""Also the key of a Hugging Face endpoint, but vLLM cannot download a gated model without it."""
NOT_SHARED_UNENCRYPTED = (
    "{} is not sent SIZEUP_API_KEY, which would cross the network unencrypted. If it needs a key, "
    "use https://, or write http:// and name the key with --api-key-env."
)
ABOUT_A_KEY = re.compile(r"api[ _-]?key|authori[sz]ation|authenticat", re.I)


def own_keys(order: Order, typed: Mapping[str, str] | None = None) -> Keys:
    """Reads each endpoint's own key and header values, and refuses any that cannot be sent safely.

    A key is the one `typed` for that endpoint, or else the value of the variable that it names.
    """
    sides = dict(enumerate(order.sides))
    if judge := order.task and order.task.scoring.judge:
        # Unlike a side's, the judge's endpoint is stored as it was typed.
        access = structs.replace(judge.access, typed_http=is_typed_as_http(judge.endpoint))
        sides[JUDGE] = Side(
            model=judge.model, endpoint=judge.endpoint, api_key_env=judge.api_key_env, access=access
        )
    found = {}
    for index, side in sides.items():
        if side.endpoint is None:
            continue
        flag = "--judge-api-key-env" if index == JUDGE else "--api-key-env"
        credentials = Credentials(
            api_key=(typed or {}).get(side.endpoint, "").strip() or _named_key(side, flag),
            headers=tuple((header.name, _header_value(header)) for header in side.access.headers),
            ca_file=side.access.ca_file,
        )
        _check(side.endpoint, side.access, credentials)
        # Any entry gives the job a worker of its own, which also inherits our HTTPS_PROXY.
        if address_with(side.endpoint, credentials).proxy or credentials != Credentials():
            found[index] = credentials
    return found


def _named_key(side: Side, flag: str) -> str | None:
    if not side.api_key_env:
        return None
    if key := os.environ.get(side.api_key_env, "").strip():
        return key
    raise InputError(
        f"The variable {side.api_key_env}, which holds the key for {side.endpoint}, "
        f"is not set. Export it, name another with {flag}, or type the key in the app."
    )


def _header_value(header: Header) -> str:
    value = os.environ.get(header.variable, "").strip()
    if not value:
        # The variable's name is not repeated, as it may be the value itself, given by mistake.
        raise InputError(
            f"The variable for --header {header.name} is not set. Export it. The option "
            "takes a variable's name, and never the value itself."
        )
    if not (value.isascii() and value.isprintable()):
        raise InputError(
            f"The variable {header.variable} for --header {header.name} holds a line break, a "
            "control character or a non-ASCII character, which a header cannot carry."
        )
    return value


def _check(endpoint: str, access: EndpointAccess, credentials: Credentials) -> None:
    address = parse_address(endpoint)
    has_secrets = credentials.api_key or credentials.headers
    if has_secrets and address.is_unencrypted and not access.typed_http:
        raise InputError(
            f"The key or headers for {address.authority} would cross the network unencrypted, so "
            f"nothing was sent. Give its endpoint as https://{address.authority}, or as "
            f"{address.origin} if you trust that network."
        )
    if credentials.api_key and _sets_authorization(credentials):
        raise InputError(
            f"{endpoint} has both an API key and --header Authorization, and the key is sent in "
            "that same header. Give only one of them."
        )
    if credentials.ca_file:
        check_ca_file(credentials.ca_file)


def _sets_authorization(credentials: Credentials) -> bool:
    return any(name.lower() == "authorization" for name, _ in credentials.headers)


def checked_keys(
    order: Order, sides: Iterable[int], own: Keys, shared: str | None, cancel: Event
) -> tuple[Keys, list[str]]:
    """The keys to measure `sides` with, and what to tell the user of where `shared` went.

    Raises `InputError` if an endpoint refuses its key, or wants one and has none.
    """
    addresses = {n: parse_address(x.endpoint) for n, x in enumerate(order.sides) if x.endpoint}
    several = order.beside_other_origins or several_origins(order.sides)
    of_sides = {n: credentials for n, credentials in own.items() if n != JUDGE}
    signed_in = {
        addresses[n].origin for n, x in of_sides.items() if x.api_key or _sets_authorization(x)
    }
    shared = (shared or "").strip()
    if any(shared in (x.api_key, *dict(x.headers).values()) for x in of_sides.values()):
        shared = ""  # it is one endpoint's, and so not for the others
    keys, notes = dict(own), []
    for index in (n for n in sides if n in addresses):
        side, address, credentials = order.sides[index], addresses[index], own.get(index)
        credentials = credentials or Credentials()
        may_share = shared and address.origin not in signed_in
        if may_share and address.is_unencrypted:
            may_share = False
            notes.append(NOT_SHARED_UNENCRYPTED.format(side.endpoint))
        if may_share and several and not _refusal(order, side, credentials, cancel):
            notes.append(
                f"{side.endpoint} did not ask for a key, so it is not sent {SHARED_VARIABLE}."
            )
            continue
        if may_share:
            keys[index] = credentials = structs.replace(credentials, api_key=shared)
        if may_share and several:
            notes.append(
                f"{side.endpoint} refused to answer without a key, so it is sent {SHARED_VARIABLE}."
            )
        # A lone side with no key is left to its warm-up, which nothing is measured before.
        has_secrets = credentials.api_key or credentials.headers
        worth_asking = order.benchmarks and (has_secrets or len(order.sides) > 1)
        if worth_asking and (cause := _refusal(order, side, credentials, cancel)):
            raise InputError(_refused(side, cause, credentials, is_shared=bool(may_share)))
    return keys, list(dict.fromkeys(notes))


def several_origins(sides: Iterable[Side]) -> bool:
    return len({parse_address(side.endpoint).origin for side in sides if side.endpoint}) > 1


def _refusal(order: Order, side: Side, credentials: Credentials, cancel: Event) -> str | None:
    """Asks for one token, since the list of models is often open to all.

    Any other fault is left to the measurement, which explains it.
    """
    name = side.model
    with suppress(SizeupError):
        name = prepare(side, order.workload, None, credentials).served_name
    address = address_with(side.endpoint or "", credentials)
    dialect = Dialect(address, name, ignore_eos=False, stream_options=False)
    elsewhere = replace(dialect, address=address.with_other_version())
    for attempt in (dialect, replace(dialect, chat=False), elsewhere):
        load = send_one(attempt, Request((Message("user", "Hello"),), 1), cancel, order.timeout_s)
        cause, detail = next(iter(load.first_errors.items()), ("", ""))
        if cause not in ("http 404", "http 405"):
            break
    about_key = cause == "http 400" and ABOUT_A_KEY.search(detail)  # as Gemini answers
    return cause if cause in ("http 401", "http 403") or about_key else None


def _refused(side: Side, cause: str, credentials: Credentials, is_shared: bool) -> str:
    how = "in its API key field or with --api-key-env"
    if is_shared:
        what, advice = SHARED_VARIABLE, f"Check the API key, or give this endpoint its own {how}"
    elif credentials.api_key:
        what, advice = "its API key", f"Check the API key that is given {how}"
    else:
        what, advice = "access", f"Give an API key {how}"
    if credentials.headers:
        advice += ", or check the values of --header"
    return f"{side.endpoint} refused {what} ({cause}), so nothing was measured. {advice}."


@contextmanager
def hidden(variables: Iterable[str]) -> Iterator[None]:
    """Takes them out of this process's environment, so that no engine inherits them."""
    names = (set(variables) - NEEDED_BY_ENGINE) & os.environ.keys()
    taken = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(taken)
