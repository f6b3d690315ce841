"""The queue, the worker and the engine's life, with real processes and a stand-in engine."""

import psutil
import pytest

from bench.core import processes
from bench.jobs import queue
from bench.store import jobs
from benchmarks.harness import eventually
from tests.jobs import ended, order

ONE_STEP = (
    "--input-tokens",
    16,
    "--output-tokens",
    4,
    "--concurrency",
    2,
    "--requests",
    6,
    "--json",
)


pytestmark = pytest.mark.usefixtures("nothing_left_running")


def test_two_models_are_measured_alike_and_their_runs_say_how_to_repeat_them(cli, stand_in):
    one, two = stand_in("one"), stand_in("two")
    a, b = cli("measure", one, two, *ONE_STEP, "--max-num-seqs", 4, "--max-num-seqs", 8).json
    assert a["seed"] == b["seed"]
    assert [run["setup"]["settings"]["max_num_seqs"] for run in (a, b)] == [4, 8]
    assert a["setup"]["command"][:3] == ["vllm", "serve", one]
    assert "--trust-remote-code" not in a["setup"]["command"]
    assert (a["setup"]["engine_version"], a["setup"]["gpu"], a["state"]) == (
        "0.0.1+ruler",
        None,
        "finished",
    )


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"die": "ValueError: No available memory for the cache blocks."}, "too little GPU memory"),
        ({"die": "RuntimeError: something new"}, "It said: RuntimeError: something new"),
        ({"config": {"max_position_embeddings": 16}}, "Shorten the prompts"),
    ],
)
def test_one_models_failure_does_not_lose_the_others_run(cli, stand_in, behaviour, message):
    good = stand_in("good")
    result = cli("measure", stand_in("bad", **behaviour), good, *ONE_STEP)
    assert result.status == 2
    assert message in result.err
    assert [run["model"] for run in result.json] == [good]


def test_steps_finished_before_a_crash_stay(cli, stand_in):
    model = stand_in("model", fault="crash", fault_every=60)
    result = cli("measure", model, "--workload", "short", "--budget", 20, "--json")
    assert (result.status, "too little GPU memory" in result.err) == (2, True)
    (run,) = result.json
    assert run["state"] == "incomplete"
    assert {step["failed"] for step in run["steps"]} == {0}


def test_with_no_engine_it_says_how_to_get_one(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("SIZEUP_VLLM", str(tmp_path / "absent"))
    assert "not an executable" in cli("measure", "mistral-7b").err
    monkeypatch.delenv("SIZEUP_VLLM")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("READY", "LOG"):
        monkeypatch.setattr(f"bench.measure.installer.{name}", tmp_path / "absent")
    assert "set SIZEUP_VLLM" in cli("measure", "mistral-7b").err


def test_one_worker_takes_jobs_in_order_and_then_exits(db, store, stand_in):
    model = stand_in("model", start_s=0.5)
    ids = [queue.submit(db, store, order(model)) for _ in range(3)]

    def at_most_one_runs():
        states = [job.state for job in jobs.active_jobs(db)]
        assert "running" not in states[1:]
        return not states

    eventually(at_most_one_runs)
    done = [jobs.get_job(db, job_id) for job_id in ids]
    assert {job.state for job in done} == {"finished"}
    assert len({job.holder for job in done}) == 1
    eventually(lambda: not processes.is_alive(done[0].holder))


def test_cancel_stops_a_starting_engine_that_ignores_the_request(db, store, stand_in):
    first = queue.submit(db, store, order(stand_in("slow", start_s=500, stubborn=True)))
    second = queue.submit(db, store, order(stand_in("waiting")))
    third = queue.submit(db, store, order(stand_in("last")))
    eventually(lambda: len(processes.marked(jobs.get_job(db, first).mark)) == 2)
    jobs.request_cancel(db, second)
    jobs.request_cancel(db, first)
    assert [ended(db, job).state for job in (first, second, third)] == [
        "cancelled",
        "cancelled",
        "finished",
    ]


def test_a_background_job_gets_its_key_by_no_argument_environment_or_file(
    db, store, ruler, tmp_path
):
    url = ruler("--key", "s3cret-key", "--ttft-ms", 300)
    job_id = queue.submit(db, store, order("ruler", endpoint=url), api_key="s3cret-key")
    worker = psutil.Process(int(jobs.get_job(db, job_id).holder.partition(":")[0]))
    assert "s3cret" not in repr((worker.cmdline(), worker.environ()))
    assert ended(db, job_id).state == "finished"
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_evidence_from_a_changed_model_is_never_pooled(cli, stand_in, tmp_path):
    (run,) = cli("measure", stand_in("model"), *ONE_STEP).json
    (tmp_path / "model" / "model.safetensors").write_bytes(b"retrained")
    result = cli("measure", "--extend", run["id"], "--budget", 1)
    assert (result.status, "differs in revision" in result.err) == (2, True)
