"""Formats runs as the rows of a list, and searches and filters that list."""

from collections.abc import Iterable, Mapping, Sequence

from bench import wording
from bench.core import hardware, namesakes
from bench.core.run import Run
from bench.core.setups import SETTINGS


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


def rows(runs: Sequence[Run]) -> list[dict[str, str]]:
    """Returns each run's cells, with a column that tells apart any that would look the same."""
    cells = list(map(row, runs))
    groups = [(each["Model"], each["GPU"], each["Workload"], each["Source"]) for each in cells]
    differences = namesakes.what_differs(groups, list(map(_settings, runs)))
    if not any(differences):
        return cells
    return [x | {namesakes.DIFFERS_BY: text} for x, text in zip(cells, differences, strict=True)]


def _settings(run: Run) -> dict[str, str | None]:
    setup, has_lengths = run.setup, run.workload.input_tokens or run.workload.output_tokens
    think_time_s = run.workload.think_time_s
    values = {wording.setting_label(each.name): each.value(setup.settings) for each in SETTINGS}
    return {name: None if value is None else str(value) for name, value in values.items()} | {
        "engine arguments": " ".join(setup.settings.engine_args).replace("--", ""),
        "variant": setup.variant,
        "engine": " ".join(filter(None, (setup.engine, setup.engine_version))),
        "endpoint": setup.endpoint,
        "tokens": run.workload.lengths() if has_lengths else None,
        "think time": None if think_time_s is None else f"{wording.number(think_time_s)} s",
        "file version": run.workload.upload and run.workload.upload[:6],
        "SLA": run.searched_sla.describe() if run.searched_sla else None,
        "tuning's": run.part_of.role if run.part_of else None,
        "started": f"{run.created_at:%H:%M} UTC" if run.created_at and not run.built_in else None,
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
