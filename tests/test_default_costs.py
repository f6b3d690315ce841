"""The bill is right by default: list rents, hourly rent, hosted APIs and coarse traffic."""

import json
import lzma
import math
import re
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from msgspec.structs import replace

from bench.compare import cost
from bench.compare.assess import assess_servers
from bench.compare.link_format import read_link
from bench.compare.report import budget
from bench.compare.report.price_sources import price_sentences
from bench.core import catalogue, hardware, list_rents
from bench.core.assumptions import Assumptions
from bench.core.bursts import usual_burst_factor
from bench.core.paths import ROOT
from bench.core.setups import Setup
from bench.core.workload import TraceRow, Upload, from_upload
from bench.formats import list_prices
from bench.service.library import Library
from bench.service.pricing import question_of
from bench.service.saved_inputs import store_upload
from bench.stats.capacity_result import Capacity
from bench.store import runs
from bench.store.upgrade import upgrade_link
from tests.helpers import candidates_of, priced, reported, searched, server_of
from tests.releases.make import FOLDER
from tests.scores import scored

PAIR = ("api-1-mistral-7b", "api-1-gemma-2-9b")
LIST_3090 = 0.22 * 730 / 1.3074
MINI = "api:openai/gpt-4o-mini"


def compared(cli, *arguments):
    result = cli("compare", *arguments, "--json")
    assert result.status == 0, result.err
    return result.json


def rents(said):
    return [(one["server_price"], one["price_origin"]) for one in said["candidates"]]


def sources(run_ids, **assumed):
    library = Library()
    question = question_of(
        library, candidates_of(library.load_all(run_ids)), Assumptions(**assumed)
    )
    return price_sentences(assess_servers(question), question.assumptions)


# Rents


def test_a_card_with_no_price_takes_its_dated_list_rent(cli):
    said = compared(cli, *PAIR, "--peak-rps", 50)
    assert rents(said) == [(pytest.approx(LIST_3090), "list")] * 2
    assert said["hosted_api_monthly_cost"] is None
    assert "placeholder" not in json.dumps(said)
    listed = "Rent is RunPod's cheapest on-demand list price of November 2026, $0.22 an hour"
    assert sources(PAIR) == [f"{listed}, at £1 = $1.3074 (23 November 2026)."]
    assert sources(PAIR, currency="USD") == [f"{listed}."]


def test_the_price_command_shows_the_list_rent_of_several_cards(cli):
    rows = cli("price", "2x3090", "--json").json
    assert [(row["kind"], row["amount"]) for row in rows] == [("hourly", 0.44), ("monthly", 321.2)]
    assert "No price is known" in cli("price", "RTX A4000").out


def test_a_ranking_uses_the_same_list_rents(cli):
    board = cli("rank", "--workload", "sharegpt", "--peak-rps", 50, "--currency", "USD", "--json")
    by_card = {row["hardware"]: row["server_price"] for row in board.json["candidates"]}
    assert by_card == pytest.approx({"H100 PCIe": 1.99 * 730, "RTX 4090": 0.34 * 730})


def test_every_listed_card_is_in_the_catalogue():
    listed = [gpu for gpu in hardware.gpus() if list_rents.hourly_rent(hardware.read(gpu.name))]
    rows = re.findall(r'^".*" = ', (ROOT / "bench" / "data" / "rents.toml").read_text(), re.M)
    assert len(listed) == len(rows)


def test_what_has_no_list_price_is_unknown(cli):
    unknown = [(None, None)] * 2
    assert rents(compared(cli, *PAIR, "--assume", "pay=own")) == unknown
    assert rents(compared(cli, "cpu-smollm2-135m", "cpu-smollm2-360m")) == unknown


@pytest.mark.parametrize(
    ("saved", "pay", "sentence"),
    [
        (("--hourly", 0.5), "monthly", "Rent is your price, £0.50 an hour."),
        (("--monthly", 365), "hourly", "Rent is your price, £365 a month of 730 hours."),
    ],
)
def test_either_of_the_users_rents_beats_the_list(cli, saved, pay, sentence):
    cli("price", "3090", *saved)
    assert rents(compared(cli, *PAIR, "--assume", f"pay={pay}")) == [(365, "yours")] * 2
    assert sources(PAIR, pay=pay) == [sentence]


def test_the_users_rent_for_one_card_prices_a_server_of_two(cli, db):
    runs.merge_runs(db, [replace(searched(), setup=Setup(gpu="2 × RTX 3090"))])
    cli("price", "3090", "--monthly", 300)
    assert rents(compared(cli, "model", PAIR[0])) == [(600, "yours"), (300, "yours")]


def test_a_quote_for_one_model_does_not_beat_the_list_rent_of_the_same_card(cli):
    cli("price", PAIR[1], "--monthly", 10)
    said = compared(cli, *PAIR, "--peak-rps", 50)
    assert (said["winner"], rents(said)) == (None, [(None, None), (10, "yours")])


