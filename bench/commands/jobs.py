"""Runs a job in the foreground, for `sizeup measure` and `sizeup resume`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bench.commands.output import print_runs, say
from bench.order import Order
from bench.report.uploads import preview
from bench.service import jobs
from bench.service.jobs import Outcome, Watcher
from bench.service.library import Library
from bench.service.options import Given
from bench.service.orders import order_from
from bench.sla import Sla
from bench.wording import duration
from bench.workload import Upload


def measure(models: list[str], given: Given, as_json: bool) -> None:
    order, upload = order_from(Library(), models, given)
    for sentence in preview(order.workload, upload) if models else ():
        say(sentence, sys.stderr)
    _show(run_order(order, upload), as_json, order.sla if "sla" in given else None)


def run_order(order: Order, upload: Upload) -> Outcome:
    with _progress() as watch:
        outcome = jobs.run_here(Library(), order, upload, watch)
    return _with_advice(outcome)


def resume(job_id: int | None, key_variables: list[str], as_json: bool) -> None:
    library = Library()
    job_id = jobs.to_resume(library, job_id)
    if jobs.get(library, job_id).state in ("failed", "cancelled") and not jobs.run_ids(
        library, job_id
    ):
        say(f"Job {job_id} has no saved steps, so it starts afresh.", sys.stderr)
    with _progress() as watch:
        outcome = jobs.resume_here(library, job_id, key_variables, watch)
    _show(_with_advice(outcome), as_json)


def _with_advice(outcome: Outcome) -> Outcome:
    if any(run.state == "incomplete" for run in outcome.runs):
        say(f"`sizeup resume {outcome.job_id}` goes on from the last step.", sys.stderr)
    return outcome


def _show(outcome: Outcome, as_json: bool, sla: Sla | None = None) -> None:
    if outcome.runs:
        print_runs(outcome.runs, as_json, sla)
    if outcome.problem:
        raise outcome.problem


@contextmanager
def _progress() -> Iterator[Watcher]:
    """A bar on a terminal, and otherwise a line for each stage."""
    said: set[str] = set()

    def say_once(text: str) -> None:
        for line in text.splitlines():
            if line not in said:
                said.add(line)
                say(line, sys.stderr)

    def stage(job: jobs.Job) -> str:
        say_once(job.message)
        return job.stage or "Waiting for earlier jobs"

    if not sys.stderr.isatty():
        yield lambda job: say_once(stage(job).partition(": Request ")[0].partition("loading, ")[0])
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True
    ) as bar:
        task = bar.add_task("", total=1)

        def show(job: jobs.Job) -> None:
            left = f", {duration(job.left_s)} left" if job.left_s else ""
            bar.update(task, description=stage(job) + left, completed=job.progress, refresh=True)

        yield show
