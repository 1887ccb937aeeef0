"""A pretrained encoder, such as BERT, in the place of either of the paper's."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit.hub import Backbone, Base, load_tokenizer

MOST_PIECES = 6  # of one word


class PretrainedEncoder(stylekit.Encoder):
    """A pretrained encoder, such as BERT or RoBERTa.

    It reads each token as up to six of its own pieces, and gives it the state of the first. So it
    works with any tokenizer, and with copying. A map of the model's own embeddings is added, which
    carries the tags, and the gradient of the alignment losses.

    Paper: Devlin et al. (2019), for BERT, https://arxiv.org/abs/1810.04805
    Paper: Hu et al. (2021), for LoRA, https://arxiv.org/abs/2106.09685

    Options:
        base: A Hugging Face name, perhaps with @REVISION, or a folder.
        frozen: Leaves the pretrained weights as they are.
        lora: Trains only LoRA matrices of this rank. It cannot go with `frozen`.
        precision: With "bf16", the pretrained weights take half the memory. It needs one of
            those two.
    """

    pieces: Tensor  # [V,K], each word's ids in the pretrained vocabulary, and then -1

    def __init__(
        self,
        sizes: stylekit.Sizes,
        *,
        base: Base,
        frozen: bool = False,
        lora: PositiveInt | None = None,
        precision: Literal["fp32", "bf16"] = "fp32",
    ) -> None:
        super().__init__()
        # Stored weights have the backbone under this name.
        self.tuned = Backbone(base, "AutoModel", frozen=frozen, lora=lora, precision=precision)
        tokenizer = load_tokenizer(base)
        self.tokenizer = tokenizer
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise stylekit.StylekitError(f"{base} is not an encoder such as BERT or RoBERTa.")
        config = self.tuned.network.config
        self.longest = min(tokenizer.model_max_length, config.max_position_embeddings - 2)
        self.from_network = nn.Linear(config.hidden_size, sizes.hidden)
        self.from_inputs = nn.Linear(sizes.features, sizes.hidden)
        self.register_buffer("pieces", torch.full((sizes.words, MOST_PIECES), -1))
        # A word with no spelling is read as a gap, which the network has learnt to guess.
        gap = tokenizer.mask_token_id
        self.pieces[:, 0] = tokenizer.unk_token_id if gap is None else gap
        self.pieces[stylekit.END, 0] = tokenizer.sep_token_id

    def prepare(self, data: stylekit.TrainingData) -> None:
        words = data.vocabulary.ids
        tokenized = self.tokenizer([f" {word.strip()}" for word in words], add_special_tokens=False)
        for word_id, pieces in zip(words.values(), tokenized["input_ids"], strict=True):
            self.pieces[word_id, : len(pieces)] = torch.tensor(pieces[:MOST_PIECES])

    def forward(self, inputs: Tensor, mask: Tensor, ids: Tensor) -> Tensor:
        """inputs [B,S,F], mask and ids [B,S] -> [B,S,H]."""
        pieces = self.pieces[ids.masked_fill(ids >= len(self.pieces), stylekit.UNKNOWN)]  # [B,S,K]
        is_piece = (pieces >= 0) & mask[..., None]
        counts = is_piece.sum(2)
        first_pieces = 1 + counts.cumsum(1) - counts  # [B,S], counted after the [CLS] token

        # Lay each sentence's pieces end to end, after [CLS].
        lengths = 1 + counts.sum(1, keepdim=True)
        piece_mask = torch.arange(int(lengths.max()), device=ids.device) < lengths
        sequence = torch.full_like(piece_mask, self.tokenizer.pad_token_id, dtype=torch.long)
        sequence[:, 0] = self.tokenizer.cls_token_id
        sequence[:, 1:][piece_mask[:, 1:]] = pieces[is_piece]

        # A sequence that is too long for the network is read a window at a time.
        windows = zip(
            sequence.split(self.longest, 1), piece_mask.split(self.longest, 1), strict=True
        )
        states = torch.cat([self.tuned.network(*window).last_hidden_state for window in windows], 1)
        word_states = states.take_along_dim((first_pieces * mask)[..., None], dim=1)
        return self.from_network(word_states.float()) + self.from_inputs(inputs)
