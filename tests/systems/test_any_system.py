"""What the engine does for a system of any kind."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from helpers import FIXTURES, REVIEWS, TOY, cli, config_of, refusal, sets, succeeds, toy_with, write

import stylekit

SYSTEMS = """
import json, os, random

OLD = {"you": "thou", "says": "saith", "has": "hath", "to": "unto"}

@stylekit.systems.register("learner")
class Learner(stylekit.System):
    fit_options = ("steps",)

    def __init__(self, context, *, steps: int = 4, end: str = "."):
        self.steps, self.end, self.known = steps, end, {}

    def fit(self, corpus, training):
        assert not corpus.test
        file = training.folder / "known.json"
        self.known = json.loads(file.read_text()) if file.exists() else {}
        for step in range(len(self.known) + 1, self.steps + 1):
            if os.environ.get("STOP_AT") == str(step):
                raise KeyboardInterrupt
            self.known = dict([*OLD.items()][:step])
            file.write_text(json.dumps(self.known))
            training.report(step, self.steps, {"left": 4 - step})
            training.score(step, self.steps)

    def rewrite(self, texts, to):
        known = self.known if to.name == "old" else {b: a for a, b in self.known.items()}
        return [" ".join(known.get(w, w) for w in t[:-1].split()) + self.end for t in texts]

    def candidates(self, texts, to):
        pairs = zip(texts, self.rewrite(texts, to))
        return [[stylekit.Candidate(new, 0), stylekit.Candidate(old, -1)] for old, new in pairs]

    def save(self, folder):
        stylekit.write_json(folder / "known.json", self.known)

    def load(self, folder):
        self.known = stylekit.read_json(folder / "known.json")

@stylekit.systems.register("odd")
class Odd(stylekit.System):
    def __init__(self, *, how: str):
        self.how = how

    def rewrite(self, texts, to):
        if self.how == "short":
            return texts[1:]
        if self.how == "broken":
            return [{}[text] for text in texts]
        if self.how == "shy":
            return [stylekit.NoRewrite(t, "refused") if "king" in t else t.upper() for t in texts]
        if self.how == "random":
            return [f"{text} {random.random()}" for text in texts]
        return [f"{text}\\n {to.description}{'+'.join(to.examples)}" for text in texts]
