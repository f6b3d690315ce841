"""Shrinks all of a workload's lengths by one factor, so that its requests fit a context."""

import math

from msgspec.structs import replace

from bench.core.errors import InputError, check_range
from bench.core.workload import (
    CONTEXT_MARGIN,
    CONTEXT_STEP,
    LEAST_CONTEXT,
    MAX_TOKENS,
    MIN_INPUT_TOKENS,
    TEMPLATE_TOKENS,
    TURN_TEMPLATE_TOKENS,
    Upload,
    Workload,
    from_upload,
    trace_upload,
)

ROUNDING_TOKENS = MIN_INPUT_TOKENS + 2  # what the least lengths and rounding can add to a request


def scaled_to_context(
    workload: Workload, upload: Upload, context_tokens: int | None
) -> tuple[Workload, Upload]:
    """Returns the workload and its trace, shrunk so that they need no more than that context.

    Prompts, answers and the starts that prompts share all shrink alike. Nothing ever grows.
    """
    if context_tokens is None:
        return workload, upload
    check_range("The context to scale to", context_tokens, LEAST_CONTEXT, MAX_TOKENS)
    if upload.prompts:
        raise InputError(
            f"{workload.label} is sent with its own text, which cannot be scaled to a context."
        )
    factor = _factor(workload, context_tokens)
    if not upload.trace:
        if factor < 1:
            workload = workload.with_lengths(*_scaled(*workload.mean_lengths, factor))
        return workload, upload
    if factor < 1:
        rows = []
        for row in upload.trace:
            tokens_in, tokens_out = _scaled(row.input_tokens, row.output_tokens, factor)
            repeated = round(row.repeated_tokens * factor)
            rows.append(
                replace(
                    row, input_tokens=tokens_in, output_tokens=tokens_out, repeated_tokens=repeated
                )
            )
        upload = trace_upload(rows, round((upload.shared_prefix_tokens or 0) * factor))
        workload = replace(from_upload(workload.name, upload, workload), arrival=workload.arrival)
    scale = workload.length_scale * factor
    return replace(workload, given_context_tokens=context_tokens, length_scale=scale), upload


def scaling_offer(workload: Workload, room_tokens: float) -> str:
    """Returns a sentence that offers to scale a workload to a context or a KV cache of that size.

    It starts with a space, and is empty if the workload cannot be scaled to fit.
    """
    tokens = math.floor(min(room_tokens, MAX_TOKENS) - workload.thinking_tokens * CONTEXT_MARGIN)
    if workload.has_own_prompts or workload.second_hand or tokens < LEAST_CONTEXT:
        return ""
    return f" To shrink the workload until it fits, set the scale-to-context option to {tokens}."


def _factor(workload: Workload, context_tokens: int) -> float:
    """Returns the factor that makes `Workload.context_needed` no more than that context."""
    if workload.context_needed() <= context_tokens:
        return 1.0
    template_tokens = TEMPLATE_TOKENS + TURN_TEMPLATE_TOKENS * (workload.turns - 1)
    room = context_tokens // CONTEXT_STEP * CONTEXT_STEP - template_tokens
    return (room / CONTEXT_MARGIN - ROUNDING_TOKENS) / workload.longest_request()


def _scaled(tokens_in: int | None, tokens_out: int | None, factor: float) -> tuple[int, int]:
    return (
        max(MIN_INPUT_TOKENS, round((tokens_in or 0) * factor)),
        max(1, round((tokens_out or 0) * factor)),
    )
