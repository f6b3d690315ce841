"""Every note that can go with a deployment's file, with its severity and its sentence.

The rules that find them are in `note_rules`, `alerts` and `context_length`. A note of low severity
is a detail, which the command prints only on request. The steps that install and start a file are
part of its format, and are written with it.
"""

from bench import wording
from bench.core import request_body, thinking
from bench.core.fleet import ROUTING_NAMES, Routing
from bench.core.note import Note, Severity
from bench.core.sessions import SESSION_HEADER
from bench.core.sla import Limit, Sla
from bench.stats.capacity_result import Capacity

# What would hurt in production


class NotBenchmarked(Note, frozen=True):
    code, severity = "not_benchmarked", Severity.HIGH

    def text(self) -> str:
        return (
            "Sizeup has not benchmarked this server, so measure its capacity before you rely on it."
        )


class DropsRequestsOnStop(Note, frozen=True):
    code, severity = "drops_requests_on_stop", Severity.MEDIUM
    version: str

    def text(self) -> str:
        return f"vLLM {self.version} drops the requests that are under way when it stops."


class SlaNotMet(Note, frozen=True):
    code, severity = "sla_not_met", Severity.HIGH
    sla: Sla
    capacity: Capacity

    def text(self) -> str:
        return f"It does not meet {self.sla.describe()}. {self.capacity.note}"


class ServersFromACeiling(Note, frozen=True):
    code, severity = "servers_from_a_ceiling", Severity.HIGH

    def text(self) -> str:
        return (
            "Its capacity was not tested with random arrivals. Real traffic is burstier, so you "
            "may need more servers."
        )


class ServersFromADisputedClaim(Note, frozen=True):
    code, severity = "servers_from_a_disputed_claim", Severity.HIGH
    claimed_rps: float | None
    estimate: Capacity

    def text(self) -> str:
        claimed = wording.with_unit(self.claimed_rps, "req/s")
        return (
            f"The servers are counted from a published claim of {claimed} each. "
            "Sizeup's own estimate is "
            f"{wording.estimated_capacity(self.estimate)}."
        )


class EightBitCacheUntested(Note, frozen=True):
    code, severity = "eight_bit_cache_untested", Severity.MEDIUM

    def text(self) -> str:
        return (
            "An 8-bit KV cache can change answers. On a card without FP8, such as an RTX 3090, an "
            "FP8 one also needs FlashInfer's kernels, and so CUDA 12.8 or later."
        )


class RevisionNotPinned(Note, frozen=True):
    code, severity = "revision_not_pinned", Severity.MEDIUM

    def text(self) -> str:
        return "The checkpoint's revision is not pinned, so its files can change."


class MayRunOtherCode(Note, frozen=True):
    code, severity = "may_run_other_code", Severity.HIGH
    flags_and_variables: tuple[str, ...]

    def text(self) -> str:
        return (
            f"These settings can run code that is not vLLM's: "
            f"{wording.listed(self.flags_and_variables)}."
        )


class TooManyGpusForAHost(Note, frozen=True):
    code, severity = "too_many_gpus_for_a_host", Severity.HIGH
    gpus: int
    routing: Routing

    def text(self) -> str:
        balancer = ""
        if self.routing == "session_affinity":
            balancer = f" Any balancer in front of the hosts must also route by {SESSION_HEADER}."
        return (
            f"It takes {self.gpus} GPUs in one host. With several hosts, make a file for each "
            f"one's share of the servers, or use Kubernetes.{balancer}"
        )


class ServersShareACpu(Note, frozen=True):
    code, severity = "servers_share_a_cpu", Severity.HIGH

    def text(self) -> str:
        return "The servers share one host's CPU, so together they carry no more than one would."


class ContextTooShortForTheWorkload(Note, frozen=True):
    code, severity = "context_too_short_for_the_workload", Severity.HIGH
    context: int
    longest: int

    def text(self) -> str:
        return (
            f"The workload's longest request has about {self.longest:,} tokens, so a context of "
            f"{self.context:,} will refuse a session's later turns."
        )


class ModelContextUnknown(Note, frozen=True):
    code, severity = "model_context_unknown", Severity.MEDIUM
    context: int

    def text(self) -> str:
        return f"Sizeup could not check that the model supports {self.context:,} tokens of context."


