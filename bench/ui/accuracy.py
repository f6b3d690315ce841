"""Draws the Accuracy tab, and the buttons that evaluate models on the user's task."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from bench import wording
from bench.compare.decision import Decision
from bench.compare.report import accuracy
from bench.compare.snapshot import public_names
from bench.core.candidate import CandidateSpec
from bench.core.document import Section
from bench.core.evaluation import Score
from bench.core.question import Question
from bench.core.task import Task
from bench.evaluate import accuracy_wording, answer_report, report
from bench.formats import aliases, list_prices
from bench.service import benchmark_plan, evaluation_lookup, jobs, remedies, scores, task_choice
from bench.service.benchmark_plan import BenchmarkPlan
from bench.service.comparisons import ANSWERS_SHARED
from bench.service.scores import scores_for
from bench.stats.accuracy import unread_answers_decide
from bench.ui import actions, answers, fields, show
from bench.ui.key_fields import key_fields
from bench.ui.server import library
from bench.ui.state import Workspace
from bench.ui.task_form import EDITING, change_options

NONE_ANSWERED = "No model has answered this task yet. Evaluate them, above."


def unevaluated(workspace: Workspace, plan: BenchmarkPlan) -> dict[int, CandidateSpec]:
    """Returns the candidates that have yet to answer the task, by their place in the comparison."""
    task = workspace.task()
    if not (task and _can_evaluate(task)):
        return {}
    return task_choice.unevaluated(library(), plan.candidates, workspace.evidence(), task)


def evaluate_button(
    workspace: Workspace,
    task: Task,
    specs: Mapping[int, CandidateSpec],
    api_keys: Mapping[str, str],
    widget_key: str = "evaluate",
    label: str = "",
    changes: Mapping[str, Any] | None = None,
) -> None:
    """Shows the button that starts evaluating these candidates on the task.

    `api_keys` are those typed on the page, by endpoint. `changes` are the options by which `task`
    differs from the one in the form, and the click applies them there too.
    """
    items = library().items(task.digest)
    order = evaluation_lookup.order_for(list(dict.fromkeys(specs.values())), task, items)
    busy = jobs.under_way(library(), order)
    running = all(spec in busy for spec in order.candidates)
    engine_problem = (
        benchmark_plan.engine_problem()
        if any(not spec.endpoint for spec in order.candidates)
        else None
    )
    not_runnable = aliases.why_not_runnable(order)
    label = "Evaluating…" if running else label or _label(workspace, specs)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        clicked = st.button(
            label, key=widget_key, disabled=running or bool(engine_problem or not_runnable)
        )
        if not_runnable:
            show.line(not_runnable)
        elif engine_problem:
            show.line("vLLM is not installed. You can give an endpoint under Set-up.")
        elif not running:
            show.line(f"Asks {wording.count(task.count, 'item')}, and measures no speed.")
    if clicked and not running:
        with show.catch_input_errors():
            workspace.await_job(actions.start_job(order, typed_keys=api_keys))
            if changes:
                change_options(workspace, changes)
            st.session_state.pop(EDITING, None)
            st.rerun()


def remedies_for_marks(
    workspace: Workspace,
    task: Task,
    plan: BenchmarkPlan,
    decision: Decision | None,
    api_keys: Mapping[str, str],
) -> None:
    """Quotes a judge that cannot be read, and offers to settle what unread answers leave open."""
    found = [score for score in scores_for(library(), workspace.evidence(), task) if score]
    if unclear := next((score for score in found if score.judge and score.unclear_verdicts), None):
        problem = accuracy_wording.unclear_verdicts(unclear.judge or "", unclear.unclear_verdicts)
        example = report.unclear_reply(library().load_with_answers(unclear.evaluation))
        show.note(f"{problem} {example}", "warning")
    is_open = any(unread_answers_decide(found[0], other) for other in found[1:])
    if not ((is_open or (decision and decision.unread_scores)) and _can_evaluate(task)):
        return
    changes = remedies.changes_for(library(), task, found)
    if "scorer" in changes:
        st.button(
            "Have a judge read the answers", on_click=change_options, args=[workspace, changes]
        )
    elif changes and (specs := task_choice.to_ask(plan.candidates, workspace.evidence())):
        ways = ["structured output"] if "structured_output" in changes else []
        if "max_tokens" in changes:
            ways.append(f"up to {changes['max_tokens']:,} tokens")
        changed = remedies.with_changes(library(), task, changes)
        label = f"Ask again with {' and '.join(ways)}"
        evaluate_button(workspace, changed, specs, api_keys, "remedy", label, changes)


def ask_endpoints_again(
    workspace: Workspace, task: Task, plan: BenchmarkPlan, api_keys: Mapping[str, str]
) -> None:
    """Offers to evaluate the endpoints afresh, since the model behind one may have changed."""
    specs = task_choice.to_ask(plan.candidates, workspace.evidence())
    if _can_evaluate(task) and (endpoints := {n: x for n, x in specs.items() if x.endpoint}):
        evaluate_button(workspace, task, endpoints, api_keys, "again", "Ask the endpoints again")


def evaluate_api_forms(workspace: Workspace, task: Task, question: Question) -> None:
    """Asks for the URL of each hosted API that has no score, then offers to evaluate it.

    The URL is needed because the price list that names the API has none.
    """
    if not _can_evaluate(task):
        return
    for place, candidate in enumerate(question.candidates):
        model = workspace.selection.specs[place].model
        if candidate.score or not list_prices.names_an_api(model):
            continue
        name = list_prices.named(model).name
        url = st.text_input(
            show.escape_label(f"To evaluate {name}, its provider's base URL"),
            placeholder="of its OpenAI-compatible API",
            autocomplete="off",
            key=f"api-url-{name}",
        )
        with show.catch_input_errors():
            if url.strip():
                spec = task_choice.spec_for_api(name, url.strip())
                api_keys = key_fields([spec], "evaluate")
                evaluate_button(workspace, task, {place: spec}, api_keys, f"evaluate-{name}")


def _can_evaluate(task: Task) -> bool:
    """Returns whether the task's items are stored, and Sizeup can mark answers to them."""
    return bool(library().items(task.digest)) and task.scoring.scorer != "imported"


