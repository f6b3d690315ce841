"""A batch's answer and table, for the example in docs/cost.md: 25 server hours, due in 10."""

import pytest
from msgspec.structs import replace

from bench.compare import cost
from bench.compare.report.batch import batch_section, batch_sentence
from bench.core.errors import InputError
from bench.core.money import Money
from bench.core.prices import Price
from bench.formats.query import with_field
from tests.helpers import priced, with_values
from tests.test_cost import GIVEN, MODEL

SLOWER = replace(with_values(MODEL, prices={}), letter="b", name="B", flat_out_rps=10)
NEEDS = "A needs 3 servers for the 10 h deadline: the batch takes 8.33 h, at "


def rows(sides, **changes):
    return {row[0]: row[1:] for row in batch_section(sides, replace(GIVEN, **changes)).table.rows}


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({}, NEEDS + "£8.10 rented by the hour. Rented by the month, it is £450."),
        ({"pay": "hourly"}, NEEDS + "£8.10 rented by the hour."),
        ({"pay": "own"}, NEEDS + "£5.05 for those hours on your own servers."),
        (
            {"batch_servers": 5, "pay": "hourly"},
            "A makes the 10 h deadline: the batch takes 5 h on 5 servers, at £7.50 rented by the "
            "hour.",
        ),
        (
            {"batch_servers": 1, "batch_requests": 72_000_000},
            "A misses the 10 h deadline: the batch takes 1,000 h on 1 server, at £300 rented for "
            "2 months. It needs 100 servers.",
        ),
    ],
)
def test_the_section_leads_with_the_answer(changes, sentence):
    sides, given = [SLOWER, MODEL], replace(GIVEN, **changes)
    assert batch_sentence(sides, given) == batch_section(sides, given).title == sentence


def test_with_no_price_the_cost_is_unknown():
    sides = [SLOWER, with_values(MODEL, prices={})]
    sentence = NEEDS + "an unknown cost."
    assert batch_sentence(sides, GIVEN) == batch_section(sides, GIVEN).title == sentence


def test_the_servers_that_one_has_can_fall_short():
    assert rows([MODEL, SLOWER], batch_servers=3) == {
        "Hours on one server": ["25", "50"],
        "Hours on 3 servers": ["8.33", "16.7"],
        "Meets the deadline (10 h)": ["yes", "no; 5 servers would"],
        "Fits overnight (8 h)": ["no; 4 servers would", "no; 7 servers would"],
        "Rent for whole months": ["£450", "unknown"],
        "Rent for whole hours": ["£8.10", "unknown"],
    }


def test_servers_counted_from_the_deadline_get_no_yes():
    assert rows([with_values(MODEL, prices=priced(monthly=150))], deadline_hours=8) == {
        "Hours on one server": ["25"],
        "Servers for the deadline (8 h)": ["4"],
        "Hours on those": ["6.25"],
        "Rent for whole months": ["£600"],
    }
    assert rows([MODEL])["Servers for overnight (8 h)"] == ["4"]


def test_the_deadline_itself_is_met_and_a_near_miss_shows_as_one():
    exact = replace(GIVEN, batch_requests=1_440_000, batch_servers=2)
    assert cost.batch(MODEL, exact).meets_deadline
    late = batch_sentence([MODEL], replace(exact, batch_requests=1_440_144))
    assert late.startswith("A misses the 10 h deadline: the batch takes 10.001 h")


def test_a_monthly_rent_gives_no_price_for_a_few_hours():
    side = with_values(MODEL, prices={"monthly": Price(Money(150, "GBP"))})
    assert batch_sentence([side], GIVEN).endswith("£450 rented for 1 month.")
    assert "Rent for whole hours" not in rows([side])


def test_no_batch_says_nothing_and_no_throughput_is_unknown():
    none = replace(GIVEN, batch_requests=None)
    assert (batch_sentence([MODEL], none), batch_section([MODEL], none)) == ("", None)
    assert "unknown" in batch_sentence([replace(MODEL, flat_out_rps=None)], GIVEN)


@pytest.mark.parametrize("text", ["0", "2.5", "1000001"])
def test_servers_are_a_whole_number_in_range(text):
    with pytest.raises(InputError):
        with_field(GIVEN, "batch_servers", text)
