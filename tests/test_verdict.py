import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.compare.decision import decide
from bench.compare.sensitivity import cheaper_by_limit_and_traffic, tipping_points
from bench.compare.snapshot import freeze
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.sla import parse_sla
from bench.core.workload import Workload
from bench.export.text import to_json_export, to_markdown
from benchmarks.queues import SlotQueue, simulate
from tests.helpers import P99_300, measured, priced, question_on, reported, searched

FAST, SLOW = reported("Fast", 20, p50=90, p99=280), reported("Slow", 10, p50=50, p99=120)


def verdict(a, b, rents=(), prices=(), quality=(), **assumed):
    given = Assumptions(**{"sla": P99_300} | assumed)
    return decide(
        question_on(a, b, given=given, rents=rents, prices=prices, quality=quality)
    ).verdict


def test_the_smaller_bill_wins_and_equal_bills_go_to_capacity():
    assert verdict(FAST, SLOW, peak_rps=5, rents=(100, 90)).winner == "b"
    assert verdict(FAST, SLOW, peak_rps=5, rents=(100, 100)).winner == "a"
    assert verdict(FAST, SLOW, peak_rps=15, rents=(100, 90)).winner == "a"
    assert verdict(FAST, SLOW, rents=(100, 40)).winner == "b"


def test_currencies_are_converted_before_they_are_compared():
    prices = {"peak_rps": 5, "prices": (priced(monthly=100), priced("USD", monthly=120))}
    assert verdict(FAST, SLOW, **prices, usd_per_gbp=1.3).winner == "b"
    assert verdict(FAST, SLOW, **prices, usd_per_gbp=1.1).winner == "a"


def test_when_neither_passes_it_says_what_would():
    said = verdict(FAST, SLOW, sla=parse_sla("ttft:p99<=100ms"))
    assert (said.outcome, said.winner) == ("neither_passes", None)
    assert "Slow met p99 TTFT ≤ 120 ms at the tested load" in said.next_step


def test_two_searches_of_one_server_are_too_close_to_call():
    for seed in range(1, 6):
        said = verdict(
            searched(seed=0, model="A"),
            searched(seed=seed, model="B"),
            peak_rps=500,
            rents=(1, 1),
        )
        assert (said.outcome, said.winner) == ("too_close", None)
        assert "Measure A and B for longer" in said.next_step


def test_a_real_gap_is_called_and_the_budget_takes_the_low_end():
    scenario = question_on(
        searched(4, model="A"),
        searched(8, model="B"),
        given=Assumptions(sla=P99_300, peak_rps=500),
        rents=(1, 1),
    )
    decision = decide(scenario)
    capacity, bill = decision.assessments[1].capacity, decision.assessments[1].bill
    assert decision.verdict.winner == "b"
    assert (bill.servers - 1) * capacity.low * 0.8 < 500 <= bill.servers * capacity.low * 0.8
    assert bill.servers_low < bill.servers
    assert decision.assessments[1].load_rps == 500 / bill.servers
    assert (
        f"{500 / bill.servers:.3g} req/s a server" in decision.assessments[1].tightest.latency.where
    )
    assert 50 < decision.assessments[1].tightest.ms < 250


def test_spares_carry_no_load():
    plain, spared = (
        decide(question_on(FAST, SLOW, given=Assumptions(peak_rps=30, spares=n))).assessments[0]
        for n in (0, 2)
    )
    assert (plain.bill.servers, spared.bill.servers) == (2, 4)
    assert (spared.load_rps, spared.spare_rps, spared.spare_pct) == (15, 10, 25)


def test_a_gap_between_tested_rates_is_uncertainty(library):
    gemma = library["iog-h100-gemma-2-9b"]  # passes at 8 req/s, misses at 16, completes 10 at most
    sla = parse_sla("tpot:p99<=20ms")
    rivals = [
        replace(gemma, model="rival", steps=(replace(gemma.steps[0], rate=None, throughput_rps=r),))
        for r in (9, 11)
    ]
    assert [verdict(rival, gemma, sla=sla).outcome for rival in rivals] == [
        "too_close",
        "both_pass",
    ]


