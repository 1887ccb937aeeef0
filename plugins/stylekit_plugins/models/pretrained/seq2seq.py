"""A pretrained sequence-to-sequence model, fine-tuned."""

from dataclasses import asdict

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

import stylekit
from stylekit.hub import Backbone, Base
from stylekit.layers import checked
from stylekit_plugins.models.pretrained.huggingface import DecoderState, HuggingFaceModel

# Adam moves a weight by about the learning rate, which fine-tuning keeps low.
STYLE_GAIN = 10


class Seq2Seq(HuggingFaceModel):
    """Fine-tunes a model such as T5 or BART, whole or by LoRA, to write every style.

    The target style is added to each of the decoder's inputs: as a learnt vector, or with an
    `adjuster` as W LayerNorm(s_t). Both start at zero, so training starts from the plain network.

    Paper: Raffel et al. (2020), for T5, https://arxiv.org/abs/1910.10683
    Paper: Lewis et al. (2020), for BART, https://arxiv.org/abs/1910.13461
    Paper: Hu et al. (2021), for LoRA, https://arxiv.org/abs/2106.09685

    Options:
        base: A Hugging Face name, perhaps with @REVISION, or a folder.
        lora: The rank of LoRA matrices on the linear layers. If it is off, every weight is trained.
        adjuster: A style adjuster, whose s_t takes the learnt vector's place.
    """

    abilities = frozenset({stylekit.Ability.CONTENT_STATES})
    scale: Tensor

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        base: Base,
        lora: PositiveInt | None = None,
        adjuster: stylekit.Part[stylekit.StyleAdjuster] | None = None,
    ) -> None:
        super().__init__(counts, base, Backbone(base, "AutoModelForSeq2SeqLM", lora=lora))
        words = self.tuned.network.get_decoder().get_input_embeddings()
        width, self.part = words.embedding_dim, adjuster
        self.sizes = stylekit.Sizes(**asdict(counts), embedding=width, features=width, hidden=width)
        # T5's embeddings are hundreds of times as large as BART's.
        self.register_buffer("scale", STYLE_GAIN * words.weight.detach().std())
        if adjuster is None:
            self.styles = nn.Parameter(torch.zeros(counts.styles, width))
        else:
            self.to_input = nn.Parameter(torch.zeros(width, width))  # W
            self.adjuster = adjuster(self.sizes)

    def encode(self, source: stylekit.Sentences) -> stylekit.Encoding:
        bos_ids = source.ids.new_tensor(self.bos_ids).expand(len(source.ids), -1)
        mask = functional.pad(source.mask, (len(self.bos_ids), 0), value=True)
        return self.read(torch.cat([bos_ids, self.pieces_for(source.ids)], dim=1), mask)

    def start(self, encoding: stylekit.Encoding, style: Tensor) -> DecoderState:
        return self.decoder_start(encoding, style)

    def decoder_inputs(self, state: DecoderState, words: Tensor) -> Tensor:
        assert state.source is not None
        if self.part is None:
            return words + self.styles[state.style, None] * self.scale
        # An adjuster gets vectors of the same size from every network.
        states, previous = _normed(state.source.content), _normed(words)
        style = self.adjuster(states, state.source.mask, previous, state.style)  # s_t
        style = _normed(checked(self.part, style, *words.shape))
        # Each output sums H weights, so over H it moves as fast as the learnt vector would.
        return words + functional.linear(style, self.to_input) * self.scale / self.sizes.hidden


def _normed(vectors: Tensor) -> Tensor:
    return functional.layer_norm(vectors, vectors.shape[-1:])
