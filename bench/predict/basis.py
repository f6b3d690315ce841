"""Defines the basis of a prediction: a simulated server, request lengths and an error band."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bench.core.setups import Setup
from bench.core.workload import TraceRow, Workload
from bench.predict.file_lengths import FileLengths
from bench.predict.simulator import Requests, SimulatedServer

SAMPLE_SIZE = 512
OBSERVED_SAMPLE_SIZE = 1000
"""A multiple of the number of sizes that an observed workload has."""
NO_LENGTHS = (
    "The run does not say how long its prompts and answers were, so the estimate uses the lengths "
    "of the API serving workload."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Basis:
    """Everything that is needed to simulate one model on one set-up."""

    model: str
    setup: Setup
    workload: Workload
    server: SimulatedServer
    sample: Requests
    """Request lengths to draw from, as the server counts them: with the chat template."""
    trace: tuple[TraceRow, ...] = ()
    """The rows of the user's file, if it is replayed: at their recorded times, or as sessions."""
    file: Workload | None = None
    """The workload of the user's file, if `workload` and `sample` only stand in for it."""
    template_tokens: int = 0
    """The tokens that the chat template adds to each prompt."""
    context: int | None = None
    error: Callable[[Requests], float]
    """Gives the factor by which the real server may be slower or quicker on such requests."""
    own_error: Callable[[Requests], float] | None = None
    """Gives the part of a rough estimate's `error` that other models on the card do not share."""
    machine_error: float = 1.0
    """The error that all rough estimates on this hardware share."""
    correction: float | None = None
    """How many times slower `server` has been made, to agree with benchmarks on its card."""
    saturation_error: float | None = None
    """The most by which the saturation rate may be higher, if that is less than `error`."""
    closed_loop_ttft_error: float = 1.0
    """The least error in TTFT under a fixed number of clients, whose requests come in waves."""
    calibrated_on: str | None = None
    """The id of the run that the simulator was fitted to. None for a rough estimate."""
    sla: str
    """The default SLA: the one that the run was measured for, or else the workload's."""
    credit: str
    """The sentence that tells the user where the prediction comes from."""
    warnings: tuple[str, ...] = ()
    band_credit: Callable[[Requests], str] = lambda _: ""
    """Gives any sentence about the error band on such requests, to follow `credit`."""

    def with_workload(self, workload: Workload, lengths: FileLengths | None = None) -> "Basis":
        """Returns the same server under another workload, which must give both lengths.

        `lengths` are those of the file that the workload stands for.
        """
        sample = lengths.as_requests(workload) if lengths else generated_lengths(workload)
        sample = sample._replace(prompts=sample.prompts + self.template_tokens)
        trace = lengths.as_trace(workload) if lengths else ()
        return replace(self, workload=workload, sample=sample, trace=trace, sla=workload.sla)

    def with_requests_of(self, other: "Basis") -> "Basis":
        """Returns the same server under the very requests of another basis, and with its SLA."""
        mean_only = only_mean_lengths(other.workload)
        return replace(
            self,
            workload=other.workload,
            sample=other.sample,
            trace=other.trace,
            template_tokens=other.template_tokens,
            sla=other.sla,
            warnings=tuple(text for text in self.warnings if text not in (mean_only, NO_LENGTHS)),
        )

    def with_warnings(self, *texts: str) -> "Basis":
        """Returns a copy with these warnings added."""
        return replace(self, warnings=(*self.warnings, *texts))


def only_mean_lengths(workload: Workload) -> str:
    """Returns the warning that an uploaded workload is simulated by its mean lengths alone."""
    return (
        f"The estimate uses only the mean lengths of {workload.label}. Very uneven requests need "
        "more servers, and requests that share a long prefix need fewer."
    )


def generated_lengths(workload: Workload) -> Requests:
    """Returns a sample of the lengths that `measure` would send, before any chat template."""
    shared, spread = workload.shared_prefix_tokens, workload.length_spread
    prompt_sizes = answer_sizes = np.linspace(1 - spread, 1 + spread, SAMPLE_SIZE)
    if workload.is_observed:
        prompt_sizes = np.resize(workload.prompt_sizes, OBSERVED_SAMPLE_SIZE)
        answer_sizes = np.resize(workload.answer_sizes or 1.0, OBSERVED_SAMPLE_SIZE)
    own_tokens = ((workload.input_tokens or 1) - shared) * prompt_sizes
    prompts = shared + np.maximum(1, np.round(own_tokens))
    answers = (workload.output_tokens or 1) * np.random.default_rng(0).permutation(answer_sizes)
    if workload.is_observed:
        answers = np.minimum(answers, workload.longest_request() - prompts)
    return Requests(prompts, np.maximum(1, np.round(answers)), shared)
