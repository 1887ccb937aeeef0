"""A pretrained sequence-to-sequence model, fine-tuned."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

import stylekit
from stylekit_plugins.hub.loading import Base
from stylekit_plugins.hub.tuned import Tuned
from stylekit_plugins.models.pretrained.writer import Writer, Writing

# Adam moves a weight by about the learning rate, which fine-tuning keeps low.
STYLE_GAIN = 10


class Seq2Seq(Writer):
    """Fine-tunes a model such as T5 or BART, whole or by LoRA, to write every style.

    A learnt vector for the target style is added to each of the decoder's inputs.
    """

    abilities = frozenset({stylekit.Ability.CONTENT_STATES})

    def __init__(
        self, counts: stylekit.Counts, *, base: Base, lora: PositiveInt | None = None
    ) -> None:
        super().__init__(counts, base, Tuned(base, "AutoModelForSeq2SeqLM", lora=lora))
        words = self.tuned.network.get_decoder().get_input_embeddings()
        self.styles = nn.Parameter(torch.zeros(counts.styles, words.embedding_dim))
        # T5's embeddings are hundreds of times as large as BART's.
        self.register_buffer("scale", STYLE_GAIN * words.weight.detach().std())

    def encode(self, source: stylekit.Sentences) -> stylekit.Encoding:
        marks = source.ids.new_tensor(self.marks).expand(len(source.ids), -1)
        mask = functional.pad(source.mask, (len(self.marks), 0), value=True)
        return self.read(torch.cat([marks, self.pieces_for(source.ids)], dim=1), mask)

    def start(self, encoding: stylekit.Encoding, style: Tensor) -> Writing:
        return self.decoder_start(encoding, self.styles[style, None] * self.scale)  # type: ignore[operator]
