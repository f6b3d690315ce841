"""Steps that are set aside, and how the search goes on after them."""

import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.arrivals import StepPlan
from bench.measure.outages import set_aside_if_outage, set_aside_outages
from bench.measure.search import next_step
from bench.stats.capacity import capacity
from bench.stats.step_summary import ramp_levels
from benchmarks.awkward import Away, Failing, Shedding
from benchmarks.queues import POISSON, search, simulate
from tests.helpers import EIGHT_SLOTS, EIGHT_SLOTS_CAPACITY, P99_300, measured, searched


def away(*spans, rate=20):
    """A step of ten seconds."""
    return simulate(Away(spans=spans), StepPlan(rate=rate, requests=10 * rate), seed=1)


def aside(*steps):
    return [step.set_aside == "outage" for step in set_aside_outages(steps)]


@pytest.mark.parametrize(
    ("span", "said"),
    [
        ((4, 7), "from 4 s into the step for 2.9 s"),
        ((0, 0.5), "for the step's first 0."),
        ((9.5, 20), "to its end"),
        ((0, 20), "for all"),
    ],
)
def test_an_outage_is_named_and_its_step_set_aside(span, said):
    step = set_aside_if_outage(away(span), [])
    assert (step.valid, step.set_aside) == (False, "outage")
    assert said in step.invalid_reason


def test_a_probe_that_spins_through_an_outage_is_set_aside():
    probe = simulate(Away(spans=((1, 2.5),)), StepPlan(concurrency=4, duration_s=3), seed=1)
    assert probe.failed > 2000
    assert aside(probe) == [True]


@pytest.mark.parametrize(
    "server",
    [Failing(), Failing(share=0.5), Shedding(tpot_s=1), Away(spans=((4, 4.4),))],
    ids=["a few", "half", "a full queue", "a brief bunch"],
)
def test_other_failures_stay_as_evidence(server):
    step = simulate(server, StepPlan(rate=20, requests=600), seed=1)
    assert step.failed
    assert set_aside_if_outage(step, []) is step


def test_a_second_outage_at_one_load_is_evidence():
    assert aside(away((4, 7)), away((2, 5))) == [True, False]
    assert aside(away((4, 7)), away((2, 5), rate=30)) == [True, True]


def test_an_outage_that_straddles_a_step_and_its_repeat_is_one():
    assert aside(away((8, 20)), away((0, 2))) == [True, True]
    assert aside(away((8, 20)), away((0, 2), (5, 8))) == [True, False]
    assert aside(*[away((0, 20))] * 3) == [True, True, False]


def test_a_server_that_keeps_going_away_is_measured_as_it_is():
    assert aside(*(away((4, 7), rate=rate) for rate in (10, 20, 30))) == [True, True, False]


@pytest.mark.parametrize("why", ["outage", "rate limit"])
@pytest.mark.parametrize("done", [1, 2, 5, 9])
def test_a_step_that_was_set_aside_is_repeated_and_is_no_slow_client(why, done):
    *steps, last = searched().steps[:done]
    steps += [replace(last, invalid_reason="spoilt", set_aside=why)] * 2
    plan = next_step(steps, POISSON, P99_300, 300, 200)
    assert (plan.rate, plan.concurrency) == (last.rate, last.concurrency)
    clean = [*steps[:-2], last]
    after = next_step([*steps, last], POISSON, P99_300, 300, 200)
    assert after == next_step(clean, POISSON, P99_300, 300, 200)


def test_a_ramp_that_was_set_aside_is_repeated():
    workload = catalogue.workloads()["api-ramp"]
    plan = StepPlan(concurrency=8, ramp_s=16, duration_s=20)
    levels = ramp_levels(set_aside_if_outage(simulate(Away(spans=((5, 8),)), plan, seed=1), []))
    assert {level.set_aside for level in levels} == {"outage"}
    assert next_step(levels, workload, P99_300, 600, 300).concurrency == workload.clients


def test_a_run_that_ended_in_failures_can_be_measured_longer():
    dying = [away((5, 20), rate=30), *(away((0, 20), rate=rate) for rate in (15, 8, 4))]
    inherited = [*searched().steps[:6], *dying]
    assert next_step(inherited, POISSON, P99_300, 300, 300).rate
    steps = search(EIGHT_SLOTS, P99_300, 300, 1, earlier=set_aside_outages(inherited))
    found = capacity(measured(*steps), P99_300)
    assert found.low < EIGHT_SLOTS_CAPACITY < found.high


@pytest.mark.parametrize("inherited", [0, 8])
def test_the_search_gives_up_where_everything_fails(inherited):
    earlier = searched().steps[:inherited]
    steps = search(Failing(share=1), P99_300, 300, 1, earlier=earlier)
    assert 2 <= len(steps) - inherited <= 7


@pytest.mark.parametrize("workload", ["api", "api-ramp", "batch-extraction"])
@pytest.mark.parametrize("probes", [0, 2])
def test_a_quota_caps_every_rate_and_gets_the_time(workload, probes):
    earlier = searched().steps[:probes]
    steps = search(EIGHT_SLOTS, P99_300, 300, 1, catalogue.workloads()[workload], earlier, 3.3)
    assert max(step.rate for step in steps[probes:]) <= 3.3
    assert sum(step.duration_s for step in steps[probes:] if step.rate > 3) > 240
    assert capacity(measured(*steps), P99_300).kind == "at_least"
