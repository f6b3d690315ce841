"""A server with the habits of real ones that `ruler.py` is too tidy to have."""

import argparse
import asyncio
import json
import math
import os
import time

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--ttft-ms", type=float, default=50)
parser.add_argument("--tpot-ms", type=float, default=20)
parser.add_argument("--slots", type=int, default=10**6)
parser.add_argument("--quirk", action="append", default=[])
parser.add_argument("--outage", type=float, nargs=2, help="from and to, after the first request")
parser.add_argument("--away-while", help="a file that exists for as long as the server is away")
parser.add_argument("--quota", type=float, nargs=2, help="requests in each window of seconds")
parser.add_argument("--bucket", type=float, help="requests a second, with a second's burst")
parser.add_argument("--drop-every", type=int, help="close before any byte of the reply")
parser.add_argument("--first-reply-joins", type=int, default=1, help="events relayed together")
parser.add_argument("--base", default="/v1")
parser.add_argument("--query", default="")
parser.add_argument("--azure-key")
options = parser.parse_args()
quirks, slots = set(options.quirk), asyncio.Semaphore(options.slots)
state = argparse.Namespace(started=None, seen=0, window=0, used=0, tokens=0, filled=0)


def clock():
    state.started = state.started or time.monotonic()
    return time.monotonic() - state.started


def is_away():
    if options.away_while and os.path.exists(options.away_while):
        return True
    return options.outage and state.started and options.outage[0] <= clock() < options.outage[1]


class Connection(HttpToolsProtocol):
    def on_headers_complete(self):
        state.seen += self.url.endswith(b"completions")
        if is_away() or (options.drop_every and state.seen % options.drop_every == 0 < state.seen):
            self.transport.abort()
        super().on_headers_complete()

    def on_response_complete(self):
        super().on_response_complete()
        if "closes" in quirks:
            self.transport.pause_reading()
            self.loop.call_later(0.02, self.transport.close)


def wait_for_quota_s():
    """Zero if the request may pass."""
    if options.quota:
        window, into = divmod(clock(), options.quota[1])
        state.used, state.window = state.used + 1 if window == state.window else 1, window
        return math.ceil(options.quota[1] - into) if state.used > options.quota[0] else 0
    if options.bucket:
        earned = (clock() - state.filled) * options.bucket
        state.tokens, state.filled = min(options.bucket, state.tokens + earned), clock()
        if state.tokens < 1:
            return 1
        state.tokens -= 1
    return 0


def event(**payload):
    return f"data: {json.dumps(payload)}\n\n"


def usage(body, tokens):
    prompt = sum(len(message["content"].split()) for message in body["messages"])
    cached = {"cached_tokens": prompt if "cached" in quirks else 0}
    return {"prompt_tokens": prompt, "completion_tokens": tokens, "prompt_tokens_details": cached}


async def chunks(body):
    length, size = body["max_tokens"], 10 if "first-bundle" in quirks else 1
    running = "running-usage" in quirks and body["stream_options"].get("continuous_usage_stats")
    async with slots:
        first_at = time.monotonic() + options.ttft_ms / 1000
        for before in range(0, length, size):
            made = min(length, before + size)
            await asyncio.sleep(first_at + (made - 1) * options.tpot_ms / 1000 - time.monotonic())
            if "forced-errors" in quirks and body.get("ignore_eos") and made > 2:
                yield event(error={"message": "unexpected token"})
                return
            if "silent-tail" not in quirks or made <= length // 3:
                choices = [{"delta": {"content": " word" * (made - before)}}]
                yield event(choices=choices, usage=usage(body, made) if running else None)
    yield event(choices=[{"delta": {}, "finish_reason": "length"}], usage=usage(body, length))
    yield "data: [DONE]\n\n"


async def relayed(body):
    """As through a proxy that passes on ten events at a time, or plays out the whole answer."""
    held = []
    async for chunk in chunks(body):
        held.append(chunk)
        if "[DONE]" in chunk or (len(held) == 10 and "flushes" in quirks):
            if state.seen == 1:
                held[: options.first_reply_joins] = ["".join(held[: options.first_reply_joins])]
            while held:
                yield held.pop(0)
                await asyncio.sleep(0.002 if "drips" in quirks else 0.0005)


async def complete(request):
    body = await request.json()
    clock()
    if request.url.query != options.query:
        return JSONResponse({"error": {"message": "Resource not found"}}, 404)
    if options.azure_key and request.headers.get("api-key") != options.azure_key:
        return JSONResponse({"error": {"message": "Access denied"}}, 401)
    if wait_s := wait_for_quota_s():
        headers = {} if "no-retry-after" in quirks else {"Retry-After": str(wait_s)}
        return JSONResponse({"error": {"message": "rate limit reached"}}, 429, headers)
    if "refuses-streams" in quirks and body["stream"]:
        return JSONResponse({"error": {"message": "Streaming is not supported"}}, 400)
    if quirks & {"drips", "flushes"}:
        return StreamingResponse(relayed(body), media_type="text/event-stream")
    if not quirks & {"buffered", "whole", "refuses-streams"}:
        return StreamingResponse(chunks(body), media_type="text/event-stream")
    held = [chunk async for chunk in chunks(body)]
    if "buffered" in quirks:
        return StreamingResponse(iter(["".join(held)]), media_type="text/event-stream")
    choice = {"message": {"content": " word" * body["max_tokens"]}, "finish_reason": "length"}
    return JSONResponse({"choices": [choice], "usage": usage(body, body["max_tokens"])})


async def models(_request):
    return JSONResponse({"data": [{"id": "models/ruler" if "gemini" in quirks else "ruler"}]})


routes = [
    Route(f"{options.base}/chat/completions", complete, methods=["POST"]),
    Route(f"{options.base}/models", models),
]
uvicorn.run(Starlette(routes=routes), port=options.port, http=Connection, log_level="critical")
