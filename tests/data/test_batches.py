import numpy as np
import pytest
from helpers import TOY, config_of, network_of

import stylekit
from stylekit.data.batches import Batches
from stylekit.data.sentences import EncodedTexts
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import prepare_data


@pytest.fixture
def data():
    recipe = config_of(TOY)
    corpus = recipe.dataset().load()
    return prepare_data(
        corpus,
        corpus.directions,
        Featurizer(network_of(recipe).tokenizer, network_of(recipe).tagger),
        99,
    )


def test_an_epoch_holds_each_pair_once_in_each_direction(data):
    batches = Batches(data, 1, 100, None, 0.0)
    epoch = [batches.at(step + 1) for step in range(batches.per_epoch)]
    assert max(batch.source.ids.numel() for batch in epoch) <= 100
    assert np.bincount(np.concatenate([b.target_style for b in epoch])).tolist() == [600, 600]
    assert sum(int(batch.source.mask.sum()) for batch in epoch) == len(data.texts.ids)


def test_a_batch_depends_only_on_the_seed_and_the_step(data):
    def ids(seed, steps):
        batches = Batches(data, seed, 100, 16, 0.2)
        return [batches.at(step).source.ids.tolist() for step in steps][-1]

    assert ids(1, range(1, 200)) == ids(1, [199]) != ids(2, [199])


def test_a_word_is_passed_off_as_unknown_by_its_count(data):
    word = data.vocabulary.ids["king"]
    count = (data.texts.ids == word).sum()
    batches = Batches(data, 1, 100, unknown_count=3.0 * count)
    shown = sum(int((batches.at(n + 1).source.ids == word).sum()) for n in range(batches.per_epoch))
    assert shown / count == pytest.approx(1 / 4, abs=0.06)


def test_training_data_has_no_dev_or_test_text(data):
    assert not data.corpus.dev
    assert not data.corpus.test


def test_a_rare_word_is_numbered_by_its_first_place_in_the_source():
    ids = np.array([4, 11, 10, 11, 3, 10, 12, 11, 3])
    texts = EncodedTexts(ids, ids * 0, np.array([0, 5, 9]), 10, ["x", "y", "z"])
    source, target = texts.pairs(np.array([0]), np.array([1]))
    assert source.ids.tolist() == [[4, 11, 12, 11, stylekit.END]]
    assert target.ids.tolist() == [[12, stylekit.UNKNOWN, 11, stylekit.END]]
