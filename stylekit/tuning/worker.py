"""One trial, on a worker. It trains as `run` does, and reports each dev score to Tune."""

import gc
import json
import os
import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray
import torch
from ray import tune

from stylekit.allocator import keep_freed_memory
from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.hardware import repeatable, seed_everything
from stylekit.recipe.layers import Layer
from stylekit.recipe.recipe import Recipe
from stylekit.registry import PluginFile, blame, describe
from stylekit.runs.folder import RunFolder
from stylekit.training.experiment import Experiment
from stylekit.training.loop import Monitor
from stylekit.tuning.settings import Objective
from stylekit.tuning.storage import read_prepared


class Reporter(Monitor):
    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def start(self, step: int, total: int) -> None:
        self.total, self.stopped = total, False

    def stop(self) -> None:
        self.stopped = True

    def record(self, line: dict[str, Any]) -> None:
        if "dev" in line:
            share, scores = line["step"] / self.total if self.total else 1, line["dev"]
            news = {"steps": line["step"], "scores": scores, "share": share}
            if share == 1 or self.stopped:  # it has used its steps or its time, so is past pruning
                _report(news)
            else:
                _report(news, progress=share, merit=self.objective.merit(scores))


def run_trial(
    config: dict[str, str], files: Sequence[PluginFile], objective: Objective, cache: Path | None
) -> None:
    """A failure is reported and not raised, so that Tune retries only a worker that has died."""
    keep_freed_memory()
    _free_memory()  # of a trial that was pruned, which ends with no chance to
    job = json.loads(config["job"])
    folder = RunFolder(job["run"])
    if cache:
        os.environ["STYLEKIT_CACHE"] = str(cache)
    context = ray.get_runtime_context()
    worker = {"node": context.get_node_id(), "pid": os.getpid(), "gpus": ray.get_gpu_ids()}
    if not Path(job["data"]).exists():
        _report({"unreadable": job["data"]})
        return
    worker |= {"resources": context.get_assigned_resources(), "cuda": torch.cuda.is_available()}
    _report({"worker": worker})
    try:
        for file in files:
            file.load()
        layers = [Layer(job["recipe"], job["name"], folder.path)]
        recipe = Recipe(job["name"], layers, files, job["origins"], edition=job["edition"])
        news = _train(recipe, Path(job["data"]), folder, objective)
    except Exception as error:
        if folder.path.exists():
            write_whole(folder.path / "error.txt", traceback.format_exc())
        if line := _cuda_error(error):
            # CUDA stays broken for this process. Tune ends a worker that raises, and tries again.
            raise RuntimeError(line) from None
        cause = str(error) if isinstance(error, StylekitError) else blame(error) or describe(error)
        news = {"status": "failed", "cause": cause.partition("\nSet STYLEKIT_DEBUG")[0]}
    _free_memory()
    _report(news)


def _cuda_error(error: BaseException | None) -> str:
    """Its first line, if one is among the causes. Running out of memory is not lasting."""
    while error:
        found = re.search(r"(CUDA|cuDNN) error.*", str(error))
        if found and "out of memory" not in found[0]:
            return found[0]
        error = error.__cause__
    return ""


def _free_memory() -> None:
    """Or torch would keep it from the other trials that share the GPU."""
    gc.collect()
    torch.cuda.empty_cache()


def _train(recipe: Recipe, data: Path, folder: RunFolder, objective: Objective) -> dict[str, Any]:
    with folder.locked(wait=True), repeatable(recipe.train.threads):
        seed_everything(recipe.seed)
        corpus, prepared = read_prepared(data, recipe)
        experiment = Experiment(recipe, corpus, folder, prepared, objective.metrics)
        at = experiment.train(Reporter(objective))
        # By the recipe's own search, so that its keys count too.
        scores = experiment.dev_scores(
            experiment.scorer.metrics, experiment.rewriter, recipe.search
        )
    return {"status": "done", "scores": scores, "steps": at.step}


def _report(news: dict[str, Any], **for_asha: float) -> None:
    tune.report({"news": json.dumps(news), **for_asha})
