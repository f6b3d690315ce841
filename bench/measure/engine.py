"""Starts `vllm serve` on a free loopback port, waits until it is healthy, and stops it."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from bench.core.errors import CancelledError, EngineDiedError, EngineError
from bench.core.model_shape import GIB
from bench.core.processes import MARK_VARIABLE, stop_marked
from bench.formats.checkpoints import Checkpoint, cached_bytes
from bench.measure.address import Address
from bench.measure.engine_log import COMPILED, explain_exit

STALL_S = 600.0
"""How long a starting engine may neither log nor download before it counts as hung."""


@dataclass(frozen=True)
class Engine:
    """A vLLM process that Sizeup started."""

    address: Address
    process: subprocess.Popen[bytes]
    log: Path
    log_start: int
    compiled: bool = False
    """Whether this start compiled the model, where later ones will find it in vLLM's cache."""

    def logged(self) -> str:
        """Returns what the engine has logged since `log_start`."""
        with self.log.open("rb") as file:
            file.seek(self.log_start)
            return file.read().decode(errors="replace")

    def check_running(self, had_started: bool = True) -> None:
        """Raises EngineError, with the cause from the log, if the process has exited."""
        if self.process.poll() is not None:
            raise explain_exit(self.logged(), self.process.returncode, had_started)

    def check_healthy(self, cancel: Event) -> None:
        """Raises EngineError unless the engine is healthy, or becomes so within ten seconds.

        Call it after failed requests: vLLM's API server outlives its engine process by some
        seconds.
        """
        self.check_running()
        if _healthy(self.address, timeout_s=2):
            return
        for _ in range(40):
            if cancel.wait(0.25):
                raise CancelledError("Cancelled.")
            self.check_running()
            if _healthy(self.address):
                return
        raise EngineDiedError("vLLM stopped being healthy. The engine log has the details.")


@contextmanager
def running_engine(
    executable: Path,
    arguments: Sequence[str],
    checkpoint: Checkpoint,
    environment: dict[str, str],
    log: Path,
    cancel: Event,
    on_stage: Callable[[str], None],
) -> Iterator[Engine]:
    """Starts vLLM, yields it once it is healthy, and stops all its processes afterwards."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    with log.open("ab") as file:
        log_start = file.tell()
        try:
            process = subprocess.Popen(
                [executable, *arguments, "--port", str(port)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise EngineError(f"Cannot run {executable}: {error.strerror}.") from error
    try:
        engine = Engine(Address("127.0.0.1", port, False, ""), process, log, log_start)
        _wait_until_healthy(engine, checkpoint, cancel, on_stage)
        # What it logged while starting cannot explain a later stop.
        yield replace(engine, log_start=log.stat().st_size, compiled=COMPILED in engine.logged())
    finally:
        stop_marked(environment[MARK_VARIABLE], process.pid if process.returncode is None else None)
        process.poll()


def _wait_until_healthy(
    engine: Engine, checkpoint: Checkpoint, cancel: Event, on_stage: Callable[[str], None]
) -> None:
    on_disk = 0 if checkpoint.is_folder else cached_bytes(checkpoint.name)
    activity, active_at = (0, 0), time.monotonic()
    while not _healthy(engine.address):
        engine.check_running(had_started=False)
        fetched = 0 if checkpoint.is_folder else cached_bytes(checkpoint.name) - on_disk
        if 0 < fetched < checkpoint.download_bytes:
            on_stage(
                f"Downloading, {fetched / GIB:.1f} of {checkpoint.download_bytes / GIB:.1f} GiB"
            )
        else:
            on_stage("Starting vLLM")
        if (latest := (engine.log.stat().st_size, fetched)) != activity:
            activity, active_at = latest, time.monotonic()
        elif time.monotonic() - active_at > STALL_S:
            raise EngineError(
                f"vLLM hung while starting: it did nothing for {STALL_S:g} s. The end of the "
                "engine log shows where. Try again, or try a smaller model."
            )
        if cancel.wait(0.25):
            raise CancelledError("Cancelled.")


def _healthy(address: Address, timeout_s: float = 1) -> bool:
    try:
        return address.get("/health", timeout_s)[0] == 200
    except OSError:
        return False
