"""Handles models that think (reason) before they answer.

It works out whether a candidate thinks, builds the request fields that switch thinking on or off,
and accounts for the output tokens that thinking adds.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.request_body import TEMPLATE_FIELDS
from bench.core.run import Run
from bench.core.setups import THINKING, EngineSettings, Setup
from bench.core.workload import Workload

SWITCH = "enable_thinking"
NOT_COUNTED = (
    "This model thinks before answering, and no tokens are added for that, so real answers may be "
    "slower and cost more. Give thinking tokens, or turn thinking off."
)
"""Measured runs store this sentence, so rewording it would show old runs' warning twice."""


def _catalogue_mode(model: str) -> catalogue.ThinkingMode | None:
    """Returns what the catalogue says of the model's thinking, or None if it is not listed."""
    entry = catalogue.find_model(model)
    return entry.thinking if entry else None


def switch(on: bool) -> dict[str, Any]:
    """Returns the request fields that turn thinking on or off."""
    return {TEMPLATE_FIELDS: {SWITCH: on}}


def request_fields(model: str, settings: EngineSettings) -> dict[str, Any]:
    """Returns the fields that make the model think as asked. Add them with `request_body.merged`.

    Raises InputError where the catalogue says that the model cannot do as asked.
    """
    check(model, settings)
    if settings.thinking is None or _catalogue_mode(model) in ("never", "always"):
        return {}
    return switch(settings.thinking == "on")


def fields_to_keep_tags(model: str, setup: Setup) -> dict[str, Any]:
    """Returns the request fields that keep Gemma 4's thinking apart from its answer.

    Its thinking tags are special tokens, which vLLM strips unless it has a reasoning parser.
    """
    is_gemma4 = re.search(r"gemma[ _-]?4\b", f"{model} {setup.checkpoint}", re.I)
    return {"skip_special_tokens": False} if is_gemma4 and setup.engine == "vllm" else {}


def with_thinking(workload: Workload, settings: EngineSettings) -> Workload:
    """Returns the workload with each answer lengthened by the candidate's thinking tokens."""
    if settings.thinking_tokens and workload.as_written:
        raise InputError(
            "Requests that are sent as written keep their own limits, and the model's real "
            "thinking is measured. Leave out the thinking tokens."
        )
    return workload.with_thinking(settings.thinking_tokens or 0)


def is_switchable(model: str) -> bool:
    """Tells whether the model's thinking may be turned on and off.

    A model that is not in the catalogue counts as switchable, and is tested when it is measured.
    """
    return _catalogue_mode(model) not in ("never", "always")


def thinks(model: str, settings: EngineSettings) -> bool | None:
    """Tells whether the model thinks with these settings. Returns None if that is unknown."""
    if settings.thinking:
        return settings.thinking == "on"
    kind = _catalogue_mode(model)
    return None if kind is None else kind in ("always", "on by default")


def check(model: str, settings: EngineSettings, workload: Workload | None = None) -> None:
    """Raises `InputError` if the thinking settings contradict the model or the workload."""
    name, kind = catalogue.display_name(model), _catalogue_mode(model)
    if kind == "never" and (settings.thinking == "on" or settings.thinking_tokens):
        raise InputError(f"{name} cannot think. Leave its thinking and thinking tokens unset.")
    if kind == "always" and settings.thinking == "off":
        raise InputError(
            f"{name} always thinks, so thinking cannot be off. It may think less with the extra "
            'body {"reasoning_effort": "low"}.'
        )
    if settings.thinking_tokens and thinks(model, settings) is False:
        raise InputError(
            f"{name} has thinking off, so it takes no thinking tokens. Turn thinking on, or leave "
            "them out."
        )
    if workload is None:
        return
    with_thinking(workload, settings)  # raises if this workload cannot take thinking tokens
    asked = _mode_in_extra_body(workload.extra_body)
    if asked is not None and settings.thinking and asked != thinks(model, settings):
        raise InputError(
            f"Thinking is {settings.thinking} for {name}, and the extra body says the opposite. "
            "Set it in one place."
        )


