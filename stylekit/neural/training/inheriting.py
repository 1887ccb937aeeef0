"""`train.init_from`: starting a run from another's vocabularies and weights."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from stylekit.contracts.model import Model
from stylekit.data.batches import TrainingData
from stylekit.errors import BadKey
from stylekit.neural.training.learner import section
from stylekit.recipe.layers import read_layer
from stylekit.recipe.options import to_toml
from stylekit.registry import Part
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import MOVABLE
from stylekit.runs.tensors import load_weights, read_tensors, snapshot
from stylekit.runs.upgrades import with_new_defaults

log = logging.getLogger(__name__)


def parent_run(
    path: Path | None, features: Mapping[str, Part[Any]], styles: Sequence[str] | None = None
) -> RunFolder | None:
    """The run at `path`, if it can start one with this tokenizer and tagger, and these styles."""
    if path is None:
        return None
    parent = RunFolder(path)
    if not parent.weights.exists():
        raise BadKey("train.init_from", f"{parent.path} holds no finished run of a [model].")
    manifest = parent.read_manifest()
    theirs = with_new_defaults(read_layer(parent.recipe).value, features["tokenizer"].files)
    for key, table in to_toml(dict(features)).items():
        before, ours = ({k: t[k] for k in t if k not in MOVABLE} for t in (theirs[key], table))
        if before != ours:
            message = (
                f"That run's {key} was {before}, and this recipe's is {ours}. They must match."
            )
            raise BadKey("train.init_from", message)
    if styles is not None and manifest["styles"] != list(styles):
        message = f"That run has the styles {manifest['styles']}, and this data has {[*styles]}."
        raise BadKey("train.init_from", message)
    return parent


def start_from(
    model: Model, data: TrainingData, parent: RunFolder, own: RunFolder, trains: bool
) -> None:
    """Prepares the model, and gives it the parent's weights, on resuming as well as at the start.

    A buffer that `prepare` fills describes the corpus, as a count of its words does. If the model
    goes on to train on another corpus, it keeps that one's.
    """
    blank = snapshot(dict(model.named_buffers()))
    model.prepare(data)
    if not parent.weights.exists():
        log.warning("%s is gone, so the losses prepare from the checkpoint's weights.", parent.path)
        load_weights(
            model, section(read_tensors(own.checkpoint)[0], "modules/0", "."), own.checkpoint
        )
        return
    buffers = snapshot(dict(model.named_buffers()))
    weights = read_tensors(parent.weights)[0]
    if trains and parent.read_manifest()["data"]["train"] != data.corpus.hashes()["train"]:
        for name in buffers.keys() & weights.keys():
            if name not in blank or not torch.equal(blank[name], buffers[name]):
                weights[name] = buffers[name]
    load_weights(model, weights, parent.weights)
