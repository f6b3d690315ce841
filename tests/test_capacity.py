import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.optimize import isotonic_regression
from scipy.stats import poisson

from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.core.request_records import Record, Records
from bench.core.sla import Limit, Sla, parse_sla
from bench.core.step import Step, Telemetry
from bench.measure.search import next_step
from bench.stats import arrival_bunching
from bench.stats.capacity import capacity
from bench.stats.curve import falling_fit
from bench.stats.percentiles import goodput_rps, latency_bounds, meets
from bench.stats.saturation_causes import why_it_saturates
from bench.stats.step_summary import open_loop_step, ramp_levels
from benchmarks.queues import POISSON, BatchingEngine, SlotQueue, search, simulate
from tests.helpers import EIGHT_SLOTS, EIGHT_SLOTS_CAPACITY, P99_300, measured, reported, searched


def step_at(rate, requests, server=EIGHT_SLOTS, seed=1):
    return simulate(server, StepPlan(rate=rate, requests=requests), seed)


def test_the_search_finds_a_known_capacity_and_its_interval_holds_it():
    found = [capacity(searched(seed=seed), P99_300) for seed in range(5000, 5020)]
    errors = [c.value / EIGHT_SLOTS_CAPACITY - 1 for c in found]
    assert np.median(np.abs(errors)) <= 0.04
    assert sum(c.low <= EIGHT_SLOTS_CAPACITY <= c.high for c in found) >= 18
    assert np.median([(c.high - c.low) / 2 / c.value for c in found]) <= 0.15
    assert {c.binding for c in found} == {"p99 TTFT"}


def test_the_search_keeps_its_budget_spends_it_near_the_knee_and_leaves_a_curve():
    steps = searched().steps
    near = [s for s in steps if s.rate and abs(s.rate / EIGHT_SLOTS_CAPACITY - 1) < 0.2]
    assert sum(s.duration_s for s in steps) == pytest.approx(300, abs=6)
    assert sum(s.duration_s for s in near) > 150
    assert min(s.rate for s in steps if s.rate) < 12
    assert any(step.overloaded for step in steps)


@pytest.mark.parametrize("scale", [0.1, 10])
def test_the_search_needs_no_hint_of_the_range(scale):
    sla = Sla((Limit("ttft", 99, 300 * scale),))
    run = measured(*search(SlotQueue(8, 0.05 * scale, 0.01 * scale, 16), sla, 200 * scale, seed=3))
    assert capacity(run, sla).value == pytest.approx(EIGHT_SLOTS_CAPACITY / scale, rel=0.1)


def test_in_a_batching_engine_it_is_tpot_that_binds():
    sla = parse_sla("ttft:p99<=2s,tpot:p99<=50ms")
    run = measured(*search(BatchingEngine(0.009, 0.055, 0.00025, 128), sla, 600, seed=2))
    found = capacity(run, sla)
    assert found.binding == "p99 TPOT"
    assert found.low < 7.5 < found.high


def test_with_no_latency_limit_capacity_is_what_the_server_can_complete():
    found = capacity(searched(), Sla())
    assert (found.value, found.binding) == (pytest.approx(40, rel=0.05), "overload")


def test_a_batch_search_saturates_the_server_and_gives_a_ceiling():
    steps = search(EIGHT_SLOTS, Sla(), 60, 1, BATCH)
    found = capacity(measured(*steps), Sla())
    assert (found.kind, found.value, found.low) == ("ceiling", pytest.approx(40, rel=0.03), None)


def test_a_limit_that_a_lone_request_misses_gives_zero_but_still_a_curve():
    sla = parse_sla("ttft:p99<=20ms")
    run = measured(*search(EIGHT_SLOTS, sla, 120, seed=1))
    assert (capacity(run, sla).kind, capacity(run, sla).value) == ("none", 0)
    assert capacity(run, P99_300).low < EIGHT_SLOTS_CAPACITY < capacity(run, P99_300).at_best


def test_short_of_the_knee_it_says_at_least():
    found = capacity(measured(step_at(10, 2000)), P99_300)
    assert (found.kind, found.value, found.high) == ("at_least", 10, None)


def test_too_few_requests_cannot_show_a_percentile():
    run = measured(step_at(10, 60))
    assert "Not enough requests for p99" in capacity(run, P99_300).note
    assert capacity(run, P99_300).value is None
    assert capacity(run, parse_sla("ttft:p95<=300ms")).value == 10


def test_a_miss_at_the_only_load_leaves_lower_loads_unknown():
    found = capacity(measured(step_at(39, 4000)), P99_300)
    assert (found.kind, found.value) == ("missed", None)