def settings_for_each_model(
    models: Sequence[str], settings: Sequence[EngineSettings], tokens_for_all: bool
) -> list[EngineSettings]:
    """Returns each model's settings, checked.

    Thinking tokens that were given once for all models are dropped for those that do not think. If
    none thinks they stay, so that the check refuses them.
    """
    cannot_use_tokens = [thinks(*pair) is False for pair in zip(models, settings, strict=True)]
    drops_tokens = tokens_for_all and not all(cannot_use_tokens)
    checked = []
    for model, model_settings, cannot_use in zip(models, settings, cannot_use_tokens, strict=True):
        if (drops_tokens and cannot_use) or not model_settings.thinking_tokens:
            model_settings = replace(model_settings, thinking_tokens=None)
        check(model, model_settings)
        checked.append(model_settings)
    return checked


def _mode_in_extra_body(extra_body: str) -> bool | None:
    """Tells whether an extra body turns thinking on or off. Returns None if it does neither.

    vLLM takes any reasoning effort but "none" as thinking being on.
    """
    with suppress(ValueError, AttributeError):  # there is none, or a link hides it
        fields = json.loads(extra_body)
        switched = fields.get(TEMPLATE_FIELDS, {}).get(SWITCH)
        effort = fields.get("reasoning_effort")
        if switched is not None:
            return bool(switched)
        return None if effort is None else effort != "none"
    return None


def run_thinks(run: Run) -> bool:
    """Tells whether a run's model thought.

    It goes by what was observed, and otherwise by the settings, the extra body or the catalogue.
    """
    settings = run.setup.settings
    if settings.thinking_tokens or any(step.thinking for step in run.steps):
        return True
    asked = chosen_mode(settings, run.workload.extra_body) if is_switchable(run.model) else None
    return bool(thinks(run.model, settings) if asked is None else asked)


def is_uncounted(run: Run) -> bool:
    """Tells whether the model thinks, but the run's answers include no tokens for that."""
    return run_thinks(run) and share_of(run) is None and not run.workload.as_written


def default_for_deployment(run: Run) -> bool | None:
    """Tells whether a deployed server should think by default, to match the run's cost.

    A model that thinks by default, but whose thinking the run did not count, is served without.
    Returns None if there is no switch to set.
    """
    settings = run.setup.settings
    if not is_switchable(run.model):
        return None
    if (chosen := chosen_mode(settings, run.workload.extra_body)) is not None:
        return chosen
    return None if _catalogue_mode(run.model) is None else run_thinks(run) and not is_uncounted(run)


def chosen_mode(settings: EngineSettings, extra_body: str) -> bool | None:
    """Whether the user turned thinking on or off, by the setting or the extra body."""
    return settings.thinking == "on" if settings.thinking else _mode_in_extra_body(extra_body)


def with_warning(run: Run) -> Run:
    """Adds a warning if the run's forced answer lengths leave out the model's thinking.

    This is for a run that is shown by itself. A comparison has its own caveat.
    """
    if not (is_uncounted(run) and run.workload.force_length) or NOT_COUNTED in run.warnings:
        return run
    return replace(run, warnings=(*run.warnings, NOT_COUNTED))


def with_default_mode(model: str, setup: Setup) -> EngineSettings:
    """Returns the settings with the model's default in place of unset thinking.

    An endpoint's are left as they are, since the server may have a default of its own.
    """
    usual = None if setup.endpoint else thinks(model, setup.settings)
    if usual is None:
        return setup.settings
    return replace(setup.settings, thinking="on" if usual else "off")


def share_of(run: Run) -> float | None:
    """Returns the share of a run's output tokens that were thinking, or None if that is unknown.

    It uses the observed share, and otherwise the thinking tokens that were asked for.
    """
    observed = [
        (step.thinking.share if step.thinking else 0.0, step.requests * step.output_tokens)
        for step in run.steps
        if step.valid and step.requests and step.output_tokens
    ]
    if any(share for share, _ in observed):
        return sum(share * tokens for share, tokens in observed) / sum(
            tokens for _, tokens in observed
        )
    workload = run.workload
    if workload.thinking_tokens and workload.output_tokens:
        return workload.thinking_tokens / workload.output_tokens
    return None


def trait(run: Run) -> str | None:
    """Words a run's thinking setting, such as "500 thinking tokens". None if none was chosen."""
    settings = run.setup.settings
    if settings.thinking_tokens:
        return f"{settings.thinking_tokens:,} thinking tokens"
    return THINKING.trait(settings) if settings.thinking else None
