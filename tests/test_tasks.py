"""Tasks from users' files, and the generated ones."""

import io
import json

import openpyxl
import pytest

from bench.core.errors import InputError
from bench.core.evaluation import Reply
from bench.core.option_groups import TaskOptions
from bench.evaluate.task_preview import first_request, preview
from bench.formats import tasks
from bench.formats.task_columns import Columns, ColumnsError
from bench.formats.tasks import read_task
from bench.scoring.marking import mark
from bench.service.tasks import as_workload, built_in, task_from, with_options

TICKETS = """id,subject,body,label
1,Refund,"Charged twice, sadly",Billing
2,Café,Cannot sign in,account access
3,Invoice,Where is it?,billing
4,Crash,It stops,
5,Reset,No mail came, Account  Access
6,Card,It was declined,billing
"""


def read(text, **columns):
    return read_task("f", text.encode(), Columns(**columns))


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def answers(found):
    return [item.expected[0] for item in found.items]


def workbook(rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def test_tickets_keep_their_subject_and_say_what_was_left_out():
    found = read(TICKETS)
    assert found.columns == Columns("subject + body", "label")
    assert found.task.scoring.labels == ("account access", "billing")
    assert [item.number for item in found.items] == [1, 2, 3, 5, 6]
    assert json.loads(first_request(found.task, found.items))["messages"][0]["content"] == (
        "Choose the one label that fits, from: account access, billing. Reply with that label "
        "alone.\n\nsubject: Refund\n\nbody: Charged twice, sadly"
    )
    said = " ".join(preview(found.task, found.items))
    assert "no expected answer: 1 row (line 5)" in said
    assert '"Billing" as "billing"' in said
    assert "Not used: id." in said
    assert read(TICKETS, input=found.columns.input, expected="Label") == found


@pytest.mark.parametrize(
    "data",
    [
        TICKETS.replace("\n", "\r\n").encode("utf-8-sig"),
        TICKETS.encode("utf-16"),
        ("Tickets, March\n\n" + TICKETS + ",,,\n").encode(),
        TICKETS.replace(",", "\t").replace("twice\t", "twice,").encode(),
        TICKETS.replace(",", ";").replace("twice;", "twice,").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_task(data):
    assert read_task("f", data).task.key == read(TICKETS).task.key


@pytest.mark.parametrize("typed", ["Café.", "cafe\u0301", "ｃａｆé", "**café**"])
def test_a_label_that_was_typed_another_way_is_the_same_label(typed):
    found = read(f"text,label\na,café\nb,café\nc,{typed}\nd,C++\ne,.NET")
    assert found.task.scoring.labels == (".NET", "C++", "café")


def test_a_lone_minus_sign_is_not_taken_for_another_encoding():
    rows = "What is half of 5?,2.5\nWhat is 3 less 10?,−7\nWhat is an eighth?,0.125\n"
    found = read(f"question,answer\n{rows}")
    assert (found.task.scoring.scorer, answers(found)) == ("number", ["2.5", "-7", "0.125"])


def test_a_word_among_numbers_and_a_total_row_are_said():
    notes = " ".join(read("question,answer\na,1\nb,n/a\nc,3\nTotal,4").task.notes)
    assert 'numbers, but not "n/a"' in notes
    assert "(line 5) looks like a sheet's total" in notes


def test_a_workbook_gives_numbers_as_it_shows_them():
    found = read_task("f", workbook([["Question", "Answer"], ["A tenth?", 0.1], [1.5, 12.0]]))
    assert (found.task.scoring.scorer, answers(found)) == ("number", ["0.1", "12"])
    assert '"1.5"' in found.items[1].request


@pytest.mark.parametrize(
    ("column", "values", "scorer", "expected"),
    [
        ("label", [0, 1.0, 1], "label", ["0", "1", "1"]),
        ("label", [True, False], "label", ["true", "false"]),
        ("answer", ["So 9 * 2.\n#### 18", "#### 1,200"], "number", ["18", "1,200"]),
        ("answer", ["1,5", "1.234", "−2", "(3)"], "number", ["1.5", "1234", "-2", "-3"]),
        ("answer", ["Paris", "Rome"], "exact", ["Paris", "Rome"]),
        ("output", [{"a": 1}, '{"a": 2}'], "json", ['{"a": 1}', '{"a": 2}']),
        ("expected", ["Should_Refuse", "answer"], "refusal", ["refuse", "answer"]),
        ("should_refuse", [True, False], "refusal", ["refuse", "answer"]),
        ("facts", [["Oslo", "May"]], "contains", ["Oslo"]),
        ("ideal", ["word " * 20], "judge", ["word " * 19 + "word"]),
    ],
)
def test_the_scorer_is_guessed_from_the_answers(column, values, scorer, expected):
    found = read(json.dumps([{"text": f"q{n}", column: x} for n, x in enumerate(values)]))
    assert (found.task.scoring.scorer, answers(found)) == (scorer, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label,category\na,x,y\n", "could be in any of: label, category"),
        ("text,question,label\na,b,x\n", "could be in any of: text, question"),
        ("text,label,label\na,x,y\n", "could be in any of: label, label 3"),
        ("Anfrage,Klasse,Tag\na,x,y\n", "Its columns are: Anfrage, Klasse, Tag"),
    ],
)
def test_unclear_columns_are_offered_and_never_guessed(text, message):
    with pytest.raises(ColumnsError, match=message) as caught:
        read(text)
    first, second, _ = caught.value.headers
    assert read(text, input=first, expected=second).columns == Columns(first, second)


def test_several_expected_columns_make_an_object():
    found = read("text,city,total\na,Oslo,3\nb,,4\n", expected="city + total")
    assert json.loads(found.items[1].expected[0]) == {"city": None, "total": "4"}
    assert '"city", "total"' in found.task.instruction


def test_messages_go_as_written_without_their_answer():
    asked = [{"role": "system", "content": "Sort."}, {"role": "user", "content": "Hi"}]
    turns = [*asked, {"role": "assistant", "content": "spam"}]
    shape = {"response_format": {"type": "json_object"}, "max_tokens": 5}
    plain = {"messages": turns, "priority": "high", **shape}
    batch = {"custom_id": "1", "body": {"model": "m", "messages": asked, **shape}, "ideal": "spam"}
    for found in (read(lines(plain)), read(lines(batch))):
        assert found.task.request(found.items[0]) == {"temperature": 0, "messages": asked, **shape}
        assert answers(found) == ["spam"]


def test_repeats_and_clashes_are_said():
    notes = " ".join(read("text,label\na,x\nb,y\na,y\nb,y\n").task.notes)
    assert "Repeats of an earlier row: 1 row" in notes
    assert "different expected answers in items 1, 3" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text\na\n", "two columns"),
        ("[]", "empty list"),
        ('["a"]', "should be an object"),
        ("text,label\na,\n,b\n", "No row of f has both"),
        ("text,label\n" + "a,b\n" * 11, "limit of 10 items"),
        (lines({"messages": [{"role": "robot", "content": "a"}], "label": "x"}), "robot"),
    ],
)
def test_a_bad_file_names_its_fault(text, message, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_ITEMS", 10)
    with pytest.raises(InputError, match=message):
        read(text)


def test_another_scorer_or_limit_changes_no_request():
    found = read(TICKETS)
    task = with_options(found, TaskOptions(scorer="exact", limit=2, seed=0))
    assert task.request(found.items[0]) == found.task.request(found.items[0])
    assert (task.count, task.scoring.labels) == (2, ())
    assert with_options(found, TaskOptions(instruction="")).instruction == ""
    assert with_options(found, TaskOptions(max_tokens=9)).max_tokens_given


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"scorer": "judge"}, "--judge-endpoint"),
        ({"scorer": "number"}, "not a number"),
        ({"scorer": "bleu"}, "no scorer"),
        ({"rubric": "Be fair."}, "--rubric cannot be used"),
        ({"input_column": "text"}, "--input-column cannot be used"),
    ],
)
def test_options_that_cannot_be_met_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        task_from(TaskOptions(name="classification", **given))


def test_as_a_workload_it_sends_the_scored_requests():
    task, items = task_from(TaskOptions(name="extraction", limit=5))
    workload, upload = as_workload(task, items)
    assert workload.as_written
    assert not workload.force_length
    assert list(map(json.loads, upload.original.requests)) == [
        task.request(item) for item in task.sample(items)
    ]


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("classification", "items-1e437f699068e656"),
        ("extraction", "items-b796075e5f5148cf"),
        ("summary", "items-23db69f3d197c9b4"),
    ],
)
def test_a_generated_task_never_changes_and_its_own_answers_are_right(name, digest):
    found = built_in(name)
    assert found.task.digest == digest
    assert with_options(found, TaskOptions()) == found.task
    assert len({item.request for item in found.items}) == 100
    marks = {mark(found.task.scoring, x, Reply(", ".join(x.expected))).outcome for x in found.items}
    assert marks == {"correct"}
