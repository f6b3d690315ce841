"""Task files and schemas as people save them, read through the command."""

import json
from pathlib import Path

import pytest

from bench.core.errors import printable
from bench.core.option_groups import TaskOptions
from bench.service.orders import load_task
from tests.chat_server import ChatServer, says

CASES = Path(__file__).parent / "cases" / "tasks"
NAMES = CASES / "schema-task.jsonl"
SCHEMA = {"type": "object", "required": ["zzz"], "properties": {"schema": {"type": "string"}}}
NAMED = {"name": "x", "strict": True, "schema": SCHEMA}
FUNCTION = {"name": "x", "description": "Finds a name.", "parameters": SCHEMA}


def correct_answers(cli, answer, *options):
    server = ChatServer(lambda body: says(json.dumps(answer)))
    try:
        result = cli("evaluate", "m", "--task", NAMES, *options, "--endpoint", server.url, "--json")
    finally:
        server.stop()
    assert result.status == 0, result.err
    (found,) = result.json["evaluations"]
    assert (found["items"], found["failed"]) == (2, 0)
    return found["correct"]


@pytest.mark.parametrize(
    ("schema", "answer", "correct"),
    [
        ("schema-wrapped.json", {"name": "Ann"}, 0),
        ("schema-wrapped.json", {"name": "Ann", "zzz": 1}, 1),
        ("schema-slow.json", {"name": "Ann"}, 1),
        ("schema-slow.json", {"name": "The customer gave no name anywhere in this ticket."}, 0),
    ],
)
def test_answers_are_checked_against_the_schema(cli, schema, answer, correct):
    assert correct_answers(cli, answer, "--schema", CASES / schema) == correct


@pytest.mark.parametrize(
    "wrapped",
    [
        SCHEMA,
        NAMED,
        {"type": "json_schema", "json_schema": NAMED},
        {"response_format": {"type": "json_schema", "json_schema": NAMED}},
        {"text": {"format": {"type": "json_schema", **NAMED}}},
        FUNCTION,
        {"type": "function", **FUNCTION},
        {"type": "function", "function": FUNCTION},
        [{"type": "function", "function": FUNCTION}],
        {"model": "m", "tools": [{"name": "x", "input_schema": SCHEMA}]},
    ],
)
def test_the_task_holds_the_schema_without_its_wrapper(wrapped, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(wrapped))
    task, _ = load_task(TaskOptions(name=str(NAMES), schema=str(tmp_path / "s.json")))
    assert json.loads(task.scoring.schema) == SCHEMA


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({}, "checks nothing"),
        ({"name": "string", "age": "number"}, "checks nothing"),
        ({"title": "Person", "properties": {}}, "checks nothing"),
        ({"type": "json_object"}, "checks nothing"),
        ({"name": "x", "schema": {"description": "A name."}}, "checks nothing"),
        ({"tools": [FUNCTION, FUNCTION]}, "a list of 2 definitions"),
    ],
)
def test_a_schema_that_cannot_check_an_answer_is_refused(cli, schema, cause):
    result = cli("evaluate", "--task", NAMES, "--schema", json.dumps(schema), "--preview")
    assert (result.status, cause in result.err) == (2, True)


def items_of(path):
    _, items = load_task(TaskOptions(name=str(path)))
    return [(json.loads(x.request)["messages"][0]["content"], *x.expected) for x in items]


@pytest.mark.parametrize(
    ("file", "count", "text", "label"),
    [
        ("quotes.tsv", 4, '"Awful service, never again', "negative"),
        ("pipe.md", 2, "ls | grep fails", "bug"),
        ("cp1250.csv", 12, "Dwukrotnie pobrano opłatę, proszę o zwrot 0", "płatność"),
        ("mac-roman.csv", 12, "I was charged £20 twice at the café, please refund 0", "billing"),
        ("nbsp.csv", 2, "Charged twice می\u200cخواهم 山田 太郎", "a"),
    ],
)
def test_the_preview_shows_the_item_as_it_was_written(cli, file, count, text, label):
    preview = cli("evaluate", "--task", CASES / file, "--instruction", "", "--preview").out
    assert f"has {count} items" in preview
    assert json.dumps(text, ensure_ascii=False) in preview
    assert items_of(CASES / file)[0][1] == label


@pytest.mark.parametrize("space", "\t\r\x0b\x0c\x1f\x85\xa0\u2003\u200b\u2028\u2029\u202f\u3000")
def test_any_whitespace_is_printed_as_a_space(space):
    assert printable(f"Charged{space}twice\x1b\r\n") == "Charged twice\n"


@pytest.mark.parametrize(
    ("table", "first"),
    [
        ('text\tlabel\n"Great" service\ta\nx\tb\n', '"Great" service'),
        ('text\tlabel\n"Awful\ta\nIt is 27"\tb\n', '"Awful'),
        ('text\tlabel\n"Two\nlines, ""quoted"""\ta\nx\tb\n', 'Two\nlines, "quoted"'),
        ('text,label\n"Great" service,a\nx,b\n', '"Great" service'),
        ('text,label\n"One, two" ,a\nx,b\n', "One, two"),
        ('text,label\nIt is 27",a\n"x" ,b\n', 'It is 27"'),
        ('| text | label |\n|-|-|\n| "Awful | a |\n| It is 27" | b |\n', '"Awful'),
        ("|text|label\n0|From pandas|a\n1|x|b\n", "From pandas"),
        ("| text | label |\n|-|-|\nNo outer bars | a\n| x | b |\n", "No outer bars"),
        ("text | label\n--- | ---\nC:\\new \\| more | a\nx | b\n", "C:\\new | more"),
    ],
)
def test_quotes_and_bars_in_a_cell_are_kept(tmp_path, table, first):
    (tmp_path / "t.txt").write_text(table)
    (text, label), (_, other) = items_of(tmp_path / "t.txt")
    assert (text, label, other) == (first, "a", "b")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('text,label\n"Awful,a\nLovely,b\nThe 27" screen,b\n', "line 2: a quote is not closed"),
        ('text,label\nLovely,b\n"Awful,a', "line 3: a quote is not closed"),
        ('// A comment\n{"text": "x", "label": "a"}\n', "line 1: not valid JSON"),
        ("| text | label |\n|---|---|\n| `ls | grep` | a |\n", "line 3 has more cells"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(cli, tmp_path, table, cause):
    (tmp_path / "t.txt").write_text(table)
    result = cli("evaluate", "--task", tmp_path / "t.txt", "--preview")
    assert (result.status, f"t.txt, {cause}" in result.err) == (2, True)
