"""Finds how a stored run differs from what was asked for, or from another run.

Each finding is a `Difference`. `wording.difference` puts one into words.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple, get_args

from msgspec.structs import replace

from bench.core import catalogue, hardware, request_body, thinking
from bench.core.run import Run
from bench.core.setups import PRECISION, RECORDED_SETTINGS, Setting, Setup
from bench.core.step import Step
from bench.core.workload import Workload

SIMILAR_LENGTHS = 1.15
SIMILAR_MEMORY_GIB = 1.0
_SET_LENGTHS = 64
"""An answer length that is a multiple of this was asked for, and is not the model's own."""
_REVISION_DIGITS = 12

WorkloadAttribute = Literal[
    "input_tokens",
    "output_tokens",
    "length_spread",
    "shared_prefix_tokens",
    "turns",
    "keeps_history",
    "think_time_s",
    "think_time_spread",
    "task",
    "extra_body",
    "force_length",
    "arrival",
    "burstiness",
    "clients",
    "ramp_s",
    "upload",
]
"""The attributes of a `Workload` that are compared one by one."""
WorkloadField = Literal["workload", "as_written", WorkloadAttribute]
SetupField = Literal[
    "endpoint",
    "checkpoint",
    "revision",
    "gpu",
    "driver",
    "engine_version",
    "environment",
    "command",
    "other_memory_gib",
    "memory_share",
]
RunField = Literal["source", "load", "not_measured", "built_in", "stopped_early", "single_step"]
Field = Literal[WorkloadField, SetupField, RunField]


class Difference(NamedTuple):
    """One thing that two runs, set-ups or workloads do not share, with the value of each.

    For "workload" the values are the two `Workload`s, for "load" the two `Step`s, and for "command"
    the words that only that command has. "built_in", "stopped_early" and "single_step" have none.
    """

    field: Field | Setting
    first: Any = None
    second: Any = None

    @property
    def is_of_workload(self) -> bool:
        """Whether it is about the requests that were sent, and not about the server."""
        return self.field in get_args(WorkloadField)


class Unset(Enum):
    """A value of a `Difference` that was left unset on purpose, and so is not unknown."""

    ENGINE_DEFAULT = "engine_default"


@dataclass(frozen=True)
class Match:
    """A stored run, and how it differs from what was asked for. An exact match has none."""

    run: Run
    differences: list[Difference]


def _compare(field: Field | Setting, first: object, second: object) -> list[Difference]:
    return [] if first == second else [Difference(field, first, second)]


def _compare_if_known(field: Field | Setting, first: object, second: object) -> list[Difference]:
    """Compares two values, unless one is unknown: that one may be the same as the other."""
    return [] if first is None or second is None else _compare(field, first, second)


def similar_lengths(first: float | None, second: float | None) -> bool:
    """Tells whether two mean lengths are close enough to count as the same, or either is unknown.

    Sampled prompts and different tokenisers never give quite the same means.
    """
    return not first or not second or max(first, second) <= SIMILAR_LENGTHS * min(first, second)


def same_prompts(first: Workload, second: Workload) -> bool:
    """Tells whether two runs from other tools sent the same real prompts.

    Their answers may then differ in length only because the models do.
    """
    if not (first.second_hand and second.second_hand and first.name == second.name):
        return False
    if not (first.input_tokens and second.input_tokens) or first.has_generated_words:
        return False
    lengths = (first.output_tokens, second.output_tokens)
    were_set = all(tokens and tokens % _SET_LENGTHS == 0 for tokens in lengths)
    return similar_lengths(first.input_tokens, second.input_tokens) and not were_set


def _is_as_named(workload: Workload) -> bool:
    """Tells whether a workload has the lengths and arrivals of the built-in one of its name.

    A source that gives only a workload's name says nothing of other lengths or arrivals.
    """
    built_in = catalogue.workloads().get(workload.name)
    if built_in is None or workload.second_hand:
        return True
    return (
        similar_lengths(workload.input_tokens, built_in.input_tokens)
        and similar_lengths(workload.output_tokens, built_in.output_tokens)
        and workload.arrival == built_in.arrival
    )


