"""Puts figures and differences into words, the same way on every page and in every export."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import TypeGuard

from bench.core.assumptions import Assumptions, Growth
from bench.core.errors import printable
from bench.core.matching import Difference, Field, Unset
from bench.core.run import Run
from bench.core.setups import SETTINGS, Setting
from bench.core.sla import Sla
from bench.core.tuning import Gain
from bench.stats.capacity_result import Capacity

UNKNOWN = "unknown"
NOT_APPLICABLE = "–"
DAY_TO_DAY = "Intervals cover chance within a run and leave out day-to-day variation."
FORCED_LENGTH = "Answers are forced to a set length, which hides how verbose each model is."
_MULTIPLE_FROM = 3
"""From this ratio on, a multiple is easier to read than a percentage."""


def _is_known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def number(value: float | None, digits: int = 3) -> str:
    """Rounds to so many significant figures, but never to fewer than the whole part has."""
    if not _is_known(value):
        return UNKNOWN
    if value == 0:
        return "0"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def rounded(value: float, digits: int) -> float:
    """Returns the value that `number` shows."""
    return float(number(value, digits).replace(",", ""))


def with_unit(value: float | None, unit: str) -> str:
    """Words a figure with its unit, as in "1.5 GiB" or "40%"."""
    if not _is_known(value):
        return UNKNOWN
    space = "" if unit == "%" else " "
    return f"{number(value)}{space}{unit}"


def count(amount: int, noun: str) -> str:
    """Words a number of things: "1 server" or "3 servers"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """Joins items as a sentence would: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def paragraph(*sentences: str) -> str:
    """Joins sentences, leaving out any that are empty."""
    return " ".join(filter(None, sentences))


def listed_up_to(items: Sequence[str], most: int) -> str:
    """Lists the first few items and counts the rest: "a, b and 3 more"."""
    if len(items) <= most:
        return listed(items)
    return listed([*items[:most], f"{len(items) - most:,} more"])


def _percent_over(ratio: float) -> str:
    decimals = 0 if ratio >= 1.01 else 1
    return f"{(ratio - 1) * 100:.{decimals}f}%"


def more_by(ratio: float, things: str, rival: str = "") -> str:
    """Words a lead as "42% more requests than Phi-4", or "3.1× as many requests as Phi-4"."""
    if ratio >= _MULTIPLE_FROM:
        lead, joiner = f"{number(ratio, 2)}× as many {things}", "as"
    else:
        lead, joiner = f"{_percent_over(ratio)} more {things}", "than"
    return f"{lead} {joiner} {rival}" if rival else lead


def gain(ratio: float) -> str:
    """Words a lead briefly, as "+42%" or "3.1×"."""
    return f"{number(ratio, 2)}×" if ratio >= _MULTIPLE_FROM else f"+{_percent_over(ratio)}"


def duration(seconds: float) -> str:
    """Words a length of time in the unit that suits it, from seconds to days."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    if seconds < 172_800:
        return f"{number(seconds / 3600, 2)} h"
    return f"{seconds / 86_400:,.0f} days"


def day(when: date) -> str:
    """Words a date, as in "3 Apr 2027"."""
    return f"{when.day} {when:%b %Y}"


def age(moment: datetime | None) -> str:
    """Words how long ago a moment was, as in "5 min ago"."""
    if moment is None:
        return "undated"
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if seconds < 90 else f"{duration(seconds)} ago"


def origin(run: Run) -> str:
    """Says in a word or two where a run's figures come from."""
    return "rough estimate" if run.is_rough else run.source


def source(run: Run) -> str:
    """Gives a run's origin and date. Unlike an age, a date stays true in a link."""
    parts = [origin(run)]
    if run.is_tuned:
        parts.append("tuned")
    if run.created_at:
        parts.append(f"{run.created_at:%Y-%m-%d}")
    if run.state != "finished":
        parts.append(run.state)
    return ", ".join(parts)


