"""The one folder that the search and its workers share: prepared data, files, and trials' runs."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.corpus import Corpus, Direction, Example
from stylekit.data.files import read_json, write_whole
from stylekit.data.sentences import EncodedTexts
from stylekit.features import Featurizer
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.training.inheriting import parent_run
from stylekit.training.preparation import Prepared, prepare_run
from stylekit.tuning.trials import Trial


@dataclass(frozen=True)
class Storage:
    path: Path

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    def run(self, trial: Trial) -> RunFolder:
        return RunFolder(self.path / trial.name)

    def copy(self, path: Path) -> Path:
        """A file or folder that a recipe names, where workers can read it."""
        if not path.exists():
            return path
        folder = self.path / "files" / _digest(str(path))
        if not folder.exists():
            with whole_folder(folder) as partial:
                if not path.is_dir():
                    shutil.copy(path, partial)
                else:  # a run that `init_from` names has test text beside its weights
                    run = RunFolder(path)
                    tested = run.outputs, run.attention, run.statistics, run.metrics, run.report
                    names = [each.name for each in tested if run.manifest.exists()]
                    ignore = shutil.ignore_patterns(*names)
                    shutil.copytree(path, partial / path.name, ignore=ignore)
        return folder / path.name

    def data(self, recipe: Recipe) -> Path:
        """The folder of the recipe's prepared data, which trials with the same data share."""
        train = recipe.train
        key = [recipe.to_table("dataset", "tokenizer", "tagger"), str(train.init_from)]
        rows = train.directions, train.max_length, train.further_references, train.unpaired
        return self.path / "data" / _digest([*key, *rows])


def write_prepared(folder: Path, recipe: Recipe, corpus: Corpus) -> None:
    """The test split is left out, so that no trial can see it."""
    prepared = prepare_run(recipe, corpus, parent_run(recipe))
    data, texts = prepared.data, prepared.data.texts
    content = {
        "styles": corpus.styles,
        "signature": corpus.signature,
        "directions": prepared.directions,
        "rare": texts.rare,
        "added": prepared.added,
        "splits": [
            [[dict(row.texts), dict(row.references)] for row in split]
            for split in (corpus.train, corpus.dev)
        ],
    }
    arrays = texts.ids, texts.tags, texts.starts, data.styles, data.pairs, data.target_styles
    with whole_folder(folder) as partial:
        prepared.features.save(partial / "vocabularies")
        write_whole(partial / "text.json", json.dumps(content))
        np.savez(partial / "arrays.npz", *arrays)


def read_prepared(folder: Path, recipe: Recipe) -> tuple[Corpus, Prepared]:
    content, features = read_json(folder / "text.json"), Featurizer(recipe.tokenizer, recipe.tagger)
    features.load(folder / "vocabularies")
    train, dev = ([Example(*row) for row in split] for split in content["splits"])
    corpus = Corpus(content["styles"], train, dev, (), signature=content["signature"])
    with np.load(folder / "arrays.npz") as arrays:
        ids, tags, starts, styles, pairs, target_styles = arrays.values()
    vocabulary, split = features.tokenizer.vocabulary, features.tokenizer.split
    texts = EncodedTexts(ids, tags, starts, len(vocabulary), content["rare"])
    training_only = replace(corpus, dev=())
    data = TrainingData(training_only, vocabulary, texts, styles, pairs, target_styles, split)
    directions = [Direction(*each) for each in content["directions"]]
    return corpus, Prepared(directions, features, data, content["added"])


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the name only once it is complete."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def _digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
