"""A ranking of many benchmarks simulates few fleets, and withholds the figures of the rest."""

import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.money import Money
from bench.core.prices import Price
from bench.core.setups import Setup
from bench.predict.fleets import best_possible_fleet
from bench.service import pricing, ranking, runs
from bench.service.fleets import fleet_of
from bench.service.library import Library
from tests.helpers import P99_300, on_workload, one_line, searched

RENTS = {"RTX 3090": 100, "RTX 4090": 115}
BILL = ("servers", "servers_low", "servers_high", "servers_average", "headroom_rps")
BILL += ("monthly_cost", "monthly_cost_low", "monthly_cost_high", "yearly_cost")


def benchmark(slots, gpu):
    run = on_workload(searched(slots, budget_s=100), catalogue.workloads()["api"])
    name = f"m{slots}-{gpu[-4:]}"
    return replace(run, id=name, model=name, setup=Setup(gpu=gpu))


@pytest.fixture
def rank(cli, monkeypatch):
    """Ranks ten benchmarks. `simulated` lists those whose fleets the last ranking asked for."""
    runs.add(Library(), [benchmark(slots, gpu) for slots in (4, 6, 8, 10, 12) for gpu in RENTS])
    for gpu, rent in RENTS.items():
        prices = {"monthly": Price(Money(rent, "GBP")), "hourly": Price(Money(rent / 500, "GBP"))}
        pricing.save_prices(Library(), gpu, prices)

    def noted(library, run, sla):
        if not run.built_in:
            call.simulated.append(run.id)
        return fleet_of(library, run, sla)

    def call(peak, *options, whole=False):
        call.simulated = []
        monkeypatch.setattr(ranking, "MAX_CANDIDATES", 100 if whole else 8)
        return cli("rank", "--workload", "api", "--sla", P99_300, "--peak-rps", peak, *options)

    monkeypatch.setattr(ranking, "fleet_of", noted)
    return call


def measured(result):
    return [row for row in result.json["candidates"] if row["source"] == "measured"]


@pytest.mark.parametrize(
    "options",
    [
        (15,),
        (70,),
        (900,),
        (900, "--by", "capacity"),
        (5, "--assume", "growth_pct=30", "--assume", "spares=1"),
        (300, "--assume", "pay=hourly", "--assume", "autoscale=true"),
    ],
    ids=str,
)
def test_every_figure_is_that_of_simulating_all_or_is_withheld(rank, options):
    whole = {row["id"]: row for row in measured(rank(*options, "--json", whole=True))}
    assert len(rank.simulated) == 10
    rows = measured(rank(*options, "--json"))
    assert len(rank.simulated) < 10
    assert [row["rank"] for row in rows[:3]] == [1, 2, 3]
    assert all(row["servers"] for row in rows[:3])
    for row in rows:
        true = whole[row["id"]]
        assert row["rank"] == true["rank"] or (row["rank"] is None and "--by" not in options)
        assert row["on_front"] <= true["on_front"]
        if row["servers"]:
            assert [row[key] for key in BILL] == [true[key] for key in BILL]
        else:
            assert {key for key in BILL if row[key]} == {"servers_low", "monthly_cost_low"}
            assert row["servers_low"] <= true["servers"]
            assert row["monthly_cost_low"] <= true["monthly_cost"]
            assert row["routing"] is None


def test_the_leaders_have_the_bills_of_a_comparison(rank, cli):
    leaders = measured(rank(900, "--json"))[:3]
    options = ("--sla", P99_300, "--peak-rps", 900, "--json")
    compared = cli("compare", *(row["id"] for row in leaders), *options).json["candidates"]
    for row, true in zip(leaders, compared, strict=True):
        assert [row[key] for key in BILL] == [true[key] for key in BILL]
        assert row["servers"] < row["servers_multiplied"]


def test_nothing_is_simulated_where_one_server_is_enough(rank):
    rows = measured(rank(1, "--json"))
    assert [(row["rank"], row["servers"]) for row in rows] == [(n + 1, 1) for n in range(10)]
    assert rank.simulated == []


def test_the_table_says_which_figures_are_only_the_least(rank):
    last = measured(rank(900, "--json"))[-1]
    said = one_line(rank(900).out)
    assert f"at least {last['servers_low']} " in said
    assert "Fleets were simulated only for the rows that could lead." in said


@pytest.mark.parametrize("slots", [4, 8, 12])
def test_no_simulated_fleet_beats_the_best_possible(slots):
    run = benchmark(slots, "RTX 3090")
    runs.add(Library(), [run])
    best, simulated = best_possible_fleet(run, P99_300), fleet_of(Library(), run, P99_300)
    assert all(simulated.load_of(servers) <= best.load_of(servers) for servers in range(1, 40))
