"""The rough estimate for experts, hybrids, latent attention, windows and several cards."""

import ast
import math

import pytest
from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.arrivals import StepPlan
from bench.core.errors import InputError
from bench.core.model_layers import Latent
from bench.core.model_shape import BITS
from bench.core.paths import PACKAGE
from bench.core.setups import EngineSettings
from bench.memory.fit import GpuMemory
from bench.memory.subject import from_catalogue
from bench.predict import bands
from bench.predict.calibration import calibrate
from bench.predict.curves import predict_curve
from bench.predict.limits import kv_tokens_of
from bench.predict.platform import Platform
from bench.predict.query import PredictionQuery
from bench.predict.roofline import timing_on
from bench.predict.rough import OVER_PCIE, estimate_basis, roofline
from bench.predict.runs import long_step
from bench.predict.saturation import saturation
from bench.predict.single_steps import predict_step
from bench.service.estimate_cache import MADE_BY
from bench.stats.token_floor import token_floor
from tests.helpers import reported

API = catalogue.workloads()["api"]
LLAMA = from_catalogue(catalogue.find_model("llama-3.1-8b"), "int4")
FITTED = roofline().efficiency
RATED = replace(
    FITTED,
    **{
        name: dict.fromkeys(FITTED.bandwidth, 1)
        for name in ("bandwidth", "flops", "unpacking_flops")
    },
    **{name: {} for name in ("tflops_per_watt", "card_bandwidth", "card_flops")},
    **dict.fromkeys(("kv_bandwidth", "state_bandwidth", "expert_flops", "attention_flops"), 1),
    native_flops={"fp8": 2, "fp4": 2},
)


def subject(name, precision="int4"):
    return from_catalogue(catalogue.find_model(name), precision)


def basis(of, cards="RTX 3090", **settings):
    return estimate_basis(of, hardware.choose(cards), EngineSettings(**settings), API)


def timing(of, card="RTX 3090", cards=1, efficiency=RATED, **platform):
    return timing_on(of, Platform(hardware.choose(card).gpu, cards, **platform), efficiency)


def step(of, clients, **lengths):
    return predict_step(
        of, PredictionQuery(**lengths), StepPlan(concurrency=clients, requests=4 * clients)
    )


def test_a_mixture_slows_ever_less_as_its_batch_picks_more_experts():
    mixture = basis(subject("Qwen3 30B-A3B"), "H200")
    tpot = [step(mixture, n, input_tokens=16).steps[0].median_ms("tpot") for n in (1, 16, 32, 48)]
    assert tpot[1] - tpot[0] > tpot[2] - tpot[1] > tpot[3] - tpot[2] > 0
    # 2.7 billion active parameters in its layers, at 71.2 TFLOPS.
    costs = timing(subject("Qwen3 30B-A3B"))
    assert costs.weights_token_s + costs.experts_token_s == pytest.approx(7.7e-5, rel=0.02)


def test_a_hybrid_pays_for_a_state_and_saves_on_context():
    hybrid = subject("Qwen3.5 9B")
    plain = replace(hybrid, shape=replace(hybrid.shape, mixers=()))
    ours, theirs = timing(hybrid), timing(plain)
    assert ours.context_token_s == pytest.approx(theirs.context_token_s / 4)
    extra_s = (ours.sequence_s - ours.prompt_token_s) - (theirs.sequence_s - theirs.prompt_token_s)
    assert extra_s == pytest.approx(2 * 51.5e6 / 936e9, rel=0.01)
    estimate = basis(hybrid, "H100 PCIe", max_num_seqs=256, gpu_memory_utilization=0.35)
    server = estimate.server
    assert saturation(server, estimate.sample)[1] < server.kv_tokens * 32768 / 51.5e6


def test_latent_attention_reads_one_small_vector_on_every_card():
    latent = Latent(layers=32, heads=16, kv_rank=512, rope_dim=64, nope_dim=128, value_dim=128)
    of = replace(LLAMA, shape=replace(LLAMA.shape, mixers=(latent,)))
    assert timing(of).context_token_s == pytest.approx(32 * 576 * 2 / 936e9)
    assert timing(of, cards=2).context_token_s == timing(of).context_token_s
    assert timing(LLAMA, cards=2).context_token_s == timing(LLAMA).context_token_s / 2


@pytest.mark.parametrize(
    ("precision", "card", "gain"),
    [("fp8", "3090", 1), ("fp8", "4090", 2), ("fp4", "4090", 1), ("fp4", "5090", 2)],
)
def test_narrow_weights_speed_up_arithmetic_only_where_the_card_computes_in_them(
    precision, card, gain
):
    narrow = replace(LLAMA, precision=precision, bits=BITS[precision])
    assert timing(LLAMA, card).weights_token_s / timing(narrow, card).weights_token_s == gain