@pytest.mark.parametrize("seed", [0, 5, 6])
def test_a_brief_pass_above_the_knee_is_not_called_a_miss(seed):
    server, sla = SlotQueue(2, 0.5, 0.07, 8), parse_sla("ttft:p50<=5s")
    steps = [step_at(2.1, 10, server, seed), step_at(2.6, 20, server, seed)]
    found = capacity(measured(*steps), sla)
    assert (meets(steps[0], sla), found.kind, found.value) == (True, "unknown", None)
    assert "It met the SLA at 2.1 req/s" in found.note


@pytest.mark.parametrize("seed", [11, 15])
def test_bunched_arrivals_in_a_pass_just_below_saturation_do_not_hide_the_capacity(seed):
    run = measured(step_at(37, 200, seed=seed), step_at(50, 400, seed=seed))
    found = capacity(run, parse_sla("e2e:p50<=30s"))
    assert (found.kind, found.value) == ("estimate", pytest.approx(40, rel=0.03))
    assert found.low < 40 < found.high


def test_a_search_that_is_short_of_time_still_measures_one_light_load():
    sla = parse_sla("e2e:p50<=30s")
    steps = [step_at(37, 200), step_at(50, 400)]
    plan = next_step(steps, POISSON, sla, budget_s=60, left_s=20)
    assert plan.rate == pytest.approx(20, rel=0.1)
    steps.append(simulate(EIGHT_SLOTS, plan, seed=1))
    plan = next_step(steps, POISSON, sla, budget_s=60, left_s=18)
    assert plan.rate == pytest.approx(40, rel=0.1)


def test_a_growing_queue_fails_even_before_the_sla_breaks():
    step = step_at(46, 300)
    loose = parse_sla("ttft:p99<=10s")
    assert latency_bounds(step, "ttft", 99).exact < 10_000
    assert (step.overloaded, meets(step, loose)) == (True, False)
    assert step.throughput_rps == pytest.approx(40, rel=0.03)


def test_a_burst_vouches_only_for_the_pace_it_was_served_at():
    step = step_at(500, 120, BatchingEngine(0.009, 0.055, 0.00025, 128))
    assert step.throughput_rps < 15
    assert (capacity(measured(step), Sla()).value or 0) < 15


def test_an_invalid_step_is_left_out():
    steps = step_at(10, 2000), replace(step_at(25, 2000), invalid_reason="the client lagged")
    assert capacity(measured(*steps), P99_300).value == 10


def with_failures(count):
    rows = [
        Record(n, n, n + 0.1, n + 0.2, n + 0.2, 5, 2, 2, "reset" * (n < count)) for n in range(200)
    ]
    return open_loop_step(Records.of(rows), 1, 200, (0, 200), 0.2)


def test_a_failed_request_misses_every_limit_but_is_not_in_the_summary():
    sla = parse_sla("ttft:p99<=300ms,fail<=10%")
    assert meets(with_failures(2), sla) is True
    assert meets(with_failures(3), sla) is False
    assert with_failures(3).latency_ms["ttft"]["p99"] == pytest.approx(100)
    assert goodput_rps(with_failures(20), sla) == pytest.approx(0.9)
    assert capacity(measured(with_failures(20)), Sla()).binding == "failure rate"


def test_a_summary_answers_another_percentile_only_where_a_given_one_bounds_it():
    run = reported("m", 10, p50=100, p99=400)
    kinds = {ms: capacity(run, parse_sla(f"ttft:p95<={ms}ms")).kind for ms in (90, 300, 400)}
    assert kinds == {90: "missed", 300: "unknown", 400: "ceiling"}


def test_offered_load_is_not_capacity(library):
    sla = parse_sla("ttft:p99<=1s")
    assert capacity(library["iog-4090-llama-3-8b"], sla).value == pytest.approx(8.16, abs=0.01)
    assert capacity(library["accelmark-3090-llama-3.1-8b-int4"], sla).value == pytest.approx(
        1053.03 / 310
    )
    assert capacity(library["accelmark-3090-llama-3.1-8b-16-bit"], sla).kind == "missed"
    lab = capacity(library["serving-lab-3090-qwen2.5-7b-int4"], parse_sla("ttft:p95<=1s"))
    assert (lab.kind, lab.value) == ("at_least", 8)


limits = st.builds(
    Limit,
    st.sampled_from(["ttft", "tpot", "e2e"]),
    st.sampled_from([50, 90, 95, 99]),
    st.floats(5, 20_000),
)


