"""Bills that are counted through a simulated fleet, and a trace as the traffic."""

import random

import platformdirs
import pytest
from msgspec.structs import replace

from bench.compare.decision import decide
from bench.compare.link_format import read_link, write_link
from bench.compare.report.decision_json import decision_json
from bench.compare.report.summary import summary
from bench.compare.snapshot import freeze
from bench.core.assumptions import Assumptions
from bench.core.fleet import Fleet
from bench.service import estimate_cache
from bench.store.upgrade import LINK_FORMAT
from tests.helpers import P99_300, question_on, reported

POOLED = Fleet(routing="least_connections", servers=(1, 2, 8), loads=(1, 2.5, 16))
GIVEN = Assumptions(sla=P99_300, peak_rps=128)


def question(*fleets, rents=(100, 100), given=GIVEN):
    """Two models that each carry 10 req/s, so that multiplication gives 16 servers."""
    runs = [reported(name, 10, p99=100) for name in "AB"]
    asked = question_on(*runs, given=given, rents=rents)
    return replace(asked, fleets={run.id: x for run, x in zip(runs, fleets, strict=True)})


def test_servers_and_spare_capacity_follow_the_fleet():
    decision = decide(question(POOLED, None, given=replace(GIVEN, spares=1)))
    pooled, plain = decision_json(decision)["candidates"]
    assert (pooled["servers"], pooled["servers_multiplied"], plain["servers"]) == (9, 17, 17)
    assert (pooled["routing"], plain["routing"]) == ("least_connections", None)
    assert pooled["headroom_rps"] == plain["headroom_rps"] == pytest.approx(32)
    assert [each.load_rps for each in decision.assessments] == pytest.approx([8, 8])
    footnote = summary(decision).footnote
    assert "simulated with least connections" in footnote
    assert "but multiplied for B" in footnote


def test_a_winner_never_comes_only_from_having_a_simulated_fleet():
    worse = Fleet(routing="session_affinity", servers=(1, 8), loads=(1, 4))
    for fleets in ((POOLED, None), (worse, None)):
        verdict = decide(question(*fleets)).verdict
        assert (verdict.winner, verdict.outcome) == (None, "not_enough_evidence")
        assert "benchmark of B" in verdict.next_step
    assert decide(question(POOLED, None, rents=(90, 100))).verdict.winner == "a"
    assert decide(question(POOLED, worse)).verdict.winner == "a"


def test_own_cards_carry_what_their_fleet_does():
    given = replace(GIVEN, peak_rps=19, own_cards="2 × RTX 3090")
    pooled, plain = decision_json(decide(question(POOLED, None, given=given)))["candidates"]
    assert (pooled["own_cards"]["capacity_rps"], pooled["own_cards"]["carries"]) == (25, True)
    assert (plain["own_cards"]["capacity_rps"], plain["own_cards"]["carries"]) == (20, False)


def test_a_link_keeps_its_fleets():
    of_a_trace = replace(POOLED, trace_peak_factor=2)
    link = read_link(write_link(freeze(question(POOLED, of_a_trace)), LINK_FORMAT).encode())
    assert [each.bill.servers for each in decide(link.question).assessments] == [8, 5]
    frozen = [(each.fleet, each.capacity.value) for each in link.frozen_servers()]
    assert frozen == [(POOLED, 10), (of_a_trace, 20)]


def test_compare_and_predict_agree_on_a_trace(cli, tmp_path):
    chance, path = random.Random(0), tmp_path / "trace.csv"
    calm = [chance.uniform(0, 600) for _ in range(900)]
    times = sorted([*calm, *(chance.uniform(200, 250) for _ in range(1500))])
    rows = (
        f"2023-11-16 18:{at // 60:02.0f}:{at % 60:09.6f},{chance.randrange(200, 1500)},60"
        for at in times
    )
    path.write_text("\n".join(["TIMESTAMP,ContextTokens,GeneratedTokens", *rows]))
    asked = ("--gpu", "RTX 3090", "--sla", "ttft:p95<=3s", "--json")
    compared = cli("compare", "mistral-7b", "qwen3-8b", "--workload", path, *asked).json
    predicted = cli("predict", "mistral-7b", "--trace", path, *asked).json["fleet"]
    assert compared["peak_rps"] == predicted["peak_rps"]
    assert compared["a"]["servers"] == predicted["servers"] > 1


def test_a_restart_simulates_no_fleet_again(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    options = ("--gpu", "3090", "--workload", "agent", "--users", 200, "--json")

    def simulations_after_a_start():
        estimate_cache._load_or_simulate.cache_clear()
        assert cli("compare", "qwen3-8b", "mistral-7b", *options).json["a"]["routing"]
        return sorted((tmp_path / "cache").rglob("*.json"))

    first = simulations_after_a_start()
    assert len(first) >= 4  # a curve and a fleet for each model
    assert simulations_after_a_start() == first
