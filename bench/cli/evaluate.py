"""`sizeup evaluate`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import print_json, say
from bench.core.errors import InputError
from bench.core.option_groups import TaskOptions
from bench.core.workload import Upload
from bench.evaluate.request import EvaluateRequest


def evaluate(
    request: EvaluateRequest,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show the first request; send nothing.")
    ] = False,
    answers: Annotated[
        Path | None, typer.Option(help="Write every answer to a .csv or .jsonl file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score models' answers to a task, and say how sure any difference is."""
    from bench.cli import foreground
    from bench.export.answers import write_answers
    from bench.service.library import Library
    from bench.service.orders import order_to_evaluate

    if preview:
        return _print_preview(request.task, as_json)
    if answers:
        _check_answers_path(answers, request.task.name or "")
    library = Library()
    order = order_to_evaluate(library, request)
    foreground.say_task(library, order)
    outcome = foreground.run_order(order, Upload())
    if answers and outcome.scored:
        with_answers = [
            library.load_with_answers(scored.evaluation.id) for scored in outcome.scored
        ]
        write_answers(answers, [scored.name for scored in outcome.scored], with_answers)
        say(f"Wrote {answers}.", sys.stderr)
    foreground.print_outcome(outcome, as_json)


def _check_answers_path(path: Path, task_name: str) -> None:
    from bench.export.answers import check_path

    check_path(path)
    if path.exists() and os.path.exists(task_name) and path.samefile(task_name):
        raise InputError("--answers would overwrite the task's own file. Name another.")


def _print_preview(options: TaskOptions, as_json: bool) -> None:
    from bench.evaluate import task_preview
    from bench.service.orders import load_task

    task, items = load_task(options)
    sentences, request = task_preview.preview(task, items), task_preview.first_request(task, items)
    if as_json:
        about = {"task": task.name, "items": task.count, "scorer": task.scoring.scorer}
        return print_json(about | {"preview": sentences, "first_request": json.loads(request)})
    say("\n".join([*sentences, "", "The request for the first item:", request]))
