import json
import os
import shutil
from pathlib import Path

import pytest
from forking import forked
from helpers import TOY, cli, on_toy_data, refusal, sets, succeeds, toy_with, write
from safetensors.torch import load_file

import stylekit

ADJUSTER = """
@stylekit.adjusters.register("{name}")
class Mine(stylekit.StyleAdjuster):
    def forward(self, states, mask, previous, style):
        return {result}
"""
ONES = ADJUSTER.format(name="zeros", result="previous.repeat(1, 1, 2) * 0 + 1")


@pytest.fixture
def gated(tmp_path):
    succeeds("new", "adjuster", "gated")
    return on_toy_data(tmp_path / "gated.toml")


@pytest.mark.slow
def test_a_local_adjuster_trains_and_its_run_can_move(gated, tmp_path):
    succeeds("run", gated, "--out", "run")
    succeeds("run", gated, "--out", "shorter", *sets("train.max_steps=1"))
    gates = [load_file(f"{run}/model.safetensors") for run in ("run", "shorter")]
    assert not gates[0]["adjuster.gate.weight"].equal(gates[1]["adjuster.gate.weight"])

    (tmp_path / "gated.py").unlink()
    shutil.move("run", "moved")
    arguments = ("transfer", "moved", "moved/outputs/test.new-old.source.txt", "--to", "old")
    assert "--trust-plugins" in refusal(*arguments)
    expected = (tmp_path / "moved/outputs/test.new-old.txt").read_text()
    assert forked(*arguments, "--trust-plugins").stdout == expected


def test_a_local_name_holds_for_its_recipe_alone(gated):
    succeeds("check", gated)
    succeeds("check", gated)
    assert "no adjuster called 'gated'" in refusal("check", TOY, *sets("model.adjuster=gated"))


def test_two_outside_plugins_with_one_name_are_both_named(tmp_path):
    recipe = toy_with(tmp_path, plugin=ADJUSTER.format(name="film", result="states"))
    write(tmp_path / "other.py", "import stylekit" + ADJUSTER.format(name="film", result="mask"))
    message = refusal("check", recipe, *sets("plugins=['other.py']", "model.adjuster=film"))
    assert "mine.py" in message
    assert "other.py" in message


def origin_of(run, name):
    return json.loads(Path(run, "manifest.json").read_text())["origins"]["adjuster"][name]


def test_a_recipes_own_file_wins_over_a_built_in_and_its_run_never_falls_back(tmp_path):
    recipe = toy_with(tmp_path, "model.adjuster = 'zeros'", ONES)
    assert "mine.py is used in place of the built-in" in cli("run", recipe, "--out", "run").stderr
    assert origin_of("run", "zeros") == str(tmp_path / "mine.py")
    assert "--trust-plugins" in refusal("transfer", "run", "--to", "old")
    assert succeeds("transfer", "run", "--to", "old", "--trust-plugins", stdin="the king")
    assert "in place of" not in cli("check", TOY, *sets("model.adjuster=zeros")).stderr


@pytest.mark.slow
def test_a_programs_class_wins_over_a_built_in_but_not_in_a_run_made_with_that(request):
    def run(out, seed):
        return stylekit.run(
            TOY, out, overrides={"model.adjuster": "zeros", "seed": seed}, resume=True
        )

    def rewrite(run):
        sources = Path(run, "outputs/test.new-old.source.txt").read_text().splitlines()
        return stylekit.load(run).transfer(sources, "old")

    built_in, calls = run("built_in", 1), []
    request.addfinalizer(lambda: stylekit.adjusters.forget(__name__))

    @stylekit.adjusters.register("zeros")
    class Mine(stylekit.StyleAdjuster):
        def forward(self, states, mask, previous, style):
            calls.append(style)
            return previous.repeat(1, 1, 2)

    assert (
        rewrite("built_in") == run("built_in", 1).outputs("new-old") == built_in.outputs("new-old")
    )
    assert (calls, origin_of("built_in", "zeros")) == ([], "built-in")
    assert run("own", 2).outputs("new-old") == rewrite("own")
    assert (bool(calls), origin_of("own", "zeros")) == (True, __file__)
    assert "seeds" not in succeeds("compare", "built_in", "own")
    stylekit.adjusters.forget(__name__)
    for attempt in (lambda: rewrite("own"), lambda: run("own", 2)):
        with pytest.raises(stylekit.StylekitError, match=r"test_registry\.py, and is not here"):
            attempt()


