"""Turns a set of result files, logs and bundles into runs and evaluations, without storing them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError, check_range
from bench.core.evaluation import EvaluationWithAnswers
from bench.core.matching import workload_differences
from bench.core.run import Run
from bench.core.setups import PRECISION, Precision
from bench.core.tuning import Tuning
from bench.core.workload import MAX_TOKENS, Upload, Workload
from bench.formats import bundle
from bench.formats.logs import detect, harness, inspect_ai
from bench.formats.logs.log import Log, to_evaluation
from bench.formats.results import grouping, repeats, sweeps
from bench.formats.results.detect import TOOLS, read_results
from bench.formats.results.reading import Reading, text
from bench.formats.text import read_file

SUFFIXES = (
    *(".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".txt", ".log", ".out"),
    *(bundle.SUFFIX, inspect_ai.SUFFIX),
)
MAX_FILES = 10_000
MAX_CAUSES_SHOWN = 5


class File(NamedTuple):
    """One file to import."""

    name: str
    data: bytes
    optional: bool = False
    """Whether it came among other files, and so is skipped if it is not a result."""


class UnreadableFile(NamedTuple):
    """A file in a folder that could not be opened."""

    name: str
    cause: str


class SweepNames(NamedTuple):
    """The model, GPU, workload and precision that a sweep is imported under."""

    model: str
    gpu: str | None
    workload: str | None = None
    precision: Precision | None = None


@dataclass
class ImportContents:
    """Everything that was read from a set of files, and the files that were skipped."""

    sweeps: list[list[Reading]] = field(default_factory=list)
    bundled: list[Run] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    evaluations: list[EvaluationWithAnswers] = field(default_factory=list)
    """The evaluations that came in bundles."""
    tunings: list[Tuning] = field(default_factory=list)
    summaries: dict[str, harness.Summary] = field(default_factory=dict)
    """The summary of each results file of lm-evaluation-harness, by the file's name."""
    skipped: list[str] = field(default_factory=list)
    causes: dict[str, str] = field(default_factory=dict)
    """For each file that was skipped, a sentence that names it."""
    optional: set[str] = field(default_factory=set)

    def skip(self, name: str, cause: str) -> None:
        if name not in self.causes:
            self.skipped.append(name)
            self.causes[name] = cause if name in cause else f"{name}: {cause}"


def files_under(paths: Sequence[Path]) -> Iterator[File | UnreadableFile]:
    """Yields the given files, and those in the given folders that could hold results."""
    for path in paths:
        if not path.is_dir():
            yield File(str(path), read_file(path), optional=len(paths) > 1)
            for results_file in harness.results_beside(path):
                yield File(str(results_file), read_file(results_file), optional=True)
            continue
        children = []
        for child in path.rglob("*"):
            hidden = any(part.startswith((".", "~$")) for part in child.relative_to(path).parts)
            if child.suffix.lower() in SUFFIXES and not hidden and child.is_file():
                children.append(child)
            if len(children) > MAX_FILES:
                raise InputError(
                    f"{path} is over the limit of {MAX_FILES:,} files. Import a part of it."
                )
        for child in sorted(children):
            try:
                yield File(str(child), read_file(child), optional=True)
            except InputError as error:
                yield UnreadableFile(str(child), str(error))


def read_files(files: Iterable[File | UnreadableFile]) -> ImportContents:
    """Reads each file with the reader that fits it, and groups the results into sweeps.

    An optional file that cannot be read is skipped. Any other raises an `InputError`, as does
    finding no result at all.
    """
    contents, readings = ImportContents(), []
    for file in files:
        if isinstance(file, UnreadableFile):
            contents.skip(*file)
            continue
        if file.optional:
            contents.optional.add(file.name)
        try:
            readings += _read(file, contents)
        except InputError as error:
            if not file.optional:
                raise
            contents.skip(file.name, str(error))
    _name_models(contents)
    if not (readings or contents.bundled or contents.logs or contents.evaluations):
        causes = list(contents.causes.values())
        more = (
            [f"And {len(causes) - MAX_CAUSES_SHOWN:,} more."] if causes[MAX_CAUSES_SHOWN:] else []
        )
        raise InputError(
            " ".join([f"Found no result from {TOOLS}.", *causes[:MAX_CAUSES_SHOWN], *more])
        )
    redundant = repeats.redundant_files(readings, contents.optional)
    for name, cause in redundant.items():
        contents.skip(name, cause)
    contents.sweeps = grouping.group(
        [reading for reading in readings if reading.file not in redundant]
    )
    return contents


def _name_models(contents: ImportContents) -> None:
    """Gives each log of lm-evaluation-harness the model and settings in its results file."""
    summaries = {harness.run_of(name): summary for name, summary in contents.summaries.items()}

    def with_model(log: Log) -> Log:
        return harness.with_summary(log, summaries.get(harness.run_of(log.file), harness.Summary()))

    contents.logs = [with_model(log) if log.tool == harness.TOOL else log for log in contents.logs]
    sampled = {harness.run_of(log.file) for log in contents.logs if log.tool == harness.TOOL}
    for name in contents.summaries:
        if harness.run_of(name) not in sampled:
            contents.skip(
                name, f"{name} has only totals. Add the samples from `lm_eval --log_samples`."
            )


