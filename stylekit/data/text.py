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

from stylekit.data.errors import UnequalLengths, WrongEncoding
from stylekit.errors import StylekitError

MAX_LINE = 100_000  # the most characters in a line
MAX_FILE = 2 * 10**9  # the most bytes in a file that is read whole, once it is unpacked
MAX_ROWS = 20_000_000  # the most lines or rows in such a file
TOO_LARGE = f"The limit is {MAX_FILE / 10**9:g} GB, once unpacked."
WINDOW = 1 << 20  # the most bytes that are read at a time
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|7z\xbc|Rar!|\x28\xb5\x2f\xfd|.{257}ustar", re.S)


def opened(path: Path) -> io.BufferedIOBase:
    """Open a file to read its bytes, decompressing it if its name ends in .gz, .bz2 or .xz."""
    with _reading(path):
        return OPENERS.get(path.suffix.lower(), open)(path, "rb")


@contextmanager
def _reading(name: str | Path) -> Iterator[None]:
    """Report any failure to read or decompress the file `name` as a `StylekitError`."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StylekitError(f"Cannot read {name}: {reason}.") from error


def read_text(path: Path, encoding: str = "utf-8", option: str | None = None) -> str:
    """Read a whole text file, and return it without any byte-order mark.

    Args:
        path: The file, which may be compressed.
        encoding: The file's text encoding.
        option: The key or flag that sets the encoding. An error for a wrong encoding names it.
    """
    with opened(path) as file, _reading(path):
        is_packed = path.suffix.lower() in OPENERS
        if (_unpacked_size(path) if is_packed else path.stat().st_size) > MAX_FILE:
            raise StylekitError(f"{path} is too large. {TOO_LARGE}")
        data = bytearray()
        while chunk := file.read(WINDOW):
            data += chunk
            if len(data) > MAX_FILE:  # a pipe's size is not known beforehand
                raise StylekitError(f"{path} is too large. {TOO_LARGE}")
    try:
        text = data.decode(check_encoding(encoding))
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(encoding) + "\0"
    if "\0" in text:  # also what UTF-16 looks like when it is read as UTF-8
        if ARCHIVE.match(data):
            raise StylekitError(f"{path} is an archive. Unpack it, and name the file inside.")
        line = text.count("\n", 0, text.index("\0")) + 1
        advice = f"Name the right encoding with {option}." if option else ""
        raise WrongEncoding(f"{path}, line {line}: The bytes are not {encoding} text.", advice)
    return text.removeprefix("\ufeff")


def _unpacked_size(path: Path) -> int:
    """Count a compressed file's bytes without keeping them, until they pass the limit."""
    size = 0
    with opened(path) as file:
        while size <= MAX_FILE and (chunk := file.read(WINDOW)):
            size += len(chunk)
    return size


def read_aligned(
    paths: Sequence[Path], encoding: str = "utf-8", option: str | None = None
) -> list[list[str]]:
    """Read files that match line by line, and return the lines of each.

    They may differ only in the blank lines at their ends. `encoding` and `option` are as for
    `read_text`.
    """
    files = [_lines(path, read_text(path, encoding, option)) for path in paths]
    lengths = [_length_without_trailing_blanks(lines) for lines in files]
    count = max(lengths)
    for path, lines in zip(paths, files, strict=True):
        if len(lines) < count:
            raise UnequalLengths(
                f"{paths[lengths.index(count)]} has {count} lines, and {path} has {len(lines)}. "
                "They must match line by line."
            )
    return [lines[:count] for lines in files]


def _length_without_trailing_blanks(lines: Sequence[str]) -> int:
    length = len(lines)
    while length and not lines[length - 1].strip():
        length -= 1
    return length


def _lines(path: Path, text: str) -> list[str]:
    ending = "\n" if "\n" in text else "\r"
    if text.count(ending) > MAX_ROWS:
        raise StylekitError(f"{path} is too large. The limit is {MAX_ROWS:,} lines.")
    lines = [line.removesuffix("\r") for line in text.split(ending)]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise StylekitError(f"{path}, line {number}: {too_long()}")
    return lines if lines[-1] else lines[:-1]


def stream_lines(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[list[str]]:
    """Yield a stream's lines in groups, as soon as they arrive. Only \\n and \\r\\n end a line.

    Every line before a bad one is yielded first, so that the work on it is not lost.
    `io.TextIOWrapper` would not serve here: it loses the good lines that share a buffer with a bad
    byte, and it cannot tell which lines have arrived without waiting for another.

    Args:
        stream: The bytes to read.
        name: What error messages call the stream.
        encoding: The stream's text encoding.
    """
    decoder = codecs.getincrementaldecoder(check_encoding(encoding))()
    line_number = 1
    unfinished = ""  # the start of a line whose end has not arrived
    at_start = True
    while True:
        with _reading(name):
            data = stream.read1(WINDOW)
        problem = None
        state = decoder.getstate()
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            # Decode again, up to the first bad byte.
            decoder.setstate(state)
            undecoded = len(getattr(error, "object", data)) - getattr(error, "start", 0)
            text = decoder.decode(data[: max(0, len(data) - undecoded)])
            problem = f"The bytes are not {encoding}. Name the right one with --encoding."
        if at_start and text:
            text = text.removeprefix("\ufeff")
            at_start = False
        *lines, unfinished = (unfinished + text).split("\n")
        lines = [line.removesuffix("\r") for line in lines]
        if unfinished and not problem and (not data or len(unfinished) > MAX_LINE + 1):
            lines.append(unfinished)
        for index, line in enumerate(lines):
            if len(line) > MAX_LINE:
                lines = lines[:index]
                problem = too_long()
                break
        if lines:
            yield lines
        line_number += len(lines)
        if problem:
            raise StylekitError(f"{name}, line {line_number}: {problem}")
        if not data:
            return


def check_line_lengths(lines: Sequence[str], first_line: int) -> None:
    """Refuse any line that is too long. The message numbers the lines from `first_line`."""
    for number, line in enumerate(lines, first_line):
        if len(line) > MAX_LINE:
            raise StylekitError(f"Line {number}: {too_long()}")


def too_long() -> str:
    """Return the message for a line that is over the length limit."""
    return f"The line is longer than the limit of {MAX_LINE:,} characters."


def check_encoding(encoding: str) -> str:
    """Return `encoding`, or raise a `StylekitError` if Python knows no such text encoding."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError) as error:
        raise StylekitError(f"There is no text encoding called {encoding!r}.") from error
    return encoding
