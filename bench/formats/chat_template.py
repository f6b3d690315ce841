"""Counts the tokens that a checkpoint's chat template adds to each request."""

import json
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from bench.core.errors import InputError
from bench.formats.config_values import Config
from bench.formats.model_config import read_config
from bench.formats.text import decode, read_file

TOKENIZER, TEMPLATE = "tokenizer.json", "chat_template.jinja"
CONFIGS = ("chat_template.json", "tokenizer_config.json")
FILES = (TOKENIZER, TEMPLATE, *CONFIGS)


def template_tokens(folder: Path) -> int | None:
    """Returns the tokens around one empty user message, or None if there is no template.

    Some templates insert a system prompt of hundreds of tokens. Where the template cannot be
    rendered or tokenised here, the result is a generous estimate.
    """
    try:
        template = _template_in(folder)
    except InputError:  # vLLM reports a damaged file better than a count of tokens can
        return None
    return _count(_rendered(template), folder / TOKENIZER) if template else None


def _template_in(folder: Path) -> str | None:
    if (folder / TEMPLATE).is_file():
        return decode(TEMPLATE, read_file(folder / TEMPLATE))
    configs = (
        read_config(file, read_file(folder / file)) for file in CONFIGS if (folder / file).is_file()
    )
    return next(filter(None, map(_default_template, configs)), None)


def _default_template(config: Config) -> str | None:
    """Returns a config's template, or the one named "default" if it has a list of them."""
    template = config.get("chat_template")
    if isinstance(template, list):
        named = (
            entry
            for entry in template
            if isinstance(entry, dict) and entry.get("name") == "default"
        )
        template = next(named, {}).get("template")
    return template if isinstance(template, str) else None


def _rendered(template: str) -> str:
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # the template is untrusted

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = json.dumps
    try:
        return environment.from_string(template).render(
            messages=[{"role": "user", "content": ""}],
            add_generation_prompt=True,
            bos_token="<s>",
            eos_token="</s>",
            strftime_now=datetime.now().strftime,
        )
    except Exception:  # a template can raise anything
        # Its source contains any system prompt that it inserts, so count the source instead.
        return template


@lru_cache(maxsize=16)
def _count(text: str, tokenizer: Path) -> int:
    from tokenizers import Tokenizer

    try:
        return len(Tokenizer.from_file(str(tokenizer)).compile().encode(text).ids)
    except Exception:  # the library has no narrower type for a tokenizer that it cannot read
        return len(text.encode()) // 2  # generous, since a token is usually about four bytes
