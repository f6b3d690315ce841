"""`sizeup predict`."""

import sys
from typing import Any

from bench.cli.options import Json
from bench.cli.output import print_json, print_section, say_wrapped
from bench.core.workload import Upload
from bench.predict.request import PredictRequest


def predict(request: PredictRequest, as_json: Json = False) -> None:
    """Simulate other settings, lengths or loads, without the GPU.

    For a run, each option that you give changes its set-up or its workload. What cannot be
    simulated is refused.
    """
    from bench.cli.run_output import print_runs
    from bench.predict.report import point_section
    from bench.report.run_json import run_json
    from bench.service import predictions
    from bench.service.library import Library

    library = Library()
    predicted = predictions.predict(library, request)
    run, sla, fleet = predicted.run, predicted.sla, predicted.fleet
    measured, problem = None, None
    if request.measure:
        from bench.cli import foreground

        order = predictions.order_to_test(library, run, request.launch)
        outcome = foreground.run_order(order, predicted.upload)
        measured, problem = next(iter(outcome.runs), None), outcome.problem
    if as_json:
        more = {"measured": run_json(measured) if measured else None, "fleet": fleet}
        print_json(run_json(run, sla) | more)
    elif len(run.steps) == 1:
        print_runs([run], as_json)
        print_section(point_section(run, measured, sla))
    else:
        print_runs([run], as_json, sla)
    if run.workload.file_notes:
        say_wrapped(" ".join(run.workload.file_notes), file=sys.stderr)
    if fleet and not as_json:
        _print_fleet(fleet, predicted.upload)
    say_wrapped("This is a prediction. Only a benchmark can confirm it.", file=sys.stderr)
    if problem:
        raise problem


def _print_fleet(fleet: dict[str, Any], upload: Upload) -> None:
    """Says how many servers would keep the SLA through a trace."""
    from bench import wording
    from bench.core.fleet import ROUTING_NAMES
    from bench.core.trace_peaks import peak_of
    from bench.report.upload_preview import trace_sentence

    say_wrapped(trace_sentence(upload.trace, peak_of(upload.trace)))
    if fleet["servers"]:
        servers = wording.count(fleet["servers"], "server")
        least = wording.count(fleet["servers_at_full_use"], "server")
        say_wrapped(
            f"Budget for {servers}, running at up to {fleet['utilisation']:.0%} of capacity. With "
            f"no such margin, {least} would keep the SLA in every minute. The whole trace was "
            f"replayed behind a load balancer that routes by {ROUTING_NAMES[fleet['routing']]}."
        )
    else:
        say_wrapped("No number of servers is predicted to keep the SLA through it.")
