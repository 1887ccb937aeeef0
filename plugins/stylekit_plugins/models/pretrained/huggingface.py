"""Decoding with a Hugging Face network, in stylekit's ids."""

import inspect
import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import stylekit
from stylekit import END, PAD, START, UNKNOWN
from stylekit.hub import Backbone
from stylekit.layers import previous_words
from stylekit_plugins.fast.attention import use_quick_attention
from stylekit_plugins.fast.beams import SourceState
from stylekit_plugins.models.pretrained.logits import NEVER, PieceLogits
from stylekit_plugins.models.pretrained.special_pieces import decoder_prefix, opening_pieces
from stylekit_plugins.models.pretrained.tuning import unfused_attention
from stylekit_plugins.tokenizers.pieces import pieces_of

# Its positions hold a rewrite of up to three times its source, and with no encoder that source too.
POSITIONS_A_TOKEN = 5
USUAL_LONGEST = 512  # tokens that such networks are pretrained on
log = logging.getLogger("stylekit")


@dataclass(frozen=True)
class DecoderState(SourceState):
    """What a Hugging Face network carries from one decoding step to the next."""

    source: stylekit.Encoding | None  # None if the network has no encoder
    prefix: Tensor  # [B,P], the network's ids before the first word, padded on the left
    mask: Tensor  # [B,P+t], false on that padding
    style: Tensor | None = None  # [B], for a model that does not say it in words
    cache: Any = None  # the network's keys and values, which it changes in place

    def select(self, rows: Tensor) -> Self:
        if self.cache is not None:
            # The keys and values of the source are the larger part.
            same_sources = self.source is not None and self.keeps_sources(rows)
            cache = self.cache.self_attention_cache if same_sources else self.cache
            cache.reorder_cache(rows)
        return super().select(rows)