def _same_extra_body(first: Workload, second: Workload) -> bool:
    """Compares the extra bodies. A run from a bundle may have only a digest of the text."""
    if first.extra_body == second.extra_body:
        return True
    return request_body.without_text(first.extra_body) == request_body.without_text(
        second.extra_body
    )


def _lengths(workload: Workload) -> tuple[int | None, int | None]:
    return workload.input_tokens, workload.output_tokens


def _compare_as_wholes(first: Workload, second: Workload) -> list[Difference]:
    """Compares two workloads by their label and lengths alone."""
    if first.label == second.label and _lengths(first) == _lengths(second):
        return []
    return [Difference("workload", first, second)]


def workload_differences(first: Workload, second: Workload) -> list[Difference]:
    """Lists how two workloads differ. Thinking tokens are a candidate's own, and are left out."""
    first, second = first.with_thinking(0), second.with_thinking(0)
    if first.second_hand or second.second_hand:
        if first.has_sessions or second.has_sessions:  # no other tool's result states its pauses
            return [Difference("workload", first, second)]
        all_known = None not in (*_lengths(first), *_lengths(second))
        named_alike = first.name == second.name and _is_as_named(first) and _is_as_named(second)
        lengths_alike = all(map(similar_lengths, _lengths(first), _lengths(second)))
        if (named_alike or all_known) and lengths_alike:
            return []
        return _compare_as_wholes(first, second)
    if first.name != second.name and (first.is_observed or second.is_observed):
        return [Difference("workload", first, second)]
    if first.name != second.name and _lengths(first) != _lengths(second):
        return _compare_as_wholes(first, second)
    if first.as_written != second.as_written:  # from which other lengths and digests follow
        return _compare("as_written", first.as_written, second.as_written)
    if _same_extra_body(first, second):
        second = replace(second, extra_body=first.extra_body)
    return [
        difference
        for field in get_args(WorkloadAttribute)
        for difference in _compare(field, getattr(first, field), getattr(second, field))
    ]


def _short_revision(setup: Setup) -> str | None:
    return setup.revision[:_REVISION_DIGITS] if setup.revision else None


def _command(setup: Setup) -> list[str]:
    """Returns the engine's command with one spelling of FP8, as vLLM takes two for the same."""
    return ["fp8" if word == "fp8_per_tensor" else word for word in setup.command]


def _command_differences(first: Setup, second: Setup) -> list[Difference]:
    if not (first.command and second.command) or _command(first) == _command(second):
        return []
    first_words, second_words = set(_command(first)), set(_command(second))
    only_first, only_second = sorted(first_words - second_words), sorted(second_words - first_words)
    return [Difference("command", tuple(only_first), tuple(only_second))]


def _memory_share(setup: Setup) -> float | Unset | None:
    """Returns the share of GPU memory that the engine was given, or None if that is unknown.

    Where Sizeup started vLLM on a card, setting no share was a choice.
    """
    if setup.settings.gpu_memory_utilization:
        return setup.settings.gpu_memory_utilization
    return Unset.ENGINE_DEFAULT if setup.command and setup.driver else None


def _other_memory_differences(first: Setup, second: Setup) -> list[Difference]:
    first_gib, second_gib = first.other_memory_gib, second.other_memory_gib
    if first_gib is None or second_gib is None or abs(first_gib - second_gib) < SIMILAR_MEMORY_GIB:
        return []
    return [Difference("other_memory_gib", first_gib, second_gib)]


def _setting_differences(run: Run, wanted: Setup, workload: Workload) -> list[Difference]:
    run_settings = thinking.settings_of(run)
    wanted_settings = thinking.with_default_mode(run.model, wanted, workload)
    context = run.setup.workload_context
    if context and context == wanted.settings.max_model_len:
        run_settings = replace(run_settings, max_model_len=context)
    diffs = []
    for setting in RECORDED_SETTINGS:
        compare = _compare if setting.unset else _compare_if_known
        diffs += compare(setting, setting.value(run_settings), setting.value(wanted_settings))
    return diffs


