"""Each option is declared once, and means the same however it is given."""

import inspect
import re
import runpy
import shlex
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import fields

import sizeup
from bench.compare.request import CompareRequest, RankRequest
from bench.core.assumptions import Assumptions
from bench.core.option_groups import AssumptionOptions
from bench.core.options import as_text, with_aliases
from bench.core.paths import ROOT
from bench.core.setups import SETTINGS, EngineOptions, EngineSettings
from bench.measure import engine_args
from bench.service import jobs

THREE = ("api-1-mistral-7b", "api-1-gemma-2-9b", "api-2-deepseek-7b")
PAIR = THREE[:2]
METHODS = ("compare", "rank", "measure", "evaluate", "tune", "predict", "fit", "deploy", "price")


def assumptions_of(request_type):
    options = with_aliases(request_type.declared())
    return {name: option for name, option in options.items() if option.is_assumption}


def test_an_assumed_currency_is_that_of_every_price(cli):
    words = ("compare", *THREE, "--peak-rps", 50, "--price", 100, "--json")
    assumed = cli(*words, "--assume", "currency=USD").json
    assert assumed == cli(*words, "--currency", "USD").json
    assert [candidate["monthly_cost"] for candidate in assumed["candidates"]] == [300, 400, 300]


VALUES = {
    "own_cards": ["two 3090s", "no such card"],
    "growth_pct": ["9", "500"],
    "min_accuracy": ["90%", "0.9"],
    "tolerated_loss": ["2 points", "0.02"],
    "sla": ["ttft:p99<=250ms", "none", "fast"],
    "peak_rps": ["80", "0"],
    "requests_per_day": ["5000000"],
    "users": ["200", "0"],
    "peak_factor": ["5"],
    "currency": ["usd", "€", "yen"],
    "utilisation": ["0.3", "80"],
    "spares": ["2"],
    "priority": ["latency"],
}


@pytest.mark.parametrize("name", assumptions_of(CompareRequest))
def test_an_assumption_means_the_same_as_its_own_option(cli, tmp_path, name):
    option = assumptions_of(CompareRequest)[name]
    assert option.in_command == (option.name in VALUES)
    (tmp_path / "day.csv").write_text("hour,requests\n0,3600\n1,720000\n")
    words = ["compare", *THREE, "--price", 100, "--json"]
    if option.alias:
        words += ["--task", "classification"]
    for value in VALUES.get(option.name, ()):
        for traffic in ([], ["--profile", tmp_path / "day.csv"]):
            own = cli(*words, *traffic, option.flag, value)
            assumed = cli(*words, *traffic, "--assume", f"{name}={value}")
            assert assumed[:2] == own[:2]
            assert assumed.err.replace(f"--assume {name}", option.flag) == own.err


@pytest.mark.parametrize("name", ["price_a", "price_b", "quality_b", "capacity_a", "currency_a"])
def test_an_assumption_by_place_is_unknown(cli, name):
    refusal = cli("compare", *PAIR, "--assume", f"{name}=5")
    assert (refusal.status, f"no assumption '{name}'" in refusal.err) == (2, True)
    assert "growth_pct" in refusal.err


def test_a_repeated_assumption_is_pointed_out(cli):
    said = cli("compare", *PAIR, "--assume=peak_rps=1", "--assume=peak-rps=2", "--json")
    assert (said.json["peak_rps"], "--assume peak_rps takes one value" in said.err) == (2, True)


def test_the_second_price_needs_no_first_and_one_run_can_have_two_prices():
    def prices(*names, **options):
        return [each.server_price for each in sizeup.open().compare(*names, **options).candidates]

    assert prices(*THREE, price=100, price_b=30) == [100, 30, 100]
    assert prices(*PAIR, price_b=30) == [None, 30]  # a list rent is no match for a quote
    assert prices(PAIR[0], PAIR[0], price=np.array([10, 20])) == [10, 20]


def test_a_price_by_place_is_pointed_to_the_list_of_prices():
    with pytest.raises(sizeup.InputError, match=r"Did you mean price\?"):
        sizeup.open().compare(*PAIR, price_a=3)