def test_the_articles_stated_prices_come_before_the_list(cli):
    names = ("api-2-deepseek-7b", "api-2-mistral-7b")
    said = compared(cli, *names, "--peak-rps", 20, "--utilisation", 1, "--sla", "none")
    assert [said[side]["monthly_cost"] for side in "ab"] == [108, 186]


def old_link():
    rows = json.loads(lzma.decompress((FOLDER / "0.2.0" / "priced-links.json.xz").read_bytes()))
    return json.loads(rows["hourly"]["snapshot"])


def test_an_old_link_keeps_its_placeholder_price_and_its_profiles_peak():
    link = old_link()
    assumed = link["scenario"]["assumptions"]
    assumed |= {"traffic_by": "profile", "hourly_requests": [9000, 3600], "hourly_price_a": None}
    placeholder = {"money": {"amount": 0.2, "currency": "GBP"}, "origin": "placeholder"}
    link["scenario"]["entrants"][0]["prices"] = {"hourly": placeholder}
    snapshot = read_link(upgrade_link(json.dumps(link).encode()))
    given, servers = snapshot.question.assumptions, snapshot.frozen_servers()
    assert (given.peak, cost.server_month(servers[0], given, "hourly")) == (2.5, 146)
    assert "a placeholder from an earlier release" in price_sentences(servers, given)[0]


# Rent by the hour


def test_a_fleet_rented_by_the_hour_stays_up_unless_the_user_says_that_it_scales(cli):
    cli("price", "3090", "--hourly", 1)
    question = (*PAIR, "--peak-rps", 100, "--sla", "none", "--assume")
    steady = compared(cli, *question, "pay=hourly")["b"]
    assert (steady["servers"], steady["monthly_cost"]) == (8, 8 * 730)
    assert steady["servers_average"] is None
    scaling = compared(cli, *question, "autoscale=true")["b"]
    assert (scaling["servers_average"], scaling["monthly_cost"]) == (4.5, 4.5 * 730)
    assert "8 servers at the peak, 4.5 on average" in " ".join(
        sources(PAIR, peak_rps=100, pay="hourly", autoscale=True)
    )


# Hosted APIs


def per_request(cli, workload, api, *options):
    """Returns the dollars that the API bills for one request, beside a run of the workload."""
    run = replace(reported("rival", 10, "H200", p99=100), workload=workload)
    run = replace(run, steps=tuple(replace(step, input_tokens=None) for step in run.steps))
    run = replace(run, steps=tuple(replace(step, output_tokens=None) for step in run.steps))
    with Library().open() as db:
        runs.merge_runs(db, [run])
    said = compared(cli, run.id, api, "--peak-rps", 1, "--currency", "USD", *options)
    return said["b"]["cost_per_1000_requests"] / 1000


def by_the_library(api, **usage):
    provider, model = api.removeprefix("api:").split("/")
    at = datetime(2026, 12, 31, 8, tzinfo=UTC)
    price = calc_price(Usage(**usage), model, provider_id=provider, genai_request_timestamp=at)
    return float(price.total_price)


@pytest.mark.parametrize(("name", "cached"), [("api", 0), ("chatbot", 300), ("conversation", 750)])
def test_a_shared_prefix_and_a_kept_history_are_billed_as_cached_input(cli, name, cached):
    workload = catalogue.workloads()[name]
    usage = {"input_tokens": workload.input_tokens, "output_tokens": workload.output_tokens}
    expected = by_the_library(MINI, cache_read_tokens=cached, **usage)
    assert per_request(cli, workload, MINI) == pytest.approx(expected)


def test_a_kept_history_pays_for_writing_to_the_cache(cli):
    api = "api:anthropic/claude-sonnet-4-5"
    expected = by_the_library(
        api, input_tokens=1100, cache_read_tokens=750, cache_write_tokens=350, output_tokens=200
    )
    assert per_request(cli, catalogue.workloads()["conversation"], api) == pytest.approx(expected)


def test_the_cached_share_that_a_run_observed_is_used(cli, db):
    run = reported("seen", 10, "H200", p99=100)
    steps = [
        replace(
            step,
            input_tokens=1000,
            output_tokens=100,
            telemetry=replace(step.telemetry, prefix_cache_hit_rate=0.6),
        )
        for step in run.steps
    ]
    runs.merge_runs(db, [replace(run, steps=tuple(steps))])
    said = compared(cli, run.id, MINI, "--peak-rps", 1, "--currency", "USD")
    expected = by_the_library(MINI, input_tokens=1000, cache_read_tokens=600, output_tokens=100)
    assert said["b"]["cost_per_1000_requests"] == pytest.approx(1000 * expected)


def test_only_the_long_requests_of_a_trace_pay_the_long_context_price(cli):
    api, lengths = "api:google/claude-sonnet-4-5", [10_000, 10_000, 10_000, 250_000]
    upload = Upload(trace=tuple(TraceRow(at, n, 100) for at, n in enumerate(lengths)))
    store_upload(Library(), upload)
    workload = from_upload("trace.csv", upload, catalogue.workloads()["api"])
    expected = sum(by_the_library(api, input_tokens=n, output_tokens=100) for n in lengths) / 4
    assert expected > by_the_library(api, input_tokens=70_000, output_tokens=100)
    assert per_request(cli, workload, api) == pytest.approx(expected)


