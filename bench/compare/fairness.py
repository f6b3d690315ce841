"""Finds the differences between candidates' tests that make their comparison unfair."""

import itertools
import math
from collections.abc import Sequence

from bench.compare.assessment import Assessment, with_load_tests, with_servers
from bench.core import hardware
from bench.core.evidence import is_bare_claim
from bench.core.matching import Difference, Field, not_like_for_like, similar_lengths
from bench.core.run import Run
from bench.core.setups import PRECISION, Setting

LEAST_SHARE_READ = 0.75
"""A server that counted less than this share of a file's rough length may have cut it short."""
UNLIKE_OWN_PROMPTS, UNLIKE_FORCED_ANSWERS, UNLIKE_OWN_ANSWERS = 2.0, 1.5, 3.0
"""The ratios of mean lengths beyond which two servers did not handle one file alike."""


def different_work(first: Assessment, second: Assessment) -> list[Difference]:
    """Lists the differences between two candidates' tests that rule out a winner on speed."""
    own, other = first.run, second.run
    if not (own and other and own.steps and other.steps):
        return []
    if is_bare_claim(own) != is_bare_claim(other):
        return [Difference("source", own.source, other.source)]
    differences = list(filter(_is_of_the_work, not_like_for_like(own, other)))
    if own.is_simulated or other.is_simulated:  # an estimate knows only the mean lengths
        one, two = own.workload.with_thinking(0), other.workload.with_thinking(0)
        is_alike = similar_lengths(one.input_tokens, two.input_tokens) and similar_lengths(
            one.output_tokens, two.output_tokens
        )
        return _unknown_against_quantised(own, other) if is_alike else differences
    return differences or _unlike_lengths_on_one_file(first, second)


def _unknown_against_quantised(first: Run, second: Run) -> list[Difference]:
    """An import of no stated precision may have had 16-bit weights, which are much slower."""
    for imported, estimate in ((first, second), (second, first)):
        is_unknown = imported.source == "imported" and not imported.setup.settings.precision
        if is_unknown and estimate.setup.settings.precision not in (None, "16-bit"):
            return [Difference(PRECISION, *(x.setup.settings.precision for x in (first, second)))]
    return []


def _is_of_the_work(difference: Difference) -> bool:
    """An extra body is left out, as it is how a user sets a candidate's reasoning effort."""
    is_of_requests = difference.is_of_workload and difference.field != "extra_body"
    return is_of_requests or difference.field == "load"


def _unlike_lengths_on_one_file(first: Assessment, second: Assessment) -> list[Difference]:
    """A file's lengths are only rough, so each server's counts are held against the other's."""
    workload = first.evidence.workload
    if not workload.upload:
        return []
    checks: list[tuple[Field, float | None, float | None, float]] = []
    # A long chat template also makes the counts differ, but it never makes a prompt shorter.
    fewest_read = min(first.input_tokens or math.inf, second.input_tokens or math.inf)
    if fewest_read < LEAST_SHARE_READ * (workload.input_tokens or 0):
        checks.append(("input_tokens", first.input_tokens, second.input_tokens, UNLIKE_OWN_PROMPTS))
    is_scored = first.score and second.score  # a score shows whether a short answer will do
    if not (first.thinks or second.thinks) and (workload.force_length or not is_scored):
        ratio = UNLIKE_FORCED_ANSWERS if workload.force_length else UNLIKE_OWN_ANSWERS
        checks.append(("output_tokens", first.output_tokens, second.output_tokens, ratio))
    return [
        Difference(field, round(own), round(other))
        for field, own, other, ratio in checks
        if own and other and max(own, other) > ratio * min(own, other)
    ]


def set_up_differences(assessments: Sequence[Assessment]) -> list[Difference]:
    """Lists the differences between the servers that could explain a gap between the models.

    A difference that is the question itself is left out: the card, where one model is compared
    across cards, and how many of the user's own cards a server takes.
    """
    servers = with_servers(assessments)
    by_field: dict[Field | Setting, Difference] = {}
    for (_, first), (_, second) in itertools.combinations(with_load_tests(servers), 2):
        for difference in not_like_for_like(first, second):
            if not _is_of_the_work(difference) and difference.field != "source":
                by_field.setdefault(difference.field, difference)
    differences = list(by_field.values())
    with_gpu = [each for each in servers if each.evidence.setup.gpu]
    is_one_model = len({each.evidence.model for each in servers}) == 1
    if is_one_model and len(with_gpu) == len(servers):
        return [d for d in differences if d.field != "gpu"]
    if all(each.replicas for each in with_gpu):
        return [d for d in differences if not _involves_several_cards(d)]
    return differences


def _involves_several_cards(difference: Difference) -> bool:
    names = (difference.first, difference.second)
    return difference.field == "gpu" and any(hardware.read(name or "").count > 1 for name in names)
