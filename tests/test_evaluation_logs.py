"""Evaluations that come from other tools' logs, and that travel in bundles."""

import gzip
import json
import os
import sys

import pytest
from msgspec.structs import replace

import sizeup
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Mark, MarkedReply, Reply
from bench.core.setups import EngineSettings, Setup
from bench.formats.tasks import read_task
from bench.service import runs
from bench.service.library import Library
from bench.stats.accuracy import difference

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

STAMP = "2026-01-02T03-04-05.678901"


def harness_log(folder, marks, filters=("none",), model=None, question="q", loaded="", **stated):
    folder.mkdir(exist_ok=True)
    samples = [
        {
            "doc_id": n,
            "doc": {"question": f"{question}{n}", "answer": "4"},
            "target": "4",
            "arguments": {"gen_args_0": {"arg_0": f"<{folder.name}>q{n}", "arg_1": {}}},
            "resps": [["It is 4."]],
            "filtered_resps": ["[invalid]" if label == "strict" else "4"],
            "filter": label,
            "metrics": ["exact_match"],
            "exact_match": 0.0 if label == "strict" else float(right),
        }
        for label in filters
        for n, right in enumerate(marks)
    ]
    path = folder / f"samples_sums_{STAMP}.jsonl"
    path.write_text("\n".join(map(json.dumps, samples)))
    if model:
        results = {
            "results": {},
            "configs": {},
            "n-shot": {"sums": 0},
            "model_name": model,
        } | stated
        results["config"] = {"model_args": f"pretrained={model},{loaded}"}
        (folder / f"results_{STAMP}.json").write_text(json.dumps(results))
    return path


def sample(key, value, epoch=1, stop="stop", **fields):
    choice = {"message": {"content": [{"type": "text", "text": "4"}]}, "stop_reason": stop}
    output = {"choices": [choice], "usage": {"input_tokens": 9, "output_tokens": 2}}
    scores = {"match": {"value": value}} if value is not None else {}
    given = {"id": key, "epoch": epoch, "input": f"q{key}", "target": "4", "scores": scores}
    return given | {"output": output} | fields


def inspect_log(path, samples, model="vllm/org/small", shuffled=False, plan=None, **stated):
    spec = {"task": "evals/sums", "model": model, "created": "2026-01-02T03:04:05+00:00"}
    spec |= {"dataset": {"shuffled": shuffled}} | stated
    header = {"status": "success", "plan": plan or {}, "eval": spec}
    if path.suffix == ".json":
        path.write_text(json.dumps(header | {"samples": samples}))
        return path
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for one in samples:
            archive.writestr(f"samples/{one['id']}_epoch_{one['epoch']}.json", json.dumps(one))
        archive.writestr("header.json", json.dumps(header))
    return path


def imported(*paths, model=None):
    library = Library()
    found = runs.import_files(library, paths, model, None, False).evaluations
    return [library.score(whole.evaluation.id) for whole in found]


def models():
    own = [one for one in Library().evaluations().values() if not one.built_in]
    return sorted(one.setup.checkpoint or one.model for one in own)


def test_harness_logs_pair_with_each_models_own_template_and_any_limit(tmp_path, store):
    one = harness_log(tmp_path / "a", [1, 1, 0], model="org/one", chat_template="<a>")
    two = harness_log(tmp_path / "b", [1, 0, 0, 1], model="org/two", chat_template="<b>")
    other = harness_log(tmp_path / "c", [1, 1, 0], model="x", question="z", chat_template="<c>")
    first, second, third = imported(one) + imported(two) + imported(other, model="three")
    assert models() == ["org/one", "org/two", "three"]
    assert difference(first, second)[3:6] == (1, 0, 3)
    assert difference(first, third) is None


