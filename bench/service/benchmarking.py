"""What it would take to rest a question on the user's own measurements."""

import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import catalogue, hardware, wording
from bench.access import EndpointAccess
from bench.errors import InputError
from bench.formats import aliases, list_prices
from bench.hardware import UNKNOWN_GPU
from bench.hosts import Survey, hosts_for
from bench.matching import Match
from bench.measure.keys import several_origins
from bench.measure.preflight import expected_setup
from bench.order import Order, Side, name_to_measure
from bench.service import cached, hosts, selections
from bench.service.library import Library
from bench.service.model_evidence import runs_of_model
from bench.service.resolver import Selection
from bench.sla import Sla
from bench.workload import Workload

MACHINE_ASKED_EVERY_S = 30


class Plan(NamedTuple):
    sides: dict[int, Side]
    """By their place in the question. A hosted API has none."""
    closest: dict[int, Match | None]
    workload: Workload
    hardware: str | None
    """This machine's, or the cluster's, if any side would run there."""
    problem: str | None
    result: Selection
    """The question that the measurements will answer."""
    on_cluster: bool = False

    def cached(self, place: int) -> Match | None:
        match = self.closest.get(place)
        return match if match and not match.differences else None

    @property
    def missing(self) -> list[int]:
        return [place for place in self.sides if not self.cached(place)]

    def order(self, places: Sequence[int], sla: Sla, budget_s: float) -> Order:
        """The seed of a run in hand gives the other models the same text and arrivals."""
        kept = (self.cached(place) for place in self.sides if place not in places)
        seed = next((match.run.seed for match in kept if match), None)
        return Order(
            sides=tuple(dict.fromkeys(self.sides[place] for place in places)),
            workload=self.workload,
            seed=secrets.randbelow(2**31) if seed is None else seed,
            sla=sla,
            budget_s=budget_s,
            beside_other_origins=several_origins(tuple(self.sides.values())),
        )


def plan(library: Library, selection: Selection) -> Plan:
    key = ("plan", selection, library.revision(), time.monotonic() // MACHINE_ASKED_EVERY_S)
    return library.remember(key, lambda: _plan(library, selection))


def _plan(library: Library, selection: Selection) -> Plan:
    stored = library.runs()
    selection, workload = (
        selections.unpinned(selection, stored),
        selections.shown_workload(selection, stored),
    )
    selection = selections.with_card_counts_in_settings(selection)
    specs = enumerate(selection.specs)
    sides = {
        n: _side(library, spec) for n, spec in specs if not list_prices.names_an_api(spec.model)
    }
    local = [side for side in sides.values() if not side.endpoint]
    problem = cached.engine_problem() if local else None
    if workload.second_hand:
        problem = f"{workload.label} is another tool's workload. Pick one of Sizeup's to benchmark."
    places = (name for side in sides.values() for name in (side.endpoint, side.model))
    problem = aliases.why_unreachable(*places, workload.extra_body) or problem
    here, cluster = None, hosts.known(library) if local else None
    if cluster and not problem:
        try:
            selection, sides = _on_the_cluster(cluster, selection, sides)
            cards = (side.gpu or UNKNOWN_GPU for side in sides.values() if not side.endpoint)
            here = wording.listed(list(dict.fromkeys(cards)))
        except InputError as error:
            problem = str(error)
    elif local and not problem:
        setup = expected_setup(Side(model=local[0].model), workload, None)
        here = hardware.name_of(setup) or UNKNOWN_GPU
        selection = selections.on_gpu(selection, stored, here)
    closest = {
        n: None if problem else next(iter(cached.matches(library, side, workload)), None)
        for n, side in sides.items()
    }
    return Plan(sides, closest, workload, here, problem, selection, bool(cluster))


def _on_the_cluster(
    cluster: Survey, selection: Selection, sides: dict[int, Side]
) -> tuple[Selection, dict[int, Side]]:
    """The cards must be there. The question's gives way only to hosts that no picker lists."""
    if cluster.problem:
        raise InputError(cluster.problem)
    served = {n: side for n, side in sides.items() if not side.endpoint}
    usual = hardware.read(selection.gpu or "").card_name
    cards = [host.kind[0] for host in cluster.hosts if not host.problem]
    if usual not in cards and (usual == UNKNOWN_GPU or not any(map(hardware.find_gpu, cards))):
        usual = hosts_for(cluster.hosts, next(iter(served.values())))[0].kind[0] or UNKNOWN_GPU
        selection = selection._replace(gpu=usual)
    for place, side in served.items():
        card = hardware.read(selection.specs[place].gpu or usual).card_name
        served[place] = replace(side, gpu=None if card == UNKNOWN_GPU else card)
        hosts_for(cluster.hosts, served[place])
    return selection, sides | served


def _side(library: Library, spec: Side) -> Side:
    """A stored run knows the checkpoint, or the served name, behind its model's name."""
    known = (
        run
        for run in runs_of_model(library.runs(), spec.model)
        if run.setup.endpoint == spec.endpoint
    )
    run = next((run for run in known if run.model == spec.model), None)
    by_run = run and (spec.endpoint or not catalogue.find_model(spec.model))
    name = name_to_measure(run) if run and by_run else spec.model
    if not spec.endpoint:
        return Side(model=name, settings=spec.settings)
    key_variable = run.api_key_env if run else None
    access = replace(run.access if run else EndpointAccess(), typed_http=spec.access.typed_http)
    return Side(
        model=name,
        settings=spec.settings.of_requests(),
        endpoint=spec.endpoint,
        gpu=spec.gpu,
        api_key_env=key_variable,
        access=access,
    )
