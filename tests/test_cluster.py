"""Jobs on a real Ray cluster, with logical GPUs and the stand-in engine."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from bench.core.paths import ROOT
from bench.store import jobs, runs
from benchmarks import harness
from benchmarks.cluster import Cluster, engines
from benchmarks.harness import downloaded, eventually
from tests.browser.test_real_engine import ENGINE

pytestmark = [pytest.mark.slow, pytest.mark.alone]
SEARCH = ("--workload", "short", "--sla", "ttft:p80<=100ms", "--json")
SECRET = "sk-not-for-the-cluster"


def cards(name, count):
    names = ",".join([f"NVIDIA GeForce {name}"] * count)
    return count, {"FAKE_CARDS": names, "PYTHONPATH": f"{ROOT / 'tests' / 'cards'}:{ROOT}"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    engine = harness.stand_in_engine(tmp_path_factory.mktemp("hosts"))
    with Cluster(SIZEUP_VLLM=engine) as started:
        started.add(a=cards("RTX 3090", 1), b=cards("RTX 3090", 1), c=cards("RTX 4090", 2))
        yield started


@pytest.fixture
def model(tmp_path):
    yield lambda name, **behaviour: harness.stand_in_model(tmp_path / name, **behaviour)
    eventually(lambda: not engines(tmp_path), 30)


@pytest.fixture
def start(cluster, store):
    def call(*arguments, **variables):
        how = cluster.sizeup(store, *arguments, **variables)
        started.append(subprocess.Popen(**how, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return started[-1]

    started = []
    yield call
    for process in started:
        process.kill()
        process.communicate()


def result(process, status=0):
    out, err = process.communicate(timeout=150)
    assert process.returncode == status, err
    return json.loads(out) if status == 0 else err


def first_run(db, steps):
    def found():
        made = jobs.active_jobs(db) and runs.runs_of_job(db, jobs.active_jobs(db)[0].id)
        return made and len((run := runs.load_run(db, min(made.items())[1])).steps) >= steps and run

    return eventually(found, 90)


def test_each_candidate_goes_to_its_hardware_and_keys_stay_behind(cluster, start, model, cli, db):
    one, two = model("one"), model("two")
    where = ("--gpu", "3090", "--gpu", "2x RTX 4090")
    task = ("--task", "classification", "--limit", 4)
    command = start(
        "measure", one, two, *where, *task, *SEARCH, "--budget", 3, SIZEUP_API_KEY=SECRET
    )
    first, second = result(command)
    assert (first["setup"]["host"] in "ab", second["setup"]["host"]) == (True, "c")
    assert second["setup"]["gpu"] == "2 × NVIDIA GeForce RTX 4090"
    assert [run["evaluation"]["items"] for run in (first, second)] == [4, 4]
    warnings = cli("compare", first["id"], second["id"], "--json").json["warnings"]
    assert any("different hosts" in warning for warning in warnings)
    folder = Path(one).parent
    assert (
        "[c] stand-in engine starting" in (folder / "store.sqlite-files" / "job-1.log").read_text()
    )
    for file in (*folder.rglob("*"), *cluster.folder.rglob("*")):
        if file.is_file():
            assert SECRET.encode() not in (held := file.read_bytes()), file
            assert cluster.token.encode() not in held, file


def test_hardware_that_it_lacks_is_refused_before_anything_starts(start, model, db):
    said = result(start("measure", model("one"), model("two"), "--gpu", 3090, "--gpu", "H100"), 2)
    assert "No host of the cluster can offer H100" in said
    assert "c: 2 × RTX 4090." in said
    assert runs.runs_of_job(db, 1) == {}


def test_a_host_takes_one_at_a_time_shows_its_work_and_can_be_cancelled(start, model, db, tmp_path):
    command = start("measure", model("one"), model("two"), "--gpu", 4090, *SEARCH, "--budget", 100)
    first_run(db, 1)
    hosts = {host["name"]: host for host in result(start("hosts", "--json"))}
    assert [(x["gpu"], x["gpus"], len(x["work"])) for x in hosts.values()] == [
        ("RTX 3090", 1, 0),
        ("RTX 3090", 1, 0),
        ("RTX 4090", 2, 1),
        (None, 0, 0),
    ]
    assert len(engines(tmp_path)) == 1
    assert "Waiting for a host" in jobs.get_job(db, 1).stage
    command.send_signal(signal.SIGINT)
    assert "Cancelled" in result(command, 130)


def test_a_killed_coordinator_leaves_no_engine_and_loses_no_step(start, model, db, tmp_path):
    command = start("measure", model("one"), *SEARCH, "--budget", 6)
    before = first_run(db, 2)
    os.kill(command.pid, signal.SIGKILL)
    eventually(lambda: not engines(tmp_path), 30)
    (after,) = result(start("resume", "--json"))
    assert (after["id"], after["setup"]["host"]) == (before.id, before.setup.host)
    assert runs.load_run(db, before.id).steps[: len(before.steps)] == before.steps
    assert {step["host"] for step in after["steps"]} == {before.setup.host}


def test_a_job_moves_to_like_hardware_when_its_host_dies_and_says_so(cluster, start, model, db):
    command = start("measure", model("one"), "--gpu", 3090, *SEARCH, "--budget", 8)
    before = first_run(db, 2)
    cluster.kill(before.setup.host)
    (after,) = result(command)
    stopped = eventually(lambda: [x for x in result(start("hosts", "--json")) if x["problem"]])
    assert [(x["name"], x["problem"][:14]) for x in stopped] == [
        (before.setup.host, "It has stopped")
    ]
    assert jobs.get_job(db, 1).message.count("went away") == 1
    cluster.add(**{before.setup.host: cards("RTX 3090", 1)})
    assert runs.load_run(db, before.id).steps[: len(before.steps)] == before.steps
    assert {step["host"] for step in after["steps"]} == {"a", "b"}
    assert any("more than one host" in warning for warning in after["warnings"])


def test_a_tunings_check_starts_again_when_its_host_dies(cluster, start, model, db):
    poor = model("one", slots=6, given={"--max-num-seqs 1": {"slots": 1}})
    only = ("--max-num-seqs", 1, "--keep", "max-num-batched-tokens", "--budget", 45)
    command = start("tune", poor, "--gpu", 3090, *SEARCH, *only)
    eventually(lambda: any("Check 2" in job.stage for job in jobs.active_jobs(db)), 90)
    lost = first_run(db, 1).setup.host
    cluster.kill(lost)
    found = result(command)
    cluster.add(**{lost: cards("RTX 3090", 1)})
    assert len(found["checks"]) == 4
    hosts = {step["host"] for role in ("baseline", "best") for step in found[role]["steps"]}
    assert hosts == {"a", "b"} - {lost}


def test_a_wrong_token_is_refused(start):
    assert "refused Sizeup" in result(start("hosts", RAY_AUTH_TOKEN="wrong"), 2)


def test_real_vllm_runs_on_a_host(cluster, start):
    subprocess.run([ROOT / "scripts" / "install-test-engine"], check=True)
    home = os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface")
    downloaded("HuggingFaceTB/SmolLM2-135M-Instruct")  # now, as the cluster reaches no hub
    cluster.add(
        real=(0, {"SIZEUP_VLLM": ENGINE / "bin" / "vllm", "HF_HOME": home, "HF_HUB_OFFLINE": 1})
    )
    (card,) = {x["gpu"] for x in result(start("hosts", "--json")) if x["name"] == "real"}
    step = ("--workload", "short", "--concurrency", 2, "--requests", 4, "--json")
    (run,) = result(start("measure", "smollm2-135m", "--gpu", card, *step))
    assert (run["setup"]["host"], run["steps"][0]["failed"]) == ("real", 0)
    assert "cpu" in run["setup"]["engine_version"]
