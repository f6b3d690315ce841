"""Gives one side's benchmark and evaluation the same server, and starts it if need be."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from bench.measure import gpu
from bench.measure.address import Address, Credentials, address_with
from bench.measure.engine import Engine
from bench.measure.preflight import Launch
from bench.measure.warm_start import warm_engine

ProgressCallback = Callable[[str, float, float], None]
"""Receives the stage, the share done and the seconds left. It must return at once."""


@dataclass(frozen=True)
class JobContext:
    """What a measurement needs from whoever runs it."""

    cancel: Event
    log: Path
    mark: str
    """A token in the engine's environment, by which it can be found if its owner dies."""
    report: ProgressCallback
    credentials: Credentials | None = None


class Server(ExitStack):
    """One side's server. Its engine starts when it is first reached, and runs until this closes."""

    def __init__(self, around: JobContext) -> None:
        super().__init__()
        self.around = around
        self.launch: Launch | None = None
        self.engine: Engine | None = None
        self.other_memory_gib: float | None = None

    def reach(self, launch: Launch, stage: Callable[[str], None], timed: bool) -> Address:
        """Returns the server's address, after starting its engine if that is not running.

        `timed` says that it will be benchmarked, and so needs a warm start.
        """
        around = self.around
        if self.launch is None:
            self.launch, self.other_memory_gib = launch, gpu.read_cards(launch.cards).memory_gib
            if launch.executable:
                starting = warm_engine(launch, around.mark, around.log, around.cancel, stage, timed)
                self.engine = self.enter_context(starting)
                self.callback(around.report, "Stopping vLLM", 1, 0)
        if self.engine:
            return self.engine.address
        return address_with(launch.setup.endpoint or "", around.credentials)
