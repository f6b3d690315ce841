"""Users' sessions and traces with shared starts, as a server receives them."""

import shlex
from collections import defaultdict
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.sessions import sessions_of, users_of
from bench.core.workload import TraceRow, Upload
from bench.measure import prompts
from bench.report.repeat_commands import repeat_command
from bench.store import runs
from benchmarks.harness import fetch

SMALL = ("--workload", "agent", "--input-tokens", 900, "--output-tokens", 2, "--think-time", 0.03)
NOWHERE = ("--endpoint", "http://127.0.0.1:9")
"""These commands are refused before anything is sent."""


def measure(cli, url, *options):
    result = cli("measure", "ruler", "--endpoint", url, *SMALL, *options, "--json")
    assert result.status == 0, result.err
    return result.json[0]


def words(request):
    return " ".join(message.content for message in request.messages).split()


def shared_start(first, second):
    differing = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def test_each_turn_repeats_the_one_before_after_a_pause_and_names_its_session(cli, ruler, db):
    url = ruler("--keep-bodies", "--cache-tokens", 10**6)
    made = [measure(cli, url, "--users", 4, "--requests", 40, "--seed", 2) for _ in range(2)]
    seen, sessions = fetch(url, "/truth"), defaultdict(list)
    for session, body in zip(seen["sessions"], seen["bodies"], strict=True):
        if session:
            sessions[session].append(body["messages"])
    for turns in sessions.values():
        for before, after in pairwise(turns):
            assert after[:-2] == before
            assert [message["role"] for message in after[-2:]] == ["assistant", "user"]
    prefix = made[0]["workload"]["shared_prefix_tokens"]
    openings = [turns[0][0]["content"].split() for turns in sessions.values()]
    assert len({tuple(each[:prefix]) for each in openings}) == 1
    assert len({tuple(each[: prefix + 8]) for each in openings}) == len(sessions)

    (step,) = runs.load_run(db, made[0]["id"]).steps
    assert (step.users, step.rate, step.concurrency, step.requests) == (4, None, None, 40)
    priming = step.records.table[: len(step.records) - 40]
    assert 0 < len(priming) <= 4
    assert (priming["asked_tokens"] == 1).all()
    assert priming["done_s"].max() <= step.window_s[0]
    pauses_s = []
    for number in set(step.records["session"]):
        turns = step.records.table[step.records["session"] == number]
        assert turns["repeated_tokens"].tolist() == [0, *turns["input_tokens"][:-1]]
        turns = turns[turns["scheduled_s"] >= step.window_s[0]]
        pauses_s += (turns["scheduled_s"][1:] - turns["done_s"][:-1]).tolist()
    assert min(pauses_s) > 0
    assert made[0]["warnings"] == made[1]["warnings"] == []
    command = shlex.split(repeat_command(runs.load_run(db, made[0]["id"])))
    for option, value in (("--users", "4"), ("--requests", "40"), ("--think-time", "0.03")):
        assert command[command.index(option) + 1] == value


@pytest.mark.parametrize("reported_by", [(), ("--metrics",)], ids=["usage", "metrics"])
def test_the_hit_rate_leaves_out_the_priming(cli, ruler, reported_by):
    # Each user sends about three turns, so the priming is a quarter of all that is read.
    load = ("--users", 12, "--requests", 40, "--seed", 1)
    run = measure(cli, ruler("--cache-tokens", 10**6, *reported_by), *load)
    assert run["steps"][0]["prefix_cache_hit_rate"] > 0.75
    assert run["warnings"] == []


def test_a_small_cache_loses_the_histories(cli, ruler):
    run = measure(cli, ruler("--cache-tokens", 2000), "--users", 20, "--requests", 60)
    assert run["steps"][0]["prefix_cache_hit_rate"] < 0.4


def test_users_go_on_after_a_failure(cli, ruler):
    run = measure(cli, ruler("--fault", "error"), "--users", 3, "--requests", 30)
    assert (run["steps"][0]["requests"], run["steps"][0]["failed"]) == (30, pytest.approx(6, abs=1))


def test_a_search_is_in_users_and_can_be_extended(cli, ruler):
    url = ruler("--cache-tokens", 20_000, "--uncached-ms", 0.1, "--slots", 4)
    run = measure(cli, url, "--budget", 2, "--sla", "ttft:p90<=200ms")
    assert all(step["users"] for step in run["steps"])
    assert {"value", "low", "high"} <= run["capacity_users"].keys()
    longer = cli("measure", "--extend", run["id"], "--budget", 1, "--json").json[0]
    assert longer["steps"][: len(run["steps"])] == run["steps"]
    assert all(step["users"] for step in longer["steps"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--workload agent --rate 2", "--rate cannot be used with Agent, whose load is set by"),
        ("--workload conversation --concurrency 2 --ramp 3", "--concurrency, --ramp cannot be"),
        ("--workload agent --requests 20", "--requests cannot be used without --users"),
        ("--workload agent --users 0", "The number of users"),
        ("--workload agent --users 2 --budget 9", "--budget cannot be used for one step"),
        ("--users 3", "--users cannot be used with API serving, which has no sessions"),
    ],
)
def test_a_load_that_does_not_suit_the_workload_is_refused(cli, words, message):
    result = cli("measure", "m", *NOWHERE, *words.split())
    assert (result.status, message in " ".join(result.err.split())) == (2, True), result.err


def test_sessions_are_not_tuned(cli):
    result = cli("tune", "m", "--workload", "agent")
    assert (result.status, "cannot tune for Agent" in result.err) == (2, True)


def test_users_begin_at_their_steady_pace_and_not_in_a_burst():
    agent = catalogue.workloads()["agent"]
    starts = np.array([user.start_s for user in users_of(sessions_of(agent), 10_000, seed=1)])
    assert (starts < agent.think_time_s / 10).mean() == pytest.approx(0.1, rel=0.2)


@st.composite
def traces(draw):
    rows = []
    for place in range(draw(st.integers(1, 12))):
        back = draw(st.integers(0, place))
        repeated = draw(st.integers(1, rows[place - back].input_tokens)) if back else 0
        tokens = repeated + draw(st.sampled_from([0, 8, 9, 40] if back else [8, 40]))
        rows.append(TraceRow(place, tokens, 5, 1 + place % 3, back, repeated))
    return tuple(rows)


@given(traces())
def test_a_traces_prompts_share_what_its_rows_say_and_each_pass_is_new(trace):
    workload = replace(catalogue.workloads()["api"], upload="f", arrival="trace")
    sent = list(islice(prompts.requests(workload, Upload(trace=trace), 1), 2 * len(trace)))
    texts = list(map(words, sent))
    for place, row in enumerate(trace):
        assert len(texts[place]) == row.input_tokens
        if row.rows_back:
            shared = shared_start(texts[place], texts[place - row.rows_back])
            assert row.repeated_tokens <= shared < row.repeated_tokens + 8
    assert shared_start(texts[0], texts[len(trace)]) < 8
    sessions = [request.session for request in sent]
    assert len(set(sessions)) == 2 * len({row.session for row in trace})


@pytest.mark.parametrize("name", ["agent", "conversation"])
def test_the_context_holds_the_longest_turn_with_a_template_for_each_message(name):
    workload = catalogue.workloads()[name]
    sent = islice(prompts.requests(workload, Upload(), 1), 2048)
    lengths = np.array([(len(words(x)), 8 * len(x.messages), x.output_tokens) for x in sent])
    assert lengths.sum(axis=1).max() + 40 <= workload.context_needed()
