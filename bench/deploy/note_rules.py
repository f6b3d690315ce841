"""The rules that find what the reader of a deployment must be told. `notes` holds the sentences."""

from collections.abc import Iterator

from bench.core import hardware, thinking
from bench.core.note import Note
from bench.deploy import notes
from bench.deploy.plan import DeployPlan
from bench.measure.engine_versions import DRAINS_ON_SHUTDOWN, version_at_least
from bench.stats.capacity import capacity

USUAL_GPUS_A_HOST = 8
CONTAINERS = ("compose", "kubernetes")


def warnings(plan: DeployPlan) -> Iterator[Note]:
    """Finds what would hurt in production."""
    run, wishes = plan.run, plan.wishes
    was_benchmarked = bool(run.setup.command)
    if not was_benchmarked:
        yield notes.NotBenchmarked()
    if not version_at_least(DRAINS_ON_SHUTDOWN, plan.version):
        yield notes.DropsRequestsOnStop(plan.version)
    server_capacity = wishes.counted_from or capacity(run, wishes.sla)
    if server_capacity.kind in ("missed", "none"):
        yield notes.SlaNotMet(wishes.sla, server_capacity)
    elif server_capacity.kind == "ceiling" and wishes.servers:
        yield notes.ServersFromACeiling()
    if run.setup.settings.kv_bits() == 8 and not was_benchmarked:
        yield notes.EightBitCacheUntested()
    if not (plan.folder or plan.revision):
        yield notes.RevisionNotPinned()
    if plan.recorded.risky:
        yield notes.MayRunOtherCode(tuple(plan.recorded.risky))
    if wishes.on_one_host and plan.servers * plan.gpus > USUAL_GPUS_A_HOST:
        yield notes.TooManyGpusForAHost(plan.servers * plan.gpus, plan.routing)
    if wishes.on_one_host and plan.cpu and plan.servers > 1:
        yield notes.ServersShareACpu()
    longest = run.workload.longest_request()
    if run.workload.keeps_history and plan.context and plan.context < longest:
        yield notes.ContextTooShortForTheWorkload(plan.context, longest)


def differences(plan: DeployPlan) -> Iterator[Note]:
    """Finds how the deployed server differs from the one that the run was made on."""
    setup, wishes = plan.run.setup, plan.wishes
    in_container = wishes.format in CONTAINERS
    if plan.picks_context or plan.context != setup.settings.max_model_len:
        yield notes.ContextDiffers(
            context=plan.context,
            is_picked_by_vllm=plan.picks_context,
            benchmarked=setup.settings.max_model_len,
        )
    yield notes.ModelSamplingDefaults()
    if setup.engine_version and plan.version != setup.engine_version:
        yield notes.EngineDiffers(plan.version, setup.engine, setup.engine_version)
    if in_container and plan.build:
        yield notes.ImageIsAnotherBuild(plan.image, plan.version)
    if not (setup.checkpoint or plan.run.is_rough):
        yield notes.CheckpointChosenBySizeup(plan.recorded.checkpoint)
    if plan.revision and plan.revision != setup.revision:
        yield notes.RevisionDiffers(plan.revision, setup.revision)
    if plan.folder:
        yield notes.ModelIsAFolder(plan.folder, in_container)
    if plan.recorded.left_out:
        yield notes.AddressesAndSecretsLeftOut(tuple(plan.recorded.left_out))
    if (share := setup.settings.gpu_memory_utilization) and setup.other_memory_gib:
        yield notes.MemoryShareFromABusyCard(share, setup.other_memory_gib)
    if wishes.on_one_host and plan.gpus and plan.servers > 1:
        yield notes.ServersShareAHost(plan.servers)


def left_to_do(plan: DeployPlan) -> Iterator[Note]:
    """Finds what the user still has to decide or do, beyond starting the file."""
    run, wishes = plan.run, plan.wishes
    if plan.routing == "session_affinity":
        yield notes.ClientsMustNameTheirSession()
    if run.setup.settings.language_model_only:
        yield notes.TextOnly()
    if wishes.has_nginx and wishes.format not in CONTAINERS:
        yield notes.EnginePortsUnguarded()
    if not wishes.on_one_host:
        yield notes.NeedsNodeSelector(hardware.name_of(run.setup))
    if wishes.is_open:
        yield notes.NeedsTls(wishes.on_one_host)
    else:
        yield notes.OnlyOnLoopback()
    costed_thinking = thinking.default_for_deployment(run)
    if costed_thinking is not None and plan.server_thinks is None:
        yield notes.RequestsMustSetThinking(plan.version, costed_thinking)
    if run.workload.extra_body and plan.scored is None:
        yield notes.RequestsNeedExtraBody()
