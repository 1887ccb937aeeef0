"""SARI, the usual score for simplification."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

import stylekit
from stylekit_plugins.metrics.tokenizing import Tokenize, tokenizer, tokenizer_name

ORDERS = (1, 2, 3, 4)
NGrams = Counter[tuple[str, ...]]


class Sari(stylekit.Metric):
    """How well an output adds, keeps and deletes n-grams of its source, as the references do.

    It is EASSE's default: the mean F1 of the three operations and of n = 1 to 4, with the counts
    pooled over the corpus. Unlike BLEU, it gives little for copying. Unlike EASSE, it gives an
    empty output nothing for the words that it lacks.

    Paper: Xu et al. (2016), https://aclanthology.org/Q16-1029
    Paper: Alva-Manchego et al. (2019), for EASSE, https://arxiv.org/abs/1908.04567

    Options:
        tokenize: sacrebleu's tokenizer: "13a", "intl", "zh", "char" or "none". "auto" chooses
            "13a", "zh" or "char" by the test set's script.
        lowercase: Ignores case.
    """

    needs_references = True

    def __init__(self, *, tokenize: Tokenize = "auto", lowercase: bool = True) -> None:
        self.tokenize = tokenize
        self.lowercase = lowercase

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        """Return counts [N,36]: correct, predicted and expected, by order and operation."""
        name = tokenizer_name(task, self.tokenize)
        rows = []
        for source, output, references in zip(task.sources, outputs, task.references, strict=True):
            by_text = [self._ngrams(text, name) for text in (source, output, *references)]
            row = np.array([[*_counts(*order)] for order in zip(*by_text, strict=True)]).ravel()
            if not output.strip():
                row[::3] = 0  # it lacks every word that should go, but none is a correct deletion
            rows.append(row)
        return np.array(rows)

    def total(self, statistics: np.ndarray) -> float:
        correct, predicted, expected = statistics.sum(0).reshape(-1, 3).T
        return float(100 * np.mean(2 * correct / np.maximum(predicted + expected, 1)))

    def signature(self, task: stylekit.Task) -> str:
        case = "lc" if self.lowercase else "mixed"
        return f"easse|case:{case}|tok:{tokenizer_name(task, self.tokenize)}"

    def _ngrams(self, text: str, name: str) -> list[NGrams]:
        words = tokenizer(name)(text.lower() if self.lowercase else text).split()
        return [Counter(zip(*(words[i:] for i in range(n)), strict=False)) for n in ORDERS]


def _counts(source: NGrams, output: NGrams, *references: NGrams) -> Iterator[int]:
    """Yield the correct, predicted and expected n-grams of adding, keeping and deleting."""
    pooled = sum(references, NGrams())
    added = output.keys() - source.keys()
    to_add = pooled.keys() - source.keys()
    yield from (len(added & to_add), len(added), len(to_add))

    # Each reference has a vote on what to keep, so the source and the output count once for each.
    source = Counter({gram: count * len(references) for gram, count in source.items()})
    output = Counter({gram: count * len(references) for gram, count in output.items()})
    kept = source & output
    to_keep = source & pooled
    yield from ((kept & to_keep).total(), kept.total(), to_keep.total())

    deleted = source - output
    to_delete = source - pooled
    yield from ((deleted & to_delete).total(), deleted.total(), to_delete.total())