@given(limits, limits, st.floats(0.05, 1), st.data())
def test_a_tighter_sla_never_raises_capacity(library, limit, extra, shrink, data):
    run = data.draw(st.sampled_from([searched(), searched(4, 1), *library.values()]))
    loose = capacity(run, Sla((limit,)))
    for tighter in (
        Sla((replace(limit, ms=limit.ms * shrink),)),
        Sla((limit, extra)),
        Sla((limit,), 0),
    ):
        tight = capacity(run, tighter)
        if loose.kind != "unknown":
            assert (tight.value or 0) <= (loose.value or 0) + 1e-9
            assert (tight.for_budget or 0) <= (loose.for_budget or 0) + 1e-9
    higher = capacity(run, Sla((replace(limit, percentile=99),)))
    assert (higher.value or 0) <= (math.inf if loose.kind == "unknown" else loose.value or 0) + 1e-9


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 1000)), min_size=1, max_size=12))
def test_the_falling_fit_is_isotonic_regression(points):
    values, weights = np.array(points).T
    expected = isotonic_regression(values, weights=weights, increasing=False).x
    assert falling_fit(values[None, :], weights)[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        (Telemetry(mean_waiting=9, peak_kv_cache_pct=100, preemptions=4), "Preemption"),
        (Telemetry(mean_waiting=9, peak_kv_cache_pct=98, preemptions=0), "KV cache full"),
        (Telemetry(mean_waiting=9, peak_kv_cache_pct=30, preemptions=0), "Queueing"),
        (Telemetry(mean_waiting=0, peak_kv_cache_pct=30, preemptions=0), "Compute"),
        (Telemetry(), None),
    ],
)
def test_it_says_why_a_model_saturates(seen, reason):
    said = why_it_saturates(measured(Step(rate=9, overloaded=True, telemetry=seen)))
    assert (said and said.partition(".")[0]) == reason


BATCH = catalogue.workloads()["batch-extraction"]


def batch_capacity(server, seed):
    return capacity(
        measured(*search(server, Sla(), 120, seed, BATCH), searched_sla=Sla()), Sla()
    ).value


def test_a_quick_batch_search_of_slow_requests_does_not_stop_at_one_client():
    assert batch_capacity(BatchingEngine(0.02, 0.05, 0.0002, 1000), 1) > 1  # alone it does 0.05


def test_batch_capacity_is_the_long_hold_and_not_the_luckiest_probe():
    found = [batch_capacity(SlotQueue(8, 0.05, 0.01, 64, True), seed) for seed in range(12)]
    assert found == pytest.approx([11.76] * 12, rel=0.06)


def test_with_no_latency_limit_one_overloaded_step_gives_capacity():
    assert capacity(measured(step_at(80, 800)), Sla()).value == pytest.approx(40, rel=0.02)


def test_a_server_that_is_only_filling_up_is_not_overloaded():
    roomy = SlotQueue(10_000, 0.05, 0.03, 128)
    assert not any(step_at(20, 100, roomy, seed).overloaded for seed in range(60))


def test_a_slight_overload_does_not_report_the_offered_rate():
    assert np.median([step_at(44, 200, seed=seed).throughput_rps for seed in range(40)]) < 41


def test_a_ramp_answers_from_the_levels_that_it_passed_through():
    plan = StepPlan(concurrency=64, ramp_s=120, duration_s=144)
    whole = simulate(SlotQueue(32, 0.05, 0.01, 51), plan, seed=1)
    levels = ramp_levels(whole)
    assert [step.concurrency for step in levels] == [4, 12, 20, 28, 36, 44, 52, 60, 64]
    assert sum(len(step.records) for step in levels) == len(whole.records)
    found = capacity(measured(*levels), parse_sla("ttft:p99<=60ms"))
    assert (found.kind, found.value) == ("ceiling", pytest.approx(28 / 0.55, rel=0.03))


def test_a_knee_that_too_few_requests_vouch_for_is_not_named_as_the_bound():
    found = capacity(measured(step_at(5, 150), step_at(25, 30), step_at(60, 60)), P99_300)
    assert (found.kind, found.binding, found.value <= 5) == ("at_least", None, True)
    assert "too short to show p99" in found.note


@pytest.mark.parametrize("mean", arrival_bunching.POISSON_MEANS[::19])
def test_the_poisson_tail_agrees_with_scipy(mean):
    share = arrival_bunching.DENSEST_SHARE
    edge = max(1, poisson.ppf(1 - share, mean))
    excess = mean * poisson.sf(edge - 1, mean) - edge * poisson.sf(edge, mean)
    assert arrival_bunching.poisson_mean_with_tail(edge + excess / share) == pytest.approx(
        mean, rel=1e-9
    )
