"""Real processes that start quickly, because their parent has imported torch.

A new interpreter spends seconds on imports, so a test starts one only if it is about that start.
"""

import ctypes
import gc
import itertools
import multiprocessing
import os
import resource
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000  # from Linux's sched.h
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *("stylekit.api.running", "stylekit.cli", "stylekit.neural.system"),
        *("torch._dynamo", "sacrebleu", "matplotlib.figure"),
    ]
)


class Python:
    """Starts what `python ARGUMENTS` would: "-m" and a module, "-c" and code, or a script.

    Like `subprocess.Popen`, it is a context. Leaving that kills the process if it is still there.

    Args:
        arguments: The interpreter's.
        env: The environment, if it is not this process's. Libraries that the parent has imported
            do not read it again.
        before: A function to call first, in the new process.
    """

    def __init__(self, *arguments, env=None, before=None):
        self.arguments = [*map(str, arguments)]
        self.outputs = [NamedTemporaryFile("r", encoding="utf-8") for _ in range(2)]  # noqa: SIM115
        names = [file.name for file in self.outputs]
        given = self.arguments, dict(env or os.environ), names, before
        self.process = CONTEXT.Process(target=_interpret, args=given)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        for file in self.outputs:
            file.close()

    def wait(self, timeout=400):
        """Waits for its end, and returns its status with all that it printed."""
        self.process.join(timeout)
        stdout, stderr = (Path(file.name).read_text("utf-8") for file in self.outputs)
        assert self.process.exitcode is not None, f"It has not ended. {stderr}"
        return subprocess.CompletedProcess(self.arguments, self.process.exitcode, stdout, stderr)


def python(*arguments, **options):
    """Runs a `Python` to its end."""
    with Python(*arguments, **options) as started:
        return started.wait()


def forked(*arguments, **options):
    """Runs one of stylekit's commands in a process of its own."""
    return python("-m", "stylekit", *arguments, **options)


def signal_before(where, count, number):
    """Has the process signal itself just before its n-th training step or replacement of a file."""
    from stylekit.neural.training.trainer import Trainer

    owner = {"train_step": Trainer, "replace": Path}[where]
    original, calls = getattr(owner, where), itertools.count(1)

    def sabotaged(*arguments):
        if next(calls) == count:
            os.kill(os.getpid(), number)
        return original(*arguments)

    setattr(owner, where, sabotaged)


def redirect(descriptor, file):
    os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)


def limit_file_size(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def leave_the_network():
    """Gives the process a network of its own that has only loopback, as `unshare -rn` does."""
    user, group = os.getuid(), os.getgid()
    assert ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def _interpret(arguments, environment, outputs, before):
    gc.freeze()  # or a collection would visit, and so copy, all of the parent's objects
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    for descriptor, name in enumerate(outputs, 1):
        redirect(descriptor, name)
    if before:
        before()
    # The parent's streams remember what kind of file they had, and how to buffer it.
    sys.stdout = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
