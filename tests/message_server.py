"""Takes the messages that Apprise posts for a `json://` address."""

import json
from http.server import BaseHTTPRequestHandler

from loopback import LoopbackServer

SECRET = "s3cret-hook"


class Inbox(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        self.messages, self.is_down = [], False
        # The longest text that it takes, a word that it refuses, and how many messages it has refused for either.
        self.limit, self.banned, self.refused = float("inf"), None, 0

    def take(self):
        taken, self.messages = self.messages, []
        return taken


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        inbox, text = self.server, message.get("message") or message.get("text", "")
        is_refused = len(text) > inbox.limit or bool(inbox.banned and inbox.banned in text)
        inbox.refused += is_refused
        if not (inbox.is_down or is_refused):
            inbox.messages.append(message)
        self.send_response(503 if inbox.is_down else 403 if is_refused and inbox.banned else 400 if is_refused else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
