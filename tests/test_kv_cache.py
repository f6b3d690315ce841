"""The memory that a run really had: recorded, warm, and the same when the run goes on."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from bench import wording
from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.matching import differences, not_like_for_like
from bench.core.run import Run
from bench.core.setups import EngineSettings, Setup
from bench.formats import checkpoints
from bench.jobs import measuring as sides
from bench.jobs.engine_runner import LocalEngineRunner
from bench.jobs.runner import log_path
from bench.measure.metrics import parse_kv_cache_tokens
from bench.measure.preflight import prepare
from bench.report.step_details import environment_table
from bench.store import runs
from tests.jobs import WORKLOAD
from tests.test_jobs import ONE_STEP

pytestmark = pytest.mark.usefixtures("nothing_left_running")
COLD, WARM = 29_216, 36_480


@pytest.fixture
def quick_card(card, monkeypatch):
    monkeypatch.setattr("bench.measure.probe.HEAT_ROUND_S", 0.01)
    return card


def starts(store):
    return log_path(store, 1).read_text().count("stand-in engine starting")


def test_a_start_that_compiled_is_repeated_so_both_sides_are_warm(cli, db, store, stand_in):
    new = stand_in("new", metrics=True, kv_tokens=WARM, cold={"kv_tokens": COLD})
    made = cli("measure", new, stand_in("old", metrics=True, kv_tokens=WARM), *ONE_STEP).json
    assert ([run["setup"]["kv_cache_tokens"] for run in made], starts(store)) == ([WARM] * 2, 3)
    shown = dict(environment_table(runs.load_run(db, made[0]["id"])).rows)
    assert shown["KV cache"] == "36,480 tokens"


def test_a_model_that_fits_only_when_warm_is_measured(cli, stand_in):
    model = stand_in("model", cold={"die": "ValueError: No available memory for the cache blocks"})
    assert cli("measure", model, *ONE_STEP).json[0]["state"] == "finished"


def test_an_engine_that_always_compiles_is_restarted_once_and_named(cli, store, stand_in):
    (run,) = cli("measure", stand_in("model", cold={}, never_warm=True), *ONE_STEP).json
    assert (starts(store), "compiled the model again" in " ".join(run["warnings"])) == (2, True)


@pytest.mark.parametrize(("options", "tokens"), [(("--kv-tokens", WARM), WARM), ((), None)])
def test_an_endpoints_kv_cache_is_recorded_where_it_tells(cli, ruler, options, tokens):
    (run,) = cli("measure", "ruler", "--endpoint", ruler("--metrics", *options), *ONE_STEP).json
    assert run["setup"]["kv_cache_tokens"] == tokens


def test_the_kv_cache_is_summed_over_engines_and_unknown_where_not_given():
    line = 'vllm:cache_config_info{{engine="0",kv_cache_size_tokens="{}",num_gpu_blocks="9"}} 1.0\n'
    assert parse_kv_cache_tokens(line.format(100) + line.format(50)) == 150
    assert parse_kv_cache_tokens(line.format("None")) is None


def test_the_engine_gets_the_variables_that_the_run_shows(
    cli, db, store, stand_in, quick_card, monkeypatch
):
    monkeypatch.setattr("bench.measure.toolchain.has_flashinfer_kernels", lambda _: False)
    (run,) = cli("measure", stand_in("model"), *ONE_STEP).json
    variable = "VLLM_USE_FLASHINFER_SAMPLER=0"
    assert (variable in run["setup"]["environment"], run["setup"]["other_memory_gib"]) == (
        True,
        pytest.approx(0.3),
    )
    assert variable in log_path(store, 1).read_text()
    assert (
        variable in dict(environment_table(runs.load_run(db, run["id"])).rows)["Engine variables"]
    )


@pytest.mark.parametrize(("used_gib", "share"), [((0.3, 1.5), None), ((1.2, 0.3), 0.9)])
def test_a_run_goes_on_with_its_share_and_a_changed_kv_cache_is_only_told(
    cli, stand_in, quick_card, tmp_path, used_gib, share
):

    model = stand_in("model", metrics=True)
    size = tmp_path / "kv-tokens"
    engine = tmp_path / "engine" / "bin" / "vllm"
    engine.write_text(engine.read_text().replace('"$@"', f'"$@" --kv-tokens $(cat {size})'))
    size.write_text(str(COLD))
    quick_card.used = used_gib[0]
    (first,) = cli("measure", model, *ONE_STEP).json
    size.write_text(str(WARM))
    quick_card.used = used_gib[1]
    (longer,) = cli("measure", "--extend", first["id"], "--budget", 3, "--json").json
    assert longer["setup"]["command"] == first["setup"]["command"]
    assert longer["setup"]["settings"]["gpu_memory_utilization"] == share
    assert "29,216 tokens for the earlier steps and 36,480" in " ".join(longer["warnings"])


def measured(model="m", **setup):
    setup = Setup(**{"command": ("vllm",), "driver": "580.1"} | setup)
    return Run(id=model, model=model, source="measured", workload=WORKLOAD, setup=setup)


def test_a_job_from_0_1_0_resumes_with_its_checkpoint_and_share(stand_in, card, monkeypatch):
    config = {"quantization_config": {"quant_method": "awq", "bits": 4}}
    monkeypatch.setattr(checkpoints, "find", lambda x: checkpoints.Checkpoint(x, "r", config, 1))
    former = catalogue.models()["phi-4"].former_checkpoints["int4"]
    old = replace(prepare(CandidateSpec(model=former), WORKLOAD, 0.9, None).setup, environment=None)
    run, side = replace(measured("phi-4"), setup=old), CandidateSpec(model="phi-4")
    today = prepare(side, WORKLOAD, None, None)
    assert differences(today.setup, WORKLOAD, run)
    assert (
        sides._as_before(LocalEngineRunner(Mock(api_key=None)), today, side, run).setup.command
        == old.command
    )


def test_the_two_names_of_fp8_are_one_set_up_but_other_variables_are_not():
    old = measured(command=("vllm", "--quantization", "fp8"), environment=())
    new = replace(old.setup, command=("vllm", "--quantization", "fp8_per_tensor"))
    assert differences(new, WORKLOAD, old) == []
    assert wording.differences(differences(replace(new, environment=("A=1",)), WORKLOAD, old)) == [
        "engine variables (none against A=1)"
    ]


def test_sides_that_had_different_memory_are_not_like_for_like():
    idle = measured("a", other_memory_gib=0.2, kv_cache_tokens=COLD)
    assert not_like_for_like(idle, measured("b", other_memory_gib=0.8, kv_cache_tokens=WARM)) == []
    assert wording.differences(not_like_for_like(idle, measured("b", other_memory_gib=1.8))) == [
        "GPU memory held by other programs (0.2 GiB against 1.8 GiB)"
    ]
    capped = measured("b", settings=EngineSettings(gpu_memory_utilization=0.9))
    assert wording.differences(not_like_for_like(idle, capped)) == [
        "GPU memory share (vLLM's default against 0.9)"
    ]
