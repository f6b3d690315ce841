"""With no options, a comparison is by like evidence, gives the right bill, and is short."""

import dataclasses
import json

import pytest
from msgspec.structs import replace

import sizeup
from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.default_sla import default_sla
from bench.core.option_groups import WorkloadOptions
from bench.core.paths import ROOT
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.measure.request import MeasureRequest
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery
from bench.predict.rough import find_rough
from bench.predict.single_steps import predict_step
from bench.service.library import Library
from bench.service.orders import order_to_measure
from bench.stats.capacity import capacity
from bench.store import runs
from tests.helpers import P99_300, on_workload, one_line, searched

API, RAG = (catalogue.workloads()[name] for name in ("api", "rag"))
INT4 = EngineSettings(precision="int4")
ON_A_3090 = Setup(gpu="RTX 3090", settings=INT4)
ARTICLE = ("api-1-mistral-7b", "api-1-gemma-2-9b")


@pytest.fixture
def compare(cli):
    def call(*arguments):
        result = cli("compare", *arguments, "--json")
        assert result.status == 0, result.err
        return result.json

    return call


def server(model="Mistral 7B"):
    return find_rough(model, "RTX 3090", INT4, API)


def curve_of_a_slower_server(slowdown):
    basis = server()
    slower = basis.server.slowed(slowdown)
    return predict_curve(dataclasses.replace(basis, server=slower), PredictionQuery())


def as_measured(prediction, run_id):
    fields = {"prediction": None, "credit": None, "warnings": ()}
    return replace(prediction, id=run_id, source="measured", **fields)


def own_run(run_id, model, workload=API, setup=ON_A_3090, **fields):
    return replace(on_workload(searched(), workload), id=run_id, model=model, setup=setup, **fields)


def test_a_vendors_claim_never_stands_in_for_a_workload(compare):
    found = compare("gemma-2-9b", "qwen2.5-7b", "--peak-rps", 50)
    assert [each["source"] for each in found["candidates"]] == ["predicted", "predicted"]
    assert found["winner"] == "b"


def test_a_claim_beats_nothing_but_another_claim(compare):
    found = compare("api-1-gemma-2-9b", "qwen2.5-7b", "--peak-rps", 50)
    assert (found["outcome"], found["winner"]) == ("not_enough_evidence", None)
    assert "only with another claim" in found["verdict"]


@pytest.mark.parametrize("slowdown", [0.5, 2])
def test_an_estimate_is_scaled_by_how_far_it_missed_the_rivals_measurement(compare, db, slowdown):
    """Llama 3.1 8B and Mistral 7B are alike, so neither may win on the estimate's own error."""
    asked = ("llama-3.1-8b", "mistral-7b", "--sla", "none", "--peak-rps", 50)
    unscaled = compare(*asked)["a"]["capacity_rps"]["value"]
    curve = curve_of_a_slower_server(slowdown)
    runs.merge_runs(db, [as_measured(curve, "mine")])
    found = compare(*asked)
    assert (found["b"]["run"], found["outcome"]) == ("mine", "too_close")
    assert found["a"]["capacity_rps"]["value"] == pytest.approx(unscaled / slowdown, rel=0.1)
    assert "to agree with the benchmark of Mistral 7B" in " ".join(found["warnings"])
    beside_an_estimate = compare("llama-3.1-8b", "phi-4", *asked[2:])
    assert beside_an_estimate["a"]["servers"] == found["a"]["servers"]


def test_a_gap_that_is_clear_of_the_error_still_gives_a_winner(compare, db):
    curve = curve_of_a_slower_server(3)
    runs.merge_runs(db, [as_measured(curve, "mine")])
    assert compare("mistral-7b", "qwen3-32b", "--sla", "none", "--peak-rps", 50)["winner"] == "a"


@pytest.mark.parametrize("pair", [("qwen3-14b", "phi-4"), ("llama-3.1-8b", "qwen2.5-7b")])
def test_like_models_get_a_like_answer_on_a_3090_and_the_default_workload(compare, pair):
    found = compare(*pair)
    first, second = (each["capacity_rps"]["value"] for each in found["candidates"])
    assert {each["hardware"] for each in found["candidates"]} == {"RTX 3090"}
    assert (parse_sla(found["sla"]), 0.8 < first / second < 1.25) == (parse_sla(API.sla), True)


def test_the_default_card_is_the_one_that_the_user_measures_on(compare, db):
    runs.merge_runs(db, [own_run("mine", "Other", RAG, Setup(gpu="NVIDIA L40S"))])
    assert {each["hardware"] for each in compare("qwen3-14b", "phi-4")["candidates"]} == {"L40S"}


