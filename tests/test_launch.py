"""What vLLM 0.35 needs in order to start on an RTX 3090, on a machine made of fakes."""

import platform
from types import SimpleNamespace

import pytest

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.errors import EngineError, InputError
from bench.core.setups import EngineSettings
from bench.formats import checkpoints
from bench.measure import toolchain
from bench.measure.engine_command import engine_environment
from bench.measure.preflight import expected_setup, narrow_kv_cache, prepare
from tests.helpers import MISTRAL

API = catalogue.workloads()["api"]
SAMPLER, PINNED = "VLLM_USE_FLASHINFER_SAMPLER", "VLLM_WSL2_ENABLE_PIN_MEMORY"
FP8_CACHE = {"quant_method": "fp8", "kv_cache_scheme": {"num_bits": 8, "type": "float"}}


def script(path, body, interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def machine(card, tmp_path, monkeypatch):
    """Has a compiler and the headers of the engine's Python, which is not the tests' own."""
    engine, programs = tmp_path / "engine", tmp_path / "usr" / "bin"
    metadata = engine / "lib" / "python3.12" / "site-packages" / "vllm-0.35.0.dist-info"
    metadata.mkdir(parents=True)
    python = script(engine / "bin" / "python3", f"echo 3.12 {engine}/include")
    found = SimpleNamespace(
        vllm=script(engine / "bin" / "vllm", "", interpreter=python),
        header=script(engine / "include" / "Python.h", ""),
        gcc=script(programs / "gcc", 'test -f "${2#-I}/Python.h"'),
        packages=metadata.parent,
        set_version=lambda version: metadata.rename(
            metadata.with_name(f"vllm-{version}.dist-info")
        ),
        add_nvcc=lambda release, folder=programs: script(
            folder / "nvcc", f"echo 'Cuda compilation tools, release {release}, V{release}.1'"
        ),
        config=MISTRAL,
    )
    for name in ("CC", "CUDA_HOME", "CUDA_PATH", SAMPLER, PINNED):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("SIZEUP_VLLM", str(found.vllm))
    monkeypatch.setattr(toolchain, "DEFAULT_CUDA_HOME", str(tmp_path / "cuda"))
    monkeypatch.setattr(platform, "release", lambda: "6.8.0-generic")
    monkeypatch.setattr(
        checkpoints, "find", lambda name: checkpoints.Checkpoint(name, "abc", found.config, None)
    )
    return found


def launch(model="some/model", **settings):
    return prepare(CandidateSpec(model=model, settings=EngineSettings(**settings)), API, None, None)


def flag(started, name):
    command = started.setup.command
    return command[command.index(name) + 1] if name in command else None


def doctor(cli, subject):
    return next(x for x in cli("doctor", "--json").json if x["subject"] == subject)


def gptq(**fields):
    return {"quant_method": "gptq", "bits": 4, "group_size": 128} | fields


def compressed(actorder):
    weights = {"num_bits": 4, "type": "int", "group_size": 128}
    groups = {"a": {"weights": weights}, "b": {"weights": weights | {"actorder": actorder}}}
    return {"quant_method": "compressed-tensors", "config_groups": groups}


@pytest.mark.parametrize(
    "scheme",
    [
        gptq(desc_act=True),
        gptq(desc_act=False, dynamic={"+:.*mlp.*": {"desc_act": True}}),
        gptq(desc_act=True, group_size=-1, dynamic={"+:.*mlp.*": {"group_size": 64}}),
        *map(compressed, (True, "group", "dynamic")),
    ],
)
def test_act_order_is_refused_before_the_download_by_an_engine_that_would(machine, scheme):
    machine.config = MISTRAL | {"quantization_config": scheme}
    with pytest.raises(InputError, match=r"act-order.*0\.35\.0 does not load\. Name an AWQ"):
        launch()
    with pytest.raises(InputError, match=r"Name solidrust/Mistral-7B-Instruct-v0\.3-AWQ"):
        launch("RedHatAI/Mistral-7B-Instruct-v0.3-quantized.w4a16")
    machine.set_version("0.29.0")
    assert launch().setup.settings.precision == "int4"


@pytest.mark.parametrize(
    "scheme",
    [
        gptq(desc_act=False),
        gptq(desc_act=True, group_size=-1),
        gptq(desc_act=False, dynamic={"-:.*mlp.*": {"desc_act": True}}),
        {"quant_method": "awq", "bits": 4, "desc_act": True},
        *map(compressed, (None, False, "weight", "static")),
    ],
)
def test_what_only_looks_like_act_order_is_let_through(machine, scheme):
    machine.config = MISTRAL | {"quantization_config": scheme}
    assert launch().setup.settings.precision == "int4"


@pytest.mark.parametrize(
    ("missing", "says"), [("gcc", "install build-essential"), ("header", "python3.12-dev")]
)
def test_the_compiler_and_the_engines_own_headers_are_looked_for(cli, machine, missing, says):
    assert doctor(cli, "C compiler")["state"] == "ok"
    getattr(machine, missing).unlink()
    found = doctor(cli, "C compiler")
    assert (found["state"], says in found["fix"]) == ("problem", True)
    with pytest.raises(EngineError, match=says):
        launch()


def test_a_wrapper_script_is_not_judged_by_this_machines_compiler(cli, machine):
    script(machine.vllm, 'exec docker run vllm "$@"')
    machine.gcc.unlink()
    assert (doctor(cli, "C compiler")["state"], launch().setup.engine) == ("note", "vllm")


@pytest.mark.parametrize(
    ("release", "variables", "state"),
    [("12.0", (f"{SAMPLER}=0",), "note"), ("12.8", (), "ok"), (None, (f"{SAMPLER}=0",), "ok")],
)
def test_the_sampler_is_off_where_it_cannot_be_built(cli, machine, release, variables, state):
    if release:
        machine.add_nvcc(release)
    started = launch()
    assert (started.setup.environment, doctor(cli, "nvcc")["state"]) == (variables, state)
    assert started.warnings == ()
    assert expected_setup(CandidateSpec(model="some/model"), API, None).environment == variables
    environment = engine_environment(machine.vllm, False, "mark", variables)
    assert environment.get(SAMPLER) == ("0" if variables else None)


def test_cuda_home_or_ready_made_kernels_outrank_an_old_nvcc(machine, monkeypatch, tmp_path):
    machine.add_nvcc("11.5")
    machine.add_nvcc("13.0", tmp_path / "new" / "bin")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "new"))
    assert launch().setup.environment == ()
    monkeypatch.delenv("CUDA_HOME")
    (machine.packages / "flashinfer_jit_cache").mkdir()
    assert launch().setup.environment == ()


