import os

import pytest
from hypothesis import HealthCheck, settings

import gbnf
from benchmarks.data import SHARED_DATA

TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THREADS = int(os.environ.get("GBNF_TEST_THREADS", "2"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"model_path", "granite"} & set(item.fixturenames):
            item.add_marker(pytest.mark.model)


@pytest.fixture(scope="session")
def shared_data():
    return SHARED_DATA


@pytest.fixture(scope="session")
def model_path():
    from gbnf.models.sources import resolve

    return resolve(TEST_MODEL).model


@pytest.fixture(scope="session")
def vocab(model_path):
    return gbnf.Vocabulary.from_gguf(model_path)


@pytest.fixture(scope="session")
def model(model_path):
    with gbnf.load(model_path, n_threads=THREADS) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def granite():
    with gbnf.load("ibm-granite/granite-4.0-350m", n_threads=THREADS) as loaded:
        yield loaded
