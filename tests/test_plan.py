"""`plan`, through the command, Python and the page."""

import csv
import io
import json
import shlex

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import sizeup
from bench.compare import cost, payback
from bench.core import catalogue
from bench.core.assumptions import Assumptions
from bench.core.fleet import Fleet
from bench.core.money import Money
from bench.core.paths import ROOT
from bench.core.prices import PriceBook
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.service.library import Library
from bench.service.plans import PlanSearch, find_plan
from bench.stats.capacity_result import Capacity
from bench.store.runs import add_run
from benchmarks.plan_speed import cheapest_by_trying_all
from tests.helpers import on_workload, one_line, priced, searched, server_of
from tests.page_tester import PageTester
from tests.test_compare_on_a_task import evaluate  # noqa: F401

RAG = ("--workload", "rag", "--requests-per-day", 400_000)
FEW = ("--model", "qwen2.5-7b", "--model", "qwen3-14b", "--gpu", "3090", "--gpu", "4090")
ONE = ("--model", "qwen2.5-7b", "--gpu", "4090")


def planned(cli, *arguments):
    result = cli("plan", *arguments, "--json")
    assert result.status == 0, result.err
    return result.json


def test_one_command_answers_for_the_whole_catalogue(cli):
    asked = (*RAG, "--api-spend", "$4,000")
    said, text = planned(cli, *asked), cli("plan", *asked).out
    first, costs = said["options"][0], [each["monthly_cost"] for each in said["options"]]
    assert (said["recommendation"], said["currency"]) == ("self-host", "USD")
    assert said["hosted_api_monthly_cost"] == pytest.approx(4000)
    assert costs == sorted(costs)
    listed = [each["model"] for each in (*said["options"], *said["left_out"])]
    assert sorted(listed) == sorted(model.name for model in catalogue.models().values())
    assert (first["hardware"], first["pay"], first["servers"]) == ("RTX 4090", "monthly", 5)
    assert first["monthly_cost"] == pytest.approx(5 * 0.34 * 730)
    # At the break-even one server and the spare will do.
    assert first["break_even_requests_per_day"] == pytest.approx(400_000 * 2 * 0.34 * 730 / 4000)
    assert (first["upfront_cost"], first["payback_months"]) == (0, 0)
    assert said["notes"][0]["code"] == "quality_not_compared"
    for words in ("if its answers are good enough", "400,000 requests a day", "sizeup evaluate"):
        assert words in one_line(text)
    assert "Staff time is counted as zero" in one_line(text)
    assert "£" not in text
    assert max(map(len, text.splitlines())) <= 100


def test_the_manual_shows_the_answer_that_plan_gives(cli):
    answer = cli("plan", *RAG, "--api-spend", "$4,000").out.partition("\nMistral 7B FP8")[0]
    assert answer in (ROOT / "docs" / "planning.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("spend", "more", "recommendation", "words"),
    [
        (300, (), "api", "Stay with the API"),
        (1300, (), "unclear", "10-minute benchmark of Qwen2.5 7B would settle it"),
        (4000, ("--staff-cost", 3500), "api", "Stay with the API"),
        (520, ("--requests-per-day", 1000), "unclear", "the cost of staff time would settle it"),
        (520, ("--requests-per-day", 1000, "--staff-cost", 0), "self-host", "Self-host"),
        # 480 × (1.09¹² − 1) ÷ 0.09, against 12 months of two servers.
        (
            480,
            ("--requests-per-day", 1000, "--growth-pct", 9),
            "self-host",
            "$5,957 against $9,668",
        ),
        (4000, ("--sla", "ttft:p99<=1ms"), "unclear", "holds the model and meets the SLA"),
    ],
)
def test_a_side_is_named_only_if_the_evidence_settles_it(cli, spend, more, recommendation, words):
    asked = (*RAG, *ONE, "--api-spend", f"${spend}", *more)
    said = planned(cli, *asked)
    assert said["recommendation"] == recommendation
    assert words in said["verdict"]
    assert words in one_line(cli("plan", *asked, "--full").out)


def test_with_no_api_the_options_are_given_and_no_side_is_named(cli):
    said = planned(cli, *RAG, *FEW)
    assert (said["recommendation"], said["hosted_api_monthly_cost"]) == ("unclear", None)
    assert [each["break_even_requests_per_day"] for each in said["options"]] == [None, None]


