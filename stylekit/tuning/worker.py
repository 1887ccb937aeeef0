"""What a Ray worker does around a trial."""

import gc
import json
import os
from collections.abc import Sequence
from pathlib import Path

import ray
import torch
from ray import tune

from stylekit.process_settings import keep_freed_memory
from stylekit.registry import PluginFile
from stylekit.tuning.objective import Objective
from stylekit.tuning.trial import Update, run_trial


def work(
    config: dict[str, str], files: Sequence[PluginFile], objective: Objective, cache: Path | None
) -> None:
    """Run the job in Tune's `config`, and report its progress to the search through Tune."""

    def report(update: Update, prunable: bool = False) -> None:
        result: Update = {"update": json.dumps(update)}
        if prunable:
            result |= {"progress": update["share"], "value": objective.value(update["scores"])}
        tune.report(result)

    keep_freed_memory()
    _free_memory()  # of a trial that was pruned, which ends with no chance to
    job = json.loads(config["job"])
    if cache:
        os.environ["STYLEKIT_CACHE"] = str(cache)
    if not Path(job["data"]).exists():
        report({"unreadable": job["data"]})
        return
    context = ray.get_runtime_context()
    worker = {"node": context.get_node_id(), "pid": os.getpid(), "gpus": ray.get_gpu_ids()}
    worker |= {"resources": context.get_assigned_resources(), "cuda": torch.cuda.is_available()}
    report({"worker": worker})
    outcome = run_trial(job, files, objective, report)
    _free_memory()
    report(outcome)


def _free_memory() -> None:
    """Or torch would keep it from the other trials that share the GPU."""
    gc.collect()
    torch.cuda.empty_cache()
