"""Writing a fine-tuned network so that plain transformers rewrites a bare sentence as we do."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stylekit.hub import load_network
from stylekit_plugins.models.pretrained.huggingface import USUAL_LONGEST, HuggingFaceModel

LEARNT_POSITIONS = ("bart", "mbart")  # the architectures that add those to their decoders' words


@torch.no_grad()
def write_plain(model: HuggingFaceModel, folder: Path, style: Tensor, prefix: str) -> None:
    """Write a model as a plain transformers folder that rewrites into one style.

    Args:
        model: The fine-tuned model.
        folder: Where to write the network and its tokenizer.
        style: The vector [H] that the model adds to each of its decoder's inputs.
        prefix: The controls, which the exported tokenizer puts before every text.
    """
    network = load_network(model.tuned.base, "AutoModelForSeq2SeqLM")
    network.load_state_dict(_merged(model.tuned.network))
    _add_to_inputs(network.get_decoder(), style.cpu())
    network.config.task_specific_params = None  # they would give a pipeline another task's search
    network.generation_config = _greedy(model)
    network.save_pretrained(folder)
    _tokenizer(model, prefix).save_pretrained(folder)


def _merged(network: nn.Module) -> dict[str, Tensor]:
    """Return the network's weights, with each LoRA update added to the layer that it adapts."""
    weights = {
        name.replace(".base_layer.", "."): weight
        for name, weight in network.state_dict().items()
        if ".lora_" not in name
    }
    layer: Any
    for name, layer in network.named_modules():
        if hasattr(layer, "get_delta_weight"):
            weights[f"{name}.weight"] = layer.weight + layer.get_delta_weight("default")
    return weights


def _add_to_inputs(decoder: Any, vector: Tensor) -> None:
    """Add a vector to each of a decoder's word embeddings, in a way that its weights can hold."""
    if decoder.config.model_type in LEARNT_POSITIONS:
        decoder.embed_positions.weight += vector
        return
    # The others' positions are fixed or relative, so the decoder gets word embeddings of its own.
    words = copy.deepcopy(decoder.get_input_embeddings())
    words.weight += vector / getattr(words, "embed_scale", 1)
    decoder.set_input_embeddings(words)


def _greedy(model: HuggingFaceModel) -> Any:
    """Configure greedy search, without the base's own settings such as BART's n-gram ban."""
    from transformers import GenerationConfig

    size = model.tuned.network.get_output_embeddings().out_features
    start, *forced = model.decoder_prefix
    end = model.tokenizer.eos_token_id
    writable = set(model.pieces[model.banned == 0].tolist())
    return GenerationConfig(
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        eos_token_id=end,
        pad_token_id=model.tokenizer.pad_token_id,
        bad_words_ids=[[piece] for piece in range(size) if piece not in writable],
        begin_suppress_tokens=[end],
        max_length=int(min(USUAL_LONGEST, model.longest)),
    )


def _tokenizer(model: HuggingFaceModel, prefix: str) -> Any:
    """Build a tokenizer that adds a space and the prefix, and strips a rewrite's first space."""
    from tokenizers import Tokenizer, decoders, normalizers, processors
    from transformers import PreTrainedTokenizerFast

    original = model.tokenizer
    steps = json.loads(original.backend_tokenizer.to_str())
    for token in steps["added_tokens"]:  # or </s> would get that space too
        token["normalized"] = False
    backend = Tokenizer.from_str(json.dumps(steps))
    before = [normalizers.Strip(), normalizers.Prepend(f" {prefix}")]
    backend.normalizer = normalizers.Sequence([*before, *filter(None, [backend.normalizer])])
    special = [*model.bos_ids, original.eos_token_id]
    *opening, end = original.convert_ids_to_tokens(special)
    backend.post_processor = processors.TemplateProcessing(
        single=[*opening, "$A", end],
        special_tokens=list(zip([*opening, end], special, strict=True)),
    )
    backend.decoder = decoders.Sequence([backend.decoder, decoders.Fuse(), decoders.Strip(" ", 1)])
    # Of the general class, since a model's own would build its usual steps again on loading.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=original.model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
        **{
            name: getattr(original, name) and str(getattr(original, name))
            for name in ("eos_token", "pad_token", "unk_token")
        },
    )
