"""A price or a score belongs to its thing, and never to a place in a comparison."""

import csv
import io
import re
import zlib
from importlib.metadata import version

import openpyxl
import pytest
from msgspec.structs import replace

from bench.compare import cost
from bench.compare.decision import decide
from bench.compare.examples import EXAMPLES
from bench.compare.snapshot import freeze
from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.money import Money
from bench.core.prices import PriceBook
from bench.core.run import Claims
from bench.core.setups import Setup
from bench.export.downloads import DOWNLOADS
from bench.formats import list_prices
from bench.service import hosted_apis, links
from bench.service.library import Library
from bench.service.links import load_link
from bench.service.pricing import question_of
from bench.store import runs
from tests.helpers import P99_300, candidates_of, on_workload, one_line, reported, searched

PAIR = ("api-1-mistral-7b", "api-1-gemma-2-9b")
LLAMAS = ("iog-h100-llama-3-8b", "iog-4090-llama-3-8b")


def compared(cli, *arguments):
    result = cli("compare", *arguments, "--json")
    assert result.status == 0, result.err
    return result.json


def prices(said):
    return [(one["server_price"], one["price_origin"]) for one in said["candidates"]]


def question_about(run_ids, given):
    library = Library()
    return question_of(library, candidates_of(library.load_all(run_ids)), given)


def in_the_app(name):
    a, b, given = EXAMPLES[name]
    return question_about((a, b), given)


def test_a_score_stays_with_its_model(cli):
    cli("score", "mistral-7b", 70)
    cli("score", "gemma-2-9b", 82)
    quality = ("--priority", "quality")
    assert "you score it 82 against 70" in compared(cli, *PAIR, *quality)["verdict"]
    other = compared(cli, PAIR[0], "api-3-llama-3-8b", *quality)
    assert other["verdict"].endswith("or enter your own score for LLaMA 3 8B.")
    in_16_bits = compared(cli, "gemma-2-9b", PAIR[0], "--precision", "16-bit", "--gpu", "H100")
    assert in_16_bits["a"]["quality"] is None
    assert cli("score", "gemma-2-9b", "--forget", "--json").json == [
        {"model": "Mistral 7B, int4", "score": 70}
    ]


def test_a_ranking_and_a_comparison_use_the_same_prices_and_agree(cli):
    cli("price", "H100 PCIe", "--monthly", 2000)
    cli("price", "4090", "--monthly", 261.48, "--currency", "USD")
    board = cli("rank", "--workload", "sharegpt", "--peak-rps", 50, "--json").json["candidates"]
    said = compared(cli, board[0]["run"], board[-1]["run"], "--peak-rps", 50)
    assert prices(said) == [(pytest.approx(200), "yours"), (2000, "yours")]
    assert [said[side]["monthly_cost"] for side in "ab"] == [
        board[n]["monthly_cost"] for n in (0, -1)
    ]
    assert said["winner_index"] == 0


def test_unlike_hardware_asks_for_the_price_that_is_missing(cli, db):
    pair = [reported(f"on-{gpu}", 9, gpu, p99=100) for gpu in ("A10", "A40")]
    runs.merge_runs(db, pair)
    cli("price", "A40", "--monthly", 200)
    said = compared(cli, pair[0].id, pair[1].id, "--peak-rps", 50)
    assert (said["winner"], prices(said)) == (None, [(None, None), (200, "yours")])
    assert said["verdict"].endswith("Give your own price for A10.")


def test_a_price_that_a_claim_states_holds_for_its_hardware_until_the_user_gives_one(cli, db):
    claim = reported("claimed", 9, "H100 PCIe", p99=100)
    runs.merge_runs(db, [replace(claim, claims=Claims(server_price=Money(1800, "GBP")))])
    names = (LLAMAS[0], claim.id)
    assert prices(compared(cli, *names)) == [(1800, "stated")] * 2
    in_app = question_about(names, EXAMPLES["Batch"][2])
    assert [side.price for side in decide(in_app).assessments] == [1800, 1800]
    cli("price", "H100", "--monthly", 1400)
    assert prices(compared(cli, *names)) == [(1400, "yours")] * 2


def test_a_candidates_own_price_overrides_its_hardwares_and_an_option_overrides_both(cli):
    cli("price", "3090", "--monthly", 120)
    cli("price", PAIR[1], "--monthly", 90)
    assert prices(compared(cli, *PAIR)) == [(120, "yours"), (90, "yours")]
    assert prices(compared(cli, "api-3-gemma-2-9b", PAIR[0])) == [(90, "yours"), (120, "yours")]
    each = [part for amount in (1, 2, 3) for part in ("--price", amount)]
    assert [x for x, _ in prices(compared(cli, *PAIR, "llama-3-8b", *each))] == [1, 2, 3]
    cli("price", PAIR[1], "--forget")
    assert [row["thing"] for row in cli("price", "--json").json] == ["RTX 3090"]


