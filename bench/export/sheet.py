"""The workbook's labelled rows. Formulas use their names, and never read an unchecked input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xlsxwriter.utility import xl_col_to_name

from bench import wording
from bench.core.assumptions import MAX_CANDIDATES
from bench.core.errors import printable
from bench.core.prices import Range

UNKNOWN = wording.UNKNOWN
LINE_LENGTH = 95


class Rule(NamedTuple):
    """What an input may hold."""

    words: str
    validation: dict[str, Any]
    value: str
    """A formula for the cell's value if it is allowed, with CELL standing for the cell."""


class Input(NamedTuple):
    """References that hold on any sheet."""

    checked: str
    unchanged: str
    """True while the cell holds what was exported."""


def between(limits: Range, exported: float | None, whole: bool) -> Rule:
    # A figure that the app accepts may lie outside once it is measured, or in another currency.
    known = [limits.low, limits.high, *([] if exported is None else [exported])]
    low, high = min(known), max(known)
    tests = f"CELL>={low!r},CELL<={high!r}".upper() + ",CELL=INT(CELL)" * whole
    kind = "integer" if whole else "decimal"
    return Rule(
        f"a {'whole ' * whole}number between {low:,.12g} and {high:,.12g}",
        {"validate": kind, "criteria": "between", "minimum": low, "maximum": high},
        f'IF(ISNUMBER(CELL),IF(AND({tests}),CELL,"{UNKNOWN}"),"{UNKNOWN}")',
    )


def one_of(choices: Sequence[str]) -> Rule:
    tests = ",".join(f'LOWER(CELL)="{choice}"' for choice in choices)
    return Rule(
        f"one of {', '.join(choices)}",
        {"validate": "list", "source": list(choices)},
        f'IFERROR(IF(OR({tests}),LOWER(CELL),"{UNKNOWN}"),"{UNKNOWN}")',
    )


class Checks:
    """A sheet with a row for each input. Validation stops neither Delete nor paste; this does."""

    HEADERS = ("If it is wrong", "Value used", "Is wrong", "As exported", "Its source")

    def __init__(self, book: Any) -> None:
        self.sheet = book.add_worksheet("Checks")
        self.sheet.set_column(0, 0, 90)
        self.sheet.set_column(1, len(self.HEADERS), 16)
        self.sheet.write_row(0, 0, self.HEADERS, book.add_format({"bold": True}))
        self.rows = 1

    def add(self, cell: str, label: str, rule: Rule, value: float | str) -> Input:
        row, at = self.rows, f"Budget!{cell}"
        self.rows += 1
        self.sheet.write_string(row, 0, f"{label}, in {cell}, must be {rule.words}.")
        self.sheet.write_formula(row, 1, "=" + rule.value.replace("CELL", at), None, value)
        wrong = f'=IFERROR(IF(AND(B{self.rows}="{UNKNOWN}",{at}<>"{UNKNOWN}"),1,0),1)'
        self.sheet.write_formula(row, 2, wrong, None, 0)
        self.sheet.write(row, 3, value)
        return Input(f"Checks!$B${self.rows}", f"Checks!$B${self.rows}=Checks!$D${self.rows}")

    def source(self, text: str) -> str:
        """Of the input just added. In a cell, so that users' text is never part of a formula."""
        self.sheet.write_string(self.rows - 1, 4, text)
        return f"Checks!$E${self.rows}"

    def first_problem(self) -> str:
        messages, wrong = (f"Checks!${x}$2:${x}${self.rows}" for x in "AC")
        return f'IFERROR(INDEX({messages},MATCH(1,{wrong},0)),"")'


