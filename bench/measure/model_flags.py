"""Chooses the flags that vLLM needs for a particular model: its parsers, and a fix for Gemma 2."""

from collections.abc import Sequence

from bench.core import catalogue
from bench.core.paths import DATA
from bench.core.setups import NO_PARSER, REASONING_PARSER
from bench.formats.config_values import Config
from bench.measure.engine_versions import REFUSES_GEMMA2_HEAD, version_at_least

TOOL_CHOICE, TOOL_PARSER = "--enable-auto-tool-choice", "--tool-call-parser"
GEMMA2_MODULE = DATA / "vllm_modules" / "sizeup_gemma2.py"
"""vLLM imports this file, so its folder must be on the engine's PYTHONPATH."""
GEMMA2_FLAGS = (
    "--model-class-overrides",
    f'{{"Gemma2ForCausalLM":"{GEMMA2_MODULE.stem}:Gemma2ForCausalLM"}}',
)


def gemma2_flags(config: Config, version: str | None) -> list[str]:
    """Makes vLLM skip the tied `lm_head` that many Gemma 2 checkpoints store, as it once did."""
    is_tied = config.get("model_type") == "gemma2" and config.get("tie_word_embeddings", True)
    return list(GEMMA2_FLAGS) if is_tied and version_at_least(REFUSES_GEMMA2_HEAD, version) else []


def needs_gemma2_module(arguments: Sequence[str]) -> bool:
    return GEMMA2_FLAGS[1] in arguments


def reasoning_parser(checkpoint: str, config: Config, chosen: str | None) -> str | None:
    """Returns the parser that the user chose, or else the model's own. None is no parser."""
    if chosen:
        return None if chosen == NO_PARSER else chosen
    if model := catalogue.find_model(checkpoint):
        return model.reasoning_parser
    # Other families have variants that never think, whose answers a parser would swallow.
    return "gemma4" if str(config.get("model_type")).startswith("gemma4") else None


def tool_flags(checkpoint: str, arguments: Sequence[str]) -> list[str]:
    """Returns the flags that let a catalogue model call tools, unless `arguments` set any."""
    model = catalogue.find_model(checkpoint)
    names = {argument.partition("=")[0].replace("--no-", "--") for argument in arguments}
    if not (model and model.tool_parser) or TOOL_PARSER in names:
        return []
    parser = [TOOL_PARSER, model.tool_parser]
    return parser if TOOL_CHOICE in names else [TOOL_CHOICE, *parser]


def without_model_flags(command: Sequence[str]) -> list[str]:
    """Removes the flags that this module adds, none of which changes the engine's capacity."""
    with_a_value = (REASONING_PARSER.flag, TOOL_PARSER, GEMMA2_FLAGS[0])
    return [
        word
        for before, word in zip(("", *command), command, strict=False)
        if word not in (*with_a_value, TOOL_CHOICE) and before not in with_a_value
    ]
