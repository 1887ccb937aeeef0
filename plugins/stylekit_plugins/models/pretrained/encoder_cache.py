"""A frozen encoder's states of the training sentences, each computed once."""

from collections.abc import Callable

import torch
from torch import Tensor

import stylekit

MOST_BYTES = 10**9  # past this, further sentences are encoded each time


class EncoderCache:
    """Keeps each sentence's states, by its pieces."""

    def __init__(self) -> None:
        self.known: dict[tuple[int, ...], Tensor] = {}
        self.bytes = 0

    @torch.no_grad()
    def states(
        self, pieces: Tensor, mask: Tensor, read: Callable[[Tensor, Tensor], stylekit.Encoding]
    ) -> Tensor:
        """Return the states [B,S,H] of pieces [B,S], calling `read` on the new sentences."""
        rows = []
        for row, real in zip(pieces, mask, strict=True):
            sentence = row[real][None]
            key = tuple(sentence[0].tolist())
            states = self.known.get(key)
            if states is None:
                # Alone, since a batch would change the rounding, and so a resumed run's result.
                states = read(sentence, real[real][None]).content[0]
                if self.bytes < MOST_BYTES:
                    self.known[key] = states
                    self.bytes += states.nbytes
            rows.append(states)
        padded = rows[0].new_zeros(*mask.shape, rows[0].size(1))
        padded[mask] = torch.cat(rows)
        return padded
