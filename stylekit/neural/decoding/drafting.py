"""Greedy search that drafts from the source: "aggressive decoding" (Sun et al. 2021).

Most of a rewrite is copied. So the rest of the source is proposed as the rest of the rewrite, and
one pass of the model's `score` checks the whole proposal. It is accepted up to the first word that
the model would not have chosen, where the model's own choice is written. The result is that of
plain greedy search.

Paper: https://arxiv.org/abs/2106.04970
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from stylekit.contracts.model import Model
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END, PAD
from stylekit.hardware import send
from stylekit.neural.decoding.search import (
    Hypothesis,
    banned_ids,
    length_limits,
    search,
    without_end,
)
from stylekit.recipe.settings import SearchSettings

# The fixed cost of calling the model, as the number of tokens that would cost as much. The CPU's
# figure fits the times of an LSTM, T5-small and BART-base. The GPU's is a cautious guess.
CALL_OVERHEAD = {"cpu": 24, "cuda": 500}
CHEAPEST_PASS = 2.5  # the least that one pass of `score` costs, in decoding steps
DECAY = 0.9  # the weight that earlier batches keep in the running costs, after each new one


@dataclass
class Draft:
    """One sentence's rewrite so far, and the point in the source that it seems to have reached."""

    source: list[int]  # the source's token ids, ending with END
    limit: int  # the most tokens that the rewrite may have
    written: list[int] = field(default_factory=list)  # the tokens accepted so far
    copied: int = 0  # the number of source tokens up to and including the last one copied
    skip: int = 0  # the number of tokens after those that an edit is guessed to replace

    @property
    def done(self) -> bool:
        """Whether the rewrite has ended or reached its length limit."""
        return END in self.written[-1:] or len(self.written) >= self.limit

    def proposal(self) -> list[int]:
        """Return the accepted tokens, followed by the rest of the source as a guess."""
        if self.done:
            return self.written
        rest = self.source[min(self.copied + self.skip, len(self.source) - 1) :]
        return [*self.written, *rest][: self.limit]

    def accept(self, chosen: list[int]) -> None:
        """Accept the proposal up to the model's first disagreement, and the model's word there.

        Args:
            chosen: The model's greedy choices: `chosen[t]` follows the proposal's first t tokens.
        """
        start = len(self.written)
        for guess, word in zip(self.proposal()[start:], chosen[start:], strict=False):
            self.written.append(word)
            if word != guess:
                self._find_place(word)
                return
            self.copied += self.skip + 1
            self.skip = 0

    def _find_place(self, word: int) -> None:
        """Realign with the source after a deletion or an edit, by the nearest match of `word`.

        It looks backwards too, in case the last guess was too far ahead.
        """
        matches = [position for position, token in enumerate(self.source) if token == word]
        if matches:
            self.copied = min(matches, key=lambda position: abs(position - self.copied)) + 1
            self.skip = 0
        else:
            self.skip = 1


@torch.inference_mode()
def drafted(
    model: Model, source: Sentences, style: Tensor, settings: SearchSettings
) -> list[list[Hypothesis]]:
    """Decode a batch greedily by drafting. The arguments and result are as for `search`."""
    encoding = model.encode(source)
    drafts = _drafts(source, settings)
    banned = banned_ids(model, style.device)
    while not all(draft.done for draft in drafts):
        target = pad_sequence([torch.tensor(draft.proposal()) for draft in drafts], True, PAD)
        prediction = model.score(encoding, send(target, style.device), style)
        chosen = prediction.likeliest(banned[:-1]).tolist()
        if any(words[0] == END for words in chosen):  # no rewrite may start with END
            for words, first in zip(chosen, prediction.likeliest(banned).tolist(), strict=True):
                words[0] = first[0]
        for draft, words in zip(drafts, chosen, strict=True):
            draft.accept(words)
    return [[Hypothesis(without_end(draft.written))] for draft in drafts]


class Drafter:
    """Greedy search that drafts only if drafting would have been cheaper on recent batches.

    Each pass reads the whole of every proposal, so drafting pays for small batches with few edits.
    Costs are counted and not timed, so that a job makes the same choices each time it runs.
    """

    def __init__(self) -> None:
        # What recent batches took, or would have taken, by drafting and by plain search.
        self.passes = 0.0
        self.steps = 0.0

    def search(
        self, model: Model, source: Sentences, style: Tensor, settings: SearchSettings
    ) -> list[list[Hypothesis]]:
        """Decode a batch greedily, in the way that seems cheaper, and update the costs."""
        rows, length = source.ids.shape
        overhead = CALL_OVERHEAD[style.device.type]
        # The cost of one pass, measured in decoding steps.
        pass_cost = max(CHEAPEST_PASS, (overhead + rows * length) / (overhead + rows))
        if 2 * pass_cost >= length:  # drafting would not pay even for a single edit
            return search(model, source, style, settings, [])
        if self.passes * pass_cost < self.steps:
            results = drafted(model, source, style, settings)
        else:
            results = search(model, source, style, settings, [])
        rewrites = [[*hypotheses[0].ids, END] for hypotheses in results]
        passes = max(map(_passes, _drafts(source, settings), rewrites))
        self.passes = DECAY * self.passes + passes
        self.steps = DECAY * self.steps + max(map(len, rewrites))
        return results


def _drafts(source: Sentences, settings: SearchSettings) -> list[Draft]:
    rows = torch.cat([length_limits(source, settings)[:, None], source.ids], dim=1).tolist()
    return [Draft([word for word in words if word != PAD], limit) for limit, *words in rows]


def _passes(draft: Draft, rewrite: list[int]) -> int:
    """Count the passes that drafting takes to reach a known rewrite."""
    count = 0
    while not draft.done:
        draft.accept(rewrite)
        count += 1
    return count
