"""Each worked example in docs/cost.md, and the charts that follow from the formulas."""

import re

import pytest
from msgspec.structs import replace

from bench.compare import cost, payback
from bench.compare.assess import assess_fleet
from bench.compare.report import budget, cost_charts
from bench.compare.servers import next_server_month, servers_for
from bench.core.assumptions import Assumptions
from bench.core.fleet import Fleet
from bench.core.money import Money, format_money
from bench.core.paths import ROOT
from bench.stats.capacity_result import Capacity
from tests.helpers import priced, server_of, with_values

MODEL = server_of(
    letter="a",
    name="A",
    capacity=Capacity(kind="estimate", value=12, low=10, high=13),
    flat_out_rps=20,
    input_tokens=300,
    output_tokens=100,
    card_watts=300,
    request_s=0.2,
    prices=priced(monthly=150, hourly=0.3, own=1800),
)
GIVEN = Assumptions(
    peak_rps=30,
    growth_pct=5,
    api_input_price=0.10,
    api_output_price=0.20,
    api_currency="GBP",
    batch_requests=1_800_000,
    deadline_hours=10,
)


def test_the_worked_examples_in_the_docs_are_what_the_code_gives():
    rent, job = cost.bill(MODEL, GIVEN, "monthly"), cost.batch(MODEL, GIVEN)
    scaling = replace(GIVEN, autoscale=True)
    profile = replace(
        scaling,
        traffic_by="profile",
        hourly_requests=(108_000,) * 6 + (36_000,) * 12 + (0,) * 6,
        burst_factor=1,
    )
    half_cached = replace(MODEL.evidence.workload, input_tokens=300, shared_prefix_tokens=150)
    with_prefix = with_values(MODEL, evidence=replace(MODEL.evidence, workload=half_cached))
    pooled = Fleet(routing="least_connections", servers=(1, 2, 4), loads=(1, 2.5, 5.5))
    in_a_fleet = assess_fleet(replace(MODEL, fleet=pooled), GIVEN, with_headroom=False)
    by_users = Assumptions(traffic_by="users", users=200, user_pace_rps=1 / 40)
    owning = replace(GIVEN, pay="own", growth_pct=0)
    owned, per_request = cost.bill(MODEL, owning, "own"), cost.api_request_cost([MODEL], GIVEN)
    spending = replace(GIVEN, api_spend=Money(1971, "GBP"))
    computed = {
        "The fleet's average power": cost.fleet_watts(MODEL, owning, 30, 10),
        "Electricity": owned.items.electricity,
        "Write-off": owned.items.write_off,
        "Overhead": owned.items.overhead,
        "Cash each month": owned.items.cash,
        "Cash up front": owned.upfront,
        "First year, in cash": payback.first_year_cash(MODEL, owning),
        "The API's price for 1,000 requests": 1000 * cost.api_request_cost([], spending),
        "Round 1": GIVEN.requests_a_day(payback.same_money_buys(MODEL, GIVEN, per_request, 30)),
        "Round 2": GIVEN.requests_a_day(payback.same_money_buys(MODEL, GIVEN, per_request, 9.13)),
        "Break-even": GIVEN.requests_a_day(payback.break_even_peak(MODEL, GIVEN, per_request)),
        "Payback": payback.payback_months(MODEL, owning, per_request),
        "Payback, with £500 of staff time": payback.payback_months(
            MODEL, replace(owning, staff_cost=Money(500, "GBP")), per_request
        ),
        "Load at the peak": GIVEN.peak / (MODEL.capacity.for_budget * GIVEN.utilisation),
        "Servers in a simulated fleet": in_a_fleet.bill.servers,
        "Capacity left over": in_a_fleet.spare_rps,
        "Load for headroom": in_a_fleet.load_rps,
        "Servers for users": servers_for(by_users.peak, 25 / 40, by_users),
        "Peak from users": by_users.peak,
        "Peak from a day": replace(GIVEN, traffic_by="day", requests_per_day=1_296_000).peak,
        "Servers": rent.servers,
        "Peak from an hourly profile": Assumptions(
            traffic_by="profile", hourly_requests=(9000,)
        ).peak,
        "Servers at best": rent.servers_low,
        "Rent by the month": rent.monthly,
        "Rent by the hour": cost.bill(MODEL, GIVEN, "hourly").monthly,
        "Rent by the hour, scaling": cost.bill(MODEL, scaling, "hourly").monthly,
        "Hosted API, with cached input": cost.api_bill(
            [with_prefix], replace(GIVEN, api_cached_input_price=0.01)
        ).monthly,
        "Rent by the hour, scaling with a profile": cost.bill(MODEL, profile, "hourly").monthly,
        "Own": cost.bill(MODEL, GIVEN, "own").monthly,
        "Hosted API": cost.api_bill([MODEL], GIVEN).monthly,
        "Next 12 months": rent.yearly,
        "Next server due": next_server_month(MODEL, GIVEN),
        "Per 1,000 requests": rent.per_1000_requests,
        "Per 1,000 requests at full load": rent.per_1000_requests_full,
        "Per million tokens": rent.per_million_tokens,
        "Per million tokens at full load": rent.per_million_tokens_full,
        "Energy per request": cost.joules_per_request(MODEL, GIVEN)[0],
        "Energy per request at full load": cost.joules_per_request(MODEL, GIVEN)[1],
        "Batch server hours": job.hours_on_one_server,
        "Batch servers": job.servers,
        "Batch hours": job.hours,
        "Batch hours on the 2 servers that you have": cost.batch(
            MODEL, replace(GIVEN, batch_servers=2)
        ).hours,
        "Batch rented by the month": job.cost,
        "Batch rented by the hour": job.cost_by_the_hour,
        "Batch owned: the share of the hours used": cost.batch(
            MODEL, replace(GIVEN, pay="own")
        ).cost,
        "Servers for overnight": job.servers_for_overnight,
        "Conversion": GIVEN.in_result_currency(Money(130, "USD")),
    }
    rows = re.findall(
        r"^\| ([^|]+) \|.*\*\*\D*([\d,.]+)[^|]*\*\* \|$",
        (ROOT / "docs" / "cost.md").read_text(),
        re.M,
    )
    assert {name: float(figure.replace(",", "")) for name, figure in rows} == pytest.approx(
        computed, rel=0.002
    )
    assert not job.fits_overnight
    assert (
        budget.budget_sentence([MODEL], GIVEN)
        == "A needs 4 servers (3 to 4), at £600 a month (£450 to £600)."
    )


