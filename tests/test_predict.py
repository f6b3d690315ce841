from dataclasses import replace as replace_fields
from functools import cache
from statistics import median
from unittest.mock import ANY

import numpy as np
import pytest
from msgspec.structs import replace

from bench.compare import leaderboard
from bench.compare.decision import decide
from bench.compare.report.comparison import charts
from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.core.workload import TraceRow, Workload
from bench.memory.fit import SMALL_CARD, Batching
from bench.predict import rough
from bench.predict.basis import Basis
from bench.predict.calibration import calibrate
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery, with_spike
from bench.predict.runs import long_step
from bench.predict.simulator import Requests, SimulatedServer
from bench.predict.single_steps import predict_step
from bench.predict.timing import Timing
from bench.stats.capacity import capacity
from bench.store import runs
from bench.store.built_in import built_in_runs
from benchmarks import prediction_error, speed_results
from tests.helpers import question_on, reported

API = catalogue.workloads()["api"]
SLA = parse_sla(API.sla)
TRUTH = Timing(0.008, 0.0002, 0.0003, 0.003, context_token_s=7e-8, attention_s=7.5e-9)


def known_server(batching=SMALL_CARD, slowdown=1.0):
    return Basis(
        model="unlisted",
        setup=Setup(),
        workload=API,
        server=SimulatedServer(TRUTH.slowed(slowdown), batching),
        sample=Requests(np.array([256.0]), np.array([128.0])),
        error=lambda _: 1.2,
        sla=API.sla,
        credit="",
    )


@cache
def as_if_measured(batching=SMALL_CARD):
    plans = [StepPlan(concurrency=1, requests=5), StepPlan(concurrency=32, requests=96)]
    plans += [StepPlan(rate=rate, requests=150) for rate in (1, 3)]
    made = [predict_step(known_server(batching), PredictionQuery(), plan) for plan in plans]
    steps = tuple(replace(run.steps[0], band_ms={}) for run in made)
    return replace(made[0], id="base", source="measured", prediction=None, steps=steps)


@cache
def held_out_errors(way):
    """The median errors of mean end-to-end time and of p99 TTFT."""
    found = list(prediction_error.scores(prediction_error.recorded(), "held out"))
    assert (len(found), len({run.model for run, _, _ in found})) == (14, 2)
    return [median(abs(errors[way][n]) for _, errors, _ in found) for n in (0, 1)]


def test_p99_ttft_of_real_steps_that_calibration_never_saw_is_within_20_per_cent():
    assert held_out_errors("same arrivals")[1] <= 0.20


@pytest.mark.xfail(strict=True, reason="a target that is missed; see docs/figures.md")
def test_their_mean_end_to_end_time_is_within_6_per_cent():
    assert held_out_errors("same arrivals")[0] <= 0.06


def test_both_errors_are_a_fraction_of_those_of_scaling_by_hand():
    pairs = zip(held_out_errors("same arrivals"), held_out_errors("by hand"), strict=True)
    assert all(ours < theirs / 4 for ours, theirs in pairs)


def test_calibration_recovers_a_known_server_and_a_hidden_sequence_limit():
    for question in (
        PredictionQuery(),
        PredictionQuery(input_tokens=512),
        PredictionQuery(output_tokens=256),
    ):
        bases = (known_server(), calibrate(as_if_measured()))
        truth, found = (capacity(predict_curve(basis, question), SLA) for basis in bases)
        assert found.value == pytest.approx(truth.value, rel=0.1)
        assert found.low < truth.value < found.high
    assert calibrate(as_if_measured()).server.batching == SMALL_CARD
    assert calibrate(as_if_measured(Batching(2048, 8))).server.batching.sequences == 8


def test_a_distant_endpoints_lag_is_not_taken_for_prefill():
    far = replace_fields(
        known_server(), server=SimulatedServer(TRUTH._replace(lag_s=0.4), SMALL_CARD)
    )
    step = predict_step(far, PredictionQuery(), StepPlan(rate=4, requests=100))
    found = calibrate(replace(step, source="measured", prediction=None)).server.timing
    assert (found.lag_s, found.prompt_token_s) == pytest.approx(
        (0.4, TRUTH.prompt_token_s), rel=0.2
    )


def test_a_run_that_never_loaded_the_server_gives_a_wide_band_and_says_why():
    whole = as_if_measured()
    busy, idle = calibrate(whole), calibrate(replace(whole, steps=whole.steps[2:3]))
    assert busy.error(busy.sample) < 1.3 < 2 < idle.error(idle.sample)
    assert ["heavier loads are a guess" in "".join(b.warnings) for b in (busy, idle)] == [
        False,
        True,
    ]


def test_the_band_widens_away_from_what_was_measured():
    basis = calibrate(as_if_measured())
    near, far = (
        predict_curve(basis, PredictionQuery(input_tokens=n)).prediction.error for n in (256, 4000)
    )
    assert 1 < near < far


