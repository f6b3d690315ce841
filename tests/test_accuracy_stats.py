import pytest

from bench.evaluate.accuracy_wording import difference_sentence, figure, percent
from bench.stats.accuracy import (
    accuracy,
    difference,
    items_to_reach,
    items_to_settle,
    paired,
    proportion,
)
from benchmarks.accuracy_coverage import accuracy_coverage, cells, paired_coverage
from tests.scores import scored


def test_accuracy_leaves_out_failed_items_and_counts_unreadable_ones_as_not_correct():
    assert accuracy(scored("11uc0---")).value == 0.4
    assert accuracy(scored("--")) is None
    assert figure(scored("--")) == figure(None) == "unknown"


def test_the_interval_is_the_exact_binomial_one():
    assert proportion(30, 30) == pytest.approx((1, 0.025 ** (1 / 30), 1))
    assert proportion(0, 30) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 30)))
    assert (percent(0.99999), percent(1)) == ("99.9%", "100.0%")


def test_a_difference_is_paired_by_number_on_the_items_that_both_had_marked():
    found = difference(scored("1101-1"), scored("0110", numbers=(2, 3, 4, 5)))
    assert (found.value, found.only_first, found.only_second, found.items) == (0, 1, 1, 3)
    assert difference(scored("1"), scored("1", numbers=(2,))) is None
    assert difference(scored("1"), scored("1", task_key="another")) is None
    assert difference(scored(""), scored("1")) is None


def test_both_intervals_cover_and_equals_seldom_get_a_winner():
    assert min(accuracy_coverage(proportion, 30, [x / 100 for x in range(5, 100)])) >= 0.95
    for cell in cells(30):
        assert paired_coverage(paired, *cell) >= (0.95 if cell[1] == cell[2] else 0.93)


def test_the_items_asked_for_do_settle_it():
    found = paired(20, 14, 300)
    times = 1 + items_to_settle(found) / 300
    assert paired(round(20 * times), round(14 * times), round(300 * times)).is_clear
    assert items_to_settle(paired(9, 9, 300)) is None
    items = 100 + items_to_reach(scored("1" * 93 + "0" * 7), 0.9)
    assert proportion(round(0.93 * items), items).low > 0.9


def test_a_difference_in_words():
    assert difference_sentence("B", "A", paired(152, 209, 1319)) == (
        "A is better than B by 4.3 points (1.5 to 7.2), on 1,319 shared items."
    )
    assert difference_sentence("A", "B", paired(0, 0, 300)).endswith(
        "up to 1.1 points less accurate than the other."
    )
    assert difference_sentence("A", "B", paired(20, 14, 300)).endswith(
        "B may be up to 6.1 points less accurate. About 2,100 more items would settle it."
    )
