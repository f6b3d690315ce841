"""Words what a queued job is waiting for, and for how long."""

from collections.abc import Sequence
from itertools import takewhile

from bench import wording
from bench.core.job_order import candidate_names
from bench.measure.session import expected_seconds
from bench.store.jobs import Job


def title(job: Job) -> str:
    """Says what a job does, as in "Mistral 7B, tuning for RAG"."""
    models = wording.listed(candidate_names(job.order.candidates))
    work = [job.order.workload.label] if job.order.benchmarks else []
    if task := job.order.task:
        work.append("its accuracy" if work == [task.name] else f"accuracy on {task.name}")
    work = [f"tuning for {work[0]}"] if job.order.tunes else work
    return f"{models}, {wording.listed(work)}"


def jobs_ahead(job: Job, active: Sequence[Job]) -> list[Job]:
    """Gives the jobs that run before this one. `active` is in the order that they will run."""
    if not any(other.id == job.id for other in active):
        return []
    return list(takewhile(lambda other: other.id != job.id, active))


def seconds_left(job: Job) -> float | None:
    """Estimates the time that a job still needs. None is unknown."""
    if job.state == "running":
        return job.left_s
    return expected_seconds(job.order) * len(job.order.candidates) or None


def describe(ahead: Sequence[Job]) -> str:
    """Says which jobs come first, and how long they will take."""
    names = wording.listed([f"job {job.id} ({title(job)})" for job in ahead])
    return f"Waiting for {names}. {_how_long(ahead)}"


def _how_long(ahead: Sequence[Job]) -> str:
    known_s = sum(seconds_left(job) or 0 for job in ahead)
    if not known_s:
        return "How long that will take is unknown."
    time = wording.duration(known_s)
    if untimed := [f"job {job.id}" for job in ahead if seconds_left(job) is None]:
        return f"That will take about {time}, plus an unknown time for {wording.listed(untimed)}."
    if all(job.order.tunes for job in ahead):  # a tuning often ends before its budget is spent
        return f"That will take up to {time}."
    if any(job.order.task and job.order.benchmarks and not job.order.tunes for job in ahead):
        return f"That will take about {time}, plus an unknown time for any answers still to score."
    return f"That will take about {time}."


def how_to_go_first(ahead: Sequence[Job]) -> str:
    names = wording.listed([f"job {job.id}" for job in ahead])
    return (
        f"Jobs run one at a time. To start sooner, cancel {names} under Jobs in the app's Library, "
        "or interrupt the command that started it. A cancelled job can be resumed."
    )
