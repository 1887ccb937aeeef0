"""Converting a model for CTranslate2, and checking the conversion against the original."""

import tempfile
from pathlib import Path
from typing import Any

import torch

from stylekit.contracts.model import Model
from stylekit.data.files import read_json, write_json
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END, RESERVED
from stylekit.errors import BadKey
from stylekit.hardware import full_precision, has_bf16_weights
from stylekit.neural.decoding.ctranslate.network import Converted, write_shortlist
from stylekit.onednn import smoothing

VERSION = 4  # the version of the conversion, which is part of the cache key
# A conversion is tried on sources of these lengths, and writes at most PROBE_OUTPUT tokens of each.
PROBE_LENGTHS = (3, 6, 9)
PROBE_OUTPUT = 8
# How far rounding may move a token's log-probability, with fp32 weights and with bf16 ones.
FP32_TOLERANCE = 0.002
BF16_TOLERANCE = 0.1


def convert_and_check(model: Model, style: int, folder: Path) -> None:
    """Write one style's conversion to `folder`, and raise `BadKey` unless it acts as the model."""
    # Windows cannot remove a file that a library still has mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as exported:
        model.export(Path(exported), style, "")
        convert(Path(exported), folder)
        config = read_json(Path(exported, "config.json"))
        generation = read_json(Path(exported, "generation_config.json"))
    write_json(folder / "generation.json", config | generation)
    write_shortlist(model, folder)

    tolerance = BF16_TOLERANCE if has_bf16_weights(model) else FP32_TOLERANCE
    gap = _greatest_gap(model, style, folder)
    if not gap <= tolerance:  # a gap of NaN is refused too
        raise BadKey(
            "search.engine",
            f"CTranslate2's conversion of this {config['model_type']} model disagrees with the "
            f"model itself, by {gap:.2g} in a token's log-probability. Use the engine 'torch'.",
        )


def check_convertible(model: Model) -> None:
    """Convert the model and run it on its device, so that neither can fail after training."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        convert_and_check(model, 0, Path(folder))


def convert(exported: Path, folder: Path, smooth: bool = True) -> None:
    """Convert an exported model with CTranslate2's own converter.

    Args:
        exported: A folder that `export` wrote.
        folder: Where to write the converted model. It is in fp32, and loads in any precision.
        smooth: Whether to rescale T5's output layer so that it loses less in int8.
    """
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):
        def load_model(self, *arguments: Any, **options: Any) -> Any:
            network = super().load_model(*arguments, **options)
            # The converter reads this key of BART's configuration, which transformers has dropped.
            network.config.normalize_before = getattr(
                network.config, "normalize_before", hasattr(network.get_encoder(), "layer_norm")
            )
            if smooth and network.config.model_type in ("t5", "mt5"):
                # A few of the inputs of T5's output layer are a hundred times the others.
                head = network.lm_head
                norm = network.decoder.final_layer_norm
                factors = smoothing(head.weight, norm.weight)
                head.weight = torch.nn.Parameter(head.weight / factors)  # no longer the embeddings
                norm.weight *= factors
            return network

        def load_tokenizer(self, *arguments: Any, **options: Any) -> Any:
            tokenizer = super().load_tokenizer(*arguments, **options)
            # The converter requires a start token.
            tokenizer.bos_token = tokenizer.bos_token or tokenizer.eos_token
            return tokenizer

    try:
        Converter(str(exported)).convert(str(folder), quantization="float32", force=True)
    except ValueError as error:
        reason = str(error).partition(" (supported")[0]
        raise BadKey("search.engine", f"CTranslate2 cannot run this model: {reason}") from error


@torch.inference_mode()
def _greatest_gap(model: Model, style: int, folder: Path) -> float:
    """Have a conversion rewrite a few made-up sources, and the model score what it wrote.

    Scores are compared, and not words, because rounding alone may break a tie between two words.

    Returns:
        The greatest difference between their log-probabilities of a rewrite, for each token.
    """
    words = len(model.exported_ids())
    device = model.exported_ids().device
    network = Converted(folder, model, "float32", device)
    draws = torch.Generator().manual_seed(0)
    gaps = []
    for length in PROBE_LENGTHS:
        source = [*torch.randint(RESERVED, words, (length,), generator=draws).tolist(), END]
        rewrite, theirs = network.greedy(source, PROBE_OUTPUT)
        ids = torch.tensor([source], device=device)  # [1,S]
        target = torch.tensor([rewrite], device=device)  # [1,T]
        with full_precision(device):
            encoding = model.eval().encode(Sentences(ids, torch.zeros_like(ids)))
            prediction = model.score(encoding, target, torch.tensor([style], device=device))
            ours = prediction.log_probs(target).sum().item()
        gaps.append(abs(ours - theirs) / len(rewrite))
    return torch.tensor(gaps).max().item()