class RoomForContextUnknown(Note, frozen=True):
    code, severity = "room_for_context_unknown", Severity.MEDIUM
    context: int

    def text(self) -> str:
        return f"Sizeup could not check that the KV cache has room for {self.context:,} tokens."


# What the alert rules cannot watch


class LimitPastLastBucket(Note, frozen=True):
    code, severity = "limit_past_last_bucket", Severity.MEDIUM
    limit: Limit
    last_edge_ms: int

    def text(self) -> str:
        return (
            f"{self.limit.describe()} is past vLLM's last bucket, so its rule fires at "
            f"{self.last_edge_ms:,} ms."
        )


class LimitBetweenBuckets(Note, frozen=True):
    code, severity = "limit_between_buckets", Severity.MEDIUM
    limit: Limit
    below_ms: int
    above_ms: int

    def text(self) -> str:
        return (
            f"{self.limit.describe()} falls between vLLM's buckets of {self.below_ms:,} and "
            f"{self.above_ms:,} ms. Prometheus interpolates, so its rule may fire anywhere between "
            "them."
        )


class NoLatencyAlert(Note, frozen=True):
    code, severity = "no_latency_alert", Severity.MEDIUM

    def text(self) -> str:
        return "The SLA has no latency limit, so no rule watches latency."


class NoCapacityAlert(Note, frozen=True):
    code, severity = "no_capacity_alert", Severity.MEDIUM

    def text(self) -> str:
        return "No capacity was measured within this SLA, so no rule warns of nearing it."


class MetricsMayDiffer(Note, frozen=True):
    code, severity = "metrics_may_differ", Severity.MEDIUM
    version: str

    def text(self) -> str:
        return f"vLLM {self.version} may have other metrics or buckets. Check its /metrics."


# How the server differs from the one that was measured


class ContextDiffers(Note, frozen=True, kw_only=True):
    code, severity = "context_differs", Severity.LOW
    context: int | None
    is_picked_by_vllm: bool
    benchmarked: int | None

    def text(self) -> str:
        if self.is_picked_by_vllm:
            about = f", which should be about {self.context:,} tokens" if self.context else ""
            now = f"vLLM takes the longest context that fits as it starts{about}."
        else:
            now = f"The context is {self.context:,} tokens."
        before = f" The benchmark's was {self.benchmarked:,}." if self.benchmarked else ""
        return f"{now}{before} Longer requests than the workload's will need more servers."


class ModelSamplingDefaults(Note, frozen=True):
    code, severity = "model_sampling_defaults", Severity.LOW

    def text(self) -> str:
        return "A request that sets no sampling gets the model's own defaults."


class EngineDiffers(Note, frozen=True):
    code, severity = "engine_differs", Severity.MEDIUM
    version: str
    run_engine: str | None
    run_version: str

    def text(self) -> str:
        return (
            f"The engine is vLLM {self.version}, and the run's was {self.run_engine or 'version'} "
            f"{self.run_version}, so its speed may differ."
        )


class ImageIsAnotherBuild(Note, frozen=True):
    code, severity = "image_is_another_build", Severity.MEDIUM
    image: str
    run_version: str

    def text(self) -> str:
        return f"It runs in the image {self.image}, which is not the {self.run_version} build."


class CheckpointChosenBySizeup(Note, frozen=True):
    code, severity = "checkpoint_chosen_by_sizeup", Severity.MEDIUM
    checkpoint: str

    def text(self) -> str:
        return f"The run names no checkpoint, so Sizeup chose {self.checkpoint}."


class RevisionDiffers(Note, frozen=True):
    code, severity = "revision_differs", Severity.LOW
    revision: str
    run_revision: str | None

    def text(self) -> str:
        return f"The revision is {self.revision}; the run's is {self.run_revision or 'unknown'}."


class ModelIsAFolder(Note, frozen=True):
    code, severity = "model_is_a_folder", Severity.MEDIUM
    folder: str
    in_container: bool

    def text(self) -> str:
        no_links = ", and not links to files outside it" if self.in_container else ""
        return (
            f"The model is the folder {self.folder}, which no revision pins. Each host needs the "
            f"same files there{no_links}."
        )


