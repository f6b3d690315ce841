"""What `sizeup deploy` serves, counts, says and refuses."""

import gzip
import itertools
import re
import shlex
import shutil
import subprocess

import pytest
from msgspec.structs import replace

import sizeup
from bench.core.setups import SERVER_SETTINGS, EngineSettings
from bench.deploy import recorded_command
from bench.formats import checkpoints
from bench.measure import engine_args
from bench.measure.engine_command import serve_arguments
from bench.store import runs
from tests.deployments import (
    CHECKPOINT,
    CPU_RUN,
    FLAGS,
    NASTY,
    REVISION,
    add_gpu_run,
    program,
    started_by,
)
from tests.helpers import one_line, printed_command

FORMATS = ("command", "compose", "systemd", "kubernetes")
SLA = "ttft:p99<=300ms"
pytestmark = pytest.mark.usefixtures("no_hub")


@pytest.fixture
def mine(db, library):
    return lambda *flags, **changes: add_gpu_run(db, library, *flags, **changes)


def said(found, kind):
    return " ".join(found[kind])


def test_each_server_gets_the_measured_flags_and_its_own_port_and_cards(cli, mine, tmp_path):
    result = cli("deploy", mine("--block-size=32"), "--servers", 2, "--max-model-len", 8192)
    (first, variables), (second, others) = started_by(result.out, tmp_path, 2, VLLM_API_KEY="k")
    own = [
        "--enable-auto-tool-choice",
        "--tool-call-parser",
        "mistral",
        "--served-model-name",
        CHECKPOINT,
        "--shutdown-timeout",
        "120",
    ]
    own += ["--max-model-len", "8192", "--host", "127.0.0.1", "--port"]
    assert first == ["serve", CHECKPOINT, *FLAGS, "--block-size=32", *own, "8001"]
    assert second == [*first[:-1], "8002"]
    assert (variables["CUDA_VISIBLE_DEVICES"], others["CUDA_VISIBLE_DEVICES"]) == ("0,1", "2,3")
    assert variables["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    detailed = cli("deploy", "mine", "--max-model-len", 8192, "--full")
    assert "8,192 tokens. The benchmark's was 1,024" in detailed.err


@pytest.mark.parametrize("form", FORMATS)
def test_the_version_is_pinned_reporting_is_off_and_no_secret_is_written(
    cli, mine, monkeypatch, form
):
    for name in ("HF_TOKEN", "VLLM_API_KEY"):
        monkeypatch.setenv(name, "s3cret")
    run = mine("--api-key", "s3cret", "--hf_tok=s3cret", environment=("HF_TOKEN=s3cret",))
    result = cli("deploy", run, "--format", form, "--servers", 2)
    assert "s3cret" not in result.out + result.err
    assert "a secret: --api-key, --hf-tok and HF_TOKEN" in result.err
    assert "vllm==0.35.0" in result.out or "image: vllm/vllm-openai:v0.35.0" in result.out
    for word in (REVISION, "VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_TOKEN", "VLLM_API_KEY"):
        assert word in result.out


def flag_values(cli, tmp_path, *options):
    """What follows each flag in the one command that the script runs."""
    ((arguments, _),) = started_by(cli("deploy", *options).out, tmp_path)
    return dict(itertools.pairwise(arguments))


def test_the_default_server_is_fit_for_real_users(cli, tmp_path):
    flags = flag_values(cli, tmp_path, "qwen3-8b")
    assert flags["--max-model-len"] == "auto"
    assert (flags["--reasoning-parser"], flags["--tool-call-parser"]) == ("qwen3", "hermes")
    assert "--enable-auto-tool-choice" in flags
    assert "--generation-config" not in flags
    assert flags["--shutdown-timeout"] == "120"
    found = cli("deploy", "qwen3-8b", "--json").json
    assert (found["max_model_len"], found["servers"]) == (40_960, None)
    assert "1 server on" in found["summary"]
    assert "do not edit the address" in " ".join(found["text"].replace("#", "").split())


def test_the_expected_context_is_the_largest_that_fits(cli, mine):
    assert cli("deploy", mine(), "--json").json["max_model_len"] == 20_000
    context = cli("deploy", "qwen3-14b", "--precision", "fp8", "--json").json["max_model_len"]
    fit = ("fit", "qwen3-14b", "--precision", "fp8", "--gpu", "3090", "--json", "--max-model-len")
    assert (cli(*fit, context).json["fits"], cli(*fit, context + 1024).json["fits"]) == (
        True,
        False,
    )


def test_an_unknown_context_is_not_guessed(cli):
    found = cli("deploy", CPU_RUN, "--format", "compose", "--json").json
    assert (found["servers"], found["max_model_len"], found["gpus_per_server"]) == (None, None, 0)
    assert "not the 0.32.0+cpu build" in said(found, "differences")


@pytest.mark.parametrize(
    ("options", "default"),
    [
        ("qwen3-8b", '{"enable_thinking":false}'),
        ("qwen3-8b --thinking off", '{"enable_thinking":false}'),
        ("qwen3-8b --thinking-tokens 500", '{"enable_thinking":true}'),
        ("gemma-4-26b-a4b --thinking on --thinking-tokens 50", '{"enable_thinking":true}'),
        ("gpt-oss-20b --thinking-tokens 200", None),
        ("phi-4", None),
    ],
)
def test_the_server_thinks_as_it_was_costed(cli, tmp_path, options, default):
    flags = flag_values(cli, tmp_path, *options.split())
    assert flags.get("--default-chat-template-kwargs") == default


def test_an_old_vllm_is_given_no_flag_that_it_lacks(cli, mine, tmp_path):
    flags = flag_values(cli, tmp_path, mine(engine_version="0.13.0", model="Qwen3 8B"))
    assert flags["--max-model-len"] == "1024"
    assert not {"--shutdown-timeout", "--default-chat-template-kwargs"} & set(flags)
    assert 'must send {"chat_template_kwargs"' in " ".join(cli("deploy", "mine").err.split())


def test_the_cuda_toolkit_goes_to_a_host_but_not_into_a_container(cli, mine):
    run = mine(cuda_home="/opt/cuda-13")
    has_it = {x: "CUDA_HOME=/opt/cuda-13" in cli("deploy", run, "--format", x).out for x in FORMATS}
    assert has_it == {"command": True, "systemd": True, "compose": False, "kubernetes": False}
    assert "/opt/cuda-13" not in cli("deploy", run, "--format", "compose").out


def test_the_install_step_passes_over_a_python_that_vllm_lacks(cli, tmp_path):
    for name in ("python3", "python3.10", "python3.12"):
        program(tmp_path / name, f'#!/bin/sh\necho {name} "$@"\n')
    (tmp_path / "head").symlink_to(shutil.which("head"))
    notes = said(cli("deploy", "phi-4", "--format", "systemd", "--json").json, "notes")
    (step,) = re.findall(r"`([^`]* -m venv [^`]*)`", notes)
    ran = subprocess.check_output([shutil.which("bash"), "-c", step], env={"PATH": str(tmp_path)})
    assert ran == b"python3.12 -m venv /opt/vllm-0.35.0\n"


def test_a_model_class_of_anothers_is_not_taken_for_the_gemma_2_fix(cli, mine):
    result = cli("deploy", mine("--model-class-overrides", '{"Gemma2ForCausalLM":"theirs:X"}'))
    assert (result.status, "may run code" in result.err) == (2, True)


def test_an_open_address_needs_a_key_to_start(cli, mine, tmp_path):
    found = cli("deploy", mine(), "--host", "0.0.0.0", "--port", 9000, "--json").json
    assert started_by(found["text"], tmp_path) == []
    ((arguments, _),) = started_by(found["text"], tmp_path, VLLM_API_KEY="k")
    assert arguments[-4:] == ["--host", "127.0.0.1", "--port", "9001"]
    assert "listen 0.0.0.0:9000;" in found["text"]
    assert "--endpoint http://127.0.0.1:9000 --api-key-env VLLM_API_KEY" in found["check"]


def test_servers_are_counted_as_the_budget_counts_them(cli):
    traffic = ("--sla", SLA, "--peak-rps", 50, "--utilisation", 0.5, "--spares", 1, "--json")
    budget = cli("compare", "mistral-7b", "gemma-2-9b", *traffic).json["a"]
    found = cli("deploy", "mistral-7b", *traffic).json
    assert found["servers"] == budget["servers"] > 2
    assert "50 req/s with p99 TTFT ≤ 300 ms" in found["notes"][0]
    assert "50% of that. The count includes 1 spare." in found["notes"][0]


@pytest.mark.parametrize(
    "question",
    [
        f"api-1-mistral-7b api-1-gemma-2-9b --sla '{SLA}' --peak-rps 50 --price 100",
        "qwen2.5-7b gemma-2-9b --peak-rps 50",
        "qwen3-8b phi-4 --gpu 4090 --workload short --max-num-seqs 8 --thinking off "
        "--peak-rps 200 --priority quality --quality 90 --quality 10",
    ],
)
def test_compare_gives_the_line_that_deploys_its_winner(cli, question):
    verdict = cli("compare", *shlex.split(question), "--json").json
    winner = verdict["candidates"][verdict["winner_index"]]
    words = printed_command(cli("compare", *shlex.split(question)).out, "deploy")
    found = cli(*words, "--json").json
    assert (found["run"], found["servers"]) == (winner["run"], winner["servers"])


def test_with_no_winner_compare_offers_nothing_to_deploy(cli):
    assert "sizeup deploy" not in cli("compare", CPU_RUN, CPU_RUN).out


def test_a_run_with_no_command_gets_sizeups_and_says_so(cli):
    found = cli("deploy", "api-1-gemma-2-9b", "--json").json
    assert (found["measured"], found["revision"], found["vllm_version"]) == (False, None, "0.35.0")
    assert "--dtype bfloat16" in found["text"]
    assert "--revision" not in found["text"]
    assert "has not benchmarked" in found["warnings"][0]
    assert "revision is not pinned" in said(found, "warnings")
    assert "names no checkpoint" in said(found, "differences")


def test_the_hub_gives_an_unmeasured_command_its_revision(cli, monkeypatch):
    monkeypatch.setattr(checkpoints, "find", lambda x: checkpoints.Checkpoint(x, REVISION, {}, 1))
    found = cli("deploy", "iog-4090-llama-3-8b", "--max-model-len", 4096, "--json").json
    assert f"--revision {REVISION}" in found["text"]
    assert "vLLM 0.35.0, and the run's was vllm 0.8.5" in said(found, "differences")


def test_python_gives_the_same_by_a_label(cli, mine):
    mine(label="Ours")
    found = sizeup.open().deploy("ours", "systemd", servers=2, max_model_len=4096)
    options = ("--format", "systemd", "--servers", 2, "--max-model-len", 4096)
    assert str(found) == cli("deploy", "mine", *options).out
    assert (found.file_name, found.gpus_per_server) == ("install-vllm-mistral-7b.sh", 2)
    with pytest.raises(sizeup.InputError, match="The formats are"):
        sizeup.open().deploy("ours", "helm")


@pytest.mark.parametrize(
    ("changes", "context", "message"),
    [
        ({}, 20_000, None),
        ({}, 20_001, "held 20,000 tokens"),
        ({}, 40_000, "has a context of 32,768 tokens"),
        ({"kv_cache_tokens": None}, 32_768, None),
        ({"kv_cache_tokens": None, "gpu": "2 × Voodoo"}, 4096, "could not check that the KV"),
        ({"checkpoint": "own/model"}, 4096, "could not check that the model supports 4,096"),
    ],
)
def test_productions_context_is_checked(cli, mine, changes, context, message):
    result = cli("deploy", mine(**changes), "--max-model-len", context, "--servers", 1)
    assert message in result.err if message else "Warning" not in result.err
    assert result.status == (2 if message and "could not" not in message else 0)


def test_the_memory_estimate_refuses_a_context_with_no_room(cli):
    result = cli("deploy", "accelmark-3090-llama-3.1-8b-16-bit", "--max-model-len", 131_072)
    assert (result.status, "would not start on RTX 3090" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("api:openai/gpt-4o-mini", "is a hosted API"),
        ("nothing", "There is no run, label or model"),
        (f"{CPU_RUN} --servers 0", "The number of servers"),
        (f"{CPU_RUN} --servers 65", "too many for one host"),
        (f"{CPU_RUN} --servers 2 --peak-rps 1", "--servers cannot be used"),
        (f"{CPU_RUN} --spares 1", "--spares cannot be used"),
        (f"{CPU_RUN} --utilisation 0.5", "--utilisation cannot be used"),
        (f"{CPU_RUN} --peak-rps 1 --sla 'ttft:p99<=1ms'", "cannot be counted"),
        (f"{CPU_RUN} --host 'a b'", "IPv4 address"),
        (f"{CPU_RUN} --host 0.0.0.0 --format kubernetes", "--host cannot be used"),
        (f"{CPU_RUN} --port 65535 --servers 2", "The port"),
        (f"{CPU_RUN} --max-num-seqs 4", "no model is named"),
        (f"{CPU_RUN} --trust-remote-code", "which ran without it"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, words, message):
    result = cli("deploy", *shlex.split(words))
    assert (result.status, result.out, message in result.err) == (2, "", True), result.err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"endpoint": "http://127.0.0.1:9"}, "measured at an endpoint"),
        ({"command": (), "checkpoint": None, "model": "Ours"}, "checkpoint of Ours is unknown"),
        ({"command": ("sh", "-c", "id")}, "not `vllm serve`"),
        ({"command": ("vllm", "serve", "other/model")}, "another checkpoint"),
        ({"checkpoint": "--config=x"}, "neither a Hugging Face id nor a folder"),
        ({"checkpoint": "/models/\x1b[2K"}, "control characters"),
        ({"environment": ("A B=1",)}, "no valid name"),
    ],
)
def test_a_run_that_cannot_be_served_is_refused(cli, mine, changes, message):
    result = cli("deploy", mine(**changes))
    assert (result.status, result.out, message in result.err) == (2, "", True), result.err