class Sheet:
    def __init__(self, book: Any, symbol: str) -> None:
        self.sheet = book.add_worksheet("Budget")
        self.sheet.set_column(0, 0, 46)
        self.sheet.set_column(1, MAX_CANDIDATES, 26)
        self.checks = Checks(book)
        self.row = 0
        self.cells: dict[str, list[str]] = {}
        """What a formula reads for each name: one cell for all columns, or one for each."""
        self.inputs: dict[str, list[Input]] = {}
        self.by_column = False
        """Whether the rows under the last heading have a column for each candidate."""
        self.bold = book.add_format({"bold": True})
        wrapped = {"text_wrap": True, "valign": "top"}
        self.wrapped = book.add_format(wrapped)
        self.answer = book.add_format(wrapped | {"bold": True})
        self.warning = book.add_format(wrapped | {"bold": True, "font_color": "#B3261E"})
        self.editable = book.add_format({"bg_color": "#FFF6D5", "border": 1, "align": "right"})
        patterns = {"count": "#,##0", "money": f'"{symbol}"#,##0.00', "small": f'"{symbol}"0.0000'}
        self.formats = {
            kind: book.add_format({"num_format": pattern, "align": "right"})
            for kind, pattern in (patterns | {"rate": "#,##0.00"}).items()
        }

    def heading(self, *texts: str) -> None:
        self.row += bool(self.row)
        self.by_column = len(texts) > 1
        for column, text in enumerate(texts):
            self.sheet.write_string(self.row, column, text, self.bold)
        self.row += 1

    def wide_row(self, lines: int) -> int:
        """Keeps a row for a paragraph, which may be written once the cells below it are known."""
        self.sheet.merge_range(self.row, 0, self.row, 2, "", self.wrapped)
        self.sheet.set_row(self.row, 15 * lines)
        self.row += 1
        return self.row - 1

    def paragraph(self, text: str) -> None:
        self.sheet.write_string(self.wide_row(1 + len(text) // LINE_LENGTH), 0, text, self.wrapped)

    def _label(self, label: str) -> int:
        self.sheet.write_string(self.row, 0, label)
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
        """`sources` say where the values came from, for as long as they are not changed."""
        row, self.inputs[name] = self._label(label), []
        if any(sources):
            self._label("That price is")
        for column, value in enumerate(values, 1):
            rule = between(limits, value, whole)
            place = self._input(row, column, label, rule, UNKNOWN if value is None else value)
            self.inputs[name].append(place)
            if any(sources):
                source = printable(sources[column - 1])
                changed = f'IF(ISNUMBER({place.checked}),"assumed","")'
                said = f'=IF({place.unchanged},{self.checks.source(source)}&"",{changed})'
                self.sheet.write_formula(row + 1, column, said, self.formats["count"], source)
        self.cells[name] = [place.checked for place in self.inputs[name]]

    def choice(self, name: str, label: str, choices: Sequence[str], value: str) -> None:
        place = self._input(self._label(label), 1, label, one_of(choices), value)
        self.cells[name] = [place.checked]

    def _input(self, row: int, column: int, label: str, rule: Rule, value: float | str) -> Input:
        self.sheet.write(row, column, value, self.editable)
        refusal = {"ignore_blank": False, "error_message": f"{label} must be {rule.words}."}
        self.sheet.data_validation(row, column, row, column, rule.validation | refusal)
        return self.checks.add(f"{xl_col_to_name(column)}{row + 1}", label, rule, value)

    def formula(self, name: str, label: str, text: str, kind: str, *values: float | None) -> None:
        """`values` are what a viewer shows until it recalculates."""
        row, written = self._label(label), []
        for column, value in enumerate(values, 1):
            cells = {
                key: found[0] if len(found) == 1 else found[column - 1]
                for key, found in self.cells.items()
                if f"{{{key}}}" in text
            }
            # Arithmetic on "unknown" is an error, which keeps an unknown from becoming a zero.
            formula = f'=IFERROR({text.format(**cells)},"{UNKNOWN}")'
            shown = UNKNOWN if value is None else value
            self.sheet.write_formula(row, column, formula, self.formats[kind], shown)
            written.append(
                f"{xl_col_to_name(column)}{row + 1}" if self.by_column else f"$B${row + 1}"
            )
        self.cells[name] = written
