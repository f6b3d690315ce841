"""Tests the routing that each format writes, with real nginx before stand-in servers."""

import os
import socket
import socketserver
import struct
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from benchmarks.harness import CACHE, eventually
from tests.deployments import CPU_RUN, free_ports, program, request

AGENT = ("qwen3-8b", "--gpu", "3090", "--workload", "agent")
NEW_NGINX = CACHE / "test-tools/nginx/bin/nginx"
SERVERS, SESSIONS, SRV = 4, 1000, 33


class NamesItself(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(self.server.server_port).encode())

    def log_message(self, *_):
        pass


class NameServer(socketserver.BaseRequestHandler):
    """Answers as a cluster does for a headless Service. Here, pods differ by port."""

    def handle(self):
        query, connection = self.request
        end = query.index(0, 12) + 5
        kind, records = int.from_bytes(query[end - 4 : end - 2]), []
        if kind == SRV:
            ports = self.server.ports
            records = [struct.pack("!3H", 0, 25, n) + b"\x09pod-%05d\x00" % n for n in ports]
        elif kind == 1:
            records = [socket.inet_aton("127.0.0.1")]
        answers = (b"\xc0\x0c" + struct.pack("!2HIH", kind, 1, 5, len(x)) + x for x in records)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        connection.sendto(header + query[12:end] + b"".join(answers), self.client_address)


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


def nginx_script(cli, format, port):
    """The script that starts the nginx that clients use."""
    text = cli("deploy", *AGENT, "--format", format, "--servers", SERVERS, "--port", port).out
    if format in ("command", "systemd"):
        return text.split("nginx.sh\" <<'END_OF_FILE'\n")[1].split("END_OF_FILE")[0]
    if format == "compose":
        services = yaml.safe_load(text)["services"]
        script = services.pop("nginx")["entrypoint"][-1]
        for number, name in enumerate(services, 1):  # containers have an address each
            script = script.replace(f"{name}:{port}", f"{name}:{port + number}")
    else:
        (_, _, front, _) = yaml.safe_load_all(text)
        script = front["spec"]["template"]["spec"]["containers"][0]["command"][-1]
    return script.replace("$$", "$").replace("listen ", "listen 127.0.0.1:")


def server_of(port, session=None):
    reply = request(port, "/v1/chat/completions", {"a": 1}, "k", session=session)
    return int(reply.read()) if reply.status == 200 else None


@pytest.mark.parametrize("format", ["command", "systemd", "compose", "kubernetes"])
def test_sessions_are_spread_evenly_stay_put_and_outlive_their_server(cli, need, tmp_path, format):
    need(NEW_NGINX.exists(), "nginx 1.30")
    port = free_ports(SERVERS + 1)
    ports = range(port + 1, port + 1 + SERVERS)
    with ExitStack() as stack:
        servers = [
            stack.enter_context(serving(ThreadingHTTPServer(("127.0.0.1", n), NamesItself)))
            for n in ports
        ]
        names = stack.enter_context(serving(socketserver.UDPServer(("127.0.0.1", 0), NameServer)))
        names.ports = ports
        resolver = f"127.0.0.1:{names.server_address[1]}"
        # This stands in for /etc/resolv.conf.
        awk = f'case "$1" in *nameserver*) echo {resolver};; *) echo test;; esac'
        program(tmp_path / "awk", f"#!/bin/sh\n{awk}\n")
        program(tmp_path / "nginx", f'#!/bin/sh\nexec {NEW_NGINX} -e stderr -g "user root;" "$@"\n')
        variables = {"PATH": f"{tmp_path}:{os.defpath}", "TMPDIR": tmp_path, "VLLM_API_KEY": "k"}
        command = ["sh", "-c", nginx_script(cli, format, port)]
        nginx = stack.enter_context(subprocess.Popen(command, env=variables))
        stack.callback(nginx.terminate)

        def reaches_all(sessions):
            assert nginx.poll() is None
            with suppress(OSError):
                return {server_of(port, session) for session in sessions} == set(ports)

        eventually(lambda: reaches_all([None] * SERVERS))  # with no header, each takes its turn
        eventually(lambda: reaches_all(map(str, range(60))))
        placed = {f"chat-{n}": server_of(port, f"chat-{n}") for n in range(SESSIONS)}
        assert all(190 < count < 310 for count in Counter(placed.values()).values())
        some = dict(list(placed.items())[:100])
        assert {session: server_of(port, session) for session in some} == some

        servers[0].shutdown()
        servers[0].server_close()
        for session, before in some.items():
            assert server_of(port, session) in (ports[1:] if before == ports[0] else [before])


def test_requests_without_history_go_by_least_connections(cli):
    assert "consistent" not in cli("deploy", "qwen3-8b", "--servers", 2).out


def test_clients_are_told_to_send_the_header_only_where_it_is_used(cli):
    fleet = cli("deploy", *AGENT, "--servers", 2, "--max-model-len", 4096, "--json").json
    assert "X-Session-Id" in " ".join(fleet["notes"])
    assert "-H 'X-Session-Id: " in fleet["curl"]
    assert "will refuse a session's later turns" in " ".join(fleet["warnings"])
    assert "X-Session-Id" not in cli("deploy", *AGENT, "--json").out


def test_servers_that_would_share_a_cpu_are_not_each_counted_in_full(cli):
    assert "each with a machine's whole CPU" in cli("deploy", CPU_RUN, "--peak-rps", 20).err
    manifest = cli("deploy", CPU_RUN, "--peak-rps", 20, "--format", "kubernetes").out
    servers, *_ = yaml.safe_load_all(manifest)
    assert servers["spec"]["replicas"] > 1
    assert "podAntiAffinity" in servers["spec"]["template"]["spec"]["affinity"]
