"""Commands in real processes that start quickly, because their parent has imported torch."""

import itertools
import multiprocessing
import os
import resource
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from stylekit.cli import main
from stylekit.neural.training.trainer import Trainer

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["stylekit.api.running", "torch._dynamo", "sacrebleu", "matplotlib.figure"]
)


def forked(*arguments, before=None):
    """Runs a command, after calling `before` in its process. Only standard error is kept."""
    with tempfile.NamedTemporaryFile("r") as messages:
        given = [*map(str, arguments)], before, dict(os.environ), messages.name
        child = CONTEXT.Process(target=_command, args=given)
        child.start()
        child.join()
        return CompletedProcess(arguments, child.exitcode, stderr=messages.read())


def signal_before(where, count, number):
    """Has the process signal itself just before its n-th training step or replacement of a file."""
    owner = {"train_step": Trainer, "replace": Path}[where]
    original, calls = getattr(owner, where), itertools.count(1)

    def sabotaged(*arguments):
        if next(calls) == count:
            os.kill(os.getpid(), number)
        return original(*arguments)

    setattr(owner, where, sabotaged)


def limit_file_size(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _command(arguments, before, environment, messages):
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(messages, os.O_WRONLY), 2)
    if before:
        before()
    main(arguments)
