"""Reads and writes bundles, the gzipped JSON files that move results between stores."""

import gzip
import io
import zlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError
from bench.core.evaluation import EvaluationWithAnswers, Mark, MarkedReply, repeated_items
from bench.core.run import Run, from_json, to_json
from bench.core.task import Scoring
from bench.core.tuning import Tuning
from bench.core.workload import Upload
from bench.formats.text import MAX_BYTES, check_size

VERSION = 2
SUFFIX = ".sizeup"


class _Version(Struct):
    sizeup_bundle: int


class _Turn(Struct):
    role: str


class _ItemRequest(Struct):
    """The least that an item's request must hold, for checking an imported one."""

    messages: list[_Turn]


class Bundle(Struct, frozen=True):
    """The content of a bundle. `sizeup_bundle` is the version of its format."""

    sizeup_bundle: int
    runs: tuple[Run, ...]
    uploads: tuple[Upload, ...] = ()
    evaluations: tuple[EvaluationWithAnswers, ...] = ()
    tunings: tuple[Tuning, ...] = ()


def is_bundle(data: bytes) -> bool:
    return data.startswith((b"\x1f\x8b", b'{"sizeup_bundle"'))


def write_bundle(
    runs: Sequence[Run],
    uploads: Sequence[Upload] = (),
    evaluations: Sequence[EvaluationWithAnswers] = (),
    tunings: Sequence[Tuning] = (),
) -> bytes:
    """Returns a bundle's bytes, without the names of the variables and files that gave access.

    It raises an `InputError` if a run or evaluation is still running.
    """
    running_ids = [run.id for run in runs if run.state == "running"]
    running_ids += [
        answered.evaluation.id for answered in evaluations if answered.evaluation.state == "running"
    ]
    if running_ids:
        raise InputError(
            f"{running_ids[0]} is still being measured. Wait for its job, or cancel it."
        )
    runs = [replace(run, api_key_env=None, access=EndpointAccess()) for run in runs]
    evaluations = [_without_access(answered) for answered in evaluations]
    bundle = Bundle(VERSION, tuple(runs), tuple(uploads), tuple(evaluations), tuple(tunings))
    return gzip.compress(to_json(bundle).encode(), 6, mtime=0)


def _without_access(answered: EvaluationWithAnswers) -> EvaluationWithAnswers:
    """Removes the names of the variables and files that its judge was reached with."""
    task = answered.evaluation.task
    judge = task.scoring.judge and task.scoring.judge.without_access()
    task = replace(task, scoring=replace(task.scoring, judge=judge))
    return replace(answered, evaluation=replace(answered.evaluation, task=task))


def marks_only(answered: EvaluationWithAnswers) -> EvaluationWithAnswers:
    """Returns an evaluation with its marks, but none of the user's text or the model's.

    Its task keeps its key, so it still pairs with other evaluations of that task.
    """
    task = answered.evaluation.task
    scoring = Scoring(scorer=task.scoring.scorer, judge=task.scoring.judge)
    stripped_task = replace(
        task, scoring=scoring, instruction="", extra_body="", notes=(), stated_key=task.key
    )
    # An empty schema still records that the answers were structured, without naming any label.
    schema = "{}" if task.response_schema else ""
    stripped_task = replace(
        stripped_task, input_column=None, expected_column=None, response_schema=schema
    )
    answers = tuple(
        MarkedReply(
            answer.number,
            replace(answer.reply, text="", error=answer.reply.error and "It could not be asked."),
            Mark(answer.mark.outcome, judge_was_unclear=answer.mark.judge_was_unclear),
        )
        for answer in answered.answers
    )
    evaluation = replace(
        answered.evaluation, task=stripped_task, repeats=tuple(sorted(repeated_items(answered)))
    )
    return EvaluationWithAnswers(evaluation, answers)


def _check_evaluation(answered: EvaluationWithAnswers) -> None:
    """Checks that an imported evaluation's answer numbers and requests are well formed."""
    numbers = [answer.number for answer in answered.answers]
    if len(set(numbers)) < len(numbers) or not all(0 <= number < 2**53 for number in numbers):
        raise InputError(f"{answered.evaluation.id[:100]} numbers its answers wrongly.")
    msgspec.json.decode(answered.evaluation.task.response_schema or "{}", type=dict)
    for item in answered.items:
        msgspec.json.decode(item.request, type=_ItemRequest)


def _check_sharing(upload: Upload) -> None:
    """Checks that each row of an imported trace repeats only what an earlier row has sent."""
    for index, row in enumerate(upload.trace):
        if not (0 <= row.rows_back <= index and 0 <= row.repeated_tokens <= row.input_tokens):
            raise InputError(f"row {index + 1:,} of a trace repeats a prompt that it cannot.")


def read_bundle(name: str, data: bytes) -> Bundle:
    """Reads and checks a bundle. A run that it says is still running becomes incomplete."""
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
            check_size(name, len(data))
        if from_json(data, _Version).sizeup_bundle > VERSION:
            raise InputError("it was made by a newer Sizeup. Upgrade this one.")
        bundle: Bundle = from_json(data, Bundle)
        for answered in bundle.evaluations:
            _check_evaluation(answered)
        for upload in bundle.uploads:
            _check_sharing(upload)
    except (
        OSError,
        EOFError,
        zlib.error,
        msgspec.MsgspecError,
        RecursionError,
        InputError,
    ) as error:
        raise InputError(f"Cannot read {name} as a Sizeup bundle: {error}") from error
    closed_runs = (
        replace(run, state="incomplete") if run.state == "running" else run for run in bundle.runs
    )
    return replace(bundle, runs=tuple(closed_runs))
