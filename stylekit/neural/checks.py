"""Finding the mistakes in a network's settings before any data is read."""

from stylekit.contracts.sizes import STAND_IN
from stylekit.errors import BadKey
from stylekit.hardware import within_memory
from stylekit.neural.decoding.ctranslate import check_exportable
from stylekit.neural.decoding.search import MOST_PENALTY
from stylekit.neural.dry_run import dry_run
from stylekit.neural.system import NeuralSystem
from stylekit.neural.training.learner import learns
from stylekit.recipe.settings import SearchSettings


def check_network(system: NeuralSystem) -> None:
    """Builds the model and its losses, and matches the losses' needs to the model."""
    check_search(system.search)
    with within_memory():
        model = system.model(STAND_IN)
    dry_run(model, system.model)
    if system.search.engine == "ctranslate2":
        check_exportable(model)
    if not learns(model):
        if system.train.init_from:
            raise BadKey("train.init_from", "This model has nothing to train.")
        return
    if system.train.max_steps == 0 and not system.train.init_from:
        message = "It must be at least 1, unless train.init_from names a trained run."
        raise BadKey("train.max_steps", message)
    if not system.losses:
        raise BadKey("losses", "The recipe needs a loss, such as [losses.transfer].")
    for label, (part, _) in system.losses.items():
        if missing := part(STAND_IN).needs - model.abilities:
            needs = " and ".join(sorted(ability.value for ability in missing))
            raise BadKey(
                f"losses.{label}",
                f"It needs the model to {needs}, and this {system.model.name!r} cannot. "
                f"Remove it with losses.{label} = false.",
            )


def check_search(search: SearchSettings) -> None:
    if search.beam > 1 and search.length_penalty > MOST_PENALTY:
        raise BadKey("search.length_penalty", f"It must be at most {MOST_PENALTY}.")
