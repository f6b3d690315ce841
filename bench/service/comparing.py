"""The verdict on two to eight candidates, by the options of `sizeup compare`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from bench import hardware, thinking
from bench.assumptions import SIDES, Assumptions
from bench.decide.decision import Decision, decide
from bench.decide.pricing import run_key
from bench.decide.regression import Check, check_accuracy, check_regression
from bench.decide.slowdown import check_slowdown
from bench.errors import InputError, check_range
from bench.formats.list_prices import is_api
from bench.prices import Book
from bench.question import MAX_CANDIDATES, Question
from bench.report import answers
from bench.report.decision_json import decision_json
from bench.report.document import Section
from bench.report.note import full_report
from bench.report.repeat import Options, evaluate_command, timing_command
from bench.report.snapshot import Snapshot, freeze, public_names
from bench.service import scores
from bench.service.apis import marks_elsewhere
from bench.service.assuming import ASSUME, FINDS_EVIDENCE, ON_A_TASK, as_typed, assumptions_from
from bench.service.layouts import on_own_cards
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD, find_hardware, find_workload
from bench.service.options import Given, as_list, flag, for_each_model, refuse
from bench.service.pricing import checked_price, question_of
from bench.service.resolving import measuring_commands, resolve
from bench.service.speaking import Evidence, Wanted
from bench.setups import EngineSettings
from bench.task import Task
from bench.workload import Workload

THE_TASK = "task"
"""As a workload's name: the task's own requests."""
ANSWERS_SHARED = 50


@dataclass(frozen=True)
class Comparison:
    library: Library
    evidence: tuple[Evidence, ...]
    given: Given
    title: str = ""
    task: Task | None = None
    with_answers: bool = False

    @cached_property
    def question(self) -> Question:
        return _question(self.library, self.evidence, self.given, self.task)

    @cached_property
    def snapshot(self) -> Snapshot:
        """What readers may see."""
        shared = self.answers(ANSWERS_SHARED) if self.with_answers else []
        return freeze(self.question, self.title, answers=shared)

    def answers(self, limit: int, rows: int = answers.MOST_ROWS) -> list[Section]:
        """Results by class or field, and up to `limit` disagreements. They hold the user's data."""
        wholes = scores.wholes(self.library, self.question)
        return answers.sections(public_names(self.question), wholes, limit, rows)

    @cached_property
    def decision(self) -> Decision:
        return decide(self.snapshot.scenario)

    @property
    def commands(self) -> list[str]:
        """Those that would measure what rests on less."""
        return measuring_commands(self.evidence, self._as_the_workload)

    @property
    def api_commands(self) -> list[str]:
        """One for each hosted API whose speed the verdict waits for."""
        ruling, runs = self.decision.ruling, self.question.runs
        workload = next((run.workload for run in runs if run.steps), runs[0].workload)
        return [
            timing_command(runs[n], workload, self.question.assumptions, self._as_the_workload)
            for n in ruling.tied
            if is_api(runs[n].id) and self.decision.sides[n].passes is None
        ]

    @property
    def _as_the_workload(self) -> Options | None:
        return self._on_task if self.given.get("workload") == THE_TASK else None

    @property
    def evaluate_commands(self) -> list[str]:
        """One for each candidate that has no score on the task."""
        if self.task is None or self.task.scoring.scorer == "imported":
            return []
        lacking = (one.run for one in self.question.entrants if not one.score)
        return list(dict.fromkeys(evaluate_command(run, self._on_task) for run in lacking))

    @property
    def other_evaluations(self) -> list[str]:
        if self.task is None:
            return []
        unscored = (x.run for x in self.question.entrants if is_api(x.run.id) and not x.score)
        namesakes = (marks_elsewhere(self.library, run.model, self.task) for run in unscored)
        passed_over = scores.passed_over(self.library, self.task, self.question.runs)
        return [*passed_over, *filter(None, namesakes)]

    @cached_property
    def _on_task(self) -> Options:
        assert self.task is not None
        return scores.named_task(self.library, self.given["task"]).options(self.task)

    @property
    def figures(self) -> dict[str, Any]:
        figures = self.snapshot.figures
        each = [
            own | {"rests_on": found.rests_on(), "passed_over": list(found.passed_over)}
            for own, found in zip(figures["candidates"], self.evidence, strict=True)
        ]
        pair = dict(zip(SIDES, each, strict=True)) if len(each) == 2 else {}
        commands = {"measure_commands": [*self.commands, *self.api_commands]}
        commands |= {"evaluate_commands": self.evaluate_commands} if self.task else {}
        return figures | pair | {"candidates": each} | commands

    def unused_options(self, figures_only: bool) -> list[str]:
        """Those without which the result would be just the same."""

        def result(question: Question) -> object:
            decision = decide(question)
            return (
                decision_json(decision)
                if figures_only
                else replace(full_report(decision), charts=[])
            )

        def values(question: Question) -> object:
            return question.assumptions, [(x.prices, x.quality) for x in question.entrants]

        shown, idle = result(self.question), []
        for option in (name for name in self.given if name not in (*FINDS_EVIDENCE, "task")):
            others = {name: value for name, value in self.given.items() if name != option}
            without = _question(self.library, self.evidence, others, self.task)
            if values(without) != values(self.question) and result(without) == shown:
                idle.append(as_typed(option))
        return idle

    def checks(self, fail_if_worse: bool, max_slowdown_pct: float | None) -> list[Check]:
        """Each later candidate against the first."""
        check_range("--max-slowdown", max_slowdown_pct, 0, 100_000)
        question, results = self.snapshot.scenario, []
        first, *later = question.entrants
        given = question.assumptions
        on_speed = replace(given, min_accuracy_pct=None, tolerated_loss_pts=None)
        for entrant, name in zip(later, (x.name for x in self.decision.sides[1:]), strict=True):
            pair = self.decision
            if later[1:] or on_speed != given:
                pair = decide(Question((first, entrant), on_speed))
            found = (
                [check_regression(pair.a, pair.b, pair.verdict.outcome)] if fail_if_worse else []
            )
            if fail_if_worse and self.task:
                found.append(check_accuracy(pair.a.candidate, pair.b.candidate, given))
            if max_slowdown_pct is not None:
                sla = question.assumptions.sla
                found.append(check_slowdown(first.run, entrant.run, sla, max_slowdown_pct))
            results += [
                x._replace(message=f"{name}: {x.message}") if later[1:] else x for x in found
            ]
        return results