def test_a_lower_bound_cannot_lose_on_capacity(library):
    lab = library["serving-lab-3090-qwen2.5-7b-int4"]
    assert verdict(FAST, lab, sla=parse_sla("ttft:p95<=300ms")).outcome == "not_enough_evidence"


def test_unlike_runs_have_no_winner_and_the_differences_are_named():
    other = reported("Other", 10, "NVIDIA GeForce RTX 4090", Workload(name="rag"), p99=100)
    report = freeze(question_on(FAST, other)).report
    assert report.headline == "Not enough evidence to choose."
    assert "not given the same work: their tests differ in workload" in report.reason
    assert "GPU (RTX 3090 against RTX 4090)" in " ".join(report.caveats)


def test_priorities_and_requirements_can_overrule_speed(library):
    assert verdict(FAST, SLOW, priority="latency").winner == "b"
    assert verdict(FAST, SLOW, priority="throughput", peak_rps=1, rents=(9, 1)).winner == "a"
    assert verdict(FAST, SLOW, priority="quality").outcome == "not_enough_evidence"
    assert verdict(FAST, SLOW, quality=(50, 70), min_quality=60).winner == "b"
    assert verdict(FAST, SLOW, quality=(0, 0), min_quality=1).outcome == "neither_passes"
    assert verdict(FAST, SLOW, permissive_only=True).outcome == "not_enough_evidence"
    pair = library["api-2-deepseek-7b"], library["api-2-mistral-7b"]
    assert verdict(*pair, sla=parse_sla(""), permissive_only=True).winner == "b"


def test_it_says_at_which_limit_the_winner_flips_and_maps_it():
    scenario = question_on(FAST, SLOW, given=Assumptions(sla=P99_300, peak_rps=15), rents=(100, 90))
    decision = decide(scenario)
    assert tipping_points(decision) == [
        "Below 8 req/s, Slow wins.",
        "Slow has the smaller bill if its server costs under £50 a month, against £90 now.",
        "With a limit on p99 TTFT just under 280 ms, Slow wins.",
    ]
    cells = cheaper_by_limit_and_traffic(scenario, P99_300.limits[0], [100, 200, 300], [5, 15])
    assert cells == [[None, None], ["b", "b"], ["b", "a"]]


any_prices = st.builds(
    priced,
    st.sampled_from(["GBP", "EUR"]),
    monthly=st.none() | st.floats(0.01, 1e7),
    hourly=st.floats(0.01, 50),
    own=st.floats(1, 1e5),
)
any_quality = st.none() | st.integers(0, 3)
assumptions = st.builds(
    Assumptions,
    sla=st.sampled_from(
        ["none", "ttft:p99<=300ms", "ttft:p95<=2500ms,tpot:p95<=600ms", "e2e:p50<=1ms"]
    ).map(parse_sla),
    peak_rps=st.none() | st.floats(0.0001, 1e7),
    pay=st.sampled_from(["monthly", "monthly", "hourly", "own"]),
    utilisation=st.floats(0.01, 1),
    spares=st.integers(0, 3),
    growth_pct=st.sampled_from([0, 5, 100]),
    priority=st.sampled_from(["cost", "cost", "latency", "throughput", "quality", "safety"]),
    permissive_only=st.sampled_from([False, False, True]),
    batch_requests=st.none() | st.floats(1, 1e12),
    batch_servers=st.none() | st.integers(1, 1_000_000),
)


def any_run(library, data):
    return data.draw(
        st.sampled_from([searched(), searched(4, model="four"), FAST, SLOW, *library.values()])
    )


def any_question(a, b, assumed, data):
    prices, quality = (data.draw(st.tuples(x, x)) for x in (any_prices, any_quality))
    return question_on(a, b, given=assumed, prices=prices, quality=quality)


