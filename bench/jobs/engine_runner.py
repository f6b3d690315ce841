"""Runs one candidate's engine, and sends it the load of a benchmark or the items of a task.

A runner knows no store, so it can be on another host.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Protocol

from bench.core.answer_format import FallbackCause
from bench.core.candidate import CandidateSpec
from bench.core.job_order import JobOrder
from bench.core.step import Step
from bench.core.workload import Upload, Workload
from bench.evaluate.fetch import FetchPlan, FetchWarnings, Replies, fetch_replies
from bench.evaluate.format_trial import FormatTrial, try_structured_output
from bench.evaluate.timed_task import as_scored
from bench.measure import gpu
from bench.measure.preflight import Launch, narrow_kv_cache, prepare
from bench.measure.server import JobContext, ProgressCallback, Server
from bench.measure.session import EarlierSteps, WarmedUp, measure

Measured = Generator[WarmedUp | list[Step], None, None]
Answers = Generator[Replies | FetchWarnings, None, None]
Causes = Generator[FallbackCause, None, None]


class EngineRunner(Protocol):
    """Starts an engine when one is first needed, and shares it between calls until `stop`."""

    def prepare(
        self, spec: CandidateSpec, workload: Workload, share: float | None, room: int | None
    ) -> Launch:
        """Checks that the candidate can run here, and says how it would be started.

        `share` is of the GPU's memory, and `room` is the context that a task needs.
        """

    def measure(
        self,
        launch: Launch,
        order: JobOrder,
        upload: Upload,
        earlier: EarlierSteps,
        report: ProgressCallback,
    ) -> Measured:
        """Runs the load test. It yields the warm-up's findings, and then steps to be saved."""

    def ask(self, launch: Launch, plan: FetchPlan, report: ProgressCallback) -> Answers:
        """Fetches the missing answers to a task."""

    def try_format(self, launch: Launch, trial: FormatTrial, report: ProgressCallback) -> Causes:
        """Yields why the server cannot be asked for structured output, or nothing if it can."""

    def stop(self) -> None:
        """Stops the engine, if one is running."""

    def tuning_options(self, launch: Launch) -> tuple[str | None, float | None]:
        """Returns the 8-bit KV cache that would run here, and the share of memory that is free."""


class LocalEngineRunner:
    """An `EngineRunner` that works in this process."""

    def __init__(self, context: JobContext) -> None:
        self.context = context
        self._server = Server(context)

    def prepare(
        self, spec: CandidateSpec, workload: Workload, share: float | None, room: int | None
    ) -> Launch:
        return prepare(spec, workload, share, self.context.credentials, room)

    def measure(
        self,
        launch: Launch,
        order: JobOrder,
        upload: Upload,
        earlier: EarlierSteps,
        report: ProgressCallback,
    ) -> Measured:
        context = replace(self.context, report=report)
        upload = as_scored(upload, launch, order, context.credentials, context.cancel)
        return measure(launch, order, upload, earlier, context, self._server)

    def ask(self, launch: Launch, plan: FetchPlan, report: ProgressCallback) -> Answers:
        return fetch_replies(launch, self._server, plan, report)

    def try_format(self, launch: Launch, trial: FormatTrial, report: ProgressCallback) -> Causes:
        return try_structured_output(launch, self._server, trial, report)

    def stop(self) -> None:
        server, self._server = self._server, Server(self.context)
        server.close()

    def tuning_options(self, launch: Launch) -> tuple[str | None, float | None]:
        return narrow_kv_cache(launch), gpu.memory_share(launch.cards)
