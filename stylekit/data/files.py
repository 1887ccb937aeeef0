"""The disk cache, and atomic writes that never leave a file half written."""

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from stylekit.data.names import fitted_name
from stylekit.data.text import read_text
from stylekit.errors import StylekitError

PARTIAL = ".partial"  # the suffix of a file that is still being written
log = logging.getLogger(__name__)
_own_cache: ContextVar[dict[str, bytes] | None] = ContextVar("own_cache", default=None)


def cache_folder(name: str) -> Path:
    """Return the cache's subfolder `name`, under STYLEKIT_CACHE or the user's cache folder.

    The cache holds the user's text, so the subfolder is closed to the machine's other users.
    """
    chosen = os.environ.get("STYLEKIT_CACHE")
    root = Path(chosen or platformdirs.user_cache_dir("stylekit")).expanduser()
    # A folder that the user chose may hold other things, so only our part of it is closed.
    for folder in [root / name] if chosen else [root, root / name]:
        with suppress(OSError):  # whoever writes there will say so
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
    return root / name


def cached(name: str, key: Any, compute: Callable[[], Any]) -> Any:
    """Return the result of `compute`, cached on disk under `key`. Both must be JSON values."""
    return json.loads(cached_bytes(name, key, lambda: json.dumps(compute()).encode()))


def cached_each(
    name: str, keys: Sequence[Any], compute: Callable[[list[int]], Iterable[tuple[int, Any]]]
) -> Iterator[tuple[int, Any]]:
    """Yield each key's index and value, as `cached` would, for work that is cheaper in batches.

    `compute` is given the indexes of the keys that are not cached. It yields each of them with its
    value, in any order. A value is stored as it arrives, so an interruption loses none.
    """
    folder = cache_folder(name)
    paths = [folder / key_digest(key) for key in keys]
    missing = []
    for index, path in enumerate(paths):
        stored = _read_entry(path)
        if stored is None:
            missing.append(index)
        else:
            yield index, json.loads(stored)
    can_write = True
    for index, value in compute(missing) if missing else ():
        can_write = can_write and _write_entry(paths[index], json.dumps(value).encode())
        yield index, value


@contextmanager
def own_cache(entries: dict[str, bytes]) -> Iterator[None]:
    """Put the dict `entries` in front of the disk cache, for the duration of the context.

    A value that is in `entries` is taken from there. Any other is added to it.
    """
    token = _own_cache.set(entries)
    try:
        yield
    finally:
        _own_cache.reset(token)


def cached_bytes(
    name: str, key: Any, compute: Callable[[], bytes], machine: Sequence[Any] = ()
) -> bytes:
    """Return the bytes that `compute` gives, calling it only if they are not cached.

    Args:
        name: The cache's subfolder, which also names its contents in messages, as "tags" does.
        key: A JSON value that identifies the result.
        compute: The function that makes the result.
        machine: Any facts about this machine that also change the result. They are part of the key
            on disk, but not of the key in `own_cache`.
    """
    disk_key = [*key, *machine] if machine else key
    entries = _own_cache.get()
    if entries is None:
        return _from_disk(name, disk_key, compute)
    entry = f"{name}-{key_digest(key)}"
    if entry not in entries:
        entries[entry] = _from_disk(name, disk_key, compute)
    return entries[entry]


def key_digest(key: Any) -> str:
    """Return the SHA-256 of a JSON value, for use as a file name."""
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()


def _from_disk(name: str, key: Any, compute: Callable[[], bytes]) -> bytes:
    path = cache_folder(name) / key_digest(key)
    with ExitStack() as locks:
        with suppress(OSError, NotImplementedError):  # runs that start together compute it once
            locks.enter_context(filelock.FileLock(path.parent.with_name("locks") / path.name))
        value = _read_entry(path)
        if value is None:
            value = compute()
            _write_entry(path, value)
    return value


def _read_entry(path: Path) -> bytes | None:
    """Return the value in one of the cache's files, or None if it is absent or damaged."""
    try:
        return zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None


def _write_entry(path: Path, value: bytes) -> bool:
    """Store a value in the cache, and say whether that worked. A failure only costs time."""
    try:
        # zlib's checksum shows an entry that a power cut has damaged.
        write_whole(path, zlib.compress(value, level=1), sync=False)
    except (OSError, StylekitError) as error:
        name = path.parent.name
        log.warning(
            "The %s are not cached. Set STYLEKIT_CACHE to a writable folder. %s", name, error
        )
        return False
    return True


def write_whole(
    path: Path, data: bytes | str | Iterable[bytes | memoryview], sync: bool = True
) -> None:
    """Write a file atomically, so that the old one survives a crash or a full disk.

    With `sync`, it waits for the disk, so that the file survives a power cut too.
    """
    data = data.encode() if isinstance(data, str) else data
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{fitted_name(path.name)}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StylekitError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill, which replaces `folder` only once it is complete."""
    partial = folder.with_name(f".{fitted_name(folder.name)}{PARTIAL}")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def write_json(path: Path, value: Any) -> None:
    """Write a value as indented JSON, atomically."""
    write_whole(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Read one of stylekit's own JSON files, and report it as damaged if it cannot be parsed."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise StylekitError(f"{path} is damaged: {error}") from error
