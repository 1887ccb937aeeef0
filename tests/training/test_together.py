"""Accumulated batches, and one run in real processes under torchrun, by gloo on loopback."""

import os
import socket
import sys
from pathlib import Path

import pytest
import torch
from forking import python
from helpers import TOY, config_of, experiment_and_trainer, refusal, sets, succeeds, toy_with, write
from safetensors.torch import load_file

import stylekit
from stylekit.runs.log import read_log

# A loss with weights of its own, which sit out every other step.
KILLER = """
import os, signal

@stylekit.losses.register("killer")
class Killer(stylekit.Loss):
    def __init__(self, counts):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def forward(self, step):
        if step.number == 5 and os.environ.get("RANK") == "1" and os.path.exists("kill"):
            os.remove("kill")
            os.kill(os.getpid(), signal.SIGKILL)
        return self.weight**2 * step.encoded.content.square().mean()
"""
SETTINGS = ["train.precision=fp32", "train.checkpoint_steps=3", "train.dev_size=2", "test_sample=4"]


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    launch += " --start-method fork --run-path"  # so that neither process imports torch again
    script = Path(stylekit.__file__).with_name("__main__.py")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    return python(
        "-m", "torch.distributed.run", *launch.split(), script, *arguments, env=environment
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named for Linux")
def test_two_processes_killed_and_resumed_equal_one_that_accumulates(tmp_path):
    recipe = toy_with(tmp_path, "losses.killer.share = 0.5", KILLER)
    run = ["run", recipe, *sets(*SETTINGS, "train.device=cpu")]
    succeeds(*run, "--out", "alone", *sets("train.accumulate=4"))

    write("kill", "")
    together = [*run, "--out", "together", "--resume", *sets("train.accumulate=2")]
    assert torchrun(*together).returncode != 0
    assert "Set it to 4 divided by their number" in refusal(*together)
    done = torchrun(*together)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Resuming after step 3") == 1
    assert (done.stdout + done.stderr).count("Saved in together") == 1

    alone, both = (stylekit.Result(folder) for folder in ("alone", "together"))
    weights = (load_file(each.folder / "model.safetensors") for each in (alone, both))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    assert alone.training["tokens"] == both.training["tokens"]
    steps = [
        [line["step"] for line in read_log(each.folder / "log.jsonl")] for each in (alone, both)
    ]
    assert steps[0] == steps[1]


def trainer_with(*settings):
    config = config_of(TOY, ["train.precision=fp32", "train.clip_norm=false", *settings])
    return experiment_and_trainer(config)[1]


def gradient(trainer, step):
    found = []
    weights = trainer.model.embeddings.parameters()
    trainer.optimizer.step = lambda: found.append(next(weights).grad.clone())
    trainer.train_step(step)
    return found[0]


def test_an_accumulated_gradient_is_the_mean_of_its_batches():
    plain = [f"losses.{name}=false" for name in ("content_alignment", "style_alignment")]
    plain.append("losses.reconstruction=false")
    apart = trainer_with(*plain)
    expected = (gradient(apart, 3) + gradient(apart, 4)) / 2
    torch.testing.assert_close(gradient(trainer_with(*plain, "train.accumulate=2"), 2), expected)


def test_an_epoch_is_the_same_text_however_many_batches_a_step_has():
    budget = ["train.max_steps=false", "train.epochs=3"]
    one, three = (trainer_with(*budget, f"train.accumulate={n}") for n in (1, 3))
    assert one.total_steps == 3 * three.total_steps


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--seeds", "1,2"], "one run at a time"),
        (sets("system=lexicon"), "Only a [model] trains under torchrun"),
        (sets("train.device=cuda:1"), "each process has a GPU of its own"),
    ],
)
def test_what_cannot_be_shared_is_refused_before_any_connection(monkeypatch, more, message):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert message in refusal("run", TOY, *more)
    assert not Path("runs").exists()
