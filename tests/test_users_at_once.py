"""Traffic and capacity in users at once, through the commands and Python."""

import csv
import math
import random
import re

import openpyxl
import pytest
from msgspec.structs import replace

import sizeup
from bench.compare.decision import decide
from bench.core import catalogue
from bench.core.assumptions import Assumptions
from bench.core.setups import Setup
from bench.core.sla import parse_sla
from bench.service import links, shortlists
from bench.service.library import Library
from bench.store import runs
from tests.helpers import on_workload, one_line, printed_command
from tests.test_user_search import run_of, step

PAIR = ("mistral-7b", "qwen3-8b")
AGENT = ("--gpu", "RTX 3090", "--workload", "agent")


def test_the_answer_is_in_users(cli):
    text = one_line(cli("compare", *PAIR, *AGENT, "--users", 200, "--think-time", 12).out)
    assert "for 200 users at once, with a think time of 12 s" in text
    assert "including those who are pausing" in text
    assert "(session affinity)" in text
    assert " limited by " in text
    assert "req/s" not in text


def test_the_servers_follow_by_hand_from_the_capacity_in_a_fleet(cli):
    options = ("compare", *PAIR, *AGENT, "--users", 200)
    text = one_line(cli(*options).out)
    in_a_fleet = re.findall(r"(\d+) users for ", text.partition("Sessions spread unevenly")[2])
    candidates = cli(*options, "--json").json["candidates"]
    for users, each in zip(map(int, in_a_fleet), candidates, strict=True):
        assert each["servers"] > each["servers_multiplied"]
        assert 200 / (0.8 * (users + 1)) < each["servers"] <= math.ceil(200 / (0.8 * users))


def test_one_model_alone_gets_the_same_figures_as_beside_another(cli):
    alone, paired = (
        cli("compare", *x, *AGENT, "--users", 200, "--json").json for x in (PAIR[:1], PAIR)
    )
    assert alone["candidates"][0]["capacity_users"] == paired["a"]["capacity_users"]
    on_one_card = cli("compare", PAIR[0], *AGENT[2:], "--users", 10, "--own-cards", "1x RTX 3090")
    assert "Your RTX 3090 should carry your peak of 10 users" in one_line(on_one_card.out)


def test_more_users_never_need_fewer_servers():
    store, chance = sizeup.open(), random.Random(0)
    counts = sorted(round(10 ** chance.uniform(0, 5)) for _ in range(6))
    answers = [store.compare(*PAIR, workload="agent", users=count) for count in counts]
    for place in range(len(PAIR)):
        found = [answer.candidates[place] for answer in answers]
        servers = [each.servers for each in found]
        assert servers == sorted(servers)
        assert servers[0] < servers[-1]
        assert len({each.capacity_users.value for each in found}) == 1
    for count, answer in zip(counts, answers, strict=True):
        for each in answer.to_dict()["candidates"]:
            users = each["capacity_users"]
            assert users["low"] <= users["value"] <= users["high"]
            needed = round(count / (users["value"] * 0.8), 9)
            assert each["servers_multiplied"] == math.ceil(needed)


def test_compare_shortlist_deploy_links_and_exports_agree(cli, no_hub, tmp_path, monkeypatch):
    users, paths = random.Random(1).randrange(100, 1000), [tmp_path / "a.xlsx", tmp_path / "a.csv"]
    asked = (*AGENT, "--users", users, "--json")
    exports = (word for path in paths for word in ("--export", path))
    compared = cli("compare", *PAIR, *asked, *exports, "--share").json
    servers = [each["servers"] for each in compared["candidates"]]
    capacities = [each["capacity_users"]["value"] for each in compared["candidates"]]

    sheet = {
        row[0]: list(row[1:3])
        for row in openpyxl.load_workbook(paths[0], data_only=True)["Budget"].values
    }
    assert (sheet["Servers"], sheet["Capacity for the budget (users)"]) == (servers, capacities)
    assert sheet["Users at once"][0] == compared["users"] == users
    rows = csv.DictReader(paths[1].read_text("utf-8-sig").splitlines())
    assert [float(row["capacity_users"]) for row in rows] == capacities
    link = links.open_link(Library(), links.id_in(compared["url"]))
    assert [each.bill.servers for each in decide(link.question).assessments] == servers
    deployed = [cli("deploy", name, "--format", "kubernetes", *asked).json for name in PAIR]
    assert [each["servers"] for each in deployed] == servers

    set_ups = [(catalogue.models()[name], compared["a"]["precision"]) for name in PAIR]
    monkeypatch.setattr(shortlists, "catalogue_set_ups", lambda: set_ups)  # for speed
    given = Assumptions(sla=parse_sla(compared["sla"]), traffic_by="users", users=users)
    listed = shortlists.shortlist(Library(), "RTX 3090", catalogue.workloads()["agent"], given)
    by_model = {row.model.key: row.assessment.bill.servers for row in listed}
    assert [by_model[name] for name in PAIR] == servers


