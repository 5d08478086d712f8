"""Downloads, through the real Hub client, from a small stand-in for the Hub on loopback."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from gbnf.models.sources import projector_beside
from tests.support.checkpoints import tiny_checkpoint, tiny_gguf

RESOLVE = """
import sys, time, gbnf
from gbnf.models import hub
from gbnf.models.sources import resolve
hub._LISTING_SECONDS = 5
time.sleep = lambda seconds: None  # The client waits between its retries.
for name in sys.argv[1:]:
    try:
        print(len(gbnf.Vocabulary.from_gguf(resolve(name).model)), "tokens")
    except gbnf.ModelError as error:
        print(repr(str(error)))
"""


class Hub(BaseHTTPRequestHandler):
    """The folder `repo` is a repository's main branch, and `repo@revision` is another revision of it."""

    def do_GET(self):
        self.server.requests.append(self.path)
        self.commit = "0" * 40
        if self.server.trouble:
            return self.server.trouble(self)
        found = re.fullmatch(r"(?:/api/models)?/me/([\w-]+)(?:/(\w+)/([^/?]+)/?([^?]*))?(?:\?.*)?", self.path)
        folder = self.server.root / (found[1] if found else "absent")
        if not folder.is_dir():
            return self.send(404, b"", {"X-Error-Code": "RepoNotFound"})
        if found[3] not in (None, "main"):
            folder = folder.with_name(f"{folder.name}@{found[3]}")
        elif self.server.push_on and self.path.endswith(self.server.push_on):
            self.server.push_on = None
            tiny_checkpoint(folder, seed=1, hidden_size=32)
        if not folder.is_dir():
            return self.send(404, b"", {"X-Error-Code": "RevisionNotFound"})
        files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.*"))}
        self.commit = hashlib.sha1("".join(map(etag, files.values())).encode()).hexdigest()
        if found[2] == "resolve":
            return self.send_file(folder / unquote(found[4]))
        if found[2] == "tree":
            body = [
                {"type": "file", "path": n, "size": f.stat().st_size, "oid": etag(f)}
                for n, f in files.items()
            ]
        else:
            body = {"id": f"me/{found[1]}", "sha": self.commit, "siblings": [{"rfilename": n} for n in files]}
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
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": self.commit, **headers}.items():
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
    server.root, server.requests, server.cut_at, server.push_on = tmp_path / "hub", [], None, None
    server.trouble = None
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
        server.told = run.stderr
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
    (hub.root / "empty").mkdir()
    names = "me/absent me/files/tny.gguf me/files:Q4_0 me/other me/files@v9 me/llama:Q9 me/empty"
    repo, file, no_file, other, revision, unquantized, empty = hub.load(*names.split())
    assert "no branch, tag or commit 'v9'" in revision
    assert "the types are Q8_0" in unquantized
    assert "holds no model" in empty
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


def test_a_hub_that_refuses_or_never_answers_is_explained(hub):
    hub.trouble = lambda request: request.send(429, b"", {})
    assert all("rate of requests" in said for said in hub.load("me/llama", "me/files/tiny.gguf"))
    hub.trouble = lambda request: request.send(503, b"", {})
    assert "status 503" in hub.load("me/llama")[0]
    ended = threading.Event()
    hub.trouble = lambda request: ended.wait(60)
    assert "cannot be reached" in hub.load("me/llama")[0]
    ended.set()


def test_safetensors_are_converted_to_the_type_that_is_named(hub, tmp_path):
    assert hub.load("me/llama:q4_0", "me/llama") == ["288 tokens"] * 2
    hub.requests.clear()
    assert hub.load("me/llama:Q4_0") == ["288 tokens"]
    assert hub.requests == []
    assert {path.name for path in tmp_path.glob("cache/*/*")} == {"llama-v1-Q4_0.gguf", "llama-v1-Q8_0.gguf"}


