"""Checks the GPU, driver, engine, compilers, Hugging Face token, disk and store.

None of these checks starts a model.
"""

import os
import sys
from pathlib import Path

from huggingface_hub import get_token

from bench import wording
from bench.core.errors import EngineError, StoreError
from bench.core.hosts import cluster_address
from bench.core.model_shape import GIB
from bench.core.paths import free_bytes
from bench.formats import checkpoints
from bench.health.finding import Finding
from bench.jobs.runner import LEAST_FREE_BYTES
from bench.measure import gpu, installer, toolchain
from bench.measure.engine_command import FLASHINFER_SAMPLER
from bench.measure.engine_location import find_vllm, vllm_version
from bench.measure.installer import MIN_DRIVER, VLLM_VERSION
from bench.store import runs
from bench.store.database import is_writable, open_store
from bench.store.integrity import first_fault

TWO_MODELS_GIB = 15


def check_machine(store: Path) -> list[Finding]:
    """Runs every check that applies to this machine."""
    cards = gpu.visible_cards()
    engine_findings = [
        _check_gpu(cards),
        _check_driver(cards),
        _check_engine(cards),
        *_check_compilers(cards),
    ]
    if cluster_address() and not cards:  # this machine only coordinates the cluster
        engine_findings = []
    return [*engine_findings, _check_hub_token(), _check_disk(store), _check_store(store)]


def _check_gpu(cards: list[gpu.DetectedCard]) -> Finding:
    if not cards:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") is not None
        fix = "Unset CUDA_VISIBLE_DEVICES, or name a card in it." if hidden else "Check nvidia-smi."
        detail = "None found. Examples, imports, endpoints and predictions work without one."
        return Finding("GPU", "note", detail, fix)
    detail = gpu.describe_cards(cards) or ""
    if size := gpu.usable_and_free_gib(cards[0]):
        usable_gib, free_gib = size
        detail += f", {free_gib:.1f} of {usable_gib:.1f} GiB free"
    busy = gpu.busy_warning(cards[:1])
    return Finding("GPU", "note" if busy else "ok", detail, busy or "")


def _check_driver(cards: list[gpu.DetectedCard]) -> Finding:
    version = cards[0].driver if cards else None
    fix = f"Install NVIDIA's driver, version {MIN_DRIVER} or later."
    if fault := gpu.driver_fault():
        return Finding(
            "Driver", "problem", f"NVML says: {fault}.", "Reboot, or reinstall the driver."
        )
    if version is None:
        return Finding("Driver", "note", "No NVIDIA driver answered for a card.", fix)
    if int(version.partition(".")[0]) >= MIN_DRIVER:
        return Finding("Driver", "ok", version)
    own_engine = os.environ.get("SIZEUP_VLLM")  # which may be built for an older CUDA
    detail = f"{version} is too old for the CUDA 13 build of vLLM {VLLM_VERSION}."
    return Finding("Driver", "note" if own_engine else "problem", detail, fix)


def _check_engine(cards: list[gpu.DetectedCard]) -> Finding:
    try:
        executable = find_vllm()
    except EngineError as error:
        needs_engine = cards or os.environ.get("SIZEUP_VLLM")
        return Finding(
            "Engine", "problem" if needs_engine else "note", "Not available.", str(error)
        )
    version = vllm_version(executable)
    reinstall = "Unset SIZEUP_VLLM and run `sizeup install-engine`."
    if version is None:
        return Finding("Engine", "problem", f"{executable} does not tell its version.", reinstall)
    if cards and "cpu" in version:
        return Finding("Engine", "note", f"vLLM {version} will not use the GPU.", reinstall)
    return Finding("Engine", "ok", f"vLLM {version}, at {executable}")