@settings(max_examples=300)
@given(assumptions, st.data())
def test_swapping_the_sides_mirrors_the_verdict(library, assumed, data):
    a, b = any_run(library, data), any_run(library, data)
    question = any_question(a, b, assumed, data)
    one, mirror = decide(question), decide(replace(question, candidates=question.candidates[::-1]))
    assert one.verdict.outcome == mirror.verdict.outcome
    assert one.verdict.winner == {"a": "b", "b": "a", None: None}[mirror.verdict.winner]
    assert (one.assessments[0].bill, one.assessments[1].bill) == (
        mirror.assessments[1].bill,
        mirror.assessments[0].bill,
    )


@given(assumptions, st.floats(0.0001, 1e5), st.floats(1, 100), st.data())
def test_more_traffic_never_needs_fewer_servers_or_less_money(library, assumed, peak, factor, data):
    run = any_run(library, data)
    question = any_question(run, run, assumed, data)
    less, more = (
        decide(question.assuming(assumed.at_peak(p))).assessments[0].bill
        for p in (peak, peak * factor)
    )
    assert (less.servers or 0) <= (more.servers or 0)
    assert (less.monthly or 0) <= (more.monthly or 0)


@settings(max_examples=80)
@given(assumptions, st.data())
def test_no_report_holds_nan_infinity_or_none(library, assumed, data):
    snapshot = freeze(any_question(any_run(library, data), any_run(library, data), assumed, data))
    words = set(to_markdown(snapshot).decode().replace("£", " ").replace(".", " ").split())
    assert not words & {"nan", "inf", "None", "-inf"}
    assert to_json_export(snapshot)  # refuses what is not finite


@pytest.mark.parametrize("peak", [0.3, 2.4, 4.8, 16.8])
def test_float_error_never_buys_a_server(peak):
    run = reported("m", peak / 3 / 0.8)
    assert (
        decide(question_on(run, run, given=Assumptions(peak_rps=peak))).assessments[0].bill.servers
        == 3
    )


def one_step(model, ttft_s=0.05, **load):
    return measured(
        simulate(SlotQueue(64, ttft_s, 0.01, 16), StepPlan(**load), seed=1), model=model
    )


@pytest.mark.parametrize("priority", ["cost", "latency", "throughput"])
def test_noise_between_two_closed_loops_picks_no_winner_and_claims_no_lead(priority):
    a, b = (
        one_step(name, ttft, concurrency=8, duration_s=10)
        for name, ttft in (("A", 0.05), ("B", 0.051))
    )
    snapshot = freeze(question_on(a, b, given=Assumptions(sla=P99_300, priority=priority)))
    assert snapshot.figures["outcome"] == "too_close"
    assert b"% more" not in to_markdown(snapshot)


def test_closed_loops_of_different_sizes_are_named_as_unlike():
    a, b = (one_step(f"c{n}", concurrency=n, duration_s=10) for n in (4, 32))
    found = decide(question_on(a, b)).verdict
    assert (found.winner, "load (32 clients against 4 clients)" in found.reason) == (None, True)


def test_a_miss_within_the_noise_is_too_close_and_a_clear_one_is_not():
    def outcome(ttft_s, rival_s=0.299):
        runs = (
            one_step("A", rival_s, rate=20, requests=500),
            one_step("B", ttft_s, rate=20, requests=500),
        )
        return verdict(*runs).outcome

    assert (outcome(0.301), outcome(0.4)) == ("too_close", "one_passes")
    assert outcome(0.301, rival_s=0.1) == "one_passes"


def test_with_no_upper_bound_no_smaller_fleet_is_named(library):
    lab = library["serving-lab-3090-qwen2.5-7b-int4"]
    snapshot = freeze(question_on(lab, FAST, given=Assumptions(peak_rps=1000), rents=(100, 100)))
    assert snapshot.figures["a"]["servers_low"] is None
    assert b"157 (at most)" in to_markdown(snapshot)


def test_with_no_traffic_headroom_is_taken_at_a_tested_load():
    tightest = (
        decide(question_on(searched(), searched(), given=Assumptions(sla=P99_300)))
        .assessments[0]
        .tightest
    )
    assert "tested load" in tightest.latency.where
    assert tightest.ms > 0.01
