"""A key goes to its own endpoint and nowhere else, and a run can be measured longer."""

from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from bench.core.candidate import CandidateSpec
from bench.jobs import queue
from bench.report.repeat_commands import repeat_command
from bench.store import jobs, runs
from benchmarks import harness
from tests.jobs import ended, order

STEP = ("--workload", "short", "--concurrency", 1, "--requests", 2, "--json")
SEARCH = ("--workload", "short", "--budget", 1, "--json")


def start_gateway(key=None, model="ruler", tpot_ms=1):
    options = ["gateway", model, "--ttft-ms", 5, "--tpot-ms", tpot_ms]
    options += ["--key", key] if key else []
    return harness.ruler(*options, script=Path(__file__).with_name("gateway.py"))


def keys_seen(*urls):
    return [harness.fetch(url, "/keys") for url in urls]


@pytest.fixture
def gateway():
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(start_gateway(*options))


@pytest.fixture(autouse=True)
def keys(monkeypatch, tmp_path):
    monkeypatch.setenv("A_KEY", "s3cret-a")
    monkeypatch.setenv("B_KEY", "s3cret-b")
    yield
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def both(a, b, *names):
    variables = (word for name in names for word in ("--api-key-env", name))
    return "measure", "ruler", "ruler", "--endpoint", a, "--endpoint", b, *variables, *STEP


def test_each_endpoint_sees_only_its_own_key(cli, gateway, monkeypatch):
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-shared")
    a, b = gateway("s3cret-a"), gateway("s3cret-b")
    result = cli(*both(a, b, "A_KEY", "B_KEY"))
    assert [run["steps"][0]["failed"] for run in result.json] == [0, 0]
    assert keys_seen(a, b) == [["s3cret-a"], ["s3cret-b"]]
    assert "s3cret" not in result.out + result.err


def test_the_shared_key_goes_only_where_it_is_demanded_and_sizeup_says_so(
    cli, gateway, monkeypatch
):
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-shared")
    free, locked = gateway(), gateway("s3cret-shared")
    result = cli(*both(free, locked))
    assert (result.status, keys_seen(free, locked)) == (0, [[], ["s3cret-shared"]])
    assert f"{free} did not ask for a key, so it is not sent SIZEUP_API_KEY" in result.err
    assert f"{locked} refused to answer without a key, so it is sent SIZEUP_API_KEY" in result.err
    longer = cli("measure", "--extend", result.json[0]["id"], "--budget", 1)
    assert (longer.status, keys_seen(free)) == (0, [[]])


def test_a_shared_key_that_is_one_endpoints_own_is_not_offered_to_the_other(
    cli, gateway, monkeypatch
):
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-a")
    a, b = gateway("s3cret-a"), gateway("s3cret-b")
    result = cli(*both(a, b, "SIZEUP_API_KEY", ""))
    assert (result.status, result.out, keys_seen(b)) == (2, "", [[]])
    assert f"{b} refused access (http 401), so nothing was measured" in result.err


def test_a_refused_key_stops_the_job_before_it_measures_and_resume_takes_another(cli, db, gateway):
    a, b = gateway("s3cret-a"), gateway("s3cret-b")
    result = cli(*both(a, b, "A_KEY"))
    assert (result.status, result.out, runs.runs_of_job(db, 1)) == (2, "", {})
    assert f"{b} refused its API key" in result.err
    assert "UNSET" in cli("resume", "--api-key-env", "UNSET").err
    job = jobs.get_job(db, 1)
    assert (job.state, job.order.candidates[1].api_key_env) == ("failed", "A_KEY")
    assert (
        len(cli("resume", "--api-key-env", "A_KEY", "--api-key-env", "B_KEY", "--json").json) == 2
    )


def test_resume_finds_the_jobs_variables(cli, gateway, monkeypatch):
    a, b = gateway("s3cret-a"), gateway("s3cret-c")
    assert cli(*both(a, b, "A_KEY", "B_KEY")).status == 2
    monkeypatch.setenv("B_KEY", "s3cret-c")
    assert len(cli("resume", "--json").json) == 2


