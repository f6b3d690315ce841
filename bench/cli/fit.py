"""`sizeup fit`."""

from bench.cli.options import Json
from bench.cli.output import print_json, print_report
from bench.memory.request import FitRequest


def fit(request: FitRequest, as_json: Json = False) -> None:
    """Work out whether a model fits on a GPU, and how much KV cache is left."""
    from bench.service.library import Library
    from bench.service.memory_fit import fit_named

    result = fit_named(Library(), request)
    if as_json:
        print_json(result.figures)
    else:
        print_report(result.report, with_figures=True)
