"""How one candidate stands under the user's assumptions. `assess` works it out."""

import math
from collections.abc import Sequence

from msgspec import Struct

from bench.compare.requirements import FailedRequirement, OpenQuestion
from bench.core import hardware, thinking
from bench.core.assumptions import Letter
from bench.core.candidate import Candidate
from bench.core.evaluation import Score
from bench.core.evidence import Evidence
from bench.core.fleet import Fleet
from bench.core.observation import Observation
from bench.core.prices import Prices
from bench.core.run import SIMULATED, Claims, Run
from bench.core.sla import Limit, Metric, Sla
from bench.core.step import Step
from bench.stats.capacity_result import Capacity
from bench.stats.latency import latency_at, step_for_load
from bench.stats.latency_result import Latency
from bench.stats.users import Bottleneck, latency_at_users

FAR_RATIO, FAR_TOKENS = 1.5, 10
"""A workload's length is far from a task's when the two differ by both of these."""


class CostItems(Struct, frozen=True, kw_only=True):
    """The parts of one month's cost of self-hosting, in the results' currency."""

    servers: float
    """The rent or the write-off of the servers that carry the traffic."""
    spares: float
    staff: float
    is_owned: bool = False
    hosts: float = 0.0
    """The write-off of the machines that hold the cards. A rent includes this and the next two."""
    electricity: float = 0.0
    overhead: float = 0.0

    @property
    def total(self) -> float:
        return (
            self.servers + self.spares + self.hosts + self.electricity + self.overhead + self.staff
        )

    @property
    def write_off(self) -> float:
        """The part that is a share of the purchase, and so is not paid in that month."""
        return self.servers + self.spares + self.hosts if self.is_owned else 0.0

    @property
    def cash(self) -> float:
        return self.total - self.write_off


class Bill(Struct, frozen=True, kw_only=True):
    """A candidate's servers and costs, in the results' currency. None means unknown.

    The `_low` and `_high` figures follow from the two ends of the capacity's range. Either is None
    if the evidence sets no bound on that side.
    """

    servers: int | None = None
    servers_low: int | None = None
    servers_high: int | None = None
    monthly: float | None = None
    monthly_low: float | None = None
    monthly_high: float | None = None
    items: CostItems | None = None
    """What `monthly` is made of. A hosted API has none."""
    upfront: float | None = None
    """The cash for the servers that must be bought now."""
    yearly: float | None = None
    per_1000_requests: float | None = None
    per_1000_requests_full: float | None = None
    per_million_tokens: float | None = None
    per_million_tokens_full: float | None = None

    @property
    def monthly_cash(self) -> float | None:
        """What is paid in the month, which leaves out any write-off."""
        return self.items.cash if self.items else self.monthly


class Headroom(Struct, frozen=True):
    limit: Limit
    latency: Latency

    @property
    def ms(self) -> float | None:
        return None if self.latency.value is None else self.limit.ms - self.latency.value

    @property
    def is_broken(self) -> bool:
        return self.ms is not None and self.ms < 0

    @property
    def used(self) -> float:
        """The share of the limit that the latency takes, or may take if it is not known."""
        latency = self.latency
        return (latency.high if latency.value is None else latency.value) / self.limit.ms

    @property
    def at_least_ms(self) -> float | None:
        """Where a source gives only an upper bound on the latency."""
        return self.limit.ms - self.latency.high if self.latency.high <= self.limit.ms else None


