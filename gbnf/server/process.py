"""Runs the server as this process's only job: its socket, its signals, its warnings and its log."""

import logging
import signal
import socket
import sys

import uvicorn

from gbnf.model import Model
from gbnf.server.app import create_app
from gbnf.server.settings import Settings
from gbnf.support import notices

# The engine's thread gives up the GIL at every call into numpy or llama.cpp. Beside a thread that compiles,
# it waits this long each time to get it back, in place of Python's 5 ms.
_SWITCH_SECONDS = 0.0002


def listen(settings: Settings) -> socket.socket:
    """Connections wait in the socket until `run` answers them."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    # Connections inherit it. Without it, a response's body waits 40 ms for the client to confirm the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"


def uvicorn_server(model: Model, settings: Settings) -> uvicorn.Server:
    # The first constrained call imports the compiler and indexes the vocabulary. No client waits for that.
    model.generate("1", output={"const": 1}, raw=True, reasoning_budget=0)
    config = uvicorn.Config(
        create_app(model, settings),
        ws="none",
        lifespan="off",
        server_header=False,
        access_log=False,
        timeout_keep_alive=75,  # Longer than clients keep a connection, or it could close under a request.
        timeout_graceful_shutdown=int(settings.grammar_timeout + settings.timeout) + 1,
    )
    return uvicorn.Server(config)


def run(model: Model, settings: Settings, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, and then until the requests under way have their answers."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(message)s")
    logging.getLogger("gbnf.server").setLevel(logging.INFO)
    with notices.redirected():
        server = uvicorn_server(model, settings)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)  # Or uvicorn would end the process by that signal.
        print(f"Serving {model.path.name} at {url_of(listener)}", file=sys.stderr, flush=True)
        server.run([listener])
