"""Finding the run that is the evidence for a model that was named."""

import json
import shlex
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from bench.compare.snapshot import freeze
from bench.core import catalogue
from bench.core.evidence import DoesNotFit, Estimated, HostedApi, PublishedClaim
from bench.core.setups import EngineSettings, Setup
from bench.measure.request import MeasureRequest
from bench.service import links, orders
from bench.service.library import Library
from bench.store import runs
from tests import result_files as made
from tests.helpers import MISTRAL, P99_300, on_workload, one_line, printed_command, searched

API = catalogue.workloads()["api"]


def mistral(run_id, day=1, slots=8, gpu="NVIDIA GeForce RTX 3090", budget_s=300, **settings):
    setup = Setup(gpu=gpu, settings=EngineSettings(**{"precision": "int4"} | settings))
    return replace(
        on_workload(searched(slots, budget_s=budget_s), API),
        id=run_id,
        model="Mistral 7B",
        setup=setup,
        created_at=datetime(2026, 1, day, tzinfo=UTC),
    )


def chosen(cli, *arguments):
    result = cli("compare", *arguments, "--json")
    assert result.status == 0, result.err
    return [candidate["run"] for candidate in result.json["candidates"]]


def test_two_models_get_an_answer_what_it_rests_on_and_the_command_that_measures_it(cli):
    words = ("compare", "mistral-7b", "gemma-2-9b", "--gpu", "3090", "--workload", "chatbot")
    said = cli(*words, "--sla", "ttft:p95<=1s", "--json").json
    assert [(x["model"], x["source"]) for x in said["candidates"]] == [
        ("Mistral 7B", "predicted"),
        ("Gemma 2 9B", "predicted"),
    ]
    assert (said["a"], said["b"]) == tuple(said["candidates"])
    assert said["measure_commands"] == [
        "sizeup measure mistral-7b gemma-2-9b --workload chatbot --sla 'ttft:p95<=1000ms'"
    ]
    text = cli(*words, "--full").out
    assert "Mistral 7B: Rough estimate" in text
    assert printed_command(text, "measure")[1:] == [*words[1:3], "--workload", "chatbot"]


def test_beside_a_claim_a_model_takes_its_claim_from_the_same_article(cli):
    assert chosen(cli, "api-1-mistral-7b", "gemma-2-9b")[1] == "api-1-gemma-2-9b"
    assert chosen(cli, "Gemma 2 9B", "api-3-llama-3-8b")[0] == "api-3-gemma-2-9b"
    assert chosen(cli, "mistral-7b", "api-2-deepseek-7b")[0] == "api-2-mistral-7b"


def test_one_that_can_answer_the_sla_comes_before_one_that_cannot(cli):
    assert chosen(cli, "api-2-deepseek-7b", "mistral-7b", "--sla", "ttft:p99<=230ms")[1] == (
        "api-2-mistral-7b"  # "under 225 ms"
    )
    assert chosen(cli, "api-2-deepseek-7b", "mistral-7b", "--sla", "ttft:p99<=200ms")[1] == (
        "api-1-mistral-7b"  # which misses, with 245 ms
    )


def test_a_measurement_comes_first_then_the_fuller_then_the_newer_and_never_the_better(cli, db):
    def speaker():
        return chosen(cli, "mistral-7b", "gemma-2-9b", "--sla", P99_300)[0]

    runs.merge_runs(db, [mistral("quick", day=5, slots=16, budget_s=60)])
    assert speaker() == "quick"
    runs.merge_runs(db, [mistral("long", day=2, slots=12)])
    assert speaker() == "long"
    runs.merge_runs(db, [mistral("newer-and-worse", day=3, slots=4)])
    assert speaker() == "newer-and-worse"
    said = cli("compare", "mistral-7b", "gemma-2-9b", "--json").json
    assert said["measure_commands"] == [
        f"sizeup measure gemma-2-9b --workload api --sla '{P99_300}'"
    ]
    assert {"quick", "long"} == set(said["a"]["passed_over"])


