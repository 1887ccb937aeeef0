"""How long a run should take on this machine, from the speed of a few matrix products."""

import time
from typing import NamedTuple

import torch

from stylekit.data.budget import steps_by_data
from stylekit.hardware import choose_precision
from stylekit.init.profile import Profile
from stylekit.recipe.config import Config


class Cost(NamedTuple):
    """A model's work, as the GFLOP that a plain matrix product does in the same time on a CPU."""

    training: float  # for each token of a batch
    rewriting: float  # for each word of a beam's rewrite
    pieces: float  # tokens for each word, with padding


COSTS = {
    "models/t5": Cost(0.52, 0.5, 1.35),
    "models/bart": Cost(1.1, 1.2, 1.1),
    "models/lstm": Cost(0.04, 0.03, 1.1),
    "models/unpaired": Cost(0.13, 0.03, 1.1),
}
JUDGING = 2.0  # for each word that the pretrained judges read
DEV_SCORES = 4 / 3  # four, each greedy and so a third of a beam's cost
GPU_STEP = 0.05  # seconds, which launching its kernels takes however fast they are; not measured
START = 30  # seconds, to load the data and the models


def estimate(config: Config, model: str, data: Profile, device: torch.device) -> tuple[int, float]:
    """Return about how many steps the shipped `model` takes, and how many minutes in all."""
    cost = COSTS[model]
    train = config.system.options["train"]
    per_epoch = data.pairs * (data.length * cost.pieces + 1) / train.batch_tokens
    steps = train.max_steps or steps_by_data(per_epoch, data.new_share, train.max_epochs)
    lower = torch.bfloat16 if choose_precision("auto", device) == "bf16" else torch.float32
    step = train.batch_tokens * cost.training / _speed(lower, device)
    dev = DEV_SCORES * min(train.dev_size, data.tests)
    work = (data.tests + dev) * cost.rewriting + min(config.judge_sample or 0, data.tests) * JUDGING
    seconds = steps * max(step, GPU_STEP if device.type == "cuda" else 0)
    return steps, (START + seconds + work * data.length / _speed(torch.float32, device)) / 60


def _speed(dtype: torch.dtype, device: torch.device) -> float:
    """GFLOP a second."""
    rows, weights = (torch.ones(n, 768, dtype=dtype, device=device) for n in (512, 2048))
    times = []
    for _ in range(12):
        started = time.perf_counter()
        (rows @ weights.T)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * rows.numel() * len(weights) / sorted(times)[len(times) // 2] / 1e9
