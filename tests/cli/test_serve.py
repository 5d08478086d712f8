import re
import signal
import socket
import subprocess
import sys
from unittest import mock

import pytest
from typer.testing import CliRunner

from gbnf.cli.main import app
from gbnf.server import process
from tests.conftest import THREADS
from tests.support.serving import client_for


def attempt(*flags, key=None):
    """The command's output, and the settings with which it would listen. No socket is opened."""
    with mock.patch.object(process, "listen", side_effect=OSError("not in a test")) as listen:
        result = CliRunner().invoke(app, ["serve", *flags], env={"GBNF_API_KEY": key, "COLUMNS": "300"})
    return result, listen.call_args and listen.call_args.args[0]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "0"])
def test_an_address_beyond_loopback_needs_a_key_or_a_flag(host):
    result, settings = attempt("--host", host)
    assert (result.exit_code, settings) == (2, None) and "needs --api-key" in result.output
    assert attempt("--host", host, key="")[1] is None
    assert attempt("--host", host, "--api-key", "")[1] is None
    assert attempt("--host", host, "--api-key", "flag")[1].api_key == "flag"
    assert attempt("--host", host, key="variable")[1].api_key == "variable"
    assert attempt("--host", host, "--no-api-key")[1].api_key is None


def test_the_default_is_loopback():
    assert attempt()[1].host == "127.0.0.1"
    assert attempt("--host", "::1")[1].host == "::1"


def test_a_port_in_use_is_told_before_the_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(app, ["serve", "-m", "none.gguf", "--port", str(taken.getsockname()[1])])
    assert result.exit_code == 1 and "in use" in result.output


def test_sigterm_lets_a_request_finish_and_no_prompt_is_logged(model_path):
    command = [
        sys.executable,
        "-m",
        "gbnf",
        "serve",
        "-m",
        model_path,
        "--port",
        "0",
        "--threads",
        str(THREADS),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            port = re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1]
            with client_for(port) as client:
                events = client.chat.completions.create(
                    model="any",
                    messages=[{"role": "user", "content": "Tell a long story of a quokka."}],
                    max_tokens=40,
                    temperature=0,
                    top_p=0.5,
                    stream=True,
                )
                first = next(events)
                server.send_signal(signal.SIGTERM)
                assert list(events)[-1].choices[0].finish_reason == "length"
            log = server.communicate(timeout=60)[0]
        finally:
            server.kill()
    assert "top_p will have no effect" in first.warnings[0]
    assert server.returncode == 0
    assert "POST /v1/chat/completions" in log and "quokka" not in log and "top_p" not in log