def test_samples_without_results_pair_only_if_their_prompts_are_the_same(tmp_path, store):
    one = harness_log(tmp_path / "org__one", [1, 0])
    same = harness_log(tmp_path / "org__two", [1, 1])
    same.write_text(same.read_text().replace("<org__two>", "<org__one>"))
    first, second, third = imported(one, same, harness_log(tmp_path / "org__zero", [0, 0]))
    assert models() == ["org/one", "org/two", "org/zero"]
    assert (difference(first, second)[3:6], difference(first, third)) == ((0, 1, 2), None)


def test_each_filter_is_a_task_of_its_own(tmp_path, store):
    harness_log(tmp_path / "a", [1, 0], ("strict", "loose"), "m")
    found = imported(tmp_path / "a")
    assert [(x.task, x.marks) for x in found] == [("sums (strict)", "uu"), ("sums (loose)", "10")]


@pytest.mark.parametrize("name", ["log.json", "log.eval"])
def test_inspect_errors_are_not_wrong_and_epochs_are_not_items(name, tmp_path, store):
    failed = {"error": {"message": "503"}}
    samples = [sample(1, "C"), sample(2, "I", stop="max_tokens"), sample(3, None, **failed)]
    samples += [sample(4, None, **failed), sample(4, "C", 2), sample(1, "I", 2), sample(5, "P")]
    (score,) = imported(inspect_log(tmp_path / name, samples))
    assert (score.marks, score.output_tokens, models()) == ("1c-10", 2, ["org/small"])
    assert "Over all epochs, 40.0%" in score.warnings[0]


def test_shuffled_inspect_logs_pair_by_their_inputs(tmp_path, store):
    one = [sample(1, "C", input="a"), sample(2, "I", input="b")]
    two = [sample(1, "I", input="b"), sample(2, "C", input="a")]
    first, second = imported(
        inspect_log(tmp_path / "1.json", one, "hf/one", shuffled=True),
        inspect_log(tmp_path / "2.eval", two, "hf/two", shuffled=True),
    )
    assert difference(first, second)[3:6] == (0, 0, 2)


def test_a_log_that_cannot_be_used_says_why_and_stores_nothing(tmp_path, store):
    cut = inspect_log(tmp_path / "cut.eval", [sample(1, "C")])
    cut.write_bytes(cut.read_bytes()[:-30])
    totals = harness_log(tmp_path / "c", [1], model="m").with_name(f"results_{STAMP}.json")
    for path, message in (
        (harness_log(tmp_path / "a", [1]), "--model"),
        (harness_log(tmp_path / "b", [0.5], model="m"), "right or wrong"),
        (totals, "--log_samples"),
        (inspect_log(tmp_path / "graded.json", [sample(1, 0.7)]), "right or wrong"),
        (inspect_log(tmp_path / "none.json", []), "no samples"),
        (inspect_log(tmp_path / "odd.json", [sample(1, "C", scores=3)]), "what its tool writes"),
        (cut, "cut short"),
    ):
        with pytest.raises(InputError, match=message):
            imported(path)
    assert models() == []


def test_the_commands_preview_import_list_and_delete(tmp_path, store, cli):
    path = harness_log(tmp_path / "a", [1, 0], model="m")
    assert "50.0% (1.3% to 98.7%)" in cli("import", path, "--preview").out
    assert models() == []
    (made,) = sizeup.open(store).import_(path).evaluations
    assert sizeup.open(store).import_(path).already_here == [made.id]
    (shown,) = cli("runs", made.id, "--json").json
    assert (shown["id"], shown["accuracy"]) == (made.id, made.accuracy._asdict())
    cli("delete", made.id, "--yes")
    assert models() == []


def test_a_log_that_was_saved_again_still_pairs(tmp_path, store):
    one = harness_log(tmp_path / "a", [1, 0], model="one", question="caf\u00e9")
    two = harness_log(tmp_path / "b", [1, 1], model="two", question="cafe\u0301")
    rows = [json.loads(line) for line in two.read_text().splitlines()]
    two.write_text(json.dumps(rows, sort_keys=True), "utf-16")
    assert difference(*imported(one, two))[3:6] == (0, 1, 2)


