"""Pretrained Hugging Face models for plugins, pinned by version and with no remote code run."""

from stylekit.hub.backbone import Backbone
from stylekit.hub.languages import check_language
from stylekit.hub.loading import (
    Base,
    has_encoder_and_decoder,
    has_masked_word_head,
    load_judge,
    load_network,
    load_tokenizer,
    require_extra,
)
from stylekit.hub.remembering import remembered
from stylekit.hub.windows import judged_whole, signed, split_to_fit, window_of

__all__ = [
    "Backbone",
    "Base",
    "check_language",
    "has_encoder_and_decoder",
    "has_masked_word_head",
    "judged_whole",
    "load_judge",
    "load_network",
    "load_tokenizer",
    "remembered",
    "require_extra",
    "signed",
    "split_to_fit",
    "window_of",
]
