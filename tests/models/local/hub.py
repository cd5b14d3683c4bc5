"""A model hub on loopback, which speaks the two routes that a download uses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "0" * 40


class Hub(ThreadingHTTPServer):
    """`repos` maps OWNER/REPO to its files, each bytes or a path. Any other repository is refused with 403."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos = {}
        self.requests = []
        self.claimed_size = None
        self.half_sent = threading.Event()
        self.may_finish = threading.Event()
        self.may_finish.set()

    @property
    def downloads(self):
        return [path for method, path, _ in self.requests if method == "GET" and "/resolve/" in path]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, path, self.headers["User-Agent"]))
        repo, _, file = path.removeprefix("/api/models").removeprefix("/").partition("/resolve/main/")
        files = self.server.repos.get(repo)
        if files is None:
            self.send_error(403)
        elif not file:
            self.send(json.dumps({"id": repo, "siblings": [{"rfilename": name} for name in files]}).encode())
        else:
            self.send(files[file].read_bytes() if isinstance(files[file], Path) else files[file], is_file=True)

    do_HEAD = do_GET  # noqa: N815

    def send(self, data, is_file=False):
        self.send_response(200)
        self.send_header("Content-Length", (is_file and self.server.claimed_size) or len(data))
        self.send_header("ETag", f'"{len(data)}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(data[: len(data) // 2])
                if is_file:
                    self.server.half_sent.set()
                    self.server.may_finish.wait(30)
                self.wfile.write(data[len(data) // 2 :])

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(monkeypatch, home):
    """Point downloads at a new hub, and at an empty store in `home`."""
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("KANCHA_HOME", str(home))
        try:
            yield hub
        finally:
            hub.may_finish.set()
            hub.shutdown()
