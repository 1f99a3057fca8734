"""Enough of the hub's HTTP interface to serve folders from this machine."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.requests, self.downloads = {}, 0, []
        self.fault = None
        """With "cut" large downloads end early, with "down" it hangs up, with "gated" it refuses files."""

    def publish(self, repo, folder, branch="main"):
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.repos.setdefault(repo, {}).update({branch: (commit, files), commit: (commit, files)})
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests += 1
        if hub.fault == "down":
            return None
        listing = re.fullmatch(r"/api/models/(\w+/\w+)/revision/(.+)", path)
        match = listing or re.fullmatch(r"/(\w+/\w+)/resolve/(\w+)/(.+)", path)
        if not match or match[1] not in hub.repos:
            return self.reply(404, {"X-Error-Code": "RepoNotFound"})
        if match[2] not in hub.repos[match[1]]:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = hub.repos[match[1]][match[2]]
        if listing:
            siblings = [{"rfilename": name} for name in files]
            if "blobs" in urlsplit(self.path).query:
                siblings = [{"rfilename": name, "size": len(body)} for name, body in files.items()]
            info = {"id": match[1], "sha": commit, "siblings": siblings}
            return self.reply(200, {}, json.dumps(info).encode())
        if hub.fault == "gated":
            return self.reply(403, {"X-Error-Code": "GatedRepo"})
        if self.command == "GET":
            hub.downloads.append(match[3])
        body = files[match[3]]
        return self.reply(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}, body)

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:50_000] if self.server.fault == "cut" else body)

    def log_message(self, *_):
        pass
