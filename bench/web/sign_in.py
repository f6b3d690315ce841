"""Serves the operator's sign-in and sign-out routes.

The token is posted by a plain HTML form, which keeps it out of addresses and logs.
"""

import asyncio
import re
from collections.abc import Callable
from time import monotonic
from urllib.parse import parse_qs, parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from bench.core.errors import StoreError
from bench.web import sessions
from bench.web.access import COOKIE, Exposure, is_signed_in, same_secret

WRONG_TOKEN_DELAY_S = 1.0
LONGEST_WAIT_S = 10.0
MAX_FORM_BYTES = 4096
_PAGE_NAME = re.compile(r"(?!sign-(in|out)$)([a-z][a-z0-9_-]*)?")
_FORM = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sign in to Sizeup</title>
<body style="font: 1rem/1.5 system-ui; max-width: 26rem; margin: 15vh auto; padding: 1rem">
<h1>Sign in to Sizeup</h1>
<form method="post">
<label for="token">Operator token, printed when the app started</label>
<input id="token" name="token" type="password" autofocus style="width: 100%; font: inherit">
<p role="alert">{message}</p>
<button style="font: inherit">Sign in</button>
</form>"""


def sign_in_address(page: str, query: list[tuple[str, str]]) -> str:
    """Returns the relative address of the sign-in form, which leads back to this page and query."""
    destination = _address(page, query)
    return f"sign-in?{urlencode({'next': destination})}" if destination else "sign-in"


def return_address(destination: str) -> str:
    """Returns the relative address to redirect to after signing in.

    It is rebuilt from a page's name and its parameters, so that it cannot lead to another site.
    """
    page, _, query = destination.partition("?")
    if not _PAGE_NAME.fullmatch(page):
        return "./"
    return "./" + _address(page, parse_qsl(query, keep_blank_values=True))


def _address(page: str, query: list[tuple[str, str]]) -> str:
    return f"{page}?{urlencode(query)}" if query else page


def sign_in_route(exposure: Callable[[], Exposure]) -> Route:
    """Returns the route that shows the form and checks the token.

    Each wrong token delays all later attempts, which limits how fast anyone can guess.
    """
    next_attempt_at = 0.0

    async def sign_in(request: Request) -> Response:
        nonlocal next_attempt_at
        if request.method != "POST":
            return HTMLResponse(_FORM.format(message=""))
        token = await _posted_token(request)
        # Guesses share one queue: behind a proxy, addresses cannot tell visitors apart.
        wait_s = max(0.0, next_attempt_at - monotonic())
        if wait_s > LONGEST_WAIT_S:
            return HTMLResponse(_FORM.format(message="Too many wrong tokens. Wait a moment."), 429)
        if not same_secret(token, exposure().token):
            next_attempt_at = monotonic() + wait_s + WRONG_TOKEN_DELAY_S
            await asyncio.sleep(wait_s + WRONG_TOKEN_DELAY_S)
            return HTMLResponse(_FORM.format(message="That is not the token."), 401)
        await asyncio.sleep(wait_s)
        response = RedirectResponse(return_address(request.query_params.get("next", "")), 303)
        # A browser keeps the cookie that it has, so that one sign-out reaches all its tabs.
        if not is_signed_in(request.cookies, exposure()):
            try:
                cookie = sessions.start(exposure().token)
            except StoreError as error:
                return PlainTextResponse(f"You could not be signed in. {error}", 503)
            secure = request.headers.get("origin", "").startswith("https://")
            response.set_cookie(COOKIE, cookie, httponly=True, samesite="strict", secure=secure)
        return response

    return Route("/sign-in", sign_in, methods=["GET", "POST"])


def sign_out_route(exposure: Callable[[], Exposure]) -> Route:
    """Returns the route that ends the browser's session and deletes its cookie."""

    async def sign_out(request: Request) -> Response:
        response = RedirectResponse("./", 303, {"Cache-Control": "no-store"})
        # Another site's link comes without the cookie, and so signs nobody out.
        if is_signed_in(request.cookies, exposure()):
            try:
                sessions.end(exposure().token, request.cookies[COOKIE])
            except StoreError as error:
                return PlainTextResponse(f"You are still signed in. {error}", 503)
            response.delete_cookie(COOKIE, httponly=True, samesite="strict")
        return response

    return Route("/sign-out", sign_out)


async def _posted_token(request: Request) -> str:
    """Reads the token from the posted form. An oversized form gives an empty token."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            return ""
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
