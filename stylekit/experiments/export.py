"""A run's model as a folder for plain transformers, checked against the run itself."""

from collections.abc import Sequence
from pathlib import Path

import torch

from stylekit.contracts.system import Style
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import pooled
from stylekit.experiments.loading import LoadedRun
from stylekit.runs.result import StoredResult

CHECKED = 64  # test sentences
BATCH = 16
# The decoding settings with which a system searches as `generate` does by default.
AS_GENERATE = {"beam": 1, "engine": "torch", "precision": "fp32", "strength": 0.5}


def export_model(loaded: LoadedRun, to: Style, folder: Path) -> list[tuple[str, str]]:
    """Export a run's system into `folder`.

    Returns:
        The run's greedy rewrite and that of transformers' `generate`, for some test sentences.
    """
    try:
        loaded.system.export(folder, to)
    except StylekitError as error:
        part = loaded.config.sections().get("model") or loaded.config.system
        raise StylekitError(
            f"The {part.registry.kind} {part.name!r} cannot be exported. {error}\n"
            "To share it, send the run folder, which `stylekit transfer` and `stylekit.load` read."
        ) from error
    tested = StoredResult(loaded.files.path).evaluation.directions.values()
    tasks = [scored.task for scored in tested]
    into_style = [task for task in tasks if task.direction.target == to.name]
    sources = pooled(into_style or tasks).thinned(CHECKED).sources
    system = loaded.system
    settings = system.decoding_settings()
    system = system.with_decoding(**{k: v for k, v in AS_GENERATE.items() if k in settings})
    ours = system.rewrite(sources, to)
    return list(zip(ours, _generated(folder, sources, ours), strict=True))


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
