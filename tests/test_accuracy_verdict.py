import math

import pytest
from msgspec.structs import replace

from bench.compare.advice import reasons_to_choose
from bench.compare.cost import per_1000_correct
from bench.compare.decision import decide
from bench.compare.pricing import repriced
from bench.compare.regression import check_accuracy
from bench.compare.report import accuracy, comparison
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.money import Money
from bench.core.note import texts
from bench.core.option_groups import AssumptionOptions
from bench.core.prices import Price, PriceBook
from bench.core.question import Question
from bench.service.assumptions import assumptions_from
from bench.stats.accuracy import proportion
from sizeup.requests import request_from
from tests.helpers import P99_300, candidate_of, reported, searched, with_values
from tests.scores import scored
from tests.test_figures import assert_valid

RENT = {"monthly": Price(Money(100, "GBP"))}


def right(correct, items=1000, **changes):
    return scored("1" * correct + "0" * (items - correct), **changes)


def asked(*scores, field="score", **assumed):
    """Big is the dearest and Small the cheapest."""
    runs = [reported(name, rps) for name, rps in (("Big", 10), ("Small", 40), ("Mid", 20))]
    candidates = (
        candidate_of(run, RENT, **{field: x}) for run, x in zip(runs, scores, strict=False)
    )
    return Question(tuple(candidates), Assumptions(**{"peak_rps": 100} | assumed))


def verdict(*scores, **assumed):
    return decide(asked(*scores, **assumed)).verdict


@pytest.mark.parametrize(
    ("big", "small", "assumed", "winner"),
    [
        (950, 930, {"min_accuracy_pct": 90}, "b"),
        (950, 850, {"min_accuracy_pct": 90}, "a"),
        (905, 950, {"min_accuracy_pct": 90}, "b"),
        (950, 945, {"tolerated_loss_pts": 2}, "b"),
        (950, 900, {"tolerated_loss_pts": 2}, "a"),
        (950, 900, {"priority": "quality"}, "a"),
        (950, 948, {"priority": "quality", "tolerated_loss_pts": 2}, "b"),
        (950, 950, {"priority": "quality"}, "b"),
    ],
)
def test_the_cheapest_that_is_good_enough_wins(big, small, assumed, winner):
    assert verdict(right(big), right(small), **assumed).winner == winner


@pytest.mark.parametrize("assumed", [{"min_accuracy_pct": 92}, {"tolerated_loss_pts": 2.5}])
def test_an_interval_that_straddles_is_not_enough_evidence(assumed):
    found = verdict(right(950), right(930), **assumed)
    assert (found.outcome, found.winner) == ("not_enough_evidence", None)
    assert "more items would settle it. Big meets your requirements." in found.reason
    assert found.headline.endswith("Small is less accurate than Big by 2.0 points.")


def test_none_may_be_accurate_enough():
    found = verdict(right(700), right(700), min_accuracy_pct=90)
    assert found.headline == "Neither model meets your requirements."
    assert "under your minimum of 90%" in found.reason


def test_a_loss_is_held_against_the_most_accurate_wherever_it_stands():
    assert verdict(right(900), right(900), right(960), tolerated_loss_pts=2).winner == "c"


@pytest.mark.parametrize("priority", ["cost", "throughput", "latency", "quality", "safety"])
def test_a_clear_loss_is_in_the_headline_whatever_the_priority(priority):
    kind = {"judge": "judge", "is_smoke_test": True}
    headline = verdict(right(950, **kind), right(900, **kind), priority=priority).headline
    assert "accurate than" in headline
    assert "by 5.0 points (model-judged, a smoke test)" in headline


def test_a_loss_that_may_be_chance_is_bounded_and_not_in_the_headline():
    found = verdict(right(950), right(948))
    assert found.headline == "Choose Small."
    assert "may be up to 0.7 points less accurate than Big" in found.reason


@pytest.mark.parametrize("missing", [None, scored("---")])
def test_no_score_is_unknown_and_never_zero(missing):
    for assumed in ({"min_accuracy_pct": 50}, {"tolerated_loss_pts": 5}, {"priority": "quality"}):
        decision = decide(asked(right(950), missing, **assumed))
        assert decision.verdict.outcome == "not_enough_evidence"
        assert "Accuracy on tickets is unknown for Small." in texts(decision.caveats)
        assert "load test" not in decision.verdict.reason
    assert [x.value for x in comparison.full_report(decision).cards[1].figures[-2:]] == [
        "unknown"
    ] * 2


def test_safety_rests_on_the_marks_where_there_are_any():
    def safest(*scores):
        return verdict(*scores, field="safety", priority="safety")

    found = safest(right(950, judge="j"), right(800, judge="j"))
    assert found.winner == "a"
    assert "model-judged" in found.reason
    assert safest(right(950), right(949)).outcome == "too_close"
    assert safest(right(950), None).next_step == "Evaluate Small on it."


