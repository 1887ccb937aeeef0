"""From a corpus to the arrays that batches are cut from."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.controls import prefix
from stylekit.data.corpus import Corpus, Direction, Example
from stylekit.errors import StylekitError
from stylekit.neural.features import Featurizer
from stylekit.neural.training.shortlist import extended, shortlist
from stylekit.recipe.settings import TrainSettings
from stylekit.runs.folder import RunFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """What a run makes of its corpus before it has a model. Runs may share it."""

    data: TrainingData
    added: Mapping[str, int]  # the texts that train only because of each setting, if any do


def prepare_run(
    corpus: Corpus,
    directions: Sequence[Direction],
    features: Featurizer,
    train: TrainSettings,
    parent: RunFolder | None = None,
) -> Prepared:
    """With the vocabularies of the `parent` run, if there is one."""
    if parent:
        features.load(parent.vocabularies)
    log.info("Preparing %s training examples.", f"{len(corpus.train):,}")
    data = prepare_data(corpus, directions, features, train.max_length, not parent, train)
    features.shortlist = extended(features.shortlist, data) if parent else shortlist(data)
    own_texts = len(data.texts if data.bare is None else np.unique(data.bare))
    added = {
        "further_references": own_texts - sum(len(row.texts) for row in corpus.train),
        "unpaired": len(np.unique(data.pairs[data.alone, 0])) if data.paired else 0,
    }
    added = {key: count for key, count in added.items() if count}
    for key, count in added.items():
        log.info("Training also on %s texts, by train.%s.", f"{count:,}", key)
    return Prepared(data, added)


def prepare_data(
    corpus: Corpus,
    directions: Sequence[Direction],
    features: Featurizer,
    max_length: int,
    fit: bool = True,
    settings: TrainSettings = TrainSettings(),  # noqa: B008
) -> TrainingData:
    """Tokenizes and tags the training split. With `fit`, it makes the vocabularies too."""
    texts: list[str] = []
    styles: list[int] = []
    pairs: list[tuple[int, int, int]] = []
    bare: dict[int, int] = {}  # for each source that has controls before it, the source alone
    number = {style: index for index, style in enumerate(corpus.styles)}
    for example in corpus.train:
        rows = {}
        for style, index in number.items():
            own = _texts(example, style, settings.further_references)
            rows[index] = range(len(texts), len(texts) + len(own))
            texts += own
            styles += [index] * len(own)
        ways = [(rows[number[a]], number[b]) for a, b in directions if a in example.texts]
        answered = [(a, b, to) for sources, to in ways for a in sources for b in rows[to]]
        if before := prefix({name: example.columns.get(name, ()) for name in corpus.controls}):
            told = {a: len(texts) + n for n, a in enumerate(sorted({a for a, _, _ in answered}))}
            bare |= {new: a for a, new in told.items()}
            texts += [before + texts[a] for a in told]
            styles += [styles[a] for a in told]
            answered = [(told[a], b, to) for a, b, to in answered]
        # A sentence with no answer is its own partner.
        pairs += answered or [(a, a, to) for sources, to in ways for a in sources]
    every = np.array(pairs, dtype=int).reshape(-1, 3)
    if (paired := every[:, 0] != every[:, 1]).any():
        every = every if settings.unpaired else every[paired]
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
        bare=np.array([bare.get(row, row) for row in range(len(texts))]) if bare else None,
    )


def _texts(example: Example, style: str, further: bool) -> list[str]:
    if further:
        return list(dict.fromkeys(example.answers(style)))
    return [example.texts[style]] if style in example.texts else []
