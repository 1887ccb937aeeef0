"""What a run trained on, kept as hashes, so that any later score can say if it is on seen text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from stylekit.data.corpus import Corpus
from stylekit.data.overlap import count_seen, training_fingerprints
from stylekit.evaluation.scoring import ALL, Evaluation
from stylekit.runs.folder import RunFolder
from stylekit.runs.tensors import read_tensors, write_tensors


def write_seen(folder: RunFolder, corpus: Corpus, parent: RunFolder | None) -> None:
    seen = training_fingerprints(corpus)
    seen = np.union1d(seen, _read(parent)) if parent else seen
    write_tensors(folder.seen, {"sentences": torch.from_numpy(seen)})


def with_overlap(evaluation: Evaluation, runs: Sequence[Path]) -> Evaluation:
    """Adds a note, if the model in any of the runs trained on any of the sources."""
    seen = np.unique(np.concatenate([_read(RunFolder(run)) for run in runs]))
    tasks = [scored.task for key, scored in evaluation.directions.items() if key != ALL]
    sources = [source for task in tasks for source in task.sources]
    if not (count := count_seen(sources, seen)):
        return evaluation
    note = f"The model's training text holds {count:,} of the {len(sources):,} sources."
    return replace(evaluation, notes={**evaluation.notes, "overlap": note})


def _read(folder: RunFolder) -> np.ndarray:
    return read_tensors(folder.seen)[0]["sentences"].numpy()
