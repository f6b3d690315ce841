"""How a stored run differs from what was asked for, or from another run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from bench import body, catalogue, hardware, thinking
from bench.run import Run
from bench.setups import RECORDED_SETTINGS, Setup
from bench.workload import Workload

SIMILAR_LENGTHS = 1.15
SIMILAR_MEMORY_GIB = 1.0
_WORKLOAD_FIELDS = {
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
    "length_spread": "length spread",
    "shared_prefix_tokens": "shared prefix",
    "turns": "turns",
    "keeps_history": "cached history",
    "task": "instruction",
    "extra_body": "extra body",
    "force_length": "forced output length",
    "arrival": "arrivals",
    "burstiness": "burstiness",
    "clients": "clients",
    "ramp_s": "ramp",
    "upload": "uploaded file",
}
_SET_LENGTHS = 64
"""An answer length that is a multiple of this was asked for, and is not the model's own."""


@dataclass(frozen=True)
class Match:
    run: Run
    differences: list[str]


def _show(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, "", ()):
        return "none"
    if isinstance(value, tuple):
        return " ".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _named(what: str, first: Any, second: Any) -> list[str]:
    return [] if first == second else [f"{what} ({_show(first)} against {_show(second)})"]


def _named_if_known(what: str, first: Any, second: Any) -> list[str]:
    """A setting that is not given may be the same as the other's."""
    return [] if first is None or second is None else _named(what, first, second)


def similar_lengths(first: float | None, second: float | None) -> bool:
    """Sampled prompts and different tokenisers never give quite the same means."""
    return not first or not second or max(first, second) <= SIMILAR_LENGTHS * min(first, second)


def same_prompts(first: Workload, second: Workload) -> bool:
    """Other tools' runs whose answers may differ in length only because the models do."""
    if not (first.second_hand and second.second_hand and first.name == second.name):
        return False
    if not (first.input_tokens and second.input_tokens) or first.name in ("random", "synthetic"):
        return False
    lengths = (first.output_tokens, second.output_tokens)
    were_set = all(tokens and tokens % _SET_LENGTHS == 0 for tokens in lengths)
    return similar_lengths(first.input_tokens, second.input_tokens) and not were_set


def _is_as_named(workload: Workload) -> bool:
    """A source that gives only a workload's name says nothing of other lengths or arrivals."""
    usual = catalogue.workloads().get(workload.name)
    return (
        usual is None
        or workload.second_hand
        or (
            similar_lengths(workload.input_tokens, usual.input_tokens)
            and similar_lengths(workload.output_tokens, usual.output_tokens)
            and workload.arrival == usual.arrival
        )
    )


def _same_extra_body(first: Workload, second: Workload) -> bool:
    """A run from a bundle may have only a digest of the text."""
    one, two = first.extra_body, second.extra_body
    return one == two or body.without_text(one) == body.without_text(two)


def workload_differences(first: Workload, second: Workload) -> list[str]:
    """Thinking tokens are a candidate's own, so they are left out."""
    first, second = first.with_thinking(0), second.with_thinking(0)
    pairs = ((first.input_tokens, second.input_tokens), (first.output_tokens, second.output_tokens))
    all_known = all(None not in pair for pair in pairs)
    described = [f"{workload.label}: {workload.lengths()}" for workload in (first, second)]
    if first.second_hand or second.second_hand:
        named_alike = first.name == second.name and all(map(_is_as_named, (first, second)))
        alike = (named_alike or all_known) and all(similar_lengths(*p) for p in pairs)
        return [] if alike else _named("workload", *described)
    if first.name != second.name and any(one != two for one, two in pairs):
        return _named("workload", *described)
    if first.as_written != second.as_written:  # from which other lengths and digests follow
        return _named("sent as written", first.as_written, second.as_written)
    if _same_extra_body(first, second):
        second = replace(second, extra_body=first.extra_body)
    return [
        difference
        for field, what in _WORKLOAD_FIELDS.items()
        for difference in _named(what, getattr(first, field), getattr(second, field))
    ]


def is_of_workload(difference: str) -> bool:
    kind = difference.partition(" (")[0]
    return kind in ("workload", "sent as written", *_WORKLOAD_FIELDS.values())


def _short(revision: str | None) -> str | None:
    return revision[:12] if revision else None


def _variables(setup: Setup) -> str | None:
    return None if setup.environment is None else " ".join(setup.environment)


def _command(setup: Setup) -> list[str]:
    """Where vLLM takes both names for FP8 on loading, they mean the same."""
    return ["fp8" if word == "fp8_per_tensor" else word for word in setup.command]


