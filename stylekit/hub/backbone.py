"""A pretrained network within a model, which is fine-tuned, adapted by LoRA, or frozen."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stylekit.errors import StylekitError
from stylekit.hub.loading import digest, load_network, pinned

HASH_BYTES = 32  # the length of a SHA-256 hash


class Backbone(nn.Module):
    """Holds a pretrained network as `network`, and keeps its frozen weights out of checkpoints.

    Checkpoints and run folders store a hash of the pretrained weights, which is checked on loading.

    Args:
        base: The network's Hugging Face name or folder.
        kind: The name of one of transformers' Auto classes, such as "AutoModel".
        frozen: Whether none of its weights is trained.
        lora: The rank of the LoRA adapters to train instead of its weights, or None.
        precision: "fp32", or "bf16" to hold the weights that are not trained in bf16.
    """

    def __init__(
        self,
        base: str | Path,
        kind: str,
        *,
        frozen: bool = False,
        lora: int | None = None,
        precision: str = "fp32",
    ) -> None:
        super().__init__()
        if frozen and lora:
            raise StylekitError(f"{base} cannot be both `frozen` and trained by `lora`.")
        if precision == "bf16" and not (frozen or lora):
            raise StylekitError(
                "Only weights that are not trained can be in bf16, where a small update is lost. "
                f"Train {base} by `lora`, or leave its `precision` at fp32."
            )
        self.base = base
        self.dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self.network: Any = load_network(base, kind, self.dtype).requires_grad_(not frozen)
        self.weights = digest(self.network.parameters())
        name, commit = (str(base), "") if Path(base).is_dir() else str(pinned(base)).split("@")
        self.revisions = {name: commit or f"sha256:{self.weights}"}  # for the manifest
        if lora:
            from peft import LoraConfig, inject_adapter_in_model

            config = LoraConfig(r=lora, lora_alpha=2 * lora, target_modules="all-linear")
            inject_adapter_in_model(config, self.network)
            for weights in self.network.parameters():
                if weights.requires_grad:
                    weights.data = weights.data.float()
        pooler = getattr(self.network, "pooler", None)
        if pooler:
            pooler.requires_grad_(False)
        self.stored_whole = not (frozen or lora)
        if not self.stored_whole:
            self.register_state_dict_post_hook(_drop_frozen)
            self.register_load_state_dict_pre_hook(_add_frozen)

    def get_extra_state(self) -> Tensor:
        """Return the hash of the pretrained weights as bytes, for torch to put in the state dict.

        One more byte marks a hash that includes a pooler filled with zeros.
        """
        mark = [0] if self.network.lacks_pooler else []
        return torch.tensor([*bytes.fromhex(self.weights), *mark], dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        """Check that the stored hash matches the pretrained weights that have been loaded."""
        # The first release hashed a random pooler, so its hash of such a network says nothing.
        if self.stored_whole or (self.network.lacks_pooler and len(state) == HASH_BYTES):
            return
        if bytes(state.tolist()[:HASH_BYTES]).hex() != self.weights:
            raise StylekitError(
                f"The weights of {self.base} are not those that the run was made with."
            )

    def frozen_weights(self, prefix: str) -> dict[str, Tensor]:
        """Return the parameters that are not trained, by their keys in a state dict."""
        named = self.named_parameters(prefix.removesuffix("."), remove_duplicate=False)
        return {name: parameter for name, parameter in named if not parameter.requires_grad}


def _drop_frozen(module: Backbone, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in module.frozen_weights(prefix):
        del state[name]


def _add_frozen(module: Backbone, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    frozen = module.frozen_weights(prefix)
    if frozen.keys() & state.keys():
        raise StylekitError(
            f"That run trained all of {module.base}, so it cannot start one that is frozen or uses "
            "LoRA: such a run does not store those weights."
        )
    state.update(frozen)
