"""The options of `load` that reach llama.cpp, on tiny models."""

import json
import re
import subprocess
import sys

import gguf
import numpy as np
import pytest
from typer.testing import CliRunner

import gbnf
from gbnf.cli.main import app
from gbnf.llama import library
from gbnf.llama.context import default_threads
from gbnf.llama.parameters import KV_TYPES
from gbnf.model import runner_of
from tests.support.chats import request_of
from tests.support.tiny_models import WIDTH, tiny_model

SHORT = "{% for m in messages %}[{{ m.content }}]{% endfor %}"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"), "plain")


def logprobs(path, **options):
    """Those of one text, which the model is made to write."""
    with gbnf.load(path, **{"n_threads": 1, **options}) as model:
        result = model.generate("Once upon a time", output=re.compile("there was a cat"), logprobs=True)
    return np.array([token.logprob for token in result.tokens])


def adapter(folder, *, scale=1.0, architecture="llama", width=WIDTH):
    writer = gguf.GGUFWriter(folder / "lora.gguf", architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
    random = np.random.default_rng(0)
    writer.add_tensor("blk.0.ffn_up.weight.lora_a", random.standard_normal((4, width), np.float32))
    writer.add_tensor("blk.0.ffn_up.weight.lora_b", random.standard_normal((width, 4), np.float32) * scale)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "lora.gguf"


@pytest.mark.parametrize("kv_type", [kind for kind in KV_TYPES if kind not in ("f16", "f32")])
def test_each_kv_type_rounds_in_its_own_way(path, kv_type):
    assert 0 < abs(logprobs(path, kv_type=kv_type) - logprobs(path)).max() < 2


def test_an_adapter_changes_the_logits_unless_it_is_zero(path, tmp_path):
    assert logprobs(path, lora=adapter(tmp_path, scale=0)) == pytest.approx(logprobs(path), abs=1e-4)
    assert abs(logprobs(path, lora=adapter(tmp_path)) - logprobs(path)).max() > 0.5


def test_what_is_no_adapter_for_the_model_is_refused(path, tmp_path):
    for make in (
        lambda: path,
        lambda: adapter(tmp_path, architecture="gemma3"),
        lambda: adapter(tmp_path, width=32),
    ):
        with pytest.raises(gbnf.ModelError, match=r"as a LoRA adapter for plain\.gguf"):
            gbnf.load(path, lora=make())
    with pytest.raises(gbnf.ModelError, match="no such file"):
        gbnf.load(path, lora=tmp_path / "absent.gguf")


def shown(path, **options):
    with gbnf.load(path, n_threads=1, **options) as model:
        return model.vocabulary.detokenize(request_of("Hi", model.vocabulary).prompt)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_chat_template_is_text_or_a_file(path, tmp_path, encoding):
    file = tmp_path / "short.jinja"
    file.write_text(f"{SHORT}\n", encoding, newline="\r\n")
    for template in (SHORT, file, str(file)):
        assert shown(path, chat_template=template).endswith("[Hi]")


def test_a_template_that_is_only_a_name_never_becomes_the_prompt(path, tmp_path):
    assert shown(tiny_model(tmp_path, "plain", template="chatml")).strip() == shown(path)
    named = tiny_model(tmp_path, "plain", template="mistral-v7-tekken")
    with gbnf.load(named, n_threads=1) as model:
        assert model.generate("Hi", raw=True, max_tokens=1).usage.completion_tokens == 1
        with pytest.raises(gbnf.ModelError, match=r"'mistral-v7-tekken'.*chat_template"):
            model.generate("Hi")
    assert shown(named, chat_template="chatml").strip() == shown(path)


def test_fields_of_the_model_and_the_context_are_set_by_name(path):
    assert abs(logprobs(path, llama={"rope_freq_base": 3}) - logprobs(path)).max() > 0.1
    same = {"use_extra_bufts": False, "load_mode": "mmap", "flash_attn_type": 0, "n_threads_batch": 1}
    assert logprobs(path, llama=same) == pytest.approx(logprobs(path), abs=0.1)
    with gbnf.load(path, llama={"n_ubatch": 1024, "n_seq_max": 3, "n_ctx": 2000}) as model:
        backend = runner_of(model).engine.backend
        assert (backend.n_batch, backend.n_sequences, model.n_ctx) == (1024, 3, 2000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"llama": {"n_ubach": 1}}, "did you mean 'n_ubatch'"),
        ({"llama": {"devices": 1}}, "no number or flag 'devices'"),
        ({"llama": {"n_ubatch": "many"}}, "n_ubatch must be an integer"),
        ({"llama": {"n_seq_max": 1000}}, "n_seq_max must be from 1"),
        ({"llama": {"load_mode": 99}}, "load_mode must be 'auto' or"),
        ({"llama": {"swa_full": "no"}}, "swa_full must be True or False"),
        ({"llama": {"kv_unified": False}}, "kv_unified must stay True"),
        ({"llama": ["n_ubatch=1"]}, "llama must be a dict"),
        ({"kv_type": "q9"}, "kv_type must be 'f16' or"),
        ({"cache_mb": -1}, "cache_mb must be at least 0"),
        ({"chat_template": "absent.jinja"}, "neither Jinja"),
    ],
)
def test_a_wrong_option_is_named(path, options, message):
    with pytest.raises((gbnf.Error, TypeError), match=message):
        gbnf.load(path, **options)


