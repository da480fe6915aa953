"""A stand-in for the Hub's data set endpoints, on loopback, that serves one folder as one repository."""

import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from huggingface_hub import DatasetCard

COMMIT = "c" * 40


class Replying(BaseHTTPRequestHandler):
    def send(self, status, content, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *args):
        pass


def environment(endpoint, home):
    """For a process that knows no other Hub, and has no token."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    own = {"HF_ENDPOINT": endpoint, "HF_HOME": str(home), "NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_XET": "1"}
    # Without the last of these, `datasets` reports each download to a host of its own.
    return kept | own | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


@contextmanager
def serving(folder, repo, sent=None, token=None):
    """Gives the address to use as HF_ENDPOINT. `sent` collects the size of each download; `token` makes it private."""

    def entry(path):
        name = path.relative_to(folder).as_posix()
        kind, size = ("directory", 0) if path.is_dir() else ("file", path.stat().st_size)
        return {"type": kind, "path": name, "size": size, "oid": hashlib.sha1(name.encode()).hexdigest()}

    class Handler(Replying):
        def respond(self):
            url = urlsplit(self.path)
            path, body = unquote(url.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if token and self.headers.get("Authorization") != f"Bearer {token}":
                self.send(401, b"", {"X-Error-Code": "RepoNotFound"})
            elif re.fullmatch(f"/api/datasets/{repo}(/revision/[^/]+)?", path):
                card = DatasetCard.load(folder / "README.md").data.to_dict()
                siblings = [{"rfilename": entry(file)["path"]} for file in folder.rglob("*") if file.is_file()]
                self.send(200, {"id": repo, "sha": COMMIT, "private": False, "cardData": card, "siblings": siblings})
            elif match := re.fullmatch(f"/api/datasets/{repo}/tree/[^/]+/?(.*)", path):
                if not (folder / match[1]).is_dir():
                    return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})
                pattern = "**/*" if "recursive=true" in url.query.lower() else "*"
                self.send(200, [entry(file) for file in sorted((folder / match[1]).glob(pattern))])
            elif path.startswith(f"/api/datasets/{repo}/paths-info/"):
                names = json.loads(body)["paths"] if body.startswith(b"{") else parse_qs(body.decode())["paths"]
                self.send(200, [entry(folder / name) for name in names if (folder / name).exists()])
            elif match := re.fullmatch(f"/datasets/{repo}/resolve/[^/]+/(.*)", path):
                self.send_file(folder / match[1])
            else:
                self.send(404, b"", {"X-Error-Code": "RepoNotFound"})

        do_GET = do_HEAD = do_POST = respond

        def send_file(self, file):
            if not file.is_file():
                return self.send(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
            headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{entry(file)["oid"]}"'}
            span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            with file.open("rb") as opened:
                start = opened.seek(int(span[1]) if span else 0)
                content = opened.read(int(span[2]) + 1 - start if span and span[2] else -1)
            if sent is not None and self.command == "GET":
                sent.append(len(content))
            self.send(206 if span else 200, content, headers)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
