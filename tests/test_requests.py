"""Users' own requests: read whole, sent as written, and kept out of the prefix cache."""

import json
import shlex
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from bench import wording
from bench.compare.snapshot import freeze
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.matching import workload_differences
from bench.core.question import Question
from bench.core.request_body import checked_extra
from bench.core.run import to_json
from bench.core.workload import Upload, with_upload
from bench.formats.uploads import read_upload, read_with_original
from bench.measure import prompts
from bench.report.repeat_commands import repeat_command
from bench.report.upload_preview import preview
from bench.store import runs
from benchmarks.harness import fetch
from tests.helpers import candidate_of

CASES = Path(__file__).parent / "cases" / "prompts"
API = catalogue.workloads()["api"]
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
REQUEST = {
    "messages": [
        {"role": "system", "content": " Be brief. "},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "Leeds"},
    ],
    "tools": [{"type": "function", "function": {"name": "find"}}],
    "response_format": {"type": "json_object"},
    "temperature": 0,
    "chat_template_kwargs": {"enable_thinking": False},
}

RECORDING = ("--keep-bodies", "--tpot-ms", 40)  # quicker tokens bunch up on a busy machine


def lines(*items):
    return "\n".join(map(json.dumps, items)).encode()


def sent(data, as_written=False, output_tokens=None):
    base = replace(API, as_written=as_written)
    return with_upload("f", read_with_original("f", data), base, None, output_tokens)


def measure(cli, url, *options):
    load = ("--concurrency", 1, "--requests", 4, "--json")
    result = cli("measure", "ruler", "--endpoint", url, *load, *options)
    assert result.status == 0, result.err
    return result.json[0], result.err, fetch(url, "/truth")["bodies"]


@pytest.mark.parametrize(
    ("name", "messages", "said"),
    [
        ("alpaca.csv", ["Summarise this\n\nA very long document goes here"], "not used: output."),
        ("context.jsonl", ["long long doc\n\nWhat?"], "eight random words"),
        (
            "system-beside-messages.jsonl",
            ["long system prompt", "hi"],
            "leaves out the system role",
        ),
        ("turns.jsonl", ["Describe a kettle.\n\nNow do it in five words."], "used: question_id."),
    ],
)
def test_all_of_the_text_is_sent_and_the_rest_is_named(name, messages, said):
    workload, upload = sent((CASES / name).read_bytes())
    assert [[m.content for m in prompt.messages] for prompt in upload.prompts] == [messages]
    assert said in " ".join(preview(workload, upload))


@pytest.mark.parametrize(
    ("data", "digest"),
    [
        (lines(REQUEST, {"id": 1, "prompt": "Où?", "max_tokens": 9}), "88018e565f9a43b5"),
        (b"time,input tokens,output tokens,model\n0,12,4,a\n2,30,5,a\n", "3cfd446a5254c691"),
    ],
)
def test_a_file_keeps_the_digest_that_release_0_1_0_gave_it(data, digest):
    assert read_upload("f", data).digest() == sent(data)[0].upload == digest


def test_a_batch_file_is_sent_as_written_and_each_pass_has_its_own_salt(cli, ruler, tmp_path, db):
    bodies = [REQUEST | {"vendor_field": 1}, {"prompt": "Once", "max_tokens": 3}]
    batch = ({"custom_id": "a", "body": {"model": "gpt", **body}} for body in bodies)
    (tmp_path / "batch.jsonl").write_bytes(lines(*batch))
    options = ("--workload", tmp_path / "batch.jsonl", "--as-written")
    run, said, seen = measure(cli, ruler(*RECORDING, "--metrics"), *options)
    salts = [body.pop("cache_salt") for body in seen]
    ours = {"model": "ruler", "stream": True, "stream_options": {"include_usage": True}}
    assert seen[-4:] == [body | ours for body in bodies] * 2
    assert (salts[-4] == salts[-3], salts[-2] == salts[-1], len(set(salts))) == (True, True, 3)
    assert (run["warnings"], run["steps"][0]["prefix_cache_hit_rate"]) == ([], None)
    assert "not used: model, custom_id." in said
    assert "--as-written" in repeat_command(runs.load_run(db, run["id"]))


def test_rewriting_says_what_is_not_sent_and_has_the_extra_body(cli, ruler, tmp_path, db):
    (tmp_path / "own.jsonl").write_bytes(lines(REQUEST))
    options = ("--workload", tmp_path / "own.jsonl", "--rewrite", "--output-tokens", 2)
    run, said, seen = measure(cli, ruler(*RECORDING), *options, "--extra-body", '{"top_k": 1}')
    for lost in (*REQUEST.keys() - {"messages"}, "tool_calls", "system role"):
        assert lost in said
    assert {(body["top_k"], "tools" in body) for body in seen} == {(1, False)}
    assert '{"top_k":1}' in shlex.split(repeat_command(runs.load_run(db, run["id"])))


