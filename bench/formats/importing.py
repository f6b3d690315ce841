"""From a heap of files to runs and evaluations. Nothing is stored here."""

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
from bench.core.tuning import Tuning
from bench.core.workload import MAX_TOKENS, Upload, Workload
from bench.formats import bundle
from bench.formats.logs import detect, harness, inspect_ai
from bench.formats.logs.log import Log, to_whole
from bench.formats.results import grouping, repeats, sweeps
from bench.formats.results.detect import TOOLS, read_results
from bench.formats.results.reading import Reading, text
from bench.formats.text import read_file

SUFFIXES = (
    *(".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".txt", ".log", ".out"),
    *(bundle.SUFFIX, inspect_ai.SUFFIX),
)
MAX_FILES = 10_000
CAUSES_TOLD = 5


class File(NamedTuple):
    name: str
    data: bytes
    optional: bool = False
    """It came among others, so it need not be a result."""


class Unread(NamedTuple):
    """A file among others that could not be opened."""

    name: str
    cause: str


class Names(NamedTuple):
    model: str
    gpu: str | None
    workload: str | None = None


@dataclass
class Understood:
    sweeps: list[list[Reading]] = field(default_factory=list)
    bundled: list[Run] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    evaluations: list[EvaluationWithAnswers] = field(default_factory=list)
    """From bundles."""
    tunings: list[Tuning] = field(default_factory=list)
    summaries: dict[str, harness.Summary] = field(default_factory=dict)
    """Of each results file of lm-evaluation-harness."""
    skipped: list[str] = field(default_factory=list)
    causes: dict[str, str] = field(default_factory=dict)
    """For each file that was skipped, a sentence that names it."""
    optional: set[str] = field(default_factory=set)

    def skip(self, name: str, cause: str) -> None:
        if name not in self.causes:
            self.skipped.append(name)
            self.causes[name] = cause if name in cause else f"{name}: {cause}"


def files_under(paths: Sequence[Path]) -> Iterator[File | Unread]:
    for path in paths:
        if not path.is_dir():
            yield File(str(path), read_file(path), optional=len(paths) > 1)
            for beside in harness.results_beside(path):
                yield File(str(beside), read_file(beside), optional=True)
            continue
        inside = []
        for found in path.rglob("*"):
            hidden = any(part.startswith((".", "~$")) for part in found.relative_to(path).parts)
            if found.suffix.lower() in SUFFIXES and not hidden and found.is_file():
                inside.append(found)
            if len(inside) > MAX_FILES:
                raise InputError(
                    f"{path} is over the limit of {MAX_FILES:,} files. Import a part of it."
                )
        for found in sorted(inside):
            try:
                yield File(str(found), read_file(found), optional=True)
            except InputError as error:
                yield Unread(str(found), str(error))


def understand(files: Iterable[File | Unread]) -> Understood:
    found, readings = Understood(), []
    for file in files:
        if isinstance(file, Unread):
            found.skip(*file)
            continue
        if file.optional:
            found.optional.add(file.name)
        try:
            readings += _read(file, found)
        except InputError as error:
            if not file.optional:
                raise
            found.skip(file.name, str(error))
    _name_models(found)
    if not (readings or found.bundled or found.logs or found.evaluations):
        causes = list(found.causes.values())
        more = [f"And {len(causes) - CAUSES_TOLD:,} more."] if causes[CAUSES_TOLD:] else []
        raise InputError(" ".join([f"Found no result from {TOOLS}.", *causes[:CAUSES_TOLD], *more]))
    restating = repeats.restating(readings, found.optional)
    for name, cause in restating.items():
        found.skip(name, cause)
    found.sweeps = grouping.group([x for x in readings if x.file not in restating])
    return found


def _name_models(found: Understood) -> None:
    """lm-evaluation-harness names the model in one file, and marks the items in others."""
    summaries = {harness.run_of(name): one for name, one in found.summaries.items()}

    def named(log: Log) -> Log:
        said = summaries.get(harness.run_of(log.file), harness.Summary())
        return replace(log, model=said.model or log.model, quantisation=said.quantisation)

    found.logs = [named(log) if log.tool == harness.TOOL else log for log in found.logs]
    sampled = {harness.run_of(log.file) for log in found.logs if log.tool == harness.TOOL}
    for name in found.summaries:
        if harness.run_of(name) not in sampled:
            found.skip(name, f"{name} has only totals. Add the samples that --log_samples writes.")


def _read(file: File, found: Understood) -> list[Reading]:
    if bundle.is_bundle(file.data):
        opened = bundle.read_bundle(file.name, file.data)
        found.bundled += opened.runs
        found.uploads += opened.uploads
        found.evaluations += opened.evaluations
        found.tunings += opened.tunings
        return []
    if logged := detect.read_logs(file.name, file.data):
        found.logs += logged.logs
        if logged.summary:
            found.summaries[file.name] = logged.summary
        return []
    if results := read_results(file.name, file.data):
        for reading in results:  # now, while the fault can be laid on one file
            for tokens in (reading.step.input_tokens, reading.step.output_tokens):
                check_range(f"{file.name}: a request's tokens", tokens, 0, MAX_TOKENS)
        return results
    advice = "" if file.optional else f" from {TOOLS}. A table needs the template's headers"
    raise InputError(f"{file.name} is not a result{advice}.")


def complete(
    found: Understood,
    model: str | None,
    gpu: str | None,
    workload: str | None = None,
    stored: Sequence[Workload] = (),
) -> list[Run]:
    """What is given fills gaps. It also replaces the files' own, if they all name the same.

    Files among others that are left without a model are skipped, and `found` says so.
    """
    stated = {
        name: {getattr(sweep[0], name) for sweep in found.sweeps} - {None}
        for name in ("model", "gpu", "dataset")
    }

    def settled(name: str, given: str | None, first: Reading) -> str | None:
        own: str | None = getattr(first, name)
        return (text(given) or own) if len(stated[name]) <= 1 else (own or text(given))

    with_model = {reading.file for sweep in found.sweeps for reading in sweep if reading.model}
    named = []
    for sweep in found.sweeps:
        first = sweep[0]
        if name := settled("model", model, first):
            others = settled("gpu", gpu, first), settled("dataset", workload, first)
            named.append((sweep, Names(name, *others)))
            continue
        for file in dict.fromkeys(reading.file for reading in sweep):
            cause = f"{file} does not name its model. Give it with --model."
            # A file with a model in some of its rows is a result, and one to be mended.
            if (
                file not in found.optional
                or file in with_model
                or not (with_model or found.bundled or found.logs)
            ):
                raise InputError(cause)
            found.skip(file, cause)
    return list({run.id: run for run in (*to_runs(named, stored), *found.bundled)}.values())


def evaluations_of(found: Understood, model: str | None) -> list[EvaluationWithAnswers]:
    """`model` fills gaps, and replaces the logs' own if they all name the same."""
    is_one = len({log.model for log in found.logs} - {None}) <= 1
    wholes = []
    for log in found.logs:
        name = (text(model) or log.model) if is_one else (log.model or text(model))
        if not name:
            raise InputError(
                f"{log.file} does not name its model. Give it with --model, or keep the results "
                "file beside it."
            )
        wholes.append(to_whole(log, name))
    return list({x.evaluation.id: x for x in (*wholes, *found.evaluations)}.values())


def to_runs(
    named: Sequence[tuple[Sequence[Reading], Names]], stored: Sequence[Workload] = ()
) -> list[Run]:
    """Where files that name no model would look alike, their paths tell the runs apart."""
    runs = [sweeps.to_run(sweep, *names, stored) for sweep, names in named]
    nameless = defaultdict(list)
    for index, (run, (sweep, _)) in enumerate(zip(runs, named, strict=True)):
        if not sweep[0].model:
            nameless[run.model, run.setup].append(index)
    for indices in (alike for same in nameless.values() for alike in _by_workload(same, runs)):
        paths = [_path_words(named[index][0]) for index in indices]
        shared = set(paths[0]).intersection(*paths)
        for index, words in zip(indices, paths, strict=True):
            sweep, names = named[index]
            if own := text(" ".join(word for word in words if word not in shared)):
                marked = [replace(reading, traits=(*reading.traits, own)) for reading in sweep]
                runs[index] = sweeps.to_run(marked, *names, stored)
    return runs


def _by_workload(indices: list[int], runs: Sequence[Run]) -> list[list[int]]:
    groups: dict[Workload, list[int]] = {}
    for index in indices:
        own = runs[index].workload
        home = next((other for other in groups if not workload_differences(own, other)), own)
        groups.setdefault(home, []).append(index)
    return list(groups.values())


def _path_words(sweep: Sequence[Reading]) -> list[str]:
    """Those that all of its files have."""
    paths = [re.split(r"[\\/_ -]+", re.sub(r"\.\w+$", "", reading.file)) for reading in sweep]
    shared = set(paths[0]).intersection(*paths)
    return [word for word in paths[0] if word in shared]
