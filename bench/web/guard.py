"""Refuses requests from foreign hosts and origins, and adds security headers to responses."""

from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bench.web.access import Exposure, host_of, is_our_host

FOREIGN_HOST = (
    "Sizeup does not answer to this host name. If it is yours, start the app with "
    "`sizeup serve --public-url URL`, or add the name to SIZEUP_ALLOWED_HOSTS."
)
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # a link's id is its only secret
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """ASGI middleware that checks the Host and Origin headers of every request and WebSocket."""

    def __init__(self, app: ASGIApp, exposure: Callable[[], Exposure]) -> None:
        self.app, self.exposure = app, exposure

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if not self._is_allowed(Headers(scope=scope)):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008})
            return await PlainTextResponse(FOREIGN_HOST, 403)(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        await self.app(scope, receive, send_with_headers)

    def _is_allowed(self, headers: Headers) -> bool:
        exposure, host, origin = self.exposure(), headers.get("host", ""), headers.get("origin")
        if not is_our_host(host, exposure):
            return False
        # Another site's page could otherwise open a session with the operator's cookie.
        public_host = exposure.public_url and host_of(exposure.public_url)
        return origin is None or host_of(origin) in (host_of(host), public_host)
