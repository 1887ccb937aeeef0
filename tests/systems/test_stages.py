"""`pipeline`, `distil` and `run`: systems that are made of others."""

import json
import shutil
import weakref
from pathlib import Path

import pytest
from helpers import FIXTURES, REVIEWS, TOY, cli, config_of, refusal, sets, succeeds, write
from tiny_models import BERT

import stylekit
from stylekit.neural.training.trainer import Trainer

PLUGINS = """
from pathlib import Path
import stylekit

@stylekit.systems.register("flatten")
class Flatten(stylekit.System):
    def rewrite(self, texts, to):
        with Path("asked.txt").open("a") as asked:
            asked.writelines(f"{text}\\n" for text in texts)
        words = "awful", "great", "sad", "happy"
        flat = [" ".join("some" if w in words else w for w in text.split()) for text in texts]
        return [stylekit.NoRewrite(t, "refused") if "coffee" in t else t for t in flat]

@stylekit.metrics.register("watch")
class Watch(stylekit.Metric):
    def prepare(self, corpus):
        with Path("judged.txt").open("a") as judged:
            judged.write(corpus.hashes()["train"] + "\\n")

    def statistics(self, task, outputs):
        return [0.0] * len(outputs)
"""
SMALL = """
extends = "models/lstm"
tagger = "none"
model = { embedding = 16, hidden = 32 }
losses = { reconstruction = false, content_alignment = false, style_alignment = false }
[train]
max_steps = 120
batch_tokens = 200
learning_rate = 0.02
warmup_steps = 10
unknown_count = 0
checkpoint_steps = 30
dev_steps = 120
"""


def recipe(toml):
    write(Path("plugins.py"), PLUGINS)
    write(Path("small.toml"), SMALL)
    return write(Path("mine.toml"), f'extends = "{REVIEWS}"\nplugins = ["plugins.py"]\n{toml}')


@pytest.mark.slow
def test_strap_learns_to_put_back_what_its_first_stage_takes_away():
    mine = recipe(
        'system = { name = "pipeline", stages = ["flatten", "small.toml"], restore = true }'
    )
    result = stylekit.run(mine, "run")
    outputs = result.outputs("bad-good")
    sources = Path("run/outputs/test.bad-good.source.txt").read_text().splitlines()
    assert [not output for output in outputs] == ["coffee" in source for source in sources]
    assert all("great" in output or "happy" in output for output in outputs if output)
    assert " refused)" in succeeds("compare", "run")
    assert 0 < result.training["statistics"]["failed"] < 150
    assert '"2.transfer"' in Path("run/log.jsonl").read_text()
    Path("small.toml").unlink()
    assert stylekit.load("run", trust_plugins=True).transfer(sources, "good") == outputs
    reranked = {"rerank.pinc.weight": 1e4, "system.stages.2.search.prune": False}
    reranked["system.stages.2.search.beam"] = 8
    model = stylekit.load("run", trust_plugins=True, overrides=reranked)
    assert model.transfer(sources, "good") != outputs


