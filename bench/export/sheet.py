"""Writes the labelled rows of the Excel budget: editable inputs, and formulas over them.

A formula refers to a row by name, as in "{peak}/{factor}". It reads each input through the "Checks"
sheet, which turns a bad value into "unknown".
"""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from xlsxwriter.utility import xl_col_to_name

from bench import wording
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.errors import printable
from bench.core.prices import Range

UNKNOWN = wording.UNKNOWN
LINE_LENGTH = 95
LABEL_WIDTH, FIGURE_WIDTH = 46, 17
A4 = 9


def fit_to_paper(sheet: Any) -> None:
    """Makes a sheet print on A4, sideways, with all of its columns on one page."""
    sheet.set_paper(A4)
    sheet.set_landscape()
    sheet.set_margins(0.4, 0.4, 0.5, 0.5)
    sheet.fit_to_pages(1, 0)


def _height_for(texts: Sequence[str]) -> int:
    """Returns the height of a row whose figure columns hold these texts, wrapped."""
    return 15 * max([1, *(len(textwrap.wrap(text, FIGURE_WIDTH - 1)) for text in texts)])


class InputRule(NamedTuple):
    """The values that an input cell allows: in words, as Excel validation, and as a formula."""

    description: str
    validation: dict[str, Any]
    value: str
    """A formula for the cell's value if it is allowed, with CELL standing for the cell."""


class InputCell(NamedTuple):
    """Formulas that refer to one input cell, and that work on any sheet."""

    checked: str
    """The cell's value if it is allowed, or else "unknown"."""
    unchanged: str
    """True while the cell holds what was exported."""


def _number_rule(limits: Range, exported: float | None, whole: bool) -> InputRule:
    """Returns the rule for a number within the limits, widened to take in the exported value."""
    # A measured figure, or a price converted to another currency, may lie outside the limits.
    low, high = limits.low, limits.high
    if exported is not None:
        low, high = min(low, exported), max(high, exported)
    tests = f"CELL>={low!r},CELL<={high!r}".upper()
    if whole:
        tests += ",CELL=INT(CELL)"
    kind, noun = ("integer", "whole number") if whole else ("decimal", "number")
    return InputRule(
        f"a {noun} between {low:,.12g} and {high:,.12g}",
        {"validate": kind, "criteria": "between", "minimum": low, "maximum": high},
        f'IF(ISNUMBER(CELL),IF(AND({tests}),CELL,"{UNKNOWN}"),"{UNKNOWN}")',
    )


def _choice_rule(choices: Sequence[str]) -> InputRule:
    """Returns the rule for one of these lower-case words, typed in any case."""
    tests = ",".join(f'LOWER(CELL)="{choice}"' for choice in choices)
    return InputRule(
        f"one of {', '.join(choices)}",
        {"validate": "list", "source": list(choices)},
        f'IFERROR(IF(OR({tests}),LOWER(CELL),"{UNKNOWN}"),"{UNKNOWN}")',
    )


class ChecksSheet:
    """The "Checks" sheet, which has a row that checks each input.

    Excel's own validation stops neither Delete nor paste, so formulas read inputs from here.
    """

    HEADERS = ("If it is wrong", "Value used", "Is wrong", "As exported", "Its source")

    def __init__(self, book: Any) -> None:
        self.sheet = book.add_worksheet("Checks")
        self.sheet.set_column(0, 0, 90)
        self.sheet.set_column(1, len(self.HEADERS), 16)
        self.sheet.write_row(0, 0, self.HEADERS, book.add_format({"bold": True}))
        self.rows = 1

    def add(self, cell: str, label: str, rule: InputRule, value: float | str) -> InputCell:
        """Adds the row that checks an input cell of the "Budget" sheet."""
        row, reference = self.rows, f"Budget!{cell}"
        self.rows += 1
        self.sheet.write_string(row, 0, f"{label}, in {cell}, must be {rule.description}.")
        self.sheet.write_formula(row, 1, "=" + rule.value.replace("CELL", reference), None, value)
        is_wrong = f'=IFERROR(IF(AND(B{self.rows}="{UNKNOWN}",{reference}<>"{UNKNOWN}"),1,0),1)'
        self.sheet.write_formula(row, 2, is_wrong, None, 0)
        self.sheet.write(row, 3, value)
        return InputCell(f"Checks!$B${self.rows}", f"Checks!$B${self.rows}=Checks!$D${self.rows}")

    def source(self, text: str) -> str:
        """Records where the input just added came from, and returns the cell that says so.

        The text has a cell of its own so that a user's text is never part of a formula.
        """
        self.sheet.write_string(self.rows - 1, 4, text)
        return f"Checks!$E${self.rows}"

    def first_problem(self) -> str:
        """Returns a formula for the message of the first bad input, or for "" if there is none."""
        messages, flags = (f"Checks!${column}$2:${column}${self.rows}" for column in "AC")
        return f'IFERROR(INDEX({messages},MATCH(1,{flags},0)),"")'


