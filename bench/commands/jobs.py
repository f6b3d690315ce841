"""Runs a job in the foreground, for `sizeup measure`, `evaluate`, `tune` and `resume`."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.commands import tunings
from bench.commands.output import print_json, print_runs, print_section, say
from bench.errors import printable
from bench.order import Order
from bench.report import evaluations, task_preview
from bench.report.run_json import run_json
from bench.report.uploads import preview
from bench.service import apis, jobs, tuning, waiting
from bench.service.jobs import Outcome, Watcher
from bench.service.library import Library
from bench.service.options import Given
from bench.service.orders import order_from
from bench.sla import Sla
from bench.wording import duration
from bench.workload import Upload

_COUNTER = re.compile(r"(: (Request|Item) |(?<=Judging) |(?<=loading), ).*")
REMIND_EVERY_S = 300


def measure(models: list[str], given: Given, as_json: bool) -> None:
    library = Library()
    order, upload = order_from(library, models, given)
    say_task(library, order)
    for sentence in preview(order.workload, upload) if models else ():
        say(sentence, sys.stderr)
    if not order.step and (warning := apis.spending_warning(order.sides)):
        say(f"Warning: {warning}", sys.stderr)
    show(run_order(order, upload), as_json, order.sla if "sla" in given else None)


def tune(models: list[str], given: Given, as_json: bool) -> None:
    library = Library()
    order, upload = tuning.order_to_tune(library, models, given)
    say_task(library, order)
    for sentence in preview(order.workload, upload):
        say(sentence, sys.stderr)
    _show_tunings(run_order(order, upload), given, as_json)


def _show_tunings(outcome: Outcome, given: Given, as_json: bool) -> None:
    if begun := [one for one in tuning.of_job(Library(), outcome.job_id) if one.trials]:
        tunings.show(begun, given, as_json)
    if outcome.problem:
        if any(jobs.can_go_on(Library(), one) for one in begun):
            say(f"`sizeup resume {outcome.job_id}` goes on from the last trial.", sys.stderr)
        raise outcome.problem


def say_task(library: Library, order: Order) -> None:
    if task := order.task:
        say("\n".join(task_preview.preview(task, library.items(task.digest))), sys.stderr)


def run_order(order: Order, upload: Upload) -> Outcome:
    with _progress() as watch:
        outcome = jobs.run_here(Library(), order, upload, watch)
    return _with_advice(outcome)


def resume(job_id: int | None, key_variables: list[str], as_json: bool) -> None:
    library = Library()
    job_id = jobs.to_resume(library, job_id)
    saved = jobs.run_ids(library, job_id) or jobs.evaluation_ids(library, job_id)
    job = jobs.get(library, job_id)
    if job.state in ("failed", "cancelled") and not (saved or tuning.of_job(library, job_id)):
        say(f"Job {job_id} has no saved steps, so it starts afresh.", sys.stderr)
    with _progress() as watch:
        outcome = jobs.resume_here(library, job_id, key_variables, watch)
    if job.order.tunes:
        return _show_tunings(outcome, {}, as_json)
    show(_with_advice(outcome), as_json)


def _with_advice(outcome: Outcome) -> Outcome:
    if any(run.state == "incomplete" for run in outcome.runs):
        say(f"`sizeup resume {outcome.job_id}` goes on from the last step.", sys.stderr)
    elif any(one.evaluation.state == "incomplete" for one in outcome.scored):
        say(f"`sizeup resume {outcome.job_id}` asks for the rest.", sys.stderr)
    elif outcome.problem and not (outcome.runs or outcome.scored):
        order = jobs.get(Library(), outcome.job_id).order
        if (order.task or order.workload.upload) and not order.tunes:
            erase = f"`sizeup delete {outcome.job_id}` erases it"
            say(f"The store keeps this job's text for `sizeup resume`. {erase}.", sys.stderr)
    return outcome


def show(outcome: Outcome, as_json: bool, sla: Sla | None = None) -> None:
    library, scored = Library(), outcome.scored
    if as_json and scored:
        print_json(_with_evaluations(library, outcome, sla))
    elif outcome.runs:
        print_runs(outcome.runs, as_json, sla)
    if scored and not as_json:
        print_section(evaluations.section(scored))
    for one in (one for one in scored if one.score.count("failed")):
        for cause in evaluations.failure_causes(library.whole(one.evaluation.id)):
            say(f"{one.name} failed on {cause}", sys.stderr)
    if outcome.problem:
        raise outcome.problem


def _with_evaluations(library: Library, outcome: Outcome, sla: Sla | None) -> object:
    """A benchmark's JSON stays a list of runs, each of which gains its evaluation."""
    job_id = outcome.job_id
    if not jobs.get(library, job_id).order.benchmarks:
        return evaluations.evaluations_json(outcome.scored)
    each = map(evaluations.evaluation_json, outcome.scored)
    by_side = dict(zip(jobs.evaluation_ids(library, job_id), each, strict=True))
    sides = zip(jobs.run_ids(library, job_id), outcome.runs, strict=True)
    return [run_json(run, sla) | {"evaluation": by_side.get(side)} for side, run in sides]


@contextmanager
def _progress() -> Iterator[Watcher]:
    """A bar on a terminal, and otherwise a line for each stage."""
    library, said = Library(), set[str]()

    def say_once(text: str) -> None:
        for line in text.splitlines():
            if line not in said:
                said.add(line)
                say(line, sys.stderr)

    def stage(job: jobs.Job) -> str:
        say_once(job.message)
        return job.stage or "Starting"

    def way_out(ahead: list[jobs.Job]) -> str:
        return f"{waiting.how_to_go_first(ahead)} To stop waiting, press Ctrl-C."

    if not sys.stderr.isatty():
        began, waits_said = time.monotonic(), set[object]()

        def print_lines(job: jobs.Job) -> None:
            if not (ahead := jobs.jobs_ahead(library, job)):
                return say_once(_COUNTER.sub("", stage(job)))
            # The time left changes with every call, which alone is not worth a line.
            period = (time.monotonic() - began) // REMIND_EVERY_S
            wait = (period, *((x.id, waiting.seconds_left(x) is None) for x in ahead))
            if wait not in waits_said:
                waits_said.add(wait)
                say(waiting.describe(ahead), sys.stderr)
                say_once(way_out(ahead))

        yield print_lines
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn
    from rich.table import Column

    text = TextColumn("{task.description}", markup=False, table_column=Column())  # which wraps
    columns = (BarColumn(), text)
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True
    ) as bar:
        task = bar.add_task("", total=1)

        def update(job: jobs.Job) -> None:
            if ahead := jobs.jobs_ahead(library, job):
                say_once(way_out(ahead))
                doing = printable(waiting.describe(ahead))
            else:
                doing = stage(job) + (f", {duration(job.left_s)} left" if job.left_s else "")
            bar.update(task, description=doing, completed=job.progress, refresh=True)

        yield update
