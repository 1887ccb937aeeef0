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
    """Switch a transformers network to this module's attention, if its architecture allows.

    Any other network keeps torch's attention, and only stops checking its masks for padding.
    """
    import transformers
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import eager_mask, sdpa_mask

    if network.config._attn_implementation != "sdpa":
        return
    if network.config.model_type in ARCHITECTURES:
        name = "stylekit"
        function = attention
        mask = eager_mask
    else:
        name = "stylekit_sdpa"
        function = sdpa_attention_forward
        mask = sdpa_mask
    transformers.AttentionInterface.register(name, function)
    transformers.AttentionMaskInterface.register(
        name, lambda **options: mask(**options | NO_SKIPPING)
    )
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
    """Compute scaled dot-product attention, with the arguments that transformers passes.

    `query` is [B,N,T,D] for N heads, and `key` and `value` are [B,N,S,D]. `mask` and
    `position_bias` are added to the scores.

    Returns:
        The contexts [B,T,N,D], and None in place of the attention weights.
    """
    bias = position_bias
    if mask is not None:
        bias = mask if position_bias is None else mask + position_bias
    if scaling is None:
        scaling = query.size(3) ** -0.5
    length = key.size(2)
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
