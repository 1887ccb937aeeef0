"""From lines of text to their rewrites, with a model: cut, mask, encode, search, and decode."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from stylekit.contracts.model import Model
from stylekit.contracts.system import DEAD_END, LOOP, Candidate, Choose, NoRewrite
from stylekit.data.controls import by_controls, prefix
from stylekit.data.corpus import Columns, Rewrites, Task
from stylekit.data.sentences import EncodedTexts
from stylekit.hardware import full_precision
from stylekit.neural.decoding.ctranslate.engine import CTranslateEngine
from stylekit.neural.decoding.engine import TorchEngine
from stylekit.neural.decoding.ensemble import Ensemble
from stylekit.neural.decoding.masking import SYMBOL, Masked, mask
from stylekit.neural.decoding.repetition import repeats_itself
from stylekit.neural.decoding.search import Hypothesis
from stylekit.neural.decoding.segments import segments, whole_sentences
from stylekit.neural.decoding.strength import AS_TRAINED, STEP_DOWN, CopyBias, loops
from stylekit.neural.decoding.unknown import (
    CAPITALISED,
    SYMBOLS,
    RareText,
    keep_spacing,
    keep_unknown,
)
from stylekit.neural.examples import example_count, showing, table_for_search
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
    # Sentences in each target style, if the model's adjusters read examples.
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)
    steers: bool = True  # whether the strength scales the adjusters' output, in a model that can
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
        parts = self._parts(lines, first_line, settings)
        done_before = progress.done
        outputs = self._rewrite_parts(parts, to, settings, cache_tags, progress)
        outputs = self._retry_loops(parts, outputs, to, settings)
        progress.done = done_before + len(lines)  # with the lines that were left as they are

        by_line: list[list[str]] = [[] for _ in lines]
        for part, output in zip(parts, outputs, strict=True):
            by_line[part.line - first_line].append(output)
        rewrites = list(map(_joined, lines, by_line))

        if settings.strength > AS_TRAINED:  # pushed off its source, a model may lose its place
            milder = replace(settings, strength=max(AS_TRAINED, settings.strength - STEP_DOWN))
            split = self.features.tokenizer.split
            for index, line in enumerate(lines):
                if loops(split(line), split(rewrites[index])):
                    (rewrites[index],) = self.rewrite([line], to, milder, first_line + index)
        return rewrites

    def sample(
        self, lines: Sequence[str], to: str, settings: SearchSettings, count: int
    ) -> list[list[str]]:
        """Return `count` independent samples of each line. One that failed is a `NoRewrite`."""
        parts = self._parts(lines, 0, settings)
        drawn = [[part.text] * count for part in parts]
        for batch in self._search(parts, to, settings, count, cache_tags=False):
            for row, candidates in batch.items():
                part = parts[row].text
                source = part.strip()
                for index, (text, _) in enumerate(candidates):
                    fault = _fault(source, text, settings)
                    rewrite = part.replace(source, text, 1)
                    drawn[row][index] = NoRewrite(source, fault) if fault else rewrite
        by_line: list[list[list[str]]] = [[] for _ in lines]
        for part_of_line, samples in zip(parts, drawn, strict=True):
            by_line[part_of_line.line].append(samples)
        return [
            [_joined(line, [samples[index] for samples in own]) for index in range(count)]
            for line, own in zip(lines, by_line, strict=True)
        ]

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
            return self._kept(CTranslateEngine, self.model, settings).search
        models = [self.model, *self.members]
        engine = self._kept(TorchEngine, _together(models), settings)
        steered = [model.with_steering(settings.strength / AS_TRAINED) for model in models]
        if self.steers and all(steered):
            return partial(engine.search, _together([*filter(None, steered)]))
        model = _together(models)
        if is_biased:
            controls = self.features.tokenizer.split(self.prefix.strip()) if self.prefix else []
            model = CopyBias(model, settings.strength, skip=len(controls))
        return partial(engine.search, model)

    @contextmanager
    def aimed_at(self, to: str) -> Iterator[int]:
        """Yield the index by which to ask the model for a style, with any examples of it shown."""
        with ExitStack() as stack:
            for model in filter(example_count, (self.model, *self.members)):
                texts = self.features.encode(self.examples[to])
                table = table_for_search(model, texts, len(self.styles), self.device)
                stack.enter_context(showing(model, table))
            # A new style has no index. Any will do, since they all have its examples.
            yield self.styles.index(to) if to in self.styles else 0

    def _parts(
        self, lines: Sequence[str], first_line: int, settings: SearchSettings
    ) -> list[_Part]:
        return [
            _Part(number, order, text)
            for number, line in enumerate(lines, first_line)
            for order, text in enumerate(self._segments(line) if settings.cut_lines else [line])
        ]

    def _rewrite_parts(
        self,
        parts: Sequence[_Part],
        to: str,
        settings: SearchSettings,
        cache_tags: bool,
        progress: Progress,
    ) -> list[str]:
        """Return a rewrite of each part, or a `NoRewrite` where the search found none."""
        sources = [part.text.strip() for part in parts]
        outputs = [part.text for part in parts]
        count = settings.beam if self.choose and not settings.sample else 1
        for batch in self._search(parts, to, settings, count, cache_tags):
            usable: dict[int, list[Candidate]] = {}
            for row, beam in batch.items():
                faults = [_fault(sources[row], candidate.text, settings) for candidate in beam]
                if sound := [own for own, fault in zip(beam, faults, strict=True) if not fault]:
                    usable[row] = sound
                else:
                    outputs[row] = NoRewrite(sources[row], LOOP if LOOP in faults else DEAD_END)
            chosen = self._best(to, [sources[row] for row in usable], list(usable.values()))
            for row, rewrite in zip(usable, chosen, strict=True):
                # The white space around the part stays as it was.
                outputs[row] = parts[row].text.replace(sources[row], rewrite, 1)
            progress.advance(sum(parts[row].order == 0 for row in batch))
        return outputs

    def _search(
        self,
        parts: Sequence[_Part],
        to: str,
        settings: SearchSettings,
        count: int,
        cache_tags: bool,
    ) -> Iterator[dict[int, list[Candidate]]]:
        """Search a batch at a time, and yield its hypotheses as text, by their part's index."""
        sources = [part.text.strip() for part in parts]
        rare = self.features.rare_text.get(to, RareText())
        kept_kinds = set(rare.kept_kinds)
        if settings.replace_capitalised:
            kept_kinds.discard(CAPITALISED)

        @cache
        def is_hidden(character: str) -> bool:
            return settings.keep_unknown and self._is_hidden(character, rare)

        masked = [mask(source, is_hidden) for source in sources]
        plain = self.features.encode([source.text for source in masked], cache_tags)
        inputs = plain
        if self.prefix:
            prefixed = [self.prefix + source.text for source in masked]
            inputs = self.features.encode(prefixed, cache_tags)
        search = self.engine(settings)

        def as_candidate(hypothesis: Hypothesis, row: int) -> Candidate:
            tokens = self.features.decode(hypothesis.ids, inputs, row)
            shown = self.features.source_tokens(plain, row)
            text = self._text(tokens, shown, masked[row], kept_kinds, settings)
            return Candidate(text, hypothesis.score)

        with self.aimed_at(to) as style:
            for rows in self._batches(plain, settings.batch_size):
                seeds = [(self.seed, parts[row].line, parts[row].order) for row in rows]
                beams = search(inputs.sentences(rows), style, settings, seeds, count)
                yield {
                    row: [as_candidate(hypothesis, row) for hypothesis in beam]
                    for row, beam in zip(rows.tolist(), beams, strict=True)
                }

    def _retry_loops(
        self, parts: Sequence[_Part], outputs: list[str], to: str, settings: SearchSettings
    ) -> list[str]:
        """Search again for the parts that looped, at half the strength.

        The bonus for copying keeps the model at its place in the source, and lets it end there.
        """
        looped = [
            index
            for index, output in enumerate(outputs)
            if isinstance(output, NoRewrite) and output.reason == LOOP
        ]
        if not looped:
            return outputs
        milder = replace(settings, strength=settings.strength / 2)
        if settings.engine != "torch":  # only our search has a strength, and not every precision
            milder = replace(milder, precision="fp32")
        progress = Progress("Rewriting again", len(looped))
        looped_parts = [parts[index] for index in looped]
        again = replace(self, steers=False)._rewrite_parts(
            looped_parts, to, milder, False, progress
        )
        retried = dict(zip(looped, again, strict=True))
        return [retried.get(index, output) for index, output in enumerate(outputs)]

    def _best(self, to: str, sources: list[str], candidates: list[list[Candidate]]) -> list[str]:
        """Return each source's first candidate, or the one that the rerankers choose."""
        if not (self.choose and sources):
            return [own[0].text for own in candidates]
        with full_precision(self.device):
            return self.choose(to, sources, candidates)

    def _is_hidden(self, character: str, rare: RareText) -> bool:
        """Return whether a character is a rare symbol to keep, or one that the model cannot read.

        Even a model with a piece for every byte may drop an emoji that it was not trained on.
        """
        is_rare_symbol = SYMBOL.match(character) and character[0] not in rare.common_symbols
        if is_rare_symbol and SYMBOLS in rare.kept_kinds:
            return True
        if self.model.reads_unknown:
            return False
        tokenizer = self.features.tokenizer
        if set(character) <= tokenizer.vocabulary.alphabet:
            return False
        return any(token not in tokenizer.vocabulary.ids for token in tokenizer.split(character))

    def _kept(self, kind: type, model: Model, settings: SearchSettings) -> Any:
        engines = {} if self.engines is None else self.engines
        key = (kind, settings.precision, len(self.members))
        if key not in engines:
            engines[key] = kind(model, settings.precision, self.device)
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
        self,
        tokens: list[str],
        source: list[str],
        masked: Masked,
        kept_kinds: set[str],
        settings: SearchSettings,
    ) -> str:
        """Return the written tokens as text, with what the model could not know put back.

        `source` is the tokens of `masked.text`, which the model was shown.
        """
        tokenizer = self.features.tokenizer
        if masked.gaps:
            source = tokenizer.split(masked.original)
            tokens = tokenizer.split(masked.restore(tokenizer.join(tokens).strip()))
        if settings.keep_unknown:
            tokens = keep_unknown(source, tokens, tokenizer.vocabulary, kept_kinds)
        return keep_spacing(tokenizer.join(source), tokenizer.join(tokens)).strip()

    def _batches(self, texts: EncodedTexts, size: int) -> Iterator[np.ndarray]:
        """Rows of like length. A sentence with no known word is left out, and so left as it is."""
        by_length = np.argsort(texts.lengths(), kind="stable")
        rows = [row for row in by_length if self.features.has_known_word(texts, row)]
        for first in range(0, len(rows), size):
            yield np.array(rows[first : first + size])


def _together(models: Sequence[Model]) -> Model:
    return (Ensemble(models) if len(models) > 1 else models[0]).eval()


def _fault(source: str, rewrite: str, settings: SearchSettings) -> str:
    """Return the reason why a hypothesis is no rewrite, or "" if it is one."""
    if not rewrite:
        return DEAD_END
    return "" if settings.allow_loops or not repeats_itself(source, rewrite) else LOOP


def _joined(line: str, parts: Sequence[str]) -> str:
    """Join the rewrites of a line's parts. If any of them failed, so has the line."""
    for part in parts:
        if isinstance(part, NoRewrite):
            return NoRewrite(line, part.reason)
    return "".join(parts)
