"""What is deleted for good takes its text along, unless something else uses it."""

import gzip
import io
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

import sizeup
from bench.compare.request import CompareRequest
from bench.compare.snapshot import freeze
from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.job_order import JobOrder
from bench.core.option_groups import TaskOptions
from bench.core.setups import Setup
from bench.core.sla import Sla
from bench.core.tuning import Tuning, TuningRole
from bench.core.workload import with_upload
from bench.formats.task_columns import Columns
from bench.formats.uploads import read_with_original
from bench.jobs.runner import log_path
from bench.service import comparisons, evaluation_lookup, links, saved_inputs, task_choice, tasks
from bench.service.library import Library
from bench.store import erasure, evaluations, jobs, runs, tunings
from bench.store.uploads import save_upload
from benchmarks.harness import free_port
from tests.chat_server import ChatServer, number_in, says
from tests.erased import INSTRUCTION, PRIVATE, found_in, tickets
from tests.helpers import searched
from tests.releases.make import FOLDER

ALL = list(PRIVATE)


@pytest.fixture(autouse=True)
def held_open(db, tmp_path, monkeypatch):
    """As the app does, which keeps the WAL from being removed when a command ends."""
    monkeypatch.chdir(tmp_path)
    tickets("t.csv")


@pytest.fixture
def server():
    started = ChatServer(lambda body: says(f"okapi-{number_in(body) % 2}"))
    yield started
    started.stop()


@pytest.fixture
def evaluate(cli, server):
    def call(*options, model="m", task="t.csv", instruction=INSTRUCTION):
        options = ("--task", task, "--instruction", instruction, *options)
        result = cli("evaluate", model, "--endpoint", server.url, "--json", *options)
        assert result.status == 0, result.err
        return result.json["evaluations"][0]["id"]

    return call


@pytest.fixture
def delete(cli):
    def call(name, *options):
        result = cli("delete", name, "--yes", *options)
        assert result.status == 0, result.err
        return " ".join(result.err.split())

    return call


def the_task(**options):
    return tasks.task_from(TaskOptions(name="t.csv", **{"instruction": INSTRUCTION} | options))


def ended_job(db, order, state="finished"):
    job_id = jobs.add_job(db, order)
    jobs.end_job(db, job_id, state)
    return job_id


def add_run(db, name, workload=None, endpoint=None, job=None, **fields):
    setup = Setup(gpu="RTX 3090", endpoint=endpoint, served_name=name, checkpoint=name)
    workload = workload or catalogue.workloads()["api"]
    run = replace(searched(), id=f"{name}-run", model=name, workload=workload, setup=setup)
    runs.add_run(db, replace(run, **fields), job, job and len(runs.runs_of_job(db, job)))


def prompts_job(db, store):
    """As a page leaves it: the whole file, the part that is sent, the workload and a log."""
    data = b"prompt,max_tokens\n" + b"".join(b"zebrafish %d,9\n" % n for n in range(9))
    whole = read_with_original("p.csv", data)
    workload, sent = with_upload("p.csv", whole, catalogue.workloads()["api"], None, 5)
    save_upload(db, whole)
    save_upload(db, sent)
    saved_inputs.save_input(Library(), "workload", workload)
    job = ended_job(db, JobOrder(candidates=(CandidateSpec(model="m"),), workload=workload, seed=0))
    log_path(store, job).write_text("ValueError: zebrafish 3")
    return job, workload


def test_deleting_an_evaluation_erases_its_text(cli, evaluate, store, monkeypatch):
    name = evaluate()
    assert found_in(store) == ALL
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    result = cli("delete", name)
    assert "The text of its file will be erased" in result.out
    assert ("The text of its file has been erased" in result.err, found_in(store)) == (True, [])


def test_a_sibling_keeps_the_text_and_is_named(cli, evaluate, store, monkeypatch):
    first, second = evaluate(), evaluate(model="other")
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    assert f"used by evaluation {second}." in cli("delete", first).out
    python = sizeup.open()
    assert python.delete(first) == [
        f"The text of its file stays in the store, as it is used by evaluation {second}."
    ]
    assert len(Library().load_with_answers(second).items) == 30
    python.delete(second)
    assert found_in(store) == []


def test_an_instruction_goes_although_its_items_stay(evaluate, delete, store):
    name, _ = evaluate(), evaluate(instruction="Sort these.")
    delete(name)
    assert found_in(store) == [b"zebrafish", b"okapi"]


