"""Caches a function's results in the analysis of the run that it is called with."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from bench.core.run import Run

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def per_run(
    function: Callable[Concatenate[Run, Arguments], Result],
) -> Callable[Concatenate[Run, Arguments], Result]:
    """Decorates a function whose first argument is a run, and whose others are hashable."""

    @wraps(function)
    def remembered(run: Run, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (function, args, *kwargs.items())
        return run.analysis.result(key, lambda: function(run, *args, **kwargs))

    return remembered
