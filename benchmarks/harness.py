"""What the benchmark scripts share: pinned processes, their CPU and memory, and steal time."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from huggingface_hub import snapshot_download

from bench.core.paths import ROOT
from bench.formats.checkpoints import latest_revision
from bench.measure.address import parse_address
from bench.observe.access import address_to_read

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sizeup")
TEST_ENGINE = CACHE / "test-engine"
TEST_PROGRAMS = CACHE / "test-tools" / "usr" / "bin"


@dataclass(frozen=True)
class Outcome:
    stdout: str
    cpu_s: float
    peak_mb: float
    steal_pct: float


def free_port():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]


def eventually(check, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def downloaded(repository):
    """The folder of the revision that Sizeup would run."""
    files, revision = ["*.json", "*.txt", "model.safetensors"], latest_revision(repository)
    return Path(snapshot_download(repository, revision=revision, allow_patterns=files))


def stand_in_engine(folder):
    """An executable that puts the test server in vLLM's place."""
    executable = folder / "engine" / "bin" / "vllm"
    executable.parent.mkdir(parents=True)
    executable.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/tests/ruler.py" "$@"\n')
    executable.chmod(0o755)
    return executable


def stand_in_model(folder, config=None, **behaviour):
    """A model folder that tells the stand-in engine how to behave."""
    folder.mkdir()
    behaviour = {"ttft_ms": 20, "tpot_ms": 2, "slots": 2} | behaviour
    (folder / "config.json").write_text(json.dumps({"ruler": behaviour, **(config or {})}))
    return str(folder)


def on_core(core):
    return None if core is None else lambda: os.sched_setaffinity(0, {core})


def steal_meter():
    """Returns a function that gives the share of CPU time that the host has taken since now."""
    before, started = psutil.cpu_times().steal, time.monotonic()
    return lambda: (
        (psutil.cpu_times().steal - before) / (time.monotonic() - started) / os.cpu_count()
    )


def run(command, core=None, cwd=ROOT, **environment):
    steal = steal_meter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [str(part) for part in command],
            stdout=output,
            stderr=subprocess.STDOUT if "bench" in command[1:2] else errors,
            preexec_fn=on_core(core),
            env=os.environ | {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"} | environment,
            cwd=cwd,
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        stdout = output.read()
        if status:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{stdout[-3000:]}{errors.read()[-3000:]}")
    return Outcome(stdout, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, 100 * steal())


def sizeup(store, *arguments, core=None):
    """The outcome of a command, and the first run in its JSON."""
    command = [sys.executable, "-m", "bench", *arguments, "--json"]
    outcome = run(command, core, SIZEUP_STORE=str(store))
    return outcome, json.loads(outcome.stdout)[0]


def peer(executable, url, *arguments, core=None):
    """The outcome of `bench serve` in one of vLLM's two clients, and its result file."""
    with tempfile.TemporaryDirectory() as folder:
        command = [executable, "bench", "serve", "--base-url", url, "--dataset-name", "random"]
        command += ["--ignore-eos", "--save-result", "--result-dir", folder]
        outcome = run([*command, "--result-filename", "result.json", *arguments], core)
        return outcome, json.loads((Path(folder) / "result.json").read_text())


@contextmanager
def ruler(*arguments, script=ROOT / "tests" / "ruler.py", core=None):
    port = free_port()
    command = [sys.executable, script, "--port", str(port), *map(str, arguments)]
    process = subprocess.Popen(command, preexec_fn=on_core(core))
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def fetch(url, path):
    return json.loads(parse_address(url).get(path)[1])


@contextmanager
def server(command, url, ready_path, login=None, **environment):
    """Runs a server until the block ends, once `ready_path` answers."""
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def is_up():
        assert process.poll() is None, f"{command[0]} did not start"
        with suppress(OSError):
            return address_to_read(url, login, (), None).get(ready_path)[0] == 200

    try:
        eventually(is_up, 300)
        yield url
    finally:
        process.terminate()
        process.wait()


def real_engine(model, *flags):
    """Serves a model with the test engine, which is real vLLM on the CPU."""
    port = free_port()
    command = [TEST_ENGINE / "bin" / "vllm", "serve", downloaded(model), "--host", "127.0.0.1"]
    command += ["--port", port, "--served-model-name", model, "--max-model-len", 2048]
    variables = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_CPU_KVCACHE_SPACE": "1"}
    url = f"http://127.0.0.1:{port}"
    return server([*command, "--enforce-eager", *flags], url, "/v1/models", **variables)


def real_prometheus(folder, targets=(), scrape_s=5, web_config=None, login=None):
    """Serves the history in `folder` with real Prometheus, which also scrapes these servers."""
    hosts = [parse_address(url).host_and_port for url in targets]
    job = {"job_name": "vllm", "static_configs": [{"targets": hosts}]}
    settings = {"global": {"scrape_interval": f"{scrape_s}s"}, "scrape_configs": [job]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    command = [TEST_PROGRAMS / "prometheus", f"--config.file={folder / 'prometheus.yml'}"]
    command += [f"--storage.tsdb.path={folder / 'data'}", "--storage.tsdb.retention.time=1y"]
    command += [f"--web.listen-address={address}", f"--web.config.file={web_config or ''}"]
    return server(command, f"http://{address}", "/-/ready", login)
