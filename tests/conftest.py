import os

import hypothesis
import pytest
import torch
from helpers import TOY

import stylekit

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["STYLEKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, _private_cache):
    """The folder of a toy run that has learnt its task."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    overrides = {"train.max_steps": 300, "train.dev_steps": 100, "search.dial_size": 40}
    stylekit.run(TOY, folder, overrides=overrides)
    return folder
