"""A chat server in a thread, whose every reply a test chooses."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


def says(text, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 6}}


def streams(*pieces):
    events = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    lines = [*map(json.dumps, events), "[DONE]"]
    return 200, "".join(f"data: {line}\n\n" for line in lines).encode()


def holding_to_the_schema(reply):
    """Makes a server that answers with labels wrap each as structured output, when asked to."""

    def wrapped(body):
        status, payload, *rest = reply(body)
        if status == 200 and "response_format" in body:
            message = payload["choices"][0]["message"]
            message["content"] = json.dumps({"label": message["content"]})
        return status, payload, *rest

    return wrapped


def refuses(status, message="no", **headers):
    return status, {"error": {"message": message}}, headers


def number_in(body):
    return int(re.search(r"ticket (\d+)", body["messages"][-1]["content"])[1])


def rightly(body):
    return says("odd" if number_in(body) % 2 else "even")


class ChatServer(ThreadingHTTPServer):
    """`reply` gives the status, the payload and any headers, or None to drop the connection.

    `models` are the names that it lists, and `listing` replaces that whole reply. With a `tls`
    context it serves https.
    """

    request_queue_size = 256

    def __init__(self, reply=rightly, models=(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.models, self.bodies, self.keys = reply, models, [], set()
        self.listing, self.headers_seen = None, []
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A client that cancels hangs up."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.keys.add(self.headers["Authorization"])
        self.server.headers_seen.append(self.headers)
        self.send(200, self.server.listing or {"data": [{"id": x} for x in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.add(self.headers["Authorization"])
        self.server.headers_seen.append(self.headers)
        self.server.bodies.append(body)
        if reply := self.server.reply(body):
            self.send(*reply)
        else:
            self.close_connection = True

    def send(self, status, payload, headers=None):
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
