"""A schema's patterns are checked promptly, or the answer is left without a mark."""

import json

import jsonschema
import pytest

from bench.core.errors import InputError
from bench.core.evaluation import Reply
from bench.core.task import Item, Scoring
from bench.scoring import schemas
from bench.scoring.marking import mark
from tests.chat_server import ChatServer, says

WORDS = "^([A-Za-z]+ ?)+$"
SENTENCE = "The customer did not give a name anywhere in the ticket that was sent to us today."
ENDLESS, NEAR_MISS = r"^(a|aa)+\1$", "a" * 80 + "!"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"


def outcome(schema, answer, *expected):
    scoring = Scoring(scorer="json", schema=json.dumps(schema))
    return mark(scoring, Item(1, "{}", expected), Reply(json.dumps(answer))).outcome


def test_a_long_sentence_that_breaks_the_pattern_is_wrong(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schema = {"type": "object", "properties": {"name": {"type": "string", "pattern": WORDS}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    rows = [{"input": name, "expected": {"name": name}} for name in ("Ann Lee", SENTENCE)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def echo(body):
        return says(json.dumps({"name": body["messages"][-1]["content"].splitlines()[-1]}))

    server = ChatServer(echo)
    try:
        task = ("--task", "t.jsonl", "--schema", "schema.json")
        result = cli("evaluate", "m", *task, "--endpoint", server.url, "--json")
    finally:
        server.stop()
    assert result.status == 0, result.err
    (found,) = result.json["evaluations"]
    assert (found["items"], found["correct"], found["failed"]) == (2, 1, 0)


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": WORDS}},
        {"patternProperties": {WORDS: True}, "additionalProperties": False},
        {"patternProperties": {WORDS: True}, "unevaluatedProperties": False},
        {"$schema": DRAFT_2019, "patternProperties": {WORDS: {}}, "unevaluatedProperties": False},
    ],
)
def test_every_keyword_that_uses_a_pattern_gives_its_answer(schema):
    assert outcome(schema, {"Ann Lee": 1}) == "correct"
    assert outcome(schema, {SENTENCE: 1}) == "wrong"


@pytest.mark.parametrize(
    ("pattern", "good", "bad"), [(r"^(?!\.)\w+$", "José", ".Jo"), (r"^(\d)\1$", "77", "78")]
)
def test_lookaheads_accents_and_backreferences_work(pattern, good, bad):
    schema = {"items": {"pattern": pattern}}
    assert (outcome(schema, [good]), outcome(schema, [bad])) == ("correct", "wrong")


@pytest.mark.parametrize("rule", [{"pattern": ENDLESS}, {"not": {"pattern": ENDLESS}}])
def test_a_check_that_cannot_finish_gives_no_mark_unless_a_field_is_wrong(rule, monkeypatch):
    monkeypatch.setattr(schemas, "MATCHING_LIMIT_S", 0.05)
    schema, answer = {"properties": {"name": rule}}, {"name": NEAR_MISS, "age": 3}
    assert outcome(schema, answer, '{"age": 3}') == "failed"
    assert outcome(schema, answer, '{"age": 4}') == "wrong"


def test_a_broken_pattern_in_an_old_draft_is_named():
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "patternProperties": {"(": {}}}
    with pytest.raises(InputError, match=r"pattern \( is not valid"):
        outcome(schema, {"name": 1})


def test_other_users_of_jsonschema_keep_pythons_own_patterns():
    fuzzy_only_in_regex = {"pattern": "^a{e<=1}$"}
    assert not jsonschema.Draft202012Validator(fuzzy_only_in_regex).is_valid("b")
