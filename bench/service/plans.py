"""Answers whether to self-host: searches the set-ups, prices the hosted API, and decides."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from bench.compare.pricing import typed_api_prices, with_prices
from bench.compare.users import with_pace
from bench.core import catalogue, hardware, list_rents, thinking
from bench.core.assumptions import PAYMENT_METHODS, Assumptions, PaymentMethod
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.evidence import HostedApi, Missing
from bench.core.hardware import Hardware
from bench.core.prices import HOSTED_API, PriceBook
from bench.core.question import Question
from bench.core.setups import EngineSettings, Precision, Setup
from bench.core.task import Task
from bench.core.workload import Workload
from bench.plan.decision import LeftOut, Plan, decide_plan
from bench.plan.options import PlanOption, paying
from bench.plan.own_cards import on_own_cards_alone
from bench.service import hosted_apis, pricing, scores, task_workload
from bench.service.fleets import fleet_of
from bench.service.layouts import CARDS_PER_SERVER
from bench.service.library import Library
from bench.service.set_up_search import searcher_for
from bench.service.shortlists import Progress

NOT_SCORED = "A model counts only once it has been scored on the task."


class PlanSearch(NamedTuple):
    """What a plan is asked, with every name resolved. A command and the page each build one."""

    workload: Workload
    assumptions: Assumptions
    api: str | None = None
    models: tuple[str, ...] = ()
    """With none, the catalogue is searched, and the user's own benchmarked models."""
    gpus: tuple[str, ...] = ()
    """With none, every card that has a price is searched. Cards that the user owns always are."""
    pay: PaymentMethod | None = None
    settings: EngineSettings = EngineSettings()
    prices: PriceBook = PriceBook()
    """Prices for this plan alone, which overrule the store's."""
    task: Task | None = None


def find_plan(library: Library, search: PlanSearch, progress: Progress | None = None) -> Plan:
    """Finds each model's cheapest set-up, and holds them against the hosted API."""
    with library.open():  # one connection for the whole search
        groups, unscored = _groups_to_search(
            library, search, search.models or _all_models(library, search.workload)
        )
        findings = _Findings(library, search, unscored)
        for done, (model, variants) in enumerate(groups):
            if progress:
                progress(done, len(groups))
            findings.add_cheapest(model, variants)
        plan = findings.decide()
        # A model's cheapest set-up may leave in doubt what a dearer one would settle.
        if not (doubtful := _cheaper_but_in_doubt(plan)):
            return plan
        for model, variants in groups:
            if catalogue.display_name(model) in doubtful:
                findings.add(model, variants, findings.ways, to_beat=plan.api_yearly)
        return findings.decide()


class _Findings:
    """Collects the set-ups that a plan is decided among, and why some models have none."""

    def __init__(self, library: Library, search: PlanSearch, unscored: Sequence[str]) -> None:
        self.library, self.search = library, search
        self.assumptions = with_pace(search.assumptions, [search.workload], [])
        self.ways_to_pay = (search.pay,) if search.pay else tuple(PAYMENT_METHODS)
        self.ways = paying(self.assumptions, self.ways_to_pay)
        self.book = search.prices.merged_over(library.price_book())
        self.servers = servers_to_search(search, self.book)
        self.searcher = searcher_for(library, search.workload, self.assumptions.sla)
        self.candidates: dict[str, Candidate] = {}
        self.reasons = dict.fromkeys(map(catalogue.display_name, unscored), NOT_SCORED)

    def add(
        self,
        model: str,
        variants: Sequence[EngineSettings],
        ways: Sequence[Assumptions],
        to_beat: float | None = None,
    ) -> PlanOption | str:
        found = self.searcher.cheapest(model, variants, self.servers, self.book, ways, to_beat)
        if isinstance(found, PlanOption) and (run := found.assessed.run):
            self.candidates[run.id] = found.assessed.candidate
            fleet_of(self.library, run, self.assumptions.sla)  # slow, so under the progress bar
        return found

    def add_cheapest(self, model: str, variants: Sequence[EngineSettings]) -> None:
        """Adds a model's cheapest set-up, and those that show how owning compares with it."""
        found = self.add(model, variants, self.ways)
        if isinstance(found, str):
            self.reasons[catalogue.display_name(model)] = found
        elif found.assumptions.pay == "own":
            return
        own_cards = self.assumptions.own_cards
        has_a_price = any("own" in prices for prices in self.book.prices.values())
        if "own" in self.ways_to_pay and (own_cards or has_a_price):
            self.add(model, variants, paying(self.assumptions, ["own"]))
            if own_cards:
                self.add(model, variants, [on_own_cards_alone(self.assumptions)])

    def decide(self) -> Plan:
        question = _question(self.library, self.search, self.book, list(self.candidates.values()))
        left_out = [LeftOut(*each) for each in self.reasons.items()]
        return decide_plan(replace(question, ways_to_pay=self.ways_to_pay), left_out)


