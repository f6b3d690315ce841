"""The kinds of file that a decision can be saved as."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.compare.snapshot import Snapshot
from bench.core.errors import InputError
from bench.core.paths import write_file
from bench.export.markup import to_html
from bench.export.text import to_csv, to_json_export, to_markdown
from bench.export.workbook import to_workbook


class Download(NamedTuple):
    label: str
    mime: str
    write: Callable[[Snapshot], bytes]


DOWNLOADS = {
    ".html": Download("HTML report", "text/html", to_html),
    ".xlsx": Download(
        "Excel budget",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        to_workbook,
    ),
    ".md": Download("Markdown", "text/markdown", to_markdown),
    ".csv": Download("CSV", "text/csv", to_csv),
    ".json": Download("JSON", "application/json", to_json_export),
}


def save(snapshot: Snapshot, paths: Sequence[Path]) -> None:
    """Each path's ending says what kind of file it is."""
    for path in paths:
        if path.suffix.lower() not in DOWNLOADS:
            raise InputError(f"Cannot export {path.name}: end its name in {', '.join(DOWNLOADS)}.")
    for path in paths:
        write_file(path, DOWNLOADS[path.suffix.lower()].write(snapshot))
