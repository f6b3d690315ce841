"""Simulated vLLM servers that differ from the tuner's own simulator, and share no code with it.

Here a step takes the smooth maximum of reading and arithmetic, not their sum. Batches are padded
to tiles, and small ones use the card less well. A step too large for a CUDA graph waits on the
processor. Steps jitter, each start has its own speed, memory follows other constants than the
memory fit's, and some settings fail to start.
"""

import math
from collections import deque
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from bench.core import catalogue
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla

GIB = 2**30
START_TO_START = 0.02
JITTER = 0.05


@dataclass(frozen=True)
class Card:
    name: str
    gib: float
    bytes_per_s: float
    flops: float
    tokens: int = 2048
    sequences: int = 256


RTX_3090 = Card("RTX 3090", 23.6, 760e9, 58e12)
RTX_4090 = Card("RTX 4090", 23.5, 860e9, 140e12)
L4 = Card("L4", 22.0, 250e9, 55e12)
H100 = Card("H100", 79.2, 2700e9, 600e12, 8192, 1024)


@dataclass(frozen=True)
class Case:
    model: str
    precision: str
    card: Card
    workload_name: str
    sla_text: str | None = None
    max_num_seqs: int | None = None
    allows_fp8: bool = False

    @property
    def workload(self):
        return catalogue.workloads()[self.workload_name]

    @property
    def sla(self):
        return parse_sla(self.sla_text or self.workload.sla)

    @property
    def baseline(self):
        context = self.workload.context_needed()
        settings = {"precision": self.precision, "max_num_seqs": self.max_num_seqs}
        return EngineSettings(**settings, max_model_len=context)


