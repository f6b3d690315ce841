"""Each file of `sizeup deploy`, as its own tool reads it. No server is started."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
import yaml

from bench.deploy.alerts import BUCKETS_S, HISTOGRAMS
from bench.measure.installer import VLLM_VERSION
from bench.measure.model_flags import GEMMA2_MODULE
from benchmarks.harness import CACHE
from tests.deployments import CHECKPOINT, CPU_RUN, FLAGS, NASTY, add_gpu_run, free_ports, program

FOLDERS = [CACHE / "test-tools/compose/bin", CACHE / "test-tools/usr/bin", os.defpath]


@pytest.fixture
def tool(need, tmp_path):
    def run(name, *arguments, **variables):
        found = shutil.which(name, path=os.pathsep.join(map(str, FOLDERS))) or shutil.which(name)
        return subprocess.run(
            [need(found, name), *map(str, arguments)],
            cwd=tmp_path,
            env={"HOME": str(tmp_path), "PATH": os.defpath, **variables},
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def written(cli, tmp_path, no_hub):
    def write(run, form, *options):
        found = cli("deploy", run, "--format", form, *options, "--json").json
        (path := tmp_path / found["file_name"]).write_text(found["text"])
        return path

    return write


@pytest.fixture
def nasty(db, library):
    changes = {"model": NASTY, "checkpoint": f"/{NASTY}", "gpu": NASTY}
    changes["environment"] = (f"VLLM_USE_FLASHINFER_SAMPLER={NASTY}",)
    return add_gpu_run(db, library, "--reasoning-parser", NASTY, **changes)


def test_compose_reads_servers_on_their_own_cards_behind_one_port(tool, written, db, library):
    def config(*options, **variables):
        path = written(*options)
        return tool("docker-compose", "-f", path, "config", "--format", "json", **variables)

    secrets = {"HF_TOKEN": "mine", "VLLM_API_KEY": "k"}
    read = config(add_gpu_run(db, library), "compose", "--servers", 2, **secrets)
    assert (read.returncode, read.stderr) == (0, "")
    services = json.loads(read.stdout)["services"]
    nginx, first, second = (services[name] for name in sorted(services))
    assert first["command"][: 2 + len(FLAGS)] == ["serve", CHECKPOINT, *FLAGS]
    assert first["environment"]["HF_TOKEN"] == "mine"
    assert ("ports" in first, "ports" in second) == (False, False)
    assert {service["stop_grace_period"] for service in services.values()} == {"2m30s"}
    (port,), (device,) = nginx["ports"], second["deploy"]["resources"]["reservations"]["devices"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "8000", 8000)
    assert device["device_ids"] == ["2", "3"]
    assert config(CPU_RUN, "compose").returncode == 0
    assert "VLLM_API_KEY" in config(CPU_RUN, "compose", "--host", "0.0.0.0").stderr


def test_a_runs_text_stays_text_in_compose(tool, written, nasty):
    read = tool("docker-compose", "-f", written(nasty, "compose"), "config", "--format", "json")
    assert (read.returncode, read.stderr) == (0, "")
    # It prints a file to be read again, so each plain $ is doubled.
    (service,) = json.loads(read.stdout.replace("$$", "$"))["services"].values()
    assert NASTY in service["command"]
    assert service["environment"]["VLLM_USE_FLASHINFER_SAMPLER"] == NASTY
    assert service["volumes"][1]["source"] == f"/{NASTY}"


@pytest.mark.parametrize("options", [(), ("--servers", 2, "--host", "0.0.0.0")])
def test_systemd_verifies_the_unit_and_a_runs_text_stays_text(tool, written, nasty, options):
    path = written(nasty, "systemd", *options)
    if options:
        assert tool("bash", path, DESTDIR=str(path.parent)).returncode == 0
        installer = path.read_text()
        (nginx,), (path,) = (path.parent.rglob(x) for x in ("*-nginx.service", "*@.service"))
        assert tool("systemd-analyze", "verify", nginx).stderr == ""
        assert f"systemctl stop {nginx.stem}\nsystemctl restart " in installer
        assert re.search(r"After=.*@8001.service .*@8002.service", nginx.read_text())
    path = str(path).replace("@.", "@8002.")
    assert (plain := tool("systemd-analyze", "verify", path)).returncode == 0
    assert plain.stderr + plain.stdout == ""
    told = tool("systemd-analyze", "verify", path, SYSTEMD_LOG_LEVEL="debug").stdout
    assert f"Environment: VLLM_USE_FLASHINFER_SAMPLER={NASTY}\n" in told
    assert re.findall(r"\tUser: (.*)", told) == ["vllm"]
    port, cards = ("8002", "2,3") if options else ("8000", "0,1")
    assert f"Environment: GPUS_{port}={cards}\n" in told
    (start,) = re.findall(r"Command Line: /usr/bin/env .*", told)
    start = start.replace("\\", "")
    assert f"CUDA_VISIBLE_DEVICES=${{GPUS_{port}}}" in start
    assert start.endswith(f"--host 127.0.0.1 --port {port}")
    assert ("KillMode: mixed" in told, "TimeoutStopSec: 2min 30s" in told) == (True, True)
    assert "$$HOME $${HOME} $$$$ %h %% " in start  # $$ becomes $ as it starts


def test_the_manifest_holds_to_the_schema_of_kubernetes(written, nasty):
    from kubernetes_validate import ValidationError, validate

    for run in (CPU_RUN, "gemma-2-9b", nasty):
        text = written(run, "kubernetes", "--servers", 100).read_text()
        deployment, *others = yaml.safe_load_all(text)
        for document in (deployment, *others):
            validate(document, "1.37", strict=True)
            assert re.fullmatch(r"[a-z][a-z0-9-]{0,61}[a-z0-9]", document["metadata"]["name"])
    container, _ = deployment["spec"]["template"]["spec"]["containers"]
    assert deployment["spec"]["replicas"] == 100
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert NASTY.replace("$", "$$") in container["args"]
    container["arguments"] = []
    with pytest.raises(ValidationError):
        validate(deployment, "1.37", strict=True)


def test_kubernetes_keeps_the_only_replica_serving_and_its_engine_to_itself(written):
    servers, pods, balancer, service = yaml.safe_load_all(
        written("phi-4", "kubernetes").read_text()
    )
    assert servers["spec"]["strategy"] == {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    pod = servers["spec"]["template"]["spec"]
    vllm, guard = pod["containers"]
    assert (vllm["args"][-4:], "ports" in vllm) == (
        ["--host", "127.0.0.1", "--port", "8001"],
        False,
    )
    assert "server 127.0.0.1:8001 " in guard["command"][-1]
    assert pod["terminationGracePeriodSeconds"] > 120 + 10
    assert pods["spec"]["selector"] == servers["spec"]["selector"]["matchLabels"]
    assert service["spec"]["selector"] == balancer["spec"]["selector"]["matchLabels"]
    (front,) = balancer["spec"]["template"]["spec"]["containers"]
    assert f"server {pods['metadata']['name']}." in front["command"][-1]


def test_nginx_accepts_the_configuration_that_each_container_writes(tool, written, tmp_path, need):
    """Names that change their address need a newer nginx than Debian's."""
    (nginx,) = need(list(CACHE.glob("test-tools/nginx/bin/nginx")), "nginx 1.30")
    program(tmp_path / "nginx", f'#!/bin/sh\nexec {nginx} -e stderr -g "user root;" -t "$@"\n')
    program(tmp_path / "awk", "#!/bin/sh\necho 127.0.0.1\n")  # in place of /etc/resolv.conf
    options = ("--servers", 2, "--port", free_ports(3))
    services = yaml.safe_load(written("phi-4", "compose", *options).read_text())["services"]
    commands = [services["nginx"]["entrypoint"]]
    for document in yaml.safe_load_all(written("phi-4", "kubernetes", *options).read_text()):
        if document["kind"] == "Deployment":
            commands.append(document["spec"]["template"]["spec"]["containers"][-1]["command"])
    assert len(commands) == 3
    for _, _, script in commands:
        # The test must not listen on every address.
        script = script.replace("$$", "$").replace("listen ", "listen 127.0.0.1:")
        variables = {"PATH": f"{tmp_path}:{os.defpath}", "TMPDIR": str(tmp_path)}
        done = tool("sh", "-c", script, VLLM_API_KEY="k", **variables)
        assert "test is successful" in done.stderr, done.stderr


