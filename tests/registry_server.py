"""A sparse registry on loopback that can misbehave."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import index_files


@dataclass
class Seen:
    path: str
    headers: dict
    time: float
    status: int = 0


class Registry:
    """`faults[path]` lists what a path's next requests get instead: a status, (status, headers), a body or a name."""

    def __init__(self):
        self.config = {"dl": "https://downloads.example.invalid/crates"}
        self.files = {}
        self.faults = defaultdict(list)
        self.requests = []
        self.authorization = None
        self.validator = "ETag"
        self.before_reply = lambda path: None
        self.http = _Server(("127.0.0.1", 0), _Handler)
        self.http.registry = self
        self.url = f"http://127.0.0.1:{self.http.server_port}/index/"
        self.source = "sparse+" + self.url

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()

    def hold(self, *records):
        self.files = {path: text.encode() for path, text in index_files(records).items()}
        self.requests.clear()
        return self

    def content(self, path):
        return json.dumps(self.config).encode() if path == "config.json" else self.files.get(path)

    def asked(self, path):
        return [seen for seen in self.requests if seen.path == path]

    def crates_asked(self):
        return {seen.path.rpartition("/")[2] for seen in self.requests} - {"config.json"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """A client that gave up is part of these tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        registry, path = self.server.registry, self.path.removeprefix("/index/")
        self.seen = Seen(path, dict(self.headers), time.monotonic())
        registry.requests.append(self.seen)
        registry.before_reply(path)
        content = registry.content(path)
        if registry.authorization and self.headers["Authorization"] != registry.authorization:
            self.reply(401)
        elif registry.faults[path]:
            self.misbehave(registry.faults[path].pop(0), content)
        elif content is None:
            self.reply(404, b"no such crate")
        else:
            digest = hashlib.sha256(content).hexdigest()
            condition, value = {
                "ETag": ("If-None-Match", f'"{digest}"'),
                "Last-Modified": ("If-Modified-Since", self.date_time_string(int(digest[:7], 16))),
            }[registry.validator]
            unchanged = self.headers[condition] == value
            self.reply(304 if unchanged else 200, b"" if unchanged else content, {registry.validator: value})

    def misbehave(self, fault, content):
        if isinstance(fault, bytes):
            self.reply(200, fault)
            return
        if not isinstance(fault, str):
            status, headers = fault if isinstance(fault, tuple) else (fault, {})
            self.reply(status, b"<html>sorry</html>", headers)
            return
        self.close_connection = True
        if fault == "stall":
            self.rfile.read(1)
            return
        if fault.startswith("dripping"):
            start = b"X-Slow: " if fault == "dripping headers" else b"Content-Length: 1000\r\n\r\n"
            self.wfile.write(b"HTTP/1.1 200 OK\r\n" + start)
            for _ in range(1000):
                self.wfile.write(b"x")
                time.sleep(0.02)
            return
        first_line = content.splitlines(keepends=True)[0]
        self.wfile.write(
            {
                "hang up": b"",
                "cut": b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), first_line),
                "cut chunks": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n"
                % (len(first_line), first_line),
                "unframed": b"HTTP/1.0 200 OK\r\n\r\n" + content.rstrip(),
                "unframed, empty": b"HTTP/1.0 200 OK\r\n\r\n",
                "unframed, cut in a line": b"HTTP/1.0 200 OK\r\n\r\n" + content[:-20],
                "unframed, cut after a line": b"HTTP/1.0 200 OK\r\n\r\n" + first_line,
            }[fault]
        )

    def reply(self, status, body=b"", headers=None):
        self.seen.status = status
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
