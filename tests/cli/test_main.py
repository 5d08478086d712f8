"""What only a real process shows."""

import os
import subprocess
import sys

import pytest

import gbnf

GBNF = [sys.executable, "-m", "gbnf"]


def test_version():
    output = subprocess.check_output([*GBNF, "--version"], text=True)
    assert f"gbnf {gbnf.__version__}" in output
    assert "llama-cpp-python 0." in output
    assert "GPU offload" in output


@pytest.mark.parametrize("file", ["json", "person"])
def test_commands_without_a_model_import_nothing_heavy(file, tmp_path):
    script = f"""
import sys
from gbnf.cli.main import app
for command in ("check", "match -t 1", "examples", "convert", "dump", "next", "diagram -o out.html"):
    assert "jinja2" not in sys.modules  # Only the page needs it.
    assert app([*command.split(), {file!r}], standalone_mode=False) in (None, 1)
heavy = {{"llama_cpp", "numpy", "pydantic", "huggingface_hub"}} & set(sys.modules)
sys.exit(", ".join(heavy) or 0)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", ["examples json -n 100000", "check json"])
def test_a_closed_pipe_ends_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*GBNF, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_output_is_utf_8_whatever_the_locale():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output(
        [*GBNF, "examples", "-", "-n", "1"], input='root ::= "日本"'.encode(), env=environment
    )
    assert output.strip() == "日本".encode()


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_unless_it_is_switched_off(no_color, coloured):
    screen, terminal = os.openpty()
    environment = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([*GBNF, "check", "json"], stdout=terminal, env=environment, check=True)
    assert (b"\x1b[" in os.read(screen, 1000)) == coloured
    os.close(screen)
    os.close(terminal)


def test_ctrl_c_while_the_command_starts_prints_no_traceback():
    script = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, what: event == "import" and what[0] == "typer" and signal.raise_signal(2))
runpy.run_module("gbnf", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", script, "check", "json"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")
