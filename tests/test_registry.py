import shutil

import pytest
from helpers import TOY, process, refusal, sets, succeeds, toy_with, write
from safetensors.torch import load_file

import stylekit

ADJUSTER = """
@stylekit.adjusters.register("{name}")
class Mine(stylekit.StyleAdjuster):
    def forward(self, states, mask, previous, style):
        return {result}
"""


@pytest.fixture
def gated(tmp_path):
    succeeds("new", "adjuster", "gated")
    return write(tmp_path / "small.toml", f'extends = ["gated.toml", "{TOY}"]')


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
    assert process(*arguments, "--trust-plugins").stdout == expected


def test_a_local_name_holds_for_its_recipe_alone(gated):
    succeeds("check", gated)
    succeeds("check", gated)
    assert "no adjuster called 'gated'" in refusal("check", TOY, *sets("model.adjuster=gated"))


def test_a_name_taken_twice_names_both_sources(tmp_path):
    recipe = toy_with(tmp_path, plugin=ADJUSTER.format(name="style_matrix", result="states"))
    message = refusal("check", recipe)
    assert "mine.py" in message
    assert "from stylekit 0." in message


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
            "of a str a token",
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


def test_a_broken_package_harms_only_its_users(tmp_path, monkeypatch):
    write(tmp_path / "site/bad.py", "raise RuntimeError('no driver')")
    info = tmp_path / "site/bad-1.0.dist-info"
    write(info / "METADATA", "Metadata-Version: 2.1\nName: bad\nVersion: 1.0\n")
    write(info / "entry_points.txt", "[stylekit.adjusters]\nbad = bad:Bad\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    assert process("check", TOY).returncode == 0
    listed = process("list", "adjusters").stdout
    assert "bad  (broken)" in listed
    assert "attributes = 8" in listed
    message = process("check", TOY, *sets("model.adjuster=bad")).stderr
    assert "'bad' from bad 1.0 cannot be loaded: RuntimeError: no driver" in message


def test_every_public_name_resolves():
    assert all(getattr(stylekit, name) is not None for name in stylekit.__all__)
