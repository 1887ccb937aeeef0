"""One run, trained by all of the processes that torchrun has started."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from stylekit.contracts.system import Context
from stylekit.experiments.building import build_system
from stylekit.experiments.checks import chosen_directions, continued
from stylekit.hardware import choose_device, repeatable, seed_everything
from stylekit.neural.system import NeuralSystem
from stylekit.neural.training.assembly import Assembly
from stylekit.neural.training.loop import FINISHED, follow
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.team import Deserted, Team, joined


def run_together(
    recipe: Recipe, out: Path, resume: bool, lead: Callable[[Recipe, Team], None]
) -> None:
    """The leader does the whole run by `lead`, and the others help with its training steps."""
    if recipe.has_system:
        raise recipe.error("system", "Only a [model] trains under torchrun. Run this without it.")
    if ":" in recipe.train.device:
        message = "Under torchrun each process has a GPU of its own. Use 'cuda' or 'auto'."
        raise recipe.error("train.device", message)
    device = choose_device(recipe.train.device)
    with joined(on_gpus=device.type == "cuda") as team:
        # So that the stored recipe gives the same run in one process.
        whole = {"train.accumulate": recipe.train.accumulate * team.size}
        recipe = recipe.overridden(whole, flags=dict.fromkeys(whole, "torchrun"))
        if team.leads:
            lead(recipe, team)
            team.tell(FINISHED)
            return

        def assemble() -> Assembly:
            own = continued(recipe, RunFolder(out) if resume else None)
            seed_everything(own.seed)
            corpus = own.load_corpus()
            system = cast(NeuralSystem, build_system(own, Context(own.seed, str(device))))
            directions = chosen_directions(own, corpus)
            return system.assemble(replace(corpus, test=()), directions, out, own.seed)

        logging.getLogger("stylekit").setLevel(logging.ERROR)  # the leader says it all
        with repeatable(recipe.train.threads), suppress(Deserted):
            follow(assemble, team)
