"""Search over word ids. It knows a model only by `encode`, `start` and `step`.

Reading a tensor makes the program wait for a GPU, so a step reads at most one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stylekit.contracts.model import Ability, Model
from stylekit.contracts.prediction import Prediction
from stylekit.contracts.state import State
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END, PAD, START, UNKNOWN
from stylekit.hardware import send
from stylekit.recipe.settings import SearchSettings

SLACK = 10  # tokens that any rewrite may have beyond the length ratio
MOST_PENALTY = 20  # a length to a higher power is beyond fp32
NEVER = float("-inf")
IMPOSSIBLE = -60.0  # see Prediction.distribution
WORDS_A_LOOK = 4  # between looks at which sentences have ended, for which a GPU must stop
CERTAIN = 2**52  # a probability of 1, as a whole number

# (prediction, banned ids, position, the unfinished sentences [R]) -> a word for each [R]
Choose = Callable[[Prediction, Tensor, int, Tensor], Tensor]


class Hypothesis(NamedTuple):
    ids: list[int]  # without END
    score: float = 0.0  # what a beam ranks by


@torch.inference_mode()
def search(
    model: Model,
    source: Sentences,
    style: Tensor,
    settings: SearchSettings,
    seeds: Sequence[Sequence[int]],
    count: int = 1,
) -> list[list[Hypothesis]]:
    """Each sentence's rewrites, best first: one, or from a beam up to `count`.

    A beam finds none if a model gives all of its probability to words that may not be written.
    Sampling draws sentence i from seeds[i]. No sentence's search depends on the others.
    """
    limits = length_limits(source, settings)
    state = model.start(model.encode(source), style)
    problem = _Problem(model, state, limits, int(limits.max()), banned_ids(model, limits.device))
    if settings.sample:
        return _one_path(problem, _sampler(settings, seeds, problem))
    if settings.beam == 1:
        return _one_path(problem, lambda prediction, banned, *_: prediction.likeliest(banned)[:, 0])
    return _beam(problem, settings, count)


def length_limits(source: Sentences, settings: SearchSettings) -> Tensor:
    """[B], the most words that each rewrite may have."""
    return (source.mask.sum(1) * settings.max_length_ratio).long() + SLACK


def banned_ids(model: Model, device: torch.device) -> Tensor:
    """What a rewrite may not start with. The last, END, may come later."""
    # A model that copies can name the rare word that it means.
    unknown = [UNKNOWN] if Ability.COPYING in model.abilities else []
    return send(torch.tensor([PAD, START, *unknown, END]), device)


@dataclass(frozen=True)
class _Problem:
    model: Model
    state: State
    limits: Tensor  # [B]
    longest: int  # of those
    banned_first: Tensor

    def banned(self, position: int) -> Tensor:
        return self.banned_first[:-1] if position else self.banned_first


def _sampler(settings: SearchSettings, seeds: Sequence[Sequence[int]], problem: _Problem) -> Choose:
    uniform = np.stack([np.random.default_rng(seed).random(problem.longest) for seed in seeds])
    draws = send(torch.from_numpy(uniform), problem.limits.device)  # [B,T]

    def sample(prediction: Prediction, banned: Tensor, position: int, rows: Tensor) -> Tensor:
        scores = prediction.distribution()[:, 0].index_fill(1, banned, NEVER)
        scores = scores.masked_fill(scores < IMPOSSIBLE, NEVER)  # at any temperature
        if settings.top_k:
            least = scores.topk(min(settings.top_k, scores.size(1))).values[:, -1:]
            scores = scores.masked_fill(scores < least, NEVER)
        chances = (scores.double() / settings.temperature).softmax(1)
        # In whole numbers, since CUDA's running sums of floats are not repeatable.
        cumulative = chances.nan_to_num_().mul_(CERTAIN).long().cumsum(1)
        drawn = (draws[rows, position, None] * cumulative[:, -1:]).long()
        words = torch.searchsorted(cumulative, drawn, right=True)[:, 0]
        return words.masked_fill(words == scores.size(1), END)  # no word was possible

    return sample


def _one_path(problem: _Problem, choose: Choose) -> list[list[Hypothesis]]:
    """Greedy search and sampling: one hypothesis for each sentence."""
    state, limits = problem.state, problem.limits
    rows = torch.arange(len(limits), device=limits.device)
    words, ended = torch.full_like(rows, START), torch.zeros_like(rows, dtype=torch.bool)
    written = rows.new_full((len(rows), problem.longest), END)
    for position in range(problem.longest):
        prediction, state = problem.model.step(state, words)
        words = choose(prediction, problem.banned(position), position, rows).masked_fill(ended, END)
        written[rows, position] = words
        ended = (words == END) | (limits[rows] <= position + 1)
        if rows.is_cpu or (position + 1) % WORDS_A_LOOK == 0:
            going = (~ended).nonzero()[:, 0]
            if len(going) == 0:
                break
            if len(going) < len(rows):
                rows, words, ended = rows[going], words[going], ended[going]
                state = state.select(going)
    return [[Hypothesis(without_end(row))] for row in written.tolist()]


def _beam(problem: _Problem, settings: SearchSettings, count: int) -> list[list[Hypothesis]]:
    """Keeps up to K unfinished hypotheses for each of the B sentences: L live ones in all.

    Hypotheses are ranked by log-probability / length ** length_penalty. A sentence is finished
    when its N best complete hypotheses outrank all of its unfinished ones. N is `count`, or K under
    a penalty above 1: that favours long rewrites, so the first one to end must not stop the rest.
    """
    state, limits, beam = problem.state, problem.limits, settings.beam
    needed = max(count, beam) if settings.length_penalty > 1 else count
    sentences = torch.arange(len(limits), device=limits.device)  # [L], whose each one is
    slots = torch.zeros_like(sentences)  # [L], its place among that sentence's K
    scores = torch.zeros(len(limits), device=limits.device)  # [L]
    paths = torch.full_like(sentences, START)[:, None]  # [L, position + 1]
    best_scores = scores.new_full((len(limits), needed), NEVER)  # [B,N], best first
    best = paths.new_empty((len(limits), needed, 0))  # [B,N,position], padded with END
    for position in range(problem.longest):
        prediction, state = problem.model.step(state, paths[:, -1])
        banned = problem.banned(position)
        # Enough words that K are left even if END and the banned ones are among them.
        log_probs, words = (each[:, 0] for each in prediction.top(beam + 1 + len(banned)))
        totals = (scores[:, None] + log_probs).masked_fill(
            (words[..., None] == banned).any(2), NEVER
        )

        # Each sentence's candidates side by side [B,K*k], each with its place in `words`.
        places = torch.arange(words.numel(), device=words.device).view_as(words)
        totals, places = (
            each.new_full((len(limits), beam, each.size(1)), empty)
            .index_put_((sentences, slots), each)
            .flatten(1)
            for each, empty in ((totals, NEVER), (places, 0))
        )
        if settings.prune:
            totals.masked_fill_(totals < totals.amax(1, keepdim=True) - settings.prune, NEVER)
        parents, words = places // words.size(1), words.take(places)
        ends = (words == END) | (limits[:, None] == position + 1)
        length = min((position + 1) ** settings.length_penalty, 1e38)

        # Those that end here join the complete ones, and the N best stay.
        end_scores, ending = (totals / length).masked_fill(~ends, NEVER).topk(needed)
        ended = [paths[parents.gather(1, ending), 1:], words.gather(1, ending)[..., None]]
        best = torch.cat([functional.pad(best, (0, 1), value=END), torch.cat(ended, dim=2)], dim=1)
        ranked = torch.cat([best_scores, end_scores], dim=1).sort(stable=True, descending=True)
        best_scores = ranked.values[:, :needed]
        best = best.take_along_dim(ranked.indices[:, :needed, None], dim=1)

        totals, kept = totals.masked_fill(ends, NEVER).topk(beam)
        going = totals[:, :1] / length > best_scores[:, -1:]
        sentences, slots = (going & (totals > NEVER)).nonzero(as_tuple=True)
        if len(sentences) == 0:
            break
        scores, chosen = totals[sentences, slots], (sentences, kept[sentences, slots])
        paths = torch.cat([paths[parents[chosen]], words[chosen][:, None]], dim=1)
        state = state.select(parents[chosen])
    found = zip(best[:, :count].tolist(), best_scores[:, :count].tolist(), strict=True)
    return [
        [Hypothesis(without_end(ids), s) for ids, s in zip(*each, strict=True) if s > NEVER]
        for each in found
    ]


def without_end(ids: list[int]) -> list[int]:
    return [word for word in ids if word != END]