def test_other_holders_of_the_same_words_are_named(evaluate, delete):
    name, longer = evaluate(), evaluate(task=tickets("longer.csv", rows=40))
    other = evaluate(task=tickets("other.csv", word="quokka"))
    said = delete(name)
    assert (
        f"used by evaluation {longer}. The same instruction is used by evaluation {other}." in said
    )


def test_a_sibling_does_not_bring_a_deleted_evaluation_back(cli, db, server, evaluate, delete):
    for model in ("m", "other"):
        add_run(db, model, endpoint=server.url)
    name, rival = evaluate(), evaluate(model="other")
    evaluate("--scorer", "exact")
    delete(name)
    before = set(Library().evaluations())
    assert cli("compare", "m-run", "other-run", "--task", rival).status == 0
    made = [one.model for one in Library().evaluations().values() if one.id not in before]
    assert "m" not in made
    assert evaluate() not in before


def test_all_that_a_page_kept_of_the_file_goes_and_nothing_else(evaluate, delete, store):
    page, data = Library(), Path("t.csv").read_bytes()

    def prepare(name, data):
        choice = task_choice.of_file(page, name, data)
        for step in (
            replace(choice, columns=Columns("label", "text")).with_option("scorer", "exact"),
            choice.with_option("instruction", "An earlier narwhal."),
            choice.with_option("instruction", INSTRUCTION).with_option("limit", 3),
        ):
            saved_inputs.save_input(page, "task", step)
            task = task_choice.task_of(page, step)
            saved_inputs.store_upload(page, tasks.as_workload(task, page.items(task.digest))[1])
        return task

    unrelated = task_choice.of_file(page, "t.csv", b"text,label\nquokka 1,a\nquokka 2,b\n")
    prepare("renamed.csv", data)
    delete(evaluate())
    assert found_in(store) == []
    assert len(task_choice.read(page, unrelated).items) == 2
    assert len(page.items(prepare("renamed.csv", data).digest)) == 30


def test_a_run_of_the_task_keeps_its_order_until_it_is_erased(db, evaluate, delete, store):
    name, (task, items) = evaluate(), the_task()
    workload, upload = tasks.as_workload(task, items)
    save_upload(db, upload)
    job = ended_job(
        db, JobOrder(candidates=(CandidateSpec(model="m"),), workload=workload, seed=0, task=task)
    )
    evaluations.link_to_job(db, name, job, 0)
    add_run(db, "m", workload, job=job)
    assert found_in(store) == ALL
    delete("m-run")
    assert "used by run m-run in the bin." in delete(name)
    assert jobs.get_job(db, job).order.task == task
    delete("m-run", "--for-good")
    assert (found_in(store), erasure.list_jobs(db)) == ([], [])


def test_a_run_of_another_workload_keeps_its_job_but_not_the_task(db, evaluate, delete, store):
    name, api = evaluate(), catalogue.workloads()["api"]
    job = ended_job(
        db,
        JobOrder(candidates=(CandidateSpec(model="m"),), workload=api, seed=0, task=the_task()[0]),
    )
    add_run(db, "m", job=job)
    delete(name)
    assert (found_in(store), jobs.get_job(db, job).order.workload) == ([], api)


def test_a_waiting_job_keeps_the_text_and_is_named(db, evaluate, delete):
    name, (task, items) = evaluate(), the_task()
    job = jobs.add_job(db, evaluation_lookup.order_for([CandidateSpec(model="m")], task))
    assert f"used by job {job}." in delete(name)
    assert evaluations.items_of(db, task) == items


def test_a_stopped_job_goes_with_the_last_evaluation_of_its_task(db, evaluate, delete, store):
    job = ended_job(
        db, evaluation_lookup.order_for([CandidateSpec(model="m")], the_task()[0]), "failed"
    )
    saved_inputs.await_job(Library(), job)
    first, last = evaluate(), evaluate(model="other")
    assert f"and stopped job {job}." in delete(first)
    assert f"Job {job}, which was stopped, can no longer be resumed." in delete(last)
    assert (found_in(store), saved_inputs.awaited(Library())) == ([], None)


def test_a_link_with_answers_is_named(db, server, evaluate, delete):
    for model in ("m", "other"):
        add_run(db, model, endpoint=server.url)
    name, rival = evaluate(), evaluate(model="other")
    python = sizeup.open()
    for with_answers in (False, True):
        python.compare("m-run", "other-run", task=name, with_answers=with_answers).share()
    delete(name)
    assert f"used by link {python.links()[0].id}." in delete(rival)


