"""Two to eight candidates: who wins, who is tied, and that their order changes nothing."""

import io
import itertools
import random

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.compare import leaderboard
from bench.compare.decision import decide
from bench.compare.snapshot import freeze
from bench.core import catalogue
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.money import Money
from bench.core.prices import Price, PriceBook
from bench.core.question import Question
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.export.downloads import DOWNLOADS
from bench.export.text import to_markdown
from bench.stats.multiple_comparisons import bonferroni_factor
from tests.helpers import P99_300, candidate_of, on_workload, reported, searched


def rent(amount):
    return {"monthly": Price(Money(amount, "GBP"))}


def ask(*runs, prices=None, scores=None, **assumed):
    prices, scores = prices or [100] * len(runs), scores or [None] * len(runs)
    candidates = map(candidate_of, runs, map(rent, prices), scores)
    return Question(tuple(candidates), Assumptions(**{"sla": P99_300, "peak_rps": 500} | assumed))


API = catalogue.workloads()["api"]


def published(model, rps, **ttft_ms):
    """A published figure that states its lengths, so that it can be compared with a benchmark."""
    return reported(model, rps, workload=API, **ttft_ms)


def test_a_winner_is_clear_of_every_rival():
    runs = searched(4, model="four"), searched(16, model="sixteen"), searched(model="eight")
    runs = (on_workload(run, API) for run in runs)
    decision = decide(ask(*runs, published("late", 900, p99=400)))
    assert (decision.ruling.order, decision.ruling.winner) == ((1, 2, 0, 3), 1)
    assert (decision.verdict.winner, decision.verdict.outcome) == ("b", "both_pass")
    assert "for eight." in decision.verdict.reason
    assert "It also beats four. late misses p99 TTFT" in decision.verdict.reason


def test_the_group_that_is_tied_is_named_and_so_is_who_is_behind():
    twins = searched(seed=1, model="one"), searched(seed=2, model="two")
    decision = decide(ask(searched(4, model="four"), *twins))
    assert (decision.ruling.winner, sorted(decision.ruling.tied)) == (None, [1, 2])
    assert decision.verdict.headline == "Too close to call between one and two."
    assert decision.verdict.reason.endswith("beats four.")


def test_a_rival_that_cannot_be_judged_leaves_the_verdict_open():
    runs = reported("good", 20, p99=100), reported("weak", 10, p99=100), reported("mute", 30)
    verdict = decide(ask(*runs)).verdict
    assert verdict.headline == "Not enough evidence to choose between good and mute."
    assert "good beats weak" in verdict.reason


def test_more_rivals_ask_for_a_wider_gap():
    assert (bonferroni_factor(1), bonferroni_factor(7)) == pytest.approx((1, 1.372), abs=0.001)
    laggards = [published(f"slow{n}", 1, p99=100) for n in range(6)]
    ours = on_workload(searched(model="ours"), API)

    def wins(rps, others):
        question = ask(ours, published("theirs", rps, p99=100), *others, priority="throughput")
        return decide(question).ruling.winner == 0

    rates = [tenths / 10 for tenths in range(250, 330)]
    assert max(r for r in rates if wins(r, laggards)) < max(r for r in rates if wins(r, []))


@pytest.mark.parametrize("priority", ["cost", "throughput", "latency"])
def test_eight_identical_servers_get_a_winner_in_at_most_5_per_cent_of_trials(priority):
    pool = [searched(seed=seed, model=f"m{seed}") for seed in range(7000, 7040)]
    chance = random.Random(priority)
    trials = (ask(*chance.sample(pool, 8), priority=priority) for _ in range(200))
    assert sum(decide(question).ruling.winner is not None for question in trials) <= 10