def test_wsl2_gets_pinned_memory_and_the_users_own_values_win(cli, machine, monkeypatch):
    machine.add_nvcc("12.0")
    monkeypatch.setattr(platform, "release", lambda: "6.6.87.2-microsoft-standard-WSL2")
    assert launch().setup.environment == (f"{SAMPLER}=0", f"{PINNED}=1")
    monkeypatch.setenv(SAMPLER, "1")
    monkeypatch.setenv(PINNED, "0")
    assert launch().setup.environment == (f"{SAMPLER}=1", f"{PINNED}=0")
    assert doctor(cli, "nvcc")["state"] == "problem"


@pytest.mark.parametrize(("version", "name"), [("0.35.0", "fp8_per_tensor"), ("0.19.1", "fp8")])
def test_fp8_has_the_engines_name_for_it(machine, card, version, name):
    machine.set_version(version)
    started = launch(precision="fp8")
    assert flag(started, "--quantization") == name
    assert started.warnings == ()


@pytest.mark.parametrize(
    ("capability", "nvcc", "dtype", "cache"),
    [
        ((8, 6), "12.0", "bfloat16", "bfloat16"),
        ((8, 6), "12.0", "float16", "float16"),
        ((8, 6), "12.8", "bfloat16", None),
        ((8, 9), "12.0", "bfloat16", None),
    ],
)
def test_an_fp8_cache_that_cannot_run_is_16_bit_and_the_run_says_so(
    machine, card, capability, nvcc, dtype, cache
):
    machine.config = MISTRAL | {"quantization_config": FP8_CACHE, "torch_dtype": dtype}
    card.capability = capability
    machine.add_nvcc(nvcc)
    started = launch()
    assert (flag(started, "--kv-cache-dtype"), flag(started, "--dtype")) == (cache, cache)
    assert any("half the tokens" in warning for warning in started.warnings) == bool(cache)


@pytest.mark.parametrize(("version", "allowed"), [("0.35.0", r"23\.[56]"), ("0.33.0", r"21\.7")])
def test_with_no_share_memory_is_checked_against_the_engines_default(machine, version, allowed):
    machine.set_version(version)
    assert flag(launch(), "--gpu-memory-utilization") is None
    machine.config = MISTRAL | {"num_hidden_layers": 64}
    with pytest.raises(EngineError, match=f"vLLM can have {allowed} GiB"):
        launch()


@pytest.mark.parametrize("architecture", ["Gemma4ForConditionalGeneration", "GptOssForCausalLM"])
def test_a_model_with_triton_attention_gets_no_fp8_cache_on_ampere(machine, architecture):
    machine.add_nvcc("13.0")
    assert narrow_kv_cache(launch()) == "fp8"
    machine.config = MISTRAL | {"architectures": [architecture]}
    assert narrow_kv_cache(launch()) == "int8_per_token_head"
    with pytest.raises(InputError, match=r"Triton attention.*int8_per_token_head"):
        launch(kv_cache_dtype="fp8")
    machine.config |= {"quantization_config": FP8_CACHE}
    assert flag(launch(), "--kv-cache-dtype") == "bfloat16"


def test_a_run_records_the_toolkit_that_built_its_kernels(machine, monkeypatch, tmp_path):
    assert launch().setup.cuda_home is None
    machine.add_nvcc("13.0", tmp_path / "toolkit" / "bin")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    assert launch().setup.cuda_home == str(tmp_path / "toolkit")
