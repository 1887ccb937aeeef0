"""Reading users' text, and writing files that are never left half done."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from stylekit.errors import StylekitError

MAX_LINE = 100_000  # characters
WINDOW = 1 << 18  # bytes that `stream_lines` takes at a time
PARTIAL = ".partial"


def cache_folder(name: str) -> Path:
    root = os.environ.get("STYLEKIT_CACHE") or platformdirs.user_cache_dir("stylekit")
    return Path(root).expanduser() / name


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StylekitError(f"{path}, line {line}: The text is not UTF-8.") from error


def stream_lines(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[list[str]]:
    """Yields lines in groups, as soon as they arrive. Only \\n and \\r\\n end a line.

    Every line before a bad one is yielded first, so that its work is not lost.
    """
    decoder = codecs.getincrementaldecoder(check_encoding(encoding))()
    number, unfinished, first = 1, "", True
    while True:
        data = stream.read1(WINDOW)
        problem = None
        state = decoder.getstate()
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            decoder.setstate(state)
            bad = len(getattr(error, "object", data)) - getattr(error, "start", 0)
            text = decoder.decode(data[: max(0, len(data) - bad)])
            problem = f"The bytes are not {encoding}. Name the right one with --encoding."
        if first and text:
            text, first = text.removeprefix("\ufeff"), False
        *lines, unfinished = (unfinished + text).split("\n")
        lines = [line.removesuffix("\r") for line in lines]
        if unfinished and not problem and (not data or len(unfinished) > MAX_LINE + 1):
            lines.append(unfinished)
        for index, line in enumerate(lines):
            if len(line) > MAX_LINE:
                lines, problem = lines[:index], too_long()
                break
        if lines:
            yield lines
        number += len(lines)
        if problem:
            raise StylekitError(f"{name}, line {number}: {problem}")
        if not data:
            return


def too_long() -> str:
    return f"The line is longer than the limit of {MAX_LINE:,} characters."


def check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise StylekitError(f"There is no text encoding called {encoding!r}.") from error
    return encoding


def write_whole(path: Path, data: bytes | str) -> None:
    """Replaces a file in one move. After a crash or a full disk, the old one is still there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StylekitError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise StylekitError(f"{path} is damaged: {error}") from error
