"""The system `preference`: its pairs, its losses, its rounds, and what it can start from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tomli_w
import torch
from every_system import NETWORK
from helpers import TOY, code_blocks, config_of, succeeds, write
from safetensors.torch import load_file
from tiny_models import T5

import stylekit
from stylekit.api.recipes import recipe_of
from stylekit.experiments.run import run_experiment
from stylekit.neural.system import NeuralSystem
from stylekit.neural.training.preferences import preference_trainer
from stylekit.neural.training.trainer import Trainer
from stylekit.tuning.objective import Tuning
from stylekit.tuning.storage import Storage
from stylekit.tuning.trial import ReportScores
from stylekit_plugins.systems.preference_pairs import Reward, mean_rewards, preference_pairs, scored

OLD = stylekit.Style("old")
SPARING = """
@stylekit.metrics.register("sparing")
class Sparing(stylekit.Metric):
    def statistics(self, task, outputs):
        return [100.0 * 0.5 ** output.count("th") for output in outputs]
"""
SOURCES_ALONE = """
import stylekit

@stylekit.datasets.register("sources")
class Sources(stylekit.Dataset):
    def load(self):
        texts = [f"you saw the king {word}." for word in "and gave a good son bread water".split()]
        rows = [stylekit.Example({"new": text}) for text in texts]
        return stylekit.Corpus(["new", "old"], rows[:3], rows[3:5], rows[5:])
"""
BRIEF = {"size": 3, "samples": 3, "rounds": 2, "batch_size": 2, "margin": 0, "temperature": 3}


def improving(start, rewards=("pinc", "chrf"), **options):
    """A recipe that improves `start`, which may be a finished run's folder."""
    write("mine.py", f"import stylekit\n{SPARING}")
    if isinstance(start, Path):
        start = {"name": "run", "folder": str(start)}
    rewards = list(rewards) if isinstance(rewards, tuple) else rewards
    return {
        "extends": str(TOY),
        "plugins": ["mine.py"],
        "test_sample": 3,
        "train": {"directions": ["new-old"], "dev_size": 2},
        "system": {"name": "preference", "start": start, "rewards": rewards, **BRIEF, **options},
    }


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {file.relative_to(folder): file.read_bytes() for file in files}


def log_of(run):
    return [json.loads(line) for line in Path(run, "log.jsonl").read_text().splitlines()]


# Choosing pairs


class Listed(stylekit.Metric):
    """Gives each output the score that a table has for it."""

    def __init__(self, *, table, lower=False):
        self.table = table
        self.higher_is_better = not lower

    def statistics(self, task, outputs):
        return np.array([self.table[output] for output in outputs], dtype=float)


@pytest.fixture
def reward(monkeypatch):
    monkeypatch.setattr(stylekit.metrics, "_registered", [("listed", Listed)])

    def build(weight=1, lower=False, **table):
        part = stylekit.Part(stylekit.metrics, "listed", {"table": table, "lower": lower})
        return Reward(stylekit.Guide(part), weight)

    return build


def judged(drawn, *rewards):
    task = stylekit.Task(stylekit.Direction("new", "old"), ["source"], [()])
    return scored(task, [drawn], {f"r{number}": own for number, own in enumerate(rewards, 1)})


def choice(drawn, *rewards, margin=5):
    """The chosen and the rejected sample, or else the reason why there is no pair."""
    pairs, skipped = preference_pairs(judged(drawn, *rewards), margin)
    return pairs[0][2:] if pairs else max(skipped, key=skipped.get)


def test_rewards_multiply_so_that_no_sample_wins_by_giving_one_up(reward):
    style = {"lopsided": 100, "even": 55, "poor": 45}
    meaning = {"lopsided": 25, "even": 55, "poor": 45}
    assert choice(list(style), reward(**style), reward(**meaning)) == ("even", "poor")
    assert choice(list(style), reward(3, **style), reward(**meaning)) == ("lopsided", "poor")
    (samples,) = judged(["even"], reward(2, **style), reward(**meaning))
    assert samples.rewards == pytest.approx([100 * 0.55**3])


def test_a_pair_asks_for_the_style_that_its_samples_did(reward):
    (pair,), _ = preference_pairs(judged(["good", "bad"], reward(good=90, bad=10)), margin=5)
    assert pair.to == stylekit.Style("old", source="new")


def test_a_metric_in_which_lower_is_better_is_turned_round(reward):
    perplexities = {"a": 900, "b": 150, "c": 300}
    assert choice(list("abc"), reward(lower=True, **perplexities)) == ("b", "a")
    assert choice(list("abc"), reward(-1, a=90, b=15, c=30)) == ("b", "a")


