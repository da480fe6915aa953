"""A stand-in for the Hub's model endpoints, on loopback, with commits, branches, private repositories and LFS."""

import base64
import hashlib
import json
import re
import threading
from http.server import ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml
from hub_server import Replying, environment

TOKEN, USER = "hf_stand_in_token", "tester"


class ModelHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.commits, self.blobs = {}, {"0" * 40: {}}, {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self, home):
        return environment(self.address, home)

    def files(self, repo, revision="main"):
        return self.commits[self.repos[repo]["branches"][revision]]


class _Handler(Replying):
    def respond(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        trusted = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path == "/api/validate-yaml":
            header = yaml.safe_load(json.loads(body)["content"].split("---\n")[1])
            ids = [one["dataset"]["type"] for model in header.get("model-index", ()) for one in model["results"]]
            wrong = [name for name in ids + header.get("datasets", []) if not re.fullmatch(r"[\w./-]+", name, re.A)]
            return self.send(400 if wrong else 200, {"errors": [{"message": f"{name}: no id"} for name in wrong]})
        if path.startswith("/blobs/"):
            hub.blobs[path.removeprefix("/blobs/")] = body
            return self.send(200, {})
        if self.command == "POST" and not trusted:
            return self.send(401, {"error": "Invalid username or password."})
        if path == "/api/repos/create":
            wish = json.loads(body)
            name = f"{wish['organization'] or USER}/{wish['name']}"
            if name.endswith("forbidden"):
                return self.send(403, {"error": "You lack the rights of this namespace."}, {"X-Request-Id": "Root=1"})
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, {"private": wish.get("visibility") == "private", "branches": {"main": "0" * 40}})
            return self.send(status, {"url": f"{hub.address}/{name}"})
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)/([^/]+)/?(.*))?", path)
        name, action, revision, rest = match.groups() if match else (None,) * 4
        if (repo := hub.repos.get(name)) is None or (repo["private"] and not trusted):
            return self.send(404, {}, {"X-Error-Code": "RepoNotFound"})
        if action == "info":
            link = {"href": f"{hub.address}/blobs/"}
            objects = json.loads(body)["objects"]
            uploads = [{**o, "actions": {"upload": {"href": link["href"] + o["oid"]}}} for o in objects]
            return self.send(200, {"transfer": "basic", "objects": uploads})
        if action == "branch":
            repo["branches"].setdefault(revision, repo["branches"]["main"])
            return self.send(200, {})
        if (commit := repo["branches"].get(revision or "main", revision)) not in hub.commits:
            return self.send(404, {}, {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[commit]
        if action == "preupload":
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = [(path, "lfs" if path.endswith(".safetensors") else "regular") for path in paths]
            self.send(200, {"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes]})
        elif action == "commit":
            self.commit(name, revision, dict(files), body)
        elif action == "tree":
            self.send(200, [{"type": "file", "path": p, "size": len(c), "oid": _sha(c)} for p, c in files.items()])
        elif action != "resolve":
            siblings = [{"rfilename": path} for path in files]
            self.send(200, {"id": name, "sha": commit, "private": repo["private"], "siblings": siblings})
        elif rest in files:
            self.send(200, files[rest], {"X-Repo-Commit": commit, "ETag": f'"{_sha(files[rest])}"'})
        else:
            self.send(404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def commit(self, name, revision, files, body):
        """A repository whose name ends in `flaky` fails its first commit."""
        hub = self.server
        if name.endswith("flaky") and not hub.repos[name].get("has_failed"):
            hub.repos[name]["has_failed"] = True
            return self.send(500, {"error": "Internal error."})
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                files[value["path"]] = (
                    hub.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                )
        commit = hub.repos[name]["branches"][revision] = _sha(str(len(hub.commits)).encode())
        hub.commits[commit] = files
        self.send(200, {"commitUrl": f"{hub.address}/{name}/commit/{commit}", "commitOid": commit})


def _sha(content):
    return hashlib.sha1(content).hexdigest()
