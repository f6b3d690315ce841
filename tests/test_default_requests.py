"""By default a user's requests are sent as written, and a model's thinking is never free."""

import json
import shlex

import pytest
from msgspec.structs import replace

import sizeup
from bench.core import catalogue, thinking
from bench.core.setups import EngineSettings, Setup
from bench.report.repeat_commands import repeat_command
from bench.store import evaluations, runs
from benchmarks.harness import fetch
from tests.helpers import measured, searched

API = catalogue.workloads()["api"]
REQUEST = {
    "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}],
    "tools": [{"type": "function", "function": {"name": "find"}}],
    "temperature": 0.2,
}
THINKING_OFF = {"enable_thinking": False}
ONE_STEP = ("--concurrency", 1, "--requests", 2, "--json")
ON_A_3090 = ("--gpu", "RTX 3090", "--json")


@pytest.fixture
def file_of(tmp_path):
    def write(*items):
        (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, items)))
        return tmp_path / "mine.jsonl"

    return write


@pytest.fixture
def measure(cli, ruler):
    """Measures a model at a test server, and returns the run and the last request."""

    def call(model, *options, server=()):
        url = ruler("named", model, "--keep-bodies", *server)
        result = cli("measure", model, "--endpoint", url, "--gpu", "RTX 3090", *ONE_STEP, *options)
        assert result.status == 0, result.err
        return result.json[0], fetch(url, "/truth")["bodies"][-1]

    return call


def stored(db, model, precision="int4", **fields):
    setup = Setup(gpu="RTX 3090", settings=EngineSettings(precision=precision))
    run = replace(measured(*searched().steps, model=model), id="old", setup=setup, **fields)
    runs.add_run(db, run)
    return run


def test_a_file_is_sent_as_written_unless_rewriting_is_asked_for(cli, db, measure, file_of):
    path = file_of(REQUEST)
    rewritten, plain = measure("old", "--workload", path, "--rewrite", "--output-tokens", 3)
    assert ("tools" in plain, plain["ignore_eos"]) == (False, True)
    assert "--rewrite" in shlex.split(repeat_command(runs.load_run(db, rewritten["id"])))
    written, body = measure("new", "--workload", path)
    assert (body.items() >= REQUEST.items(), "ignore_eos" in body) == (True, False)
    for model, run in {"old": rewritten, "new": written}.items():
        for name in (path.name, path) if run is written else (path.name,):
            found = cli("compare", model, "phi-4", "--workload", name, *ON_A_3090).json
            assert found["candidates"][0]["run"] == run["id"]


@pytest.mark.parametrize(
    ("options", "as_written"),
    [({}, True), ({"as_written": False}, False), ({"rewrite": True}, False)],
)
def test_python_takes_both_spellings(ruler, file_of, options, as_written):
    load = {"endpoint": ruler("--tpot-ms", 0), "concurrency": 1, "requests": 1}
    (run,) = sizeup.open().measure("ruler", workload=file_of(REQUEST), **load, **options)
    assert run.stored.workload.as_written is as_written


@pytest.mark.parametrize(
    ("item", "options", "limit", "is_forced"),
    [
        ({"prompt": "Why?"}, (), None, False),
        ({"prompt": "Why?"}, ("--output-tokens", 7), 7, True),
        ({"prompt": "Why?", "output_tokens": 7}, (), 7, True),
        ({"prompt": "Why?", "max_tokens": 7}, (), 7, False),
        (REQUEST, ("--output-tokens", 7), 7, False),
        ({"timestamp": 0, "input_tokens": 20, "output_tokens": 7}, (), 7, True),
    ],
)
def test_a_stated_length_is_forced_only_where_nothing_is_lost(
    measure, file_of, item, options, limit, is_forced
):
    later = item | {"timestamp": 1} if "timestamp" in item else item
    _, body = measure("ruler", "--workload", file_of(item, later), *options)
    assert (body.get("max_tokens"), "ignore_eos" in body) == (limit, is_forced)


def test_a_file_that_was_never_measured_still_gets_estimates(cli, file_of):
    path = file_of(REQUEST | {"max_tokens": 50})
    found = cli("compare", "phi-4", "qwen3-8b", "--workload", path, *ON_A_3090).json
    assert [each["source"] for each in found["candidates"]] == ["predicted"] * 2
    assert "--rewrite" not in " ".join(found["measure_commands"])


def test_a_default_thinker_is_measured_with_thinking_off(measure):
    run, body = measure("qwen3-8b", "--workload", "short", server=("--thoughts", 9))
    assert body["chat_template_kwargs"] == THINKING_OFF
    assert (run["setup"]["settings"]["thinking"], run["warnings"]) == ("off", [])


