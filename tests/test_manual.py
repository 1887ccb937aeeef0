"""The manual, built as a site."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from stylekit.recipe import settings
from stylekit.recipe.schema import Mark, options_of
from stylekit.registry import REGISTRIES, built_ins

pytestmark = pytest.mark.slow


def build(*arguments):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", Path("site").resolve()]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)


def test_no_link_is_broken_and_the_reference_is_whole():
    done = build("--config-file", ROOT / "mkdocs.yml")
    assert done.returncode == 0, done.stderr

    keys = Path("site/keys.html").read_text()
    tables = [getattr(settings, name) for name in dir(settings) if name.endswith("Settings")]
    for table in tables:
        for key, option in options_of(table).items():
            assert (f"<td><code>{key}</code></td>" in keys) != option.has(Mark.STORED_ONLY), key
    assert "<td></td>\n</tr>" not in keys  # a key with no comment

    sections = Path("site/built-ins.html").read_text().split('<h3 id="')
    by_name = {section.partition('"')[0]: section for section in sections}
    for registry in REGISTRIES:
        for name in built_ins(registry):
            for key in options_of(registry.get(name)):
                assert f"<td><code>{key}</code></td>" in by_name[f"{registry.kind}-{name}"]
    assert "Set results side by side" in Path("site/api.html").read_text()


def test_a_broken_link_fails_the_build():
    shutil.copy(ROOT / "mkdocs.yml", ".")
    Path("scripts").mkdir()
    shutil.copy(ROOT / "scripts/manual_pages.py", "scripts")
    Path("docs").mkdir()
    Path("README.md").write_text("[a](docs/none.md) [b](#nowhere) [c](gone.py)")
    Path("mkdocs.yml").write_text(Path("mkdocs.yml").read_text().partition("theme:")[0])
    done = build()
    assert done.returncode
    warnings = [line for line in done.stderr.splitlines() if line.startswith("WARNING")]
    for name in ("none.md", "#nowhere", "gone.py"):
        assert any(name in line for line in warnings)