class AddressesAndSecretsLeftOut(Note, frozen=True):
    code, severity = "addresses_and_secrets_left_out", Severity.MEDIUM
    names: tuple[str, ...]

    def text(self) -> str:
        return (
            f"These were left out, as each is an address or a secret: {wording.listed(self.names)}."
        )


class MemoryShareFromABusyCard(Note, frozen=True):
    code, severity = "memory_share_from_a_busy_card", Severity.LOW
    share: float
    other_memory_gib: float

    def text(self) -> str:
        return (
            f"The memory share is still {self.share:g}, as when other programs held "
            f"{self.other_memory_gib:.1f} GiB of the card. A card of its own may allow more."
        )


class ServersShareAHost(Note, frozen=True):
    code, severity = "servers_share_a_host", Severity.LOW
    servers: int

    def text(self) -> str:
        return f"The {self.servers} servers share one host's CPU and power, which may slow them."


# What the user still has to decide or do


class HowServersWereCounted(Note, frozen=True, kw_only=True):
    code, severity = "how_servers_were_counted", Severity.MEDIUM
    peak: str
    """The traffic with its unit, which the capacity has too."""
    sla: Sla
    capacity: str
    routing: Routing | None
    """That of the balancer behind which the servers were simulated, if they were."""
    is_by_a_traces_peak: bool
    utilisation: float
    spares: int

    def text(self) -> str:
        spares = (
            f" The count includes {wording.count(self.spares, 'spare')}." if self.spares else ""
        )
        share = f"{self.utilisation:.0%}"
        each = f"Each can carry {self.capacity}, and is planned to run at {share} of that."
        if self.routing:
            carries = (
                f"Each can carry {self.capacity} in the trace's busiest minute"
                if self.is_by_a_traces_peak
                else f"One alone can carry {self.capacity}"
            )
            each = (
                f"{carries}. Together they were simulated with "
                f"{ROUTING_NAMES[self.routing]}, and are planned to run at {share} of capacity."
            )
        return f"The servers are counted for {self.peak} with {self.sla.describe()}. {each}{spares}"


class ClientsMustNameTheirSession(Note, frozen=True):
    code, severity = "clients_must_name_their_session", Severity.HIGH

    def text(self) -> str:
        return (
            f"Clients must send the header {SESSION_HEADER}, with one value for all the turns of a "
            "session. nginx then keeps each session on the server that has its history cached. "
            "Without it, turns go to the least busy server, and you will need more servers."
        )


class TextOnly(Note, frozen=True):
    code, severity = "text_only", Severity.LOW

    def text(self) -> str:
        return "It serves text only, as the model's image encoder is left out to save memory."


class EnginePortsUnguarded(Note, frozen=True):
    code, severity = "engine_ports_unguarded", Severity.MEDIUM

    def text(self) -> str:
        return (
            "vLLM's own ports are on loopback, where users of this host can reach some routes "
            "without the key. Never forward those ports."
        )


class NeedsNodeSelector(Note, frozen=True):
    code, severity = "needs_node_selector", Severity.MEDIUM
    hardware: str | None

    def text(self) -> str:
        hardware = self.hardware or "unknown hardware"
        return f"Add a nodeSelector for the hardware that was costed ({hardware})."


class NeedsTls(Note, frozen=True):
    code, severity = "needs_tls", Severity.HIGH
    on_one_host: bool

    def text(self) -> str:
        where = "in a proxy in front of it" if self.on_one_host else "in an Ingress"
        return f"It speaks plain HTTP. Outside a network that you trust, add TLS {where}."


class OnlyOnLoopback(Note, frozen=True):
    code, severity = "only_on_loopback", Severity.MEDIUM

    def text(self) -> str:
        return (
            "Other machines cannot reach this server. To let them in, do not edit the address. "
            "Generate the file again with them allowed, so that every route asks for a key."
        )


class RequestsMustSetThinking(Note, frozen=True):
    code, severity = "requests_must_set_thinking", Severity.HIGH
    version: str
    thinks: bool

    def text(self) -> str:
        return (
            f"vLLM {self.version} cannot set thinking on the server, so each request must send "
            f"{request_body.as_text(thinking.switch(self.thinks))}."
        )


class RequestsNeedExtraBody(Note, frozen=True):
    code, severity = "requests_need_extra_body", Severity.MEDIUM

    def text(self) -> str:
        return "The benchmark added extra fields to each request. Yours must send them too."
