import pytest

from gbnf.models.names import HubName, hub_name


@pytest.mark.parametrize(
    ("texts", "meaning"),
    [
        ("a/b  hf.co/a/b  hf://a/b  hf://models/a/b  https://huggingface.co/a/b/  hf.co/a/b:latest", {}),
        ("a/b:Q4_K_M  huggingface.co/a/b:Q4_K_M  hf.co/a/b/tree/main/Q4_K_M", {"quantization": "Q4_K_M"}),
        ("a/b@v1.0  https://www.huggingface.co/a/b/tree/v1.0#files", {"revision": "v1.0"}),
        ("a/b@v1:UD-Q4_K_XL  a/b:UD-Q4_K_XL@v1", {"revision": "v1", "quantization": "UD-Q4_K_XL"}),
        (
            "a/b/c/d+e.gguf  hf.co/a/b:c/d+e.gguf  https://hf.co/a/b/blob/main/c/d%2Be.gguf?x=1",
            {"file": "c/d+e.gguf"},
        ),
        (
            "hf://a/b@refs/pr/3/c.gguf  a/b/c.gguf@refs/pr/3  hf.co/a/b/resolve/refs%2Fpr%2F3/c.gguf",
            {"revision": "refs/pr/3", "file": "c.gguf"},
        ),
    ],
)
def test_spellings_of_one_name(texts, meaning):
    for text in texts.split():
        assert hub_name(text) == hub_name(f" {text}\n") == HubName("a/b", **meaning), text


@pytest.mark.parametrize(
    "text",
    [
        "a",
        "a/b.gguf",
        "hf.co/a",
        "a/b@",
        "a/b@..",
        "a/b/c",
        "https://example.com/a/b",
        "hf.co/a/b/blob/main/c.bin",
    ],
)
def test_what_is_no_name(text):
    assert hub_name(text) is None


def test_a_url_of_the_configured_mirror(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "https://mirror.example/")
    assert hub_name("https://mirror.example/a/b/resolve/main/c.gguf") == HubName("a/b", file="c.gguf")
