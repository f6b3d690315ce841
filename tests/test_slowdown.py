"""The exit statuses of `sizeup compare`'s two checks."""

import pytest
from msgspec.structs import replace

from bench.compare.slowdown import check_slowdown
from bench.core.arrivals import send_times
from bench.core.evidence import evidence_from
from bench.core.request_records import Records
from bench.stats.step_summary import open_loop_step
from bench.store import runs
from benchmarks.queues import POISSON, SlotQueue, search
from tests.helpers import P99_300, measured, reported, searched


def slowdown(first, second, *limits):
    return check_slowdown(evidence_from(first), evidence_from(second), *limits)


def one_step(name, slower=1.0, rate=10, tail=1.0):
    """An idle server, far inside the SLA. `tail` slows one request in twenty."""
    rows = []
    for number, at in enumerate(send_times(POISSON, (), rate, 600, 1, 0)):
        first = at + (0.02 + number % 7 / 5000) * slower * (1 if number % 20 else tail)
        last = first + 0.03 * slower
        rows.append((at, at, first, last, last, 16, 16, 16, ""))
    step = open_loop_step(Records.of(rows), rate, 600 / rate, (0, 600 / rate), 0.05 * slower)
    return measured(step, model=name)


@pytest.mark.parametrize(
    ("second", "options", "status", "message"),
    [
        ({"slower": 3}, "--fail-if-worse", 3, "Cannot tell"),
        ({"slower": 3}, "--fail-if-worse --priority latency", 3, "no upper bound"),
        ({"slower": 3}, "--max-slowdown 20", 1, "(+200%), which is over the 20% allowed"),
        ({"slower": 3}, "--max-slowdown 20 --fail-if-worse", 1, "Failed: at 10 req/s"),
        ({"slower": 3}, "--max-slowdown 300", 0, "Passed"),
        ({"slower": 1.21}, "--max-slowdown 20", 3, "within noise"),
        ({"slower": 1.19}, "--max-slowdown 20", 3, "within noise"),
        ({"slower": 0.5}, "--max-slowdown 0", 0, "Passed"),
        ({}, "--max-slowdown 20", 0, "Passed"),
        ({}, "--max-slowdown 20 --fail-if-worse", 3, "Cannot tell"),
        ({"tail": 10}, "--max-slowdown 20", 1, "p99 TTFT"),
        ({"rate": 20}, "--max-slowdown 20", 3, "share no load"),
        ({}, "--max-slowdown -1", 2, "must be between"),
        ({}, "--max-slowdown nan", 2, "must be between"),
    ],
)
def test_single_steps(cli, db, second, options, status, message):
    runs.merge_runs(db, [one_step("old"), one_step("new", **second)])
    result = cli("compare", "old", "new", "--sla", P99_300, *options.split())
    assert (result.status, message in result.err) == (status, True), result.err


def test_no_check_passes_where_the_verdict_lacks_evidence(cli, db):
    runs.merge_runs(db, [searched(), searched(seed=1, model="new")])
    options = ("--sla", P99_300, "--priority", "quality", "--fail-if-worse", "--json")
    result = cli("compare", "model", "new", *options)
    assert (result.json["outcome"], result.status) == ("not_enough_evidence", 3)


def test_searches_are_compared_on_their_curves():
    slower = measured(*search(SlotQueue(8, 0.08, 0.016, 16), P99_300, 300, 1))
    assert slowdown(searched(), slower, P99_300, 20).status == 1
    assert slowdown(slower, searched(), P99_300, 0).status == 0
    assert slowdown(searched(), searched(seed=1, model="new"), P99_300, 50).status == 0


def test_runs_that_are_not_alike_cannot_pass():
    old = one_step("old")
    other_work = replace(old, workload=replace(old.workload, output_tokens=999))
    for first, second in (
        (old, other_work),
        (old, replace(old, source="predicted")),
        (reported("a", 10, p99=100), reported("b", 10, p99=100)),
    ):
        assert slowdown(first, second, P99_300, 20).status == 3