def test_hardware_precision_and_settings_narrow_a_model_down(cli, db):
    stored = [
        mistral("plain"),
        mistral("fp8", day=2, precision="fp8"),
        mistral("few", day=3, max_num_seqs=4),
        mistral("big", day=4, gpu="NVIDIA H100 PCIe"),
        mistral("pair", day=5, gpu="2 × NVIDIA GeForce RTX 3090", tensor_parallel_size=2),
    ]
    runs.merge_runs(db, stored)
    twice = ("mistral-7b", "mistral-7b")
    assert chosen(cli, *twice, "--precision", "int4", "--precision", "fp8") == ["plain", "fp8"]
    assert chosen(cli, *twice, "--gpu", "3090", "--gpu", "H100") == ["plain", "big"]
    assert chosen(cli, *twice, "--gpu", "2x RTX 3090", "--gpu", "3090") == ["pair", "plain"]
    assert chosen(cli, *twice, "--max-num-seqs", 4, "--max-num-seqs", 9)[0] == "few"


def test_a_label_is_a_name_and_an_ambiguous_one_is_refused(cli, db):
    runs.merge_runs(db, [mistral("old"), mistral("new", day=2), mistral("other", precision="fp8")])
    for run_id in ("old", "new"):
        cli("label", run_id, "Production")
    assert chosen(cli, "production", "other") == ["new", "other"]
    cli("label", "other", "Production")
    assert "different set-ups" in cli("compare", "production", "other").err


@pytest.mark.parametrize("command", ["price prod --monthly 9", "score prod 5", "deploy prod"])
def test_every_command_refuses_a_label_that_is_on_two_set_ups(cli, db, command):
    runs.merge_runs(db, [mistral("int4"), mistral("fp8", precision="fp8")])
    for run_id in ("int4", "fp8"):
        cli("label", run_id, "prod")
    result = cli(*command.split())
    assert (result.status, "different set-ups: fp8 and int4" in result.err) == (2, True)
    assert cli("price", "--json").json == cli("score", "--json").json == []


@pytest.mark.parametrize(
    ("own_gpu", "card"), [(None, "H100 PCIe"), ("NVIDIA H100 80GB HBM3", "H100 SXM")]
)
def test_a_family_of_cards_is_one_card_in_every_command(cli, db, own_gpu, card):
    if own_gpu:
        runs.merge_runs(db, [mistral("mine", gpu=own_gpu)])
    assert cli("price", "H100", "--monthly", 1500, "--json").json[0]["thing"] == card
    assert cli("fit", "qwen3-8b", "--gpu", "H100", "--json").json["gpu"] == card
    # A stored prediction on another card of the family must not change its meaning.
    cli("predict", "qwen3-8b", "--gpu", "H100 NVL")
    assert cli("predict", "qwen3-8b", "--gpu", "H100", "--json").json["setup"]["gpu"] == card
    for models in (("qwen3-8b", "qwen3-14b"), ("llama-3-8b", "gemma-2-9b")):
        candidates = cli("compare", *models, "--gpu", "H100", "--json").json["candidates"]
        assert [(x["hardware"], x["server_price"]) for x in candidates] == [(card, 1500)] * 2


def test_a_run_that_names_only_the_family_leaves_it_open_to_estimates(cli, db):
    runs.merge_runs(db, [mistral("mine", gpu="H100")])
    assert chosen(cli, "mistral-7b", "qwen3-8b", "--gpu", "H100")[0] == "mine"


def test_a_run_that_names_only_the_family_can_be_priced_beside_one_on_an_exact_card(cli, db):
    runs.merge_runs(db, [mistral("family", gpu="H100"), mistral("exact", gpu="H100 SXM")])
    cli("price", "H100", "--monthly", 999)
    cli("price", "H100 SXM", "--monthly", 2000)
    candidates = cli("compare", "family", "exact", "--json").json["candidates"]
    assert [each["server_price"] for each in candidates] == [999, 2000]