def test_a_copy_may_be_rejected_but_is_never_chosen(reward):
    assert choice(["source", "a"], reward(source=20, a=80)) == ("a", "source")
    assert choice(["source", "a", "b"], reward(source=90, a=80, b=0)) == "copy_is_best"


def test_a_pair_needs_a_real_margin(reward):
    assert choice(["a", "b"], reward(a=80, b=77)) == "no_margin"
    assert choice(["a", "b"], reward(a=80, b=77), margin=1) == ("a", "b")
    assert choice(["a", "b"], reward(a=0, b=0), margin=0) == "no_margin"
    assert choice(["a", "a"], reward(a=80), margin=0) == "no_margin"


def test_of_samples_that_tie_the_commonest_is_taken(reward):
    assert choice(list("abbcdd"), reward(a=100, b=100, c=0, d=0)) == ("b", "d")


def test_failed_and_unjudged_samples_are_in_no_pair_and_earn_nothing(reward):
    failed = stylekit.NoRewrite("source")
    scores = reward(a=80, source=40, c=np.nan)
    drawn = [failed, "a", "a", "source", "c"]
    assert choice(drawn, scores) == ("a", "source")
    assert choice([failed, "c"], scores) == choice([failed, failed], scores) == "all_failed"
    assert mean_rewards(judged(drawn, scores), 5) == pytest.approx(
        {"reward": 40, "reward.r1": 200 / 3, "failed": 40, "copies": 20}
    )
    assert mean_rewards(judged([failed], scores), 1) == {"reward": 0, "failed": 100, "copies": 0}


# The losses


class NewTraining:
    resumed = False


def word_by_word(system, source, target):
    """The log-probability of each word, by decoding one sentence alone."""
    generator = system.generator
    model = generator.model.eval()
    source, target = generator.features.encode([source, target]).pairs(*np.array([[0], [1]]))
    state = model.start(model.encode(source), torch.tensor([generator.styles.index("old")]))
    previous, log_probs = stylekit.START, []
    for word in target.ids[0].tolist():
        prediction, state = model.step(state, torch.tensor([previous]))
        log_probs.append(prediction.distribution()[0, 0, word].item())
        previous = word
    return np.array(log_probs)


@pytest.mark.parametrize("method", ["best", "dpo", "cpo"])
def test_each_loss_is_its_papers_equation(method, trained):
    system, reference = (
        stylekit.load(trained, device="cpu", trust_plugins=True).trainable() for _ in range(2)
    )
    texts = [
        ("you saw N77.", "you saw N77.", "thou saw a good king."),
        ("the king has bread and water.", "the son hath bread and water.", "the king."),
    ]
    pairs = [stylekit.PreferencePair(source, OLD, *rewrites) for source, *rewrites in texts]
    beta = 0.3
    settings = stylekit.PreferenceSettings(
        method=method, beta=beta, epochs=9, batch_size=2, learning_rate=0.003
    )
    given = system.context, system.generator, pairs, settings, system.train_settings
    trainer = preference_trainer(*given, NewTraining())
    first = trainer.train_step(1)[method].item()  # so that the policy has left the reference

    def log_probs(by, column):
        return [word_by_word(by, row[0], row[column]) for row in texts]

    def sums(by, column):
        return np.array([words.sum() for words in log_probs(by, column)])

    def minus_log_sigmoid(values):
        return np.log1p(np.exp(-values)).mean()

    likelihood = -np.concatenate(log_probs(system, 1)).mean()
    ratios = [sums(system, column) - sums(reference, column) for column in (1, 2)]
    expected = {
        "best": likelihood,
        "dpo": minus_log_sigmoid(beta * ratios[0] - beta * ratios[1]),
        "cpo": minus_log_sigmoid(beta * sums(system, 1) - beta * sums(system, 2)) + likelihood,
    }
    assert trainer.train_step(2)[method].item() == pytest.approx(expected[method], rel=1e-4)
    assert expected[method] < first - 0.01
    if method == "dpo":
        assert first == pytest.approx(np.log(2))


# Whole runs


