"""Each shipped recipe trains for a few steps, on a thin slice of its own data."""

import json
from pathlib import Path

import pytest
import torch
from helpers import (
    COUNTS,
    FIXTURES,
    config_of,
    experiment_and_trainer,
    needs_hub,
    network_of,
    on_shakespeare,
)
from tiny_models import BERT, GPT2, SMOL, T5

import stylekit
from stylekit.experiments.continuing import as_stored
from stylekit.neural.training.trainer import GRADIENT
from stylekit.recipe.files import shipped_recipes
from stylekit.recipe.recipe import read_recipe
from stylekit.runs.identity import Identity
from stylekit.runs.migrate import (
    ADDED_KEYS,
    FIRST_TRAINING,
    LAST_EDITION,
    _with_keys,
    unknown_sources,
)
from stylekit.runs.record import Record

PARTS = ("data/", "models/", "systems/", "paper/base/", "best/base/")
SYSTEMS = [name for name in shipped_recipes() if name.startswith(("systems/", "yelp/"))]
DISTILLED = "best/yelp_distilled"
WHOLE = [name for name in shipped_recipes() if not name.startswith((*PARTS, *SYSTEMS, DISTILLED))]
MODELS = [name for name in shipped_recipes() if name.startswith("models/")]
PAPER = [name for name in WHOLE if name.startswith("paper/")]
# They differ only in their corpus from the recipes for KJV to ASV, which are tried here.
OTHER_CORPORA = ("/bbe_asv", "/ylt_bbe", "previous_word/shakespeare")
ALIKE = [name for name in PAPER if any(corpus in name for corpus in OTHER_CORPORA)]
PRETRAINED = {"asset", "frozen_styles", "paradetox", "positive_frames"}
PRETRAINED |= {"best/shakespeare", "tune/shakespeare"}
BEYOND = ("steer", "style_input", "copy", "follow", "shortlist")
# Each whole recipe, as each release filled it in.
RELEASED = {
    "first": json.loads((FIXTURES / "recipes_edition_1.json").read_text()),
    "second": json.loads((FIXTURES / "recipes_second_release.json").read_text()),
}


@pytest.mark.slow
@pytest.mark.usefixtures("_thin_data")
@pytest.mark.parametrize("name", [name for name in WHOLE if name not in ALIKE])
def test_a_step_lowers_its_loss_and_its_outputs_can_be_scored(name, tiny):
    if name in PRETRAINED:
        needs_hub()
    recipe = config_of(name)
    overrides = {"train.max_steps": 2, "train.warmup_steps": 0, "train.learning_rate": 1e-4}
    overrides |= {"train.batch_tokens": 100, "train.batch_size": False}
    overrides |= {"search.max_length_ratio": 0.1, "train.dev_size": 2}
    # test_recipes.py has `check` build each network, and step it, at its shipped size.
    sizes = {"embedding", "hidden"} & set(network_of(recipe).model.options)
    overrides |= {f"model.{size}": 16 for size in sizes}
    if network_of(recipe).tagger.name == "nltk":  # its model would have to be downloaded
        overrides["tagger.name"] = "lexicon"
    if "policy_gradient" in network_of(recipe).losses:
        overrides["losses.policy_gradient.helper_steps"] = 2
    if "transfer" in network_of(recipe).losses:  # a thin slice has few antonyms
        overrides["losses.transfer.min_share"] = 0
    overrides |= {f"rerank.{guide}.steps": 2 for guide in recipe.rerank}
    if "perplexity" in recipe.metrics:
        overrides["metrics.perplexity.model"] = str(tiny(GPT2))
    if network_of(recipe).model.name == "seq2seq":
        overrides["model.base"] = str(tiny(T5))
    recipe = config_of(name, overrides)
    experiment, trainer = experiment_and_trainer(recipe)
    before, after = (trainer.train_step(1) for _ in range(2))
    assert set(before) == {*network_of(recipe).losses, GRADIENT}
    assert all(value.isfinite() for value in before.values())
    likelihood = [key for key in ("transfer", "reconstruction") if key in before]
    assert sum(after[key] for key in likelihood) < sum(before[key] for key in likelihood)
    usable = experiment.scorer.usable(experiment.dev[0])
    assert list(experiment.scorer.means(usable, experiment.dev_rewrites())) == usable


def answer_anyway(text, reason):
    return f"<rewrite>So, {text}</rewrite>"


@pytest.mark.slow
@pytest.mark.usefixtures("_thin_data")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_runs_on_a_data_recipe(name, tmp_path, tiny, monkeypatch):
    recipe = on_shakespeare(tmp_path, name)
    overrides = ["train.max_steps=1", "train.batch_tokens=50", "train.dev_size=1", "search.beam=1"]
    overrides += ["search.max_length_ratio=0.1", "search.dial_size=false"]
    if name == "models/edit":
        overrides = [f"system.base={tiny(BERT)}", "system.steps=1"]
    elif name == "models/chat":
        overrides = [f"system.base={tiny(SMOL)}", "system.steps=1", "system.max_tokens=1"]
        overrides += ["system.batch_size=2", "test_sample=1"]
        # Random weights never end an answer.
        monkeypatch.setattr("stylekit_plugins.systems.chat.NoRewrite", answer_anyway)
    elif "\nbase = " in shipped_recipes()[name].read_text():
        overrides += [f"model.base={tiny(T5)}", "search.allow_loops=true"]
    if name == "models/unpaired":
        overrides.append("losses.policy_gradient.helper_steps=2")
    assert any(stylekit.run(recipe, overrides=overrides).outputs("modern-original"))


