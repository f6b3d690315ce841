"""A private certificate authority and a CONNECT proxy, both on loopback."""

import select
import socket
import ssl
import subprocess
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

HOST = "llm.company.invalid"
"""Only the proxy below knows where this is."""


def private_authority(folder):
    """Gives the authority's certificate file, and a server's context that it has signed."""

    def make(name, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", *options]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("company-ca", "-addext", "keyUsage=keyCertSign")
    names = f"subjectAltName=DNS:{HOST},IP:127.0.0.1"
    signed = ("-CA", "company-ca.pem", "-CAkey", "company-ca.key")
    make("server", *signed, "-addext", names, "-addext", "basicConstraints=CA:FALSE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "company-ca.pem", context


class Proxy(ThreadingTCPServer):
    """Joins HOST:PORT to that port on loopback, and refuses any other host."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, authorization=None):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.authorization, self.requests = authorization, []
        self.authority = f"127.0.0.1:{self.server_address[1]}"
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A client that has finished hangs up."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Tunnel(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        head = "".join(
            iter(lambda: self.rfile.readline().decode().replace("\r\n", "\n") or "\n", "\n")
        )
        self.server.requests.append(head)
        host, _, port = head.split()[1].rpartition(":")
        wanted = self.server.authorization
        if wanted and f"Proxy-Authorization: {wanted}\n" not in head:
            self.wfile.write(f"HTTP/1.1 407 Not {head.split()[-1]}\r\n\r\n".encode())
        elif host != HOST:
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        else:
            with socket.create_connection(("127.0.0.1", int(port))) as server:
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                self.relay(server)

    def relay(self, server):
        other = {self.connection: server, server: self.connection}
        while True:
            for ready in select.select(list(other), [], [])[0]:
                if not (data := ready.recv(65_536)):
                    return
                other[ready].sendall(data)
