"""A recipe's splits, for `stylekit prepare`: as token ids to describe, and as files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stylekit import registry
from stylekit.data.corpus import SPLITS, Corpus
from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.experiments.checks import chosen_directions
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import prepare_run
from stylekit.recipe.recipe import Recipe
from stylekit.registry import Part
from stylekit.runs.result import task_files


def encode_splits(
    recipe: Recipe, corpus: Corpus
) -> tuple[dict[tuple[str, str], list[np.ndarray]], int]:
    """Fills the caches. Returns the ids of each split and style, and V."""
    if recipe.has_system:  # its words are only counted
        features = Featurizer(Part(registry.tokenizers, "word"), Part(registry.taggers, "none"))
    else:
        features = Featurizer(recipe.tokenizer, recipe.tagger)
    data = prepare_run(corpus, chosen_directions(recipe, corpus), features, recipe.train).data
    ids = {}
    for index, style in enumerate(corpus.styles):
        rows = np.flatnonzero(data.styles == index).tolist()
        ids["train", style] = [data.texts[row] for row in rows]
    for split in ("dev", "test"):
        for style in corpus.styles:
            texts = features.encode(corpus.texts(split, style), cache=True)
            ids[split, style] = [texts[row] for row in range(len(texts))]
    return ids, len(data.vocabulary)


def write_splits(recipe: Recipe, corpus: Corpus, out: Path) -> int:
    """Each direction's files are named as a run's are. Returns how many were written."""
    files: dict[Path, Sequence[str]] = {}
    for split in SPLITS:
        for task in corpus.tasks(split, chosen_directions(recipe, corpus)):
            if split == "train" and not task.has_references:
                continue
            task = task.sampled(recipe.test_sample) if split == "test" else task
            for role, lines in task_files(task).items():
                files[out / f"{split}.{task.direction}.{role}.txt"] = lines
    for style in corpus.styles:  # with the sentences that have no partner
        if texts := corpus.texts("train", style):
            files[out / f"train.{style}.txt"] = texts
    contents = {path: "".join(f"{line}\n" for line in files[path]).encode() for path in files}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise StylekitError(f"This would replace {path}. Choose another folder with --out.")
    for path, content in contents.items():
        write_whole(path, content)
    return len(contents)
