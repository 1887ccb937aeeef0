import gc
import os
import pickle
import shutil
from dataclasses import replace
from unittest.mock import patch

import filelock
import hypothesis
import numpy as np
import pytest
import torch
from helpers import TOY, needs_hub, public_data
from tiny_models import save_tiny

import stylekit
from stylekit.data.files import key_digest
from stylekit.evaluation import significance
from stylekit.process_settings import keep_freed_memory
from stylekit.recipe.config import Config

# The folders and files that test intervals or p-values.
EXACT_INTERVALS = {"evaluation", "human_evaluation", "test_scoring.py"}
LONGEST = ("test_on_ray.py", "test_second_device.py", "test_installation.py", "test_together.py")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
torch.set_num_threads(1)
gc.disable()  # see pytest_runtest_logfinish
keep_freed_memory()


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test of Ray or of a server spends much time waiting."""
    return len(os.sched_getaffinity(0)) + 1 if hasattr(os, "sched_getaffinity") else None


def pytest_collection_modifyitems(items):
    """The longest tests go first. At the end, one of them would leave the other workers idle."""
    items.sort(key=lambda item: item.path.name not in LONGEST)


def pytest_runtest_logfinish():
    """Frees a test's garbage. What outlives it is mostly libraries, and is not searched again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["STYLEKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.default_generator.manual_seed(0)


@pytest.fixture(autouse=True)
def _charts(monkeypatch):
    """Drawing is much of a toy run's time. `trained`, commands and test_page.py still draw."""
    monkeypatch.setattr("stylekit.reporting.charts.image", lambda *_: "")


@pytest.fixture(autouse=True)
def _rough_intervals(request, monkeypatch):
    """The bootstrap is a third of a toy run's time, so most tests repeat its first 40 resamples."""
    if {request.path.name, request.path.parent.name} & EXACT_INTERVALS:
        return
    draws = significance._times_drawn

    def resample(*arguments):
        with patch.object(significance, "_times_drawn", lambda count: draws(count)[:40]):
            return np.resize(significance.resample(*arguments), significance.RESAMPLES)

    for module in ("evaluation.scoring", "experiments.subsets"):
        monkeypatch.setattr(f"stylekit.{module}.resample", resample)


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
def _thin_data(monkeypatch, _corpora_read_once, _shared):
    """Makes each public corpus a slice of itself, which the first worker to need it cuts."""
    load = Config.load_corpus

    def cut(corpus):
        sizes = {"train": 40, "dev": 3, "test": 3}
        if len(corpus.train[0].texts) == 1:  # enough to mine antonyms from
            sizes["train"] = 400
        splits = {name: corpus.split(name) for name in sizes}
        thinned = {name: rows[:: len(rows) // sizes[name]] for name, rows in splits.items()}
        return replace(corpus, **thinned)

    def thin(config):
        if config.dataset.name != "bible":
            public_data("DualRL")
        file = _shared / f"thin-{key_digest(str(config.to_table('dataset')))}"
        with filelock.FileLock(f"{file}.lock"):
            if not file.exists():
                file.write_bytes(pickle.dumps(cut(load(config))))
        return pickle.loads(file.read_bytes())

    monkeypatch.setattr(Config, "load_corpus", thin)


@pytest.fixture
def hub():
    """For a test that downloads a model."""
    needs_hub()


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    """A folder that all the workers have, so that the first to need a thing makes it for them."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def tiny(_shared):
    """Gives the folder of a tiny form of a pretrained model."""

    def folder(name):
        needs_hub()
        path = _shared / "tiny" / name
        with filelock.FileLock(f"{path}.lock"):
            if not path.exists():
                with torch.random.fork_rng([]):  # the same weights, whichever test asks first
                    torch.manual_seed(1)
                    save_tiny(name, path)
        return path

    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, _private_cache, _shared):
    """The folder of a toy run that has learnt its task."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    once = _shared / "trained-once"
    overrides = {"train.max_steps": 300, "train.dev_steps": 100, "search.dial_size": 40}
    with filelock.FileLock(f"{once}.lock"):
        stylekit.run(TOY, once, overrides=overrides, resume=True)
    return shutil.copytree(once, folder)
