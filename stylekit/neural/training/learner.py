"""The model, its losses and their optimiser: everything that one training step changes."""

import logging
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from stylekit.contracts.loss import Loss
from stylekit.contracts.model import Model
from stylekit.data.batches import Batch
from stylekit.errors import StylekitError
from stylekit.hardware import denormals_flushed, keep_recurrent_in_fp32
from stylekit.neural.training.step import NoPairs, SharedStep
from stylekit.recipe.settings import LossSettings, TrainSettings
from stylekit.runs.tensors import load_weights

GRADIENT = "gradient norm"
log = logging.getLogger(__name__)


class Learner:
    def __init__(
        self,
        model: Model,
        losses: Mapping[str, tuple[Loss, LossSettings]],
        settings: TrainSettings,
        total_steps: int,
        device: torch.device,
        precision: str,
        paired: bool = False,
    ) -> None:
        """If the data is `paired`, a loss that needs answers sits out a batch that has none."""
        self.paired, self._sitting_out = paired, set[str]()
        self.model, self.losses, self.settings = model, losses, settings
        self.total_steps, self.device, self.precision = total_steps, device, precision
        self.modules = nn.ModuleList([model, *(loss for loss, _ in losses.values())]).to(device)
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

    @denormals_flushed()
    def learn(self, number: int, batch: Batch) -> dict[str, Tensor]:
        """Takes one step. Returns each loss, unweighted, and the gradient's norm."""
        self.modules.train()
        self.model.before_step(number)
        step = SharedStep(number, self.model, batch.to(self.device))
        values, total = {}, torch.zeros((), device=self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            for name, (loss, settings) in self.losses.items():
                if (
                    settings.applies_at(number)
                    and (value := self._value(name, loss, step)) is not None
                ):
                    if number == 1 and not value.requires_grad:
                        log.warning("The loss %r has no gradient, so it trains nothing.", name)
                    values[name] = value.detach().float()
                    total = total + settings.weight * value
        if not total.requires_grad:  # no loss has a share of this step
            return values
        self.optimizer.zero_grad()
        total.backward()
        limit = self.settings.clip_norm or float("inf")
        values[GRADIENT] = nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(number)
        self.optimizer.step()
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

    def _value(self, name: str, loss: Loss, step: SharedStep) -> Tensor | None:
        try:
            value = loss(step)
        except NoPairs:
            if self.paired:
                return None
            raise StylekitError(
                f"The loss {name!r} reads each sentence's right answer, and the data has no pairs."
            ) from None
        except (AttributeError, AssertionError) as error:
            # Such a loss was written when no batch of paired data lacked its `target`.
            if not self.paired or step.batch.target is not None:
                raise
            if name not in self._sitting_out:
                log.warning("The loss %r sits out sentences with no partner: %r", name, error)
            self._sitting_out.add(name)
            return None
        if not isinstance(value, Tensor) or value.dim():
            raise StylekitError(f"The loss {name!r} must return a scalar tensor.")
        return value


def section(tensors: Mapping[str, Tensor], name: str, joint: str = "/") -> dict[str, Tensor]:
    prefix = name + joint
    return {k.removeprefix(prefix): each for k, each in tensors.items() if k.startswith(prefix)}


def learns(model: Model) -> bool:
    return any(parameter.requires_grad for parameter in model.parameters())
