"""MkDocs hooks: the manual's reference comes from the code, and its first page from the README.

A page asks for reference by a comment on a line of its own, such as `<!-- keys: TrainSettings -->`.
"""

import html
import inspect
import re
import textwrap
from pathlib import Path

import tomli_w
from mkdocs.structure.files import File

import stylekit
from stylekit.recipe import settings
from stylekit.recipe.schema import Mark, options_of, to_toml
from stylekit.registry import REGISTRIES, Part, built_ins

ROOT = Path(__file__).parents[1]
SOURCE_LINK = re.compile(r"\]\(\.\./([^)#]+)\)")  # from docs/ to another file of the repository
# A dataclass's field: the comment above it, its name, and the comment beside it.
FIELD = re.compile(r"((?:^    # .*\n)*)^    (\w+): .*?(?:  # (.*))?$", re.M)


def on_files(files, config):
    """Add the README, and a page for each file of the repository that the manual links to."""
    readme = re.sub(r"\]\((?!\w+:|#)", "](../", (ROOT / "README.md").read_text("utf-8"))
    files.append(File.generated(config, "index.md", content=readme.replace("](../docs/", "](")))
    pages = [file.content_string for file in files.documentation_pages()]
    for path in {path for page in pages for path in SOURCE_LINK.findall(page)}:
        if (ROOT / path).exists():  # MkDocs reports a link to any other
            files.append(File.generated(config, f"source/{path}.html", content=source_page(path)))


def on_page_markdown(markdown, **_):
    """Fill in the reference that a page asks for, and point its links at the files' pages."""
    writers = {"keys": keys_table, "plugins": plugin_sections, "python": python_sections}
    markdown = re.sub(
        r"^<!-- (keys|plugins|python): ?(.*?) ?-->$",
        lambda asked: writers[asked[1]](asked[2]),
        markdown,
        flags=re.M,
    )
    return SOURCE_LINK.sub(r"](source/\1.html)", markdown)


def source_page(path):
    """Show a file's text, or the names of the files in a folder."""
    place = ROOT / path
    if place.is_dir():
        files = [file for file in place.rglob("*.*") if "__pycache__" not in file.parts]
        text = "\n".join(sorted(str(file.relative_to(ROOT)) for file in files))
    else:
        text = place.read_text("utf-8")
    head = '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    return f"{head}<title>{html.escape(path)}</title><pre>{html.escape(text)}</pre>"


def keys_table(name):
    """Describe a dataclass of settings, by the comment on each of its own fields."""
    table = getattr(settings, name)
    fields = FIELD.findall(inspect.getsource(table))
    meanings = {key: above.replace("# ", "") + beside for above, key, beside in fields}
    return options_table(table, meanings)


def plugin_sections(_):
    """Describe every built-in plugin, by its docstring."""
    blocks = []
    for registry in REGISTRIES:
        blocks.append(f"## {registry.plural.title()}")
        for name in sorted(built_ins(registry)):
            plugin = registry.get(name)
            about, _, options = inspect.cleandoc(plugin.__doc__).partition("Options:\n")
            entries = re.findall(r"^(\w+): (.*(?:\n .*)*)", textwrap.dedent(options), re.M)
            blocks += [f"### `{name}` {{#{registry.kind}-{name}}}", prose(about)]
            blocks += [options_table(plugin, dict(entries))] if entries else []
    return "\n\n".join(blocks)


def python_sections(_):
    """Have mkdocstrings describe every public class and function, in the order of the alphabet."""
    stub = (ROOT / "stylekit/__init__.pyi").read_text("utf-8")
    names = re.findall(r"^from \.([\w.]+) import (\w+) as", stub, re.M)
    return "\n\n".join(
        f"::: stylekit.{module}.{name}"
        for module, name in sorted(names, key=lambda pair: pair[1].lower())
        if callable(getattr(stylekit, name))
    )


def options_table(owner, meanings):
    rows = ["| key | default | meaning |", "|---|---|---|"]
    for key, option in options_of(owner).items():
        if key in meanings and not option.has(Mark.STORED_ONLY):
            meaning = prose(" ".join(meanings[key].split())).replace("|", r"\|")
            meaning = re.sub(r"\bNone\b(?= is| leaves| skips)", "Off", meaning)
            rows.append(f"| `{key}` | {default_of(option)} | {meaning} |")
    return "\n".join(rows)


def default_of(option):
    if option.required:
        return "required"
    if option.default is None:
        return "off"
    value = option.default.name if isinstance(option.default, Part) else option.default
    if not isinstance(value, str | int | float | list | tuple):
        return ""  # a table, whose keys have their own defaults
    written = " ".join(tomli_w.dumps({"key": to_toml(value)}).split()).removeprefix("key = ")
    return f"`{textwrap.shorten(written, 70)}`"


def prose(text):
    """Keep a docstring's tags and formulas as text, outside its code."""
    parts = re.split(r"(`[^`]*`|^    .*$)", text, flags=re.M)
    for index in range(0, len(parts), 2):
        parts[index] = re.sub(r"([*_\[])", r"\\\1", html.escape(parts[index], quote=False))
    return "".join(parts).replace("\nPaper:", "\n\nPaper:")