@pytest.mark.parametrize("method", ["best", "dpo", "cpo"])
def test_the_reward_rises_from_round_to_round(method, trained):
    options = {"size": 40, "samples": 6, "temperature": 2, "batch_size": 4, "rounds": 3}
    options |= {"method": method, "learning_rate": 0.005, "margin": 5}
    rewards = {"sparing": {}, "chrf": {"weight": 0.2}}
    result = stylekit.run(improving(trained, rewards, **options), "run")

    lines = [line for line in log_of("run") if "stage" not in line]
    rounds = [line["statistics"] for line in lines if "statistics" in line]
    assert rounds[2]["reward.sparing"] > rounds[0]["reward.sparing"] + 25
    assert rounds[2]["reward"] > rounds[0]["reward"] + 20
    assert all(figures["reward.chrf"] > 0 for figures in rounds)
    assert [line["step"] for line in lines if "dev" in line] == [1, 2, 3]
    assert any(f"round_3.{method}" in line.get("losses", ()) for line in log_of("run"))
    assert result.training["statistics"]["preference_pairs"] == sum(row["pairs"] for row in rounds)

    sampled = Path("run/system/samples.jsonl").read_text().splitlines()
    assert len({json.loads(line)["source"] for line in sampled}) == 120  # new ones in each round


def test_a_finished_run_is_left_alone_and_then_not_needed(trained):
    start = shutil.copytree(trained, Path("start").resolve())
    before = contents(start)
    result = stylekit.run(improving(start, ["sparing", "chrf"]), "run")
    assert contents(start) == before
    assert contents("run/system/start/run") != before
    succeeds("export", "run", "--out", "shared")
    assert len(list(Path("shared").rglob("model.safetensors"))) == 1
    assert "sparing" not in Path("shared/recipe.toml").read_text()

    shutil.rmtree(start)
    stylekit.run(improving(start, ["sparing", "chrf"]), "run", resume=True)
    sources = Path("run/outputs/test.new-old.source.txt").read_text().splitlines()
    for folder in ("run", "shared"):
        assert stylekit.load(folder).transfer(sources, "old") == result.outputs("new-old")
    assert len(stylekit.load("run").transfer(sources, "old", beam=1, strength=0.4)) == 3

    # More rounds can follow, at the learning rate that suits the first run's weights.
    stylekit.run(improving(Path("run"), rounds=1), "further")
    shutil.rmtree("run")
    assert stylekit.load("further").trainable()._learning_rate == 0.01


@pytest.mark.slow
def test_a_resumed_run_samples_and_trains_nothing_twice(trained, monkeypatch):
    monkeypatch.setattr("stylekit_plugins.systems.preference.GROUP", 2)
    recipe = improving(trained, size=4, rounds=3, method="dpo")
    sample, learn = NeuralSystem.sample, NeuralSystem.learn_preferences
    calls = []

    def counted(name, method):
        def call(*arguments):
            calls.append(name)
            if len(calls) == stop_at:
                raise KeyboardInterrupt
            return method(*arguments)

        return call

    monkeypatch.setattr(NeuralSystem, "sample", counted("sample", sample))
    monkeypatch.setattr(NeuralSystem, "learn_preferences", counted("learn", learn))
    stop_at = 0
    stylekit.run(recipe, "whole")
    assert calls == ["sample", "sample", "learn"] * 3

    calls.clear()
    stop_at = 8  # between the two groups of the last round
    with pytest.raises(KeyboardInterrupt):
        stylekit.run(recipe, "cut")
    assert [folder.name for folder in Path("cut/work").glob("round_*")] == ["round_2"]
    stylekit.run(recipe, "cut", resume=True)
    assert calls[stop_at:] == ["sample", "learn"]
    assert contents("cut/system") == contents("whole/system")
    assert log_of("cut") == log_of("whole")


def test_a_trial_reports_each_round_and_can_start_from_a_clusters_copy_of_a_run(trained):
    updates = []
    scores = ReportScores(lambda update, prunable: updates.append((update["share"], prunable)))
    start = Storage(Path("shared").resolve()).copy(trained)
    assert not (start / "outputs").exists()
    assert stylekit.load(start).identity == stylekit.load(trained).identity
    recipe = recipe_of(improving(start)).overridden({"system.rewards.pinc.weight": 2})
    run_experiment(recipe, Path("run"), False, [scores])
    assert updates == [(0.5, True), (1, False)]
    assert recipe.resolve().get("system.rewards.pinc.weight") == 2


@pytest.mark.slow
def test_a_finished_distillation_is_improved_and_exported_to_transformers(tiny):
    student = {"extends": "models/t5", "model": {"base": str(tiny(T5))}}
    student["train"] = {"max_steps": 1}
    student["search"] = {"beam": 1, "max_length_ratio": 0.1, "allow_loops": True}
    distil = {"name": "distil", "teacher": "lexicon", "student": student, "size": 4}
    stylekit.run(improving(None) | {"system": distil}, "start")
    stylekit.run(improving(Path("start"), method="dpo", learning_rate=0.01), "run")
    for folder in ("start", "run"):
        stylekit.export(folder, f"{folder}-plain", format="transformers")
        shutil.rmtree(folder)
    before, after = (load_file(f"{name}-plain/model.safetensors") for name in ("start", "run"))
    assert any(not torch.equal(before[name], after[name]) for name in before)


