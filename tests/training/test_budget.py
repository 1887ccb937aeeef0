import pytest
from helpers import TOY, config_of, network_of

from stylekit.data.batches import Batches
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import prepare_data
from stylekit.neural.training.trainer import planned_steps


def steps_and_epoch(*overrides):
    recipe = config_of(TOY, ["train.max_steps=false", *overrides])
    corpus = recipe.load_corpus()
    data = prepare_data(
        corpus,
        corpus.directions,
        Featurizer(network_of(recipe).tokenizer, network_of(recipe).tagger),
        99,
    )
    batches = Batches(data, 1, 50, None, 0.0)
    return planned_steps(recipe.train, batches), batches.per_epoch


def test_more_data_gets_more_steps_and_fewer_epochs():
    (few, small), (many, large) = (steps_and_epoch(f"dataset.size={n}") for n in (1600, 6400))
    assert 1.7 < many / few < 2.3 < large / small


def test_a_factor_scales_only_the_steps_that_follow_from_the_data():
    usual, _ = steps_and_epoch("dataset.size=6400")
    halved, _ = steps_and_epoch("dataset.size=6400", "train.steps_factor=0.5")
    assert halved == pytest.approx(usual / 2, abs=75)  # each is rounded to a hundred
    assert steps_and_epoch("train.max_steps=7", "train.steps_factor=0.5")[0] == 7


def test_a_given_budget_is_kept():
    steps, epoch = steps_and_epoch("train.epochs=2")
    assert steps == 2 * epoch
    assert steps_and_epoch("train.max_steps=7")[0] == 7