@pytest.mark.slow
def test_a_student_learns_from_the_filtered_pairs_in_stages_that_resume(monkeypatch):
    mine = recipe("""
metrics.watch = true
[system]
name = "distil"
teacher = { name = "pipeline", stages = ["lexicon"] }
student = "small.toml"
filters = [{ name = "source_bleu", tokenize = "none" }]
max.source_bleu = 99
""")
    whole = stylekit.run(mine, "whole")
    assert whole.scores["all"]["bleu"] > 95
    counts = whole.training["statistics"]
    assert counts["asked"] == 600 == counts["kept"] + counts["dropped_by_source_bleu"]
    pairs = json.loads(Path("whole/system/pairs.json").read_text())
    assert 0 < len(pairs) == counts["kept"] < 600
    assert not [pair for pair in pairs if "we saw" in str(pair)]
    own = json.loads(Path("whole/manifest.json").read_text())["data"]["train"]
    assert set(Path("judged.txt").read_text().split()) == {own}

    learn, steps = Trainer.train_step, []
    monkeypatch.setattr(Trainer, "train_step", lambda s, n: learn(s, n) if n < 65 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stylekit.run(mine, "cut")
    changed = sets("system.student.model.hidden=8")
    message = refusal("run", mine, "--out", "cut", "--resume", *changed)
    assert "system.student.model.hidden was 32 and is now 8" in message
    monkeypatch.setattr(Trainer, "train_step", lambda s, n: steps.append(n) or learn(s, n))
    monkeypatch.setattr(stylekit.systems.get("lexicon"), "rewrite", None)
    stylekit.run(mine, "cut", resume=True)
    assert steps[0] == 61
    first, second = (Path(run, "system/student/model.safetensors") for run in ("whole", "cut"))
    assert first.read_bytes() == second.read_bytes()


def test_the_teachers_first_rewrites_of_each_direction_are_shown_first_and_paid_for_once(caplog):
    mine = recipe('system = { name = "distil", teacher = "flatten", student = "lexicon" }')
    with caplog.at_level("INFO", "stylekit"):
        stylekit.run(mine, "run", overrides={"system.size": 20})
    shown = [message for message in caplog.messages if "first rewrites" in message]
    asked = Path("asked.txt").read_text().splitlines()
    assert len(asked) == len(set(asked)) == 40
    for message, sources in zip(shown, (asked[:8], asked[8:16]), strict=True):
        assert [line.strip() for line in message.splitlines()[1::2]] == sources


def test_the_teacher_is_out_of_memory_when_the_student_trains(monkeypatch):
    teachers, alive = weakref.WeakSet(), []
    monkeypatch.setattr(stylekit.System, "fit", lambda self, *_: teachers.add(self))
    lexicon = stylekit.systems.get("lexicon")
    fit = lexicon.fit
    monkeypatch.setattr(lexicon, "fit", lambda *given: alive.append(len(teachers)) or fit(*given))
    stylekit.run(recipe('system = { name = "distil", teacher = "flatten", student = "lexicon" }'))
    assert alive == [0]


def test_check_takes_only_a_step_of_each_stage():
    mine = recipe('system = { name = "distil", teacher = "flatten", student = "small.toml" }')
    done = cli("check", mine, *sets("system.student.train.max_steps=1000000"))
    assert "After a dry run: " in done.stderr
    assert len(Path("asked.txt").read_text().splitlines()) < 50


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (['filters=["accuracy"]', "min.accuracy=50"], "would judge a system that it helped"),
        (['filters=["chrf"]', "min.chrf=50"], "reads references"),
        (['filters=["pinc"]'], "The filter 'pinc' needs a limit"),
        (["min.pinc=1"], "system.min names 'pinc', which is not in system.filters"),
        (['filters=["pinc"]', "min.pinc=101"], "None of the teacher's rewrites is left"),
        (['filters="pinc"'], "Expected a list of metrics"),
        (['filters=["pinc", { name = "pinc", case = 1 }]'], "system.filters.2.case: Unknown key"),
        (["student.model.hiden=3"], "system.student.model.hiden: Unknown key"),
        (["student.losses.transfer=false"], "In one of its stages, losses"),
        (["student=yelp"], 'write { extends = "yelp" }'),
        (["student.train.max_minutes=1"], "A stage's budget is in steps"),
        (["student=models/t6"], "Did you mean 'models/t5'"),
        (["student=circle.toml"], "extend a recipe that holds them"),
        ([f"student={TOY}"], "Add it to this one's `plugins`"),
    ],
)
def test_a_mistake_in_a_stage_is_named(settings, expected):
    mine = recipe('system = { name = "distil", teacher = "lexicon", student = "small.toml" }')
    write(Path("circle.toml"), 'system = { name = "pipeline", stages = ["circle.toml"] }')
    assert expected in refusal("run", mine, *sets(*(f"system.{each}" for each in settings)))


def test_an_item_of_a_list_of_plugins_is_changed_by_its_number():
    mine = recipe('system = { name = "pipeline", stages = ["lexicon", "lexicon"] }')
    stages = config_of(mine, ["system.stages.2.ratio=9"]).system.options["stages"]
    assert [stage.options["ratio"] for stage in stages] == [4, 9]
    assert "Choose from: 1, 2" in refusal("check", mine, *sets("system.stages.3.ratio=9"))