@pytest.mark.parametrize("value", [True, "70"])
def test_a_score_must_be_a_number(value):
    with pytest.raises(sizeup.InputError, match="Give a number"):
        sizeup.open().score("phi-4", value)
    assert sizeup.open().score("phi-4", np.float32(70)) == {"phi-4, int4": 70}


def test_none_leaves_unset_an_assumption_that_a_ranking_refuses():
    store = sizeup.open()
    assert store.rank(priority=None).to_dict() == store.rank().to_dict()


RANKED = {
    "sla": "ttft:p99<=250ms",
    "peak_rps": "80",
    "requests_per_day": "5000000",
    "peak_factor": "5",
    "traffic_by": "day",
    "growth_pct": "20",
    "utilisation": "0.3",
    "spares": "2",
    "currency": "USD",
    "usd_per_gbp": "2",
    "eur_per_gbp": "2",
    "pay": "hourly",
    "write_off_months": "12",
    "electricity_price": "1",
    "electricity_currency": "USD",
    "host_watts": "500",
    "idle_power_pct": "60",
    "host_price": "900",
    "staff_cost": "400",
    "overhead_pct": "90",
    "autoscale": "true",
    "burst_factor": "20",
    "permissive_only": "true",
}


@pytest.mark.parametrize("name", assumptions_of(CompareRequest))
def test_a_ranking_uses_an_assumption_or_refuses_it(cli, name, tmp_path):
    store = sizeup.open()
    if name not in assumptions_of(RankRequest):
        refusal = cli("rank", "--assume", f"{name}=latency")
        assert (refusal.status, refusal.err[:16]) == (2, "Error: A ranking")
        with pytest.raises(sizeup.InputError, match="A ranking"):
            store.rank(**{name: "latency"})
        return
    if name == "users":  # no built-in run has sessions; test_users_at_once.py ranks some that do
        with pytest.raises(sizeup.InputError, match="has no sessions"):
            store.rank(users=200)
        return
    store.price("RTX 3090", purchase=700, hourly=0.2, currency="USD")
    usual = {"pay": "own", "currency": "EUR", "sla": "none"}
    if name == "autoscale":
        usual["pay"] = "hourly"
    if name == "burst_factor":
        usual["profile"] = tmp_path / "hours.csv"
        usual["profile"].write_text("hour,requests\n0,90000\n")
    elif name != "requests_per_day":
        usual["peak_rps"] = 50
    changed = store.rank(**usual | {name: RANKED[name]})
    assert changed.to_dict() != store.rank(**usual).to_dict()


@pytest.mark.parametrize(("value", "word"), [(False, "off"), (True, "on"), (np.False_, "off")])
def test_true_and_false_switch_thinking_in_a_comparison(cli, value, word):
    models = ("qwen3-8b", "qwen3-14b")
    compared = (
        sizeup.open().compare(*models, thinking=value, thinking_tokens=50 * bool(value)).to_dict()
    )
    assert [candidate["thinking"] for candidate in compared["candidates"]] == [word, word]
    said = cli(
        "compare", *models, "--thinking", word, "--thinking-tokens", 50 * bool(value), "--json"
    ).json
    assert compared["measure_commands"] == said["measure_commands"]


class OrderedError(Exception):
    """Carries the order that a job would have had."""


@pytest.mark.parametrize(
    ("method", "more"), [("measure", {}), ("tune", {}), ("evaluate", {"task": "classification"})]
)
def test_false_is_off_for_a_job(monkeypatch, method, more):
    def take(library, order, upload):
        raise OrderedError(order)

    monkeypatch.setattr(jobs, "start", take)
    with pytest.raises(OrderedError) as taken:
        getattr(sizeup.open(), method)("qwen3-8b", thinking=False, prefix_caching=[False], **more)
    (side,) = taken.value.args[0].candidates
    assert (side.settings.thinking, side.settings.prefix_caching) == ("off", "off")


def test_false_is_off_for_a_prediction_and_a_deployment(no_hub):
    store = sizeup.open()
    run = store.predict("qwen3-8b", gpu=3090, thinking=False, rate=1, requests=20)
    assert run.stored.setup.settings.thinking == "off"
    assert "--no-enable-prefix-caching" in store.deploy("qwen3-8b", prefix_caching=False).text