def test_weights_that_were_quantised_on_loading_never_pass_for_16_bit(tmp_path, store):
    ways = ("", "quantization=fp8", "load_in_4bit=True", "load_in_8bit=True", "quantization=gguf")
    for n, loaded in enumerate(ways):
        imported(harness_log(tmp_path / str(n), [1], model="org/m", loaded=loaded))
    stored = [x for x in Library().evaluations().values() if not x.built_in]
    assert [(x.model, x.setup.settings.precision) for x in reversed(stored)] == [
        ("org/m", None),
        ("org/m", "fp8"),
        ("org/m", "int4"),
        ("org/m (int8)", None),
        ("org/m (gguf)", None),
    ]


def compared(cli, task):
    found = cli("compare", "mistral-7b", "gemma-2-9b", "--task", task, "--json").json
    return [one["accuracy"] for one in found["candidates"]], found["differences"]


@pytest.mark.parametrize("tool", ["harness", "inspect"])
def test_two_models_logs_are_compared_by_the_tasks_name(tool, cli, tmp_path, store):
    for model, marks in (("mistral-7b", [1] * 30 + [0] * 10), ("gemma-2-9b", [0] * 4 + [1] * 36)):
        name = catalogue.choose_checkpoint(model, "int4")[0]  # as in the built-in runs
        if tool == "harness":
            path = harness_log(tmp_path / model, marks, model=name)
        else:
            samples = [sample(n, "IC"[right]) for n, right in enumerate(marks, 1)]
            path = inspect_log(tmp_path / f"{model}.eval", samples, f"vllm/{name}")
        assert cli("import", path).status == 0
    accuracies, (paired,) = compared(cli, "sums")
    assert [one["value"] for one in accuracies] == [0.75, 0.9]
    assert (paired["only_first"], paired["only_second"]) == (4, 10)
    assert paired["value"] == pytest.approx(-0.15)


@pytest.mark.parametrize(
    ("tool", "settings", "reason"),
    [
        ("harness", {"n-shot": {"sums": 5}}, "it is 0-shot and the other log is 5-shot"),
        ("harness", {"chat_template": "{{ x }}"}, "only one of the logs used a chat template"),
        ("harness", {"system_instruction": "Be brief."}, "different system instructions"),
        ("harness", {"versions": {"sums": 3.0}}, "the other log is of version 3"),
        ("harness", {"configs": {"sums": {"doc_to_text": "Q:"}}}, "differ in their wording"),
        ("harness", {"n-shot": {}}, "without its results file"),
        ("inspect", {"task_args": {"fewshot": 5}}, "it is 0-shot and the other log is 5-shot"),
        ("inspect", {"task_args": {"fewshot": 0, "cot": True}}, "different task arguments"),
        ("inspect", {"task_version": 2}, "the other log is of version 2"),
        ("inspect", {"plan": {"config": {"system_message": "Hi"}}}, "different system instr"),
        ("inspect", {"plan": {"steps": [{"solver": "chain_of_thought"}]}}, "in their wording"),
    ],
)
def test_logs_with_other_prompts_are_not_paired(tool, settings, reason, cli, tmp_path):
    for model, stated, marks in (("gemma-2-9b", {}, [0] * 40), ("mistral-7b", settings, [1] * 40)):
        name = catalogue.choose_checkpoint(model, "int4")[0]
        if tool == "harness":
            path = harness_log(tmp_path / model, marks, model=name, **stated)
        else:
            samples = [sample(n, "IC"[right]) for n, right in enumerate(marks, 1)]
            stated = {"task_args": {"fewshot": 0}} | stated
            path = inspect_log(tmp_path / f"{model}.json", samples, f"vllm/{name}", **stated)
        assert cli("import", path).status == 0
    accuracies, differences = compared(cli, "sums")
    assert (accuracies.count(None), differences) == (1, [None])
    said = " ".join(cli("compare", "mistral-7b", "gemma-2-9b", "--task", "sums").out.split())
    assert "The log of Gemma 2 9B on sums is not compared, because" in said
    assert reason in said


