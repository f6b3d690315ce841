"""Seeded properties of the verdict, over the catalogue's models."""

import itertools
import math
import random
import re

import openpyxl
import pytest

import sizeup
from bench.compare.assessment import Bill
from bench.core import catalogue, thinking
from bench.core.assumptions import Assumptions
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.service.library import Library
from bench.service.shortlists import shortlist

MODELS = [
    key
    for key in catalogue.models()
    if thinking.is_switchable(key) or not thinking.thinks(key, EngineSettings())
]
ORDER = random.Random(0).sample(MODELS, len(MODELS))
PAIRS = list(zip(ORDER[::2], [*ORDER[1::2], ORDER[0]], strict=False))
"""Every model is in one pair, apart from any that has to be given a thinking length."""
LIMITS_MS = (20_000, 3000, 800, 400, 200, 60)
PEAKS = (0.2, 3, 11, 90)


def sla_of(ms):
    return f"ttft:p99<={ms}ms"


def needs(found):
    """The servers of a candidate, where one that cannot meet the SLA needs endlessly many."""
    return found["servers"] or math.inf


def is_no(found):
    return found["own_cards"] is None or found["own_cards"]["carries"] is False


def never_easier(questions):
    """Checks a series of ever harder questions, each given as its candidates' figures."""
    for easier, harder in itertools.pairwise(questions):
        for before, after in zip(easier, harder, strict=True):
            assert needs(after) >= needs(before), before["name"]
            assert is_no(after) >= is_no(before), before["name"]


@pytest.fixture
def ask():
    def call(*names, **options):
        found = sizeup.open().compare(*names, gpu="RTX 3090", own_cards="2x RTX 3090", **options)
        return found.to_dict()["candidates"]

    return call


@pytest.mark.parametrize("pair", PAIRS, ids=" ".join)
def test_a_tighter_sla_or_more_traffic_is_never_easier(ask, pair):
    peak, ms = random.Random(pair[0]).choice(PEAKS), random.Random(pair[1]).choice(LIMITS_MS)
    never_easier([ask(*pair, sla=sla_of(each), peak_rps=peak) for each in LIMITS_MS])
    never_easier([ask(*pair, sla=sla_of(ms), peak_rps=each) for each in PEAKS])


@pytest.mark.parametrize("pair", PAIRS[:4], ids=" ".join)
def test_longer_requests_are_never_easier(ask, pair):
    for ms in (20_000, 800):
        asked = {"sla": sla_of(ms), "peak_rps": 11}
        never_easier([ask(*pair, workload=name, **asked) for name in ("short", "api", "rag")])


def numbers(text):
    return [float(x.replace(",", "")) for x in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


@pytest.mark.parametrize("pair", [*PAIRS, ("cpu-smollm2-135m", "cpu-smollm2-360m")], ids=" ".join)
def test_the_servers_follow_by_hand_from_the_figures_shown(cli, pair):
    chance = random.Random(pair[0])
    for _ in range(3):
        share, spares = chance.choice((0.5, 0.8, 1)), chance.choice((0, 2))
        asked = ("--requests-per-day", chance.randrange(10**4, 10**8), "--spares", spares)
        text = cli("compare", *pair, *asked, "--utilisation", share).out
        prose = " ".join(text.split())
        (peak,) = numbers(re.search(r"times the average, or (\S+) req/s", prose)[1])
        rows = {row[0]: row[1:] for line in text.splitlines() if (row := re.split(r"  +", line))}
        if "Servers are simulated" in prose:  # then only the multiplied count follows by hand
            full = cli("compare", *pair, *asked, "--utilisation", share, "--json").json
            for each in full["candidates"]:
                load = full["peak_rps"] / (each["capacity_rps"]["low"] * share)
                assert each["servers_multiplied"] == math.ceil(round(load, 9)) + spares
            continue
        cells = zip(rows["Capacity per server"], rows.get("Servers", ()), strict=False)
        for capacity, servers in cells:
            if numbers(servers):
                counts_low_end = "counts at the low end" in prose
                rps = numbers(capacity)[1 if counts_low_end else 0]
                assert numbers(servers)[0] == math.ceil(round(peak / (rps * share), 9)) + spares
                assert f"({share:.0%} of capacity)" in prose or share == 1


@pytest.mark.parametrize("pair", PAIRS, ids=" ".join)
def test_compare_shortlist_deploy_and_the_workbook_agree(cli, no_hub, tmp_path, pair):
    chance = random.Random(pair[1])
    sla, peak = sla_of(chance.choice(LIMITS_MS[:4])), chance.choice(PEAKS)
    asked, path = ("--sla", sla, "--peak-rps", peak, "--json"), tmp_path / "budget.xlsx"
    compared = cli("compare", *pair, *asked, "--export", path).json["candidates"]
    book = openpyxl.load_workbook(path, data_only=True)
    workbook = {row[0]: row[1:] for row in book["Budget"].values}
    assumptions = Assumptions(sla=parse_sla(sla), peak_rps=peak)
    rows = shortlist(Library(), "RTX 3090", catalogue.workloads()["api"], assumptions)
    bills = {(x.model.key, x.precision): x.assessment.bill for x in rows if x.assessment}
    for column, (name, found) in enumerate(zip(pair, compared, strict=True)):
        bill = bills.get((name, found["precision"]), Bill())
        assert (bill.servers, bill.monthly) == (found["servers"], found["monthly_cost"])
        deployed = cli("deploy", name, "--format", "kubernetes", *asked)
        if found["servers"] is None:
            assert (deployed.status, workbook["Servers"][column]) == (2, "unknown")
            continue
        assert deployed.json["servers"] == workbook["Servers"][column] == found["servers"]
        assert workbook["Monthly cost"][column] == pytest.approx(found["monthly_cost"])
