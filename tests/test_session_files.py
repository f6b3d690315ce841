"""Tests the readers of sessions and of shared prefixes, and the scaling of their lengths."""

import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.option_groups import WorkloadOptions
from bench.core.scaling import scaled_to_context, scaling_offer
from bench.core.workload import TraceRow, Upload, trace_upload, with_upload
from bench.formats.bundle import read_bundle, write_bundle
from bench.formats.uploads import read_trace, read_with_original
from bench.report.upload_preview import preview
from bench.service.workloads import build_workload, trace_workload
from bench.ui import tabs
from tests.page_tester import PageTester

LOG = """timestamp,session_id,user_id,prompt_tokens,completion_tokens,latency_ms
0,a,u,1000,100,2000
5,b,u,800,50,1000
12,a,u,1300,100,3000
26,b,u,900,50,1000
45,a,u,600,100,2000
"""


def request(t, tokens, ids, **more):
    return {"t": t, "type": "n", "in": tokens, "out": 100, "hash_ids": ids, "api_time": 2, **more}


def weka(*requests):
    return {"block_size": 64, "tool_tokens": 100, "system_tokens": 28, "requests": list(requests)}


SESSION = weka(
    request(0, 256, [1, 2, 3, 4], think_time=0),
    request(12, 390, [1, 2, 3, 4, 5, 6], think_time=10),
    request(34, 330, [1, 2, 3, 7, 8], think_time=20),
)


@pytest.fixture
def build(tmp_path):
    def build(content, **options):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / "log").write_text(text)
        return build_workload(WorkloadOptions(name=str(tmp_path / "log"), **options))

    return build


def sharing(upload):
    return [(row.session, row.rows_back, row.repeated_tokens, row.pause_s) for row in upload.trace]


def test_a_weka_session_keeps_its_pauses_and_what_each_turn_repeats(build):
    workload, upload = build([SESSION])
    assert sharing(upload) == [(1, 0, 0, 15), (1, 1, 256, 10), (1, 1, 192, 20)]
    assert (workload.think_time_s, workload.shared_prefix_tokens) == (15, 128)
    assert workload.keeps_history
    assert workload.arrival == "poisson"
    assert workload.repeated_share == pytest.approx((128 + 256 + 192) / 976, abs=1e-4)
    assert not workload.has_own_prompts
    text = " ".join(preview(workload, upload))
    assert "3 requests in 1 session" in text
    assert "59% of" in text
    assert "pause for 15 s" in text


def test_weka_sessions_are_the_same_in_a_list_in_lines_in_a_folder_and_in_a_zip(build, tmp_path):
    _, upload = build([SESSION, SESSION])
    assert [row.session for row in upload.trace] == [1, 1, 1, 2, 2, 2]
    assert build(json.dumps([SESSION, SESSION]))[1] == upload
    folder, data = tmp_path / "traces", io.BytesIO()
    folder.mkdir()
    files = {"a.json": SESSION, "b.json": SESSION, "index.json": {"count": 2}}
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
            archive.writestr(name, json.dumps(content))
        archive.writestr("__MACOSX/._a.json", b"\x00")
    workload, from_folder = build_workload(WorkloadOptions(name=str(folder)))
    assert from_folder == upload
    assert "index.json" in workload.file_notes[-1]
    assert read_with_original("t.zip", data.getvalue()).trace == upload.trace
    assert trace_workload(folder, WorkloadOptions()) == (workload, upload)
    with pytest.raises(InputError, match="no clock in common"):
        build([SESSION], arrival="trace")


@pytest.mark.parametrize("start_s", [0, 5])
def test_a_sub_agents_requests_are_turns_of_its_parents_session(build, start_s):
    own = [request(start_s, 192, [20, 21, 22]), request(start_s + 6, 256, [20, 21, 22, 23])]
    session = weka(
        request(0, 256, [1, 2, 3, 4]),
        {"t": 5, "type": "subagent", "requests": own},
        request(15, 320, [1, 2, 3, 4, 5], think_time=13),
    )
    assert sharing(build([session])[1])[1:] == [(1, 0, 0, 3), (1, 1, 192, 4), (1, 3, 256, 2)]