def _read(file: File, contents: ImportContents) -> list[Reading]:
    """Returns a file's readings. A bundle or an evaluation log is added to `contents` instead."""
    if bundle.is_bundle(file.data):
        opened = bundle.read_bundle(file.name, file.data)
        contents.bundled += opened.runs
        contents.uploads += opened.uploads
        contents.evaluations += opened.evaluations
        contents.tunings += opened.tunings
        return []
    if log_file := detect.read_logs(file.name, file.data):
        contents.logs += log_file.logs
        if log_file.summary:
            contents.summaries[file.name] = log_file.summary
        return []
    if results := read_results(file.name, file.data):
        for reading in results:  # checked here, where the error can name the file
            for tokens in (reading.step.input_tokens, reading.step.output_tokens):
                check_range(f"{file.name}: a request's tokens", tokens, 0, MAX_TOKENS)
        return results
    advice = "" if file.optional else f" from {TOOLS}. A table needs the template's headers"
    raise InputError(f"{file.name} is not a result{advice}.")


def runs_of(
    contents: ImportContents,
    model: str | None,
    gpu: str | None,
    workload: str | None = None,
    stored: Sequence[Workload] = (),
    precision: Precision | None = None,
) -> list[Run]:
    """Returns the runs in these files, with the names and the precision that the user gave.

    A given name fills gaps. It also replaces the files' own, if they all name the same one. An
    optional file that is left without a model is skipped, and recorded so in `contents`.
    """
    PRECISION.check(precision)
    stated = {
        name: {getattr(sweep[0], name) for sweep in contents.sweeps} - {None}
        for name in ("model", "gpu", "dataset", "precision")
    }

    def resolve(name: str, given: str | None, first: Reading) -> str | None:
        from_file: str | None = getattr(first, name)
        return (text(given) or from_file) if len(stated[name]) <= 1 else (from_file or text(given))

    with_model = {reading.file for sweep in contents.sweeps for reading in sweep if reading.model}
    named = []
    for sweep in contents.sweeps:
        first = sweep[0]
        if name := resolve("model", model, first):
            others = resolve("gpu", gpu, first), resolve("dataset", workload, first)
            own = first.precision if len(stated["precision"]) > 1 else None
            named.append((sweep, SweepNames(name, *others, own or precision)))
            continue
        for file in dict.fromkeys(reading.file for reading in sweep):
            cause = (
                f"{file} does not name its model. Name it, as in `sizeup import FILE --model NAME`."
            )
            # A file that names a model in only some rows needs fixing, so it is not skipped.
            if (
                file not in contents.optional
                or file in with_model
                or not (with_model or contents.bundled or contents.logs)
            ):
                raise InputError(cause)
            contents.skip(file, cause)
    return list({run.id: run for run in (*to_runs(named, stored), *contents.bundled)}.values())


def evaluations_of(contents: ImportContents, model: str | None) -> list[EvaluationWithAnswers]:
    """Returns the evaluations in these files' logs and bundles.

    `model` fills gaps. It also replaces the logs' own, if they all name the same one.
    """
    has_one_model = len({log.model for log in contents.logs} - {None}) <= 1
    evaluations = []
    for log in contents.logs:
        name = (text(model) or log.model) if has_one_model else (log.model or text(model))
        if not name:
            raise InputError(
                f"{log.file} does not name its model. Keep the results file beside it, or name "
                "the model, as in `sizeup import FILE --model NAME`."
            )
        evaluations.append(to_evaluation(log, name))
    evaluations += contents.evaluations
    return list({answered.evaluation.id: answered for answered in evaluations}.values())


def to_runs(
    named: Sequence[tuple[Sequence[Reading], SweepNames]], stored: Sequence[Workload] = ()
) -> list[Run]:
    """Returns a run for each named sweep.

    Where files that name no model would give identical-looking runs, the words in which their paths
    differ become the runs' variants.
    """
    runs = [sweeps.to_run(sweep, *names, stored) for sweep, names in named]
    nameless = defaultdict(list)
    for index, (run, (sweep, _)) in enumerate(zip(runs, named, strict=True)):
        if not sweep[0].model:
            nameless[run.model, run.setup].append(index)
    look_alikes = [
        group for same_setup in nameless.values() for group in _by_workload(same_setup, runs)
    ]
    for indices in look_alikes:
        paths = [_path_words(named[index][0]) for index in indices]
        shared = set(paths[0]).intersection(*paths)
        for index, words in zip(indices, paths, strict=True):
            sweep, names = named[index]
            if distinct_words := text(" ".join(word for word in words if word not in shared)):
                marked = [
                    replace(reading, traits=(*reading.traits, distinct_words)) for reading in sweep
                ]
                runs[index] = sweeps.to_run(marked, *names, stored)
    return runs


def _by_workload(indices: list[int], runs: Sequence[Run]) -> list[list[int]]:
    """Groups the indices of runs whose workloads match."""
    groups: dict[Workload, list[int]] = {}
    for index in indices:
        workload = runs[index].workload
        key = next(
            (other for other in groups if not workload_differences(workload, other)), workload
        )
        groups.setdefault(key, []).append(index)
    return list(groups.values())


def _path_words(sweep: Sequence[Reading]) -> list[str]:
    """Returns the words that the paths of all a sweep's files share."""
    paths = [re.split(r"[\\/_ -]+", re.sub(r"\.\w+$", "", reading.file)) for reading in sweep]
    shared = set(paths[0]).intersection(*paths)
    return [word for word in paths[0] if word in shared]
