"""Works out what a deployment serves and how, whatever the format of its file."""

import ipaddress
import re
from typing import Any, NamedTuple, get_args

from msgspec import Struct

from bench import wording
from bench.core import request_body, thinking
from bench.core.errors import InputError, check_range
from bench.core.evaluation import Evaluation
from bench.core.fleet import Routing, routing_for
from bench.core.run import Run, run_id
from bench.core.setups import CONTEXT, REASONING_PARSER, Setup
from bench.core.sla import Sla
from bench.core.task import Task
from bench.deploy import recorded_command
from bench.deploy.request import FIRST_PORT, LOOPBACK, Format
from bench.measure import model_flags
from bench.measure.engine_command import CPU_KV_CACHE_GIB, FLASHINFER_SAMPLER
from bench.measure.engine_versions import (
    DRAINS_ON_SHUTDOWN,
    PICKS_CONTEXT,
    SETS_TEMPLATE_DEFAULTS,
    version_at_least,
)
from bench.measure.installer import VLLM_VERSION
from bench.stats.capacity_result import Capacity

API_KEY = "VLLM_API_KEY"
MOST_SERVERS, MOST_ON_A_HOST = 10_000, 64
DRAIN_S = 120
"""How long the requests that are under way may go on after a server is told to stop."""
STOP_S = DRAIN_S + 30
FIXED_VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": LOOPBACK,  # or the engine's own sockets listen on every address
    "GLOO_SOCKET_IFNAME": "lo",
}


class DeployOptions(Struct, frozen=True, kw_only=True):
    """How the user wants a run served. None means that they did not say."""

    format: Format = "command"
    servers: int | None = None
    max_model_len: int | None = None
    host: str | None = None
    port: int = FIRST_PORT
    sla: Sla = Sla()
    utilisation: float = 0.8
    trust_remote_code: bool = False
    counted_from: Capacity | None = None
    """The capacity that `servers` was worked out from, which may be a simulated one."""
    is_counted: bool = False
    """Whether `servers` comes from a budget, and not from the user."""

    def __post_init__(self) -> None:
        if self.format not in get_args(Format):
            raise InputError(f"The formats are {wording.listed(get_args(Format))}.")
        check_range("The number of servers", self.servers, 1, MOST_SERVERS)
        CONTEXT.check(self.max_model_len)
        count = (self.servers or 1) if self.on_one_host else 1
        if count > MOST_ON_A_HOST:
            raise InputError(f"{count:,} servers are too many for one host. Use Kubernetes.")
        if self.host is not None and self.format == "kubernetes":
            raise InputError("--host cannot be used with Kubernetes, whose Service has its own.")
        try:
            ipaddress.IPv4Address(self.address)
        except ValueError:
            raise InputError(f"--host is an IPv4 address, not {self.address[:60]!r}.") from None
        check_range("The port", self.port, 1024, 65_535 - (count if self.has_nginx else 0))

    @property
    def on_one_host(self) -> bool:
        """Whether the file starts all its servers on one machine."""
        return self.format not in ("kubernetes", "alerts")

    @property
    def address(self) -> str:
        return LOOPBACK if self.host is None else self.host

    @property
    def is_open(self) -> bool:
        """Whether other machines can reach it."""
        return self.format == "kubernetes" or not ipaddress.ip_address(self.address).is_loopback

    @property
    def has_nginx(self) -> bool:
        """Whether nginx stands in front of the servers, and asks for the key."""
        return self.is_open or (self.servers or 1) > 1


class ScoredRequest(NamedTuple):
    """An evaluation of the model that is being deployed."""

    evaluation: Evaluation
    request: dict[str, Any]
    """What its items were sent as, with a placeholder for each one's input."""

    @property
    def task(self) -> Task:
        return self.evaluation.task

    @property
    def thinks(self) -> bool | None:
        """Whether it answered with thinking on. None if that is unknown or has no switch."""
        model, settings = self.evaluation.model, self.evaluation.setup.settings
        if not thinking.is_switchable(model):
            return None
        chosen = thinking.chosen_mode(settings, request_body.as_text(self.request))
        return thinking.thinks(model, settings) if chosen is None else chosen


