"""SentencePiece (Kudo and Richardson 2018), set up to change no character."""

import io
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal

import sentencepiece
from pydantic import PositiveInt

import stylekit

MOST_SENTENCES = 200_000  # to learn pieces from; more would only take longer
FILE = "sentencepiece.model"


class SentencePieceTokenizer(stylekit.Tokenizer):
    """Pieces of words, learnt from the training text. For rich morphology, or little data.

    It is SentencePiece with no normalisation, so it gives back spacing and case exactly.

    Paper: Kudo and Richardson (2018), https://arxiv.org/abs/1808.06226

    Options:
        max_size: The most pieces to learn.
        algorithm: How they are learnt: "unigram" or "bpe".
    """

    def __init__(
        self, *, max_size: PositiveInt = 8000, algorithm: Literal["unigram", "bpe"] = "unigram"
    ) -> None:
        super().__init__(min_count=1, max_size=max_size)
        self.algorithm = algorithm

    def split(self, text: str) -> list[str]:
        text = f" {text}"  # so that a first word has the pieces that it has elsewhere
        # Cut from the text itself, since a piece spells a space and a real ▁ alike.
        ends = accumulate(map(len, self.pieces.encode(text, out_type=str)), initial=0)
        return [text[start:end] for start, end in pairwise(ends)]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens).removeprefix(" ")

    def fit(self, texts: Sequence[str]) -> None:
        stride = (len(texts) // MOST_SENTENCES) | 1  # odd, since two styles' texts alternate
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(f" {text}" for text in texts[::stride]),
                model_writer=model,
                model_type=self.algorithm,
                vocab_size=self.max_size,
                hard_vocab_limit=False,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                add_dummy_prefix=False,
                minloglevel=2,
            )
        except RuntimeError as error:
            raise stylekit.StylekitError(
                f"SentencePiece cannot learn {self.max_size} pieces (tokenizer.max_size): {error}"
            ) from error
        self.pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        super().fit(texts)

    def save(self, folder: Path) -> None:
        super().save(folder)
        stylekit.write_whole(folder / FILE, self.pieces.serialized_model_proto())

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / FILE).read_bytes())