def test_erasing_the_last_run_of_a_file_erases_its_prompts(db, delete, store):
    built_in = erasure.list_uploads(db)
    job, workload = prompts_job(db, store)
    for model in ("m", "other"):
        add_run(db, model, workload, job=job)
    library = Library()
    question = comparisons.compare(library, CompareRequest(names=("m-run", "other-run"))).question
    sample = saved_inputs.load_upload(library, workload.upload).prompts
    link = links.share(library, freeze(question, prompts=sample))
    assert f"used by run other-run and link {link.id}." in delete("m-run", "--for-good")
    assert len(erasure.list_uploads(db)) == len(built_in) + 3
    delete("other-run", "--for-good")
    assert (found_in(store), erasure.list_uploads(db), erasure.list_jobs(db)) == ([], built_in, [])


def test_deleting_a_tuning_erases_its_prompts(db, delete, store):
    job, workload = prompts_job(db, store)
    tuning = Tuning(id="tuning", model="m", workload=workload, sla=Sla(), budget_s=9)
    tunings.add_tuning(db, tuning, job, 0)
    add_run(db, "m", workload, job=job, part_of=TuningRole("tuning", "trial", 9))
    assert "The text of its file has been erased" in delete("tuning")
    assert (found_in(store), erasure.list_jobs(db)) == ([], [])


def test_erasing_keeps_the_order_of_runs_and_the_places_of_those_in_the_bin(cli, db, delete):
    for name in "abcd":
        add_run(db, name)
    delete("c-run")
    delete("a-run", "--for-good")
    cli("restore")
    assert [run.model for run in runs.list_runs(db)[:3]] == ["d", "c", "b"]


def test_a_reader_that_keeps_the_text_in_the_files_is_reported(db, evaluate, delete, monkeypatch):
    monkeypatch.setattr(erasure, "READERS_WAIT_S", 0)
    name = evaluate()
    db.execute("BEGIN")
    db.execute("SELECT * FROM uploads").fetchall()
    assert "Another program is reading the store" in delete(name)


def test_a_revoked_link_leaves_no_title_or_note(cli, store):
    library, title, note = Library(), "Project zebrafish", "For the narwhal desk."
    question = comparisons.compare(
        library, CompareRequest(names=("mistral-7b", "gemma-2-9b"))
    ).question
    saved_inputs.save_input(library, "note", note)
    saved_inputs.await_job(library, 1, "a=x&title=Project+zebrafish")
    link = links.share(library, freeze(question, title, note))
    assert found_in(store) == [b"zebrafish", b"narwhal"]
    (listed,) = cli("links", link.id, "--revoke", "--json").json
    assert (listed["title"], found_in(store)) == ("", [])


def test_an_upgrade_erases_what_earlier_deletions_left_and_nothing_else(tmp_path):
    old = tmp_path / "old.sqlite"
    old.write_bytes(gzip.decompress((FOLDER / "0.2.0" / "store.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(old)) as connection, connection:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("DELETE FROM evaluations WHERE NOT built_in")
        connection.execute("UPDATE links SET title = 'zebrafish' WHERE snapshot IS NULL")
        connection.execute("INSERT INTO meta VALUES ('freed', ?)", ["narwhal " * 9999])
        connection.execute("DELETE FROM meta WHERE key = 'freed'")
        uploads = {digest for (digest,) in connection.execute("SELECT digest FROM uploads")}
    words = [b"zebrafish", b"narwhal", b"ticket 1"]
    assert found_in(old, words) == words
    with Library(old).open() as db:
        assert found_in(old, words) == []
        assert uploads - set(erasure.list_uploads(db)) == {"items-275b99e742c8906d"}
        assert [job.id for job in erasure.list_jobs(db)] == [1, 2, 3, 4, 6]
        assert jobs.get_job(db, 6).order.task is None


def test_a_job_that_made_nothing_can_be_deleted_with_its_text(cli, store, tmp_path):
    task = tmp_path / "failed.csv"
    task.write_text("text,label\nzebra-crossing refund,a\nsecond ticket,b\nthird one,a\n")
    failed = cli("evaluate", "m", "--endpoint", f"http://127.0.0.1:{free_port()}", "--task", task)
    assert (failed.status, "`sizeup delete 1` erases it" in failed.err) == (2, True)
    assert cli("delete", 1, "--yes").status == 0
    files = [path for path in store.parent.rglob("*") if path.is_file() and path != task]
    assert [path for path in files if b"zebra-crossing" in path.read_bytes()] == []
    assert "There is no job 1" in cli("delete", 1, "--yes").err
