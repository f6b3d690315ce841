"""The button that evaluates what is missing, and the Accuracy tab."""

from collections.abc import Mapping
from itertools import product

import streamlit as st

from bench import wording
from bench.compare.decision import Decision
from bench.compare.report import accuracy
from bench.compare.snapshot import public_names
from bench.core.candidate import CandidateSpec
from bench.core.document import Section
from bench.core.question import Question
from bench.core.task import Task
from bench.evaluate import accuracy_wording as words
from bench.evaluate import answer_report
from bench.formats import aliases, list_prices
from bench.service import benchmark_plan, evaluation_lookup, jobs, scores, task_choice
from bench.service.benchmark_plan import BenchmarkPlan
from bench.service.comparisons import ANSWERS_SHARED
from bench.service.scores import scores_for
from bench.ui import actions, fields, show
from bench.ui.key_fields import key_fields
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.ui.task_form import EDITING


def unevaluated(space: Workspace, plan: BenchmarkPlan) -> dict[int, CandidateSpec]:
    task = space.task()
    if not (task and _can_be_asked(task)):
        return {}
    return task_choice.unevaluated(library(), plan.sides, space.evidence(), task)


def button(
    space: Workspace,
    task: Task,
    sides: Mapping[int, CandidateSpec],
    keys: Mapping[str, str],
    form: str = "evaluate",
) -> None:
    """`keys` are those typed on the page, by endpoint."""
    order = evaluation_lookup.order_for(list(dict.fromkeys(sides.values())), task)
    busy = jobs.under_way(library(), order)
    running = all(side in busy for side in order.sides)
    problem = benchmark_plan.engine_problem() if any(not x.endpoint for x in order.sides) else None
    hidden = aliases.why_not_runnable(order)
    label = "Evaluating…" if running else _label(space, sides)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        clicked = st.button(label, key=form, disabled=running or bool(problem or hidden))
        if hidden:
            show.line(hidden)
        elif problem:
            show.line("There is no engine here. An endpoint, under Set-up, will do.")
        elif not running:
            show.line(f"Asks {wording.count(task.count, 'item')}, and measures no speed.")
    if clicked and not running:
        with show.bad_input():
            st.session_state.pop(EDITING, None)
            space.await_job(actions.start_job(order, typed_keys=keys))
            st.rerun()


def hosted_apis(space: Workspace, task: Task, question: Question) -> None:
    """A price list has no addresses, so each API that has no marks asks for its own."""
    if not _can_be_asked(task):
        return
    for place, one in enumerate(question.candidates):
        if one.score or not list_prices.names_an_api(spec := space.selection.specs[place].model):
            continue
        name = list_prices.named(spec).name
        url = st.text_input(
            show.plain(f"To evaluate {name}, its provider's base URL"),
            placeholder="of its OpenAI-compatible API",
            autocomplete="off",
            key=f"api-url-{name}",
        )
        with show.bad_input():
            if url.strip():
                side = task_choice.side_for_api(name, url.strip())
                keys = key_fields([side], "evaluate")
                button(space, task, {place: side}, keys, f"evaluate-{name}")


def _can_be_asked(task: Task) -> bool:
    return bool(library().items(task.digest)) and task.scoring.scorer != "imported"


def _label(space: Workspace, sides: Mapping[int, CandidateSpec]) -> str:
    if len(sides) == 1:
        name = space.models[next(iter(sides))].rpartition("/")[2][:30]
        return show.plain(f"Evaluate {name}")
    return "Evaluate both" if len(space.models) == 2 else f"Evaluate the {len(sides)} missing"


def before_a_verdict(space: Workspace, task: Task) -> None:
    """Models can have been evaluated before anything speaks for their speed."""
    found = scores_for(library(), space.evidence(), task)
    scored = [(name, x) for name, x in zip(space.models, found, strict=True) if x and x.marked]
    said = [f"{name} gets {words.figure(score)} right." for name, score in scored]
    said += [
        words.comparison_sentence(first, second, one, two)
        for (first, one), (second, two) in product(scored[:1], scored[1:])
    ]
    if said:
        show.line(" ".join(said), "reason")


def tab(space: Workspace, question: Question, decision: Decision) -> None:
    with st.container(horizontal=True):
        about = "The verdict takes the cheapest that is shown to reach it."
        label = "Minimum accuracy (%)"
        fields.number(space.draft, "min_accuracy_pct", label, True, help=about, width=200)
        about = "How far behind the most accurate a model may be."
        label = "Tolerated loss (points)"
        fields.number(space.draft, "tolerated_loss_pts", label, True, help=about, width=200)
    if not any(entrant.score for entrant in question.candidates):
        return show.note("No model has answered this task yet. Evaluate them, above.")
    show.charts(accuracy.charts(decision), "accuracy")
    show.sections(accuracy.sections(decision))
    show.sections(of_answers(question))


def of_answers(question: Question) -> list[Section]:
    """The sections that hold the user's own data."""
    names = public_names(question)

    def work_out() -> list[Section]:
        return answer_report.sections(names, scores.wholes(library(), question), ANSWERS_SHARED)

    shown = (x.score and x.score.evaluation for x in question.candidates)
    return library().remember(("answers", library().revision(), *shown, *names), work_out)
