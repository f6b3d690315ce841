"""What a particular model needs from vLLM: parsers, room for its template, and Gemma's fixes."""

import json

import pytest
from msgspec.structs import replace
from tokenizers import Tokenizer, models, pre_tokenizers

from bench.core import catalogue
from bench.core.setups import EngineSettings
from bench.formats.chat_template import template_tokens
from bench.formats.checkpoints import Checkpoint
from bench.measure.engine_command import serve_arguments
from bench.measure.model_flags import GEMMA2_FLAGS
from bench.store import runs
from tests.chat_server import ChatServer, says
from tests.test_jobs import ONE_STEP

TURNS = "{% for m in messages %} start {{ m.content }} end {% endfor %}"
LONG_TEMPLATE = "{% if messages[0].role != 'system' %}" + "word " * 500 + "{% endif %}" + TURNS


def command(name, config=None, version="0.35.0", **settings):
    checkpoint = Checkpoint(name, "main", config or {}, None)
    return " ".join(serve_arguments(checkpoint, EngineSettings(**settings), False, version))


def test_every_catalogue_model_that_thinks_is_started_with_a_reasoning_parser():
    for model in catalogue.models().values():
        for checkpoint in model.checkpoints.values():
            assert ("--reasoning-parser" in command(checkpoint)) == (model.thinking != "never")
    assert "--enable-auto-tool-choice --tool-call-parser hermes" in command("Qwen/Qwen3-8B-AWQ")
    assert "--reasoning-parser gemma4" in command("/my/tuned", {"model_type": "gemma4"})
    assert "parser" not in command("/my/tuned", {"model_type": "qwen3"})


def test_the_users_own_parsers_replace_the_models():
    own = {"reasoning_parser": "deepseek_r1", "engine_args": ("--tool-call-parser=pythonic",)}
    line = command("Qwen/Qwen3-8B", **own)
    assert ("qwen3" in line, "hermes" in line, "deepseek_r1" in line) == (False, False, True)
    assert "--reasoning-parser" not in command("Qwen/Qwen3-8B", reasoning_parser="none")


def test_gemma_2s_head_is_skipped_only_where_it_is_tied_and_vllm_would_refuse_it():
    gemma = {"model_type": "gemma2"}
    assert GEMMA2_FLAGS[1] in command("a/b", gemma, "0.29.0")
    assert GEMMA2_FLAGS[1] not in command("a/b", gemma, "0.28.0")
    assert GEMMA2_FLAGS[1] not in command("a/b", gemma | {"tie_word_embeddings": False})


def test_a_run_that_was_started_without_its_parser_can_be_measured_longer(cli, db, stand_in):
    model = stand_in("model", config={"model_type": "gemma4"})
    (made,) = cli("measure", model, "--workload", "short", "--budget", 2, "--json").json
    run = runs.load_run(db, made["id"])
    older = tuple(x for x in run.setup.command if x not in ("--reasoning-parser", "gemma4"))
    assert older != run.setup.command
    runs.add_run(db, replace(run, id="older", setup=replace(run.setup, command=older)))
    assert cli("measure", "--extend", "older", "--budget", 2).status == 0


def add_tokenizer(folder):
    tokenizer = Tokenizer(models.WordLevel({"unknown": 0, "word": 1}, unk_token="unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("chat_template.jinja", LONG_TEMPLATE),
        ("chat_template.json", json.dumps({"chat_template": LONG_TEMPLATE})),
        ("tokenizer_config.json", json.dumps({"chat_template": LONG_TEMPLATE})),
        (
            "tokenizer_config.json",
            json.dumps({"chat_template": [{"name": "default", "template": LONG_TEMPLATE}]}),
        ),
    ],
)
def test_a_chat_template_is_measured_wherever_it_is_kept(tmp_path, file, text):
    add_tokenizer(tmp_path)
    assert template_tokens(tmp_path) is None
    (tmp_path / file).write_text(text)
    assert template_tokens(tmp_path) == 502


def test_a_template_that_cannot_be_measured_gets_more_room_and_never_less(tmp_path):
    (tmp_path / "chat_template.jinja").write_text(LONG_TEMPLATE)
    assert template_tokens(tmp_path) > 502  # there is no tokenizer
    add_tokenizer(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(LONG_TEMPLATE + "{% generation %}")
    assert 502 < template_tokens(tmp_path) < 550


def test_the_context_has_room_for_a_long_template(cli, stand_in, tmp_path):
    plain, wordy = stand_in("plain"), stand_in("wordy")
    add_tokenizer(tmp_path / "wordy")
    (tmp_path / "wordy" / "chat_template.jinja").write_text(LONG_TEMPLATE)
    made = cli("measure", plain, wordy, *ONE_STEP, "--json").json
    assert [run["setup"]["settings"]["max_model_len"] for run in made] == [512, 768]


def test_an_endpoints_long_template_is_not_taken_for_a_fault(cli, ruler):
    url = ruler("--template-tokens", 500)
    (run,) = cli("measure", "ruler", "--endpoint", url, *ONE_STEP).json
    assert run["steps"][0]["input_tokens"] > 500
    assert "counted prompts" not in " ".join(run["warnings"])


@pytest.mark.parametrize("model", ["gemma-4-26b-a4b", "gpt-oss-20b"])
def test_fit_offers_no_fp8_cache_that_ampere_would_refuse(cli, model):
    refused = cli("fit", model, "--gpu", "3090", "--kv-cache-dtype", "fp8")
    assert (refused.status, "int8_per_token_head" in refused.err) == (2, True)
    assert cli("fit", model, "--gpu", "4090", "--kv-cache-dtype", "fp8").status == 0
    assert cli("deploy", model, "--kv-cache-dtype", "fp8").status == 2


def test_gemma_4s_thinking_is_not_marked_at_a_server_with_no_parser(cli, tmp_path):
    def reply(body):
        opens, closes = ("<|channel>", "<channel|>")
        if body.get("skip_special_tokens", True):
            opens = closes = ""
        return says(f"{opens}thought\nNo, it is not even{closes}odd")

    (tmp_path / "task.csv").write_text("text,label\none,odd\nthree,odd\ntwo,even\n")
    server = ChatServer(reply)
    server.listing = {"data": [{"id": "gemma-4-31b", "owned_by": "vllm"}]}
    try:
        options = ("--endpoint", server.url, "--task", tmp_path / "task.csv", "--thinking", "on")
        (scored,) = cli("evaluate", "gemma-4-31b", *options, "--free-text", "--json").json[
            "evaluations"
        ]
    finally:
        server.stop()
    assert (scored["correct"], scored["wrong"], scored["warnings"]) == (2, 1, [])


def test_a_hybrid_model_stays_in_bfloat16_on_a_cpu():
    hybrid = Checkpoint("a/b", "main", {"text_config": {"layer_types": ["linear_attention"]}}, None)
    assert "float32" not in serve_arguments(hybrid, EngineSettings(), cpu=True)
