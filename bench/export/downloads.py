"""Lists the file formats that a decision can be exported in, and saves it in them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.compare.snapshot import Snapshot
from bench.core.errors import InputError
from bench.core.paths import write_file
from bench.export.markup import to_html
from bench.export.text import to_csv, to_json_export, to_markdown
from bench.export.workbook import to_workbook


class ExportFormat(NamedTuple):
    """An export format: its button's label, its MIME type, and the function that renders it."""

    label: str
    mime: str
    write: Callable[[Snapshot], bytes]


DOWNLOADS = {
    ".html": ExportFormat("HTML report", "text/html", to_html),
    ".xlsx": ExportFormat(
        "Excel budget",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        to_workbook,
    ),
    ".md": ExportFormat("Markdown", "text/markdown", to_markdown),
    ".csv": ExportFormat("CSV", "text/csv", to_csv),
    ".json": ExportFormat("JSON", "application/json", to_json_export),
}


def check_formats(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in DOWNLOADS:
            raise InputError(f"Cannot export {path.name}: end its name in {', '.join(DOWNLOADS)}.")


def save(snapshot: Snapshot, paths: Sequence[Path]) -> None:
    """Writes the snapshot to each path, in the format that the path's suffix names."""
    check_formats(paths)
    for path in paths:
        write_file(path, DOWNLOADS[path.suffix.lower()].write(snapshot))