def test_two_cards_speed_up_an_answer_but_serve_less_than_two_replicas():
    one, two = basis(LLAMA), basis(LLAMA, "2x RTX 3090")
    alone_ms, shared_ms = (step(each, 1).steps[0].median_ms("tpot") for each in (one, two))
    assert 1 < alone_ms / shared_ms < 2
    assert 1 < saturation(two.server, two.sample)[0] / saturation(one.server, one.sample)[0] < 2
    assert (two.setup.gpu, two.setup.settings.tensor_parallel_size) == ("2 × RTX 3090", 2)
    assert basis(LLAMA, tensor_parallel_size=2).server == two.server
    assert OVER_PCIE in two.credit
    assert OVER_PCIE not in one.credit + basis(LLAMA, "2x H100 SXM").credit
    with pytest.raises(InputError, match="Give the number of cards once"):
        basis(LLAMA, "2x RTX 3090", tensor_parallel_size=4)


def test_an_unlisted_hybrid_gets_a_sequence_limit_that_starts_and_says_so():
    unlisted = replace(subject("Qwen3.5 27B"), name="Unlisted")
    found = basis(unlisted, language_model_only=True)
    limit = found.setup.settings.max_num_seqs
    assert limit == found.server.batching.sequences < 256
    assert f"at most {limit} requests at once" in found.credit
    with pytest.raises(InputError, match="does not fit with 256 sequences"):
        basis(unlisted, language_model_only=True, max_num_seqs=256)


def test_a_second_card_holds_what_one_cannot():
    large = subject("Qwen3 32B", "fp8")
    with pytest.raises(InputError, match="does not fit on the RTX 3090"):
        basis(large)
    assert basis(large, "2x RTX 3090").server.kv_tokens > API.context_needed()


def test_a_kind_with_few_results_or_none_has_a_wider_band():
    records = {"dense": bands.ErrorRecord(30, 7, 1.4), "experts": bands.ErrorRecord(9, 4, 1.2)}
    records["latent"] = bands.ErrorRecord(1, 1, 1.6)
    known = bands.Bands(records, {"plain": 0.5, "other": 1, "several": 1}, 2)
    asked = (["experts"], ["experts", "latent"], ["fp4"])
    assert list(map(known.error, asked)) == [1.4, 1.84, 2.1]
    none, few, unseen = map(known.why_widened, asked)
    assert not none
    assert "only 1 model from 1 source for latent attention" in few
    assert "no public GPU result for computing in FP4" in unseen
    # An untested card is as far off for every model, so it hardly blurs their ratio.
    assert (
        known.own_error(["untested"])
        == known.own_error(["dense"])
        == pytest.approx(1.4**0.5, abs=1e-3)
    )
    assert known.machine_error(["untested"]) > known.machine_error(["experts"])


def test_the_widened_band_is_explained_in_the_credit():
    latent = Latent(layers=32, heads=16, kv_rank=512, rope_dim=64, nope_dim=128, value_dim=128)
    unusual = replace(LLAMA, name="Latent", shape=replace(LLAMA.shape, mixers=(latent,)))
    plain, unseen = (predict_curve(basis(x), PredictionQuery()) for x in (LLAMA, unusual))
    assert unseen.prediction.error > plain.prediction.error == roofline().bands.error(["dense"])
    assert "sources for latent attention, so its range is widened" in unseen.credit
    assert unseen.warnings == ()


def test_a_step_with_prompts_makes_decoding_dearer_only_on_flash_attention_2():
    def is_dearer(of, card):
        costs = timing(of, card, efficiency=FITTED)
        return costs.mixed_context_token_s > 2 * costs.context_token_s

    assert is_dearer(LLAMA, "RTX 3090")
    assert not is_dearer(LLAMA, "H100 SXM")
    assert not is_dearer(replace(LLAMA, kv_bits=8), "RTX 3090")


def test_a_cards_power_limits_its_arithmetic_and_not_its_reading():
    full, held = (
        timing_on(LLAMA, Platform(replace(hardware.choose("L4").gpu, tdp_w=watts)), FITTED)
        for watts in (400, 72)
    )
    assert held.weights_token_s > 1.8 * full.weights_token_s
    assert held.weights_s == full.weights_s


def test_without_cuda_graphs_a_lone_answer_waits_for_the_host():
    graphs, eager = basis(LLAMA), basis(LLAMA, engine_args=("--enforce-eager",))
    with_ms, without_ms = (step(each, 1).steps[0].median_ms("tpot") for each in (graphs, eager))
    assert without_ms == pytest.approx(1000 * LLAMA.shape.layers * FITTED.eager_layer_s)
    assert without_ms > 2 * with_ms
    assert eager.error(eager.sample) > graphs.error(graphs.sample)


