"""Everything that a page can change. Each checks for an operator itself."""

from collections.abc import Callable, Mapping, Sequence

from bench.compare.snapshot import Snapshot
from bench.core.evaluation import EvaluationWithAnswers
from bench.core.job_order import JobOrder
from bench.core.prices import Kind, Price
from bench.core.run import Run
from bench.core.tuning import Tuning
from bench.core.workload import Upload
from bench.service import erasure, evaluations, jobs, links, orders, pricing, runs
from bench.ui import show
from bench.ui.server import library, require_operator


def start_job(
    order: JobOrder,
    upload: Upload | None = None,
    api_key: str | None = None,
    typed_keys: Mapping[str, str] | None = None,
) -> int:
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
    arriving: Sequence[Run],
    uploads: Sequence[Upload] = (),
    wholes: Sequence[EvaluationWithAnswers] = (),
    tunings: Sequence[Tuning] = (),
) -> None:
    require_operator()
    runs.add(library(), arriving, uploads, wholes, tunings)


def label_run(run_id: str, label: str = "") -> None:
    require_operator()
    runs.label(library(), run_id, label)


def delete_run(run_id: str) -> None:
    require_operator()
    if run_id in library().runs():  # a double click asks twice
        runs.delete(library(), run_id)


def delete_evaluation(evaluation_id: str) -> None:
    require_operator()
    if evaluation_id in library().evaluations():  # a double click asks twice
        said = evaluations.delete(library(), evaluation_id)
        show.later(" ".join([f"Erased {evaluation_id}.", *said]))


def erase_job(job_id: int) -> None:
    require_operator()
    if any(job.id == job_id for job in jobs.ended(library(), -1)):  # a double click asks twice
        erasure.erase_job(library(), job_id)


def restore_run(run_id: str) -> None:
    require_operator()
    if any(run.id == run_id for run in runs.in_the_bin(library())):
        runs.restore(library(), run_id)


def erase_run(run_id: str) -> None:
    require_operator()
    if any(run.id == run_id for run in runs.in_the_bin(library())):
        show.later(" ".join([f"Erased {run_id}.", *runs.erase(library(), run_id)]))


def bundler(
    run_ids: Sequence[str], with_prompts: bool = False, with_locations: bool = False
) -> Callable[[], bytes]:
    """For a download button, which calls the result outside the page's run."""
    require_operator()
    return lambda: runs.bundle(library(), run_ids, with_prompts, with_locations).data


def keep_prices(thing: str, prices: Mapping[Kind, Price | None] | None = None) -> None:
    require_operator()
    pricing.keep_prices(library(), thing, prices or {})


def keep_score(thing: str, score: float | None = None) -> None:
    require_operator()
    pricing.keep_score(library(), thing, score)


def make_link(snapshot: Snapshot) -> str:
    require_operator()
    return links.share(library(), snapshot).id


def revoke_link(link_id: str) -> None:
    require_operator()
    links.revoke(library(), link_id)