@settings(max_examples=150)
@given(st.data())
def test_the_order_of_candidates_changes_nothing(library, data):
    pool = [
        searched(),
        searched(4, model="four"),
        searched(seed=1, model="twin"),
        *library.values(),
    ]
    runs = data.draw(st.lists(st.sampled_from(pool), min_size=2, max_size=8, unique_by=id))
    prices = st.sampled_from([{}, rent(100), rent(100), rent(250)])
    candidates = [
        candidate_of(x, data.draw(prices), data.draw(st.none() | st.integers(0, 2))) for x in runs
    ]
    assumed = Assumptions(
        sla=parse_sla(data.draw(st.sampled_from(["none", "ttft:p99<=300ms", "ttft:p95<=3s"]))),
        peak_rps=data.draw(st.sampled_from([None, 3, 80])),
        priority=data.draw(st.sampled_from(["cost", "latency", "throughput", "quality", "safety"])),
    )

    def result(order):
        decision = decide(Question(tuple(order), assumed))
        ids, ruling = [one.run.id for one in order], decision.ruling
        bills = {one.run.id: one.bill for one in decision.assessments}
        return ruling.outcome, [ids[n] for n in ruling.order], [ids[n] for n in ruling.tied], bills

    assert result(candidates) == result(data.draw(st.permutations(candidates)))
    words = to_markdown(freeze(Question(tuple(candidates), assumed))).decode().replace(".", " ")
    assert not set(words.split()) & {"nan", "inf", "None", "£inf"}


def test_no_or_nine_candidates_are_refused():
    for count in (0, 9):
        with pytest.raises(InputError, match="between 1 and 8"):
            decide(ask(*[searched()] * count))


def test_the_headline_names_a_gap_in_quality():
    runs = reported("cheap", 20, p99=100), reported("clever", 10, p99=100)
    assert decide(ask(*runs, scores=[60, 92])).verdict.headline == (
        "Choose cheap, though you score it 60 against 92 for clever."
    )
    assert decide(ask(*runs, scores=[92, 60])).verdict.headline == "Choose cheap."


def with_settings(run, name, **chosen):
    return replace(run, id=name, setup=Setup(gpu="RTX 3090", settings=EngineSettings(**chosen)))


def test_a_model_that_meets_itself_is_told_apart_by_what_differs():
    runs = [
        with_settings(searched(), f"{precision}-{most}", precision=precision, max_num_seqs=most)
        for precision, most in (("int4", 8), ("int4", None), ("fp8", 8))
    ]
    assert [one.name for one in decide(ask(*runs)).assessments] == [
        "model (INT4, 8 sequences)",
        "model (INT4, default sequences)",
        "model (FP8)",
    ]


def test_eight_candidates_are_in_every_chart_and_export(tmp_path):
    runs = [searched(slots, model=f"model-{slots}") for slots in range(4, 12)]
    snapshot = freeze(ask(*runs))
    for chart in snapshot.report.charts:
        owners = [owner for _, owner in chart.grid.legend] if chart.grid else []
        assert {*owners, *(series.owner for series in chart.series)} >= set("abcdefgh")
    assert "winner" not in snapshot.figures
    for suffix, download in DOWNLOADS.items():
        data = download.write(snapshot)
        if suffix == ".xlsx":
            data = str(list(openpyxl.load_workbook(io.BytesIO(data)).active.values)).encode()
        assert all(run.model.encode() in data for run in runs), suffix


@pytest.mark.parametrize("by", ["cost", "capacity"])
def test_the_leaderboard_is_the_same_ranking(by):
    pool = [searched(slots, seed, f"m{slots}-{seed}") for slots in (4, 8) for seed in (0, 1, 2)]
    pool = [replace(run, setup=Setup(gpu="RTX 3090")) for run in pool]
    for runs in itertools.combinations(pool, 3):
        question = ask(*runs, priority="cost" if by == "cost" else "throughput")
        ruling, standings = (
            decide(question).ruling,
            [leaderboard.assess_run(x, P99_300) for x in runs],
        )
        board = leaderboard.ranked(
            standings, question.assumptions, PriceBook({"RTX 3090": rent(100)}), by
        )
        assert [entry.name for entry in board] == [runs[n].model for n in ruling.order]
        assert [entry.name for entry in board if entry.tied] == [runs[n].model for n in ruling.tied]


def test_measuring_one_candidate_is_not_said_to_settle_a_tie_between_others(cli):
    names = ("api-1-mistral-7b", "api-3-llama-3-8b", "api:openai/gpt-4o-mini")
    options = ("--sla", "ttft:p99<=300ms", "--peak-rps", 50, "--price", 100, "--json")
    said = cli("compare", *names, *options).json
    assert said["verdict"].endswith("Mistral 7B is too close to call with LLaMA 3 8B.")
    assert said["candidates"][2]["capacity_rps"]["note"] == "Nothing has been measured."