def test_text_in_the_source_style_is_enough(trained):
    recipe = improving(trained, ["pinc"])
    recipe["plugins"] = ["mine.py", "sources.py"]
    write("sources.py", SOURCES_ALONE)
    recipe["dataset"] = "sources"
    recipe["metrics"] = {"sparing": {}}
    recipe["train"] = {"dev_size": 2}
    assert stylekit.run(recipe, "run").training["statistics"]["preference_pairs"] > 0
    with pytest.raises(stylekit.StylekitError, match="no references, which 'chrf' reads"):
        stylekit.run(recipe, "other", overrides={"system.rewards": ["chrf"]})


def test_a_recipe_is_trained_first_and_each_source_keeps_its_controls(monkeypatch):
    rows = [f"say {n} now,speak {n} now,{('warm', 'cold')[n % 2]}" for n in range(60)]
    write("rows.csv", "\n".join(["new,old,tone", *rows]))
    recipe = improving(NETWORK, ["chrf"], rounds=1, size=6)
    recipe["dataset"] = {"name": "table", "path": "rows.csv", "columns": ["new", "old"]}
    recipe["dataset"]["controls"] = ["tone"]
    read = []
    learn = Trainer.train_step

    def watched(trainer, step):
        texts = trainer.batches.data.texts
        if trainer.as_in_search:
            sources = trainer.batches.data.pairs[:, 0]
            tokens = [trainer.features.source_tokens(texts, row) for row in sources]
            read.extend(map(trainer.features.tokenizer.join, tokens))
        return learn(trainer, step)

    monkeypatch.setattr(Trainer, "train_step", watched)
    stylekit.run(recipe, "run")
    assert any("start.transfer" in line.get("losses", ()) for line in log_of("run"))
    assert {source.split()[1] for source in read} == {"warm", "cold"}
    for source in read:
        _, tone, _, _, number, _ = source.split()
        assert tone == ("warm", "cold")[int(number) % 2]


def test_a_run_that_found_no_pair_says_so(trained):
    stylekit.run(improving(trained, ["source_bleu"], margin=100, rounds=1), "run")
    assert "No round found a preference pair" in succeeds("compare", "run")


@pytest.mark.parametrize(
    ("start", "rewards", "message"),
    [
        ("lexicon", ["pinc"], "system.start: `preference` cannot train this 'lexicon'. It has no"),
        ({"name": "distil", "teacher": "lexicon", "student": "lexicon"}, ["pinc"], "no weights"),
        (Path("nowhere"), ["pinc"], "nowhere is not a run folder"),
        (NETWORK, ["bleu"], "metrics.bleu would judge a system that it helped to train"),
        (NETWORK, {"pinc": {"weight": 0}}, "Give a metric whose weight is not 0"),
        (NETWORK, [{"weight": 2}], "Each item must be a name, or a table with one"),
        (NETWORK, {"pinc": {"wieght": 2}}, "Did you mean 'weight'"),
    ],
)
def test_a_mistake_is_refused_before_any_training(start, rewards, message, monkeypatch):
    monkeypatch.delattr(Trainer, "train_step")
    with pytest.raises(stylekit.StylekitError, match=message):
        stylekit.run(improving(start, rewards), "run")
    assert not Path("run/manifest.json").exists()


def test_an_unknown_reward_in_a_list_is_blamed_on_its_file():
    recipe = write("mine.toml", tomli_w.dumps(improving(NETWORK, ["pnic"])))
    with pytest.raises(stylekit.StylekitError, match=r"mine.toml: system.rewards.pnic: .*'pinc'"):
        config_of(recipe)


def test_a_list_of_rewards_may_have_one_metric_twice():
    rewards = [{"name": "pinc", "weight": 2}, "chrf", {"name": "pinc"}]
    table = recipe_of(improving(NETWORK, rewards)).resolve().get("system.rewards")
    weights = {label: options["weight"] for label, options in table.items()}
    assert weights == {"pinc": 2, "chrf": 1, "pinc_3": 1}


def test_the_manuals_recipe_and_its_search_are_valid():
    recipe = write("mine.toml", "\n".join(code_blocks("docs/preference.md", "toml")[:2]))
    config = config_of(recipe)
    assert len(Tuning(recipe_of(recipe), config).space.dimensions) == 2
    assert list(config.get("system.rewards")) == ["discriminator", "similarity", "grammar"]


def test_it_passes_the_contract_kit_and_takes_a_dry_run():
    recipe = write("mine.toml", tomli_w.dumps(improving(NETWORK, ["pinc"])))
    assert "preference" in succeeds("check", recipe, "--built-ins")
