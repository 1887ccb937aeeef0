"""Search over word ids. It knows a model only by `encode`, `start` and `step`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
NEVER = float("-inf")
IMPOSSIBLE = -60.0  # see Prediction.distribution

# (prediction, banned ids, position, the unfinished sentences [R]) -> a word for each [R]
Choose = Callable[[Prediction, Tensor, int, Tensor], Tensor]


@torch.inference_mode()
def search(
    model: Model,
    source: Sentences,
    style: Tensor,
    settings: SearchSettings,
    seeds: Sequence[Sequence[int]],
) -> list[list[int]]:
    """The ids of each sentence's rewrite, without END. Sampling draws sentence i from seeds[i].

    Nothing about a sentence's search depends on the others in its batch.
    """
    limits = (source.mask.sum(1) * settings.max_length_ratio).long() + SLACK
    problem = _Problem(model, model.start(model.encode(source), style), limits)
    if settings.sample:
        return _one_path(problem, _sampler(settings, seeds, limits))
    if settings.beam == 1:
        return _one_path(problem, lambda prediction, banned, *_: prediction.likeliest(banned)[:, 0])
    return _beam(problem, settings)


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


def _one_path(problem: _Problem, choose: Choose) -> list[list[int]]:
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
    return [[word for word in row if word != END] for row in written.tolist()]


def _beam(problem: _Problem, settings: SearchSettings) -> list[list[int]]:
    """Keeps up to K unfinished hypotheses for each of the B sentences: L live ones in all.

    Hypotheses are ranked by log-probability / length ** length_penalty. A sentence is finished
    when its best complete hypothesis outranks all of its unfinished ones.
    """
    state, limits, beam = problem.state, problem.limits, settings.beam
    sentences = torch.arange(len(limits), device=limits.device)  # [L], whose each one is
    slots = torch.zeros_like(sentences)  # [L], its place among that sentence's K
    scores = torch.zeros(len(limits), device=limits.device)  # [L]
    paths = torch.full_like(sentences, START)[:, None]  # [L, position + 1]
    best_scores = torch.full_like(scores, NEVER)  # [B]
    best: list[list[int]] = [[] for _ in limits]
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
        length = (position + 1) ** settings.length_penalty

        end_scores, ending = (totals / length).masked_fill(~ends, NEVER).max(1)
        better = (end_scores > best_scores).nonzero()[:, 0]
        last = better, ending[better]
        finished = torch.cat([paths[parents[last], 1:], words[last][:, None]], dim=1)
        for sentence, path in zip(better.tolist(), finished.tolist(), strict=True):
            best[sentence] = [word for word in path if word != END]
        best_scores = torch.maximum(best_scores, end_scores)

        totals, kept = totals.masked_fill(ends, NEVER).topk(beam)
        going = totals[:, :1] / length > best_scores[:, None]
        sentences, slots = (going & (totals > NEVER)).nonzero(as_tuple=True)
        if len(sentences) == 0:
            break
        scores, chosen = totals[sentences, slots], (sentences, kept[sentences, slots])
        paths = torch.cat([paths[parents[chosen]], words[chosen][:, None]], dim=1)
        state = state.select(parents[chosen])
    return best
