"""Converts an .xlsx workbook's active sheet to CSV, so that one table reader serves both."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from typing import Any

import openpyxl

from bench.core.errors import InputError
from bench.formats.cells import exact
from bench.formats.text import check_size

SHEET_ROWS = 1_048_576


def sheet_as_csv(name: str, data: bytes) -> str:
    """Returns the active sheet's values as CSV, and rejects a damaged or empty workbook."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    try:
        check_size(
            name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        )
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).active
            # Its stated size takes in cells that are only formatted, however far away.
            sheet.reset_dimensions()
            for row in itertools.islice(sheet.iter_rows(), SHEET_ROWS):
                cells = [_text(cell) for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                writer.writerow(cells)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise InputError(
            f"{name} is not an .xlsx workbook, or is damaged. Save it again."
        ) from error
    if not output.getvalue().strip():
        raise InputError(f"The open sheet of {name} is empty. Save it with the table's sheet open.")
    return output.getvalue().rstrip("\n") + "\n"


def _text(cell: Any) -> str:
    """Returns a cell's value as text. A cell that shows 8% holds 0.08, and is written as 8%."""
    value = cell.value
    if type(value) in (int, float) and "%" in (shown := cell.number_format):
        is_scaled = "%" in re.sub(r'"[^"]*"|\\.', "", shown)
        return f"{exact(round(value * 100.0, 12) if is_scaled else value)}%"
    return exact(value)
