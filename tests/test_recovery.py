"""Kills, hangs, cancels and crowds, with real processes and a stand-in engine."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import psutil
import pytest

from bench.core import processes
from bench.core.paths import ROOT, work_folder
from bench.core.sla import parse_sla
from bench.jobs import queue
from bench.jobs.orders import order_to_extend
from bench.store import jobs, runs
from bench.store.database import open_store
from bench.store.transaction import writing
from benchmarks.app import App, Visitor
from benchmarks.harness import eventually
from benchmarks.kill_test import kill_test
from tests.jobs import ended, order, with_steps

pytestmark = pytest.mark.usefixtures("nothing_left_running")
CANCEL_LIMIT_S = 10


def kill_holder(db, job_id):
    job = eventually(lambda: (job := jobs.get_job(db, job_id)).state == "running" and job)
    psutil.Process(int(job.holder.partition(":")[0])).kill()
    eventually(lambda: not processes.is_alive(job.holder))
    return job


def workers(store):
    """An engine has its worker's command line for a moment as it starts, and is not one."""
    parents = {
        p.pid: p.info["ppid"]
        for p in psutil.process_iter(["cmdline", "ppid"])
        if {"bench.jobs.worker", str(store)} <= set(p.info["cmdline"] or ())
    }
    return {pid for pid, parent in parents.items() if parent not in parents}


def test_a_few_rounds_of_the_kill_test(tmp_path, stand_in):
    kills = list(kill_test(tmp_path, [stand_in("one")], 2, 2.5, rounds=3, seed=1))
    assert [victim for victim, _ in kills] == ["worker", "engine", "app"]


def test_a_killed_workers_job_goes_on_in_the_same_run_with_the_time_left(db, store, stand_in):
    job_id = queue.submit(db, store, order(stand_in("one"), stand_in("two"), budget_s=3))
    before = with_steps(db, job_id, 3)
    killed = kill_holder(db, job_id)
    assert processes.marked(killed.mark)
    queue.tend(db, store)
    assert not processes.marked(killed.mark)
    assert ended(db, job_id).state == "finished"
    after, _ = (runs.load_run(db, id_) for id_ in runs.runs_of_job(db, job_id).values())
    assert (after.id, after.steps[: len(before.steps)]) == (before.id, before.steps)
    assert len(after.steps) > len(before.steps)


