"""PINC (Chen and Dolan 2011): how much of the source's wording a rewrite has changed."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Literal

import numpy as np

import stylekit
from stylekit_plugins.metrics.tokenizing import UNSPACED, tokenizer

ORDERS = (1, 2, 3, 4)
Tokenize = Literal["words", "13a", "none", "intl", "zh", "char"]


class Pinc(stylekit.Metric):
    """The share of the source's distinct 1- to 4-grams that the output lacks.

    This is PINC as Hao et al. define it, averaged over sentences. An order of which the source has
    no n-gram is left out. It describes a system and does not rank it. An empty output has no new
    wording, so it scores 0, as a copy does.

        PINC = 100 (1 - mean_n |source's n-grams ∩ output's n-grams| / |source's n-grams|)

    Paper: Chen and Dolan (2011), https://aclanthology.org/P11-1020
    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        tokenize: "words" splits at white space, and around each character of a script without
            spaces. The others are BLEU's: "13a", "none", "intl", "zh" and "char".
        lowercase: Ignores case.
    """

    higher_is_better = None

    def __init__(self, *, tokenize: Tokenize = "words", lowercase: bool = False) -> None:
        self.tokenize = tokenize
        self.lowercase = lowercase
        self.tokenizer: Callable[[str], str] = partial(UNSPACED.sub, r" \g<0> ")
        if tokenize != "words":
            self.tokenizer = tokenizer(tokenize)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        return np.array([self.pinc(*pair) for pair in zip(outputs, task.sources, strict=True)])

    def signature(self, task: stylekit.Task) -> str:
        return f"case:{'lc' if self.lowercase else 'mixed'}|tok:{self.tokenize}"

    def ngrams(self, text: str) -> list[Counter[tuple[str, ...]]]:
        """Count a text's n-grams, with one counter for each n from 1 to 4."""
        words = self.tokenizer(text.lower() if self.lowercase else text).split()
        return [Counter(zip(*(words[i:] for i in range(n)), strict=False)) for n in ORDERS]

    def pinc(self, rewrite: str, source: str) -> float:
        """Return the PINC of one rewrite against its source, from 0 to 100."""
        if not rewrite.strip():
            return 0.0
        orders = zip(self.ngrams(rewrite), self.ngrams(source), strict=True)
        # A short source has no long n-grams.
        kept = [len(new.keys() & old.keys()) / len(old) for new, old in orders if old]
        return 100 * (1 - fmean(kept)) if kept else 0.0

    def judges(self) -> set[str]:
        return {"pinc"}  # its subclasses count the same n-grams


class RelativePinc(Pinc):
    """The output's PINC less the references'. At 0 it changes as much as people did.

    It is a mean over sentences, each with a source x, an output x̂ and references y:

        PINC(x̂, x) - mean_y PINC(y, x)

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        tokenize: "words" splits at white space, and around each character of a script without
            spaces. The others are BLEU's: "13a", "none", "intl", "zh" and "char".
        lowercase: Ignores case.
    """

    needs_references = True

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        expected = [
            fmean(self.pinc(reference, source) for reference in references)
            for source, references in zip(task.sources, task.references, strict=True)
        ]
        return super().statistics(task, outputs) - expected


class CorpusPinc(Pinc):
    """Carlson's PINC: the share of the outputs' 1- to 4-grams that are new, over the corpus.

    It is 1 less the mean clipped precision of the outputs against their sources, as a percentage.
    It divides by the outputs' n-grams, where `pinc` divides by the source's. An empty output
    counts as a copy.

    Paper: Chen and Dolan (2011), https://aclanthology.org/P11-1020
    Paper: Carlson, Riddell and Rockmore (2018), https://arxiv.org/abs/1711.04731

    Options:
        tokenize: "words" splits at white space, and around each character of a script without
            spaces. The others are BLEU's: "13a", "none", "intl", "zh" and "char".
        lowercase: Ignores case.
    """

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        """Return counts [N,8]: the output's n-grams that the source has, then all, by order."""
        rows = []
        for output, source in zip(outputs, task.sources, strict=True):
            rewrite = output if output.strip() else source
            orders = list(zip(self.ngrams(rewrite), self.ngrams(source), strict=True))
            kept = [(new & old).total() for new, old in orders]
            rows.append(kept + [new.total() for new, _ in orders])
        return np.array(rows)

    def total(self, statistics: np.ndarray) -> float:
        kept, written = statistics.sum(0).reshape(2, -1)
        precisions = kept[written > 0] / written[written > 0]
        return float(100 * (1 - precisions.mean())) if written.any() else 0.0
