"""Just enough of the W&B service, on this machine, to start a run and then have an outage."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"id": "1", "name": "project", "entity": {"id": "1", "name": "team"}}
DATA = {
    "viewer": {"id": "1", "entity": "team", "username": "user", "teams": {"edges": []}},
    "upsertBucket": {"bucket": {"id": "1", "name": "run", "project": PROJECT}, "inserted": True},
    "model": {"bucket": None},
    "project": None,
    "serverInfo": {"features": []},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, request))
        answer = json.dumps({"data": DATA} if self.path == "/graphql" else {}).encode()
        self.send_response(self.server.status or (400 if b"createArtifact" in request else 200))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """Set the server's `status` to 503 for an outage."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.requests = None, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
