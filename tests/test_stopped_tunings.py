"""What happens to a tuning that was killed, or that lost some of its evidence while stopped."""

import subprocess
import sys
from pathlib import Path

import pytest

import sizeup
from bench.core import processes
from bench.core.paths import ROOT
from bench.store import jobs, runs, tunings
from bench.tune import schedule
from benchmarks.harness import eventually

pytestmark = pytest.mark.usefixtures("nothing_left_running")
TUNE = ("--workload", "short", "--sla", "ttft:p80<=100ms", "--budget", "20", "--max-num-seqs", "1")


@pytest.fixture
def stop_when(cli, stand_in, monkeypatch, tmp_path):
    """Gives a function that tunes until its test holds, and gives the tuning's JSON."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(schedule, "LEAST_S", 1.0)
    monkeypatch.setattr(schedule, "LONGEST_CHECK", 1)
    monkeypatch.setattr("bench.tune.trial_search.MOST_TRIALS", 2)
    model, save = (
        stand_in("m", slots=6, given={"--max-num-seqs 1": {"slots": 1}}),
        tunings.save_tuning,
    )

    def tune(is_far_enough, *options):
        def save_and_stop(db, tuning):
            save(db, tuning)
            if is_far_enough(tuning):
                raise sizeup.CancelledError

        with monkeypatch.context() as patch:
            patch.setattr(tunings, "save_tuning", save_and_stop)
            return cli("tune", model, *TUNE, *options, "--json").json

    return tune


def assert_refused(cli, cause):
    result = cli("resume", "--json")
    assert (result.status, result.json["best"]) == (2, None)
    assert cause in result.err
    assert "goes on from the last trial" not in result.err


def test_a_tuning_does_not_go_on_without_a_trial_or_a_check(cli, stop_when, monkeypatch):
    monkeypatch.setattr(schedule, "check_s", lambda tuning: 1.0)
    stopped = stop_when(lambda tuning: tuning.checks)
    for start in (*stopped["trials"], *stopped["checks"]):
        sizeup.open().delete(start["run"])
        assert_refused(cli, f"`sizeup restore {start['run']}`")
        sizeup.open().restore()
    baseline = stopped["trials"][0]["run"]
    sizeup.open().delete(baseline, for_good=True)
    assert_refused(cli, f"run {baseline}, which was erased")


def test_a_restored_trial_lets_the_tuning_go_on(cli, stop_when, monkeypatch):
    monkeypatch.setattr("bench.tune.trial_search.MOST_TRIALS", 1)
    (trial,) = stop_when(lambda tuning: tuning.trials)["trials"]
    sizeup.open().delete(trial["run"])
    assert_refused(cli, "sizeup restore")
    sizeup.open().restore()
    found = cli("resume", "--json").json
    assert (found["state"], found["trials"]) == ("finished", [trial])


def test_a_tuning_does_not_go_on_without_an_evaluation(cli, db, stop_when):
    Path("t.csv").write_text("text,label\nup,yes\ndown,no\n")
    stop_when(lambda tuning: tuning.trials, "--task", "t.csv")
    (trial,) = tunings.tunings_of_job(db, 1)[0].trials
    with db.conn:  # with nothing else, as release 0.2.0 deleted one
        db.execute("DELETE FROM evaluations WHERE id = ?", [trial.evaluation])
    assert_refused(cli, f"evaluation {trial.evaluation}, which was erased")


@pytest.mark.parametrize("trial_comes_back", [False, True])
def test_a_deleted_tuning_is_never_resumed_from_its_old_trials(
    cli, db, stop_when, monkeypatch, trial_comes_back
):
    monkeypatch.setattr("bench.tune.trial_search.MOST_TRIALS", 1)
    stopped, store = stop_when(lambda tuning: tuning.trials), sizeup.open()
    old = stopped["trials"][0]["run"]
    store.delete(old)
    if trial_comes_back:  # release 0.2.0 left a deleted tuning's trials in the bin
        with db.conn:
            db.execute("DELETE FROM tunings")
        store.restore(old)
    else:
        store.delete(stopped["id"])
        assert not runs.is_deleted(db, old)
        assert "nothing to resume" in cli("resume").err  # its job was erased with it
        return
    result = cli("resume", "--json")
    assert (result.json["state"], "starts afresh" in result.err) == ("finished", True)
    assert result.json["trials"][0]["run"] not in (None, old)


@pytest.mark.parametrize("then", ["runs --tunings", "delete", "python"])
def test_whatever_uses_the_store_next_recovers_a_killed_tuning(cli, db, stand_in, then):
    opened_before = sizeup.open()
    with subprocess.Popen(
        [sys.executable, "-m", "bench", "tune", stand_in("m"), *TUNE], cwd=ROOT
    ) as command:
        (job,) = eventually(lambda: jobs.active_jobs(db))
        eventually(lambda: runs.runs_of_job(db, job.id))
        command.kill()
    assert processes.marked(job.mark)
    (name,) = tunings.list_tunings(db)
    if then == "python":
        assert len(opened_before.tunings()) == 1
    else:
        words = ("delete", name, "--yes") if then == "delete" else then.split()
        assert cli(*words).status == 0
    assert (jobs.active_jobs(db), processes.marked(job.mark)) == ([], [])
    assert [x.state for x in jobs.ended_jobs(db)] == ([] if then == "delete" else ["failed"])
