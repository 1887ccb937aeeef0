"""`stylekit export`: for plain transformers, and for stylekit with none of the user's text."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers
from every_system import NAMES, small_recipe
from helpers import FIXTURES, ROOT, TOY, config_of, refusal, sets, succeeds, toy_with
from safetensors.torch import load_file, save_file
from tiny_models import BART, GPT2, SMOL, T5

import stylekit
from stylekit.experiments.export import for_transformers

QUICK = {"model": "seq2seq", "train.max_steps": 2, "train.dev_size": 1, "test_sample": 2}
QUICK |= {"search.beam": 1, "search.max_length_ratio": 0.1, "search.keep_unknown": False}
TEXTS = ["You gave the king bread.", "you </s> said so"]


@pytest.mark.parametrize(("name", "lora"), [(T5, False), (BART, 2)])
def test_generate_gives_the_runs_greedy_outputs(tiny, name, lora):
    run = stylekit.run(TOY, overrides=QUICK | {"model.base": tiny(name), "model.lora": lora}).folder
    weights = load_file(run / "model.safetensors")
    for key in (key for key in weights if key == "styles" or "lora_B" in key):
        weights[key] = torch.randn_like(weights[key])  # so that losing either would show
    save_file(weights, run / "model.safetensors")
    model = stylekit.load(run, trust_plugins=True)
    assert model.transfer(TEXTS, "old") != model.transfer(TEXTS, "new")

    assert "--to: new, old" in refusal("export", run, "--out", "plain", "--trust-plugins")
    succeeds("export", run, "--to", "old", "--out", "plain")
    tokenizer = transformers.AutoTokenizer.from_pretrained("plain")
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained("plain")
    texts = TEXTS if name == BART else TEXTS[:1]  # T5 cannot spell </s> in ordinary pieces
    for text, ours in zip(texts, model.transfer(texts, "old"), strict=True):
        written = network.generate(**tokenizer(text, return_tensors="pt"), max_length=16)
        assert tokenizer.decode(written[0], skip_special_tokens=True).startswith(ours)
        assert len(ours) > 9
    card = Path("plain/README.md").read_text()
    assert "It rewrites new as old" in card
    assert str(tiny(name)) not in card
    assert "is not empty" in refusal("export", run, "--to", "old", "--out", "plain")


@pytest.mark.slow
def test_other_models_say_why_they_cannot(trained, tiny):
    adjusted = QUICK | {"model.base": tiny(T5), "model.adjuster": "film"}
    runs = {
        "Only `seq2seq` models can be exported": trained,
        "Its adjuster 'film' runs at every step": stylekit.run(TOY, "a", overrides=adjusted).folder,
        "not one sequence-to-sequence": stylekit.run(
            TOY, "b", overrides={"system": "lexicon"}
        ).folder,
    }
    for reason, run in runs.items():
        assert reason in refusal("export", run, "--format", "transformers", "--out", "plain")
        assert not list(Path().glob("*plain*")) + list(Path().glob(".export*"))


def test_a_model_that_transformers_runs_differently_is_refused(tiny, monkeypatch):
    run = stylekit.run(TOY, overrides=QUICK | {"model.base": tiny(T5)}).folder
    monkeypatch.setattr(
        f"{for_transformers.__name__}._generated", lambda _, texts, __: ["?"] * len(texts)
    )
    assert "rewrites 2 of 2 test" in refusal("export", run, "--to", "old", "--out", "plain")
    assert not Path("plain").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_any_system_is_exported_without_text_or_paths_and_works_elsewhere(name, tiny, tmp_path):
    run = stylekit.run(small_recipe(name, tiny), "run")
    sources = Path("run/outputs/test.new-old.source.txt").read_text().splitlines()
    outputs = run.outputs("new-old")
    succeeds("export", "run", "--out", "shared")
    for folder in ("run", "inner"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.move("shared", "elsewhere")
    assert stylekit.load("elsewhere").transfer(sources, "old") == outputs

    corpus = config_of(TOY).load_corpus()
    private = [*sources, *corpus.texts("train", "new"), str(tmp_path.parent), str(ROOT)]
    files = [file for file in Path("elsewhere").rglob("*") if file.is_file()]
    assert not {"seen.safetensors", "toy.py", "pairs.json"} & {file.name for file in files}
    for file in (file for file in files if file.stat().st_size < 100_000):
        content = file.read_bytes().decode(errors="replace")
        assert not [text for text in private if text in content], file
    assert "is an export" in refusal("compare", "elsewhere")


HOARDER = """
@stylekit.systems.register("hoarder")
class Hoarder(stylekit.System):
    def __init__(self, *, forgets: bool = False):
        self.forgets, self.last = forgets, ""

    def fit(self, corpus, training):
        self.last = corpus.train[0].texts["old"]

    def rewrite(self, texts, to):
        return [self.last] * len(texts)

    def save(self, folder):
        (folder / "last.txt").write_text("a => " + self.last + "." * self.forgets)

    def load(self, folder):
        self.last = (folder / "last.txt").read_text().removeprefix("a => ")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "file"),
    [
        ("plugin", "last.txt"),
        ("chat", "examples.json"),
        ("prompted", "model.safetensors"),
        ("reranker", "rerankers.zip"),
    ],
)
def test_the_users_sentences_are_shared_only_on_their_word(kind, file, tiny):
    settings = {
        "plugin": lambda: {"system": "hoarder"},
        "chat": lambda: {
            "system": {"name": "chat", "base": str(tiny(SMOL)), "examples": 1, "max_tokens": 1}
        },
        "prompted": lambda: QUICK | {"model": "prompted", "model.base": tiny(GPT2)},
        "reranker": lambda: {"rerank.discriminator": {"steps": 1, "hidden": 4}},
    }[kind]()
    stylekit.run(toy_with(Path.cwd(), "test_sample = 1", HOARDER), "run", overrides=settings)
    export = "export", "run", "--out", "shared", "--trust-plugins"
    assert file in refusal(*export)
    assert not Path("shared").exists()
    succeeds(*export, "--with-sentences", "--to", "old")
    assert stylekit.load("shared", trust_plugins=True).styles == ["old"]
    assert [file.name for file in Path("shared").glob("plugins/*")] == ["mine.py"] * (
        kind == "plugin"
    )


def test_a_system_that_saves_itself_wrongly_is_refused():
    mine = toy_with(Path.cwd(), 'system = { name = "hoarder", forgets = true }', HOARDER)
    stylekit.run(mine, "run")
    assert "rewrite differently" in refusal("export", "run", "--out", "shared", "--trust-plugins")


def test_a_run_of_the_first_release_is_exported_and_its_export_is_scored():
    run = FIXTURES / "run_format_1_system"
    succeeds("export", run, "--out", "shared")
    sources = (run / "outputs/test.new-old.source.txt").read_text().splitlines()
    expected = stylekit.Result(run).outputs("new-old")
    assert stylekit.load("shared").transfer(sources, "old") == expected
    succeeds("evaluate", "shared", "--dataset", TOY, "--out", "scored", *sets("test_sample=2"))
