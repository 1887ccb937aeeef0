"""The recommended judge of meaning."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

import stylekit
from stylekit.hub import check_language, load_judge, remembered, split_to_fit, window_of
from stylekit_plugins.fast.deberta import near_positions_only
from stylekit_plugins.metrics.opinions import with_old_opinion
from stylekit_plugins.metrics.similarity import EMBEDDINGS, Similarity

VERSION = 1  # of the formula, for the signature
TEMPERATURE = 2  # the classifier is too sure of itself to rank its near misses
BATCH = 32
Pair = tuple[str, str]  # a premise and a hypothesis


class Meaning(stylekit.Metric):
    """How much of its source's meaning an output keeps: their similarity, and their entailment.

    Embeddings see whether the topic is the same, and miss a wrong name, number or negation.
    Entailment sees those. It is asked both ways, for what is lost and for what is made up:

        100 (similarity + (entails(source, output) + entails(output, source)) / 2) / 2

    It is for English, and needs no references. A copy scores 100, and an empty output 0.

    Paper: Pauli et al. (2025), for the errors that similarity misses

    Options:
        entailment: A classifier with the label "entailment": a Hugging Face name or a folder.
        embeddings: A sentence-transformers model.
        opinion_may_change: Set it to true only if the styles differ in opinion, as in sentiment
            transfer. Praise that becomes blame, or the reverse, is then no loss of meaning.
    """

    costly = True

    def __init__(
        self,
        *,
        entailment: str | Path = "cross-encoder/nli-deberta-v3-base",
        embeddings: str | Path = EMBEDDINGS,
        opinion_may_change: bool = False,
    ) -> None:
        self.name = entailment
        self.similarity = Similarity(model=embeddings)
        self.opinion_may_change = opinion_may_change

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        check_language(self.name, corpus)
        self.similarity.prepare(corpus)
        self.judge = load_judge(self.name, "AutoModelForSequenceClassification")
        labels = {label.lower(): n for n, label in self.judge.model.config.id2label.items()}
        if "entailment" not in labels:
            raise stylekit.StylekitError(
                f"{self.name} has no label 'entailment', only {[*labels]}."
            )
        self.label = labels["entailment"]
        self.window = window_of(self.judge.tokenizer, self.judge.model.config)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        pairs_by_output = []
        for source, output in zip(task.sources, outputs, strict=True):
            facts = with_old_opinion(source, output) if self.opinion_may_change else output
            parts = split_to_fit((source.strip(), facts.strip()), self._fits, _halve_both)
            pairs_by_output.append([pair for part in parts for pair in (part, part[::-1])])
        asked = [pair for pairs in pairs_by_output for pair in pairs]
        known = {pair: float(all(pair)) for pair in asked}  # an empty text has 0, and a copy 1
        unclear = [pair for pair in known if all(pair) and pair[0] != pair[1]]
        judge = ["entailment", self.judge.fingerprint, self.label, self.window]
        log_odds = np.array(remembered(judge, unclear, self._log_odds))
        known |= zip(unclear, expit(log_odds / TEMPERATURE), strict=True)
        entailment = [np.mean([known[pair] for pair in pairs]) for pairs in pairs_by_output]
        return (self.similarity.statistics(task, outputs) + 100 * np.array(entailment)) / 2

    def signature(self, task: stylekit.Task) -> str:
        check_language(self.name, task.sources)
        opinion = "free" if self.opinion_may_change else "kept"
        own = f"meaning-{VERSION}|entailment:{self.judge.signature}|opinion:{opinion}"
        return f"{own}|{self.similarity.signature(task)}"

    def judges(self) -> set[str]:
        return {self.judge.weights, *self.similarity.judges()}

    def _fits(self, pair: Pair) -> bool:
        return len(self.judge.tokenizer(*pair)["input_ids"]) <= self.window

    @torch.inference_mode()
    def _log_odds(self, waiting: list[Pair]) -> Iterator[float]:
        """Yield the log-odds that each pair's premise entails its hypothesis."""
        model = self.judge.model
        progress = stylekit.Progress("Judging", len(waiting))
        with stylekit.packed_layers(model):
            for first in range(0, len(waiting), BATCH):
                batch = waiting[first : first + BATCH]
                premises = [premise for premise, _ in batch]
                hypotheses = [hypothesis for _, hypothesis in batch]
                inputs = self.judge.tokenizer(
                    premises, hypotheses, padding=True, truncation=True, return_tensors="pt"
                )
                with near_positions_only(model, inputs.input_ids.size(1)):
                    logits = model(**inputs.to(model.device)).logits
                label = torch.tensor(self.label, device=model.device)
                other_labels = logits.index_fill(1, label, -torch.inf)
                yield from (logits[:, self.label] - other_labels.logsumexp(1)).tolist()
                progress.advance(len(batch))


def _halve_both(pair: Pair) -> list[Pair]:
    """Return the pair of the two texts' first halves, and the pair of their second halves."""
    source, output = pair
    return list(zip(_halves(source), _halves(output), strict=True))


def _halves(text: str) -> tuple[str, str]:
    middle = len(text) // 2
    space = text.find(" ", middle, middle + len(text) // 4)
    cut = space if space > 0 else middle
    return text[:cut].strip(), text[cut:].strip()
