"""Does a job's sides on this machine: checks them all, and then takes one at a time."""

from collections.abc import Sequence

from sqlite_utils import Database

from bench.errors import CancelledError
from bench.formats import checkpoints
from bench.jobs.station import ThisMachine
from bench.jobs.work import Work
from bench.measure import gpu
from bench.measure.preflight import Launch


def on_this_machine(db: Database, work: Work, indexes: Sequence[int]) -> None:
    status, sides = work.status, work.order.sides
    share, launches = _share(db, work, indexes), {}
    for index in indexes:
        with work.apart(sides[index].model):
            station = ThisMachine(work.around(index, lambda *_: None))
            launches[index] = work.prepare(db, index, station, share, sides[index])
    checkpoints.check_disk([x.checkpoint for x in launches.values() if x.checkpoint])
    for place, (index, launch) in enumerate(launches.items()):
        if status.cancel.is_set():
            raise CancelledError
        if work.problems:  # say so now, not when the other model has finished
            status.warning = "\n".join(work.problems)
        with work.apart(sides[index].model):
            busy = gpu.busy_warning(launch.cards) if place == 0 else _still_taken(launch)
            report = status.reporter(launch.model, place, len(launches))
            work.do(db, index, ThisMachine(work.around(index, report)), launch, share, report, busy)


def _share(db: Database, work: Work, indexes: Sequence[int]) -> float | None:
    """Of the GPU's memory, for every side. A job that resumes keeps the one it chose at first."""
    status, sides = work.status, work.order.sides
    if all(sides[index].endpoint for index in indexes):
        return None
    count = max(side.settings.tensor_parallel_size for side in sides if not side.endpoint)
    cards = gpu.visible_cards()[:count]
    if work.job.interruptions:  # the driver may not have freed the last engine's memory yet
        gpu.wait_for_release(cards, gpu.BUSY_MEMORY_GIB, status.cancel, timeout_s=15)
    status.warning = (gpu.busy_warning(cards) if work.order.benchmarks else None) or ""
    shares = [
        run.setup.settings.gpu_memory_utilization
        for n, run in work.begun(db).items()
        if not (sides[n].endpoint or sides[n].settings.gpu_memory_utilization)
    ]
    return shares[0] if shares else gpu.memory_share(cards)


def _still_taken(launch: Launch) -> str | None:
    """Utilisation lags behind the first model's engine, so only memory is judged here."""
    taken_gib = gpu.read_cards(launch.cards).memory_gib or 0
    return gpu.busy_warning(launch.cards) if taken_gib >= gpu.BUSY_MEMORY_GIB else None