@pytest.mark.slow
def test_a_finished_run_is_a_stage_and_must_stay_the_same():
    stylekit.run(TOY, "first", overrides={"system": "lexicon"})
    stages = '[{ name = "run", folder = "first", to = "old" }]'
    stylekit.run(TOY, "second", overrides=["system=pipeline", f"system.stages={stages}"])
    shutil.move("first", "moved")
    moved = {"system.stages.1.folder": "moved"}
    assert stylekit.load("second", overrides=moved).transfer(["you"], "new") == ["thou"]
    stylekit.run(TOY, "first", overrides={"system": "lexicon", "system.replace": False})
    assert "not the run that this one was made with" in refusal("transfer", "second", "--to", "old")


def test_a_stored_run_of_a_system_with_stages_still_opens():
    run = FIXTURES / "run_format_1_system"
    sources = (run / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load(run).transfer(sources, "old") == stylekit.Result(run).outputs("new-old")


def test_a_student_can_learn_to_write_the_originals():
    mine = recipe("""
[system]
name = "distil"
teacher = "flatten"
student = "lexicon"
targets = "originals"
""")
    stylekit.run(mine, "run")
    corpus = config_of(mine).load_corpus()
    pairs = json.loads(Path("run/system/pairs.json").read_text())
    assert any("some" in text for sources, _ in pairs for text in sources.values())
    for _, targets in pairs:
        ((style, (text,)),) = targets.items()
        assert text in corpus.texts("train", style)
    stylekit.run(mine, "both", overrides={"system.targets": "both"})
    assert len(json.loads(Path("both/system/pairs.json").read_text())) == 2 * len(pairs)
    one_way = sets('train.directions=["bad-good"]')
    assert "needs 'good-bad' too" in refusal("run", mine, *one_way, "--out", "one_way")


def test_a_filter_chooses_among_a_teachers_rewrites():
    plugin = """
import stylekit

@stylekit.systems.register("unsure")
class Unsure(stylekit.System):
    def rewrite(self, texts, to):
        return list(texts)

    def candidates(self, texts, to):
        return [[stylekit.Candidate(t, 0), stylekit.Candidate(f"oh {t}", -1)] for t in texts]

@stylekit.metrics.register("sighs")
class Sighs(stylekit.Metric):
    def statistics(self, task, outputs):
        return [100.0 * output.startswith("oh ") for output in outputs]

@stylekit.metrics.register("curt")
class Curt(stylekit.Metric):
    def statistics(self, task, outputs):
        return [100.0]
"""
    write(Path("unsure.py"), plugin)
    mine = recipe('system = { name = "distil", teacher = "unsure", student = "unsure" }')
    for weight, sighs in [(0.9, False), (1.1, True)]:
        settings = {"system.filters": ["sighs"], "system.rerank": {"sighs": weight}}
        stylekit.run(mine, str(weight), overrides=settings | {"plugins": ["unsure.py"]})
        pairs = json.loads(Path(f"{weight}/system/pairs.json").read_text())
        assert {"'oh " in str(targets) for _, targets in pairs} == {sighs}
    plugins = sets('plugins=["unsure.py"]')
    reranked = sets('system.filters=["pinc"]', "system.rerank={pinc=1}")
    for teacher in ("flatten", '{extends="small.toml", search.beam=1}'):
        alone = sets(f"system.teacher={teacher}")
        assert "nothing to choose among" in refusal("check", mine, *alone, *reranked, *plugins)
    curt = sets('system.filters=["curt"]', "system.rerank={curt=1}")
    assert "must score each output" in refusal("run", mine, *curt, *plugins)


def test_a_distilled_run_needs_nothing_of_its_teacher(tiny):
    shutil.copytree(tiny(BERT), "base")
    teacher = (
        '{ name = "pipeline", stages = ["flatten", { name = "edit", base = "base", steps = 1 }] }'
    )
    system = f'system = {{ name = "distil", teacher = {teacher}, student = "lexicon", size = 4 }}'
    mine = recipe("")
    write(mine, f'extends = "{TOY}"\nplugins = ["plugins.py"]\ntest_sample = 2\n{system}')
    run = stylekit.run(mine)
    shutil.rmtree("base")
    sources = (run.folder / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load(run).transfer(sources, "old") == run.outputs("new-old")
    assert "needs one to learn from" in refusal("run", mine, *sets("system.teacher=false"))
