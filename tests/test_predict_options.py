"""Each engine setting and workload option changes a prediction as it would the server, is known to
be harmless, or is refused.
"""

import json
import shlex
from functools import cache

import pytest
from msgspec.structs import replace

from bench.cli import foreground
from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.errors import InputError
from bench.core.option_groups import LaunchOptions, WorkloadOptions
from bench.core.options import flag
from bench.core.setups import EngineOptions, EngineSettings
from bench.measure import engine_args
from bench.measure.request import MeasureRequest
from bench.predict import simulable
from bench.predict.query import PredictionQuery
from bench.predict.request import PredictRequest
from bench.predict.rough import find_rough
from bench.predict.single_steps import predict_step
from bench.service import shortlists
from bench.service.bases import basis_of
from bench.service.estimates import estimate_for
from bench.service.library import Library
from bench.service.lookup import find_workload
from bench.store import runs
from tests.page_tester import PageTester

RAG = catalogue.workloads()["rag"]
CROWDED = ("--concurrency", 64, "--requests", 128)
"""Enough long requests to fill the KV cache."""
AT_RANDOM = ("--rate", 0.5, "--requests", 60)
PAIR = ("mistral-7b", "qwen3-8b")
MODEL = ("qwen3-8b", "--gpu", "3090", "--workload", "rag")


@cache
def measured(**settings):
    """A benchmark of Qwen3 8B on a 3090, which the simulator stands in for."""
    plain = EngineSettings(precision="int4", thinking="off")
    basis = find_rough("qwen3-8b", "RTX 3090", plain, RAG)
    plans = [StepPlan(concurrency=1, requests=5), StepPlan(concurrency=16, requests=48)]
    made = [predict_step(basis, PredictionQuery(), plan) for plan in plans]
    setup = replace(made[0].setup, settings=replace(plain, **settings))
    steps = tuple(replace(run.steps[0], band_ms={}) for run in made)
    return replace(made[0], id="mine", source="measured", prediction=None, steps=steps, setup=setup)


