"""Answers a `CompareRequest`: finds each candidate's evidence, prices it, and decides."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench import wording
from bench.compare.decision import Decision, decide
from bench.compare.pricing import without_unfair_list_prices
from bench.compare.regression import Check, check_accuracy, check_regression
from bench.compare.report.comparison import sections
from bench.compare.report.decision_json import decision_json
from bench.compare.report.evidence_wording import describe_evidence
from bench.compare.report.summary import summary
from bench.compare.request import CompareRequest
from bench.compare.slowdown import check_slowdown
from bench.compare.snapshot import Snapshot, check_title, for_readers, freeze, public_names
from bench.core import hardware, thinking
from bench.core.assumptions import FIRST_TWO_LETTERS, MAX_CANDIDATES, QUALITY_RANGE
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.document import Report, Section
from bench.core.errors import InputError, check_range
from bench.core.evidence import Benchmarked, Evidence, HostedApi
from bench.core.job_order import name_to_measure
from bench.core.option_groups import THE_TASK, AssumptionOptions
from bench.core.options import flag, for_each_model
from bench.core.prices import PriceKind
from bench.core.question import Question
from bench.core.sla import Sla, parse_sla
from bench.core.task import Task
from bench.core.workload import Workload
from bench.evaluate import answer_report
from bench.formats.list_prices import names_an_api
from bench.report.repeat_commands import (
    TaskArguments,
    command_for,
    evaluate_command,
    measure_command,
    timing_command,
)
from bench.service import remedies, scores
from bench.service.assumptions import assumptions_from
from bench.service.hosted_apis import marks_elsewhere
from bench.service.layouts import on_own_cards
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD, find_hardware, find_workload, runs_named
from bench.service.model_evidence import runs_of_model
from bench.service.named_candidates import (
    NamedCandidates,
    candidates_named,
    changed_workload,
    measure_commands,
    only_evaluated,
    spec_of_evaluation,
)
from bench.service.pricing import checked_price, question_of
from bench.service.scores import NamedTask
from bench.service.traffic import with_the_workloads_traffic

ANSWERS_SHARED = 50


@dataclass(frozen=True)
class Comparison:
    """A request with the evidence that was found for it, and all that follows from the two."""

    library: Library
    request: CompareRequest
    candidates: tuple[Candidate, ...]
    """As they were found, before any price or score."""
    workload: Workload
    default_sla: Sla
    task: Task | None = None

    @cached_property
    def question(self) -> Question:
        return self._question_under(self.request.assumptions)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Returns what the readers of a link or an export may see."""
        shared = self.answers(ANSWERS_SHARED) if self.request.with_answers else []
        return freeze(self.question, self.request.title, answers=shared)

    @cached_property
    def decision(self) -> Decision:
        return decide(for_readers(self.question))

    @property
    def summary(self) -> Report:
        """Returns the first screen of the report, which is far quicker to make than the rest."""
        report = summary(self.decision)
        return replace(report, title=self.request.title.strip() or report.title)

    def answers(self, limit: int, rows: int = answer_report.MOST_ROWS) -> list[Section]:
        """Returns results by class or field, and up to `limit` disagreements.

        These hold the user's own data.
        """
        wholes = scores.evaluations_behind_scores(self.library, self.question)
        return answer_report.sections(public_names(self.question), wholes, limit, rows)

    @property
    def commands(self) -> list[str]:
        """Returns the commands that would measure each candidate that rests on weaker evidence."""
        return measure_commands(
            self.candidates,
            self._as_typed(self.workload),
            self.question.assumptions.sla,
            self._task_as_the_workload,
        )

    def _as_typed(self, workload: Workload) -> Workload:
        """Names a file's workload by the path that was given, so that a command can find it."""
        typed = self.request.workload
        is_that_file = typed and workload.upload and Path(typed).name == workload.name
        return replace(workload, name=typed) if is_that_file else workload

    @property
    def api_commands(self) -> list[str]:
        """Returns a command to time each hosted API whose speed the verdict waits for."""
        tested = (run.workload for run in self.question.runs if run.steps)
        workload = self._as_typed(next(tested, self.candidates[0].evidence.workload))
        tied = (self.decision.assessments[index] for index in self.decision.ruling.tied)
        return [
            timing_command(api, workload, self.question.assumptions, self._task_as_the_workload)
            for each in tied
            if isinstance(api := each.evidence, HostedApi) and each.passes is None
        ]

    @property
    def evaluate_commands(self) -> list[str]:
        """Returns a command to score each candidate that has no score on the task."""
        if self.task is None or self.task.scoring.scorer == "imported":
            return []
        commands = (evaluate_command(each, self._task_arguments) for each in self._unscored)
        return list(dict.fromkeys(commands))

    @property
    def remedy_commands(self) -> list[str]:
        """Returns commands that ask again, if unreadable or cut-off answers leave no winner."""
        if self.task is None or not (unread := self.decision.unread_scores):
            return []
        changes = remedies.changes_for(self.library, self.task, unread)
        if not changes:
            return []
        named = scores.named_task(self.library, self.request.task or "")
        arguments = named.options(remedies.with_changes(self.library, self.task, changes))
        if changes.get("scorer"):
            judged = replace(
                arguments.options, scorer="judge", schema=None, judge="JUDGE", judge_endpoint="URL"
            )
            arguments = arguments._replace(options=judged)
        task_name, needs_new_answers = self.task.name, "scorer" not in changes

        def command(evidence: Evidence) -> str:
            # Other requests have another speed, so a benchmark of the task is repeated too.
            is_timed = evidence.workload.name == task_name
            if isinstance(evidence, Benchmarked) and is_timed and needs_new_answers:
                return command_for([name_to_measure(evidence.run)], evidence.run, arguments)
            return evaluate_command(evidence, arguments)

        scored = (each.evidence for each in self.question.candidates if each.score)
        return list(dict.fromkeys(map(command, scored)))

    @property
    def other_evaluations(self) -> list[str]:
        """Returns a sentence on each stored evaluation that users might expect to count."""
        if self.task is None:
            return []
        apis = (each for each in self._unscored if isinstance(each, HostedApi))
        namesakes = (marks_elsewhere(self.library, api.model, self.task) for api in apis)
        passed_over = scores.passed_over(self.library, self.task, self.question.evidence)
        return [*passed_over, *filter(None, namesakes)]

    @property
    def figures(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        is_whole = self.request.with_answers  # a snapshot is slow to make, and only it has those
        figures = dict(self.snapshot.figures) if is_whole else decision_json(self.decision)
        candidates = [
            frozen
            | {"rests_on": describe_evidence(candidate), "passed_over": list(candidate.passed_over)}
            for frozen, candidate in zip(figures["candidates"], self.candidates, strict=True)
        ]
        if len(candidates) == 2:
            figures |= zip(FIRST_TWO_LETTERS, candidates, strict=True)
        figures["candidates"] = candidates
        figures["measure_commands"] = [*self.commands, *self.api_commands]
        if self.task:
            figures["evaluate_commands"] = [*self.evaluate_commands, *self.remedy_commands]
        return figures

    def unused_options(self, figures_only: bool) -> list[str]:
        """Returns the names of the assumptions without which the result would be just the same.

        One that only restates a default is not named. The result is the JSON if `figures_only`,
        and otherwise the report.
        """

        def gives_the_same(other: Decision) -> bool:
            if figures_only:
                return decision_json(other) == decision_json(shown)
            # The summary nearly always differs, and takes far less time than the sections.
            return summary(other) == summary(shown) and sections(other) == sections(shown)

        def inputs(question: Question) -> object:
            own = [(candidate.prices, candidate.quality) for candidate in question.candidates]
            return question.assumptions, own

        options, unused = self.request.assumptions, []
        shown = decide(self.question)
        with self.library.open():  # one connection for all the questions
            for name in options.chosen():
                if name in ("profile_unit", "profile_series"):  # refused if they cannot apply
                    continue
                dropped = (name, "profile_unit", "profile_series") if name == "profile" else (name,)
                without = self._question_under(
                    replace(options, **{each: _default_of(each) for each in dropped})
                )
                if inputs(without) != inputs(self.question) and gives_the_same(decide(without)):
                    unused.append(name)
        return unused

    def checks(self, fail_if_worse: bool, max_slowdown_pct: float | None) -> list[Check]:
        """Checks each later candidate against the first, for a pipeline."""
        check_range("--max-slowdown", max_slowdown_pct, 0, 100_000)
        candidates, results = self.decision.question.candidates, []
        if len(candidates) == 1 and (fail_if_worse or max_slowdown_pct is not None):
            raise InputError("A check needs a baseline, and a second run to hold against it.")
        for candidate, assessed in zip(candidates[1:], self.decision.assessments[1:], strict=True):
            for check in self._against_the_first(candidate, fail_if_worse, max_slowdown_pct):
                if len(candidates) > 2:
                    check = check._replace(message=f"{assessed.name}: {check.message}")
                results.append(check)
        return results

    def _against_the_first(
        self, candidate: Candidate, fail_if_worse: bool, max_slowdown_pct: float | None
    ) -> list[Check]:
        question, checks = self.decision.question, []
        first, assumptions = question.candidates[0], question.assumptions
        if fail_if_worse:
            # Accuracy has a check of its own, so it must not sway the one on speed.
            on_speed = replace(assumptions, min_accuracy_pct=None, tolerated_loss_pts=None)
            pair = self.decision
            if len(question.candidates) > 2 or on_speed != assumptions:
                pair = decide(Question((first, candidate), on_speed, fleets=question.fleets))
            before, after = pair.assessments
            checks.append(check_regression(before, after, pair.verdict.outcome))
            if self.task:
                checks.append(check_accuracy(before, after, assumptions))
        if max_slowdown_pct is not None:
            checks.append(
                check_slowdown(
                    first.evidence, candidate.evidence, assumptions.sla, max_slowdown_pct
                )
            )
        return checks

    @property
    def _unscored(self) -> list[Evidence]:
        return [candidate.evidence for candidate in self.question.candidates if not candidate.score]

    @property
    def _task_as_the_workload(self) -> TaskArguments | None:
        if self.task is None:
            return None
        has_its_name = self.workload.as_written and self.workload.name == self.task.name
        is_timed = self.request.workload == THE_TASK or (has_its_name and not self.request.workload)
        return self._task_arguments if is_timed else None

    @cached_property
    def _task_arguments(self) -> TaskArguments:
        assert self.task is not None
        return scores.named_task(self.library, self.request.task or "").options(self.task)

    def _question_under(self, options: AssumptionOptions) -> Question:
        assumptions = assumptions_from(options)
        if options.sla is None:
            assumptions = replace(assumptions, sla=self.default_sla)
        assumptions = with_the_workloads_traffic(self.library, assumptions, self.workload, options)
        question = question_of(self.library, self.candidates, assumptions)
        rents = _by_place("price", options.price, options, question.evidence)
        if options.price_b is not None:
            if len(question.candidates) == 1:
                options.refuse(["price_b"], "with only one candidate")
            rents[1] = options.price_b
        question = _with_prices(question, "monthly", rents)
        purchases = _by_place("purchase", options.purchase, options, question.evidence)
        question = _with_prices(question, "own", purchases)
        question = scores.with_scores(self.library, question, self.task)
        return _with_quality(question, options.quality)


def compare(library: Library, request: CompareRequest) -> Comparison:
    """Finds the best evidence for each candidate, and refuses any option that cannot apply."""
    request = _with_exact_own_cards(library, request)
    assumptions = assumptions_from(request.assumptions)
    check_range("The number of candidates", len(request.names), 1, MAX_CANDIDATES)
    if assumptions.follows_profile:
        request.refuse(["peak_factor"], "with --profile, which has a peak of its own")
    specs, task = _specs(request), None
    workload = changed_workload(library, request.workload or None, request.changes)
    if assumptions.own_cards and len(specs) == 1:
        request.refuse(["gpu", "tensor_parallel_size"], "for one model on your own cards")
    if request.task is None:
        _check_needs_no_task(request)
        found = _find(library, specs, workload, request.assumptions)
    else:
        found, task = _find_on_a_task(library, specs, workload, request.assumptions, request.task)
    candidates = tuple(found.candidates)
    comparison = Comparison(library, request, candidates, found.workload, found.default_sla, task)
    check_title(request.title)
    _ = comparison.decision  # so that a bad value is refused here, and not at its first use
    return comparison


def _find(
    library: Library,
    specs: Sequence[CandidateSpec],
    workload: str | Workload | None,
    assumptions: AssumptionOptions,
    on_task: TaskArguments | None = None,
) -> NamedCandidates:
    sla = None if assumptions.sla is None else parse_sla(assumptions.sla)
    if assumptions.own_cards:
        load = workload or USUAL_WORKLOAD
        load = find_workload(library, load) if isinstance(load, str) else load
        specs = on_own_cards(library, specs, assumptions.own_cards, load, sla or Sla())
    return candidates_named(library, specs, workload, sla, on_task)


def _find_on_a_task(
    library: Library,
    specs: Sequence[CandidateSpec],
    workload: str | Workload | None,
    assumptions: AssumptionOptions,
    task_name: str,
) -> tuple[NamedCandidates, Task]:
    """Returns the candidates, and the variant of the task that most of them were scored on.

    With no workload given, the task is the workload if every model has been timed on it.
    """
    named = scores.named_task(library, task_name)
    _check_speed_is_known(library, specs, named, assumptions)
    if workload == THE_TASK:
        return _find_timed_on(library, specs, assumptions, named)
    task_error = None
    if workload is None and _any_was_timed_on(library, specs, named):
        try:
            found, variant = _find_timed_on(library, specs, assumptions, named)
            if all(isinstance(each, Benchmarked | HostedApi) for each in found.evidence):
                return found, variant
        except InputError as error:
            task_error = error
    try:
        found = _find(library, specs, workload, assumptions)
    except InputError as error:
        raise task_error or error from None
    return found, scores.most_evaluated(library, named.variants, found.evidence)


def _check_speed_is_known(
    library: Library, specs: Sequence[CandidateSpec], named: NamedTask, options: AssumptionOptions
) -> None:
    """Refuses models that have only been evaluated, with the one command that times them all."""
    only_scored = [x for spec in specs if (x := only_evaluated(library, spec.model))]
    if not only_scored or only_scored[0].task.digest not in {x.digest for x in named.variants}:
        return
    task = only_scored[0].task
    workload = scores.workload_of(library, named, task)
    sla = parse_sla(workload.sla if options.sla is None else options.sla)
    commands = (
        measure_command([spec_of_evaluation(each)], workload, sla, named.options(task))
        for each in only_scored
    )
    names = wording.listed([each.model for each in only_scored])
    raise InputError(
        f"A verdict needs the speed of {names}, and only the answers have been scored. To measure "
        f"it: {' && '.join(commands)}"
    )


def _any_was_timed_on(library: Library, specs: Sequence[CandidateSpec], named: NamedTask) -> bool:
    """Tells whether any run or model that is named was timed with this task as its workload."""
    names = {variant.name for variant in named.variants}
    runs = (
        run
        for spec in specs
        for run in runs_named(library, spec.model) or runs_of_model(library.runs(), spec.model)
    )
    return any(run.workload.as_written and run.workload.name in names for run in runs)


def _find_timed_on(
    library: Library,
    specs: Sequence[CandidateSpec],
    assumptions: AssumptionOptions,
    named: NamedTask,
) -> tuple[NamedCandidates, Task]:
    """Returns the candidates with the task as their workload, and the variant of it."""

    def find_on(variant: Task) -> NamedCandidates:
        load = scores.workload_of(library, named, variant)
        return _find(library, specs, load, assumptions, named.options(variant))

    # The variant settles the workload, so the first that was benchmarked is the one meant.
    errors = {}
    for variant in named.variants:
        try:
            found = find_on(variant)
        except InputError as error:
            errors[variant] = error
            continue
        most_scored = scores.most_evaluated(library, (variant, *named.variants), found.evidence)
        if most_scored != variant:
            with suppress(InputError):
                return find_on(most_scored), most_scored
        return found, variant
    # Every model can be asked a variant that some server has had to fall back to.
    fallen_back = {each.task for each in library.evaluations().values() if each.fallback_cause}
    raise errors[max(errors, key=fallen_back.__contains__)]


def _check_needs_no_task(request: CompareRequest) -> None:
    is_asked = {
        "--min-accuracy": request.assumptions.min_accuracy is not None,
        "--tolerated-loss": request.assumptions.tolerated_loss is not None,
        "--workload task": request.workload == THE_TASK,
        "--with-answers": request.with_answers,
    }
    for option, asked in is_asked.items():
        if asked:
            raise InputError(f"{option} needs a task. Name one with --task.")


def _with_exact_own_cards(library: Library, request: CompareRequest) -> CompareRequest:
    if request.assumptions.own_cards is None:
        return request
    cards = find_hardware(library, request.assumptions.own_cards)
    return replace(request, assumptions=replace(request.assumptions, own_cards=cards))


def _specs(request: CompareRequest) -> list[CandidateSpec]:
    """Gives each candidate that is a server its own cards and engine settings."""
    names = request.names
    places = _places_of_servers(names)
    for option, values in {"gpu": request.gpu, **request.engine.chosen()}.items():
        _check_none_is_for_an_api(option, values, names)
    specs = [CandidateSpec(model=name) for name in names]
    if not places:
        return specs
    gpus = for_each_model("gpu", request.gpu, len(places))
    all_settings = thinking.settings_for_each_model(
        [names[place] for place in places],
        request.engine.for_each_model(len(places)),
        tokens_for_all=len(request.engine.thinking_tokens) == 1,
    )
    for place, gpu, settings in zip(places, gpus, all_settings, strict=True):
        specs[place] = CandidateSpec(model=names[place], gpu=gpu, settings=settings)
    return specs


def _places_of_servers(names: Sequence[str]) -> list[int]:
    return [place for place, name in enumerate(names) if not names_an_api(name)]


def _check_none_is_for_an_api(option: str, values: Sequence[object], names: Sequence[str]) -> None:
    servers = len(_places_of_servers(names))
    if servers < len(names) and len(values) > max(1, servers):
        raise InputError(
            f"{flag(option)} does not apply to a hosted API. Give it once, or once for each "
            f"model that you would host."
        )


def _by_place(
    name: str, given: Sequence[float], options: AssumptionOptions, evidence: Sequence[Evidence]
) -> dict[int, float]:
    """Returns the price that an option gives each server, by its place."""
    run_ids = [each.id for each in evidence]
    _check_none_is_for_an_api(name, given, run_ids)
    places = _places_of_servers(run_ids)
    amounts = for_each_model(name, given, max(1, len(places)))
    is_for_one_card = bool(options.own_cards) and len(given) == 1
    prices = {}
    for place, amount in zip(places, amounts, strict=False):
        if amount is None:
            continue
        if not is_for_one_card:
            prices[place] = amount
        elif cards := hardware.of(evidence[place].setup):
            prices[place] = amount * cards.count
    return prices


def _with_prices(question: Question, kind: PriceKind, amounts: dict[int, float]) -> Question:
    candidates = list(question.candidates)
    for place, amount in amounts.items():
        price = checked_price(kind, amount, question.assumptions.currency)
        candidate = candidates[place]
        candidates[place] = replace(candidate, prices=candidate.prices | {kind: price})
    return replace(question, candidates=without_unfair_list_prices(candidates))


def _with_quality(question: Question, quality: Sequence[float]) -> Question:
    if not quality:
        return question
    if len(quality) != len(question.candidates):
        raise InputError("Give --quality once for each candidate, in their order.")
    for score in quality:
        QUALITY_RANGE.check(score)
    scored = zip(question.candidates, quality, strict=True)
    candidates = tuple(replace(candidate, quality=score) for candidate, score in scored)
    return replace(question, candidates=candidates)


def _default_of(name: str) -> object:
    return AssumptionOptions.declared()[name].default