def test_a_run_with_no_steps_yet_is_not_taken_for_a_hosted_api(cli, db):
    runs.merge_runs(db, [replace(mistral("stopped"), steps=(), state="incomplete")])
    text = cli("compare", "stopped", "api-1-gemma-2-9b", "--sla", P99_300, "--full").out
    assert "Mistral 7B: run stopped, measured" in text
    assert "provider" not in text


def test_a_link_keeps_each_kind_of_evidence(cli, db):
    names = ("phi-4", "phi-4", "api-1-mistral-7b", "api:openai/gpt-4o-mini")
    precisions = [word for x in ("int4", "16-bit", "int4") for word in ("--precision", x)]
    shared = cli("compare", *names, *precisions, "--peak-rps", 5, "--share", "--json").json
    snapshot = links.load_link(db, links.id_in(shared["url"]))
    kinds = [type(evidence) for evidence in snapshot.question.evidence]
    assert kinds == [Estimated, DoesNotFit, PublishedClaim, HostedApi]
    assert freeze(snapshot.question).figures == snapshot.figures


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mistral-7b --fail-if-worse", "needs a baseline"),
        ("mistral-7b " * 9, "between 1 and 8, not 9"),
        ("mistral-7b gema-2-9b", "Did you mean Gemma 2 9B?"),
        ("mistral-7b phi-4 --gpu toaster", "not a GPU that Sizeup knows"),
        ("mistral-7b phi-4 --gpu 3090 --gpu 4090 --gpu L4", "given 3 times for 2"),
        ("mistral-7b phi-4 --workload nothing", "neither a file"),
        ("api-1-mistral-7b api-1-gemma-2-9b --gpu 4090", "no model is named"),
        ("mistral-7b api:gpt-4o-min1", "Did you mean api:"),
        ("mistral-7b phi-4 --quality 3", "once for each candidate"),
    ],
)
def test_what_cannot_be_resolved_says_why(cli, arguments, message):
    result = cli("compare", *shlex.split(arguments))
    assert (result.status, result.out, message in result.err) == (2, "", True), result.err


def sweep(folder, model, rates, answer_tokens=None):
    folder.mkdir(exist_ok=True)
    for rate in rates:
        result = made.vllm_serve(rate, model, p99=90)
        if answer_tokens:
            result["total_output_tokens"] = result["completed"] * answer_tokens
        (folder / f"{model[4:]}-{rate}.json").write_text(json.dumps(result))


def test_a_sweep_still_speaks_after_one_of_its_files_is_imported_again(cli, tmp_path):
    sweep(tmp_path / "files", "org/alpha", (2, 4, 8))
    sweep(tmp_path / "files", "org/beta", (2, 4))
    whole = [run["id"] for run in cli("import", tmp_path / "files", "--gpu", "L4", "--json").json]
    (piece,) = cli("import", tmp_path / "files" / "alpha-2.json", "--gpu", "L4", "--json").json
    assert piece["id"] not in whole
    assert chosen(cli, "org/alpha", "org/beta") == whole
    board = cli("rank", "--workload", "imported", "--by", "capacity", "--json").json
    assert [row["run"] for row in board["candidates"]] == whole


def test_two_models_on_the_same_prompts_are_one_ranking_however_long_they_answer(cli, tmp_path):
    sweep(tmp_path / "files", "org/terse", (2, 4), answer_tokens=110)
    sweep(tmp_path / "files", "org/wordy", (2, 8), answer_tokens=290)
    cli("import", tmp_path / "files", "--gpu", "L4")
    board = cli("rank", "--workload", "imported", "--by", "capacity", "--json").json
    assert [row["model"] for row in board["candidates"]] == ["org/wordy", "org/terse"]
    assert "Answers averaged 110 to 290 tokens" in " ".join(board["warnings"])
    assert "Shorter answers look faster" in cli("compare", "org/terse", "org/wordy").out


