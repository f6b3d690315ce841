"""Bundles, labels, deletion, the leaderboard and the regression check."""

import gzip
import math
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.compare import best_run, leaderboard
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.money import Money
from bench.core.prices import Price, PriceBook
from bench.core.request_records import Record, Records
from bench.core.run import Answer, Run, RunSize
from bench.core.setups import Setup
from bench.core.step import Step, Telemetry, TelemetrySample
from bench.core.workload import Message, Prompt, Upload, Workload, from_upload
from bench.formats.bundle import read_bundle, write_bundle
from bench.report.repeat_commands import repeat_command
from bench.service import bundles
from bench.store import runs
from bench.store.database import open_store
from tests.helpers import P99_300, reported, searched

seconds = st.floats(0, 1e6)
maybe = st.just(math.nan) | seconds
tokens = st.just(math.nan) | st.integers(0, 10**6).map(float)
records = st.lists(
    st.builds(
        Record,
        seconds,
        maybe,
        maybe,
        maybe,
        seconds,
        tokens,
        tokens,
        tokens,
        st.sampled_from(["", "http 429"]),
        tokens,
        tokens,
        tokens,
    ),
    min_size=1,
    max_size=5,
).map(Records.of)
steps = st.builds(
    Step,
    rate=st.none() | st.floats(0.001, 1e5),
    throughput_rps=st.none() | seconds,
    latency_ms=st.dictionaries(
        st.sampled_from(["ttft", "e2e"]),
        st.dictionaries(st.sampled_from(["mean", "p99.9"]), seconds),
    ),
    invalid_reason=st.none() | st.text(),
    telemetry=st.builds(
        Telemetry,
        power_w=st.none() | seconds,
        samples=st.tuples(st.builds(TelemetrySample, seconds)),
    ),
    records=st.none() | records,
)
any_runs = st.builds(
    Run,
    id=st.uuids().map(str),
    model=st.text(),
    source=st.sampled_from(["measured", "imported", "reported"]),
    workload=st.builds(Workload, name=st.text(), output_tokens=st.none() | st.integers(1, 999)),
    setup=st.builds(
        Setup, gpu=st.none() | st.text(), command=st.lists(st.text(), max_size=3).map(tuple)
    ),
    steps=st.lists(steps, min_size=1, max_size=3).map(tuple),
    searched_sla=st.none() | st.just(P99_300),
    answers=st.tuples(st.builds(Answer)),
    label=st.text(),
)


@given(st.lists(any_runs, min_size=1, max_size=3, unique_by=lambda run: run.id))
def test_runs_go_from_store_to_bundle_to_store_without_loss(tmp_path_factory, originals):
    folder = tmp_path_factory.mktemp("stores")
    with open_store(folder / "host.sqlite") as host, open_store(folder / "laptop.sqlite") as laptop:
        runs.merge_runs(host, originals)
        bundle = read_bundle(
            "b", bundles.bundle_of(host, [run.id for run in originals], False, with_locations=True)
        )
        assert len(runs.merge_runs(laptop, bundle.runs)) == len(originals)
        assert runs.merge_runs(laptop, bundle.runs) == []
        assert [runs.load_run(laptop, run.id) for run in originals] == originals


def test_the_command_line_moves_runs_and_prompts_only_when_asked(cli, db, tmp_path, monkeypatch):
    upload = Upload(prompts=(Prompt((Message("user", "confidential"),)),))
    runs.merge_runs(
        db,
        [replace(searched(), workload=from_upload("p.csv", upload, Workload(name="w")))],
        [upload],
    )
    cli("label", "model", "before the  upgrade")
    for options, travels in (((), False), (("--with-prompts",), True)):
        assert cli("export", "-o", tmp_path / "runs.sizeup", *options).status == 0
        assert (
            b"confidential" in gzip.decompress((tmp_path / "runs.sizeup").read_bytes())
        ) == travels
    before = cli("runs", "model", "--json").json
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "other.sqlite"))
    assert cli("import", tmp_path / "runs.sizeup", "--json").json == [
        before[0] | {"already_here": False}
    ]
    assert before[0]["label"] == "before the upgrade"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"sizeup_bundle": 3, "anything": []}', "newer Sizeup"),
        (write_bundle([reported("m", 1)])[:-20], "Cannot read"),
        (gzip.compress(b"something else"), "as a Sizeup bundle"),
        (
            gzip.decompress(write_bundle([reported("m", 1, p99=5)])).replace(b"p99", b"pxx"),
            "not a percentile",
        ),
    ],
)
def test_a_newer_or_damaged_bundle_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_bundle("b", data)