EXTREMES = """
import ctypes, gbnf, llama_cpp, sys, warnings
warnings.simplefilter("ignore")
fields = dict(llama_cpp.llama_model_params._fields_ + llama_cpp.llama_context_params._fields_)
for name, kind in fields.items():
    values = {ctypes.c_bool: [True, False], ctypes.c_float: [1e-30, 1e30]}.get(kind, [0, 1, 3])
    for value in values if not name.startswith("n_threads") else [1]:
        print(name, value, flush=True)
        try:
            with gbnf.load(sys.argv[1], n_ctx=256, n_threads=1, llama={name: value}) as model:
                model.batch(["a" * 70, "b"], max_tokens=2, temperature=1.0, seed=1)
        except gbnf.Error:
            pass
"""


def test_no_value_of_a_field_ends_the_process(tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", EXTREMES, tiny_model(tmp_path, "hybrid")], capture_output=True, text=True
    )
    assert run.returncode == 0, (run.stdout.splitlines()[-1], run.stderr[:500])


def test_the_commands_take_the_options(path, tmp_path):
    def reply(*flags):
        command = ["generate", "-m", path, "--threads", 1, "--json", "--max-tokens", 20, *flags, "Hi"]
        result = CliRunner().invoke(app, list(map(str, command)))
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)["text"]

    options = {"kv_type": "q4_0", "lora": adapter(tmp_path), "chat_template": SHORT, "cache_mb": 0}
    with gbnf.load(path, n_threads=1, llama={"rope_freq_base": 3.5}, **options) as model:
        expected = model.generate("Hi", max_tokens=20).text
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert reply(*flags, "--llama", "rope_freq_base=3.5", "--llama", "no_perf=true") == expected != reply()


def test_a_model_that_does_not_fit_the_gpu_is_told_of_n_gpu_layers(path, monkeypatch):
    llama = library.load()
    monkeypatch.setattr(llama, "llama_supports_gpu_offload", lambda: True)
    monkeypatch.setattr(llama, "llama_init_from_model", lambda *_: None)
    with pytest.raises(gbnf.ModelError, match="smaller n_ctx or n_gpu_layers"):
        gbnf.load(path)
    load = llama.llama_model_load_from_file
    monkeypatch.setattr(
        llama, "llama_model_load_from_file", lambda file, how: how.vocab_only and load(file, how)
    )
    with pytest.raises(gbnf.ModelError, match="smaller n_gpu_layers"):
        gbnf.load(path)


@pytest.mark.parametrize(
    ("logical", "physical", "usable", "threads"), [(64, 64, 64, 64), (16, 8, 16, 8), (16, 8, 1, 1)]
)
def test_there_is_a_thread_for_each_physical_core(monkeypatch, logical, physical, usable, threads):
    monkeypatch.setattr("psutil.cpu_count", lambda **how: logical if how.get("logical", True) else physical)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(usable), raising=False)
    monkeypatch.setattr("pathlib.Path.read_text", lambda _: "max 100000")
    monkeypatch.setattr("sys.platform", "linux")
    assert default_threads() == threads
