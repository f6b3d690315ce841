"""Formats runs as the rows of a list, and searches and filters that list."""

from collections.abc import Iterable, Mapping, Sequence

from bench import wording
from bench.core import hardware
from bench.core.run import Run


def row(run: Run) -> dict[str, str]:
    """Returns a run's cells, by the name of their column."""
    return {
        "Run": run.id,
        "Model": run.model,
        "GPU": hardware.name_of(run.setup) or wording.UNKNOWN,
        "Workload": run.workload.label,
        "Source": wording.origin(run) + ("" if run.state == "finished" else f", {run.state}"),
        "Date": f"{run.created_at:%Y-%m-%d}" if run.created_at else "",
        "Label": run.label,
    }


def values_of(runs: Iterable[Run], column: str) -> list[str]:
    """Returns the distinct values in one column, for a filter to offer."""
    return sorted({row(run)[column] for run in runs})


def matching(runs: Iterable[Run], search: str, filters: Mapping[str, Sequence[str]]) -> list[Run]:
    """Returns the runs that contain every word of the search and pass each column's filter."""

    def matches(run: Run) -> bool:
        cells = row(run)
        text = " ".join([*cells.values(), run.credit or "", run.setup.checkpoint or ""]).lower()
        allowed = all(not values or cells[column] in values for column, values in filters.items())
        return allowed and all(word in text for word in search.lower().split())

    return [run for run in runs if matches(run)]


def run_label(run: Run, with_model: bool = True) -> str:
    """Names a run for a picker: its model, label, GPU, origin and id."""
    when = f" {run.created_at:%Y-%m-%d %H:%M} UTC" if run.created_at and not run.built_in else ""
    gpu = hardware.name_of(run.setup) or "GPU unknown"
    model = run.model if with_model else ""
    return " · ".join(filter(None, (model, run.label, gpu, wording.origin(run) + when, run.id)))
