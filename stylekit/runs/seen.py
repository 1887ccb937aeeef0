"""What a run trained on, kept as hashes, so that any later score can say if it is on seen text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from stylekit.data.corpus import Corpus
from stylekit.data.overlap import are_seen, split_fingerprints
from stylekit.evaluation.scoring import ALL, Evaluation, pooled
from stylekit.runs.folder import RunFolder
from stylekit.runs.tensors import read_tensors, write_tensors

# The names of the two tensors in the file.
TRAIN = "sentences"
DEV = "dev"


def write_seen(folder: RunFolder, corpus: Corpus, earlier: Sequence[Path]) -> None:
    """Store the hashes of the training and dev text, with those of the `earlier` runs."""
    tensors = {}
    for key, examples in ((TRAIN, corpus.train), (DEV, corpus.dev)):
        tensors[key] = torch.from_numpy(
            np.union1d(split_fingerprints(examples), _read(earlier, key))
        )
    write_tensors(folder.seen, tensors)


def with_overlap(evaluation: Evaluation, runs: Sequence[Path], split: str = "test") -> Evaluation:
    """Add a note, if the model in any of the runs was trained or chosen on any of the text."""
    task = pooled([scored.task for key, scored in evaluation.directions.items() if key != ALL])
    references = [text for row in task.references for text in row]
    trained = _read(runs, TRAIN)
    notes = []
    held = [
        f"{count:,} of the {len(texts):,} {role}"
        for role, texts in (("sources", task.sources), ("references", references))
        if (count := are_seen(texts, trained).sum())
    ]
    if held:
        notes.append(f"The model's training text holds {' and '.join(held)}.")
    if split != DEV and (count := are_seen(task.sources, _read(runs, DEV)).sum()):
        notes.append(f"Its dev split holds {count:,} of the {len(task.sources):,} sources.")
    return evaluation.with_note("overlap", " ".join(notes))


def read_seen(run: Path) -> np.ndarray:
    """Return the hashes of a run's training and dev text."""
    return np.concatenate([_read([run], TRAIN), _read([run], DEV)])


def _read(runs: Sequence[Path], key: str) -> np.ndarray:
    folders = [RunFolder(run) for run in runs]
    # An export has no hashes, since they would tell anyone whether a sentence is in the data.
    folders = [run for run in folders if run.read_manifest()["kind"] != "export"]
    stored = (read_tensors(run.seen)[0] for run in folders)
    found = [run[key].numpy() for run in stored if key in run]
    return np.concatenate([np.empty(0, dtype=np.int64), *found])
