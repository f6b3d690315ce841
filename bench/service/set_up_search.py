"""Finds a model's cheapest set-up among its precisions, the cards and the cards to a server.

Simulating every set-up would take most of a minute. So each one starts with a quick bound on its
capacity, which gives the least that it could cost. The set-up with the lowest such cost is refined,
by a tighter bound and at last by its real evidence, until no other could be cheaper.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from threading import Lock

from msgspec.structs import replace

from bench.compare import cost
from bench.compare.assess import assess_server
from bench.compare.assessment import Assessment
from bench.compare.pricing import with_prices
from bench.core import catalogue, hardware, thinking
from bench.core.assumptions import LETTERS, Assumptions
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.errors import InputError, TooBigError
from bench.core.evidence import Missing
from bench.core.hardware import Hardware
from bench.core.prices import PriceBook
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.memory.subject import subject_named
from bench.plan.options import PlanOption, billed, cheapest_first
from bench.predict import capacity_bounds
from bench.predict.rough import is_too_small_to_estimate
from bench.service import estimates
from bench.service.answer_lengths import with_known_lengths
from bench.service.bases import basis_of_model
from bench.service.estimate_correction import is_corrected
from bench.service.fleets import fleet_of
from bench.service.library import Library
from bench.service.model_evidence import model_candidates, runs_of_model

TOO_SMALL = "Estimates are unreliable for so small a model, so it needs a benchmark on the GPU."
NONE_QUALIFIES = "None of the servers that were searched both holds the model and meets the SLA."
NO_POWER = f"The cost of owning needs the card's power, as in {hardware.EXAMPLE_DESCRIPTION}."
NO_CARD_PRICE = (
    "Your own cards do not carry the first year's traffic within the SLA, with the spares. Give "
    "the price of one more card."
)
NO_ANSWER_LENGTH = (
    "The length of the answers to {} is not known yet. Score any model on it first, or choose a "
    "workload that is like it."
)
NO_PRICE = "None of the cards that were searched has a price for that way to pay."


class Searcher:
    """Searches set-ups for one workload and SLA, and remembers what it learns of each.

    None of that depends on traffic or prices, so a page that changes those is answered at once.
    """

    def __init__(self, library: Library, workload: Workload, sla: Sla) -> None:
        self.library, self.workload, self.sla = library, workload, sla
        self._set_ups: dict[tuple[str, EngineSettings, Hardware], _SetUp] = {}
        self._corrected: dict[Hardware, bool] = {}
        self._one_at_a_time = Lock()

    def cheapest(
        self,
        model: str,
        variants: Sequence[EngineSettings],
        servers: Sequence[Hardware],
        book: PriceBook,
        ways: Sequence[Assumptions],
        to_beat: float | None = None,
    ) -> PlanOption | str:
        """Returns the model's set-up with the cheapest first year, or else why it has none.

        Args:
            variants: The settings to try.
            ways: The assumptions for each way to pay.
            to_beat: Takes only a set-up whose year is sure to cost less than this.
        """
        with self._one_at_a_time:
            runs = runs_of_model(self.library.runs(), model)
            tested = {hardware.of(run.setup) for run in runs}
            set_ups, reason = [], ""
            for settings in variants:
                try:
                    requests = self._requests(model, settings)
                except InputError as error:
                    requests, reason = None, str(error)
                for cards in servers:
                    if requests or cards in tested:
                        new = _SetUp(self, model, settings, cards, requests, cards in tested)
                        set_ups.append(self._set_ups.setdefault((model, settings, cards), new))
            blanks = [each.without_figures(book, ways[0]) for each in set_ups]
            if option := _best_of(set_ups, blanks, book, ways, to_beat):
                return option
            # That a model cannot be split over more cards does not explain why it fails on fewer.
            fewest = min((cards.count for cards in servers), default=1)
            problems = (each.problem for each in set_ups if each.cards.count == fewest)
            problem = next(filter(None, problems), reason)
            return problem or _missing_price(blanks, ways) or NONE_QUALIFIES

    def _requests(self, model: str, settings: EngineSettings) -> estimates.SimulatedRequests:
        """Returns what an estimate would simulate, or raises `InputError` if there can be none."""
        if is_too_small_to_estimate(subject_named(model, settings.precision).shape):
            raise InputError(TOO_SMALL)
        _, known = with_known_lengths(self.library, model, settings, self.workload.with_thinking(0))
        if known.as_written and not known.output_tokens:
            raise InputError(NO_ANSWER_LENGTH.format(self.workload.label))
        return estimates.requests_to_simulate(self.library, model, settings, self.workload)

    def is_corrected(self, cards: Hardware, workload: Workload) -> bool:
        if cards not in self._corrected:
            self._corrected[cards] = is_corrected(self.library, cards, workload)
        return self._corrected[cards]


@lru_cache(4)  # a searcher is large, so far fewer are kept than `Library.remember` would keep
def _searcher(library: Library, workload: Workload, sla: Sla, _revision: str) -> Searcher:
    return Searcher(library, workload, sla)


def searcher_for(library: Library, workload: Workload, sla: Sla) -> Searcher:
    """Returns a recent searcher if the store has not changed since, or else a new one."""
    return _searcher(library, workload, sla, library.revision())


def _best_of(
    set_ups: Sequence["_SetUp"],
    blanks: Sequence[Assessment],
    book: PriceBook,
    ways: Sequence[Assumptions],
    to_beat: float | None,
) -> PlanOption | None:
    """Refines whichever set-up could be the cheapest, until none could beat the best so far."""
    # Growth only adds to a bill, so today's traffic gives a first bound, and quickly.
    today = [replace(way, growth_pct=0) for way in ways]
    queue = [(_least_cost(x, today, math.inf), place, 0) for place, x in enumerate(blanks)]
    heapq.heapify(queue)
    found: list[PlanOption] = []
    while queue:
        least, place, stage = heapq.heappop(queue)
        if least >= (to_beat or math.inf) or (found and least > found[0].yearly + 1e-5):
            break
        if (bound := set_ups[place].bound(stage, ways[0])) is not None:
            heapq.heappush(queue, (_least_cost(blanks[place], ways, bound), place, stage + 1))
            continue
        options = set_ups[place].options(book, ways)
        wanted = [each for each in options if to_beat is None or each.surely_beats(to_beat)]
        found = cheapest_first([*found, *wanted[:1]])
    return found[0] if found else None


def _least_cost(blank: Assessment, ways: Sequence[Assumptions], capacity_rps: float) -> float:
    """Returns the lowest first year for servers of up to this capacity, or infinity if unknown."""
    if not capacity_rps:
        return math.inf
    bills = (cost.yearly_cost(blank, way, way.pay, capacity_rps) for way in ways)
    return min((bill for bill in bills if bill is not None), default=math.inf)


def _missing_price(blanks: Sequence[Assessment], ways: Sequence[Assumptions]) -> str:
    """Says which input kept these set-ups from having a bill. It is empty if none did."""
    priced = [(x, way.pay) for x in blanks for way in ways if cost.price_of(x, way.pay)]
    if not blanks or any(pay != "own" or blank.card_watts for blank, pay in priced):
        return ""
    owned = [x for x in blanks if x.replicas and any(way.pay == "own" for way in ways)]
    if priced or not all(each.card_watts for each in owned):
        return NO_POWER
    return NO_CARD_PRICE if owned else NO_PRICE


class _SetUp:
    """A model with its settings on one server's cards."""

    def __init__(
        self,
        searcher: Searcher,
        model: str,
        settings: EngineSettings,
        cards: Hardware,
        requests: estimates.SimulatedRequests | None,
        has_runs: bool,
    ) -> None:
        self.searcher, self.cards = searcher, cards
        self.requests, self.has_runs = requests, has_runs
        self.spec = CandidateSpec(model=model, gpu=cards.name, settings=settings)
        self.problem = ""
        """Why it cannot be used, if that is not merely its size or its speed."""
        self._known_bounds: list[tuple[float, float]] = []
        self._further_bounds = self._falling_bounds()

    def without_figures(self, book: PriceBook, assumptions: Assumptions) -> Assessment:
        """Returns it with its prices and its power, and no evidence yet."""
        spec = self.spec
        evidence = Missing(
            id="",
            model=catalogue.display_name(spec.model),
            workload=self.searcher.workload,
            setup=Setup(gpu=spec.gpu, settings=spec.settings),
            reason="",
        )
        return assess_server(
            with_prices([Candidate(evidence)], book)[0], LETTERS[0], "", assumptions
        )

    def bound(self, stage: int, assumptions: Assumptions) -> float | None:
        """Returns a bound on its capacity, in the terms of the peak. Later stages are tighter.

        It is None once only the evidence itself can say more.
        """
        if stage == len(self._known_bounds):
            if (further := next(self._further_bounds, None)) is None:
                return None
            self._known_bounds.append(further)
        rps, users = self._known_bounds[stage]
        pace = assumptions.shared_pace_rps
        return users * pace if pace else rps

    def _falling_bounds(self) -> Iterator[tuple[float, float]]:
        """Yields ever tighter bounds on the capacity, each in req/s and in users."""
        if self.has_runs or not (self.requests and self.cards.gpu):
            return
        searcher, model = self.searcher, self.spec.model
        settings, _, stand_in, lengths = self.requests
        workload, rps = thinking.with_thinking(stand_in, settings), math.inf
        has_benchmarks = searcher.is_corrected(self.cards, workload)
        if not has_benchmarks:
            subject = subject_named(model, settings.precision).under(settings)
            rps = capacity_bounds.roofline_rps(subject, self.cards.gpu, self.cards.count, workload)
            yield rps, rps and rps * capacity_bounds.longest_turn_s(workload, searcher.sla)
        try:
            library, cards = searcher.library, self.cards.name
            basis = basis_of_model(library, model, cards, settings, stand_in, lengths)
            if workload.has_sessions:
                users = capacity_bounds.users_bound(basis, searcher.sla)
                yield min(rps, users / (workload.think_time_s or 1e-9)), users
                return
            for rps in capacity_bounds.falling_rps_bounds(basis, searcher.sla):
                yield rps, math.inf
                if (
                    has_benchmarks
                ):  # its fleet is simulated, and may carry up to the saturation rate
                    return
        except InputError as error:
            self.problem = "" if isinstance(error, TooBigError) else str(error)
            yield 0.0, 0.0

    @cached_property
    def _candidate(self) -> Candidate:
        searcher = self.searcher
        found = model_candidates(
            searcher.library, {0: self.spec}, [], searcher.workload, searcher.sla
        )
        return found[0]

    def options(self, book: PriceBook, ways: Sequence[Assumptions]) -> list[PlanOption]:
        """Bills its best evidence by each way to pay, as a comparison would."""
        library, assumptions, run = self.searcher.library, ways[0], self._candidate.run
        if run is None or (run.is_rough and self.requests is None):
            return []
        estimate = estimates.estimates_beside(library, [run], assumptions).get(run.id)
        # Sessions' fleets are slow, and lose about the same share on any set-up.
        fleet = None if run.workload.has_sessions else fleet_of(library, run, assumptions.sla)
        (priced,) = with_prices([self._candidate], book)
        server = assess_server(priced, LETTERS[0], run.model, assumptions, estimate, fleet)
        return billed(server, ways)