class Engine:
    """One start. `speed` is its luck."""

    def __init__(self, case, settings, speed=1.0):
        model, card = catalogue.models()[case.model], case.card
        shape, fp8 = model.shape, settings.kv_cache_dtype == "fp8"
        self.workload = case.workload
        self.sequences = settings.max_num_seqs or card.sequences
        self.tokens = settings.max_num_batched_tokens or max(card.tokens, self.sequences)
        weights = model.text_weight_bytes(case.precision)
        kv_bytes = shape.kv_bytes_per_token / (2 if fp8 else 1)
        working = self.tokens * shape.hidden * 40 + self.sequences * (shape.vocab * 9 + 2.2e6)
        self.kv_tokens = int((card.gib * GIB - weights - working - 1.1 * GIB) / kv_bytes)
        self.starts = self.sequences <= self.tokens and working < 0.16 * card.gib * GIB
        self.starts &= self.kv_tokens >= settings.max_model_len
        self.read_s = weights / card.bytes_per_s / speed
        self.context_s = kv_bytes / card.bytes_per_s * (1.5 if fp8 else 1.15) / speed
        self.token_s = 2 * shape.active_layer_parameters / card.flops / speed
        self.pair_s = 4 * shape.attention_width / card.flops * (1.6 if fp8 else 1.3) / speed
        self.sequence_s, self.eager_s = 12e-6 / speed, 0.011 / speed
        self.graph_tokens = min(512, 2 * self.sequences)
        prompt = self.workload.input_tokens - self.workload.shared_prefix_tokens
        self.alone_s = self.step_s(0, prompt, 0, prompt**2 / 2)
        self.alone_s += self.workload.output_tokens * self.step_s(1, 0, prompt, 0)

    def step_s(self, batch, prompt_tokens, context, pairs):
        tokens = batch + prompt_tokens
        tile = 8 if tokens <= 64 else 32 if tokens <= 256 else 128
        padded = -(-tokens // tile) * tile
        arithmetic_s = (padded + 220 * padded / (padded + 400)) * self.token_s
        gpu_s = (self.read_s**3 + arithmetic_s**3) ** (1 / 3)
        gpu_s += context * self.context_s + pairs * self.pair_s
        if tokens > self.graph_tokens:
            gpu_s = math.hypot(gpu_s, self.eager_s)
        return gpu_s + 0.0008 + batch * self.sequence_s

    def back_at(self, now_s):
        return now_s

    def lengths(self, random):
        workload = self.workload
        usual = [workload.input_tokens - workload.shared_prefix_tokens, workload.output_tokens]
        while True:
            factors = 1 + workload.length_spread * random.uniform(-1, 1, (1024, 2))
            yield from np.maximum(2, np.round(factors * usual)).astype(int).tolist()

    def serve(self, source, random):
        """A request is [sent, prompt, answer, first token, made, left to read, ends at]."""
        lengths, shared = self.lengths(random), self.workload.shared_prefix_tokens
        jitter, room = random.normal(0, JITTER, 4099).tolist(), 0.99 * self.kv_tokens - shared
        waiting, running, endings = deque(), {}, []
        now, turn, held, number = 0.0, 0, 0, 0
        while source.due or waiting or running:
            if not (waiting or running):
                now = max(now, source.due[0])
            while source.due and source.due[0] <= now:
                prompt, answer = next(lengths)
                waiting.append([source.take(), prompt, answer, None, 0, prompt, 0])
            full = held + len(running) > room
            while held + len(running) > room:
                _, request = running.popitem()
                request[4] = request[2] - (request[6] - turn)
                request[5] = request[1] + request[4]
                held -= request[5]
                waiting.appendleft(request)
            batch, read, pairs, ready = len(running), 0, 0, []
            context = held + batch * shared
            while waiting and not full and batch + read < self.tokens:
                request = waiting[0]
                length = request[1] + request[4]
                if batch + len(ready) >= self.sequences or held + batch + length + 16 > room:
                    break
                chunk = min(request[5], self.tokens - batch - read)
                pairs += chunk * (shared + length - request[5] + chunk / 2)
                read, request[5] = read + chunk, request[5] - chunk
                if not request[5]:
                    ready.append(waiting.popleft())
                    held += length + 1
            one_s, turns = self.step_s(batch, read, context, pairs), 1
            if not (read or full):  # nothing changes for a while
                turns = min(endings[0][0] - turn, (room - held) // batch, 32)
                if source.due and not waiting:
                    turns = min(turns, math.ceil((source.due[0] - now) / one_s))
                turns = max(1, int(turns))
                one_s += batch * (turns - 1) / 2 * self.context_s
            now += one_s * (turns + jitter[turn % 4099] * turns**0.5)
            turn, held = turn + turns, held + batch * turns
            for request in ready:
                number, request[3] = number + 1, request[3] or now
                running[number], request[6] = request, turn + request[2] - request[4] - 1
                heappush(endings, (request[6], number))
            while endings and (endings[0][0] <= turn or endings[0][1] not in running):
                if request := running.pop(heappop(endings)[1], None):
                    sent, prompt, answer, first = request[:4]
                    held -= prompt + answer
                    source.finish(sent, first + 0.004, now + 0.004, answer, prompt=prompt + shared)


CASES = {
    "API, 3090": Case("mistral-7b", "int4", RTX_3090, "api"),
    "API from 4 sequences, 4090": Case("llama-3.1-8b", "int4", RTX_4090, "api", max_num_seqs=4),
    "Chat, tight TPOT, 4090": Case(
        "qwen3-14b", "int4", RTX_4090, "chatbot", "ttft:p95<=3s,tpot:p95<=30ms"
    ),
    "RAG, FP8 cache allowed, 3090": Case("qwen3-8b", "16-bit", RTX_3090, "rag", allows_fp8=True),
    "RAG, tight TPOT, H100": Case(
        "llama-3.1-8b", "16-bit", H100, "rag", "ttft:p95<=2s,tpot:p99<=20ms"
    ),
    "Batch labels, H100": Case("mistral-7b", "16-bit", H100, "batch-classification"),
    "Batch summaries, FP8 cache allowed, L4": Case(
        "llama-3.1-8b", "16-bit", L4, "batch-summarisation", allows_fp8=True
    ),
}
"""The tuner's rules were written with these in view."""
HELD_OUT = {
    "RAG, L4": Case("mistral-7b", "int4", L4, "rag", "ttft:p95<=8s,tpot:p95<=120ms"),
    "Chat from 16 sequences, H100": Case("qwen3-32b", "int4", H100, "chatbot", max_num_seqs=16),
    "API, end to end, FP8 cache allowed, 4090": Case(
        "qwen3-8b", "16-bit", RTX_4090, "api", "e2e:p95<=6s", allows_fp8=True
    ),
    "Batch extraction, 3090": Case("qwen3-14b", "int4", RTX_3090, "batch-extraction"),
}
"""These were added once the rules were settled."""
