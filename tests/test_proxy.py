"""https endpoints are reached through the proxy that HTTPS_PROXY names."""

# ruff: noqa: F401, F811 (pytest finds imported fixtures by name)

import base64
from threading import Event

import pytest

from bench.measure.address import Credentials, address_with
from bench.measure.load import send_one
from bench.measure.request_format import ModelRequest, RequestFormat
from tests.chat_server import says, streams
from tests.company_network import HOST, Proxy, private_authority
from tests.endpoint_fixtures import TASK, blocked, serve, tickets

pytestmark = pytest.mark.usefixtures("blocked")
LOGIN = base64.b64encode(b"me:s3cret/pass").decode()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return private_authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def proxy(monkeypatch, tmp_path):
    started = Proxy(f"Basic {LOGIN}")
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:s3cret%2Fpass@{started.authority}")
    yield started
    started.stop()
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cret" not in kept
    assert LOGIN.encode() not in kept


def behind_the_proxy(server):
    return f"https://{HOST}:{server.server_port}"


def test_an_api_and_its_judge_are_asked_through_it(
    cli, serve, proxy, authority, monkeypatch, blocked
):
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-key")
    ca_file, tls = authority
    server, judge = serve(tls=tls), serve(lambda body: says("Verdict: correct"), tls=tls)
    judged = ("--scorer", "judge", "--judge", "j", "--judge-endpoint", behind_the_proxy(judge))
    given = ("--endpoint", behind_the_proxy(server), "--ca-file", ca_file)
    result = cli("evaluate", "m", *given, *judged, *TASK)
    assert (result.json["evaluations"][0]["correct"], blocked) == (20, [])
    assert (server.keys, judge.keys) == ({"Bearer s3cret-key"}, {None})
    assert "s3cret-key" not in "".join(proxy.requests)
    assert {x["Proxy-Authorization"] for x in server.headers_seen + judge.headers_seen} == {None}


def test_a_benchmark_streams_through_it_and_reuses_its_tunnels(cli, serve, proxy, authority):
    ca_file, tls = authority
    server = serve(lambda body: streams("a", "b", "c"), tls=tls)
    given = ("--endpoint", behind_the_proxy(server), "--ca-file", ca_file, "--workload", "short")
    (run,) = cli("measure", "m", *given, "--concurrency", 4, "--requests", 60, "--json").json
    assert (run["steps"][0]["failed"], run["steps"][0]["output_tokens"]) == (0, 3)
    assert len(proxy.requests) < 20


def test_each_failure_names_its_cause_and_no_password(cli, serve, proxy, authority, monkeypatch):
    url = behind_the_proxy(serve(tls=authority[1]))

    def error(endpoint=url):
        result = cli("evaluate", "m", "--endpoint", endpoint, *TASK)
        assert (result.status, "s3cret" in result.err, LOGIN in result.err) == (2, False, False)
        return result.err

    assert "certificate is not trusted" in error()
    assert "the proxy refused the connection (http 403)" in error("https://other.invalid")
    proxy.authorization = "another"
    assert f"proxy {proxy.authority}: the proxy wants a valid user name and password" in error()
    for unusable in ("socks5://me:s3cret@{}", "http://me:s3cret/pass@{}", "http://me:1#s3cret@{}"):
        monkeypatch.setenv("HTTPS_PROXY", unusable.format(proxy.authority))
        assert "HTTPS_PROXY must be an HTTP proxy" in error()


@pytest.mark.parametrize(("login", "said"), [("another", "http 407"), (None, "certificate")])
def test_a_tunnel_that_fails_under_load_is_a_failed_request(serve, proxy, authority, login, said):
    proxy.authorization = login
    address = address_with(behind_the_proxy(serve(tls=authority[1])), Credentials())
    load = send_one(RequestFormat(address, "m"), ModelRequest((), 1), Event(), 10)
    assert said in load.first_errors["no connection"]


def test_loopback_is_reached_directly(cli, serve, proxy, authority):
    ca_file, tls = authority
    result = cli("evaluate", "m", "--endpoint", serve(tls=tls).url, "--ca-file", ca_file, *TASK)
    assert (result.status, proxy.requests) == (0, [])


@pytest.mark.parametrize("spelt", [str.upper, str.lower])
@pytest.mark.parametrize(
    ("url", "no_proxy", "is_proxied"),
    [
        (f"https://{HOST}", "", True),
        (f"http://{HOST}", "", False),
        (f"https://{HOST}", "other, .company.invalid", False),
        (f"https://{HOST}", "*.company.invalid", False),
        (f"https://{HOST}", "pany.invalid", True),
        (f"https://{HOST}", "localhost,*", False),
        (f"https://{HOST}:8443", f"{HOST}:8443", False),
        (f"https://{HOST}", f"{HOST}:8443", True),
        ("https://192.0.2.7", "192.0.2.0/24", False),
        ("https://192.0.2.7", "192.0.2.128/25", True),
        ("https://[2001:db8::1]", "[2001:db8::1]", False),
        *((f"https://{host}", "", False) for host in ("localhost", "127.1", "[::1]", "0.0.0.0")),
    ],
)
def test_which_hosts_are_proxied(monkeypatch, spelt, url, no_proxy, is_proxied):
    """Only addresses are built here, so nothing is sent."""
    monkeypatch.setenv(spelt("https_proxy"), "proxy.invalid:3128")
    monkeypatch.setenv(spelt("no_proxy"), no_proxy)
    assert bool(address_with(url, None).proxy) == is_proxied
