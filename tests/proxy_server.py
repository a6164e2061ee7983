"""A SOCKS5 proxy on loopback. It connects every request to one port on loopback, whatever host is asked for."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(256)
        self.request.sendall(b"\5\0")
        self.server.requests.append(self.request.recv(512))
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.target)) as target:
            other = {self.request: target, target: self.request}
            while content := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(content)


@contextmanager
def socks_proxy(target_port):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.target, server.requests = True, target_port, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
