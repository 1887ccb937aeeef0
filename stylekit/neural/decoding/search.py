"""Search over word ids. It knows a model only by `encode`, `start` and `step`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stylekit.contracts.model import Ability, Model
from stylekit.contracts.prediction import Prediction
from stylekit.contracts.state import State
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END, PAD, START, UNKNOWN
from stylekit.recipe.settings import SearchSettings

SLACK = 10  # tokens that any rewrite may have beyond the length ratio
MOST_PENALTY = 20  # a length to a higher power is beyond fp32
NEVER = float("-inf")
IMPOSSIBLE = -60.0  # see Prediction.distribution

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

    Sampling draws sentence i from seeds[i]. No sentence's search depends on the others.
    """
    limits = (source.mask.sum(1) * settings.max_length_ratio).long() + SLACK
    problem = _Problem(model, model.start(model.encode(source), style), limits)
    if settings.sample:
        return _one_path(problem, _sampler(settings, seeds, limits))
    if settings.beam == 1:
        return _one_path(problem, lambda prediction, banned, *_: prediction.likeliest(banned)[:, 0])
    return _beam(problem, settings, count)


@dataclass(frozen=True)
class _Problem:
    model: Model
    state: State
    limits: Tensor  # [B], the most words that each rewrite may have

    def banned(self, position: int) -> Tensor:
        ids = [PAD, START]
        if Ability.COPYING in self.model.abilities:
            ids.append(UNKNOWN)  # it can name the rare word that it means
        if position == 0:
            ids.append(END)
        return self.limits.new_tensor(ids)


def _sampler(settings: SearchSettings, seeds: Sequence[Sequence[int]], limits: Tensor) -> Choose:
    draws = np.stack([np.random.default_rng(seed).random(int(limits.max())) for seed in seeds])

    def sample(prediction: Prediction, banned: Tensor, position: int, rows: Tensor) -> Tensor:
        scores = prediction.distribution()[:, 0].index_fill(1, banned, NEVER)
        scores = scores.masked_fill(scores < IMPOSSIBLE, NEVER)  # at any temperature
        if settings.top_k:
            least = scores.topk(min(settings.top_k, scores.size(1))).values[:, -1:]
            scores = scores.masked_fill(scores < least, NEVER)
        # On the CPU: CUDA's running sums are not repeatable.
        cumulative = (scores.cpu().double() / settings.temperature).softmax(1).cumsum(1)
        drawn = torch.from_numpy(draws[rows.tolist(), position])[:, None] * cumulative[:, -1:]
        return torch.searchsorted(cumulative, drawn, right=True)[:, 0].to(rows.device)

    return sample


def _one_path(problem: _Problem, choose: Choose) -> list[list[Hypothesis]]:
    """Greedy search and sampling: one hypothesis for each sentence."""
    state, limits = problem.state, problem.limits
    rows = torch.arange(len(limits), device=limits.device)
    words = torch.full_like(rows, START)
    written = rows.new_full((len(rows), int(limits.max())), END)
    for position in range(written.size(1)):
        prediction, state = problem.model.step(state, words)
        words = choose(prediction, problem.banned(position), position, rows)
        written[rows, position] = words
        going = ((words != END) & (limits[rows] > position + 1)).nonzero()[:, 0]
        if len(going) == 0:
            break
        if len(going) < len(rows):
            rows, words, state = rows[going], words[going], state.select(going)
    return [[Hypothesis([word for word in row if word != END])] for row in written.tolist()]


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
    complete: list[list[Hypothesis]] = [[] for _ in limits]
    for position in range(int(limits.max())):
        prediction, state = problem.model.step(state, paths[:, -1])
        banned = problem.banned(position)
        # Enough words that K are left even if END and the banned ones are among them.
        log_probs, words = (each[:, 0] for each in prediction.top(beam + 1 + len(banned)))
        totals = (scores[:, None] + log_probs).masked_fill(torch.isin(words, banned), NEVER)

        # Each sentence's candidates side by side [B,K*k], each with its place in `words`.
        places = torch.arange(words.numel(), device=words.device).view_as(words)
        totals, places = (
            each.new_full((len(limits), beam, each.size(1)), empty)
            .index_put_((sentences, slots), each)
            .flatten(1)
            for each, empty in ((totals, NEVER), (places, 0))
        )
        if settings.prune:
            totals[totals < totals.amax(1, keepdim=True) - settings.prune] = NEVER
        parents, words = places // words.size(1), words.take(places)
        ends = (words == END) | (limits[:, None] == position + 1)
        length = min((position + 1) ** settings.length_penalty, 1e38)

        end_scores, ending = (totals / length).masked_fill(~ends, NEVER).topk(needed)
        better = (end_scores > best_scores[:, -1:]).nonzero(as_tuple=True)
        last = better[0], ending[better]
        finished = torch.cat([paths[parents[last], 1:], words[last][:, None]], dim=1)
        found = (each.tolist() for each in (better[0], finished, end_scores[better]))
        for sentence, path, score in zip(*found, strict=True):
            complete[sentence].append(Hypothesis([word for word in path if word != END], score))
        best_scores = torch.cat([best_scores, end_scores], dim=1).topk(needed).values

        totals, kept = totals.masked_fill(ends, NEVER).topk(beam)
        going = totals[:, :1] / length > best_scores[:, -1:]
        sentences, slots = (going & (totals > NEVER)).nonzero(as_tuple=True)
        if len(sentences) == 0:
            break
        scores, chosen = totals[sentences, slots], (sentences, kept[sentences, slots])
        paths = torch.cat([paths[parents[chosen]], words[chosen][:, None]], dim=1)
        state = state.select(parents[chosen])
    return [sorted(each, key=lambda one: -one.score)[:count] for each in complete]