@pytest.mark.parametrize("value", [False, None, 0])
@pytest.mark.parametrize("method", METHODS)
def test_an_unknown_keyword_is_refused_whatever_its_value(method, value):
    needed = {"fit": ("m", "3090"), "rank": ()}.get(method, ("m",))
    more = {"task": "classification"} if method == "evaluate" else {}
    with pytest.raises(sizeup.InputError, match="There is no option nonsense"):
        getattr(sizeup.open(), method)(*needed, nonsense=value, **more)


@pytest.mark.parametrize("name", ["sla", "peak_rps", "spares", "price", "gpu", "max_num_seqs"])
def test_false_is_no_value_for_what_is_not_a_switch(name):
    with pytest.raises(sizeup.InputError, match=f"False is not a value for {name}"):
        sizeup.open().compare(*PAIR, **{name: False})


@pytest.mark.parametrize("name", METHODS)
def test_a_method_shows_each_keyword_with_its_type_and_description(name):
    method = getattr(sizeup.open(), name)
    for parameter in inspect.signature(method).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert re.search(rf"^    {parameter.name}: \S", inspect.getdoc(method), re.M)


def test_the_keywords_that_type_checkers_read_are_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "write-keywords"))
    assert script["TARGET"].read_text("utf-8") == script["source"](), "Run scripts/write-keywords."


def test_no_engine_setting_can_also_be_given_as_an_engine_argument():
    assert not engine_args.OWN_OPTIONS.keys() & (engine_args.SWITCHES | engine_args.WITH_A_VALUE)


def test_each_engine_setting_is_an_option_and_a_field():
    declared = [(name, option.kind) for name, option in EngineOptions.declared().items()]
    assert declared == [(setting.name, setting.kind) for setting in SETTINGS]
    assert set(EngineOptions.declared()) <= set(EngineSettings.__struct_fields__)


def test_each_assumption_that_a_user_can_type_is_an_option_with_the_same_default():
    from_elsewhere = {"hourly_requests", "profile_detail", "api_basis", "user_pace_rps"}
    options = assumptions_of(AssumptionOptions)
    for field in fields(Assumptions):
        if field.name not in from_elsewhere and not field.name.startswith("capacity"):
            option = options[field.name]
            usual = option.default if option.usual is None else option.usual
            assert usual == field.default or field.name in (
                "traffic_by",
                "sla",
            )  # they depend on the rest


def test_the_docs_list_every_assumption_with_its_default():
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    table = page.partition("### Assumptions")[2].partition("\n## ")[0]
    listed = {}
    rows = re.findall(r"^\| (`.+?) \| .+ \| (.+) \| (\w+) \|$", table, re.M)
    for names, default, for_rank in rows:
        listed |= dict.fromkeys(re.findall(r"\w+", names), (default.strip("`"), for_rank == "Yes"))
    expected = {}
    for name, option in assumptions_of(CompareRequest).items():
        unset = "false" if option.kind is bool else "Unset"
        default = unset if option.usual is None else as_text(option.usual)
        expected[name] = (default, name in assumptions_of(RankRequest))
    assert listed == expected


def test_a_request_turned_into_words_gives_the_same_request(cli, monkeypatch):
    def take(library, request):
        raise OrderedError(request)

    def request_of(words):
        with pytest.raises(OrderedError) as taken:
            cli("compare", *words)
        return taken.value.args[0]

    monkeypatch.setattr("bench.service.comparisons.compare", take)
    words = "a 'b c' --gpu 3090 --price 1 --price 2.5 --spares 0 --language-model-only --title ''"
    request = request_of(shlex.split(words))
    assert (request.assumptions.price, request.assumptions.spares) == ((1, 2.5), 0)
    assert request_of(request.as_arguments()) == request


def modules_after(*arguments):
    code = (
        "import sys; from bench.cli import main\n"
        "try: main()\n"
        "finally: print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_help_imports_nothing_slow():
    assert not modules_after("measure", "--help") & {"numpy", "sqlite_utils", "bench.service"}


def test_a_comparison_imports_nothing_slow_that_it_does_not_use():
    assert not modules_after("compare", *PAIR) & {"pandas", "bench.jobs.runner", "plotly"}
