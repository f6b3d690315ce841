"""Erases the users' text that a deleted run, evaluation or tuning leaves in the store.

A "result" here is any of those three. Text that something else still uses is kept, and the user is
told what uses it.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlite_utils import Database

from bench import wording
from bench.compare.snapshot import Snapshot, shows_prompt
from bench.core.errors import InputError
from bench.core.job_order import JobOrder
from bench.core.paths import cannot_write
from bench.core.task import Task
from bench.jobs.runner import log_path
from bench.service import saved_inputs, tasks
from bench.service.library import Library
from bench.service.links import STILL_IN_THE_FILES, load_link
from bench.service.stored_text import StoredText
from bench.store import erasure, key_values, links
from bench.store.database import GARBLED
from bench.store.erasure import Result, ResultKind, StoredJob
from bench.store.jobs import get_job
from bench.store.schema import LEFTOVERS
from bench.store.transaction import writing

ACTIVE, STOPPED = ("queued", "running"), ("failed", "cancelled")
MAX_NAMES_LISTED = 8
TextOwner = Result | JobOrder
"""Anything that can refer to users' text, through its task or its workload."""


@dataclass
class ErasurePlan:
    """What will be erased along with some results, and what keeps their text in the store."""

    uploads: set[str] = field(default_factory=set)
    """The digests of the uploads to erase."""
    jobs: list[StoredJob] = field(default_factory=list)
    """The jobs to erase."""
    tasks_of_jobs: list[StoredJob] = field(default_factory=list)
    """The jobs that are kept for their runs, and lose only their task."""
    has_text: bool = False
    users: list[str] = field(default_factory=list)
    """The names of the results, jobs and links that still use the text."""
    same_instruction: list[str] = field(default_factory=list)
    """The names of evaluations that use the same instruction on other items."""

    def sentences(self, is_done: bool) -> list[str]:
        """Words the plan for the user, before or after it is carried out."""
        sentences = []
        if self.users:
            users = _short_list(self.users)
            sentences.append(f"The text of its file stays in the store, as it is used by {users}.")
        elif self.has_text:
            verb = "has been" if is_done else "will be"
            sentences.append(
                f"The text of its file {verb} erased from the store, as nothing else uses it."
            )
        if self.same_instruction:
            sentences.append(
                f"The same instruction is used by {_short_list(self.same_instruction)}."
            )
        for job in (job for job in self.jobs if job.state in STOPPED):
            verb = "can no longer" if is_done else "will then not be able to"
            sentences.append(f"Job {job.id}, which was stopped, {verb} be resumed.")
        for job in (job for job in self.tasks_of_jobs if job.state in STOPPED):
            sentences.append(f"If job {job.id} is resumed, it will measure but not evaluate.")
        return sentences


def consequences(library: Library, name: str, *kinds: ResultKind) -> list[str]:
    """Says what erasing a result would do. `kinds` are searched in order for the id `name`."""
    with library.open() as db:
        results = erasure.list_results(db)
        leaving = [
            result
            for kind in kinds
            for result in results
            if (result.kind, result.id) == (kind, name)
        ][:1]
        leaving += [result for result in results if result.trial_of == name]
        staying = [result for result in results if result not in leaving]
        return _plan(db, StoredText(db), leaving, staying).sentences(is_done=False)


def erase(library: Library, delete: Callable[[Database], None]) -> list[str]:
    """Calls `delete`, then erases what only the deleted results used. Returns what it did."""
    with library.open() as db:
        stored = StoredText(db)  # slow for large files, so before the write lock is taken
        with writing(db):
            before = erasure.list_results(db)
            delete(db)
            staying = erasure.list_results(db)
            plan = _plan(db, stored, list(set(before) - set(staying)), staying)
            _carry_out(library, db, plan)
        return _wipe(db, plan)


def job_named(library: Library, name: str) -> int | None:
    """Reads a name such as "3" as a job's number, unless a run has that id."""
    return int(name) if name.isdecimal() and len(name) < 19 and not library.has_run(name) else None


def erase_job(library: Library, job_id: int) -> list[str]:
    """Erases an ended job that has no results, with the text that only it used."""
    with library.open() as db:
        stored = StoredText(db)
        with writing(db):
            if get_job(db, job_id).active:
                raise InputError(f"Job {job_id} has not ended. Wait for it, or cancel it.")
            results = erasure.list_results(db)
            if result_names := _names(result for result in results if job_id in result.job_ids):
                made = _short_list(result_names)
                raise InputError(f"Job {job_id} made {made}. Erase that, and the job goes too.")
            plan = _plan(db, stored, [], results, job_ids={job_id})
            if job_id not in (job.id for job in plan.jobs):
                raise InputError(
                    f"Job {job_id} holds the task that a stored run was measured with."
                )
            _carry_out(library, db, plan)
        return _wipe(db, plan)