def differences(wanted: Setup, workload: Workload, run: Run) -> list[Difference]:
    """Lists all that sets a run apart from the wanted set-up and workload, except its seed.

    In each difference the run's value comes first.
    """
    setup = run.setup
    diffs = _compare("endpoint", setup.endpoint, wanted.endpoint)
    diffs += _compare_if_known("checkpoint", setup.checkpoint, wanted.checkpoint)
    if setup.checkpoint == wanted.checkpoint:
        diffs += _compare_if_known("revision", _short_revision(setup), _short_revision(wanted))
    diffs += _compare_if_known("gpu", hardware.gpu_name(setup.gpu), hardware.gpu_name(wanted.gpu))
    diffs += _compare_if_known("driver", setup.driver, wanted.driver)
    diffs += _compare_if_known("engine_version", setup.engine_version, wanted.engine_version)
    diffs += _setting_differences(run, wanted, workload)
    diffs += _compare_if_known("environment", setup.environment, wanted.environment)
    diffs += workload_differences(run.workload, workload)
    # The command repeats most of the above, so it is compared only when nothing else differs.
    return diffs or _command_differences(setup, wanted)


def _short_of_a_benchmark(run: Run) -> list[Difference]:
    """Finds the first way in which a run is not a finished capacity search of the user's own."""
    if run.source != "measured":
        return [Difference("not_measured", run.source, "measured")]
    if run.built_in:
        return [Difference("built_in")]
    if run.state == "incomplete":
        return [Difference("stopped_early")]
    if run.searched_sla is None:
        return [Difference("single_step")]
    return []


def find_matches(runs: Iterable[Run], model: str, wanted: Setup, workload: Workload) -> list[Match]:
    """Returns this model's runs, closest first.

    Only a finished measurement of the user's own can be an exact match.
    """
    matches = []
    for run in runs:
        same_model = run.model == catalogue.display_name(model) or (
            wanted.checkpoint is not None and run.setup.checkpoint == wanted.checkpoint
        )
        if same_model and run.state != "running":
            diffs = _short_of_a_benchmark(run) + differences(wanted, workload, run)
            matches.append(Match(run, diffs))
    return sorted(
        matches, key=lambda match: (match.run.source != "measured", len(match.differences))
    )


def _alike_predictions(first: Run, second: Run) -> bool:
    """Tells whether two runs are predictions for the same workload.

    Each takes its lengths from its own model's run, so those are never quite the same.
    """
    own, other = first.workload.with_thinking(0), second.workload.with_thinking(0)
    return (
        first.is_simulated
        and second.is_simulated
        and all(map(similar_lengths, _lengths(own), _lengths(other)))
        and (own.name, own.arrival, own.upload) == (other.name, other.arrival, other.upload)
        and own.think_time_s == other.think_time_s
        and _same_extra_body(own, other)
    )


def _load(step: Step) -> tuple[float | None, int | None]:
    """Returns a step's rate, rounded to ignore tiny differences, and its clients or users."""
    if step.rate is None:
        return None, step.concurrency or step.users
    rate = float(f"{step.rate:.3g}") if step.rate < 1000 else round(step.rate)
    return rate, step.concurrency or None


def _load_differences(first: Run, second: Run) -> list[Difference]:
    """Compares the loads of two runs that have one step each and both state its load."""
    if len(first.steps) != 1 or len(second.steps) != 1:
        return []
    first_load, second_load = _load(first.steps[0]), _load(second.steps[0])
    if first_load == second_load or (None, None) in (first_load, second_load):
        return []
    return [Difference("load", first.steps[0], second.steps[0])]


def not_like_for_like(first: Run, second: Run) -> list[Difference]:
    """Lists what, beyond the models and their settings, could explain a gap between two runs."""
    own, other = first.setup, second.setup
    same_model = first.model == second.model
    diffs = _compare("gpu", hardware.name_of(own), hardware.name_of(other))
    answers_may_differ = not same_model and same_prompts(first.workload, second.workload)
    if not (answers_may_differ or _alike_predictions(first, second)):
        diffs += workload_differences(first.workload, second.workload)
    diffs += _load_differences(first, second)
    diffs += _compare_if_known("engine_version", own.engine_version, other.engine_version)
    diffs += _other_memory_differences(own, other)
    if not same_model:
        diffs += _compare_if_known(PRECISION, own.settings.precision, other.settings.precision)
        diffs += _compare_if_known("memory_share", _memory_share(own), _memory_share(other))
        diffs += _compare_if_known("environment", own.environment, other.environment)
    return diffs + _compare("source", first.source, second.source)