def test_an_unwritable_download_cache(hub):
    assert "HF_HOME" in hub.load("me/llama", HF_HUB_CACHE=str(hub.root / "llama" / "config.json" / "hub"))[0]


@pytest.fixture
def quantized(hub, tmp_path):
    """A repository whose GGUF files differ in their number of tokens."""
    for name, size in {
        "gguf/Tiny-Q8_0.gguf": 290,
        "gguf/Tiny-Q4_K_M.gguf": 291,
        "gguf/BF16/Tiny-BF16.gguf": 292,
        "gguf@v1/Tiny-Q4_K_M.gguf": 293,
        "gguf@refs%2Fpr%2F3/Tiny-Q4_K_M.gguf": 294,
    }.items():
        (hub.root / name).parent.mkdir(exist_ok=True)
        tiny_gguf(tmp_path / "source", vocab_size=size).rename(hub.root / name)
    return hub


def test_the_names_that_people_paste_load_and_then_need_no_request(quantized):
    tiny_checkpoint(quantized.root / "llama@v1", vocab_size=295)
    sizes = {
        "me/gguf:q8_0": 290,
        "me/gguf": 291,
        "hf.co/me/gguf:BF16": 292,
        "hf://me/gguf@v1/Tiny-Q4_K_M.gguf": 293,
        "https://huggingface.co/me/gguf/resolve/refs%2Fpr%2F3/Tiny-Q4_K_M.gguf?download=true": 294,
        "me/gguf@v1": 293,
        "me/llama@v1": 295,
        "https://huggingface.co/me/llama/tree/main": 288,
    }
    expected = [f"{size} tokens" for size in sizes.values()]
    assert quantized.load(*sizes) == expected
    assert "Using me/gguf/Tiny-Q4_K_M.gguf" in quantized.told
    quantized.requests.clear()
    assert quantized.load(*sizes) == expected
    assert quantized.requests == []


def test_a_projector_is_fetched_with_its_model(quantized, tmp_path):
    for name in ("mmproj-F32.gguf", "mmproj-F16.gguf"):
        (quantized.root / "gguf" / name).write_text(name)
    assert quantized.load("me/gguf:BF16") == ["292 tokens"]
    [model] = tmp_path.glob("hf/**/Tiny-BF16.gguf")
    assert [projector_beside(model)] == list(tmp_path.glob("hf/**/mmproj-*"))
    assert projector_beside(model).name == "mmproj-F16.gguf"


def test_a_checkpoint_that_cannot_be_converted_gives_way_to_its_gguf(hub):
    shutil.copy(hub.root / "files" / "tiny.gguf", hub.root / "other")
    assert hub.load("me/other") == ["288 tokens"]
    assert not [path for path in hub.requests if "safetensors" in path]


def test_all_files_come_from_one_commit_though_the_branch_moves(hub):
    hub.push_on = "model.safetensors"
    assert hub.load("me/llama") == ["288 tokens"]
    assert hub.push_on is None


def test_downloads_serve_offline_without_our_own_cache(quantized, tmp_path):
    names, expected = ("me/llama", "me/gguf:Q8_0"), ["288 tokens", "290 tokens"]
    assert quantized.load(*names) == expected
    assert quantized.load(*names, GBNF_CACHE=str(tmp_path / "second"), HF_HUB_OFFLINE="1") == expected
    quantized.shutdown()
    quantized.server_close()
    assert quantized.load(*names, GBNF_CACHE=str(tmp_path / "third")) == expected


def test_a_conversion_by_the_first_release_is_used_as_it_is(hub, tmp_path):
    stored = tmp_path / "cache" / "me--llama" / "llama-v1-Q8_0.gguf"
    stored.parent.mkdir(parents=True)
    tiny_gguf(tmp_path / "source", vocab_size=300).rename(stored)
    assert hub.load("me/llama", "hf.co/me/llama@main") == ["300 tokens"] * 2
    assert hub.requests == []
