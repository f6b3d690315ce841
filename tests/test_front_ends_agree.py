"""A page's address, the command and Python give the same answer to the same question."""

import re

import pytest

import sizeup
from bench.core.option_groups import WorkloadOptions
from bench.service import saved_inputs
from bench.service.library import Library
from bench.service.workloads import build_workload
from bench.ui import tabs
from benchmarks.app import Visitor
from tests.pages import read_page, serving

REPORTED = ("api-1-mistral-7b", "api-1-gemma-2-9b")
MEASURED = ("cpu-smollm2-135m", "cpu-smollm2-360m")
ON_A_3090 = {"gpu": "RTX 3090", "workload": "api"}
QUESTIONS = {
    "two runs": (REPORTED, {"sla": "ttft:p99<=300ms", "peak_rps": 100}),
    "one misses the SLA": (REPORTED, {"sla": "ttft:p99<=250ms", "peak_rps": 40, "spares": 1}),
    "three runs, in dollars": (
        (*REPORTED, "api-3-llama-3-8b"),
        {"sla": "ttft:p99<=300ms", "peak_rps": 100, "currency": "USD", "utilisation": 0.5},
    ),
    "traffic by the day": (REPORTED, {"sla": "ttft:p99<=300ms", "requests_per_day": 4_000_000}),
    "measured runs": (MEASURED, {"sla": "ttft:p90<=2s", "peak_rps": 2}),
    "models with runs only on a CPU": (
        ("smollm2-135m", "smollm2-360m"),
        {"sla": "ttft:p90<=2s", "peak_rps": 2},
    ),
    "only one model has a built-in run, on a workload that cannot be estimated": (
        ("phi-4", "qwen3-14b"),
        {"sla": "ttft:p99<=2s", "peak_rps": 7},
    ),
    "a family of cards": (
        ("qwen3-8b", "qwen3-14b"),
        {"sla": "ttft:p99<=500ms", "peak_rps": 20, "gpu": "H100"},
    ),
    "by throughput": (REPORTED, {"sla": "ttft:p99<=1s", "peak_rps": 9, "priority": "throughput"}),
    "estimates": (
        ("qwen3-8b", "qwen3-14b"),
        {"sla": "ttft:p99<=500ms", "peak_rps": 20, **ON_A_3090},
    ),
    "no SLA": (("mistral-7b", "gemma-2-9b"), {"peak_rps": 15}),
    "no SLA, on a workload": (("qwen3-8b", "qwen3-14b"), {"peak_rps": 3, "workload": "rag"}),
    "no SLA, for measured runs": (MEASURED, {"peak_rps": 2}),
    "no SLA, for claims": (REPORTED, {"peak_rps": 40}),
    "users at once": (("mistral-7b", "qwen3-8b"), {"workload": "agent", "users": 200}),
    "sessions by the rate": (("mistral-7b", "qwen3-8b"), {"workload": "agent", "peak_rps": 4}),
    "one does not fit": (("gemma-4-31b", "mistral-7b"), {"peak_rps": 15}),
    "models with published runs": (
        ("mistral-7b", "gemma-2-9b"),
        {"sla": "ttft:p99<=300ms", "peak_rps": 50, **ON_A_3090},
    ),
}


@pytest.fixture(scope="module")
def priced_store(tmp_path_factory):
    store = sizeup.open(tmp_path_factory.mktemp("priced") / "store.sqlite")
    store.price("RTX 3090", monthly=130)
    store.price("H100", monthly=1400)
    store.price(MEASURED[0], monthly=40)
    store.price(MEASURED[1], monthly=50)
    return store


@pytest.fixture(scope="module")
def app(priced_store):
    with serving(priced_store.path) as started:
        yield started


def test_a_trace_is_its_own_traffic_on_a_page_too(app, priced_store, tmp_path):
    path, library = tmp_path / "trace.csv", Library(priced_store.path)
    times = sorted([*range(0, 600, 2), *(300 + n / 30 for n in range(900))])
    path.write_text(
        "timestamp,input tokens,output tokens\n" + "".join(f"{x},900,60\n" for x in times)
    )
    workload, upload = build_workload(WorkloadOptions(name=str(path)))
    saved_inputs.store_upload(library, upload)
    saved = saved_inputs.save_input(library, "workload", workload)
    page = read_page(app, "", a="mistral-7b", b="qwen3-8b", workload=saved)
    found = priced_store.compare("mistral-7b", "qwen3-8b", workload=path).candidates
    assert [card.figures["Servers"] for card in page.cards] == [str(x.servers) for x in found]
    assert found[0].servers > 1