class Assessment(Struct, frozen=True, kw_only=True):
    """A candidate's capacity, bill and headroom, and whether it meets the user's requirements."""

    candidate: Candidate
    letter: Letter
    name: str

    # What one server does. The formulas in `cost` need only these, and the candidate's prices.
    capacity: Capacity
    """In the same terms as the user's peak."""
    capacity_scale: float = 1.0
    """That capacity ÷ the same in the run's own req/s.

    A trace's own rates are averages, and each run of sessions has a pace of its own.
    """
    users: Capacity | None = None
    """For a workload of sessions, the capacity in users."""
    user_rps: float | None = None
    """The requests a second that each of those users sends, by its own run."""
    counts_users: bool = False
    """Whether it is compared in users, as the traffic is not given in requests."""
    bottleneck: Bottleneck | None = None
    fleet: Fleet | None = None
    flat_out_rps: float | None = None
    """Its capacity with no latency limit, which is the pace of a batch."""
    input_tokens: float | None = None
    output_tokens: float | None = None
    card_watts: float | None = None
    watts_source: str | None = None
    request_s: float | None = None
    """How long a request takes at the lightest load tested, which shows how often a card idles."""
    replicas: int | None = None
    """How many such servers the user's own cards make. None if it does not run on them."""
    tokens_per_s: float | None = None
    overloaded: bool = False
    """Even its best step could not keep up, so no looser limit would let it pass."""
    unusable: OpenQuestion | None = None
    """Why none of its run's figures count, if they do not."""
    capacity_against_a_peer: Capacity | None = None
    """For a rough estimate, its capacity without the error that others on its hardware share."""
    simulated: Run | None = None
    """For a closed loop or a measured trace, the simulated curve that gives its capacity."""

    # What the fleet costs, and how much room it has.
    bill: Bill = Bill()
    price: float | None = None
    """What one server costs a month, in the results' currency."""
    load_rps: float | None = None
    """The load at which a lone server is as busy as each active one is at the peak.

    The servers are the user's own, if they have named their cards.
    """
    headroom: tuple[Headroom, ...] = ()
    spare_rps: float | None = None
    spare_pct: float | None = None

    # Whether it qualifies.
    passes: bool | None = None
    """Whether some load is known to meet the SLA. None where the evidence cannot tell."""
    ruled_out: tuple[FailedRequirement, ...] = ()
    """Each requirement that it fails. A missed SLA comes first."""
    open_questions: tuple[OpenQuestion, ...] = ()
    """Each requirement that the evidence does not settle."""
    only_accuracy_open: bool = False
    """Nothing else about it is in question, so it can be beaten whatever its accuracy."""
    unlike_rivals: tuple[Letter, ...] = ()
    """The candidates whose tests were of other work, so that their speeds cannot be compared."""

    @property
    def evidence(self) -> Evidence:
        return self.candidate.evidence

    @property
    def run(self) -> Run | None:
        return self.candidate.run

    @property
    def score(self) -> Score | None:
        return self.candidate.score

    @property
    def safety(self) -> Score | None:
        return self.candidate.safety

    @property
    def quality(self) -> float | None:
        return self.candidate.quality

    @property
    def prices(self) -> Prices:
        return self.candidate.prices

    @property
    def is_billed_by_token(self) -> bool:
        return self.candidate.is_billed_by_token

    @property
    def claims(self) -> Claims:
        return self.run.claims if self.run else Claims()

    @property
    def thinks(self) -> bool:
        """Whether the model thinks before it answers."""
        if self.run:
            return thinking.run_thinks(self.run)
        return bool(thinking.thinks(self.evidence.model, self.evidence.setup.settings))

    @property
    def is_estimate(self) -> bool:
        """Whether its capacity comes from the simulator."""
        return self.evidence.source in SIMULATED or self.simulated is not None

    @property
    def observation(self) -> Observation | None:
        """What its running servers reported, if they were observed."""
        return self.run.observation if self.run else None

    @property
    def has_simulated_fleet(self) -> bool:
        """Whether its servers are counted by simulation, and not by multiplication."""
        if self.fleet is None:
            return False
        # A trace's simulated curve already comes from replays through whole fleets.
        return self.is_estimate or not self.is_by_a_traces_peak

    @property
    def is_by_a_traces_peak(self) -> bool:
        """Whether its capacity is a server's share of a trace's peak, and not of its average."""
        return bool(self.fleet and self.fleet.trace_peak_factor)

    @property
    def is_costed_at_other_lengths(self) -> bool:
        """Whether its workload is so unlike its task that a request's cost is not an answer's."""
        return self.score is not None and (
            _are_far(self.input_tokens, self.score.input_tokens)
            or _are_far(self.output_tokens, self.score.output_tokens)
        )

    @property
    def is_tuned(self) -> bool:
        return self.run is not None and self.run.is_tuned

    @property
    def hardware(self) -> str | None:
        return hardware.name_of(self.evidence.setup)

    @property
    def priced_thing(self) -> str:
        """The name of what its price is for: its hardware, or else the candidate itself."""
        return self.name if self.is_billed_by_token or self.hardware is None else self.hardware

    @property
    def tightest(self) -> Headroom | None:
        """The limit with the smallest share of itself to spare. An unknown one may be any."""

        broken = [h for h in self.headroom if h.is_broken]
        return max(broken or self.headroom, key=lambda each: each.used, default=None)

    def users_at(self, rps: float) -> float | None:
        """Converts a rate in the terms of `capacity` to users. It is None without sessions."""
        return rps / self.capacity_scale / self.user_rps if self.user_rps else None

    def best_step(self, sla: Sla) -> Step | None:
        """Returns the step of its run with the highest load within the SLA, or else the nearest."""
        return step_for_load(self.run, sla, None) if self.run else None

    def latency(self, sla: Sla, metric: Metric, percentile: float) -> Latency:
        """Returns a latency at the load that each of its servers will carry."""
        if self.run is None:
            return Latency(None, 0, math.inf, "not measured")
        if self.load_rps and (users := self.users_at(self.load_rps)):
            return latency_at_users(self.run, metric, percentile, users)
        own_rps = self.load_rps and self.load_rps / self.capacity_scale
        return latency_at(self.simulated or self.run, sla, metric, percentile, own_rps)


def _are_far(costed: float | None, real: float | None) -> bool:
    if not costed or not real:
        return False
    return max(costed, real) > FAR_RATIO * min(costed, real) and abs(costed - real) > FAR_TOKENS


def with_servers(assessments: Sequence[Assessment]) -> list[Assessment]:
    """Leaves out the candidates that are billed by the token."""
    return [each for each in assessments if not each.is_billed_by_token]


def with_load_tests(assessments: Sequence[Assessment]) -> list[tuple[Assessment, Run]]:
    """Returns the candidates that have a load test, real or predicted, each with its run."""
    return [(each, each.run) for each in assessments if each.run and each.run.steps]


def binding_limits(capacity: Capacity, limits: Sequence[Limit]) -> list[Limit]:
    """Returns those of the limits that bound the capacity. There is none if something else does.

    A capacity is stored and printed as JSON with its limit's name, so that name is an identifier.
    """
    return [limit for limit in limits if limit.name == capacity.binding]
