"""`sizeup measure`, and `sizeup resume`, which goes on with any kind of job."""

import sys
from typing import Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import say
from bench.measure.request import MeasureRequest


def measure(request: MeasureRequest, as_json: Json = False) -> None:
    """Benchmark models: one step, or a capacity search."""
    from bench.cli import foreground
    from bench.service.hosted_apis import spending_warning
    from bench.service.library import Library
    from bench.service.orders import order_to_measure

    library = Library()
    order, upload = order_to_measure(library, request)
    foreground.say_task(library, order)
    if request.models:  # and not a run to extend, whose file was read long ago
        foreground.say_workload(order, upload)
    if not order.step and (warning := spending_warning(order.candidates)):
        say(f"Warning: {warning}", sys.stderr)
    outcome = foreground.run_order(order, upload)
    foreground.print_outcome(outcome, as_json, None if request.sla is None else order.sla)


def resume(
    job: Annotated[int | None, typer.Argument(help="[default: the latest]")] = None,
    api_key_env: Annotated[
        list[str] | None,
        typer.Option(
            help="In place of the job's own. Once for all, or once for each.", metavar="NAME"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Go on with a job that was stopped, from its last step or answer."""
    from bench.cli import foreground
    from bench.cli.tune import print_tuning_outcome
    from bench.service import jobs, tuning
    from bench.service.library import Library

    library = Library()
    job_id = jobs.to_resume(library, job)
    stopped = jobs.get(library, job_id)
    has_saved_work = bool(
        jobs.run_ids(library, job_id)
        or jobs.evaluation_ids(library, job_id)
        or tuning.of_job(library, job_id)
    )
    if stopped.state in ("failed", "cancelled") and not has_saved_work:
        say(f"Job {job_id} has no saved steps, so it starts afresh.", sys.stderr)
    with foreground.progress() as watch:
        outcome = jobs.resume_here(library, job_id, api_key_env or [], watch)
    if stopped.order.tunes:
        return print_tuning_outcome(outcome, as_json)
    foreground.say_how_to_go_on(outcome)
    foreground.print_outcome(outcome, as_json)
