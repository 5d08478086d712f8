"""Real runs of `gbnf batch`, mostly on a tiny model of random weights, which is quick."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
from PIL import Image

import gbnf
from tests.conftest import THREADS
from tests.support.checkpoints import tiny_gguf

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 6}, "ok": {"type": "boolean"}},
    "required": ["name", "ok"],
}
MAIN = "from gbnf.cli.main import main; main()"
# A process that a shell starts in the background, as CI may, inherits an ignored SIGINT.
HEED_CTRL_C = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); "
needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="needs the [ray] extra")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


class Job:
    def __init__(self, folder, model):
        self.folder, self.out = folder, folder / "out.jsonl"
        self.arguments = ["-o", "out.jsonl", "--schema", "schema.json", "-m", model, "--threads", "1"]
        (folder / "schema.json").write_text(json.dumps(SCHEMA))

    def write(self, count):
        (self.folder / "in.txt").write_text("".join(f"the row {number}\n" for number in range(count)))

    def command(self, *arguments, before=""):
        return [sys.executable, "-Bc", before + MAIN, "batch", *self.arguments, *arguments]

    def run(self, *arguments, before="", **options):
        command = self.command(*arguments, before=before)
        run = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in run.stderr, run.stderr
        assert run.stdout == ""
        return run

    @contextmanager
    def started(self, *arguments, rows):
        """A run that has written more than so many rows."""
        command = self.command(*arguments, before=HEED_CTRL_C)
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                while self.count() <= rows:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.01)
                yield process
            finally:
                process.kill()

    def count(self):
        return self.out.read_bytes().count(b"\n") if self.out.exists() else 0

    def rows(self):
        return [json.loads(line) for line in self.out.read_text(encoding="utf-8").splitlines()]

    def assert_complete(self, count):
        rows = self.rows()
        assert [row["line"] for row in rows] == list(range(1, count + 1))
        validator = jsonschema.Draft202012Validator(SCHEMA)
        assert all(validator.is_valid(row["value"]) for row in rows)


@pytest.fixture
def job(tmp_path, tiny):
    return Job(tmp_path, tiny)


def test_a_real_model_extracts_from_a_spreadsheet(tmp_path, model_path):
    job = Job(tmp_path, model_path)
    city = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    (tmp_path / "schema.json").write_text(json.dumps(city))
    rows = "ID;Note\r\nx1;Zoë lives in Paris.\r\nx2;too;many\r\nx3;Marco lives in Rome.\r\n"
    (tmp_path / "in.csv").write_bytes(rows.encode("utf-8-sig"))
    run = job.run("in.csv", "--template", "{note} Which city is named?")
    assert run.returncode == 1
    assert "in.csv, line 3: the row has 3 cells" in run.stderr
    assert "2 succeeded, 1 failed" in run.stderr
    assert " left" in run.stderr
    first, bad, last = job.rows()
    assert (first["id"], first["value"], first["error"]) == ("x1", {"city": "Paris"}, None)
    assert (last["id"], last["value"], last["stop_reason"]) == ("x3", {"city": "Rome"}, "end_of_turn")
    assert last["usage"]["prompt_tokens"] > last["usage"]["completion_tokens"] > 0
    assert (bad["line"], bad["value"]) == (3, None)


@pytest.mark.model
def test_images_come_from_a_column(tmp_path):
    job = Job(tmp_path, "HuggingFaceTB/SmolVLM-256M-Instruct")
    (tmp_path / "schema.json").write_text('{"enum": ["red", "green", "blue"]}')
    (tmp_path / "data").mkdir()
    Image.new("RGB", (32, 32), "blue").save(tmp_path / "data" / "a.png")
    (tmp_path / "data" / "in.csv").write_text("photo\na.png\nabsent.png\n")
    question = "What colour is this image?"
    job.run(
        "data/in.csv",
        "--image-column",
        "photo",
        "-t",
        question,
        "--no-show-schema",
        "--threads",
        str(THREADS),
    )
    seen, missing = job.rows()
    assert seen["value"] == "blue"
    assert "absent.png: no such file" in missing["error"]


def test_a_prompt_that_is_too_long_fails_alone_and_input_may_be_a_pipe(job):
    run = job.run("-", input=f"short\n{'long ' * 500}\nshort\n")
    assert run.returncode == 1
    assert "standard input, line 2" in run.stderr
    assert [row["error"] is None for row in job.rows()] == [True, False, True]


def test_after_ctrl_c_and_kill_the_same_command_resumes(job):
    job.write(400)
    with job.started("in.txt", rows=5) as process:
        process.send_signal(signal.SIGINT)
        assert "The same command resumes" in process.communicate()[1]
        assert process.returncode == 130
    for _ in range(2):
        with job.started("in.txt", rows=job.count() + 20) as process:
            process.kill()
    kept = job.out.read_bytes().rpartition(b"\n")[0]
    assert job.count() < 400
    run = job.run("in.txt")
    assert (run.returncode, "Resuming after" in run.stderr) == (0, True)
    assert job.out.read_bytes().startswith(kept)
    job.assert_complete(400)


def test_after_a_full_disk_the_same_command_resumes(job):
    job.write(40)
    run = job.run("in.txt", before="import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); ")
    assert (run.returncode, "cannot write out.jsonl" in run.stderr) == (1, True)
    assert 0 < len(job.rows()) < 40
    assert job.run("in.txt").returncode == 0
    job.assert_complete(40)


def test_another_schema_is_refused(job):
    job.write(2)
    assert job.run("in.txt").returncode == 0
    (job.folder / "schema.json").write_text(json.dumps(SCHEMA | {"description": "A person"}))
    run = job.run("in.txt")
    assert (run.returncode, "another schema" in run.stderr) == (1, True)
    job.assert_complete(2)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["absent.csv"], 1, "absent.csv cannot be read"),
        (["in.txt", "-o", "in.txt"], 1, "not the output of"),
        (["in.txt", "-o", "."], 1, "regular file"),
        (["in.txt", "-m", "schema.json"], 1, "not a GGUF file"),
        (["in.txt", "--workers", "2"], 2, "need --ray"),
    ],
)
def test_mistakes(job, arguments, status, words):
    job.write(2)
    run = job.run(*arguments)
    assert run.returncode == status
    assert words in run.stderr
    assert not job.out.exists()


def test_without_ray_the_install_command_is_named(job):
    job.write(1)
    assert (
        "pip install 'llama-gbnf[ray]'"
        in job.run("in.txt", "--ray", "local", before="import sys; sys.modules['ray'] = None; ").stderr
    )


@needs_ray
def test_an_address_without_a_cluster_is_refused_at_once(job):
    job.write(1)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        run = job.run("in.txt", "--ray", f"127.0.0.1:{not_listening.getsockname()[1]}")
    assert (run.returncode, "cannot connect to Ray" in run.stderr) == (1, True)


def test_a_change_in_a_file_that_the_schema_refers_to_is_another_schema(job):
    job.write(1)
    (job.folder / "schema.json").write_text('{"$ref": "part.json"}')
    (job.folder / "part.json").write_text('{"const": 1}')
    assert job.run("in.txt").returncode == 0
    (job.folder / "part.json").write_text('{"const": 2}')
    assert "another schema" in job.run("in.txt").stderr


def test_grammars_pickle():
    grammar = pickle.loads(pickle.dumps(gbnf.Grammar.from_json_schema(SCHEMA)))
    assert grammar.accepts('{"name": "Ann", "ok": true}')


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += [
                each for child in children.read_text().split() for each in (int(child), *descendants(child))
            ]
    return found


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def listening_addresses(pids):
    sockets = set()
    for descriptor in (path for pid in pids for path in Path(f"/proc/{pid}/fd").glob("*")):
        with suppress(OSError):
            sockets.add(os.readlink(descriptor))
    table = [
        line.split() for name in ("tcp", "tcp6") for line in proc("self", f"net/{name}").splitlines()[1:]
    ]
    return {row[1].split(":")[0] for row in table if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


@needs_ray
@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_ray_finishes_the_job_when_one_of_two_workers_is_killed(job):
    job.write(600)
    with job.started("in.txt", "--ray", "local", "--workers", "2", rows=40) as process:
        workers = []
        while len(workers) < 2 and process.poll() is None:
            family = descendants(process.pid)
            workers = [pid for pid in family if "libllama" in proc(pid, "maps")]
        assert len(workers) == 2
        assert not [pid for pid in family if "dashboard.py" in proc(pid, "cmdline")]
        assert listening_addresses([process.pid, *family]) <= {"0100007F", "0000000000000000FFFF00000100007F"}
        assert job.count() < 600
        os.kill(workers[0], signal.SIGKILL)
        errors = process.communicate(timeout=300)[1]
        assert process.returncode == 0, errors
    job.assert_complete(600)


CLUSTER = """
from gbnf.jobs.cluster import local_ray
with local_ray(n_cpus=2) as ray:
    print(ray.get_runtime_context().gcs_address, flush=True)
    input()
"""


@needs_ray
def test_a_running_ray_resumes_a_local_job_to_the_same_output(job):
    job.write(30)
    options = ["in.txt", "--parallel", "1", "--temperature", "1", "--seed", "7"]
    assert job.run(*options).returncode == 0
    whole = job.out.read_bytes()
    job.out.write_bytes(whole[:1000])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], text=True, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        run = job.run(*options, "--ray", address, env=os.environ | loopback)
        cluster.communicate("\n")
    assert run.returncode == 0, run.stderr
    assert job.out.read_bytes() == whole
