"""Runs a job in this process, shows its progress, and prints what it made.

`measure`, `evaluate`, `tune`, `resume`, `predict --measure` and `check-gpu` share it. It is slow to
import, so they import it as they run.
"""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.cli.output import print_json, print_section, say
from bench.cli.run_output import print_runs
from bench.core.errors import printable
from bench.core.job_order import JobOrder
from bench.core.option_groups import TaskOptions
from bench.core.sla import Sla
from bench.core.workload import Upload
from bench.evaluate import report, task_preview
from bench.report.run_json import run_json
from bench.report.upload_preview import preview
from bench.service import jobs, queue_wait, remedies
from bench.service.jobs import Job, JobOutcome, Watcher
from bench.service.library import Library
from bench.wording import duration

_COUNTER = re.compile(r"(: (Request|Item) |(?<=Judging) |(?<=loading), ).*")
"""The part of a stage's text that changes with every update."""
REMIND_EVERY_S = 300


def say_task(library: Library, order: JobOrder) -> None:
    """Says how the order's task was read, if it has one."""
    if task := order.task:
        say("\n".join(task_preview.preview(task, library.items(task.digest))), sys.stderr)


def say_workload(order: JobOrder, upload: Upload) -> None:
    """Says how the workload's file was read, if it has one."""
    for sentence in preview(order.workload, upload):
        say(sentence, sys.stderr)


def run_order(order: JobOrder, upload: Upload) -> JobOutcome:
    """Waits for the job's turn in the queue, and runs it to its end."""
    with progress() as watch:
        outcome = jobs.run_here(Library(), order, upload, watch)
    say_how_to_go_on(outcome)
    return outcome


def say_how_to_go_on(outcome: JobOutcome) -> None:
    """Says how to resume or erase a job that stopped early."""
    if any(run.state == "incomplete" for run in outcome.runs):
        say(f"`sizeup resume {outcome.job_id}` goes on from the last step.", sys.stderr)
    elif any(scored.evaluation.state == "incomplete" for scored in outcome.scored):
        say(f"`sizeup resume {outcome.job_id}` asks for the rest.", sys.stderr)
    elif any(x.score.count("failed") > x.score.unclear_verdicts for x in outcome.scored):
        say(f"`sizeup resume {outcome.job_id}` asks again for the items that failed.", sys.stderr)
    elif outcome.problem and not (outcome.runs or outcome.scored):
        order = jobs.get(Library(), outcome.job_id).order
        if (order.task or order.workload.upload) and not order.tunes:
            erase = f"`sizeup delete {outcome.job_id}` erases it"
            say(f"The store keeps this job's text for `sizeup resume`. {erase}.", sys.stderr)


def print_outcome(outcome: JobOutcome, as_json: bool, sla: Sla | None = None) -> None:
    """Prints the runs and evaluations that a job made, and then raises whatever stopped it."""
    library = Library()
    if as_json and outcome.scored:
        print_json(_json_with_evaluations(library, outcome, sla))
    elif outcome.runs:
        print_runs(outcome.runs, as_json, sla)
    if outcome.scored and not as_json:
        print_section(report.section(outcome.scored))
        _say_remedy(library, outcome)
    for scored in outcome.scored:
        if scored.score.count("failed"):
            for cause in report.failure_causes(library.load_with_answers(scored.evaluation.id)):
                say(f"{scored.name} failed on {cause}", sys.stderr)
    if outcome.problem:
        raise outcome.problem


def _say_remedy(library: Library, outcome: JobOutcome) -> None:
    """Says which options to add, if any answers were unreadable or cut off."""
    scores = [scored.score for scored in outcome.scored]
    if not any(score.unread for score in scores):
        return
    changes = remedies.changes_for(library, outcome.scored[0].evaluation.task, scores)
    if changes.get("scorer"):
        changes |= {"judge": "MODEL", "judge_endpoint": "URL"}
    if changes:
        options = " ".join(TaskOptions(**changes).as_arguments())
        say(f"To get answers that can be marked, run this again with {options}")


def _json_with_evaluations(library: Library, outcome: JobOutcome, sla: Sla | None) -> object:
    """A benchmark's JSON stays a list of runs, each of which gains its evaluation."""
    job_id = outcome.job_id
    if not jobs.get(library, job_id).order.benchmarks:
        return report.evaluations_json(outcome.scored)
    objects = map(report.evaluation_json, outcome.scored)
    by_place = dict(zip(jobs.evaluation_ids(library, job_id), objects, strict=True))
    runs = zip(jobs.run_ids(library, job_id), outcome.runs, strict=True)
    return [run_json(run, sla) | {"evaluation": by_place.get(place)} for place, run in runs]


@contextmanager
def progress() -> Iterator[Watcher]:
    """Yields a watcher that draws a bar on a terminal, and elsewhere prints each stage once."""
    lines = _ProgressLines()
    if not sys.stderr.isatty():
        yield lines.print_update
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn
    from rich.table import Column

    text = TextColumn("{task.description}", markup=False, table_column=Column())  # which wraps
    console = Console(stderr=True)
    with Progress(BarColumn(), text, console=console, auto_refresh=False, transient=True) as bar:
        task = bar.add_task("", total=1)

        def update_bar(job: Job) -> None:
            description = lines.description(job)
            bar.update(task, description=description, completed=job.progress, refresh=True)

        yield update_bar


class _ProgressLines:
    """Words a job's progress, and never prints the same line twice."""

    def __init__(self) -> None:
        self._library = Library()
        self._began = time.monotonic()
        self._lines_said: set[str] = set()
        self._waits_said: set[object] = set()

    def description(self, job: Job) -> str:
        """Returns the text beside the bar, and prints any new message above it."""
        if ahead := jobs.jobs_ahead(self._library, job):
            self._say_way_out(ahead)
            return printable(queue_wait.describe(ahead))
        self._say_once(job.message)
        stage = job.stage or "Starting"
        return f"{stage}, {duration(job.left_s)} left" if job.left_s else stage

    def print_update(self, job: Job) -> None:
        """Prints the job's stage when it changes, or now and then what it is waiting for."""
        if not (ahead := jobs.jobs_ahead(self._library, job)):
            self._say_once(job.message)
            self._say_once(_COUNTER.sub("", job.stage or "Starting"))
            return
        # The time left changes with every call, which alone is not worth a line.
        period = (time.monotonic() - self._began) // REMIND_EVERY_S
        wait = (period, *((other.id, queue_wait.seconds_left(other) is None) for other in ahead))
        if wait not in self._waits_said:
            self._waits_said.add(wait)
            say(queue_wait.describe(ahead), sys.stderr)
            self._say_way_out(ahead)

    def _say_way_out(self, ahead: list[Job]) -> None:
        self._say_once(f"{queue_wait.how_to_go_first(ahead)} To stop waiting, press Ctrl-C.")

    def _say_once(self, text: str) -> None:
        for line in text.splitlines():
            if line not in self._lines_said:
                self._lines_said.add(line)
                say(line, sys.stderr)