@pytest.mark.parametrize(
    ("flags", "environment"),
    [
        (["--trust-remote-code"], ()),
        (["--trust_remote"], ()),
        (["--middleware", "their.module"], ()),
        (["--tool-parser-plug=/tmp/x.py"], ()),
        (["--kv-transfer-config.kv_connector_module_path", "theirs"], ()),
        (["-cc.backend=their.module"], ()),
        ([], ("LD_PRELOAD=/tmp/x.so",)),
    ],
)
def test_what_can_load_code_is_kept_only_when_asked_for(cli, mine, flags, environment):
    run, word = mine(*flags, environment=environment), [*flags, *environment][0]
    refused = cli("deploy", run)
    assert (refused.status, refused.out, word in refused.err) == (2, "", True)
    trusted = cli("deploy", run, "--trust-remote-code", "--json").json
    assert word in trusted["text"].splitlines()[-1]
    assert word in said(trusted, "warnings")


def test_an_imports_settings_cannot_bring_in_code_either(cli, db, library):
    run = library["iog-4090-llama-3-8b"]
    setup = replace(run.setup, settings=replace(run.setup.settings, trust_remote_code=True))
    runs.add_run(db, replace(run, id="theirs", setup=setup, built_in=False))
    assert "which may run code" in cli("deploy", "theirs").err