def test_a_long_pause_starts_a_new_session_and_an_impossible_one_is_not_believed(build):
    ids = [1, 2, 3, 4]
    session = weka(
        request(0, 256, ids), request(6, 256, ids, think_time=900), request(400, 256, ids)
    )
    assert sharing(build([session])[1]) == [(1, 0, 0, 4), (1, 1, 256, 4), (2, 0, 0, 4)]


def mooncake(*rows):
    return [
        {"timestamp": 1000 * n, "input_length": tokens, "output_length": 9, "hash_ids": ids}
        for n, (tokens, ids) in enumerate(rows)
    ]


def test_mooncakes_blocks_give_the_sharing_and_the_sessions(build):
    rows = (1200, [0, 1, 2]), (1300, [0, 3, 4]), (2000, [0, 1, 5, 6]), (1100, [0, 7, 8])
    workload, upload = build(mooncake(*rows))
    assert [row[:3] for row in sharing(upload)] == [
        (1, 0, 0),
        (2, 1, 512),
        (1, 2, 1024),
        (3, 1, 512),
    ]
    assert [row.at_s for row in upload.trace] == [0, 1, 2, 3]
    assert workload.arrival == "trace"
    assert workload.keeps_history
    assert not workload.has_sessions
    assert not workload.file_notes


def test_requests_that_share_only_a_system_prompt_are_not_one_session(build):
    workload, upload = build(mooncake(*((1100 + n, [0, 1, 2 + n]) for n in range(30))))
    assert not workload.keeps_history
    assert sharing(upload)[1:] == [(0, 1, 1024, None)] * 29


def test_the_size_of_a_block_follows_from_the_lengths(build):
    _, upload = build(mooncake((40, [0, 1, 2]), (60, [0, 1, 3, 4])))
    assert upload.trace[1].repeated_tokens == 32


def test_a_log_of_lengths_has_sessions_if_it_has_their_ids(build):
    workload, upload = build(LOG)
    assert sharing(upload) == [
        *[(1, 0, 0, 20), (1, 1, 1000, 10), (1, 0, 0, 30)],
        *[(2, 0, 0, 20), (2, 1, 800, 20)],
    ]
    assert "2 users at once" in workload.file_notes[0]
    assert workload.file_notes[-1].endswith("not used: user_id.")
    assert build(LOG.replace("2000", '"2,000"'))[1] == upload
    assert build(LOG, think_time=5)[0].think_time_s == 5


def test_a_log_without_sessions_is_the_plain_trace_that_it_always_was(build):
    plain = Upload(
        trace=(
            *(TraceRow(0.0, 1000, 100), TraceRow(5.0, 800, 50), TraceRow(12.0, 1300, 100)),
            *(TraceRow(26.0, 900, 50), TraceRow(45.0, 600, 100)),
        )
    )
    one_turn_each = LOG.replace("12,a", "12,c").replace("26,b", "26,").replace("45,a", "45,")
    for log in (LOG.replace("session_id", "team"), one_turn_each):
        workload, _ = build(log)
        assert workload.upload == plain.digest()
        assert not workload.keeps_history


def test_an_id_that_many_users_share_is_no_session(build):
    rows = "".join(f"{n},default,500,100,9\n" for n in range(9))
    workload, _ = build(f"time,session_id,input_tokens,output_tokens,latency_s\n{rows}")
    assert not workload.has_sessions
    assert "do not stand for single users" in workload.file_notes[0]


@pytest.mark.parametrize("header", ["other", "latency"])
def test_pauses_rest_on_a_stated_assumption_where_the_ends_are_unknown(build, header):
    workload, upload = build(LOG.replace("latency_ms", header))
    assert upload.trace[2].pause_s == 45 - 12 - 100 / 50
    assert "assume that answers ran at 50 tokens a second" in " ".join(workload.file_notes)


