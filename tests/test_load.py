"""The load generator against a real server process."""

import time
from threading import Event

import numpy as np
import pytest

from bench.core.arrivals import StepPlan
from bench.core.workload import Upload, Workload
from bench.measure import prompts
from bench.measure.address import parse_address
from bench.measure.load import send_load
from bench.measure.probe import Probe
from bench.measure.request_format import RequestFormat
from bench.stats.step_summary import in_flight
from benchmarks.harness import fetch, free_port

pytestmark = pytest.mark.paired
SMALL = ("--input-tokens", 32, "--output-tokens", 8)
WORKLOAD = Workload(name="small", input_tokens=32, output_tokens=8)


def measure(cli, url, *options):
    result = cli("measure", "ruler", "--endpoint", url, *SMALL, *options, "--json")
    assert result.status == 0, result.err
    return result.json[0]


def test_a_step_has_the_servers_latencies_and_lengths(cli, ruler):
    run = measure(
        cli, ruler("--ttft-ms", 200, "--tpot-ms", 40) + "/v1/", "--rate", 20, "--requests", 50
    )
    (step,) = run["steps"]
    assert (step["requests"], step["failed"], step["input_tokens"], step["output_tokens"]) == (
        50,
        0,
        32,
        8,
    )
    assert step["ttft_ms"]["p50"] == pytest.approx(215, abs=17)
    assert step["tpot_ms"]["p50"] == pytest.approx(40, abs=4)
    assert step["throughput_rps"] == pytest.approx(20, rel=0.05)
    assert run["source"] == "measured"
    assert set(step["telemetry"].values()) == {None}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("429", "http 429"),
        ("error", "error event"),
        ("cut", "cut short"),
        ("reset", "connection lost"),
        ("garbage", "malformed"),
        ("hang", "timeout"),
    ],
)
def test_each_broken_reply_is_one_failure_with_its_cause(cli, ruler, fault, cause):
    url = ruler("--fault", fault, "--fault-every", 5)
    (step,) = measure(cli, url, "--concurrency", 4, "--requests", 20, "--timeout", 1.5)["steps"]
    assert (step["requests"], step["failed"], step["failures"]) == (20, 4, {cause: 4})
    assert step["output_tokens"] == 8


def test_there_is_no_hidden_limit_on_connections(ruler):
    dialect = RequestFormat(parse_address(ruler("--ttft-ms", 1500)), "ruler")
    requests = prompts.requests(WORKLOAD, Upload(), 1)
    load = send_load(dialect, StepPlan(concurrency=600, requests=600), requests)
    assert load.records.ok.all()
    assert load.records["first_token_s"].max() < 2 * load.records["first_token_s"].min()
    assert in_flight(load.records, np.array([1.4]))[0] == 600


def test_a_client_that_falls_behind_owns_up_and_counts_the_delay(ruler):
    probe = Probe(
        RequestFormat(parse_address(ruler()), "ruler"), WORKLOAD, Upload(), 1, (), Event(), 10
    )
    stalls = iter([0.6])
    step = probe.step(
        StepPlan(rate=50, requests=75), on_progress=lambda _: time.sleep(next(stalls, 0))
    )
    assert "could not keep up" in step.invalid_reason
    assert step.latency_ms["ttft"]["p99"] > 400


def test_a_growing_queue_is_overload_and_throughput_is_what_was_served(cli, ruler):
    url = ruler("--slots", 4, "--ttft-ms", 30, "--tpot-ms", 10, "--metrics")
    (step,) = measure(cli, url, "--rate", 60, "--requests", 150)["steps"]
    assert step["overloaded"]
    assert step["throughput_rps"] == pytest.approx(40, rel=0.1)
    assert step["telemetry"]["mean_waiting"] > 5


def test_a_ramp_does_not_dilute_throughput(cli, ruler):
    url = ruler("--ttft-ms", 130, "--tpot-ms", 10)
    (step,) = measure(cli, url, "--concurrency", 8, "--requests", 80, "--ramp", 1)["steps"]
    assert step["throughput_rps"] == pytest.approx(8000 / step["e2e_ms"]["mean"], rel=0.1)


