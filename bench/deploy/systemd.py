"""Writes a deployment as a systemd unit, or as a script that installs several files."""

import json
import shlex

from bench.deploy import nginx
from bench.deploy.files import HUB_TOKEN, DeploymentFile, here_document, without_expansion
from bench.deploy.plan import API_KEY, STOP_S, DeployPlan
from bench.deploy.request import LOOPBACK
from bench.deploy.script import install_steps
from bench.measure.model_flags import GEMMA2_MODULE

UNITS, SECRETS = "/etc/systemd/system", "/etc/vllm/secrets.env"


def systemd(plan: DeployPlan) -> DeploymentFile:
    """Writes the unit, or a script that installs it along with any other files that it needs.

    With several servers, the unit is a template whose instances are their ports.
    """
    wishes, own_folder = plan.wishes, f"/etc/vllm/{plan.name}"
    if plan.servers > 1:
        unit, started = f"{plan.name}@.service", [f"{plan.name}@{port}" for port in plan.places()]
    else:
        unit, started = f"{plan.name}.service", [plan.name]
    server = _server_unit(plan, own_folder)
    others = {}
    if plan.needs_gemma2_module:
        others[f"{own_folder}/{GEMMA2_MODULE.name}"] = GEMMA2_MODULE.read_text()
    if wishes.has_nginx:
        servers = [f"{LOOPBACK}:{port}" for port in plan.places()]
        listen, script = f"{wishes.address}:{wishes.port}", f"{own_folder}/nginx.sh"
        others[script] = nginx.start_script(listen, servers, plan.routing)
        others[f"{UNITS}/{plan.name}-nginx.service"] = _nginx_unit(plan, script, started)
        started.append(f"{plan.name}-nginx")
    steps = [
        "As root, run `useradd --system --home-dir /var/lib/vllm vllm`.",
        *install_steps(plan, _environment_folder(plan)),
        f"Secrets go in {SECRETS} as NAME=value lines, for root alone to read. {HUB_TOKEN}",
    ]
    if wishes.has_nginx:
        steps.append(
            f"Install nginx. In that file, set {API_KEY} to the key that clients must send."
        )
    if not others:
        steps.append(f"Save this as {UNITS}/{unit}, and run `systemctl enable --now {plan.name}`.")
        return DeploymentFile(unit, server, steps)
    steps.append("Run this file with bash, as root. It installs the units and starts them.")
    installer = _installer({f"{UNITS}/{unit}": server} | others, own_folder, started)
    return DeploymentFile(f"install-{plan.name}.sh", installer, steps)


def _installer(files: dict[str, str], own_folder: str, started: list[str]) -> str:
    parts = [
        "set -eu\numask 022\n"
        "# Set DESTDIR to write the files under another folder, and start nothing.\n"
        f'mkdir -p "${{DESTDIR:=}}{UNITS}" "$DESTDIR{own_folder}"',
        *(here_document(f'"$DESTDIR{path}"', text) for path, text in files.items()),
        '[ -z "$DESTDIR" ] || exit 0\n'
        "systemctl daemon-reload\n"
        f"systemctl enable {' '.join(started)}\n"
        # nginx, if any, is last in the list. It must finish its requests before a server stops.
        f"systemctl stop {started[-1]}\n"
        f"systemctl restart {' '.join(started)}",
    ]
    return "\n\n".join(parts) + "\n"


def _environment_folder(plan: DeployPlan) -> str:
    return f"/opt/vllm-{plan.release}"


def _server_unit(plan: DeployPlan, own_folder: str) -> str:
    home, places = _environment_folder(plan), plan.places()
    port = "%i" if plan.servers > 1 else str(next(iter(places)))
    # Kernels that are compiled at start-up need the environment's own ninja.
    variables = plan.host_variables | {"PATH": f"{home}/bin:/usr/local/bin:/usr/bin:/bin"}
    variables |= {f"GPUS_{number}": ",".join(gpus) for number, gpus in places.items() if gpus}
    if plan.needs_gemma2_module:
        variables["PYTHONPATH"] = own_folder
    start = ["/usr/bin/env"]
    if plan.gpus:
        start.append(f"CUDA_VISIBLE_DEVICES=${{GPUS_{port}}}")
    *arguments, _ = plan.arguments(plan.engine_address, 0)
    start += [
        f"{home}/bin/vllm",
        *(_word(without_expansion(argument)) for argument in arguments),
        port,
    ]
    service = [
        "StateDirectory=vllm",
        *(f"Environment={_word(f'{name}={value}')}" for name, value in variables.items()),
        f"EnvironmentFile=-{SECRETS}",
        f"ExecStart={' '.join(start)}",
    ]
    return _unit(f"{plan.name} on port {port}", [], service)


def _nginx_unit(plan: DeployPlan, script: str, servers: list[str]) -> str:
    service = [
        "PrivateTmp=true",
        f"EnvironmentFile={SECRETS}",
        f"ExecStart=/bin/sh {script}",
        "KillSignal=SIGQUIT",
    ]
    return _unit(
        f"nginx in front of {plan.name}", [f"{server}.service" for server in servers], service
    )


def _unit(description: str, after: list[str], service: list[str]) -> str:
    lines = [
        "[Unit]",
        f"Description={description}",
        "Wants=network-online.target",
        f"After={' '.join(['network-online.target', *after])}",
        "",
        "[Service]",
        "User=vllm",
        *service,
        "# Only the main process is asked to stop, so that it can finish its requests first.",
        "KillMode=mixed",
        f"TimeoutStopSec={STOP_S}",
        "Restart=always",
        "RestartSec=10",
        "LimitNOFILE=65536",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "\n".join([*lines, ""])


def _word(text: str) -> str:
    """Quotes a word for a unit. systemd reads JSON's escapes in double quotes, and % before."""
    is_plain = shlex.quote(text) == text
    return (text if is_plain else json.dumps(text, ensure_ascii=False)).replace("%", "%%")
