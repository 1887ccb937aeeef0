"""Starting a private Ray, or joining the user's, and finding what a trial may have of it.

Nothing imports Ray before `connected` does, because Ray reads its settings as it is imported.
"""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from stylekit.errors import Interrupted, StylekitError
from stylekit.recipe.settings import Resources

LOOPBACK_ONLY = {
    # In spite of its name this holds on Linux too. Without it Ray listens on every interface, and
    # opens a socket towards a public DNS server to learn its own address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}
STORE_BYTES = 100 << 20  # Ray would reserve a third of the memory, and trials share only files


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Start a private Ray, or join the one at `address`, and leave the process as it was after."""
    received = [signal.SIGINT]

    def terminate(number: int, frame: object) -> None:
        received.append(signal.SIGTERM)
        raise KeyboardInterrupt

    with _process_restored(), _private_ray() if address is None else _joined_ray(address):
        if threading.current_thread() is threading.main_thread():
            # Ray's own handler prints a stack, and exits without cleaning up.
            signal.signal(signal.SIGTERM, terminate)
        try:
            yield
        except KeyboardInterrupt:
            raise Interrupted("Stopped. Continue the search with --resume.", received[-1]) from None


def allocation(asked: Resources, device: str) -> tuple[dict[str, float], int]:
    """Return a trial's resources, and how many such trials the nodes can hold at once."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpu = asked.gpu
    if gpu is None:
        any_gpu = any(node.get("GPU") for node in nodes)
        gpu = float(device.startswith("cuda") or (device == "auto" and any_gpu))
    needs = {kind: amount for kind, amount in {"CPU": asked.cpu, "GPU": gpu}.items() if amount}

    def room(node: dict[str, float]) -> int:
        by_cpu = int(node.get("CPU", 0) / asked.cpu + 1e-6)
        # A share lies within one GPU.
        return min(by_cpu, int(node.get("GPU", 0)) * int(1 / gpu + 1e-6)) if gpu else by_cpu

    slots = sum(map(room, nodes))
    if not slots:
        sizes = sorted({f"{n.get('CPU', 0):g} CPUs and {n.get('GPU', 0):g} GPUs" for n in nodes})
        raise StylekitError(
            f"tune.resources: A trial needs cpu = {asked.cpu:g} and gpu = {gpu:g}, and no node has "
            f"that. The nodes have {'; '.join(sizes)}."
        )
    return needs, slots


@contextmanager
def _process_restored() -> Iterator[None]:
    """Put back the handler of SIGTERM and the environment, which Ray and we both change."""
    handler = signal.getsignal(signal.SIGTERM)
    environment = dict(os.environ)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


@contextmanager
def _private_ray() -> Iterator[None]:
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # or Ray would leave one in ~/.ray
    os.environ.setdefault("RAY_worker_niceness", "0")  # or any other job starves the trials
    keep_to_loopback()
    import ray

    with scratch_folder() as scratch:
        small = {"include_dashboard": False, "object_store_memory": STORE_BYTES}
        try:
            ray.init("local", _temp_dir=scratch, **small, **QUIET)
            yield
        finally:
            ray.shutdown()


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Make the temporary folder for a private Ray's logs and sockets."""
    # A Unix socket's path has at most 107 bytes, for which TMPDIR may be too long, as on a Mac.
    # Windows has neither those sockets nor /tmp, and takes its usual temporary folder.
    usual = None if sys.platform == "win32" else "/tmp"
    parent = os.environ.get("RAY_TMPDIR", usual)
    return tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def _joined_ray(address: str) -> Iterator[None]:
    import ray

    try:
        if address != "auto":  # Ray itself would retry a wrong one for minutes
            parts = urlsplit(f"//{address}")
            if "://" in address or not parts.port:
                raise ValueError("Give its head as HOST:PORT, or auto, from one of its nodes.")
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
        ray.init(address, **QUIET)
    except Exception as error:  # Ray has several kinds, for versions, tokens and sockets
        raise StylekitError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def keep_to_loopback() -> None:
    """Keep any Ray that this process starts from reaching beyond the machine. Call it first."""
    os.environ.update(LOOPBACK_ONLY)
    from ray._private import node, ray_constants

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise StylekitError("Ray has been imported already, so it cannot be kept to this machine.")
    # This server asks cloud metadata addresses where it is running, even with usage statistics
    # and the dashboard off. Tune does not need it.
    assert callable(node.Node.start_api_server)
    node.Node.start_api_server = lambda *_, **__: None
