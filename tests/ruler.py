"""A streaming server with set latencies, to hold the load generator against.

Run as `ruler.py --port P`, or as `ruler.py serve MODEL --port P` to stand in for vLLM. GET /truth
tells what it really did since the last such call.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from collections import OrderedDict, deque

import httptools
import uvloop

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def event(payload):
    return b"data: %b\n\n" % json.dumps(payload).encode()


def token(chat, finish=None, delta=None):
    piece = {"delta": delta or {"content": " word"}} if chat else {"text": " word"}
    choice = {"index": 0, **piece, "logprobs": None, "finish_reason": finish}
    return chunk(event({"id": "cmpl-1", "created": 1, "model": "ruler", "choices": [choice]}))


def words_of(body):
    texts = [m["content"] or "" for m in body.get("messages", [])] or [body["prompt"]]
    return [word for text in texts for word in (text.split() if isinstance(text, str) else text)]


class PrefixCache:
    """Keeps the most recently used blocks of words, and evicts a prompt's last blocks first."""

    BLOCK = 8

    def __init__(self, tokens):
        self.most_blocks, self.blocks = tokens // self.BLOCK, OrderedDict()
        self.hits = self.queries = 0

    def read(self, words):
        """Returns how many of the words were cached, and caches them all."""
        keys, key = [], None
        for end in range(self.BLOCK, len(words) + 1, self.BLOCK):
            keys.append(key := hash((key, *words[end - self.BLOCK : end])))
        found = self.BLOCK * sum(key in self.blocks for key in keys)
        for key in reversed(keys):
            self.blocks[key] = self.blocks.pop(key, None)
        while len(self.blocks) > self.most_blocks:
            self.blocks.popitem(last=False)
        self.hits, self.queries = self.hits + found, self.queries + len(words)
        return found