def test_the_card_in_this_machine_comes_before_that(compare, db, card):
    runs.merge_runs(db, [own_run("mine", "Other", RAG, Setup(gpu="NVIDIA L40S"))])
    assert compare("qwen3-14b", "phi-4")["a"]["hardware"] == "RTX 3090"


def test_a_model_that_does_not_fit_loses_and_the_answer_says_what_would_fit(compare):
    found = compare("mistral-7b", "phi-4", "--precision", "16-bit")
    assert (found["winner"], found["b"]["servers"]) == ("a", None)
    assert "phi-4 in 16-bit does not fit on the RTX 3090. It would fit with" in found["verdict"]


@pytest.mark.parametrize(
    ("lengths", "cause"),
    [
        ({"output_tokens": 20}, "ignored the output length, and wrote 20 tokens"),
        ({"input_tokens": 512}, "cut the prompts short, and read 512 tokens"),
    ],
)
def test_a_server_that_did_less_work_has_no_bill_and_no_win(cli, compare, db, lengths, cause):
    lazy = replace(on_workload(searched(32), RAG), id="lazy", model="Lazy", setup=ON_A_3090)
    lazy = replace(lazy, steps=tuple(replace(step, **lengths) for step in lazy.steps))
    runs.merge_runs(db, [lazy, own_run("honest", "Honest", RAG)])
    found = compare("lazy", "honest", "--peak-rps", 50)
    assert (found["outcome"], found["winner"]) == ("not_enough_evidence", None)
    assert (found["a"]["servers"], cause in found["verdict"]) == (None, True)
    assert found["b"]["servers"]


def test_a_server_that_cut_the_prompts_of_a_file_short_has_no_win(compare, db):
    mine = replace(RAG, upload="digest")
    short = replace(on_workload(searched(32), replace(mine, input_tokens=500)), workload=mine)
    runs.merge_runs(db, [replace(short, id="lazy", model="Lazy"), own_run("honest", "H", mine)])
    found = compare("lazy", "honest")
    assert (found["winner"], "input tokens (" in found["verdict"]) == (None, True)


def test_a_long_chat_template_is_the_models_own_cost_and_not_other_work(compare, db):
    mine = replace(API, upload="digest")
    wordy = replace(on_workload(searched(32), replace(mine, input_tokens=900)), workload=mine)
    runs.merge_runs(
        db, [replace(wordy, id="wordy", model="W"), own_run("plain", "P", mine, Setup())]
    )
    assert compare("wordy", "plain")["winner"] == "a"


def closed_loop(clients=32):
    plan = StepPlan(concurrency=clients, requests=300)
    return as_measured(predict_step(server(), PredictionQuery(), plan), "loop")


def test_a_closed_loop_is_sized_for_random_arrivals_by_the_simulator(cli, compare, db):
    sla = parse_sla("ttft:p99<=300ms,tpot:p99<=50ms")
    runs.merge_runs(db, [closed_loop()])
    asked = ("--sla", sla, "--peak-rps", 50)
    found = compare("loop", "gemma-2-9b", *asked)["a"]
    truth = capacity(predict_curve(server(), PredictionQuery()), sla).value
    assert found["capacity_rps"]["value"] == pytest.approx(truth, rel=0.25)
    assert (found["passes"], found["predicted_to_pass"]) == (None, True)
    deployed = cli("deploy", "loop", *asked, "--json").json
    assert deployed["servers"] == found["servers"]
    assert "may need more servers" not in " ".join(deployed["warnings"])


def test_a_light_closed_loop_is_never_budgeted_above_what_it_was_seen_to_carry(compare, db):
    loop = closed_loop(clients=4)
    runs.merge_runs(db, [loop])
    found = compare("loop", "gemma-2-9b", "--sla", "ttft:p99<=1s", "--peak-rps", 50)
    assert found["a"]["capacity_rps"]["value"] < loop.steps[0].throughput_rps
    assert (found["a"]["servers_low"], found["winner"]) == (None, None)
    assert "at most 4 requests at once" in found["warnings"][0]


def test_a_closed_loop_with_no_requests_gives_only_a_least_number(cli, compare, db):
    loop = closed_loop()
    runs.merge_runs(db, [replace(loop, steps=(replace(loop.steps[0], records=None),))])
    asked = ("--sla", "ttft:p50<=2s", "--peak-rps", 50)
    found = compare("loop", "gemma-2-9b", *asked)["a"]
    assert (found["servers"], found["monthly_cost"], found["servers_high"]) == (None, None, None)
    least = f"at least {found['servers_low']}"
    assert least in cli("compare", "loop", "gemma-2-9b", *asked).out
    assert least in one_line(cli("deploy", "loop", *asked).err)


