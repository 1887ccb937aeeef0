"""A checkpoint: all that training needs to go on as if it had never stopped.

It holds no state of a random generator, because each batch's draws follow from its number.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from torch import Tensor, nn
from torch.optim import Optimizer

from stylekit.runs.tensors import load_weights, read_tensors, snapshot, write_tensors

Weights = dict[str, Tensor]


@dataclass
class TrainerState:
    """How far training has got."""

    step: int = 0  # the last step that was taken
    seconds: float = 0.0  # spent in training, over all resumptions
    tokens: int = 0  # the target tokens that were trained on, without padding
    precision: str = ""  # that of the first step
    best_step: int = 0  # the step of the weights to keep
    best_score: float | None = None  # their dev score
    peak: float | None = None  # the best dev score, whichever weights are kept
    scores_since_peak: int = 0  # for `patience`
    unlogged: dict[str, list[float]] = field(default_factory=dict)  # losses since the last log line


@dataclass
class KeptWeights:
    """Copies of the model's weights, on the CPU. After the last step, `best` may be no copy."""

    best: Weights = field(default_factory=dict)  # those that the run will end with
    recent: list[Weights] = field(default_factory=list)  # at the last dev scores, for averaging


def save_checkpoint(
    path: Path, modules: nn.Module, optimizer: Optimizer, state: TrainerState, kept: KeptWeights
) -> None:
    """Write a checkpoint in one move. `modules` is a list of the model and then its losses."""
    groups: dict[str, Mapping[str, Tensor]] = {"modules": modules.state_dict(), "best": kept.best}
    for index, moments in optimizer.state_dict()["state"].items():
        groups[f"optimizer/{index}"] = moments
    for index, weights in enumerate(kept.recent):
        groups[f"recent/{index}"] = weights
    tensors = {f"{group}/{name}": groups[group][name] for group in groups for name in groups[group]}
    write_tensors(path, tensors, json.dumps(asdict(state)))


def load_checkpoint(
    path: Path, modules: nn.Module, optimizer: Optimizer
) -> tuple[TrainerState, KeptWeights]:
    """Restore the modules and the optimiser, and return the rest of a checkpoint."""
    tensors, note = read_tensors(path)
    load_weights(modules, _under(tensors, "modules/"), path)
    moments: dict[int, Weights] = {}
    for key, tensor in _under(tensors, "optimizer/").items():
        index, name = key.split("/")
        moments.setdefault(int(index), {})[name] = tensor.clone()
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})

    kept = KeptWeights(best=snapshot(_under(tensors, "best/")))
    while weights := _under(tensors, f"recent/{len(kept.recent)}/"):
        kept.recent.append(snapshot(weights))
    stored = json.loads(note)
    known = {own.name for own in fields(TrainerState)}
    return TrainerState(**{name: stored[name] for name in stored.keys() & known}), kept


def model_weights(path: Path) -> Weights:
    """Read only the model's weights from a checkpoint."""
    return _under(read_tensors(path)[0], "modules/0.")


def _under(tensors: Mapping[str, Tensor], prefix: str) -> Weights:
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
