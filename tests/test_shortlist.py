"""The shortlist, `sizeup rank` and a what-if give the figures that a comparison gives."""

from functools import cache

import pytest
from msgspec.structs import replace

from bench.compare.decision import decide
from bench.compare.report import shortlist as report
from bench.compare.report.what_if import before_and_after
from bench.core import catalogue, hardware
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.candidate import CandidateSpec
from bench.core.money import Money
from bench.core.run import Claims, Run
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.memory.subject import subject_named
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery
from bench.predict.report import point_section
from bench.predict.rough import estimate_basis
from bench.predict.single_steps import predict_step
from bench.report.step_details import steps_table
from bench.service import shortlists
from bench.service.library import Library
from bench.service.pricing import question_of
from bench.service.resolver import Selection, resolve
from bench.service.what_if import what_if
from bench.stats.breaking_points import OVERLOAD
from bench.stats.capacity import capacity
from bench.stats.predicted_band import saturation_rps
from bench.store import runs
from tests.helpers import P99_300, reported

API = catalogue.workloads()["api"]
ASKED = Assumptions(sla=P99_300, peak_rps=50)
INT4 = EngineSettings(precision="int4")
FEW = ("mistral-7b", "gemma-2-9b", "phi-4", "gemma-4-31b", "smollm2-135m")


@pytest.fixture(autouse=True)
def few_models(monkeypatch):
    set_ups = [
        (model, precision)
        for model, precision in shortlists.catalogue_set_ups()
        if model.key in FEW and precision == catalogue.usual_precision(model.key)
    ]
    monkeypatch.setattr(shortlists, "catalogue_set_ups", lambda: set_ups)


def shortlist(assumed=ASKED):
    return shortlists.shortlist(Library(), "RTX 3090", API, assumed)


def question(*names, assumed=ASKED):
    library, specs = Library(), tuple(CandidateSpec(model=name) for name in names)
    return question_of(library, resolve(library, Selection(specs), assumed.sla), assumed)


@cache
def own_run(*plans):
    """The user's benchmark of Mistral 7B, which the simulator stands in for."""
    basis = estimate_basis(subject_named("mistral-7b", "int4"), hardware.choose("3090"), INT4, API)
    steps = (predict_step(basis, PredictionQuery(), plan, 1).steps[0] for plan in plans)
    return Run(
        id="mine",
        model="Mistral 7B",
        source="measured",
        workload=API,
        setup=Setup(gpu="RTX 3090", settings=INT4),
        steps=tuple(replace(step, band_ms={}) for step in steps),
    )


def measured():
    return own_run(*(StepPlan(rate=rate, requests=900) for rate in (2, 4, 6, 8)))


def closed_loop():
    return own_run(StepPlan(concurrency=2, requests=100))


STORES = {"fresh": list, "measured": lambda: [measured()], "closed loop": lambda: [closed_loop()]}


@pytest.mark.parametrize("stored", STORES)
@pytest.mark.parametrize("changes", [{}, {"spares": 1, "currency": "USD", "permissive_only": True}])
def test_each_row_has_the_figures_of_a_comparison(db, stored, changes):
    runs.merge_runs(db, STORES[stored]())
    assumed = replace(ASKED, **changes)
    rows = [row for row in shortlist(assumed) if row.assessment]
    assert len(rows) == 4
    for row in rows:
        compared = decide(question(row.model.name, "Mistral 7B", assumed=assumed)).assessments[0]
        for figure in ("passes", "ruled_out", "capacity", "bill"):
            assert getattr(row.assessment, figure) == getattr(compared, figure), row.name
    mistral = next(row.assessment for row in rows if row.model.key == "mistral-7b")
    assert bool(mistral.simulated) == (stored == "closed loop")


def test_rank_simulates_a_closed_loop_as_a_comparison_does(db, cli):
    runs.add_run(db, closed_loop())
    options = ("--sla", P99_300, "--peak-rps", 50, "--json")
    row = cli("rank", *options).json["candidates"][0]
    compared = cli("compare", "mine", "gemma-2-9b", *options).json["candidates"][0]
    assert row["servers"] == compared["servers"] > 1
    assert row["monthly_cost"] == compared["monthly_cost"]


def test_only_a_model_within_the_error_of_the_ratio_is_tied_with_the_first(monkeypatch):
    set_ups = [
        (catalogue.models()[key], "int4") for key in ("mistral-7b", "llama-3-8b", "gemma-2-9b")
    ]
    monkeypatch.setattr(shortlists, "catalogue_set_ups", lambda: set_ups)
    assumed = replace(ASKED, sla=parse_sla(API.sla))
    rows = shortlist(replace(assumed, peak_rps=15))
    assert report.summary(rows, "RTX 3090")[0].endswith("with 1 other row, with the same bill.")
    remarks = [line.remark for line in report.lines(rows, assumed)]
    assert remarks == ["", "Too close to call with the first", ""]


