"""A loopback mock of the Hugging Face Hub endpoints that are needed to read a dataset."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # commit -> path -> content
        self.commits = {}  # (dataset, revision) -> commit
        self.requests = []
        self.is_down = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def publish(self, name, directory, revision="main"):
        files = {
            path.relative_to(directory).as_posix(): path.read_bytes()
            for path in sorted(directory.rglob("*"))
            if path.is_file()
        }
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.files[commit] = files
        self.commits[name, revision] = self.commits[name, commit] = commit
        return commit


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append(url.path)
        if hub.is_down:
            return None  # close the connection without a response
        pattern = r"(?:/api)?/datasets/([^/]+/[^/]+)/?([\w-]*)/?([^/]*)/?(.*)"
        if (url_match := re.fullmatch(pattern, unquote(url.path))) is None:
            return self.send_reply(404)
        name, endpoint, revision, path = url_match.groups()
        if (name, "main") not in hub.commits:
            return self.send_reply(404, headers={"X-Error-Code": "RepoNotFound"})
        if (commit := hub.commits.get((name, revision or "main"))) is None:
            return self.send_reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        files, headers = hub.files[commit], {"X-Repo-Commit": commit}
        if endpoint in ("", "revision"):
            return self.send_reply(200, json.dumps({"id": name, "sha": commit}).encode())
        if endpoint == "resolve" and path in files:
            data = files[path]
            headers["ETag"] = hashlib.sha1(data).hexdigest()
            if byte_range := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                return self.send_reply(
                    206, data[int(byte_range[1]) : int(byte_range[2]) + 1], headers
                )
            return self.send_reply(200, data, headers)
        directories = {file[: slash.start()] for file in files for slash in re.finditer("/", file)}
        listed_paths = [*directories, *files]
        if endpoint == "paths-info":
            requested_paths = parse_qs(
                self.rfile.read(int(self.headers["Content-Length"])).decode()
            )["paths"]
            listed_paths = [item for item in listed_paths if item in requested_paths]
        elif endpoint == "tree" and path in {"", *directories}:
            suffix_pattern = ".+" if "recursive=true" in url.query.lower() else "[^/]+"
            path_pattern = re.escape(f"{path}/" if path else "") + suffix_pattern
            listed_paths = [item for item in listed_paths if re.fullmatch(path_pattern, item)]
        else:
            return self.send_reply(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        items = [
            {"type": "file" if item in files else "directory", "path": item, "oid": commit}
            | {"size": len(files.get(item, b""))}
            for item in listed_paths
        ]
        return self.send_reply(200, json.dumps(items).encode())

    do_GET = do_HEAD = do_POST = handle_request  # noqa: N815

    def send_reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