def test_every_format_brings_the_module_that_loads_gemma_2(tool, written, tmp_path):
    source, name = GEMMA2_MODULE.read_text(), GEMMA2_MODULE.name
    read = tool("docker-compose", "-f", written("gemma-2-9b", "compose"), "config", "--format=json")
    compose = json.loads(read.stdout)
    (service,) = compose["services"].values()
    (config,) = service["configs"]
    assert compose["configs"][config["source"]]["content"] == source
    assert config["target"] == f"{service['environment']['PYTHONPATH']}/{name}"

    servers, *_, modules = yaml.safe_load_all(written("gemma-2-9b", "kubernetes").read_text())
    vllm = servers["spec"]["template"]["spec"]["containers"][0]
    assert modules["data"] == {name: source}
    assert {"name": "PYTHONPATH", "value": vllm["volumeMounts"][-1]["mountPath"]} in vllm["env"]

    tool("bash", written("gemma-2-9b", "systemd"), DESTDIR=str(tmp_path))
    (unit,) = tmp_path.rglob("*.service")
    (folder,) = re.findall("Environment=PYTHONPATH=/(.*)", unit.read_text())
    assert (tmp_path / folder / name).read_text() == source


def series(model, ttft_late, failed, finished):
    """A server's counters, by the minute, for 600 requests in each."""
    own = f'job="vllm",instance="a",model_name={json.dumps(model)}'
    http = 'http_requests_total{job="vllm",instance="a",handler="/v1/chat/completions",status='
    steps = {
        f"vllm:num_requests_running{{{own}}}": 0,
        f'vllm:request_success_total{{{own},finished_reason="stop"}}': finished,
        f'{http}"2xx"}}': 600 - failed,
        f'{http}"5xx"}}': failed,
        **{
            f'{HISTOGRAMS["ttft"]}_bucket{{{own},le="{edge}"}}': count
            for edge, count in {1.0: 0, 2.5: 600 - ttft_late, 5.0: 600, "+Inf": 600}.items()
        },
    }
    return [{"series": name, "values": f"0+{step}x20"} for name, step in steps.items()]


