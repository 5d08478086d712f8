"""Downloads, through the real Hub client, from a small stand-in for the Hub on loopback."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.checkpoints import tiny_checkpoint, tiny_gguf

COMMIT = "a" * 40
RESOLVE = """
import sys, time, gbnf
from gbnf.models.sources import resolve
time.sleep = lambda seconds: None  # The client waits between its retries.
for name in sys.argv[1:]:
    try:
        print(len(gbnf.Vocabulary.from_gguf(resolve(name).model)), "tokens")
    except gbnf.ModelError as error:
        print(repr(str(error)))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        found = re.fullmatch(r"(?:/api/models)?/me/([\w-]+)(?:/(\w+)/\w+/?([^?]*))?(?:\?.*)?", self.path)
        folder = self.server.root / (found[1] if found else "absent")
        if not folder.is_dir():
            return self.send(404, b"", {"X-Error-Code": "RepoNotFound"})
        if found[2] == "resolve":
            return self.send_file(folder / found[3])
        files = sorted(folder.iterdir())
        if found[2] == "tree":
            body = [{"type": "file", "path": f.name, "size": f.stat().st_size, "oid": etag(f)} for f in files]
        else:
            body = {"id": f"me/{found[1]}", "sha": COMMIT, "siblings": [{"rfilename": f.name} for f in files]}
        return self.send(200, json.dumps(body).encode(), {"Content-Type": "application/json"})

    do_HEAD = do_GET

    def send_file(self, path):
        if not path.is_file():
            return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})
        data, headers = path.read_bytes(), {"ETag": f'"{etag(path)}"'}
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        keep = max(0, self.server.cut_at - start) if self.server.cut_at else None
        return self.send(206 if start else 200, data[start:], headers, keep)

    def send(self, status, body, headers, keep=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:keep])

    def log_message(self, *_):
        pass


def etag(path):
    return hashlib.sha1(path.read_bytes()).hexdigest()


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.root, server.requests, server.cut_at = tmp_path / "hub", [], None
    tiny_checkpoint(server.root / "llama")
    tiny_checkpoint(server.root / "other", model_type="gpt2", architectures=["GPT2LMHeadModel"])
    (server.root / "files").mkdir()
    tiny_gguf(tmp_path / "source").rename(server.root / "files" / "tiny.gguf")

    def load(*names, **overrides):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "GBNF_CACHE": str(tmp_path / "cache"),
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", RESOLVE, *names]
        run = subprocess.run(command, env=environment | overrides, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout.splitlines()

    server.load = load
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_what_is_cached_needs_no_request(hub):
    assert hub.load("me/llama", "me/files/tiny.gguf") == ["288 tokens"] * 2
    hub.requests.clear()
    assert hub.load("me/llama", "me/files/tiny.gguf") == ["288 tokens"] * 2
    assert hub.requests == []


def test_wrong_names_are_explained(hub):
    repo, file, no_file, other = hub.load("me/absent", "me/files/tny.gguf", "me/files", "me/other")
    assert "Check its spelling" in repo
    assert "has no file tny.gguf" in file
    assert "me/files/tiny.gguf" in file
    assert "me/files/tiny.gguf" in no_file
    assert "Bring a GGUF" in other
    assert not [path for path in hub.requests if "safetensors" in path]


def test_an_interrupted_download_is_explained_and_can_be_repeated(hub):
    hub.cut_at = 20_000
    checkpoint, file = hub.load("me/llama", "me/files/tiny.gguf")
    assert "interrupted" in checkpoint
    assert "interrupted" in file
    hub.cut_at = None
    assert hub.load("me/llama", "me/files/tiny.gguf") == ["288 tokens"] * 2


def test_no_network(hub):
    assert "HF_HUB_OFFLINE" in hub.load("me/llama", HF_HUB_OFFLINE="1")[0]
    hub.shutdown()
    hub.server_close()
    checkpoint, file = hub.load("me/llama", "me/files/tiny.gguf")
    assert "cannot be reached" in checkpoint
    assert "cannot be reached" in file


def test_an_unwritable_download_cache(hub):
    assert "HF_HOME" in hub.load("me/llama", HF_HUB_CACHE=str(hub.root / "llama" / "config.json" / "hub"))[0]
