"""The search's published figures, on fewer trials, and the floor of failures and stalls."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.compare.decision import decide
from bench.core.arrivals import StepPlan
from bench.core.assumptions import Assumptions
from bench.core.request_records import Records
from bench.core.sla import Limit, Sla, parse_sla
from bench.stats.capacity import capacity
from bench.stats.stalls import stalls_s
from bench.stats.step_summary import open_loop_step
from benchmarks import awkward
from benchmarks.queues import BatchingEngine, SlotQueue, search, simulate
from tests.helpers import EIGHT_SLOTS, EIGHT_SLOTS_CAPACITY, P99_300, measured, question_on, trial
from tests.test_capacity import BATCH, step_at

FEW_LONG_ANSWERS_CAPACITY = 20.8


def found(case, trials=10):
    return [capacity(trial(case, seed), P99_300) for seed in range(trials)]


def holds(estimate, truth):
    return bool(estimate.value) and estimate.low <= truth <= estimate.at_best


def verdict(case, first, second):
    runs = trial(case, first), trial(case, second)
    return decide(question_on(*runs, given=Assumptions(sla=P99_300))).verdict


def test_a_plain_server_is_measured_closely():
    plain = found("8 slots", 20)
    assert np.median([abs(c.value / EIGHT_SLOTS_CAPACITY - 1) for c in plain]) <= 0.02
    assert np.median([(c.high - c.low) / 2 / c.value for c in plain]) <= 0.08
    assert sum(holds(c, EIGHT_SLOTS_CAPACITY) for c in plain) >= 19
    assert {c.note for c in plain} == {""}


def test_an_outage_leaves_the_interval_true():
    assert sum(holds(c, EIGHT_SLOTS_CAPACITY) for c in found("an outage")) >= 9


def test_a_few_long_answers_do_not_flatter_the_low_end_or_pass_for_stalls():
    estimates = found("a few long answers")
    assert sum(c.low > FEW_LONG_ANSWERS_CAPACITY for c in estimates) <= 1
    assert not any("stall" in c.note for c in estimates)


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ("stalls", "for about 1 s each time"),
        ("a rare long pause", "stalled"),
        ("2% failures", "at light loads and heavy ones alike"),
        ("every 50th fails", "at light loads and heavy ones alike"),
        ("failures in bunches", "in bunches"),
    ],
)
def test_where_no_rate_passes_no_capacity_is_stated_and_the_cause_is_named(case, named):
    estimates = found(case)
    assert sum(bool(c.value) for c in estimates) <= 1
    assert sum(named in c.note for c in estimates) >= 9


def test_the_verdict_says_how_often_a_server_stalls_and_for_how_long():
    said = verdict("stalls", 0, 1)
    assert said.outcome == "neither_passes"
    assert any(f"stalls of about 1 s every {every} s" in said.reason for every in range(18, 24))


def test_identical_failing_servers_get_no_winner():
    assert [verdict("2% failures", n, n + 1).winner for n in range(9)] == [None] * 9


def test_an_sla_that_has_room_for_the_floor_gets_a_capacity():
    loose = parse_sla("ttft:p75<=300ms,fail<=5%")
    for case in ("stalls", "2% failures"):
        assert capacity(trial(case, 0), loose).low > 20


def test_failures_within_the_allowance_are_named_and_never_called_fatal():
    estimates = found("0.7% failures")
    assert all("requests failed" in c.note and c.kind != "none" for c in estimates)
    assert all(holds(c, 30.9) for c in estimates if c.value)
    assert sum(bool(c.value) for c in estimates) >= 5


def test_failures_that_come_with_load_are_no_floor():
    assert sum(holds(c, 31.9) for c in found("sheds load")) >= 9


@dataclass(frozen=True)
class FallsOver(awkward.EightSlots):
    def refusal(self, source, now_s, random):
        return "http 503" if (source.plan.rate or 0) > 20 else ""


def test_a_server_that_falls_over_at_a_load_has_a_capacity_below_it():
    estimate = capacity(measured(*search(FallsOver(), P99_300, 300, 1)), P99_300)
    assert 15 < estimate.low <= 20 <= estimate.high


def test_one_small_clean_step_does_not_outweigh_a_long_failing_one():
    steps = step_at(5, 110), step_at(25, 3000, awkward.Failing())
    assert meets_nothing(measured(*steps), P99_300)


def test_a_batch_that_keeps_failing_is_not_priced_from_a_lucky_probe():
    for seed in range(4):
        assert meets_nothing(measured(*search(awkward.Failing(), Sla(), 120, seed, BATCH)), Sla())


def meets_nothing(run, sla):
    estimate = capacity(run, sla)
    return not estimate.value and "requests failed" in estimate.note


def frozen(step, from_s, to_s, columns):
    table = step.records.table.copy()
    for column in columns:
        table[column][(table[column] > from_s) & (table[column] < to_s)] = to_s
    return open_loop_step(Records(table), step.rate, 30, step.window_s, EIGHT_SLOTS.alone_s)


def test_a_silence_is_a_stall_only_if_the_client_kept_sending():
    step, replies = step_at(20, 600), ("first_token_s", "last_token_s", "done_s")
    assert stalls_s(frozen(step, 10, 12, replies), 0.05) == [pytest.approx(2, abs=0.15)]
    assert stalls_s(frozen(step, 10, 12, ("sent_s", *replies)), 0.05) == []


@pytest.mark.parametrize(
    ("server", "rate"),
    [
        (awkward.FewLongAnswers(), 38),
        (SlotQueue(1, 0.05, 0.02, 100, True), 0.45),
        (BatchingEngine(0.02, 0.4, 0.001, 20), 1.8),
    ],
)
def test_queueing_and_prefill_are_no_stall(server, rate):
    step = simulate(server, StepPlan(rate=rate, requests=3000), seed=1)
    assert step.latency_ms["ttft"]["p99"] > 1500
    assert stalls_s(step, step_at(0.01, 5, server).median_ms("ttft") / 1000) == []


@given(
    st.sampled_from(["a short stall", "stalls", "0.7% failures", "sheds load"]),
    st.builds(
        Limit,
        st.sampled_from(["ttft", "e2e"]),
        st.sampled_from([50, 90, 95, 99]),
        st.floats(100, 2000),
    ),
    st.floats(0.3, 1),
)
def test_a_tighter_sla_never_raises_capacity_over_a_floor(case, limit, shrink):
    run = trial(case, 0)
    loose = capacity(run, Sla((limit,), 0.05))
    tighter = Limit(limit.metric, limit.percentile, limit.ms * shrink)
    for sla in (Sla((tighter,), 0.05), Sla((limit,), 0.05 * shrink**3)):
        tight = capacity(run, sla)
        if tight.value:
            assert tight.value <= loose.value + 1e-9
            assert tight.low <= loose.low + 1e-9