def test_a_lock_that_a_dead_worker_is_slow_to_give_up_strands_no_job(db, store, stand_in):
    job_id = jobs.add_job(db, order(stand_in("model")))
    jobs.claim(db, f"{os.getpid()}:-500.00")
    with (work_folder(store) / "worker.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        Timer(0.5, lock.close).start()
        queue.tend(db, store)
    assert ended(db, job_id).state == "finished"


def test_a_shutdown_is_no_cancel_so_the_job_goes_on(db, store, stand_in):
    job_id = queue.submit(db, store, order(stand_in("model"), budget_s=3))
    before, holder = with_steps(db, job_id, 1), jobs.get_job(db, job_id).holder
    os.kill(int(holder.partition(":")[0]), signal.SIGTERM)
    eventually(lambda: not processes.is_alive(holder))
    queue.tend(db, store)
    assert (ended(db, job_id).state, runs.runs_of_job(db, job_id)) == ("finished", {0: before.id})


def test_an_extension_resumes_without_the_run_that_it_extends(db, store, cli, stand_in):
    (base,) = cli("measure", stand_in("model"), "--workload", "short", "--budget", 1, "--json").json
    longer = order_to_extend(runs.load_run(db, base["id"]), parse_sla("none"), 4)
    job_id = queue.submit(db, store, longer)
    with_steps(db, job_id, len(base["steps"]) + 1)
    jobs.request_cancel(db, job_id)
    ended(db, job_id)
    runs.delete_run(db, base["id"])
    assert cli("resume", "--json").json[0]["state"] == "finished"


def test_a_suspended_worker_does_not_hold_up_a_cancel(db, store, stand_in):
    job_id = queue.submit(db, store, order(stand_in("model"), budget_s=600))
    with_steps(db, job_id, 1)
    job = jobs.get_job(db, job_id)
    worker = psutil.Process(int(job.holder.partition(":")[0]))
    with writing(db):  # so that it is not suspended in the middle of a write of its own
        worker.suspend()
        eventually(lambda: processes.is_frozen(job.holder))
    try:
        jobs.request_cancel(db, job_id)
        queue.recover(db)
        assert (jobs.get_job(db, job_id).state, processes.marked(job.mark)) == ("cancelled", [])
    finally:
        worker.kill()


def test_a_worker_that_cannot_start_fails_the_job(db, store, tmp_path, monkeypatch):
    (tmp_path / "msgspec.py").write_text("raise ImportError('broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "worker.log says why" in ended(db, queue.submit(db, store, order("model"))).message


def test_a_job_that_keeps_being_killed_is_left_to_the_user(db, store, stand_in, monkeypatch):
    monkeypatch.setattr(queue, "MAX_INTERRUPTIONS", 1)
    job_id = queue.submit(db, store, order(stand_in("model", start_s=500)))
    for _ in range(2):
        kill_holder(db, job_id)
        queue.tend(db, store)
    job = jobs.get_job(db, job_id)
    assert (job.state, f"sizeup resume {job_id}" in job.message) == ("failed", True)


def test_a_killed_command_is_resumed_only_when_asked(db, cli, stand_in):
    arguments = ["measure", stand_in("model"), "--workload", "short", "--budget", "3"]
    with subprocess.Popen([sys.executable, "-m", "bench", *arguments], cwd=ROOT):
        eventually(lambda: jobs.active_jobs(db))
        before = with_steps(db, 1, 2)
        killed = kill_holder(db, 1)
    assert cli("runs", before.id, "--json").json[0]["state"] == "incomplete"
    assert (jobs.active_jobs(db), processes.marked(killed.mark)) == ([], [])
    (run,) = cli("resume", "--json").json
    assert (run["id"], run["state"]) == (before.id, "finished")
    assert "nothing to resume" in cli("resume", 1).err


def test_a_killed_search_for_users_resumes_in_users_and_keeps_its_steps(db, cli, ruler):
    url = ruler("--cache-tokens", 20_000, "--uncached-ms", 0.1, "--slots", 4)
    sessions = [
        "--workload",
        "agent",
        "--input-tokens",
        "900",
        "--output-tokens",
        "2",
        "--think-time",
        "0.03",
    ]
    arguments = ["measure", "ruler", "--endpoint", url, *sessions, "--budget", "4"]
    with subprocess.Popen([sys.executable, "-m", "bench", *arguments], cwd=ROOT):
        eventually(lambda: jobs.active_jobs(db))
        before = with_steps(db, 1, 1)
        kill_holder(db, 1)
    (stopped,) = cli("runs", before.id, "--json").json
    assert stopped["state"] == "incomplete"
    (run,) = cli("resume", "--json").json
    assert (run["id"], run["state"]) == (before.id, "finished")
    assert len(run["steps"]) > len(stopped["steps"])
    assert run["steps"][: len(stopped["steps"])] == stopped["steps"]
    assert all(step["users"] for step in run["steps"])


@pytest.mark.parametrize("steps_first", [0, 2])
def test_a_hung_engine_is_named_and_its_time_outs_are_not_evidence(
    db, store, stand_in, steps_first
):
    behaviour = {} if steps_first else {"fault": "hang", "fault_every": 1, "stubborn": True}
    job_id = queue.submit(db, store, order(stand_in("m", **behaviour), budget_s=60, timeout_s=0.5))
    if steps_first:
        with_steps(db, job_id, steps_first)
        for process in processes.marked(jobs.get_job(db, job_id).mark):
            process.send_signal(signal.SIGSTOP)
    job = ended(db, job_id)
    assert (job.state, "vLLM hung" in job.message) == ("failed", True)
    kept = [
        s for id_ in runs.runs_of_job(db, job_id).values() for s in runs.load_run(db, id_).steps
    ]
    assert len(kept) >= steps_first
    assert not any(step.failed for step in kept)


def test_an_engine_that_hangs_while_starting_is_given_up(cli, stand_in, monkeypatch):
    monkeypatch.setattr("bench.measure.engine.STALL_S", 1)
    result = cli("measure", stand_in("model", start_s=500), "--workload", "short")
    assert (result.status, "hung while starting" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("stage", "behaviour"),
    [("Warming up", {"ttft_ms": 500_000}), ("Step", {"stubborn": True})],
)
def test_cancel_frees_the_engine_at_any_stage(db, store, stand_in, stage, behaviour):
    job_id = queue.submit(db, store, order(stand_in("model", **behaviour), budget_s=600))
    job = eventually(lambda: stage in (job := jobs.get_job(db, job_id)).stage and job)
    jobs.request_cancel(db, job_id)
    eventually(lambda: not processes.marked(job.mark), CANCEL_LIMIT_S)
    assert ended(db, job_id).state == "cancelled"


def test_cancel_does_not_wait_for_a_hub_that_never_answers(db, store, stand_in, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.getsockname()[1]}")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        job_id = queue.submit(db, store, order("some/model"))
        hub.settimeout(60)
        with hub.accept()[0]:
            jobs.request_cancel(db, job_id)
            assert ended(db, job_id).state == "cancelled"


def test_recovery_signals_nothing_that_only_has_a_dead_workers_id(db):
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True
    ) as bystander:
        job_id = jobs.add_job(db, order("model"), holder=f"{bystander.pid}:-500.00")
        queue.recover(db)
        assert (jobs.get_job(db, job_id).state, bystander.poll()) == ("failed", None)
        bystander.kill()


def test_two_apps_and_two_operators_at_once_get_one_worker_and_one_engine(
    db, store, stand_in, tmp_path
):
    model = stand_in("model", start_s=0.5)
    waiting_at_the_start = jobs.add_job(db, order(stand_in("slow", start_s=500)))

    def submit(_):
        with open_store(store) as own:
            return queue.submit(own, store, order(model))

    seen = set()

    def all_done():
        seen.update(workers(store))
        active = jobs.active_jobs(db)
        assert sum(bool(processes.marked(job.mark)) for job in active[::-1]) <= 1
        return not active

    with App(tmp_path / "one.log") as one, App(tmp_path / "two.log") as two:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(App.start, (one, two)))
            list(pool.map(submit, range(2)))
        eventually(lambda: jobs.get_job(db, waiting_at_the_start).state == "running")
        all_done()
        jobs.request_cancel(db, waiting_at_the_start)
        eventually(all_done)
    assert [job.state for job in jobs.ended_jobs(db)] == ["finished", "finished", "cancelled"]
    assert len(seen) == 1


def test_twenty_viewers_read_a_link_during_a_benchmark(db, store, cli, stand_in, tmp_path):
    link = cli("compare", "cpu-smollm2-135m", "cpu-smollm2-360m", "--share", "--json").json["url"]

    def view(number):
        with Visitor(app.url, "report", link.partition("?")[2]) as viewer:
            viewer.slide("Peak traffic", number)
            return viewer.has_error, "SmolLM2 135M" in viewer.text

    with App(tmp_path / "app.log") as app, ThreadPoolExecutor(20) as pool:
        app.start("--public-url", app.url)
        job_id = queue.submit(db, store, order(stand_in("model"), budget_s=600))
        with_steps(db, job_id, 1)
        assert set(pool.map(view, range(20))) == {(False, True)}
        assert jobs.get_job(db, job_id).state == "running"
    assert "Traceback" not in app.log.read_text()


def test_a_reused_process_id_is_not_taken_for_the_worker():
    assert processes.is_alive(processes.identity())
    assert not processes.is_alive(f"{os.getpid()}:-500.00")
    assert not processes.is_alive(processes.identity() + "-an-earlier-boot")
