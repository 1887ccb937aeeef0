"""Every model and fine-tuned system runs on a stand-in for the second of two GPUs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import REVIEWS, ROOT, TOY, write
from tiny_models import BERT, GPT2, SMOL, T5

import stylekit
from stylekit.registry import built_ins

pytestmark = pytest.mark.skipif(
    not torch.__version__.startswith("2.13.0+cpu") or not shutil.which("g++"),
    reason="the stand-in needs g++, and the CPU build of torch 2.13",
)
ANY_RUN = ["train.device=cuda:1", "train.dev_size=1", "test_sample=2"]
BRIEF = ["train.max_steps=1", "search.max_length_ratio=0.1", "search.beam=1"]
LIKELIHOOD = ["losses.content_alignment=false", "losses.style_alignment=false"]
SMALL = ["model.embedding=8", "model.hidden=8", *LIKELIHOOD]
GUIDES = ["rerank.discriminator.steps=1", "rerank.likelihood.steps=1", "search.beam=2"]


@pytest.mark.slow
def test_no_model_mixes_devices_or_waits_more_than_once_a_word(tiny):
    cases = {
        "dual_encoder": (REVIEWS, ["losses.policy_gradient.helper_steps=1", *GUIDES]),
        "ce_s2s": (TOY, [*SMALL, "losses.reconstruction=false", 'train.directions=["new-old"]']),
        "style_embedding": (TOY, [*SMALL, "losses.adversary.hidden=8"]),
        "delete_refill": (
            TOY,
            ["model.refiller.decoder=transformer", "model.refiller.hidden=8", *LIKELIHOOD],
        ),
        "seq2seq": (TOY, [f"model.base={tiny(T5)}", "model.lora=2", *LIKELIHOOD]),
        "prompted": (TOY, [f"model.base={tiny(GPT2)}", f"metrics.perplexity.model={tiny(GPT2)}"]),
    }
    assert set(cases) == set(built_ins(stylekit.models))
    models = {
        name: (str(recipe), [f"model.name={name}", *ANY_RUN, *BRIEF, *settings])
        for name, (recipe, settings) in cases.items()
    }
    chat = ["system=chat", f"system.base={tiny(SMOL)}", "system.lora=2", "system.batch_size=3"]
    chat += ["system.max_tokens=2", "system.precision=fp32"]
    edit = ["system=edit", f"system.base={tiny(BERT)}"]
    systems = {
        name: (str(TOY), [*settings, *ANY_RUN, "system.steps=2"])
        for name, settings in {"chat": chat, "edit": edit}.items()
    }
    file = write("cases.json", json.dumps({"models": models, "systems": systems}))
    # A new interpreter, since the stand-in must be installed before stylekit is imported.
    command = [sys.executable, ROOT / "tests/second_device.py", file]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.splitlines() == ["refuses mixed devices", *(f"{n} cuda:1" for n in cases)]
    found = json.loads(Path("found.json").read_text())
    assert found["batch sizes"]["chat"] == [3, 3]
    assert len(found["batch sizes"]["edit"]) == 2
    waits = found["waits"]
    assert 0 < waits.pop("policy gradient") < 60
    assert {name: max(each.values()) for name, each in waits.items()} == dict.fromkeys(cases, 1)
