"""Turns what a user picks in the task form (a source, its columns and options) into a `Task`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bench.core import catalogue, thinking
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.evidence import ServedModel
from bench.core.option_groups import TaskOptions
from bench.core.task import JUDGED, Judge, Task
from bench.formats import list_prices, task_answers
from bench.formats.task_columns import Columns, ColumnsError
from bench.formats.tasks import ParsedTask, read_task
from bench.measure.address import parse_address
from bench.service import evaluation_lookup, saved_inputs, tasks
from bench.service.library import Library

FILE = "task-file"


class TaskChoice(Struct, frozen=True, omit_defaults=True):
    """What a user has chosen on a page, from which the task can be made again."""

    source: str
    """A built-in task's name, the digest of a kept file, or an evaluation's id."""
    columns: Columns = Columns()
    options: dict[str, Any] = {}
    """The user's changes, by their names in `TaskOptions`. Addresses keep them in this form."""
    earlier_judge: Judge | None = None
    """The judge of the stored task that this file replaced, which has its headers and CA file."""

    @property
    def is_a_file(self) -> bool:
        return self.source.startswith(FILE)

    def with_option(self, name: str, value: Any) -> "TaskChoice":
        """Sets one option. None goes back to what the data suggests."""
        options = self.options | {name: value}
        if value is None:
            del options[name]
        return replace(self, options=options)


def of_file(
    library: Library, name: str, data: bytes, earlier: TaskChoice | None = None
) -> TaskChoice:
    """Keeps an uploaded file as a task, even if its columns are unclear: the user can pick them.

    If it is a new version of the `earlier` task, it takes over whatever the user set for that.
    """
    settings = TaskChoice("")
    if earlier and not _is_another_task(library, earlier, name, data):
        settings = _settings_of(library, earlier)
    with suppress(ColumnsError):
        read_task(name, data, settings.columns)
    return replace(settings, source=saved_inputs.save_input(library, FILE, (name, data)))


def _is_another_task(library: Library, earlier: TaskChoice, name: str, data: bytes) -> bool:
    """Tells whether a file has neither the earlier task's name nor any of its inputs."""
    with suppress(InputError):
        before = read(library, earlier)
        columns = Columns(before.task.input_column, before.task.expected_column)
        inputs = {item.request for item in before.items}
        if before.task.name == name or not inputs:
            return False
        try:
            items = read_task(name, data, columns).items
        except ColumnsError:
            items = read_task(name, data).items
        return inputs.isdisjoint(item.request for item in items)
    return False


def _settings_of(library: Library, choice: TaskChoice) -> TaskChoice:
    """Returns the columns and options that the user set for a task of their own."""
    if choice.is_a_file:
        return choice
    stored = library.evaluations().get(choice.source)
    if stored is None or stored.task.is_smoke_test:
        return TaskChoice("")
    source = read(library, choice)
    if not can_be_asked(source):
        return TaskChoice("")
    task = source.task
    options = options_of(TaskChoice(""), task).chosen()
    options |= {"limit": task.limit, "seed": task.seed, "extra_body": task.extra_body}
    options = {name: value for name, value in options.items() if value}
    if not _has_suggested_instruction(source):
        options["instruction"] = task.instruction
        if task.response_schema:
            options["structured_output"] = True
    options |= choice.options
    if task.scoring.judge and options["judge_endpoint"] != task.scoring.judge.endpoint:
        options["judge_api_key_env"] = choice.options.get("judge_api_key_env")
    columns = Columns(task.input_column, task.expected_column)
    return TaskChoice("", columns, options, task.scoring.judge)


def _has_suggested_instruction(source: ParsedTask) -> bool:
    """Says whether a stored task's instruction is the one that Sizeup writes for its answers.

    That depends on whether their column was named like one of labels, which is not stored.
    """
    answers = [item.expected for item in source.items]
    guesses = (task_answers.guess(answers, header) for header in ("label", ""))
    return any(guess.instruction == source.task.instruction for guess in guesses)


def offered(library: Library) -> dict[str, str]:
    """Returns the name of each task that a page offers, by its source.

    The user's own come first, each as its newest evaluation, and then the built-in ones.
    """
    newest: dict[str, str] = {}
    for evaluation in library.evaluations().values():
        if not evaluation.task.is_smoke_test:
            newest.setdefault(evaluation.task.name, evaluation.id)
    smoke_tests = {name: f"{name}, a smoke test" for name in tasks.BUILT_IN}
    return {source: name for name, source in newest.items()} | smoke_tests


def read(library: Library, choice: TaskChoice) -> ParsedTask:
    """Returns the task and its items as their source has them, before the choice's options."""

    def work_out() -> ParsedTask:
        if choice.source in tasks.BUILT_IN:
            return tasks.built_in(choice.source)
        name, data = saved_inputs.load_input(library, FILE, choice.source, tuple[str, bytes])
        return read_task(name, data, choice.columns)

    if choice.source in tasks.BUILT_IN or choice.is_a_file:
        return library.remember(("read task", choice.source, choice.columns), work_out)
    if not (evaluation := library.evaluations().get(choice.source)):
        raise InputError("The task in this address is not in the store. Pick it again.")
    return ParsedTask(evaluation.task, library.items(evaluation.task.digest))


