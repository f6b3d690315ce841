"""I have two 3090s."""

import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.service.fleets import fleet_of
from bench.service.library import Library
from bench.store import runs
from tests.helpers import P99_300, on_workload, one_line, searched

OWN = ("--own-cards", "two 3090s")
SLA = ("--sla", P99_300)


def mistral(run_id, slots, cards):
    gpu = f"{cards} × NVIDIA GeForce RTX 3090" if cards > 1 else "NVIDIA GeForce RTX 3090"
    settings = EngineSettings(precision="int4", tensor_parallel_size=cards)
    return replace(
        on_workload(searched(slots), catalogue.workloads()["api"]),
        id=run_id,
        model="Mistral 7B",
        setup=Setup(gpu=gpu, settings=settings),
    )


@pytest.fixture
def measured(db):
    """Across both cards it is half as quick again, which is less than two replicas."""
    runs.merge_runs(db, [mistral("alone", 8, 1), mistral("across", 12, 2)])


def test_two_replicas_beat_one_server_that_is_quicker_than_each(cli, measured):
    said = cli("compare", "mistral-7b", *OWN, *SLA, "--json").json
    alone, across = said["candidates"]
    assert (alone["run"], across["run"], across["hardware"]) == ("alone", "across", "2 × RTX 3090")
    assert alone["capacity_rps"]["value"] < across["capacity_rps"]["value"]
    library = Library()
    of_two = fleet_of(library, library.load("alone"), parse_sla(said["sla"])).load_of(2)
    assert alone["own_cards"]["capacity_rps"] == pytest.approx(
        of_two * alone["capacity_rps"]["low"]
    )
    assert across["own_cards"]["capacity_rps"] == across["capacity_rps"]["low"]
    assert said["verdict"].startswith("Choose Mistral 7B (RTX 3090). On your cards, as 2 servers")
    assert not any("runs differ" in warning for warning in said["warnings"])


@pytest.mark.parametrize(
    ("times_one_card", "carries", "words"),
    [(1.3, [True, False], "can carry"), (4, [False, False], "cannot carry")],
)
def test_it_says_whether_the_cards_carry_the_traffic(cli, measured, times_one_card, carries, words):
    one = cli("compare", "alone", "across", *SLA, "--json").json["a"]["capacity_rps"]["value"]
    peak = ("--peak-rps", one * times_one_card)
    said = cli("compare", "mistral-7b", *OWN, *SLA, *peak, "--json").json
    assert [x["own_cards"]["carries"] for x in said["candidates"]] == carries
    assert said["b"]["own_cards"]["cards_needed"] == 2 * said["b"]["servers"]
    assert f"our 2 × RTX 3090 {words} your peak" in said["verdict"]


def test_a_server_of_two_own_cards_is_priced_and_powered_as_two(cli, measured):
    cli("price", "RTX 3090", "--monthly", 120)
    words = ("compare", "mistral-7b", *SLA, "--peak-rps", 1)
    assert [x["server_price"] for x in cli(*words, *OWN, "--json").json["candidates"]] == [120, 240]
    text = one_line(cli(*words, *OWN, "--full").out)
    assert "£120 a month for RTX 3090 and £240 a month for 2 × RTX 3090" in text
    assert "700 W for 2 cards" in text
    assert cli("compare", "alone", "across", "--json").json["b"]["server_price"] == 240


def test_both_layouts_are_estimated_and_the_commands_measure_both(cli):
    said = cli("compare", "qwen3-8b", *OWN, "--json").json
    assert [(x["source"], x["hardware"]) for x in said["candidates"]] == [
        ("predicted", "RTX 3090"),
        ("predicted", "2 × RTX 3090"),
    ]
    assert ["--tensor-parallel-size 2" in x for x in said["measure_commands"]] == [False, True]


