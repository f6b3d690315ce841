"""Gives one candidate's benchmark and evaluation the same server, and starts it if need be."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from bench.measure import gpu, model_flags
from bench.measure.address import Address, Credentials, address_with
from bench.measure.engine import Engine, running_engine
from bench.measure.engine_command import engine_environment
from bench.measure.preflight import Launch

STILL_COLD = (
    "vLLM compiled the model again on its second start, so its KV cache may be smaller than "
    "usual. Check that its cache folder is writable and VLLM_DISABLE_COMPILE_CACHE is unset."
)


@contextmanager
def warm_engine(
    launch: Launch,
    mark: str,
    log: Path,
    cancel: Event,
    on_stage: Callable[[str], None],
    timed: bool,
) -> Iterator[Engine]:
    """Yields the running engine.

    If it will be `timed` and its first start compiles, it is started again, since compiling can
    cost 1 GiB of KV cache.
    """
    assert launch.executable is not None
    assert launch.checkpoint is not None
    environment = engine_environment(
        launch.executable,
        launch.cpu,
        mark,
        launch.setup.environment or (),
        launch.checkpoint.offline,
    )
    if model_flags.needs_gemma2_module(launch.setup.command):
        environment["PYTHONPATH"] = str(model_flags.GEMMA2_MODULE.parent)
    arguments = (launch.executable, launch.setup.command[1:], launch.checkpoint, environment, log)
    used_before_gib = gpu.read_cards(launch.cards).memory_gib
    try:
        with running_engine(*arguments, cancel, on_stage) as engine:
            if not (timed and engine.compiled):
                yield engine
                return
        gpu.wait_for_release(launch.cards, used_before_gib, cancel)
        with running_engine(
            *arguments, cancel, lambda stage: on_stage(f"{stage} again, warm")
        ) as engine:
            yield engine
    finally:
        gpu.wait_for_release(launch.cards, used_before_gib, cancel)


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
    """One candidate's server. Its engine starts on first use, and runs until this closes."""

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