class BudgetSheet:
    """The "Budget" sheet, which is written from top to bottom."""

    def __init__(self, book: Any, symbol: str) -> None:
        self.sheet = book.add_worksheet("Budget")
        self.sheet.set_column(0, 0, LABEL_WIDTH)
        self.sheet.set_column(1, MAX_CANDIDATES, FIGURE_WIDTH)
        self.checks = ChecksSheet(book)
        self.row = 0
        self.cells: dict[str, list[str]] = {}
        """What a formula reads for each name: one cell for all columns, or one for each."""
        self.by_column = False
        """Whether the rows under the last heading have a column for each candidate."""
        self.bold = book.add_format({"bold": True})
        wrapped = {"text_wrap": True, "valign": "top"}
        self.wrapped = book.add_format(wrapped)
        self.column_head = book.add_format(wrapped | {"bold": True, "align": "right"})
        self.source = book.add_format(wrapped | {"align": "right"})
        self.answer = book.add_format(wrapped | {"bold": True})
        self.warning = book.add_format(wrapped | {"bold": True, "font_color": "#B3261E"})
        editable = {"bg_color": "#FFF6D5", "border": 1, "align": "right"}
        self.editable = book.add_format(editable)
        self.editable_rounded = book.add_format(editable | {"num_format": "#,##0.00##"})
        patterns = {"count": "#,##0", "money": f'"{symbol}"#,##0.00', "small": f'"{symbol}"0.0000'}
        self.formats = {
            kind: book.add_format({"num_format": pattern, "align": "right"})
            for kind, pattern in (patterns | {"rate": "#,##0.00"}).items()
        }

    def heading(self, *texts: str) -> None:
        """Starts a section. Any texts after the first head the candidates' columns."""
        if self.row:
            self.row += 1  # a blank row between sections
        self.by_column = len(texts) > 1
        for column, text in enumerate(texts):
            self.sheet.write_string(
                self.row, column, text, self.column_head if column else self.bold
            )
        self.sheet.set_row(self.row, _height_for(texts[1:]))
        self.row += 1

    def wide_row(self, lines: int) -> int:
        """Reserves a merged row that is this many lines high, and returns its index.

        Its text can then be written later, once the cells below it are known.
        """
        self.sheet.merge_range(self.row, 0, self.row, 3, "", self.wrapped)
        self.sheet.set_row(self.row, 15 * lines)
        self.row += 1
        return self.row - 1

    def paragraph(self, text: str) -> None:
        self.sheet.write_string(self.wide_row(1 + len(text) // LINE_LENGTH), 0, text, self.wrapped)

    def _label(self, label: str) -> int:
        """Writes a label in the next row, and returns that row's index."""
        self.sheet.write_string(self.row, 0, label, self.wrapped)
        self.row += 1
        return self.row - 1

    def numbers(
        self,
        name: str,
        label: str,
        limits: Range,
        *values: float | None,
        whole: bool = False,
        sources: Sequence[str] = (),
    ) -> None:
        """Adds a row of editable numbers, which formulas refer to as `name`.

        `sources` say where the values came from. Each shows below its value until that is changed.
        """
        row, inputs = self._label(label), []
        if any(sources):
            self.sheet.set_row(self._label("That price is"), _height_for(sources))
        for column, value in enumerate(values, 1):
            rule = _number_rule(limits, value, whole)
            cell = self._input(row, column, label, rule, UNKNOWN if value is None else value)
            inputs.append(cell)
            if any(sources):
                source = printable(sources[column - 1])
                changed = f'IF(ISNUMBER({cell.checked}),"assumed","")'
                formula = f'=IF({cell.unchanged},{self.checks.source(source)}&"",{changed})'
                self.sheet.write_formula(row + 1, column, formula, self.source, source)
        self.cells[name] = [cell.checked for cell in inputs]

    def texts(self, label: str, *texts: str) -> None:
        """Adds a row of plain text."""
        row = self._label(label)
        self.sheet.set_row(row, _height_for(texts))
        for column, text in enumerate(texts, 1):
            self.sheet.write_string(row, column, text, self.source)

    def choice(self, name: str, label: str, choices: Sequence[str], *values: str) -> None:
        """Adds a row of drop-down lists, which formulas refer to as `name`."""
        row, rule = self._label(label), _choice_rule(choices)
        inputs = (self._input(row, n, label, rule, value) for n, value in enumerate(values, 1))
        self.cells[name] = [cell.checked for cell in inputs]

    def _input(
        self, row: int, column: int, label: str, rule: InputRule, value: float | str
    ) -> InputCell:
        is_long = isinstance(value, float) and value >= 0.01 and round(value, 4) != value
        self.sheet.write(row, column, value, self.editable_rounded if is_long else self.editable)
        on_error = {"ignore_blank": False, "error_message": f"{label} must be {rule.description}."}
        self.sheet.data_validation(row, column, row, column, rule.validation | on_error)
        return self.checks.add(f"{xl_col_to_name(column)}{row + 1}", label, rule, value)

    def formula(
        self, name: str, label: str, template: str, number_format: str, *values: float | str | None
    ) -> None:
        """Adds a row of formulas, one for each value, which later formulas refer to as `name`.

        `template` names earlier rows in braces, and `number_format` is a key of `self.formats`.
        `values` are what a viewer shows until it recalculates.
        """
        row, row_cells = self._label(label), []
        for column, value in enumerate(values, 1):
            cells = {
                key: references[0] if len(references) == 1 else references[column - 1]
                for key, references in self.cells.items()
                if f"{{{key}}}" in template
            }
            # Arithmetic on "unknown" is an error, which keeps an unknown from becoming a zero.
            formula = f'=IFERROR({template.format(**cells)},"{UNKNOWN}")'
            shown = UNKNOWN if value is None else value
            self.sheet.write_formula(row, column, formula, self.formats[number_format], shown)
            row_cells.append(
                f"{xl_col_to_name(column)}{row + 1}" if self.by_column else f"$B${row + 1}"
            )
        self.cells[name] = row_cells
