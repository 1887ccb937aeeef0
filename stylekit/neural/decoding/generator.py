"""From lines of text to their rewrites, with a model: cut, encode, search, and decode."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from stylekit.contracts.model import Model
from stylekit.contracts.system import Candidate, Choose, NoRewrite
from stylekit.data.controls import by_controls, prefix
from stylekit.data.corpus import Columns, Rewrites, Task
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


class _Part(NamedTuple):
    """A whole line, or one of the parts that a long line is cut into."""

    line: int  # the line's number in its file
    order: int  # the part's place in that line, from 0
    text: str  # with the white space around it


@dataclass(frozen=True)
class Generator:
    """A model with all that it needs to rewrite text."""

    model: Model
    features: Featurizer
    styles: Sequence[str]  # the corpus's, in the order of the model's style ids
    targets: Sequence[str]  # the styles that it was trained to write
    usual_length: int  # characters in a training sentence
    device: torch.device
    seed: int  # for sampling
    members: Sequence[Model] = ()  # the other models of an ensemble
    choose: Choose | None = None  # picks among the beam's rewrites of each part
    prefix: str = ""  # the controls, which the model reads before each source
    # The search engines made so far. They are kept only once the weights have stopped changing.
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
        """Return a rewrite of each line.

        Args:
            lines: The text, in which a blank line stays blank.
            to: The name of the target style.
            settings: How to search.
            first_line: The number of the first line in its file, from which sampling is seeded.
            cache_tags: Whether the lines' tags are worth keeping on disk.
            progress: What to advance as lines are done.
        """
        progress = progress or Progress("Rewriting", len(lines))
        if settings.strength == 0:
            progress.advance(len(lines))
            return list(lines)
        parts = [
            _Part(number, order, text)
            for number, line in enumerate(lines, first_line)
            for order, text in enumerate(self._segments(line) if settings.cut_lines else [line])
        ]
        done_before = progress.done
        outputs = self._rewrite_parts(parts, to, settings, cache_tags, progress)
        progress.done = done_before + len(lines)  # with the lines that were left as they are

        by_line: list[list[str | None]] = [[] for _ in lines]
        for part, output in zip(parts, outputs, strict=True):
            by_line[part.line - first_line].append(output)
        rewrites = [
            NoRewrite(line, "dead end") if None in own else "".join(filter(None, own))
            for line, own in zip(lines, by_line, strict=True)
        ]

        if settings.strength > AS_TRAINED:  # pushed off its source, a model may lose its place
            milder = replace(settings, strength=max(AS_TRAINED, settings.strength - STEP_DOWN))
            split = self.features.tokenizer.split
            for index, line in enumerate(lines):
                if loops(split(line), split(rewrites[index])):
                    (rewrites[index],) = self.rewrite([line], to, milder, first_line + index)
        return rewrites

    def rewrite_tasks(self, tasks: Sequence[Task], settings: SearchSettings) -> Rewrites:
        """Rewrite the sources of each task, with each sentence's own controls."""

        def rewrite(to: str, lines: list[str], controls: Columns) -> list[str]:
            generator = replace(self, prefix=prefix(controls))
            return generator.rewrite(lines, to, settings, cache_tags=True)

        return [
            (task, by_controls(task, partial(rewrite, task.direction.target))) for task in tasks
        ]

    def engine(self, settings: SearchSettings) -> Callable[..., list[list[Hypothesis]]]:
        """Return the function that searches a batch.

        Sampling, another strength and ensembles all need our own search, whatever the engine.
        """
        is_biased = settings.strength != AS_TRAINED
        if settings.engine == "ctranslate2" and not (settings.sample or is_biased or self.members):
            shortlist = self.features.shortlist
            return self._kept(CTranslateEngine, self.model, settings, shortlist).search
        model = (Ensemble([self.model, *self.members]) if self.members else self.model).eval()
        engine = self._kept(TorchEngine, model, settings)
        if is_biased:
            controls = self.features.tokenizer.split(self.prefix.strip()) if self.prefix else []
            model = CopyBias(model, settings.strength, skip=len(controls))
        return partial(engine.search, model)

    def _rewrite_parts(
        self,
        parts: Sequence[_Part],
        to: str,
        settings: SearchSettings,
        cache_tags: bool,
        progress: Progress,
    ) -> list[str | None]:
        """A rewrite of each part, or None where the search found nothing."""
        sources = [part.text.strip() for part in parts]
        plain = self.features.encode(sources, cache_tags)
        inputs = plain
        if self.prefix:
            inputs = self.features.encode([self.prefix + text for text in sources], cache_tags)
        search = self.engine(settings)
        count = settings.beam if self.choose else 1

        def as_candidate(hypothesis: Hypothesis, row: int) -> Candidate:
            tokens = self.features.decode(hypothesis.ids, inputs, row)
            return Candidate(self._text(tokens, plain, row, settings), hypothesis.score)

        outputs: list[str | None] = [part.text for part in parts]
        for rows in self._batches(plain, settings.batch_size):
            seeds = [(self.seed, parts[row].line, parts[row].order) for row in rows]
            beams = search(inputs.sentences(rows), self.styles.index(to), settings, seeds, count)
            candidates = [
                [as_candidate(hypothesis, row) for hypothesis in beam] or [Candidate(sources[row])]
                for row, beam in zip(rows, beams, strict=True)
            ]
            chosen = [own[0].text for own in candidates]
            if self.choose:
                with full_precision(self.device):
                    chosen = self.choose(to, [sources[row] for row in rows], candidates)
            for row, beam, rewrite in zip(rows, beams, chosen, strict=True):
                # The white space around the part stays as it was.
                outputs[row] = parts[row].text.replace(sources[row], rewrite, 1) if beam else None
            progress.advance(sum(parts[row].order == 0 for row in rows))
        return outputs

    def _kept(self, kind: type, model: Model, settings: SearchSettings, *more: Any) -> Any:
        engines = {} if self.engines is None else self.engines
        key = (kind, settings.precision, len(self.members))
        if key not in engines:
            engines[key] = kind(model, settings.precision, self.device, *more)
        return engines[key]

    def _segments(self, line: str) -> list[str]:
        limits = [model.longest_source for model in (self.model, *self.members)]
        if None in limits:
            return segments(line, self.usual_length)
        split = self.features.tokenizer.split
        most = min(filter(None, limits))

        def fits(text: str) -> bool:  # a character has at most four bytes, and each at most a piece
            return 4 * len(text) < most or len(split(text)) <= most

        return whole_sentences(line, self.usual_length, fits)

    def _text(
        self, tokens: list[str], texts: EncodedTexts, row: int, settings: SearchSettings
    ) -> str:
        """The written tokens as text, with what the model could not know put back."""
        tokenizer = self.features.tokenizer
        source = self.features.source_tokens(texts, row)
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
