"""Learning from the training pairs whether a rewrite should keep the rare text of its source.

In most corpora a rare capitalised word is a name, which the target keeps. In a corpus of insults it
is often the very word to remove. Emoji are kept by most styles, and dropped by a formal one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np

from stylekit.data.batches import TrainingData
from stylekit.data.corpus import Direction, Task
from stylekit.data.vocabulary import RESERVED
from stylekit.neural.decoding.masking import SYMBOL
from stylekit.neural.decoding.unknown import (
    CAPITALISED,
    LONE_BRACKETS,
    LOWER_CASE,
    SYMBOLS,
    RareText,
    lone_brackets,
    word_kind,
)

FEWEST = 30  # cases of a kind of text, from which the pairs say anything about it
# A kind is protected if the targets keep this share of it. A lost name does more harm than a word
# left in the old style, but changing lower-case words is most of the work of most styles.
KEPT_SHARES = {LOWER_CASE: 0.95, CAPITALISED: 0.6, SYMBOLS: 0.6, LONE_BRACKETS: 0.6}
USUALLY_KEPT = (CAPITALISED, SYMBOLS, LONE_BRACKETS)  # where the pairs have too few cases
COMMON = 5  # sources that must have a symbol for a model to learn what becomes of it
ALIKE = 0.6  # the share of their letters that two spellings of one word have in common
WORDS_SAMPLE = 3000  # the most pairs of a style whose words are compared
MARKS_SAMPLE = 30_000  # the same for marks, which few sentences have


def learn_rare_text(data: TrainingData, directions: Sequence[Direction]) -> dict[str, RareText]:
    """Find the kinds of rare text that each target style keeps, and a rewrite therefore must."""
    learnt = {}
    for to in dict.fromkeys(direction.target for direction in directions):
        into_style = [direction for direction in directions if direction.target == to]
        learnt[to] = _learn(data, data.corpus.tasks("train", into_style), to)
    return learnt


def _learn(data: TrainingData, tasks: Sequence[Task], to: str) -> RareText:
    """Learn from one target style's pairs, which `data` has as token ids and `tasks` as text."""
    symbols = Counter(
        symbol for task in tasks for source in task.sources for symbol in {*SYMBOL.findall(source)}
    )
    common = "".join(sorted(symbol for symbol, count in symbols.items() if count >= COMMON))
    counts = Counter([*_rare_words(data, to), *_rare_marks(tasks, common)])
    kinds = []
    for kind, share in KEPT_SHARES.items():
        kept = counts[kind, True]
        total = kept + counts[kind, False]
        is_kept = kept >= share * total if total >= FEWEST else kind in USUALLY_KEPT
        if is_kept:
            kinds.append(kind)
    return RareText(kinds, common)


def _rare_marks(tasks: Sequence[Task], common: str) -> Iterator[tuple[str, bool]]:
    """Yield the kind of each rare symbol or lone bracket, and whether its target keeps it."""
    for task in tasks:
        sample = task.thinned(MARKS_SAMPLE)
        for source, references in zip(sample.sources, sample.references, strict=True):
            symbols = set(SYMBOL.findall(source)).difference(common)
            lone = lone_brackets(source, "()")
            for reference in references:
                yield from ((SYMBOLS, symbol in reference) for symbol in symbols)
                if lone:
                    yield LONE_BRACKETS, lone_brackets(reference, "()") == lone


def _rare_words(data: TrainingData, to: str) -> Iterator[tuple[str | None, bool]]:
    """Yield the kind of each rare word in the pairs' sources, and whether its target keeps it.

    A word is rare if it occurs once in the sources of its style. The vocabulary is no guide, since
    a word that a target keeps has occurred twice. A name that is only spelt anew, as "Aholibamah"
    is by "Oholibamah", counts as kept: a model cannot learn that, so it had best copy the name.
    """
    texts = data.texts
    spellings = [*[""] * RESERVED, *data.vocabulary.tokens, *texts.rare]  # by id
    paired = data.pairs[~data.alone & (data.target_styles == data.corpus.styles.index(to))]
    source_styles = data.styles[paired[:, 0]]
    for style in np.unique(source_styles):
        pairs = paired[source_styles == style]
        is_source = np.isin(np.arange(len(texts)), pairs[:, 0])
        counts = np.bincount(texts.ids[is_source.repeat(texts.lengths())])
        for source, target in pairs[:: len(pairs) // WORDS_SAMPLE + 1].tolist():
            words = texts[source]
            written = [spellings[word] for word in texts[target].tolist()]
            for word in words[counts[words] == 1].tolist():
                rare = spellings[word]
                yield word_kind(rare), bool(get_close_matches(rare, written, cutoff=ALIKE))
