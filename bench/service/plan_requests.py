"""Answers a `PlanRequest`: resolves its names, finds the plan, and words the next commands."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench.compare import pricing
from bench.compare.request import CompareRequest
from bench.compare.snapshot import Snapshot, check_title
from bench.core import catalogue, hardware, list_rents
from bench.core.assumptions import Assumptions
from bench.core.candidate import CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.document import Report
from bench.core.errors import InputError
from bench.core.option_groups import THE_TASK, TaskOptions
from bench.core.prices import PriceBook, PriceKind, Prices
from bench.core.setups import EngineOptions
from bench.core.task import Task
from bench.core.workload import Workload
from bench.evaluate.request import EvaluateRequest
from bench.formats import list_prices
from bench.plan import report
from bench.plan.decision import Plan, with_usual_terms
from bench.plan.options import PlanOption
from bench.plan.request import PlanRequest
from bench.plan.snapshot import freeze_plan
from bench.report.repeat_commands import (
    TaskArguments,
    command_line,
    evaluate_command,
    measure_command,
)
from bench.service import model_names, scores
from bench.service.assumptions import assumptions_from
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD, find_hardware
from bench.service.named_candidates import OTHER_MODELS, find_changed_workload
from bench.service.plans import PlanSearch, find_plan, spec_of
from bench.service.pricing import checked_price
from bench.service.set_up_search import NO_POWER
from bench.service.shortlists import Progress
from bench.service.traffic import with_the_workloads_traffic

MODELS_TO_SCORE = 3


@dataclass(frozen=True)
class RequestedPlan:
    """A request with the plan that answers it."""

    library: Library
    request: PlanRequest
    search: PlanSearch
    plan: Plan

    @cached_property
    def snapshot(self) -> Snapshot:
        return freeze_plan(self.plan.question, self.plan.not_costed, self.request.title)

    @property
    def summary(self) -> Report:
        summary = report.summary(self.plan)
        return replace(summary, title=self.request.title.strip() or summary.title)

    @property
    def figures(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        figures = report.plan_json(self.plan)
        for row, option in zip(figures["options"], self.plan.options, strict=True):
            row["compare_command"] = self.compare_command(option)
            row["measure_command"] = self.measure_command(option)
        return figures | {"evaluate_commands": self.evaluate_commands}

    def measure_command(self, option: PlanOption) -> str | None:
        """Returns the command that benchmarks an option, unless the user has done so already."""
        if (spec := option.assessed.candidate.to_measure) is None:
            return None
        workload, typed = self.search.workload, self.request.workload
        if typed and workload.upload and Path(typed).name == workload.name:
            workload = replace(workload, name=typed)
        on_task = self._task_arguments if _is_on_the_task(self.request) else None
        return measure_command([spec], workload, self.plan.assumptions.sla, on_task)

    @property
    def evaluate_commands(self) -> list[str]:
        """Returns commands that score the cheapest options, and the API, where they have no score.

        With no task, they name a file for the user to replace with their own.
        """
        unscored = [x.assessed for x in self.plan.options if not x.assessed.score][:MODELS_TO_SCORE]
        api = self.plan.api
        if self.search.task and self.search.api and api and not api.score:
            unscored.append(api)
        if self.search.task and self.search.task.scoring.scorer == "imported":
            return []
        arguments = self._task_arguments or TaskArguments(TaskOptions(name="YOUR_TASK.csv"))
        return [evaluate_command(each.evidence, arguments) for each in unscored]

    @property
    def command_to_score_any(self) -> str:
        """The command that scores a model on the plan's task. The user fills in the model."""
        assert self._task_arguments is not None
        request = EvaluateRequest(models=("MODEL",), task=self._task_arguments.options)
        return command_line("evaluate", request)

    @cached_property
    def _task_arguments(self) -> TaskArguments | None:
        if (task := self.search.task) is None:
            return None
        return scores.named_task(self.library, self.request.task or "").options(task)

    def compare_command(self, option: PlanOption) -> str:
        """Returns the command that gives the same figures for an option, beside any API."""
        request, way, spec = self.request, option.assumptions.pay, spec_of(option)
        assumed = replace(
            request.assumptions,
            pay=None if way == "monthly" else way,
            spares=option.assumptions.spares or None,
            sla=request.assumptions.sla or str(option.assumptions.sla),
        )
        asked = CompareRequest(
            names=(spec.model, *filter(None, [self.search.api])),
            gpu=(spec.gpu or "",),
            workload=THE_TASK if _is_on_the_task(request) else request.workload or USUAL_WORKLOAD,
            changes=request.changes,
            task=request.task,
            engine=EngineOptions.giving(spec.settings),
            assumptions=replace(assumed, **self._prices_given(spec, option)),
        )
        return asked.as_command()

    def _prices_given(self, spec: CandidateSpec, option: PlanOption) -> dict[str, tuple[float]]:
        """Passes on a price that was given for this plan alone, by the name of its option."""
        is_bought = option.assumptions.pay == "own"
        prices = pricing.hardware_prices(hardware.read(spec.gpu or ""), self.search.prices)
        if (price := prices.get("own" if is_bought else "monthly")) is None:
            return {}
        amount = option.assumptions.in_result_currency(price.money)
        return {"purchase" if is_bought else "price": (amount,)}


