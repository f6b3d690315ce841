"""Measures how often Sizeup marks real free-text answers as the corpus's model-labelled marks do.

    python -m benchmarks.marking_agreement [--held-out | --show] [--beside 5a3c2a7]

Change the reader by looking at the development part only. The held-out part is for the published
figures, so its answers are never printed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile

from bench.core.evaluation import Reply
from bench.core.paths import ROOT
from bench.core.task import Item, Scoring
from bench.scoring.marking import mark

CORPUS = ROOT / "benchmarks" / "data" / "marks"
# These classes have moved since release 0.2.0, but the marking module has always imported them.
MARK_IN_ANOTHER_VERSION = """
import json, sys
from bench.scoring.marking import Item, Reply, Scoring, mark
for scorer, labels, request, expected, answer, cut_off in json.load(sys.stdin):
    scoring, item = Scoring(scorer=scorer, labels=tuple(labels)), Item(1, request, tuple(expected))
    print(mark(scoring, item, Reply(answer, cut_off)).outcome)
"""


def read_part(name):
    return [json.loads(line) for line in (CORPUS / f"{name}.jsonl").read_text().splitlines()]


def cases_of(records):
    """Gives what the reader is told of each answer. Of a question, it is told only the numbers."""
    labels = json.loads((CORPUS / "labels.json").read_text())
    for record in records:
        question = "; ".join(record.get("question_numbers", ()))
        yield (
            record["scorer"],
            record.get("labels") or labels.get(record["task"], []),
            json.dumps({"messages": [{"role": "user", "content": question}]}),
            record["expected"],
            record["answer"],
            record["cut_off"],
        )


def marks_now(cases):
    return [
        mark(
            Scoring(scorer=scorer, labels=tuple(labels)),
            Item(1, request, tuple(expected)),
            Reply(answer, cut_off),
        )
        for scorer, labels, request, expected, answer, cut_off in cases
    ]


def outcomes_at(revision, cases):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", revision, "bench"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        return subprocess.check_output(
            [sys.executable, "-c", MARK_IN_ANOTHER_VERSION],
            input=json.dumps(cases),
            text=True,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
        ).split()


def is_unread(record, outcome):
    return record["readable"] and outcome not in ("correct", "wrong")


def share(count, total):
    return f"{count}/{total} ({count / total:.1%})" if total else "none"


def figures(pairs):
    falsely_correct = sum(outcome == "correct" and not x["correct"] for x, outcome in pairs)
    missed = sum(outcome != "correct" and x["correct"] for x, outcome in pairs)
    correct, readable = (sum(x[field] for x, _ in pairs) for field in ("correct", "readable"))
    return [
        share(len(pairs) - falsely_correct - missed, len(pairs)),
        share(falsely_correct, len(pairs)),
        share(falsely_correct, len(pairs) - correct),
        share(missed, correct),
        share(sum(is_unread(*pair) for pair in pairs), readable),
    ]


def print_table(title, records, outcomes):
    print(f"\n{title}\n")
    print(
        "| Scorer | Agreement | Falsely correct, of all | Falsely correct, of those not correct "
        "| Falsely not correct, of those correct | Unreadable or cut off, of those readable |"
    )
    print("|---" * 6 + "|")
    pairs = list(zip(records, outcomes, strict=True))
    for scorer in [*sorted({x["scorer"] for x in records}), "all"]:
        chosen = [pair for pair in pairs if scorer in (pair[0]["scorer"], "all")]
        print("|", " | ".join([scorer, *figures(chosen)]), "|")


def print_disagreements(records, marks):
    for line, (record, given) in enumerate(zip(records, marks, strict=True), 1):
        if (given.outcome == "correct") != record["correct"] or is_unread(record, given.outcome):
            fair = (
                "correct" if record["correct"] else "wrong" if record["readable"] else "unreadable"
            )
            print(f"Line {line}, {record['task']}, expects {record['expected']}: it is {fair}.")
            print(f"  Sizeup says {given.outcome} ({given.read_as}).")
            print(f"  {record['answer']!r}{' (cut off)' * record['cut_off']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--held-out", action="store_true", help="mark the held-out part")
    part.add_argument("--show", action="store_true", help="list the development part's errors")
    parser.add_argument("--beside", metavar="REVISION", help="also run that commit's reader")
    options = parser.parse_args()
    name = "held-out" if options.held_out else "development"
    records = read_part(name)
    cases = list(cases_of(records))
    marks = marks_now(cases)
    if options.show:
        print_disagreements(records, marks)
    print_table(f"This checkout, on the {name} part", records, [x.outcome for x in marks])
    if options.beside:
        outcomes = outcomes_at(options.beside, cases)
        print_table(f"Commit {options.beside}, on the {name} part", records, outcomes)


if __name__ == "__main__":
    main()