@pytest.fixture
def predict(cli, tmp_path, monkeypatch):
    """Gives a prediction's JSON, or else its error."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        result = cli("predict", *words, "--json")
        return " ".join(result.err.split()) if result.status else result.json

    return run


def speed(prediction):
    return [
        (step["throughput_rps"], step["ttft_ms"], step["e2e_ms"]) for step in prediction["steps"]
    ]


SIMULATED = {
    "precision": "--precision 16-bit",
    "gpu_memory_utilization": "--gpu-memory-utilization 0.6",
    "max_num_seqs": "--max-num-seqs 4",
    "tensor_parallel_size": "--tensor-parallel-size 2",
    "thinking_tokens": "--thinking on --thinking-tokens 100",
    "max_num_batched_tokens": "--max-num-batched-tokens 512",
    "kv_cache_dtype": "--kv-cache-dtype fp8",
    "prefix_caching": "--prefix-caching off",
    "workload": "--workload chatbot",
    "input_tokens": "--input-tokens 1000",
    "output_tokens": "--output-tokens 50",
    "length_spread": "--length-spread 0",
    "shared_prefix": "--shared-prefix 2000",
    "scale_to_context": "--workload rag --scale-to-context 1024",
    "ramp": "--ramp 30",
    "arrival": "--arrival constant",
    "burstiness": "--arrival bursty --burstiness 4",
}
HARMLESS = {
    "reasoning_parser": "--reasoning-parser qwen3",
    "trust_remote_code": "--trust-remote-code",
    "language_model_only": "--language-model-only",  # as this model has no encoder
}
REFUSED = {
    "max_model_len": ("--max-model-len 1024", "the context of Qwen3 8B is 1,024"),
    "thinking": ("--thinking on", "depends on how long it thinks"),
    "spec_method": ("--spec-method ngram", "Benchmark it"),
    "spec_tokens": ("--spec-method ngram --spec-tokens 2", "Benchmark it"),
    "engine_arg": ("--engine-arg=--long-prefill-token-threshold=64", "Benchmark this set-up"),
    "natural_stop": ("--natural-stop", "benchmark it"),
    "think_time": ("--think-time 3", "has no sessions"),
    "as_written": ("--as-written", "--workload"),
    "extra_body": ("--workload rag --extra-body '{\"logprobs\": true}'", "Benchmark these"),
}
OF_THE_LOAD = ("gpu", "rate", "concurrency", "users", "requests", "sla", "seed")
OF_A_REAL_TEST = ("models", "budget", "quick", "extend", "timeout")


def test_every_option_of_measure_is_accounted_for():
    groups = (EngineOptions, LaunchOptions, WorkloadOptions)
    listed = {*SIMULATED, *HARMLESS, *REFUSED}
    assert {name for group in groups for name in group.declared()} | {"ramp"} == listed
    asked = MeasureRequest()
    of_a_server = {
        name for x in (asked.endpoints, asked.access, asked.task) for name in x.declared()
    }
    taken = listed | set(OF_THE_LOAD)
    assert MeasureRequest.declared().keys() == taken | of_a_server | set(OF_A_REAL_TEST)
    assert taken <= PredictRequest.declared().keys()


@pytest.mark.parametrize("subject", [MODEL, ("mine",)], ids=["model", "run"])
def test_each_option_changes_the_speed_or_is_harmless_or_is_refused(predict, db, subject):
    if subject != MODEL:
        runs.add_run(db, measured())
    plain = {load: speed(predict(*subject, *load)) for load in (CROWDED, AT_RANDOM)}
    for name, words in SIMULATED.items():
        load = AT_RANDOM if name in ("arrival", "burstiness") else CROWDED
        changed = predict(*subject, *load, *shlex.split(words))
        assert speed(changed) != plain[load], f"{flag(name)} is ignored"
        is_calibrated = subject != MODEL and name not in ("precision", "tensor_parallel_size")
        assert changed["prediction"]["calibrated_on"] == ("mine" if is_calibrated else None)
        if subject != MODEL and not is_calibrated:
            assert "This is a rough estimate." in changed["warnings"][0]
    for words in HARMLESS.values():
        assert speed(predict(*subject, *CROWDED, *shlex.split(words))) == plain[CROWDED]
    for words, reason in REFUSED.values():
        assert reason in predict(*subject, *CROWDED, *shlex.split(words))


def test_the_arguments_that_pass_are_vllms_own_and_change_nothing(predict):
    known = engine_args.SWITCHES | engine_args.WITH_A_VALUE
    from_imports = {"served-model-name", "trust-remote-code"}
    assert known | from_imports >= simulable.HARMLESS_ARGUMENTS | simulable.KERNEL_ARGUMENTS
    plain = speed(predict(*MODEL, *CROWDED))
    assert speed(predict(*MODEL, *CROWDED, "--engine-arg=--seed=3")) == plain
    assert speed(predict(*MODEL, *CROWDED, "--extra-body", '{"temperature": 0}')) == plain


def test_a_server_without_cuda_graphs_is_slower_and_needs_new_timings(predict, db):
    runs.add_run(db, measured())
    alone = ("--concurrency", 1, "--requests", 20)
    graphs, eager = (predict("mine", *alone, *x) for x in ((), ("--engine-arg=--enforce-eager",)))
    assert eager["prediction"]["calibrated_on"] is None
    assert eager["steps"][0]["tpot_ms"]["mean"] > 1.1 * graphs["steps"][0]["tpot_ms"]["mean"]


def test_a_model_keeps_the_calibration_of_a_run_with_other_batch_limits(predict, db):
    runs.add_run(db, measured())
    one_at_a_time = ("--max-num-seqs", 1, *CROWDED)
    of_model, of_run = predict(*MODEL, *one_at_a_time), predict("mine", *one_at_a_time)
    assert of_model["prediction"]["calibrated_on"] == "mine"
    assert of_model["setup"]["settings"]["max_num_seqs"] == 1
    alone_rps = measured().steps[0].throughput_rps
    for prediction in (of_model, of_run):
        assert prediction["steps"][0]["throughput_rps"] == pytest.approx(alone_rps, rel=0.15)
    assert "does not fit" in predict("mine", "--gpu-memory-utilization", 0.2)


def test_without_prefix_caching_a_conversations_history_is_read_again(predict):
    chat = (*MODEL[:3], "--workload", "conversation", "--shared-prefix", 0, "--users", 1)
    cached, cold = (
        predict(*chat, "--prefix-caching", mode)["steps"][0]["ttft_ms"]["mean"]
        for mode in ("on", "off")
    )
    assert cold > 1.5 * cached


@pytest.mark.parametrize(
    ("settings", "is_simulated"),
    [
        ({"spec_method": "ngram"}, False),
        ({"engine_args": ("--max-num-active-seqs=4",)}, False),
        ({"engine_args": ("--attention-backend=FLASHINFER",)}, True),
    ],
)
def test_a_run_is_simulated_only_if_calibration_covers_its_settings(
    predict, db, settings, is_simulated
):
    runs.add_run(db, measured(**settings))
    found = predict("mine", *AT_RANDOM)
    if is_simulated:
        assert found["prediction"]["calibrated_on"] == "mine"
        assert "cannot be simulated" in predict("mine", "--precision", "16-bit")
    else:
        assert "cannot be simulated" in found
    assert predict(*MODEL, *AT_RANDOM)["prediction"]["calibrated_on"] is None


def test_a_comparison_has_no_estimate_of_speculation(cli):
    result = cli("compare", *PAIR, "--gpu", "3090", "--spec-method", "ngram")
    assert result.status == 2
    assert "Speculative decoding cannot be simulated" in " ".join(result.err.split())


def write_prompts(path, words, system=""):
    opening = [{"role": "system", "content": system}] if system else []
    rows = (
        {"messages": [*opening, {"role": "user", "content": f"{n:03} " * count}]}
        for n, count in enumerate(words)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("sending", ["--rewrite", "--as-written"])
def test_a_file_of_prompts_is_simulated_with_its_own_lengths_and_prefix(predict, tmp_path, sending):
    def alone(*contents):
        file = write_prompts(tmp_path / "own.jsonl", *contents)
        found = predict(*MODEL[:3], "--workload", file, sending, "--concurrency", 1)
        assert found["workload"]["name"] == "own.jsonl"
        again = predict(found["id"], "--concurrency", 1)["steps"][0]["ttft_ms"]
        assert again == pytest.approx(found["steps"][0]["ttft_ms"], rel=0.01)
        return found["steps"][0]["ttft_ms"]

    even, uneven = alone([1000] * 10), alone([800] * 9 + [2800])
    assert uneven["mean"] == pytest.approx(even["mean"], rel=0.2)
    assert uneven["p99"] > 2 * even["p99"]
    assert alone([100] * 10, "Be. " * 900)["mean"] < even["mean"] / 2


def test_a_comparison_estimates_a_file_by_its_own_lengths(cli, tmp_path):
    def capacities(words):
        file = write_prompts(tmp_path / "own.jsonl", words)
        asked = ("--gpu", "3090", "--workload", file, "--sla", "ttft:p99<=3s", "--json")
        return [
            x["capacity_rps"]["value"] for x in cli("compare", *PAIR, *asked).json["candidates"]
        ]

    for even, uneven in zip(capacities([1000] * 10), capacities([500] * 9 + [5500]), strict=True):
        assert uneven < even


def test_a_trace_is_the_same_as_a_workload_or_with_other_arrivals(predict, tmp_path):
    rows = "".join(f"{n * n / 100},{40 + 50 * n},{10 + n}\n" for n in range(30))
    (tmp_path / "t.csv").write_text(f"timestamp,input tokens,output tokens\n{rows}")
    model = (*MODEL[:3], "--rate", 1, "--requests", 30)
    replayed = speed(predict(*model, "--trace", "t.csv"))
    assert speed(predict(*model, "--workload", "t.csv")) == replayed
    even = predict(*model, "--workload", "t.csv", "--arrival", "constant")
    assert speed(even) != replayed
    assert even["steps"][0]["input_tokens"] == pytest.approx(765, rel=0.05)


def test_the_step_that_tests_a_prediction_has_its_settings_and_ramp(cli, monkeypatch):
    orders = []

    def take(order, _upload):
        orders.append(order)
        raise InputError("Nothing is measured.")

    monkeypatch.setattr(foreground, "run_order", take)
    changes = ("--max-num-seqs", 4, "--engine-arg=--enforce-eager", "--trust-remote-code")
    cli("predict", *MODEL, *CROWDED, "--ramp", 9, *changes, "--measure")
    (order,) = orders
    settings = order.candidates[0].settings
    assert (order.step.ramp_s, settings.max_num_seqs, settings.trust_remote_code) == (9, 4, True)
    assert settings.engine_args == ("--enforce-eager",)


def test_what_if_keeps_a_runs_calibration_and_a_files_lengths(monkeypatch, db, tmp_path):
    runs.add_run(db, measured())
    page = PageTester(monkeypatch, a="mine", b="mistral-7b", tab="What if")
    page.set("KV cache type", "fp8")
    assert "The simulated server differs from that run's: FP8 KV cache." in page.text
    page.set("Precision", "fp8")
    assert "This is a rough estimate." in page.text

    library, file = Library(), write_prompts(tmp_path / "own.jsonl", [500] * 9 + [5500])
    workload = find_workload(library, str(file))
    estimate = estimate_for(library, "mistral-7b", "RTX 3090", EngineSettings(), workload)
    assert basis_of(library, estimate).sample.prompts.max() > 5500


def test_what_if_changes_the_settings_and_prices_other_cards(monkeypatch):
    page = PageTester(monkeypatch, a="mistral-7b", b="gemma-4-31b", gpu="RTX 3090", tab="What if")
    page.set("Maximum sequences", "1")
    assert "Before and after" in page.text
    assert "does not fit → does not fit" in page.text
    page.set("Maximum sequences", "").set("Tensor parallelism", "2")
    assert "does not fit → does not fit" not in page.text
    page.press("Use these predictions")
    assert {each.setup.gpu for each in page.workspace.evidence()} == {"2 × RTX 3090"}
    assert not any(name.startswith("if_") for name in page.workspace.extras)


def test_shortlist_starts_from_the_thinking_on_compare_and_takes_settings(monkeypatch):
    few = [("gpt-oss-20b", "fp4"), ("qwen3-8b", "int4"), ("mistral-7b", "int4")]
    set_ups = [(catalogue.models()[key], precision) for key, precision in few]
    monkeypatch.setattr(shortlists, "catalogue_set_ups", lambda: set_ups)
    asked = {"a": "qwen3-8b", "thinking_tokens_a": "300", "b": "mistral-7b", "gpu": "RTX 3090"}
    page = PageTester(monkeypatch, "shortlist", shortlist_tab="On your GPU", **asked)
    assert page.text.count("with 300 thinking tokens") == 2
    assert "overhead and one request" in page.text
    page.open("shortlist-settings").set("Thinking tokens", "100").set("Maximum sequences", "8")
    assert page.text.count("with 100 thinking tokens") == 1
    page.workspace.extras["ticked"] = '["qwen3-8b:int4","mistral-7b:int4"]'
    page.run().press("Compare them")
    assert {spec.settings.max_num_seqs for spec in page.workspace.selection.specs} == {8}
    page.set("Speculative decoding", "ngram")
    assert "Speculative decoding cannot be simulated" in page.text
    assert "req/s" not in page.text.partition("Memory:")[2]