@pytest.mark.usefixtures("_thin_data")
@pytest.mark.parametrize("name", SYSTEMS)
def test_a_systems_recipe_rewrites_its_test_set(name, tmp_path, tiny, monkeypatch):
    # Random weights never end an answer, and a student needs some to learn from.
    monkeypatch.setattr("stylekit_plugins.systems.chat.NoRewrite", answer_anyway)
    recipe = name if name.startswith("yelp/") else on_shakespeare(tmp_path, name)
    chat, overrides = "system", ["test_sample=1"]
    if "distil" in name:
        chat = "system.teacher"
        student = [f"model.base={tiny(T5)}", "train.max_steps=1", "train.dev_size=1"]
        student += ["search.max_length_ratio=0.1", "search.allow_loops=true"]
        overrides += ["system.size=2", *(f"system.student.{each}" for each in student)]
    if name in ("systems/distil_two_styles", "yelp/distil"):
        overrides += ["system.filters.2.steps=2", "system.min.discriminator=0"]
    if "lexicon" not in name:
        overrides += [f"{chat}.base={tiny(SMOL)}", f"{chat}.max_tokens=1"]
    else:
        overrides.append("system.min_support=0")  # a thin slice supports few swaps
    assert all(stylekit.run(recipe, overrides=overrides).outputs("all"))


@pytest.mark.usefixtures("_thin_data")
def test_the_distilled_recipe_runs_from_its_teacher_to_its_scores(tiny):
    overrides = {"test_sample": 1, "system.size": 2, "system.student.model.base": str(tiny(T5))}
    overrides |= {"metrics.classifier": False, "metrics.perplexity": False}
    overrides |= {"system.teacher.losses.policy_gradient": False, "rerank.discriminator.steps": 2}
    overrides["system.teacher.losses.transfer.min_share"] = 0
    guides = [{"name": name, "steps": 2} for name in ("discriminator", "likelihood")]
    overrides |= {"system.filters": [*guides, "source_bleu"], "system.max": {"source_bleu": 101}}
    overrides["system.min"] = {"discriminator": 0}
    brief = {"train.max_steps": 1, "train.dev_size": 1, "train.batch_tokens": 50}
    brief["search.max_length_ratio"] = 0.1
    for stage in ("teacher", "student"):
        overrides |= {f"system.{stage}.{key}": value for key, value in brief.items()}
    assert stylekit.run(DISTILLED, overrides=overrides).training["statistics"]["kept"] == 8


def test_the_papers_recipes_use_nothing_beyond_it():
    assert len(PAPER) == 12 + 5
    for name in PAPER:
        recipe = config_of(name)
        assert network_of(recipe).search.prune is None
        if network_of(recipe).model.name == "dual_encoder":
            options = network_of(recipe).model.options
            assert not any(options[key] for key in BEYOND)
            query = "previous_word" if "/previous_word/" in name else "state"
            assert options["decoder"].options["query"] == query
            weights = {
                name: how.weight * how.share for name, (_, how) in network_of(recipe).losses.items()
            }
            expected = {"transfer": 1, "content_alignment": 0.2, "style_alignment": 0.2}
            yelp = recipe.name.startswith("yelp")
            expected["reconstruction"], expected["policy_gradient"] = (
                (0.6, 0.5) if yelp else (0.5, 0.1)
            )
            if not options["style_encoder"]:
                del expected["style_alignment"]
            assert weights == expected


def record_of(release, name):
    """What a run of a shipped recipe stored under that release."""
    table = {key: value for key, value in RELEASED[release][name].items() if key != "tune"}
    if "losses" in table:
        table["train"] = FIRST_TRAINING | table["train"]
    manifest = {"name": Path(name).name, "origins": {}}
    manifest |= unknown_sources({"edition": LAST_EDITION} if release == "second" else {})
    return Record(manifest, _with_keys(table, ADDED_KEYS), Path("recipe.toml"))


@pytest.mark.parametrize(
    ("release", "name"),
    [
        (release, name)
        for release in RELEASED
        for name in RELEASED[release]
        if name in shipped_recipes()
    ],
)
def test_a_released_recipes_run_is_still_that_recipes_run(release, name):
    record, recipe = record_of(release, name), read_recipe(name).without("tune")
    if "@" in json.dumps(record.table):
        needs_hub()
    stored = record.recipe(recipe.scope.files).resolve().to_table()
    assert as_stored(recipe, record)[1].to_table() == stored
    if name.startswith("ablations/"):  # their published figures are of those very settings
        assert Identity(record.recipe().resolve()).settings == Identity(recipe.resolve()).settings


@pytest.mark.parametrize("name", ["best/kjv_asv", "best/bbe_asv", "best/ylt_bbe"])
def test_with_no_adjuster_the_best_bibles_are_the_models_that_were_measured(name):
    def first_weights(config):
        torch.manual_seed(0)
        return network_of(config).model(COUNTS).state_dict()

    now, then = config_of(name), record_of("first", name).recipe().resolve()
    torch.testing.assert_close(first_weights(now), first_weights(then), rtol=0, atol=0)
    differences = Identity(now).changed_settings(Identity(then))
    keys = {difference.key for difference in differences}
    assert keys == {"model.steer", "model.style_input", "search.allow_loops", "train.repeat_pairs"}
