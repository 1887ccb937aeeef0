"""The one folder that the search and its workers share: prepared data, files, and trials' runs."""

import hashlib
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.corpus import Corpus, Example
from stylekit.data.files import read_json, whole_folder, write_whole
from stylekit.data.sentences import EncodedTexts
from stylekit.experiments.checks import chosen_directions
from stylekit.neural.features import Featurizer
from stylekit.neural.training.inheriting import parent_run
from stylekit.neural.training.preparation import Prepared, prepare_run
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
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
        if recipe.has_system:
            return self.path / "data" / _digest(recipe.to_table("dataset"))
        train = recipe.train
        key = [recipe.to_table("dataset", "tokenizer", "tagger"), str(train.init_from)]
        rows = train.directions, train.max_length, train.further_references, train.unpaired
        return self.path / "data" / _digest([*key, *rows])


def write_prepared(folder: Path, recipe: Recipe, corpus: Corpus) -> None:
    """The text, and for a [model] its token ids. No trial can see the test split."""
    splits = [
        [[dict(row.texts), dict(row.references), dict(row.columns)] for row in split]
        for split in (corpus.train, corpus.dev)
    ]
    content: dict[str, Any] = {
        "styles": corpus.styles,
        "signature": corpus.signature,
        "controls": corpus.controls,
        "splits": splits,
    }
    with whole_folder(folder) as partial, recipe.blamed():
        if not recipe.has_system:
            features, train = Featurizer(recipe.tokenizer, recipe.tagger), recipe.train
            parent = parent_run(train.init_from, features.parts)
            directions = chosen_directions(recipe, corpus)
            prepared = prepare_run(corpus, directions, features, train, parent)
            data, texts = prepared.data, prepared.data.texts
            arrays = texts.ids, texts.tags, texts.starts, data.styles, data.pairs
            features.save(partial / "vocabularies")
            bare = () if data.bare is None else (data.bare,)
            np.savez(partial / "arrays.npz", *arrays, data.target_styles, *bare)
            content |= {"rare": texts.rare, "added": prepared.added}
        write_whole(partial / "text.json", json.dumps(content))


def read_corpus(folder: Path) -> tuple[Corpus, dict[str, Any]]:
    """The corpus, and what else was written with it, which `read_prepared` takes."""
    content = read_json(folder / "text.json")
    train, dev = ([Example(*row) for row in split] for split in content.pop("splits"))
    about = {"signature": content["signature"], "controls": content.get("controls", ())}
    return Corpus(content["styles"], train, dev, (), **about), content


def read_prepared(
    folder: Path, corpus: Corpus, content: dict[str, Any], features: Featurizer
) -> Prepared:
    features.load(folder / "vocabularies")
    with np.load(folder / "arrays.npz") as arrays:
        ids, tags, starts, styles, pairs, target_styles, *bare = arrays.values()
    vocabulary, split = features.tokenizer.vocabulary, features.tokenizer.split
    texts = EncodedTexts(ids, tags, starts, len(vocabulary), content["rare"])
    training_only = replace(corpus, dev=())
    data = TrainingData(
        training_only, vocabulary, texts, styles, pairs, target_styles, split, *bare
    )
    return Prepared(data, content["added"])


def _digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
