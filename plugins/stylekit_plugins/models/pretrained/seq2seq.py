"""A pretrained sequence-to-sequence model, fine-tuned or steered."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import stylekit
from stylekit import Ability
from stylekit.hub import Backbone, Base
from stylekit.layers import checked
from stylekit_plugins import steering
from stylekit_plugins.models.output.shortlist import Shortlist, Shortlisted
from stylekit_plugins.models.pretrained.encoder_cache import EncoderCache
from stylekit_plugins.models.pretrained.export import write_plain
from stylekit_plugins.models.pretrained.huggingface import DecoderState, HuggingFaceModel
from stylekit_plugins.models.pretrained.tuning import freeze_embeddings, head_skipped, set_dropout

# Adam moves a weight by about the learning rate, which fine-tuning keeps low.
STYLE_GAIN = 10


@dataclass(frozen=True, kw_only=True)
class Source(stylekit.Encoding):
    """An encoded source that also keeps stylekit's ids, from which the shortlist is made."""

    words: Tensor  # [B,S], in our ids, where `ids` has the network's


@dataclass(frozen=True)
class LazyLogits(stylekit.Prediction):
    """A prediction whose logits are computed only if they are asked for."""

    scores: Callable[[], Tensor]

    def distribution(self) -> Tensor:
        return stylekit.Logits(self.scores()).distribution()