def test_a_log_is_replayed_at_its_times_with_its_sharing(build, tmp_path):
    workload, upload = build(LOG, arrival="trace")
    assert [row.at_s for row in upload.trace] == [0, 5, 12, 26, 45]
    assert sharing(upload)[2:4] == [(1, 2, 1000, None), (2, 2, 800, None)]
    assert workload.keeps_history
    assert not workload.has_sessions
    assert read_trace("log", LOG.encode()) == upload
    assert trace_workload(tmp_path / "log", WorkloadOptions()) == (workload, upload)


def test_cached_tokens_say_what_was_repeated(build):
    def line(at, tokens, cached):
        usage = {"prompt_tokens": tokens, "completion_tokens": 5}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        times = {"startTime": f"2026-03-01T10:00:{at}Z", "endTime": f"2026-03-01T10:00:{at + 1}Z"}
        return {**times, "usage": usage, "metadata": {"conversation_id": "a"}}

    workload, upload = build([line(10, 500, 100), line(20, 900, 300), line(40, 700, 640)])
    assert sharing(upload)[1:] == [(1, 1, 300, 9), (1, 1, 640, 19)]
    assert workload.shared_prefix_tokens == 100


def test_anthropics_input_tokens_leave_out_the_cache(build):
    header = "time,input_tokens,output_tokens,cache_read_input_tokens,cache_creation_input_tokens"
    _, upload = build(f"{header}\n0,10,5,0,900\n9,20,5,900,80\n")
    assert [row.input_tokens for row in upload.trace] == [910, 1000]


def test_a_log_with_text_gives_the_real_common_start_and_can_still_go_as_written(build):
    def line(at, session, *texts):
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": r, "content": t * 2000} for r, t in zip(roles, texts, strict=False)]
        usage = {"prompt_tokens": 500 * len(texts), "completion_tokens": 50}
        return {"timestamp": at, "session_id": session, "messages": messages, "usage": usage}

    log = [line(0, "a", *"sa"), line(3, "b", *"sb"), line(11, "a", *"saxy"), line(24, "b", *"sczz")]
    workload, upload = build(log)
    assert not upload.prompts
    assert workload.shared_prefix_tokens == pytest.approx(500, abs=20)
    assert [row.repeated_tokens for row in upload.trace] == pytest.approx([0, 1000, 0, 0], abs=20)
    written, upload = build(log, as_written=True)
    assert written.has_own_prompts
    assert not written.has_sessions
    assert len(upload.prompts) == 4
    without_ids = [{key: row[key] for key in row if key != "session_id"} for row in log]
    assert written.upload == build(without_ids)[0].upload
    with pytest.raises(InputError, match="--scale-to-context cannot be used"):
        build(log, as_written=True, scale_to_context=1024)


def test_a_log_that_keeps_only_the_last_message_is_read_by_its_lengths(build):
    header = "time,session_id,prompt,prompt_tokens,completion_tokens"
    _, upload = build(f"{header}\n0,a,Hello,500,50\n9,a,And then?,700,50\n")
    assert upload.trace[1].repeated_tokens == 500


def test_a_cap_takes_away_history_and_leaves_what_is_new(build):
    _, upload = build(LOG, input_tokens=1000)
    assert (upload.trace[1].input_tokens, upload.trace[1].repeated_tokens) == (1000, 700)


