"""The simulated prefix cache against a block-by-block twin, and predictions for sessions."""

import dataclasses
import itertools
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.compare.servers import servers_for
from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.sessions import sessions_of
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.memory.fit import Batching
from bench.predict import fleets
from bench.predict.curves import predict_curve
from bench.predict.fleets import fleet_by_simulation
from bench.predict.query import PredictionQuery
from bench.predict.rough import find_rough
from bench.predict.session_steps import pool_of, simulate_users, steady_users, traffic_of
from bench.predict.shared_history import shared_history
from bench.predict.simulator import Requests, SimulatedServer, Traffic, simulate_fleet
from bench.predict.timing import Timing
from bench.stats.users import bottleneck, user_capacity

BLOCK = 16
AGENT = catalogue.workloads()["agent"]
SLA = parse_sla(AGENT.sla)
BASIS = find_rough("mistral-7b", "RTX 3090", EngineSettings(), AGENT)
POOL = pool_of(sessions_of(AGENT), AGENT.shared_prefix_tokens)


def small_server(kv_tokens, tokens=4096):
    return SimulatedServer(
        Timing(step_s=0.01, prompt_token_s=1e-4), Batching(tokens, 64), kv_tokens
    )


def random_traffic(seed, gap_s):
    """Returns requests that branch off each other anywhere, and the tokens of each prompt."""
    random, fresh, texts, earlier, repeated = (
        np.random.default_rng(seed),
        itertools.count(),
        [],
        [],
        [],
    )
    for index in range(60):
        earlier.append(int(random.integers(-1, index)))
        start = texts[earlier[-1]] if earlier[-1] >= 0 else []
        repeated.append(min(300, int(random.choice([len(start), random.integers(len(start) + 1)]))))
        texts.append(start[: repeated[-1]] + [next(fresh) for _ in range(random.integers(1, 150))])
    prompts, answers = np.array([len(text) for text in texts], float), random.integers(1, 50, 60)
    history = shared_history(prompts, np.array(earlier), np.array(repeated, float))
    return Traffic(Requests(prompts, answers * 1.0), gap_s * np.arange(60), history), texts


def hits_block_by_block(texts, answers, kv_tokens):
    """Answers one request at a time, with each cached block keyed by all the tokens up to it."""
    cached, hits = OrderedDict(), []
    for number, (text, answer) in enumerate(zip(texts, answers, strict=True)):
        whole = text + [f"answer {number}"] * int(answer)
        blocks = [tuple(whole[:end]) for end in range(BLOCK, len(whole) + 1, BLOCK)]
        found = sum(1 for _ in itertools.takewhile(cached.__contains__, blocks))
        hits.append(BLOCK * min(found, (len(text) - 1) // BLOCK))
        for block in blocks:
            cached.pop(block, None)
        while BLOCK * len(cached) + len(whole) + BLOCK // 2 > kv_tokens:
            cached.popitem(last=False)
        cached.update(dict.fromkeys(reversed(blocks)))
    return hits


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(32, 200))
def test_the_cache_hits_what_an_lru_of_whole_blocks_would(seed, blocks):
    traffic, texts = random_traffic(seed, gap_s=10)
    outcome = simulate_fleet(small_server(blocks * BLOCK), traffic)
    expected = hits_block_by_block(texts, traffic.requests.answers, blocks * BLOCK)
    assert outcome.cache_hits.tolist() == expected


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(32, 80), st.integers(1, 3), st.sampled_from([64, 4096]))
def test_under_pressure_every_request_ends_and_hits_no_more_than_it_shares(
    seed, blocks, servers, tokens
):
    traffic, texts = random_traffic(seed, gap_s=0.01)
    times, hits, *_ = simulate_fleet(small_server(blocks * BLOCK, tokens), traffic, servers)
    assert (times.sent_s < times.first_token_s).all()
    assert (times.first_token_s <= times.last_token_s).all()
    for index, text in enumerate(texts):
        others = {token for other in texts[:index] + texts[index + 1 :] for token in other}
        assert 0 <= hits[index] <= len(others.intersection(text))


def test_requests_that_share_their_blocks_take_room_for_them_once():
    prompts = np.full(4, 976.0)
    history = shared_history(prompts, np.array([-1, 0, 0, 0]), np.full(4, 960.0))
    apart = Traffic(Requests(prompts, np.full(4, 50.0)), np.zeros(4))
    together = simulate_fleet(small_server(1300), apart._replace(history=history)).times
    in_turn = simulate_fleet(small_server(1300), apart).times
    assert together.first_token_s.max() < together.last_token_s.min()
    assert in_turn.first_token_s[1] > in_turn.last_token_s[0]


def test_each_turn_follows_its_answer_by_the_think_time_and_history_grows():
    even = replace(AGENT, think_time_s=7.0, think_time_spread=0.0)
    step = simulate_users(
        BASIS.server, pool_of(sessions_of(even)), StepPlan(users=5, requests=300), 1
    )
    for session in np.unique(step.records["session"]):
        turns = step.records.table[step.records["session"] == session]
        assert turns["sent_s"][1:] - turns["last_token_s"][:-1] == pytest.approx(7)
        assert (np.diff(turns["input_tokens"]) > 0).all()
    cycle_s = 7 + step.latency_ms["e2e"]["mean"] / 1000
    assert step.throughput_rps * cycle_s == pytest.approx(5, rel=0.05)  # Little's law