def can_be_asked(source: ParsedTask) -> bool:
    """Says whether Sizeup can put the task to a model.

    It cannot if another tool marked it, or if it came in a bundle without its items.
    """
    return bool(source.items) and source.task.scoring.scorer != "imported"


def options_of(choice: TaskChoice, usual: Task) -> TaskOptions:
    """Returns the task's own options with the user's changes, as far as its scorer uses them.

    The choice keeps the unused ones, in case the user goes back to the other scorer.
    """
    scoring, judge = usual.scoring, usual.scoring.judge
    options = TaskOptions(scorer=scoring.scorer, schema=scoring.schema, rubric=scoring.rubric)
    if usual.max_tokens_given:
        options = replace(options, max_tokens=usual.max_tokens)
    if judge:
        options = replace(options, judge=judge.model, judge_endpoint=judge.endpoint)
        # The variable holds a key for that endpoint, which must not go to another.
        if choice.options.get("judge_endpoint", judge.endpoint) == judge.endpoint:
            options = replace(options, judge_api_key_env=judge.api_key_env)
    options = replace(options, **choice.options)
    if options.scorer not in JUDGED:
        options = replace(options, **dict.fromkeys(tasks.JUDGE_OPTIONS))
    return options if options.scorer == "json" else replace(options, schema=None)


def task_of(library: Library, choice: TaskChoice) -> Task:
    """Returns the task with the choice's options applied, and stores its items."""
    source = read(library, choice)

    def work_out() -> Task:
        task = tasks.with_options(source, options_of(choice, source.task))
        task = _with_judges_access(task, source.task.scoring.judge or choice.earlier_judge)
        evaluation_lookup.keep_task(library, task, source.items)
        return task

    if not can_be_asked(source):
        return source.task
    return library.remember(("task", repr(choice)), work_out)


def _with_judges_access(task: Task, earlier: Judge | None) -> Task:
    """Keeps the earlier judge's headers and CA file, unless the judge is now somewhere else."""
    judge = task.scoring.judge
    if not (judge and earlier and judge.endpoint == earlier.endpoint):
        return task
    judge = replace(judge, access=earlier.access)
    return replace(task, scoring=replace(task.scoring, judge=judge))


def unevaluated(
    library: Library, specs: Mapping[int, CandidateSpec], runs: Sequence[ServedModel], task: Task
) -> dict[int, CandidateSpec]:
    """Returns those of `to_ask` that have no marks, or have items that could not be asked."""

    def has_items_left(run: ServedModel) -> bool:
        found = evaluation_lookup.evaluation_for(library, run.model, thinking.setup_of(run), task)
        score = library.score(found.id) if found else None
        return score is None or score.count("failed") > score.unclear_verdicts

    return {n: spec for n, spec in to_ask(specs, runs).items() if has_items_left(runs[n])}


def to_ask(
    specs: Mapping[int, CandidateSpec], runs: Sequence[ServedModel]
) -> dict[int, CandidateSpec]:
    """Returns the candidates that a page can evaluate, by place.

    Each is set up to answer as its evidence would. A run with engine arguments is left to the
    command line.
    """
    return {
        place: _answering_as(spec, runs[place])
        for place, spec in specs.items()
        if not runs[place].setup.settings.engine_args
    }


def spec_for_api(name: str, url: str) -> CandidateSpec:
    """Returns a hosted API as a model to evaluate. `name` is its name in the price list.

    Answers from any address but the provider's would not be that API's, so another is refused.
    """
    url, served = parse_address(url).url, name.partition("/")[2]
    listed = list_prices.at_endpoint(url, served)
    if listed is None or listed.name != name:
        raise InputError(
            f"{url} is not the provider's own address for {name}. To use a gateway, add it as a "
            "model with an endpoint, under Set-up."
        )
    return CandidateSpec(model=served, endpoint=url)


def _answering_as(spec: CandidateSpec, run: ServedModel) -> CandidateSpec:
    """Gives a model the settings that decided the run's answers."""
    mode = thinking.settings_to_repeat(run).thinking or spec.settings.thinking
    spec = replace(spec, settings=replace(spec.settings, thinking=mode))
    if spec.endpoint:
        return spec
    model, ran = catalogue.find_model(spec.model), run.setup.settings
    settings = replace(
        spec.settings, kv_cache_dtype=ran.kv_cache_dtype, reasoning_parser=ran.reasoning_parser
    )
    if model and ran.precision and model.runs_in(ran.precision):
        settings = replace(settings, precision=ran.precision)
    return replace(spec, settings=settings)
