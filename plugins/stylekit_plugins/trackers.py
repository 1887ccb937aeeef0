"""TensorBoard, and Weights & Biases."""

import uuid
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import stylekit


def _require(module: str, extra: str) -> None:
    if not find_spec(module):
        raise stylekit.StylekitError(
            f"It needs the extra [{extra}]. In stylekit's clone, run: pip install '.[{extra}]'"
        )


class TensorBoard(stylekit.Tracker):
    """Writes events into the run's folder, which `tensorboard --logdir runs` shows."""

    def __init__(self) -> None:
        _require("tensorboardX", "tensorboard")

    def start(self, name: str, folder: Path, recipe: Mapping[str, Any]) -> None:
        from tensorboardX import SummaryWriter

        self.writer = SummaryWriter(str(folder / "tensorboard"), flush_secs=10)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)

    def finish(self) -> None:
        self.writer.close()


class WeightsAndBiases(stylekit.Tracker):
    """Sends the log and the recipe to Weights & Biases. It sends no sentence.

    Its own variables apply, such as WANDB_API_KEY and WANDB_MODE=offline.

    Options:
        project: The project's name.
        entity: Its user or team. If it is off, the account's default.
    """

    def __init__(self, *, project: str = "stylekit", entity: str | None = None) -> None:
        _require("wandb", "wandb")
        self.project = project
        self.entity = entity

    def start(self, name: str, folder: Path, recipe: Mapping[str, Any]) -> None:
        import wandb

        id_file = folder / "wandb" / "id.json"  # so that a resumed run goes on with the same curves
        if not id_file.exists():
            stylekit.write_json(id_file, uuid.uuid4().hex[:16])
        self.run = wandb.init(
            project=self.project,
            entity=self.entity,
            name=name,
            id=stylekit.read_json(id_file),
            resume="allow",
            reinit="create_new",  # or it would take over, and finish, the caller's own run
            dir=folder,
            config=dict(recipe),
            settings=wandb.Settings(console="off"),  # the terminal shows sentences
        )
        self.run.define_metric("*", step_metric="step")  # its own step may never go back

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self.run.log({"step": step, **values})

    def finish(self) -> None:
        self.run.finish()
