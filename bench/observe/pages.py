"""Reads one of vLLM's /metrics pages."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from bench.observe.history import (
    CACHE_CONFIG,
    COUNTERS,
    DISTRIBUTIONS,
    FINISHED_BY_REASON,
    GAUGES,
    STARTED,
)

PREFIX = r"(?:ray_)?vllm[:_]"
"""Some collectors turn the colon into an underscore, and Ray Serve adds its own name."""
_NAMES = (*COUNTERS.values(), *GAUGES.values(), *DISTRIBUTIONS.values(), (CACHE_CONFIG,))
_WANTED = re.compile(
    rf"^{PREFIX}((?:{'|'.join(name for names in _NAMES for name in names)})[{{ ].*?)\r?$",
    re.MULTILINE,
)
_NOT_OF_AN_ENGINE = ("model_name", "le", "finished_reason")

Series = tuple[str, float | None]
"""A metric's name without its prefix and, for a histogram's bucket, its upper edge."""
Reading = dict[Series, float]
"""One engine's values at one moment."""
Engine = tuple[tuple[str, str], ...]
"""The labels that tell a page's engines apart, such as the data-parallel rank."""


class Page(NamedTuple):
    models: dict[str, dict[Engine, Reading]]
    cache_configs: list[dict[str, str]]


def read_page(text: str) -> Page:
    """Returns each engine's values, by model. Raises `ValueError` for a line that is malformed."""
    models: dict[str, dict[Engine, Reading]] = defaultdict(lambda: defaultdict(dict))
    configs = []
    for family in text_string_to_metric_families("\n".join(_WANTED.findall(text))):
        for name, labels, value, *_ in family.samples:
            if name == CACHE_CONFIG:
                configs.append(labels)
                continue
            is_a_success = name == FINISHED_BY_REASON and labels.get("finished_reason") != "error"
            if is_a_success or not 0 <= value < math.inf:
                continue
            engine = tuple(sorted(x for x in labels.items() if x[0] not in _NOT_OF_AN_ENGINE))
            edge = float(labels["le"]) if "le" in labels else None
            models[labels.get("model_name", "")][engine][name, edge] = value
    serving = {
        model: engines
        for model, all_engines in models.items()
        if (engines := {key: x for key, x in all_engines.items() if (STARTED, None) in x})
    }
    return Page(serving, configs)