def test_two_cards_can_have_a_price_of_their_own(cli, db):
    runs.merge_runs(db, [replace(searched(), setup=Setup(gpu="2 × NVIDIA GeForce RTX 3090"))])
    cli("price", "3090", "--monthly", 120)
    cli("price", "2x3090", "--monthly", 220)
    assert prices(compared(cli, "model", PAIR[0]))[0] == (220, "yours")


def test_the_app_has_a_list_rent_but_no_purchase_price_and_no_hosted_api():
    decision = decide(in_the_app("H100 curves"))
    given, side = decision.question.assumptions, decision.assessments[0]
    months = [cost.server_month(side, given, way) for way in ("hourly", "own")]
    assert months == [pytest.approx(1.99 * 730 / 1.3074), None]
    assert "hosted API" not in str(decision.verdict)


@pytest.mark.parametrize("suffix", DOWNLOADS)
def test_a_list_rent_is_credited_in_every_export_until_the_user_gives_a_price(cli, suffix):
    def exported():
        data = DOWNLOADS[suffix].write(freeze(in_the_app("Mistral vs Gemma")))
        if suffix == ".xlsx":
            return str(list(openpyxl.load_workbook(io.BytesIO(data)).active.values))
        return data.decode()

    assert "on-demand list price of November 2026" in exported()
    cli("price", "3090", "--monthly", 100)
    assert "RunPod" not in exported()


def test_a_hosted_api_is_a_candidate_at_its_dated_list_price(cli, tmp_path):
    names = ("iog-h100-llama-3-8b", "api:gpt-4o-mini", "--peak-rps", 1, "--price", 1500)
    said = compared(cli, *names, "--assume", "input_tokens=1", "--export", tmp_path / "r.csv")
    api, listed = said["b"], list_prices.find("openai/gpt-4o-mini").prices
    assert (said["winner"], api["servers"], api["price_origin"]) == ("b", None, "list")
    assert f"genai-prices {version('genai-prices')}, December 2026" in api["price_source"]
    assert (listed["input"].money, listed["output"].money) == (
        Money(0.15, "USD"),
        Money(0.6, "USD"),
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text("utf-8-sig"))))
    assert float(rows[1]["monthly_cost"]) == api["monthly_cost"]


def test_an_apis_bill_is_its_tokens_and_its_latency_is_never_assumed(cli):
    cli("price", "api:gpt-4o-mini", "--input", 1, "--output", 2, "--currency", "GBP")
    names = ("mistral-7b", "api:gpt-4o-mini", "--workload", "api", "--price", 100, "--sla", P99_300)
    dearer = compared(cli, *names, "--peak-rps", 10)
    assert dearer["b"]["monthly_cost"] == pytest.approx((256 + 2 * 128) / 1e6 * 5 * 2_628_000)
    assert dearer["winner"] == "a"
    cheaper = compared(cli, *names, "--peak-rps", 0.01)
    assert (cheaper["outcome"], cheaper["b"]["passes"]) == ("not_enough_evidence", None)
    assert "Its latency has not been measured. It would cost £6.73 a month." in cheaper["verdict"]


def test_an_endpoint_of_a_known_provider_is_priced_by_the_token_and_must_carry_the_peak(cli, db):
    setup = Setup(endpoint="https://api.openai.com", served_name="gpt-4o-mini")
    runs.merge_runs(db, [replace(searched(), setup=setup)])
    runs.merge_runs(db, [replace(searched(model="own"), setup=Setup(gpu="RTX 3090"))])
    names = ("model", "own", "--price", 100_000, "--assume", "input_tokens=100", "--peak-rps")
    assert compared(cli, *names, 10)["winner"] == "a"
    assert "only known to carry" in compared(cli, *names, 500)["verdict"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("price", "3090", "--monthly", 0), "The monthly price"),
        (("price", "toaster", "--monthly", 5), "is not a GPU"),
        (("price", "3090", "--input", 1, "--output", 1), "is hardware"),
        (("price", "api", "--monthly", 5), "by the token"),
        (("price", "api", "--input", 1), "--input and --output"),
        (("price", "--monthly", 5), "Name what the price is for"),
        (("score", "mistral-7b"), "either its score"),
        (("score", "nobody", 5), "no run, label or model"),
        (("score", "mistral-7b", "nan"), "A quality score"),
        (("rank", "--workload", "rag"), "No run is of"),
        (("rank", "--assume", "price_a=5"), "no assumption 'price_a'"),
    ],
)
def test_a_bad_price_or_score_is_refused_and_nothing_is_kept(cli, arguments, message):
    result = cli(*arguments)
    assert (result.status, message in result.err) == (2, True), result.err
    assert Library().price_book() == PriceBook()