def test_a_clash_of_ids_imports_nothing(db):
    runs.merge_runs(db, [searched()])
    with pytest.raises(InputError, match="different run named model"):
        runs.merge_runs(db, [reported("new", 1), searched(seed=1)])
    assert not runs.has_run(db, "new-1")


def test_deleting_takes_the_requests_too_and_spares_built_in_runs(cli, db):
    before = db["requests"].count
    runs.merge_runs(db, [searched()])
    assert cli("delete", "model", "--yes").status == 0
    assert (runs.has_run(db, "model"), db["requests"].count) == (False, before)
    assert "built in" in cli("delete", "api-1-mistral-7b", "--yes").err


def test_the_repeat_command_repeats_the_run(cli, ruler):
    options = [
        "--input-tokens",
        40,
        "--output-tokens",
        3,
        "--arrival",
        "bursty",
        "--natural-stop",
        "--rate",
        50,
    ]
    (first,) = cli(
        "measure", "ruler", "--endpoint", ruler(), *options, "--requests", 9, "--json"
    ).json
    with open_store() as db:
        command = shlex.split(repeat_command(runs.load_run(db, first["id"])))
    (second,) = cli(*command[1:], "--json").json
    assert [second[key] for key in ("workload", "seed", "setup")] == [
        first[key] for key in ("workload", "seed", "setup")
    ]
    assert (second["steps"][0]["rate"], second["steps"][0]["requests"]) == (50, 9)


def test_the_leaderboard_ranks_like_with_like_and_finds_the_front():
    weak = reported("weak", 8, p99=100)
    board = [
        reported("big", 40, "H100 PCIe", p99=100),
        reported("good", 20, p99=100),
        reported("weak", 10, p99=100),
        reported("late", 90, p99=900),
        reported("unpriced", 30, "A40", p99=100),
        reported("other", 99, workload=Workload(name="rag", second_hand=True), p99=1),
        replace(reported("guess", 99, p99=1), source="predicted"),
        replace(weak, source="imported", steps=(replace(weak.steps[0], rate=8),)),
    ]
    contenders = [
        best_run.best_of(group, {run.id: RunSize.of(run) for run in group}, lambda _: True)
        for group in leaderboard.set_ups(board, board[0].workload)
    ]
    assumed = Assumptions(sla=P99_300, peak_rps=30)
    rents = {"RTX 3090": 100, "H100 PCIe": 900}
    prices = PriceBook({gpu: {"monthly": Price(Money(rent, "GBP"))} for gpu, rent in rents.items()})
    standings = [leaderboard.assess_run(run, assumed.sla) for run in contenders]
    by_cost = leaderboard.ranked(standings, assumed, prices, "cost")
    assert [(e.name, e.assessment.bill.monthly, e.on_pareto_front) for e in by_cost] == [
        ("weak", 500, True),  # the only benchmark, so it comes before the claims
        ("good", 200, True),
        ("big", 900, True),
        ("unpriced", None, False),
        ("late", None, False),
    ]
    assert [e.name for e in leaderboard.ranked(standings, assumed, prices, "capacity")][:3] == [
        "weak",
        "big",
        "unpriced",
    ]


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (lambda: searched(seed=1, model="new"), 0),
        (lambda: searched(16, model="new"), 0),
        (lambda: searched(4, model="new"), 1),
        (lambda: replace(reported("m", 50, p99=400), id="new"), 1),
        (lambda: replace(reported("m", 50, p50=100), id="new"), 3),
    ],
)
def test_the_regression_check_fails_only_on_evidence(cli, db, second, status):
    runs.merge_runs(db, [searched(), second()])
    arguments = ("compare", "model", "new", "--sla", P99_300, "--json")
    result = cli(*arguments, "--fail-if-worse")
    assert (result.status, "winner" in result.json, cli(*arguments).status) == (status, True, 0)