class Seq2Seq(HuggingFaceModel):
    """Fine-tunes a model such as T5 or BART, whole or by LoRA, or steers one that is frozen.

    The target style is added to each of the decoder's inputs: as a learnt vector, or with an
    `adjuster` as W LayerNorm(s_t). In a frozen network, or with `adjuster_layers`, adjusters act
    between the decoder's blocks. Either way, training starts from the plain network.

    Paper: Raffel et al. (2020), for T5, https://arxiv.org/abs/1910.10683
    Paper: Lewis et al. (2020), for BART, https://arxiv.org/abs/1910.13461
    Paper: Hu et al. (2021), for LoRA, https://arxiv.org/abs/2106.09685

    Options:
        base: A Hugging Face name, perhaps with @REVISION, or a folder.
        language: For a multilingual base such as mBART-50, its code for your language: "de_DE".
        lora: The rank of LoRA matrices on the linear layers. If it is off, every weight is trained.
        frozen: Trains none of the network's weights, but only the adjuster or the learnt vector.
        adjuster: A style adjuster, whose s_t takes the learnt vector's place.
        adjuster_layers: The decoder's blocks that an adjuster acts before: "input", "all", or their
            numbers from 1. By default it is "all" in a frozen network, and otherwise "input".
        dropout: Replaces every dropout rate of the network. On a CPU, 0 is much the fastest. By
            default a frozen network has none.
        train_embeddings: With false, the word embeddings and the output layer stay as they are.
        shortlist: In training on a CPU, the softmax covers only the batch's pieces, half this many
            of the commonest, and a sample of the others.
        precision: With "bf16", the pretrained weights take half the memory. It needs `lora` or
            `frozen`.
    """

    scale: Tensor
    steering_factor = 1.0

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        base: Base,
        language: str | None = None,
        lora: PositiveInt | None = None,
        frozen: bool = False,
        adjuster: stylekit.Part[stylekit.StyleAdjuster] | None = None,
        adjuster_layers: steering.Layers | None = None,
        dropout: Annotated[float, Field(ge=0, lt=1)] | None = None,
        train_embeddings: bool = True,
        shortlist: Annotated[int, Field(ge=16)] | None = None,
        precision: Literal["fp32", "bf16"] = "fp32",
    ) -> None:
        if adjuster_layers and not adjuster:
            raise stylekit.StylekitError(
                "`seq2seq` takes `adjuster_layers` only with an `adjuster`."
            )
        backbone = Backbone(
            base, "AutoModelForSeq2SeqLM", frozen=frozen, lora=lora, precision=precision
        )
        super().__init__(counts, base, backbone, language)
        if frozen or dropout is not None:
            set_dropout(self.tuned.network, dropout or 0.0)
        self.encoder_cache = EncoderCache() if frozen and not dropout else None
        if not train_embeddings:
            freeze_embeddings(self.tuned.network)
        self.shortlist = shortlist
        words = self.tuned.network.get_decoder().get_input_embeddings()
        width = words.embedding_dim
        self.part = adjuster
        self.sizes = stylekit.Sizes(**asdict(counts), embedding=width, features=width, hidden=width)
        # T5's embeddings are hundreds of times as large as BART's.
        self.register_buffer("scale", STYLE_GAIN * words.weight.detach().float().std())
        self.abilities = frozenset({Ability.CONTENT_STATES})
        self.steering = None
        layers = adjuster_layers or ("all" if frozen else "input")
        if adjuster is None:
            self.styles = nn.Parameter(torch.zeros(counts.styles, width))
            return
        self.abilities |= {Ability.UNSEEN_STYLES}
        if frozen or layers != "input":
            self.steering = steering.Steering(adjuster, layers, self.tuned.network, self.sizes)
        else:
            self.to_input = nn.Parameter(torch.zeros(width, width))  # W
            self.adjuster = adjuster(self.sizes)

    def prepare(self, data: stylekit.TrainingData) -> None:
        super().prepare(data)
        if self.steering:
            self.steering.prepare(self.tuned.network, data.corpus, self._copy_plainly)
        elif self.part:
            self.adjuster.prepare(stylekit.AdjusterData(data.corpus))

    def encode(self, source: stylekit.Sentences) -> Source:
        bos_ids = source.ids.new_tensor(self.bos_ids).expand(len(source.ids), -1)
        pieces = torch.cat([bos_ids, self.pieces_for(source.ids)], dim=1)
        mask = functional.pad(source.mask, (len(self.bos_ids), 0), value=True)
        # On a GPU, looking sentences up would take longer than encoding them.
        if self.encoder_cache and self.training and pieces.is_cpu:
            states = self.encoder_cache.states(pieces, mask, self.read)
        else:
            states = self.read(pieces, mask).content
        return Source(pieces, mask, states, words=source.ids)

    def score(self, encoding: Source, target: Tensor, style: Tensor) -> stylekit.Prediction:
        if not (self.training and self.shortlist and target.is_cpu):
            return super().score(encoding, target, style)
        # Run the network without its output layer, and apply only the shortlist's rows of it.
        network = self.tuned.network
        with head_skipped(network) as inputs:
            super().score(encoding, target, style)
        # Contiguous, or torch would multiply each sentence by the output layer on its own.
        vectors = inputs[0][:, -target.size(1) :].contiguous()
        head = network.get_output_embeddings()
        bias = getattr(network, "final_logits_bias", None)  # BART's, which is apart from its head
        bias = vectors.new_zeros(head.out_features) if bias is None else bias[0]
        bias = bias if head.bias is None else bias + head.bias
        cap = getattr(network.get_decoder().config, "final_logit_softcapping", None)  # T5Gemma's

        def scores(words: Tensor) -> Tensor:
            pieces = self.pieces[words]
            logits = functional.linear(vectors, head.weight[pieces], bias[pieces].to(vectors.dtype))
            if cap:
                logits = cap * torch.tanh(logits / cap)
            return logits + self.banned[words].to(logits.dtype)

        shortlist = Shortlist(self.shortlist, len(self.pieces), encoding.words, target)
        listed = stylekit.Logits(scores(shortlist.words) + shortlist.correction)
        exact = LazyLogits(lambda: scores(torch.arange(len(self.pieces))))
        return Shortlisted(exact, listed, shortlist)

    def start(self, encoding: stylekit.Encoding, style: Tensor) -> DecoderState:
        return self.decoder_start(encoding, style)

    def with_steering(self, factor: float) -> Self | None:
        if self.steering is None:
            return None
        steered = copy.copy(self)
        steered.steering_factor = factor
        return steered

    def steered(self, state: DecoderState) -> AbstractContextManager[None]:
        if self.steering is None:
            return nullcontext()
        assert state.source is not None
        assert state.style is not None
        source = steering.Source(state.source.content, state.source.mask)
        network = self.tuned.network
        return self.steering.acting(network, lambda *_: source, state.style, self.steering_factor)

    def export(self, folder: Path, style: int, prefix: str) -> None:
        self._check_plain()
        write_plain(self, folder, self.styles[style] * self.scale, prefix)

    def exported_ids(self) -> Tensor:
        self._check_plain()
        return self.pieces

    def decoder_inputs(self, state: DecoderState, words: Tensor) -> Tensor:
        """Add the target style to the previous words' embeddings [B,T,H]."""
        assert state.source is not None
        if self.part is None:
            return words + self.styles[state.style, None] * self.scale
        if self.steering:
            return words
        # An adjuster gets vectors of the same size from every network.
        states = _normed(state.source.content)
        previous = _normed(words.float())
        style = self.adjuster(states, state.source.mask, previous, state.style)  # s_t
        style = _normed(checked(self.part, style, *words.shape))
        # Each output sums H weights, so over H it moves as fast as the learnt vector would.
        return words + functional.linear(style, self.to_input) * self.scale / self.sizes.hidden

    def _copy_plainly(self, texts: Sequence[str], style: str) -> Tensor:
        """Run the plain network with each text as its own source, and return their mask [B,T]."""
        rows = self.tokenizer(list(texts), truncation=True, max_length=self.longest_source)
        tensors = [torch.tensor(row[len(self.bos_ids) :]) for row in rows["input_ids"]]
        words = pad_sequence(tensors, batch_first=True, padding_value=-1)

        def after(start: list[int]) -> Tensor:
            return torch.cat([words.new_tensor(start).expand(len(words), -1), words], dim=1)

        source = after(self.bos_ids)
        written = after(self.decoder_prefix)
        self.tuned.network.eval()(
            input_ids=source.clamp_min(0),
            attention_mask=source >= 0,
            decoder_input_ids=written[:, :-1].clamp_min(0),
        )
        return written[:, 1:] >= 0

    def _check_plain(self) -> None:
        if self.part is not None:
            raise stylekit.StylekitError(
                f"Its adjuster {self.part.name!r} runs at every step, and transformers has no "
                "place for it. Train with model.adjuster = false."
            )


def _normed(vectors: Tensor) -> Tensor:
    return functional.layer_norm(vectors, vectors.shape[-1:])
