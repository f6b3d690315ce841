"""A simulated server from a card's bandwidth and FLOPS, for a model that has no run on it."""

import tomllib
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench import catalogue
from bench.catalogue import Gpu, Model
from bench.errors import InputError
from bench.memory.fit import GpuMemory, fit_on_own_engine
from bench.paths import DATA
from bench.predict.basis import Basis, generated_lengths
from bench.predict.simulator import Server, Timing
from bench.setups import EngineSettings, Setup
from bench.shape import BITS, Shape
from bench.workload import Workload

FITTED = DATA / "efficiency.toml"

SMALL_MODEL = "Small models are held back by the host, which this estimate leaves out."


class Efficiency(Struct, frozen=True):
    """How near real servers come to a card's rated figures. benchmarks/rough_error.py fits it."""

    bandwidth: float
    flops: float
    kv_bandwidth: float
    sequence_s: float
    """The host's work for each sequence in a step."""
    lag_s: float
    layer_s: float
    """The fixed cost of a layer's kernels."""
    overlap: float
    """The share of the time spent reading weights in which arithmetic is free."""


class Roofline(Struct, frozen=True):
    efficiency: Efficiency
    error: float
    runs: int


@cache
def roofline() -> Roofline:
    return msgspec.convert(tomllib.loads(FITTED.read_text(encoding="utf-8")), Roofline)


def timing_of(shape: Shape, bits: float, gpu: Gpu, efficiency: Efficiency) -> Timing:
    """A step reads the weights once. A token costs two operations for each weight."""
    byte_s = 1 / (gpu.bandwidth_gb_s * 1e9)
    operation_s = 1 / (gpu.fp16_tflops * 1e12 * efficiency.flops)
    token_s = 2 * shape.layer_parameters * operation_s
    read_s = shape.read_bytes(bits) * byte_s / efficiency.bandwidth
    return Timing(
        step_s=read_s + shape.layers * efficiency.layer_s,
        overlap_s=read_s * efficiency.overlap,
        prompt_token_s=token_s,
        sequence_s=token_s + 2 * shape.vocab * shape.hidden * operation_s + efficiency.sequence_s,
        lag_s=efficiency.lag_s,
        context_token_s=shape.kv_bytes_per_token * byte_s / efficiency.kv_bandwidth,
        attention_s=4 * shape.layers * shape.heads * shape.head_dim * operation_s,
    )


def rough_basis(model: Model, gpu: Gpu, settings: EngineSettings, workload: Workload) -> Basis:
    """`workload` must give both lengths."""
    if settings.tensor_parallel_size > 1:
        raise InputError("A rough estimate covers one GPU. Measure a server that spans several.")
    precision = settings.precision or next(iter(model.checkpoints))
    settings, shape, card = replace(settings, precision=precision), model.shape, GpuMemory.of(gpu)
    short = replace(settings, max_model_len=min(workload.context_needed(), shape.context))
    fit = fit_on_own_engine(shape, shape.weight_bytes(BITS[precision]), card, short)
    if not fit.fits:
        raise InputError(f"{model.name} in {precision} does not fit on the {gpu.name}.")
    batching = card.batching._replace(sequences=settings.max_num_seqs or card.batching.sequences)
    known = roofline()
    return Basis(
        model=model.name,
        setup=Setup(settings=settings, gpu=gpu.name),
        workload=workload,
        server=Server(
            timing_of(shape, BITS[precision], gpu, known.efficiency),
            batching._replace(tokens=max(batching)),
            fit.kv_tokens_after_graphs,
        ),
        sample=generated_lengths(workload),
        error=lambda _: known.error,
        sla=workload.sla,
        credit=f"From the card's bandwidth and FLOPS, at the efficiency of {known.runs} real runs.",
        warnings=(SMALL_MODEL,) if model.parameters < 3e9 else (),
    )


def find_rough(name: str, gpu: str | None, settings: EngineSettings, workload: Workload) -> Basis:
    model = catalogue.find_model(name)
    if model is None or gpu is None:
        lacks = "the GPU is not stated" if model else f"{name} is not in the catalogue"
        raise InputError(
            f"There is no run of {name} with per-request rows to calibrate on, and no rough "
            f"estimate because {lacks}. Measure it, or import a detailed result."
        )
    return rough_basis(model, catalogue.choose_gpu(gpu), settings, workload)
