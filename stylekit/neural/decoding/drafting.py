"""Greedy search that drafts from the source: "aggressive decoding" (Sun et al. 2021).

Most of a rewrite is copied. So the rest of the source is proposed as the rest of the rewrite, and
one pass of the model's `score` checks it all. The words that the model would have chosen are kept,
with its own choice at the first that it would not. The result is that of plain greedy search.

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

# A call of the model costs as much, in itself, as this many tokens do within it. The CPU's figure
# fits the times of an LSTM, T5-small and BART-base. The GPU's is a cautious guess.
TOKENS_A_CALL = {"cpu": 24, "cuda": 500}
CHEAPEST_PASS = 2.5  # steps
MEMORY = 0.9  # of each batch in the estimate for the next


@dataclass
class Draft:
    """One sentence's rewrite so far, and where in the source it is thought to have got to."""

    source: list[int]  # ending with END
    limit: int
    written: list[int] = field(default_factory=list)
    copied: int = 0  # the source's words up to the last that was copied
    skip: int = 0  # and those after them that an edit is guessed to replace

    @property
    def done(self) -> bool:
        return END in self.written[-1:] or len(self.written) >= self.limit

    def proposal(self) -> list[int]:
        """What is written, and then the guess at the rest."""
        if self.done:
            return self.written
        rest = self.source[min(self.copied + self.skip, len(self.source) - 1) :]
        return [*self.written, *rest][: self.limit]

    def accept(self, chosen: list[int]) -> None:
        """chosen[t] is the model's word after the proposal's first t."""
        start = len(self.written)
        for guess, word in zip(self.proposal()[start:], chosen[start:], strict=False):
            self.written.append(word)
            if word != guess:
                self._find_place(word)
                return
            self.copied, self.skip = self.copied + self.skip + 1, 0

    def _find_place(self, word: int) -> None:
        """After a deletion or an edit. It looks back too, in case its last guess was too far on."""
        if places := [place for place, each in enumerate(self.source) if each == word]:
            self.copied, self.skip = min(places, key=lambda at: abs(at - self.copied)) + 1, 0
        else:
            self.skip = 1


@torch.inference_mode()
def drafted(
    model: Model, source: Sentences, style: Tensor, settings: SearchSettings
) -> list[list[Hypothesis]]:
    encoding, drafts = model.encode(source), _drafts(source, settings)
    banned = banned_ids(model, style.device)
    while not all(draft.done for draft in drafts):
        target = pad_sequence([torch.tensor(draft.proposal()) for draft in drafts], True, PAD)
        prediction = model.score(encoding, send(target, style.device), style)
        chosen = prediction.likeliest(banned[:-1]).tolist()
        if any(words[0] == END for words in chosen):  # which no rewrite may start with
            for words, first in zip(chosen, prediction.likeliest(banned).tolist(), strict=True):
                words[0] = first[0]
        for draft, words in zip(drafts, chosen, strict=True):
            draft.accept(words)
    return [[Hypothesis(without_end(draft.written))] for draft in drafts]


class Drafter:
    """Greedy search, which drafts if that would have paid on the sentences before.

    Each pass reads the whole of every proposal, so it pays for few sentences with few edits. The
    costs are counted and not timed, so that a job goes the same way each time.
    """

    def __init__(self) -> None:
        self.passes = self.steps = 0.0  # that recent batches took, or would have taken

    def search(
        self, model: Model, source: Sentences, style: Tensor, settings: SearchSettings
    ) -> list[list[Hypothesis]]:
        rows, length = source.ids.shape
        call = TOKENS_A_CALL[style.device.type]
        price = max(CHEAPEST_PASS, (call + rows * length) / (call + rows))  # of a pass, in steps
        if 2 * price >= length:  # it would not pay even for a single edit
            return search(model, source, style, settings, [])
        if self.passes * price < self.steps:
            found = drafted(model, source, style, settings)
        else:
            found = search(model, source, style, settings, [])
        rewrites = [[*each[0].ids, END] for each in found]
        passes = max(map(_passes, _drafts(source, settings), rewrites))
        self.passes = MEMORY * self.passes + passes
        self.steps = MEMORY * self.steps + max(map(len, rewrites))
        return found


def _drafts(source: Sentences, settings: SearchSettings) -> list[Draft]:
    rows = torch.cat([length_limits(source, settings)[:, None], source.ids], dim=1).tolist()
    return [Draft([word for word in words if word != PAD], limit) for limit, *words in rows]


def _passes(draft: Draft, rewrite: list[int]) -> int:
    """How many it takes to reach a known rewrite."""
    count = 0
    while not draft.done:
        draft.accept(rewrite)
        count += 1
    return count
