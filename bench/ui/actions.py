"""Holds the actions by which a page changes the store, such as starting a job or deleting a run.

Each checks for an operator itself, in case a page that calls it does not.
"""

from collections.abc import Callable, Mapping, Sequence

from bench.compare.snapshot import Snapshot
from bench.core.evaluation import EvaluationWithAnswers
from bench.core.job_order import JobOrder
from bench.core.prices import Price, PriceKind
from bench.core.run import Run
from bench.core.tuning import Tuning
from bench.core.workload import Upload
from bench.observe.request import ObserveRequest
from bench.observe.scraping import Progress
from bench.service import (
    erasure,
    evaluations,
    jobs,
    links,
    observations,
    orders,
    pricing,
    runs,
    tuning,
)
from bench.service.observations import Observed
from bench.ui import show
from bench.ui.server import library, require_operator


def start_job(
    order: JobOrder,
    upload: Upload | None = None,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> int:
    """Queues a job and returns its id. `typed_keys` are API keys, by endpoint."""
    require_operator()
    orders.check_for_a_page(order, "sizeup measure")
    return jobs.start_once(library(), order, upload, api_key, typed_keys)


def resume_job(
    job_id: int, api_key: str | None = None, typed_keys: Mapping[str, str] | None = None
) -> None:
    require_operator()
    orders.check_for_a_page(jobs.get(library(), job_id).order, f"sizeup resume {job_id}")
    jobs.start_again(library(), job_id, api_key, typed_keys)


def cancel_job(job_id: int) -> None:
    require_operator()
    jobs.cancel(library(), job_id)


def import_runs(
    new_runs: Sequence[Run],
    uploads: Sequence[Upload] = (),
    new_evaluations: Sequence[EvaluationWithAnswers] = (),
    tunings: Sequence[Tuning] = (),
) -> None:
    require_operator()
    runs.add(library(), new_runs, uploads, new_evaluations, tunings)


def observe(
    request: ObserveRequest, progress: Progress | None = None, typed_secret: str = ""
) -> Observed:
    """Reads running servers' metrics, and stores the observed run."""
    require_operator()
    return observations.observe(library(), request, progress, typed_secret)


def label_run(run_id: str, label: str = "") -> None:
    require_operator()
    runs.label(library(), run_id, label)


def delete_run(run_id: str) -> None:
    """Moves a run to the bin, from which it can be restored."""
    require_operator()
    if run_id in library().runs():  # a double click asks twice
        runs.delete(library(), run_id)


def delete_evaluation(evaluation_id: str) -> None:
    require_operator()
    if evaluation_id in library().evaluations():  # a double click asks twice
        consequences = evaluations.delete(library(), evaluation_id)
        show.note_later(" ".join([f"Erased {evaluation_id}.", *consequences]))


def delete_tuning(tuning_id: str) -> None:
    require_operator()
    if tuning_id in tuning.stored(library()):  # a double click asks twice
        consequences = tuning.delete(library(), tuning_id)
        show.note_later(" ".join([f"Erased {tuning_id}.", *consequences]))


def erase_job(job_id: int) -> None:
    require_operator()
    if any(job.id == job_id for job in jobs.ended(library(), -1)):  # a double click asks twice
        erasure.erase_job(library(), job_id)


def restore_run(run_id: str) -> None:
    require_operator()
    if any(run.id == run_id for run in runs.in_the_bin(library())):
        runs.restore(library(), run_id)


def erase_run(run_id: str) -> None:
    """Permanently erases a run that is in the bin."""
    require_operator()
    if any(run.id == run_id for run in runs.in_the_bin(library())):
        show.note_later(" ".join([f"Erased {run_id}.", *runs.erase(library(), run_id)]))


def bundler(
    run_ids: Sequence[str], with_prompts: bool = False, with_locations: bool = False
) -> Callable[[], bytes]:
    """Returns a function that makes a bundle of these runs or evaluations.

    A download button calls it outside the page's run, so the operator is checked here.
    """
    require_operator()
    return lambda: runs.bundle(library(), run_ids, with_prompts, with_locations).data


def save_prices(key: str, prices: Mapping[PriceKind, Price | None] | None = None) -> None:
    """Saves prices under the key of some hardware, a candidate or the API. None removes one."""
    require_operator()
    pricing.save_prices(library(), key, prices or {})


def save_score(key: str, score: float | None = None) -> None:
    """Saves the user's quality score for a model. None removes it."""
    require_operator()
    pricing.save_score(library(), key, score)


def make_link(snapshot: Snapshot) -> str:
    """Stores the snapshot as a shared link, and returns the link's id."""
    require_operator()
    return links.share(library(), snapshot).id


def revoke_link(link_id: str) -> None:
    require_operator()
    links.revoke(library(), link_id)
