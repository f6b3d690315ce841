"""A failed start is told in vLLM's words, with what to do."""

import pytest

from bench.core.errors import EngineDiedError, EngineError
from bench.measure.engine_log import explain_exit

START = """(APIServer pid=7) WARNING 12-25 13:14:20 [a.py:1] Skipped: ImportError: no torchvision
(APIServer pid=7) INFO 12-25 13:14:20 [b.py:2] Lower it if you run out of memory
"""
HEADER = "pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n"
LAST = "\nRuntimeError: Engine core initialization failed. See root cause above."


@pytest.mark.parametrize(
    ("log", "reason", "advice"),
    [
        (
            HEADER + "(APIServer pid=7)   Value error, 9 heads, 2 GPUs. [type=value_error, input_v",
            "9 heads, 2 GPUs.",
            "Change the model or setting",
        ),
        (
            HEADER + "max_num_seqs\n  Input should be positive [type=greater_than, input_value=0]",
            "Input should be positive.",
            "sizeup doctor",
        ),
        (
            HEADER + "  Value error, GPTQ group activation ordering (desc_act=True) is no longer "
            "supported. [type=value_error, input_value=1]",
            "GPTQ group activation ordering",
            "Name an AWQ checkpoint",
        ),
        ("RuntimeError: Ninja build failed.", "RuntimeError: Ninja", "FLASHINFER_SAMPLER=0"),
        ("RuntimeError: Failed to find C compiler.", "RuntimeError: Failed", "build-essential"),
        ("a.c:5:10: fatal error: Python.h: No such file", "error: Python.h", "python3-dev"),
        ("ValueError: FP8 KV cache is not supported by", "ValueError: FP8", "CUDA 12.8"),
        ("(EngineCore pid=8) ERROR 12-25 [c.py:3] KeyError: 'q'", "KeyError: 'q'.", "doctor"),
    ],
)
def test_the_reason_and_the_next_step_are_both_given(log, reason, advice):
    error = explain_exit(START + log + LAST, 1, had_started=False)
    assert (type(error), f"It said: {reason}" in str(error)) == (EngineError, True)
    assert (advice in str(error), "[type=" in str(error)) == (True, False)


def test_too_small_a_cache_is_worth_a_second_start_only_after_compiling():
    failure = "ValueError: No available memory for the cache blocks."
    cold = f"INFO Compiling a graph for compile range (1, 2048) takes 9 s\n{failure}"
    kinds = [type(explain_exit(log, 1, had_started=False)) for log in (cold, failure)]
    assert kinds == [EngineDiedError, EngineError]
