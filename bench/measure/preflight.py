"""Works out a candidate's set-up before its engine starts, and refuses what cannot work."""

import math
import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bench.core import catalogue, hardware, thinking
from bench.core.candidate import CandidateSpec
from bench.core.errors import EngineError, InputError
from bench.core.hosts import Host
from bench.core.model_shape import GIB
from bench.core.prices import Prices
from bench.core.scaling import scaling_offer
from bench.core.setups import EngineSettings, Precision, Setup
from bench.core.workload import TEMPLATE_TOKENS, Workload
from bench.formats import checkpoints
from bench.formats.checkpoints import Checkpoint
from bench.formats.quantisation import kv_bits_of, quantisation_of, uses_act_order
from bench.measure import engine_args, gpu, kv_cache, toolchain
from bench.measure.address import Credentials, address_with, parse_address
from bench.measure.endpoint import describe_served_model
from bench.measure.engine_command import serve_arguments, speed_variables
from bench.measure.engine_location import find_vllm, vllm_version
from bench.measure.engine_log import MEMORY_ADVICE
from bench.measure.engine_versions import (
    REFUSES_ACT_ORDER,
    TAKES_FREE_MEMORY,
    version_at_least,
)
from bench.memory.fit import GpuMemory, fit_memory
from bench.memory.needs import needed_on
from bench.memory.subject import from_config

SURE_SHARE = 0.99
"""The share of a memory estimate that a model is certain to need."""
PLAIN_KV_CACHE = (
    "The checkpoint asks for an FP8 KV cache, which cannot run here: {}. It ran with a 16-bit "
    "one, which holds half the tokens."
)


@dataclass(frozen=True)
class Launch:
    """A candidate that is ready to measure. An endpoint has no checkpoint, executable or cards."""

    model: str
    served_name: str
    setup: Setup
    checkpoint: Checkpoint | None = None
    executable: Path | None = None
    cards: tuple[gpu.DetectedCard, ...] = ()
    cpu: bool = False
    warnings: tuple[str, ...] = ()
    token_prices: Prices | None = None
    """The prices that an endpoint's list of models gives."""


def prepare(
    spec: CandidateSpec,
    workload: Workload,
    share: float | None,
    credentials: Credentials | None,
    room: int | None = None,
) -> Launch:
    """Checks that a candidate can be measured here, and returns how it will be launched or reached.

    `share` is the GPU memory share for a candidate that sets none; None leaves it to vLLM. `room`
    is the context that a task needs, which it gets as far as the model has it.
    """
    thinking.check(spec.model, spec.settings, workload)
    workload = thinking.with_thinking(workload, spec.settings)
    if spec.endpoint:
        return _prepare_endpoint(spec, workload, credentials)
    name, precision = catalogue.choose_checkpoint(spec.model, spec.settings.precision)
    name = checkpoints.checked_name(name)
    # A stored order is trusted no more than a new one.
    engine_args.checked(spec.settings.engine_args)
    executable = find_vllm()
    version = vllm_version(executable)
    checkpoint = checkpoints.find(name)
    _check_act_order(checkpoint, version)
    _check_speculation(checkpoint, spec.settings)
    cards, cpu = _hardware(spec, version)
    engine = kv_cache.EngineFacts(checkpoint, executable, version, cards, cpu)
    kv_cache.check(engine, spec.settings.kv_cache_dtype)
    if cards:
        _check_capability(checkpoint, cards)
        _check_compiler(executable)
    context = workload_context = _context(spec, workload, checkpoint.context_tokens)
    if not spec.settings.max_model_len:
        context = max(workload_context, _context_with_template(checkpoint, workload, room))
    settings = replace(
        _with_needs(spec, precision, cards),
        precision=_precision(checkpoint, precision),
        max_model_len=context,
        gpu_memory_utilization=None if cpu else spec.settings.gpu_memory_utilization or share,
    )
    plain_kv_cache = not settings.kv_cache_dtype and kv_cache.must_widen_fp8(engine)
    if not (cpu or engine_args.moves_weights_off_the_card(settings.engine_args)):
        kv_bits = 16 if plain_kv_cache else kv_bits_of(checkpoint.config)
        _check_memory(checkpoint, settings, cards, version, kv_bits)
    setup = Setup(
        checkpoint=name,
        revision=checkpoint.revision,
        settings=settings,
        engine="vllm",
        engine_version=version,
        command=("vllm", *serve_arguments(checkpoint, settings, cpu, version, plain_kv_cache)),
        gpu=_hardware_name(cards, cpu),
        driver=cards[0].driver if cards else None,
        environment=speed_variables(executable, cpu, bool(cards)),
        cuda_home=toolchain.cuda_home(executable) if cards else None,
        workload_context=workload_context if context > workload_context else None,
    )
    warnings = (PLAIN_KV_CACHE.format(kv_cache.why_not_fp8(engine)),) if plain_kv_cache else ()
    model = catalogue.display_name(spec.model)
    return Launch(model, name, setup, checkpoint, executable, cards, cpu, warnings)


