"""The releases in which vLLM's behaviour changed, found by reading each one's source."""

import re

PICKS_CONTEXT = (0, 14)
"""`--max-model-len auto` appeared."""
SETS_TEMPLATE_DEFAULTS = (0, 14)
"""`--default-chat-template-kwargs` appeared."""
DRAINS_ON_SHUTDOWN = (0, 18)
"""`--shutdown-timeout` appeared."""
REFUSES_GEMMA2_HEAD = (0, 29)
"""Gemma 2's loader stopped skipping a stored `lm_head.weight`."""
REFUSES_ACT_ORDER = (0, 30)
"""Checkpoints quantised with activation ordering stopped loading."""
DEPRECATES_PLAIN_FP8 = (0, 31)
"""`--quantization fp8` became an old name for `fp8_per_tensor`."""
OVERRIDES_KV_SCHEME = (0, 32)
"""`--kv-cache-dtype` wins over a checkpoint's own scheme. Earlier releases were not read."""
TAKES_FREE_MEMORY = (0, 34)
"""The default memory share became 1.0, with a KV cache sized from what is left after warm-up."""


def version_at_least(release: tuple[int, int], version: str | None) -> bool:
    """Returns whether vLLM's version is that release or later. An unknown version is not."""
    match = re.match(r"(\d+)\.(\d+)", version or "")
    return match is not None and (int(match[1]), int(match[2])) >= release