def test_a_model_that_needs_both_cards_still_gets_an_answer(cli):
    words = ("compare", "qwen3-14b", "--precision", "16-bit", *OWN, "--peak-rps", 0.2)
    said = cli(*words, "--json").json
    assert said["winner_index"] == 1
    assert "Qwen3 14B in 16-bit does not fit on the RTX 3090" in said["verdict"]
    assert "should carry your peak of 0.2 req/s" in said["verdict"]
    assert said["a"]["own_cards"] is None
    assert len(said["measure_commands"]) == 1
    assert cli(*words).status == 0


def test_each_of_several_models_takes_the_fewest_cards_that_hold_it(cli):
    said = cli("compare", "qwen3-8b", "qwen3-14b", "--precision", "16-bit", *OWN, "--json").json
    assert [x["own_cards"]["replicas"] for x in said["candidates"]] == [2, 1]


def test_other_hardware_is_not_taken_for_the_users(cli, measured):
    said = cli("compare", "alone", "across", "--own-cards", "4x L4", "--json").json
    assert "for other hardware than your 4 × L4" in said["verdict"]


def test_a_single_price_is_that_of_one_of_the_users_cards(cli, measured):
    said = cli("compare", "mistral-7b", *OWN, *SLA, "--peak-rps", 1, "--price", 100, "--json").json
    assert [one["monthly_cost"] for one in said["candidates"]] == [100, 200]


def test_one_price_for_one_card_and_for_two_is_warned_of(cli, measured):
    words = ("compare", "alone", "across", *SLA, "--peak-rps", 1, "--json", "--price", 100)
    said = " ".join(cli(*words).json["warnings"])
    assert "RTX 3090 and one of 2 × RTX 3090 are both priced at £100" in said
    assert "runs differ" not in said
    assert "both priced" not in " ".join(cli(*words, "--price", 200).json["warnings"])


def test_replicas_that_have_no_room_for_the_context_are_ruled_out(cli):
    said = cli("compare", "qwen3.6-27b", *OWN, "--max-model-len", 32_768, "--json").json
    assert said["winner_index"] == 1
    assert "does not fit" in said["candidates"][0]["rests_on"]


def test_it_says_how_many_of_the_cards_the_peak_needs_and_that_rent_is_not_owning(cli, measured):
    words = ("compare", "mistral-7b", "qwen3-8b", *OWN, *SLA, "--peak-rps", 10, "--json")
    rented = cli(*words, "--price", 100).json
    assert "Mistral 7B needs 1 of the cards." in rented["verdict"]
    assert "what renting such cards would cost" in " ".join(rented["warnings"])
    cli("price", "RTX 3090", "--purchase", 720)
    owned = cli(*words, "--assume", "pay=own").json
    assert "what renting such cards would cost" not in " ".join(owned["warnings"])
    assert owned["a"]["monthly_cost"] > 720 / 36
    assert "£720 to buy" in one_line(cli(*words[:-1], "--assume", "pay=own").out)


def test_a_task_of_unknown_lengths_takes_no_more_cards_than_the_model_needs(cli, tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nHello,yak\nBye,zebra\n")
    words = ("gemma-2-9b", *OWN, "--task", tmp_path / "t.csv", "--workload", "task")
    assert "tensor-parallel" not in cli("compare", "qwen3-8b", *words).err
    big = cli("compare", "qwen3-14b", *words, "--precision", "16-bit").err
    assert "--tensor-parallel-size 2" in big


def test_an_endpoint_is_not_priced_as_one_of_the_users_cards(cli, db, measured):
    gateway = replace(mistral("gateway", 8, 1), model="X", setup=Setup(endpoint="http://a:1"))
    runs.merge_runs(db, [gateway])
    said = cli("compare", "alone", "gateway", *OWN, "--peak-rps", 1, "--price", 100, "--json").json
    assert [one["monthly_cost"] for one in said["candidates"]] == [100, None]
    assert "X is costed as a server that you rent." in " ".join(said["warnings"])
