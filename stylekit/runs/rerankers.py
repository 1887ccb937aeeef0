"""What a run's rerankers were made from, kept so that it can rewrite without its training files."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from stylekit.data.corpus import Corpus, training_text_as_json, training_text_from_json
from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.runs import migrate
from stylekit.runs.folder import RunFolder

TEXT = "text.json"
MOST_BYTES = 4 * 10**9  # once unpacked: a corpus of the greatest size, and as much again


class RerankerState(NamedTuple):
    """The content of rerankers.zip."""

    corpus: Corpus  # the training and dev text that the rerankers were given
    cached: dict[str, bytes]  # whatever they took from the cache, such as their weights


def write_reranker_state(folder: RunFolder, corpus: Corpus, cached: Mapping[str, bytes]) -> None:
    """Write the folder's rerankers.zip. It has the corpus's sentences, and none of its columns."""
    train, dev = ([replace(row, columns={}) for row in rows] for rows in (corpus.train, corpus.dev))
    text = training_text_as_json(replace(corpus, train=train, dev=dev, controls=()))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**cached, TEXT: text.encode()}.items():
            archive.writestr(name, content)
    write_whole(folder.rerankers, packed.getvalue())


def read_reranker_state(folder: RunFolder) -> RerankerState:
    """Read the folder's rerankers.zip."""
    try:
        with zipfile.ZipFile(folder.rerankers) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise StylekitError(
                    f"{folder.rerankers} is too large. "
                    f"The limit is {MOST_BYTES / 10**9:g} GB, once unpacked."
                )
            cached = {name: archive.read(name) for name in archive.namelist()}
        text = migrate.read_reranker_text(json.loads(cached.pop(TEXT)))
        return RerankerState(training_text_from_json(text), cached)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise StylekitError(f"{folder.rerankers} is damaged: {error}") from error