def test_scaling_shrinks_every_length_alike_and_says_so(build):
    whole, _ = build(LOG)
    workload, upload = build(LOG, scale_to_context=1024)
    assert workload.context_needed() == 1024
    assert workload.think_time_s == whole.think_time_s
    assert upload.trace[1] == TraceRow(0, 840, 65, 1, 1, 646, 10)
    assert workload.repeated_share == pytest.approx(whole.repeated_share, abs=0.005)
    assert workload.lengths().endswith("scaled to 64.6% of the file's lengths")
    assert build(LOG, scale_to_context=4096)[0].upload == whole.upload
    assert scaling_offer(whole, 1024).endswith("set the scale-to-context option to 1024.")
    assert not scaling_offer(whole, 100)


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 200_000), st.integers(1, 9000)), min_size=2, max_size=6),
    st.integers(0, 20_000),
    st.integers(512, 40_000),
    st.none() | st.integers(1, 50_000),
)
def test_scaled_sessions_fit_and_share_no_more_than_they_have(lengths, shared, context, cap):
    rows = [TraceRow(0, *pair, 1, min(1, n), 10**6, 3) for n, pair in enumerate(lengths)]
    sent = with_upload("f", trace_upload(rows, shared), catalogue.workloads()["api"], cap, None)
    workload, upload = scaled_to_context(*sent, context)
    assert workload.context_needed() <= context
    assert workload.upload == upload.digest()
    for before, row in zip(upload.trace, upload.trace[1:], strict=False):
        assert workload.shared_prefix_tokens < row.input_tokens
        assert row.repeated_tokens <= min(before.input_tokens, row.input_tokens)


@pytest.mark.parametrize("context", [512, 4096, 8192])
def test_the_agent_can_be_scaled_to_a_short_context(context):
    workload, _ = build_workload(WorkloadOptions(name="agent", scale_to_context=context))
    assert workload.context_needed() == context
    assert workload.has_sessions


def test_a_bundle_keeps_the_sharing_and_refuses_one_that_cannot_be(build):
    _, upload = build([SESSION])
    (back,) = read_bundle("b", write_bundle([], [upload])).uploads
    assert back == upload
    assert back.digest() == upload.digest()
    with pytest.raises(InputError, match="row 1 of a trace"):
        read_bundle("b", write_bundle([], [Upload(trace=upload.trace[1:])]))


def test_a_comparison_says_that_it_scaled_and_its_deployment_checks_with_the_file(cli, tmp_path):
    (tmp_path / "log.csv").write_text(LOG.replace("1300", "90000"))
    options = ("--gpu", 3090, "--workload", tmp_path / "log.csv")
    assert "scale-to-context option to 32768" in cli("compare", "mistral-7b", "phi-4", *options).err
    options += ("--scale-to-context", 4096)
    said = " ".join(cli("compare", "mistral-7b", "phi-4", *options).out.split())
    assert "scaled to 4.25% of the file's lengths" in said
    deployed = cli("deploy", "mistral-7b", *options, "--servers", 2, "--json").json
    assert "--workload log.csv --scale-to-context 4096" in deployed["check"]
    assert "consistent" in deployed["text"]


def test_the_page_previews_a_log_and_replays_it_in_each_way(monkeypatch, cli):
    def line(at, session, turns):
        messages = [{"role": "user", "content": "word " * 900 * turns}]
        return json.dumps({"timestamp": at, "session_id": session, "messages": messages})

    log = "\n".join([line(0, "a", 1), line(9, "b", 1), line(30, "a", 2), line(70, "b", 3)])
    page = PageTester(monkeypatch, tab=tabs.SET_UP.key, wants_file="1")
    page.app.file_uploader[0].set_value(("log.jsonl", log.encode(), "text/plain"))
    assert "4 requests in 2 sessions" in page.run().text
    page.set("Think time (s)", "5").set("Scale to context", "1024")
    assert page.workspace.workload.context_needed() == 1024
    assert page.workspace.workload.think_time_s == 5
    assert "scaled to" in page.text
    assert page.set("Replay the log", "times").workspace.workload.arrival == "trace"
    assert page.workspace.workload.length_scale < 1
    assert page.set("Replay the log", "text").workspace.workload.as_written
    workload = page.set("Replay the log", "sessions").workspace.workload
    assert (workload.has_sessions, workload.length_scale) == (True, 1)
