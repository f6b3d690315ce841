"""Defines what a user says about a traffic file that is ambiguous: its unit and its series."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from bench import wording
from bench.core.errors import InputError
from bench.formats import units

COUNT = "count"
"""The unit of values that are the requests in each row's interval."""
ALL = "all"
"""Stands for the sum of all the series, unless one of them has this name."""
RATES = ("req/s", "req/min", "req/h")


@dataclass(frozen=True)
class TrafficChoice:
    """The user's answers. A file that is not ambiguous needs none."""

    unit: str | None = None
    """A rate such as "req/s", or `COUNT`."""
    series: tuple[str, ...] = ()
    """The series to add up."""

    @property
    def per_s(self) -> float | None:
        """The time that a value is counted over, if the unit is a rate."""
        if self.unit is None or self.unit.strip().lower() in (COUNT, "counts"):
            return None
        unit = units.parse(self.unit)
        if not (unit and unit.is_rate and unit.of in ("", "requests")):
            raise InputError(
                f"{self.unit[:40]!r} is not a unit of traffic. Use {', '.join(RATES)} or {COUNT}."
            )
        return unit.seconds

    def note(self, step_s: float) -> str:
        """Returns a sentence that records the chosen unit, for a file with rows of this length."""
        unit = self.unit if self.per_s else unit_labels(step_s)[COUNT]
        return f"The file's unit was given as {unit}."

    def picked(self, name: str, available: Sequence[str], usual: Sequence[str]) -> list[str]:
        """Returns the chosen series as the file spells them. `ALL` stands for the `usual` ones."""
        picked: list[str] = []
        for typed in self.series:
            alike = [each for each in available if _plain(each) == _plain(typed)]
            if not alike and _plain(typed) != ALL:
                raise InputError(
                    f"{name} has no series {typed[:80]!r}. Its series are: "
                    f"{wording.some_names(available, 12)}."
                )
            picked += [typed] if typed in available else alike[:1] or usual
        return list(dict.fromkeys(picked))


NO_CHOICE = TrafficChoice()


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def unit_labels(step_s: float | None) -> dict[str, str]:
    """Returns the units on offer, each with its meaning. A count needs the rows' interval."""
    periods = ("a second", "a minute", "an hour")
    rates = {unit: f"requests {period}" for unit, period in zip(RATES, periods, strict=True)}
    return rates | ({COUNT: f"requests in each {wording.duration(step_s)}"} if step_s else {})


class AmbiguousTrafficError(InputError):
    """The user has to choose a traffic file's unit, its series, or both.

    The message ends with the options to give. A page shows only the `problem`, beside its own form.
    """

    def __init__(
        self, problem: str, unit_labels: dict[str, str], series: Sequence[str], may_sum: bool = True
    ) -> None:
        advice = []
        if unit_labels:
            advice.append("Give the unit with one of these:")
            advice += [
                f"  --profile-unit {unit:<8} for {text}" for unit, text in unit_labels.items()
            ]
        if series:
            advice.append("Give the series with one of these, or with several to add them up:")
            advice += [f"  --profile-series {shlex.quote(each)}" for each in series[:12]]
            if may_sum and ALL not in map(_plain, series):
                advice.append(f"  --profile-series {ALL}  for the sum of all {len(series)}")
        super().__init__("\n".join([problem, *advice]))
        self.problem = problem
        self.unit_labels = unit_labels
        self.series = tuple(series)


def check_nothing_chosen_for_a_log(name: str, choice: TrafficChoice) -> None:
    if choice != NO_CHOICE:
        raise InputError(f"{name} is a log of requests, so it has no unit or series to choose.")
