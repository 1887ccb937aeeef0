"""Judging by a classifier that is pretrained or fine-tuned: of style, or of grammar."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

import stylekit
from stylekit.hub import check_language, judged_whole, load_judge, require_extra, signed, window_of
from stylekit_plugins.metrics.style_encoder import FineTunedClassifier


class PretrainedClassifier:
    """A text classifier, by its Hugging Face name or its folder, which is used as it is."""

    note = ""

    def __init__(self, name: str | Path) -> None:
        from transformers import pipeline

        judge = load_judge(name, "AutoModelForSequenceClassification")
        self.judge = judge.weights
        self.signature = judge.signature
        self.tokenizer = judge.tokenizer
        self.window = window_of(judge.tokenizer, judge.model.config)
        self.labels: list[str] = list(judge.model.config.id2label.values())
        self.classify = pipeline(
            "text-classification", judge.model, tokenizer=judge.tokenizer, device=judge.model.device
        )

    def probabilities(self, texts: list[str]) -> np.ndarray:
        """Return each text's probability of each of the K labels [N,K]."""
        results = self.classify(texts, top_k=None, batch_size=16, truncation=True)
        by_label = [{entry["label"]: entry["score"] for entry in scores} for scores in results]
        return np.array([[scores[label] for label in self.labels] for scores in by_label])


class ClassifierMetric(stylekit.Metric):
    """The base of the metrics that count the outputs to which a classifier gives some label."""

    costly = True
    classifier: PretrainedClassifier | FineTunedClassifier

    def __init__(self, model: str | Path, probability: bool = False) -> None:
        require_extra()
        self.name = model
        self.probability = probability

    def wanted(self, style: str) -> str:
        """Return the label that a good output in this target style should get."""
        raise NotImplementedError

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        self.classifier = PretrainedClassifier(self.name)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        classifier = self.classifier
        label = classifier.labels.index(self.wanted(task.direction.target))
        probabilities = judged_whole(
            outputs, classifier.tokenizer, classifier.window, classifier.probabilities
        )
        scores = probabilities[:, label] if self.probability else probabilities.argmax(1) == label
        written = [bool(output.strip()) for output in outputs]
        return 100.0 * scores * written

    def signature(self, task: stylekit.Task) -> str:
        check_language(self.name, task.sources)
        label = self.wanted(task.direction.target)
        parts = signed(task.sources, self.classifier.tokenizer, self.classifier.window)
        probability = "|probability" if self.probability else ""
        return f"judge:{self.classifier.signature}|label:{label}{parts}{probability}"

    def judges(self) -> set[str]:
        return {self.classifier.judge}

    def note(self) -> str:
        return self.classifier.note

    def checked(self, label: str, advice: str = "") -> str:
        """Return the classifier's own spelling of a label, or raise an error with the advice."""
        labels = self.classifier.labels
        if label in labels:
            return label
        for known in labels:
            if known.casefold() == label.casefold():
                return known
        raise stylekit.StylekitError(
            f"{self.name} has no label {label!r}. {advice}{stylekit.choices(label, labels)}"
        )


class Classifier(ClassifierMetric):
    """The share of outputs that a pretrained classifier puts in the target style.

    Give it a `model` that already knows the styles, or a `base` to fine-tune on the training text.
    That is done once, under a fixed seed, and its accuracy on the dev text is shown with the
    score. A long text is judged in parts, whose probabilities are averaged. An empty output counts
    as wrong.

    Options:
        model: A text classifier: a Hugging Face name or a folder.
        labels: Each style's label in `model`, where it is not its name: { kind = "POSITIVE" }.
        base: An encoder to fine-tune instead, such as "distilbert/distilbert-base-uncased".
        steps: The number of fine-tuning steps, of about 256 tokens.
        probability: Scores the probability of the target style, which suits a reward or a filter.
    """

    def __init__(
        self,
        *,
        model: str | Path | None = None,
        labels: dict[str, str] | None = None,
        base: str | Path | None = None,
        steps: PositiveInt = 200,
        probability: bool = False,
    ) -> None:
        name = model or base
        if not name or (model and base):
            raise stylekit.StylekitError(
                "`classifier` needs either a `model`, which is a trained classifier, or a `base` "
                'to fine-tune on your styles, such as "distilbert/distilbert-base-uncased".'
            )
        if base and labels:
            raise stylekit.StylekitError(
                "`labels` is for a classifier's `model`. A `base` learns the styles' own names."
            )
        super().__init__(name, probability)
        self.by_style = labels or {}
        self.base = base
        self.steps = steps

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        if self.base:
            self.classifier = FineTunedClassifier(self.base, self.steps, corpus)
            return
        try:
            super().prepare(corpus)
        except stylekit.StylekitError as error:
            advice = "To fine-tune an encoder on your styles, give it as `base`, not `model`."
            raise stylekit.StylekitError(f"{error}\n{advice}") from error

    def wanted(self, style: str) -> str:
        advice = "" if self.base else "Give each style's in `labels`. "
        return self.checked(self.by_style.get(style, style), advice)


class Acceptability(ClassifierMetric):
    """The share of outputs that a pretrained classifier finds grammatical.

    It is meant for a classifier that was trained on CoLA, the Corpus of Linguistic Acceptability.
    An empty output counts as wrong.

    Paper: Warstadt et al. (2019), for CoLA, https://arxiv.org/abs/1805.12471

    Options:
        model: A text classifier: a Hugging Face name or a folder.
        label: Its label for an acceptable sentence.
    """

    def __init__(self, *, model: str | Path, label: str = "LABEL_1") -> None:
        super().__init__(model)
        self.label = label

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        super().prepare(corpus)
        self.checked(self.label)

    def wanted(self, style: str) -> str:
        return self.checked(self.label)
