"""The question that the app opens with, and the examples that it offers from built-in runs."""

from typing import NamedTuple

from msgspec.structs import replace

from bench.core.assumptions import Assumptions
from bench.core.sla import parse_sla

OPENING_MODELS = ("Mistral 7B", "Gemma 2 9B")
OPENING_ASSUMPTIONS = Assumptions(peak_rps=15, requests_per_day=1_000_000, users=50)
"""Traffic that suits a few RTX 3090s. The SLA is not fixed here, as it follows the workload."""
START = replace(OPENING_ASSUMPTIONS, sla=parse_sla("ttft:p99<=300ms"), peak_rps=50)
"""The first article's SLA and traffic, which every example starts from."""


class Example(NamedTuple):
    """The ids of two built-in runs, and the assumptions to compare them under."""

    a: str
    b: str
    assumptions: Assumptions

    @property
    def task(self) -> str | None:
        """The built-in task on which both runs' models were evaluated, if there is one."""
        return "classification" if self.a.startswith("cpu-smollm2") else None


def _example(a: str, b: str, sla: str, **changes: float | None) -> Example:
    return Example(a, b, replace(START, sla=parse_sla(sla), **changes))


ARTICLES = {
    "Mistral vs Gemma": Example("api-1-mistral-7b", "api-1-gemma-2-9b", START),
    "DeepSeek vs Mistral": _example(
        "api-2-deepseek-7b",
        "api-2-mistral-7b",
        "none",
        peak_rps=20,
        utilisation=1,
    ),
    "LLaMA vs Gemma": _example("api-3-llama-3-8b", "api-3-gemma-2-9b", "ttft:p99<=300ms"),
    "Batch": _example(
        "batch-llama-3-8b",
        "batch-gemma-2-9b",
        "none",
        peak_rps=None,
        batch_requests=100_000,
        output_tokens=128,
    ),
}
"""What a vendor's four articles claim, each under the article's own SLA and traffic."""
BENCHMARKS = {
    "H100 curves": _example(
        "iog-h100-llama-3-8b",
        "iog-h100-gemma-2-9b",
        "ttft:p99<=300ms,tpot:p99<=20ms",
    ),
    "INT4 vs 16-bit": _example(
        "accelmark-3090-llama-3.1-8b-int4",
        "accelmark-3090-llama-3.1-8b-16-bit",
        "ttft:p99<=2s",
        peak_rps=10,
    ),
    "Measured on a CPU": _example(
        "cpu-smollm2-135m",
        "cpu-smollm2-360m",
        "ttft:p95<=2500ms,tpot:p95<=600ms",
        peak_rps=5,
    ),
}
EXAMPLES = ARTICLES | BENCHMARKS
