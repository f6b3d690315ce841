"""Marks from task files through the command, and agreement with the corpus of real answers."""

import csv
import json
from pathlib import Path

import pytest

from bench.core.evaluation import Reply
from bench.core.task import Item, Scoring
from bench.scoring import judging
from bench.scoring.marking import mark
from benchmarks import marking_agreement
from tests.chat_server import ChatServer, holding_to_the_schema, says

CASES = Path(__file__).parent / "cases"
MARKS = [json.loads(line) for line in (CASES / "marks.jsonl").read_text("utf-8").splitlines()]
METALS = ["iron", "copper", "tin", "zinc"]


@pytest.fixture
def evaluated(cli):
    def correct_and_items(task, answer, structured=False):
        def reply(_):
            return says(answer)

        server = ChatServer(holding_to_the_schema(reply) if structured else reply)
        try:
            result = cli("evaluate", "m", "--task", task, "--endpoint", server.url, "--json")
        finally:
            server.stop()
        assert result.status == 0, result.err
        (found,) = result.json["evaluations"]
        return found["correct"], found["items"]

    return correct_and_items


def written(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.mark.parametrize("case", [case for case in MARKS if "choices" not in case])
def test_each_case_gets_the_mark_that_a_fair_reader_gives(case):
    scoring = Scoring(scorer=case["scorer"], labels=tuple(case.get("labels", ())))
    expected = case.get("expected", "")
    expected = json.dumps(expected) if isinstance(expected, dict) else expected
    item = Item(1, "{}", (expected,) if isinstance(expected, str) else tuple(expected))
    if "judge_reply" in case:
        found = judging.read(scoring, item, Reply(case["judge_reply"]))
    else:
        found = mark(scoring, item, Reply(case["answer"]))
    assert found.outcome != "failed"
    assert (found.outcome == "correct") == case["correct"]


@pytest.mark.parametrize("case", [case for case in MARKS if "choices" in case])
def test_each_multiple_choice_case_is_marked_from_a_task_file(case, evaluated, tmp_path):
    answers = [*case["labels"] * 2, case["expected"]]
    rows = [
        {"question": f"Metal {n}?", "choices": case["choices"], "answer": answer}
        for n, answer in enumerate(answers)
    ]
    task = tmp_path / "metals.jsonl"
    task.write_text("\n".join(map(json.dumps, rows)))
    assert evaluated(task, case["answer"]) == (3, 9)


@pytest.mark.parametrize(
    ("answers", "reply"),
    [
        ("BBBCCA", "It is copper."),
        ("111220" * 2, "The answer is B."),
        ("BC", "It is copper."),
        (["copper", "tin"], "B"),
    ],
)
def test_a_table_gives_its_options_as_a_list_in_a_cell(answers, reply, evaluated, tmp_path):
    rows = [(f"Metal {n}?", json.dumps(METALS), answer) for n, answer in enumerate(answers)]
    task = written(tmp_path / "metals.csv", [("question", "options", "answer"), *rows])
    assert evaluated(task, reply) == (len(answers) // 2, len(answers))


@pytest.mark.parametrize("structured", [False, True])
def test_a_model_that_always_says_disney_scores_half(structured, evaluated):
    assert evaluated(CASES / "tasks" / "label-plus.csv", "Disney", structured) == (2, 4)


def test_labels_that_differ_only_in_punctuation_stay_distinct(evaluated, tmp_path):
    labels = ["A", "A*", "A+", "A-", "A'", "A#", "A!", ".A"]
    rows = [(f"Essay {n}", label) for n, label in enumerate(labels)]
    task = written(tmp_path / "grades.csv", [("text", "label"), *rows])
    assert evaluated(task, "A*", structured=True) == (1, 8)


def test_the_development_part_of_the_corpus_is_marked_as_it_is_labelled():
    records = marking_agreement.read_part("development")
    marks = marking_agreement.marks_now(marking_agreement.cases_of(records))
    pairs = [(x["correct"], y.outcome == "correct") for x, y in zip(records, marks, strict=True)]
    assert pairs.count((False, True)) <= 4  # summaries that have every fact, but misuse one
    assert pairs.count((True, False)) <= 4