def test_promtool_sees_each_rule_fire_just_past_its_limit(cli, tool, written, tmp_path):
    path = written(CPU_RUN, "alerts")
    assert tool("promtool", "check", "rules", "--lint-fatal", path).returncode == 0
    run = cli("runs", CPU_RUN, "--json").json[0]
    model, near = run["setup"]["checkpoint"], round(0.8 * 60 * run["capacity_rps"]["low"])
    cases = {
        None: series(model, 29, 5, near - 1),
        "VllmTtftOverSla": series(model, 31, 5, near - 1),
        "VllmFailuresOverSla": series(model, 29, 7, near - 1),
        "VllmNearCapacity": series(model, 29, 5, near + 1),
        "VllmAbsent": series("another", 600, 600, 600),
    }
    firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "15m"}
    tests = [
        {
            "interval": "1m",
            "input_series": given,
            "promql_expr_test": [
                firing
                | {"exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}] * bool(name)}
            ],
        }
        for name, given in cases.items()
    ]
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [path.name], "tests": tests}))
    result = tool("promtool", "test", "rules", "test.json")
    assert result.returncode == 0, result.stdout + result.stderr


def test_odd_limits_and_an_unknown_capacity_are_named(tool, written, nasty):
    path = written(nasty, "alerts", "--sla", "ttft:p99<=1ms,ttft:p50<=300ms,e2e:p99<=8000s")
    assert tool("promtool", "check", "rules", "--lint-fatal", path).returncode == 0
    text = " ".join(path.read_text().replace("\n#", "").split())
    assert (text.count("falls between"), "buckets of 250 and 500 ms" in text) == (1, True)
    assert ">= 7680" in text
    assert ("no rule warns of nearing it" in text, "VllmNearCapacity" in text) == (True, False)


@pytest.mark.engine
def test_the_histograms_and_buckets_are_those_of_the_pinned_vllm(need):
    (kept,) = need(list(CACHE.glob(f"engine-source/vllm-{VLLM_VERSION}.zip")), "vLLM's source")
    with zipfile.ZipFile(kept) as source:
        buckets, loggers = (
            source.read(f"vllm/v1/metrics/{name}.py").decode() for name in ("buckets", "loggers")
        )
    families = {"ttft": "time_to_first_token", "tpot": "inter_token_latency"}
    for metric, family in (families | {"e2e": "request_latency"}).items():
        assert re.search(rf'"{HISTOGRAMS[metric]}",\n.*\n\s*buckets={family}_buckets', loggers)
        edges = re.search(rf"{family.upper()}_BUCKETS: .* = \(([^)]*)\)", buckets)[1]
        assert tuple(map(float, edges.replace(",", " ").split())) == BUCKETS_S[metric]