def test_a_typed_capacity_needs_no_run_and_unknown_stays_unknown():
    given = Assumptions(peak_rps=30)
    typed = Capacity(kind="typed", value=10)
    side = server_of(letter="b", name="B", capacity=typed, prices=priced(monthly=100, own=900))
    assert cost.bill(side, given, "monthly").monthly == 400
    assert cost.bill(side, given, "monthly").per_million_tokens is None
    assert cost.bill(side, given, "own").monthly is None
    assert cost.api_bill([side], given).monthly is None


def test_the_staircase_marks_where_the_api_stops_being_cheapest():
    marks = cost_charts.staircase([MODEL], GIVEN).series[-1]
    assert marks.labels[0] == "A is cheapest from 2.28 req/s"
    assert marks.x[0] == pytest.approx(150 / (0.00005 * cost.SECONDS_A_MONTH / 2), rel=0.001)


def test_the_months_chart_names_the_month_of_the_next_server():
    no_api = replace(GIVEN, api_input_price=None)
    assert cost_charts.months_ahead([MODEL], no_api).note == "A needs another server in month 3."


@pytest.mark.parametrize("chart_of", [cost_charts.staircase, cost_charts.months_ahead])
def test_a_dear_api_does_not_flatten_the_servers_lines(chart_of):
    chart = chart_of([MODEL], replace(GIVEN, api_output_price=20))
    assert max(chart.series[0].y) > chart.y_max / 2
    assert "The line of Hosted API goes off the top" in chart.note
    assert chart_of([MODEL], replace(GIVEN, api_input_price=0, api_output_price=0.1)).y_max is None


def test_electricity_follows_the_load_and_a_spare_only_idles():
    def watts(peak, **changes):
        return cost.fleet_watts(MODEL, replace(GIVEN, **changes), peak, 10)

    assert watts(1e-9) == pytest.approx(100 + 30)
    assert watts(1e-9) < watts(1) < watts(7) < 100 + 300
    assert watts(7, spares=1) == pytest.approx(watts(7) + 130)
    assert watts(7, idle_power_pct=100) == 400


def test_cards_that_are_owned_need_no_cash_and_no_price():
    owning = replace(GIVEN, pay="own", host_price=Money(600, "GBP"))
    upfront = [cost.bill(replace(MODEL, replicas=n), owning, "own").upfront for n in (None, 3, 4)]
    assert upfront == [4 * 2400, 2400, 0]
    unpriced = with_values(MODEL, prices={})
    enough, too_few = (cost.bill(replace(unpriced, replicas=n), owning, "own") for n in (4, 3))
    assert (enough.upfront, enough.monthly) == (0, pytest.approx(198.89 * 1.2, abs=0.01))
    assert (too_few.upfront, too_few.monthly) == (None, None)
    assert enough.yearly is None  # growth calls for a fifth server, which has no price


@pytest.mark.parametrize(
    ("amount", "text"),
    [(1234.4, "$1,234"), (93, "$93"), (12.345, "$12.35"), (0.07, "$0.07"), (0.00456, "$0.0046")],
)
def test_small_sums_are_not_rounded_to_nothing(amount, text):
    assert format_money(amount, "USD") == text
