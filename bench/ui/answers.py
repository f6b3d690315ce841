"""Shows models' answers side by side, a page at a time, with a filter and a download."""

import math
from collections.abc import Sequence

import streamlit as st

from bench.core.evaluation import MarkedReply
from bench.evaluate.answer_list import OUTCOME_NAMES, AnswerList, View, failed_parts, shortened
from bench.export.answers import side_by_side_csv
from bench.export.markup import render_macro
from bench.ui import show
from bench.ui.server import library, require_operator

ITEMS_PER_PAGE = 20
LONGEST_TEXT, LONGEST_OPENED = 500, 10_000
"""The characters of a text that are shown at first, and on request. The download has them all."""
VIEW_NAMES: dict[View, str] = {
    "disagreements": "Where they disagree",
    "none_correct": "Where none is correct",
    "all": "All items",
    "correct": "Correct answers",
    "wrong": "Wrong answers",
    "unreadable": "Unreadable answers",
    "cut_off": "Cut-off answers",
    "failed": "Failed, and so not marked",
}


@st.fragment
def browse(names: Sequence[str], evaluation_ids: Sequence[str]) -> None:
    """Shows these evaluations' answers. It is a fragment, so turning a page redraws only this."""
    require_operator()
    with show.catch_input_errors(), library().open():  # one may have been deleted meanwhile
        _browse(names, evaluation_ids)


def _browse(names: Sequence[str], evaluation_ids: Sequence[str]) -> None:
    key = "-".join(evaluation_ids)
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    if len(names) > 1:
        options = ["All models", *names]
        chosen = bar.selectbox(
            "Answers of",
            range(len(options)),
            format_func=options.__getitem__,
            key=f"answers-of-{key}",
            width=260,
        )
        if chosen:
            names, evaluation_ids = [names[chosen - 1]], [evaluation_ids[chosen - 1]]
            key += f"-{chosen}"
    answers = _answer_list(names, evaluation_ids)
    # No disagreement at all is worth showing. The other empty views are not.
    views = {x: found for x, found in answers.views.items() if found or x == "disagreements"}
    if "all" not in views:
        return show.note("No item has been answered yet.")
    view = bar.selectbox(
        "Show",
        list(views),
        index=next(index for index, numbers in enumerate(views.values()) if numbers),
        format_func=lambda view: f"{VIEW_NAMES[view]} ({len(views[view]):,})",
        key=f"answers-view-{key}",
        width=280,
    )
    numbers = views[view]
    if not numbers:
        return show.note("There is no item that one model got right and another did not.")
    pages = math.ceil(len(numbers) / ITEMS_PER_PAGE)
    page = 1
    if pages > 1:
        label = f"Page (1 to {pages:,})"
        page = bar.number_input(label, 1, pages, key=f"answers-page-{key}-{view}", width=160)
    bar.download_button(
        f"Download all {len(numbers):,} as CSV",
        lambda: side_by_side_csv(answers, numbers),
        f"answers-{view.replace('_', '-')}.csv",
        "text/csv",
        key="answers-download",
        on_click="ignore",
    )
    if not answers.has_texts:
        show.note("Only the marks are stored, as the answers were not exported with them.")
    start = (page - 1) * ITEMS_PER_PAGE
    shown = numbers[start : start + ITEMS_PER_PAGE]
    show.line(f"Showing {start + 1:,} to {start + len(shown):,} of {len(numbers):,}.")
    # The list scrolls, so that the controls stay in sight. A new page starts at its top.
    with st.container(key=f"answer-items-{view}-{page}"):
        st.html(render_macro("answered_items", [_cells(answers, number) for number in shown]))


def _answer_list(names: Sequence[str], evaluation_ids: Sequence[str]) -> AnswerList:
    loaded = [library().load_with_answers(each) for each in evaluation_ids]
    # The library returns the same objects until their answers change, and the list keeps them.
    key = ("answer list", *names, *map(id, loaded))
    return library().remember(key, lambda: AnswerList(names, loaded))


def _cells(answers: AnswerList, number: int) -> list[dict[str, object]]:
    """Returns the cells of one item: its input, and then each model's answer."""
    item = answers.item(number)
    first = _cell(f"Item {number:,}", item.input, {"Expected": item.expected})
    named = zip(answers.names, item.answers, strict=True)
    return [first, *(_answer_cell(name, answer, answers.parts_name) for name, answer in named)]


def _answer_cell(name: str, answer: MarkedReply | None, parts_name: str) -> dict[str, object]:
    if answer is None:
        return _cell(name, "", {}) | {"mark": "Not asked"}
    mark = answer.mark
    details = {parts_name: "; ".join(failed_parts(mark))}
    if answer.reply.error:
        details["Error"] = answer.reply.error
    else:
        details["Read as" if mark.outcome in ("correct", "wrong") else "Why"] = mark.read_as
    cell = _cell(name, answer.reply.text, details)
    return cell | {"mark": OUTCOME_NAMES[mark.outcome], "outcome": mark.outcome}


def _cell(title: str, text: str, details: dict[str, str]) -> dict[str, object]:
    known = [(name, shortened(value, LONGEST_TEXT)) for name, value in details.items() if value]
    short, whole = shortened(text, LONGEST_TEXT), shortened(text, LONGEST_OPENED)
    return {"title": title, "text": short, "whole": whole, "details": known}