def plan(library: Library, request: PlanRequest, progress: Progress | None = None) -> RequestedPlan:
    """Refuses any option that cannot apply, and then searches."""
    check_title(request.title)
    options = request.assumptions
    if options.own_cards:
        options = replace(options, own_cards=find_hardware(library, options.own_cards))
    if request.api:
        request.refuse(["api_spend"], "with --api, which has prices of its own")
    if request.task is None:
        request.refuse(["min_accuracy", "tolerated_loss"], "without --task")
    assumptions = assumptions_from(options)
    if assumptions.follows_profile:
        request.refuse(["peak_factor"], "with --profile, which has a peak of its own")
    task, workload = _task_and_workload(library, request)
    if options.sla is None:
        assumptions = replace(assumptions, sla=default_sla([], workload))
    assumptions = with_the_workloads_traffic(library, assumptions, workload, options)
    if not (assumptions.peak or assumptions.users):
        raise InputError(
            "A plan needs your traffic. Give --requests-per-day, --peak-rps, --users or --profile."
        )
    gpus = tuple(find_hardware(library, name) for name in request.gpu)
    # A quote must beat renting any card, or a plan would approve whatever the user was offered.
    is_only_a_quote = request.purchase and not (request.price or options.pay)
    search = PlanSearch(
        workload=workload,
        assumptions=with_usual_terms(assumptions, options.spares is not None, task is not None),
        api=request.api and _api_named(request.api),
        models=tuple(dict.fromkeys(_model_named(library, name) for name in request.model)),
        gpus=() if is_only_a_quote else gpus,
        pay=options.pay,
        settings=request.engine.for_one_model(),
        prices=_prices(request, gpus, assumptions),
        task=task,
    )
    _check_cards_have_prices(library, search)
    return RequestedPlan(library, request, search, find_plan(library, search, progress))


def _is_on_the_task(request: PlanRequest) -> bool:
    return request.task is not None and request.workload in (None, THE_TASK)


def _task_and_workload(library: Library, request: PlanRequest) -> tuple[Task | None, Workload]:
    if request.task is None:
        if request.workload == THE_TASK:
            raise InputError("--workload task needs a task. Name one with --task.")
        return None, find_changed_workload(
            library, request.workload or USUAL_WORKLOAD, request.changes
        )
    named = scores.named_task(library, request.task)
    scored = [each.task for each in library.evaluations().values()]
    task = max(named.variants, key=scored.count)
    if not _is_on_the_task(request):
        return task, find_changed_workload(library, request.workload or "", request.changes)
    request.refuse(request.changes.chosen(), "without the name or the file of a --workload")
    return task, scores.workload_of(library, named, task)


def _api_named(name: str) -> str:
    prefixed = name if list_prices.names_an_api(name) else list_prices.PREFIX + name
    return list_prices.PREFIX + list_prices.named(prefixed).name


def _model_named(library: Library, name: str) -> str:
    if model_names.is_known(library, name):
        return name if "/" in name else catalogue.display_name(name)
    if matches := model_names.models_like(library, name):
        raise InputError(f"{model_names.no_such_model(name, matches)} {OTHER_MODELS}")
    raise InputError(f"No model is called “{name[:100]}”. {OTHER_MODELS}")


def _prices(request: PlanRequest, gpus: tuple[str, ...], assumptions: Assumptions) -> PriceBook:
    """Gives --price and --purchase to the cards that were named, or else to the user's own."""
    own = [hardware.read(assumptions.own_cards).card_name] if assumptions.own_cards else []
    cards = list(gpus) or own
    book: dict[str, Prices] = {}
    given: list[tuple[str, PriceKind, tuple[float, ...]]] = [
        ("--price", "monthly", request.price),
        ("--purchase", "own", request.purchase),
    ]
    for option, kind, amounts in given:
        if amounts and len(amounts) != len(cards):
            raise InputError(
                f"{option} is the price of a card. Name each card with --gpu, and give {option} "
                "once for each, in the same order."
            )
        for name, amount in zip(cards, amounts, strict=False):
            book.setdefault(name, {})[kind] = checked_price(kind, amount, assumptions.currency)
    return PriceBook(book)


def _check_cards_have_prices(library: Library, search: PlanSearch) -> None:
    """Refuses a card or a way to pay that could give no bill at all."""
    book = search.prices.merged_over(library.price_book())
    owned = hardware.read(search.assumptions.own_cards or "").card_name
    if search.pay == "own" and not (owned or any("own" in x for x in book.prices.values())):
        raise InputError(
            "Buying needs a purchase price, which Sizeup does not guess. Add --gpu CARD --purchase "
            "PRICE, or name the cards that you have with --own-cards."
        )
    for name, prices in search.prices.prices.items():
        has_power = hardware.read(name).rated_watts or search.assumptions.card_watts
        if "own" in prices and not has_power:
            raise InputError(NO_POWER)
    for cards in map(hardware.read, search.gpus):
        has_a_price = pricing.hardware_prices(cards, book) or list_rents.hourly_rent(cards)
        if not has_a_price and cards.card_name != owned:
            raise InputError(
                f"{cards.name} has no list price. Give its monthly rent with --price, or its "
                "price to buy with --purchase."
            )
