"""Makes a page's task its workload, and keeps one prompt's marks away from another's cost."""

from msgspec.structs import replace

from bench.core import request_body
from bench.core.question import Question
from bench.core.task import Task
from bench.core.workload import Upload, Workload
from bench.service import saved_inputs, scores, tasks
from bench.service.library import Library


def of_task(library: Library, task: Task) -> tuple[Workload, Upload]:
    """Returns the task's requests as a workload, with the upload that holds them."""
    return library.remember(
        ("task as workload", task), lambda: tasks.as_workload(task, library.items(task.digest))
    )


def in_place_of(library: Library, task: Task, earlier: Workload) -> Workload:
    """Returns the task as a workload whose requests arrive as those of `earlier` did."""
    workload, _ = of_task(library, task)
    names = ("sla", "arrival", "burstiness", "clients", "ramp_s")
    return replace(workload, **{name: getattr(earlier, name) for name in names})


def is_this_version(library: Library, workload: Workload, task: Task) -> bool:
    """Says whether a workload sends this task's requests as they now stand, or a sample of them."""
    return _is_named_after(library, workload, task) and _has_only_its_requests(
        library, workload, task
    )


def is_another_version(library: Library, workload: Workload, task: Task) -> bool:
    """Says whether a workload sends this task with another instruction, token limit or inputs."""
    return _is_named_after(library, workload, task) and not _has_only_its_requests(
        library, workload, task
    )


def with_matching_scores(library: Library, question: Question, task: Task | None) -> Question:
    """Gives each candidate its score, unless its cost is for another version of the task."""
    scored = scores.with_scores(library, question, task)
    if task is None:
        return scored
    candidates = (
        replace(unscored, score=None, safety=candidate.safety)
        if is_another_version(library, unscored.evidence.workload, task)
        else candidate
        for unscored, candidate in zip(question.candidates, scored.candidates, strict=True)
    )
    return replace(scored, candidates=tuple(candidates))


def _is_named_after(library: Library, workload: Workload, task: Task) -> bool:
    """Says whether a workload has the name of this task, or of a stored one with the same items."""
    if not (workload.as_written and workload.upload and library.items(task.digest)):
        return False
    stored = (evaluation.task for evaluation in library.evaluations().values())
    return workload.name in {task.name, *(x.name for x in stored if x.digest == task.digest)}


def _has_only_its_requests(library: Library, workload: Workload, task: Task) -> bool:
    digest = workload.upload or ""

    def compare() -> bool:
        items = library.items(task.digest)
        known = {request_body.as_text(task.request(item)) for item in items}
        if not task.instruction:  # the same file may have been uploaded as the workload
            known |= {item.request for item in items}
        original = saved_inputs.load_upload(library, digest).original
        return bool(original and known.issuperset(original.requests))

    if digest == of_task(library, task)[0].upload:
        return True
    return saved_inputs.has_upload(library, digest) and library.remember(
        ("requests of the task", digest, task), compare
    )
