import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.core.errors import InputError
from bench.formats.typed_numbers import printed, typed_number, typed_price


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0,15", 0.15),
        ("0,150", 0.15),
        ("1,5", 1.5),
        ("1,500", 1500),
        ("2,000,000", 2e6),
        ("2 000 000", 2e6),
        ("2.000.000", 2e6),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1e3", 1000),
        ("３０", 30),
        (" 50 req/s ", 50),
        ("", None),
    ],
)
def test_a_number_is_read_as_it_was_meant(text, value):
    assert typed_number(text, "Peak traffic (req/s)") == value


@pytest.mark.parametrize(
    "text", ["1,2,3", "12,34,567", "1.2.3", "2k", "50 req/h", "nan", "1 2", "-"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="is not a number like"):
        typed_number(text, "Peak traffic (req/s)")


@given(st.floats(1e-6, 1e14))
def test_what_a_box_prints_reads_back(value):
    assert typed_number(printed(value)) == pytest.approx(value, rel=1e-12)


def test_a_sign_names_a_prices_currency():
    found = [typed_price(text, "GBP") for text in ("$0.15", "0,15 €", "150")]
    assert found == [(0.15, "USD"), (0.15, "EUR"), (150, "GBP")]


def test_a_point_that_may_mark_thousands_is_refused_in_a_rent():
    assert typed_price("1.250", "EUR") == (1.25, "EUR")
    with pytest.raises(InputError, match="could be 1250 or about 1"):
        typed_price("1.250 €", "EUR", large=True)
