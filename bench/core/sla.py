"""Defines and parses an SLA: limits on latency percentiles, and on the share of failed requests."""

import re
from typing import Literal

from msgspec import Struct

from bench.core.errors import InputError, check_range

Metric = Literal["ttft", "tpot", "e2e"]
METRIC_NAMES: dict[Metric, str] = {"ttft": "TTFT", "tpot": "TPOT", "e2e": "end to end"}
DEFAULT_FAILURE_RATE = 0.01
EXAMPLE = "ttft:p99<=300ms,tpot:p95<=50ms,e2e:p99<=5s"

_METRICS: dict[str, Metric] = {"ttft": "ttft", "tpot": "tpot", "e2e": "e2e", "endtoend": "e2e"}
_METRIC = f"(?P<metric>{'|'.join(_METRICS)})"
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_RANK = f"p(?P<rank>{_NUMBER})"
_BOUND = f"<=?(?P<amount>{_NUMBER})(?P<unit>ms|s)"
_LIMITS = (f"{_METRIC}:?{_RANK}{_BOUND}", f"{_RANK}{_METRIC}{_BOUND}")
_FAILURES = (f"fail(?:ed|ures)?<=?({_NUMBER})%", f"atmost({_NUMBER})%failed")
# Thousands separators are read only before "ms", as `describe` writes them. "2,500 s" could as
# well mean two and a half seconds.
_THOUSANDS = re.compile(r"(?<=[<=])[1-9]\d{0,2}(?:,\d{3})+(?=(?:\.\d+)?ms)")


class Limit(Struct, frozen=True):
    """A limit on one latency percentile, such as p99 TTFT ≤ 300 ms."""

    metric: Metric
    percentile: float
    ms: float

    def __post_init__(self) -> None:
        check_range("An SLA percentile", self.percentile, 1, 99.99)
        check_range("An SLA limit in ms", self.ms, 0.001, 86_400_000)

    @property
    def name(self) -> str:
        return f"p{self.percentile:g} {METRIC_NAMES[self.metric]}"

    def describe(self) -> str:
        return f"{self.name} ≤ {self.ms:,.10g} ms"

    def __str__(self) -> str:
        return f"{self.metric}:p{self.percentile:g}<={self.ms:.10g}ms"


class Sla(Struct, frozen=True):
    """A service-level agreement. `describe` words it, and `str` gives the text for --sla."""

    limits: tuple[Limit, ...] = ()
    max_failure_rate: float = DEFAULT_FAILURE_RATE

    def __post_init__(self) -> None:
        check_range("The allowed failure rate in %", self.max_failure_rate * 100, 0, 50)

    def describe(self) -> str:
        return " and ".join(limit.describe() for limit in self.limits) or "no latency limit"

    def __str__(self) -> str:
        parts = [str(limit) for limit in self.limits]
        if self.max_failure_rate != DEFAULT_FAILURE_RATE:
            parts.append(f"fail<={self.max_failure_rate * 100:.6f}".rstrip("0").rstrip(".") + "%")
        return ",".join(parts) or "none"


def parse_sla(text: str) -> Sla:
    """Reads `ttft:p99<=300ms,fail<=0.5%`, or an SLA in the words that a report gives it.

    Empty text and "none" mean no latency limit.
    """
    limits: list[Limit] = []
    failure_rate = DEFAULT_FAILURE_RATE
    for part in _parts(text):
        if match := _match(_LIMITS, part):
            ms = float(match["amount"]) * (1000 if match["unit"] == "s" else 1)
            limits.append(Limit(_METRICS[match["metric"]], float(match["rank"]), ms))
        elif match := _match(_FAILURES, part):
            failure_rate = float(match[1]) / 100
        elif "," in part:
            raise InputError(
                f"Cannot read the comma in {part[:60]!r} in the SLA. Write decimals with a point, "
                "as in 0.5s, and thousands with no comma."
            )
        elif part not in ("", "none", "nolatencylimit"):
            raise InputError(f"Cannot read {part[:60]!r} in the SLA. Write it like {EXAMPLE}.")
    return Sla(tuple(limits), failure_rate)


def _parts(text: str) -> list[str]:
    """Splits an SLA's text into its limits, in lower case and without spaces.

    No part starts with a digit, so a comma before a digit is inside a number.
    """
    text = "".join(text.lower().replace("≤", "<=").split()).removeprefix("sla:")
    text = re.sub(r"(?<=[a-z%])\.$", "", text)
    text = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    return re.split(r",(?!\d)|and", text)


def _match(patterns: tuple[str, ...], part: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, part) for pattern in patterns)), None)
