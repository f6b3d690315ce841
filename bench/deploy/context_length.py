"""Works out how long a context the deployed server has room for."""

from bisect import bisect_left

from msgspec.structs import replace

from bench.core import hardware
from bench.core.errors import InputError, TooBigError
from bench.core.note import Note
from bench.core.setups import Setup
from bench.deploy import notes
from bench.deploy.plan import DeployPlan
from bench.memory.fit import GpuMemory
from bench.memory.subject import SizedModel


def largest_context(plan: DeployPlan, subject: SizedModel | None) -> int | None:
    """Returns the longest context that should fit, or None if that is unknown."""
    if subject is None:
        return None
    setup, limit = plan.run.setup, subject.shape.context
    cache_tokens, cards = _measured_cache_tokens(setup), hardware.of(setup)
    if cache_tokens and not _count_depends_on_context(subject):
        return min(limit, cache_tokens)
    if not (cards and cards.gpu):
        return None
    memory, lengths = GpuMemory.of(cards.gpu, cards.count), [*range(1024, limit, 1024), limit]

    def is_too_long(context: int) -> bool:
        return not subject.fit_on(memory, replace(setup.settings, max_model_len=context)).fits

    fitting = bisect_left(lengths, True, key=is_too_long)
    return lengths[fitting - 1] if fitting else None


def _measured_cache_tokens(setup: Setup) -> int | None:
    """Returns the size of the KV cache, if Sizeup started the server and so saw it."""
    return setup.kv_cache_tokens if setup.command else None


def _count_depends_on_context(subject: SizedModel) -> bool:
    """With windows or recurrent layers, vLLM's count of cached tokens depends on the context."""
    return bool({"windows", "hybrid"} & set(subject.shape.kinds))


def check_context(plan: DeployPlan, context: int, subject: SizedModel | None) -> list[Note]:
    """Checks that the server will start with this context, and returns what could not be checked.

    Raises InputError if it will not start.
    """
    setup = plan.run.setup
    unchecked: list[Note] = []
    if subject is None:
        unchecked.append(notes.ModelContextUnknown(context))
    elif context > subject.shape.context:
        raise InputError(
            f"{plan.run.model} has a context of {subject.shape.context:,} tokens, not "
            f"{context:,}. Lower the context length."
        )
    cache_tokens, cards = _measured_cache_tokens(setup), hardware.of(setup)
    if cache_tokens and context <= cache_tokens:
        return unchecked
    if cache_tokens and not (subject and _count_depends_on_context(subject)):
        raise TooBigError(
            f"The measured server's KV cache held {cache_tokens:,} tokens, so vLLM would not start "
            f"with a context of {context:,}. Lower it, or measure a set-up with more room."
        )
    if not (subject and cards and cards.gpu):
        return [*unchecked, notes.RoomForContextUnknown(context)]
    settings = replace(setup.settings, max_model_len=context)
    if not subject.fit_on(GpuMemory.of(cards.gpu, cards.count), settings).fits:
        raise TooBigError(
            f"By the memory estimate, {plan.run.model} would not start on {cards.name} with a "
            f"context of {context:,} tokens. `sizeup fit` says what would."
        )
    return unchecked
