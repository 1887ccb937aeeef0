"""`stylekit export`, against plain transformers."""

from pathlib import Path

import pytest
import torch
import transformers
from helpers import TOY, refusal, succeeds
from safetensors.torch import load_file, save_file
from tiny_models import BART, T5

import stylekit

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
    for text, ours in zip(TEXTS, model.transfer(TEXTS, "old"), strict=True):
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
        assert reason in refusal("export", run, "--to", "old", "--out", "plain")
        assert not list(Path().glob("*plain*")) + list(Path().glob(".export*"))
