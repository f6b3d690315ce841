"""Where one side's engine and its load run. It knows no store, and so may be on another host."""

from collections.abc import Generator
from dataclasses import replace
from typing import Protocol

from bench.evaluate.fetch import FetchPlan, FetchWarnings, Replies, fetch_replies
from bench.evaluate.timed_task import as_scored
from bench.measure import gpu
from bench.measure.preflight import Launch, narrow_kv_cache, prepare
from bench.measure.server import Report, Server, Surroundings
from bench.measure.session import Progress, WarmedUp, measure
from bench.order import Order, Side
from bench.step import Step
from bench.workload import Upload, Workload

Measured = Generator[WarmedUp | list[Step], None, None]
Answers = Generator[Replies | FetchWarnings, None, None]


class Station(Protocol):
    """Its engine starts when it is first needed, and is shared until `stop`."""

    def prepare(
        self, side: Side, workload: Workload, share: float | None, room: int | None
    ) -> Launch: ...

    def measure(
        self, launch: Launch, order: Order, upload: Upload, earlier: Progress, report: Report
    ) -> Measured: ...

    def ask(self, launch: Launch, plan: FetchPlan, report: Report) -> Answers: ...

    def stop(self) -> None: ...

    def leeway(self, launch: Launch) -> tuple[str | None, float | None]:
        """For a tuning: the 8-bit KV cache that would run, and the memory share that is free."""


class ThisMachine:
    def __init__(self, around: Surroundings) -> None:
        self.around = around
        self._server = Server(around)

    def prepare(
        self, side: Side, workload: Workload, share: float | None, room: int | None
    ) -> Launch:
        return prepare(side, workload, share, self.around.credentials, room)

    def measure(
        self, launch: Launch, order: Order, upload: Upload, earlier: Progress, report: Report
    ) -> Measured:
        around = replace(self.around, report=report)
        upload = as_scored(upload, launch, order, around.credentials, around.cancel)
        return measure(launch, order, upload, earlier, around, self._server)

    def ask(self, launch: Launch, plan: FetchPlan, report: Report) -> Answers:
        return fetch_replies(launch, self._server, plan, report)

    def stop(self) -> None:
        server, self._server = self._server, Server(self.around)
        server.close()

    def leeway(self, launch: Launch) -> tuple[str | None, float | None]:
        return narrow_kv_cache(launch), gpu.memory_share(launch.cards)