def test_with_no_sla_the_workloads_own_applies_and_deploy_agrees(cli, compare):
    asked = ("--workload", "rag", "--peak-rps", 8)
    usual = compare("mistral-7b", "qwen3-8b", *asked)
    unlimited = compare("mistral-7b", "qwen3-8b", *asked, "--sla", "none")
    assert (parse_sla(usual["sla"]), unlimited["sla"]) == (parse_sla(RAG.sla), "none")
    assert usual["a"]["servers"] > unlimited["a"]["servers"]
    assert cli("deploy", "mistral-7b", *asked, "--json").json["servers"] == usual["a"]["servers"]


def test_the_sla_that_a_run_was_measured_for_comes_before_the_workloads(compare, db):
    runs.merge_runs(db, [own_run("mine", "Mistral 7B")])
    assert compare("mistral-7b", "gemma-2-9b")["sla"] == str(P99_300)


def test_runs_measured_for_different_slas_are_held_to_all_their_limits():
    other = replace(searched(), searched_sla=parse_sla("ttft:p99<=900ms,tpot:p95<=40ms"))
    both = parse_sla("ttft:p99<=300ms,tpot:p95<=40ms")
    assert default_sla([searched(), other]) == default_sla([other, searched()]) == both


def test_an_estimate_is_budgeted_at_its_centre_and_a_measurement_at_its_low_end(compare, db):
    runs.merge_runs(db, [own_run("mine", "Other")])
    found = compare("phi-4", "mine", "--peak-rps", 200, "--price", 100, "--utilisation", 1)
    estimate, measured = found["candidates"]
    assert estimate["servers_multiplied"] == -(-200 // estimate["capacity_rps"]["value"])
    assert estimate["servers_low"] < estimate["servers"] < estimate["servers_high"]
    assert estimate["monthly_cost_high"] == 100 * estimate["servers_high"]
    assert measured["servers"] == measured["servers_high"]
    assert measured["servers_multiplied"] == -(-200 // measured["capacity_rps"]["low"])


@pytest.mark.parametrize("ms", [100, 300, 500])
def test_two_3090s_cannot_carry_qwen3_32b_and_the_answer_says_what_would(compare, ms):
    found = compare(
        "qwen3-32b", "--own-cards", "2x 3090", "--peak-rps", 3, "--sla", f"ttft:p99<={ms}ms"
    )
    assert found["verdict"].startswith("No: your 2 × RTX 3090 cannot carry your peak of 3 req/s")
    assert "Qwen3 32B would need about" in found["verdict"]
    assert [each["own_cards"]["carries"] for each in found["candidates"]] == [False, False]


def test_headroom_is_for_all_of_the_users_cards_at_the_capacity_that_counts_servers(db):
    runs.merge_runs(db, [own_run("mine", "Other", setup=Setup(gpu="L40S"))])
    result = sizeup.open().compare("mine", "phi-4", own_cards="3x L40S", peak_rps=12)
    for found in result.to_dict()["candidates"]:
        basis = "value" if found["source"] == "predicted" else "low"
        fleet = result.snapshot.question.fleets[found["run"]]
        of_three = (fleet.load_of(3) if fleet else 3) * found["capacity_rps"][basis]
        assert found["servers"] < 3
        assert found["own_cards"]["capacity_rps"] == pytest.approx(of_three)
        assert found["headroom_rps"] == pytest.approx(of_three - 12)


def test_the_cost_of_a_correct_answer_is_withheld_at_other_lengths(compare):
    asked = ("--task", "classification", "--peak-rps", 5, "--price", 20)
    found = compare("cpu-smollm2-135m", "cpu-smollm2-360m", *asked)
    assert found["a"]["cost_per_1000_requests"]
    assert found["a"]["cost_per_1000_correct"] is None


def test_an_article_has_sizeups_estimate_beside_its_claim(cli, compare):
    asked = ("--sla", P99_300, "--peak-rps", 50)
    claimed = compare(*ARTICLE, *asked)["candidates"]
    estimated = compare("mistral-7b", "gemma-2-9b", *asked)["candidates"]
    assert [(each["headroom_ms"], each["servers"]) for each in claimed] == [(55, 3), (31, 4)]
    for field in ("servers", "monthly_cost"):
        assert [each["estimate"][field] for each in claimed] == [each[field] for each in estimated]
    assert "what the article claims" in cli("compare", *ARTICLE, *asked).out


@pytest.mark.parametrize(
    "pair", [("api-2-deepseek-7b", "api-2-mistral-7b"), ("batch-llama-3-8b", "batch-gemma-2-9b")]
)
def test_every_article_gets_an_estimate_in_servers_and_money(compare, pair):
    for each in compare(*pair, "--peak-rps", 20)["candidates"]:
        assert each["estimate"]["monthly_cost"] > each["estimate"]["servers"] > 1


def test_both_cards_show_headroom_for_the_same_limit(cli, compare):
    asked = ("qwen2.5-7b", "gemma-2-9b", "--sla", "ttft:p99<=900ms,tpot:p99<=40ms", "--peak-rps", 4)
    (row,) = (x for x in cli("compare", *asked).out.splitlines() if x.startswith("Headroom"))
    assert sorted([row.count("900 ms TTFT"), row.count("40 ms TPOT")]) == [0, 2]


@pytest.mark.parametrize(
    "arguments",
    [
        ("gemma-2-9b", "qwen2.5-7b", "--peak-rps", 50),
        ("qwen3-14b", "phi-4"),
        ("qwen3-32b", "--own-cards", "2x 3090", "--peak-rps", 3),
        ("cpu-smollm2-135m", "cpu-smollm2-360m", "--peak-rps", 5),
        (*ARTICLE, "--peak-rps", 50, "--sla", P99_300),
    ],
)
def test_the_default_answer_is_about_twenty_lines_and_full_has_the_rest(cli, arguments):
    lines = cli("compare", *arguments).out.splitlines()
    assert sum(map(bool, lines)) <= 23
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("! ") for line in lines) <= 2
    assert not any(line.split()[-2:] == ["unknown", "unknown"] for line in lines)
    full = cli("compare", *arguments, "--full").out.splitlines()
    assert ("Assumptions" in full, "Assumptions" in lines) == (True, False)
    assert max(map(len, full)) <= 100


def requests_file(tmp_path, **fields):
    path = tmp_path / "mine.jsonl"
    rows = ({"messages": [{"role": "user", "content": f"Order {n}?"}], **fields} for n in range(3))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_a_generous_max_tokens_is_not_taken_for_the_length_of_an_answer(compare, tmp_path):
    def bills(**fields):
        path = requests_file(tmp_path, temperature=0, **fields)
        found = compare("mistral-7b", "phi-4", "--workload", path, "--peak-rps", 30)
        assert "assumes answers of 128 tokens" in found["warnings"][0]
        return [each["servers"] for each in found["candidates"]]

    assert bills(max_tokens=4096) == bills()


def test_a_file_has_one_default_sla_before_and_after_it_is_measured(compare, tmp_path):
    path = requests_file(tmp_path, temperature=0)
    order, _ = order_to_measure(
        Library(), MeasureRequest(models=("a",), workload=WorkloadOptions(name=str(path)))
    )
    assert compare("mistral-7b", "phi-4", "--workload", path)["sla"] == str(order.sla)


def test_the_thinking_length_that_one_model_needs_does_not_make_its_rival_think(compare):
    found = compare("qwen3-14b", "gpt-oss-20b", "--thinking-tokens", 500)
    assert [each["thinking"] for each in found["candidates"]] == ["off", "on"]


def test_far_shorter_answers_to_the_users_own_requests_do_not_win(compare, db):
    mine = replace(API, upload="digest", as_written=True, force_length=False)
    terse = replace(on_workload(searched(32), replace(mine, output_tokens=20)), workload=mine)
    runs.merge_runs(db, [replace(terse, id="terse", model="Terse"), own_run("full", "Full", mine)])
    found = compare("terse", "full")
    assert (found["winner"], "did not do the same work" in found["verdict"]) == (None, True)


def test_a_server_that_was_not_tested_to_its_limit_has_only_a_highest_bill(cli, db):
    light = own_run("light", "Light")
    lightest = min(step.rate for step in light.steps if step.rate)
    steps = tuple(step for step in light.steps if step.rate == lightest)
    runs.merge_runs(db, [replace(light, steps=steps)])
    asked = ("api:openai/gpt-4o", "--sla", "ttft:p50<=5s", "--peak-rps", 200)
    said = one_line(cli("compare", "light", *asked).out)
    assert "It costs at most £" in said
    assert "did not find the server's limit" in said
    assert (
        "An API is billed for 262,800,000 requests a month, taking the peak to be 2 times" in said
    )


def test_a_run_on_an_unknown_gpu_does_not_block_an_estimate_of_both(compare, db):
    runs.merge_runs(db, [own_run("mine", "Qwen3 8B", setup=Setup(endpoint="http://127.0.0.1:9"))])
    assert {x["hardware"] for x in compare("qwen3-14b", "qwen3-8b")["candidates"]} == {"RTX 3090"}


def test_fit_has_the_same_default_card(cli):
    assert cli("fit", "qwen3-32b").out == cli("fit", "qwen3-32b", "--gpu", "RTX 3090").out


@pytest.mark.parametrize("page", ["README.md", "docs/choosing.md"])
def test_the_manual_shows_the_answer_that_the_command_gives(cli, page):
    answer = cli("compare", "qwen2.5-7b", "gemma-2-9b", "--peak-rps", 20).out
    assert answer in (ROOT / page).read_text("utf-8")