def _share(setup: Setup) -> float | str | None:
    """Where Sizeup started vLLM on a card, no share is a choice, and not an unknown."""
    left_to_vllm = "vLLM's default" if setup.command and setup.driver else None
    return setup.settings.gpu_memory_utilization or left_to_vllm


def _other_memory_differences(first: Setup, second: Setup) -> list[str]:
    one, two = first.other_memory_gib, second.other_memory_gib
    if one is None or two is None or abs(one - two) < SIMILAR_MEMORY_GIB:
        return []
    return _named("GPU memory held by other programs", f"{one:.1f} GiB", f"{two:.1f} GiB")


def differences(wanted: Setup, workload: Workload, run: Run) -> list[str]:
    """Everything but the seed that sets the run apart. The run's value comes first."""
    had = run.setup
    found = _named("endpoint", had.endpoint, wanted.endpoint)
    found += _named_if_known("checkpoint", had.checkpoint, wanted.checkpoint)
    if had.checkpoint == wanted.checkpoint:
        found += _named_if_known("revision", _short(had.revision), _short(wanted.revision))
    found += _named_if_known("GPU", hardware.gpu_name(had.gpu), hardware.gpu_name(wanted.gpu))
    found += _named_if_known("driver", had.driver, wanted.driver)
    found += _named_if_known("engine version", had.engine_version, wanted.engine_version)
    settings = [thinking.spelt_out(run.model, setup) for setup in (had, wanted)]
    if had.workload_context and had.workload_context == wanted.settings.max_model_len:
        settings[0] = replace(settings[0], max_model_len=had.workload_context)
    for setting in RECORDED_SETTINGS:
        name = _named if setting.unset else _named_if_known
        what = setting.label if setting.label[1].isupper() else setting.label.lower()
        found += name(what, *map(setting.value, settings))
    found += _named_if_known("engine variables", _variables(had), _variables(wanted))
    found += workload_differences(run.workload, workload)
    if not found and had.command and wanted.command and _command(had) != _command(wanted):
        flags = sorted(set(_command(had)) ^ set(_command(wanted)))
        found.append(f"engine command ({' '.join(flags)})")
    return found


def find_matches(runs: Iterable[Run], model: str, wanted: Setup, workload: Workload) -> list[Match]:
    """This model's runs, closest first. Only a finished measurement of the user's can be exact."""
    matches = []
    for run in runs:
        same_model = run.model == catalogue.display_name(model) or (
            wanted.checkpoint is not None and run.setup.checkpoint == wanted.checkpoint
        )
        if not same_model or run.state == "running":
            continue
        found = differences(wanted, workload, run)
        if run.source != "measured":
            found.insert(0, f"source ({run.source}, not measured)")
        elif run.built_in:
            found.insert(0, "machine (a built-in example)")
        elif run.state == "incomplete":
            found.insert(0, "length (it was stopped early)")
        elif run.searched_sla is None:
            found.insert(0, "length (one step, not a capacity search)")
        matches.append(Match(run, found))
    return sorted(matches, key=lambda m: (m.run.source != "measured", len(m.differences)))


def _alike_predictions(a: Run, b: Run) -> bool:
    """Each takes its lengths from its own model's run, so they are never quite the same."""
    one, two = a.workload.with_thinking(0), b.workload.with_thinking(0)
    return (
        a.source == b.source == "predicted"
        and similar_lengths(one.input_tokens, two.input_tokens)
        and similar_lengths(one.output_tokens, two.output_tokens)
        and (one.name, one.arrival, one.upload) == (two.name, two.arrival, two.upload)
        and _same_extra_body(one, two)
    )


def not_like_for_like(a: Run, b: Run) -> list[str]:
    """What, beyond the models and their settings, could explain a gap between two runs."""
    gpus = [hardware.name_of(run.setup) for run in (a, b)]
    found = _named_if_known("GPU", *gpus)
    if gpus.count(None) == 1:
        found += _named("GPU", *(gpu or "not stated" for gpu in gpus))
    if not _alike_predictions(a, b) and (
        a.model == b.model or not same_prompts(a.workload, b.workload)
    ):
        found += workload_differences(a.workload, b.workload)
    if all(len(run.steps) == 1 for run in (a, b)):
        loads = [run.steps[0].describe_load() for run in (a, b)]
        found += _named("load", *loads) if "reported load" not in loads else []
    found += _named_if_known("engine version", a.setup.engine_version, b.setup.engine_version)
    found += _other_memory_differences(a.setup, b.setup)
    if a.model != b.model:
        settings = (a.setup.settings, b.setup.settings)
        found += _named_if_known("precision", *(s.precision for s in settings))
        found += _named_if_known("GPU memory share", _share(a.setup), _share(b.setup))
        found += _named_if_known("engine variables", _variables(a.setup), _variables(b.setup))
    return found + _named("source", a.source, b.source)
