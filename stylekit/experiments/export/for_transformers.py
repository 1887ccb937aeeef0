"""A run's model as a folder for plain transformers, checked against the run itself."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from stylekit.contracts.system import Style, System
from stylekit.errors import StylekitError

CHECKED = 64  # test sentences
# The share of them that may differ. Plain transformers does not cut long lines into parts,
# so a few do. A model that was written wrongly differs on nearly all.
MAY_DIFFER = 0.25
BATCH = 16
# The decoding settings with which a system searches as `generate` does by default.
AS_GENERATE = {
    "beam": 1,
    "engine": "torch",
    "precision": "fp32",
    "strength": 0.5,
    "allow_loops": True,
}
log = logging.getLogger(__name__)


def check_generate(system: System, to: Style, folder: Path, sources: Sequence[str]) -> int:
    """Refuse an exported model whose `generate` disagrees with the system's own greedy search.

    Returns:
        The number of the sources for which they agree.
    """
    settings = system.decoding_settings()
    system = system.with_decoding(**{k: v for k, v in AS_GENERATE.items() if k in settings})
    ours = system.rewrite(sources, to)
    pairs = zip(ours, _generated(folder, sources, ours), strict=True)
    differing = [(own, theirs) for own, theirs in pairs if own != theirs]
    if differing:
        own, theirs = differing[0]
        message = (
            f"Plain transformers rewrites {len(differing)} of {len(sources)} test sentences "
            f"differently from the run. For example:\n  stylekit: {own:.300}\n"
            f"  generate: {theirs:.300}"
        )
        # `generate` may go on where the run was stopped by its limit on a rewrite's length.
        wrong = sum(not theirs.startswith(own) for own, theirs in differing)
        if wrong > MAY_DIFFER * len(sources):
            raise StylekitError(f"{message}\nNothing is exported. Use --format stylekit.")
        log.warning("%s", message)
    return len(sources) - len(differing)


@torch.inference_mode()
def _generated(folder: Path, sources: Sequence[str], expected: Sequence[str]) -> list[str]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    network = AutoModelForSeq2SeqLM.from_pretrained(folder)
    outputs = []
    for first in range(0, len(sources), BATCH):
        given, wanted = (
            tokenizer(
                list(texts[first : first + BATCH]),
                padding=True,
                truncation=True,
                return_tensors="pt",
            )
            for texts in (sources, expected)
        )
        # One that has grown longer than ours already differs from it.
        longest = min(wanted["input_ids"].size(1) + 8, network.generation_config.max_length)
        written = network.generate(**given, max_length=longest)
        outputs += tokenizer.batch_decode(written, skip_special_tokens=True)
    return outputs
