"""Styles that are given by examples: drawing the examples, and showing them to the adjusters.

A model still passes its adjusters the index of each target style. Meanwhile they hold a table with
K encoded examples for each index, which `StyleAdjuster.examples_of` reads.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from stylekit.contracts.adjuster import StyleAdjuster
from stylekit.contracts.model import Model
from stylekit.data.batches import Batch, TrainingData
from stylekit.data.sentences import EncodedTexts, Sentences
from stylekit.data.vocabulary import END, PAD
from stylekit.errors import StylekitError
from stylekit.hardware import full_precision, send
from stylekit.layers import masked_mean
from stylekit.neural.features import Featurizer

EXAMPLE_TOKENS = 32  # that are read of an example, so that one long one does not pad all the rest
MOST_EXAMPLES = 1000  # of a style that the user gives


def example_readers(model: Model) -> list[StyleAdjuster]:
    """Return those of a model's adjusters that read examples."""
    adjusters = (module for module in model.modules() if isinstance(module, StyleAdjuster))
    return [adjuster for adjuster in adjusters if adjuster.example_count]


def example_count(model: Model) -> int:
    """Return the most examples of a style that any of a model's adjusters asks for."""
    return max((adjuster.example_count for adjuster in example_readers(model)), default=0)


def encode_examples(
    model: Model, texts: EncodedTexts, rows: np.ndarray, device: torch.device
) -> Tensor:
    """Return the mean of the encoder's states [N,H] for each of the N texts in `rows`."""
    whole = texts.sentences(rows)
    ids = whole.ids[:, :EXAMPLE_TOKENS].clone()
    ids[:, -1] = torch.where(ids[:, -1] == PAD, PAD, END)
    encoding = model.encode(Sentences(ids, whole.tags[:, :EXAMPLE_TOKENS]).to(device))
    states = encoding.content if encoding.style is None else encoding.style
    return masked_mean(states, encoding.mask)


@torch.no_grad()
def table_for_search(
    model: Model, examples: EncodedTexts, styles: int, device: torch.device
) -> Tensor:
    """Return a table [styles,K,H] in which every index has the same K examples."""
    with full_precision(device):
        states = encode_examples(model.eval(), examples, np.arange(len(examples)), device)
    return states.expand(styles, -1, -1)


@contextmanager
def showing(model: Model, table: Tensor) -> Iterator[None]:
    """Let a model's adjusters read the encoded examples [styles,K,H] within the context."""
    readers = example_readers(model)
    for adjuster in readers:
        adjuster.encoded_examples = table
    try:
        yield
    finally:
        for adjuster in readers:
            adjuster.encoded_examples = None


class ExampleDraws:
    """Draws the examples of a training step, `count` for each style that has text.

    None is a sentence of the batch, or says the same as one in another style. From such an example
    a model would learn to read the answer, and not the style.
    """

    def __init__(self, data: TrainingData, count: int) -> None:
        self.data = data
        self.count = count
        every_row = np.arange(len(data.texts))
        self.origins = every_row if data.origins is None else data.origins
        # Equal texts share a number, since a corpus may repeat a sentence in several examples.
        spellings = [data.texts[row].tobytes() for row in range(len(data.texts))]
        numbers = {spelling: number for number, spelling in enumerate(spellings)}
        self.wordings = np.array([numbers[spelling] for spelling in spellings])
        without_controls = every_row if data.bare is None else np.unique(data.bare)
        self.rows_by_style = [
            without_controls[data.styles[without_controls] == style]
            for style in range(len(data.corpus.styles))
        ]

    def draw(self, batch: Batch) -> dict[int, np.ndarray]:
        """Return the rows [K] of the examples, by style. It uses NumPy's global generator."""
        in_batch = self.data.pairs[batch.rows].ravel()
        with_text = [style for style, rows in enumerate(self.rows_by_style) if len(rows)]
        return {style: self._draw(style, in_batch) for style in with_text}

    def encode(self, model: Model, drawn: dict[int, np.ndarray], device: torch.device) -> Tensor:
        """Return the table [styles,K,H] of what `draw` chose. Any other style has zeros."""
        rows = np.concatenate(list(drawn.values()))
        states = encode_examples(model, self.data.texts, rows, device)
        states = states.unflatten(0, (len(drawn), self.count))
        table = states.new_zeros(len(self.rows_by_style), *states.shape[1:])
        return table.index_add(0, send(torch.tensor(list(drawn)), device), states)

    def _draw(self, style: int, in_batch: np.ndarray) -> np.ndarray:
        rows = self.rows_by_style[style]
        is_related = np.isin(self.origins[rows], self.origins[in_batch])
        is_related |= np.isin(self.wordings[rows], self.wordings[in_batch])
        if is_related.all():
            raise StylekitError(
                f"The adjuster reads examples of {self.data.corpus.styles[style]!r}, and a batch "
                "has left no training sentence to be one. Add text, or lower train.batch_size."
            )
        return np.random.choice(rows[~is_related], self.count)


def check_given_examples(examples: Sequence[str], features: Featurizer) -> None:
    """Refuse more examples of a style than are worth encoding, or a set that says nothing."""
    if len(examples) > MOST_EXAMPLES:
        raise StylekitError(
            f"A model reads at most {MOST_EXAMPLES:,} examples of a style, not {len(examples):,}."
        )
    texts = features.encode(examples)
    if not any(features.has_known_word(texts, row) for row in range(len(texts))):
        raise StylekitError("The model knows no word of the examples, so they show it no style.")
