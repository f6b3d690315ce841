"""Finds out whether a job's candidates can be asked for structured output, and falls back if not.

A job asks all its candidates in one way, in the benchmark as in the evaluation.
"""

import json
from collections.abc import Sequence

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core import answer_format, request_body, thinking
from bench.core.answer_format import Fallback
from bench.core.errors import EngineError
from bench.core.job_order import JobOrder
from bench.core.setups import REASONING_PARSER
from bench.core.task import Item
from bench.core.workload import OriginalRequests, Upload
from bench.evaluate.format_trial import FormatTrial
from bench.evaluate.session import phrasing_for_judge
from bench.jobs.engine_runner import EngineRunner
from bench.jobs.evaluating import answer_timeout_s, evaluation_with_all_answers
from bench.measure.address import Credentials
from bench.measure.preflight import Launch
from bench.measure.server import ProgressCallback
from bench.store import evaluations, jobs, runs
from bench.store.transaction import writing
from bench.store.uploads import load_upload, save_upload


def would_stop_thinking(launch: Launch) -> bool:
    """Tells whether Sizeup's own engine would enforce a schema on a thinking model's thoughts."""
    setup = launch.setup
    has_parser = any(word.startswith(REASONING_PARSER.flag) for word in setup.command)
    return bool(
        not setup.endpoint and thinking.thinks(launch.model, setup.settings) and not has_parser
    )


def fallback_needed(
    db: Database,
    order: JobOrder,
    items: Sequence[Item],
    launch: Launch,
    runner: EngineRunner,
    report: ProgressCallback,
    judge_key: Credentials | None,
) -> Fallback | None:
    """Returns why this candidate must be asked in free text, or None if it need not be.

    Its server is tried only if the job will send it requests anyway.
    """
    task = order.task
    assert task is not None
    if would_stop_thinking(launch):
        return Fallback(launch.model, None, "stopped_thinking")
    if not (order.benchmarks or order.asks_again):
        if evaluation_with_all_answers(db, launch, task, items):
            return None
        earlier = evaluation_with_all_answers(db, launch, task.in_free_text(), items)
        if earlier and earlier.fallback_cause:
            return Fallback(launch.model, launch.setup.endpoint, earlier.fallback_cause)
    if task.scoring.judge:  # so that a wrong address costs no engine start
        phrasing_for_judge(task.scoring.judge, judge_key)
    shortest = min(task.sample(items), key=lambda item: len(item.request))
    trial = FormatTrial(
        task, shortest, answer_timeout_s(order), order.benchmarks and not order.tunes
    )
    causes = list(runner.try_format(launch, trial, report))
    return Fallback(launch.model, launch.setup.endpoint, causes[0]) if causes else None


def fall_back(db: Database, job: jobs.Job, fallback: Fallback) -> JobOrder:
    """Takes structured output out of a job's task and workload, and stores the changed order.

    Raises EngineError if another candidate has already been asked with it.
    """
    order, task = job.order, job.order.task
    assert task is not None
    if runs.runs_of_job(db, job.id) or evaluations.evaluations_of_job(db, job.id):
        raise EngineError(
            f"The server of {fallback.model} cannot give structured output, which the other "
            "models were asked for. Ask them all again in free text, as in "
            "`sizeup evaluate MODEL MODEL --task TASK --free-text`."
        )
    workload = order.workload
    with writing(db):
        if workload.upload and workload.name == task.name:
            upload = _in_free_text(load_upload(db, workload))
            workload = replace(workload, upload=upload.digest())
            save_upload(db, upload)
        order = replace(order, task=task.in_free_text(), workload=workload, fallback=fallback)
        jobs.change_order(db, job.id, order)
    return order


def _in_free_text(upload: Upload) -> Upload:
    """Returns a task's requests without the field that asks for structured output."""
    if not upload.original:
        return upload
    bodies = [json.loads(text) for text in upload.original.requests]
    for body in bodies:
        body.pop(answer_format.FIELD, None)
    return replace(upload, original=OriginalRequests(tuple(map(request_body.as_text, bodies))))
