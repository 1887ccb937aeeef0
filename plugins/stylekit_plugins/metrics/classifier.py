"""Judging by a pretrained classifier: of style, or of grammar."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import stylekit
from stylekit_plugins.hub.loading import load_judge, require_extra

LONGEST = 512  # tokens that are read


class Labeller(stylekit.Metric):
    """The share of outputs that get the label that `wanted` names."""

    def __init__(self, model: str | Path) -> None:
        require_extra()
        self.name = model

    def wanted(self, style: str) -> str:
        raise NotImplementedError

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        from transformers import pipeline

        self.judge = judge = load_judge(self.name, "AutoModelForSequenceClassification")
        self.labels: list[str] = list(judge.model.config.id2label.values())
        self.classify = pipeline(
            "text-classification", judge.model, tokenizer=judge.tokenizer, device=judge.model.device
        )

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        label = self.wanted(task.direction.target)
        verdicts = self.classify(list(outputs), truncation=True, max_length=LONGEST, batch_size=16)
        pairs = zip(verdicts, outputs, strict=True)
        return 100.0 * np.array([v["label"] == label and bool(o.strip()) for v, o in pairs])

    def signature(self, task: stylekit.Task) -> str:
        return f"judge:{self.judge.signature}|label:{self.wanted(task.direction.target)}"

    def judges(self) -> set[str]:
        return {self.judge.weights}

    def checked(self, label: str, advice: str = "") -> str:
        """The classifier's own spelling of a label."""
        for own in self.labels:
            if own.casefold() == label.casefold():
                return own
        raise stylekit.StylekitError(
            f"{self.name} has no label {label!r}. {advice}{stylekit.choices(label, self.labels)}"
        )


class Classifier(Labeller):
    """The share of outputs that a pretrained classifier puts in the target style."""

    def __init__(self, *, model: str | Path, labels: dict[str, str] | None = None) -> None:
        super().__init__(model)
        self.by_style = labels or {}

    def wanted(self, style: str) -> str:
        return self.checked(self.by_style.get(style, style), "Give each style's in `labels`. ")


class Acceptability(Labeller):
    """The share of outputs that a pretrained classifier, such as one for CoLA, gives `label`."""

    def __init__(self, *, model: str | Path, label: str = "LABEL_1") -> None:
        super().__init__(model)
        self.label = label

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        super().prepare(corpus)
        self.checked(self.label)

    def wanted(self, style: str) -> str:
        return self.checked(self.label)
