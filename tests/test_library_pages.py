"""Reading answers, telling evaluations apart, and finding or starting tunings on the pages."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from bench.core.evaluation import Evaluation, EvaluationWithAnswers, MarkedReply, Reply
from bench.core.option_groups import TaskOptions
from bench.core.setups import EngineSettings, Setup
from bench.evaluate.answer_list import AnswerList
from bench.export.answers import side_by_side_csv
from bench.formats.tasks import read_task
from bench.scoring.marking import mark
from bench.service import saved_inputs, task_choice, tasks, tuning
from bench.service.library import Library
from bench.store.evaluations import add_with_answers
from bench.store.runs import add_run
from tests.helpers import searched
from tests.page_tester import PageTester
from tests.releases.make import FOLDER

URL = "http://127.0.0.1:9"
ORDERS = "\n".join(
    json.dumps({"text": f"=order {n}", "expected": {"city": "Oslo", "total": n}})
    for n in range(1, 101)
)


def careful(number):
    return Reply(json.dumps({"city": "Oslo", "total": number}))


def careless(number):
    odd_ones = {1: Reply("=1+1"), 3: Reply('{"ci', cut_off=True), 5: Reply(error="HTTP 500")}
    return odd_ones.get(number) or careful(number if number % 2 else -1)


@pytest.fixture
def evaluate(db):
    def keep(name, model, reply=careful, endpoint=URL, **options):
        parsed = read_task("orders.jsonl", ORDERS.encode())
        task = tasks.with_options(parsed, TaskOptions(**options))
        answers = tuple(
            MarkedReply(
                item.number, reply(item.number), mark(task.scoring, item, reply(item.number))
            )
            for item in task.sample(parsed.items)
        )
        started = datetime(2026, 5, 4, 9, 30, tzinfo=UTC)
        evaluation = Evaluation(
            id=name, model=model, task=task, setup=Setup(endpoint=endpoint), created_at=started
        )
        whole = EvaluationWithAnswers(evaluation, answers, parsed.items)
        add_with_answers(db, whole)
        return whole

    return keep


def test_every_disagreement_can_be_read_even_with_no_verdict(monkeypatch, evaluate):
    evaluate("e1", "m")
    evaluate("e2", "n", careless)
    task = saved_inputs.save_input(Library(), "task", task_choice.TaskChoice("e1"))
    page = PageTester(
        monkeypatch, a="m", b="n", endpoint_a=URL, endpoint_b=URL, task=task, tab="Accuracy"
    )
    assert "No verdict yet." in page.text
    assert "Showing 1 to 20 of 52." in page.text
    page.set("Page (1 to 3)", 3)
    wrong = '{"city": "Oslo", "total": -1}'
    assert page.text.endswith(f"n Wrong {wrong} Wrong fields: total Read as: {wrong}")
    assert "Item 100 =order 100" in page.text
    assert "n Unreadable =1+1 Why:" in page.set("Show", "unreadable").text
    assert 'n Cut off {"ci' in page.set("Show", "cut_off").text
    assert "n Failed Error: HTTP 500" in page.set("Show", "failed").text
    assert "Showing 1 to 20 of 100." in page.set("Answers of", 2).text


def test_the_download_has_every_item_and_no_formula(evaluate):
    answers = AnswerList(["@m", "n"], [evaluate("e1", "m"), evaluate("e2", "n", careless)])
    data = side_by_side_csv(answers, answers.views["disagreements"])
    first, second, *rest = csv.DictReader(io.StringIO(data.decode("utf-8-sig")))
    assert (first["input"], first["n: answer"], len(rest)) == ("'=order 1", "'=1+1", 50)
    assert (second["'@m: outcome"], second["n: wrong fields"]) == ("correct", "total")


def test_evaluations_of_one_model_say_how_they_differ(monkeypatch, cli, evaluate):
    opening = "Read the order with great care, as a clerk would, and then reply "
    evaluate("e1", "m", instruction=f"{opening}in JSON.")
    evaluate("e2", "m", instruction=f"{opening}in *English*.", limit=10, max_tokens=9)
    evaluate("e3", "m", endpoint="http://127.0.0.1:8/v1", instruction="", scorer="exact")
    page = PageTester(monkeypatch, "library", library_tab="Evaluations", evaluation="e2")
    options = page.widget("Open an evaluation").options
    for shown in (" ".join(options), " ".join(cli("runs", "--evaluations").out.split())):
        for text in ("in JSON.”", "in *English*.”", "instruction: none", "token limit: 9;"):
            assert text in shown
        for text in ("127.0.0.1:8", "scorer: exact", "items: 10 of 100", "2026-05-04 09:30 UTC"):
            assert text in shown
    for shown in (page.text, " ".join(cli("runs", "e2").out.split())):
        assert f"Instruction {opening}in *English*. Asked for free text Token limit 9 " in shown


def test_runs_that_would_look_the_same_say_how_they_differ(cli, db):
    for precision in ("int4", "fp8"):
        setup = Setup(settings=EngineSettings(precision=precision))
        add_run(db, replace(searched(), id=f"r{len(precision)}", setup=setup))
    assert all(f"precision: {name}" in cli("runs").out for name in ("int4", "fp8"))


def test_a_stored_tuning_can_be_read_used_and_deleted(monkeypatch, store, stand_in):
    store.write_bytes(gzip.decompress((FOLDER / "0.2.0" / "store.sqlite.gz").read_bytes()))
    (stored,) = tuning.stored(Library()).values()
    page = PageTester(monkeypatch, "library", library_tab="Tunings")
    assert "Serve it with maximum sequences" in page.text
    workspace = page.press("Use these settings in Compare").workspace
    assert (page.switched_to, workspace.selection.specs[0].model) == (["Compare"], stored.best)
    assert (workspace.workload, workspace.draft.preset_sla) == (stored.workload, stored.sla)
    assert "or a folder on this machine" in PageTester(monkeypatch, **workspace.query()).text
    page.open(f"delete-{stored.id}").press("Delete this tuning")
    assert (tuning.stored(Library()), Library().has_run(stored.best)) == ({}, True)


def test_one_model_can_be_tuned_alone(monkeypatch, stand_in):
    orders = []
    monkeypatch.setattr("bench.ui.actions.start_job", orders.append)
    one, two = str(stand_in("one")), str(stand_in("two"))
    PageTester(monkeypatch, "library", library_tab="Tunings", tune_model=one).press("Tune one")
    page = PageTester(monkeypatch, a=one, b=two, max_num_seqs_b="4", tab="Tune")
    page.set("Models to tune", "b").press("Tune two")
    tuned = [[(x.model, x.settings.max_num_seqs) for x in order.candidates] for order in orders]
    assert tuned == [[(one, None)], [(two, 4)]]
    assert all(order.tunes for order in orders)
