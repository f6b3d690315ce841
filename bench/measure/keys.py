"""Decides which API key and headers each endpoint of a job is sent. They are never stored."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event

from msgspec import structs

from bench.core.candidate import CandidateSpec
from bench.core.endpoint_access import EndpointAccess, Header
from bench.core.errors import InputError, SizeupError
from bench.core.job_order import JobOrder
from bench.core.workload import Message
from bench.measure.address import (
    Credentials,
    address_with,
    check_ca_file,
    is_typed_as_http,
    parse_address,
)
from bench.measure.request_format import ModelRequest, RequestFormat

Keys = Mapping[int, Credentials]
"""Each endpoint's credentials, by its candidate's index in the order."""
JUDGE = -1
"""The index that stands for the judge in `Keys`."""
SHARED_VARIABLE = "SIZEUP_API_KEY"
NEEDED_BY_ENGINE = {"HF_TOKEN"}
"""Variables that stay visible though they hold a key. vLLM needs HF_TOKEN for gated models."""
NOT_SHARED_UNENCRYPTED = (
    "{} is not sent SIZEUP_API_KEY, which would cross the network unencrypted. If it needs a key, "
    "use https://, or write http:// and name its key, as in "
    "`sizeup measure MODEL --endpoint URL --api-key-env NAME`."
)
ABOUT_A_KEY = re.compile(r"api[ _-]?key|authori[sz]ation|authenticat", re.I)


def own_keys(order: JobOrder, entered_keys: Mapping[str, str] | None = None) -> Keys:
    """Reads each endpoint's own key and header values, and refuses any that cannot be sent safely.

    A key is the one that the user entered for that endpoint on a page, or else the value of the
    environment variable that the endpoint names.
    """
    specs = dict(enumerate(order.candidates))
    judge = order.task.scoring.judge if order.task else None
    if judge:
        # Unlike a candidate's, the judge's endpoint is stored as it was typed.
        access = structs.replace(judge.access, typed_http=is_typed_as_http(judge.endpoint))
        specs[JUDGE] = CandidateSpec(
            model=judge.model, endpoint=judge.endpoint, api_key_env=judge.api_key_env, access=access
        )
    keys = {}
    for index, spec in specs.items():
        if spec.endpoint is None:
            continue
        key = (entered_keys or {}).get(spec.endpoint, "").strip() or _named_key(spec)
        credentials = credentials_for(spec.endpoint, spec.access, key)
        # Any entry gives the job a worker of its own, which also inherits our HTTPS_PROXY.
        if address_with(spec.endpoint, credentials).proxy or credentials != Credentials():
            keys[index] = credentials
    return keys


def credentials_for(endpoint: str, access: EndpointAccess, key: str | None) -> Credentials:
    """Reads an endpoint's header values, and refuses credentials that cannot be sent safely."""
    headers = tuple((header.name, _header_value(header)) for header in access.headers)
    credentials = Credentials(api_key=key, headers=headers, ca_file=access.ca_file)
    _check(endpoint, access, credentials)
    return credentials


def _named_key(spec: CandidateSpec) -> str | None:
    if not spec.api_key_env:
        return None
    if key := os.environ.get(spec.api_key_env, "").strip():
        return key
    raise InputError(
        f"The variable {spec.api_key_env}, which holds the key for {spec.endpoint}, "
        f"is not set. Export it, name another variable, or type the key in the app."
    )


def _header_value(header: Header) -> str:
    value = os.environ.get(header.variable, "").strip()
    if not value:
        # The variable's name is not repeated, as it may be the value itself, given by mistake.
        raise InputError(
            f"The variable for the header {header.name} is not set. Export it. Give a "
            "variable's name, and never the value itself."
        )
    if not (value.isascii() and value.isprintable()):
        raise InputError(
            f"The variable {header.variable} for the header {header.name} holds a line break, "
            "a control character or a non-ASCII character, which a header cannot carry."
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
            f"{endpoint} has both an API key and an Authorization header, and the key is sent "
            "in that same header. Give only one of them."
        )
    if credentials.ca_file:
        check_ca_file(credentials.ca_file)


def _sets_authorization(credentials: Credentials) -> bool:
    return any(name.lower() == "authorization" for name, _ in credentials.headers)


