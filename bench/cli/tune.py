"""`sizeup tune`, and how a tuning is printed, which `resume` and `runs` also do."""

import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench.cli.options import Json
from bench.cli.output import print_json, print_section, say
from bench.core.option_groups import AssumptionOptions
from bench.core.tuning import Tuning
from bench.tune.request import TuneRequest

if TYPE_CHECKING:
    from bench.service.jobs import JobOutcome
    from bench.service.tuning import TuningResult


def tune(request: TuneRequest, as_json: Json = False) -> None:
    """Find the vLLM settings with the most capacity within the SLA, or the cheapest batch.

    Engine settings that you give are the baseline.
    """
    from bench.cli import foreground
    from bench.service.library import Library
    from bench.service.tuning import order_to_tune

    library = Library()
    order, upload = order_to_tune(library, request)
    foreground.say_task(library, order)
    foreground.say_workload(order, upload)
    print_tuning_outcome(foreground.run_order(order, upload), as_json, request.saving)


def print_tuning_outcome(
    outcome: "JobOutcome", as_json: bool, saving: AssumptionOptions | None = None
) -> None:
    """Prints each tuning that the job began, and then raises whatever stopped it."""
    from bench.service.jobs import can_go_on
    from bench.service.library import Library
    from bench.service.tuning import of_job

    library = Library()
    begun = [tuning for tuning in of_job(library, outcome.job_id) if tuning.trials]
    if begun:
        print_tunings(begun, as_json, saving)
    if outcome.problem:
        if any(can_go_on(library, tuning) for tuning in begun):
            say(f"`sizeup resume {outcome.job_id}` goes on from the last trial.", sys.stderr)
        raise outcome.problem


def print_tunings(
    tunings: Sequence[Tuning], as_json: bool, saving: AssumptionOptions | None = None
) -> None:
    """Prints what each tuning found. In JSON, one is an object and several are a list."""
    from bench.service.library import Library
    from bench.service.tuning import result_of

    results = [result_of(Library(), tuning, saving) for tuning in tunings]
    if as_json:
        objects = [result.as_json() for result in results]
        return print_json(objects[0] if len(objects) == 1 else objects)
    for result in results:
        _print_result(result)
    best_runs = [_run_to_serve(tuning, tuning.best) for tuning in tunings if tuning.best]
    if len(best_runs) > 1:
        command = shlex.join(["sizeup", "compare", *best_runs, "--sla", str(tunings[0].sla)])
        say(f"To compare them: {command}")


def _run_to_serve(tuning: Tuning, best: str) -> str:
    from bench.service.library import Library
    from bench.service.tuning import run_to_serve

    return run_to_serve(Library(), tuning, best)


def _print_result(result: "TuningResult") -> None:
    from bench.tune import report

    tuning = result.tuning
    say(f"{report.title(tuning)} ({tuning.id})\n\n{report.headline(tuning)}")
    if result.pair:
        say(report.saving(result.pair) or "--peak-rps and --price turn that into money.")
    for section in (report.trials_section(tuning), report.what_mattered(tuning)):
        if section:
            print_section(section)
    if tuning.best in result.runs:
        for warning in result.runs[tuning.best].all_warnings():
            say(f"Warning: {warning}")
    if tuning.best and tuning.meets_the_sla:
        say(f"\nTo serve it: sizeup deploy {_run_to_serve(tuning, tuning.best)}")
    say()
