"""A recipe's splits, for `stylekit prepare`: as token ids to describe, and as files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stylekit.contracts.system import Context
from stylekit.data.corpus import SPLITS, Corpus
from stylekit.data.files import write_whole
from stylekit.data.names import fitted_name
from stylekit.errors import StylekitError
from stylekit.experiments.checks import chosen_directions
from stylekit.experiments.held_out import trained_part
from stylekit.recipe.config import Config
from stylekit.recipe.recipe import Recipe
from stylekit.runs.result import task_files


def encode_splits(
    config: Config, corpus: Corpus
) -> tuple[dict[tuple[str, str], list[np.ndarray]], int]:
    """Return the token ids of each split and style, and the vocabulary's size. It fills caches."""
    trained, directions = trained_part(config, corpus, chosen_directions(config, corpus))
    encoded = config.system(Context()).encode_splits(trained, directions)
    if encoded is None:  # the system has no tokens of its own, so its text is counted in words
        in_words = replace(config, system=Recipe(config.name).resolve().system)
        return encode_splits(in_words, corpus)
    return encoded


def write_splits(config: Config, corpus: Corpus, out: Path) -> int:
    """Write each split's text into `out`, named as a run's files are. Returns their number."""
    files: dict[Path, Sequence[str]] = {}
    for split in SPLITS:
        for task in corpus.tasks(split, chosen_directions(config, corpus)):
            if split == "train" and not task.has_references:
                continue
            task = task.sampled(config.test_sample) if split == "test" else task
            for role, lines in task_files(task).items():
                files[out / fitted_name(f"{split}.{task.direction}.{role}.txt")] = lines
    for style in corpus.styles:  # with the sentences that have no partner
        if texts := corpus.texts("train", style):
            files[out / fitted_name(f"train.{style}.txt")] = texts
    contents = {path: "".join(f"{line}\n" for line in files[path]).encode() for path in files}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise StylekitError(f"This would replace {path}. Choose another folder with --out.")
    for path, content in contents.items():
        write_whole(path, content)
    return len(contents)
