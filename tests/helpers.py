import functools
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file
from tiny_models import T5

import stylekit
from stylekit.cli import main
from stylekit.experiments.experiment import Experiment
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import prepare_data
from stylekit.recipe.recipe import read_recipe
from stylekit.runs.folder import RunFolder

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
TOY = FIXTURES / "toy.toml"
REVIEWS = FIXTURES / "reviews.toml"
COMMAND = [sys.executable, "-m", "stylekit"]
COUNTS = stylekit.Counts(words=20, tags=7, styles=3)
SIZES = stylekit.Sizes(words=20, tags=7, styles=3, embedding=4, features=6, hidden=5)


def cli(*arguments, stdin=None):
    """Runs a command in this process. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def succeeds(*arguments, stdin=None):
    result = cli(*arguments, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def refusal(*arguments, stdin=None):
    result = cli(*arguments, stdin=stdin)
    assert result.exit_code != 0, result.stdout
    return result.stderr


def process(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def toy_with(folder, toml="", plugin=None):
    """A recipe that extends the toy one, with a local plugin file if given."""
    head = f'extends = "{TOY}"\n'
    if plugin:
        write(folder / "mine.py", f"import torch\nimport stylekit\n{plugin}")
        head += 'plugins = ["mine.py"]\n'
    return write(folder / "mine.toml", head + toml)


def on_toy_data(recipe):
    """A recipe that `stylekit new` wrote, with the toy one for its parent."""
    parents = '"(bible_kjv_asv|frozen_styles|models/lstm)"'
    return write(recipe, re.sub(parents, f'"{TOY}"', recipe.read_text()))


def config_of(recipe, overrides=()):
    return read_recipe(recipe, overrides).resolve()


def network_of(config):
    """The tables of a config whose system is `neural`."""
    return SimpleNamespace(**config.system.options)


def experiment_and_trainer(config):
    experiment = Experiment(config, config.load_corpus(), RunFolder("run"))
    return experiment, experiment.system.build_trainer(experiment.corpus, experiment.training)


def training_data(recipe, *settings):
    config = config_of(recipe, settings)
    corpus = config.load_corpus()
    features = Featurizer(network_of(config).tokenizer, network_of(config).tagger)
    return prepare_data(corpus, corpus.directions, features, max_length=100)


def on_shakespeare(folder, model):
    """One of recipes/models, as a whole recipe. The Transformer's only replaces a model's parts."""
    first = "shakespeare" if model == "models/transformer" else "data/shakespeare"
    return write(folder / "mine.toml", f'extends = ["{first}", "{model}"]')


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), flags=re.S)


@functools.cache
def _hub_failure():
    import huggingface_hub

    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(T5, "config.json"))
    except Exception as error:  # each kind of network, and of version, has its own
        return type(error).__name__
    return None


def needs_hub():
    """Skips the test unless models can be downloaded."""
    if failure := _hub_failure():
        pytest.skip(f"the Hugging Face Hub cannot be reached ({failure})")


def public_data(path):
    found = Path(os.environ.get("STYLEKIT_DATA", "/nowhere"), path)
    if not found.exists():
        pytest.skip(f"STYLEKIT_DATA does not name a folder that holds {path}")
    return found


def sentences(*rows):
    ids = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor([*row, stylekit.END]) for row in rows], batch_first=True
    )
    return stylekit.Sentences(ids, torch.where(ids == stylekit.PAD, 0, 4 + ids % 3))


def array(tensor):
    return tensor.detach().double().numpy()


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def assert_same_run(first, second):
    weights, others = (load_file(folder / "model.safetensors") for folder in (first, second))
    assert weights.keys() == others.keys()
    assert [name for name in weights if not torch.equal(weights[name], others[name])] == []
    for file in (first / "log.jsonl", *(first / "outputs").iterdir()):
        assert file.read_bytes() == (second / file.relative_to(first)).read_bytes()