@pytest.mark.parametrize("sla", [API.sla, "ttft:p99<=200ms", "e2e:p95<=3s"])
def test_a_predicted_capacity_is_where_a_long_simulation_meets_the_sla(sla):
    found = capacity(predict_curve(known_server(), PredictionQuery()), parse_sla(sla))

    def holds(rate, slowdown):
        plan = long_step(rate, 20_000)
        (step,) = predict_step(
            known_server(slowdown=slowdown), PredictionQuery(), plan, seed=5
        ).steps
        limits = parse_sla(sla).limits
        return all(step.latency_ms[x.metric][f"p{x.percentile:g}"] <= x.ms for x in limits)

    for rate, slowdown in ((found.value, 1), (found.low, 1.2)):
        assert (holds(0.9 * rate, slowdown), holds(1.1 * rate, slowdown)) == (True, False)


def test_longer_prompts_longer_answers_and_bursts_each_cost_capacity():
    def with_(**changes):
        return capacity(predict_curve(known_server(), PredictionQuery(**changes)), SLA).value

    assert with_() > max(with_(input_tokens=512), with_(output_tokens=256), with_(burstiness=2))


def test_a_spike_builds_a_queue_that_the_same_average_rate_does_not():
    spike = with_spike(API, 4, 8, 30)
    plan = StepPlan(rate=len(spike.trace) / 210, requests=len(spike.trace))
    questions = (spike, PredictionQuery())
    spiked, steady = (predict_step(known_server(), q, plan).steps[0] for q in questions)
    assert spiked.latency_ms["ttft"]["p99"] > 20 * steady.latency_ms["ttft"]["p99"]


def most_rps(basis, question):
    return capacity(predict_curve(basis, question), parse_sla("none")).value


def test_a_spike_keeps_the_shared_prefix_and_the_spread_of_lengths():
    chatbot = catalogue.workloads()["chatbot"]
    basis = known_server().with_workload(chatbot)
    flat = with_spike(chatbot, 8, 1, 30)
    assert most_rps(basis, flat) == pytest.approx(most_rps(basis, PredictionQuery()), rel=0.03)


def test_a_traces_saturation_does_not_depend_on_which_rows_come_first():
    lengths = [(200, 5)] * 6500 + [(2000, 5)] * 1500
    rows = (tuple(TraceRow(n, *pair) for n, pair in enumerate(x)) for x in (lengths, lengths[::-1]))
    one, other = (
        most_rps(known_server(), PredictionQuery(trace=trace, trace_name="t")) for trace in rows
    )
    assert one == pytest.approx(other, rel=0.02)


def test_an_imported_run_with_rows_calibrates_and_one_without_says_what_it_assumed(cli, db):
    second_hand = Workload(name="random", input_tokens=256, output_tokens=128, second_hand=True)
    runs.add_run(db, replace(as_if_measured(), source="imported", workload=second_hand))
    assert (
        cli("predict", "base", "--rate", 2, "--json").json["prediction"]["calibrated_on"] == "base"
    )
    runs.add_run(db, reported("Mistral 7B", 10))
    run = cli("predict", "Mistral 7B-10", "--json").json
    assert (run["setup"]["settings"]["precision"], len(run["warnings"])) == ("16-bit", 2)


def test_a_what_if_on_a_prediction_keeps_its_lengths(cli):
    first = cli("predict", "cpu-smollm2-135m", "--output-tokens", 32, "--rate", 0.1, "--json").json
    again = cli("predict", first["id"], "--rate", 0.2, "--json").json
    assert (again["steps"][0]["output_tokens"], again["prediction"]) == (
        32,
        first["prediction"] | {"error": ANY},
    )


def test_a_chat_templates_tokens_come_on_top_as_they_would_in_a_measurement(cli):
    run = cli("predict", "cpu-smollm2-135m", "--input-tokens", 32, "--rate", 0.5, "--json").json
    (step,) = run["steps"]
    assert (run["source"], step["rate"], round(step["input_tokens"])) == ("predicted", 0.5, 62)
    low, high = step["band_ms"]["e2e"]["mean"]
    assert low < step["e2e_ms"]["mean"] < high


def test_a_prediction_is_said_to_be_one_and_certifies_nothing(cli, db):
    ids = [cli("predict", f"cpu-smollm2-{size}", "--json").json["id"] for size in ("135m", "360m")]
    assert cli("predict", "cpu-smollm2-135m", "--json").json["id"] == ids[0]
    result = cli("compare", *ids, "--peak-rps", 10, "--price", 20, "--fail-if-worse", "--json")
    assert (result.status, result.json["winner"], result.json["a"]["passes"]) == (3, "a", None)
    assert result.json["verdict"].startswith("Choose SmolLM2 135M. It costs about")
    assert "These figures are estimates." in result.json["verdict"]
    a, b = (runs.load_run(db, run_id) for run_id in ids)
    drawn = charts(decide(question_on(a, b, given=Assumptions(sla=parse_sla("ttft:p95<=3s")))))[:2]
    assert all({s.style for s in chart.series} == {"predicted", "band"} for chart in drawn)
    assert not leaderboard.set_ups([a, b], a.workload)