def test_a_runs_text_stays_text_in_a_shell(cli, mine, tmp_path):
    run = mine("--chat-template", NASTY, model=NASTY, checkpoint=f"/{NASTY}", engine_version=NASTY)
    result = cli("deploy", run, "--trust-remote-code")
    ((arguments, _),) = started_by(result.out, tmp_path)
    assert (arguments[1], arguments[arguments.index("--chat-template") + 1]) == (f"/{NASTY}", NASTY)
    assert not (tmp_path / "x").exists()
    assert "no revision pins" in result.err


def test_every_setting_and_engine_argument_passes_with_no_need_of_trust():
    values = {x.name: x.choices[-1] if x.choices else x.kind(x.high or 1) for x in SERVER_SETTINGS}
    extra = [f"--{x}" for x in engine_args.SWITCHES]
    extra += [f"--{x}=1" for x in engine_args.WITH_A_VALUE]
    own = {"max_model_len": None, "reasoning_parser": "qwen3", "engine_args": tuple(extra)}
    checkpoint = checkpoints.Checkpoint(CHECKPOINT, REVISION, {}, None)
    arguments = serve_arguments(checkpoint, EngineSettings(**values | own), cpu=False)
    found = recorded_command.read(["vllm", *arguments], ())
    kept = [word for word in arguments[4:] if word not in ("--generation-config", "vllm")]
    assert (found.flags, found.risky, found.left_out) == (kept, [], [])


