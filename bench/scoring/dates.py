"""Reads a date that is written in any usual way, if it can mean only one day."""

import re
from datetime import date, datetime
from functools import lru_cache

from dateutil import parser

_NUMBERS = re.compile(r"(\d{4})([-/.年])(\d\d?)[-/.月](\d\d?)日?|(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_WITH_A_MONTH = re.compile(r"(?=.*\b\d{4}\b)(?=.*[a-z]{3})[a-z\d ,./-]{8,40}", re.I)
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?Z?\Z")
_MONTH = re.compile(r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)


def alone(text: str) -> date | None:
    """Returns the day if the text is a whole date and nothing more. 03/05/2026 is ambiguous."""
    return _day(text.strip()) if 8 <= len(text) <= 40 else None


@lru_cache(maxsize=4096)
def _day(text: str) -> date | None:
    text = _MIDNIGHT.sub("", text)
    try:
        if match := _NUMBERS.fullmatch(text):
            if match[1]:
                return date(int(match[1]), int(match[3]), int(match[4]))
            month, day = sorted((int(match[5]), int(match[6])))
            return date(int(match[7]), month, day) if day > 12 or day == month else None
        has_day_and_year = len(re.findall(r"\d+", text)) == 2  # or dateutil would fill one in
        if has_day_and_year and _WITH_A_MONTH.fullmatch(text) and _MONTH.search(text):
            return parser.parse(text, default=datetime(2000, 1, 1), ignoretz=True).date()
    except (ValueError, OverflowError):
        pass
    return None
