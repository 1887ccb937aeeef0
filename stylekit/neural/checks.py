"""Finding the mistakes in a network's settings before any data is read."""

from stylekit.contracts.model import Model
from stylekit.contracts.sizes import STAND_IN
from stylekit.errors import BadKey
from stylekit.hardware import within_memory
from stylekit.neural.decoding.ctranslate.engine import check_exportable
from stylekit.neural.decoding.search import MOST_PENALTY
from stylekit.neural.dry_run import check_model_contract
from stylekit.neural.features import Featurizer
from stylekit.neural.training.inheriting import parent_run
from stylekit.neural.training.trainer import is_trainable
from stylekit.recipe.schema import Labelled
from stylekit.recipe.settings import SearchSettings, TrainSettings
from stylekit.registry import Part


def check_network(
    part: Part[Model],
    features: Featurizer,
    losses: Labelled,
    train: TrainSettings,
    search: SearchSettings,
) -> None:
    """Build the model for made-up data, try it, and match the losses' needs to it."""
    with within_memory():
        model = part(STAND_IN)
    check_model_contract(model, part)
    if search.engine == "ctranslate2":
        check_exportable(model)
    if not is_trainable(model):
        if train.init_from:
            raise BadKey("train.init_from", "This model has nothing to train.")
        return
    if train.init_from and train.init_from.exists():  # a resumed run can do without it
        parent_run(train.init_from, features)
    if train.max_steps == 0 and not train.init_from:
        message = "It must be at least 1, unless train.init_from names a trained run."
        raise BadKey("train.max_steps", message)
    if not losses:
        raise BadKey("losses", "The recipe needs a loss, such as [losses.transfer].")
    for label, (loss, _) in losses.items():
        if missing := loss(STAND_IN).needs - model.abilities:
            needs = " and ".join(sorted(ability.value for ability in missing))
            raise BadKey(
                f"losses.{label}",
                f"It needs the model to {needs}, and this {part.name!r} cannot. "
                f"Remove it with losses.{label} = false.",
            )


def check_search(search: SearchSettings) -> None:
    """Refuse settings of the search that cannot work together."""
    if search.beam > 1 and search.length_penalty > MOST_PENALTY:
        raise BadKey("search.length_penalty", f"It must be at most {MOST_PENALTY}.")
