"""Public results of vLLM on real GPUs, as set-ups that the simulator can replay.

They are the library's runs, less vendors' articles, and data/speed-results.csv. That file's sources
and what was left out of them are in docs/figures.md. It has AccelMark's runs with their own
lengths, where the library has the suite's approximate medians.
"""

import csv
import itertools
import tomllib
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bench.core import catalogue
from bench.core.arrivals import send_times
from bench.core.hardware import Gpu, Hardware, choose, find_gpu
from bench.core.model_shape import BITS, Shape
from bench.core.setups import EngineSettings
from bench.core.workload import Workload
from bench.memory.fit import UNSTATED_SHARE, Batching, GpuMemory, fit_memory
from bench.memory.subject import SizedModel, from_catalogue
from bench.predict.bands import kinds_of
from bench.predict.simulator import Requests
from bench.store.built_in import built_in_runs

DATA = Path(__file__).parent / "data"
SAME_SHAPE = {
    "DeepSeek-R1-Distill-Llama-8B": "llama-3-8b",
    "DeepSeek-R1-Distill-Qwen-7B": "qwen2.5-7b",
    "Qwen3.5 35B-A3B": "qwen3.6-35b-a3b",
}
SET_UP = ("source", "model", "precision", "gpu", "cards", "vllm", "share", "sequences")
FIGURES = ("ttft_ms", "tpot_ms", "e2e_s", "tokens_per_s")
"""Median TTFT and TPOT, mean end-to-end time, and output tokens over the whole test's time."""
UNSTATED_REQUESTS = 300
LENGTH_SIGMA = 0.8  # conversations' lengths are long-tailed
LONGEST_ANSWER = 512  # AccelMark's


class Case(NamedTuple):
    """One step: what was sent, and those of FIGURES that were seen."""

    requests: Requests
    times: np.ndarray
    seen: dict


class SetUp(NamedTuple):
    source: str
    subject: SizedModel
    gpu: Gpu
    cards: int
    version: str
    batching: Batching
    kv_gib: float
    cases: list

    @property
    def hardware(self):
        return Hardware(self.gpu.name, self.cards).name

    @property
    def name(self):
        return f"{self.subject.name}, {self.subject.precision}, {self.hardware}, {self.version}"

    @property
    def model(self):
        """The same for models of one shape."""
        return self.subject.shape.layer_parameters

    @property
    def kinds(self):
        longest = max((x.requests.prompts + x.requests.answers).mean() for x in self.cases)
        return kinds_of(self.subject, self.gpu, self.cards, longest)


def set_ups():
    return [*_from_library(), *_from_table()]


def _set_up(source, subject, gpu, version, settings, cases):
    card = GpuMemory.of(gpu)
    fit = fit_memory(subject.shape, subject.weight_bytes(), card, settings)
    batching = card.batching._replace(sequences=settings.max_num_seqs or card.batching.sequences)
    cards = settings.tensor_parallel_size
    return SetUp(source, subject, gpu, cards, version, batching, fit.kv_gib, cases)


def _long_tailed(mean, count, stream, most=np.inf):
    draws = np.random.default_rng(stream).lognormal(0, LENGTH_SIGMA, count)
    for _ in range(30):  # until those that are cut short leave the mean as it was
        draws *= mean / np.minimum(draws, most).mean()
    return np.clip(np.round(draws), 2, most)


def _poisson(rate, count):
    return send_times(Workload(name="poisson"), (), rate, count, 1, 0)


def _from_library():
    for run in built_in_runs():
        gpu = find_gpu(run.setup.gpu)
        if gpu and not run.claims.by_vendor and not run.id.startswith("accelmark"):
            subject = _from_catalogue(run.model, run.setup.settings.precision)
            settings = EngineSettings(gpu_memory_utilization=UNSTATED_SHARE)
            cases = list(_steps(run))
            yield _set_up(run.id, subject, gpu, run.setup.engine_version, settings, cases)


def _steps(run):
    known = run.steps[0].input_tokens or run.workload.input_tokens
    # With no stated lengths only the lightest step's TPOT is of use, since prompts hardly touch it.
    for step in run.steps if known else run.steps[:1]:
        count = step.requests or UNSTATED_REQUESTS
        answer = step.output_tokens or run.workload.output_tokens
        answer = answer or step.output_tokens_per_s / step.rate
        requests = Requests(_long_tailed(known or answer, count, 1), _long_tailed(answer, count, 2))
        seen = {"tpot_ms": step.median_ms("tpot")}
        # Behind a queue, TTFT tells only how long the test went on.
        if known and step.latency_ms["ttft"]["p99"] < 1000:
            seen["ttft_ms"] = step.median_ms("ttft")
        yield Case(requests, _poisson(step.rate, count), seen)


def _from_table():
    shapes = tomllib.loads((DATA / "speed-models.toml").read_text(encoding="utf-8"))
    rows = csv.DictReader((DATA / "speed-results.csv").read_text(encoding="utf-8").splitlines())
    for key, of_one in itertools.groupby(rows, lambda row: [row[name] for name in SET_UP]):
        source, model, precision, gpu, cards, version, share, sequences = key
        settings = EngineSettings(
            tensor_parallel_size=int(cards),
            gpu_memory_utilization=float(share),
            max_num_seqs=int(sequences) if sequences else None,
        )
        subject, cases = _subject(model, precision, shapes), list(map(_case, of_one))
        yield _set_up(source, subject, choose(gpu).gpu, version, settings, cases)


def _from_catalogue(name, precision):
    model = catalogue.find_model(SAME_SHAPE.get(name, name))
    return msgspec.structs.replace(from_catalogue(model, precision), name=name)


def _subject(name, precision, shapes):
    if name not in shapes:
        return _from_catalogue(name, precision)
    shape = msgspec.convert(shapes[name], Shape)
    if bits := shapes[name].get("only_experts"):
        weights = shape.weight_bytes(16) - shape.expert_parameters * (16 - bits) / 8
        return SizedModel(name, shape, precision, bits, known_bytes=weights)
    return SizedModel(name, shape, precision, BITS[precision])


def _case(row):
    count, prompt, answer = (int(row[name]) for name in ("requests", "prompt", "answer"))
    prompts, answers = np.full(count, float(prompt)), np.full(count, float(answer))
    if row["lengths"] != "fixed":
        prompts = _long_tailed(prompt, count, 1)
    if row["lengths"] in ("chat", "chat to 512"):
        most = np.inf if row["lengths"] == "chat" else LONGEST_ANSWER
        answers = _long_tailed(answer, count, 2, most)
    times = _poisson(float(row["rate"]), count) if row["rate"] else np.zeros(int(row["clients"]))
    return Case(Requests(prompts, answers), times, {x: float(row[x]) for x in FIGURES if row[x]})
