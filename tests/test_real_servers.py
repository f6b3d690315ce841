"""Servers that are not tidy: how they stream, where they live, and what they refuse."""

from contextlib import ExitStack
from threading import Event, Thread

import pytest

from bench.core.arrivals import StepPlan
from bench.core.errors import InputError
from bench.core.matching import find_matches
from bench.core.paths import ROOT
from bench.core.workload import Upload
from bench.measure import probe
from bench.measure.address import parse_address
from bench.measure.connections import _retry_after_s
from bench.measure.request_format import RequestFormat
from bench.store import jobs, runs
from bench.store.database import open_store
from benchmarks import harness
from tests.jobs import WORKLOAD, with_steps

TPOT_SLA = "ttft:p50<=5s,tpot:p50<=30ms"


@pytest.fixture
def awkward():
    with ExitStack() as stack:
        script = ROOT / "tests" / "awkward.py"
        yield lambda *options: stack.enter_context(harness.ruler(*options, script=script))


def quirks(*names):
    return [part for name in names for part in ("--quirk", name)]


def measure(cli, url, *options, tokens=30):
    lengths = ("--input-tokens", 32, "--output-tokens", tokens)
    result = cli("measure", "ruler", "--endpoint", url, *lengths, *options, "--json")
    assert result.status == 0, result.err
    return result.json[0]


def one_step(cli, url, *options):
    run = measure(cli, url, "--concurrency", 4, "--requests", 8, *options)
    return run, run["steps"][0]


def test_a_server_that_closes_unannounced_has_no_failures(cli, awkward):
    run = measure(cli, awkward(*quirks("closes")), "--concurrency", 1, "--requests", 20, tokens=2)
    assert (run["steps"][0]["failed"], run["warnings"]) == (0, [])


@pytest.mark.parametrize("habits", [(), ("closes",)])
def test_a_reply_that_is_really_dropped_still_counts(cli, awkward, habits):
    url = awkward("--drop-every", 5, *quirks(*habits))
    run = measure(cli, url, "--concurrency", 1, "--requests", 20, tokens=2)
    assert run["steps"][0]["failures"] == {"connection lost": 4}


@pytest.mark.paired  # a pause of 3 ms in the stand-in changes which chunks arrive together
@pytest.mark.parametrize(
    "habits", [("silent-tail",), ("flushes",), ("first-bundle", "running-usage")]
)
def test_tpot_is_true_however_tokens_are_chunked(cli, awkward, habits):
    run, step = one_step(cli, awkward(*quirks(*habits)), "--sla", TPOT_SLA)
    assert step["tpot_ms"]["p50"] == pytest.approx(20, rel=0.1)
    assert run["warnings"] == []
    assert cli("runs", run["id"], "--sla", "tpot:p50<=16ms", "--json").json[0]["capacity_rps"][
        "kind"
    ] in ("missed", "none")


@pytest.mark.parametrize(
    ("habit", "said"),
    [
        ("first-bundle", "packs several tokens"),
        ("buffered", "proxy that buffers"),
        ("drips", "proxy that buffers"),
        ("whole", "does not stream"),
        ("refuses-streams", "does not stream"),
    ],
)
def test_a_hidden_pace_is_unknown_and_passes_no_limit_on_tpot(cli, awkward, habit, said):
    url = awkward(*quirks(habit))
    run = measure(cli, url, "--rate", 10, "--requests", 12, "--sla", TPOT_SLA)
    (step,) = run["steps"]
    assert (step["failed"], step["output_tokens"], step["tpot_ms"]["p50"]) == (0, 30, None)
    assert step["goodput_rps"] is None
    assert [said in warning for warning in run["warnings"]] == [True]
    assert (run["capacity_rps"]["kind"], run["capacity_rps"]["value"]) == ("unknown", None)
    verdict = cli("compare", run["id"], run["id"], "--sla", TPOT_SLA, "--peak-rps", 1, "--json")
    assert (verdict.json["outcome"], verdict.json["a"]["headroom_ms"]) == (
        "not_enough_evidence",
        None,
    )
    (by_whole_time,) = cli("runs", run["id"], "--sla", "e2e:p50<=5s", "--json").json
    assert by_whole_time["capacity_rps"]["value"] > 0


@pytest.mark.parametrize("events", [3, 99])
def test_a_replaying_proxy_is_found_even_if_the_warm_up_arrives_unevenly(cli, awkward, events):
    run, step = one_step(cli, awkward(*quirks("drips"), "--first-reply-joins", events))
    assert step["tpot_ms"]["p50"] is None
    assert ["proxy that buffers" in warning for warning in run["warnings"]] == [True]


