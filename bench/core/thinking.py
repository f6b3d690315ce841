"""Decides whether a model thinks (reasons) before it answers, so that thinking is never free.

Unless the user asks for thinking, Sizeup turns it off. Where it is on, its length must be measured
or given. A stored run or evaluation with no setting was sent no switch, so its model did as it does
by default.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec.structs import replace

from bench.core import catalogue, request_body
from bench.core.errors import InputError, ThinkingLengthError
from bench.core.evaluation import Evaluation
from bench.core.evidence import ServedModel, WithRun
from bench.core.request_body import TEMPLATE_FIELDS
from bench.core.run import Run
from bench.core.setups import THINKING, EngineSettings, Setup
from bench.core.workload import Workload

Mode = Literal["on", "off"]
SWITCH = request_body.THINKING_SWITCH
_FAMILIES: dict[catalogue.ThinkingMode, re.Pattern[str]] = {
    "always": re.compile(r"gpt-oss|deepseek-r1|\bqwq\b|qwen3.*-thinking|phi-4.*-reasoning", re.I),
    "on by default": re.compile(r"^qwen3-[\d.]+b(-a\d+b)?(-(fp8|awq|gptq-int\d))?$", re.I),
}
"""The names of models that are known to think, for those that the catalogue does not list."""


def _kind(model: str) -> catalogue.ThinkingMode | None:
    """Returns what the catalogue or the model's name says of its thinking, or None if neither."""
    if entry := catalogue.find_model(model):
        return entry.thinking
    name = model.rstrip("/").rpartition("/")[2]
    return next((kind for kind, family in _FAMILIES.items() if family.search(name)), None)


def _as_mode(on: bool | None) -> Mode | None:
    if on is None:
        return None
    return "on" if on else "off"


def switch(on: bool) -> dict[str, Any]:
    """Returns the request fields that turn thinking on or off."""
    return {TEMPLATE_FIELDS: {SWITCH: on}}


