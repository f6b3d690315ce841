"""The main job on real vLLM: measure the default pair, deploy the winner, and use it.

The models are tiny random checkpoints under the catalogue's ids. Gemma 2's stores its tied head,
and has a chat template that adds a long system prompt.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.core import catalogue
from bench.core.paths import ROOT
from benchmarks.architectures import cache_checkpoint
from benchmarks.harness import TEST_ENGINE
from tests.deployments import free_ports, request, running, wait_until_served
from tests.helpers import printed_command

pytestmark = [pytest.mark.engine, pytest.mark.alone]
KEY, SLA = "the-key-of-this-test", "e2e:p50<=30s"
TICKETS = "text,label\n" + "".join(f"Ticket {n},{('billing', 'bug')[n % 2]}\n" for n in range(12))
SYSTEM_PROMPT = "Be kind and brief. " * 120


@pytest.fixture
def sizeup(need, tmp_path, pytestconfig, monkeypatch):
    """Runs a command in a process of its own, which sees only the tiny checkpoints."""
    if pytestconfig.getoption("--no-skips"):
        subprocess.run([ROOT / "scripts" / "install-test-engine"], check=True)
    need(list(TEST_ENGINE.glob("ready-*")), "The CPU build of vLLM")
    models, hub = catalogue.models(), tmp_path / "hub"
    with ThreadPoolExecutor() as pool:
        mistral = pool.submit(cache_checkpoint, models["mistral-7b"], hub)
        cache_checkpoint(models["gemma-2-9b"], hub, SYSTEM_PROMPT)
        mistral.result()
    (tmp_path / "tickets.csv").write_text(TICKETS)
    variables = {"HF_HUB_CACHE": hub, "HF_HUB_OFFLINE": 1, "VLLM_API_KEY": KEY}
    variables |= {"PATH": f"{TEST_ENGINE / 'bin'}:{os.environ['PATH']}", "PYTHONPATH": ROOT}
    variables |= {"SIZEUP_VLLM": TEST_ENGINE / "bin" / "vllm", "VLLM_CPU_KVCACHE_SPACE": 1}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    def run(command):
        words = [sys.executable, "-m", "bench", *shlex.split(command)[1:]]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_winner_of_two_measured_models_is_served_behind_nginx(sizeup, tmp_path):
    mistral, gemma = json.loads(
        sizeup(
            f"sizeup measure mistral-7b gemma-2-9b --precision 16-bit --sla '{SLA}' --budget 10 "
            "--task tickets.csv --instruction 'Name the topic.' --max-tokens 4 "
            """--extra-body '{"seed": 7}' --json"""
        )
    )
    assert [run["setup"]["settings"]["max_model_len"] for run in (mistral, gemma)] == [512, 1024]
    verdict = sizeup(
        f"sizeup compare {mistral['id']} {gemma['id']} --sla '{SLA}' --peak-rps 0.01 --spares 1 "
        "--price 200 --price 100"
    )
    port, log = free_ports(3), tmp_path / "serve.log"
    # Two CPU servers each need a machine, but for this test they can share one.
    printed = shlex.join(printed_command(verdict, "deploy"))
    assert " --format kubernetes " in printed
    deploy = f"sizeup {printed.replace(' --format kubernetes', '')} --port {port} --json"
    found = json.loads(sizeup(deploy))
    assert (found["run"], found["servers"]) == (gemma["id"], 2)

    with running(found["text"], log) as script:
        wait_until_served([port + 1, port + 2, port], KEY, script, log)
        body = found["request"] | {"stream": True, "ignore_eos": True}
        events = request(port, "/v1/chat/completions", body, KEY).read().decode().split("\n\n")
        assert (len(events) > 4, events[-2]) == (True, "data: [DONE]")
        assert "choices" in json.loads(subprocess.check_output(["bash", "-c", found["curl"]]))

        assert (
            request(port + 1, "/invocations", found["request"]).status == 200
        )  # why nginx is here
        routes = json.load(request(port + 1, "/openapi.json"))["paths"]
        assert "/invocations" in routes
        for path in routes:
            statuses = {request(port, path, body, method=x).status for x in ("GET", "POST")}
            assert statuses == {401}, path
        assert request(port, "/invocations", body, KEY).status == 404

        (checked,) = json.loads(sizeup(f"{found['check']} --json"))
        metrics = request(port + 1, "/metrics").read().decode()

        under_way = request(port, "/v1/chat/completions", body | {"max_tokens": 300}, KEY)
        script.terminate()
        assert '"finish_reason":"length"' in under_way.read().decode()
        assert script.wait(120) == 0

    assert checked["workload"]["upload"] == gemma["workload"]["upload"]
    assert checked["setup"]["settings"]["max_model_len"] == 4096
    assert checked["capacity_rps"]["value"] > 0
    assert {step["failed"] for step in checked["steps"]} == {0}
    assert (checked["evaluation"]["items"], checked["evaluation"]["failed"]) == (12, 0)

    sla = "ttft:p95<=2500ms,tpot:p95<=600ms,e2e:p95<=60s"
    rules = sizeup(f"sizeup deploy {gemma['id']} --format alerts --sla '{sla}'")
    watched = set(re.findall(r'(vllm:\w+)\{(model_name="[^"]*")', rules))
    assert len(watched) == 5
    assert [x for x in watched if not re.search(rf"^{x[0]}{{.*{x[1]}", metrics, re.M)] == []
    assert re.search(r'http_requests_total{handler="/v1/(chat/)?completions".*"2xx"', metrics)