@pytest.mark.parametrize("model", catalogue.models().values(), ids=catalogue.models())
def test_every_catalogue_model_has_a_curve_on_a_3090(model):
    cards = EngineSettings(tensor_parallel_size=2 if model.key == "gemma-4-31b" else 1)
    basis = rough.find_rough(model.key, "3090", cards, API)
    run = predict_curve(basis, PredictionQuery())
    found = capacity(run, parse_sla("none"))
    assert (run.is_rough, found.kind) == (True, "predicted")
    # No faster than the card's rated FLOPS allow.
    assert 0 < found.value < 71.2e12 / (2 * model.shape.active_layer_parameters * 384)


def test_a_vendors_figures_have_no_part_in_an_estimate(cli):
    vendors = [run for run in built_in_runs() if run.claims.by_vendor]
    assert vendors
    assert all(source["repository"] for source in speed_results.sources().values())
    from_articles = [cli("predict", f"api-{n}-mistral-7b", "--json").json for n in (1, 2)]
    from_nothing = cli("predict", "mistral-7b", "--gpu", "3090", "--json").json
    assert all(run["steps"] == from_nothing["steps"] for run in from_articles)
    assert from_nothing["prediction"]["calibrated_on"] is None


def test_a_model_with_a_detailed_run_on_that_gpu_is_calibrated_and_not_guessed(cli, db):
    setup = Setup(gpu="NVIDIA GeForce RTX 3090", settings=EngineSettings(precision="int4"))
    runs.add_run(db, replace(as_if_measured(), model="Mistral 7B", setup=setup))
    for arguments in (("mistral-7b", "--gpu", "3090"), ("api-1-mistral-7b",)):
        assert cli("predict", *arguments, "--json").json["prediction"]["calibrated_on"] == "base"
    rag = cli("predict", "mistral-7b", "--gpu", "3090", "--workload", "rag", "--json").json
    assert (rag["workload"]["name"], rag["sla"]) == ("rag", catalogue.workloads()["rag"].sla)
    assert cli("predict", "mistral-7b", "--gpu", "4090", "--json").json["id"].count("rough")


def test_the_predicted_point_can_be_measured_with_the_same_arrivals(cli, db, ruler):
    lengths = ("--input-tokens", 16, "--output-tokens", 8)
    (base,) = cli(
        "measure",
        "ruler",
        "--endpoint",
        ruler("--tpot-ms", 20),  # quicker tokens bunch up on a busy machine, and cannot calibrate
        *lengths,
        "--rate",
        30,
        "--requests",
        30,
        "--json",
    ).json
    point = ("--output-tokens", 24, "--rate", 20, "--requests", 20, "--measure")
    run = cli("predict", base["id"], *point, "--json").json
    assert (run["measured"]["checks"], run["measured"]["steps"][0]["output_tokens"]) == (
        run["id"],
        24,
    )
    said, seen = (runs.load_run(db, x["id"]).steps[0].records for x in (run, run["measured"]))
    assert said["scheduled_s"] == pytest.approx(seen["scheduled_s"])
    assert "the band" in cli("predict", base["id"], *point).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cpu-smollm2-135m", "--rate", 1, "--concurrency", 2), "not both"),
        (("cpu-smollm2-135m", "--rate", 0), "must be between"),
        (("cpu-smollm2-135m", "--input-tokens", 9000), "context of SmolLM2 135M"),
        (("cpu-smollm2-135m", "--output-tokens", 0), "Output tokens"),
        (("cpu-smollm2-135m", "--rate", 1, "--requests", 10**6), "to simulate"),
        (("cpu-smollm2-135m", "--measure"), "give --rate"),
        (("phi-4", "--gpu", "3090", "--precision", "16-bit"), "does not fit"),
        (("iog-h100-deepseek-r1-distill-qwen-7b",), "not in the catalogue"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(cli, arguments, message):
    result = cli("predict", *arguments)
    assert (result.status, message in result.err) == (2, True)


def test_the_history_of_a_stored_conversation_without_pauses_takes_no_time_to_read():
    chat = replace(catalogue.workloads()["conversation"], think_time_s=None)
    bases = (known_server().with_workload(x) for x in (chat, replace(chat, keeps_history=False)))
    alone = StepPlan(concurrency=1, requests=200)
    cached, cold = (
        predict_step(x, PredictionQuery(), alone).steps[0].median_ms("ttft") for x in bases
    )
    saved_tokens = chat.cached_tokens() - chat.shared_prefix_tokens
    assert cold - cached == pytest.approx(1000 * saved_tokens * TRUTH.prompt_token_s, rel=0.05)
