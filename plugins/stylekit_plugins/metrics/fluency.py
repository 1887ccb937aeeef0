"""Whether a rewrite is well formed, judged by pretrained models."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

import stylekit
from stylekit.hub import check_language, load_judge, remembered, require_extra, window_of

LANGUAGE_MODEL = "openai-community/gpt2"


class Perplexity(stylekit.Metric):
    """The median of the outputs' perplexities under a pretrained language model.

    Lower is better. It is the median because one broken sentence would decide a mean. An empty
    output gets the size of the vocabulary.

    Paper: Radford et al. (2019), for GPT-2, Language Models are Unsupervised Multitask Learners

    Options:
        model: A left-to-right language model: a Hugging Face name or a folder.
    """

    higher_is_better = False
    costly = True

    def __init__(self, *, model: str | Path = LANGUAGE_MODEL) -> None:
        require_extra()
        self.name = model

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        check_language(self.name, corpus)
        self.judge = load_judge(self.name, "AutoModelForCausalLM")
        tokenizer = self.judge.tokenizer
        self.start = tokenizer.bos_token_id if tokenizer.bos_token else tokenizer.eos_token_id
        # Tokens read at a time, of one long text or of several short ones.
        self.window = window_of(tokenizer, self.judge.model.config)
        if self.start is None or self._reads_ahead():
            raise stylekit.StylekitError(f"{self.name} is not a left-to-right language model.")

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        return self.perplexities(outputs)

    def total(self, statistics: np.ndarray) -> float:
        """Take the median, because one broken sentence would decide a mean."""
        return float(np.median(statistics))

    def signature(self, task: stylekit.Task) -> str:
        check_language(self.name, task.sources)
        return f"lm:{self.judge.signature}|average:median"

    def judges(self) -> set[str]:
        return {self.judge.weights}

    def perplexities(self, texts: Sequence[str]) -> np.ndarray:
        """Return each text's perplexity. That of an empty text is the size of the vocabulary."""
        uniform = len(self.judge.tokenizer)
        return np.array(
            [
                np.exp(np.mean(surprisals)) if surprisals else uniform
                for surprisals in self.surprisals(texts)
            ],
            dtype=float,
        )

    def pieces(self, text: str) -> list[int]:
        """Return the language model's ids for a text, with no special tokens."""
        return self.judge.tokenizer.encode(text.strip(), add_special_tokens=False)

    def surprisals(self, texts: Sequence[str]) -> list[list[float]]:
        """Return -log p of each piece of each text. A text is only ever scored once."""
        judge = ["surprisals", self.judge.fingerprint, self.start, self.window]
        return remembered(judge, texts, self._read)

    def _read(self, texts: list[str]) -> list[list[float]]:
        windows = []
        for text in texts:
            ids = [self.start, *self.pieces(text)]
            # Each window starts with the last token of the one before, so every token is scored.
            starts = range(0, len(ids) - 1, self.window - 1)
            windows += [(text, ids[i : i + self.window]) for i in starts]
        windows.sort(key=lambda window: -len(window[1]))
        by_window = self._surprisals([ids for _, ids in windows])
        by_text: dict[str, list[float]] = {}
        for (text, _), surprisals in zip(windows, by_window, strict=True):
            by_text.setdefault(text, []).extend(surprisals)
        return [by_text.get(text, []) for text in texts]

    @torch.inference_mode()
    def _reads_ahead(self) -> bool:
        """Detect a masked language model, which loads as a causal one but sees later words."""
        model = self.judge.model
        last = len(self.judge.tokenizer) // 2
        rows = (
            torch.tensor([[self.start, word]], device=model.device) for word in (last, last + 1)
        )
        first, second = (model(ids, use_cache=False).logits[0, 0] for ids in rows)
        return bool((first - second).abs().max() > 1e-5 * first.abs().max())

    @torch.inference_mode()
    def _surprisals(self, rows: list[list[int]]) -> Iterator[list[float]]:
        """Yield -log p of each row's tokens after its first. The rows come longest first."""
        model = self.judge.model
        first = 0
        progress = stylekit.Progress("Judging", len(rows))
        while first < len(rows):
            width = len(rows[first])
            batch = rows[first : first + self.window // width]
            padded = [row + [self.start] * (width - len(row)) for row in batch]
            ids = torch.tensor(padded, device=model.device)
            logits = model(ids[:, :-1], use_cache=False).logits
            losses = functional.cross_entropy(
                logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none"
            )
            for row, surprisals in zip(batch, losses.view(len(batch), -1).tolist(), strict=True):
                yield surprisals[: len(row) - 1]
            first += len(batch)
            progress.advance(len(batch))


class Fluency(stylekit.Metric):
    """The share of outputs whose perplexity is at most `ratio` times their source's.

    Each output is held to its own source, so a hard sentence is not counted against the system. An
    empty output fails.

    Paper: Radford et al. (2019), for GPT-2, Language Models are Unsupervised Multitask Learners

    Options:
        model: A left-to-right language model: a Hugging Face name or a folder.
        ratio: How many times its source's perplexity an output may have.
    """

    costly = True

    def __init__(
        self, *, model: str | Path = LANGUAGE_MODEL, ratio: Annotated[float, Field(ge=1)] = 2.0
    ) -> None:
        self.perplexity = Perplexity(model=model)
        self.ratio = ratio

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        self.perplexity.prepare(corpus)

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        before = self.perplexity.perplexities(task.sources)
        after = self.perplexity.perplexities(outputs)
        written = np.array([bool(output.strip()) for output in outputs])
        return 100.0 * (written & (after <= self.ratio * before))

    def signature(self, task: stylekit.Task) -> str:
        check_language(self.perplexity.name, task.sources)
        return f"lm:{self.perplexity.judge.signature}|ratio:{self.ratio:g}"

    def judges(self) -> set[str]:
        return self.perplexity.judges()