def request_fields(model: str, settings: EngineSettings) -> dict[str, Any]:
    """Returns the fields that make the model think as asked. Add them with `request_body.merged`.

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
    """Returns the workload with each answer lengthened by the candidate's thinking tokens.

    Requests that are sent as written have no set length, so they stay as they are.
    """
    return workload.with_thinking(settings.thinking_tokens or 0)


def is_switchable(model: str) -> bool:
    """Tells whether the model's thinking may be turned on and off.

    A model that is not in the catalogue counts as switchable, and is tested when it is measured.
    """
    return _kind(model) not in ("never", "always")


def thinks(model: str, settings: EngineSettings) -> bool | None:
    """Tells whether the model thinks if sent just these settings. None if that is unknown."""
    if settings.thinking:
        return settings.thinking == "on"
    kind = _kind(model)
    return None if kind is None else kind in ("always", "on by default")


def check(model: str, settings: EngineSettings, workload: Workload | None = None) -> None:
    """Raises `InputError` if the thinking settings contradict the model or the workload."""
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
    asked = _mode_in_extra_body(workload.extra_body)
    if asked is not None and settings.thinking and asked != thinks(model, settings):
        raise InputError(
            f"Thinking is {settings.thinking} for {name}, and the extra body says the opposite. "
            "Set it in one place."
        )


def will_think(model: str, settings: EngineSettings, workload: Workload) -> bool | None:
    """Tells whether a candidate thinks when Sizeup runs it. Returns None if that is unknown.

    A model that can be switched thinks only if the user asks: by its settings, by the extra body,
    or in the requests themselves.
    """
    if not is_switchable(model):
        return _kind(model) == "always"
    if (chosen := chosen_mode(settings, workload.extra_body)) is not None:
        return chosen
    if settings.thinking_tokens or workload.asks_for_thinking:
        return True
    return False if _kind(model) else None


def with_default(model: str, settings: EngineSettings, workload: Workload) -> EngineSettings:
    """Returns the settings with thinking off, if the model would otherwise think unasked."""
    is_unsaid = chosen_mode(settings, workload.extra_body) is None
    if is_unsaid and _kind(model) == "on by default" and not will_think(model, settings, workload):
        return replace(settings, thinking="off")
    return settings


def as_far_as_it_can(model: str, settings: EngineSettings) -> EngineSettings:
    """Fits settings that were given for many models to one of them.

    A model with no switch ignores the mode, and only one that is sure to think gets the tokens.
    """
    mode = settings.thinking if is_switchable(model) else None
    is_sure = mode == "on" or _kind(model) == "always"
    tokens = settings.thinking_tokens if is_sure else None
    return replace(settings, thinking=mode, thinking_tokens=tokens or None)


def length_needed(model: str) -> ThinkingLengthError:
    """Returns the refusal for thinking whose length nobody has measured or given."""
    name = catalogue.display_name(model)
    ways = "Give its thinking tokens per answer, or measure it on your own requests"
    if is_switchable(model):
        return ThinkingLengthError(
            f"{name} has thinking on, and its cost depends on how long it thinks. {ways}, or turn "
            "thinking off."
        )
    return ThinkingLengthError(
        f"{name} always thinks, and its cost depends on how long it thinks. {ways}."
    )


def settings_to_measure(model: str, settings: EngineSettings, workload: Workload) -> EngineSettings:
    """Returns the settings for a new measurement, and refuses one that would leave thinking out."""
    check(model, settings, workload)
    settings = without_unused_tokens(model, with_default(model, settings, workload), workload)
    is_uncounted = workload.force_length and not settings.thinking_tokens
    if is_uncounted and will_think(model, settings, workload):
        raise length_needed(model)
    return settings


def without_unused_tokens(
    model: str, settings: EngineSettings, workload: Workload
) -> EngineSettings:
    """Turns thinking tokens into plain "on" for requests as written, whose thinking is measured."""
    if not (workload.as_written and settings.thinking_tokens):
        return settings
    mode = "on" if is_switchable(model) else settings.thinking
    return replace(settings, thinking=mode, thinking_tokens=None)


def settings_for_each_model(
    models: Sequence[str], settings: Sequence[EngineSettings], tokens_for_all: bool
) -> list[EngineSettings]:
    """Returns each model's settings, checked.

    Thinking tokens that were given once for all models go to those that are sure to think. If there
    is none, they go to all that can, and failing that they stay, so that the check refuses them.
    """
    cannot_use_tokens = [thinks(*pair) is False for pair in zip(models, settings, strict=True)]
    must_think = [
        model_settings.thinking == "on" or _kind(model) == "always"
        for model, model_settings in zip(models, settings, strict=True)
    ]
    if any(must_think):
        cannot_use_tokens = [not each for each in must_think]
    drops_tokens = tokens_for_all and not all(cannot_use_tokens)
    checked = []
    for model, model_settings, cannot_use in zip(models, settings, cannot_use_tokens, strict=True):
        if (drops_tokens and cannot_use) or not model_settings.thinking_tokens:
            model_settings = replace(model_settings, thinking_tokens=None)
        check(model, model_settings)
        checked.append(model_settings)
    return checked


def _mode_in_extra_body(extra_body: str) -> bool | None:
    """Tells whether an extra body turns thinking on or off. Returns None if it does neither."""
    with suppress(ValueError, AttributeError):  # there is none, or a link hides it
        return request_body.thinking_asked(json.loads(extra_body))
    return None


def chosen_mode(settings: EngineSettings, extra_body: str) -> bool | None:
    """Whether the user turned thinking on or off, by the setting or the extra body."""
    return settings.thinking == "on" if settings.thinking else _mode_in_extra_body(extra_body)


def _has_no_room_to_think(run: Run) -> bool:
    """Tells whether Sizeup measured the run with forced lengths that hold no thinking."""
    is_forced = run.source == "measured" and run.workload.force_length
    return is_forced and not run.setup.settings.thinking_tokens and share_of(run) is None


def _run_mode(run: Run) -> bool | None:
    """Tells whether a run's figures are those of a model that thinks. None if that is unknown.

    Forced lengths with no thinking tokens are the work of thinking off, whatever was asked.
    """
    if run.observation:  # its lengths include any thinking, but do not tell it apart
        return None
    asked = will_think(run.model, run.setup.settings, run.workload)
    if asked is None or not is_switchable(run.model):
        return asked
    if _has_no_room_to_think(run):
        return False
    if any(step.thinking for step in run.steps):
        return True
    had_no_switch = chosen_mode(run.setup.settings, run.workload.extra_body) is None
    ran_freely = run.workload.as_written or (
        run.source == "measured" and not run.workload.force_length
    )
    return asked or (had_no_switch and ran_freely and _kind(run.model) == "on by default")


def run_thinks(run: Run) -> bool:
    """Tells whether a run's model thought, by what was observed or else by what was asked."""
    return bool(_run_mode(run)) or any(step.thinking for step in run.steps)