def test_a_large_first_chunk_is_not_taken_for_a_buffer(cli, awkward):
    url = awkward(*quirks("first-bundle", "running-usage"))
    run = measure(cli, url, "--concurrency", 4, "--requests", 8, tokens=16)
    assert run["steps"][0]["tpot_ms"]["p50"] == pytest.approx(20, rel=0.5)


def test_a_slow_prefill_is_not_taken_for_a_buffer(cli, awkward):
    run, step = one_step(cli, awkward("--ttft-ms", 400, "--tpot-ms", 5))
    assert (run["warnings"], step["tpot_ms"]["p50"]) == ([], pytest.approx(5, rel=0.2))


def test_cached_prompts_draw_a_warning_unless_the_workload_shares_them(cli, awkward):
    url = awkward(*quirks("cached"), "--tpot-ms", 2)
    assert "had cached more of the prompts" in one_step(cli, url)[0]["warnings"][0]
    shared = ("--input-tokens", 200, "--shared-prefix", 190)
    assert one_step(cli, url, *shared)[0]["warnings"] == []


def test_errors_that_come_only_with_a_forced_length_get_a_hint(cli, awkward):
    url = awkward(*quirks("forced-errors"), "--tpot-ms", 2)
    assert "stop naturally" in one_step(cli, url)[0]["warnings"][0]
    assert "stop naturally" in cli("measure", "ruler", "--endpoint", url, "--budget", 10).err
    assert one_step(cli, url, "--natural-stop")[1]["failed"] == 0


def test_errors_with_another_cause_get_no_such_hint(cli, ruler):
    run, step = one_step(cli, ruler("--fault", "error", "--fault-every", 2))
    assert (step["failed"], any("natural" in text for text in run["warnings"])) == (4, False)


