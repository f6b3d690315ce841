import pytest

from bench.core.errors import InputError
from bench.web import sessions
from bench.web.access import COOKIE, Exposure, is_operator, is_our_host, operator_token

LOCAL = Exposure("127.0.0.1", None, "token")
PUBLIC = Exposure("127.0.0.1", "https://sizeup.example", "token")
OPEN = Exposure("0.0.0.0", None, "token")
DIRECT = {"Host": "localhost:8501", "Origin": "http://localhost:8501"}


def test_local_use_needs_no_sign_in():
    assert is_operator(DIRECT, {}, None, LOCAL)


@pytest.mark.parametrize(
    ("headers", "client", "exposure"),
    [
        (DIRECT, None, PUBLIC),
        (DIRECT, None, OPEN),
        (DIRECT, "192.0.2.7", LOCAL),
        (DIRECT | {"X-Forwarded-For": "127.0.0.1"}, None, LOCAL),
        (DIRECT | {"Forwarded": "for=x"}, None, LOCAL),
        (DIRECT | {"X-Real-Ip": "127.0.0.1"}, None, LOCAL),
        (DIRECT | {"Origin": "http://localhost:8080"}, None, LOCAL),
        ({"Host": "localhost:8501"}, None, LOCAL),
        ({"Host": "sizeup.example", "Origin": "https://sizeup.example"}, None, LOCAL),
    ],
)
def test_anyone_else_is_a_viewer_until_signed_in(headers, client, exposure):
    assert not is_operator(headers, {}, client, exposure)
    assert not is_operator(headers, {COOKIE: "token"}, client, exposure)
    assert is_operator(headers, {COOKIE: sessions.start(exposure.token)}, client, exposure)


@pytest.mark.parametrize(
    ("host", "welcome_at"),
    [
        ("localhost:8501", [LOCAL, PUBLIC, OPEN]),
        ("[::1]:8501", [LOCAL, PUBLIC, OPEN]),
        ("SIZEUP.example", [PUBLIC]),
        ("192.0.2.7:8501", [OPEN]),
        ("evil.example", []),
        ("localhost.evil.example", []),
        ("evil.example@localhost", []),
        ("", []),
    ],
)
def test_only_our_own_host_names_are_answered(host, welcome_at):
    assert [
        exposure for exposure in (LOCAL, PUBLIC, OPEN) if is_our_host(host, exposure)
    ] == welcome_at


def test_a_token_is_random_unless_set_and_never_short(monkeypatch):
    assert operator_token() != operator_token()
    monkeypatch.setenv("SIZEUP_OPERATOR_TOKEN", "1234")
    with pytest.raises(InputError, match="16 characters"):
        operator_token()
