"""`scaled_dot_product_attention` on sentences, in the form that transformers calls.

On a CPU, torch's fused attention is made for long texts. For one new word it takes twice the time
of the plain formula, and its gradient several times.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

NAME = "stylekit"
ARCHITECTURES = ("t5", "mt5", "bart", "mbart", "marian", "pegasus")  # whose attention is just this
VECTOR = 16  # numbers; torch's softmax of fewer takes them one at a time


def use_plain_attention(network: Any) -> None:
    import transformers
    from transformers.masking_utils import eager_mask

    if network.config.model_type in ARCHITECTURES:
        transformers.AttentionInterface.register(NAME, attention)
        # The masks for fused attention are first checked for padding, which a GPU must stop for.
        transformers.AttentionMaskInterface.register(NAME, eager_mask)
        for module in network.modules():  # T5's two stacks each have a copy of the configuration
            if isinstance(module, transformers.PreTrainedModel):
                module.set_attn_implementation(NAME)


def attention(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    position_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """query [B,N,T,D], key and value [B,N,S,D], and what is added to the scores -> [B,T,N,D]."""
    bias = (
        position_bias if mask is None else mask if position_bias is None else mask + position_bias
    )
    scaling, length = query.size(3) ** -0.5 if scaling is None else scaling, key.size(2)
    if not query.is_cpu:
        bias = None if bias is None else bias.to(query.dtype).contiguous()
        fused = functional.scaled_dot_product_attention
        return fused(query, key, value, bias, dropout, scale=scaling).transpose(1, 2), None
    # In fp32, since in bf16 each shape of these small products costs a compilation.
    with torch.autocast("cpu", enabled=False):
        scores = query.float() @ key.float().mT
        scores = scores * scaling if bias is None else bias.float().add(scores, alpha=scaling)
        if length < VECTOR:
            scores = functional.pad(scores, (0, VECTOR - length), value=-torch.inf)
        weights = functional.dropout(scores.softmax(3)[..., :length], dropout)
        return (weights @ value.float()).transpose(1, 2).to(query.dtype), None
