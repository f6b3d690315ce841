"""Rewording a message must never change an answer, and every kind of note is well formed."""

import inspect
import shlex

import pytest

from bench import wording
from bench.compare import notes, requirements
from bench.core.note import Note, Severity
from bench.core.sla import Limit
from bench.core.step import Step
from bench.core.workload import Workload
from bench.deploy import notes as deploy_notes
from bench.evaluate import accuracy_wording

ARTICLE = "api-1-mistral-7b api-1-gemma-2-9b"
MEASURED = "cpu-smollm2-135m cpu-smollm2-360m"
COMPARISONS = [
    f"{ARTICLE} --sla 'ttft:p99<=300ms' --peak-rps 100 --price 130 --fail-if-worse",
    f"{ARTICLE} --sla 'ttft:p99<=10ms' --fail-if-worse",
    f"{ARTICLE} --quality 60 --quality 72 --assume min_quality=65",
    f"{ARTICLE} api-3-llama-3-8b --peak-rps 100 --priority latency",
    f"{MEASURED} --sla 'ttft:p99<=300ms' --fail-if-worse --max-slowdown 20 --task classification",
    f"{MEASURED} --task classification --min-accuracy 80 --tolerated-loss 2 --fail-if-worse",
    "api-1-mistral-7b batch-gemma-2-9b --peak-rps 20 --max-slowdown 20",
    "api-1-mistral-7b cpu-smollm2-135m --peak-rps 2",
    "iog-4090-llama-3-8b iog-h100-gemma-2-9b --peak-rps 30",
    "qwen3-14b --own-cards '2x RTX 3090' --peak-rps 3",
    "mistral-7b qwen3-14b --own-cards '2x RTX 3090' --peak-rps 5",
    "qwen3-8b qwen3-8b --thinking on --thinking off --thinking-tokens 500 --peak-rps 2",
    "mistral-7b qwen3-8b api:openai/gpt-4o-mini --gpu 3090 --peak-rps 5 --task classification",
]
REWORDED = "Reworded"


def classes_of(module):
    return [x for x in vars(module).values() if inspect.isclass(x) and is_from(x, module)]


def is_from(thing, module):
    return thing.__module__ == module.__name__


def reword_everything(monkeypatch):
    """Makes every function that words a note, a requirement or a figure return the same text."""

    def reworded(*_arguments, **_keywords):
        return REWORDED

    for module in (wording, accuracy_wording):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if is_from(function, module) and function.__annotations__.get("return") is str:
                monkeypatch.setattr(module, name, reworded)
    for kind in (*classes_of(notes), *classes_of(requirements), *classes_of(deploy_notes)):
        for method in {"text", "clause", "sentence"} & set(vars(kind)):
            monkeypatch.setattr(kind, method, reworded)
    for kind, method in ((Limit, "describe"), (Step, "describe_load"), (Workload, "lengths")):
        monkeypatch.setattr(kind, method, reworded)


def answer_to(cli, arguments):
    result = cli("compare", *shlex.split(arguments), "--json")
    found = result.json
    answer = {key: found[key] for key in ("outcome", "winner_index", "ranking", "tied")}
    answer["status"] = result.status
    answer["notes"] = [(note["code"], note["severity"]) for note in found["notes"]]
    answer["bills"] = [(each["servers"], each["monthly_cost"]) for each in found["candidates"]]
    return answer, found["warnings"]


@pytest.mark.parametrize("arguments", COMPARISONS)
def test_rewording_changes_no_outcome_rank_note_or_status(arguments, cli, monkeypatch, no_hub):
    answer, warnings = answer_to(cli, arguments)
    reword_everything(monkeypatch)
    reworded_answer, reworded_warnings = answer_to(cli, arguments)
    assert reworded_answer == answer
    assert reworded_warnings == [REWORDED] * len(warnings) != warnings


@pytest.mark.parametrize("file_format", ["compose", "alerts"])
def test_rewording_changes_only_the_comments_of_a_deployment(file_format, cli, monkeypatch, no_hub):
    def deployed():
        found = cli("deploy", "cpu-smollm2-135m", "--format", file_format, "--json").json
        lines = [x for x in found["text"].splitlines() if not x.startswith("#")]
        rules = [x for x in lines if "summary:" not in x]
        return rules, [len(found[key]) for key in ("warnings", "differences", "notes")]

    before = deployed()
    reword_everything(monkeypatch)
    assert deployed() == before


def test_the_notes_in_json_are_the_warnings_with_a_code_and_a_severity(cli):
    found = cli("compare", *ARTICLE.split(), "--json").json
    assert [note["text"] for note in found["notes"]] == found["warnings"]
    assert found["notes"][-1] == {
        "code": "latency_undefined",
        "severity": "high",
        "text": found["warnings"][-1],
    }


def test_every_kind_of_note_has_a_code_of_its_own_and_a_severity():
    kinds = [
        kind
        for kind in (*classes_of(notes), *classes_of(deploy_notes))
        if issubclass(kind, Note) and not kind.__subclasses__()
    ]
    assert len({kind.code for kind in kinds}) == len(kinds) > 0
    assert all(isinstance(kind.severity, Severity) for kind in kinds)
