"""The four vendor articles: their conclusions and their faults, from the figures alone."""

import pytest

from bench.compare.decision import decide
from bench.compare.report.comparison import sections
from bench.core.assumptions import Assumptions
from bench.core.note import texts
from bench.core.paths import PACKAGE
from bench.store.runs import peers_of
from tests.helpers import P99_300, question_on


@pytest.fixture
def article(library, db):
    def decision(a, b, rents=(), quality=(), **assumed):
        runs = library[a], library[b]
        given, peers = Assumptions(**assumed), peers_of(db, runs)
        return decide(question_on(*runs, given=given, rents=rents, quality=quality, peers=peers))

    return decision


def points(decision, title):
    return " ".join(next(s for s in sections(decision) if s.title.startswith(title)).points)


FIRST = ("api-1-mistral-7b", "api-1-gemma-2-9b")
SECOND = ("api-2-deepseek-7b", "api-2-mistral-7b")
THIRD = ("api-3-llama-3-8b", "api-3-gemma-2-9b")
BATCH = ("batch-llama-3-8b", "batch-gemma-2-9b")


def test_first_both_pass_and_mistral_serves_42_percent_more(article):
    decision = article(*FIRST, sla=P99_300, peak_rps=50, rents=(100, 100))
    assert (decision.verdict.outcome, decision.verdict.winner) == ("both_pass", "a")
    assert [side.tightest.ms for side in decision.assessments] == [55, 31]
    assert [side.bill.servers for side in decision.assessments] == [3, 4]
    assert "42% more" in decision.verdict.reason
    assert "These figures are what a vendor's article claims" in decision.verdict.reason
    assert "Apache 2.0" in points(decision, "Choose Mistral")
    assert "safety tuning" in points(decision, "Choose Gemma")
    assert article(*FIRST, sla=P99_300, priority="safety").verdict.winner == "b"


def test_second_mistral_is_cheaper_until_it_needs_a_second_server(article):
    decision = article(*SECOND, peak_rps=20, utilisation=1)
    assert decision.verdict.winner == "a"
    assert [(s.bill.servers, s.bill.monthly) for s in decision.assessments] == [(1, 108), (2, 186)]
    assert "Below 12.4 req/s, Mistral 7B wins." in points(decision, "What would change")
    assert "under £54 a month" in points(decision, "What would change")
    assert article(*SECOND, peak_rps=12.4, utilisation=1).verdict.winner == "b"
    assert article(*SECOND, peak_rps=12.41, utilisation=1).verdict.winner == "a"


def test_second_cannot_answer_an_sla_that_it_gives_no_figure_for(article):
    decision = article(*SECOND, sla=P99_300, peak_rps=20)
    assert (decision.verdict.outcome, decision.verdict.winner) == ("not_enough_evidence", None)
    assert (
        decision.assessments[0].bill.servers,
        decision.assessments[1].tightest.ms,
        decision.assessments[1].tightest.at_least_ms,
    ) == (
        None,
        None,
        75,
    )


def test_third_gemma_has_the_better_median_but_fails_on_its_tail(article):
    decision = article(*THIRD, sla=P99_300)
    assert (decision.verdict.outcome, decision.verdict.winner) == ("one_passes", "a")
    assert (
        decision.assessments[1].tightest.ms,
        decision.assessments[1].capacity.value,
    ) == (-109, None)
    assert "serves 31% more" in points(decision, "Benchmark")
    assert "Gemma 2 9B has the better median TTFT (69 ms against 88 ms)" in points(
        decision, "Benchmark"
    )
    assert "quality" in points(decision, "Choose Gemma")


def test_batch_llama_moves_more_tokens_for_less_though_gemma_is_busier(article):
    decision = article(*BATCH)
    assert decision.verdict.winner == "a"
    assert "12% more tokens" in decision.verdict.reason
    assert "47% as much" in points(decision, "Benchmark")
    assert "Gemma 2 9B keeps the GPU busier (94% against 89%)" in points(decision, "Benchmark")
    assert "quality" in points(decision, "Choose Gemma")
    assert article(*BATCH, priority="quality", quality=(66, 71)).verdict.winner == "b"


@pytest.mark.parametrize(
    ("runs", "doubt"),
    [
        (FIRST, "Mistral 7B: the same stated set-up gives 22.5 req/s here and 12.4"),
        (FIRST, "Gemma 2 9B: the same stated set-up gives 15.8 req/s here and 17.2"),
        (THIRD, "Sizeup takes it to be the wait for an answer to start (TTFT)"),
        (SECOND, "225 ms cannot be end to end: reading 3.9 GB of weights at 936 GB/s"),
        (SECOND, "128 tokens, takes 0.53 s"),
        (SECOND, "64 clients at 24.4 req/s imply 2.6 s a request"),
        (SECOND, "480 KiB a token against 128 KiB"),
        (SECOND, "DeepSeek 7B: the source claims a context of 32,768 tokens; it is 4,096"),
        (BATCH, "imply about $68 and $129 a month for the same card"),
    ],
)
def test_what_does_not_add_up_is_found(article, runs, doubt):
    assert doubt in " ".join(texts(article(*runs).doubts))


def test_sound_sources_raise_no_doubt(library, article):
    for run_id in library:
        if not library[run_id].claims.by_vendor:
            assert article(run_id, run_id).doubts == []


def test_no_rule_knows_a_model_or_an_article():
    rules = [path for path in (PACKAGE / "compare").rglob("*.py") if path.name != "examples.py"]
    assert len(rules) > 20
    for path in [*rules, *(PACKAGE / "report").glob("*.py")]:
        text = path.read_text().lower()
        assert not any(
            name in text for name in ("mistral", "gemma", "llama", "deepseek", "api-1")
        ), path
