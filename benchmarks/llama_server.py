"""Starts a native llama-server, or `gbnf serve`, on a free port of 127.0.0.1.

llama-server is the program in the variable LLAMA_SERVER, or else the one on the PATH. For speed, build it
from llama-cpp-python's own copy of llama.cpp: conda-forge's build is for any CPU, and can be half as fast.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_START_SECONDS = 300
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen

    def request(self, path, body=None, timeout=900):
        """The JSON reply to a GET, or to a POST of `body`. An error status raises HTTPError."""
        data = body and json.dumps(body).encode()
        call = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with _DIRECT.open(call, timeout=timeout) as reply:
            return json.load(reply)

    def cpu_seconds(self):
        """This and `resident_megabytes` read /proc, so they need Linux."""
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def resident_megabytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20


def llama_server(model_path, *flags):
    """A context manager that gives a `Server` once it is ready, and stops it at the end."""
    program = shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server")
    if program is None:
        raise SystemExit("llama-server was not found; put it on the PATH, or its path in LLAMA_SERVER")
    return _running([program, "--offline", "-m", model_path, *flags])


def gbnf_server(model_path, *flags):
    """As `llama_server`."""
    return _running([sys.executable, "-m", "gbnf", "serve", "-m", model_path, *flags])


@contextmanager
def _running(command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", process)
            if not _becomes_ready(server):
                log.seek(0)
                raise SystemExit(
                    f"{command[0]} did not start:\n{log.read()[-2000:].decode(errors='replace')}"
                )
            yield server
        finally:
            process.kill()


def _becomes_ready(server):
    deadline = time.monotonic() + _START_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            return server.request("/health", timeout=5)
        time.sleep(0.02)
    return False