class HuggingFaceModel(stylekit.Model):
    """The base of the models that decode with a pretrained Hugging Face network.

    It translates between stylekit's ids and the network's, which are called pieces here, and runs
    the decoder. A subclass defines `encode` and `start`: how a sentence is read, and what comes
    before its rewrite.
    """

    pieces: Tensor  # [V], the network's id for each of ours
    banned: Tensor  # [V], added to the scores
    reads_unknown = False  # pretraining has few unknown pieces, and fine-tuning may have none

    def __init__(
        self,
        counts: stylekit.Counts,
        base: str | Path,
        backbone: Backbone,
        language: str | None = None,
    ) -> None:
        super().__init__()
        self.tuned = backbone  # stored weights have it under this name
        use_quick_attention(backbone.network)
        self.known = pieces_of(base)
        tokenizer = self.known.tokenizer
        self.tokenizer = tokenizer
        self.has_encoder = backbone.network.config.is_encoder_decoder
        if backbone.network.config.model_type in ("t5", "mt5"):  # for int8: see stylekit/onednn.py
            last = backbone.network.decoder.final_layer_norm
            vars(backbone.network.lm_head)["input_sizes"] = last.weight
        self.longest = getattr(backbone.network.config, "max_position_embeddings", torch.inf)
        self.longest_source = int(min(USUAL_LONGEST, self.longest / POSITIONS_A_TOKEN))
        renamed = "cache" in inspect.signature(backbone.network.forward).parameters
        self.cache_key = "cache" if renamed else "past_key_values"  # by transformers' version
        self.bos_ids = opening_pieces(tokenizer, base, language)
        self.decoder_prefix: list[int] = []
        if self.has_encoder:
            self.decoder_prefix = decoder_prefix(backbone.network, base, self.bos_ids)
        self.register_buffer("pieces", torch.arange(counts.words))
        self.pieces[[PAD, START, END]] = tokenizer.eos_token_id
        unknown = tokenizer.unk_token_id
        self.pieces[UNKNOWN] = tokenizer.eos_token_id if unknown is None else unknown
        self.register_buffer("banned", torch.zeros(counts.words))
        self.banned[self.pieces == tokenizer.eos_token_id] = NEVER
        self.banned[END] = 0

    @classmethod
    def own_tokenizer(cls, options: Mapping[str, Any]) -> stylekit.Part[stylekit.Tokenizer]:
        return stylekit.Part(stylekit.tokenizers, "pretrained", {"base": options["base"]})

    def prepare(self, data: stylekit.TrainingData) -> None:
        words = data.vocabulary.ids
        self.pieces[list(words.values())] = torch.tensor([self.known.ids[word] for word in words])
        self.banned[list(words.values())] = 0
        self._warn_of_unwritable(data)

    def score(self, encoding: Any, target: Tensor, style: Tensor) -> stylekit.Prediction:
        state = self.start(encoding, style)
        prediction, _ = self._predict(state, previous_words(target), use_cache=False)
        return prediction

    def step(self, state: Any, previous: Tensor) -> tuple[stylekit.Prediction, DecoderState]:
        return self._predict(state, previous[:, None], use_cache=True)

    def pieces_for(self, ids: Tensor) -> Tensor:
        """Convert stylekit's ids to the network's. A rare word becomes the unknown piece."""
        return self.pieces[ids.masked_fill(ids >= len(self.pieces), UNKNOWN)]

    def read(self, pieces: Tensor, mask: Tensor) -> stylekit.Encoding:
        """Run the network's encoder over its own ids [B,S]."""
        self.check_length(pieces.size(1))
        network = self.tuned.network
        with unfused_attention(network):
            states = network.get_encoder()(pieces, attention_mask=mask).last_hidden_state
        return stylekit.Encoding(pieces, mask, states.float())

    def decoder_start(self, source: stylekit.Encoding, style: Tensor | None = None) -> DecoderState:
        """Return the decoder's first state, for a network that has an encoder."""
        prefix = source.ids.new_tensor(self.decoder_prefix).expand(len(source.ids), -1)
        return DecoderState(source, prefix, torch.ones_like(prefix, dtype=torch.bool), style)

    def decoder_inputs(self, state: DecoderState, words: Tensor) -> Tensor:
        """Turn the previous words' embeddings [B,T,H] into the decoder's input.

        A subclass may add the target style here.
        """
        return words

    def steered(self, state: DecoderState) -> AbstractContextManager[None]:
        """Return a context in which the decoder runs. A subclass may steer its blocks by it."""
        return nullcontext()

    def prediction(self, logits: Tensor) -> stylekit.Prediction:
        """Turn the network's logits [B,T,V'], over its V' pieces, into a prediction in our ids."""
        return PieceLogits(logits, self.pieces, self.banned)

    def check_length(self, length: int) -> None:
        """Raise an error if a text of this many pieces is too long for the network."""
        if length > self.longest:
            raise stylekit.StylekitError(
                f"{self.tuned.base} reads at most {self.longest} pieces, and a text has {length}."
            )

    def _warn_of_unwritable(self, data: stylekit.TrainingData) -> None:
        """Warn of text that the targets add to their sources, and that has no pieces."""
        texts = data.texts
        lacking = Counter[str]()
        targets = 0
        has_rare = np.maximum.reduceat(texts.ids, texts.starts[:-1]) >= texts.words
        for source, target in data.pairs[has_rare[data.pairs[:, 1]]].tolist():
            new = np.setdiff1d(texts[target], texts[source]) - texts.words
            unwritable = {texts.rare[i].strip() for i in new[new >= 0]} - {""}
            lacking.update(sorted(unwritable))
            if unwritable:
                targets += 1
        if targets:
            listed = ", ".join(repr(text[:20]) for text, _ in lacking.most_common(8))
            log.warning(
                f"{self.tuned.base} cannot write {listed}, which {targets:,} of the "
                f"{len(data.pairs):,} training targets add to their sources. It will never learn "
                "those. A model whose pieces cover every byte, such as BART, can."
            )

    def _predict(
        self, state: Any, previous: Tensor, use_cache: bool
    ) -> tuple[stylekit.Prediction, DecoderState]:
        """Return the prediction after each of previous [B,T], and the next state."""
        from transformers.modeling_outputs import BaseModelOutput

        network = self.tuned.network
        pieces = self.pieces_for(previous)
        length = previous.size(1)
        new_positions = length
        if state.cache is None:  # the prefix takes START's place
            pieces = torch.cat([state.prefix, pieces[:, 1:]], dim=1)
            new_positions = length - 1
        mask = functional.pad(state.mask, (0, new_positions), value=True)
        self.check_length(mask.size(1))
        arguments: dict[str, Any]
        if state.source is None:
            positions = (mask.cumsum(1) - 1).clamp_min(0)[:, -pieces.size(1) :]
            arguments = {
                "input_ids": pieces,
                "attention_mask": mask,
                "position_ids": positions,
                "logits_to_keep": length,
            }
        else:
            inputs = network.get_decoder().get_input_embeddings()(pieces)
            arguments = {
                "decoder_inputs_embeds": self.decoder_inputs(state, inputs).to(self.tuned.dtype),
                "encoder_outputs": BaseModelOutput(state.source.content.to(self.tuned.dtype)),
                "attention_mask": state.source.mask,
            }
        arguments[self.cache_key] = state.cache
        with unfused_attention(network), self.steered(state):
            output = network(**arguments, use_cache=use_cache)
        cache = output.get("cache", output.get("past_key_values"))
        return self.prediction(output.logits[:, -length:]), replace(state, mask=mask, cache=cache)