def test_requests_that_ask_for_thinking_get_it_and_estimates_pay_for_it(cli, measure, file_of):
    path = file_of(REQUEST | {"chat_template_kwargs": {"enable_thinking": True}})
    asked = ("compare", "qwen3-8b", "phi-4", "--workload", path, "--gpu", "RTX 4090", "--json")
    assert "depends on how long it thinks" in cli(*asked).err
    _, body = measure("qwen3-8b", "--workload", path, server=("--thoughts", 15))
    assert body["chat_template_kwargs"] == {"enable_thinking": True}
    estimate = cli(*asked).json["candidates"][0]
    assert (estimate["thinking"], estimate["thinking_share"]) == ("on", 0.75)


def test_a_default_thinker_is_estimated_and_deployed_with_thinking_off(cli):
    estimate = cli("compare", "qwen3-8b", "phi-4", *ON_A_3090).json["candidates"][0]
    assert (estimate["thinking"], "thinking off" in estimate["rests_on"]) == ("off", True)
    assert '"enable_thinking":false' in cli("deploy", "qwen3-8b", "--gpu", "RTX 3090").out


@pytest.mark.parametrize(
    "command",
    [
        "compare qwen3-8b qwen3-14b --gpu 3090 --thinking on",
        "compare gpt-oss-20b phi-4 --gpu 3090",
        "predict gpt-oss-20b --gpu 3090",
        "deploy gpt-oss-20b --gpu 3090 --peak-rps 5",
        "measure qwen3-8b --thinking on",
        "measure deepseek-ai/DeepSeek-R1-Distill-Qwen-7B",
    ],
)
def test_thinking_of_unknown_length_is_asked_for(cli, command):
    result = cli(*shlex.split(command))
    assert (result.status, "Give its thinking tokens" in result.err) == (2, True)


def test_an_unknown_model_that_is_seen_to_think_is_not_costed_without_it(cli, ruler):
    result = cli("measure", "ruler", "--endpoint", ruler("--thoughts", 9), *ONE_STEP)
    assert (bool(result.status), "thinks before it answers" in result.err) == (True, True)


def test_an_old_run_with_forced_lengths_counts_as_thinking_off(cli, db):
    old = "This model thinks before answering, and no tokens are added for that, so real answers…"
    run = stored(db, "Qwen3 8B", workload=API, warnings=(old,))
    found = cli("compare", "qwen3-8b", "qwen3-14b", "--thinking", "off", *ON_A_3090)
    assert (found.json["candidates"][0]["run"], "no tokens are" in found.out) == (run.id, False)
    assert (thinking.trait(run), run.all_warnings()) == ("thinking off", [])


def test_an_old_run_that_really_thought_is_repeated_with_thinking_on(db):
    run = stored(db, "Qwen3 8B", workload=replace(API, force_length=False))
    assert "--thinking on" in repeat_command(run)
    assert thinking.default_for_deployment(run) is True


def test_an_old_run_without_thinking_that_cannot_be_turned_off_gives_no_cost(cli, db):
    stored(db, "gpt-oss-20b", "fp4", workload=API)
    assert "always thinks" in cli("compare", "gpt-oss-20b", "phi-4", *ON_A_3090).err


def test_accuracy_is_of_the_same_mode_as_the_cost(cli, db, ruler, tmp_path):
    task = tmp_path / "task.csv"
    task.write_text("input,expected\na,yes\nb,no\n")
    url = ruler("named", "qwen3-8b", "--says", "yes", "--keep-bodies")
    run = cli("measure", "qwen3-8b", "--endpoint", url, "--workload", "short", *ONE_STEP).json[0]

    def accuracy():
        found = cli("compare", run["id"], "api-1-mistral-7b", "--task", task, "--json")
        return found.json["candidates"][0]["accuracy"]

    assert cli("evaluate", "qwen3-8b", "--endpoint", url, "--task", task).status == 0
    assert fetch(url, "/truth")["bodies"][-1]["chat_template_kwargs"] == THINKING_OFF
    assert accuracy() is not None
    # An earlier release sent no switch, so the model thought.
    (scored,) = (each for each in evaluations.list_evaluations(db) if not each.built_in)
    unswitched = replace(scored.setup, settings=replace(scored.setup.settings, thinking=None))
    evaluations.save_evaluation(db, replace(scored, setup=unswitched))
    assert accuracy() is None


def test_a_server_that_ignores_the_output_length_has_its_true_counts_kept(measure):
    run, _ = measure("ruler", "--output-tokens", 200, server=("--refuse", "ignore_eos"))
    assert run["steps"][0]["output_tokens"] == 5
    (warning,) = run["warnings"]
    assert "did not keep to the output length" in warning


@pytest.mark.parametrize(("prompts", "warnings"), [(1, 1), (3, 0)])
def test_a_cache_is_warned_of_only_if_requests_were_repeated(measure, file_of, prompts, warnings):
    run, _ = measure(
        "ruler", "--workload", file_of(*({"prompt": f"Why {n}?"} for n in range(prompts)))
    )
    assert len(run["warnings"]) == warnings
