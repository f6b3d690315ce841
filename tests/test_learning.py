"""Benchmarks on a card correct the estimates of other models there, and ratios decide winners."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.compare.report.shortlist import lines as shortlist_lines
from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.predict.learning import Miss, learn
from bench.predict.query import PredictionQuery
from bench.predict.rough import find_rough
from bench.predict.single_steps import predict_step
from bench.service.library import Library
from bench.service.shortlists import shortlist
from bench.store import runs
from tests.helpers import on_workload, one_line, searched

API = catalogue.workloads()["api"]
QWEN = ("qwen3-8b", "--gpu", "3090", "--thinking", "off")
LOADS = (StepPlan(rate=1, requests=60), StepPlan(concurrency=16, requests=64))


def benchmark(
    model="mistral-7b",
    slowdown=1.0,
    gpu="RTX 3090",
    records=True,
    change=None,
    loads=LOADS,
    precision="int4",
    **setup,
):
    """A run of a server that is so many times slower than its estimate."""
    basis = find_rough(model, gpu, EngineSettings(precision=precision), API)
    server = basis.server.slowed(slowdown)
    basis = dataclasses.replace(basis, server=change(server) if change else server)
    made = [predict_step(basis, PredictionQuery(), plan) for plan in loads]
    steps = [replace(run.steps[0], band_ms={}) for run in made]
    return replace(
        made[0],
        id=f"run-of-{model}",
        source="measured" if records else "imported",
        prediction=None,
        credit=None,
        setup=replace(made[0].setup, **{"engine": "vllm"} | setup),
        steps=tuple(step if records else replace(step, records=None) for step in steps),
    )


def predicted(cli, *arguments):
    run = cli("predict", *(arguments or QWEN), "--json").json
    return run["steps"][-1]["throughput_rps"], run["prediction"]["error"], run


@pytest.mark.parametrize("records", [True, False])
@pytest.mark.parametrize("slowdown", [0.7, 2.0])
def test_a_benchmark_of_one_model_corrects_and_narrows_anothers_estimate(
    cli, db, slowdown, records
):
    rps, error, _ = predicted(cli)
    runs.add_run(db, benchmark(slowdown=slowdown, records=records))
    taught_rps, taught_error, run = predicted(cli)
    assert rps / taught_rps == pytest.approx(slowdown, rel=0.05)
    assert taught_error < error
    assert "corrected by the benchmark run-of-mistral-7b" in run["credit"]
    assert ("slower" if slowdown > 1 else "faster") in " ".join(run["warnings"])


def test_predict_and_compare_give_the_same_corrected_capacity(cli, db):
    runs.add_run(db, benchmark(slowdown=1.5))
    runs.add_run(db, benchmark("gemma-2-9b", slowdown=1.2))
    alone = predicted(cli, "qwen2.5-7b", "--gpu", "3090")[2]["capacity_rps"]
    for rival in ("mistral-7b", "gemma-2-9b", "phi-4"):
        found = cli("compare", "qwen2.5-7b", rival, "--gpu", "3090", "--json").json
        assert found["candidates"][0]["capacity_rps"] == pytest.approx(alone)


def test_a_benchmark_on_one_workload_corrects_an_estimate_on_another(cli, db):
    before = predicted(cli, *QWEN, "--workload", "rag")[0]
    runs.add_run(db, benchmark(slowdown=1.6))
    assert before / predicted(cli, *QWEN, "--workload", "rag")[0] == pytest.approx(1.6, rel=0.05)


@pytest.mark.parametrize(
    "other",
    [
        {"gpu": "RTX 4090"},
        {"gpu": "2x RTX 3090"},
        {"engine": "llama.cpp"},
        {"engine": None, "endpoint": "http://127.0.0.1:9/v1"},
        {"settings": EngineSettings(precision="int4", engine_args=("--cpu-offload-gb=4",))},
        {"settings": EngineSettings(precision="int4", engine_args=("--enforce-eager",))},
        {"variant": "speculative_algorithm=EAGLE"},
        {"slowdown": 30},
        {"settings": EngineSettings(), "slowdown": 1},  # too quick to have been in 16 bits
    ],
    ids=str,
)
def test_a_run_of_something_else_corrects_nothing(cli, db, other):
    before = predicted(cli)[:2]
    runs.add_run(db, benchmark(**{"slowdown": 2} | other))
    assert predicted(cli)[:2] == before


def with_timing(**changes):
    return lambda server: server._replace(timing=server.timing._replace(**changes))


@pytest.mark.parametrize("records", [True, False])
@pytest.mark.parametrize(
    "quirk",
    [
        {"change": lambda server: server._replace(batching=server.batching._replace(sequences=8))},
        {"change": with_timing(lag_s=0.15)},
        {"loads": (StepPlan(rate=14, requests=3000),)},
        {"slowdown": 3, "loads": (StepPlan(concurrency=1, requests=2),)},
    ],
    ids=["hidden limit", "distant", "overloaded", "two requests"],
)
def test_a_quirk_of_a_run_is_not_taken_for_the_speed_of_its_machine(cli, db, quirk, records):
    before = predicted(cli)[0]
    runs.add_run(db, benchmark(records=records, **quirk))
    assert predicted(cli)[0] == pytest.approx(before, rel=0.1)


def test_cached_prompts_are_not_taken_for_a_quick_machine(cli, db):
    before = predicted(cli)[0]
    short = predict_step(
        find_rough("mistral-7b", "3090", EngineSettings(precision="int4"), API),
        PredictionQuery(input_tokens=16),
        StepPlan(rate=6, requests=300),
    )
    step = replace(short.steps[0], records=None, band_ms={}, input_tokens=256)
    runs.add_run(db, replace(benchmark(records=False), steps=(step,)))
    assert predicted(cli)[0] == before


def test_a_summarys_own_lengths_count_and_not_its_workloads(cli, db):
    before = predicted(cli)[0]
    run = benchmark(records=False)
    runs.add_run(db, replace(run, workload=API.with_lengths(32, 32)))
    assert predicted(cli)[0] == pytest.approx(before, rel=0.05)


def test_a_typed_in_figure_corrects_nothing(cli, db):
    before = predicted(cli)[0]
    runs.add_run(db, replace(benchmark(slowdown=0.4, records=False), source="reported"))
    assert predicted(cli)[0] == before


def test_a_slow_run_of_no_stated_precision_is_taken_to_be_in_16_bits(cli, db):
    before = predicted(cli)[0]
    runs.add_run(db, benchmark(slowdown=1.5, precision="16-bit", settings=EngineSettings()))
    assert before / predicted(cli)[0] == pytest.approx(1.5, rel=0.05)


def test_one_cards_benchmark_slows_a_pair_too_but_does_not_narrow_its_band(cli, db):
    pair = ("qwen2.5-7b", "--gpu", "2x 3090")
    rps, error, _ = predicted(cli, *pair)
    runs.add_run(db, benchmark(slowdown=1.5))
    taught_rps, taught_error, _ = predicted(cli, *pair)
    assert rps / taught_rps == pytest.approx(1.5, rel=0.05)
    assert taught_error >= error


def test_a_search_on_sizeups_own_engine_teaches_by_its_capacity(cli, db):
    search = on_workload(searched.__wrapped__(slots=2), API)  # uncached, as it is changed
    for step in search.steps:
        step.records.table["input_tokens"], step.records.table["output_tokens"] = 256, 128
    setup = replace(benchmark().setup, command=("vllm", "serve"))
    runs.add_run(db, replace(search, id="mine", model="Mistral 7B", setup=setup))
    sla = ("--sla", str(search.searched_sla))
    measured, alike = cli("compare", "mine", "llama-3.1-8b", *sla, "--json").json["candidates"]
    ratio = alike["capacity_rps"]["value"] / measured["capacity_rps"]["value"]
    assert ratio == pytest.approx(1, rel=0.2)


def test_the_shortlist_says_that_its_estimates_were_corrected(db):
    runs.add_run(db, benchmark(slowdown=1.5))
    assumed = Assumptions(sla=parse_sla(API.sla), peak_rps=10)
    lines = shortlist_lines(shortlist(Library(), "RTX 3090", API, assumed), assumed)
    (line,) = (line for line in lines if line.name == "Qwen2.5 7B, INT4")
    assert line.capacity[1] == "estimated, 1.5 times slower to match this card's benchmarks"


def test_a_prediction_from_before_a_correction_does_not_beat_one_from_after(cli, db):
    old = predicted(cli)[2]["id"]
    runs.add_run(db, benchmark(slowdown=1.18))
    new = predicted(cli)[2]["id"]
    assert cli("compare", old, new, "--priority", "throughput", "--json").json["winner"] is None


def test_going_without_cuda_graphs_never_promises_more_than_using_them(cli):
    graphs = predicted(cli, *QWEN, "--sla", "none")[2]["capacity_rps"]
    eager = predicted(cli, *QWEN, "--engine-arg=--enforce-eager")[2]["capacity_rps"]
    assert eager["value"] < eager["high"] <= 1.02 * graphs["high"]


def test_one_load_is_not_called_a_pass_outright_if_a_limit_is_within_its_range(cli):
    def is_doubted(*more):
        return "could go either way" in one_line(cli("predict", *QWEN, "--rate", 1, *more).out)

    assert is_doubted("--engine-arg=--enforce-eager")
    assert not is_doubted()


def test_benchmarks_that_disagree_leave_a_band_that_holds_them_both():
    lesson = learn(1.18, 1.05, [Miss(0.7, 1.08), Miss(1.5, 1.08)])
    error = lesson.error(1.2, 1.08)
    assert lesson.slowdown / error < 0.7 < 1.5 < lesson.slowdown * error


@given(slowdown=st.floats(0.3, 4), own=st.floats(1.02, 1.5), count=st.integers(1, 7))
def test_more_benchmarks_that_agree_move_the_estimate_further_and_narrow_it(slowdown, own, count):
    fewer, more = (learn(1.18, 1.05, [Miss(slowdown, own)] * n) for n in (count, count + 1))
    assert 1.08 <= more.error(1.2, 1.08) <= fewer.error(1.2, 1.08) + 1e-9
    order = [1, fewer.slowdown, more.slowdown, slowdown]
    assert sorted(order, reverse=slowdown < 1) == pytest.approx(order)


def test_two_estimates_on_one_card_get_a_winner_although_their_ranges_overlap(cli):
    def compare(*pair):
        return cli("compare", *pair, "--peak-rps", 50, "--json").json

    found = compare("mistral-7b", "gemma-2-9b")
    quick, slow = found["candidates"]
    assert quick["capacity_rps"]["low"] < slow["capacity_rps"]["high"]
    assert found["winner"] == "a"
    assert compare("llama-3-8b", "llama-3.1-8b")["winner"] is None
