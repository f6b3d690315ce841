"""Runs a job's candidates all at once, each on the host that Ray finds for it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from sqlite_utils import Database

from bench.core.errors import CancelledError, HostLostError
from bench.core.hosts import Host, hosts_for
from bench.core.job_order import candidate_names
from bench.core.setups import Setup
from bench.core.tuning import trial_places
from bench.jobs.cluster import connection
from bench.jobs.cluster.remote import lease, runs_per_host
from bench.jobs.local import on_this_machine
from bench.jobs.running_job import RunningJob, unless_cancelled
from bench.store import runs
from bench.store.database import open_store

MOST_MOVES = 3
SHARED_HOST = "Its host may have run other measurements beside it, which can make it look slower."


def on_the_cluster(db: Database, running: RunningJob) -> None:
    """Runs the rest of a job. Endpoints are asked from here, so no key leaves this process."""
    cancel, store = running.status.cancel, running.status.store
    endpoints = [index for index, spec in running.candidates_left.items() if spec.endpoint]
    served = [index for index in running.candidates_left if index not in endpoints]
    names = candidate_names(running.order.candidates)
    runs_per_host()  # so that a bad value is refused before anything starts

    def on_a_host(index: int) -> None:
        with open_store(store) as thread_db, running.recording_errors(names[index]):
            return _move_until_done(thread_db, running, index, names[index], hosts)
        running.status.parallel_reporter(index, names[index])("Failed", 1, 0)

    def from_here() -> None:
        with open_store(store) as thread_db, running.recording_errors():
            on_this_machine(thread_db, running, endpoints)

    with connection.connected():
        hosts = unless_cancelled(connection.hosts, cancel)
        for index in served:  # so that hardware that it lacks is refused before anything starts
            hosts_for(hosts, running.candidates_left[index], _setup_so_far(db, running, index))
        with ThreadPoolExecutor(len(running.candidates_left)) as pool:
            futures = [pool.submit(on_a_host, index) for index in served]
            if endpoints:
                futures.append(pool.submit(from_here))
            errors = []
            for future in as_completed(futures):
                running.status.warning = "\n".join(running.problems)
                if error := future.exception():
                    errors.append(error)
                    cancel.set()
    if errors:  # the first error cancelled the rest, so a cancel is the least telling
        raise min(errors, key=lambda error: isinstance(error, CancelledError))


def _move_until_done(
    db: Database, running: RunningJob, index: int, name: str, hosts: Sequence[Host]
) -> None:
    """Runs a candidate on a host, and moves it to another if that one is lost."""
    spec, status = running.candidates_left[index], running.status
    unplaced, moves, misses = status.parallel_reporter(index, name), 0, 0
    while True:
        unplaced("Waiting for a host", 0, 0)
        alive, runner = connection.live_nodes(), None
        try:
            live_hosts = [host for host in hosts if host.node in alive]
            able = hosts_for(live_hosts, spec, _setup_so_far(db, running, index))
            with lease(able, spec, running.context_for(index, lambda *_: None)) as runner:
                report = status.parallel_reporter(index, f"{name} on {runner.name}")
                report("Checking the model", 0, 0)
                launch = running.prepare(db, index, runner, runner.share, spec)
                warning = runner.busy_warning or (SHARED_HOST if runs_per_host() > 1 else None)
                running.run_candidate(db, index, runner, launch, runner.share, report, warning)
                return report("Done", 1, 0)
        except HostLostError as error:
            # Ray offers a dead host until it notices, which is a miss and no move.
            if runner:
                moves += 1
            else:
                misses += 1
            if max(moves, misses) > MOST_MOVES:
                raise HostLostError(f"{error} It has been placed too often already.") from error
            if runner:
                status.notes.append(f"{name}: {error} What it had finished is kept.")


def _setup_so_far(db: Database, running: RunningJob, index: int) -> Setup | None:
    """Returns the set-up of the steps that a candidate already has, if any.

    They are those of its own run, of its latest trial, or of the run that it extends.
    """
    run_ids = runs.runs_of_job(db, running.job.id)
    trials = [name for place, name in run_ids.items() if place in trial_places(index)]
    name = (
        run_ids.get(index) or next(reversed(trials), None) or running.candidates_left[index].extends
    )
    return runs.load_run(db, name, requests=False).setup if name else None
