"""Contract checks for a model's parts: encoders and decoders.

Each check takes a function that builds the part from `Sizes`, runs the part on a small random
batch, and raises a `Fault` that says what to mend.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from stylekit.contracts.decoder import Decoder
from stylekit.contracts.encoder import Encoder
from stylekit.contracts.sizes import Sizes
from stylekit.contracts.state import State
from stylekit.data.vocabulary import RESERVED
from stylekit.testing.faults import (
    Fault,
    check_learning,
    perturbed,
    require,
    require_same,
    require_shape,
)

# The sizes all differ, so that a part that confuses two of them fails.
SIZES = Sizes(words=30, tags=9, styles=3, embedding=48, features=80, hidden=64)
LENGTHS = [6, 1, 4, 3, 6]  # so that every row has some padding
B = len(LENGTHS)  # sentences
S = 7  # source positions
T = 4  # target positions
MASK = torch.arange(S) < torch.tensor(LENGTHS)[:, None]

PADDING = "Padding changes its result. Leave out the positions where `mask` is false."
NEIGHBOURS = (
    "A sentence's result depends on the others in its batch, or on the amount of padding. "
    "Never reduce over B, and divide by `mask.sum(1)` and not by S."
)
ROWS_FIRST = "Each tensor of its state must have a row for each sentence, as [B,...]."
FUTURE = "A position reads later words. It may read only `previous` up to itself."


def check_encoder(build: Callable[[Sizes], Encoder], sizes: Sizes = SIZES) -> None:
    """Check an encoder's shapes and learning, and that padding and neighbours do not matter."""
    encoder = perturbed(build(sizes))
    inputs = torch.randn(B, S, sizes.features)
    ids = torch.randint(RESERVED, sizes.words + S, (B, S)) * MASK
    batched = encoder(inputs.clone(), MASK, ids)
    require_shape(batched, "Its result", "B,S,H", [B, S, sizes.hidden])
    check_learning(encoder, lambda: build(sizes), lambda network: network(inputs, MASK, ids)[MASK])
    require_same(encoder(repadded(inputs), MASK, ids)[MASK], batched[MASK], PADDING)
    for row, length in enumerate(LENGTHS):
        alone = encoder(*(tensor[row, None, :length] for tensor in (inputs, MASK, ids)))
        require_same(alone, batched[row, None, :length], NEIGHBOURS)


def check_decoder(build: Callable[[Sizes], Decoder], sizes: Sizes = SIZES) -> None:
    """Check a decoder as an adjuster is checked, and that its state survives reordering."""
    decoder = perturbed(build(sizes))
    content = torch.randn(B, S, sizes.hidden)
    previous = torch.randn(B, T, sizes.embedding)
    width = getattr(decoder, "query_size", None)
    require(isinstance(width, int), "Set `self.query_size` to the width that `attend` is given.")
    keys = torch.randn(sizes.hidden, decoder.query_size) / sizes.hidden

    def decode(
        network: Decoder,
        words: Tensor,
        source: Tensor = content,
        mask: Tensor = MASK,
        state: State | None = None,
    ) -> tuple[Tensor, Tensor, State]:
        def attend(query: Tensor) -> tuple[Tensor, Tensor]:
            require(
                query.dim() == 3 and query.size(2) == width,
                f"`attend` takes [B,T,{width}], by `query_size`, and not {list(query.shape)}.",
            )
            scores = query @ (source @ keys).mT
            weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
            return weights @ source, weights

        if state is None:
            state = network.start(source, mask)
        require(isinstance(state, State), "Its state must be a subclass of stylekit.State.")
        return network(words, state, attend)

    batched, weights, _ = decode(decoder, previous.clone())
    require_shape(batched, "Its output", "B,T,H", [B, T, sizes.hidden])
    require_shape(weights, "The weights that it returns", "B,T,S", [B, T, S])
    check_learning(decoder, lambda: build(sizes), lambda network: decode(network, previous)[0])
    require_same(decode(decoder, previous, repadded(content))[0], batched, PADDING)
    for row, length in enumerate(LENGTHS):
        source = content[row, None, :length], MASK[row, None, :length]
        require_same(
            decode(decoder, previous[row, None], *source)[0], batched[row, None], NEIGHBOURS
        )
    require_same(decode(decoder, new_last(previous))[0][:, :-1], batched[:, :-1], FUTURE)
    # Decode one word at a time: first in place, and then reordering the rows as beam search does.
    for order, advice in [
        (torch.arange(B), "Return the state after the last word, and go on from the one given."),
        (torch.arange(B).roll(1), ROWS_FIRST),
    ]:
        rows = torch.arange(B)
        state = decoder.start(content, MASK)
        for t in range(T):
            word = previous[rows, t, None]
            output, _, state = decode(decoder, word, content[rows], MASK[rows], state)
            problem = "One word at a time gives another result than all at once."
            require_same(output[:, 0], batched[rows, t], f"{problem} {advice}")
            rows = rows[order]
            state = _selected(state, order)


def _selected(state: State, rows: Tensor) -> State:
    try:
        return state.select(rows)
    except (IndexError, RuntimeError):
        raise Fault(ROWS_FIRST) from None


def repadded(vectors: Tensor) -> Tensor:
    """Replace the vectors at the padded positions with noise."""
    return torch.where(MASK[..., None], vectors, torch.randn_like(vectors))


def new_last(previous: Tensor) -> Tensor:
    """Replace the last word's embedding with noise."""
    return torch.cat([previous[:, :-1], torch.randn_like(previous[:, -1:])], dim=1)
