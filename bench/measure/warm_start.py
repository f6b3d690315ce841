"""Starts a launch's engine, and restarts it if the first start had to compile the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from bench.measure import gpu, model_flags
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