def test_repeated_runs_send_the_same_text_behind_new_openings(cli, ruler):
    url, texts = ruler("--keep-bodies"), []
    for _ in range(2):
        measure(cli, url, "--concurrency", 1, "--requests", 10, "--seed", 5)
        texts.append(
            [body["messages"][0]["content"].split() for body in fetch(url, "/truth")["bodies"]]
        )
    assert [words[8:] for words in texts[0]] == [words[8:] for words in texts[1]]
    assert len({tuple(words[:8]) for words in texts[0] + texts[1]}) == 22


def test_where_length_cannot_be_forced_real_lengths_are_kept_with_a_warning(cli, ruler):
    run = measure(cli, ruler("--refuse", "ignore_eos"), "--concurrency", 2, "--requests", 4)
    assert run["steps"][0]["output_tokens"] == 5
    assert "did not keep to the output length" in run["warnings"][0]


def test_natural_stopping_is_no_cause_for_a_warning(cli, ruler):
    run = measure(cli, ruler(), "--concurrency", 2, "--requests", 4, "--natural-stop")
    assert (run["steps"][0]["output_tokens"], run["warnings"]) == (5, [])


def test_a_server_with_no_chat_route_and_no_usage_still_works(cli, ruler):
    run = measure(
        cli, ruler("--no-chat", "--refuse", "stream_options"), "--concurrency", 2, "--requests", 4
    )
    assert (run["steps"][0]["output_tokens"], run["steps"][0]["input_tokens"]) == (8, None)
    assert "no token usage" in run["warnings"][0]


def test_a_trace_replays_its_own_pace_and_lengths(cli, ruler, tmp_path):
    rows = [f"{n * 0.05:.2f},{20 + n},{2 + n}" for n in range(10)]
    trace = tmp_path / "trace.csv"
    trace.write_text("Timestamp,Request tokens,Response tokens\n" + "\n".join(rows))
    result = cli(
        "measure", "ruler", "--endpoint", ruler(), "--workload", trace, "--requests", 10, "--json"
    )
    (step,) = result.json[0]["steps"]
    assert (step["rate"], step["input_tokens"], step["output_tokens"]) == (
        pytest.approx(20),
        24.5,
        6.5,
    )


def test_the_api_key_is_sent_and_kept_nowhere(cli, ruler, monkeypatch, tmp_path):
    url = ruler("--key", "s3cret-key", "--fault", "429")
    refused = cli("measure", "ruler", "--endpoint", url, "--rate", 5)
    assert (refused.status, "Give an API key" in refused.err) == (2, True)
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-key")
    run = measure(cli, url, "--concurrency", 1, "--requests", 10)
    assert run["warnings"] == ["Some requests failed (http 429): slow down, [key]"]
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_what_an_endpoint_refuses_is_named_with_the_next_step(cli, ruler):
    url = ruler("--max-model-len", 100)
    for arguments, message in (
        (("other", "--endpoint", url), "Ask for one of: ruler"),
        (("ruler", "--endpoint", url), "Shorten the prompts"),
        (("ruler", "--endpoint", f"127.0.0.1:{free_port()}"), "that the server is running"),
        (("ruler", "--endpoint", url.replace("//", "//me:pw@")), "SIZEUP_API_KEY"),
        (("ruler", "--endpoint", f"{url}/elsewhere", "--workload", "nothing"), "neither a file"),
    ):
        result = cli("measure", *arguments, "--rate", 1, "--json")
        assert (result.status, result.out) == (2, "")
        assert message in result.err


def test_a_search_then_measuring_longer_keeps_the_old_evidence(cli, ruler):
    url = ruler("--slots", 30, "--ttft-ms", 286, "--tpot-ms", 2)
    first = measure(cli, url, "--sla", "ttft:p90<=600ms", "--budget", 16)
    assert first["capacity_rps"]["low"] <= first["capacity_rps"]["value"]
    assert 55 < first["capacity_rps"]["value"] < 115  # it saturates at 100
    assert len(first["answers"]) == 3
    (longer,) = cli("measure", "--extend", first["id"], "--budget", 3, "--json").json
    assert longer["extends"] == first["id"]
    assert longer["steps"][: len(first["steps"])] == first["steps"] != longer["steps"]
    assert cli("runs", first["id"], "--json").json == [first]
