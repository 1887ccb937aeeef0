"""How long a run should take on this machine, from the speed of a few matrix products."""

import math
import time
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch

from stylekit.data.budget import steps_by_data
from stylekit.hardware import choose_precision
from stylekit.init.choice import ENGLISH_TEACHER, LARGE_TEACHER, SMALL_TEACHER
from stylekit.init.profile import Profile
from stylekit.recipe.settings import TrainSettings


class Cost(NamedTuple):
    """A model's work, as the GFLOP that a plain matrix product does in the same time on a CPU."""

    training_bf16: float  # for each token of a batch
    training_fp32: float  # less, since the products are slower and the rest of a step is not
    rewriting: float  # for each word of a beam's rewrite
    pieces: float  # tokens for each word, with padding


COSTS = {
    "models/bart": Cost(1.1, 0.75, 1.2, 1.1),
    "models/t5": Cost(0.55, 0.38, 0.6, 1.3),
    "models/edit": Cost(1.9, 1.3, 0.55, 1.7),
    "models/lstm": Cost(0.04, 0.04, 0.03, 1.1),
}
TEACHERS = {ENGLISH_TEACHER: 1.7, SMALL_TEACHER: 1.5, LARGE_TEACHER: 4.0}  # billions of weights
TEACHER_WORK = 3.2  # for each token and billion weights: 2 in theory, and more in small batches
TEACHER_PIECES = 2.3  # tokens that a teacher reads or writes for each word of a source
TEACHER_TURN = 17  # further tokens for each sentence: the template's, and the tags
GPU_ANSWER = 0.05  # seconds for each sentence, at the least; not measured
JUDGING = 2.0  # for each word that the pretrained judges read
GREEDY = 0.5  # the cost of a greedy search, as a share of a beam's
DEV_SCORES = 4  # each is greedy
GPU_STEP = 0.05  # seconds, which launching its kernels takes however fast they are; not measured
START = 30  # seconds, to load the data and the models


def estimate(
    model: str,
    train: TrainSettings,
    data: Profile,
    judge_sample: int,
    device: torch.device,
    greedy: bool,
    work: float = 1.0,
) -> tuple[int, float]:
    """Return about how many steps the shipped `model` takes, and how many minutes in all.

    `greedy` says whether the test set is searched greedily, or by a beam. `work` is how many times
    as costly its base is as the recipe's own.
    """
    cost = COSTS[model]
    per_epoch = data.pairs * (data.length * cost.pieces + 1) / train.batch_tokens
    if train.epochs:
        steps = math.ceil(train.epochs * per_epoch)
    else:
        by_data = steps_by_data(per_epoch, data.new_share, train.max_epochs, train.steps_factor)
        steps = train.max_steps or by_data
    dtype = _quickest_type(device)
    training = cost.training_bf16 if dtype == torch.bfloat16 else cost.training_fp32
    step = train.batch_tokens * training * work / _speed(dtype, device)
    dev = GREEDY * DEV_SCORES * min(train.dev_size, data.tests)
    test = GREEDY * data.tests if greedy else data.tests
    scoring = (test + dev) * cost.rewriting * work + min(judge_sample, data.tests) * JUDGING
    seconds = steps * max(step, GPU_STEP if device.type == "cuda" else 0)
    return steps, (START + seconds + scoring * data.length / _speed(torch.float32, device)) / 60


def distillation_time(
    teacher: str | None,
    student: TrainSettings | None,
    data: Profile,
    both_ways: bool,
    judge_sample: int,
    device: torch.device,
) -> str:
    """Say about how long a teacher takes to write `data.pairs` pairs, and BART to learn from them.

    None stands for a teacher or a student whose speed is not known. With `both_ways`, the student
    also learns each pair turned round.
    """
    on_gpu = device.type == "cuda"
    text = f"the teacher rewrites {data.pairs:,} sentences (system.size)"
    if teacher:
        work = TEACHER_WORK * TEACHERS[teacher] * (TEACHER_PIECES * data.length + TEACHER_TURN)
        seconds = max(work / _speed(_quickest_type(device), device), GPU_ANSWER if on_gpu else 0)
        minutes = max(1, round(data.pairs * seconds / 60))
        text += f", in about {minutes} minutes on this {'GPU' if on_gpu else 'CPU'}"
    if not student:
        return f"{text}. Then the student trains."
    data = replace(data, pairs=2 * data.pairs) if both_ways else data
    _, learning = estimate("models/bart", student, data, judge_sample, device, greedy=True)
    return f"{text}. Training and scoring the student take about {max(1, round(learning))} minutes."


def gpu_gigabytes(device: torch.device) -> float:
    """Return the memory of a GPU, or 0 for a CPU."""
    if device.type != "cuda":
        return 0
    return torch.cuda.get_device_properties(device).total_memory / 2**30


def _quickest_type(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if choose_precision("auto", device) == "bf16" else torch.float32


@cache
def _speed(dtype: torch.dtype, device: torch.device) -> float:
    """GFLOP a second."""
    rows, weights = (torch.ones(n, 768, dtype=dtype, device=device) for n in (512, 2048))
    times = []
    for _ in range(12):
        started = time.perf_counter()
        (rows @ weights.T)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * rows.numel() * len(weights) / sorted(times)[len(times) // 2] / 1e9