def test_rows_are_numbered_in_the_order_of_their_cost():
    assumed = replace(ASKED, sla=parse_sla(API.sla))
    rows = shortlist(assumed)
    lines = report.lines(rows, assumed)
    assert [line.rank for line in lines] == ["1", "2", "3", "–", "–"]
    costs = [row.assessment.bill.monthly for row in rows[:3]]
    assert costs == sorted(costs)
    assert lines[1].remark == ""
    assert lines[0].cost == ("£1,106 a month", "£860 to £1,351; 9 servers (7 to 11)")
    small, too_big = lines[3:]
    assert (small.name, small.cost[0]) == ("SmolLM2 135M, 16-bit", "£123 a month")
    assert too_big.capacity[0] == "does not fit"
    assert "2 × RTX 3090" in too_big.capacity[1]
    assert len(report.summary(rows, "RTX 3090")[2]) <= 2


def test_the_licence_filter_takes_a_models_rank_away(cli):
    ranks = {row.model.key: row.entry.rank for row in shortlist() if row.entry}
    assert ranks["gemma-2-9b"]
    filtered = shortlist(replace(ASKED, permissive_only=True))
    assert not next(row.entry.rank for row in filtered if row.model.key == "gemma-2-9b")
    board = cli("rank", "--assume", "permissive_only=true", "--json").json["candidates"]
    assert [row["rank"] for row in board] == [1, None, None, None]


def test_claims_are_ranked_below_a_measurement_and_lend_it_no_price(db, cli):
    claim = replace(reported("bold", 999, p99=9), claims=Claims(server_price=Money(9, "GBP")))
    runs.merge_runs(db, [measured(), claim])
    found = cli("rank", "--sla", P99_300, "--peak-rps", 50, "--json").json
    first, second, *_ = found["candidates"]
    assert found["verdict"] == "Mistral 7B, int4 on RTX 3090 ranks first."
    assert (first["rank"], first["is_claim"], first["price_origin"]) == (1, False, "list")
    assert (second["model"], second["rank"], second["is_claim"]) == ("bold", 1, True)


def test_a_fresh_store_is_ranked_by_estimates_where_its_claims_cannot_be(cli):
    found = cli("rank", "--json").json
    rows = [(row["rank"], row["source"]) for row in found["candidates"]]
    assert rows == [(place, "predicted") for place in (1, 2, 3, 4)]
    assert len(found["warnings"]) == 1


@pytest.mark.parametrize(
    "names",
    [("mine", "gemma-2-9b"), ("api-1-mistral-7b", "api-1-gemma-2-9b"), ("gemma-4-31b", "phi-4")],
)
def test_a_what_if_starts_from_the_verdicts_bill(db, names):
    runs.add_run(db, measured())
    asked = question(*names, assumed=replace(ASKED, peak_rps=500))
    verdict, (before, after, _) = decide(asked), what_if(Library(), asked, PredictionQuery(spike=2))
    bills = [(each.bill.servers, each.bill.monthly) for each in verdict.assessments]
    assert [(each.bill.servers, each.bill.monthly) for each in before.assessments] == bills
    rows = {row[0]: row[-1] for row in before_and_after(verdict, before, after).table.rows}
    old, new = (int(text.replace(",", "")) for text in rows["Servers"].split(" → "))
    assert old == bills[1][0]
    assert 2 * old - 1 <= new <= 2 * old


def test_tables_use_the_slas_percentile_and_name_only_the_limit_that_is_missed():
    run, sla = measured(), parse_sla("ttft:p97<=9s,tpot:p90<=1ms")
    table = steps_table(run, sla)
    assert {"TTFT p50 / p97 (ms)", "TPOT p50 / p90 (ms)"} <= set(table.headers)
    assert "?" not in table.rows[0][table.headers.index("TTFT p50 / p97 (ms)")]
    step = min(run.steps, key=lambda step: step.rate)
    section = point_section(replace(run, steps=(step,)), sla=sla)
    assert [row[0] for row in section.table.rows][1:] == [
        *("p50 TTFT (ms)", "p97 TTFT (ms)", "p50 TPOT (ms)", "p90 TPOT (ms)")
    ]
    assert section.footnote == "It is predicted to miss p90 TPOT ≤ 1 ms."


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("gemma 4", "Gemma 4 26B-A4B or Gemma 4 31B"), ("mistrall 7b", "Mistral 7B")],
)
def test_a_name_that_is_no_models_gets_its_matches(cli, typed, meant):
    assert (
        f"No model is called “{typed}”. Did you mean {meant}?" in cli("compare", typed, "phi-4").err
    )


def test_rank_keeps_its_estimates_beside_a_run_of_an_endpoint(db, cli):
    def models():
        return {row["model"] for row in cli("rank", "--json").json["candidates"] if row["rank"]}

    estimated = models()
    endpoint = Setup(endpoint="http://127.0.0.1:9")
    runs.add_run(db, replace(measured(), model="served", setup=endpoint))
    assert estimated
    assert models() - {"served"} == estimated


def test_a_full_queue_is_not_blamed_on_tpot():
    few_at_once = replace(INT4, max_num_seqs=4)
    basis = estimate_basis(
        subject_named("mistral-7b", "int4"), hardware.choose("3090"), few_at_once, API
    )
    curve, sla = predict_curve(basis, PredictionQuery()), parse_sla("tpot:p99<=100ms")
    plans = (StepPlan(rate=x * saturation_rps(curve), requests=900) for x in (0.3, 0.6, 0.8, 1.5))
    steps = tuple(predict_step(basis, PredictionQuery(), plan).steps[0] for plan in plans)
    for run in (curve, replace(measured(), steps=steps)):
        assert capacity(run, sla).binding == OVERLOAD
