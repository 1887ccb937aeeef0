"""Whether a rewrite keeps its source's meaning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import stylekit
from stylekit_plugins.hub.loading import load_judge, require_extra


class Similarity(stylekit.Metric):
    """The cosine of the output's and the source's sentence embeddings, and at least 0."""

    def __init__(self, *, model: str | Path = "sentence-transformers/all-MiniLM-L6-v2") -> None:
        require_extra()
        self.name = model

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        self.encoder = load_judge(self.name, "SentenceTransformer")

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        sources, rewrites = (
            self.encoder.model.encode(
                list(texts), normalize_embeddings=True, show_progress_bar=False
            )
            for texts in (task.sources, outputs)
        )
        written = [bool(output.strip()) for output in outputs]
        return 100 * (sources * rewrites).sum(1, dtype=float).clip(0, 1) * written

    def signature(self, task: stylekit.Task) -> str:
        return f"embeddings:{self.encoder.signature}"

    def judges(self) -> set[str]:
        return {self.encoder.weights}
