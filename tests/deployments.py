"""Runs to deploy, and what a generated script would start."""

import http.client
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from secrets import token_hex

from msgspec.structs import replace

from bench.core import processes
from bench.core.setups import EngineSettings, Setup
from bench.store import runs
from benchmarks.harness import eventually, free_port

CPU_RUN = "cpu-smollm2-135m"
CHECKPOINT, REVISION = "mistralai/Mistral-7B-Instruct-v0.3", "a" * 40
NASTY = "a b'\"; $(touch x) `id` $HOME ${HOME} $$ %h %% {{ .X }} \\ #\n[Service]\nUser=root: ü\\"
FLAGS = (
    *("--disable-uvicorn-access-log", "--revision", REVISION),
    *("--tensor-parallel-size", "2", "--max-num-batched-tokens", "4096"),
    *("--kv-cache-dtype", "fp8"),
)


def add_gpu_run(db, library, *flags, label="", model="Mistral 7B", **changes):
    """The CPU run's steps under a set-up on two cards. Gives its id."""
    checkpoint = changes.get("checkpoint", CHECKPOINT)
    own = ("--host", "127.0.0.1", "--max-model-len", "1024", "--generation-config", "vllm")
    setup = Setup(
        checkpoint=checkpoint,
        revision=REVISION,
        settings=EngineSettings(precision="16-bit", max_model_len=1024, tensor_parallel_size=2),
        engine="vllm",
        engine_version="0.35.0",
        command=("vllm", "serve", checkpoint, *own, *FLAGS, *flags),
        gpu="2 × RTX 3090",
        environment=("VLLM_USE_FLASHINFER_SAMPLER=0",),
        kv_cache_tokens=20_000,
    )
    run = replace(library[CPU_RUN], id="mine", model=model, label=label, built_in=False)
    runs.add_run(db, replace(run, setup=replace(setup, **changes)))
    return run.id


FAKE_VLLM = """\
import glob, json, os, sys, time
os.write(1, json.dumps([sys.argv[1:], dict(os.environ)]).encode() + b"\\n")
open(f"{sys.argv[0]}.{os.getpid()}.started", "w").close()
while len(glob.glob(f"{sys.argv[0]}.*.started")) < int(os.environ["SERVERS"]):
    time.sleep(0.01)
"""
FAKE_NGINX = """\
import os, signal
signal.signal(signal.SIGQUIT, lambda *_: os._exit(0))
signal.pause()
"""


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def started_by(script, folder, servers=1, **variables):
    """Each server's arguments and variables, from a `vllm` that only reports them."""
    program(folder / "vllm", f"#!{sys.executable} -S\n{FAKE_VLLM}")
    program(folder / "nginx", f"#!{sys.executable} -S\n{FAKE_NGINX}")
    environment = {"PATH": f"{folder}:{os.defpath}", "SERVERS": str(servers), **variables}
    done = subprocess.run(
        ["bash", "-c", script], env=environment, cwd=folder, capture_output=True, text=True
    )
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda server: server[0])


def free_ports(count):
    """The first of so many free ports in a row."""
    while True:
        first = free_port()
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


@contextmanager
def running(script, log, **variables):
    """Runs a generated script, and leaves none of its processes behind."""
    mark = token_hex(8)
    environment = os.environ | {processes.MARK_VARIABLE: mark, "SPT_NOENV": "1"} | variables
    with log.open("w") as file:
        process = subprocess.Popen(
            ["bash", "-c", script],
            env=environment,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.terminate()  # nginx overwrites its environment, so no mark finds it
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        processes.stop_marked(mark, process.pid if process.poll() is None else None)


def request(port, path, body=None, key=None, method=None, session=None):
    """The response, with its body still to be read."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    headers |= {"X-Session-Id": session} if session else {}
    method = method or ("POST" if body else "GET")
    connection.request(method, path, body and json.dumps(body), headers)
    return connection.getresponse()


def wait_until_served(ports, key, process, log):
    def answers(port):
        assert process.poll() is None, log.read_text()[-3000:]
        with suppress(OSError):
            return request(port, "/v1/models", key=key).status == 200

    for port in ports:
        eventually(partial(answers, port), 600)
