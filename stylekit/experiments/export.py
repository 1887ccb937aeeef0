"""A run's model as a folder for plain transformers, checked against the run itself."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from stylekit.contracts.system import Style
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import pooled
from stylekit.experiments.loading import LoadedRun
from stylekit.neural.decoding.strength import AS_TRAINED
from stylekit.neural.system import NeuralSystem
from stylekit.runs.result import StoredResult

CHECKED = 64  # test sentences
BATCH = 16


def export_model(loaded: LoadedRun, to: Style, folder: Path) -> list[tuple[str, str]]:
    """Returns the run's greedy rewrite and that of `generate`, for some test sentences."""
    try:
        loaded.system.export(folder, to)
    except StylekitError as error:
        recipe = loaded.recipe
        part = recipe.system if recipe.has_system else recipe.model
        raise StylekitError(
            f"The {part.registry.kind} {part.name!r} cannot be exported. {error}\n"
            "To share it, send the run folder, which `stylekit transfer` and `stylekit.load` read."
        ) from error
    tasks = [each.task for each in StoredResult(loaded.files.path).evaluation.directions.values()]
    sources = (
        pooled([t for t in tasks if t.direction.target == to.name] or tasks)
        .thinned(CHECKED)
        .sources
    )
    system = loaded.system
    if isinstance(system, NeuralSystem):
        system = system.with_search(**asdict(system.search.greedy) | {"strength": AS_TRAINED})
    ours = system.rewrite(sources, to)
    return list(zip(ours, _generated(folder, sources, ours), strict=True))


@torch.inference_mode()
def _generated(folder: Path, sources: Sequence[str], expected: Sequence[str]) -> list[str]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer, network = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForSeq2SeqLM.from_pretrained(folder),
    )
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
