"""stylekit's own files: where they are cached, and writing them so that none is left half done."""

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

from stylekit.data.text import read_text
from stylekit.errors import StylekitError

PARTIAL = ".partial"
log = logging.getLogger(__name__)
_own_cache: ContextVar[dict[str, bytes] | None] = ContextVar("own_cache", default=None)


def cache_folder(name: str) -> Path:
    root = os.environ.get("STYLEKIT_CACHE") or platformdirs.user_cache_dir("stylekit")
    return Path(root).expanduser() / name


def cached(name: str, key: Any, compute: Callable[[], Any]) -> Any:
    """What `compute` gives, kept on disk under `key`. Both must be JSON."""
    return json.loads(cached_bytes(name, key, lambda: json.dumps(compute()).encode()))


@contextmanager
def own_cache(entries: dict[str, bytes]) -> Iterator[None]:
    """What is asked of the cache inside comes from `entries` if it is there, and else is added."""
    token = _own_cache.set(entries)
    try:
        yield
    finally:
        _own_cache.reset(token)


def cached_bytes(
    name: str, key: Any, compute: Callable[[], bytes], machine: Sequence[Any] = ()
) -> bytes:
    """`machine` is what else changes the result. It is added to the key, except in `own_cache`."""
    whole = [*key, *machine] if machine else key
    if (entries := _own_cache.get()) is None:
        return _from_disk(name, whole, compute)
    if (entry := f"{name}-{key_digest(key)}") not in entries:
        entries[entry] = _from_disk(name, whole, compute)
    return entries[entry]


def key_digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()


def _from_disk(name: str, key: Any, compute: Callable[[], bytes]) -> bytes:
    path = cache_folder(name) / key_digest(key)
    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):  # runs that start together compute it once
            held.enter_context(filelock.FileLock(path.parent.with_name("locks") / path.name))
        try:
            return zlib.decompress(path.read_bytes())
        except (OSError, zlib.error):
            value = compute()
        try:
            write_whole(path, zlib.compress(value, level=1))
        except (OSError, StylekitError) as error:
            log.warning(
                "The %s are not cached. Set STYLEKIT_CACHE to a writable folder. %s", name, error
            )
    return value


def write_whole(path: Path, data: bytes | str | Iterable[bytes | memoryview]) -> None:
    """Replaces a file in one move. After a crash or a full disk, the old one is still there."""
    data = data.encode() if isinstance(data, str) else data
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StylekitError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the name only once it is complete."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise StylekitError(f"{path} is damaged: {error}") from error