def test_measured_sessions_are_billed_from_the_low_end_in_compare_and_rank(cli, db):
    def measured(name, most):
        steps = (step(most // 2), step(most), step(most * 5 // 4, wait_s=9, hit_rate=0.3))
        run = on_workload(run_of(*steps), run_of().workload)
        return replace(run, id=name, model=name, setup=Setup(gpu="RTX 3090"))

    runs.merge_runs(db, [measured("big", 40), measured("small", 16)])
    asked = ("--users", 300, "--sla", "ttft:p95<=2s")
    compared = cli("compare", "big", "small", *asked, "--json").json
    ranked = cli("rank", "--workload", "agent", "--think-time", 10, *asked, "--json").json
    assert compared["winner"] == "a"
    for found, row in zip(compared["candidates"], ranked["candidates"], strict=True):
        assert found["servers_multiplied"] == math.ceil(
            300 / (0.8 * found["capacity_users"]["low"])
        )
        assert (found["servers"], found["bottleneck"]) == (row["servers"], "cache")
    assert "users" in cli("compare", "big", "small", *asked, "--full").out


def test_each_run_keeps_its_own_rate_whatever_the_traffic(cli):
    by_users = cli("compare", *PAIR, *AGENT, "--users", 200, "--json").json["a"]
    by_rate = cli("compare", *PAIR, *AGENT, "--peak-rps", 7, "--json").json["a"]
    rps = by_rate["capacity_rps"]["value"]
    assert by_users["capacity_rps"]["value"] == pytest.approx(rps)
    assert by_users["capacity_users"] == by_rate["capacity_users"]
    assert by_rate["servers_multiplied"] == math.ceil(7 / (rps * 0.8))


def test_own_cards_are_answered_with_no_traffic(cli):
    asked = ("compare", *PAIR, "--workload", "agent", "--own-cards", "RTX 3090")
    found = cli(*asked, "--json").json
    best = found["candidates"][found["ranking"][0]]
    assert best["own_cards"]["capacity_users"] == best["capacity_users"]["value"]
    users = best["own_cards"]["capacity_users"]
    assert f"Your RTX 3090 should serve about {users} users at once" in found["verdict"]
    assert "add --users" in cli(*asked).out


def test_the_command_to_serve_repeats_the_think_time(cli, no_hub):
    asked = ("--users", 200, "--think-time", 12, "--price", 100, "--price", 900)
    arguments = printed_command(cli("compare", *PAIR, *AGENT, *asked).out, "deploy")
    assert arguments[arguments.index("--think-time") + 1] == "12"


def test_an_api_is_billed_for_history_as_cached_even_where_a_server_evicts_it():
    prices = {"api_input_price": 1, "api_cached_input_price": 0.1, "api_output_price": 2}
    found = sizeup.open().compare(
        PAIR[0], "api:openai/gpt-4o-mini", workload="agent", users=200, currency="USD", **prices
    )
    agent, requests = catalogue.workloads()["agent"], found.to_dict()["peak_rps"] / 2 * 730 * 3600
    each = agent.input_tokens - 0.9 * agent.cached_tokens() + 2 * agent.output_tokens
    assert found.candidates[1].monthly_cost == pytest.approx(requests * each / 1e6, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("compare", *PAIR, "--users", 9), "has no sessions"),
        (("compare", "api-1-mistral-7b", "api-1-gemma-2-9b", "--users", 9), "has no sessions"),
        (("rank", "--users", 9), "has no sessions"),
        (("deploy", "mistral-7b", "--users", 9), "has no sessions"),
        (("compare", *PAIR, "--think-time", 9), "cannot be used without"),
        (("compare", *PAIR, "--workload", "rag", "--think-time", 9), "has no sessions"),
        (("compare", *PAIR, *AGENT, "--users", 9, "--peak-rps", 9), "Give only one"),
        (("compare", *PAIR, *AGENT, "--users", 0), "Users at once"),
    ],
)
def test_users_are_refused_where_they_cannot_apply(cli, no_hub, arguments, message):
    refused = cli(*arguments)
    assert refused.status == 2
    assert message in one_line(refused.err)


def test_own_cards_that_carry_the_users_with_no_margin_get_no_plain_no(cli):
    asked = ("compare", *PAIR, "--workload", "agent", "--own-cards", "RTX 3090", "--json")
    most = max(each["capacity_users"]["value"] for each in cli(*asked).json["candidates"])
    assert cli(*asked, "--users", most - 1).json["verdict"].startswith("Only just: your RTX 3090")
    assert cli(*asked, "--users", 2 * most).json["verdict"].startswith("No: your RTX 3090")
