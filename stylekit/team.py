"""The processes that torchrun starts to train one run together, each on its own GPU.

The first is the leader. It alone scores, logs and writes, and it tells the others when to take a
step. Outside torchrun a process is a team of one.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from stylekit.errors import StylekitError

PATIENCE = timedelta(days=1)  # the others wait while the leader prepares data, or scores


class Deserted(StylekitError):
    """A process has gone, and has said why if it could."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def total(self, number: int) -> int:
        """The sum of what each process gives. Every one must call it."""
        if self.size == 1:
            return number
        shared = torch.tensor([number])
        try:
            distributed.all_reduce(shared)
        except RuntimeError as error:
            raise Deserted("Another of the run's processes has stopped.") from error
        return int(shared)

    def tell(self, number: int) -> None:
        """From the leader."""
        self.total(number)

    def hear(self) -> int:
        """What the leader tells."""
        return self.total(0)


def launched_together() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


@contextmanager
def joined(on_gpus: bool) -> Iterator[Team]:
    if on_gpus:
        if (processes := int(os.environ["LOCAL_WORLD_SIZE"])) > torch.cuda.device_count():
            raise StylekitError(
                f"torchrun started {processes} processes, and there are "
                f"{torch.cuda.device_count()} GPUs here. Use --nproc-per-node gpu."
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))  # which "cuda" then means
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
