"""`search.ensemble`: loading the other runs whose models are searched together with this one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stylekit.contracts.model import Model
from stylekit.contracts.system import Context
from stylekit.errors import StylekitError
from stylekit.neural.decoding.generator import Generator
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import Record, check_trained


def load_members(own: Generator, runs: Sequence[Path], context: Context) -> list[Model]:
    """Return the model of each run, once it is known to share ids with the `own` one."""
    members = []
    for run in runs:
        try:
            member = _load(RunFolder(run), context)
        except StylekitError as error:
            advice = "Give its new place, or set search.ensemble = false."
            raise StylekitError(f"search.ensemble: {error}\n{advice}") from error
        theirs = _numbered(member)
        for what, ours in _numbered(own).items():
            if ours != theirs[what]:
                raise StylekitError(
                    f"search.ensemble: {run} has other {what}. The runs of an ensemble must have "
                    "the same data, tokenizer and tagger."
                )
        if lacking := set(own.targets) - set(member.targets):
            raise StylekitError(f"search.ensemble: {run} does not write {min(lacking)!r}.")
        if bool(own.examples) != bool(member.examples):
            raise StylekitError(
                f"search.ensemble: Only one of this model and {run} reads examples of its style. "
                "In an ensemble, all must or none."
            )
        members.append(member.model)
    return members


def _load(folder: RunFolder, context: Context) -> Generator:
    check_trained(folder)
    record = Record.of_run(folder)
    recipe = record.for_rewriting(context.trusted).only("system", "tokenizer", "tagger", "model")
    with record.explaining_plugins(context.trusted):
        config = recipe.resolve()
    if not config.is_neural:
        raise StylekitError(f"{folder.path} is a [system], and not a [model].")
    system: Any = config.system(context)  # a NeuralSystem, whose module imports this one
    system.load(folder.saved)
    return system.generator


def _numbered(generator: Generator) -> dict[str, list[str]]:
    """Everything that a model knows by its place in a list."""
    features = generator.features
    return {
        "styles": list(generator.styles),
        "words": list(features.tokenizer.vocabulary.tokens),
        "tags": list(features.tags.tokens),
    }
