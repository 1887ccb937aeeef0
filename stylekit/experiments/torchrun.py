"""One run, trained by all of the processes that torchrun has started."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stylekit import distributed
from stylekit.contracts.system import Context, System
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.checks import chosen_directions
from stylekit.experiments.continuing import resolve_for_run
from stylekit.experiments.held_out import trained_part
from stylekit.experiments.training import RunTraining
from stylekit.hardware import choose_device, repeatable, seed_everything
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder


def run_distributed(
    recipe: Recipe, out: Path, resume: bool, processes: int, run: Callable[[Recipe], None]
) -> None:
    """Have rank 0 do the whole run by calling `run`, and the others help with its steps."""
    config = recipe.without("tune").resolve()
    if config.system.plugin.assist_training is System.assist_training:
        raise config.error("system", "Only a [model] trains under torchrun. Run this without it.")
    if ":" in config.train.device:
        message = "Under torchrun each process has a GPU of its own. Use 'cuda' or 'auto'."
        raise config.error("train.device", message)
    if batches := config.get("train.accumulate"):
        # The stored recipe counts every process's batches, so it gives the same run in one.
        total = config.overrides_for({"train.accumulate": batches * processes})
        recipe = recipe.overridden(total, sources=dict.fromkeys(total, Source("torchrun")))

    with distributed.process_group(choose_device(config.train.device).type == "cuda") as rank:
        if rank == 0:
            run(recipe)
            distributed.broadcast(distributed.STOP)
            return
        logging.getLogger("stylekit").setLevel(logging.ERROR)  # rank 0 says it all
        with repeatable(config.train.threads), suppress(distributed.ProcessLost):
            # Waiting until then lets rank 0 fill the caches alone.
            if distributed.broadcast() == distributed.START:
                folder = RunFolder(out)
                _assist(resolve_for_run(recipe, folder if resume else None), folder, processes)


def _assist(config: Config, folder: RunFolder, processes: int) -> None:
    seed_everything(config.seed)
    corpus = config.load_corpus()
    corpus, directions = trained_part(config, corpus, chosen_directions(config, corpus))
    device = choose_device(config.train.device)
    system = config.system(Context(config.seed, str(device), processes=processes))
    training = RunTraining(
        system=system,
        seed=config.seed,
        directions=directions,
        dev=(),
        scorer=Scorer({}),
        dev_metric="",
        work=folder.work,
        log_file=folder.log,
    )
    system.assist_training(replace(corpus, test=()), training)
