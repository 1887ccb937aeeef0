"""Reading users' text files, whole or as a stream."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError

MAX_LINE = 100_000  # characters
MAX_FILE = 2 * 10**9  # bytes, for a file that is read whole
WINDOW = 1 << 20  # bytes that `stream_lines` takes at a time
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|7z\xbc|Rar!|\x28\xb5\x2f\xfd|.{257}ustar", re.S)


def opened(path: Path) -> io.BufferedIOBase:
    """A file's bytes, which are unpacked if its name ends in .gz, .bz2 or .xz."""
    with _reading(path):
        return OPENERS.get(path.suffix.lower(), open)(path, "rb")


@contextmanager
def _reading(name: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StylekitError(f"Cannot read {name}: {reason}.") from error


def read_text(path: Path, encoding: str = "utf-8", option: str | None = None) -> str:
    """A file's text, without a byte-order mark. `option` is how the user can name an encoding."""
    data = bytearray()
    with opened(path) as file, _reading(path):
        size = path.stat().st_size
        while max(size, len(data)) <= MAX_FILE and (more := file.read(WINDOW)):
            data += more
    if max(size, len(data)) > MAX_FILE:
        raise StylekitError(f"{path} is too large. The limit is {MAX_FILE / 10**9:g} GB.")
    try:
        text = data.decode(check_encoding(encoding))
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(encoding) + "\0"
    if "\0" in text:  # also what UTF-16 looks like when it is read as UTF-8
        if ARCHIVE.match(data):
            raise StylekitError(f"{path} is an archive. Unpack it, and name the file inside.")
        line = text.count("\n", 0, text.index("\0")) + 1
        advice = f" Name the right encoding with {option}." if option else ""
        raise StylekitError(f"{path}, line {line}: The bytes are not {encoding} text.{advice}")
    return text.removeprefix("\ufeff")


def read_aligned(
    paths: Sequence[Path], encoding: str = "utf-8", option: str | None = None
) -> list[list[str]]:
    """The lines of files that match line by line. Only blank lines at their ends may differ."""
    files = [_lines(path, read_text(path, encoding, option)) for path in paths]
    filled = [
        next((n for n in range(len(lines), 0, -1) if lines[n - 1].strip()), 0) for lines in files
    ]
    count = max(filled)
    for path, lines in zip(paths, files, strict=True):
        if len(lines) < count:
            raise StylekitError(
                f"{paths[filled.index(count)]} has {count} lines, and {path} has {len(lines)}. "
                "They must match line by line."
            )
    return [lines[:count] for lines in files]


def _lines(path: Path, text: str) -> list[str]:
    lines = [line.removesuffix("\r") for line in text.split("\n" if "\n" in text else "\r")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise StylekitError(f"{path}, line {number}: {too_long()}")
    return lines if lines[-1] else lines[:-1]


def stream_lines(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[list[str]]:
    """Yields lines in groups, as soon as they arrive. Only \\n and \\r\\n end a line.

    Every line before a bad one is yielded first, so that its work is not lost.
    """
    decoder = codecs.getincrementaldecoder(check_encoding(encoding))()
    number, unfinished, first = 1, "", True
    while True:
        with _reading(name):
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


def check_line_lengths(lines: Sequence[str], first_line: int) -> None:
    for number, line in enumerate(lines, first_line):
        if len(line) > MAX_LINE:
            raise StylekitError(f"Line {number}: {too_long()}")


def too_long() -> str:
    return f"The line is longer than the limit of {MAX_LINE:,} characters."


def check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, ValueError) as error:
        raise StylekitError(f"There is no text encoding called {encoding!r}.") from error
    return encoding
