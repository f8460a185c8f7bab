"""A loopback webhook that takes Apprise's JSON messages and heartbeats."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "MarkedToken5d1c8b7e"


class Inbox:
    def __init__(self):
        self.messages, self.beats, self.attempts = [], 0, 0
        self.status = 200
        self.answering = threading.Event()
        """While it is clear, a request hangs."""
        self.answering.set()

    def __enter__(self):
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), inbox.status
                inbox.attempts += 1
                inbox.answering.wait()
                if status == 200:
                    inbox.messages.append(message)
                self.answer(status)

            def do_GET(self):
                inbox.beats += 1
                self.answer(inbox.status)

            def answer(self, status):
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        place = f"127.0.0.1:{self._server.server_port}/{SECRET}"
        self.url, self.heartbeat_url = f"json://{place}", f"http://{place}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def text(self):
        return "\n".join(message["message"] for message in self.messages)
