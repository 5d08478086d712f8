import pytest

import gbnf
from tests.support.vocabularies import sentencepiece_gguf


@pytest.fixture(scope="session")
def spm(tmp_path_factory):
    path = tmp_path_factory.mktemp("vocabulary") / "spm.gguf"
    return gbnf.Vocabulary.from_gguf(
        sentencepiece_gguf(path, extra=["((", "((((", ")x", ")y)", "aaaa", "本語"])
    )


@pytest.fixture(params=["numpy", "llama.cpp"])
def engine(request):
    return request.param
