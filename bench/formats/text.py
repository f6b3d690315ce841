"""Turns a user's file into text, whatever program saved it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.core.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_ROWS = 1_000_000
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "mac-roman"),
)
_UTF8_LINE = re.compile(
    rb"(?m)^(?:[^\n\x80-\xff]*+(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]|\xf0[\x80-\xbf]{2})"
    rb"[\x80-\xbf])++[^\n\x80-\xff]*+$"
)
"""A line with accents in UTF-8, which any other encoding would garble without an error."""


def read_file(path: Path) -> bytes:
    """Returns a file's bytes, or raises an `InputError` if it is unreadable or too large."""
    try:
        check_size(path.name, path.stat().st_size)
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES // 10**9} GB. Use a part of it.")


def check_rows(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{name} is over the limit of {MAX_ROWS:,} rows. Use a part of it.")


def decode(name: str, data: bytes) -> str:
    """Returns a file's text, from any of `ENCODINGS`, with its lines ending in LF.

    For an .xlsx workbook, it returns the active sheet as CSV.
    """
    check_size(name, len(data))
    if data.startswith(b"PK\x03\x04"):
        from bench.formats.sheet import sheet_as_csv  # slow to import

        return sheet_as_csv(name, data)
    if data.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{name} is an old workbook or an archive. Save it as .xlsx, CSV or JSON.")
    import chardet  # slow to import

    found = chardet.detect(
        data, max_bytes=MAX_BYTES, include_encodings=ENCODINGS, no_match_encoding="utf-8"
    )
    encoding = found["encoding"] or "utf-8"  # it names none for a log full of colour codes
    try:
        text = data.decode(encoding).lstrip("\ufeff").rstrip("\x1a\x00")
    except UnicodeDecodeError as error:
        raise _not_one_encoding(name, data, error.start) from error
    if not encoding.lower().startswith(("utf", "ascii")) and (pasted := _UTF8_LINE.search(data)):
        raise _not_one_encoding(name, data, pasted.start())
    if "\x00" in text:
        raise InputError(f"{name} is not a text file.")
    if not text.strip():
        raise InputError(f"{name} is empty.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```"):  # pasted from a chat or a README
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    check_rows(name, text.count("\n") // 100)  # a row may span lines; readers count exactly
    return text


def _not_one_encoding(name: str, data: bytes, position: int) -> InputError:
    line = data.count(b"\n", 0, position) + 1
    return InputError(f"{name} is not text in one encoding: see line {line}. Save it as UTF-8.")


def looks_like_json(text: str) -> bool:
    """Returns whether the text is meant as JSON, even if it wrongly starts with a comment."""
    return bool(re.match(r'\s*((#|//).*\n\s*(?=\{\s*"))?(\{|\[\s*[\[\]{"])', text))


def json_items(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """Yields the place and the value of each item of a JSON list, or of each of several values."""
    decoder, position, line, count = json.JSONDecoder(), 0, 1, 0
    while True:
        start = position
        while position < len(text) and text[position] in " \t\n\ufeff":
            position += 1
        if position == len(text):
            return
        line += text.count("\n", start, position)
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg})."
            ) from error
        except (RecursionError, ValueError) as error:
            raise InputError(
                f"{name}, line {line}: nested too deeply, or a huge number."
            ) from error
        count += len(value) if isinstance(value, list) else 1
        check_rows(name, count)
        if isinstance(value, list):
            yield from ((f"{name}, item {n}", item) for n, item in enumerate(value, 1))
        else:
            yield f"{name}, line {line}", value
        line += text.count("\n", position, end)
        position = end
