import json
import signal
import sys
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import pytest
import typer
from hypothesis import settings

from bench.cli import main
from bench.cli.failures import INTERNAL_ERROR
from bench.core import processes
from bench.core.errors import EngineError
from bench.formats import checkpoints
from bench.store import jobs
from bench.store.built_in import built_in_runs
from bench.store.database import open_store
from benchmarks import harness
from tests import fake_card
from tests.jobs import ended

# A shell ignores Ctrl-C in what it runs with &, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a needed tool is absent")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--no-skips"):
        pytest.skip("it waits on a clock; ./run test --all runs it")


def pytest_make_parametrize_id(val):
    """Whole files make poor test names."""
    is_file = isinstance(val, bytes) or (isinstance(val, str) and len(val) > 60)
    return type(val).__name__ if is_file else None


@pytest.fixture(scope="session")
def need(pytestconfig):
    def check(found, what):
        if not found:
            give_up = pytest.fail if pytestconfig.getoption("--no-skips") else pytest.skip
            give_up(f"{what} is not installed; ./run test --all installs it")
        return found

    return check


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    for name in ("VLLM", "API_KEY", "PUBLIC_URL", "OPERATOR_TOKEN", "ALLOWED_HOSTS"):
        monkeypatch.delenv(f"SIZEUP_{name}", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "store.sqlite"))
    return tmp_path / "store.sqlite"


@pytest.fixture
def db(store):
    with open_store(store) as database:
        yield database


@pytest.fixture(scope="session")
def library():
    return {run.id: run for run in built_in_runs()}


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


built_once = cache(typer.main.get_command)
"""Typer builds every command anew at each call, which takes longer than most of them run."""


@pytest.fixture
def cli(monkeypatch, capsys):
    monkeypatch.setattr(typer.main, "get_command", built_once)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["sizeup", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        if exit_info.value.code == INTERNAL_ERROR:
            raise exit_info.value.__context__
        return Result(exit_info.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def ruler():
    """Starts test servers, by default quick ones, and gives each one's URL."""
    with ExitStack() as stack:
        quick = ("--ttft-ms", 20, "--tpot-ms", 2)
        yield lambda *options: stack.enter_context(harness.ruler(*quick, *options))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts the test server in vLLM's place, and makes model folders that say how it behaves."""
    monkeypatch.setenv("SIZEUP_VLLM", str(harness.stand_in_engine(tmp_path)))
    return lambda name, **behaviour: harness.stand_in_model(tmp_path / name, **behaviour)


@pytest.fixture
def nothing_left_running(db):
    yield
    for job in jobs.active_jobs(db):
        jobs.request_cancel(db, job.id)
        ended(db, job.id)
    assert not any(processes.marked(job.mark) for job in jobs.ended_jobs(db))


@pytest.fixture
def no_hub(monkeypatch):
    def refuse(name, _):
        raise EngineError(f"Cannot reach Hugging Face to fetch {name}.")

    monkeypatch.setattr(checkpoints, "_find", refuse)


@pytest.fixture
def card(monkeypatch):
    return fake_card.install(monkeypatch)
