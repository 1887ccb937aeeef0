"""From a corpus to the arrays that batches are cut from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.corpus import Corpus, Direction
from stylekit.errors import StylekitError
from stylekit.features import Featurizer
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.training.checks import chosen_directions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """What a run makes of its corpus before it has a model. Runs may share it."""

    directions: Sequence[Direction]
    features: Featurizer
    data: TrainingData


def prepare_run(recipe: Recipe, corpus: Corpus, parent: RunFolder | None = None) -> Prepared:
    """With the vocabularies of the `parent` run, if there is one."""
    directions = chosen_directions(recipe, corpus)
    features = Featurizer(recipe.tokenizer, recipe.tagger)
    if parent:
        features.load(parent.vocabularies)
    log.info("Preparing %s training examples.", f"{len(corpus.train):,}")
    data = prepare_data(corpus, directions, features, recipe.train.max_length, fit=not parent)
    return Prepared(directions, features, data)


def prepare_data(
    corpus: Corpus,
    directions: Sequence[Direction],
    features: Featurizer,
    max_length: int,
    fit: bool = True,
) -> TrainingData:
    """Tokenizes and tags the training split. With `fit`, it makes the vocabularies too."""
    texts: list[str] = []
    styles, pairs = [], []
    number = {style: index for index, style in enumerate(corpus.styles)}
    for example in corpus.train:
        rows = {}
        for style, index in number.items():
            if style in example.texts:
                rows[style] = len(texts)
                texts.append(example.texts[style])
                styles.append(index)
        for source, target in directions:
            if source in rows:  # a sentence with no answer is its own partner
                pairs.append((rows[source], rows.get(target, rows[source]), number[target]))
    every = np.array(pairs, dtype=int).reshape(-1, 3)
    if (answered := every[:, 0] != every[:, 1]).any():
        every = every[answered]
    elif lacking := {style for each in directions for style in each if number[style] not in styles}:
        raise StylekitError(f"The training split has no text in the style {min(lacking)!r}.")

    encoded = features.fit(texts) if fit else features.encode(texts, cache=True)
    kept = every[encoded.lengths()[every[:, :2]].max(1) - 1 <= max_length]  # END does not count
    too_long = f"longer than train.max_length ({max_length} tokens)"
    if len(kept) == 0:
        raise StylekitError(f"Every training pair is {too_long}.")
    if len(kept) < len(every):
        log.warning(
            "Left out %d of %d training pairs: %s.", len(every) - len(kept), len(every), too_long
        )
    training_only = replace(corpus, dev=(), test=())
    return TrainingData(
        training_only,
        features.tokenizer.vocabulary,
        encoded,
        np.array(styles),
        pairs=kept[:, :2],
        target_styles=kept[:, 2],
        split=features.tokenizer.split,
    )


def prepare_splits(recipe: Recipe) -> tuple[Corpus, dict[tuple[str, str], list[np.ndarray]], int]:
    """Fills the caches. Returns the corpus, the ids of each split and style, and V."""
    corpus = recipe.load_corpus()
    prepared = prepare_run(recipe, corpus)
    features, data = prepared.features, prepared.data
    ids = {}
    for index, style in enumerate(corpus.styles):
        ids["train", style] = [
            data.texts[row] for row in np.flatnonzero(data.styles == index).tolist()
        ]
    for split in ("dev", "test"):
        for style in corpus.styles:
            texts = features.encode(corpus.texts(split, style), cache=True)
            ids[split, style] = [texts[row] for row in range(len(texts))]
    return corpus, ids, len(data.vocabulary)