"""
TRUST = "--trust-plugins"


def recipe(toml):
    return toy_with(Path.cwd(), toml, SYSTEMS)


def rows(*arguments):
    return list(csv.DictReader(io.StringIO(succeeds("compare", *arguments, "--format", "csv"))))


def test_a_system_that_only_rewrites_goes_through_every_command():
    shutil.copy(FIXTURES / "quiet.py", ".")
    toml = f'extends = "{TOY}"\nplugins = ["quiet.py"]\nsystem = {{ name = "quiet", mark = "," }}'
    write(Path("quiet.toml"), toml)
    checked = cli("check", "quiet.toml")
    assert "'quiet' from" in checked.stderr
    assert "keeps its contract" in checked.stderr
    assert "[model" not in checked.stdout
    printed = succeeds("run", "quiet.toml", "--seeds", "1,2")
    assert "quiet (2 seeds)" in printed
    assert "does not beat copying" in printed
    run = Path("runs/quiet/seed-1")
    assert "Weights of" not in (run / "report.html").read_text()
    assert "finished already" in cli("run", "quiet.toml", "--out", run, "--resume").stderr
    assert "system.mark was ',' and is now ';'" in refusal(
        "run", "quiet.toml", "--out", run, "--resume", *sets("system.mark=;")
    )
    assert TRUST in refusal("transfer", run, "--to", "old")
    transfer = "transfer", run, "--to", "old", TRUST
    assert succeeds(*transfer, stdin="  Go! \n\nNo!\n") == "  Go, \n\nNo,\n"
    assert succeeds(*transfer, *sets("system.mark=?"), stdin="Go!\n") == "Go?\n"
    assert "has no beam" in refusal(*transfer, "--beam", "2")
    assert "cannot be replaced" in refusal(*transfer, *sets("system=lexicon"))
    assert "20 dev sentences" in succeeds("evaluate", run, "--split", "dev", "--out", "dev", TRUST)
    stylekit.run(run / "recipe.toml", "again")
    assert stylekit.Result("again").scores == stylekit.Result(run).scores


def test_a_system_that_learns_is_resumed_saved_and_loaded(monkeypatch):
    mine = recipe('system = "learner"')
    whole = stylekit.run(mine, "whole")
    assert whole.scores["all"]["bleu"] == pytest.approx(100)
    monkeypatch.setenv("STOP_AT", "3")
    assert cli("run", mine, "--out", "cut").exit_code == 130
    assert "not finished" in refusal("transfer", "cut", "--to", "old", TRUST)
    monkeypatch.setenv("STOP_AT", "1")  # which it must not come to again
    assert stylekit.run(mine, "cut", resume=True).outputs("all") == whole.outputs("all")
    assert Path("cut/log.jsonl").read_text() == Path("whole/log.jsonl").read_text()
    assert '"dev": {"bleu": 100' in Path("cut/log.jsonl").read_text()
    assert not Path("cut/work").exists()
    assert stylekit.load("cut", trust_plugins=True).transfer(["you says."], "old") == [
        "thou saith."
    ]
    changed = sets("system.steps=1")
    assert "Only a new run" in refusal("transfer", "cut", "--to", "old", TRUST, *changed)


def test_rerankers_choose_among_any_systems_candidates():
    mine = recipe('system = "learner"\nrerank.source_bleu.weight = 100')
    result = stylekit.run(mine)
    assert result.scores == result.copy_scores
    lines = ["you says to the king and a son."]
    assert stylekit.load(result.folder, trust_plugins=True).transfer(lines, "old") == lines
    one = recipe('system = { name = "odd", how = "shy" }\nrerank.source_bleu = true')
    assert "gives its rerankers no choice" in cli("run", one, "--out", "one").stderr


def test_a_search_tunes_a_system_and_its_winner_is_an_ordinary_run():
    mine = recipe('system = "learner"\ntune.space."system.steps".choice = [1, 4, 2]')
    assert "system.steps = 4" in cli("tune", mine, "--in-process").stderr
    assert stylekit.Result("searches/mine/best").scores["all"]["bleu"] == pytest.approx(100)
    assert len(list(Path("searches/mine/trials").glob("*/system"))) == 1
    idle = recipe('system = "learner"\ntune.space."model.hidden".choice = [1, 4]')
    assert "does not read this" in refusal("tune", idle, "--in-process", "--out", "idle")


@pytest.mark.parametrize(
    ("how", "expected"),
    [("short", "For 30 it gave 29"), ("broken", "The system 'odd' failed at")],
)
def test_a_faulty_system_is_named_and_leaves_nothing_in_the_way(how, expected):
    assert expected in refusal("run", recipe(f'system = {{ name = "odd", how = "{how}" }}'))
    succeeds("run", recipe('system = "learner"'))


def test_what_a_system_could_not_rewrite_is_counted_wherever_it_is_scored():
    result = stylekit.run(recipe('system = { name = "odd", how = "shy" }'))
    count = result.outputs("all").count("")
    sample = stylekit.run("mine.toml", "sample", overrides={"test_sample": 5})
    few = sample.outputs("all").count("")
    assert succeeds("compare", "runs", "sample").count(f"no rewrite for {few} of the 10 ") == 2
    searched = sets('tune.space."system.how".choice=["shy"]')
    assert (
        "Trial 1: It gave no rewrite" in cli("tune", "mine.toml", *searched, "--in-process").stderr
    )
    note = f"no rewrite for {count} of the 60 sentences ({count} refused)"
    assert count
    assert note in succeeds("compare", result.folder)
    assert note in (result.folder / "report.html").read_text()
    failures = json.loads((result.folder / "metrics.json").read_text())["failures"]["new-old"]
    assert all("king" in result.outputs("new-old")[int(line) - 1].source for line in failures)
    transfer = "transfer", result.folder, "--to", "old", TRUST
    done = cli(*transfer, stdin="a son\n the king\nbread\n")
    assert (done.exit_code, done.stdout) == (1, "A SON\n\nBREAD\n")
    assert "Line 2 has no rewrite: refused" in done.stderr
    assert succeeds(*transfer, "--keep-failed", stdin="a son\n the king\n") == "A SON\n the king\n"
    model = stylekit.load(result.folder, trust_plugins=True)
    assert model.transfer(["a son", "the king"], "old") == ["A SON", ""]


def test_the_timing_of_the_input_changes_no_output(monkeypatch):
    run = stylekit.run(recipe('system = { name = "odd", how = "random" }')).folder
    command = "transfer", run, "--to", "old", TRUST, "--batch-size", 4
    text = b"a son\n" * 10
    at_once = succeeds(*command, stdin=text)
    monkeypatch.setattr("stylekit.data.text.WINDOW", 7)  # so that it comes a line at a time
    assert succeeds(*command, stdin=text) == at_once
    assert cli(*command, stdin=text + b"\xff\n").stdout == at_once


def test_a_system_that_samples_follows_the_seed():
    mine = recipe('system = { name = "odd", how = "random" }')
    first, again, other = (
        stylekit.run(mine, str(n), overrides={"seed": seed}).outputs("all")
        for n, seed in enumerate((1, 1, 2))
    )
    assert first == again != other


def test_a_new_style_reaches_the_system_and_one_line_gives_one(trained):
    run = stylekit.run(recipe('system = { name = "odd", how = "echo" }')).folder
    assert succeeds("transfer", run, TRUST, "--describe", "a sage", stdin="Hi\n") == "Hi a sage\n"
    like = write(Path("like.txt"), "\ufeffOne.\r\n\r\nTwo.\r\n")
    assert succeeds("transfer", run, TRUST, "--like", like, stdin="Hi\n") == "Hi One.+Two.\n"
    assert "has no examples" in refusal("transfer", run, "--like", write(like, "\n"))
    assert "one of --to" in refusal("transfer", run, "--to", "old", "--describe", "a sage")
    assert "one of --to" in refusal("transfer", run)
    assert "only the styles of its corpus" in refusal(
        "transfer", trained, TRUST, "--describe", "a sage", stdin="you\n"
    )


def test_the_later_of_a_system_and_a_model_is_built():
    write(Path("system.toml"), f'extends = "{TOY}"\nsystem = "lexicon"')
    write(Path("model.toml"), 'extends = "system.toml"\nmodel.name = "dual_encoder"')
    assert config_of("system.toml").system.name == "lexicon"
    assert config_of("model.toml").system.name == "neural"
    assert config_of("system.toml", ["system=false"]).system.name == "neural"
    unread = cli(
        "check", "system.toml", *sets("model.hidden=8", "train.epochs=1", "train.dev_size=3")
    )
    assert "does not read model, train.epochs." in unread.stderr


@pytest.mark.slow
def test_a_sample_is_compared_with_whole_test_sets_on_its_own_sentences():
    base = {"system": "lexicon", "system.replace": False, "metrics.chrf": True}
    stylekit.run(REVIEWS, "whole", overrides=base)
    stylekit.run(REVIEWS, "alone", overrides=base | {"test_sample": 6})
    stylekit.run(REVIEWS, "larger", overrides={"system": "lexicon", "test_sample": 11})
    found = rows("whole", "larger", "alone", "--baseline", "alone")
    assert len({row["test_set"] for row in found}) == 3  # two directions, and both together
    of = {
        name: [row for row in found if row["system"].endswith(f"({name})")]
        for name in ("whole", "alone", "larger")
    }
    assert len(of["whole"]) == 12
    for cut, sampled in zip(of["whole"], of["alone"], strict=True):
        for column in ("score", "low", "high"):
            assert float(cut[column]) == pytest.approx(float(sampled[column]), abs=0.01)
        assert cut["p"] == "1.0"
    assert "scored here on 12 of its 40 sentences" in of["whole"][0]["notes"]
    assert all(row["p"] for row in of["larger"])
    assert "20 test sentences" in succeeds("compare", "whole")


def test_prepare_writes_the_splits_that_score_reads_back():
    mine = toy_with(Path.cwd(), "test_sample = 7")
    succeeds("prepare", mine, "--out", "splits")
    lengths = {file.name: len(file.read_text().splitlines()) for file in Path("splits").iterdir()}
    assert lengths["train.new-old.source.txt"] == lengths["train.old.txt"] == 600
    assert (lengths["dev.old-new.reference0.txt"], lengths["test.new-old.source.txt"]) == (20, 7)
    output = "splits/test.new-old.reference0.txt"
    scores = succeeds("score", "--dataset", mine, "--output", output, "--to", "old", "--json")
    assert json.loads(scores)["bleu"]["score"] == pytest.approx(100)
    succeeds("prepare", mine, "--out", "splits")
    assert "would replace" in refusal("prepare", TOY, "--out", "splits")


def test_a_metric_and_a_loss_can_each_appear_twice():
    toml = """
metrics.cased = { name = "bleu", tokenize = "char" }
losses.again = { name = "transfer", weight = 0.5 }
train.keep_best = "cased"
"""
    result = stylekit.run(mine := toy_with(Path.cwd(), toml))
    assert result.scores["all"]["cased"] != result.scores["all"]["bleu"]
    assert "tok:char" in result.signatures["all"]["cased"]
    assert list(result.training["dev"]) == ["cased"]
    losses = json.loads((result.folder / "log.jsonl").read_text().splitlines()[0])["losses"]
    assert losses["again"] == losses["transfer"]
    assert stylekit.run(mine, resume=True).scores == result.scores
    assert "cased" not in config_of(mine, ["metrics.cased=false"]).metrics
    assert "no metric called 'blue'" in refusal("check", mine, *sets("metrics.cased.name=blue"))


def test_a_plugins_own_option_called_name_is_still_its_option():
    plugin = """
@stylekit.metrics.register("named")
class Named(stylekit.Metric):
    def __init__(self, *, name: str = ""): ...
    def statistics(self, task, outputs): ...
"""
    part = config_of(toy_with(Path.cwd(), 'metrics.named.name = "bleu"', plugin)).metrics["named"]
    assert (part.name, part.options) == ("named", {"name": "bleu"})
