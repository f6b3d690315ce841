"""The generated script, run with real nginx in front of test servers."""

import json
import os
import shutil
import signal
import sys
from contextlib import contextmanager, suppress

import pytest

from bench.core.paths import ROOT
from benchmarks.harness import eventually, fetch
from tests.deployments import (
    CPU_RUN,
    free_ports,
    program,
    request,
    running,
    wait_until_served,
)

KEY = "Key-1.a_b~c+d/e="
CHAT = "/v1/chat/completions"
# This engine drops its requests when it is told to stop, as vLLM does those that have just arrived.
ENGINE = f"""#!{sys.executable}
import runpy, sys
sys.argv[1:] = ["--port", sys.argv[-1], "--ttft-ms", "1", "--tpot-ms", "20"]
runpy.run_path("{ROOT}/tests/ruler.py", run_name="__main__")
"""


def chat(tokens):
    return {"messages": [{"content": "Hello"}], "max_tokens": tokens, "ignore_eos": True}


@pytest.fixture
def deployed(cli, need, tmp_path):
    need(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "nginx")
    program(tmp_path / "vllm", ENGINE)

    @contextmanager
    def start(key=KEY):
        port = free_ports(3)
        script = cli("deploy", CPU_RUN, "--servers", 2, "--port", port).out
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
        with running(script, tmp_path / "log", VLLM_API_KEY=key, **variables) as process:
            if key == KEY:
                wait_until_served([port + 1, port + 2, port], key, process, tmp_path / "log")
            yield port, process

    return start


def test_only_the_api_is_passed_on_and_only_with_the_key(deployed):
    with deployed() as (port, _):
        for key in (None, "wrong", KEY.lower(), KEY + "x"):
            for path in (CHAT, "/v1/models", "/invocations", "/health", "/metrics", "/"):
                for method in ("GET", "POST", "OPTIONS"):
                    assert request(port, path, chat(1), key, method).status == 401
        for path in ("/health", "/truth", "/v1/../truth", "/v1/models/../../truth", "/v1/other"):
            reply = request(port, path, key=KEY)
            assert (reply.status, "not part of the API" in reply.read().decode()) == (404, True)
        long = chat(1) | {"messages": [{"content": "word " * 1_000_000}]}
        assert b"[DONE]" in request(port, CHAT, long, KEY).read()


def test_answers_stream_from_the_least_busy_server_and_finish_when_it_stops(deployed, tmp_path):
    with deployed() as (port, process):
        slow = request(port, CHAT, chat(100_000), KEY)
        assert json.loads(slow.readline().removeprefix(b"data: "))["choices"]
        for _ in range(4):
            request(port, CHAT, chat(1), KEY).read()
        counts = [fetch(f"http://127.0.0.1:{port + n}", "/truth")["requests"] for n in (1, 2)]
        assert sorted(counts) == [1, 4]
        slow.close()

        under_way = request(port, CHAT, chat(50), KEY)
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
        assert under_way.read().count(b" word") == 50
        assert process.wait(60) == 0
    assert list(tmp_path.rglob("nginx.conf")) == []


def test_a_client_is_told_that_the_servers_are_still_starting(deployed, tmp_path):
    def reply():
        with suppress(OSError):
            return request(port, CHAT, chat(1), "key")

    program(tmp_path / "vllm", "#!/bin/sh\nexec sleep 100\n")
    with deployed("key") as (port, _):
        early = eventually(reply)
        assert (early.status, "starting" in json.load(early)["error"]["message"]) == (503, True)


@pytest.mark.parametrize(
    ("key", "message"), [("", "key that clients must send"), ('a" ; b', "may hold only letters")]
)
def test_nothing_is_served_without_a_usable_key(deployed, tmp_path, key, message):
    with deployed(key) as (port, process):
        assert process.wait(60) != 0
        with pytest.raises(ConnectionRefusedError):
            request(port, "/v1/models")
    assert message in (tmp_path / "log").read_text()
