"""What the store already holds for a wanted benchmark, and whether this machine can run it."""

import time
from functools import partial

from bench import catalogue
from bench.candidate import CandidateSpec
from bench.errors import EngineError
from bench.formats import checkpoints
from bench.hosts import cluster_address, hosts_for
from bench.matching import Match, find_matches
from bench.measure.installation import find_vllm
from bench.measure.preflight import expected_on, expected_setup
from bench.service import hosts
from bench.service.library import Library
from bench.workload import Workload

HUB_ASKED_EVERY_S = 600


def matches(library: Library, side: CandidateSpec, workload: Workload) -> list[Match]:
    """Closest first. One with no differences counts as cached."""
    runs = library.runs().values()
    cluster = None if side.endpoint else hosts.known(library)
    expected = (
        partial(expected_on, hosts_for(cluster.hosts, side)[0]) if cluster else expected_setup
    )
    found = find_matches(runs, side.model, expected(side, workload, None), workload)
    if side.endpoint or not any(m.run.setup.revision and not m.run.built_in for m in found):
        return found  # nothing for a revision to rule out, so the hub need not be asked
    name, _ = catalogue.choose_checkpoint(side.model, side.settings.precision)
    if checkpoints.checked_name(name).startswith("/"):
        revision = checkpoints.latest_revision(name)
    else:
        key = ("hub revision", name, time.monotonic() // HUB_ASKED_EVERY_S)
        revision = library.remember(key, lambda: checkpoints.latest_revision(name))
    return find_matches(runs, side.model, expected(side, workload, revision), workload)


def engine_problem() -> str | None:
    """A cluster's hosts have engines of their own."""
    if cluster_address():
        return None
    try:
        find_vllm()
    except EngineError as error:
        return str(error)
    return None
