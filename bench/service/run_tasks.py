"""Finds the task that a run was measured with, for the commands that repeat the run."""

from bench.core.run import Run
from bench.core.task import Task
from bench.report import repeat_commands
from bench.service import tasks
from bench.service.library import Library
from bench.store import jobs, runs


def repeat_command(library: Library, run: Run) -> str | None:
    """Returns the command that repeats a run, or None if its task is not in this store."""
    task = task_of(library, run)
    if task is None and has_lost_task(library, run):
        return None
    return repeat_commands.repeat_command(run, task)


def task_of(library: Library, run: Run) -> Task | None:
    """Returns the task that was scored with the run, or whose items were its requests."""
    workload = run.workload
    with library.open() as db:
        job_id = runs.job_of_run(db, run.id)
        if job_id is not None and (task := jobs.get_job(db, job_id).order.task):
            return task
        if not workload.as_written:
            return None
        orders = [job.order for job in jobs.ended_jobs(db, limit=-1)]
    # A longer measurement, a tuning's baseline or an import has no task in its own job.
    for order in orders:
        is_same_file = order.workload.upload == workload.upload
        if is_same_file and order.task and order.task.name == workload.name:
            return order.task
    for task in _tasks_named(library, workload.name):
        items = library.items(task.digest)
        if items and tasks.as_workload(task, items)[0].upload == workload.upload:
            return task
    return None


def has_lost_task(library: Library, run: Run) -> bool:
    """Says whether a run with no known task had one, as after a bundle without prompts."""
    return run.workload.as_written and any(
        task.stated_key for task in _tasks_named(library, run.workload.name)
    )


def _tasks_named(library: Library, name: str) -> list[Task]:
    stored = (evaluation.task for evaluation in library.evaluations().values())
    return list(dict.fromkeys(task for task in stored if task.name == name))
