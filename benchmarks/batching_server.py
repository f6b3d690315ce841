"""A stand-in for vLLM that batches requests and caches prefixes, but sleeps in place of computing.

    python benchmarks/batching_server.py serve MODEL --port PORT

A word is a token. Each step gives every answer one token, and reads waiting prompts with the rest
of its budget. The KV cache is made of blocks, and evicts the least recently used of the free ones.
This shares no code with Sizeup's simulator, so that it can test that simulator.
"""

import argparse
import asyncio
import json
import math
import time
from collections import Counter, OrderedDict, deque

import httptools
import uvloop

STEP_S, PROMPT_TOKEN_S, ANSWER_TOKEN_S = 0.006, 0.00006, 0.0002
KV_TOKENS, BLOCK = 40_000, 16
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(payload):
    data = b"data: %b\n\n" % (
        payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    )
    return b"%x\r\n%b\r\n" % (len(data), data)


TOKEN = event({"choices": [{"index": 0, "delta": {"content": " word"}, "finish_reason": None}]})
LAST = event({"choices": [{"index": 0, "delta": {"content": " word"}, "finish_reason": "length"}]})


class Request:
    def __init__(self, transport, body):
        words = [word for message in body["messages"] for word in message["content"].split()]
        self.transport, self.prompt = transport, len(words)
        self.answer = body.get("max_tokens") or body.get("max_completion_tokens") or 1
        self.read = self.written = self.cached = 0
        self.keys, key = [], body.get("cache_salt")
        for end in range(BLOCK, len(words), BLOCK):  # the last token is always computed
            self.keys.append(key := hash((key, *words[end - BLOCK : end])))
        self.private_blocks = math.ceil((self.prompt + self.answer) / BLOCK) - len(self.keys)


class Cache:
    """Holds blocks that requests are using, and free ones that still have a prompt's content."""

    def __init__(self):
        self.in_use, self.free, self.private = Counter(), OrderedDict(), 0
        self.hits = self.queries = 0

    @property
    def used_blocks(self):
        return len(self.in_use) + self.private

    def admit(self, request):
        """Gives a request its blocks, and returns whether there was room for them."""
        needed = sum(key not in self.in_use for key in request.keys) + request.private_blocks
        if self.used_blocks + needed > KV_TOKENS // BLOCK:
            return False
        misses = (n for n, key in enumerate(request.keys) if not self.holds(key))
        request.read = request.cached = BLOCK * next(misses, len(request.keys))
        self.hits, self.queries = self.hits + request.cached, self.queries + request.prompt
        for key in request.keys:
            self.free.pop(key, None)
        self.in_use.update(request.keys)
        self.private += request.private_blocks
        while self.used_blocks + len(self.free) > KV_TOKENS // BLOCK:
            self.free.popitem(last=False)
        return True

    def holds(self, key):
        return key in self.free or key in self.in_use

    def release(self, request):
        self.private -= request.private_blocks
        for key in reversed(request.keys):  # a prompt's last blocks are evicted first
            self.in_use[key] -= 1
            if not self.in_use[key]:
                del self.in_use[key]
                self.free[key] = None


class Engine:
    def __init__(self, options):
        self.options, self.cache = options, Cache()
        self.waiting, self.running, self.arrived = deque(), [], asyncio.Event()

    async def run(self):
        due_s = 0.0
        while True:
            if not (self.waiting or self.running):
                self.arrived.clear()
                await self.arrived.wait()
                due_s = time.perf_counter()
            due_s += self.start_step()  # a late wake-up is made good in the next step
            await asyncio.sleep(max(0, due_s - time.perf_counter()))
            self.running = [request for request in self.running if self.goes_on(request)]

    def start_step(self):
        """Chooses the step's work, and returns how long that takes."""
        answers = sum(request.read == request.prompt for request in self.running)
        budget = left = self.options.max_num_batched_tokens - answers
        unread = deque(request for request in self.running if request.read < request.prompt)
        while left and (request := unread.popleft() if unread else self.admit()):
            tokens = min(left, request.prompt - request.read)
            request.read, left = request.read + tokens, left - tokens
        return STEP_S + answers * ANSWER_TOKEN_S + (budget - left) * PROMPT_TOKEN_S

    def admit(self):
        has_a_slot = self.waiting and len(self.running) < self.options.max_num_seqs
        if not (has_a_slot and self.cache.admit(self.waiting[0])):
            return None
        self.running.append(self.waiting.popleft())
        return self.running[-1]

    def goes_on(self, request):
        """Sends a request its token, if it has one, and returns whether it needs more steps."""
        if not request.transport.is_closing():
            if request.read < request.prompt:
                return True
            request.written += 1
            if request.written < request.answer:
                request.transport.write(TOKEN)
                return True
            usage = {"prompt_tokens": request.prompt, "completion_tokens": request.answer}
            usage["prompt_tokens_details"] = {"cached_tokens": request.cached}
            end = event({"choices": [], "usage": usage}) + event(b"[DONE]") + b"0\r\n\r\n"
            request.transport.write(LAST + end)
        self.cache.release(request)
        return False

    def metrics(self):
        return (
            f"vllm:num_requests_running {len(self.running)}\n"
            f"vllm:num_requests_waiting {len(self.waiting)}\n"
            f"vllm:kv_cache_usage_perc {self.cache.used_blocks * BLOCK / KV_TOKENS}\n"
            f"vllm:prefix_cache_hits_total {self.cache.hits}\n"
            f"vllm:prefix_cache_queries_total {self.cache.queries}\n"
            f'vllm:cache_config_info{{block_size="{BLOCK}",kv_cache_size_tokens="{KV_TOKENS}"}} 1\n'
        )


class Connection(asyncio.Protocol):
    def __init__(self, engine):
        self.engine, self.parser = engine, httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.path, self.body = url.decode(), b""

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        if self.path == "/v1/chat/completions":
            self.transport.write(HEAD)
            self.engine.waiting.append(Request(self.transport, json.loads(self.body)))
            self.engine.arrived.set()
            return
        models = json.dumps({"data": [{"id": self.engine.options.model, "max_model_len": 8192}]})
        pages = {"/health": "{}", "/v1/models": models, "/metrics": self.engine.metrics()}
        status, page = 200 if self.path in pages else 404, pages.get(self.path, "{}").encode()
        self.transport.write(
            b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (status, len(page), page)
        )


async def serve(options):
    engine, loop = Engine(options), asyncio.get_running_loop()
    await loop.create_server(lambda: Connection(engine), "127.0.0.1", options.port, backlog=4096)
    await engine.run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("command")
    parser.add_argument("model")
    parser.add_argument("--version", action="version", version="0.35.0+cpu")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--max-num-seqs", type=int, default=64)
    parser.add_argument("--max-num-batched-tokens", type=int, default=1024)
    uvloop.run(serve(parser.parse_known_args()[0]))
