"""BLEU (Papineni et al. 2002) and chrF (Popović 2015), computed by sacrebleu (Post 2018)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import sacrebleu
from pydantic import NonNegativeInt

import stylekit
from stylekit_plugins.metrics.tokenizing import Tokenize, tokenizer, tokenizer_name, warn_if_unsplit


class Sacrebleu(stylekit.Metric):
    """The base of the metrics that sacrebleu computes from each sentence's n-gram counts."""

    needs_references = True
    metric: sacrebleu.metrics.base.Metric

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        # A missing reference is None: "" would remove the brevity penalty.
        columns = [list(column) for column in zip_longest(*task.references)]
        return np.array(self.metric._extract_corpus_statistics(outputs, columns))

    def total(self, statistics: np.ndarray) -> float:
        return self.metric._compute_score_from_stats(statistics.sum(0).tolist()).score

    def signature(self, task: stylekit.Task) -> str:
        return str(self.metric.get_signature())


class Chrf(Sacrebleu):
    """The F-score of character n-grams against the references.

    It is sacrebleu's chrF: n-grams of up to six characters, with recall weighted above precision.

    Paper: Popović (2015), https://aclanthology.org/W15-3049
    Paper: Post (2018), for sacrebleu, https://arxiv.org/abs/1804.08771

    Options:
        word_order: The longest n-grams of words that count too. 2 gives chrF++. In a script
            without spaces, the words are the tokens that `bleu` uses by default.
        lowercase: Ignores case.
    """

    def __init__(self, *, word_order: NonNegativeInt = 0, lowercase: bool = False) -> None:
        self.metric = sacrebleu.CHRF(word_order=word_order, lowercase=lowercase)
        self.counts_words = word_order > 0

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        name = self._tokenizer_name(task)
        if name:  # chrF ignores spaces, so adding them changes only the n-grams of words
            split = tokenizer(name)
            references = [[split(text) for text in row] for row in task.references]
            task = replace(task, references=references)
            outputs = [split(output) for output in outputs]
        return super().statistics(task, outputs)

    def signature(self, task: stylekit.Task) -> str:
        name = self._tokenizer_name(task)
        return super().signature(task) + (f"|tok:{name}" if name else "")

    def _tokenizer_name(self, task: stylekit.Task) -> str | None:
        """Return the tokenizer that the text needs, or None if chrF's own splitting will do."""
        name = tokenizer_name(task)
        return name if self.counts_words and name != "13a" else None


class Bleu(Sacrebleu):
    """Corpus BLEU against the references.

    It is the geometric mean of the 1- to 4-gram precisions, times a penalty for short output, as
    sacrebleu computes it. If no line has four words it is 0, so use `chrf` there.

    Paper: Papineni et al. (2002), https://aclanthology.org/P02-1040
    Paper: Post (2018), for sacrebleu, https://arxiv.org/abs/1804.08771

    Options:
        tokenize: sacrebleu's tokenizer: "13a", "intl", "zh", "char", or "none" to split at white
            space only. "auto" chooses "13a", "zh" or "char" by the test set's script.
        lowercase: Ignores case.
    """

    key = "bleu"

    def __init__(self, *, tokenize: Tokenize = "auto", lowercase: bool = False) -> None:
        self.tokenize = tokenize
        self.lowercase = lowercase
        self.metric = sacrebleu.BLEU()  # `total` needs no tokenizer, so any will do until then
        self.has_scored = False
        self.too_short = False

    def compared_with(self, task: stylekit.Task) -> Sequence[Sequence[str]]:
        """Return the texts that each output is scored against."""
        return task.references

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        """Return counts [N,10]: two lengths, then the matched and total n-grams by order."""
        if not self.has_scored:
            warn_if_unsplit(task, self.tokenize, self.key)
        self.has_scored = True
        name = tokenizer_name(task, self.tokenize)
        # `force` only silences a warning about text that is already tokenized.
        self.metric = sacrebleu.BLEU(tokenize=name, lowercase=self.lowercase, force=True)
        self.metric.tokenizer = tokenizer(name)  # which remembers the lines that it has split
        task = replace(task, references=self.compared_with(task))
        tokenized = (
            self.metric._preprocess_segment(text)
            for references in task.references
            for text in references
        )
        self.too_short = all(len(text.split()) < 4 for text in tokenized)
        return super().statistics(task, outputs)

    def note(self) -> str:
        note = "No line has four words, so even a perfect output scores 0. Use chrf."
        return note if self.too_short else ""

    def sentence(self, row: np.ndarray) -> float:
        """Score one sentence without the orders that it is too short for, as sacrebleu does."""
        length, reference_length, *counts = row.tolist()
        return sacrebleu.BLEU.compute_bleu(
            counts[:4],
            counts[4:],
            length,
            reference_length,
            smooth_method="exp",
            effective_order=True,
        ).score


class SourceBleu(Bleu):
    """Corpus BLEU against the source: how much of its wording is kept.

    Copying scores 100, so it describes a system and does not rank it. It needs no references.

    Paper: Papineni et al. (2002), https://aclanthology.org/P02-1040
    Paper: Post (2018), for sacrebleu, https://arxiv.org/abs/1804.08771

    Options:
        tokenize: sacrebleu's tokenizer: "13a", "intl", "zh", "char", or "none" to split at white
            space only. "auto" chooses "13a", "zh" or "char" by the test set's script.
        lowercase: Ignores case.
    """

    key = "source_bleu"
    needs_references = False
    higher_is_better = None

    def compared_with(self, task: stylekit.Task) -> Sequence[Sequence[str]]:
        return [[source] for source in task.sources]
