"""The settings that a tuning may try, and how far apart two of them are."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from bench.core.setups import EngineSettings, Setup
from bench.core.tuning import KV_CACHE, SEQUENCES, SHARE, TOKENS, changes
from bench.core.workload import Workload
from bench.memory.fit import FALLBACK_SHARE, Batching
from bench.predict.limits import default_batching

LADDERS = {
    SEQUENCES: (4, 8, 16, 32, 64, 128, 256, 512, 1024),
    TOKENS: (256, 512, 1024, 2048, 4096, 8192, 16_384),
}
"""The values to try for each of the engine's limits."""
SWITCH_DISTANCE = 10.0
"""In doublings: the distance between two values that are not numbers."""


class SettingsSpace(NamedTuple):
    """The values that each setting may take in one tuning. Those in `keeps` may not change."""

    baseline: EngineSettings
    default: Batching
    """What the engine does where nothing is set."""
    switches: dict[str, Any] = {}
    """For a setting that has no ladder, the one other value that is worth trying."""
    keeps: tuple[str, ...] = ()

    def values(self, name: str) -> list[Any]:
        """Returns a setting's values: the baseline's first, then those nearest the engine's own.

        Earlier values win a tie. None stands for the engine's own.
        """
        baseline = getattr(self.baseline, name)
        if name in self.keeps:
            return [baseline]
        if name not in LADDERS:
            return [baseline, self.switches[name]] if name in self.switches else [baseline]
        default = self.default.tokens if name == TOKENS else self.default.sequences
        rungs = sorted(LADDERS[name], key=lambda rung: abs(math.log(rung / default)))
        others = (
            None if rung == default else rung for rung in rungs if rung != (baseline or default)
        )
        return [baseline, *others]

    def along(self, name: str, settings: EngineSettings) -> Iterator[EngineSettings]:
        """Yields the settings with each value of one setting in turn.

        vLLM refuses more sequences than tokens, so the sequences are lowered where they may be.
        """
        for value in self.values(name):
            if other := self.changed(settings, name, value):
                yield other
            elif name == TOKENS and SEQUENCES not in self.keeps:
                sequences = value or self.default.tokens
                yield replace(settings, max_num_batched_tokens=value, max_num_seqs=sequences)

    def changed(self, settings: EngineSettings, name: str, value: Any) -> EngineSettings | None:
        """Returns the settings with one value changed, or None if sequences would exceed tokens."""
        limits = {limit: getattr(settings, limit) for limit in LADDERS} | {name: value}
        sequences = limits[SEQUENCES] or self.default.sequences
        if sequences > (limits[TOKENS] or sequences):
            return None
        return replace(settings, **{name: value})

    def distance(self, first: EngineSettings, second: EngineSettings) -> float:
        """Returns how far apart two settings are, in doublings of their limits."""
        pairs = zip(self.default.under(first), self.default.under(second), strict=True)
        switched = [name for name in changes(first, second) if name not in LADDERS]
        return sum(abs(math.log2(a / b)) for a, b in pairs) + SWITCH_DISTANCE * len(switched)

    def is_as_heavy(self, first: EngineSettings, second: EngineSettings) -> bool:
        """Tells whether `first` asks at least as much of the engine as `second`, in every way."""
        pairs = zip(self.default.under(first), self.default.under(second), strict=True)
        return all(a >= b for a, b in pairs) and set(changes(first, second)) <= set(LADDERS)


def space_for(
    setup: Setup,
    workload: Workload,
    keeps: tuple[str, ...] = (),
    narrow_kv_cache: str | None = None,
    free_share: float | None = None,
) -> SettingsSpace:
    """Works out which settings are worth trying for this set-up and workload.

    `narrow_kv_cache` is the 8-bit KV cache that may be tried, if any. `free_share` is the most of
    the card that other programs leave, and None is all of it.
    """
    baseline = setup.settings
    switches: dict[str, Any] = {}
    if narrow_kv_cache and baseline.kv_bits() > 8:
        switches[KV_CACHE] = narrow_kv_cache
    if (baseline.gpu_memory_utilization or 1) < (free_share or FALLBACK_SHARE) - 0.02:
        switches[SHARE] = free_share
    has_repeated_prefixes = workload.cached_tokens() or workload.has_own_prompts
    if baseline.prefix_caching == "off" and has_repeated_prefixes:
        switches["prefix_caching"] = "on"
    # Generated words, and text that is forced past its end, say nothing of what a guess would gain.
    is_real = workload.has_own_prompts and (workload.as_written or not workload.force_length)
    if is_real and not baseline.spec_method:
        switches["spec_method"] = "ngram"
    return SettingsSpace(baseline, default_batching(setup), switches, keeps)


def changes_answers(before: EngineSettings, after: EngineSettings) -> bool:
    """Tells whether the change between two settings can change the model's answers."""
    return before.kv_cache_dtype != after.kv_cache_dtype
