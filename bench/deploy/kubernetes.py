"""Writes a deployment as a Kubernetes manifest.

Any pod can reach any other in most clusters. So vLLM listens only on its pod's loopback, beside an
nginx that checks the key. A second nginx, behind the Service, picks a pod for each request.
"""

from typing import Any

from bench.deploy import nginx
from bench.deploy.files import (
    CONTAINER_CACHE,
    CONTAINER_MODULES,
    HF_TOKEN,
    HUB_TOKEN,
    START_S,
    DeploymentFile,
    as_yaml,
    health_command,
    without_expansion,
)
from bench.deploy.plan import API_KEY, STOP_S, DeployPlan
from bench.deploy.request import LOOPBACK
from bench.measure.model_flags import GEMMA2_MODULE

Object = dict[str, Any]
LEAVING_S = 10
"""A pod that is stopping takes requests for this long, until the others know that it has left."""
KEEP_SERVING = {"preStop": {"exec": {"command": ["sleep", str(LEAVING_S)]}}}
START_NEW_POD_FIRST = {"maxSurge": 1, "maxUnavailable": 0}
REPLACE_ONE_AT_A_TIME = {"maxSurge": 0, "maxUnavailable": 1}
"""This needs no spare GPU, and the other replicas go on serving."""


def kubernetes(plan: DeployPlan) -> DeploymentFile:
    name, port = plan.name, plan.wishes.port
    pods, balancer = f"{name}-servers", f"{name}-nginx"
    rollout = START_NEW_POD_FIRST if plan.servers == 1 else REPLACE_ONE_AT_A_TIME
    # nginx hashes a session to a server's name, and only SRV records give each pod its own name.
    lookup = " service=http" if plan.routing == "session_affinity" else f":{port}"
    every_pod = f"{pods}.{nginx.SEARCH_DOMAIN}{lookup}"
    to_pods = nginx.start_script(
        str(port), [every_pod], plan.routing, by_name=True, count=plan.servers
    )
    objects = [
        _deployment(name, plan.servers, rollout, _server_pod(plan)),
        _service(pods, name, port, clusterIP="None"),  # its name resolves to every ready pod
        _deployment(balancer, 2, START_NEW_POD_FIRST, {"containers": [_nginx(plan, to_pods)]}),
        _service(name, balancer, port),
    ]
    if plan.needs_gemma2_module:
        data = {GEMMA2_MODULE.name: GEMMA2_MODULE.read_text()}
        objects.append(_object("v1", "ConfigMap", name) | {"data": data})
    steps = [
        f"In a file named secrets.env, set {API_KEY} to the key that clients must send, as a "
        f"NAME=value line. {HUB_TOKEN}",
        f"Run `kubectl create secret generic {name} --from-env-file=secrets.env`, and apply this "
        "file.",
        f"To reach it from your own machine, run `kubectl port-forward service/{name} {port}`.",
    ]
    if plan.servers == 1 and plan.gpus:
        steps.append(
            "In an update, the old pod serves until the new one is ready, which takes a spare "
            "GPU. Without one, the update waits until you delete the old pod."
        )
    if plan.cpu and plan.servers > 1:
        steps.append(f"Each server takes a whole CPU, so the pods need {plan.servers:,} nodes.")
    if not plan.folder:
        steps.append("Each new pod downloads the model, unless you make `cache` a lasting volume.")
    return DeploymentFile(f"{name}.yaml", as_yaml(*objects), steps)


def _labels(name: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": name}


def _object(version: str, kind: str, name: str) -> Object:
    metadata = {"name": name, "labels": _labels(name)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata}


def _deployment(name: str, replicas: int, rollout: dict[str, int], pod: Object) -> Object:
    # A Service's links would set variables that start with VLLM_.
    shared = {"enableServiceLinks": False, "terminationGracePeriodSeconds": LEAVING_S + STOP_S}
    spec = {
        "replicas": replicas,
        "strategy": {"rollingUpdate": rollout},
        "progressDeadlineSeconds": START_S,
        "selector": {"matchLabels": _labels(name)},
        "template": {"metadata": {"labels": _labels(name)}, "spec": shared | pod},
    }
    return _object("apps/v1", "Deployment", name) | {"spec": spec}


def _service(name: str, deployment: str, port: int, **more: str) -> Object:
    ports = [{"name": "http", "port": port, "targetPort": "http"}]
    spec = {**more, "selector": _labels(deployment), "ports": ports}
    return _object("v1", "Service", name) | {"spec": spec}


def _secret(plan: DeployPlan, name: str, optional: bool = False) -> Object:
    reference = {"name": plan.name, "key": name, "optional": optional}
    return {"name": name, "valueFrom": {"secretKeyRef": reference}}


def _nginx(plan: DeployPlan, start_script: str) -> Object:
    return {
        "name": "nginx",
        "image": nginx.IMAGE,
        "command": ["sh", "-c", without_expansion(start_script)],
        "env": [_secret(plan, API_KEY)],
        "ports": [{"name": "http", "containerPort": plan.wishes.port}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
        "readinessProbe": {"tcpSocket": {"port": "http"}},
        "lifecycle": KEEP_SERVING,
    }


def _server_pod(plan: DeployPlan) -> Object:
    port, variables = plan.wishes.port + 1, plan.variables
    volumes: list[Object] = [
        {"name": "cache", "emptyDir": {}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}},
    ]
    mounts: list[Object] = [
        {"name": "cache", "mountPath": CONTAINER_CACHE},
        {"name": "shm", "mountPath": "/dev/shm"},
    ]
    if plan.folder:
        volumes.append({"name": "model", "hostPath": {"path": plan.folder, "type": "Directory"}})
        mounts.append({"name": "model", "mountPath": plan.folder, "readOnly": True})
    if plan.needs_gemma2_module:
        volumes.append({"name": "modules", "configMap": {"name": plan.name}})
        mounts.append({"name": "modules", "mountPath": CONTAINER_MODULES, "readOnly": True})
        variables["PYTHONPATH"] = CONTAINER_MODULES
    environment = [
        {"name": name, "value": without_expansion(value)} for name, value in variables.items()
    ]
    probe = {"exec": {"command": health_command(port)}, "timeoutSeconds": 5}
    vllm = {
        "name": "vllm",
        "image": plan.image,
        "command": ["vllm"],
        "args": list(map(without_expansion, plan.arguments(LOOPBACK, port))),
        "env": [*environment, _secret(plan, HF_TOKEN, optional=True), _secret(plan, API_KEY)],
        "volumeMounts": mounts,
        "startupProbe": probe | {"periodSeconds": 10, "failureThreshold": START_S // 10},
        "readinessProbe": probe,
        "livenessProbe": probe | {"failureThreshold": 6},
        "lifecycle": KEEP_SERVING,
    }
    # A pod that requests nothing is the first to be evicted.
    resources: Object = {"requests": {"cpu": "2", "memory": "8Gi"}}
    if plan.gpus:
        resources["limits"] = {"nvidia.com/gpu": str(plan.gpus)}
    vllm["resources"] = resources
    guard = nginx.start_script(str(plan.wishes.port), [f"{LOOPBACK}:{port}"], with_metrics=True)
    pod: Object = {"containers": [vllm, _nginx(plan, guard)], "volumes": volumes}
    if plan.cpu and plan.servers > 1:  # each was counted as having a machine's whole CPU
        apart = {
            "labelSelector": {"matchLabels": _labels(plan.name)},
            "topologyKey": "kubernetes.io/hostname",
        }
        rule = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
        pod["affinity"] = {"podAntiAffinity": rule}
    return pod
