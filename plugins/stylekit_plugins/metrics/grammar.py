"""The recommended judge of grammar."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.special import expit

import stylekit
from stylekit.hub import check_language
from stylekit_plugins.metrics.fluency import LANGUAGE_MODEL, Perplexity

VERSION = 1  # of the formula, for the signature
# GPT-2's first 256 pieces are bytes. The others are numbered by frequency, so by Zipf's law one's
# probability is 1 / (rank × H), where H is the sum of 1 / rank over them all.
BYTES = 256
LOG_H = 2.4
RANK_OF_A_STOP = 2
RANK_OF_A_BYTE = 100
FIRST_RANK = 6
MOST_GAIN = 6  # nats for one piece, which the rest of a rare word would far exceed
# These three come from a regression on Li et al.'s ratings for Amazon.
SOURCE_SHARE = 1 / 3
MIDDLE = 0.5
SCALE = 2


class Grammar(stylekit.Metric):
    """How well formed an output is: how much likelier its words are in their order than alone.

    That is SLOR. Unlike perplexity, it does not count a rare word as an error. Part of the
    source's is taken off, since a rewrite inherits its source's oddities:

        SLOR = mean over pieces of (log p(piece | those before) - log p(piece))
        100 sigmoid((SLOR(output) - SLOR(source) / 3 - 0.5) / 2)

    A repeated pair of pieces gains nothing, and nor does a piece beyond ASCII.
    Both are first capitalised, and spaces before marks are closed, so a tokenised corpus is not
    marked down. It is for English, and needs no references. An empty output scores 0.

    Paper: Kann et al. (2018), for SLOR as a metric, https://arxiv.org/abs/1809.08731

    Options:
        model: A left-to-right language model with GPT-2's pieces, or others in order of frequency.
    """

    costly = True

    def __init__(self, *, model: str | Path = LANGUAGE_MODEL) -> None:
        self.model = Perplexity(model=model)

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        self.model.prepare(corpus)
        self.stops = self.model.pieces(".") + self.model.pieces(",")

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        with stylekit.packed_layers(self.model.judge.model):
            before = self._slor([as_prose(source) for source in task.sources])
            after = self._slor([as_prose(output) for output in outputs])
        written = [bool(output.strip()) for output in outputs]
        return 100 * expit((after - SOURCE_SHARE * before - MIDDLE) / SCALE) * written

    def signature(self, task: stylekit.Task) -> str:
        check_language(self.model.name, task.sources)
        return f"grammar-{VERSION}|lm:{self.model.judge.signature}"

    def judges(self) -> set[str]:
        return self.model.judges()

    def _slor(self, texts: Sequence[str]) -> np.ndarray:
        scores = []
        for text, surprisals in zip(texts, self.model.surprisals(texts), strict=True):
            pieces = np.array(self.model.pieces(text), dtype=int)
            of_bytes = np.where(np.isin(pieces, self.stops), RANK_OF_A_STOP, RANK_OF_A_BYTE)
            ranks = np.where(pieces < BYTES, of_bytes, pieces - BYTES + FIRST_RANK)
            gains = np.minimum(np.log(ranks) + LOG_H - surprisals, self._limits(pieces.tolist()))
            scores.append(gains.mean() if surprisals else 0.0)
        return np.array(scores)

    def _limits(self, pieces: list[int]) -> list[float]:
        """Return the most that each piece may gain: nothing in a loop or in another script."""
        limits = list[float]()
        seen = set()
        for pair in pairwise([-1, *pieces]):
            foreign = not self.model.judge.tokenizer.decode(pair[1]).isascii()
            limits.append(0 if foreign or pair in seen or pair[0] == pair[1] else MOST_GAIN)
            seen.add(pair)
        return limits


def as_prose(text: str) -> str:
    """Undo a corpus's tokenisation and lower-casing, so that a language model sees usual prose."""
    text = re.sub(r" ([.,!?;:%)]+|n't|'(s|re|ve|ll|d|m))(?!\S)", r"\1", text.strip())
    text = re.sub(r"(?<!\S)i(?=[\s']|$)", "I", text)
    return text[:1].upper() + text[1:]
