"""A page's address, the command and Python give the same answer to the same question."""

import pytest

import sizeup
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