def test_what_was_not_plainly_marked_and_unlike_lengths_are_said():
    odd = scored("11uuc--0", unasked=4, input_tokens=900, output_tokens=3)
    said = " ".join(
        texts(decide(asked(odd, right(5, 8), input_tokens=100, output_tokens=4)).caveats)
    )
    assert "2 unreadable and 1 cut off, counted as not correct; 2 failed and 4 not asked" in said
    assert "requests of 100 tokens in and 4 out, but the task's have 900 tokens in and 3" in said


def test_the_cost_of_a_correct_answer_carries_both_uncertainties():
    given = Assumptions(sla=P99_300, peak_rps=2000)
    candidate = candidate_of(searched(), RENT, score=right(80, 100))
    side = decide(Question((candidate, candidate), given)).assessments[0]
    found, share, bill = per_1000_correct(side, given), proportion(80, 100), side.bill
    assert found.value == pytest.approx(bill.per_1000_requests / 0.8)
    assert found.high == pytest.approx(bill.per_1000_requests / share.low)
    assert bill.monthly_low < bill.monthly
    both = math.hypot(math.log(bill.monthly / bill.monthly_low), math.log(share.high / 0.8))
    assert found.low == pytest.approx(found.value / math.exp(both))
    assert per_1000_correct(side, replace(given, peak_rps=None)) is None
    assert per_1000_correct(with_values(side, prices={}), given) is None
    assert per_1000_correct(with_values(side, score=right(0)), given) is None


def test_the_front_leaves_out_what_is_dearer_and_no_better():
    decision = decide(asked(right(950), right(900), right(890)))
    (chart,) = accuracy.charts(decision)
    assert "both cheaper and more accurate than Small or Big." in chart.note
    unpriced = Question(tuple(replace(x, prices={}) for x in decision.question.candidates))
    assert_valid([chart, *accuracy.charts(decide(unpriced))])


def test_a_question_that_is_rebuilt_keeps_its_scores():
    question = asked(right(950), right(900))
    assert [x.score for x in repriced(question, PriceBook()).candidates] == [
        right(950),
        right(900),
    ]


@pytest.mark.parametrize(
    ("second", "tolerated", "status"),
    [
        (900, None, 1),
        (948, None, 0),
        (990, None, 0),
        (900, 2, 1),
        (930, 5, 0),
        (930, 2, 3),
        (None, 2, 3),
    ],
)
def test_a_pipeline_fails_on_a_significant_loss_beyond_the_tolerated(second, tolerated, status):
    question = asked(right(950), second and right(second), tolerated_loss_pts=tolerated)
    sides = (side for side in decide(question).assessments)
    assert check_accuracy(*sides, question.assumptions).status == status


def test_a_percentage_is_never_taken_for_a_share():
    def assumed(**keywords):
        return assumptions_from(request_from(AssumptionOptions, keywords))

    for text in ("90", "90%", " 90 %", 90.0):
        assert assumed(min_accuracy=text).min_accuracy_pct == 90
    for text, points in (("1.5", 1.5), ("0.5", 0.5), ("2 points", 2), ("0.05%", 0.05), ("0", 0)):
        assert assumed(tolerated_loss=text).tolerated_loss_pts == points
    for keywords in ({"min_accuracy": "0.9"}, {"min_accuracy_pct": "1"}, {"tolerated_loss": 0.02}):
        with pytest.raises(InputError, match="looks like a share"):
            assumed(**keywords)


def test_failed_items_cannot_carry_a_model_over_the_minimum():
    flaky = scored("1" * 800 + "0" * 40 + "-" * 160)
    found = verdict(right(950), flaky, min_accuracy_pct=90)
    assert found.outcome == "not_enough_evidence"
    assert "160 items have no mark" in str(found)
    assert verdict(right(950), scored("1" * 950 + "-" * 50), min_accuracy_pct=90).winner == "b"


def test_a_winner_with_no_marks_says_so_and_its_rival_has_a_case():
    decision = decide(asked(right(950), None))
    assert decision.verdict.headline == "Choose Small, though its accuracy on tickets is unknown."
    (reason, *_) = reasons_to_choose(
        decision.assessments[0], decision.assessments[1], Assumptions(peak_rps=100)
    )
    assert reason.startswith("accuracy must be known: it gets 95.0%")


def test_as_many_unpriced_servers_go_to_the_clearly_more_accurate():
    pairs = (("Big", 10, 950), ("Small", 40, 700))
    candidates = (candidate_of(reported(x, rps, gpu=None), score=right(n)) for x, rps, n in pairs)
    found = decide(Question(tuple(candidates), Assumptions(peak_rps=1))).verdict
    assert (found.winner, "Both need the same number of servers" in found.reason) == ("a", True)


def test_a_circle_of_equal_bills_names_what_each_has_over_the_other():
    """Small serves more than Mid, and Mid than Big, which is clearly more accurate than Small."""
    found = verdict(right(950), right(938), right(944), peak_rps=1)
    assert (found.outcome, found.winner) == ("too_close", None)
    assert "Small serves more, and Big is more accurate by 1.2 points" in found.reason