def _wipe(db: Database, plan: ErasurePlan) -> list[str]:
    """Overwrites the store's free space, and returns the sentences for the user."""
    sentences = plan.sentences(is_done=True)
    if not erasure.wipe_free_space(db):
        sentences.append(STILL_IN_THE_FILES)
    return sentences


def erase_leftovers(library: Library) -> None:
    """Erases the text of results that an earlier release deleted without erasing.

    The user is not asked first, so stopped jobs are kept, as are files that were only uploaded on a
    page.
    """
    with library.open() as db:
        stored = StoredText(db)
        with writing(db):
            plan = _plan(db, stored, [], erasure.list_results(db), leftovers=True)
            _carry_out(library, db, plan)
            key_values.remember(db, LEFTOVERS, None)
        erasure.wipe_free_space(db)


def _plan(
    db: Database,
    stored: StoredText,
    leaving: Sequence[Result],
    staying: Sequence[Result],
    leftovers: bool = False,
    job_ids: Iterable[int] = (),
) -> ErasurePlan:
    """Works out what to erase when some results leave the store and the others stay."""
    jobs = erasure.list_jobs(db)
    own_ids = {job_id for result in leaving for job_id in result.job_ids} | set(job_ids)
    released = _digests(leaving)
    if leftovers:
        own_ids = {job.id for job in jobs if job.state == "finished"}
        released = _stray_items(stored, staying, jobs)
    emptied = [
        x for x in jobs if x.id in own_ids and x.state not in ACTIVE and _has_no_results(x, staying)
    ]
    released |= _digests(job.order for job in emptied)
    copies = stored.copies_of(released)

    plan = ErasurePlan(has_text=bool(copies))
    for job in jobs:
        is_own = job.id in own_ids
        if job.state in ACTIVE or _repeats_a_run(job.order, staying, stored):
            continue
        if not is_own and not _digests([job.order]) & (copies | released):
            continue
        if not is_own and job.state in STOPPED and (leftovers or _is_redone(job.order, staying)):
            continue
        if _has_no_results(job, staying):
            plan.jobs.append(job)
        elif _has_spare_task(job, copies | released, staying):
            plan.tasks_of_jobs.append(job)

    # A finished job needs no files. One that can still run needs those in its order.
    waiting = {
        job.id: [job.order.workload.upload] if job in plan.tasks_of_jobs else _digests([job.order])
        for job in jobs
        if job.state != "finished" and job not in plan.jobs
    }
    used = _digests(staying) | {x for digests in waiting.values() for x in digests if x}
    changed = [*plan.jobs, *plan.tasks_of_jobs]
    lost: list[TextOwner] = [*leaving, *(job.order for job in changed)]
    kept: list[TextOwner] = [*staying, *(job.order for job in jobs if job not in changed)]
    passages = _passages(lost) - _passages(kept)
    plan.uploads = _unused_copies(stored, copies, released, used, passages, _tasks(lost))
    plan.uploads |= _unused_page_entries(stored, plan.uploads, passages, staying)

    plan.users = _names(x for x in staying if _digests([x]) & copies)
    plan.users += [
        f"{'stopped ' if job.state in STOPPED else ''}job {job.id}"
        for job in jobs
        if copies.intersection(waiting.get(job.id, ()))
    ]
    if not leftovers and released:
        plan.users += _links_with_text(db, stored, copies, _tasks(lost))
    instructions = {task.instruction for task in _tasks(leaving)} - {""}
    others = (x for x in staying if x.task and x.task.digest not in copies)
    plan.same_instruction = _names(
        x for x in others if x.task and x.task.instruction in instructions
    )
    return plan


def _tasks(owners: Iterable[TextOwner]) -> list[Task]:
    return [owner.task for owner in owners if owner.task]


def _digests(owners: Iterable[TextOwner]) -> set[str]:
    """Returns the digests of the task items and uploads that these refer to."""
    digests = set()
    for owner in owners:
        if owner.task:
            digests.add(owner.task.digest)
        if owner.workload and owner.workload.upload:
            digests.add(owner.workload.upload)
    return digests


def _passages(owners: Sequence[TextOwner]) -> set[str]:
    """Returns the text that the user typed for these, such as instructions and rubrics."""
    passages = {owner.workload.extra_body for owner in owners if owner.workload}
    for task in _tasks(owners):
        passages |= {task.instruction, task.extra_body, task.scoring.rubric, task.scoring.schema}
    return passages - {""}


def _stray_items(
    stored: StoredText, results: Sequence[Result], jobs: Sequence[StoredJob]
) -> set[str]:
    """Returns the digests of task items that no evaluation has and no uploaded file gives."""
    evaluated = _digests(results)
    prepared = {digest for file in stored.files.values() for digest in file.readings}
    ordered = {task.digest for task in _tasks(job.order for job in jobs if job.state == "finished")}
    items = {digest for digest in stored.texts if digest.startswith("items-")}
    return ((items - prepared) | ordered) - evaluated


def _has_no_results(job: StoredJob, results: Sequence[Result]) -> bool:
    return not any(job.id in result.job_ids for result in results)


