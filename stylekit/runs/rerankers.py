"""What a run's rerankers were made from, kept so that it can rewrite without its training files.

That is the text that they were given, and whatever they got from the cache, such as their weights.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field

from stylekit.data.corpus import Corpus, Example
from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.runs.folder import RunFolder

TEXT = "text.json"


@dataclass(frozen=True)
class Materials:
    corpus: Corpus | None
    cached: dict[str, bytes] = field(default_factory=dict)


def write_materials(folder: RunFolder, corpus: Corpus, cached: Mapping[str, bytes]) -> None:
    rows = [
        [[dict(row.texts), {s: list(r) for s, r in row.references.items()}] for row in split]
        for split in (corpus.train, corpus.dev)
    ]
    text = json.dumps([corpus.styles, corpus.signature, *rows]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**cached, TEXT: text}.items():
            archive.writestr(name, content)
    write_whole(folder.rerankers, packed.getvalue())


def read_materials(folder: RunFolder) -> Materials:
    try:
        with zipfile.ZipFile(folder.rerankers) as archive:
            cached = {name: archive.read(name) for name in archive.namelist()}
        styles, signature, *rows = json.loads(cached.pop(TEXT))
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise StylekitError(f"{folder.rerankers} is damaged: {error}") from error
    train, dev = ([Example(*row) for row in split] for split in rows)
    return Materials(Corpus(styles, train, dev, (), signature=signature), cached)