def checked_keys(
    order: JobOrder, indexes: Iterable[int], own: Keys, shared: str | None, cancel: Event
) -> tuple[Keys, list[str]]:
    """Returns the keys to measure `indexes` with, and notes on which were sent the `shared` key.

    Raises `InputError` if an endpoint refuses its key, or wants one and has none.
    """
    addresses = {
        index: parse_address(spec.endpoint)
        for index, spec in enumerate(order.candidates)
        if spec.endpoint
    }
    has_several_servers = order.beside_other_origins or several_origins(order.candidates)
    of_candidates = {index: credentials for index, credentials in own.items() if index != JUDGE}
    origins_with_own_key = {
        addresses[index].origin
        for index, credentials in of_candidates.items()
        if credentials.api_key or _sets_authorization(credentials)
    }
    shared = (shared or "").strip()
    if any(
        shared in (credentials.api_key, *dict(credentials.headers).values())
        for credentials in of_candidates.values()
    ):
        shared = ""  # it is one endpoint's own key, so the others must not get it
    keys, notes = dict(own), []
    for index in indexes:
        if index not in addresses:
            continue
        spec, address = order.candidates[index], addresses[index]
        credentials = own.get(index) or Credentials()
        may_share = bool(shared) and address.origin not in origins_with_own_key
        if may_share and address.is_unencrypted:
            may_share = False
            notes.append(NOT_SHARED_UNENCRYPTED.format(spec.endpoint))
        # With several servers, the shared key may belong to only one, so send it only if needed.
        if may_share and has_several_servers and not _refusal(order, spec, credentials, cancel):
            notes.append(
                f"{spec.endpoint} did not ask for a key, so it is not sent {SHARED_VARIABLE}."
            )
            continue
        if may_share:
            keys[index] = credentials = structs.replace(credentials, api_key=shared)
        if may_share and has_several_servers:
            notes.append(
                f"{spec.endpoint} refused to answer without a key, so it is sent {SHARED_VARIABLE}."
            )
        # A lone candidate with no key is not asked: its warm-up would fail just as early.
        has_secrets = credentials.api_key or credentials.headers
        worth_asking = order.benchmarks and (has_secrets or len(order.candidates) > 1)
        if worth_asking and (cause := _refusal(order, spec, credentials, cancel)):
            raise InputError(_refused(spec, cause, credentials, is_shared=may_share))
    return keys, list(dict.fromkeys(notes))


def several_origins(specs: Iterable[CandidateSpec]) -> bool:
    """Returns whether the candidates' endpoints are on more than one server."""
    return len({parse_address(spec.endpoint).origin for spec in specs if spec.endpoint}) > 1


def _refusal(
    order: JobOrder, spec: CandidateSpec, credentials: Credentials, cancel: Event
) -> str | None:
    """Returns the cause if the endpoint refuses these credentials, or else None.

    It asks for one token, since the list of models is often open to all.

    Any other fault is left to the measurement, which explains it.
    """
    # Slow to import, and every command that looks at the job queue imports this module.
    from bench.measure.load import send_one
    from bench.measure.preflight import prepare

    name = spec.model
    with suppress(SizeupError):
        name = prepare(spec, order.workload, None, credentials).served_name
    address = address_with(spec.endpoint or "", credentials)
    request_format = RequestFormat(address, name, ignore_eos=False, stream_options=False)
    elsewhere = replace(request_format, address=address.with_other_version())
    for attempt in (request_format, replace(request_format, chat=False), elsewhere):
        load = send_one(
            attempt, ModelRequest((Message("user", "Hello"),), 1), cancel, order.timeout_s
        )
        cause, detail = next(iter(load.first_errors.items()), ("", ""))
        if cause not in ("http 404", "http 405"):
            break
    about_key = cause == "http 400" and ABOUT_A_KEY.search(detail)  # as Gemini answers
    return cause if cause in ("http 401", "http 403") or about_key else None


def _refused(spec: CandidateSpec, cause: str, credentials: Credentials, is_shared: bool) -> str:
    """Words the error for an endpoint that refused its credentials."""
    how = "in its API key field, or as in `sizeup measure MODEL --endpoint URL --api-key-env NAME`"
    if is_shared:
        what, advice = SHARED_VARIABLE, f"Check the API key, or give this endpoint its own {how}"
    elif credentials.api_key:
        what, advice = "its API key", f"Check the API key that is given {how}"
    else:
        what, advice = "access", f"Give an API key {how}"
    if credentials.headers:
        advice += ", or check the values of its headers"
    return f"{spec.endpoint} refused {what} ({cause}), so nothing was measured. {advice}."


@contextmanager
def without_variables(variables: Iterable[str]) -> Iterator[None]:
    """Removes the variables from the environment for a while, so that no engine inherits them."""
    names = (set(variables) - NEEDED_BY_ENGINE) & os.environ.keys()
    taken = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(taken)
