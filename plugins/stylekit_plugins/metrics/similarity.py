"""Whether a rewrite keeps its source's meaning."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

import stylekit
from stylekit.hub import check_language, judged_whole, load_judge, remembered, require_extra, signed

EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"


class Similarity(stylekit.Metric):
    """The cosine of the output's and the source's sentence embeddings, and at least 0.

    It judges whether the meaning is kept, from 0 to 100, and needs no references. An empty output
    scores 0.

    Paper: Reimers and Gurevych (2019), https://arxiv.org/abs/1908.10084

    Options:
        model: A sentence-transformers model: a Hugging Face name or a folder.
    """

    costly = True

    def __init__(self, *, model: str | Path = EMBEDDINGS) -> None:
        require_extra()
        self.name = model

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        check_language(self.name, corpus)
        self.encoder = load_judge(self.name, "SentenceTransformer")
        self.window = self.encoder.model.max_seq_length

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        judge = ["cosine", self.encoder.fingerprint, self.window]
        cosines = remembered(judge, list(zip(task.sources, outputs, strict=True)), self._cosines)
        written = [bool(output.strip()) for output in outputs]
        return 100 * np.clip(cosines, 0, 1) * written

    def signature(self, task: stylekit.Task) -> str:
        check_language(self.name, task.sources)
        parts = signed(task.sources, self.encoder.tokenizer, self.window)
        return f"embeddings:{self.encoder.signature}{parts}"

    def judges(self) -> set[str]:
        return {self.encoder.weights}

    def _cosines(self, pairs: list[tuple[str, str]]) -> list[float]:
        embed = partial(
            self.encoder.model.encode, normalize_embeddings=True, show_progress_bar=False
        )
        texts = [text for pair in pairs for text in pair]
        vectors = judged_whole(texts, self.encoder.tokenizer, self.window, embed)
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors[::2] * vectors[1::2]).sum(1, dtype=float).tolist()
