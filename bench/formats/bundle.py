"""A bundle: whole runs, evaluations and tunings, as gzipped JSON, for moving between stores."""

import gzip
import io
import zlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError
from bench.core.evaluation import EvaluationWithAnswers, Mark, MarkedReply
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


class _Request(Struct):
    messages: list[_Turn]


class Bundle(Struct, frozen=True):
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
    wholes: Sequence[EvaluationWithAnswers] = (),
    tunings: Sequence[Tuning] = (),
) -> bytes:
    going = [run.id for run in runs if run.state == "running"]
    going += [x.evaluation.id for x in wholes if x.evaluation.state == "running"]
    if going:
        raise InputError(f"{going[0]} is still being measured. Wait for its job, or cancel it.")
    runs = [replace(run, api_key_env=None, access=EndpointAccess()) for run in runs]
    wholes = [_without_access(whole) for whole in wholes]
    bundle = Bundle(VERSION, tuple(runs), tuple(uploads), tuple(wholes), tuple(tunings))
    return gzip.compress(to_json(bundle).encode(), 6, mtime=0)


def _without_access(whole: EvaluationWithAnswers) -> EvaluationWithAnswers:
    """Removes the names of the variables and files that its judge was reached with."""
    task = whole.evaluation.task
    judge = task.scoring.judge and task.scoring.judge.without_access()
    task = replace(task, scoring=replace(task.scoring, judge=judge))
    return replace(whole, evaluation=replace(whole.evaluation, task=task))


def marks_only(whole: EvaluationWithAnswers) -> EvaluationWithAnswers:
    """With no text of the user's or the model's. It keeps its key, and so still pairs."""
    task = whole.evaluation.task
    scoring = Scoring(scorer=task.scoring.scorer, judge=task.scoring.judge)
    bare = replace(
        task, scoring=scoring, instruction="", extra_body="", notes=(), stated_key=task.key
    )
    bare = replace(bare, input_column=None, expected_column=None)
    answers = tuple(
        MarkedReply(
            x.number,
            replace(x.reply, text="", error=x.reply.error and "It could not be asked."),
            Mark(x.mark.outcome),
        )
        for x in whole.answers
    )
    return EvaluationWithAnswers(replace(whole.evaluation, task=bare), answers)


def _check(whole: EvaluationWithAnswers) -> None:
    numbers = [one.number for one in whole.answers]
    if len(set(numbers)) < len(numbers) or not all(0 <= number < 2**53 for number in numbers):
        raise InputError(f"{whole.evaluation.id[:100]} numbers its answers wrongly.")
    for item in whole.items:
        msgspec.json.decode(item.request, type=_Request)


def read_bundle(name: str, data: bytes) -> Bundle:
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
            check_size(name, len(data))
        if from_json(data, _Version).sizeup_bundle > VERSION:
            raise InputError("it was made by a newer Sizeup. Upgrade this one.")
        bundle: Bundle = from_json(data, Bundle)
        for whole in bundle.evaluations:
            _check(whole)
    except (
        OSError,
        EOFError,
        zlib.error,
        msgspec.MsgspecError,
        RecursionError,
        InputError,
    ) as error:
        raise InputError(f"Cannot read {name} as a Sizeup bundle: {error}") from error
    closed = (
        replace(run, state="incomplete") if run.state == "running" else run for run in bundle.runs
    )
    return replace(bundle, runs=tuple(closed))
