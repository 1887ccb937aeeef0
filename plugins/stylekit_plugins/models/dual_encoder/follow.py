"""`follow`: a monotonic attention bias, which helps attention to move in order."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import stylekit

ORDERS = 3


@dataclass(frozen=True)
class MonotonicState(stylekit.State):
    """Records which phrases of the source a rewrite has written so far.

    A position's context of order n is the n tokens before it.
    """

    recent: Tensor  # [B,2], the words written before the previous one
    before: Tensor  # [B,S+2]: the context of position s ends at s + 2
    waiting: Tensor  # [B,3,S]: how often each context must be written before its turn comes


class Follow(nn.Module):
    """Favours source positions whose preceding 1, 2 or 3 tokens are the last ones written.

    A phrase that the source repeats would match in several places, and the rewrite would loop or
    skip. So the n-th time that it is written, its n-th place gets a further weight.
    """

    def __init__(self, query_size: int) -> None:
        super().__init__()
        self.weights = nn.Linear(query_size, 2 * ORDERS)
        nn.init.constant_(self.weights.bias, 1.5)  # copying in order works from the first step

    def start(self, source: Tensor) -> MonotonicState:
        """Return the state before any word is written, given the sources' ids [B,S]."""
        before = functional.pad(source[:, :-1], (ORDERS, 0), value=stylekit.START)
        earlier = _matches(before, before).tril(-1).sum(3, dtype=torch.int16)
        return MonotonicState(before[:, : ORDERS - 1], before, earlier)

    def advance(self, state: MonotonicState, previous: Tensor) -> tuple[Tensor, MonotonicState]:
        """Compare the words written so far with the context of each source position.

        Args:
            state: What has been written before these words.
            previous: The ids of the words written since then [B,T].

        Returns:
            Match features [B,6,T,S], and the next state. For each of the three orders, one feature
                says whether the two contexts match, and another whether it is also that position's
                turn.
        """
        written = torch.cat([state.recent, previous], dim=1)
        matches = _matches(written, state.before)
        waiting = state.waiting[:, :, None] - matches.cumsum(2, dtype=torch.int16)
        match_features = torch.cat([matches, matches & (waiting == -1)], dim=1)
        recent = written[:, 1 - ORDERS :]
        return match_features, MonotonicState(recent, state.before, waiting[:, :, -1])

    def forward(self, query: Tensor, match_features: Tensor) -> Tensor:
        """Weigh match features [B,6,T,S] by the query [B,T,Q], giving an attention bias [B,T,S]."""
        return (self.weights(query).float().mT[..., None] * match_features).sum(1)


def _matches(first: Tensor, second: Tensor) -> Tensor:
    """Compare the contexts of each order in ids [B,T+2] and [B,S+2], giving [B,3,T,S]."""
    same = first[:, :, None] == second[:, None, :]
    unigrams = same[:, 2:, 2:]
    bigrams = unigrams & same[:, 1:-1, 1:-1]
    trigrams = bigrams & same[:, :-2, :-2]
    return torch.stack([unigrams, bigrams, trigrams], dim=1)
