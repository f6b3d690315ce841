"""A job ends when it is told to, even if its process holds the GIL and never looks."""

import os
import signal
import subprocess
import sys

import pytest

from bench.core import processes
from bench.core.paths import ROOT
from bench.jobs import queue, watchdog
from bench.store import jobs, runs
from benchmarks.harness import eventually
from tests.jobs import ended, order, with_steps

pytestmark = pytest.mark.usefixtures("nothing_left_running")
STICK_AFTER_ONE_STEP = """
import sys
from pathlib import Path

STUCK = Path(__file__).with_name("stuck")
if {"bench", "bench.jobs.worker"} & set(sys.orig_argv) and not STUCK.exists():
    from bench.jobs import watchdog
    from bench.store import runs

    def add_step_and_stick(*arguments, add_step=runs.add_step):
        add_step(*arguments)
        STUCK.touch()
        sum(range(10**15))  # which neither releases the GIL nor checks for signals

    runs.add_step, watchdog.PATIENCE_S = add_step_and_stick, 0
"""


@pytest.fixture
def is_stuck(tmp_path, monkeypatch):
    """Makes the first job stick after one step, and gives a function that says if it has."""
    (tmp_path / "sitecustomize.py").write_text(STICK_AFTER_ONE_STEP)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    return (tmp_path / "stuck").exists


def measuring(model):
    command = [sys.executable, "-m", "bench", "measure", model, "--workload", "short"]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)


def assert_ended_cleanly(db, job_id):
    job = ended(db, job_id)
    assert (job.state, processes.marked(job.mark)) == ("cancelled", [])
    assert not processes.is_alive(job.holder)
    run = runs.load_run(db, runs.runs_of_job(db, job_id)[0])
    assert (run.state, bool(run.steps)) == ("incomplete", True)


@pytest.mark.parametrize("how", ["cancel", pytest.param("SIGTERM", marks=pytest.mark.slow)])
def test_a_stuck_worker_is_ended_and_the_queue_goes_on(db, store, stand_in, is_stuck, how):
    model = stand_in("model")
    stuck, following = (
        queue.submit(db, store, x) for x in (order(model, budget_s=60), order(model))
    )
    eventually(is_stuck)
    if how == "cancel":
        jobs.request_cancel(db, stuck)
    else:
        os.kill(int(jobs.get_job(db, stuck).holder.partition(":")[0]), signal.SIGTERM)
    assert_ended_cleanly(db, stuck)
    assert ended(db, following).state == "finished"


@pytest.mark.slow
def test_ctrl_c_ends_a_stuck_command(db, stand_in, is_stuck):
    with measuring(stand_in("model")) as command:
        try:
            eventually(is_stuck)
            command.send_signal(signal.SIGINT)
            assert watchdog.FORCED in command.communicate(timeout=60)[1]
        finally:
            command.kill()
    assert_ended_cleanly(db, 1)


@pytest.mark.slow
def test_a_command_that_waits_for_a_stubborn_engine_is_left_to_finish(db, stand_in):
    with measuring(stand_in("model", stubborn=True)) as command:
        eventually(lambda: jobs.active_jobs(db))
        with_steps(db, 1, 1)
        command.send_signal(signal.SIGINT)
        said = command.communicate(timeout=60)[1]
    assert (command.returncode, watchdog.FORCED in said) == (130, False)
    assert_ended_cleanly(db, 1)


def test_another_program_that_runs_a_job_gets_no_watchdog(store, monkeypatch):
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *command, **_: started.append(command))
    with watchdog.watched(store, 1, "mark", 0):
        assert started == []
