"""Small files that unpack to a vast size. Each is read, or refused, in little memory and time."""

import gzip
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pyarrow.parquet
import pytest
from helpers import FIXTURES, write

import stylekit
from stylekit.runs.folder import RunFolder
from stylekit.runs.rerankers import read_reranker_state
from stylekit.tables import RowReader, Skipped

CASES = FIXTURES / "cases"
READ = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, (800_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from stylekit import StylekitError
from stylekit.tables import RowReader, Skipped
try:
    print(len(list(RowReader(["blunt", "polite"]).rows(Path(sys.argv[1]), Skipped("")))), "rows")
except StylekitError as error:
    print(error)
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the caps")


def read_under_caps(path):
    command = [sys.executable, "-c", READ, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stray-last-row.xlsx", "40 rows"),
        pytest.param("blank-lines.csv.gz", "0 rows", marks=pytest.mark.slow),
        ("expands.parquet", "The limit is 2 GB"),
    ],
)
def test_a_small_file_takes_little_memory(name, expected):
    assert expected in read_under_caps(CASES / name)


def test_a_packed_file_is_measured_before_it_is_kept(monkeypatch):
    monkeypatch.setattr("stylekit.data.text.MAX_FILE", 5 * 10**7)  # 2 GB take seconds to unpack
    path = write("a.csv.gz", gzip.compress(b"a" * 10**6) * 3000)
    tracemalloc.start()
    with pytest.raises(stylekit.StylekitError, match="The limit is 2 GB, once unpacked"):
        stylekit.read_text(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7


def test_a_workbook_with_a_cell_in_its_last_corner_is_refused():
    book = openpyxl.Workbook()
    book.active.append(["blunt", "polite"])
    book.active["XFD1048576"] = "x"
    book.save("a.xlsx")
    assert "The limit is 2 GB. Delete any stray cell" in read_under_caps("a.xlsx")


def test_a_workbook_that_says_it_is_vast_is_refused_unread():
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.getinfo("xl/sharedStrings.xml").file_size = 3 * 10**9
    assert "The limit is 2 GB, once unpacked" in read_under_caps("a.xlsx")


def test_a_runs_archive_that_says_it_is_vast_is_refused_unread():
    with zipfile.ZipFile("rerankers.zip", "w") as archive:
        archive.writestr("text.json", "")
        archive.getinfo("text.json").file_size = 5 * 10**9
    with pytest.raises(stylekit.StylekitError, match="The limit is 4 GB"):
        read_reranker_state(RunFolder("."))


def test_a_categorical_column_counts_for_each_of_its_rows(monkeypatch, tmp_path):
    monkeypatch.setattr("stylekit.tables.structured.MAX_FILE", 10**6)
    column = pyarrow.array(["a" * 1000] * 2000).dictionary_encode()
    pyarrow.parquet.write_table(pyarrow.table({"a": column}), "a.parquet")
    with pytest.raises(stylekit.StylekitError, match="once unpacked"):
        next(RowReader(["a"]).rows(tmp_path / "a.parquet", Skipped("")))


@pytest.mark.parametrize(
    ("text", "expected"), [("a\n" * 12, "limit is 10 rows"), ("a" + "," * 21, "limit is 20 cells")]
)
def test_rows_and_cells_are_counted_before_they_are_kept(monkeypatch, text, expected):
    monkeypatch.setattr("stylekit.tables.lines.MAX_ROWS", 10)
    monkeypatch.setattr("stylekit.tables.lines.MAX_CELLS", 20)
    with pytest.raises(stylekit.StylekitError, match=expected):
        next(RowReader(["a"]).rows(write("a.csv", text), Skipped("")))


def test_a_text_file_has_a_limit_on_its_lines():
    with pytest.raises(stylekit.StylekitError, match="The limit is 20,000,000 lines"):
        stylekit.read_aligned([CASES / "blank-lines.csv.gz"])