class DeployPlan(NamedTuple):
    """What every format's writer needs: the run, its vetted command and the user's options."""

    run: Run
    wishes: DeployOptions
    recorded: recorded_command.RecordedCommand
    version: str
    cpu: bool
    context: int | None
    """The context that was asked for, or else the largest that should fit. None is unknown."""
    task: Task | None = None
    """The task that the run was measured with."""
    scored: ScoredRequest | None = None
    cuda_home: str | None = None

    @property
    def name(self) -> str:
        """A name that is valid for a Compose service, a systemd unit and a Kubernetes object."""
        return "vllm-" + run_id(self.run.model, "").replace(".", "-").strip("-")

    @property
    def servers(self) -> int:
        return self.wishes.servers or 1

    @property
    def routing(self) -> Routing:
        """How nginx picks a server, which is what the count of servers assumed."""
        has_a_choice = self.servers > 1 or not self.wishes.on_one_host  # replicas can be added
        return routing_for(self.run.workload) if has_a_choice else "least_connections"

    @property
    def gpus(self) -> int:
        """The number of GPUs that each server takes."""
        flags = ("--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size")
        count = 0 if self.cpu else 1
        for size in (recorded_command.value_of(flag, self.recorded.flags) or "1" for flag in flags):
            if not re.fullmatch(r"[1-9]\d?", size, re.ASCII):
                raise InputError(f"The run's command has a parallel size of {size[:60]!r}.")
            count *= int(size)
        return count

    @property
    def folder(self) -> str | None:
        """The model's folder, or None if it comes from Hugging Face."""
        return self.recorded.checkpoint if self.recorded.checkpoint.startswith("/") else None

    @property
    def revision(self) -> str | None:
        return recorded_command.value_of("--revision", self.recorded.flags)

    @property
    def served_name(self) -> str:
        named = recorded_command.value_of("--served-model-name", self.recorded.flags)
        return named or self.recorded.checkpoint

    @property
    def release(self) -> str:
        """The version without the name of its build."""
        return self.version.partition("+")[0]

    @property
    def build(self) -> str:
        """The name of a special build, such as "cpu". It is empty for the usual one."""
        return self.version.partition("+")[2]

    @property
    def image(self) -> str:
        repository = "vllm/vllm-openai-cpu" if self.cpu else "vllm/vllm-openai"
        return f"{repository}:v{self.release}"

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that vLLM is started with."""
        defaults = {CPU_KV_CACHE_GIB: "2"} if self.cpu else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return defaults | self.recorded.variables | FIXED_VARIABLES

    @property
    def host_variables(self) -> dict[str, str]:
        """The same, with what a server outside a container needs to build its kernels."""
        if self.cuda_home:
            return self.variables | {"CUDA_HOME": self.cuda_home}
        if self.cpu or self.run.setup.command:
            return self.variables
        return self.variables | {FLASHINFER_SAMPLER: "0"}  # an old nvcc would stop its start

    @property
    def needs_gemma2_module(self) -> bool:
        return model_flags.needs_gemma2_module(self.recorded.flags)

    @property
    def picks_context(self) -> bool:
        """Whether vLLM takes the largest context that fits as it starts."""
        return self.wishes.max_model_len is None and version_at_least(PICKS_CONTEXT, self.version)

    @property
    def server_thinks(self) -> bool | None:
        """The server's default for thinking. None leaves it to the model."""
        return (
            thinking.default_for_deployment(self.run)
            if version_at_least(SETS_TEMPLATE_DEFAULTS, self.version)
            else None
        )

    def arguments(self, host: str, port: int) -> list[str]:
        """Returns everything after `vllm`, ending with the port."""
        checkpoint, flags = self.recorded.checkpoint, list(self.recorded.flags)
        # A run of an earlier release was started without the model's parsers.
        chosen = self.run.setup.settings.reasoning_parser
        parser = model_flags.reasoning_parser(checkpoint, {}, chosen)
        if parser and not recorded_command.value_of(REASONING_PARSER.flag, flags):
            flags += [REASONING_PARSER.flag, parser]
        flags += model_flags.tool_flags(checkpoint, flags)
        if not (self.folder or recorded_command.value_of("--served-model-name", flags)):
            flags += ["--served-model-name", checkpoint]  # or offline, metrics name a cache folder
        if self.server_thinks is not None:
            defaults = request_body.as_text({thinking.SWITCH: self.server_thinks})
            flags += ["--default-chat-template-kwargs", defaults]
        if version_at_least(DRAINS_ON_SHUTDOWN, self.version):
            flags += ["--shutdown-timeout", str(DRAIN_S)]
        flags += [CONTEXT.flag, "auto" if self.picks_context else str(self.context)]
        return ["serve", checkpoint, *flags, "--host", host, "--port", str(port)]

    @property
    def engine_address(self) -> str:
        """Where vLLM listens on a host. It is always a loopback address."""
        return LOOPBACK if self.wishes.has_nginx else self.wishes.address

    def places(self) -> dict[int, list[str]]:
        """Returns each server's port and GPU ids on one host. nginx has the first port."""
        ids = [str(n) for n in range(self.servers * self.gpus)]
        first = self.wishes.port + (1 if self.wishes.has_nginx else 0)
        return {first + n: ids[n * self.gpus : (n + 1) * self.gpus] for n in range(self.servers)}

    @property
    def url(self) -> str:
        """The address that clients use, as seen from the host itself."""
        host = LOOPBACK if self.wishes.address == "0.0.0.0" else self.wishes.address
        return f"http://{host}:{self.wishes.port}"


