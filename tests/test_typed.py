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
        ("2M", 2e6),
        ("1.1k", 1100),
        ("1,5 k req/s", 1500),
        ("3 million", 3e6),
        ("1.2bn", 1.2e9),
        ("", None),
    ],
)
def test_a_number_is_read_as_it_was_meant(text, value):
    assert typed_number(text, "Peak traffic (req/s)") == value


@pytest.mark.parametrize(
    "text", ["1,2,3", "12,34,567", "1.2.3", "2kk", "k", "1e3k", "50 req/h", "nan", "1 2", "-"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="is not a number like"):
        typed_number(text, "Peak traffic (req/s)")


@given(st.floats(1e-6, 1e14))
def test_what_a_box_prints_reads_back(value):
    assert typed_number(printed(value)) == pytest.approx(value, rel=1e-12)


def test_a_sign_names_a_prices_currency():
    found = map(typed_price, ("$0.15", "0,15 €", "150", "£2 500", "$2,500", "US$1.5k", "2k eur"))
    assert list(found) == [
        *((0.15, "USD"), (0.15, "EUR"), (150, None), (2500, "GBP")),
        *((2500, "USD"), (1500, "USD"), (2000, "EUR")),
    ]


def test_a_point_that_may_mark_thousands_is_refused_in_a_rent():
    assert typed_price("1.250") == (1.25, None)
    with pytest.raises(InputError, match="could be 1250 or about 1"):
        typed_price("1.250 €", large=True)


@pytest.mark.parametrize(
    ("text", "label", "cause"),
    [
        ("2m", "Time (minutes)", "a time or millions"),
        ("32K", "Context length", "could be 32,000 or 32,768"),
        ("250.000", "Requests a day", "could be 250000 or about 250"),
        ("$5", "Requests a day", "this is not a price"),
    ],
)
def test_an_ambiguous_number_is_refused_with_its_cause(text, label, cause):
    with pytest.raises(InputError, match=cause):
        typed_number(text, label)


PAIR = ("compare", "api-1-mistral-7b", "api-1-gemma-2-9b", "--json")


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (
            "--requests-per-day 2M --price $2,500",
            "--requests-per-day 2000000 --price 2500 --currency USD",
        ),
        (
            "--peak-rps 1.5k --price £2k --spares 1,000",
            "--peak-rps 1500 --price 2000 --spares 1000",
        ),
        ("--assume batch_requests=2M", "--assume batch_requests=2000000"),
        (
            "--peak-rps 9 --assume api_input_price=€1 --assume api_output_price=2",
            "--peak-rps 9 --assume api_input_price=1 --assume api_output_price=2 "
            "--assume api_currency=EUR",
        ),
    ],
)
def test_the_shell_takes_numbers_as_the_pages_do(cli, typed, plain):
    assert cli(*PAIR, *typed.split()).json == cli(*PAIR, *plain.split()).json


def test_a_kept_price_has_the_currency_of_its_sign(cli):
    (row,) = (
        x for x in cli("price", "3090", "--purchase", "$1.5k", "--json").json if x["kind"] == "own"
    )
    assert (row["amount"], row["currency"]) == (1500, "USD")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (
            "--price $100 --currency GBP",
            "in both GBP and USD, going by their signs and any --currency",
        ),
        ("--price $100 --price €90", "Give them in one currency"),
        ("--price $100 --assume currency=EUR", "in both EUR and USD"),
        ("--price $5€", "two currencies"),
        ("--price ,500", "single quotes"),
        ("--price 100,200", "one value or two"),
        ("--price 2.500", "could be 2500 or about 2"),
        ("--peak-rps 2,4", "could be 2.4 or two values"),
        ("--spares 1.5", "--spares: '1.5' is not a whole number"),
        ("--max-model-len 32K", "32,000 or 32,768"),
    ],
)
def test_the_shell_names_the_cause_of_an_ambiguous_number(cli, typed, cause):
    result = cli(*PAIR, *typed.split())
    assert (result.status, cause in " ".join(result.err.split())) == (2, True)