def narrow_kv_cache(launch: Launch) -> str | None:
    """Returns the 8-bit `kv_cache_dtype` that the launch can run. None for an endpoint."""
    if not (launch.checkpoint and launch.executable):
        return None
    version = launch.setup.engine_version
    return kv_cache.eight_bit_type(
        kv_cache.EngineFacts(
            launch.checkpoint, launch.executable, version, launch.cards, launch.cpu
        )
    )


def expected_setup(spec: CandidateSpec, workload: Workload, revision: str | None) -> Setup:
    """Returns the set-up that a run of this candidate would record, without starting anything."""
    if spec.endpoint:
        url = parse_address(spec.endpoint).url
        return Setup(endpoint=url, gpu=spec.gpu, settings=spec.settings.of_requests())
    workload = workload.with_thinking(spec.settings.thinking_tokens or 0)
    name, precision = catalogue.choose_checkpoint(spec.model, spec.settings.precision)
    executable = version = None
    with suppress(EngineError):
        executable = find_vllm()
        version = vllm_version(executable)
    cards, cpu = _hardware(spec, version, strict=False)
    model = catalogue.find_model(spec.model)
    context = _context(spec, workload, model.shape.context if model else None)
    return Setup(
        checkpoint=checkpoints.checked_name(name),
        revision=revision,
        settings=replace(_with_needs(spec, precision, cards), max_model_len=context),
        engine="vllm",
        engine_version=version,
        gpu=_hardware_name(cards, cpu),
        driver=cards[0].driver if cards else None,
        environment=speed_variables(executable, cpu, bool(cards)) if executable else None,
    )


def expected_on(host: Host, spec: CandidateSpec, workload: Workload, revision: str | None) -> Setup:
    """Returns the set-up that a run of this candidate would record on a host of the cluster."""
    here, listed = expected_setup(spec, workload, revision), hardware.find_gpu(host.card)
    asked = replace(spec.settings, precision=here.settings.precision)
    settings = needed_on(spec.model, asked, GpuMemory.of(listed) if listed else None)
    return replace(
        here,
        settings=replace(settings, max_model_len=here.settings.max_model_len),
        engine_version=host.engine_version,
        gpu=host.cards(settings.tensor_parallel_size),
        driver=host.driver,
        environment=host.environment,
    )


def _with_needs(
    spec: CandidateSpec, precision: Precision | None, cards: tuple[gpu.DetectedCard, ...]
) -> EngineSettings:
    """Returns the candidate's settings, with any that its model needs on these cards.

    It uses the catalogue's card where there is one, so that `fit` and an estimate choose the same.
    """
    memory = None
    if listed := hardware.find_gpu(gpu.describe_cards(cards[:1])):
        memory = GpuMemory.of(listed)
    elif cards and (size := gpu.usable_and_free_gib(cards[0])):
        memory = GpuMemory(cards[0].name, size[0])
    return needed_on(spec.model, replace(spec.settings, precision=precision), memory)


