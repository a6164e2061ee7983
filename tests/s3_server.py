"""A real S3 server on loopback, a proxy before it that counts and disturbs requests, and a DuckDB that has `httpfs`."""

import http.client
import json
import os
import shutil
import socket
import struct
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

import botocore.session
import httpx

from loopback import LoopbackServer

KEY, SECRET = "cratehouse", "s3cret-of-the-store"
# Anyone may read the objects of the bucket `public`.
_PUBLIC = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::public/*"}],
}
# In place of a status, this resets the connection.
HANG_UP = -1
# The path of a DuckDB shell that has `httpfs`.
SHELL_VARIABLE = "CRATEHOUSE_HTTPFS_DUCKDB"


def environment(endpoint):
    """With all of these set, no client looks for a cloud's endpoint or credentials."""
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", **keys}


class Minio:
    """MinIO, with the buckets `bucket` and `public`."""

    def __init__(self, folder):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.folder, self.endpoint = folder, f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.folder.mkdir(exist_ok=True)
        settings = {
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        options = ["--quiet", "--address", f"127.0.0.1:{self.port}", "--certs-dir", self.folder / "certificates"]
        command = [shutil.which("minio"), "server", *options, self.folder / "objects"]
        self.process = subprocess.Popen(command, env=settings | {"HOME": str(self.folder)}, stdout=subprocess.DEVNULL)
        while not self._is_ready():
            assert self.process.poll() is None, "MinIO did not start"
            time.sleep(0.05)
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        self.client = botocore.session.Session().create_client("s3", "us-east-1", endpoint_url=self.endpoint, **keys)
        for bucket in ("bucket", "public"):
            self.client.create_bucket(Bucket=bucket)
        self.client.put_bucket_policy(Bucket="public", Policy=json.dumps(_PUBLIC))
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.endpoint}/minio/health/cluster", trust_env=False).is_success
        return False


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    # The bytes of the request and of its answer, with their headers.
    size: int = 0

    @property
    def is_write(self):
        return self.method in ("PUT", "POST", "DELETE")


class Proxy(LoopbackServer):
    """Passes requests on to a server. `before` and `after` see each one, and may return a status to answer instead."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__(_Handler)
        self.upstream, self.endpoint = port, f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.be_honest()

    def be_honest(self):
        self.before = self.after = lambda request: None

    def take(self):
        taken, self.requests = self.requests, []
        return taken

    def handle_error(self, *_):
        """A client that was killed leaves its request unfinished."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request, proxy = Request(self.command, unquote(self.path), headers), self.server
        proxy.requests.append(request)
        answered, content = [("Content-Length", "0"), ("ETag", '"0"')], b""
        if not (status := proxy.before(request)):
            upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream)
            upstream.request(self.command, self.path, body, request.headers)
            reply = upstream.getresponse()
            received = reply.read()
            upstream.close()
            if not (status := proxy.after(request)):
                status, content = reply.status, received
                dropped = ("transfer-encoding", "connection")
                answered = [(name, value) for name, value in reply.getheaders() if name.lower() not in dropped]
                answered += [] if reply.getheader("Content-Length") else [("Content-Length", str(len(content)))]
        if status == HANG_UP:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
            self.close_connection = True
            return
        request.size = sum(map(len, (self.requestline, str(self.headers), body, str(answered), content)))
        self.send_response_only(status)
        for header in answered:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


def plain_duckdb(endpoint, script):
    """Runs SQL in a DuckDB that knows nothing of Cratehouse. Each result is a line of JSON on standard output."""
    secret = f"""
        CREATE SECRET (
            TYPE s3, KEY_ID '{KEY}', SECRET '{SECRET}', ENDPOINT '{endpoint.removeprefix("http://")}',
            USE_SSL false, URL_STYLE 'path'
        );"""
    start = f".output /dev/null\nSET autoinstall_known_extensions = false; LOAD httpfs; {secret}\n.output\n"
    # conda-forge's build of the extension is not signed.
    command = [os.environ[SHELL_VARIABLE], "-unsigned", "-batch", "-bail", "-jsonlines", "-init", os.devnull]
    return subprocess.run(command, input=start + script, capture_output=True, text=True, timeout=1200)