def test_a_link_keeps_its_prices_and_one_of_a_newer_format_is_refused(cli, db):
    cli("price", "3090", "--monthly", 120)
    link_id = links.id_in(compared(cli, *PAIR, "llama-3-8b", "--share")["url"])
    cli("price", "3090", "--monthly", 999)
    assert [side.price for side in decide(load_link(db, link_id).question).assessments] == [120] * 3
    with db.conn:
        db.execute("UPDATE links SET snapshot = ?", [zlib.compress(b'{"format": 4, "new": 1}')])
    with pytest.raises(InputError, match="newer Sizeup"):
        load_link(db, link_id)


API = "api:openai/gpt-4o-mini"
QWEN_ON_A_4090 = "iog-4090-deepseek-r1-distill-qwen-7b"


def test_a_price_for_one_of_two_like_servers_asks_for_the_other(cli):
    cli("price", QWEN_ON_A_4090, "--monthly", 50)
    said = compared(cli, "iog-4090-llama-3-8b", QWEN_ON_A_4090, "--peak-rps", 50)
    assert said["winner"] is None
    assert said["verdict"].endswith("Give your own price for RTX 4090.")


def test_a_ranking_by_cost_gives_no_place_to_what_has_no_price(cli):
    cli("price", "H100", "--purchase", 30_000)
    said = cli("rank", "--workload", "sharegpt", "--peak-rps", 50, "--assume", "pay=own").out
    assert "leads those with a price, but RTX 4090 may cost less." in said
    assert {row.split()[0] for row in said.splitlines() if re.search(r"  RTX( 4090)?  ", row)} == {
        "–"
    }


def test_an_apis_lengths_are_shown_can_be_given_and_are_not_a_mean_of_unlike_workloads(cli):
    assert "256 tokens in and 128 out" in one_line(
        cli("compare", "mistral-7b", API, "--peak-rps", 5).out
    )
    field = ("iog-h100-phi-4", "cpu-smollm2-135m", API, "--peak-rps", 2)
    assert compared(cli, *field)["candidates"][2]["monthly_cost"] is None
    lengths = ("--assume", "input_tokens=2000", "--assume", "output_tokens=500")
    said = compared(cli, "iog-h100-phi-4", API, "--peak-rps", 2, "--currency", "USD", *lengths)
    assert said["b"]["monthly_cost"] == pytest.approx(2.628 * (2000 * 0.15 + 500 * 0.6))


def test_an_api_takes_a_score_and_no_server_price(cli):
    cli("score", API, 90)
    said = compared(cli, PAIR[0], API, PAIR[1], "--price", 100, "--price", 150)["candidates"]
    assert [x["server_price"] for x in said] == [100, None, 150]
    assert said[1]["quality"] == 90
    assert (
        "does not apply to a hosted API"
        in cli("compare", PAIR[0], API, "--price", 1, "--price", 2).err
    )


def test_four_cards_are_never_taken_to_cost_what_one_does(cli, db):
    four, one = reported("big", 40, "4 × A40", p99=100), reported("small", 15, "A40", p99=100)
    runs.merge_runs(db, [four, one])
    found = cli("compare", four.id, one.id, "--json").json
    assert (found["winner"], "Give your own price" in found["verdict"]) == (None, True)
    assert "taken to cost the same" not in " ".join(found["warnings"])


def test_an_api_that_was_timed_at_its_provider_settles_the_verdict(cli, db):
    cli("price", API, "--input", 1, "--output", 2, "--currency", "GBP")
    names = ("mistral-7b", API, "--workload", "api", "--price", 1000, "--sla", P99_300)
    waiting = one_line(cli("compare", *names, "--peak-rps", 1).out)
    assert (
        "sizeup measure gpt-4o-mini --endpoint PROVIDER_URL --workload api --rate 1.5 "
        "--requests 500 --sla" in waiting
    )
    assert "To serve Mistral 7B: sizeup deploy" in waiting
    setup = Setup(endpoint="https://api.openai.com", served_name="gpt-4o-mini")
    timed = replace(on_workload(searched(), catalogue.workloads()["api"]), id="timed", setup=setup)
    runs.merge_runs(db, [timed])
    settled = compared(cli, *names, "--peak-rps", 1)
    assert (settled["winner"], settled["b"]["run"]) == ("b", "timed")
    assert settled["b"]["price_origin"] == "yours"


def test_a_search_of_a_remote_endpoint_warns_that_it_may_be_paid_for():
    def warning(**side):
        return hosted_apis.spending_warning([CandidateSpec(model="m", **side)])

    assert "https://a.example as many requests as it can" in warning(endpoint="https://a.example")
    assert warning(endpoint="https://a.example", gpu="L4") is None
    assert warning(endpoint="http://localhost:8000") is None