def test_answers_that_were_set_to_other_lengths_are_another_workload(cli, tmp_path):
    sweep(tmp_path / "files", "org/short", (2,), answer_tokens=128)
    sweep(tmp_path / "files", "org/long", (2,), answer_tokens=1024)
    cli("import", tmp_path / "files", "--gpu", "L4")
    assert len(cli("rank", "--workload", "imported", "--json").json["candidates"]) == 1


def test_runs_that_differ_in_one_setting_are_entries_of_their_own(cli, db):
    runs.merge_runs(db, [mistral(f"most-{n}", slots=n, max_num_seqs=n) for n in (4, 8, 16)])
    board = cli("rank", "--by", "capacity", "--sla", P99_300, "--json").json["candidates"]
    assert [row["name"] for row in board if row["source"] == "measured"] == [
        f"Mistral 7B, int4 ({most} sequences)" for most in (16, 8, 4)
    ]


def test_eight_models_are_measured_in_one_job_and_compared(cli, ruler):
    url = ruler()
    order, _ = orders.order_to_measure(Library(), MeasureRequest(models=tuple("abcdefgh")))
    assert len(order.candidates) == 8
    short = ("--output-tokens", 2, "--concurrency", 1, "--requests", 2, "--json")
    ids = [run["id"] for run in cli("measure", *["ruler"] * 8, "--endpoint", url, *short).json]
    assert chosen(cli, *ids) == ids
    checked = cli("compare", *ids[:3], "--fail-if-worse").err
    assert [ids[1] in checked, ids[2] in checked] == [True, True]


def test_a_model_beside_unlike_runs_asks_for_its_gpu_and_follows_neither(cli):
    unlike = ["iog-4090-deepseek-r1-distill-qwen-7b", "iog-h100-gemma-2-9b"]
    for named in (unlike, unlike[::-1]):
        assert "Give --gpu" in cli("compare", *named, "llama-3-8b").err
        assert chosen(cli, *named, "llama-3-8b", "--gpu", 4090)[2] == "iog-4090-llama-3-8b"
    assert "differ in GPU (RTX 4090 against H100 PCIe)" in one_line(cli("compare", *unlike).out)


def test_a_model_on_two_cards_has_an_estimate_of_its_own(cli):
    cards = ("--gpu", 3090, "--tensor-parallel-size", 1, "--tensor-parallel-size", 2)
    result = cli("compare", "qwen3-14b", "qwen3-14b", *cards, "--json")
    one, two = result.json["candidates"]
    assert (one["hardware"], two["hardware"]) == ("RTX 3090", "2 × RTX 3090")
    assert one["capacity_rps"]["value"] < two["capacity_rps"]["value"]


@pytest.mark.parametrize("by", ["folder", "config"])
def test_a_folder_or_a_config_is_predicted_and_compared_as_the_model_is(cli, tmp_path, by):
    (tmp_path / "config.json").write_text(json.dumps(MISTRAL))
    name, where = tmp_path if by == "folder" else tmp_path / "config.json", ("--gpu", "3090 x2")
    own = cli("predict", name, *where, "--json").json
    listed = cli("predict", "mistral-7b", "--precision", "16-bit", *where, "--json").json
    assert own["capacity_rps"]["value"] == pytest.approx(listed["capacity_rps"]["value"], rel=0.05)
    assert cli("predict", own["id"], "--input-tokens", 500).status == 0
    assert "32,768" in cli("predict", own["id"], "--input-tokens", 40_000).err
    said = cli("compare", name, "gemma-2-9b", *where, "--json").json
    assert (said["a"]["source"], said["a"]["hardware"]) == ("predicted", "2 × RTX 3090")
    assert (str(name) in said["measure_commands"][0]) == (by == "folder")
