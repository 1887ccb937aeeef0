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
from stylekit_plugins.systems.lexicon.casing import USUAL, Casing

WEIGHTS = "network.safetensors"
ENCODER = "distilbert/distilroberta-base@fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b"
BATCH_PIECES = 500
log = logging.getLogger("stylekit")


class EncoderInput(NamedTuple):
    """A sentence as the encoder reads it."""

    pieces: list[int]
    places: list[int]  # each word's first piece, and then the last piece, for the sentence's end


class TrainingExample(NamedTuple):
    """A source, with the tags that turn it into each of its references."""

    source: EncoderInput
    references: list[list[Tag]]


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
        steps: The number of fine-tuning steps. If it is off: two epochs, within 200 to 1,200 steps.
        learning_rate: It rises over a tenth of the steps, and then falls to 0.
        dropout: Replaces every dropout rate of the encoder.
        dev_steps: Steps between dev scores, which a search prunes by.
        checkpoint_steps: Steps between checkpoints.
    """

    batch_invariant = True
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
        self.context = context
        self.base = base
        self.most_phrases = phrases
        self.passes = passes
        self.delete_bias = delete_bias
        self.insert_bias = insert_bias
        self.dropout = dropout
        self.steps = steps
        self.schedule = (learning_rate, dev_steps, checkpoint_steps)
        self.targets: list[str] = []
        self.phrases = [""]
        self.casing = USUAL

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        if to.name not in self.targets:
            raise stylekit.StylekitError(
                f"This system writes only the styles of its corpus: {', '.join(self.targets)}."
            )
        outputs = list(texts)
        changing = list(range(len(texts)))
        for _ in range(self.passes):
            rewrites = self._edit_once([outputs[row] for row in changing], to)
            edited = dict(zip(changing, rewrites, strict=True))
            changing = [row for row, text in edited.items() if text and text != outputs[row]]
            for row, text in edited.items():
                outputs[row] = text or stylekit.NoRewrite(texts[row], "all deleted")
        return outputs

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        self.targets = list(dict.fromkeys(target for _, target in training.directions))
        self.casing = Casing.of_corpus(corpus)
        examples = list(self._examples(corpus.tasks("train", training.directions)))
        if not examples:
            raise stylekit.StylekitError(
                "`edit` needs pairs, and the data has none. `distil` makes some."
            )
        self.phrases = ["", *_common_phrases(examples, self.most_phrases)]
        examples = _reachable(examples, set(self.phrases))
        self._build()
        fitting = [example for example in examples if len(example.source.pieces) <= self.window]
        if not fitting:
            raise stylekit.StylekitError(f"Every training source is too long for {self.base}.")
        too_long = len(examples) - len(fitting)
        if too_long:
            log.warning(f"Left out {too_long:,} training sources of over {self.window} pieces.")
        groups = _batches([example.source for example in fitting])
        batches = [[fitting[row] for row in rows] for rows in groups]
        steps = self.steps or min(1200, max(200, 2 * len(batches)))
        bf16 = stylekit.has_native_bf16(torch.device(self.context.device))
        # Each of the trainer's items is already a batch.
        settings = Settings(steps, *self.schedule, 1, self.context, bf16)
        fine_tune(self.network, batches, self._collate, settings, training, "tags")

    def save(self, folder: Path) -> None:
        stored = {"targets": self.targets, "phrases": self.phrases, "turkish": self.casing.turkish}
        stylekit.write_json(folder / "edits.json", stored)
        weights = {
            name: weight.cpu().contiguous() for name, weight in self.network.state_dict().items()
        }
        stylekit.write_whole(folder / WEIGHTS, safetensors.torch.save(weights))

    def load(self, folder: Path) -> None:
        stored = stylekit.read_json(folder / "edits.json")
        self.targets = stored["targets"]
        self.phrases = stored["phrases"]
        self.casing = Casing(stored.get("turkish", False))  # early runs do not say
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

    def _tokenize(self, words: Sequence[Word], to: Style) -> EncoderInput:
        """Tokenize words after a prefix: the style, if there is a choice, and the controls."""
        prefix = f" {to.name}: {to.prefix}" if len(self.targets) > 1 else f" {to.prefix}"
        text = prefix.rstrip()
        starts = []
        for word in words:
            starts.append(len(text) + len(word.gap))
            text += word.gap + word.text
        tokenized = load_tokenizer(self.base)(text)
        pieces = tokenized["input_ids"]
        places = [tokenized.char_to_token(start) or 0 for start in starts]
        return EncoderInput(pieces, [*places, len(pieces) - 1])

    def _examples(self, tasks: Sequence[stylekit.Task]) -> Iterator[TrainingExample]:
        for task in tasks:
            for row, references in enumerate(task.references):
                to = Style(task.direction.target, controls=task.controls_of(row))
                pairs = [(task.sources[row], references)] if references else []
                if references and self.passes > 1:  # it must learn to leave a good rewrite alone
                    pairs.append((references[0], references[:1]))
                for source, targets in pairs:
                    tags = [tags_of(source, target, self.casing) for target in targets]
                    yield TrainingExample(self._tokenize(words_of(source), to), tags)

    def _collate(self, batches: Sequence[list[TrainingExample]]) -> dict[str, Tensor]:
        """Make the network's arguments from one batch of training examples."""
        (examples,) = batches
        phrase_ids = {phrase: index for index, phrase in enumerate(self.phrases)}

        def labels_of(tag: Tag) -> list[int]:
            parts = tag.delete, phrase_ids[tag.phrase], tag.case, tag.gap
            return [UNSCORED if part is None else int(part) for part in parts]

        rows = []
        labels = []
        for row, example in enumerate(examples):
            for tags in example.references:
                rows.append(row)
                labels.append(torch.tensor([labels_of(tag) for tag in tags]))
        return {
            **self._padded([example.source for example in examples]),
            "rows": torch.tensor(rows),
            "wanted": pad_sequence(labels, batch_first=True, padding_value=UNSCORED),
        }

    def _padded(self, inputs: Sequence[EncoderInput]) -> dict[str, Tensor]:
        piece_rows = [torch.tensor(sentence.pieces) for sentence in inputs]
        place_rows = [torch.tensor(sentence.places) for sentence in inputs]
        pieces = pad_sequence(piece_rows, batch_first=True, padding_value=-1)
        places = pad_sequence(place_rows, batch_first=True)
        mask = pieces >= 0
        padding = load_tokenizer(self.base).pad_token_id or 0
        return {"pieces": pieces.where(mask, padding), "mask": mask, "places": places}

    def _edit_once(self, texts: Sequence[str], to: Style) -> list[str]:
        """Tag each text, and apply its tags."""
        sentences = [words_of(text) for text in texts]
        parts_by_sentence = [list(self._parts(words, to)) for words in sentences]
        with stylekit.packed_layers(self.network.eval()):
            tagged = iter(self._tags([part for parts in parts_by_sentence for part in parts]))
        outputs = []
        for words, parts in zip(sentences, parts_by_sentence, strict=True):
            tags_by_part = [next(tagged) for _ in parts]
            word_tags = [tag for tags in tags_by_part for tag in tags[:-1]]
            # The end's tag is the last part's, but the first part decides the opening capital.
            end_tag = tags_by_part[-1][-1]._replace(case=tags_by_part[0][-1].case)
            outputs.append(realised(words, [*word_tags, end_tag], self.casing))
        return outputs

    def _parts(self, words: Sequence[Word], to: Style) -> Iterator[EncoderInput]:
        """Tokenize a line in parts that fit the encoder. A single word that does not is cut off."""

        def fits(part: Sequence[Word]) -> bool:
            return len(self._tokenize(part, to).pieces) <= self.window

        for part in split_to_fit(words, fits, _halves):
            pieces, places = self._tokenize(part, to)
            yield EncoderInput(
                pieces[: self.window], [min(place, self.window - 1) for place in places]
            )

    @torch.inference_mode()
    def _tags(self, inputs: Sequence[EncoderInput]) -> list[list[Tag]]:
        """Predict the best tag for each word of each input, and one more for its end."""
        tags: list[list[Tag]] = [[] for _ in inputs]
        for rows in _batches(inputs):
            batch = self._padded([inputs[row] for row in rows])
            batch = {name: tensor.to(self.context.device) for name, tensor in batch.items()}
            scores = self.network.scores(**batch)
            delete = scores.delete[..., 1] + self.delete_bias > scores.delete[..., 0]  # [B,W]
            phrases = scores.phrase[:, :, 1].where(delete[..., None], scores.phrase[:, :, 0])
            phrases[..., 0] -= self.insert_bias  # the first phrase is the empty one
            best = [delete, phrases.argmax(2), scores.case.argmax(2), scores.gap.argmax(2)]
            for row, labels in zip(rows, torch.stack(best, dim=2).tolist(), strict=True):
                tags[row] = [
                    Tag(bool(deleted), self.phrases[phrase], case, gap)
                    for deleted, phrase, case, gap in labels[: len(inputs[row].places)]
                ]
        return tags


