"""Dev scores along the strength dial, kept for the report."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from statistics import fmean

from stylekit.data.corpus import Task
from stylekit.data.files import write_json
from stylekit.evaluation.scoring import Scorer
from stylekit.neural.system import NeuralSystem
from stylekit.runs.folder import RunFolder

STRENGTHS = (0, 0.125, 0.25, 0.5, 0.75, 1)


def write_dial(
    folder: RunFolder, system: NeuralSystem, scorer: Scorer, dev: Sequence[Task]
) -> None:
    """By greedy search, on `dial_size` sentences in all."""
    if not ((size := system.search.dial_size) and dev):
        return
    tasks = [task.thinned(-(-size // len(dev))) for task in dev]
    rewriter = system.rewriter
    split, points = rewriter.features.tokenizer.split, []
    for strength in STRENGTHS:
        greedy = replace(system.search.greedy, strength=strength)
        rewrites = rewriter.rewrite_tasks(tasks, greedy)
        kept = fmean(
            SequenceMatcher(None, split(source), split(output), autojunk=False).ratio()
            for task, outputs in rewrites
            for source, output in zip(task.sources, outputs, strict=True)
        )
        scores = scorer.means(scorer.ranking, rewrites)
        points.append({"strength": strength, "kept": 100 * kept, "scores": scores})
    write_json(folder.dial, {"sentences": sum(len(t.sources) for t in tasks), "points": points})
