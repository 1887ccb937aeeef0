"""From a corpus to the arrays that batches are cut from."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.corpus import Corpus, Direction
from stylekit.errors import StylekitError
from stylekit.features import Featurizer
from stylekit.recipe.recipe import Recipe
from stylekit.training.checks import chosen_directions

log = logging.getLogger(__name__)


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
    for example in corpus.train:
        rows = {}
        for index, style in enumerate(corpus.styles):
            if style in example.texts:
                rows[style] = len(texts)
                texts.append(example.texts[style])
                styles.append(index)
        pairs += [(rows[a], rows[b]) for a, b in directions if a in rows and b in rows]

    encoded = features.fit(texts) if fit else features.encode(texts, cache=True)
    every = np.array(pairs, dtype=int).reshape(-1, 2)
    kept = every[encoded.lengths()[every].max(1) - 1 <= max_length]  # END does not count
    too_long = f"longer than train.max_length ({max_length} tokens)"
    if pairs and len(kept) == 0:
        raise StylekitError(f"Every training pair is {too_long}.")
    if len(kept) < len(every):
        log.warning(
            "Left out %d of %d training pairs: %s.", len(every) - len(kept), len(every), too_long
        )
    training_only = replace(corpus, dev=(), test=())
    return TrainingData(
        training_only, features.tokenizer.vocabulary, encoded, np.array(styles), kept
    )


def prepare_splits(recipe: Recipe) -> tuple[Corpus, dict[tuple[str, str], list[np.ndarray]], int]:
    """Fills the caches. Returns the corpus, the ids of each split and style, and V."""
    corpus = recipe.load_corpus()
    features = Featurizer(recipe.tokenizer, recipe.tagger)
    data = prepare_data(
        corpus, chosen_directions(recipe, corpus), features, recipe.train.max_length
    )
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
