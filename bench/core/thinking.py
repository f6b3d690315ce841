"""Whether a candidate thinks, how its requests say so, and what that adds to a workload."""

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


def _kind(model: str) -> catalogue.Thinking | None:
    """None for a model that the catalogue lacks."""
    found = catalogue.find_model(model)
    return found.thinking if found else None


def switch(on: bool) -> dict[str, Any]:
    return {TEMPLATE_FIELDS: {SWITCH: on}}


def request_fields(model: str, settings: EngineSettings) -> dict[str, Any]:
    """What a chat request needs for the model to think as asked. Add it with `body.merged`.

    Raises InputError where the catalogue says that the model cannot do as asked.
    """
    check(model, settings)
    if settings.thinking is None or _kind(model) in ("never", "always"):
        return {}
    return switch(settings.thinking == "on")


def fields_to_keep_tags(model: str, setup: Setup) -> dict[str, Any]:
    """Returns the request fields that keep Gemma 4's thinking apart from its answer.

    Its thinking tags are special tokens, which vLLM strips unless it has a reasoning parser.
    """
    is_gemma4 = re.search(r"gemma[ _-]?4\b", f"{model} {setup.checkpoint}", re.I)
    return {"skip_special_tokens": False} if is_gemma4 and setup.engine == "vllm" else {}


def with_thinking(workload: Workload, settings: EngineSettings) -> Workload:
    """The workload as this candidate is sent it: each answer longer by its thinking tokens."""
    if settings.thinking_tokens and workload.as_written:
        raise InputError(
            "Requests that are sent as written keep their own limits, and the model's real "
            "thinking is measured. Leave out the thinking tokens."
        )
    return workload.with_thinking(settings.thinking_tokens or 0)


def is_switchable(model: str) -> bool:
    """As far as the catalogue knows. Any other model is put to the test when it is measured."""
    return _kind(model) not in ("never", "always")


def thinks(model: str, settings: EngineSettings) -> bool | None:
    """None is unknown."""
    if settings.thinking:
        return settings.thinking == "on"
    kind = _kind(model)
    return None if kind is None else kind in ("always", "on by default")


def check(model: str, settings: EngineSettings, workload: Workload | None = None) -> None:
    """Refuses what cannot be done as asked."""
    name, kind = catalogue.display_name(model), _kind(model)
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
    with_thinking(workload, settings)
    asked = _asked_by(workload.extra_body)
    if asked is not None and settings.thinking and asked != thinks(model, settings):
        raise InputError(
            f"Thinking is {settings.thinking} for {name}, and the extra body says the opposite. "
            "Set it in one place."
        )


def for_each(
    models: Sequence[str], settings: Sequence[EngineSettings], tokens_for_all: bool
) -> list[EngineSettings]:
    """Checked. Thinking tokens that were given once for all go only to the models that think."""
    idle = [thinks(*pair) is False for pair in zip(models, settings, strict=True)]
    spare = idle if tokens_for_all and not all(idle) else [False] * len(idle)
    own = [
        replace(one, thinking_tokens=None) if spared or not one.thinking_tokens else one
        for one, spared in zip(settings, spare, strict=True)
    ]
    for model, one in zip(models, own, strict=True):
        check(model, one)
    return own


def _asked_by(extra_body: str) -> bool | None:
    """vLLM takes any reasoning effort but "none" as the switch being on."""
    with suppress(ValueError, AttributeError):  # there is none, or a link hides it
        fields = json.loads(extra_body)
        switched, effort = (
            fields.get(TEMPLATE_FIELDS, {}).get(SWITCH),
            fields.get("reasoning_effort"),
        )
        if switched is not None:
            return bool(switched)
        return None if effort is None else effort != "none"
    return None


def run_thinks(run: Run) -> bool:
    """As was seen, or else as its settings, its extra body or the catalogue say."""
    settings = run.setup.settings
    if settings.thinking_tokens or any(step.thinking for step in run.steps):
        return True
    asked = chosen_mode(settings, run.workload.extra_body) if is_switchable(run.model) else None
    return bool(thinks(run.model, settings) if asked is None else asked)


def is_uncounted(run: Run) -> bool:
    """It thinks, but its answers are no longer for that."""
    return run_thinks(run) and share_of(run) is None and not run.workload.as_written


def as_costed(run: Run) -> bool | None:
    """Whether a server should think by default to match the run's cost. None is no switch.

    A model that thinks by default, but whose thinking the run did not count, is served without.
    """
    settings = run.setup.settings
    if not is_switchable(run.model):
        return None
    if (chosen := chosen_mode(settings, run.workload.extra_body)) is not None:
        return chosen
    return None if _kind(run.model) is None else run_thinks(run) and not is_uncounted(run)


def chosen_mode(settings: EngineSettings, extra_body: str) -> bool | None:
    """Whether the user turned thinking on or off, by the setting or the extra body."""
    return settings.thinking == "on" if settings.thinking else _asked_by(extra_body)


def with_warning(run: Run) -> Run:
    """For a run that is shown by itself. A verdict has its own caveat."""
    if not (is_uncounted(run) and run.workload.force_length) or NOT_COUNTED in run.warnings:
        return run
    return replace(run, warnings=(*run.warnings, NOT_COUNTED))


def spelt_out(model: str, setup: Setup) -> EngineSettings:
    """With the model's default in place of unset thinking. An endpoint may have its own default."""
    usual = None if setup.endpoint else thinks(model, setup.settings)
    if usual is None:
        return setup.settings
    return replace(setup.settings, thinking="on" if usual else "off")


def share_of(run: Run) -> float | None:
    """Of its output tokens: as was seen, or else as was asked for. None is unknown."""
    seen = [
        (step.thinking.share if step.thinking else 0.0, step.requests * step.output_tokens)
        for step in run.steps
        if step.valid and step.requests and step.output_tokens
    ]
    if any(share for share, _ in seen):
        return sum(share * tokens for share, tokens in seen) / sum(tokens for _, tokens in seen)
    workload = run.workload
    if workload.thinking_tokens and workload.output_tokens:
        return workload.thinking_tokens / workload.output_tokens
    return None


def trait(run: Run) -> str | None:
    """For a line that says what a figure rests on. None where nothing was chosen."""
    settings = run.setup.settings
    if settings.thinking_tokens:
        return f"{settings.thinking_tokens:,} thinking tokens"
    return THINKING.trait(settings) if settings.thinking else None