def test_the_hit_rate_falls_from_the_whole_history_to_the_shared_prefix():
    few, many = (steady_users(BASIS.server, traffic_of(POOL, n, 3000, 1)) for n in (2, 200))
    whole_history = AGENT.cached_tokens() / AGENT.input_tokens
    assert few.telemetry.prefix_cache_hit_rate == pytest.approx(whole_history, abs=0.01)
    prefix = AGENT.shared_prefix_tokens / AGENT.input_tokens
    assert many.telemetry.prefix_cache_hit_rate == pytest.approx(prefix, abs=0.01)


def with_cache(kv_tokens):
    return dataclasses.replace(BASIS, server=BASIS.server._replace(kv_tokens=kv_tokens))


def test_it_names_the_cache_or_the_speed_as_the_limit():
    small, endless = (predict_curve(with_cache(x), PredictionQuery()) for x in (100_000, 10**8))
    assert (bottleneck(small, SLA), bottleneck(endless, SLA)) == ("cache", "speed")
    found = user_capacity(small, SLA)
    assert found.low < found.value < found.high < user_capacity(endless, SLA).value


@pytest.mark.parametrize("limits", ["ttft:p95<=1s", "ttft:p95<=1.5s", "tpot:p95<=30ms"])
def test_speed_is_not_blamed_where_a_larger_cache_would_carry_many_more_users(limits):
    sla = parse_sla(limits)
    curves = [predict_curve(with_cache(x * 10_000), PredictionQuery()) for x in (6, 12, 24, 48)]
    helped = [
        smaller
        for smaller, larger in pairwise(curves)
        if user_capacity(larger, sla).value > 1.2 * user_capacity(smaller, sla).value
    ]
    assert {bottleneck(curve, sla) for curve in helped} == {"cache"}


def test_a_large_fleet_does_not_depend_on_the_luck_of_one_simulation(monkeypatch):
    curve, loads = predict_curve(BASIS, PredictionQuery()), []
    for seed in (0, 4, 8):
        monkeypatch.setattr(fleets, "SEED", seed)
        loads.append(fleet_by_simulation(curve, BASIS, PredictionQuery(), SLA).load_of(100))
    assert max(loads) < 1.06 * min(loads)


def test_a_smaller_cache_never_needs_fewer_servers():
    needs = []
    for kv_tokens in (400_000, 200_000, 140_000, 120_000, 100_000, 60_000):
        basis = with_cache(kv_tokens)
        curve = predict_curve(basis, PredictionQuery())
        fleet = fleet_by_simulation(curve, basis, PredictionQuery(), SLA)
        users = user_capacity(curve, SLA).value
        needs.append([servers_for(n, users, Assumptions(), fleet) for n in range(1, 600, 7)])
    assert (np.diff(needs, axis=0) >= 0).all()
    assert (np.diff(needs, axis=1) >= 0).all()


def test_affinity_costs_some_capacity_but_far_less_than_losing_the_history():
    curve = predict_curve(BASIS, PredictionQuery())
    fleet = fleet_by_simulation(curve, BASIS, PredictionQuery(), SLA)
    assert fleet.routing == "session_affinity"
    assert 0.7 < fleet.load_of(6) / 6 < 1
    traffic = traffic_of(POOL, round(fleet.load_of(6) * user_capacity(curve, SLA).value), 6000, 1)
    pinned, scattered = (
        steady_users(BASIS.server, each, 6).telemetry.prefix_cache_hit_rate
        for each in (traffic, traffic._replace(sessions=np.zeros_like(traffic.sessions)))
    )
    assert pinned > scattered + 0.25


def test_the_command_answers_in_users_and_follows_the_think_time_and_the_cache(cli):
    def users(*options):
        asked = ("predict", "mistral-7b", "--gpu", "3090", "--workload", "agent", "--json")
        return cli(*asked, *options).json["capacity_users"]["value"]

    usual = users()
    assert users("--think-time", "2") < usual < users("--kv-cache-dtype", "fp8")
    assert users("--prefix-caching", "off") < usual


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--workload", "agent", "--rate", "1"), "a number of users"),
        (("--workload", "rag", "--users", "3"), "has no sessions"),
        (("--workload", "rag", "--think-time", "3"), "has no sessions"),
        (("--workload", "agent", "--users", "0"), "number of users"),
    ],
)
def test_a_load_that_does_not_suit_the_workload_is_refused(cli, options, message):
    result = cli("predict", "mistral-7b", "--gpu", "3090", *options)
    assert (result.status, message in result.err) == (2, True), result.err


def test_a_looser_sla_never_needs_more_servers():
    curve, needs = predict_curve(BASIS, PredictionQuery()), []
    for seconds in (1, 3, 4, 10):
        sla = parse_sla(f"ttft:p95<={seconds}s")
        fleet = fleet_by_simulation(curve, BASIS, PredictionQuery(), sla)
        needs.append(servers_for(1000, user_capacity(curve, sla).value, Assumptions(), fleet))
    assert needs == sorted(needs, reverse=True)
