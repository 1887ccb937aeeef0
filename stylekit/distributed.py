"""The process group that torchrun starts to train one run, with a GPU for each process.

Rank 0 does the whole run, and alone scores, logs and writes. It broadcasts what the others are to
do: START, the number of each training step, and at last STOP.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed

from stylekit.errors import StylekitError

START = -1
STOP = 0
TIMEOUT = timedelta(days=1)  # the others wait while rank 0 prepares data, or scores


class ProcessLost(StylekitError):
    """Another process of the group has ended, and has said why if it could."""


def launched_processes() -> int:
    """Return the number of processes that torchrun has started, or 1 outside torchrun."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


@contextmanager
def process_group(on_gpus: bool) -> Iterator[int]:
    """Join torchrun's other processes, and yield this one's rank."""
    if on_gpus:
        processes = int(os.environ["LOCAL_WORLD_SIZE"])
        if processes > torch.cuda.device_count():
            raise StylekitError(
                f"torchrun started {processes} processes, and there are "
                f"{torch.cuda.device_count()} GPUs here. Use --nproc-per-node gpu."
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))  # which "cuda" then means
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=TIMEOUT)
    try:
        yield distributed.get_rank()
    finally:
        distributed.destroy_process_group()


def sum_over_processes(number: int) -> int:
    """Return the sum of what each process gives. Every one must call it."""
    shared = torch.tensor([number])
    try:
        distributed.all_reduce(shared)
    except RuntimeError as error:
        raise ProcessLost("Another of the run's processes has stopped.") from error
    return int(shared)


def broadcast(number: int = 0) -> int:
    """Return the number that rank 0 gives. Every process must call it, and the others give none."""
    return sum_over_processes(number)