def _label(workspace: Workspace, specs: Mapping[int, CandidateSpec]) -> str:
    if len(specs) == 1:
        name = workspace.models[next(iter(specs))].rpartition("/")[2][:30]
        return show.escape_label(f"Evaluate {name}")
    return "Evaluate both" if len(workspace.models) == 2 else f"Evaluate the {len(specs)} missing"


def scores_without_verdict(workspace: Workspace, task: Task) -> None:
    """Shows the accuracy of evaluated models while there is no speed evidence for a verdict."""
    all_scores = scores_for(library(), workspace.evidence(), task)
    scored = [
        (name, score)
        for name, score in zip(workspace.models, all_scores, strict=True)
        if score and score.marked
    ]
    if not scored:
        return
    sentences = [f"{name} gets {accuracy_wording.figure(score)} right." for name, score in scored]
    (first_name, first_score), *others = scored
    for name, score in others:
        sentences.append(accuracy_wording.comparison_sentence(first_name, name, first_score, score))
    show.line(" ".join(sentences), "reason")


def tab(workspace: Workspace, question: Question, decision: Decision) -> None:
    """Draws the accuracy requirements, then the charts, tables and answers."""
    with st.container(horizontal=True):
        help_text = "The verdict picks the cheapest model that reaches it."
        label = "Minimum accuracy (%)"
        fields.assumption_box(
            workspace.draft, "min_accuracy_pct", label, optional=True, help=help_text, width=200
        )
        help_text = "How far a model may fall behind the most accurate one."
        label = "Tolerated loss (points)"
        fields.assumption_box(
            workspace.draft, "tolerated_loss_pts", label, optional=True, help=help_text, width=200
        )
    if not any(candidate.score for candidate in question.candidates):
        return show.note(NONE_ANSWERED)
    show.charts(accuracy.charts(decision), "accuracy")
    show.sections(accuracy.sections(decision))
    _answers(public_names(question), [candidate.score for candidate in question.candidates])


def tab_without_verdict(workspace: Workspace, task: Task) -> None:
    """Draws the answers of the evaluated models, while there is no speed evidence for a verdict."""
    found = scores_for(library(), workspace.evidence(), task)
    stored = library().evaluations()
    named = report.named([(stored[score.evaluation], score) for score in found if score])
    if not named:
        return show.note(NONE_ANSWERED)
    _answers([each.name for each in named], [each.score for each in named])


def _answers(all_names: Sequence[str], all_scores: Sequence[Score | None]) -> None:
    """Shows the results by class or field, and the answers of the models that have a score."""
    names = [name for name, score in zip(all_names, all_scores, strict=True) if score]
    ids = [score.evaluation for score in all_scores if score]

    def build() -> Section | None:
        return answer_report.breakdown(names, [library().load_with_answers(each) for each in ids])

    show.sections([library().remember(("breakdown", library().revision(), *ids, *names), build)])
    show.sections([Section(title="Answers")])
    answers.browse(names, ids)


def answer_sections(question: Question) -> list[Section]:
    """Returns the report sections that quote the task's items and the models' answers.

    These hold the user's own data, so a link includes them only on request.
    """
    names = public_names(question)

    def build() -> list[Section]:
        return answer_report.sections(
            names, scores.evaluations_behind_scores(library(), question), ANSWERS_SHARED
        )

    evaluation_ids = (
        candidate.score.evaluation if candidate.score else None for candidate in question.candidates
    )
    return library().remember(("answers", library().revision(), *evaluation_ids, *names), build)