def test_a_server_that_refuses_the_salt_is_measured_with_a_warning(cli, ruler, tmp_path):
    (tmp_path / "own.jsonl").write_bytes(lines(REQUEST))
    options = ("--workload", tmp_path / "own.jsonl", "--as-written")
    run, _, _ = measure(cli, ruler("--refuse", "cache_salt"), *options)
    assert "repeated requests from its cache" in run["warnings"][0]


def test_a_tables_logged_lengths_are_used():
    upload = read_upload("log.csv", b'prompt,Completion tokens\nWhy?,"1,200"\nHow?,0\nWho?,\n')
    assert [prompt.output_tokens for prompt in upload.prompts] == [1200, None, None]


def test_a_log_sends_each_request_at_its_own_time_with_the_length_that_it_had():
    def entry(at, text, tokens):
        times = {"startTime": 1_700_000_000 + at, "prompt_tokens": 9, "completion_tokens": tokens}
        asked = {"messages": [{"role": "user", "content": text}], "api_key": "k"}
        return times | asked | {"model_parameters": {"temperature": 0, "max_tokens": 500}}

    data = lines(entry(2.5, "second", 7), entry(0, "first", 20))
    workload, upload = sent(data)
    assert (workload.arrival, [row.at_s for row in upload.trace]) == ("trace", [0, 2.5])
    asked = [(prompt.messages[0].content, prompt.output_tokens) for prompt in upload.prompts]
    assert asked == [("first", 20), ("second", 7)]
    assert workload.file_notes == ("Columns or fields that are not used: api_key.",)
    assert next(prompts.requests(*sent(data, as_written=True), seed=1)).written == {
        "messages": [{"role": "user", "content": "first"}],
        "max_tokens": 500,
        "temperature": 0,
    }


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"prompt": "a", "n": 2}, "f, line 1: n asks for several answers"),
        ({"url": "/v1/embeddings", "body": {"input": "a"}}, "f, line 1: it is for /v1/embeddings"),
    ],
)
def test_what_cannot_be_timed_is_not_sent_as_written(item, message):
    with pytest.raises(InputError, match=message):
        sent(lines(item), as_written=True)


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"a": NaN}', '{"stream": false}', '{"n": 2}', '{"max_tokens": 1}']
)
def test_an_extra_body_that_would_break_the_measurement_is_refused(text):
    with pytest.raises(InputError, match="The extra body"):
        checked_extra(text)


def test_runs_match_only_if_their_requests_were_sent_alike():
    plain, written = (sent(lines(REQUEST), as_written)[0] for as_written in (False, True))
    assert wording.differences(workload_differences(plain, written)) == [
        "sent as written (no against yes)"
    ]
    assert workload_differences(written, sent(lines(REQUEST | {"temperature": 1}), True)[0])
    assert workload_differences(written, sent(lines(REQUEST), True, output_tokens=128)[0])
    assert workload_differences(API, replace(API, extra_body='{"top_k":1}'))
    assert checked_extra('{"b": 1, "a": 2}') == checked_extra('{"a":2,"b":1}')


def test_text_in_an_extra_body_stays_out_of_links(library):
    pair = [run for run in library.values() if run.source == "measured"][:2]
    bodies = ('{"api_key":"sk-private"}', '{"top_k":17}')
    changed = (
        replace(run, workload=replace(run.workload, extra_body=body))
        for run, body in zip(pair, bodies, strict=True)
    )
    link = to_json(freeze(Question(tuple(map(candidate_of, changed)))))
    assert ("sk-private" in link, "top_k" in link) == (False, True)


def test_a_conversations_turns_repeat_the_ones_before_as_much_as_it_says():
    workload, seen, cached = catalogue.workloads()["conversation"], set(), []
    for request in islice(prompts.requests(workload, Upload(), seed=3), 600):
        history = request.messages[:-2]
        words = sum(len(message.content.split()) for message in history)
        cached.append(words if history in seen else workload.shared_prefix_tokens)
        assert request.messages not in seen
        seen.add(request.messages)
    assert np.mean(cached) == pytest.approx(workload.cached_tokens(), rel=0.03)


def test_messages_that_are_held_as_json_text_are_messages():
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Why?"}]
    quoted = json.dumps(messages).replace('"', '""')
    files = [f'{name},id\n"{quoted}",1\n' for name in ("input", "messages")]
    files.append(json.dumps({"request": json.dumps({"messages": messages})}))
    for text in files:
        (prompt,) = read_with_original("own", text.encode()).prompts
        assert [message.content for message in prompt.messages] == ["Be brief", "Why?"]


def test_a_batch_of_embeddings_is_not_measured_as_chat():
    with pytest.raises(InputError, match="it is for /v1/embeddings"):
        read_with_original("own", lines({"url": "/v1/embeddings", "body": {"input": "text"}}))
