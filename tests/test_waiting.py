"""A queued job says what it is waiting for, for how long, and how to get out of waiting."""

import sys
from itertools import count

import pytest

import sizeup
from bench.core import processes
from bench.core.tuning import TuningScope
from bench.store import jobs
from benchmarks.app import App, Visitor
from tests.jobs import order

pytestmark = pytest.mark.usefixtures("nothing_left_running")
WAITING = "Waiting for job 1 (Mistral 7B, tuning for small). That will take up to 14 min."
ONE_STEP = ("--workload", "short", "--concurrency", 2, "--requests", 6)


@pytest.fixture
def tuning(db):
    """A tuning that this process holds, and so is running for as long as the test likes."""
    job_id = jobs.add_job(db, order("mistral-7b", tunes=TuningScope()), processes.identity())
    jobs.claim(db, processes.identity(), only_held=True)
    jobs.save_progress(db, job_id, "Trial 2", 0.5, 840, "")
    yield job_id
    jobs.end_job(db, job_id, "cancelled")


@pytest.fixture
def ends_soon(db, tuning, monkeypatch):
    """Counts the tuning down by a minute at each turn of the wait, and ends it at the fourth."""
    turns = count()

    def tend(*_):
        if (turn := next(turns)) < 3:
            jobs.save_progress(db, tuning, "Trial 2", 0.5, 840 - 60 * turn, "")
        else:
            jobs.end_job(db, tuning, "finished")

    monkeypatch.setattr("bench.jobs.worker.tend", tend)
    monkeypatch.setattr("bench.jobs.worker.POLL_S", 0.01)


def test_a_log_is_told_once(cli, ruler, ends_soon):
    result = cli("measure", "ruler", "--endpoint", ruler(), *ONE_STEP)
    assert result.status == 0
    assert [line for line in result.err.splitlines() if "Waiting" in line] == [WAITING]
    assert "To start sooner, cancel job 1" in result.err
    assert "To stop waiting, press Ctrl-C." in result.err


def test_a_terminal_counts_down(cli, ruler, ends_soon, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "300")
    said = cli("measure", "ruler", "--endpoint", ruler(), *ONE_STEP).err
    assert WAITING in said
    assert "up to 12 min" in said
    assert said.count("To start sooner") == 1


def first_progress(url):
    class EnoughError(Exception):
        pass

    def stop(progress):
        raise EnoughError(progress)

    with pytest.raises(EnoughError) as stopped:
        sizeup.open().measure("ruler", endpoint=url, workload="short", progress=stop)
    return stopped.value.args[0]


def test_python_is_told_and_unknown_time_is_called_unknown(db, tuning, ruler):
    url = ruler()
    assert first_progress(url).message.startswith(f"{WAITING} Jobs run one at a time.")
    untimed = jobs.add_job(db, order("phi-4"), processes.identity())
    assert f"14 min, plus an unknown time for job {untimed}." in first_progress(url).message
    jobs.save_progress(db, tuning, "Checking the models", 0, None, "")
    assert "How long that will take is unknown." in first_progress(url).message


def test_the_page_is_told(db, tuning, tmp_path):
    jobs.add_job(db, order("phi-4"), processes.identity())
    with App(tmp_path / "app.log").start() as app, Visitor(app.url) as page:
        assert WAITING in page.text
        assert "To start sooner" in page.text
