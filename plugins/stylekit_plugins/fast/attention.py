"""`scaled_dot_product_attention` on sentences, in the form that transformers calls.

On a CPU, torch's fused attention is made for long texts. For one new word it takes twice the time
of the plain formula, and its gradient several times.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ARCHITECTURES = ("t5", "mt5", "bart", "mbart", "marian", "pegasus")  # whose attention is just this
# transformers would look at each step whether a mask has any padding, and a GPU must stop for that.
NO_SKIPPING = {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
VECTOR = 16  # numbers; torch's softmax of fewer takes them one at a time


def use_quick_attention(network: Any) -> None:
    import transformers
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import eager_mask, sdpa_mask

    if network.config._attn_implementation != "sdpa":
        return
    name, function, mask = "stylekit", attention, eager_mask
    if network.config.model_type not in ARCHITECTURES:
        name, function, mask = "stylekit_sdpa", sdpa_attention_forward, sdpa_mask
    transformers.AttentionInterface.register(name, function)
    transformers.AttentionMaskInterface.register(name, lambda **given: mask(**given | NO_SKIPPING))
    for module in network.modules():  # T5's two stacks each have a copy of the configuration
        if isinstance(module, transformers.PreTrainedModel):
            module.set_attn_implementation(name)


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
