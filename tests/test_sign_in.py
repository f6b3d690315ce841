"""Signing in and out: the rules, and the real app over HTTP."""

import html
import http.client
import re
from contextlib import closing
from http.cookies import SimpleCookie
from urllib.parse import parse_qs, urlsplit

import pytest

from bench.core.paths import work_folder
from bench.web import sessions
from bench.web.access import COOKIE, Exposure, is_operator, is_signed_in
from bench.web.sign_in import return_address, sign_in_address
from benchmarks.app import App, Visitor

TOKEN = "a-token-of-16-letters"
LOCKED = "This page is for operators"


@pytest.mark.parametrize(
    ("page", "query", "back"),
    [
        ("", [], "./"),
        ("measure", [], "./measure"),
        ("", [("a", "x&y"), ("a", "")], "./?a=x%26y&a="),
        ("budget", [("sla", "ttft:p99<=1s")], "./budget?sla=ttft%3Ap99%3C%3D1s"),
    ],
)
def test_signing_in_returns_to_what_was_asked_for(page, query, back):
    (asked,) = parse_qs(urlsplit(sign_in_address(page, query)).query).get("next", [""])
    assert return_address(asked) == back


@pytest.mark.parametrize(
    "asked",
    [
        "https://other.invalid",
        "//other.invalid",
        "/\\other.invalid",
        "../up",
        "budget/../..",
        "javascript:x",
        "budget\n",
        "_stcore",
        "sign-out",
        "sign-out?a=1",
    ],
)
def test_what_is_not_a_page_leads_to_the_first_page(asked):
    assert return_address(asked) == "./"


def test_a_cookie_counts_only_under_its_own_token_and_until_it_signs_out(store):
    exposure = Exposure("0.0.0.0", None, TOKEN)
    one, two, foreign = sessions.start(TOKEN), sessions.start(TOKEN), sessions.start("another")
    sessions.end(TOKEN, one)
    recorded = [path.name for path in (work_folder(store) / "sessions").iterdir()]
    for cookie in (one, f"{two}.", foreign, *recorded, "..", "é.é", ""):
        assert not is_signed_in({COOKIE: cookie}, exposure)
    assert is_signed_in({COOKIE: two}, exposure)


def test_a_local_operator_is_not_signed_in():
    local = Exposure("127.0.0.1", None, TOKEN)
    headers = {"Host": "localhost:8501", "Origin": "http://localhost:8501"}
    assert (is_operator(headers, {}, None, local), is_signed_in({}, local)) == (True, False)


def ask(app, path, cookie="", body=None):
    """Where the app sends the browser, and the cookie that it sets."""
    with closing(http.client.HTTPConnection("127.0.0.1", app.port)) as connection:
        headers = {"Cookie": f"{COOKIE}={cookie}"} if cookie else {}
        connection.request("POST" if body else "GET", path, body, headers)
        reply = connection.getresponse()
    assert reply.status == 303
    given = SimpleCookie(reply.getheader("set-cookie", "")).get(COOKIE)
    return reply.getheader("location"), None if given is None else given.value


def test_signing_out_locks_that_browsers_open_tabs_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("SIZEUP_OPERATOR_TOKEN", TOKEN)
    app, form = App(tmp_path / "app.log"), f"token={TOKEN}"
    with app:
        app.start("--public-url", app.url)
        with Visitor(app.url, query="peak_rps=7") as viewer:
            address = html.unescape(re.search(r'href="(sign-in.*?)"', viewer.text)[1])
        back, mine = ask(app, f"/{address}", body=form)
        assert back == "./?peak_rps=7"
        back, theirs = ask(app, "/sign-in?next=//other.invalid", body=form)
        assert back == "./"
        assert ask(app, "/sign-in", mine, form) == ("./", None)
        assert ask(app, "/sign-out") == ("./", None)
        with (
            Visitor(app.url, "import", cookie=f"{COOKIE}={mine}") as my_tab,
            Visitor(app.url, "import", cookie=f"{COOKIE}={theirs}") as their_tab,
        ):
            assert LOCKED not in my_tab.text
            assert ask(app, "/sign-out", mine) == ("./", "")
            my_tab.rerun()
            their_tab.rerun()
            assert (LOCKED in my_tab.text, LOCKED in their_tab.text) == (True, False)
        assert ask(app, "/sign-in", mine, form)[1] not in (None, mine)


def test_a_restart_with_a_fixed_token_remembers_who_signed_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SIZEUP_OPERATOR_TOKEN", TOKEN)
    app = App(tmp_path / "app.log")
    with app.start("--public-url", app.url):
        left, stayed = (ask(app, "/sign-in", body=f"token={TOKEN}")[1] for _ in range(2))
        ask(app, "/sign-out", left)
    with app.start("--public-url", app.url):
        for cookie, is_locked in ((left, True), (stayed, False)):
            with Visitor(app.url, "import", cookie=f"{COOKIE}={cookie}") as tab:
                assert (LOCKED in tab.text) == is_locked