def _halves(words: Sequence[Word]) -> list[Sequence[Word]]:
    middle = len(words) // 2
    return [words[:middle], words[middle:]] if middle else []


def _common_phrases(examples: Sequence[TrainingExample], limit: int) -> list[str]:
    """Return the phrases that the references add most often, leaving out any added only once."""
    counts = Counter[str]()
    for example in examples:
        for tags in example.references:
            counts.update(tag.phrase for tag in tags if tag.phrase)
    return [phrase for phrase, count in counts.most_common(limit) if count > 1]


def _reachable(examples: Sequence[TrainingExample], phrases: set[str]) -> list[TrainingExample]:
    """Keep only the references that can be written with these phrases, as LaserTagger does.

    Any other reference would teach the network to delete what it cannot then replace.
    """
    kept = []
    for source, references in examples:
        writable = [tags for tags in references if {tag.phrase for tag in tags} <= phrases]
        if writable:
            kept.append(TrainingExample(source, writable))
    reached = sum(len(example.references) for example in kept)
    total = sum(len(example.references) for example in examples)
    summary = (
        f"With {len(phrases) - 1:,} phrases, edits can write {reached:,} of the {total:,} targets."
    )
    if not reached:
        raise stylekit.StylekitError(f"{summary} Try the model `seq2seq`.")
    log.info(f"{summary} It learns from those.")
    return kept


def _batches(inputs: Sequence[EncoderInput]) -> Iterator[list[int]]:
    """Group the inputs' indices into batches of similar length, so that little is padding."""
    rows: list[int] = []
    for row in sorted(range(len(inputs)), key=lambda row: len(inputs[row].pieces)):
        if rows and (len(rows) + 1) * len(inputs[row].pieces) > BATCH_PIECES:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
