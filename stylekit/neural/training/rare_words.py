"""Learning from the training pairs whether a rewrite should keep the rare words of its source.

In most corpora a rare capitalised word is a name, which the target keeps. In a corpus of insults it
is often the very word to remove.
"""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.vocabulary import RESERVED
from stylekit.neural.decoding.unknown import CAPITALISED, LOWER_CASE, USUALLY_KEPT, word_kind

FEWEST = 30  # rare words of a kind, from which the pairs say anything about it
# A kind of word is protected if the targets keep this share of it. A lost name does more harm than
# a word left in the old style. Changing lower-case words is most of the work of most styles.
KEPT_SHARES = {LOWER_CASE: 0.95, CAPITALISED: 0.6}
ALIKE = 0.6  # the share of their letters that two spellings of one word have in common
SAMPLE = 3000  # the most pairs that are read for each source style


def kept_kinds(data: TrainingData) -> list[str]:
    """Return the kinds of rare word that the targets keep, and that a rewrite therefore must."""
    counts = Counter(_rare_words(data))
    kinds = []
    for kind, share in KEPT_SHARES.items():
        kept = counts[kind, True]
        total = kept + counts[kind, False]
        is_kept = kept >= share * total if total >= FEWEST else kind in USUALLY_KEPT
        if is_kept:
            kinds.append(kind)
    return kinds


def _rare_words(data: TrainingData) -> Iterator[tuple[str | None, bool]]:
    """Yield the kind of each rare word in the pairs' sources, and whether its target keeps it.

    A word is rare if it occurs once in the sources of its style. The vocabulary is no guide, since
    a word that a target keeps has occurred twice. A name that is only spelt anew, as "Aholibamah"
    is by "Oholibamah", counts as kept: a model cannot learn that, so it had best copy the name.
    """
    texts = data.texts
    spellings = [*[""] * RESERVED, *data.vocabulary.tokens, *texts.rare]  # by id
    paired = data.pairs[~data.alone]
    source_styles = data.styles[paired[:, 0]]
    for style in np.unique(source_styles):
        pairs = paired[source_styles == style]
        is_source = np.isin(np.arange(len(texts)), pairs[:, 0])
        counts = np.bincount(texts.ids[is_source.repeat(texts.lengths())])
        for source, target in pairs[:: len(pairs) // SAMPLE + 1].tolist():
            words = texts[source]
            written = [spellings[word] for word in texts[target].tolist()]
            for word in words[counts[words] == 1].tolist():
                rare = spellings[word]
                yield word_kind(rare), bool(get_close_matches(rare, written, cutoff=ALIKE))