def capacity_figure(
    capacity: Capacity, marks_prediction: bool = True, digits: int | None = None
) -> str:
    """Words a capacity with its qualifier, as in "at least 12 req/s".

    A prediction gets "about", unless the caller has already said that it is predicted.
    """
    if capacity.value is None:
        return UNKNOWN
    if capacity.kind == "predicted":
        about = "about " if marks_prediction else ""
        return f"{about}{number(capacity.value, digits or 2)} req/s"
    qualifier = "at least " if capacity.kind == "at_least" else ""
    if capacity.is_only_an_upper_bound:
        qualifier = "up to "
    return f"{qualifier}{number(capacity.value, digits or 3)} req/s"


def growth(assumptions: Assumptions, with_range: bool = True) -> str:
    """Words the traffic's growth, as in "18% a month (15% to 21%)" if a profile shows that."""
    if found := assumptions.estimated_growth:
        its_range = f" ({growth_range(found)})" if with_range else ""
        if found.pct > assumptions.growth_pct:
            its_range = f" (the most that is budgeted; it grew {number(found.pct, 2)}%)"
        return f"{number(assumptions.growth_pct, 2)}% a month{its_range}"
    return f"{assumptions.growth_pct:g}% a month"


def growth_with_range(found: Growth) -> str:
    """Words an estimate of growth, as in "18% a month (15% to 21%)"."""
    return f"{number(found.pct, 2)}% a month ({growth_range(found)})"


def growth_range(found: Growth) -> str:
    return f"{number(found.low, 2)}% to {number(found.high, 2)}%".replace("-", "−")


def slower_or_faster(slowdown: float) -> str:
    """Words a factor on time, as in "1.5 times slower" or "1.2 times faster"."""
    return (
        f"{number(max(slowdown, 1 / slowdown), 2)} times {'slower' if slowdown > 1 else 'faster'}"
    )


def estimated_capacity(estimate: Capacity) -> str:
    """Words Sizeup's own estimate, to stand beside a claim."""
    return "no load within the SLA" if estimate.value == 0 else capacity_figure(estimate)


def capacity_range(capacity: Capacity) -> str:
    """Words a capacity's interval, or gives its note where it has none."""
    if capacity.low is None or not capacity.value or capacity.is_only_an_upper_bound:
        return capacity.note
    if capacity.kind == "predicted":
        high = "or more" if capacity.high is None else f"to {number(capacity.high, 2)}"
        return f"Likely range: {number(capacity.low, 2)} {high}."
    if not capacity.low:
        return "It passed by less than its uncertainty, so no budget rests on it. Measure longer."
    high = "or more" if capacity.high is None else f"to {number(capacity.high)}"
    return f"95% interval: {number(capacity.low)} {high}. {capacity.note}".strip()


def capacity_explained(capacity: Capacity) -> str:
    """Words a capacity's interval and, for a measured one, what bounds it."""
    bound = f" Bound by {capacity.binding}. {DAY_TO_DAY}" if capacity.kind == "estimate" else ""
    return capacity_range(capacity) + bound


def sla_in_words(sla: Sla) -> str:
    """Words an SLA for a reader who does not know its abbreviations, and gives those too."""
    verbs = {
        "ttft": "start answering within {} (TTFT)",
        "tpot": "take at most {} a token (TPOT)",
        "e2e": "finish within {} (end to end)",
    }
    by_percentile: dict[float, list[str]] = {}
    for limit in sla.limits:
        clause = verbs[limit.metric].format(f"{limit.ms:,g} ms")
        by_percentile.setdefault(limit.percentile, []).append(clause)
    parts = (f"{rank:g}% of requests {listed(each)}" for rank, each in by_percentile.items())
    return "; ".join(parts) or "no latency limit"


def glossary(sla: Sla) -> str:
    """Explains the SLA's terms to a reader who is new to them, and on a phone has no tooltips."""
    terms = {
        "ttft": "TTFT is the wait for an answer to start.",
        "tpot": "TPOT is the time for each further token.",
    }
    metrics = dict.fromkeys(limit.metric for limit in sla.limits)
    sentences = [terms[metric] for metric in metrics if metric in terms]
    if sla.limits:
        rank = sla.limits[0].percentile
        sentences.append(f"p{rank:g} is what {rank:g}% of requests stay within.")
    return " ".join(sentences)


