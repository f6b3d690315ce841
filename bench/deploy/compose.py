"""Writes a deployment as a Docker Compose file."""

from typing import Any

from bench.deploy import nginx
from bench.deploy.files import (
    CONTAINER_CACHE,
    CONTAINER_MODULES,
    EVERY_ADDRESS,
    HF_TOKEN,
    HUB_TOKEN,
    START_S,
    DeploymentFile,
    as_yaml,
    health_command,
    without_expansion,
)
from bench.deploy.plan import API_KEY, STOP_S, DeployPlan
from bench.measure.model_flags import GEMMA2_MODULE


def compose(plan: DeployPlan) -> DeploymentFile:
    wishes = plan.wishes
    key = f"${{{API_KEY}:?{nginx.NO_KEY}}}" if wishes.has_nginx else f"${{{API_KEY}:-}}"
    services = {
        f"{plan.name}-{number}": _server(plan, gpus, key)
        for number, gpus in enumerate(plan.places().values(), 1)
    }
    if wishes.has_nginx:
        services["nginx"] = _nginx(plan, list(services), key)
    # Only the service that clients use has a published port.
    front = "nginx" if wishes.has_nginx else next(iter(services))
    services[front]["ports"] = [f"{wishes.address}:{wishes.port}:{wishes.port}"]
    document: dict[str, Any] = {"services": services, "volumes": {"cache": {}}}
    if plan.needs_gemma2_module:
        document["configs"] = {"gemma2": {"content": GEMMA2_MODULE.read_text()}}
    steps = [f"Secrets come from your environment, or a .env file beside this one. {HUB_TOKEN}"]
    if wishes.has_nginx:
        steps.append(f"Set {API_KEY} to the key that clients must send.")
    if plan.gpus:
        steps.append("Install the NVIDIA Container Toolkit.")
    return DeploymentFile(
        "compose.yaml", as_yaml(document), [*steps, "Run `docker compose up -d`."]
    )


def _server(plan: DeployPlan, gpus: list[str], key: str) -> dict[str, Any]:
    variables = {name: without_expansion(value) for name, value in plan.variables.items()}
    service: dict[str, Any] = {
        "image": plan.image,
        "entrypoint": ["vllm"],
        "command": list(map(without_expansion, plan.arguments(EVERY_ADDRESS, plan.wishes.port))),
        "environment": variables | {HF_TOKEN: f"${{{HF_TOKEN}:-}}", API_KEY: key},
        "volumes": [f"cache:{CONTAINER_CACHE}"],
        "shm_size": "8gb",
        "restart": "unless-stopped",
        "stop_grace_period": f"{STOP_S}s",
        "healthcheck": {
            "test": ["CMD", *health_command(plan.wishes.port)],
            "start_period": f"{START_S}s",
        },
    }
    if plan.folder:
        folder = without_expansion(plan.folder)
        mount = {"type": "bind", "source": folder, "target": folder, "read_only": True}
        service["volumes"].append(mount)
    if plan.needs_gemma2_module:
        target = f"{CONTAINER_MODULES}/{GEMMA2_MODULE.name}"
        service["configs"] = [{"source": "gemma2", "target": target}]
        service["environment"]["PYTHONPATH"] = CONTAINER_MODULES
    if gpus:
        device = {"driver": "nvidia", "device_ids": gpus, "capabilities": ["gpu"]}
        service["deploy"] = {"resources": {"reservations": {"devices": [device]}}}
    return service


def _nginx(plan: DeployPlan, names: list[str], key: str) -> dict[str, Any]:
    port = plan.wishes.port
    servers = [f"{name}:{port}" for name in names]
    start = nginx.start_script(str(port), servers, plan.routing, by_name=True)
    return {
        "image": nginx.IMAGE,
        "entrypoint": ["sh", "-c", without_expansion(start)],
        "environment": {API_KEY: key},
        "depends_on": names,
        "restart": "unless-stopped",
        "stop_signal": "SIGQUIT",
        "stop_grace_period": f"{STOP_S}s",
    }
