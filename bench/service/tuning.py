"""Makes the order for a tuning, and reads or deletes the tunings in the store."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from bench.compare import best_run
from bench.compare.decision import Decision
from bench.compare.request import CompareRequest
from bench.core.errors import InputError
from bench.core.job_order import JobOrder
from bench.core.option_groups import AssumptionOptions
from bench.core.run import Run
from bench.core.tuning import Tuning, TuningScope
from bench.core.workload import Upload, Workload
from bench.formats import typed_numbers
from bench.service import comparisons, erasure
from bench.service.assumptions import assumptions_from
from bench.service.library import Library
from bench.service.model_evidence import best_candidate
from bench.service.orders import order_to_measure
from bench.service.pricing import checked_price
from bench.store import tunings
from bench.tune.report import tuning_json
from bench.tune.request import TuneRequest


class TuningResult(NamedTuple):
    """A tuning, with what is needed to report it."""

    tuning: Tuning
    runs: dict[str, Run]
    """Its baseline run and its best run, by id."""
    pair: Decision | None
    """The baseline compared with the best, where a gain was shown."""

    def as_json(self) -> dict[str, Any]:
        return tuning_json(*self)


def order_to_tune(library: Library, request: TuneRequest) -> tuple[JobOrder, Upload]:
    """Returns the order, and the prompts or trace that its workload's file held."""
    if not request.models:
        raise InputError("Name the models to tune.")
    if request.task.name is None or not request.allow_answer_changes:
        request.refuse(["tolerated_loss"], "without both --task and --allow-answer-changes")
    # The saving's options are checked now, and not after an hour of tuning.
    currency = assumptions_from(request.saving).currency
    for price in request.saving.price:
        checked_price("monthly", price, currency)
    loss = request.tolerated_loss
    remit = TuningScope(
        may_change_answers=request.allow_answer_changes,
        tolerated_loss_pts=None if loss is None else typed_numbers.points(loss, "--tolerated-loss"),
        keeps=tuple(name.strip("-").replace("-", "_") for name in request.keep),
    )
    order, upload = order_to_measure(library, request.baseline())
    return as_tuning(order, remit), upload


def as_tuning(order: JobOrder, remit: TuningScope) -> JobOrder:
    """Turns an order to measure into one to tune, within the limits of `remit`."""
    if endpoint := next((spec.endpoint for spec in order.candidates if spec.endpoint), None):
        raise InputError(f"{endpoint} cannot be tuned, as Sizeup does not start its engine.")
    if why_not := why_not_tunable(order.workload):
        raise InputError(why_not)
    return replace(order, tunes=remit)


def why_not_tunable(workload: Workload) -> str | None:
    """Says why a workload cannot be tuned for. A trial's steps are too brief for users' pauses."""
    if not workload.has_sessions:
        return None
    return (
        f"Sizeup cannot tune for {workload.label}, because a trial is too brief for users who "
        "pause between turns. Benchmark each setting instead, and compare the runs."
    )


def stored(library: Library) -> dict[str, Tuning]:
    """Returns every tuning by id, newest first."""
    with library.open() as db:
        return tunings.list_tunings(db)


def of_job(library: Library, job_id: int) -> list[Tuning]:
    """Returns the tunings that a job began, one for each of its models."""
    with library.open() as db:
        return list(tunings.tunings_of_job(db, job_id).values())


def runs_of(library: Library, tuning: Tuning) -> dict[str, Run]:
    """Returns a tuning's baseline run and then its best, by id, unless they were deleted."""
    run_ids = [name for name in (tuning.baseline, tuning.best) if name and name in library.runs()]
    return {run_id: library.load(run_id) for run_id in run_ids}


def strongest_run(library: Library, tuning: Tuning, run_id: str) -> str:
    """Returns the id of the best evidence for the settings of one of a tuning's runs.

    That is the run itself, unless those settings were also measured for longer.
    """
    alike = best_run.on_workload(library.runs().values(), tuning.workload)
    for group in best_run.by_set_up(alike):
        if any(run.id == run_id for run in group):
            return best_candidate(library, group, tuning.sla).evidence.id
    return run_id


def run_to_serve(library: Library, tuning: Tuning, best: str) -> str:
    """Returns the id of the run with the settings that a finished tuning recommends."""
    return best if tuning.gain.is_shown else strongest_run(library, tuning, best)


def runs_to_compare(library: Library, tuning: Tuning) -> list[str]:
    """Returns the ids of the runs that a tuning's saving is counted from, or none if it has none.

    They are the best evidence for the baseline, which a short check would understate, and the tuned
    run.
    """
    run_ids = list(runs_of(library, tuning))
    if len(run_ids) < 2:
        return []
    baseline, best = run_ids
    strongest = strongest_run(library, tuning, baseline)
    return [baseline if strongest == best else strongest, best]


def result_of(
    library: Library, tuning: Tuning, saving: AssumptionOptions | None = None
) -> TuningResult:
    """Compares a tuning's baseline with its best. `saving` has the traffic and the price."""
    runs, compared = runs_of(library, tuning), runs_to_compare(library, tuning)
    if not compared:
        return TuningResult(tuning, runs, None)
    assumptions = replace(saving or AssumptionOptions(), sla=str(tuning.sla))
    request = CompareRequest(names=tuple(compared), assumptions=assumptions)
    return TuningResult(tuning, runs, comparisons.compare(library, request).decision)


def consequences(library: Library, tuning_id: str) -> list[str]:
    """Returns sentences on what `delete` would do with a tuning's text, to be shown first."""
    return erasure.consequences(library, tuning_id, "tuning")


def delete(library: Library, tuning_id: str) -> list[str]:
    """Erases a tuning, its trials and any text that nothing else uses.

    Returns sentences that say what became of that text.
    """
    return erasure.erase(library, lambda db: tunings.delete_tuning(db, tuning_id))