@pytest.mark.parametrize(
    ("typed", "chat"),
    [
        ("h", "/v1/chat/completions"),
        ("h/v1/", "/v1/chat/completions"),
        ("h/gateway", "/gateway/v1/chat/completions"),
        ("h/openai/v1/chat/completions", "/openai/v1/chat/completions"),
        ("h/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("h/v1/openai", "/v1/openai/chat/completions"),
        ("h/api/paas/v4", "/api/paas/v4/chat/completions"),
        ("h/v2/team/v1", "/v2/team/v1/chat/completions"),
        ("h/chat/completions", "/chat/completions"),
        ("h/openai/v1/?api-version=preview", "/openai/v1/chat/completions?api-version=preview"),
        (
            "h/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
        ),
    ],
)
def test_a_base_url_means_what_its_provider_means_and_is_stored_so(typed, chat):
    address = parse_address(typed)
    assert address.prefix + address.route("/chat/completions") == chat
    assert parse_address(address.url) == address


@pytest.mark.parametrize("query", ["key=s3cret", "api-version=1&code=s3cret", "api-version=a\rb"])
def test_no_other_query_is_taken(query):
    with pytest.raises(InputError, match="API key"):
        parse_address(f"https://h/v1?{query}")


@pytest.mark.parametrize(
    ("base", "more"),
    [("/v1beta/openai", quirks("gemini")), ("/v1/openai", []), ("/unversioned", [])],
)
def test_hosted_base_urls_work_as_typed(cli, awkward, base, more):
    url = awkward("--base", base, "--tpot-ms", 2, *more)
    run, step = one_step(cli, f"{url}{base}/")
    assert (step["failed"], run["setup"]["endpoint"]) == (0, url + base)


def test_azure_gets_its_query_and_its_header(cli, awkward, monkeypatch):
    base, query = "/openai/deployments/ruler", "api-version=2024-10-21"
    url = awkward("--base", base, "--query", query, "--azure-key", "k", "--tpot-ms", 2)
    monkeypatch.setenv("SIZEUP_API_KEY", "k")
    assert one_step(cli, f"{url}{base}?{query}")[1]["failed"] == 0


def test_a_step_in_an_outage_is_set_aside_named_and_repeated(cli, awkward):
    url = awkward("--outage", 1.5, 3, "--tpot-ms", 2)
    run = measure(cli, url, "--rate", 20, "--requests", 80, "--sla", "ttft:p90<=1s", tokens=4)
    spoilt, repeated = run["steps"]
    assert "An outage: the server was away" in spoilt["invalid_reason"]
    assert run["warnings"] == [
        f"{spoilt['invalid_reason']} That step was set aside, and its load repeated."
    ]
    assert (repeated["rate"], repeated["failed"]) == (20, 0)


@pytest.mark.slow
@pytest.mark.paired
def test_an_outage_does_not_lower_the_capacity_that_a_search_finds(cli, awkward):
    url = awkward("--outage", 5, 8, "--slots", 8, "--ttft-ms", 50, "--tpot-ms", 50)
    run = measure(cli, url, "--sla", "ttft:p90<=300ms", "--budget", 25, tokens=4)
    assert sum("outage" in (step["invalid_reason"] or "") for step in run["steps"]) >= 1
    assert 28 < run["capacity_rps"]["value"] < 42  # it saturates at 40


def test_a_server_that_stays_away_stops_the_job_which_resumes_and_is_no_cache_hit(
    cli, awkward, db, tmp_path, monkeypatch
):
    monkeypatch.setattr(probe, "AWAY_S", 1.5)
    away = tmp_path / "away"
    url = awkward("--away-while", away, "--slots", 8, "--tpot-ms", 10)

    def leave_after_two_steps():
        with open_store() as own:
            with_steps(own, 1, 2)
        away.touch()

    Thread(target=leave_after_two_steps, daemon=True).start()
    options = ("--output-tokens", 8, "--sla", "ttft:p90<=300ms", "--budget", 8, "--json")
    stopped = cli("measure", "ruler", "--endpoint", url, *options)
    assert (stopped.status, jobs.get_job(db, 1).state) == (2, "failed")
    assert "has failed every request" in stopped.err
    run = runs.load_run(db, stopped.json[0]["id"])
    assert (run.state, {step.failed for step in run.steps}) == ("incomplete", {0})
    assert find_matches([run], "ruler", run.setup, run.workload)[0].differences
    away.unlink()
    (resumed,) = cli("resume", "--json").json
    assert (resumed["id"], resumed["state"]) == (run.id, "finished")
    assert len(resumed["steps"]) > len(run.steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "true_rps"),
    [
        (("--quota", 60, 6), 10),
        (("--quota", 60, 6, *quirks("no-retry-after")), 10),
        (("--bucket", 12), 12),
    ],
)
def test_a_quota_is_named_and_bounds_the_capacity(cli, awkward, limit, true_rps):
    url = awkward(*limit, "--ttft-ms", 20, "--tpot-ms", 2)
    run = measure(cli, url, "--sla", "ttft:p50<=1s,fail<=10%", "--budget", 12, tokens=4)
    (quota_rps,) = (step["quota_rps"] for step in run["steps"] if step["quota_rps"])
    assert quota_rps == pytest.approx(true_rps, rel=0.25)
    assert any("rate-limited, at about" in warning for warning in run["warnings"])
    found = run["capacity_rps"]
    assert 0.5 * true_rps < found["value"] <= quota_rps
    assert found["low"] < true_rps
    assert "rate-limited" in found["note"]


@pytest.mark.slow
def test_a_single_step_keeps_its_refusals_and_names_the_quota(cli, awkward):
    url = awkward("--quota", 10, 4, "--tpot-ms", 2)
    first = measure(cli, url, "--concurrency", 2, "--requests", 14, tokens=2)
    assert first["steps"][0]["failures"] == {"http 429": 5}
    assert "rate-limited" in first["warnings"][0]


def test_a_quota_that_lasts_hours_stops_the_job(cli, awkward):
    url = awkward("--quota", 10, 86_400, "--tpot-ms", 2)
    result = cli("measure", "ruler", "--endpoint", url, "--output-tokens", 2, "--budget", 100)
    assert (result.status, "asks for a wait of 24 h" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("header", "seconds"), [(b"7", 7), (b"0.5", 0.5), (b"nan", None), (b"soon", None)]
)
def test_retry_after_is_read_or_ignored(header, seconds):
    assert _retry_after_s(header) == seconds


def test_retry_after_may_be_a_date():
    assert _retry_after_s(b"Fri, 01 Jan 2100 00:00:00 GMT") > 10**9


def test_retry_after_is_heeded_between_steps(awkward):
    dialect = RequestFormat(parse_address(awkward("--quota", 4, 3, "--tpot-ms", 2)), "ruler")
    prober = probe.Probe(dialect, WORKLOAD, Upload(), 1, (), Event(), 10)
    steps = [prober.step(StepPlan(concurrency=2, requests=count)) for count in (6, 4)]
    assert [step.failed for step in steps] == [2, 0]
