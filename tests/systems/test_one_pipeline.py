"""A network is a system like any other, however a recipe spells it."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TOY, assert_same_run, cli, config_of, refusal, sets, succeeds, toy_with, write

import stylekit
from stylekit.runs.identity import Identity

HOOKS = """
@stylekit.systems.register("hooked")
class Hooked(stylekit.System):
    def __init__(self, *, beam: int = 1):
        self.beam = beam

    def rewrite(self, texts, to):
        return [text + "!" * self.beam for text in texts]

    def check_setup(self):
        if self.beam > 9:
            raise stylekit.StylekitError("That beam is too wide.")

    def decoding_settings(self):
        return {"beam": self.beam}

    def with_decoding(self, **changes):
        return Hooked(**self.decoding_settings() | changes)

    def provenance(self):
        return {"rules": "v7"}

    def diagnostics(self, rewrites, dev, score):
        copied = score([(task, task.sources) for task in dev])["bleu"]
        return stylekit.Diagnostics({"volume": "It shouts."}, {"copied": copied})
"""


def test_a_system_that_inherits_a_networks_batches_is_resumed(tmp_path):
    recipe = toy_with(tmp_path, 'train.accumulate = 4\nsystem = "lexicon"')
    assert stylekit.run(recipe).scores == stylekit.run(recipe, resume=True).scores


@pytest.mark.slow
def test_a_model_named_as_a_system_or_a_baseline_is_the_same_run(tmp_path):
    plain = stylekit.run(TOY, "plain", overrides={"baselines": [str(TOY)]})
    nested = stylekit.run(toy_with(tmp_path, f'system = "{TOY}"'), "nested")
    for other in (nested, stylekit.Result("plain/baselines/toy")):
        assert_same_run(plain.folder, other.folder)
        assert (other.training["best_step"], other.training["dev"]) == (6, plain.training["dev"])
    for key in ("search.beam", "system.search.beam"):
        assert stylekit.load(nested, overrides={key: 3})._run.system.search.beam == 3


def test_a_finished_run_with_a_beam_is_a_reranked_teacher(trained):
    first = shutil.copytree(trained, Path("first"))
    write(first / "recipe.toml", (first / "recipe.toml").read_text().replace("prune = 1.0", ""))
    system = {"name": "distil", "student": "lexicon", "size": 20, "filters": ["source_bleu"]}
    system["teacher"] = {"name": "run", "folder": "first"}
    unchanged = []
    for weight in (1e-9, 1e4):
        overrides = {"system": system | {"rerank": {"source_bleu": weight}}}
        run = stylekit.run(TOY, str(weight), overrides=overrides).folder
        pairs = json.loads((run / "system/pairs.json").read_text())
        texts = [(*source.values(), *target.values()) for source, target in pairs]
        unchanged.append(sum([source] == target for source, target in texts))
    assert unchanged[0] < unchanged[1]


def test_runs_of_a_folder_that_was_trained_again_are_not_seeds():
    def through_first(seed):
        system = {"name": "run", "folder": "first"}
        return stylekit.run(TOY, f"runs/{seed}", overrides={"system": system, "seed": seed})

    stylekit.run(TOY, "first", overrides={"system": "lexicon"})
    through_first(1)
    through_first(2)
    shutil.rmtree("first")
    stylekit.run(TOY, "first", overrides={"system": "lexicon", "system.replace": False})
    through_first(3)
    printed = succeeds("compare", "runs")
    assert "(2 seeds)" in printed
    assert "3 seeds" not in printed


def test_styles_whose_names_run_together_have_a_key_for_each_direction():
    data = {
        "no": [f"not {n} a b c" for n in range(40)],
        "no-no": [f"never {n} a b c" for n in range(40)],
    }
    result = stylekit.run({"system": "lexicon", "metrics": {"bleu": True}}, data=data)
    assert list(result.scores) == ["no-to-no-no", "no-no-to-no", "all"]
    assert [result.outputs(name)[0].split()[0] for name in list(result.scores)[:2]] == [
        "never",
        "not",
    ]
    with pytest.raises(stylekit.StylekitError, match="both be called 'a-b-c'"):
        stylekit.Corpus(["a", "b-c", "a-b", "c"], [], [], [])


def test_any_system_may_define_the_hooks_that_a_network_does(tmp_path):
    recipe = toy_with(tmp_path, 'system = "hooked"', HOOKS)
    assert "too wide" in refusal("run", recipe, *sets("system.beam=10"))
    assert "volume of mine: It shouts." in succeeds("run", recipe)
    assert 0 < stylekit.Result("runs/mine").training["copied"] < 100
    assert json.loads(Path("runs/mine/manifest.json").read_text())["provenance"] == {"rules": "v7"}
    assert stylekit.load("runs/mine", trust_plugins=True).transfer(["go"], "old", beam=3) == [
        "go!!!"
    ]


def test_a_network_under_system_says_which_keys_are_the_runs(tmp_path):
    recipe = toy_with(tmp_path, f'system = "{TOY}"')
    printed = cli("check", recipe, "--no-step", *sets("system.train.threads=2")).stderr
    assert "does not read system.train.threads" in printed


def test_rerankers_hear_that_a_last_stage_is_greedy(tmp_path):
    toml = 'rerank.source_bleu = true\nsystem.name = "pipeline"\n'
    toml += f'[[system.stages]]\nextends = "{TOY}"'
    for beam in (1, 2):
        recipe = toy_with(tmp_path, f"{toml}\nsearch.beam = {beam}")
        assert ("no choice. Only a beam" in cli("check", recipe, "--no-step").stderr) == (beam == 1)


def test_a_baseline_that_has_changed_is_not_shown_as_it_was():
    baseline = write("base.toml", 'system = "lexicon"')
    command = ["run", TOY, "--resume", *sets("system=lexicon", "baselines=['base.toml']")]
    succeeds(*command)
    succeeds(*command)
    write(baseline, 'system = { name = "lexicon", replace = false }')
    assert "system.replace was True and is now False" in refusal(*command)


def test_zero_is_not_off():
    none, free = (Identity(config_of(TOY, [f"train.max_steps={n}"])) for n in ("0", "false"))
    assert [change.key for change in none.changed_settings(free)] == ["train.max_steps"]


def test_a_config_is_frozen_and_names_one_system():
    config = config_of(TOY, ["system.train.max_steps=9"])
    assert (config.system.name, config.get("train.max_steps")) == ("neural", 9)
    with pytest.raises(AttributeError):
        config.seed = 2
