"""The model, its losses and their optimiser: everything that one training step changes."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from stylekit.contracts.model import Model
from stylekit.data.batches import Batch
from stylekit.hardware import denormals_flushed, keep_recurrent_in_fp32
from stylekit.neural.training.objective import Objective
from stylekit.recipe.settings import TrainSettings
from stylekit.runs.tensors import load_weights
from stylekit.team import Team

GRADIENT = "gradient norm"


class Learner:
    def __init__(
        self,
        objective: Objective,
        settings: TrainSettings,
        total_steps: int,
        device: torch.device,
        precision: str,
    ) -> None:
        self.objective: Any = objective.to(device)
        self.model, self.modules, self.settings = objective.model, objective.parts, settings
        self.total_steps, self.device, self.precision = total_steps, device, precision
        self.team = Team()
        if device.type == "cuda":
            keep_recurrent_in_fp32(self.modules)
        self.parameters = [each for each in self.modules.parameters() if each.requires_grad]
        groups = [  # biases and gains do not decay
            {
                "params": [each for each in self.parameters if (each.dim() > 1) == decays],
                "weight_decay": settings.weight_decay if decays else 0.0,
            }
            for decays in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=settings.betas, fused=True)

    def learning_rate(self, step: int) -> float:
        warmup = min(self.settings.warmup_steps, self.total_steps // 2)
        if step <= warmup:
            return self.settings.learning_rate * step / warmup
        if self.settings.schedule == "linear":
            left = (self.total_steps - step + 1) / (self.total_steps - warmup)
            return self.settings.learning_rate * left
        return self.settings.learning_rate

    def join(self, team: Team) -> None:
        """From now on each gradient is the mean of the team's. Every process must call it."""
        if team.size > 1:
            self.team = team
            # A loss with a `share` leaves its own weights out of some steps.
            self.objective = DistributedDataParallel(self.objective, find_unused_parameters=True)

    @property
    def batches_a_step(self) -> int:
        """This process's share of them."""
        return self.settings.accumulate // self.team.size

    @denormals_flushed()
    def learn(self, number: int, batches: Iterable[Batch]) -> dict[str, Tensor]:
        """Takes one step on `batches_a_step` batches. Gives each loss, and the gradient's norm."""
        self.modules.train()
        found: dict[str, list[Tensor]] = {}
        for count, batch in enumerate(batches, 1):
            if count == 1:
                self.model.before_step(number)
            more_to_come = self.team.size > 1 and count < self.batches_a_step
            with self.objective.no_sync() if more_to_come else nullcontext():
                with torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16"):
                    total, losses = self.objective(number, batch.to(self.device))
                (total / self.batches_a_step).backward()
            for name, value in losses.items():
                found.setdefault(name, []).append(value)
        values = {name: torch.stack(each).mean() for name, each in found.items()}
        if all(each.grad is None for each in self.parameters):  # no loss has a share of this step
            return values
        limit = self.settings.clip_norm or float("inf")
        values[GRADIENT] = nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(number)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return values

    def state(self) -> dict[str, Tensor]:
        tensors = {f"modules/{name}": each for name, each in self.modules.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": each for name, each in moments.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor], origin: Path) -> None:
        load_weights(self.modules, section(tensors, "modules"), origin)
        moments: dict[int, dict[str, Tensor]] = {}
        for key, each in section(tensors, "optimizer").items():
            index, name = key.split("/")
            moments.setdefault(int(index), {})[name] = each.clone()
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})


def section(tensors: Mapping[str, Tensor], name: str, joint: str = "/") -> dict[str, Tensor]:
    prefix = name + joint
    return {k.removeprefix(prefix): each for k, each in tensors.items() if k.startswith(prefix)}


def learns(model: Model) -> bool:
    return any(parameter.requires_grad for parameter in model.parameters())
