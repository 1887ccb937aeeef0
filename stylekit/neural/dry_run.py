"""A model's first pass, on made-up words, so that a part that breaks its contract is found at once.

Otherwise it could train for an hour and then fail in search, or quietly score badly.
"""

import torch
from torch import Tensor

from stylekit.blame import blame
from stylekit.contracts.model import Ability, Model
from stylekit.contracts.sizes import STAND_IN
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END, PAD, START
from stylekit.errors import StylekitError, describe
from stylekit.hardware import has_bf16_weights
from stylekit.neural.examples import example_count, example_readers
from stylekit.registry import Part

SOURCE = [[4, 5, 6, 7, END, PAD], [9, END, PAD, PAD, PAD, PAD], [10, 4, END, PAD, PAD, PAD]]
TARGET = [[4, 11, 6, END], [9, 12, 13, END], [14, 4, 15, END]]
TOLERANCE = 1e-4
BF16_TOLERANCE = 2.0  # such weights give a large logit only to about a quarter


@torch.no_grad()
def check_model_contract(model: Model, part: Part[Model]) -> None:
    """Refuse a model that fails on a made-up batch, or that breaks its contract there."""
    needed = {Ability.UNSEEN_STYLES, Ability.CONTENT_STATES}
    if example_count(model) and (lacking := needed - model.abilities):
        raise StylekitError(
            f"{_named(part)} has an adjuster that reads examples, so it must "
            f"{' and '.join(sorted(ability.value for ability in lacking))}."
        )
    try:
        problem = stepping_problem(show_made_up_examples(model.eval(), STAND_IN.styles))
    except StylekitError:
        raise
    except Exception as error:
        message = f"{_named(part)} fails on a trial batch: {describe(error)}"
        raise StylekitError(blame(error) or message) from error
    if problem:
        raise StylekitError(f"{_named(part)} {problem}")


@torch.no_grad()
def show_made_up_examples(model: Model, styles: int) -> Model:
    """Give any adjusters that read examples two of each style, always the same, for a trial."""
    for adjuster in example_readers(model):
        ids = torch.tensor(SOURCE)
        width = model.encode(Sentences(ids, torch.zeros_like(ids))).content.size(2)
        generator = torch.Generator().manual_seed(0)
        adjuster.encoded_examples = torch.randn(styles, 2, width, generator=generator)
    return model


def stepping_problem(model: Model) -> str | None:
    """Say what is wrong if `step` disagrees with `score`, or if padding changes either."""
    ids = torch.tensor(SOURCE)
    target = torch.tensor(TARGET)
    style = torch.tensor([0, 1, 1])
    tags = ids.clamp_max(STAND_IN.tags - 1)

    def scored(rows: slice, length: int) -> Tensor:
        encoding = model.encode(Sentences(ids[rows, :length], tags[rows, :length]))
        return model.score(encoding, target[rows], style[rows]).log_probs(target[rows])

    tolerance = BF16_TOLERANCE if has_bf16_weights(model) else TOLERANCE
    whole = scored(slice(None), ids.size(1))
    state = model.start(model.encode(Sentences(ids, tags)), style)
    previous = torch.full([3], START)
    rows = torch.arange(3)
    turn = torch.tensor([2, 0, 1])  # the rows are shuffled after each word, as a beam's are
    for position in range(target.size(1)):
        prediction, state = model.step(state, previous)
        stepped = prediction.log_probs(target[rows, position, None])[:, 0]
        if (stepped - whole[rows, position]).abs().max() > tolerance:
            return (
                "gives other probabilities word by word than for a whole sentence. A position "
                "may not read later words, and a state must have a row for each sentence."
            )
        rows = rows[turn]
        state = state.select(turn)
        previous = target[rows, position]
    if (scored(slice(1, 2), 2) - whole[1:2]).abs().max() > tolerance:
        return "scores a sentence differently alone and in a batch. Padding must be masked."
    return None


def _named(part: Part[Model]) -> str:
    options = part.options.items()
    inner = [f"{key} {value.name!r}" for key, value in options if isinstance(value, Part)]
    return f"The model {part.name!r}" + (f" (with {', '.join(inner)})" if inner else "")
