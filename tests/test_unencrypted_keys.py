"""A key crosses the network unencrypted only if the user typed http:// and gave it for there.

Nothing here is sent: a request is written to memory, and any other connection is refused.
"""

# ruff: noqa: F401, F811 (pytest finds imported fixtures by name)

import io
import socket
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

import sizeup
from bench.core.errors import InputError
from bench.core.sla import Sla
from bench.jobs import queue
from bench.measure.keys import own_keys
from bench.service import benchmark_plan, jobs
from bench.service.library import Library
from bench.store import runs
from bench.ui import address
from tests.endpoint_fixtures import STEP, TASK, blocked, tickets
from tests.test_options import as_if_measured

BOX = "gpu-box.invalid:8000"
REFUSED = "would cross the network unencrypted, so nothing was sent"
SECRETS = [("--api-key-env", "MY_KEY"), ("--header", "X-Token=MY_KEY")]


@pytest.fixture(autouse=True)
def written(monkeypatch, blocked):
    """The bytes of each first request, for a server's list of models, which gets no reply."""
    found = bytearray()
    connection = Mock(sendall=found.extend, makefile=lambda *_: io.BytesIO())
    monkeypatch.setattr(socket, "create_connection", lambda *_: connection)
    monkeypatch.setattr(queue, "_start_worker", Mock(side_effect=AssertionError("no worker")))
    monkeypatch.setenv("MY_KEY", "s3cret-own")
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-shared")
    return found


@pytest.mark.parametrize(("command", "options"), [("measure", STEP), ("evaluate", TASK)])
@pytest.mark.parametrize("endpoint", [BOX, f"http://{BOX}"])
def test_the_shared_key_is_withheld_and_plain_http_still_used(
    cli, written, command, options, endpoint
):
    result = cli(command, "m", "--endpoint", endpoint, *options)
    assert written.startswith(f"GET /v1/models HTTP/1.1\r\nHost: {BOX}".encode())
    assert b"s3cret" not in written
    assert f"http://{BOX} is not sent SIZEUP_API_KEY" in result.err


@pytest.mark.parametrize(("command", "options"), [("measure", STEP), ("evaluate", TASK)])
@pytest.mark.parametrize("secret", SECRETS)
def test_its_own_secret_goes_only_after_http_is_typed(
    cli, written, blocked, command, options, secret
):
    assert REFUSED in cli(command, "m", "--endpoint", BOX, *secret, *options).err
    assert (written, blocked) == (b"", [])
    cli(command, "m", "--endpoint", f"http://{BOX}", *secret, *options)
    assert b"s3cret-own" in written
    written.clear()
    cli("resume")
    assert b"s3cret-own" in written


def test_resume_cannot_add_a_key(cli, written):
    cli("measure", "m", "--endpoint", BOX, *STEP)
    assert REFUSED in cli("resume", "--api-key-env", "MY_KEY").err
    with pytest.raises(InputError, match=REFUSED):
        jobs.start_again(Library(), 1, typed_keys={f"http://{BOX}": "s3cret-typed"})
    assert b"s3cret" not in written


def test_one_key_for_several_servers_was_not_given_for_the_unencrypted_one(cli, written):
    both = ("measure", "m", "m", "--endpoint", f"http://{BOX}", "--endpoint", "other.invalid:80")
    assert "once for each model" in cli(*both, "--api-key-env", "MY_KEY", *STEP).err
    cli(*both, *STEP)
    assert "once for each model" in cli("resume", "--api-key-env", "MY_KEY").err
    assert b"s3cret" not in written


@pytest.mark.parametrize("secret", [("--judge-api-key-env", "MY_KEY"), SECRETS[1]])
def test_the_judge_is_held_to_the_same_rule(cli, written, stand_in, secret):
    words = ("evaluate", stand_in("m"), *TASK, "--scorer", "judge", "--judge", "j", *secret)
    assert (REFUSED in cli(*words, "--judge-endpoint", BOX).err, written) == (True, b"")
    cli(*words, "--judge-endpoint", f"http://{BOX}")
    assert b"s3cret-own" in written


def test_a_run_remembers_whether_http_was_typed(cli, db, written):
    for number, endpoint in enumerate((BOX, f"http://{BOX}"), 1):
        cli("measure", "m", "--endpoint", endpoint, *STEP)
        run = as_if_measured(jobs.get(Library(), number).order, f"run-{number}")
        runs.add_run(db, replace(run, api_key_env="MY_KEY"))
    assert REFUSED in cli("measure", "--extend", "run-1").err
    assert b"s3cret" not in written
    for words in (("run-2",), ("run-1", "--endpoint", f"http://{BOX}")):
        written.clear()
        cli("measure", "--extend", *words)
        assert b"s3cret-own" in written


def test_python_is_refused_likewise():
    with pytest.raises(InputError, match=REFUSED):
        sizeup.open().measure("m", endpoint=BOX, api_key_env="MY_KEY")


def test_a_page_keeps_the_endpoint_as_it_was_typed(monkeypatch):
    monkeypatch.setattr(address, "library", Library)

    def keys_for(typed):
        asked, _ = address.from_query({"a": "m", "endpoint_a": typed})
        assert address.to_query(asked)["endpoint_a"] == typed
        plan = benchmark_plan.plan(Library(), asked._replace(specs=asked.specs[:1]))
        return own_keys(plan.order([0], Sla(), 1), {f"http://{BOX}": "s3cret-typed"})

    assert keys_for(f"http://{BOX}")[0].api_key == "s3cret-typed"
    with pytest.raises(InputError, match=REFUSED):
        keys_for(BOX)