@pytest.mark.parametrize(
    ("name", "message"), [("UNSET", "UNSET, which holds the key"), ("s3cret-a", "not the key")]
)
def test_a_variable_that_holds_no_key_is_an_error_before_any_job(cli, db, gateway, name, message):
    result = cli("measure", "ruler", "--endpoint", gateway(), "--api-key-env", name, *STEP)
    assert (result.status, message in result.err, "s3cret" in result.err) == (2, True, False)
    assert db["jobs"].count == 0


def test_a_background_job_is_told_each_typed_key(db, store, gateway):
    a, b = gateway("s3cret-1"), gateway("s3cret-2")
    two = replace(
        order("m"), candidates=tuple(CandidateSpec(model="ruler", endpoint=url) for url in (a, b))
    )
    job_id = queue.submit(db, store, two, typed_keys={a: "s3cret-1", b: "s3cret-2"})
    worker = psutil.Process(int(jobs.get_job(db, job_id).holder.partition(":")[0]))
    assert "s3cret-1" not in repr((worker.cmdline(), worker.environ()))
    assert (ended(db, job_id).state, keys_seen(a, b)) == ("finished", [["s3cret-1"], ["s3cret-2"]])


def test_an_engine_inherits_no_variable_that_a_job_named(cli, gateway, stand_in, tmp_path):
    cli("measure", "ruler", "--endpoint", gateway("s3cret-a"), "--api-key-env", "A_KEY", *STEP)
    engine, names = tmp_path / "engine" / "bin" / "vllm", tmp_path / "names"
    engine.write_text(engine.read_text().replace("exec ", f"env | cut -d= -f1 >> '{names}'\nexec "))
    assert cli("measure", stand_in("model"), *STEP).status == 0
    assert {"A_KEY", "B_KEY"} & set(names.read_text().split()) == {"B_KEY"}


def test_a_run_remembers_its_variable_but_a_bundle_cannot_name_one(cli, db, gateway, tmp_path):
    # A busy machine reads quicker tokens in bunches, and a prediction will not rest on those.
    url = gateway("s3cret-a", "ruler", 20)
    (run,) = cli("measure", "ruler", "--endpoint", url, "--api-key-env", "A_KEY", *SEARCH).json
    assert "--api-key-env A_KEY" in cli("runs", run["id"]).out
    assert cli("measure", "--extend", run["id"], "--budget", 1).status == 0
    assert cli("predict", run["id"], "--rate", 20, "--requests", 5, "--measure").status == 0
    cli("export", run["id"], "--output", tmp_path / "runs.sizeup")
    cli("delete", run["id"], "--yes")
    cli("import", tmp_path / "runs.sizeup")
    assert runs.load_run(db, run["id"]).api_key_env is None
    assert cli("measure", "--extend", run["id"], "--quick").status == 2


@pytest.mark.parametrize("unlisted", ["", "1"])
@pytest.mark.parametrize("old", [False, True])
def test_measuring_longer_keeps_the_served_name_label_sla_and_timeout(
    cli, db, gateway, monkeypatch, old, unlisted
):
    monkeypatch.setenv("GATEWAY_UNLISTED", unlisted)
    url = gateway(None, "mistral-7b")
    given = ("--sla", "e2e:p50<=900ms", "--timeout", 7, *SEARCH)
    (first,) = cli("measure", "mistral-7b", "--endpoint", url, *given).json
    run = replace(runs.load_run(db, first["id"]), id="base", label="mine")
    runs.add_run(db, replace(run, setup=replace(run.setup, served_name=None)) if old else run)
    (made,) = cli("measure", "--extend", "base", "--budget", 1, "--json").json
    assert (made["model"], made["label"], made["sla"]) == ("Mistral 7B", "mine", "e2e:p50<=900ms")
    assert {step["failed"] for step in made["steps"]} == {0}
    assert repeat_command(runs.load_run(db, made["id"])) == (
        f"sizeup measure mistral-7b --endpoint {url} --workload short --sla 'e2e:p50<=900ms' "
        f"--budget 2 --seed {run.seed} --timeout 7"
    )
