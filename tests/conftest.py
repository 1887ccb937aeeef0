import gc
import os
import shutil

import filelock
import hypothesis
import pytest
import torch
from helpers import TOY, needs_hub
from tiny_models import save_tiny

import stylekit
from stylekit.allocator import keep_freed_memory
from stylekit.evaluation import significance
from stylekit.recipe.config import Config

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
torch.set_num_threads(1)
gc.set_threshold(200_000, 10, 100)  # as the command does, and for its reasons
keep_freed_memory()


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test of Ray or of a server spends much time waiting."""
    return len(os.sched_getaffinity(0)) + 1 if hasattr(os, "sched_getaffinity") else None


def pytest_collection_modifyitems(items):
    """The searches are the longest tests, and would otherwise leave the other workers idle."""
    items.sort(key=lambda item: item.path.name != "test_on_ray.py")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["STYLEKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _charts(monkeypatch):
    """Drawing is much of a toy run's time. `trained`, commands and test_page.py still draw."""
    monkeypatch.setattr("stylekit.reporting.charts.image", lambda *_: "")


@pytest.fixture(autouse=True)
def _rough_intervals(request, monkeypatch):
    """The bootstrap is a fifth of a toy run's time. These folders test no interval or p-value."""
    if request.path.parent.name in ("decoding", "plugins", "recipe", "testing", "training"):
        monkeypatch.setattr(significance, "RESAMPLES", 50)
        monkeypatch.setattr(significance, "_times_drawn", significance._times_drawn.__wrapped__)


@pytest.fixture(scope="session")
def _corpora():
    return {}


@pytest.fixture
def _corpora_read_once(monkeypatch, _corpora):
    """For tests that change no data. A public corpus takes seconds to read."""
    load = Config.load_corpus

    def remembered(config):
        if (key := str(config.to_table("dataset"))) not in _corpora:
            _corpora[key] = load(config)
        return _corpora[key]

    monkeypatch.setattr(Config, "load_corpus", remembered)


@pytest.fixture
def hub():
    """For a test that downloads a model."""
    needs_hub()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny form of a pretrained model."""

    def folder(name):
        needs_hub()
        if not (path := tmp_path_factory.getbasetemp() / "tiny" / name).exists():
            save_tiny(name, path)
        return path

    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, _private_cache):
    """The folder of a toy run that has learnt its task."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    base = tmp_path_factory.getbasetemp()
    once = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained-once"
    overrides = {"train.max_steps": 300, "train.dev_steps": 100, "search.dial_size": 40}
    with filelock.FileLock(f"{once}.lock"):  # the first worker trains it for them all
        stylekit.run(TOY, once, overrides=overrides, resume=True)
    return shutil.copytree(once, folder)
