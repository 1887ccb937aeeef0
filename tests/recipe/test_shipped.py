"""Each shipped recipe trains for a few steps, on a thin slice of its own data."""

from dataclasses import replace

import pytest
from helpers import on_shakespeare, public_data

import stylekit
from stylekit.recipe.layers import shipped_recipes
from stylekit.recipe.recipe import Recipe, read_recipe

PARTS = ("data/", "models/", "paper/base/", "best/base/")
WHOLE = [name for name in shipped_recipes() if not name.startswith(PARTS)]
MODELS = [name for name in shipped_recipes() if name.startswith("models/")]
PAPER = [name for name in WHOLE if name.startswith("paper/")]
SLICES = {}


@pytest.fixture
def _thin_data(monkeypatch):
    load = Recipe.load_corpus

    def thin(recipe):
        if recipe.dataset.name != "bible":
            public_data("DualRL")
        if (key := str(recipe.to_table("dataset"))) not in SLICES:
            corpus, sizes = load(recipe), {"train": 1500, "dev": 6, "test": 6}
            splits = {name: corpus.split(name) for name in sizes}
            thinned = {name: rows[:: len(rows) // sizes[name]] for name, rows in splits.items()}
            SLICES[key] = replace(corpus, **thinned)
        return SLICES[key]

    monkeypatch.setattr(Recipe, "load_corpus", thin)


@pytest.mark.usefixtures("_thin_data")
@pytest.mark.parametrize("name", WHOLE)
def test_it_trains(name):
    recipe = read_recipe(name)
    overrides = {"train.max_steps": 2, "search.max_length_ratio": 0.1, "search.dial_size": False}
    if recipe.tagger.name == "nltk":  # its model would have to be downloaded
        overrides["tagger.name"] = "lexicon"
    if "policy_gradient" in recipe.losses:
        overrides["losses.policy_gradient.helper_steps"] = 2
    overrides |= {f"rerank.{guide}.steps": 2 for guide in recipe.rerank}
    if recipe.model.name == "seq2seq":  # a smaller download
        overrides |= {"model.base": "google-t5/t5-small", "train.batch_tokens": 50}
    assert stylekit.run(name, overrides=overrides).training["steps"] == 2


@pytest.mark.usefixtures("_thin_data")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_runs_on_a_data_recipe(name, tmp_path):
    recipe = on_shakespeare(tmp_path, name)
    overrides = ["train.max_steps=1", "train.batch_tokens=50", "train.dev_size=1", "search.beam=1"]
    overrides += ["search.max_length_ratio=0.1", "search.dial_size=false"]
    assert any(stylekit.run(recipe, overrides=overrides).outputs("modern-original"))


def test_the_papers_recipes_use_nothing_beyond_it():
    assert len(PAPER) == 12
    for recipe in map(read_recipe, PAPER):
        assert recipe.search.prune is None
        if recipe.model.name == "dual_encoder":
            options = recipe.model.options
            assert not any(options[key] for key in ("copy", "follow", "style_input", "shortlist"))
            assert options["decoder"].options["query"] == "previous_word"
            weights = {name: how.weight * how.share for name, (_, how) in recipe.losses.items()}
            expected = {"transfer": 1, "content_alignment": 0.2, "style_alignment": 0.2}
            yelp = recipe.name.startswith("yelp")
            expected["reconstruction"], expected["policy_gradient"] = (
                (0.6, 0.5) if yelp else (0.5, 0.1)
            )
            if not options["style_encoder"]:
                del expected["style_alignment"]
            assert weights == expected