def some_names(names: Sequence[str], most: int = 30) -> str:
    """Lists names of columns or fields, cut short: a user's file may hold any number and length."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(printable(name)[:80] for name in names[:most]) + more


_FIELD_NAMES: dict[Field, str] = {
    "workload": "workload",
    "as_written": "sent as written",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
    "length_spread": "length spread",
    "shared_prefix_tokens": "shared prefix",
    "turns": "turns",
    "keeps_history": "cached history",
    "think_time_s": "think time in seconds",
    "think_time_spread": "spread of think times",
    "task": "instruction",
    "extra_body": "extra body",
    "force_length": "forced output length",
    "arrival": "arrivals",
    "burstiness": "burstiness",
    "clients": "clients",
    "ramp_s": "ramp",
    "upload": "uploaded file",
    "endpoint": "endpoint",
    "checkpoint": "checkpoint",
    "revision": "revision",
    "gpu": "GPU",
    "driver": "driver",
    "engine_version": "engine version",
    "environment": "engine variables",
    "command": "engine command",
    "other_memory_gib": "GPU memory held by other programs",
    "memory_share": "GPU memory share",
    "source": "source",
    "load": "load",
    "not_measured": "source",
    "built_in": "machine",
    "stopped_early": "length",
    "single_step": "length",
}


def difference(diff: Difference) -> str:
    """Words a difference as a phrase, such as "GPU (RTX 3090 against L4)"."""
    return f"{_field_name(diff.field)} ({_values_of(diff)})"


def differences(diffs: Sequence[Difference]) -> list[str]:
    return [difference(diff) for diff in diffs]


def _field_name(field: Field | Setting) -> str:
    if not isinstance(field, Setting):
        return _FIELD_NAMES[field]
    starts_with_initials = field.label[1].isupper()
    return field.label if starts_with_initials else field.label.lower()


def _values_of(diff: Difference) -> str:
    both = (diff.first, diff.second)
    match diff.field:
        case "not_measured":
            return f"{diff.first}, not measured"
        case "built_in":
            return "a built-in example"
        case "stopped_early":
            return "it was stopped early"
        case "single_step":
            return "one step, not a capacity search"
        case "command":
            return " ".join(sorted(diff.first + diff.second))
        case "workload":
            first, second = (f"{workload.label}: {workload.lengths()}" for workload in both)
        case "load":
            first, second = (step.describe_load() for step in both)
        case "gpu":
            first, second = (name or "not stated" for name in both)
        case "other_memory_gib":
            first, second = (f"{gib:.1f} GiB" for gib in both)
        case _:
            first, second = map(_plain_value, both)
    return f"{first} against {second}"


def _plain_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is Unset.ENGINE_DEFAULT:
        return "vLLM's default"
    if value in (None, "", ()):
        return "none"
    if isinstance(value, tuple):
        return " ".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def setting_label(name: str) -> str:
    """Words an engine setting's name for the middle of a sentence."""
    label = next(setting.label for setting in SETTINGS if setting.name == name)
    is_acronym = label[1].isupper()
    return label if is_acronym else label.lower()


def setting_value(name: str, value: object, default: int | None = None) -> str:
    """Words an engine setting with its value. None means that it was left at its default."""
    if value is None:
        of_default = f" of {default:,}" if default else ""
        return f"{setting_label(name)} at its default{of_default}"
    shown_value = f"{value:,}" if isinstance(value, int) else value
    return f"{setting_label(name)} {shown_value}"


def tuning_gain(estimate: Gain) -> str:
    """Words a tuning's gain, as in "1.42 times the baseline's capacity (at least 1.31)"."""
    assert estimate.value is not None
    if estimate.low and estimate.high:
        bounds = f"95% interval: {estimate.low:.2f} to {estimate.high:.2f}"
    elif estimate.low:
        bounds = f"at least {estimate.low:.2f}"
    elif estimate.high:
        bounds = f"at most {estimate.high:.2f}"
    else:
        bounds = "with no bounds"
    return f"{estimate.value:.2f} times the baseline's capacity ({bounds})"
