"""The text in an extra body may be a key, so a bundle holds it only when asked to."""

import gzip

import pytest
from msgspec.structs import replace

import sizeup
from bench import wording
from bench.core import catalogue, request_body, thinking
from bench.core.matching import workload_differences
from bench.core.setups import Setup
from bench.core.tuning import Trial, Tuning, TuningRole
from bench.service import runs
from bench.service.library import Library
from tests.helpers import P99_300, searched

SECRET = '{"user":"acme-key"}'


def run_with(extra_body, name="one"):
    workload = replace(
        catalogue.workloads()["api"], extra_body=request_body.checked_extra(extra_body)
    )
    run = replace(searched(model="Qwen3 8B"), id=name, seed=1, setup=Setup(gpu="RTX 3090"))
    return replace(run, workload=workload)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Library(tmp_path / "home.sqlite")


def send(home, **options):
    """Takes everything in the home store to the usual one, and returns the bundle's content."""
    sizeup.open(home.path).export("b.sizeup", **options)
    sizeup.open().import_("b.sizeup")
    with gzip.open("b.sizeup") as file:
        return file.read()


@pytest.mark.parametrize(
    "extra_body",
    [
        SECRET,
        '{"logit_bias":{"acme key":1}}',
        '{"stop":["acme"]}',
        '{"reasoning_effort":"acme"}',
        '{"chat_template_kwargs":{"identity":"acme"}}',
    ],
)
def test_a_bundle_leaves_the_text_out_of_runs_and_tunings(home, extra_body):
    run = replace(run_with(extra_body), part_of=TuningRole("tuning", "baseline", 9))
    tuning = Tuning(id="tuning", model=run.model, workload=run.workload, sla=P99_300, budget_s=9)
    trial = Trial(settings=run.setup.settings, why="The baseline.", run=run.id)
    runs.add(home, [run], [], [], [replace(tuning, trials=(trial,), baseline=run.id, best=run.id)])
    sent = send(home, with_locations=True)
    assert (b"acme" in sent, b'"tunings":[{' in sent) == (False, True)


def test_a_tasks_extra_body_is_left_out_too(cli, home, stand_in):
    task = ("--task", "classification", "--limit", 4, "--extra-body", SECRET)
    assert cli("measure", stand_in("model"), *task, "--concurrency", 2, "--requests", 4).status == 0
    assert b"acme" not in send(Library())


@pytest.mark.parametrize("extra_body", ['{"temperature":0}', '{"reasoning_effort":"low"}'])
def test_settings_travel_as_they_are(home, extra_body):
    runs.add(home, [run_with(extra_body)])
    send(home)
    assert Library().load("one").workload.extra_body == extra_body


@pytest.mark.parametrize(
    "switch", ['"reasoning_effort":"none"', '"chat_template_kwargs":{"enable_thinking":false}']
)
def test_thinking_stays_switched_off(home, switch):
    runs.add(home, [run_with(f'{{"user":"acme",{switch}}}')])
    send(home)
    assert thinking.run_thinks(Library().load("one")) is False


def test_the_run_matches_only_runs_that_had_the_same_text(home):
    runs.add(home, [run_with(SECRET)])
    send(home)
    sent = Library().load("one").workload
    assert workload_differences(sent, run_with(SECRET).workload) == []
    (difference,) = workload_differences(sent, run_with('{"user":"other"}').workload)
    assert wording.difference(difference).startswith("extra body")


def test_the_digest_is_never_sent_to_a_server_and_the_advice_works(cli, home):
    runs.add(home, [run_with(SECRET)])
    send(home)
    refused, shown = cli("measure", "--extend", "one"), cli("runs", "one")
    assert (refused.status, "sizeup measure" in shown.out) == (2, False)
    deployed = cli("deploy", "one", "--json").json
    for said in (refused.err, shown.out, deployed["check"]):
        assert "--with-prompts" in said
    cli("delete", "one", "--yes")
    send(home, with_prompts=True)
    assert Library().load("one").workload.extra_body == SECRET
