"""What the report shows of a network: attention, strength, style sensitivity and style vectors."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stylekit.contracts.adjuster import StyleAdjuster
from stylekit.contracts.system import Diagnostics
from stylekit.data.controls import prefix
from stylekit.data.corpus import Rewrites, Task
from stylekit.data.diff import diff
from stylekit.evaluation.scoring import pooled
from stylekit.hardware import full_precision
from stylekit.layers import masked_mean
from stylekit.neural.decoding.generator import Generator
from stylekit.neural.decoding.strength import AS_TRAINED
from stylekit.recipe.settings import SearchSettings

MAPS = 3  # sentences in each direction whose attention is shown
READABLE_MAP = 24  # tokens. A longer sentence is shown only if there is no shorter one.
LARGEST_MAP = 80  # tokens
STRENGTHS = (0, 0.125, 0.25, 0.5, 0.75, 1)
SENSITIVITY_SENTENCES = 100
LOW_SENSITIVITY = 0.1  # the share of those sentences under which the run warns
FEWEST_TO_WARN = 10  # sentences
VECTOR_SENTENCES = 16  # dev sentences, over which a style's vector is averaged


def diagnose(
    generator: Generator,
    search: SearchSettings,
    rewrites: Rewrites,
    dev: Sequence[Task],
    score: Callable[[Rewrites], dict[str, float]],
) -> Diagnostics:
    """Return a network's diagnostics. `System.diagnostics` explains the last three arguments."""
    notes, measures = {}, {}
    if dev and len(generator.targets) > 1:
        differs = style_sensitivity(generator, dev, search)
        measures["heeds_style"] = 100 * fmean(differs)
        if len(differs) >= FEWEST_TO_WARN and fmean(differs) < LOW_SENSITIVITY:
            notes["heeding"] = (
                "The model hardly heeds the style asked for: "
                f"its output depends on it for {sum(differs)} of {len(differs)} dev sentences."
            )
    maps = [
        _attention_maps(generator, task, source, output)
        for task, outputs in rewrites
        if task.direction.target in generator.targets
        for source, output in _examples(generator, task, outputs)
    ]
    attention = [example for example in maps if example["weights"]]
    sweep = _strength_sweep(generator, search, dev, score)
    return Diagnostics(notes, measures, attention, sweep, _style_vectors(generator, dev))


def style_sensitivity(
    generator: Generator, dev: Sequence[Task], search: SearchSettings
) -> list[bool]:
    """Say, for some dev sentences, whether the greedy rewrites into two styles differ.

    A score cannot tell. With two styles the source alone says which is wanted, so a model that
    ignores the request can score as well as one that obeys it.
    """
    sources = pooled(dev).thinned(SENSITIVITY_SENTENCES).sources
    generator = replace(generator, prefix=prefix(dev[0].controls_of(0)))
    greedy = replace(search.greedy, strength=AS_TRAINED)
    pairs = list(combinations(generator.targets, 2))
    differs = []
    for index, pair in enumerate(pairs[: len(sources)]):  # each pair has a share of the sentences
        lines = sources[index :: len(pairs)]
        rewrites = (generator.rewrite(lines, to, greedy, cache_tags=True) for to in pair)
        differs += [first != second for first, second in zip(*rewrites, strict=True)]
    return differs


def _strength_sweep(
    generator: Generator,
    search: SearchSettings,
    dev: Sequence[Task],
    score: Callable[[Rewrites], dict[str, float]],
) -> dict[str, Any] | None:
    """Greedy dev scores at each strength, on `dial_size` sentences in all."""
    if not (search.dial_size and dev):
        return None
    tasks = [task.thinned(-(-search.dial_size // len(dev))) for task in dev]
    split = generator.features.tokenizer.split
    points = []
    for strength in STRENGTHS:
        rewrites = generator.rewrite_tasks(tasks, replace(search.greedy, strength=strength))
        kept = fmean(
            _share_kept(split(source), split(output))
            for task, outputs in rewrites
            for source, output in zip(task.sources, outputs, strict=True)
        )
        points.append({"strength": strength, "kept": 100 * kept, "scores": score(rewrites)})
    return {"sentences": sum(len(task.sources) for task in tasks), "points": points}


@torch.inference_mode()
def _style_vectors(generator: Generator, dev: Sequence[Task]) -> dict[str, list[float]]:
    """Each style's mean s_t as the model copies a few sentences, joined over its adjusters."""
    model = generator.model.eval()
    adjusters = [module for module in model.modules() if isinstance(module, StyleAdjuster)]
    sources = [
        source
        for source in (pooled(dev).thinned(VECTOR_SENTENCES).sources if dev else ())
        if len(generator.features.tokenizer.split(source)) <= LARGEST_MAP
    ]
    if not (adjusters and sources and len(generator.targets) >= 3):
        return {}
    copied = generator.features.encode(sources).sentences(np.arange(len(sources)))
    copied = copied.to(generator.device)
    means: list[Tensor] = []

    def keep(adjuster: Any, inputs: Any, output: Tensor) -> None:
        words = output[:, -copied.ids.size(1) :]  # a pretrained decoder has a prefix before them
        means.append(masked_mean(words.float(), copied.mask).mean(0))

    vectors = {}
    with ExitStack() as hooks, full_precision(generator.device):
        for adjuster in adjusters:
            hooks.enter_context(adjuster.register_forward_hook(keep))
        encoding = model.encode(copied)
        for name in generator.targets:
            with generator.aimed_at(name) as index:
                model.score(encoding, copied.ids, torch.full_like(copied.ids[:, 0], index))
            vectors[name] = torch.cat(means).tolist() if means else []
            means.clear()
    return vectors


def _examples(generator: Generator, task: Task, outputs: Sequence[str]) -> list[tuple[str, str]]:
    """A few evenly spaced short sentences with their outputs, changed ones if there are any."""
    sources = [prefix(task.controls_of(row)) + text for row, text in enumerate(task.sources)]
    pairs = list(zip(sources, outputs, strict=True))[:: len(outputs) // 300 + 1]

    def faults(pair: tuple[str, str]) -> tuple[bool, bool, bool]:
        length = max(len(generator.features.tokenizer.split(text)) for text in pair)
        return length > LARGEST_MAP, length > READABLE_MAP, pair[0] == pair[1]

    ranks = list(map(faults, pairs))
    best = min(ranks)
    if best[0]:
        return []
    pairs = [pair for pair, rank in zip(pairs, ranks, strict=True) if rank == best]
    return pairs[:: len(pairs) // MAPS or 1][:MAPS]


@torch.inference_mode()
def _attention_maps(generator: Generator, task: Task, source: str, output: str) -> dict[str, Any]:
    features = generator.features
    model = generator.model.eval()
    device = generator.device
    read, written = features.encode([source, output]).pairs(np.array([0]), np.array([1]))
    with full_precision(device), generator.aimed_at(task.direction.target) as index:
        style = torch.tensor([index], device=device)
        maps = model.attention_weights(model.encode(read.to(device)), written.ids.to(device), style)
    return {
        "direction": str(task.direction),
        "source": features.tokenizer.split(source),
        "output": features.tokenizer.split(output),
        "weights": {
            name: weights[0].double().round(decimals=2).tolist() for name, weights in maps.items()
        },
    }


def _share_kept(source: Sequence[str], output: Sequence[str]) -> float:
    """Return the share of the two texts' tokens that they have in common, in order."""
    kept = sum(end - start for change, start, end, *_ in diff(source, output) if change == "equal")
    length = len(source) + len(output)
    return 2 * kept / length if length else 1.0