def test_a_price_does_not_depend_on_the_clock(monkeypatch):
    def prices_at(moment):
        class Clock(datetime):
            now = staticmethod(lambda _zone=None: moment)

        monkeypatch.setattr(list_prices, "datetime", Clock)
        names = ("deepseek/deepseek-chat", "google/gemini-2.5-pro")
        return [list_prices.find.__wrapped__(name).prices["input"].money.amount for name in names]

    by_day, by_night = datetime(2026, 6, 1, 8, tzinfo=UTC), datetime(2027, 6, 1, 20, tzinfo=UTC)
    assert prices_at(by_day) == prices_at(by_night) == [0.27, 0.75]


def test_assumed_token_prices_are_those_of_the_named_api(cli):
    workload = catalogue.workloads()["chatbot"]
    assumed = ("--assume", "api_input_price=1", "--assume", "api_output_price=2")
    assert per_request(cli, workload, MINI, *assumed) == pytest.approx((900 + 2 * 200) / 1e6)
    cached = ("--assume", "api_cached_input_price=0.1")
    assert per_request(cli, workload, MINI, *assumed, *cached) == pytest.approx(1030 / 1e6)


def test_a_saved_input_price_is_for_all_input_unless_cached_input_is_priced_too(cli):
    workload = catalogue.workloads()["chatbot"]
    cli("price", MINI, "--input", 1, "--output", 2, "--cached-input", 0.1)
    assert per_request(cli, workload, MINI) == pytest.approx(1030 / 1e6)
    cli("price", MINI, "--input", 1, "--output", 2)
    assert per_request(cli, workload, MINI) == pytest.approx(1300 / 1e6)


# Coarse traffic


def test_an_hourly_profile_allows_for_bursts(cli, tmp_path):
    profile = tmp_path / "hourly.csv"
    profile.write_text("hour,requests\n0,9000\n1,9000\n2,9000\n")
    question = (*PAIR, "--profile", profile, "--assume", "api_input_price=1")
    question += ("--assume", "api_output_price=1", "--assume", "input_tokens=9")
    question += ("--assume", "output_tokens=9")
    bursty, smooth = (compared(cli, *question, *x) for x in ((), ("--assume", "burst_factor=1")))
    assert (bursty["peak_rps"], smooth["peak_rps"]) == (pytest.approx(2.5 * 4.1), 2.5)
    # The number of requests is the same, and so is a bill by the token.
    assert bursty["hosted_api_monthly_cost"] == pytest.approx(smooth["hosted_api_monthly_cost"])


def test_a_longer_window_never_gets_less_room_for_bursts():
    factors = [usual_burst_factor(s) for s in (1, 60, 90, 300, 600, 3600, 86_400)]
    assert (factors[:2], factors) == ([1, 1], sorted(factors))


def test_the_allowance_is_the_figure_in_the_docs():
    row = re.search(r"^\| Allowance \|(.*)\|$", (ROOT / "docs" / "figures.md").read_text(), re.M)
    documented = [float(cell.strip(" *")) for cell in row[1].split("|")]
    assert documented == [usual_burst_factor(60 * minutes) for minutes in (2, 5, 15, 30, 60)]


# Ranges


def server(capacity, **fields):
    return server_of(letter="a", name="A", capacity=capacity, prices=priced(monthly=100), **fields)


@pytest.mark.parametrize(
    "capacity",
    [
        Capacity(kind="estimate", value=12, low=10, high=13),
        Capacity(kind="predicted", value=12.4999, low=5, high=20),
    ],
)
def test_the_servers_follow_by_hand_from_the_sum_on_the_budgets_card(capacity):
    (card,) = budget.budget_cards([server(capacity)], Assumptions(peak_rps=30))
    servers = next(figure for figure in card.figures if figure.label == "Servers")
    peak, rps, percent = map(float, re.findall(r"[\d.]*\d", servers.note)[:3])
    assert int(servers.value) == math.ceil(peak / (rps * percent / 100)) == 4


def test_an_estimates_cost_of_correct_answers_covers_both_ends_of_its_bill():
    given = Assumptions(peak_rps=80)
    estimated = server(
        Capacity(kind="predicted", value=10, low=5, high=20), score=scored("1" * 80 + "0" * 20)
    )
    found = cost.per_1000_correct(estimated, given)
    assert found.low < found.value / 2 < found.value * 2 < found.high
    unbounded = replace(estimated, capacity=replace(estimated.capacity, low=0))
    assert cost.per_1000_correct(unbounded, given).high is None


def test_a_table_of_ways_to_pay_has_no_row_that_is_all_unknown():
    typed = server(Capacity(kind="typed", value=10))
    table = budget.ways_section([typed], Assumptions(peak_rps=30)).table
    assert table.rows == [["Rent by the month", "£400"], ["Rent by the hour", "£400"]]
