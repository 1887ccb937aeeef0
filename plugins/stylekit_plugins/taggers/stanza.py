"""Stanza's neural taggers, for English and other languages."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import stylekit


class StanzaTagger(stylekit.Tagger):
    """Stanza's neural tagger, for English and many other languages.

    It fetches its model on first use, unless `folder` is given.

    Paper: Qi et al. (2020), https://arxiv.org/abs/2003.07082

    Options:
        language: Stanza's code for the language, such as "en" or "de".
        package: Which of Stanza's models for that language to use.
        tags: "upos" for universal tags, or "xpos" for the treebank's own.
        folder: A folder of Stanza's models, to read in place of fetching.
    """

    def __init__(
        self,
        *,
        language: str = "en",
        package: str = "default",
        tags: Literal["upos", "xpos"] = "upos",
        folder: Path | None = None,
    ) -> None:
        self.language = language
        self.package = package
        self.tags = tags
        self.folder = folder

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        document = self._pipeline([list(sentence) for sentence in sentences])
        return [
            [getattr(word, self.tags) or "" for word in sentence.words]
            for sentence in document.sentences
        ]

    def version(self) -> str:
        models = sorted(self.folder.glob("*/pos/*.pt")) if self.folder else []
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in models]
        return f"{version('stanza')} {stamps}"

    @cached_property
    def _pipeline(self) -> Any:
        import stanza

        if self.folder:
            source = {"dir": str(self.folder), "download_method": None}
        else:  # by default Stanza would fetch its index again every time
            source = {"download_method": stanza.DownloadMethod.REUSE_RESOURCES}
        try:
            return stanza.Pipeline(
                self.language,
                package=self.package,
                processors="tokenize,pos",
                tokenize_pretokenized=True,
                logging_level="ERROR",
                **source,
            )
        except Exception as error:  # a missing model shows as any of several unrelated errors
            where = f"loaded from {self.folder}" if self.folder else "fetched"
            raise stylekit.StylekitError(
                f"Stanza's model for {self.language!r} could not be {where} "
                f"({type(error).__name__}: {error}).\nOn a machine with a network, run `python -c "
                f"\"import stanza; stanza.download('{self.language}', 'FOLDER')\"`, and set "
                "tagger.folder to that folder. For English, the tagger 'lexicon' needs no download."
            ) from error