def test_users_in_an_address_are_not_taken_for_a_rate(app):
    page = read_page(app, "", workload="rag", users=200, traffic_by="users")
    assert "RAG has no sessions" in page.text
    assert page.cards == read_page(app, "", workload="rag").cards


@pytest.mark.parametrize(("names", "options"), QUESTIONS.values(), ids=QUESTIONS)
def test_the_verdict_servers_and_bills_agree(names, options, priced_store, app, cli, monkeypatch):
    monkeypatch.setenv("SIZEUP_STORE", str(priced_store.path))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    printed = cli("compare", *names, *flags, "--json").json
    result = priced_store.compare(*names, **options)
    page = read_page(app, "", **dict(zip("abc", names, strict=False)), **options)

    assert page.headline == result.verdict.headline
    assert printed["verdict"].startswith(result.verdict.headline)
    winners = [place for place, card in enumerate(page.cards) if card.is_recommended]
    assert winners == ([] if result.winner_index is None else [result.winner_index])

    fleets = [(candidate.servers, candidate.monthly_cost) for candidate in result.candidates]
    assert any(servers and bill for servers, bill in fleets)
    assert [(row["servers"], row["monthly_cost"]) for row in printed["candidates"]] == fleets
    symbol = "$" if options.get("currency") == "USD" else "£"
    for card, (servers, bill) in zip(page.cards, fleets, strict=True):
        shown = (card.figures["Servers"], card.figures["Monthly cost"])
        if servers is None:
            assert not any(character.isdigit() for character in "".join(shown))
        else:
            assert [figure.split()[-1] for figure in shown] == [
                f"{servers}",
                f"{symbol}{bill:,.0f}",
            ]


def test_the_app_opens_on_what_the_command_says_of_two_models(priced_store, app):
    result = priced_store.compare("mistral-7b", "gemma-2-9b", peak_rps=15)
    for page in (read_page(app, ""), read_page(app, "", sla="nonsense")):
        assert page.headline == result.verdict.headline == "Choose Mistral 7B."
        assert [card.figures["Servers"] for card in page.cards] == ["3", "4"]


TOO_BIG = {"a": "gemma-4-31b", "b": "mistral-7b"}
CLAIMS = {"a": REPORTED[0], "b": REPORTED[1], "c": "cpu-smollm2-135m", "permissive_only": "true"}
COMPARE_TABS = (tabs.CHARTS, tabs.SET_UP, tabs.WHAT_IF, tabs.TUNE, tabs.DEPLOY, tabs.SHARE)


@pytest.mark.parametrize(
    ("path", "query"),
    [
        *(("", TOO_BIG | {"tab": tab.key, "if_answer": 64}) for tab in COMPARE_TABS),
        *(("budget", TOO_BIG | {"budget_tab": tab.key}) for tab in (tabs.BATCH, tabs.DETAILS)),
        ("", TOO_BIG | {"b": "gemma-4-31b", "tab": tabs.WHAT_IF.key}),
        ("", CLAIMS),
        ("budget", CLAIMS),
        ("leaderboard", {}),
    ],
)
def test_every_tab_opens_with_at_most_two_notes_and_no_flag(app, path, query):
    page = read_page(app, path, **query)
    assert len(page.notes) <= 2
    assert not re.search(r"\s--[a-z]", re.sub(r"<(code|style)>.*?</\1>", "", page.text, flags=re.S))


def test_a_missing_candidate_gets_its_matches_or_a_box_for_its_thinking(app):
    assert "Did you mean Gemma 4 26B-A4B or Gemma 4 31B?" in read_page(app, "", b="gemma 4").text
    with Visitor(app.url, "", "b=gpt-oss-20b") as visitor:
        assert "No verdict yet." in visitor.text
        labels = (box.label for box in visitor.all_of("text_input"))
        visitor.type(next(label for label in labels if "thinks for each" in label), 200)
        assert "200 thinking tokens" in visitor.text


def test_a_budget_from_claims_says_so_and_gives_the_estimate(app):
    page = read_page(app, "budget", a=REPORTED[0], b=REPORTED[1], peak_rps=50)
    assert "what the article claims" in page.text
    assert [page.cards[0].figures[label] for label in ("Servers", "Sizeup's estimate")] == [
        *("3", "8 servers")
    ]
