"""The summary of a corpus that `stylekit prepare` prints."""

import numpy as np

from stylekit.data.corpus import Corpus
from stylekit.data.overlap import are_seen, split_fingerprints
from stylekit.reporting.console import make_console, printable
from stylekit.reporting.terminal import EXAMPLES, make_table


def show_data(corpus: Corpus, ids: dict[tuple[str, str], list[np.ndarray]], words: int) -> None:
    """Print each split's size, lengths, unknown words and overlap, and then a few examples.

    Args:
        corpus: The corpus as text.
        ids: The token ids of its sentences, by split and style.
        words: The size of the vocabulary. An id of this value or more is an unknown word.
    """
    console = make_console()
    headers = ("sentences", "mean tokens", "longest", "unknown", "also in train")
    table = make_table("split", "style", *headers, labels=2)
    seen = split_fingerprints(corpus.train)
    for (split, style), sentences in ids.items():
        if not sentences:
            continue
        lengths = np.array([len(sentence) - 1 for sentence in sentences])  # END does not count
        unknown = (np.concatenate(sentences) >= words).sum() / lengths.sum()
        table.add_row(
            *(split, style, f"{len(sentences):,}", f"{lengths.mean():.1f}", str(lengths.max())),
            f"{unknown:.2%}",
            "" if split == "train" else f"{are_seen(corpus.texts(split, style), seen).sum():,}",
        )
    console.print(table)
    console.print(f"\nThe vocabulary has {words:,} tokens.")
    tested = [text for row in corpus.test for text in row.texts.values()]
    count = are_seen(tested, split_fingerprints(corpus.dev)).sum()
    if count:
        console.print(f"The dev split holds {count:,} of the {len(tested):,} test sentences.")
    width = max(map(len, corpus.styles))
    for index in sorted({len(corpus.train) * i // EXAMPLES for i in range(EXAMPLES)}):
        console.print()
        for style, text in corpus.train[index].texts.items():
            console.print(f"  {style:<{width}}  {printable(text)}", soft_wrap=True)
