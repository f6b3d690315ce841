"""The verdict on two to eight candidates, by the options of `sizeup compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench.assumptions import SIDES, Assumptions
from bench.decide.decision import Decision, decide
from bench.decide.pricing import run_key
from bench.decide.regression import Check, check_regression
from bench.decide.slowdown import check_slowdown
from bench.errors import InputError, check_range
from bench.formats.list_prices import is_api
from bench.formats.query import with_field
from bench.formats.text import read_file
from bench.formats.traffic import read_traffic
from bench.money import parse_currency
from bench.prices import Book
from bench.question import MAX_CANDIDATES, Question
from bench.report.decision_json import decision_json
from bench.report.note import full_report
from bench.report.snapshot import Snapshot, freeze
from bench.service.library import Library
from bench.service.options import Given, flag, for_each_model, refuse
from bench.service.pricing import checked_price, question_of
from bench.service.resolving import measuring_commands, resolve
from bench.service.speaking import Evidence, Wanted
from bench.setups import SETTINGS, EngineSettings
from bench.sla import parse_sla

TRAFFIC = {"peak_rps": "peak", "requests_per_day": "day", "hourly_requests": "profile"}
FINDS_EVIDENCE = ("gpu", "workload", *(setting.name for setting in SETTINGS))
ASSUME = "assume "
"""Before the name of an assumption that has no option of its own."""


@dataclass(frozen=True)
class Comparison:
    library: Library
    evidence: tuple[Evidence, ...]
    given: Given
    title: str = ""

    @cached_property
    def question(self) -> Question:
        return _question(self.library, self.evidence, self.given)

    @cached_property
    def snapshot(self) -> Snapshot:
        """What readers may see."""
        return freeze(self.question, self.title)

    @cached_property
    def decision(self) -> Decision:
        return decide(self.snapshot.scenario)

    @property
    def commands(self) -> list[str]:
        """Those that would measure what rests on less."""
        return measuring_commands(self.evidence)

    @property
    def figures(self) -> dict[str, Any]:
        figures = self.snapshot.figures
        each = [
            own | {"rests_on": found.rests_on(), "passed_over": list(found.passed_over)}
            for own, found in zip(figures["candidates"], self.evidence, strict=True)
        ]
        pair = dict(zip(SIDES, each, strict=True)) if len(each) == 2 else {}
        return figures | pair | {"candidates": each, "measure_commands": self.commands}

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
        for option in (name for name in self.given if name not in FINDS_EVIDENCE):
            others = {name: value for name, value in self.given.items() if name != option}
            without = _question(self.library, self.evidence, others)
            if values(without) != values(self.question) and result(without) == shown:
                idle.append(_flag(option))
        return idle

    def checks(self, fail_if_worse: bool, max_slowdown_pct: float | None) -> list[Check]:
        """Each later candidate against the first."""
        check_range("--max-slowdown", max_slowdown_pct, 0, 100_000)
        question, results = self.snapshot.scenario, []
        first, *later = question.entrants
        for entrant, name in zip(later, (x.name for x in self.decision.sides[1:]), strict=True):
            pair = self.decision
            if later[1:]:
                own = (
                    question.assumptions
                    if entrant is later[0]
                    else replace(question.assumptions, price_b=None)
                )
                pair = decide(Question((first, entrant), own))
            found = (
                [check_regression(pair.a, pair.b, pair.verdict.outcome)] if fail_if_worse else []
            )
            if max_slowdown_pct is not None:
                sla = question.assumptions.sla
                found.append(check_slowdown(first.run, entrant.run, sla, max_slowdown_pct))
            results += [
                x._replace(message=f"{name}: {x.message}") if later[1:] else x for x in found
            ]
        return results


def compare(library: Library, names: Sequence[str], given: Given, title: str = "") -> Comparison:
    check_range("The number of candidates", len(names), 2, MAX_CANDIDATES)
    assumptions = assumptions_from(given)
    if assumptions.follows_profile:
        refuse(given, ["peak_factor"], "with --profile, which has a peak of its own")
    sla = assumptions.sla
    found = resolve(library, _wanted(names, given), given.get("workload"), sla)
    comparison = Comparison(library, tuple(found), given, title)
    _ = comparison.snapshot  # so that a bad value is refused here, and not at its first use
    return comparison


def assumed(settings: Sequence[str]) -> Given:
    """NAME=VALUE, for any field of `Assumptions`."""
    pairs = (setting.partition("=") for setting in settings)
    return {ASSUME + name.strip().replace("-", "_"): value.strip() for name, _, value in pairs}


def _flag(option: str) -> str:
    return f"--{option}" if option.startswith(ASSUME) else flag(option)


def _for_each_server(option: str, values: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """An API has no server, so it takes no value, and its place gets None."""
    servers = sum(not is_api(name) for name in names)
    if servers < len(names) and len(values) > max(1, servers):
        raise InputError(f"{flag(option)} is for servers, and an API has none. Give it none.")
    each = iter(for_each_model(option, values, max(1, servers)))
    return [None if is_api(name) else next(each) for name in names]


def _wanted(names: Sequence[str], given: Given) -> list[Wanted]:
    columns = {
        option: _for_each_server(option, given[option], names)
        for option in FINDS_EVIDENCE
        if option in given and option != "workload"
    }
    rows = ({option: values[n] for option, values in columns.items()} for n in range(len(names)))
    return [
        Wanted(name) if is_api(name) else Wanted(name, row.pop("gpu", None), EngineSettings(**row))
        for name, row in zip(names, rows, strict=True)
    ]


def assumptions_from(given: Given) -> Assumptions:
    fields: dict[str, Any] = {}
    for option, value in given.items():
        name = option.removeprefix(ASSUME)
        if name != option and name in given:
            raise InputError(
                f"{flag(name)} and {_flag(option)} set the same thing. Give one of them."
            )
        if option not in (*FINDS_EVIDENCE, "price", "quality"):
            fields |= _fields_set_by(option, value)
    traffic = [TRAFFIC[name] for name in TRAFFIC if name in fields]
    if traffic[1:]:
        raise InputError("Give only one of --peak-rps, --requests-per-day and --profile.")
    fields.setdefault("traffic_by", traffic[0] if traffic else "peak")
    return Assumptions(**fields)


def _fields_set_by(option: str, value: Any) -> dict[str, Any]:
    name = option.removeprefix(ASSUME)
    if name.startswith("capacity"):
        raise InputError(
            "Here capacity comes from the evidence. The Budget page takes a typed one."
        )
    match option:
        case "sla":
            return {"sla": parse_sla(value)}
        case "currency":
            return dict.fromkeys(("currency", "currency_a", "currency_b"), parse_currency(value))
        case "profile":
            return read_traffic(Path(value).name, read_file(Path(value)))._asdict()
    if name == option:
        return {name: value}
    return {name: getattr(with_field(Assumptions(), name, value), name)}


def _question(library: Library, evidence: Sequence[Evidence], given: Given) -> Question:
    runs, assumptions, own = [found.run for found in evidence], assumptions_from(given), Book({})
    if "price" in given:
        amounts = _for_each_server("price", given["price"], [run.id for run in runs])
        for run, amount in zip(runs, amounts, strict=True):
            if amount is not None:
                price = checked_price("monthly", amount, assumptions.currency)
                own.prices[run_key(run)] = {"monthly": price}
        unset = (side for side in SIDES if assumptions.price_at(side, "monthly") is None)
        assumptions = replace(assumptions, **{f"price_{x}": amounts[SIDES.index(x)] for x in unset})
    question = question_of(library, runs, assumptions, own)
    if "quality" not in given:
        return question
    if len(given["quality"]) != len(runs):
        raise InputError("Give --quality once for each candidate, in their order.")
    for score in given["quality"]:
        check_range("A quality score", score, 0, 1_000_000)
    scored = zip(question.entrants, given["quality"], strict=True)
    return replace(question, entrants=tuple(replace(x, quality=score) for x, score in scored))
