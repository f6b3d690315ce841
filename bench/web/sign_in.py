"""The operator's sign-in and sign-out. A plain form keeps the token out of addresses and logs."""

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
_PAGE = re.compile(r"(?!sign-(in|out)$)([a-z][a-z0-9_-]*)?")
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
    """Relative to a page, which signing in then returns to."""
    asked = _address(page, query)
    return f"sign-in?{urlencode({'next': asked})}" if asked else "sign-in"


def way_back(asked: str) -> str:
    """Built afresh from a page's name and its parameters, so that it leads nowhere else."""
    page, _, query = asked.partition("?")
    if not _PAGE.fullmatch(page):
        return "./"
    return "./" + _address(page, parse_qsl(query, keep_blank_values=True))


def _address(page: str, query: list[tuple[str, str]]) -> str:
    return f"{page}?{urlencode(query)}" if query else page


def sign_in_route(exposure: Callable[[], Exposure]) -> Route:
    free_at = 0.0

    async def sign_in(request: Request) -> Response:
        nonlocal free_at
        if request.method != "POST":
            return HTMLResponse(_FORM.format(message=""))
        token = await _token(request)
        # Guesses share one queue: behind a proxy, addresses cannot tell visitors apart.
        wait_s = max(0.0, free_at - monotonic())
        if wait_s > LONGEST_WAIT_S:
            return HTMLResponse(_FORM.format(message="Too many wrong tokens. Wait a moment."), 429)
        if not same_secret(token, exposure().token):
            free_at = monotonic() + wait_s + WRONG_TOKEN_DELAY_S
            await asyncio.sleep(wait_s + WRONG_TOKEN_DELAY_S)
            return HTMLResponse(_FORM.format(message="That is not the token."), 401)
        await asyncio.sleep(wait_s)
        response = RedirectResponse(way_back(request.query_params.get("next", "")), 303)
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


async def _token(request: Request) -> str:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            return ""
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