def is_uncounted(run: Run) -> bool:
    """Tells whether the run leaves out thinking that cannot be turned off."""
    return _kind(run.model) == "always" and _has_no_room_to_think(run)


def default_for_deployment(run: Run) -> bool | None:
    """Tells whether a deployed server should think by default, to match the run's cost.

    Returns None if there is no switch to set.
    """
    return _run_mode(run) if is_switchable(run.model) else None


def _with_mode(model: str, setup: Setup, on: bool | None) -> EngineSettings:
    if setup.endpoint and not is_switchable(model):
        return setup.settings
    return replace(setup.settings, thinking=_as_mode(on))


def with_default_mode(model: str, setup: Setup, workload: Workload | None = None) -> EngineSettings:
    """Returns a wanted set-up's settings, with the mode that Sizeup would run it in filled in."""
    return _with_mode(
        model, setup, will_think(model, setup.settings, workload or Workload(name=""))
    )


def settings_of(served: ServedModel) -> EngineSettings:
    """Returns the settings of a run or other evidence, with the mode of its figures filled in."""
    run = served.run if isinstance(served, WithRun) else served
    if isinstance(run, Run):
        return _with_mode(run.model, run.setup, _run_mode(run))
    return with_default_mode(served.model, served.setup, served.workload)


def setup_of(served: ServedModel) -> Setup:
    """Returns the set-up with `settings_of`, by which to find an accuracy of the same mode."""
    return replace(served.setup, settings=settings_of(served))


def settings_to_repeat(served: ServedModel) -> EngineSettings:
    """Returns the settings that give the same mode again, stating it only where that is needed."""
    settings, actual = served.setup.settings, settings_of(served)
    by_default = with_default_mode(served.model, served.setup, served.workload)
    is_in_extra_body = _mode_in_extra_body(served.workload.extra_body) is not None
    return settings if actual == by_default or is_in_extra_body else actual


def settings_when_scored(evaluation: Evaluation) -> EngineSettings:
    """Returns an evaluation's settings, with the mode that its answers were given in filled in."""
    model, setup = evaluation.model, evaluation.setup
    chosen = chosen_mode(setup.settings, evaluation.task.extra_body)
    if chosen is None or not is_switchable(model):
        chosen = thinks(model, setup.settings)
    return _with_mode(model, setup, chosen)


def mode_as_sent(model: str, setup: Setup) -> Mode | None:
    """Returns the setting, or else the model's own default. An endpoint's default is unknown."""
    return setup.settings.thinking if setup.endpoint else _as_mode(thinks(model, setup.settings))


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


def stated_mode(run: Run) -> Mode | None:
    """Returns a run's mode where it is worth saying: if it was chosen, or the model could think.

    Another tool's run that does not state its mode has none.
    """
    is_own = run.source in ("measured", "predicted")
    if run.setup.settings.thinking or (is_own and _kind(run.model) == "on by default"):
        return settings_of(run).thinking
    return None


def trait(run: Run) -> str | None:
    """Words a run's thinking, such as "thinking off" or "500 thinking tokens", if it has any."""
    if tokens := run.setup.settings.thinking_tokens:
        return f"{tokens:,} thinking tokens"
    if is_uncounted(run):
        return "without its thinking"
    return THINKING.trait(settings_of(run)) if stated_mode(run) else None
