import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.compare.report.budget import assumptions_section
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.sla import METRIC_NAMES, Limit, Sla, parse_sla


def test_reads_limits_in_both_units_and_a_failure_rate():
    sla = parse_sla("ttft:p99<=300ms, TPOT:P95 ≤ 50ms,e2e:p99.9<=5s,fail<=0.5%")
    limits = (Limit("ttft", 99, 300), Limit("tpot", 95, 50), Limit("e2e", 99.9, 5000))
    assert sla == Sla(limits, 0.005)
    assert parse_sla(str(sla)) == sla


@pytest.mark.parametrize("text", ["", "none", "fail<=0%", "fail<=10%"])
def test_an_sla_without_latency_limits_survives_being_written(text):
    assert parse_sla(str(parse_sla(text))) == parse_sla(text)
    assert parse_sla(text).limits == ()


@pytest.mark.parametrize(
    "text",
    ["p99<=300ms", "ttft:p99<=300", "ttft:p0<=1s", "ttft:p100<=1s", "ttft:p99<=0ms", "itl:p99<=1s"],
)
def test_refuses_what_it_cannot_read(text):
    with pytest.raises(InputError, match="SLA"):
        parse_sla(text)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("ttft:p99<300ms,fail<2%", "ttft:p99<=300ms,fail<=2%"),
        ("p99 TTFT ≤ 2,500 ms and p95 end to end ≤ 5,000 ms", "ttft:p99<=2500ms,e2e:p95<=5000ms"),
        ("p99.9 TPOT < 0.5 s, and at most 0.50% failed", "tpot:p99.9<=500ms,fail<=0.5%"),
        ("e2e:p50<=1,234,567.5ms,ttft:p90<=1s", "e2e:p50<=1234567.5ms,ttft:p90<=1000ms"),
        ("no latency limit", "none"),
    ],
)
def test_reads_a_bare_less_than_and_the_words_of_a_report(text, written):
    assert str(parse_sla(text)) == written


@pytest.mark.parametrize(
    "text",
    [
        *(f"p99 TTFT ≤ {x}" for x in ("0,5 s", ",5 s", "2,500 s", "0,500 ms", "2,50 ms")),
        *(f"ttft:p99<={x}" for x in ("1,2345ms", "1234,567ms", "1.000,500ms")),
        "ttft:p99,9<=300ms",
        "fail<=0,5%",
        "at most 1,000% failed",
    ],
)
def test_a_comma_that_could_be_a_decimal_one_is_refused_as_such(text):
    with pytest.raises(InputError, match="decimals with a point"):
        parse_sla(text)


def fractions(low, high, per_unit):
    return st.integers(low, high).map(lambda whole: whole / per_unit)


limits = st.builds(
    Limit,
    st.sampled_from(list(METRIC_NAMES)),
    fractions(100, 9999, 100),
    fractions(1, 10**10 - 1, 1000) | fractions(1, 86_400_000, 1),
)


@given(st.lists(limits, max_size=4).map(tuple), fractions(0, 5000, 10_000))
def test_whatever_the_app_prints_reads_back(limits, failure_rate):
    sla = Sla(limits, failure_rate)
    assert parse_sla(sla.describe()) == Sla(limits)
    for text in (str(sla), assumptions_section([], Assumptions(sla=sla)).points[0]):
        assert parse_sla(text).limits == limits
        assert parse_sla(text).max_failure_rate == pytest.approx(failure_rate)
