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
from stylekit.data.vocabulary import END, PAD, RESERVED, START, UNKNOWN
from stylekit.recipe.settings import SearchSettings

SLACK = 10  # tokens that any rewrite may have beyond the length ratio
NEVER = float("-inf")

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
        return _one_path(
            problem, lambda prediction, banned, *_: _top(prediction, banned, 1)[1][:, 0]
        )
    return _beam(problem, settings.beam, settings.length_penalty)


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


def _top(prediction: Prediction, banned: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The log-probabilities and ids [R,k] of the likeliest words that are allowed."""
    log_probs, words = (each[:, 0] for each in prediction.top(k + RESERVED))
    log_probs = log_probs.masked_fill(torch.isin(words, banned), NEVER)
    log_probs, order = log_probs.sort(dim=1, descending=True, stable=True)
    return log_probs[:, :k], words.gather(1, order[:, :k])


def _sampler(settings: SearchSettings, seeds: Sequence[Sequence[int]], limits: Tensor) -> Choose:
    draws = np.stack([np.random.default_rng(seed).random(int(limits.max())) for seed in seeds])

    def sample(prediction: Prediction, banned: Tensor, position: int, rows: Tensor) -> Tensor:
        scores = prediction.distribution()[:, 0].index_fill(1, banned, NEVER)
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


def _beam(problem: _Problem, beam: int, length_penalty: float) -> list[list[int]]:
    """Keeps K unfinished hypotheses for each of the R unfinished sentences.

    Hypotheses are ranked by log-probability / length ** length_penalty. A sentence is finished
    when its best complete hypothesis outranks all of its unfinished ones.
    """
    state, limits = problem.state, problem.limits
    rows = torch.arange(len(limits), device=limits.device)
    paths = rows.new_full((len(rows), 1), START)  # [R*K, position + 1]
    scores = torch.zeros(len(rows), 1, device=rows.device)  # [R,K]
    best_scores = torch.full_like(scores[:, 0], NEVER)  # [B]
    best: list[list[int]] = [[] for _ in rows]
    for position in range(int(limits.max())):
        prediction, state = problem.model.step(state, paths[:, -1])
        # One more than the beam, so that K are left even if END is among them.
        log_probs, words = _top(prediction, problem.banned(position), beam + 1)
        parents = torch.arange(len(paths), device=rows.device)[:, None].expand_as(words)
        scores = (scores.view(-1, 1) + log_probs).view(len(rows), -1)
        words, parents = words.reshape_as(scores), parents.reshape_as(scores)
        ends = (words == END) | (limits[rows, None] == position + 1)
        length = (position + 1) ** length_penalty

        end_scores, ending = (scores / length).masked_fill(~ends, NEVER).max(1)
        for index in (end_scores > best_scores[rows]).nonzero()[:, 0].tolist():
            path = [
                *paths[parents[index, ending[index]], 1:].tolist(),
                int(words[index, ending[index]]),
            ]
            best[int(rows[index])] = [word for word in path if word != END]
        best_scores[rows] = torch.maximum(best_scores[rows], end_scores)

        scores, kept = scores.masked_fill(ends, NEVER).topk(min(beam, scores.size(1)))
        going = scores[:, 0] / length > best_scores[rows]
        if not going.any():
            break
        rows, scores = rows[going], scores[going]
        words, parents = (each.gather(1, kept)[going].flatten() for each in (words, parents))
        paths, state = torch.cat([paths[parents], words[:, None]], dim=1), state.select(parents)
    return best