@pytest.mark.slow
def test_an_installed_package_wins_over_a_built_in(tmp_path):
    write(tmp_path / "site/theirs.py", "import stylekit" + ONES)
    info = tmp_path / "site/theirs-1.0.dist-info"
    write(info / "METADATA", "Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    write(info / "entry_points.txt", "[stylekit.adjusters]\nzeros = theirs:Mine\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = forked("run", TOY, *sets("model.adjuster=zeros"), "--out", "run", env=environment)
    assert "'zeros' from theirs 1.0 is used in place of the built-in" in done.stderr
    assert origin_of("run", "zeros") == "theirs 1.0"
    assert "from theirs 1.0, and is not here" in refusal("transfer", "run", "--to", "old")


@pytest.mark.parametrize(
    ("plugin", "expected"),
    [
        ("import nothing_like_this", "mine.py cannot be loaded: ModuleNotFoundError"),
        ("raise SystemExit(0)", "mine.py cannot be loaded: SystemExit"),
        ("def broken(:", "mine.py cannot be loaded: SyntaxError"),
        ("@stylekit.adjusters.register('mine')\nclass A: ...", "stylekit.StyleAdjuster"),
        (ADJUSTER.format(name="mine", result="1 / 0"), "'mine' failed at"),
        (ADJUSTER.format(name="mine", result="states[:, :1]"), "must return the shape"),
        (ADJUSTER.format(name="mine", result="previous.flip(1).repeat(1, 1, 2)"), "later words"),
        (
            ADJUSTER.format(name="mine", result="states.mean(1, True) + 0 * previous[..., :1]"),
            "Padding must be masked",
        ),
    ],
)
def test_a_broken_local_plugin_is_named(tmp_path, plugin, expected):
    assert expected in refusal("run", toy_with(tmp_path, "model.adjuster = 'mine'", plugin))


@pytest.mark.parametrize(
    ("kind", "method", "expected"),
    [
        ("dataset", "load(self): return []", "must return a stylekit.Corpus"),
        (
            "dataset",
            "load(self): return stylekit.Corpus('ab', [{}], [], [])",
            "must be stylekit.Ex",
        ),
        ("tagger", "tag(self, sentences): return None", "must give a list for each sentence"),
        (
            "tagger",
            "tag(self, rows): return [list(enumerate(r)) for r in rows]",
            "with one str for each token",
        ),
        ("metric", "statistics(self, task, outputs): return 1 / 0", "'mine' failed at"),
    ],
)
def test_what_a_plugin_returns_is_checked_before_training(tmp_path, kind, method, expected):
    plugin = f"@stylekit.{kind}s.register('mine')\nclass A(stylekit.{kind.title()}):\n def {method}"
    toml = "[metrics.mine]" if kind == "metric" else f"{kind} = 'mine'"
    assert expected in refusal("run", toy_with(tmp_path, toml, plugin), "--out", "run")
    assert not (tmp_path / "run/log.jsonl").exists()


def test_a_corpus_takes_generators_and_a_lone_reference():
    rows = (stylekit.Example({"a": "one"}, {"b": "uno"}) for _ in range(2))
    task = stylekit.Corpus(["a", "b"], [], [], rows).task("test", stylekit.Direction("a", "b"))
    assert task.references == [["uno"], ["uno"]]


@pytest.mark.slow
def test_a_broken_package_harms_only_its_users(tmp_path, monkeypatch):
    write(tmp_path / "site/bad.py", "raise RuntimeError('no driver')")
    info = tmp_path / "site/bad-1.0.dist-info"
    write(info / "METADATA", "Metadata-Version: 2.1\nName: bad\nVersion: 1.0\n")
    write(info / "entry_points.txt", "[stylekit.adjusters]\nbad = bad:Bad\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    assert forked("check", TOY).returncode == 0
    listed = forked("list", "adjusters").stdout
    assert "bad  (broken)" in listed
    assert "attributes = 8" in listed
    message = forked("check", TOY, *sets("model.adjuster=bad")).stderr
    assert "'bad' from bad 1.0 cannot be loaded: RuntimeError: no driver" in message


def test_every_public_name_resolves():
    assert all(getattr(stylekit, name) is not None for name in stylekit.__all__)
