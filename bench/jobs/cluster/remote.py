"""Reserves a host of the cluster, and drives an engine on it from the coordinator."""

import os
import secrets
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import msgspec
import ray
from ray._raylet import IMPLICIT_RESOURCE_PREFIX  # type: ignore[attr-defined]
from ray.exceptions import RayError

from bench.core.candidate import CandidateSpec
from bench.core.errors import CancelledError, HostLostError, InputError
from bench.core.hosts import Host
from bench.core.job_order import JobOrder
from bench.core.workload import Upload, Workload
from bench.evaluate.fetch import FetchPlan
from bench.evaluate.format_trial import FormatTrial
from bench.jobs.cluster.connection import NODE_ID, live_nodes
from bench.jobs.cluster.host_actor import CallResult, HostActor, HostUpdate
from bench.jobs.engine_runner import Answers, Causes, Measured
from bench.measure.preflight import Launch
from bench.measure.server import JobContext, ProgressCallback
from bench.measure.session import EarlierSteps

AT_ONCE_VARIABLE = "SIZEUP_RUNS_PER_HOST"
TURN = f"{IMPLICIT_RESOURCE_PREFIX}sizeup"
"""A resource that Ray gives every node one unit of, undeclared. Ray Serve uses the same trick."""
NEWS_EVERY_S = 0.5
CANCEL_S = 20


def runs_per_host() -> int:
    """Returns how many candidates may run on one host at once, as the environment says."""
    text = os.environ.get(AT_ONCE_VARIABLE, "").strip() or "1"
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 64):
        raise InputError(f"{AT_ONCE_VARIABLE} must be a whole number from 1 to 64.")
    return int(text)


@contextmanager
def lease(
    hosts: Sequence[Host], spec: CandidateSpec, context: JobContext
) -> Iterator["RemoteEngineRunner"]:
    """Waits for room on one of `hosts`, and yields a runner there.

    Its engine never outlives the block.
    """
    actor: Any = (
        ray.remote(HostActor)
        .options(
            name=f"side-{secrets.token_hex(6)}",
            label_selector={NODE_ID: f"in({','.join(host.node for host in hosts)})"},
            num_cpus=0,
            num_gpus=0 if hosts[0].is_cpu else spec.settings.tensor_parallel_size,
            resources={TURN: 10_000 // runs_per_host() / 10_000},
            max_concurrency=4,
        )
        .remote(spec.model)
    )
    try:
        yield RemoteEngineRunner(actor, hosts, context)
    finally:
        with suppress(RayError):
            ray.kill(actor)


class RemoteEngineRunner:
    """An `EngineRunner` whose calls go to a `HostActor` on another host."""

    def __init__(self, actor: Any, hosts: Sequence[Host], context: JobContext) -> None:
        self._actor, self._context, self._report = actor, context, context.report
        self.name = "Its host"
        looked = actor.look.remote()
        while not ray.wait([looked], timeout=NEWS_EVERY_S)[0]:
            if context.cancel.is_set():
                raise CancelledError
            if not {host.node for host in hosts} & set(live_nodes()):
                raise HostLostError("Every host that could take it has gone.")
        node, self.share, self.busy_warning = self._result(looked)
        self.name = next(host.name for host in hosts if host.node == node)

    def prepare(
        self, spec: CandidateSpec, workload: Workload, share: float | None, room: int | None
    ) -> Launch:
        launch: Launch = self._result(self._actor.prepare.remote(spec, workload, share, room))
        return replace(launch, setup=msgspec.structs.replace(launch.setup, host=self.name))

    def measure(
        self,
        launch: Launch,
        order: JobOrder,
        upload: Upload,
        earlier: EarlierSteps,
        report: ProgressCallback,
    ) -> Measured:
        return self._stream(report, "measure", launch, order, upload, earlier)

    def ask(self, launch: Launch, plan: FetchPlan, report: ProgressCallback) -> Answers:
        return self._stream(report, "ask", launch, plan)

    def try_format(self, launch: Launch, trial: FormatTrial, report: ProgressCallback) -> Causes:
        return self._stream(report, "try_format", launch, trial)

    def stop(self) -> None:
        with suppress(HostLostError):  # then its guard stops the engine
            self._result(self._actor.stop.remote())

    def tuning_options(self, launch: Launch) -> tuple[str | None, float | None]:
        narrow_kv_cache, free_share = self._result(self._actor.tuning_options.remote(launch))
        return narrow_kv_cache, free_share

    def _stream(self, report: ProgressCallback, *arguments: Any) -> Generator[Any, None, None]:
        self._report = report
        value = self._result(self._actor.begin.remote(*arguments))
        while value is not None:
            yield value
            value = self._result(self._actor.advance.remote())

    def _result(self, pending: Any) -> Any:
        """Waits for a call's result. Meanwhile it relays progress, the log and any cancel."""
        cancel, heard_at = self._context.cancel, time.monotonic()
        try:
            while not ray.wait([pending], timeout=NEWS_EVERY_S)[0]:
                news = self._actor.news.remote(cancel.is_set())
                while not ray.wait([news], timeout=NEWS_EVERY_S)[0]:
                    if cancel.is_set() and time.monotonic() - heard_at > CANCEL_S:
                        raise CancelledError
                self._pass_on(ray.get(news))
                heard_at = time.monotonic()
            outcome: CallResult = ray.get(pending)
        except RayError as error:
            raise HostLostError(f"{self.name} went away.") from error
        self._pass_on(outcome.news)
        if cancel.is_set():  # which calls that are all brief would never have passed on
            self._actor.news.remote(True)
        if outcome.error:
            raise outcome.error
        return outcome.value

    def _pass_on(self, news: HostUpdate) -> None:
        if news.progress:
            self._report(*news.progress)
        if news.log:
            start = f"[{self.name}] ".encode()
            with self._context.log.open("ab", buffering=0) as file:
                file.write(b"".join(start + line for line in news.log.splitlines(keepends=True)))
