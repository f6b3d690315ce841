"""Lists how an evaluation was asked and marked, and what tells it apart from others like it."""

from collections.abc import Sequence

from bench.core import namesakes, thinking
from bench.core.document import Table
from bench.core.evaluation import Evaluation
from bench.evaluate.accuracy_wording import answer_format

TYPED_TEXTS = ("instruction", "rubric")


def settings_of(evaluation: Evaluation) -> dict[str, str | None]:
    """Returns all that can change an evaluation's score, by name. None is unknown or not set.

    A setting that is added here is both shown and used to tell evaluations apart.
    """
    task, setup, judge = evaluation.task, evaluation.setup, evaluation.task.scoring.judge
    is_asked_here = task.scoring.scorer != "imported"
    more = "" if task.max_tokens_given else " (more for thinking)"
    columns = filter(None, (task.input_column, task.expected_column))
    return {
        "precision": setup.settings.precision,
        "thinking": thinking.settings_when_scored(evaluation).thinking,
        "endpoint": setup.endpoint,
        "checkpoint": setup.checkpoint,
        "revision": setup.revision and setup.revision[:12],
        "model named in replies": evaluation.answered_by,
        "variant": setup.variant,
        "engine": " ".join(filter(None, (setup.engine, setup.engine_version))),
        "engine settings": " ".join(setup.settings.changing_answers()).replace("--", ""),
        # A bundle may have left the instruction out, and another tool's log does not record it.
        "instruction": task.instruction or (None if task.stated_key else "none"),
        "asked for": answer_format(bool(task.response_schema)) if is_asked_here else None,
        "token limit": f"{task.max_tokens:,}{more}" if is_asked_here else None,
        "extra request fields": task.extra_body,
        "scorer": task.scoring.scorer,
        "schema": task.scoring.schema,
        "judged by": f"{judge.model} at {judge.endpoint}" if judge else None,
        "rubric": task.scoring.rubric,
        "items": f"{task.count:,}" + (f" of {task.size:,}" if task.count < task.size else ""),
        "seed": str(task.seed) if task.seed and task.count < task.size else None,
        "columns": " and ".join(columns),
        "file version": task.digest.removeprefix("items-")[:6],
        "task version": task.stated_key[:6],
        "state": evaluation.state,
    }


def started(evaluation: Evaluation) -> str:
    return f"{evaluation.created_at:%Y-%m-%d %H:%M} UTC" if evaluation.created_at else ""


def table(evaluation: Evaluation) -> Table:
    """Returns a row for each setting that is known."""
    settings = {"started": started(evaluation), **settings_of(evaluation)}
    settings["answers from"] = evaluation.answers_from
    return Table([], [[name.capitalize(), text] for name, text in settings.items() if text])


def what_differs(evaluations: Sequence[Evaluation]) -> list[str]:
    """Words, for each evaluation, how it differs from the others of its model on its task."""

    def for_a_list(evaluation: Evaluation) -> dict[str, str | None]:
        settings = settings_of(evaluation)
        del settings["precision"]  # a list gives it with the model's name
        for name in TYPED_TEXTS:
            if settings[name] not in (None, "", "none"):
                settings[name] = f"“{settings[name]}”"
        return settings

    groups = [(each.model, each.task.name) for each in evaluations]
    return namesakes.what_differs(groups, list(map(for_a_list, evaluations)))
