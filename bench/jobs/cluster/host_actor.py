"""The code that runs on a cluster's host: it reports what the host has, and runs an engine."""

import os
import secrets
import tempfile
import traceback
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple

import psutil
import ray

from bench import __version__
from bench.core.candidate import CandidateSpec
from bench.core.errors import EngineError, SizeupError
from bench.core.workload import Workload
from bench.formats import checkpoints
from bench.jobs.engine_guard import start_guard
from bench.jobs.engine_runner import LocalEngineRunner
from bench.measure import gpu
from bench.measure.engine_location import find_vllm
from bench.measure.preflight import Launch, expected_setup
from bench.measure.server import JobContext

MIXED = "Its cards differ. Start a Ray node for each kind, with CUDA_VISIBLE_DEVICES."
ANY_WORKLOAD = Workload(name="any", input_tokens=16, output_tokens=1)


def facts() -> dict[str, Any]:
    """Returns the fields of `Host` for this machine, and its version of Sizeup."""
    setup, problem = expected_setup(CandidateSpec(model="any"), ANY_WORKLOAD, None), None
    try:
        find_vllm()
    except EngineError as error:
        problem = str(error)
    return {
        "sizeup": __version__,
        "card": setup.gpu,
        "driver": setup.driver,
        "engine_version": setup.engine_version,
        "environment": setup.environment,
        "problem": MIXED if "+" in (gpu.describe_cards(gpu.visible_cards()) or "") else problem,
    }


class HostUpdate(NamedTuple):
    """What a host has to tell while it works."""

    progress: tuple[str, float, float] | None
    log: bytes
    """Whole lines that the engine has added."""


class CallResult(NamedTuple):
    """A call's result. Its error is a value, so that Ray neither wraps nor logs it."""

    value: Any
    error: SizeupError | None
    news: HostUpdate


class HostActor:
    """A Ray actor that wraps a `LocalEngineRunner`, for `RemoteEngineRunner` to drive.

    A step does not begin until the last one has been saved and `advance` is called.
    """

    def __init__(self, model: str) -> None:
        folder, mark = Path(tempfile.mkdtemp(prefix="sizeup-")), secrets.token_hex(8)
        self._guard, self._model = start_guard(mark, folder), model
        self._context = JobContext(Event(), folder / "engine.log", mark, self._report)
        self._context.log.touch()
        self._runner, self._log, self._lock = LocalEngineRunner(self._context), b"", Lock()
        self._logged = self._context.log.open("rb")
        self._progress: tuple[str, float, float] | None = None
        self._stream: Generator[Any, None, None] | None = None
        self._thread = ThreadPoolExecutor(1)  # an event loop stays on the thread that made it
        # Ray holds a worker to one thread, which the engine would inherit.
        with suppress(psutil.Error):
            if (parent := psutil.Process().parent()) and "OMP_NUM_THREADS" not in parent.environ():
                os.environ.pop("OMP_NUM_THREADS", None)

    def doing(self) -> tuple[str, str]:
        """Returns this node's id, and a line on what it is doing."""
        stage = self._progress[0] if self._progress else "Checking the model"
        return ray.get_runtime_context().get_node_id(), f"{self._model}: {stage}"

    def look(self) -> CallResult:
        """Returns this node's id, its free share of memory, and any warning that it is busy."""
        node, cards = self.doing()[0], gpu.visible_cards()

        def state() -> tuple[str, float | None, str | None]:
            # The driver may not have freed the last candidate's memory yet.
            gpu.wait_for_release(cards, gpu.BUSY_MEMORY_GIB, self._context.cancel, timeout_s=15)
            return node, gpu.memory_share(cards), gpu.busy_warning(cards)

        return self._outcome(state)

    def prepare(self, *arguments: Any) -> CallResult:
        def prepared() -> Launch:
            launch = self._runner.prepare(*arguments)
            checkpoints.check_disk(list(filter(None, [launch.checkpoint])))
            return replace(launch, cards=())  # whose handles mean nothing elsewhere

        return self._outcome(prepared)

    def tuning_options(self, launch: Launch) -> CallResult:
        return self._outcome(lambda: self._runner.tuning_options(_with_cards(launch)))

    def begin(self, method: str, launch: Launch, *arguments: Any) -> CallResult:
        """Calls one of the runner's generators, and returns the first value that it yields."""
        self._stream = getattr(self._runner, method)(_with_cards(launch), *arguments, self._report)
        return self.advance()

    def advance(self) -> CallResult:
        """Returns the next value of the call that was begun, or None at its end."""
        return self._outcome(lambda: next(self._stream, None) if self._stream else None)

    def stop(self) -> CallResult:
        def stopped() -> None:
            if self._stream:
                self._stream.close()
            self._runner.stop()

        return self._outcome(stopped)

    def news(self, cancel: bool = False) -> HostUpdate:
        """Returns the progress and the engine's new log lines, and takes a request to cancel."""
        if cancel:
            self._context.cancel.set()
        with self._lock:
            lines, end, self._log = (self._log + self._logged.read()).rpartition(b"\n")
        return HostUpdate(self._progress, lines + end)

    def _report(self, stage: str, share: float, left_s: float) -> None:
        self._progress = (stage, share, left_s)

    def _outcome(self, work: Callable[[], Any]) -> CallResult:
        try:
            return CallResult(self._thread.submit(work).result(), None, self.news())
        except SizeupError as error:
            return CallResult(None, error, self.news())
        except Exception as error:
            with self._context.log.open("a") as file:
                traceback.print_exc(file=file)
            failed = SizeupError(f"Sizeup failed there ({error}). The job's log has the details.")
            return CallResult(None, failed, self.news())


def _with_cards(launch: Launch) -> Launch:
    """Fills in this host's cards, whose handles cannot travel between hosts."""
    count = launch.setup.settings.tensor_parallel_size
    return replace(launch, cards=() if launch.cpu else tuple(gpu.visible_cards()[:count]))