def _has_spare_task(job: StoredJob, digests: set[str], results: Sequence[Result]) -> bool:
    """Tells whether a job's task is among `digests`, and none of the job's results needs it."""
    kinds = {result.kind for result in results if job.id in result.job_ids}
    if "evaluation" in kinds or ("tuning" in kinds and job.state in STOPPED):
        return False
    return job.order.task is not None and job.order.task.digest in digests


def _is_redone(order: JobOrder, results: Sequence[Result]) -> bool:
    """Tells whether all of an order's text is also used by the results that stay."""
    return _digests([order]) <= _digests(results) and _passages([order]) <= _passages(results)


def _repeats_a_run(order: JobOrder, results: Sequence[Result], stored: StoredText) -> bool:
    """Tells whether an order's task is a run's workload.

    Such an order must be kept, because the command that repeats the run is built from it.
    """
    if (task := order.task) is None:
        return False
    for workload in (
        result.workload for result in results if result.workload and result.workload.as_written
    ):
        if workload.name != task.name or not workload.upload:
            continue
        if order.benchmarks and order.workload.name == task.name:
            if order.workload.upload == workload.upload:
                return True
        elif (text := stored.texts.get(workload.upload)) and text.contains(task.instruction):
            return True
    return False


def _unused_copies(
    stored: StoredText,
    copies: set[str],
    released: set[str],
    used: set[str],
    passages: set[str],
    lost_tasks: Sequence[Task],
) -> set[str]:
    """Returns the uploads to erase.

    A copy of text that is still in use is kept, because a page may be working with it.
    """
    still_wanted, unused = stored.copies_of(used), set()
    for digest in copies - used:
        forms = stored.files[digest].readings if digest in stored.files else {digest}
        has_lost_passage = any(map(stored.texts[digest].contains, passages))
        if not forms & used and (
            forms & released or has_lost_passage or digest not in still_wanted
        ):
            unused.add(digest)
    # A file whose columns were never picked has no lines to compare, so match it by name.
    names = {task.name for task in lost_tasks}
    return unused | {
        x for x, file in stored.files.items() if not file.readings and file.name in names
    }


def _unused_page_entries(
    stored: StoredText, erased: set[str], passages: set[str], results: Sequence[Result]
) -> set[str]:
    """Returns the task choices and workloads, saved by pages, that refer to erased text."""
    sources = {*tasks.BUILT_IN, *stored.files, *(result.id for result in results)} - erased
    choices = {
        digest
        for digest, choice in stored.choices.items()
        if choice.source not in sources
        or any(
            str(value).replace("\r\n", "\n").strip() in passages
            for value in choice.options.values()
        )
    }
    return choices | {
        digest
        for digest, workload in stored.workloads.items()
        if workload.upload in erased or workload.extra_body in passages
    }


def _links_with_text(
    db: Database, stored: StoredText, copies: set[str], lost_tasks: Sequence[Task]
) -> list[str]:
    """Names the share links that show answers or prompts from this text."""
    keys, names = {task.key for task in lost_tasks}, {task.name for task in lost_tasks}
    prompts = [prompt for digest, prompt in stored.first_prompts.items() if digest in copies]

    def holds_text(snapshot: Snapshot) -> bool:
        scores = [
            x for each in snapshot.question.candidates for x in (each.score, each.safety) if x
        ]
        is_of_task = any(score.task_key in keys or score.task in names for score in scores)
        has_answers = is_of_task and "answers" in snapshot.figures
        return has_answers or any(shows_prompt(snapshot, prompt) for prompt in prompts)

    link_names = []
    for link in links.list_links(db):
        with suppress(InputError, *GARBLED):  # it is revoked, or cannot be read
            if holds_text(load_link(db, link.id)):
                link_names.append(f"link {link.id}")
    return link_names


def _names(results: Iterable[Result]) -> list[str]:
    """Names results for the user, leaving out built-in ones."""

    def name(result: Result) -> str:
        if result.kind == "run in the bin":
            return f"run {result.id} in the bin"
        return f"tuning {result.trial_of}" if result.trial_of else f"{result.kind} {result.id}"

    return list(dict.fromkeys(name(result) for result in results if not result.built_in))


def _short_list(names: Sequence[str]) -> str:
    return wording.listed_up_to(names, MAX_NAMES_LISTED)


def _carry_out(library: Library, db: Database, plan: ErasurePlan) -> None:
    for digest in plan.uploads:
        erasure.erase_upload(db, digest)
    awaited = saved_inputs.awaited(library)
    for job in plan.jobs:
        erasure.erase_job(db, job.id)
        if awaited and awaited[0] == job.id:
            saved_inputs.await_job(library, None)
    for job in plan.tasks_of_jobs:
        erasure.erase_task_of_job(db, job.id)
    erasure.outdate_caches(db)
    for job in (*plan.jobs, *plan.tasks_of_jobs):  # an engine's errors can quote a request
        log = log_path(library.path, job.id)
        try:
            log.unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(log, error) from error
