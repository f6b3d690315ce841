"""Plans the benchmark that a page offers, which replaces a comparison's evidence with new runs."""

import secrets
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from bench import wording
from bench.core import catalogue, hardware, thinking
from bench.core.candidate import CandidateSpec
from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import EngineError, InputError
from bench.core.hardware import UNKNOWN_GPU
from bench.core.hosts import Survey, cluster_address, hosts_for
from bench.core.job_order import JobOrder, name_to_measure, specs_to_measure
from bench.core.matching import Match, find_matches
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.formats import aliases, checkpoints, list_prices
from bench.measure.engine_location import find_vllm
from bench.measure.keys import several_origins
from bench.measure.preflight import expected_on, expected_setup
from bench.service import hosts, selections
from bench.service.library import Library
from bench.service.model_evidence import runs_of_model
from bench.service.resolver import Selection

HUB_ASKED_EVERY_S = 600
MACHINE_ASKED_EVERY_S = 30


def matches(library: Library, spec: CandidateSpec, workload: Workload) -> list[Match]:
    """Lists the stored runs of a model, closest first. One with no differences counts as cached."""
    runs = library.runs().values()
    cluster = None if spec.endpoint else hosts.recent_survey(library)
    expected = (
        partial(expected_on, hosts_for(cluster.hosts, spec)[0]) if cluster else expected_setup
    )
    stored_matches = find_matches(runs, spec.model, expected(spec, workload, None), workload)
    if spec.endpoint or not any(
        match.run.setup.revision and not match.run.built_in for match in stored_matches
    ):
        return stored_matches  # nothing for a revision to rule out, so the hub need not be asked
    name, _ = catalogue.choose_checkpoint(spec.model, spec.settings.precision)
    if checkpoints.checked_name(name).startswith("/"):
        revision = checkpoints.latest_revision(name)
    else:
        key = ("hub revision", name, time.monotonic() // HUB_ASKED_EVERY_S)
        revision = library.remember(key, lambda: checkpoints.latest_revision(name))
    return find_matches(runs, spec.model, expected(spec, workload, revision), workload)


def engine_problem() -> str | None:
    """Says why vLLM cannot be started here. With a cluster it is None, as hosts have their own."""
    if cluster_address():
        return None
    try:
        find_vllm()
    except EngineError as error:
        return str(error)
    return None


class BenchmarkPlan(NamedTuple):
    """What a benchmark of the page's candidates would measure, where, and what is stored."""

    candidates: dict[int, CandidateSpec]
    """The models to measure, by their place in the comparison. A hosted API has none."""
    closest: dict[int, Match | None]
    """For each of those, the stored run that is most like what would be measured."""
    workload: Workload
    hardware: str | None
    """The cards of this machine or of the cluster, if any model would be started there."""
    problem: str | None
    """Why the benchmark cannot start, if it cannot."""
    result: Selection
    """The comparison that the page shows once they have been measured."""
    on_cluster: bool = False

    def cached(self, place: int) -> Match | None:
        """Returns the stored run that is just what would be measured for this place, if any."""
        match = self.closest.get(place)
        return match if match and not match.differences else None

    @property
    def missing(self) -> list[int]:
        """The places that have no such run."""
        return [place for place in self.candidates if not self.cached(place)]

    def order(self, places: Sequence[int], sla: Sla, budget_s: float) -> JobOrder:
        """Returns the order that measures these places.

        It takes the seed of another place's stored run, so all get the same text and arrivals.
        """
        kept = (self.cached(place) for place in self.candidates if place not in places)
        seed = next((match.run.seed for match in kept if match), None)
        return JobOrder(
            candidates=tuple(dict.fromkeys(self.candidates[place] for place in places)),
            workload=self.workload,
            seed=secrets.randbelow(2**31) if seed is None else seed,
            sla=sla,
            budget_s=budget_s,
            beside_other_origins=several_origins(tuple(self.candidates.values())),
        )


def plan(library: Library, selection: Selection) -> BenchmarkPlan:
    """Plans the benchmark. The machine is examined afresh at most twice a minute."""
    key = ("plan", selection, library.revision(), time.monotonic() // MACHINE_ASKED_EVERY_S)
    return library.remember(key, lambda: _plan(library, selection))


def _plan(library: Library, selection: Selection) -> BenchmarkPlan:
    stored = library.runs()
    workload = selections.shown_workload(selection, stored)
    selection = selections.with_card_counts_in_settings(selections.unpinned(selection, stored))
    selection = _without_unused_thinking_tokens(selection, workload)
    specs = {
        place: _spec_to_measure(library, spec)
        for place, spec in enumerate(selection.specs)
        if not list_prices.names_an_api(spec.model)
    }
    local = [spec for spec in specs.values() if not spec.endpoint]
    problem = engine_problem() if local else None
    if workload.second_hand:
        problem = f"Sizeup does not have the requests of {workload.label}. Pick another workload."
    locations = (name for spec in specs.values() for name in (spec.endpoint, spec.model))
    problem = aliases.why_unreachable(*locations, workload.extra_body) or problem
    try:
        specs = dict(zip(specs, specs_to_measure(specs.values(), workload), strict=True))
    except InputError as error:
        problem = problem or str(error)
    cluster = hosts.recent_survey(library) if local else None
    gpu = None
    if cluster and not problem:
        try:
            selection, specs = _on_the_cluster(cluster, selection, specs)
            cards = (spec.gpu or UNKNOWN_GPU for spec in specs.values() if not spec.endpoint)
            gpu = wording.listed(list(dict.fromkeys(cards)))
        except InputError as error:
            problem = str(error)
    elif local and not problem:
        try:
            # A stored run may be of a folder that is no longer there.
            setups = [expected_setup(CandidateSpec(model=x.model), workload, None) for x in local]
            gpu = hardware.name_of(setups[0]) or UNKNOWN_GPU
            selection = selections.on_gpu(selection, stored, gpu)
        except InputError as error:
            problem = str(error)
    closest = {
        place: None if problem else next(iter(matches(library, spec, workload)), None)
        for place, spec in specs.items()
    }
    return BenchmarkPlan(specs, closest, workload, gpu, problem, selection, bool(cluster))


def _without_unused_thinking_tokens(selection: Selection, workload: Workload) -> Selection:
    """Drops thinking tokens that stood in for a measurement, so that the new runs will match."""
    specs = (
        replace(spec, settings=thinking.without_unused_tokens(spec.model, spec.settings, workload))
        for spec in selection.specs
    )
    return selection._replace(specs=tuple(specs))


def _on_the_cluster(
    cluster: Survey, selection: Selection, specs: dict[int, CandidateSpec]
) -> tuple[Selection, dict[int, CandidateSpec]]:
    """Gives each model its card, and refuses one that the cluster lacks.

    The page's own card is replaced only if it is unknown, or if no host has a card that the page
    could have offered.
    """
    if cluster.problem:
        raise InputError(cluster.problem)
    served = {place: spec for place, spec in specs.items() if not spec.endpoint}
    usual = hardware.read(selection.gpu or "").card_name
    cards = [host.kind[0] for host in cluster.hosts if not host.problem]
    if usual not in cards and (usual == UNKNOWN_GPU or not any(map(hardware.find_gpu, cards))):
        usual = hosts_for(cluster.hosts, next(iter(served.values())))[0].kind[0] or UNKNOWN_GPU
        selection = selection._replace(gpu=usual)
    for place, spec in served.items():
        card = hardware.read(selection.specs[place].gpu or usual).card_name
        served[place] = replace(spec, gpu=None if card == UNKNOWN_GPU else card)
        hosts_for(cluster.hosts, served[place])
    return selection, specs | served


def _spec_to_measure(library: Library, spec: CandidateSpec) -> CandidateSpec:
    """Returns a candidate as a model to measure.

    A stored run supplies what its name alone does not: its checkpoint or served name, and its
    endpoint's key variable and headers.
    """
    known = (
        run
        for run in runs_of_model(library.runs(), spec.model)
        if run.setup.endpoint == spec.endpoint
    )
    run = next((run for run in known if run.model == spec.model), None)
    name = spec.model
    if run and (spec.endpoint or not catalogue.find_model(spec.model)):
        name = name_to_measure(run)
    if not spec.endpoint:
        return CandidateSpec(model=name, settings=spec.settings)
    key_variable = run.api_key_env if run else None
    access = replace(run.access if run else EndpointAccess(), typed_http=spec.access.typed_http)
    return CandidateSpec(
        model=name,
        settings=spec.settings.of_requests(),
        endpoint=spec.endpoint,
        gpu=spec.gpu,
        api_key_env=key_variable,
        access=access,
    )
