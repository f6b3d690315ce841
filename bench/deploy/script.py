"""Writes a deployment as a bash script."""

import shlex

from bench.deploy import nginx
from bench.deploy.files import HUB_TOKEN, DeploymentFile, here_document
from bench.deploy.plan import API_KEY, DeployPlan
from bench.deploy.request import LOOPBACK
from bench.measure.installer import MIN_DRIVER, PYTHON_VERSIONS
from bench.measure.model_flags import GEMMA2_MODULE

STOP_TOGETHER = """\
work=$(mktemp -d)
nginx= servers=()
stop() {
  trap '' INT TERM HUP
  # nginx finishes its requests first, because a vLLM that is stopping drops new ones.
  while kill -QUIT "$nginx" 2>/dev/null; do sleep 0.2; done
  kill -TERM "${servers[@]}" 2>/dev/null
  wait
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 0' INT TERM HUP"""
OWN_GROUPS = "set -m  # Ctrl-C then reaches only this script, which stops the rest in good order."
WAIT = """\
wait -n
echo "A server stopped, so the rest are stopping too. Its own message is above." >&2
exit 1"""


def install_steps(plan: DeployPlan, folder: str) -> list[str]:
    """Says how to install the plan's vLLM in a new virtual environment."""
    needs = "a C compiler" if plan.cpu else f"a C compiler and NVIDIA driver {MIN_DRIVER} or later"
    pythons = " ".join(f"python{version}" for version in PYTHON_VERSIONS)
    if plan.build:
        install = (
            f"Install the {plan.build} build of vLLM {plan.release} with `{folder}/bin/pip`, as "
            "vLLM's installation guide describes."
        )
    else:
        install = f"Install vLLM: `{folder}/bin/pip install vllm=={plan.version}`."
    return [
        f"Install Python {PYTHON_VERSIONS[-1]} to {PYTHON_VERSIONS[0]} with its headers and venv "
        f"module. Ubuntu 22.04's own Python is too old. vLLM also needs {needs}.",
        "Make an environment with the newest such Python that you have: "
        f"`$(command -v {pythons} | head -1) -m venv {folder}`.",
        install,
    ]


def script(plan: DeployPlan) -> DeploymentFile:
    commands = [_server_command(plan, port, gpus) for port, gpus in plan.places().items()]
    if plan.wishes.has_nginx or plan.needs_gemma2_module:
        parts = _with_helpers(plan, commands)
    else:
        parts = [f"exec {commands[0]}"]
    steps = install_steps(plan, "vllm-env")
    if plan.wishes.has_nginx:
        steps.append(f"Install nginx, and set {API_KEY} to the key that clients must send.")
    steps.append(
        f"Run `. vllm-env/bin/activate`, then run this file with bash. Ctrl-C stops it. {HUB_TOKEN}"
    )
    return DeploymentFile("serve.sh", "\n\n".join(parts) + "\n", steps)


def _server_command(plan: DeployPlan, port: int, gpus: list[str]) -> str:
    variables = plan.host_variables | ({"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {})
    settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    if plan.needs_gemma2_module:
        settings.append('PYTHONPATH="$work"')
    command = shlex.join(["vllm", *plan.arguments(plan.engine_address, port)])
    return " ".join(["env", *settings, command])


def _with_helpers(plan: DeployPlan, commands: list[str]) -> list[str]:
    """Returns the parts of a script that writes its helper files, then runs every process."""
    wishes, parts = plan.wishes, [STOP_TOGETHER]
    starts = [f"{command} &\nservers+=($!)" for command in commands]
    if plan.needs_gemma2_module:
        parts.append(here_document(f'"$work/{GEMMA2_MODULE.name}"', GEMMA2_MODULE.read_text()))
    if wishes.has_nginx:
        servers = [f"{LOOPBACK}:{port}" for port in plan.places()]
        start = nginx.start_script(f"{wishes.address}:{wishes.port}", servers, plan.routing)
        parts.insert(0, nginx.CHECK_KEY)
        parts.append(here_document('"$work/nginx.sh"', start))
        starts.append('TMPDIR="$work" sh "$work/nginx.sh" &\nnginx=$!')
    return [*parts, OWN_GROUPS, *starts, WAIT]
