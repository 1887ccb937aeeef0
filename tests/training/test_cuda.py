"""What only a GPU can show. On a machine with one, every other test trains on it too."""

import pytest
import torch
from helpers import TOY

import stylekit
from stylekit.experiments.experiment import ModelExperiment
from stylekit.hardware import repeatable
from stylekit.recipe.recipe import read_recipe
from stylekit.runs.folder import RunFolder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits_for_the_gpu():
    recipe = read_recipe(TOY, ["tagger=lexicon"])
    experiment = ModelExperiment(recipe, recipe.load_corpus(), RunFolder("run"))
    trainer = experiment.system.trainer(experiment.corpus, experiment.fitting)
    with repeatable(threads=None):
        trainer.assembly.take_step(1)
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses, _ = trainer.assembly.take_step(17)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert "style_alignment" in losses


@pytest.mark.parametrize("beam", [1, 4])
def test_a_gpu_and_a_cpu_write_the_same(trained, beam):
    sources = (trained / "outputs/test.new-old.source.txt").read_text().splitlines()
    on_gpu, on_cpu = (stylekit.load(trained, device=device) for device in ("cuda", "cpu"))
    assert on_gpu.transfer(sources, "old", beam=beam) == on_cpu.transfer(sources, "old", beam=beam)
