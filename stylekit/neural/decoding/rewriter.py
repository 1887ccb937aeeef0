"""Rewriting text with a model. Dev scores and the system's rewrites both come from here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from stylekit.contracts.model import Model
from stylekit.contracts.system import Candidate, NoRewrite
from stylekit.data.controls import by_controls, prefix
from stylekit.data.corpus import Columns, Task
from stylekit.data.sentences import EncodedTexts
from stylekit.data.vocabulary import RESERVED
from stylekit.hardware import full_precision
from stylekit.neural.decoding.ctranslate import CTranslateEngine
from stylekit.neural.decoding.engine import TorchEngine
from stylekit.neural.decoding.ensemble import Ensemble
from stylekit.neural.decoding.search import Hypothesis
from stylekit.neural.decoding.segments import segments, whole_sentences
from stylekit.neural.decoding.strength import AS_TRAINED, STEP_DOWN, CopyBias, loops
from stylekit.neural.decoding.unknown import keep_spacing, keep_unknown
from stylekit.neural.features import Featurizer
from stylekit.progress import Progress
from stylekit.recipe.settings import SearchSettings

# (the target style, sources, each one's candidates) -> a rewrite of each
Choose = Callable[[str, Sequence[str], Sequence[list[Candidate]]], list[str]]


@dataclass(frozen=True)
class Rewriter:
    model: Model
    features: Featurizer
    styles: Sequence[str]
    usual_length: int  # characters in a training sentence
    device: torch.device
    seed: int
    partners: Sequence[Model] = ()  # which are searched together with the model
    choose: Choose | None = None
    prefix: str = ""  # the controls, which the model reads before each source
    # Those made so far. They are kept only once the weights have stopped changing.
    engines: dict[object, Any] | None = None

    def rewrite(
        self,
        lines: Sequence[str],
        to: str,
        settings: SearchSettings,
        first_line: int = 1,
        cache_tags: bool = False,
        progress: Progress | None = None,
    ) -> list[str]:
        """A rewrite for each line. `first_line` numbers them, for messages and for sampling."""
        places, parts = [], []
        for index, line in enumerate(lines):
            for order, part in enumerate(self._segments(line) if settings.cut_lines else [line]):
                places.append((first_line + index, order))
                parts.append(part)
        progress = progress or Progress("Rewriting", len(lines))
        before = progress.done
        if settings.strength == 0:
            progress.advance(len(lines))
            return list(lines)
        texts = self.features.encode([part.strip() for part in parts], cache=cache_tags)
        read = texts
        if self.prefix:
            read = self.features.encode([self.prefix + part.strip() for part in parts], cache_tags)

        split, spell = self.features.tokenizer.split, self.features.spell
        search, count = self.engine(settings), settings.beam if self.choose else 1
        dead_ends = set()  # the numbers of the lines for which search found nothing
        for rows in self._batches(texts, settings.batch_size):
            seeds = [(self.seed, *places[row]) for row in rows]
            found = search(read.sentences(rows), self.styles.index(to), settings, seeds, count)
            dead_ends |= {places[row][0] for row, best in zip(rows, found, strict=True) if not best}
            candidates = [
                [
                    Candidate(self._text(spell(ids, read, row), texts, row, settings), score)
                    for ids, score in best
                ]
                or [Candidate(parts[row].strip())]
                for row, best in zip(rows, found, strict=True)
            ]
            chosen = [each[0].text for each in candidates]
            if self.choose:
                with full_precision(self.device):
                    chosen = self.choose(to, [parts[row].strip() for row in rows], candidates)
            for row, rewrite in zip(rows, chosen, strict=True):
                # The white space around the part stays as it was.
                parts[row] = parts[row].replace(parts[row].strip(), rewrite, 1)
            progress.advance(sum(places[row][1] == 0 for row in rows))
        progress.done = before + len(lines)  # with those that were left as they are

        rewrites = [""] * len(lines)
        for (number, _), part in zip(places, parts, strict=True):
            rewrites[number - first_line] += part
        for number in dead_ends:
            rewrites[number - first_line] = NoRewrite(lines[number - first_line], "dead end")
        if settings.strength > AS_TRAINED:  # pushed off its source, a model may lose its place
            milder = replace(settings, strength=max(AS_TRAINED, settings.strength - STEP_DOWN))
            for index, line in enumerate(lines):
                if loops(split(line), split(rewrites[index])):
                    (rewrites[index],) = self.rewrite([line], to, milder, first_line + index)
        return rewrites

    def rewrite_tasks(
        self, tasks: Sequence[Task], settings: SearchSettings
    ) -> list[tuple[Task, Sequence[str]]]:
        progress = Progress("Rewriting", sum(len(task.sources) for task in tasks))

        def rewrite(to: str, lines: list[str], controls: Columns) -> list[str]:
            told = replace(self, prefix=prefix(controls))
            return told.rewrite(lines, to, settings, cache_tags=True, progress=progress)

        return [
            (task, by_controls(task, partial(rewrite, task.direction.target))) for task in tasks
        ]

    def engine(self, settings: SearchSettings) -> Callable[..., list[list[Hypothesis]]]:
        """Sampling, the dial and ensembles need our own search, whatever the engine."""
        dialled = settings.strength != AS_TRAINED
        if settings.engine == "ctranslate2" and not (settings.sample or dialled or self.partners):
            return self._kept(
                CTranslateEngine, self.model, settings, self.features.shortlist
            ).search
        model = (Ensemble([self.model, *self.partners]) if self.partners else self.model).eval()
        engine = self._kept(TorchEngine, model, settings)
        if dialled:
            controls = self.features.tokenizer.split(self.prefix.strip()) if self.prefix else []
            model = CopyBias(model, settings.strength, skip=len(controls))
        return partial(engine.search, model)

    def _kept(self, kind: type, model: Model, settings: SearchSettings, *more: Any) -> Any:
        engines = {} if self.engines is None else self.engines
        if (key := (kind, settings.precision, len(self.partners))) not in engines:
            engines[key] = kind(model, settings.precision, self.device, *more)
        return engines[key]

    def _segments(self, line: str) -> list[str]:
        limits = [model.longest_source for model in (self.model, *self.partners)]
        if None in limits:
            return segments(line, self.usual_length)
        split, most = self.features.tokenizer.split, min(filter(None, limits))

        def fits(text: str) -> bool:  # a character has at most four bytes, and each at most a piece
            return 4 * len(text) < most or len(split(text)) <= most

        return whole_sentences(line, self.usual_length, fits)

    def _text(
        self, tokens: list[str], texts: EncodedTexts, row: int, settings: SearchSettings
    ) -> str:
        tokenizer, source = self.features.tokenizer, self.features.source_tokens(texts, row)
        if settings.keep_unknown:
            known = tokenizer.vocabulary
            tokens = keep_unknown(source, tokens, known, settings.replace_capitalised)
        return keep_spacing(tokenizer.join(source), tokenizer.join(tokens)).strip()

    def _batches(self, texts: EncodedTexts, size: int) -> Iterator[np.ndarray]:
        """Rows of like length. A sentence with no known word is left out, and so left as it is."""
        vocabulary = self.features.tokenizer.vocabulary

        def has_known_word(row: int) -> bool:
            known = (vocabulary[i] for i in texts[row].tolist() if RESERVED <= i < texts.words)
            return any(character.isalnum() for token in known for character in token)

        rows = list(filter(has_known_word, np.argsort(texts.lengths(), kind="stable")))
        for first in range(0, len(rows), size):
            yield np.array(rows[first : first + size])