def _prepare_endpoint(
    spec: CandidateSpec, workload: Workload, credentials: Credentials | None
) -> Launch:
    address = address_with(spec.endpoint or "", credentials)
    model = catalogue.find_model(spec.model)
    other_names = (model.key, *model.precisions) if model else ()
    served = describe_served_model(address, [spec.model, *other_names])
    _check_context(spec, workload, served.context_tokens)
    setup = Setup(
        checkpoint=served.checkpoint or served.name,
        settings=replace(spec.settings, max_model_len=_served_context(spec, served.context_tokens)),
        engine=served.engine,
        engine_version=served.engine_version,
        endpoint=address.url,
        served_name=served.name,
        gpu=spec.gpu,
    )
    name, prices = catalogue.display_name(spec.model), served.token_prices or None
    return Launch(name, served.name, setup, token_prices=prices)


def _served_context(spec: CandidateSpec, reported: int | None) -> int | None:
    """Returns an endpoint's context, and refuses a setting that contradicts it."""
    stated = spec.settings.max_model_len
    if stated and reported and stated != reported:
        raise InputError(
            f"{spec.endpoint} has a context of {reported:,} tokens, not {stated:,}. Leave it unset."
        )
    return reported or stated


def _hardware(
    spec: CandidateSpec, version: str | None, strict: bool = True
) -> tuple[tuple[gpu.DetectedCard, ...], bool]:
    """Returns the cards that the candidate will use, and whether vLLM is a CPU build."""
    if version and "cpu" in version:
        return (), True
    cards, wanted = gpu.visible_cards(), spec.settings.tensor_parallel_size
    if strict and 0 < len(cards) < wanted:
        raise InputError(
            f"Tensor parallelism of {wanted} needs {wanted} GPUs and {len(cards)} can be seen. "
            "Lower it, or check CUDA_VISIBLE_DEVICES."
        )
    return tuple(cards[:wanted]), False


def _hardware_name(cards: tuple[gpu.DetectedCard, ...], cpu: bool) -> str | None:
    if cpu:
        return f"CPU ({platform.machine()}, {os.cpu_count()} cores)"
    return gpu.describe_cards(cards)


def _precision(checkpoint: Checkpoint, wanted: Precision | None) -> Precision | None:
    """Returns the precision that the checkpoint will run at, and refuses one that it cannot.

    A label that the files contradict would make the figures wrong.
    """
    stored = quantisation_of(checkpoint.config)
    if stored is None:
        if wanted in ("int4", "fp4"):
            formats = "AWQ or GPTQ" if wanted == "int4" else "MXFP4 or NVFP4"
            raise InputError(
                f"{checkpoint.name} is not quantised. Name an {formats} checkpoint for "
                f"{wanted.upper()}."
            )
        return wanted or "16-bit"
    actual = stored.precision
    if wanted and wanted != actual:
        raise InputError(
            f"{checkpoint.name} is quantised to {actual or 'another format'} and cannot run as "
            f"{wanted}. Leave the precision unset, or name another checkpoint."
        )
    return actual


def _check_act_order(checkpoint: Checkpoint, version: str | None) -> None:
    if not (uses_act_order(checkpoint.config) and version_at_least(REFUSES_ACT_ORDER, version)):
        return
    model = catalogue.find_model(checkpoint.name)
    others = (
        [name for name in model.checkpoints.values() if name != checkpoint.name] if model else []
    )
    other = (
        others[0] if others else "an AWQ checkpoint of the model, or a GPTQ one with desc_act off"
    )
    raise InputError(
        f"{checkpoint.name} is quantised with activation ordering (act-order), which vLLM "
        f"{version} does not load. Name {other}, or set SIZEUP_VLLM to a vllm before 0.30."
    )


def _check_capability(checkpoint: Checkpoint, cards: tuple[gpu.DetectedCard, ...]) -> None:
    stored = quantisation_of(checkpoint.config)
    for known in filter(None, (hardware.find_gpu(card.name) for card in cards)):
        if stored and known.capability and known.capability < stored.capability:
            raise InputError(
                f"vLLM runs the format of {checkpoint.name} from compute capability "
                f"{stored.capability}, and the {known.name} has {known.capability}."
            )


def _check_compiler(executable: Path) -> None:
    python = toolchain.engine_python(executable)
    if python and (fault := toolchain.triton_fault(executable, python)):
        raise EngineError(f"{fault.cause} {fault.fix}")


