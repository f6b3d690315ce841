"""Parses units as people write them, in a header or after a number, and rejects unknown ones."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from bench.core.errors import InputError

SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (1e-9, "ns nanos nanosecond nanoseconds"),
        (1e-6, "us µs μs micros microsecond microseconds"),
        (1e-3, "ms msec msecs millis millisecond milliseconds"),
        (1.0, "s sec secs second seconds"),
        (60.0, "min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86_400.0, "d day days"),
        (604_800.0, "week weeks"),
    )
    for spelling in spellings.split()
}
_COUNTED_THINGS = {
    spelling: thing
    for thing, spellings in (
        ("requests", "r req reqs request requests queries calls"),
        ("tokens", "t tok toks token tokens"),
        ("clients", "client clients users"),
        ("percent", "% pct percent"),
    )
    for spelling in spellings.split()
}
_ABBREVIATIONS = {
    **dict.fromkeys(("rps", "qps", "reqps"), "req/s"),
    **dict.fromkeys(("rpm", "qpm", "reqpm", "req/m"), "req/min"),
    "rph": "req/h",
    "tpm": "tok/min",
}
_NO_UNIT = re.compile(r"|[-#n]|count|number|mean|avg|average|offered|target|achieved|utc|gmt|local")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


class Unit(NamedTuple):
    """A unit of count, of time or of rate. `Unit()` means that none was given."""

    of: str = ""
    """What is counted: "requests", "tokens", "clients", "percent" or "time", or else empty."""
    seconds: float | None = None
    """The length of a unit of time, or the time that a rate is counted over."""

    @property
    def is_rate(self) -> bool:
        return self.of != "time" and self.seconds is not None


@lru_cache(maxsize=256)
def parse(text: str) -> Unit | None:
    """Returns the unit that a text such as "ms" or "req/5min" names, or None if it is unknown."""
    text = re.sub(r"^(in|output|epoch|unix) ", "", text.strip().lower()).removesuffix(".")
    text = _ABBREVIATIONS.get(text, text)
    if _NO_UNIT.fullmatch(text) or text in ("epoch", "unix"):
        return Unit()
    if text in SECONDS:
        return Unit("time", SECONDS[text])
    if text in _COUNTED_THINGS:
        return Unit(_COUNTED_THINGS[text])
    rate = re.fullmatch(r"([a-z]*)(?: ?/ ?| ?\bper | (?=s$|sec$))(\d*) ?([a-z]+)", text)
    if rate and rate[1] in ("", *_COUNTED_THINGS) and (period := SECONDS.get(rate[3])):
        return Unit(_COUNTED_THINGS.get(rate[1], ""), period * (int(rate[2][:9] or 1) or 1))
    return None


def split_header(header: str) -> tuple[str, list[str]]:
    """Returns a header's name, and its possible units: its last words, and any text in brackets."""
    header = unicodedata.normalize("NFKC", header)  # for full-width brackets
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?=%)", " ", _BRACKETS.sub(" ", header[:300]))
    words, bracketed = re.findall(r"/?[^\s_,/-]+", spaced), _BRACKETS.findall(header)
    for start in range(len(words)):
        ending = " ".join(words[start:])
        if parse(ending) not in (None, Unit()):
            return " ".join(words[:start]), [ending, *bracketed]
    return " ".join(words), bracketed


def of_header(where: str, header: str) -> Unit:
    """Returns the unit that a header gives, and rejects an unknown unit or two that conflict."""
    combined = Unit()
    for text in split_header(header)[1]:
        unit = _parse_or_raise(where, text)
        if combined.seconds and unit.seconds and combined.seconds != unit.seconds:
            raise InputError(f"{where}: the header gives two units. Keep one.")
        combined = Unit(unit.of or combined.of, unit.seconds or combined.seconds)
    return combined


def split_cell(text: str) -> tuple[str, str]:
    """Returns a cell's number and the text that follows it."""
    if text[-1:].isdigit():
        return text, ""
    number = re.match(r"[^a-zA-Zµμ%/]*\d([eE][+-]?\d+)?", text)
    rest = text[number.end() :].strip() if number else ""
    return (number[0], rest) if number and rest != "." else (text, "")


def of_cell(where: str, text: str, usual: Unit) -> Unit:
    """Returns a cell's own unit, or else `usual`, which is its column's."""
    if not (written := split_cell(text)[1]):
        return usual
    unit = _parse_or_raise(where, written)
    return usual if unit.seconds is None and unit.of in ("", usual.of) else unit


def _parse_or_raise(where: str, text: str) -> Unit:
    if (unit := parse(text)) is None:
        raise InputError(
            f"{where}: {text[:40]!r} is not a unit that Sizeup knows. Write the numbers in full, "
            "in a unit such as req/s, tokens/s or ms. In Grafana, turn off Formatted data."
        )
    return unit
