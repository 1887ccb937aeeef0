"""What only a GPU can show. On a machine with one, every other test trains on it too."""

from pathlib import Path

import pytest
import torch
from helpers import TOY, assert_same_run, config_of, experiment_and_trainer

import stylekit
from stylekit.hardware import repeatable

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits_for_the_gpu():
    _, trainer = experiment_and_trainer(config_of(TOY, ["tagger=lexicon"]))
    with repeatable(threads=None):
        trainer.train_step(1)
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses = trainer.train_step(17)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert "style_alignment" in losses


@pytest.mark.parametrize("beam", [1, 4])
def test_a_gpu_and_a_cpu_write_the_same(trained, beam):
    sources = (trained / "outputs/test.new-old.source.txt").read_text().splitlines()
    on_gpu, on_cpu = (stylekit.load(trained, device=device) for device in ("cuda", "cpu"))
    assert on_gpu.transfer(sources, "old", beam=beam) == on_cpu.transfer(sources, "old", beam=beam)


def test_a_transformer_trains_to_the_same_weights_twice():
    recipe = {"extends": [str(TOY), "models/transformer"], "train": {"max_steps": 8}}
    for folder in ("first", "second"):
        stylekit.run(recipe, folder)
    assert_same_run(Path("first"), Path("second"))