def test_a_named_api_has_its_list_price_or_the_users_own(cli):
    asked = (*RAG, *ONE, "--api", "openai/gpt-4o-mini", "--currency", "USD")
    in_compare = cli(
        "compare", "qwen2.5-7b", "api:openai/gpt-4o-mini", *RAG, "--currency", "USD", "--json"
    )
    listed = planned(cli, *asked)["hosted_api_monthly_cost"]
    assert listed == pytest.approx(in_compare.json["b"]["monthly_cost"])
    a_month = 400_000 * 730 / 24 * (2400 * 1 + 200 * 2) / 1e6
    a_month = pytest.approx(a_month, rel=1e-3)  # the simulated prompts are 2,399 tokens on average
    typed = ("--assume", "api_input_price=1", "--assume", "api_output_price=2", "--currency", "USD")
    assert planned(cli, *RAG, *ONE, *typed)["hosted_api_monthly_cost"] == a_month
    cli("price", "api:openai/gpt-4o-mini", "--input", 1, "--output", 2)
    assert planned(cli, *asked)["hosted_api_monthly_cost"] == a_month


def test_buying_gives_the_purchase_the_payback_and_each_part_of_the_month(cli):
    costs = ("--purchase", 2000, "--host-price", 500, "--staff-cost", 300, "--pay", "own")
    (option,) = planned(cli, *RAG, *ONE, "--api-spend", 4000, *costs)["options"]
    items = option["monthly_items"]
    assert option["upfront_cost"] == 5 * 2500
    assert [items[part] * 36 for part in ("servers", "spares", "hosts")] == pytest.approx(
        [8000, 2000, 2500]
    )
    assert 5 * 0.145 * 730 * 0.25 < items["electricity"] < 5 * 0.55 * 730 * 0.25
    assert option["monthly_cost"] == pytest.approx(sum(items.values()))
    assert option["monthly_cash"] == pytest.approx(items["electricity"] + items["overhead"] + 300)
    assert option["payback_months"] == -(-12_500 // (4000 - option["monthly_cash"]))


NO_WATTS = "Mine (24 GB, 900 GB/s, 80 TFLOPS)"
OWN = ("--model", "qwen2.5-7b", "--own-cards", "2x 3090")


def test_a_lead_of_pennies_is_not_taken_for_a_reason_to_choose_a_model(cli):
    asked = ("--requests-per-day", 20_000, "--api-spend", 350, "--own-cards", "2x RTX 3090")
    said = planned(cli, *asked, "--model", "qwen2.5-7b", "--model", "mistral-7b")
    assert "Another model costs about the same" in said["verdict"]


def test_cards_that_are_owned_need_no_cash_and_are_never_written_off(cli):
    asked = (*OWN, "--api-spend", 900, "--requests-per-day", 200_000)
    said = planned(cli, *asked)
    (option,) = said["options"]
    assert (option["pay"], option["servers"], option["upfront_cost"]) == ("own", 2, 0)
    assert "Self-host Qwen2.5 7B on 2 RTX 3090 servers that you own" in said["verdict"]
    (priced,) = planned(cli, *asked, "--purchase", 900, "--host-price", 500)["options"]
    assert priced["monthly_cost"] == option["monthly_cost"] == option["monthly_cash"]


def test_only_the_cards_that_must_be_bought_are_paid_for(cli):
    said = planned(cli, *RAG, *OWN, "--api-spend", 9000, "--purchase", 720, "--pay", "own")
    (option,) = said["options"]
    bought = option["servers"] - 2
    assert option["upfront_cost"] == bought * 720
    assert option["monthly_cost"] - option["monthly_cash"] == pytest.approx(bought * 20)
    assert f"({bought} of them to buy)" in said["verdict"]


@pytest.mark.parametrize(
    ("more", "recommendation", "code"),
    [
        ((400_000, "--api-spend", 9000), "self-host", "own_cards_too_few"),
        ((60_000, "--api-spend", 9000), "self-host", "own_cards_lack_a_spare"),
        ((60_000, "--api-spend", 200), "unclear", "own_cards_lack_a_spare"),
        ((20_000, "--api-spend", 900, "--growth-pct", 20), "unclear", "own_cards_outgrown"),
        ((20_000, "--api-spend", 900, "--assume", "electricity_price=2"), "self-host", None),
    ],
)
def test_own_cards_that_are_not_used_change_no_rent_and_the_reason_is_given(
    cli, more, recommendation, code
):
    asked = ("--workload", "rag", "--requests-per-day", *more)
    said, without = planned(cli, *asked, *OWN), planned(cli, *asked, *OWN[:2])
    assert said["recommendation"] == recommendation
    assert said["options"][0]["first_year_cash"] == without["options"][0]["first_year_cash"]
    codes = [note["code"] for note in said["notes"] if note["code"].startswith("own_cards")]
    assert codes == ([code] if code else [])


def test_a_quote_that_loses_to_renting_is_answered(cli):
    quote = ("--gpu", "H100", "--purchase", 30_000)
    said = planned(cli, *RAG, *ONE[:2], "--api-spend", 4000, *quote)
    assert (said["options"][0]["hardware"], said["options"][0]["pay"]) == ("RTX 4090", "monthly")
    assert any("Buying would cost more" in x and "0,000 to buy" in x for x in said["warnings"])


def test_growth_names_the_servers_that_it_makes_you_buy(cli):
    buying = ("--purchase", 2500, "--pay", "own", "--growth-pct", 5)
    said = planned(cli, *RAG, *ONE, "--api-spend", 4000, *buying)
    assert "Growth needs 2 more servers, for £5,000." in said["verdict"]


def test_it_is_said_if_only_the_spare_loses_to_the_api(cli):
    said = planned(cli, *ONE, "--requests-per-day", 1000, "--api-spend", "$300")
    assert said["recommendation"] == "api"
    assert "With no spare server it could cost $248 a month" in said["verdict"]


def test_a_range_that_growth_opens_is_not_called_certain(cli, tmp_path):
    traffic = ("--workload", "rag", "--requests-per-day", 30_000, "--growth-pct", 20)
    cli("plan", *traffic, *ONE, "--api-spend", 4000, "--export", tmp_path / "plan.md")
    assert "with growth, the first year could be" in (tmp_path / "plan.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("more", "missing"),
    [
        ((*OWN, "--pay", "own"), "Give the price of one more card"),
        ((*OWN[:2], "--own-cards", NO_WATTS, "--pay", "own"), "power"),
        ((*OWN[:2], "--gpu", "8x H100"), "heads"),
        (("--model", "gpt-oss-20b"), "Give its thinking tokens"),
    ],
)
def test_a_missing_input_is_asked_for_and_is_no_reason_to_stay(cli, more, missing):
    said = planned(cli, *RAG, "--api-spend", 4000, *more)
    assert (said["recommendation"], said["options"]) == ("unclear", [])
    assert missing in said["verdict"]


def test_a_benchmark_that_settles_it_comes_before_a_cheaper_estimate_that_does_not(cli, db):
    setup = Setup(gpu="RTX 4090", settings=EngineSettings(precision="fp8"))
    run = on_workload(searched(model="Qwen2.5 7B"), catalogue.workloads()["api"])
    add_run(db, replace(run, setup=setup))
    traffic = ("--peak-rps", 100, "--api-spend", 1070, "--sla", "ttft:p99<=300ms")
    said = planned(cli, *traffic, *ONE, "--price", 190, "--gpu", "5090", "--price", 180)
    (option,) = said["options"]
    assert (said["recommendation"], option["source"]) == ("self-host", "measured")
    assert "cheaper_but_less_sure" in [note["code"] for note in said["notes"]]


def test_a_traces_option_is_the_cheapest_that_compare_can_find(cli, tmp_path):
    rows = "".join(f"{n / 4.5:.3f},{2000 + n * 37 % 800},{150 + n % 100}\n" for n in range(900))
    (trace := tmp_path / "trace.csv").write_text(f"timestamp,input tokens,output tokens\n{rows}")
    (option,) = planned(cli, "--workload", trace, *FEW[:2], *FEW[4:])["options"]
    costs = [
        each["monthly_cost"]
        for gpu in ("3090", "4090")
        for each in cli(
            *("compare", "qwen2.5-7b", "qwen2.5-7b", "--precision", "int4", "--precision", "fp8"),
            *("--gpu", gpu, "--workload", trace, "--spares", 1, "--json"),
        ).json["candidates"]
    ]
    assert option["monthly_cost"] == pytest.approx(min(costs))


def test_help_gives_a_plans_own_defaults(cli):
    said = one_line(cli("plan", "--help").out)
    assert "in case one fails. [default: 1]" in said
    assert "[default: whichever costs least]" in said


def test_a_saved_price_and_a_benchmark_come_before_the_list_and_the_estimate(cli, db):
    setup = Setup(gpu="RTX A5000", settings=EngineSettings(precision="int4"))
    run = on_workload(searched(model="our-own-model"), catalogue.workloads()["api"])
    add_run(db, replace(run, setup=setup))
    cli("price", "RTX A5000", "--monthly", 10)
    said = planned(
        cli, "--peak-rps", 100, "--api-spend", 900, "--sla", "ttft:p99<=300ms", "--gpu", "A5000"
    )
    first = said["options"][0]
    assert (first["model"], first["source"], first["server_price"]) == (
        "our-own-model",
        "measured",
        10,
    )


@pytest.mark.parametrize(
    "more",
    [
        ("--api-spend", "$4000", "--staff-cost", 200, "--growth-pct", 4),
        (
            "--api",
            "openai/gpt-4o",
            "--price",
            90,
            "--price",
            400,
            "--assume",
            "permissive_only=true",
        ),
        ("--api-spend", 4000, "--purchase", 700, "--purchase", 1800),
        ("--assume", "autoscale=true", "--spares", 0),
    ],
    ids=["rent", "api", "own", "scaling"],
)
def test_every_option_has_the_same_figures_in_compare(cli, more):
    figures = ("model", "hardware", "precision", "servers", "monthly_cost", "upfront_cost")
    for option in planned(cli, *RAG, *FEW, *more)["options"]:
        compared = cli(*shlex.split(option["compare_command"])[1:], "--json").json["candidates"][0]
        assert {x: compared[x] for x in figures} == {x: option[x] for x in figures}
        assert option["measure_command"].startswith("sizeup measure ")


def test_with_a_task_only_models_that_are_good_enough_are_kept(cli, evaluate):  # noqa: F811
    asked = (*RAG, "--api-spend", 9000, "--task", "tickets.csv", "--gpu", "4090")
    unscored = planned(cli, *asked, *FEW[:4])
    assert unscored["recommendation"] == "unclear"
    assert len(unscored["evaluate_commands"]) == 2
    evaluate("small", "Qwen2.5 7B", wrong=60)
    evaluate(
        "large",
        "Qwen3 14B",
        wrong=4,
        setup=Setup(settings=EngineSettings(precision="int4", thinking="off")),
    )
    said = planned(cli, *asked, "--min-accuracy", 90)
    assert [(x["model"], x["precision"]) for x in said["options"]] == [("Qwen3 14B", "int4")]
    assert said["recommendation"] == "self-host"
    assert "good enough" not in said["verdict"]
    reasons = {each["model"]: each["reason"] for each in said["left_out"]}
    assert "under your minimum of 90%" in reasons["Qwen2.5 7B"]
    assert reasons["Mistral 7B"] == "A model counts only once it has been scored on the task."
    with_no_bar = planned(cli, *asked)
    assert [each["model"] for each in with_no_bar["options"]] == ["Qwen3 14B"]
    assert with_no_bar["notes"][0]["code"] == "api_not_scored"
    assert planned(cli, *asked, "--min-accuracy", 99.9)["recommendation"] == "api"
    assert planned(cli, *asked, "--min-accuracy", 97)["recommendation"] == "unclear"


def test_a_task_is_the_workload_once_its_answers_length_is_known(cli, evaluate):  # noqa: F811
    asked = ("--task", "tickets.csv", "--min-accuracy", 90, *RAG[2:], "--api-spend", 4000)
    unscored = planned(cli, *asked)
    assert unscored["recommendation"] == "unclear"
    assert "Score any model on it first" in unscored["verdict"]
    evaluate("small", "Qwen2.5 7B", wrong=2)
    assert planned(cli, *asked)["recommendation"] == "self-host"
    assert "tokens in, 2 out)" in cli("plan", *asked).out


@pytest.mark.parametrize(
    ("minimum", "recommendation"), [(85, "self-host"), (90, "unclear"), (99, "unclear")]
)
def test_an_api_that_is_known_to_fail_is_never_recommended(cli, evaluate, minimum, recommendation):  # noqa: F811
    evaluate("own", "Qwen2.5 7B", wrong=14)
    hosted = Setup(endpoint="https://api.openai.com/v1", served_name="gpt-4o-mini")
    evaluate("api", "gpt-4o-mini", wrong=90, setup=hosted)
    asked = ("--task", "tickets.csv", "--workload", "rag", "--requests-per-day", 4000)
    said = planned(cli, *asked, "--api", "openai/gpt-4o-mini", "--min-accuracy", minimum)
    assert said["recommendation"] == recommendation
    assert f"55.0% (47.8% to 62.0%) right, under your minimum of {minimum}%" in said["verdict"]


def test_a_measured_api_is_held_to_the_sla_and_the_peak(cli, db):
    run = on_workload(searched(model="gpt-4o-mini"), catalogue.workloads()["api"])
    hosted = Setup(endpoint="https://api.openai.com/v1", served_name="gpt-4o-mini")
    add_run(db, replace(run, setup=hosted))
    asked = ("--api", "openai/gpt-4o-mini", *OWN[:2])
    slow = planned(cli, *asked, "--peak-rps", 1, "--sla", "ttft:p99<=45ms")
    assert slow["recommendation"] == "self-host"
    assert "misses p99 TTFT ≤ 45 ms" in slow["verdict"]
    busy = planned(cli, *asked, "--peak-rps", 100, "--gpu", "4090", "--price", 9000)
    assert busy["notes"][0]["code"] == "api_peak_not_tested"


def test_sessions_are_planned_in_users(cli):
    said = planned(cli, "--workload", "agent", "--users", 30, *ONE, "--api-spend", 5000)
    (option,) = said["options"]
    compared = cli(*shlex.split(option["compare_command"])[1:], "--json").json["candidates"][0]
    assert (said["users"], option["servers"]) == (30, compared["servers"])
    assert "users at once" in said["verdict"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--api-spend", 400), "needs your traffic"),
        ((*RAG, "--api", "openai/gpt-4o", "--api-spend", 400), "--api-spend cannot be used with"),
        ((*RAG, "--api-spend", 0), "The monthly spend on the API must be"),
        ((*RAG, "--api-spend", "4.000"), "could be 4000"),
        ((*RAG, "--api-spend", "$400", "--staff-cost", "£9"), "one currency"),
        ((*RAG, "--model", "gemma 4"), "Did you mean Gemma 4"),
        ((*RAG, "--gpu", "T4"), "T4 has no list price"),
        ((*RAG, "--purchase", 700), "Name each card with --gpu"),
        ((*RAG, "--gpu", NO_WATTS, "--purchase", 900), "needs the card's power"),
        ((*RAG, "--pay", "own"), "Buying needs a purchase price"),
        ((*RAG, "--min-accuracy", 90), "without --task"),
        ((*RAG, "--assume", "priority=latency"), "A plan cannot use priority"),
        (("--users", 20), "has no sessions"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    result = cli("plan", *arguments)
    assert (result.status, result.out) == (2, "")
    assert cause in one_line(result.err)


@pytest.mark.parametrize("sla", ["ttft:p95<=3s", "ttft:p95<=1ms"], ids=["options", "none"])
def test_python_a_link_and_every_export_give_the_same_plan(cli, tmp_path, sla):
    store = sizeup.open()
    plan = store.plan(
        workload="rag",
        requests_per_day=400_000,
        api_spend=4000,
        model=["qwen2.5-7b", "qwen3-14b"],
        gpu=[3090, 4090],
        sla=sla,
    )
    assert plan.to_dict() == planned(cli, *RAG, *FEW, "--api-spend", 4000, "--sla", sla)
    costs = [option.monthly_cost for option in plan.options]
    link = store.link(plan.share())
    assert [each.monthly_cost for each in link.candidates] == costs
    assert (link.winner is None) == (plan.recommendation != "self-host") == (not costs)
    for suffix in ("html", "md", "csv", "json", "xlsx"):
        link.export(tmp_path / f"plan.{suffix}")
    assert json.loads((tmp_path / "plan.json").read_text())["verdict"] == plan.verdict
    rows = csv.DictReader(io.StringIO((tmp_path / "plan.csv").read_text("utf-8-sig")))
    assert [float(row["monthly_cost"]) for row in rows] == costs
    book = openpyxl.load_workbook(tmp_path / "plan.xlsx", data_only=True)
    sheet = {row[0]: row[1 : 1 + len(costs)] for row in book["Budget"].values}
    assert list(sheet.get("Monthly cost", ())) == pytest.approx(costs)
    if costs:
        saving = f"Qwen2.5 7B is cheaper than Hosted API by £{4000 - costs[0]:,.2f} a month."
        assert book["Budget"]["A2"].value == saving
    years = [option.first_year_cash for option in plan.options]
    assert list(sheet.get("First year, in cash", ())) == pytest.approx(years)
    break_evens = [option.break_even_requests_per_day for option in plan.options]
    assert list(sheet.get("Break-even (requests a day)", ())) == pytest.approx(break_evens)


def test_the_page_answers_from_two_boxes_and_opens_an_option_in_compare(cli, monkeypatch):
    narrow = {"plan_models": '["Qwen2.5 7B","Qwen3 14B"]', "plan_gpus": '["RTX 3090","RTX 4090"]'}
    page = PageTester(monkeypatch, "shortlist", workload="rag", **narrow)
    assert "Self-host" not in page.text
    page.set("Requests a day", "400k").set("Your API bill (£ a month)", "$4,000")
    said = planned(cli, *RAG, *FEW, "--api-spend", "$4,000")
    assert said["verdict"] in page.text
    page.set("Benchmark an option, or score its answers", "Qwen3 14B").press("Open in Compare")
    assert page.switched_to == ["Compare"]
    compare = PageTester(monkeypatch, **page.workspace.query())
    option = said["options"][1]
    assert f"Servers {option['servers']} " in compare.text
    assert f"Monthly cost ${option['monthly_cost']:,.0f}" in compare.text


def test_a_readers_copy_of_a_plan_scales_the_spend_with_the_traffic(cli, monkeypatch):
    link = planned(cli, *RAG, *FEW, "--api-spend", 4000, "--share")["url"].partition("link=")[2]
    page = PageTester(monkeypatch, "report", link=link)
    assert "Self-host Qwen2.5 7B" in page.text
    page.set("Requests a day, exact", "4,000")
    assert "Keep paying £40 a month" in page.text
    assert "You have changed the assumptions" in page.text
    page.set("API bill at the original traffic (£ a month)", "8,000")
    assert "Keep paying £80 a month" in page.text


@given(
    capacity=st.floats(0.5, 50),
    peak=st.floats(0.05, 2000),
    per_1000=st.floats(0.002, 2),
    pay=st.sampled_from(["monthly", "hourly", "own"]),
    spares=st.integers(0, 2),
    staff=st.sampled_from([0, 2000]),
    autoscale=st.booleans(),
    loads=st.sampled_from([None, (1, 2.5, 11), (1, 1.6, 6)]),
)
@settings(max_examples=300)
def test_the_cheaper_side_changes_at_the_break_even(
    capacity, peak, per_1000, pay, spares, staff, autoscale, loads
):
    server = server_of(
        "A",
        Capacity(kind="typed", value=capacity),
        prices=priced(monthly=150, hourly=0.3, own=1800),
        card_watts=300,
        request_s=0.5,
        fleet=loads and Fleet(routing="least_connections", servers=(1, 2, 8), loads=loads),
    )
    assumptions = Assumptions(
        peak_rps=peak, pay=pay, spares=spares, autoscale=autoscale, staff_cost=Money(staff, "GBP")
    )

    def is_cheaper(at):
        hosted = per_1000 / 1000 * at / 2 * cost.SECONDS_A_MONTH
        return cost.monthly_cost(server, assumptions, pay, at) < hosted

    break_even = payback.break_even_peak(server, assumptions, per_1000 / 1000)
    if break_even is None:
        assert not any(is_cheaper(at) for at in (peak, 1e6))
        return
    assert (is_cheaper(break_even * 0.99999), is_cheaper(break_even * 1.00001)) == (False, True)
    # No other change of side lies between today's traffic and the break-even.
    between = (peak + (break_even - peak) * step / 50 for step in range(50))
    assert {is_cheaper(at) for at in between} == {peak > break_even}


@given(
    model=st.sampled_from(["Qwen2.5 7B", "Gemma 2 9B", "Qwen3 30B-A3B", "Qwen3.5 27B"]),
    workload=st.sampled_from(["rag", "chatbot", "batch-extraction"]),
    daily=st.sampled_from([3e3, 2e5, 3e6, 1e8]),
    purchase=st.sampled_from([None, 600, 9000]),
    growth=st.sampled_from([0, 30]),
)
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_set_up_beats_the_one_that_the_search_finds(model, workload, daily, purchase, growth):
    load, library = catalogue.workloads()[workload], Library()
    traffic = {"traffic_by": "day", "requests_per_day": daily, "growth_pct": growth}
    search = PlanSearch(
        load,
        Assumptions(sla=parse_sla(load.sla or "none"), **traffic),
        models=(model, "Qwen3 14B"),
        gpus=("RTX 3090", "L40S", "H100 SXM"),
        prices=PriceBook({"L40S": priced(own=purchase)}),
    )
    with library.open():
        lowest = {name: cheapest_by_trying_all(library, search, name) for name in search.models}
    options = find_plan(library, search).options
    assert {each.model: each.yearly / 12 for each in options} == pytest.approx(lowest)
    assert options[0].yearly / 12 == pytest.approx(min(lowest.values()))
