"""Sends streaming HTTP requests over a pool of connections with no size limit.

A general client spends more CPU on each token's chunk than the timing can afford, so bytes go from
the socket through httptools straight to the stream reader, with no task in between.
"""

import asyncio
import errno
import math
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import perf_counter
from typing import cast

import httptools

from bench.measure.address import Address
from bench.measure.proxy import open_async_tunnel
from bench.measure.stream import StreamReader

MAX_IDLE_S = 4.0
"""How long an idle connection is reused. uvicorn closes one at 5 s, which no request may race."""
OUT_OF_SOCKETS = "client sockets"
_LOCAL_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)


class Exchange:
    """One request and its reply. `on_done` is called exactly once."""

    def __init__(
        self, message: bytes, reader: StreamReader, on_done: Callable[["Exchange"], None]
    ) -> None:
        self.message, self.reader, self.on_done = message, reader, on_done
        self.started_at = perf_counter()
        self.done_at: float | None = None
        self.connection: Connection | None = None


class Connection(asyncio.Protocol):
    """One HTTP/1.1 connection, with one exchange at a time. httptools calls the `on_` methods."""

    def __init__(self, pool: "Pool") -> None:
        self.pool = pool
        self.parser = httptools.HttpResponseParser(self)
        self.exchange: Exchange | None = None
        self.status = 0
        self.has_length = False
        self.refusal = b""
        self.now = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.pool.connections.add(self)

    def send(self, exchange: Exchange) -> None:
        self.exchange, exchange.connection = exchange, self
        self.status, self.has_length, self.refusal = 0, False, b""
        self.transport.write(exchange.message)
        exchange.message = b""

    def data_received(self, data: bytes) -> None:
        self.now = perf_counter()
        try:
            self.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._finish("malformed", b"the reply is not valid HTTP")
            self.transport.abort()
        if self.exchange is not None and self.exchange.reader.ended:
            self._finish()  # [DONE] or an error, ahead of the end of the body

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in (b"content-length", b"transfer-encoding"):
            self.has_length = True
        elif name == b"retry-after" and (wait_s := _retry_after_s(value)) is not None:
            self.pool.retry_at = self.now + wait_s

    def on_headers_complete(self) -> None:
        self.status = self.parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        if self.status != 200:
            self.refusal = (self.refusal + body)[:2000]
        elif self.exchange is not None:
            self.exchange.reader.feed(body, self.now)

    def on_message_complete(self) -> None:
        if self.status < 200:
            return
        exchange, self.exchange = self.exchange, None
        if exchange is not None and self.status != 200:
            exchange.reader.fail(f"http {self.status}", self.refusal)
        # Servers often drop a connection just after a failure, so that one is not used again.
        failed = exchange is not None and exchange.reader.error
        if self.pool.reuses and self.parser.should_keep_alive() and not failed:
            self.pool.idle.append(self)
        else:
            self.transport.close()
        if exchange is not None:
            self.pool.finish(exchange)

    def connection_lost(self, error: Exception | None) -> None:
        self.pool.connections.discard(self)
        if self.status > 200:
            self._finish(f"http {self.status}", self.refusal)
        elif self.status == 200 and not self.has_length and error is None:
            self._finish()  # a body with no length ends when the connection does
        else:
            self._finish("connection lost", b"the connection dropped before the reply ended")

    def _finish(self, cause: str = "", detail: bytes = b"") -> None:
        exchange, self.exchange = self.exchange, None
        if exchange is not None:
            if cause:
                exchange.reader.fail(cause, detail)
            if exchange.reader.error:
                self.transport.abort()
            self.pool.finish(exchange)


def _retry_after_s(value: bytes) -> float | None:
    """Returns the wait that a Retry-After header asks for. It holds seconds or a date."""
    text = value.decode(errors="replace")
    with suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else None
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text).timestamp() - time.time()
    return None


class Pool:
    """The connections to one server. It opens another whenever none is idle."""

    def __init__(self, address: Address, reuses: bool = True) -> None:
        self.address, self.reuses = address, reuses
        self.retry_at: float | None = None
        """When the latest Retry-After runs out, by `perf_counter`."""
        self.tls = address.tls_context() if address.tls else None
        self.connect_error: OSError | None = None
        """Why the latest connection that failed could not be made."""
        self.idle: list[Connection] = []
        self.connections: set[Connection] = set()
        self.active: set[Exchange] = set()
        self._connecting: set[asyncio.Task[None]] = set()

    def send(self, exchange: Exchange) -> None:
        self.active.add(exchange)
        while self.idle:
            connection = self.idle.pop()
            fresh = exchange.started_at - connection.now < MAX_IDLE_S
            if fresh and not connection.transport.is_closing():
                return connection.send(exchange)
            connection.transport.close()
        task = asyncio.get_running_loop().create_task(self._connect(exchange))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    async def _connect(self, exchange: Exchange) -> None:
        try:
            connection = await self._new_connection()
        except OSError as error:
            self.connect_error = error
            cause = OUT_OF_SOCKETS if error.errno in _LOCAL_LIMITS else "no connection"
            exchange.reader.fail(cause, str(error).encode())
            return self.finish(exchange)
        if exchange.done_at is not None or connection.transport.is_closing():
            connection.transport.close()
            exchange.reader.fail("connection lost", b"the server closed the new connection")
            return self.finish(exchange)
        connection.send(exchange)

    async def _new_connection(self) -> Connection:
        loop, address, connection = asyncio.get_running_loop(), self.address, Connection(self)
        if not (address.proxy and self.tls):
            await loop.create_connection(
                lambda: connection, address.host, address.port, ssl=self.tls
            )
            return connection
        # The tunnel's transport is handed over, so no chunk passes through any code for the proxy.
        tunnel = await open_async_tunnel(address.proxy, address.host_and_port)
        transport = await loop.start_tls(tunnel, connection, self.tls, server_hostname=address.host)
        if transport is None:
            raise ConnectionResetError("the server closed the new connection")
        connection.connection_made(transport)
        return connection

    def finish(self, exchange: Exchange) -> None:
        """Ends an exchange and calls its `on_done`, unless it has ended already."""
        if exchange.done_at is None:
            exchange.done_at = perf_counter()
            self.active.discard(exchange)
            exchange.reader.conclude(exchange.done_at)
            exchange.on_done(exchange)

    def closed_unannounced(self) -> bool:
        """Returns whether the server has closed a connection that it had said it would keep."""
        return any(connection.transport.is_closing() for connection in self.idle)

    def expire(self, timeout_s: float) -> None:
        """Fails each request that has gone too long without a token. Keep-alives do not count."""
        oldest = perf_counter() - timeout_s
        for exchange in list(self.active):
            reader = exchange.reader
            if (reader.last_token_at if reader.token_events else exchange.started_at) < oldest:
                reader.fail("timeout", b"no token for %g s" % timeout_s)
                if exchange.connection is not None:
                    exchange.connection.transport.abort()
                self.finish(exchange)

    def close(self) -> None:
        for task in self._connecting:
            task.cancel()
        for connection in list(self.connections):
            connection.exchange = None
            connection.transport.abort()