def _check_compilers(cards: list[gpu.DetectedCard]) -> list[Finding]:
    """Checks the C compiler and nvcc, which the engine needs only when it runs on a GPU."""
    if not cards:
        return []
    try:
        executable = find_vllm()
    except EngineError:  # the installer makes its environment from this Python
        return [
            _check_c_compiler(installer.EXECUTABLE, sys.executable),
            _check_nvcc(installer.EXECUTABLE),
        ]
    return [
        _check_c_compiler(executable, toolchain.engine_python(executable)),
        _check_nvcc(executable),
    ]


def _check_c_compiler(executable: Path, python: str | None) -> Finding:
    if python is None:
        detail = f"Not checked, because {executable} does not say which Python it runs."
        return Finding("C compiler", "note", detail, "See that it has gcc and Python.h.")
    if fault := toolchain.triton_fault(executable, python):
        return Finding("C compiler", "problem", fault.cause, fault.fix)
    detail = f"{toolchain.c_compiler(executable)}, with the headers of {python}"
    return Finding("C compiler", "ok", detail)


def _check_nvcc(executable: Path) -> Finding:
    nvcc = toolchain.find_nvcc(executable)
    if nvcc is None:
        return Finding("nvcc", "ok", "None found. vLLM starts without it.")
    release = ".".join(map(str, nvcc.release)) if nvcc.release else "An unknown release"
    if toolchain.has_flashinfer_kernels(executable):
        return Finding("nvcc", "ok", f"{release}, at {nvcc.path}")
    detail = f"{release}, at {nvcc.path}, cannot build FlashInfer's sampler"
    fix = "Point CUDA_HOME at CUDA 12.8 or later"
    if os.environ.get(FLASHINFER_SAMPLER, "0") != "0":
        detail += f", which {FLASHINFER_SAMPLER} asks for."
        return Finding("nvcc", "problem", detail, f"{fix}, or unset {FLASHINFER_SAMPLER}.")
    detail += f", so Sizeup sets {FLASHINFER_SAMPLER}=0. That slows only top-k and top-p requests."
    return Finding("nvcc", "note", detail, f"{fix}, or set that for your own `vllm serve` too.")


def _check_hub_token() -> Finding:
    if get_token():
        return Finding("Hugging Face token", "ok", "Set. A benchmark checks it against its models.")
    detail = "Not set. Only gated models, such as Meta's and Google's own, need one."
    return Finding("Hugging Face token", "note", detail, "Set HF_TOKEN, or run `hf auth login`.")


def _check_disk(store: Path) -> Finding:
    cache = checkpoints.cache_root()
    free_for_models, free_for_store = free_bytes(cache), free_bytes(store)
    detail = (
        f"{free_for_models / GIB:.1f} GiB free for models in {cache}, and "
        f"{free_for_store / GIB:.1f} GiB for the store"
    )
    if free_for_store < LEAST_FREE_BYTES:
        return Finding("Disk", "problem", detail, "Free some space, or set SIZEUP_STORE elsewhere.")
    if free_for_models < TWO_MODELS_GIB * GIB:
        fix = f"Two INT4 models take about {TWO_MODELS_GIB} GiB. Free some, or move HF_HOME."
        return Finding("Disk", "note", detail, fix)
    return Finding("Disk", "ok", detail)


def _check_store(store: Path) -> Finding:
    try:
        with open_store(store) as db:
            fault = first_fault(db)
            own_runs = 0 if fault else sum(not run.built_in for run in runs.list_runs(db))
    except StoreError as error:
        return Finding("Store", "problem", f"{store} cannot be used.", str(error))
    if fault:
        fix = "Restore a backup, or save what you can with `sizeup export` and start a new store."
        return Finding("Store", "problem", f"{store} is damaged: {fault}", fix)
    if not is_writable(store):
        fix = "Make it and its folder writable, or set SIZEUP_STORE elsewhere."
        return Finding("Store", "problem", f"{store} is read-only.", fix)
    return Finding("Store", "ok", f"{store}, with {wording.count(own_runs, 'run')} of your own")
