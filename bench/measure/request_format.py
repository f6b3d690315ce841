"""Encodes requests in the form that one server accepts."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from bench.core.request_body import checked_extra, merged
from bench.core.sessions import SESSION_HEADER
from bench.core.workload import Message
from bench.measure.address import CHAT_ROUTE, Address


class SessionId(NamedTuple):
    """Identifies a session. Its random `mark` keeps it apart from those of other steps and runs."""

    mark: str
    number: int

    def __str__(self) -> str:
        return f"{self.mark}-{self.number}"


class PlannedPrompt(NamedTuple):
    """The planned lengths of a prompt that may start like an earlier one."""

    tokens: int
    repeated_tokens: int
    new_tokens: int
    """The tokens that are in neither the earlier prompt nor the shared prefix."""


class ModelRequest(NamedTuple):
    """What to ask of a model, before it is encoded for a server."""

    messages: tuple[Message, ...]
    output_tokens: int
    """The limit on the answer's length. It is zero for a user's own request that sets none."""
    written: dict[str, Any] | None = None
    """The user's own request body, which is sent in place of the messages and the limit."""
    salt: str | None = None
    """Keeps prefix caches apart: only requests with the same salt share one."""
    session: SessionId | None = None
    planned: PlannedPrompt | None = None


@dataclass(frozen=True)
class RequestFormat:
    """The route and options that a server's requests use. Warm-up finds which it accepts."""

    address: Address
    model: str
    chat: bool = True
    ignore_eos: bool = True
    stream_options: bool = True
    length_key: str = "max_tokens"
    stream: bool = True
    running_usage: bool = False
    """Whether to ask for the count of tokens in every chunk, which vLLM and SGLang can give."""
    reuses_connections: bool = True
    holds_back: bool = False
    """Whether the server makes the whole answer first, and only then plays it as a stream."""
    salts: bool = False
    """Whether to send a request's salt, as vLLM's `cache_salt`."""
    as_written: bool = False
    extra_body: str = ""
    thinking: dict[str, Any] = field(default_factory=dict, hash=False)
    """The request fields that turn thinking on or off."""

    @cached_property
    def _extra(self) -> dict[str, Any]:
        """The parsed extra body. It is checked again, as it can come from someone's bundle."""
        return dict(json.loads(checked_extra(self.extra_body) or "{}"))

    @cached_property
    def _heads(self) -> dict[bool, bytes]:
        """The HTTP head up to the content's length, by whether the request is a chat."""
        return {True: self._head(CHAT_ROUTE), False: self._head("/completions")}

    def _head(self, route: str) -> bytes:
        path = self.address.route(route)
        headers = self.address.headers() | {"Content-Type": "application/json"}
        lines = [f"POST {self.address.prefix}{path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "Content-Length: "]).encode()

    def encode(self, request: ModelRequest) -> bytes:
        """Returns the whole HTTP request."""
        body: dict[str, Any] = {"model": self.model, "stream": self.stream}
        body |= request.written or self._generated(request)
        body |= self._extra
        if self.thinking and "messages" in body:  # only a chat template has the switch
            body = merged(body, self.thinking)
        if self.salts and request.salt:
            body["cache_salt"] = request.salt
        if self.stream and self.stream_options:
            body["stream_options"] = {"include_usage": True}
            if self.running_usage:
                body["stream_options"]["continuous_usage_stats"] = True
        encoded = msgspec.json.encode(body)
        session = f"\r\n{SESSION_HEADER}: {request.session}".encode() if request.session else b""
        head = self._heads["messages" in body]
        return b"%b%d%b\r\n\r\n%b" % (head, len(encoded), session, encoded)

    def _generated(self, request: ModelRequest) -> dict[str, Any]:
        body: dict[str, Any] = {self.length_key: request.output_tokens}
        if self.chat:
            body["messages"] = request.messages
        else:
            body["prompt"] = "\n\n".join(message.content for message in request.messages)
        if self.ignore_eos:
            body["ignore_eos"] = True
        return body
