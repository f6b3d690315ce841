"""Checks that a server obeys the switch for thinking. One with no switch silently ignores it."""

import json
from dataclasses import replace

from bench.core.errors import EngineError
from bench.core.thinking import switch
from bench.core.workload import Message
from bench.measure.load import send_one
from bench.measure.probe import QUESTIONS, Probe
from bench.measure.request_format import ModelRequest
from bench.measure.stream import StreamReader

TRIAL_TOKENS = 16
EMPTY_THOUGHT_TOKENS = 4
"""The tokens in an empty block of thinking: two tags and their line breaks."""
UNCONFIRMED = (
    "Thinking was turned {}, but the server's replies do not show whether that worked. Read the "
    "sample answers to check."
)


def check_thinking_is_counted(probe: Probe, model: str) -> None:
    """Raises EngineError if the model was seen to think, and forced lengths leave no room for it.

    This catches a model that is not known to think.
    """
    workload = probe.workload
    has_room = workload.thinking_tokens or not workload.force_length
    if probe.thinking_tokens_seen > EMPTY_THOUGHT_TOKENS and not has_room:
        raise EngineError(
            f"{model} thinks before it answers, and its cost depends on how long it thinks. Turn "
            "thinking off, give its thinking tokens per answer, or measure it on your own requests."
        )


def check_thinking_switch(probe: Probe, model: str) -> list[str]:
    """Asks with thinking on and off, and returns a warning if it cannot tell that this worked.

    Raises EngineError if the switch does nothing, since the run would then be mislabelled.
    """
    if not probe.request_format.thinking:
        return []
    on = probe.request_format.thinking == switch(True)
    if not probe.request_format.chat or _has_plain_prompts(probe):
        if not on:  # with no chat template, nothing asks the model to think
            return []
        raise EngineError(
            f"Thinking is switched in the chat template, and requests for {model} go as plain "
            "completions, which have none. Leave thinking unset."
        )
    asked, opposite = _ask(probe, on), _ask(probe, not on)
    # Forced lengths are the same work in either mode, so a doubt then changes no figure.
    doubt = [] if probe.workload.force_length else [UNCONFIRMED.format("on" if on else "off")]
    if asked.error:
        return doubt
    if _has_thinking(asked) and not on:
        raise EngineError(
            f"{model} still thinks with thinking off, so it or its server has no such switch. "
            "Turn thinking on to measure it as it is."
        )
    # Not every server marks thoughts, but a template that has the switch changes the prompt.
    lengths = (asked.prompt_tokens, opposite.prompt_tokens)
    if (
        _has_thinking(asked)
        or _has_thinking(opposite)
        or (all(lengths) and lengths[0] != lengths[1])
    ):
        return []
    if on and all(lengths):
        raise EngineError(
            f"{model} does not think with thinking on, so it or its server has no such switch. "
            "Leave thinking unset."
        )
    return doubt


def _has_plain_prompts(probe: Probe) -> bool:
    written = probe.upload.original.requests if probe.upload.original else ()
    return any("messages" not in json.loads(text) for text in written)


def _has_thinking(reply: StreamReader) -> bool:
    return reply.thinking_tokens > EMPTY_THOUGHT_TOKENS


def _ask(probe: Probe, on: bool) -> StreamReader:
    probe.heed_retry_after()
    request_format = replace(
        probe.request_format, ignore_eos=False, extra_body="", thinking=switch(on)
    )
    request = ModelRequest((Message("user", QUESTIONS[1]),), TRIAL_TOKENS)
    load = send_one(request_format, request, probe.cancel, probe.timeout_s, keep_text=True)
    return load.readers[0]