def test_ttft_in_a_closed_loop_has_a_wider_band_than_tpot():
    (waves,) = step(basis(LLAMA), 8).steps
    ttft, tpot = (waves.band_ms[metric]["p50"] for metric in ("ttft", "tpot"))
    assert ttft[1] / ttft[0] > 1.5 * tpot[1] / tpot[0]


def test_a_window_widens_the_band_only_for_requests_that_outgrow_it():
    gemma = basis(subject("gemma-2-9b"))
    short, long = step(gemma, 1), step(gemma, 1, input_tokens=6000)
    assert long.prediction.error > short.prediction.error
    assert long.prediction.error == roofline().bands.error(["windows"])


def test_the_floor_counts_active_weights_and_every_card():
    one, two = (token_floor(reported("Qwen3 30B-A3B", 1, gpu)) for gpu in ("3090", "2x 3090"))
    assert one.ms == pytest.approx(2.18, abs=0.01)
    assert (round(one.read_bytes / 1e9, 1), one.bandwidth_gb_s) == (2.0, 936)
    assert two.ms == pytest.approx(one.ms / 2)


def measured(truth):
    plans = [StepPlan(concurrency=n, requests=3 * n + 2) for n in (1, 4, 16)]
    made = [predict_step(truth, PredictionQuery(), plan) for plan in plans]
    steps = tuple(replace(run.steps[0], band_ms={}) for run in made)
    return replace(made[0], source="measured", prediction=None, steps=steps)


@pytest.mark.parametrize("name", ["Qwen3 30B-A3B", "Qwen3.5 9B", "gemma-4-26b-a4b"])
def test_calibration_on_light_loads_carries_over_to_other_lengths_and_a_full_server(name):
    truth = basis(subject(name), "RTX 5090", max_num_seqs=64, gpu_memory_utilization=0.9)
    found = calibrate(measured(truth))
    for lengths in ((256, 128), (256, 1024), (3000, 200)):
        asked = truth.with_workload(API.with_lengths(*lengths)).sample
        ratio = saturation(found.server, asked)[0] / saturation(truth.server, asked)[0]
        assert abs(math.log(ratio)) < min(math.log(1.25), math.log(found.error(asked))), lengths


def test_a_hybrids_logged_cache_is_turned_back_into_room():
    truth = basis(subject("Qwen3.5 9B"), max_num_seqs=64)
    settings = replace(truth.setup.settings, max_model_len=4096)
    card = GpuMemory.of(hardware.choose("3090").gpu)
    logged = subject("Qwen3.5 9B").fit_on(card, settings).kv_tokens_after_graphs
    run = measured(truth)
    run = replace(run, setup=replace(run.setup, settings=settings, kv_cache_tokens=logged))
    found = kv_tokens_of(run, run.steps, truth.sample, truth.server.layout)
    assert found == pytest.approx(truth.server.kv_tokens, rel=0.01)


def test_a_change_to_any_file_behind_an_estimate_outdates_the_kept_curves():
    """The config readers are apart: they make the subject, which is itself in a curve's key."""
    watched = {path for pattern in MADE_BY for path in PACKAGE.glob(pattern)}
    assert PACKAGE / "data" / "efficiency.toml" in watched
    for source in (
        PACKAGE / "predict" / f"{x}.py" for x in ("rough", "roofline", "runs", "layer_costs")
    ):
        assert source in watched
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bench."):
                path = PACKAGE.parent / node.module.replace(".", "/")
                assert path.is_dir() or path.with_suffix(".py") in watched


def test_the_saturation_rate_is_what_random_arrivals_reach_and_not_what_waves_do():
    estimate = basis(LLAMA)
    (overloaded,) = predict_step(estimate, PredictionQuery(), long_step(12, 20_000)).steps
    ends = sorted(overloaded.records["last_token_s"])
    completed_rps = 10_000 / (ends[15_000] - ends[5_000])
    assert saturation(estimate.server, estimate.sample)[0] == pytest.approx(completed_rps, rel=0.05)


def test_a_card_with_far_more_flops_than_power_is_held_to_its_power():
    a10, a10g = (timing(LLAMA, card, efficiency=FITTED) for card in ("A10", "A10G"))
    assert a10.weights_token_s > a10g.weights_token_s  # although it is rated at 125 against 70


@pytest.mark.parametrize("card", ["T4", "Mine (24 GB, 900 GB/s, 80 TFLOPS)"])
def test_a_card_unlike_any_with_results_has_a_wider_band_that_models_share(card):
    known, unlike = basis(LLAMA, "RTX A5000"), basis(LLAMA, card)
    assert unlike.error(unlike.sample) > 1.4 * known.error(known.sample)
    assert unlike.own_error(unlike.sample) == known.own_error(known.sample)
    assert "no public GPU result for cards that are older" in unlike.band_credit(unlike.sample)
