"""BLEU (Papineni et al. 2002), computed by sacrebleu (Post 2018)."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

import numpy as np
import sacrebleu

import stylekit


class Bleu(stylekit.Metric):
    """Corpus BLEU against the references, with sacrebleu's signature."""

    needs_references = True

    def __init__(
        self,
        *,
        tokenize: Literal["13a", "none", "intl", "zh", "char"] = "13a",
        lowercase: bool = False,
    ) -> None:
        # `force` only silences a warning about text that is already tokenized.
        self.bleu = sacrebleu.BLEU(tokenize=tokenize, lowercase=lowercase, force=True)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        """[N,10]: the two lengths, then the matched and the total n-grams of each order."""
        return np.array(self.bleu._extract_corpus_statistics(outputs, reference_columns(task)))

    def total(self, statistics: np.ndarray) -> float:
        return self.bleu._compute_score_from_stats(statistics.sum(0).tolist()).score

    def signature(self, task: stylekit.Task) -> str:
        return str(self.bleu.get_signature())


def reference_columns(task: stylekit.Task) -> list[list[str]]:
    """sacrebleu's layout. A missing reference is None: "" would remove the brevity penalty."""
    return [list(column) for column in zip_longest(*task.references)]