def compare(
    library: Library,
    names: Sequence[str],
    given: Given,
    title: str = "",
    with_answers: bool = False,
) -> Comparison:
    given = _with_exact_cards(library, given)
    assumptions = assumptions_from(given)
    check_range(
        "The number of candidates", len(names), 2 - bool(assumptions.own_cards), MAX_CANDIDATES
    )
    if assumptions.follows_profile:
        refuse(given, ["peak_factor"], "with --profile, which has a peak of its own")
    wanted, workload, task = _wanted(names, given), given.get("workload") or None, None
    if assumptions.own_cards and len(wanted) == 1:
        refuse(given, ["gpu", "tensor_parallel_size"], "for one model on your own cards")
    if "task" in given:
        found, task = _on_a_task(library, wanted, workload, assumptions, given["task"])
    else:
        _check_needs_no_task(assumptions, workload, with_answers)
        found = _evidence(library, wanted, workload, assumptions)
    comparison = Comparison(library, tuple(found), given, title, task, with_answers)
    _ = comparison.snapshot  # so that a bad value is refused here, and not at its first use
    return comparison


def _evidence(
    library: Library,
    wanted: Sequence[Wanted],
    workload: str | Workload | None,
    given: Assumptions,
    on_task: Options | None = None,
) -> list[Evidence]:
    if given.own_cards:
        load = workload or USUAL_WORKLOAD
        load = find_workload(library, load) if isinstance(load, str) else load
        wanted = on_own_cards(library, wanted, given.own_cards, load, given.sla)
    return resolve(library, wanted, workload, given.sla, on_task)