def _check_speculation(checkpoint: Checkpoint, settings: EngineSettings) -> None:
    config = checkpoint.config | (checkpoint.config.get("text_config") or {})
    has_layers = any(value for key, value in config.items() if "mtp" in key or "nextn" in key)
    if settings.spec_method == "mtp" and not has_layers:
        raise InputError(
            f"{checkpoint.name} has no layers for multi-token prediction (mtp). "
            "The ngram method needs none."
        )


def _check_context(spec: CandidateSpec, workload: Workload, limit: int | None) -> None:
    # Uploaded prompts have only an estimated length, so the server is left to judge those.
    needed = workload.longest_request() // (2 if workload.has_own_prompts else 1)
    if limit and needed > limit:
        raise InputError(
            f"The longest request needs {workload.longest_request():,} tokens and the context of "
            f"{spec.model} is {limit:,}. Shorten the prompts or answers, or use a longer context."
            + scaling_offer(workload, limit)
        )


def _context(spec: CandidateSpec, workload: Workload, model_limit: int | None) -> int:
    """Returns the context length to serve: the candidate's own, or what the workload needs."""
    chosen = spec.settings.max_model_len
    if chosen and model_limit and chosen > model_limit:
        raise InputError(
            f"{spec.model} has a context of {model_limit:,} tokens, not {chosen:,}. Lower the "
            "context length, or leave it unset."
        )
    _check_context(spec, workload, chosen or model_limit)
    return chosen or min(workload.context_needed(), model_limit or workload.context_needed())


def _context_with_template(checkpoint: Checkpoint, workload: Workload, room: int | None) -> int:
    """Returns the context that the workload and a task need with this model's chat template."""
    template = max(TEMPLATE_TOKENS, checkpoints.template_tokens(checkpoint) or 0)
    for_task = math.ceil((room + template - TEMPLATE_TOKENS) / 256) * 256 if room else 0
    needed = max(workload.context_needed(template), for_task)
    return min(needed, checkpoint.context_tokens or needed)


def _check_memory(
    checkpoint: Checkpoint,
    settings: EngineSettings,
    cards: tuple[gpu.DetectedCard, ...],
    version: str | None,
    kv_bits: int,
) -> None:
    """Raises EngineError if the model certainly does not fit on the cards."""
    sizes = [size[0] for card in cards if (size := gpu.usable_and_free_gib(card))]
    if not sizes:
        return
    try:
        tensors = checkpoints.tensors_on_disk(checkpoint)
        subject = from_config(checkpoint.name, checkpoint.config, settings.precision, tensors)
    except InputError:  # not understood, so only the files' size is known
        needed_gib, what = _stored_gib(checkpoint, settings.precision) / len(sizes), "its weights"
    else:
        shape, card = subject.shape, GpuMemory(cards[0].name, min(sizes))
        fit = fit_memory(
            shape, subject.weight_bytes(settings.language_model_only), card, settings, kv_bits
        )
        # A close call is left to vLLM: a wrong refusal would leave the user no way round.
        needed_gib = SURE_SHARE * (fit.weights_gib + fit.request_gib)
        if len(sizes) == 1:
            needed_gib += fit.overhead_gib
        what = f"its weights, overhead and one request of {fit.context:,} tokens"
    takes_all = version is None or version_at_least(TAKES_FREE_MEMORY, version)
    share = settings.gpu_memory_utilization or (1.0 if takes_all else gpu.MAX_MEMORY_SHARE)
    allowed_gib = share * min(sizes)
    if needed_gib > allowed_gib:
        raise EngineError(
            f"Too little GPU memory for {checkpoint.name}: {what} take at least {needed_gib:.1f} "
            f"GiB of a card, and vLLM can have {allowed_gib:.1f} GiB. {MEMORY_ADVICE}"
        )


def _stored_gib(checkpoint: Checkpoint, precision: Precision | None) -> float:
    """Returns the weights' size once loaded.

    vLLM loads float32 files in 16 bits, and can halve them again for FP8.
    """
    size_gib = (checkpoint.weight_bytes or 0) / GIB
    if checkpoint.dtype == "float32":
        size_gib /= 2
    if precision == "fp8" and "quantization_config" not in checkpoint.config:
        size_gib /= 2
    return size_gib