def test_the_file_carries_the_doubts_about_its_number_of_servers(cli):
    text = one_line(cli("deploy", "api-1-mistral-7b", "--peak-rps", 50, "--sla", SLA).out)
    assert "not tested with random arrivals" in text
    assert "own estimate is" in text.replace("# ", "")


def test_a_run_that_misses_the_sla_says_so(cli):
    found = cli("deploy", CPU_RUN, "--sla", "ttft:p50<=1ms", "--json").json
    assert "It does not meet p50 TTFT ≤ 1 ms." in said(found, "warnings")


def test_a_bundle_leaves_out_the_folders_that_deploying_needs(cli, mine, monkeypatch, tmp_path):
    run = mine(checkpoint="/models/ours", cuda_home="/opt/our-cuda")
    cli("export", run, "-o", tmp_path / "b.sizeup")
    assert b"our-cuda" not in gzip.decompress((tmp_path / "b.sizeup").read_bytes())
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "other.sqlite"))
    cli("import", tmp_path / "b.sizeup")
    result = cli("deploy", run)
    assert (result.status, "--with-locations" in result.err) == (2, True)


def test_gemma_2_is_not_deployed_on_a_card_without_bfloat16(cli):
    assert not cli("fit", "gemma-2-9b", "--gpu", "T4", "--json").json["fits"]
    assert cli("deploy", "gemma-2-9b", "--gpu", "T4").status == 2
