"""From a corpus to the arrays that batches are cut from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.controls import prefix
from stylekit.data.corpus import Corpus, Direction, Example
from stylekit.errors import StylekitError
from stylekit.neural.features import Featurizer
from stylekit.neural.training.rare_text import learn_rare_text
from stylekit.recipe.settings import TrainSettings

VOCABULARIES = "vocabularies"  # the folder for them, beside a checkpoint or the saved weights
log = logging.getLogger(__name__)


def encode_training_data(
    corpus: Corpus,
    directions: Sequence[Direction],
    features: Featurizer,
    train: TrainSettings,
    vocabularies: Path | None = None,
) -> TrainingData:
    """Encode a run's training split, with the `vocabularies` in a folder or else with new ones."""
    if vocabularies:
        features.load(vocabularies)
    log.info("Preparing %s training examples.", f"{len(corpus.train):,}")
    data = prepare_data(corpus, directions, features, train.max_length, not vocabularies, train)
    if train.init_from or not vocabularies:  # a resumed run keeps what it began with
        features.rare_text = learn_rare_text(data, directions)
    counts = count_extra_texts(data)
    # A style that has only references, as a teacher's rewrites do, has no further one in its first.
    first = sum(len(row.references.keys() - row.texts.keys()) for row in corpus.train)
    further = counts.get("further_references", 0) - first
    if further > 0:
        log.info("Training also on %s further references.", f"{further:,}")
    if "unpaired" in counts:
        log.info("Training also on %s sentences with no partner.", f"{counts['unpaired']:,}")
    return data


def count_extra_texts(data: TrainingData) -> dict[str, int]:
    """Count the texts that are trained on beyond each example's own pair, if there are any."""
    texts = len(data.texts if data.bare is None else np.unique(data.bare))
    counts = {
        "further_references": texts - sum(len(row.texts) for row in data.corpus.train),
        "unpaired": len(np.unique(data.pairs[data.alone, 0])) if data.paired else 0,
    }
    return {key: count for key, count in counts.items() if count}


def encode_splits(
    corpus: Corpus, directions: Sequence[Direction], features: Featurizer, train: TrainSettings
) -> tuple[dict[tuple[str, str], list[np.ndarray]], int]:
    """Return the token ids of each split and style, and the size of the vocabulary."""
    data = encode_training_data(corpus, directions, features, train)
    ids = {}
    for index, style in enumerate(corpus.styles):
        rows = np.flatnonzero(data.styles == index).tolist()
        ids["train", style] = [data.texts[row] for row in rows]
    for split in ("dev", "test"):
        for style in corpus.styles:
            texts = features.encode(corpus.texts(split, style), cache=True)
            ids[split, style] = [texts[row] for row in range(len(texts))]
    return ids, len(data.vocabulary)


def prepare_data(
    corpus: Corpus,
    directions: Sequence[Direction],
    features: Featurizer,
    max_length: int,
    fit: bool = True,
    settings: TrainSettings = TrainSettings(),  # noqa: B008
) -> TrainingData:
    """Tokenize and tag the training split, and pair its texts. `fit` makes new vocabularies."""
    texts: list[str] = []
    styles: list[int] = []
    origins: list[int] = []
    pairs: list[tuple[int, int, int]] = []  # a source's row, its target's row, the target style
    bare: dict[int, int] = {}  # for each source that has controls before it, the source alone
    number = {style: index for index, style in enumerate(corpus.styles)}
    for origin, example in enumerate(corpus.train):
        rows = {}  # the rows of the example's texts, by style
        for style, index in number.items():
            own = _texts(example, style, settings.further_references)
            rows[index] = range(len(texts), len(texts) + len(own))
            texts += own
            styles += [index] * len(own)
        wanted = [
            (source, number[target_style])
            for source_style, target_style in directions
            if source_style in example.texts
            for source in rows[number[source_style]]
        ]
        own_pairs = [(source, target, to) for source, to in wanted for target in rows[to]]
        controls = prefix({name: example.columns.get(name, ()) for name in corpus.controls})
        if controls:  # each source is added again, with the controls before it
            sources = sorted({source for source, _, _ in own_pairs})
            prefixed = {source: len(texts) + index for index, source in enumerate(sources)}
            bare |= {row: source for source, row in prefixed.items()}
            texts += [controls + texts[source] for source in sources]
            styles += [styles[source] for source in sources]
            own_pairs = [(prefixed[source], target, to) for source, target, to in own_pairs]
        origins += [origin] * (len(texts) - len(origins))
        # A sentence with no reference is its own partner.
        pairs += own_pairs or [(source, source, to) for source, to in wanted]
    every = np.array(pairs, dtype=int).reshape(-1, 3)
    paired = every[:, 0] != every[:, 1]
    lacking = {style for pair in directions for style in pair if number[style] not in styles}
    if paired.any():
        every = every if settings.unpaired else every[paired]
    elif lacking:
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
        bare=np.array([bare.get(row, row) for row in range(len(texts))]) if bare else None,
        origins=np.array(origins),
    )


def _texts(example: Example, style: str, further: bool) -> list[str]:
    if further:
        return list(dict.fromkeys(example.answers(style)))
    return [example.texts[style]] if style in example.texts else []