@pytest.mark.parametrize("opts_in", [False, True])
def test_a_bundle_gives_the_same_comparison_there_and_back(opts_in, cli, tmp_path, monkeypatch):
    rows = "".join(f"secret {n},secret {'xy'[n % 2]}\n" for n in range(50))
    found = read_task("tickets.csv", f"text,label\n{rows}".encode())
    task, setup = replace(found.task, limit=40), Setup(settings=EngineSettings(precision="int4"))
    for name, model, every in (("m", "Mistral 7B", 4), ("g", "Gemma 2 9B", 10)):
        answers = tuple(
            MarkedReply(
                x.number, Reply("secret"), Mark("correct" if n % every else "wrong", "secret")
            )
            for n, x in enumerate(task.sample(found.items))
        )
        evaluation = Evaluation(id=name, model=model, task=task, setup=setup)
        runs.add(Library(), [], [], [EvaluationWithAnswers(evaluation, answers, found.items)])
    home, path, before = os.environ["SIZEUP_STORE"], tmp_path / "b.sizeup", compared(cli, task.name)
    assert [one["value"] for one in before[0]] == [0.75, 0.9]

    for other in (str(tmp_path / "there.sqlite"), home):
        assert cli("export", "-o", path, *["--with-prompts"] * opts_in).status == 0
        assert (b"secret" in gzip.decompress(path.read_bytes())) == opts_in
        monkeypatch.setenv("SIZEUP_STORE", other)
        arrived = cli("import", path, "--json").json
        assert [one["already_here"] for one in arrived] == [other == home] * 2
        assert compared(cli, task.name) == before
        assert bool(Library().load_with_answers("m").items) == (opts_in or other == home)


def private_evaluation(model):
    found = read_task("tickets.csv", b"secret,text,label\n1,secret a,secret x\n2,secret b,secret y")
    answers = (
        MarkedReply(
            1, Reply("secret", output_tokens=3), Mark("correct", "secret", {"secret": True})
        ),
        MarkedReply(2, Reply(error="secret"), Mark("failed", "secret")),
    )
    task = replace(found.task, extra_body='{"user":"secret"}')
    return EvaluationWithAnswers(Evaluation(id="e-1", model=model, task=task), answers, found.items)


def test_a_runs_bundle_carries_its_models_marks_and_texts_only_if_asked(tmp_path, store):
    here, there = Library(), Library(tmp_path / "there.sqlite")
    run = next(iter(here.runs().values()))
    whole, path = private_evaluation(run.model), tmp_path / "b.sizeup"
    runs.add(here, [], [], [whole])

    def carry(ids, with_prompts):
        path.write_bytes(runs.bundle(here, ids, with_prompts).data)
        runs.import_files(there, [path], None, None, False)

    carry([run.id], False)
    assert b"secret" not in gzip.decompress(path.read_bytes())
    assert there.score("e-1") == here.score("e-1")
    carry(["e-1"], True)
    assert there.load_with_answers("e-1") == whole
    carry(None, False)
    assert there.load_with_answers("e-1") == whole


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 9, "input_tokens_cache_read": 80, "input_tokens_cache_write": 11},
        {"input_tokens": 60, "input_tokens_cache_read": 40, "total_tokens": 102},
        {"input_tokens": 100, "input_tokens_cache_read": 40, "total_tokens": 102},
        {"input_tokens": 100, "input_tokens_cache_read": None},
    ],
)
def test_inspects_cached_tokens_are_counted_once_in_the_prompt(usage, tmp_path, store):
    one = sample(1, "C")
    one["output"]["usage"] |= usage
    (score,) = imported(inspect_log(tmp_path / "log.json", [one]))
    assert score.input_tokens == 100
