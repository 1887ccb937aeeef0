"""Rewriting by tagging."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import safetensors.torch
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import stylekit
from stylekit import Style
from stylekit.hub import Base, load_tokenizer, split_to_fit, window_of
from stylekit_plugins.systems.edit.network import EditNetwork
from stylekit_plugins.systems.edit.tags import Tag, Word, realised, tags_of, words_of
from stylekit_plugins.systems.fine_tuning import UNSCORED, Settings, fine_tune

WEIGHTS = "network.safetensors"
ENCODER = "distilbert/distilroberta-base@fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b"
BATCH_PIECES = 500
log = logging.getLogger("stylekit")


class Reading(NamedTuple):
    pieces: list[int]
    places: list[int]  # each word's first piece, and then the last piece, for the sentence's end


class Lesson(NamedTuple):
    reading: Reading
    answers: list[list[Tag]]  # for each reference


class Edit(stylekit.System):
    """A pretrained encoder tags each word to keep, delete or replace, and what to insert.

    What is kept is copied from the source, and what is added comes from a list of the phrases that
    the training pairs add most. So it cannot loop or garble, but neither can it reorder words or
    write new ones. It suits styles that differ by a few words, and it needs pairs.

    Paper: Malmi et al. (2019), for LaserTagger, https://arxiv.org/abs/1909.01187
    Paper: Omelianchuk et al. (2020), for GECToR, https://arxiv.org/abs/2005.12592

    Options:
        base: An encoder such as BERT or RoBERTa: a Hugging Face name, or a folder.
        phrases: The most phrases in that list.
        passes: With 2 or more, it tags its own rewrite again, until nothing changes.
        delete_bias: Added to the log-odds of deleting or replacing a word.
        insert_bias: Added to the log-odds of writing a phrase.
        steps: Of fine-tuning. If it is off: two epochs, and from 200 to 1,200 steps.
        learning_rate: It rises over a tenth of the steps, and then falls to 0.
        dropout: Replaces every dropout rate of the encoder.
        dev_steps: Steps between dev scores, which a search prunes by.
        checkpoint_steps: Steps between checkpoints.
    """

    free_options = ("checkpoint_steps",)
    fit_options = ("phrases", "steps", "learning_rate", "dropout", "dev_steps", "checkpoint_steps")

    def __init__(
        self,
        context: stylekit.Context,
        *,
        base: Base = ENCODER,
        phrases: PositiveInt = 1000,
        passes: PositiveInt = 1,
        delete_bias: float = -0.5,
        insert_bias: float = 0.5,
        steps: PositiveInt | None = None,
        learning_rate: PositiveFloat = 1e-4,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        dev_steps: PositiveInt | None = None,
        checkpoint_steps: PositiveInt = 250,
    ) -> None:
        self.context, self.base, self.most_phrases, self.passes = context, base, phrases, passes
        self.delete_bias, self.insert_bias, self.dropout = delete_bias, insert_bias, dropout
        self.steps, self.schedule = steps, (learning_rate, dev_steps, checkpoint_steps)
        self.targets: list[str] = []
        self.phrases = [""]

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        if to.name not in self.targets:
            raise stylekit.StylekitError(
                f"This system writes only the styles of its corpus: {', '.join(self.targets)}."
            )
        outputs, changing = list(texts), list(range(len(texts)))
        for _ in range(self.passes):
            edited = dict(
                zip(changing, self._edited([outputs[i] for i in changing], to), strict=True)
            )
            changing = [row for row, text in edited.items() if text and text != outputs[row]]
            for row, text in edited.items():
                outputs[row] = text or stylekit.NoRewrite(texts[row], "all deleted")
        return outputs

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        self.targets = list(dict.fromkeys(target for _, target in training.directions))
        lessons = list(self._lessons(corpus.tasks("train", training.directions)))
        if not lessons:
            raise stylekit.StylekitError(
                "`edit` needs pairs, and the data has none. `distil` makes some."
            )
        added = Counter(
            t.phrase for each in lessons for tags in each.answers for t in tags if t.phrase
        )
        common = [phrase for phrase, count in added.most_common(self.most_phrases) if count > 1]
        self.phrases = ["", *common]
        lessons = _reachable(lessons, set(self.phrases))
        self._build()
        fitting = [each for each in lessons if len(each.reading.pieces) <= self.window]
        if not fitting:
            raise stylekit.StylekitError(f"Every training source is too long for {self.base}.")
        if too_long := len(lessons) - len(fitting):
            log.warning(f"Left out {too_long:,} training sources of over {self.window} pieces.")
        groups = _batches([each.reading for each in fitting])
        batches = [[fitting[row] for row in rows] for rows in groups]
        steps = self.steps or min(1200, max(200, 2 * len(batches)))
        bf16 = stylekit.has_native_bf16(torch.device(self.context.device))
        settings = Settings(steps, *self.schedule, 1, self.context, bf16)
        fine_tune(self.network, batches, self._collated, settings, training, "tags")

    def save(self, folder: Path) -> None:
        stylekit.write_json(
            folder / "edits.json", {"targets": self.targets, "phrases": self.phrases}
        )
        weights = {
            name: each.cpu().contiguous() for name, each in self.network.state_dict().items()
        }
        stylekit.write_whole(folder / WEIGHTS, safetensors.torch.save(weights))

    def load(self, folder: Path) -> None:
        stored = stylekit.read_json(folder / "edits.json")
        self.targets, self.phrases = stored["targets"], stored["phrases"]
        self._build()
        try:
            self.network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise stylekit.StylekitError(
                f"Cannot load {folder / WEIGHTS}: {error!s:.250}"
            ) from error

    def export(self, folder: Path, to: Style) -> None:
        raise stylekit.StylekitError("It writes tags, and only stylekit turns those into text.")

    def _build(self) -> None:
        self.network = EditNetwork(self.base, len(self.phrases), self.dropout).to(
            self.context.device
        )
        self.window = window_of(load_tokenizer(self.base), self.network.encoder.network.config)

    def _read(self, words: Sequence[Word], to: Style) -> Reading:
        """The encoder is told the style, if there is a choice, and the controls."""
        text = f" {to.name}: {to.prefix}" if self.targets[1:] else f" {to.prefix}"
        text, starts = text.rstrip(), []
        for word in words:
            starts.append(len(text) + len(word.gap))
            text += word.gap + word.text
        read = load_tokenizer(self.base)(text)
        places = [read.char_to_token(start) or 0 for start in starts]
        return Reading(read["input_ids"], [*places, len(read["input_ids"]) - 1])

    def _lessons(self, tasks: Sequence[stylekit.Task]) -> Iterator[Lesson]:
        for task in tasks:
            for row, answers in enumerate(task.references):
                to = Style(task.direction.target, controls=task.controls_of(row))
                pairs = [(task.sources[row], answers)] if answers else []
                if answers and self.passes > 1:  # it must learn to leave a good rewrite alone
                    pairs.append((answers[0], answers[:1]))
                for source, targets in pairs:
                    tags = [tags_of(source, target) for target in targets]
                    yield Lesson(self._read(words_of(source), to), tags)

    def _collated(self, batches: Sequence[list[Lesson]]) -> dict[str, Tensor]:
        (lessons,), numbers = batches, {phrase: n for n, phrase in enumerate(self.phrases)}

        def labels(tag: Tag) -> list[int]:
            parts = tag.delete, numbers[tag.phrase], tag.case, tag.gap
            return [UNSCORED if part is None else int(part) for part in parts]

        answers = [torch.tensor([*map(labels, tags)]) for each in lessons for tags in each.answers]
        rows = [row for row, each in enumerate(lessons) for _ in each.answers]
        wanted = {"rows": torch.tensor(rows), "wanted": pad_sequence(answers, True, UNSCORED)}
        return self._padded([each.reading for each in lessons]) | wanted

    def _padded(self, readings: Sequence[Reading]) -> dict[str, Tensor]:
        pieces = pad_sequence([torch.tensor(each.pieces) for each in readings], True, -1)
        places = pad_sequence([torch.tensor(each.places) for each in readings], True)
        padding = load_tokenizer(self.base).pad_token_id or 0
        return {"pieces": pieces.where(pieces >= 0, padding), "mask": pieces >= 0, "places": places}

    def _edited(self, texts: Sequence[str], to: Style) -> list[str]:
        words = list(map(words_of, texts))
        parts = [list(self._parts(each, to)) for each in words]
        with stylekit.packed_layers(self.network.eval()):
            tagged = iter(self._tags([reading for each in parts for reading in each]))
        outputs = []
        for own, readings in zip(words, parts, strict=True):
            found = [next(tagged) for _ in readings]
            end = found[-1][-1]._replace(case=found[0][-1].case)
            outputs.append(realised(own, [*(tag for tags in found for tag in tags[:-1]), end]))
        return outputs

    def _parts(self, words: Sequence[Word], to: Style) -> Iterator[Reading]:
        """Tokenize a line in parts that fit the encoder. A single word that does not is cut off."""

        def fits(part: Sequence[Word]) -> bool:
            return len(self._read(part, to).pieces) <= self.window

        for part in split_to_fit(words, fits, _halves):
            pieces, places = self._read(part, to)
            yield Reading(pieces[: self.window], [min(place, self.window - 1) for place in places])

    @torch.inference_mode()
    def _tags(self, readings: Sequence[Reading]) -> list[list[Tag]]:
        found: list[list[Tag]] = [[] for _ in readings]
        for rows in _batches(readings):
            given = self._padded([readings[row] for row in rows])
            given = {name: each.to(self.context.device) for name, each in given.items()}
            scores = self.network.scores(**given)
            delete = scores.delete[..., 1] + self.delete_bias > scores.delete[..., 0]  # [B,W]
            phrase = scores.phrase[:, :, 1].where(delete[..., None], scores.phrase[:, :, 0])
            phrase[..., 0] -= self.insert_bias
            best = [delete, *(each.argmax(2) for each in (phrase, scores.case, scores.gap))]
            for row, tags in zip(rows, torch.stack(best, dim=2).tolist(), strict=True):
                own = tags[: len(readings[row].places)]
                found[row] = [Tag(bool(d), self.phrases[p], case, gap) for d, p, case, gap in own]
        return found


def _halves(words: Sequence[Word]) -> list[Sequence[Word]]:
    middle = len(words) // 2
    return [words[:middle], words[middle:]] if middle else []


def _reachable(lessons: Sequence[Lesson], phrases: set[str]) -> list[Lesson]:
    """As in LaserTagger. Any other pair would teach it to delete what it cannot then replace."""
    kept = [
        Lesson(reading, [tags for tags in answers if {tag.phrase for tag in tags} <= phrases])
        for reading, answers in lessons
    ]
    reached, total = (sum(len(each.answers) for each in group) for group in (kept, lessons))
    counted = (
        f"With {len(phrases) - 1:,} phrases, edits can write {reached:,} of the {total:,} targets."
    )
    if not reached:
        raise stylekit.StylekitError(f"{counted} Try the model `seq2seq`.")
    log.info(f"{counted} It learns from those.")
    return [each for each in kept if each.answers]


def _batches(readings: Sequence[Reading]) -> Iterator[list[int]]:
    """Rows of like length, so that little is padding."""
    rows: list[int] = []
    for row in sorted(range(len(readings)), key=lambda row: len(readings[row].pieces)):
        if rows and (len(rows) + 1) * len(readings[row].pieces) > BATCH_PIECES:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
