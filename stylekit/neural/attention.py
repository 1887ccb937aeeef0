"""Where a model looked while it wrote a few sentences, kept for the report."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from stylekit.data.controls import prefix
from stylekit.data.corpus import Task
from stylekit.data.files import write_whole
from stylekit.hardware import full_precision
from stylekit.neural.decoding.rewriter import Rewriter
from stylekit.runs.folder import RunFolder

SENTENCES = 3  # for each direction
READABLE, LONGEST = 24, 80  # tokens


def write_attention(
    folder: RunFolder, rewriter: Rewriter, rewrites: Sequence[tuple[Task, Sequence[str]]]
) -> None:
    examples = [
        _example(rewriter, task, source, output)
        for task, outputs in rewrites
        for source, output in _chosen(rewriter, task, outputs)
    ]
    write_whole(folder.attention, json.dumps([each for each in examples if each["weights"]]))


def _chosen(rewriter: Rewriter, task: Task, outputs: Sequence[str]) -> list[tuple[str, str]]:
    """Evenly spaced short sentences, changed ones if there are any."""
    sources = [prefix(task.controls_of(row)) + text for row, text in enumerate(task.sources)]
    pairs = list(zip(sources, outputs, strict=True))[:: len(outputs) // 300 + 1]

    def rank(pair: tuple[str, str]) -> tuple[bool, bool, bool]:
        length = max(len(rewriter.features.tokenizer.split(text)) for text in pair)
        return length > LONGEST, length > READABLE, pair[0] == pair[1]

    ranks = list(map(rank, pairs))
    best = min(ranks)
    pairs = [pair for pair, each in zip(pairs, ranks, strict=True) if each == best and not best[0]]
    return pairs[:: len(pairs) // SENTENCES or 1][:SENTENCES]


@torch.inference_mode()
def _example(rewriter: Rewriter, task: Task, source: str, output: str) -> dict[str, Any]:
    features, model, device = rewriter.features, rewriter.model.eval(), rewriter.device
    read, written = features.encode([source, output]).pairs(np.array([0]), np.array([1]))
    style = torch.tensor([rewriter.styles.index(task.direction.target)], device=device)
    with full_precision(device):
        maps = model.attention_weights(model.encode(read.to(device)), written.ids.to(device), style)
    return {
        "direction": str(task.direction),
        "source": features.tokenizer.split(source),
        "output": features.tokenizer.split(output),
        "weights": {
            name: each[0].double().round(decimals=2).tolist() for name, each in maps.items()
        },
    }