def on_cpu(setup: Setup) -> bool:
    """Tells whether the run used a CPU build of vLLM."""
    return "+cpu" in (setup.engine_version or "") or (setup.gpu or "").startswith("CPU")


def version_for(setup: Setup) -> str:
    """Returns the version of vLLM to deploy: the run's own if Sizeup started its server.

    Otherwise it is the pinned one, since a command built afresh has flags that older ones lack.
    """
    measured = setup.engine_version or ""
    is_release = re.fullmatch(r"\d+\.\d+\.\d+(\.post\d+)?(\+[a-z0-9]+)?", measured, re.ASCII)
    if is_release and setup.command:
        return measured
    return f"{VLLM_VERSION}+cpu" if on_cpu(setup) else VLLM_VERSION


def plan(run: Run, command: tuple[str, ...], wishes: DeployOptions) -> DeployPlan:
    """Vets a run's `vllm serve` command, and plans its deployment.

    Raises InputError if the command may run code that the user has not said they trust.
    """
    setup = run.setup
    vetted = recorded_command.read(command, setup.environment or ())
    if setup.command and vetted.checkpoint != setup.checkpoint:
        raise InputError(f"The command of {run.id} serves another checkpoint than the run names.")
    if vetted.risky and not wishes.trust_remote_code:
        raise InputError(
            f"{run.id} ran with {wording.listed(vetted.risky)}, which may run code on your server. "
            "If you trust that, and where the run came from, tick the box on the Deploy tab, or "
            f"run `sizeup deploy {run.id} --trust-remote-code`."
        )
    if wishes.trust_remote_code and not vetted.risky:
        raise InputError(f"Remote code cannot be trusted for {run.id}, which ran without it.")
    servers = wishes.servers or 1
    is_counted = wishes.is_counted or wishes.counted_from is not None
    if is_counted and wishes.on_one_host and on_cpu(setup) and servers > 1:
        raise InputError(
            f"This traffic needs {servers:,} servers, each with a machine's whole CPU. On one host "
            "they would share it, and carry no more than one does. Use the Kubernetes format, or "
            f"write the file for one server and run it on {servers:,} machines."
        )
    return DeployPlan(run, wishes, vetted, version_for(setup), on_cpu(setup), wishes.max_model_len)
