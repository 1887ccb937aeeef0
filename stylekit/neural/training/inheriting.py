"""`train.init_from`: starting a run from another's vocabularies and weights."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from stylekit.contracts.model import Model
from stylekit.data.batches import TrainingData
from stylekit.errors import BadKey
from stylekit.neural.features import Featurizer
from stylekit.neural.training.checkpoint import model_weights
from stylekit.runs import migrate
from stylekit.runs.folder import RunFolder
from stylekit.runs.identity import Identity
from stylekit.runs.record import Record
from stylekit.runs.tensors import load_weights, read_tensors, snapshot

log = logging.getLogger(__name__)


def parent_run(path: Path, features: Featurizer, styles: Sequence[str] | None = None) -> Path:
    """Return `path`, once the run there is known to have this tokenizer, tagger and `styles`."""
    parent = RunFolder(path)
    if not parent.weights.exists():
        raise BadKey("train.init_from", f"{parent.path} holds no finished run of a [model].")
    record = Record.of_run(parent)
    recipe = record.recipe(features.parts["tagger"].scope.files)
    theirs = recipe.only("tokenizer", "tagger").resolve(lenient=True)
    options = {**theirs.system.options, **features.parts}
    ours = replace(theirs, system=replace(theirs.system, options=options))
    for change in Identity(theirs).changed_settings(Identity(ours)):
        message = f"That run's tokenizer and tagger must match this recipe's, but {change}"
        raise BadKey("train.init_from", message)
    if styles is None:
        return parent.path
    trained = migrate.read_network(parent.network_facts)["styles"]  # without any held out
    if trained != list(styles):
        message = f"That run has the styles {trained}, and this data has {[*styles]}."
        raise BadKey("train.init_from", message)
    return parent.path


def start_from(
    model: Model, data: TrainingData, path: Path, checkpoint: Path | None, trains: bool
) -> None:
    """Prepare a model, and give it the weights of the run at `path`.

    That is done on resuming too, so that the losses prepare from the weights that they first saw.
    A buffer that `prepare` fills describes the corpus, as a count of its words does. So if the
    model `trains` on another corpus, it keeps the new one's.
    """
    parent = RunFolder(path)
    blank = snapshot(dict(model.named_buffers()))
    model.prepare(data)
    if checkpoint and not parent.weights.exists():
        log.warning("%s is gone, so the losses prepare from the checkpoint's weights.", parent.path)
        load_weights(model, model_weights(checkpoint), checkpoint)
        return
    buffers = snapshot(dict(model.named_buffers()))
    weights, _ = read_tensors(parent.weights)
    if trains and parent.read_manifest()["data"]["train"] != data.corpus.hashes()["train"]:
        for name in buffers.keys() & weights.keys():
            if name not in blank or not torch.equal(blank[name], buffers[name]):
                weights[name] = buffers[name]
    load_weights(model, weights, parent.weights)
