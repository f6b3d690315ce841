"""Identifies and stops processes safely, even after the system has reused their ids."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bench.core.paths import ROOT

MARK_VARIABLE = "SIZEUP_ENGINE_MARK"
GRACE_S = 5.0
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def python_environment() -> dict[str, str]:
    """Gives the environment for a child Python process that must import this copy of Sizeup."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": search_path}


def signals_that_stop() -> list[signal.Signals]:
    """Gives the signals that ask this process to stop, leaving out any that it ignores."""
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return [number for number in stop_signals if signal.getsignal(number) != signal.SIG_IGN]


def is_running(pid: int) -> bool:
    """Tells whether a process with this id exists and is not a zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def identity(pid: int | None = None) -> str:
    """Returns "pid:start:boot" for a process, which no later process with the same id shares.

    The start time is counted from the boot, so that setting the clock does not change it.
    """
    process = psutil.Process(pid)
    boot = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
    return f"{process.pid}:{process.create_time() - psutil.boot_time():.2f}:{boot}"


def is_alive(process: str) -> bool:
    """Tells whether the process with this `identity` is still running."""
    pid, started, *boot = process.split(":")
    try:
        _, started_now, boot_now = identity(int(pid)).split(":")
    except psutil.Error:
        return False
    is_same = abs(float(started_now) - float(started)) < 1.5 and boot in ([], [boot_now])
    return is_same and is_running(int(pid))


def is_frozen(process: str) -> bool:
    """Tells whether the process with this `identity` is suspended, as by Ctrl-Z."""
    with suppress(psutil.Error):
        return psutil.Process(int(process.partition(":")[0])).status() == psutil.STATUS_STOPPED
    return False


def kill(process: str) -> None:
    """Kills the process with that identity, and waits until it has gone."""
    while is_alive(process):
        with suppress(ProcessLookupError):
            os.kill(int(process.partition(":")[0]), signal.SIGKILL)
        time.sleep(0.05)


def marked(mark: str) -> list[psutil.Process]:
    """Returns every process whose environment has this mark, even if its parent has died."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK_VARIABLE) == mark:
                processes.append(process)
    return processes


def stop_marked(mark: str, leader: int | None = None, grace_s: float = GRACE_S) -> None:
    """Stops an engine: every process with the mark, and the rest of those processes' groups.

    They get SIGTERM, and SIGKILL after `grace_s`. `leader` is a child that has not been waited for,
    so its id cannot have been reused. No stored id is ever trusted, and psutil checks each
    process's start time again as it signals.
    """
    remaining: set[psutil.Process] = set()
    for stop_signal, wait_s in ((signal.SIGTERM, grace_s), (signal.SIGKILL, 3.0)):
        deadline, signalled = time.monotonic() + wait_s, set[psutil.Process]()
        while remaining := _with_groups({*marked(mark), *filter(_is_live, remaining)}, leader):
            for process in remaining - signalled:
                with suppress(psutil.Error):
                    process.send_signal(stop_signal)
            signalled |= remaining
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)


def _is_live(process: psutil.Process) -> bool:
    return process.is_running() and is_running(process.pid)


def _with_groups(members: set[psutil.Process], leader: int | None) -> set[psutil.Process]:
    """Returns every live process in the groups of these processes and of the leader, except ours.

    This is safe because a group's id cannot be reused while any member lives.
    """
    groups = {leader, *(_group_of(process.pid) for process in members)} - {None, os.getpgrp()}
    return {
        process
        for process in psutil.process_iter()
        if _group_of(process.pid) in groups and _is_live(process)
    }


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None
