"""What the reader of a deployment must be told."""

from bench import body, hardware, thinking, wording
from bench.deploy.plan import API_KEY, Plan
from bench.measure.engine_versions import DRAINS_ON_SHUTDOWN, since
from bench.stats.capacity import capacity

USUAL_GPUS_A_HOST = 8
CONTAINERS = ("compose", "kubernetes")


def warnings(plan: Plan) -> list[str]:
    """What would hurt in production."""
    run, wishes, found, said = plan.run, plan.wishes, plan.recorded, []
    if not run.setup.command:
        said.append(
            "Sizeup has not benchmarked this server, so measure its capacity before you rely on it."
        )
    if not since(DRAINS_ON_SHUTDOWN, plan.version):
        said.append(f"vLLM {plan.version} drops the requests that are under way when it stops.")
    if plan.server_thinks is False and plan.scored and plan.scored.thinks:
        said.append(
            f"Accuracy on {plan.scored.task.name} was measured with thinking on, but the capacity "
            "counts no thinking. Measure the task as the workload to learn what that costs."
        )
    carried = capacity(run, wishes.sla)
    if carried.kind in ("missed", "none"):
        said.append(f"It does not meet {wishes.sla.describe()}. {carried.note}")
    elif carried.kind == "ceiling" and wishes.servers:
        said.append("Its capacity is an optimistic ceiling, so it may need more servers.")
    if run.setup.settings.kv_bits() == 8 and not run.setup.command:
        said.append(
            "An 8-bit KV cache can change answers. On a card without FP8, such as an RTX 3090, an "
            "FP8 one also needs FlashInfer's kernels, and so CUDA 12.8 or later."
        )
    if not (plan.folder or plan.revision):
        said.append("The checkpoint's revision is not pinned, so its files can change.")
    if found.risky:
        said.append(f"It may run code that is not vLLM's: {wording.listed(found.risky)}.")
    if wishes.on_one_host and plan.servers * plan.gpus > USUAL_GPUS_A_HOST:
        said.append(
            f"It takes {plan.servers * plan.gpus} GPUs in one host. With several hosts, make a "
            "file for each one's share of the servers, or use Kubernetes."
        )
    if wishes.on_one_host and plan.cpu and plan.servers > 1:
        said.append("The servers share one host's CPU, so each is slower than the one measured.")
    return said


def differences(plan: Plan) -> list[str]:
    """From the server that the run was made on."""
    setup, wishes, said = plan.run.setup, plan.wishes, []
    in_container = wishes.format in CONTAINERS
    if context := _context(plan):
        said.append(context)
    said.append("A request that sets no sampling gets the model's own defaults.")
    if plan.server_thinks is False and thinking.run_thinks(plan.run):
        said.append(
            "Thinking is off unless a request turns it on, because the servers were counted "
            "without it."
        )
    if plan.version != setup.engine_version and not plan.run.is_rough:
        was = (
            f"{setup.engine or 'version'} {setup.engine_version}" if setup.engine_version else None
        )
        said.append(
            f"The engine is vLLM {plan.version}, and the run's was {was or 'not recorded'}."
        )
    if in_container:
        build = (
            f"which is not the {plan.version} build" if "+" in plan.version else "with its own CUDA"
        )
        said.append(f"It runs in the image {plan.image}, {build}.")
    if not (setup.checkpoint or plan.run.is_rough):
        said.append(f"The run names no checkpoint. {plan.recorded.checkpoint} is Sizeup's choice.")
    if plan.revision and plan.revision != setup.revision:
        said.append(f"The revision is {plan.revision}; the run's is {setup.revision or 'unknown'}.")
    if plan.folder:
        no_links = ", and not links to files outside it" if in_container else ""
        said.append(
            f"The model is the folder {plan.folder}, which no revision pins. Each host needs the "
            f"same files there{no_links}."
        )
    if setup.command and setup.environment is None:
        said.append("The run did not record its variables, so these are Sizeup's usual ones.")
    if plan.recorded.left_out:
        left_out = wording.listed(plan.recorded.left_out)
        said.append(f"Left out, as an address or a secret: {left_out}.")
    if (share := setup.settings.gpu_memory_utilization) and setup.other_memory_gib:
        said.append(
            f"The memory share is still {share:g}, as when other programs held "
            f"{setup.other_memory_gib:.1f} GiB of the card. A card of its own may allow more."
        )
    if wishes.has_nginx:
        said.append(f"Requests pass through nginx, which asks for the key in {API_KEY}.")
    elif in_container:
        said.append("Requests pass through Docker's published port.")
    if wishes.on_one_host and plan.gpus and plan.servers > 1:
        said.append(f"{plan.servers} servers share the host's CPU and power. The run had one.")
    return said


def _context(plan: Plan) -> str | None:
    had, context = plan.run.setup.settings.max_model_len, plan.context
    if plan.picks_context:
        about = f", which should be about {context:,} tokens" if context else ""
        now = f"vLLM takes the longest context that fits as it starts{about}."
    elif context != had:
        now = f"The context is {context:,} tokens."
    else:
        return None
    before = f" The benchmark's was {had:,}." if had else ""
    return f"{now}{before} Longer requests than the workload's will need more servers."


def notes(plan: Plan) -> list[str]:
    """Returns what the user still has to decide or do, beyond starting the file."""
    wishes, said = plan.wishes, []
    if wishes.servers is None:
        said.append(
            "This starts one server. `sizeup deploy` takes `--servers` or `--peak-rps` for more."
        )
    if plan.run.setup.settings.language_model_only:
        said.append("It serves text only, as the model's image encoder is left out to save memory.")
    if wishes.has_nginx and wishes.format not in CONTAINERS:
        said.append(
            "vLLM's own ports are on loopback, where users of this host can reach some routes "
            "without the key. Never forward those ports."
        )
    if not wishes.on_one_host:
        card = hardware.name_of(plan.run.setup) or "unknown hardware"
        said.append(f"Add a nodeSelector for the hardware that was costed ({card}).")
    if wishes.is_open:
        where = "in an Ingress" if not wishes.on_one_host else "in a proxy in front of it"
        said.append(f"It speaks plain HTTP. Outside a network that you trust, add TLS {where}.")
    else:
        said.append(
            "Only its own host can reach it. To let other machines in, do not edit the address: "
            "write the file again with `sizeup deploy --host 0.0.0.0`, which guards every route."
        )
    costed = thinking.as_costed(plan.run)
    if costed is not None and plan.server_thinks is None:
        said.append(
            f"vLLM {plan.version} cannot set thinking on the server, so each request must send "
            f"{body.as_text(thinking.switch(costed))}."
        )
    if plan.run.workload.extra_body and plan.scored is None:
        said.append("The benchmark's requests had an extra body, which yours must send too.")
    return said