def _on_a_task(
    library: Library, wanted: Sequence[Wanted], workload: str | None, given: Assumptions, name: str
) -> tuple[list[Evidence], Task]:
    named = scores.named_task(library, name)
    if workload != THE_TASK:
        found = _evidence(library, wanted, workload, given)
        return found, scores.most_had(library, named.variants, [one.run for one in found])

    def on(task: Task) -> list[Evidence]:
        load = scores.workload_of(library, named, task)
        return _evidence(library, wanted, load, given, named.options(task))

    # The variant settles the workload, so the first that was benchmarked is the one meant.
    lacks = []
    for task in named.variants:
        try:
            found = on(task)
        except InputError as error:
            lacks.append(error)
            continue
        had = scores.most_had(library, (task, *named.variants), [one.run for one in found])
        with suppress(InputError):
            return (found if had == task else on(had)), had
        return found, task
    raise lacks[0]


def _check_needs_no_task(given: Assumptions, workload: str | None, with_answers: bool) -> None:
    asked = [
        flag(option) for option, field in ON_A_TASK.items() if getattr(given, field) is not None
    ]
    asked += ["--workload task"] * (workload == THE_TASK) + ["--with-answers"] * with_answers
    if asked:
        raise InputError(f"{asked[0]} needs a task. Name one with --task.")


def _with_exact_cards(library: Library, given: Given) -> Given:
    named = (option for option in given if option.removeprefix(ASSUME) == "own_cards")
    stored = list(library.runs().values())
    return given | {option: find_hardware(given[option], stored) for option in named}


def _for_each_server(option: str, values: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """An API has no server, so it takes no value, and its place gets None."""
    servers = sum(not is_api(name) for name in names)
    if servers < len(names) and len(values) > max(1, servers):
        raise InputError(f"{flag(option)} is for servers, and an API has none. Give it none.")
    each = iter(for_each_model(option, values, max(1, servers)))
    return [None if is_api(name) else next(each) for name in names]


def _wanted(names: Sequence[str], given: Given) -> list[Wanted]:
    columns = {
        option: _for_each_server(option, as_list(given[option]), names)
        for option in FINDS_EVIDENCE
        if option in given and option != "workload"
    }
    rows = ({option: values[n] for option, values in columns.items()} for n in range(len(names)))
    wanted = [
        Wanted(name) if is_api(name) else Wanted(name, row.pop("gpu", None), EngineSettings(**row))
        for name, row in zip(names, rows, strict=True)
    ]
    servers = {n: one for n, one in enumerate(wanted) if not is_api(one.name)}
    chosen = thinking.for_each(
        [one.name for one in servers.values()],
        [one.settings for one in servers.values()],
        tokens_for_all=len(given.get("thinking_tokens", ())) == 1,
    )
    for place, settings in zip(servers, chosen, strict=True):
        wanted[place] = wanted[place]._replace(settings=settings)
    return wanted


def _question(
    library: Library, evidence: Sequence[Evidence], given: Given, task: Task | None
) -> Question:
    runs, assumptions, own = [found.run for found in evidence], assumptions_from(given), Book({})
    if "price" in given or "price_b" in given:
        amounts = _for_each_server("price", given.get("price", [None]), [run.id for run in runs])
        if assumptions.own_cards and len(given.get("price", ())) == 1:  # then it is one card's
            cards = (hardware.of(run.setup) for run in runs)
            amounts = [x and y and x * y.count for x, y in zip(amounts, cards, strict=True)]
        amounts[1] = given.get("price_b", amounts[1])
        for run, amount in zip(runs, amounts, strict=True):
            if amount is not None:
                price = checked_price("monthly", amount, assumptions.currency)
                own.prices[run_key(run)] = {"monthly": price}
    question = scores.with_scores(library, question_of(library, runs, assumptions, own), task)
    if "quality" not in given:
        return question
    if len(given["quality"]) != len(runs):
        raise InputError("Give --quality once for each candidate, in their order.")
    for score in given["quality"]:
        check_range("A quality score", score, 0, 1_000_000)
    scored = zip(question.entrants, given["quality"], strict=True)
    return replace(question, entrants=tuple(replace(x, quality=score) for x, score in scored))
