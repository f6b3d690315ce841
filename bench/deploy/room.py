"""Works out how long a context the deployed server has room for."""

from bisect import bisect_left

from msgspec.structs import replace

from bench import hardware
from bench.deploy.plan import Plan
from bench.errors import InputError, TooBigError
from bench.memory.fit import GpuMemory
from bench.memory.subject import Subject


def largest_context(plan: Plan, subject: Subject | None) -> int | None:
    """Returns the longest context that should fit, or None if that is unknown."""
    if subject is None:
        return None
    setup, limit = plan.run.setup, subject.shape.context
    held, cards = setup.kv_cache_tokens if setup.command else None, hardware.of(setup)
    if held and not _is_uneven(subject):
        return min(limit, held)
    if not (cards and cards.gpu):
        return None
    card, lengths = GpuMemory.of(cards.gpu, cards.count), [*range(1024, limit, 1024), limit]

    def is_too_long(context: int) -> bool:
        return not subject.on(card, replace(setup.settings, max_model_len=context)).fits

    fitting = bisect_left(lengths, True, key=is_too_long)
    return lengths[fitting - 1] if fitting else None


def _is_uneven(subject: Subject) -> bool:
    """With windows or recurrent layers, vLLM's count of tokens depends on the context."""
    return bool({"windows", "hybrid"} & set(subject.shape.kinds))


def check_context(plan: Plan, context: int, subject: Subject | None) -> list[str]:
    """Raises InputError if it will not start. Otherwise returns what could not be checked."""
    setup, doubts = plan.run.setup, []
    if subject is None:
        doubts.append(f"Whether the model has a context of {context:,} tokens is unknown.")
    elif context > subject.shape.context:
        raise InputError(
            f"{plan.run.model} has a context of {subject.shape.context:,} tokens, not "
            f"{context:,}. Lower the context length."
        )
    held, cards = setup.kv_cache_tokens if setup.command else None, hardware.of(setup)
    if held and context <= held:
        return doubts
    if held and not (subject and _is_uneven(subject)):
        raise TooBigError(
            f"The measured server's KV cache held {held:,} tokens, so vLLM would not start with a "
            f"context of {context:,}. Lower it, or measure a set-up with more room."
        )
    if not (subject and cards and cards.gpu):
        return [*doubts, f"Whether the KV cache has room for {context:,} tokens is unknown."]
    settings = replace(setup.settings, max_model_len=context)
    fit = subject.on(GpuMemory.of(cards.gpu, cards.count), settings)
    if not fit.fits:
        raise TooBigError(
            f"By the memory estimate, {plan.run.model} would not start on {cards.name} with a "
            f"context of {context:,} tokens. `sizeup fit` says what would."
        )
    return doubts
