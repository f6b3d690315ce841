"""Fixtures for tests of how endpoints are reached."""

import asyncio
import socket
from pathlib import Path

import pytest
import uvloop

from tests.chat_server import ChatServer

STEP = ("--workload", "short", "--concurrency", 1, "--requests", 2, "--json")
TASK = ("--task", "t.csv", "--json")


@pytest.fixture(autouse=True)
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"ticket {n},{'odd' if n % 2 else 'even'}\n" for n in range(1, 21))
    Path("t.csv").write_text(f"text,label\n{rows}")
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve():
    started = []

    def start(*how, **options):
        started.append(ChatServer(*how, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def blocked(monkeypatch):
    """Refuses every look-up and connection beyond 127.0.0.1, and lists the hosts that were tried.

    It covers this process only, so a test that starts a worker must name nothing but loopback.
    """
    tried, look_up = [], socket.getaddrinfo

    def check(host):
        if host != "127.0.0.1":
            tried.append(host)
            raise ConnectionRefusedError("blocked by the test")

    def guarded_look_up(host, *arguments, **options):
        check(host)
        return look_up(host, *arguments, **options)

    class GuardedLoop(uvloop.Loop, asyncio.AbstractEventLoop):
        async def create_connection(self, factory, host, port, **options):
            check(host)
            return await super().create_connection(factory, host, port, **options)

    run = uvloop.run
    monkeypatch.setattr(socket, "getaddrinfo", guarded_look_up)
    monkeypatch.setattr(uvloop, "new_event_loop", GuardedLoop)
    monkeypatch.setattr(uvloop, "run", lambda main: run(main, loop_factory=GuardedLoop))
    return tried
