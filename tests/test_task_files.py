"""Task files and schemas as people save them, read through the command."""

import json
from pathlib import Path

import pytest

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
