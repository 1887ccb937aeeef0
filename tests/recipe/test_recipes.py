import tomllib

import pytest
from helpers import (
    TOY,
    config_of,
    needs_hub,
    on_shakespeare,
    refusal,
    sets,
    succeeds,
    toy_with,
    write,
)
from tiny_models import SMOL, T5

from stylekit.recipe.files import shipped_recipes

FROM_A_RUN = ("tune/bbe_asv", "tune/yelp", "tune/shakespeare")
PRETRAINED = ("tune/shakespeare", "best/shakespeare", "models/t5", "models/prompted")
PRETRAINED += ("models/bart", "asset", "paradetox", "positive_frames")


def table(recipe, *overrides):
    return config_of(recipe, overrides).to_table()


def test_tables_merge_and_a_new_name_starts_afresh(tmp_path):
    merged = table(toy_with(tmp_path, "model.hidden = 8\ndataset.size = 5"))
    assert (merged["model"]["hidden"], merged["model"]["embedding"]) == (8, 16)
    assert table("mine.toml", "dataset.name=bible")["dataset"] == {
        "name": "bible",
        "versions": ["kjv", "asv"],
        "max_words": False,
        "train_size": False,
    }
    assert table("mine.toml", "dataset.name=toy")["dataset"]["size"] == 5


def test_later_parents_win_and_a_shared_ancestor_undoes_nothing(tmp_path):
    write(tmp_path / "a.toml", f'extends = "{TOY}"\nseed = 2\nmodel.hidden = 8')
    write(tmp_path / "b.toml", f'extends = "{TOY}"\nseed = 3')
    merged = table(write(tmp_path / "c.toml", 'extends = ["a.toml", "b.toml"]'))
    assert (merged["seed"], merged["model"]["hidden"]) == (3, 8)


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    toy_with(tmp_path / "base", 'train.init_from = "old"')
    write(tmp_path / "child.toml", 'extends = "base/mine.toml"')
    assert config_of("child.toml").train.init_from == tmp_path / "base" / "old"
    assert config_of("child.toml", ["train.init_from=old"]).train.init_from == tmp_path / "old"


def test_false_and_weight_zero_remove():
    merged = table(
        TOY, "losses.reconstruction=false", "losses.style_alignment.weight=0", "metrics.pinc=false"
    )
    assert list(merged["losses"]) == ["transfer", "content_alignment"]
    assert "pinc" not in merged["metrics"]


def test_epochs_and_max_steps_override_each_other(tmp_path):
    recipe = toy_with(tmp_path, "train.epochs = 2")
    assert (config_of(recipe).train.max_steps, config_of(recipe).train.epochs) == (None, 2)
    assert config_of(recipe, ["train.max_steps=9"]).train.epochs is None


@pytest.mark.slow
@pytest.mark.usefixtures("_thin_data")
@pytest.mark.parametrize("name", [name for name in shipped_recipes() if "/base/" not in name])
def test_a_filled_in_recipe_means_the_same(name, tmp_path, tiny):
    settings = ["train.max_steps=1"] if name in FROM_A_RUN else []
    if any(word in name for word in ("chat", "teacher", "distil")):
        needs_hub()
    if name in PRETRAINED:
        settings.append(f"model.base={tiny(T5)}")
    if name == "models/chat":
        settings.append(f"system.base={tiny(SMOL)}")
    if name == "best/yelp_distilled":
        settings.append(f"system.student.model.base={tiny(T5)}")
    if name.startswith(("models/", "systems/")):
        name = on_shakespeare(tmp_path, name)
    printed = succeeds("check", name, "--no-step", *sets(*settings))
    assert tomllib.loads(printed)["dataset"]["name"]
    assert succeeds("check", write(tmp_path / "filled.toml", printed), "--no-step") == printed


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("train.max_step = 5", "train.max_step: Unknown key. Did you mean 'max_steps'"),
        ("[modle]", "modle: Unknown key. Did you mean 'model'"),
        ("model.adjuster.name = 'style_matrx'", "Did you mean 'style_matrix'"),
        ("model.adjuster.atributes = 2", "model.adjuster.atributes: Unknown key. Did you mean"),
        ("[losses.transfre]", "Did you mean 'transfer'"),
        ("metrics.blue = false", "Did you mean 'bleu'"),
        ("model.hidden = true", "model.hidden: The value should be a valid integer, not True"),
        ("model.hidden = '8'", "model.hidden: The value should be a valid integer"),
        ("model.decoder.query = 'word'", "should be 'state' or 'previous_word'"),
        ("train.learning_rate = nan", "train.learning_rate: Numbers must be finite"),
        ("train = 3", "train: Expected a table"),
        ("train.directions = ['new-odl']", "Did you mean 'new-old'"),
        ("train.keep_best = 'pinc'", "train.keep_best: 'pinc' is not"),
        ("model.style_encoder = false", "losses.style_alignment: It needs the model to"),
        ("train.device = 'gpu'", "train.device: The value should be auto, cpu, cuda or cuda:N"),
        ("losses.reconstruction = { weight = 0, shar = 1 }", "Did you mean 'share'"),
        ("train.init_from = 'nowhere'", "nowhere holds no finished run"),
        ("seed = ", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named_before_training(tmp_path, toml, expected):
    message = refusal("run", toy_with(tmp_path, toml), "--out", "run")
    assert expected in message
    assert ".toml" in message
    assert not list(tmp_path.glob("run/[a-z]*"))


def test_mistakes_in_finding_a_recipe(tmp_path):
    assert "Did you mean 'bible_kjv_asv'" in refusal("check", "bible_kjv_avs")
    assert "circle" in refusal("check", write(tmp_path / "a.toml", 'extends = "a.toml"'))
    assert "Expected KEY=VALUE" in refusal("check", TOY, *sets("seed"))


def test_a_recipe_saved_on_windows(tmp_path):
    recipe = write(tmp_path / "a.toml", '\ufeffextends = "bible_kjv_asv"\r\nseed = 4\r\n')
    assert config_of(recipe).seed == 4
