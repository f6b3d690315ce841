"""Tuning as a job, on the stand-in engine."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import sizeup
from bench.core.errors import InputError
from bench.jobs import tuning as job
from bench.service import jobs
from bench.service.library import Library
from bench.store import jobs as job_table
from bench.store import tunings
from bench.tune import findings, schedule

pytestmark = pytest.mark.usefixtures("nothing_left_running")
ONE_AT_A_TIME = {"--max-num-seqs 1": {"slots": 1}}
SLA = "ttft:p80<=100ms"
TUNE = ("--workload", "short", "--sla", SLA, "--budget", 40, "--max-num-seqs", 1)


@pytest.fixture(autouse=True)
def short_trials(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(schedule, "LEAST_S", 1.0)
    monkeypatch.setattr(schedule, "LONGEST_CHECK", 1)
    monkeypatch.setattr("bench.tune.trial_search.MOST_TRIALS", 2)


@pytest.mark.paired
def test_a_cancelled_tuning_resumes_and_its_result_speaks_for_the_model(
    cli, db, stand_in, monkeypatch
):
    model, saved = stand_in("m", slots=6, given=ONE_AT_A_TIME), tunings.save_tuning
    # In 2 s the baseline answers about 20 requests, which may leave its capacity unbounded.
    monkeypatch.setattr(schedule, "LONGEST_CHECK", 4)

    def cancel_after_one_check(own, tuning):
        saved(own, tuning)
        if len(tuning.checks) == 1:
            job_table.request_cancel(own, 1)

    monkeypatch.setattr(tunings, "save_tuning", cancel_after_one_check)
    stopped = cli("tune", model, *TUNE, "--json")
    assert (stopped.status, stopped.json["state"], stopped.json["best"]) == (
        130,
        "incomplete",
        None,
    )
    found = cli("resume", "--json").json
    assert found["trials"] == stopped.json["trials"]
    assert [one["settings"]["max_num_seqs"] == 1 for one in found["checks"]] == [1, 0, 0, 1]
    assert 1 < found["gain"]["low"] < found["gain"]["value"]
    baseline, best = found["baseline"], found["best"]
    ratio = best["capacity_rps"]["value"] / baseline["capacity_rps"]["value"]
    assert found["gain"]["value"] == pytest.approx(ratio)

    own = [run.id for run in Library().runs().values() if not run.built_in]
    assert own == [best["id"], baseline["id"]]
    assert cli("runs", found["trials"][0]["run"], "--json").json[0]["part_of"]["role"] == "trial"
    compared = cli("compare", model, baseline["id"], "--sla", SLA, "--json").json
    assert (compared["a"]["run"], compared["a"]["tuned"]) == (best["id"], True)
    assert "was tuned." in compared["verdict"]
    pair = (best["id"], "api-1-mistral-7b")
    elsewhere = cli("compare", *pair, "--sla", "none", "--json").json["warnings"]
    assert any("Tuning Mistral 7B too could change" in warning for warning in elsewhere)
    assert any("and not for this SLA" in warning for warning in elsewhere)

    store = sizeup.open()
    store.price(best["id"], monthly=100)
    store.price(baseline["id"], monthly=100)
    assert "1,000 requests cost" in " ".join(cli("runs", found["id"]).out.split())
    paid = " ".join(cli("compare", *pair, "--sla", SLA, "--peak-rps", 300, "--full").out.split())
    assert "With maximum sequences 256 it has" in paid
    assert "Untuned, its budget would be" in paid
    store.export("all.sizeup")
    other = sizeup.open("other.sqlite")
    other.import_("all.sizeup")
    assert [x.gain for x in other.tunings()] == [x.gain for x in store.tunings()]
    assert len(other.runs()) == len(store.runs())
    store.delete(found["id"])
    assert (store.tunings(), Library().has_run(found["trials"][0]["run"])) == ([], False)
    assert Library().has_run(best["id"])


def test_settings_that_do_not_start_are_a_result(cli, stand_in):
    given = {"--max-num-seqs 1": {"slots": 1, "die": 0}}
    model = stand_in("m", die=1, says="torch.OutOfMemoryError: CUDA out of memory", given=given)
    result = cli("tune", model, *TUNE, "--json")
    first, second = result.json["trials"]
    assert (result.status, first["failure"], second["run"]) == (0, None, None)
    assert "memory" in second["failure"]
    assert result.json["best"] == result.json["baseline"]
    assert (result.json["improved"], result.json["gain"]["value"]) == (False, None)
    assert result.json["verdict"].startswith("No other settings gave a run")
    assert result.json["best"]["part_of"]["role"] == "baseline"


def test_an_sla_that_nothing_meets_gives_nothing_to_serve(cli, stand_in):
    said = cli(
        "tune", stand_in("m"), "--workload", "short", "--sla", "ttft:p50<=1ms", "--budget", 9
    )
    assert "Nothing that was tried meets the SLA" in said.out
    assert "sizeup deploy" not in said.out
    assert not any(run.is_tuned for run in Library().runs().values())


def test_a_model_that_never_starts_fails_with_the_cause(cli, stand_in):
    result = cli("tune", stand_in("m", die=1, says="CUDA out of memory"), *TUNE)
    assert result.status == 2
    assert "No settings gave a run" in result.err
    assert "memory" in result.err


def test_a_faster_setting_that_loses_accuracy_is_ruled_out(cli, stand_in, monkeypatch):
    Path("t.csv").write_text("text,label\nup,yes\ndown,no\n")

    def propose(search):
        given = search.space.baseline
        both = (given, replace(given, kv_cache_dtype="fp8"))
        return job.Proposal(both[len(search.tried)], "") if len(search.tried) < 2 else None

    def judged(before, after, remit):
        assert before.evaluation != after.evaluation
        return "It is less accurate."

    monkeypatch.setattr(job.TrialSearch, "next_trial", propose)
    monkeypatch.setattr(findings, "lost_accuracy", judged)
    model = stand_in("m", slots=1, given={"--kv-cache-dtype fp8": {"slots": 6}})
    found = cli("tune", model, *TUNE, "--task", "t.csv", "--allow-answer-changes", "--json").json
    baseline, faster = found["trials"]
    assert faster["capacity_rps"] > baseline["capacity_rps"]
    assert faster["lost_accuracy"] == "It is less accurate."
    assert found["best"]["setup"]["settings"]["kv_cache_dtype"] is None


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--keep", "precision"], "never changes 'precision'"),
        (["--tolerated-loss", 1], "without both --task"),
        (["--price", -1], "price"),
        (["--peak-rps", -1], "must be between"),
        (["--budget", 0], "time budget"),
    ],
)
def test_bad_options_are_refused_before_any_start(cli, words, said):
    result = cli("tune", "mistral-7b", *words)
    assert (result.status, jobs.ended(Library(), 1)) == (2, [])
    assert said in result.err


def test_a_tunings_runs_say_that_the_card_was_busy(cli, stand_in, monkeypatch):
    monkeypatch.setattr("bench.measure.gpu.busy_warning", lambda cards: "The card is busy.")
    model = stand_in("m", die=1, says="out of memory", given={"--max-num-seqs 1": {"die": 0}})
    assert "The card is busy." in cli("tune", model, *TUNE, "--json").json["best"]["warnings"]


@pytest.mark.parametrize("given", ["--enforce-eager", ["--enforce-eager"]])
def test_python_passes_engine_arguments_to_a_tuning(stand_in, monkeypatch, given):
    def refuse(store, order, upload, progress):
        raise InputError(" ".join(order.candidates[0].settings.engine_args))

    monkeypatch.setattr(sizeup.Store, "_run", refuse)
    with pytest.raises(InputError, match=r"^--enforce-eager$"):
        sizeup.open().tune(stand_in("m"), workload="short", engine_arg=given)
