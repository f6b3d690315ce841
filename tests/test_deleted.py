"""A deletion can be undone."""

import io

from msgspec.structs import replace

from bench.store import jobs, runs
from bench.store.deleted import list_deleted, restore_run
from tests.helpers import reported, searched
from tests.jobs import order


def ids(db):
    return [run.id for run in runs.list_runs(db) if not run.built_in]


def test_a_restored_run_has_its_requests_label_place_and_job(cli, db):
    job_id = jobs.add_job(db, order("model"))
    jobs.end_job(db, job_id, "finished")
    runs.add_run(db, reported("older", 1))
    runs.add_run(db, searched(), job_id, 0)
    runs.label_run(db, "model", "mine")
    before = cli("runs", "model", "--json").json, runs.load_run(db, "model")
    assert "sizeup restore model" in cli("delete", "model", "--yes").err
    runs.add_run(db, reported("newer", 1))
    assert "sizeup restore model" in cli("runs", "model").err
    assert cli("runs", "--deleted", "--json").json == [
        {"id": "model", "model": "model", "label": "mine"}
    ]
    assert cli("restore").status == 0
    assert (cli("runs", "model", "--json").json, runs.load_run(db, "model")) == before
    assert ids(db) == ["newer-1", "model", "older-1"]
    assert (runs.runs_of_job(db, job_id), list_deleted(db)) == ({0: "model"}, [])
    assert "nothing to restore" in cli("restore").err


def test_the_question_names_the_run(cli, db, monkeypatch):
    runs.add_run(db, replace(reported("alpha", 1), label="mine"))
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "Delete alpha-1 (alpha, mine, api)?" in cli("delete", "alpha-1").out
    assert ids(db) == ["alpha-1"]


def test_erasing_takes_a_run_whether_or_not_it_was_deleted_first(cli, db):
    runs.merge_runs(db, [reported("one", 1), reported("two", 1)])
    runs.delete_run(db, "one-1")
    for run_id in ("one-1", "two-1"):
        assert cli("delete", run_id, "--for-good", "--yes").status == 0
        assert "no deleted run" in cli("restore", run_id).err
    assert (ids(db), list_deleted(db)) == ([], [])


def test_a_restore_never_overwrites_a_run_that_took_the_id(cli, db):
    runs.add_run(db, replace(reported("m", 1), label="original"))
    runs.delete_run(db, "m-1")
    runs.add_run(db, replace(reported("m", 1), label="imported"))
    assert "--for-good" in cli("restore", "m-1").err
    cli("delete", "m-1", "--for-good", "--yes")
    assert (cli("restore", "m-1").status, runs.load_run(db, "m-1").label) == (0, "original")


def test_a_job_keeps_the_run_that_it_measured_in_place_of_a_deleted_one(db):
    job_id = jobs.add_job(db, order("model"))
    runs.add_run(db, reported("first", 1), job_id, 0)
    runs.delete_run(db, "first-1")
    runs.add_run(db, reported("second", 1), job_id, 0)
    restore_run(db, "first-1")
    assert (runs.runs_of_job(db, job_id), ids(db)) == ({0: "second-1"}, ["second-1", "first-1"])


def test_a_restored_run_gives_the_same_verdict_as_before(cli, db):
    for model, slots in (("slow", 8), ("quick", 16)):
        runs.add_run(db, replace(searched(slots, model=model), id=f"{model}-run"))
    cli("price", "quick-run", "--monthly", 123)
    compare = ("compare", "slow-run", "quick-run", "--json")
    before = cli(*compare).json
    cli("delete", "quick-run", "--yes")
    refused = cli(*compare)
    assert (refused.status, "sizeup restore quick-run" in " ".join(refused.err.split())) == (
        2,
        True,
    )
    cli("restore")
    assert cli(*compare).json == before
