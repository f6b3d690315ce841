"""The search for a number of users, and what is concluded from its steps."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

import sizeup
from bench.core import catalogue
from bench.core.request_records import Records
from bench.core.run import Run
from bench.core.sla import Sla, parse_sla
from bench.core.step import Telemetry
from bench.measure.user_search import next_users_step
from bench.report.repeat_commands import repeat_command
from bench.stats.step_summary import users_step
from bench.stats.users import latency_at_users, user_capacity
from bench.store import runs
from benchmarks.user_search import CASES
from tests.page_tester import PageTester

AGENT = replace(catalogue.workloads()["agent"], think_time_s=10.0)
SLA = parse_sla("ttft:p95<=1s")


def step(users, wait_s=0.1, seconds=300, hit_rate=0.9, failing=0.0):
    """Each user sends a turn every 11 s, and waits about `wait_s` for its first token."""
    random = np.random.default_rng(users)
    sent = np.sort(random.uniform(0, seconds, max(1, round(users * seconds / 11))))
    first = sent + wait_s * random.uniform(0.8, 1.2, len(sent))
    lengths = [np.full(len(sent), tokens) for tokens in (5000.0, 50.0, 50.0)]
    records = Records.of_successes(sent, sent, first, first + 1, first + 1, *lengths)
    records.table["error"][random.random(len(sent)) < failing] = "http 500"
    made = users_step(records, users, (0, seconds))
    return replace(made, telemetry=Telemetry(prefix_cache_hit_rate=hit_rate))


def run_of(*steps):
    return Run(id="r", model="m", source="measured", workload=AGENT, steps=steps, searched_sla=SLA)


def cliff():
    return run_of(step(8), step(40, 9, hit_rate=0.1), step(24), step(30, 5, hit_rate=0.3))


@pytest.mark.parametrize(
    ("name", "limit"),
    [("agent, slow card, medium cache", "cache"), ("agent, slow card, ample cache", "speed")],
)
def test_the_interval_covers_a_simulated_servers_users(name, limit):
    case = CASES[name]
    truth, made = case.truth(turns=5000), [sizeup.Run(case.run(seed)) for seed in range(10)]
    found = [run.capacity_users for run in made]
    assert sum(each.low <= truth <= each.at_best for each in found) >= 9
    assert np.median([each.at_best / each.low for each in found]) < 1.6
    assert [run.bottleneck for run in made].count(limit) >= 8


def test_a_run_shows_its_users_their_interval_and_their_limit(cli, db):
    runs.add_run(db, cliff())
    said = " ".join(cli("runs", "r").out.split())
    (shown,) = cli("runs", "r", "--json").json
    users = shown["capacity_users"]
    assert users["low"] <= 24 <= users["value"] < 30 <= users["high"] + 1
    assert f"{users['value']} users at once 95% interval: {users['low']} to" in said
    assert ("The KV cache is the limit" in said, shown["bottleneck"]) == (True, "cache")
    charts = sizeup.Run(cliff()).figures()
    assert list(charts["Prefix cache hit rate against users"].data[0].x) == [8, 24, 30, 40]
    assert {chart.layout.xaxis.title.text for chart in charts.values()} == {
        "Users at once on one server"
    }


def test_the_pages_show_users_and_the_time_that_finding_them_takes(monkeypatch, db, stand_in):
    runs.add_run(db, cliff())
    shown = PageTester(monkeypatch, "library", run="r").text
    assert "users at once" in shown
    assert "The KV cache is the limit" in shown
    models = {"a": stand_in("one"), "b": stand_in("two"), "workload": "agent"}
    set_up = PageTester(monkeypatch, tab="Set-up", **models)
    assert set_up.widget("Time for each model").value == "30"
    assert "cannot tune for Agent" in PageTester(monkeypatch, tab="Tune", **models).text


def test_a_slowdown_is_judged_at_a_number_of_users_short_of_the_cliff(cli, db):
    runs.add_run(db, cliff())
    runs.add_run(db, replace(run_of(step(8, 0.3), step(40, 9)), id="slower"))
    result = cli("compare", "r", "slower", "--max-slowdown", 10)
    assert "Failed: at 8 users" in " ".join((result.out + result.err).split())


def test_other_runs_have_no_users(cli):
    (shown,) = cli("runs", "api-1-mistral-7b", "--sla", "ttft:p99<=1s", "--json").json
    assert (shown["capacity_users"], shown["steps"][0]["users"]) == (None, None)


def test_less_evidence_gives_a_weaker_answer():
    def found(*steps):
        return user_capacity(run_of(*steps), SLA)

    assert found(step(8, seconds=10)).kind == "unknown"
    assert (found(step(8)).kind, found(step(8)).value, found(step(8)).high) == ("at_least", 8, None)
    assert found(step(8, 5)).kind == "missed"
    assert found(step(8, 5), step(1, 5, seconds=900)).kind == "none"
    far_apart = found(step(8), step(80, 9))
    assert (far_apart.low <= 8, far_apart.high >= 70) == (True, True)
    brief, long = (found(step(30, seconds=s), step(36, 9, seconds=s)) for s in (20, 600))
    assert brief.low < long.low
    sharp = found(step(30, seconds=3000), step(31, 9, seconds=3000))
    assert 25 <= sharp.low <= 30 <= sharp.high <= 36


def test_failures_at_any_load_leave_no_capacity():
    failing = run_of(*(step(users, failing=0.05) for users in (8, 24, 40)))
    assert user_capacity(failing, SLA).kind == "none"


def test_a_rate_limit_caps_the_users_and_the_search():
    refused = replace(step(60), invalid_reason="limited", set_aside="rate limit", quota_rps=2.0)
    run = run_of(step(8), step(40), refused)
    found = user_capacity(run, SLA)
    assert (found.binding, found.value <= 2.0 * 11.1) == ("the rate limit", True)
    assert next_users_step(run.steps, AGENT, SLA, 1800, 900, max_rate=1.8).users <= 1.8 * 11.1


def test_a_step_that_an_outage_spoilt_is_repeated_and_does_not_count():
    spoilt = replace(step(17, failing=0.5), invalid_reason="An outage.", set_aside="outage")
    assert next_users_step([step(8), spoilt], AGENT, SLA, 1800, 900).users == 17
    assert user_capacity(run_of(step(8), spoilt), SLA) == user_capacity(run_of(step(8)), SLA)


def test_with_no_limit_on_the_wait_the_capacity_is_where_a_queue_forms():
    found = user_capacity(cliff(), Sla())
    assert (found.binding, 24 <= found.value < 30) == ("overload", True)


def test_a_latency_between_two_loads_has_the_bounds_of_both():
    run = cliff()
    assert latency_at_users(run, "ttft", 95, 16).high < 200
    between = latency_at_users(run, "ttft", 95, 27)
    assert between.low < 200 < between.value < 5000 < between.high
    assert latency_at_users(run, "ttft", 95, 50).high == math.inf


def test_a_conversation_without_pauses_is_not_repeated_as_sessions():
    stored = replace(catalogue.workloads()["conversation"], think_time_s=None)
    assert repeat_command(replace(run_of(), workload=stored)).startswith("# No command")
