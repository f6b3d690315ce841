"""Running servers for the tests of `observe`: a /metrics page, and a history in the store."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from bench.observe.runs import observed_run
from bench.observe.scraping import history_of
from benchmarks import observed_servers
from benchmarks.observed_history import load, named
from benchmarks.observed_servers import Case, Server, arrivals
from benchmarks.tuning_servers import H100, RTX_4090

CHAT = Case("llama-3.1-8b", "int4", RTX_4090, 900, 200, "ttft:p95<=1000ms,tpot:p95<=50ms", 300)
QUICK = Case("llama-3.1-8b", "16-bit", H100, 100, 20, "ttft:p95<=250ms,tpot:p95<=50ms", 40)
TICK_S = 0.05
true_capacity = cache(lambda case: observed_servers.true_capacity(case, 4000))


@cache
def steady_readings(rps, seconds=20, seed=0):
    times_s = (
        arrivals(lambda at: np.full(len(at), float(rps)), seconds, seed) if rps else np.zeros(0)
    )
    return Server(QUICK).serve(times_s, seed, TICK_S, seconds)


def page_of(reading, model="chat", engine=0, prefix="vllm:"):
    labels = {"engine": str(engine), "model_name": model}
    return "".join(f"{named(series, labels, prefix)} {float(x)}\n" for series, x in reading.items())


def busy_page(rps=60, seed=0, **labels):
    """Returns the page of a server under steady load, as a function of the seconds."""
    readings = steady_readings(rps, seed=seed)
    return lambda at_s: page_of(readings[min(len(readings) - 1, int(at_s / TICK_S) + 20)], **labels)


@contextmanager
def metrics_server(page, authorization=None, root=None):
    """Serves `page(seconds since the first request)`, which may be an HTTP status instead.

    Its `seen` lists the method and path of each request.
    """
    seen, started = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.command, self.path))
            started.append(time.monotonic())
            body = page(started[-1] - started[0]) if self.path == "/metrics" else 404
            if self.path == "/v1/models" and root:
                body = json.dumps({"data": [{"id": "chat", "root": root}]})
            if authorization and self.headers["Authorization"] != authorization:
                body = 401
            self.send_response(body if isinstance(body, int) else 200)
            self.end_headers()
            self.wfile.write(str(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", seen
        try:
            yield server
        finally:
            server.shutdown()


@cache
def history_at(shares=(0.45,), case=CHAT, seconds=1200, burstiness=1.0):
    """Returns the history of replicas whose peaks are these shares of their true capacity."""
    engines = [
        dict(
            enumerate(
                observed_servers.watched(
                    case, share * true_capacity(case), seconds, n, 4, burstiness
                )
            )
        )
        for n, share in enumerate(shares)
    ]
    config = {"kv_cache_size_tokens": str(Server(case).engine.kv_tokens)}
    return history_of(case.checkpoint, engines, 4, [config] * len(shares))


@cache
def run_at(shares=(0.45,), case=CHAT, gpu="RTX 4090"):
    return observed_run(history_at(shares, case), gpu=gpu, sla=case.sla)


@cache
def growing_run(replicas=4, scale=1.0):
    """Returns 30 days of traffic that fills four replicas in 91 days, or `scale` times as much."""
    expected_rps = load(4 * scale * true_capacity(CHAT), 60, 0)
    traffic_rps = np.random.default_rng(0).poisson(60 * expected_rps) / 60
    history = replace(history_at(), traffic_rps=traffic_rps, traffic_step_s=60)
    return observed_run(history, gpu="RTX 4090", sla=CHAT.sla, replicas=replicas)
