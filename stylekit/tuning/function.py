"""The function `stylekit.tune`, which searches a recipe's hyperparameters from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stylekit.api.recipes import Data, RecipeLike, recipe_of, with_data
from stylekit.api.results import Result
from stylekit.errors import StylekitError
from stylekit.recipe.keys import Overrides
from stylekit.tuning.study import run_study


def tune(
    recipe: RecipeLike,
    out: str | Path | None = None,
    *,
    space: Mapping[str, Any] | None = None,
    data: Data | None = None,
    overrides: Overrides = (),
    resume: bool = False,
    address: str | None = None,
    in_process: bool = False,
) -> Result:
    """Search on dev, into `out` (`searches/NAME` by default), and score the winner on test.

    `space` adds to the recipe's [tune.space]. A list in it stands for a choice among its values.
    """
    if address and in_process:
        raise StylekitError("`in_process` uses no cluster, so it takes no `address`.")
    checked = recipe_of(recipe)
    folder = Path("searches", checked.name) if out is None else Path(out)
    checked = with_data(checked, data, folder).overridden(overrides)
    if space:
        tables = {
            k: {"choice": list(v)} if isinstance(v, list | tuple) else v for k, v in space.items()
        }
        checked = checked.overridden({"tune.space": tables})
    return Result(run_study(checked, folder, address, resume, in_process).folder)