def _cheaper_but_in_doubt(plan: Plan) -> set[str]:
    """Returns the models whose option costs less than the API, but not at the top of its range."""
    api_yearly = plan.api_yearly or 0
    cheaper = (each for each in plan.options if each.yearly < api_yearly)
    return {each.model for each in cheaper if not each.surely_beats(api_yearly)}


def _all_models(library: Library, workload: Workload) -> tuple[str, ...]:
    own = (run for run in library.runs().values() if not run.built_in and run.setup.gpu)
    names = [model.name for model in catalogue.models().values()]
    return tuple(
        dict.fromkeys(
            [*names, *(run.model for run in own if not run.is_simulated or run.id == workload.name)]
        )
    )


def servers_to_search(search: PlanSearch, book: PriceBook) -> list[Hardware]:
    """Lists each card with every number of them to a server, unless the user gave the number."""
    names = list(search.gpus)
    if not names:
        saved = (name for name, prices in book.prices.items() if PAYMENT_METHODS.keys() & prices)
        names = [*list_rents.listed_cards(), *saved]
    if own_cards := search.assumptions.own_cards:
        names.append(hardware.read(own_cards).card_name)
    servers = (
        cards if cards.count > 1 else cards.with_count(count)
        for cards in map(hardware.read, names)
        for count in CARDS_PER_SERVER
    )
    return list(dict.fromkeys(hardware.read(cards.name) for cards in servers))


def variants_of(model: str, shared: EngineSettings) -> list[EngineSettings]:
    """Returns the settings to try for a model: one for each precision that it runs in."""
    settings, known = thinking.as_far_as_it_can(model, shared), catalogue.find_model(model)
    if shared.precision or known is None or "/" in model:
        return [replace(settings, precision=shared.precision or catalogue.usual_precision(model))]
    return [replace(settings, precision=x) for x in get_args(Precision) if known.runs_in(x)]


def _groups_to_search(
    library: Library, search: PlanSearch, models: Sequence[str]
) -> tuple[list[tuple[str, list[EngineSettings]]], list[str]]:
    """Returns each model with the settings to choose among, and the models that have no score.

    A score belongs to one precision, so with a task each scored precision is searched apart. If
    nothing has been scored, every model is searched, to show which are worth scoring.
    """
    every = [(model, variants_of(model, search.settings)) for model in models]

    def is_scored(model: str, settings: EngineSettings) -> bool:
        name, setup = catalogue.display_name(model), Setup(settings=settings)
        served = Missing(id="", model=name, workload=search.workload, setup=setup, reason="")
        return any(scores.scores_for(library, [served], search.task))

    scored = [
        (model, [settings])
        for model, variants in every
        for settings in variants
        if search.task and is_scored(model, settings)
    ]
    if not scored:
        return every, []
    return scored, [model for model in models if model not in dict(scored)]


def _question(
    library: Library, search: PlanSearch, book: PriceBook, servers: Sequence[Candidate]
) -> Question:
    """Prices and scores the set-ups that were found, and adds the hosted API as a candidate."""
    assumptions, workload = search.assumptions, search.workload
    if not servers:
        assumptions = with_pace(assumptions, [workload], [])
    # The API is sent the requests as they are, whatever thinking another model adds to them.
    plain = [each for each in servers if each.run and not thinking.run_thinks(each.run)][:1]
    apis = []
    if search.api:
        apis = [hosted_apis.api_candidate(library, search.api, workload, plain, assumptions.sla)]
    if not (servers or apis):
        return Question((), assumptions)
    question = pricing.question_of(library, [*servers, *apis], assumptions, search.prices)
    # Each is priced alone, as it was in the search, so that a quote for one unprices no other.
    priced = [with_prices([each], book)[0] for each in servers]
    priced += question.candidates[len(servers) :]
    token_prices = typed_api_prices(question.assumptions)
    if not (apis or assumptions.api_spend) and "output" in token_prices:
        borrowed = hosted_apis.borrowed_workload(workload, plain)
        priced.append(
            Candidate(HostedApi(id="api", model=HOSTED_API, workload=borrowed), token_prices)
        )
    return task_workload.with_matching_scores(
        library, replace(question, candidates=tuple(priced)), search.task
    )


def spec_of(option: PlanOption) -> CandidateSpec:
    """Returns what Compare must be given to find the same evidence as an option has."""
    evidence = option.assessed.evidence
    own, known = evidence.setup.settings, catalogue.find_model(evidence.model)
    asked = option.assessed.candidate.to_measure or CandidateSpec(
        model=evidence.model, settings=own
    )
    settings = EngineSettings(
        precision=own.precision,
        thinking=asked.settings.thinking,
        thinking_tokens=asked.settings.thinking_tokens,
        kv_cache_dtype=asked.settings.kv_cache_dtype,
    )
    name = known.key if known else evidence.model
    return CandidateSpec(model=name, gpu=option.assessed.hardware, settings=settings)