class Ruler:
    def __init__(self, options):
        self.options = options
        self.queue, self.busy, self.seen = deque(), 0, 0
        self.ttft_ms, self.bodies, self.sessions = [], [], []
        self.cache = PrefixCache(options.cache_tokens) if options.cache_tokens else None

    def arrive(self, answer):
        self.queue.append(answer)
        self.start_waiting(answer.arrived)

    def start_waiting(self, now):
        while self.queue and self.busy < self.options.slots:
            self.busy += 1
            answer = self.queue.popleft()
            wait_ms = self.options.ttft_ms
            if self.cache:
                words = words_of(answer.body)
                answer.cached = self.cache.read(words)
                wait_ms += (len(words) - answer.cached) * self.options.uncached_ms
            answer.wake_at(max(now, answer.arrived) + wait_ms / 1000)

    def truth(self):
        times, self.ttft_ms = sorted(self.ttft_ms), []
        bodies, self.bodies = self.bodies, []
        sessions, self.sessions = self.sessions, []
        ranks = {f"p{r}": times[(len(times) - 1) * r // 100] if times else None for r in (50, 99)}
        return {"requests": len(times), "ttft_ms": ranks, "bodies": bodies, "sessions": sessions}


class Answer:
    def __init__(self, ruler, transport, body, fault):
        self.ruler, self.transport, self.body, self.fault = ruler, transport, body, fault
        self.arrived, self.sent = time.perf_counter(), 0
        self.chat = "messages" in body
        self.length = body.get("max_tokens") or body.get("max_completion_tokens", 10**9)
        options, asked = ruler.options, body.get("chat_template_kwargs", {}).get("enable_thinking")
        self.switched_off = asked is False and not options.no_switch
        self.thoughts = options.thoughts if self.chat and not self.switched_off else 0
        if not body.get("ignore_eos"):
            self.length = min(self.length, self.thoughts + options.natural_length)
        self.token = token(self.chat)

    def thought(self):
        """The delta of the token in hand, if it is one of thinking."""
        if self.sent > self.thoughts:
            return None
        if self.ruler.options.thinks_in == "tags":
            return {"content": {1: "<think>", self.thoughts: "</think>"}.get(self.sent, " hm")}
        return (
            {"content": " hm"} if self.ruler.options.thinks_in == "text" else {"reasoning": " hm"}
        )

    def wake_at(self, due):
        self.due = due
        asyncio.get_running_loop().call_later(due - time.perf_counter(), self.send_token)

    def send_token(self):
        if self.transport.is_closing():
            return self.release()
        if not self.sent:
            self.ruler.ttft_ms.append((time.perf_counter() - self.arrived) * 1000)
        self.sent += 1
        if self.fault:
            self.transport.write(self.token)
            self.break_off()
        elif self.sent < self.length:
            thinking = self.sent <= self.thoughts
            self.transport.write(token(True, delta=self.thought()) if thinking else self.token)
            return self.wake_at(self.due + self.ruler.options.tpot_ms / 1000)
        else:
            words = len(words_of(self.body))
            words += 4 * self.switched_off  # the empty thought that Qwen3's template adds
            words += self.ruler.options.template_tokens
            usage = {"prompt_tokens": words, "completion_tokens": self.sent}
            if self.ruler.cache and not self.ruler.options.metrics:
                usage["prompt_tokens_details"] = {"cached_tokens": self.cached}
            tail = event({"choices": [], "usage": usage}) if "stream_options" in self.body else b""
            finish = "length" if self.body.get("ignore_eos") or self.thought() else "stop"
            last = token(self.chat, finish, self.thought())
            self.transport.write(last + chunk(tail + b"data: [DONE]\n\n") + END)
        self.release()

    def break_off(self):
        if self.fault == "reset":
            self.transport.abort()
        elif self.fault == "cut":
            self.transport.write(END)
        elif self.fault == "error":
            self.transport.write(chunk(event({"error": {"message": "engine died"}})) + END)
        elif self.fault == "garbage":
            self.transport.write(b"not a chunk\r\n")
        elif self.fault == "crash":
            usual = "torch.OutOfMemoryError: CUDA out of memory"
            print(getattr(self.ruler.options, "crash_says", usual), flush=True)
            os._exit(1)

    def release(self):
        self.ruler.busy -= 1
        self.ruler.start_waiting(self.due)


class Client(asyncio.Protocol):
    def __init__(self, ruler):
        self.ruler, self.parser = ruler, httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.path, self.body, self.key, self.session = url.decode(), b"", None, None

    def on_header(self, name, value):
        if name.lower() == b"authorization":
            self.key = value.decode().removeprefix("Bearer ")
        elif name.lower() == b"x-session-id":
            self.session = value.decode()

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        ruler, options = self.ruler, self.ruler.options
        if self.path == "/truth":
            self.reply(200, ruler.truth())
        elif options.key and self.key != options.key:
            self.reply(401, {"error": {"message": f"bad key {self.key}"}})
        elif self.path == "/health":
            self.reply(200, {})
        elif self.path == "/version" and options.engine_version:
            self.reply(200, {"version": options.engine_version})
        elif self.path == "/v1/models":
            card = {"id": options.model, "max_model_len": options.max_model_len}
            owner = {"owned_by": "vllm"} if options.engine_version else {}
            self.reply(200, {"data": [card | owner]})
        elif self.path == "/metrics" and options.metrics:
            lines = f"vllm:num_requests_waiting {len(ruler.queue)}\nvllm:kv_cache_usage_perc 0.1\n"
            if options.kv_tokens:
                labels = f'block_size="16",kv_cache_size_tokens="{options.kv_tokens}"'
                lines += f"vllm:cache_config_info{{{labels}}} 1.0\n"
            if ruler.cache:
                lines += f"vllm:prefix_cache_hits_total {ruler.cache.hits}\n"
                lines += f"vllm:prefix_cache_queries_total {ruler.cache.queries}\n"
            self.reply(200, lines)
        elif self.path.endswith("/completions") and not (options.no_chat and "chat" in self.path):
            self.complete(json.loads(self.body))
        else:
            self.reply(404, {"detail": "Not Found"})

    def complete(self, body):
        ruler, options = self.ruler, self.ruler.options
        if refused := set(options.refuse) & set(body):
            return self.reply(400, {"error": {"message": f"unknown field {refused.pop()}"}})
        if options.keep_bodies:
            ruler.bodies.append(body)
            ruler.sessions.append(self.session)
        ruler.seen += 1
        fault = options.fault if ruler.seen % options.fault_every == 0 else None
        if fault == "429":
            return self.reply(429, {"error": {"message": f"slow down, {self.key}"}})
        self.transport.write(HEAD)
        ruler.arrive(Answer(ruler, self.transport, body, fault))

    def reply(self, status, payload):
        data = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        self.transport.write(
            b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (status, len(data), data)
        )


def act_as_engine(options):
    """The folder's config.json says how this model behaves."""
    with open(os.path.join(options.model, "config.json")) as file:
        behaviour = json.load(file).get("ruler", {})
    vars(options).update(behaviour)
    for words, changes in behaviour.get("given", {}).items():  # what some of vLLM's flags do to it
        if f"{words} " in f"{' '.join(sys.argv)} ":
            vars(options).update(changes)
    compile_cache = os.path.join(options.model, "compiled")
    if "cold" in behaviour and not os.path.exists(compile_cache):
        print("INFO Compiling a graph for compile range (1, 2048) takes 9.00 s", flush=True)
        vars(options).update(behaviour["cold"])
        if not behaviour.get("never_warm"):
            os.mkdir(compile_cache)
    print("variables:", *(f"{x}={os.environ[x]}" for x in os.environ if x.startswith("VLLM_")))
    child = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(600)"
    subprocess.Popen(
        [sys.executable, "-c", child if options.stubborn else "import time; time.sleep(600)"]
    )
    print("stand-in engine starting", options.says or "", flush=True)
    # A healthy vLLM says both of these on a GPU.
    print("Free memory on device (23.3/23.6 GiB) on startup. trust_remote_code=True", flush=True)
    time.sleep(options.start_s)
    if options.die:
        sys.exit(options.die)


async def serve(options):
    ruler = Ruler(options)
    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: Client(ruler), "127.0.0.1", options.port, backlog=4096)
    await asyncio.Event().wait()


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("command", nargs="?")
    parser.add_argument("model", nargs="?", default="ruler")
    parser.add_argument("--version", action="version", version="0.0.1+ruler")
    numbers = {"port": 0, "slots": 10**9, "fault-every": 5, "natural-length": 5, "thoughts": 0}
    for name, default in (numbers | {"max-model-len": 32768, "template-tokens": 0}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name, default in {"ttft-ms": 50, "tpot-ms": 10, "start-s": 0, "uncached-ms": 0}.items():
        parser.add_argument(f"--{name}", type=float, default=default)
    for name in ("metrics", "no-chat", "keep-bodies", "stubborn", "no-switch"):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("--kv-tokens", type=int)
    parser.add_argument("--cache-tokens", type=int)
    for name in ("fault", "key", "die", "says", "thinks-in", "engine-version"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--refuse", action="append", default=[])
    options, _ = parser.parse_known_args()
    if options.command == "serve":
        act_as_engine(options)
    uvloop.run(serve(options))


if __name__ == "__main__":
    main()
