"""Rewriting by tagging, and then filling the gaps."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import safetensors.torch
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

import stylekit
from stylekit import Style
from stylekit.hub import Base, has_masked_word_head, load_tokenizer, split_to_fit, window_of
from stylekit_plugins.systems.edit.examples import (
    TrainingExample,
    common_phrases,
    gap_batch,
    tag_batch,
    within_reach,
)
from stylekit_plugins.systems.edit.gaps import Drafts, with_marks_apart
from stylekit_plugins.systems.edit.inputs import (
    EncoderInput,
    batches_of,
    padded,
    split_shared,
    tokenized,
)
from stylekit_plugins.systems.edit.network import EditNetwork
from stylekit_plugins.systems.edit.tags import Tag, Word, realised, tags_of, words_of
from stylekit_plugins.systems.fine_tuning import Settings, fine_tune
from stylekit_plugins.systems.lexicon.casing import USUAL, Casing

WEIGHTS = "network.safetensors"
ENCODER = "distilbert/distilroberta-base@fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b"
log = logging.getLogger("stylekit")
Part = tuple[Sequence[Word], EncoderInput]  # as much of a line as fits the encoder


class Edit(stylekit.System):
    """A pretrained encoder tags each word to keep, delete or replace, and what to insert.

    What is kept is copied from the source, and what is added comes from a list of the phrases that
    the training pairs add most. So it cannot loop or garble, but neither can it reorder words or
    write new ones. It suits styles that differ by a few words, and it needs pairs.

    The encoder then reads the sentence again, with a mask where words were deleted. Its masked-word
    head says whether each gap needs a phrase, and which.

    Paper: Malmi et al. (2019), for LaserTagger, https://arxiv.org/abs/1909.01187
    Paper: Omelianchuk et al. (2020), for GECToR, https://arxiv.org/abs/2005.12592
    Paper: Mallinson et al. (2020), for Felix, https://arxiv.org/abs/2003.10687

    Options:
        base: An encoder such as BERT or RoBERTa: a Hugging Face name, or a folder.
        phrases: The most phrases in that list.
        fill: Whether it reads the sentence again to fill gaps, if `base` has a masked-word head.
            With false it is the plain tagger, in which words that share a piece share a tag.
        passes: With 2 or more, it tags its own rewrite again, until nothing changes.
        delete_bias: Added to the log-odds of deleting or replacing a word.
        insert_bias: Added to the log-odds of writing a phrase.
        fill_bias: Added to the log-odds that a gap needs a phrase.
        steps: The number of fine-tuning steps. If it is off: two epochs, within 200 to 1,200 steps.
        learning_rate: It rises over a tenth of the steps, and then falls to 0.
        dropout: Replaces every dropout rate of the encoder.
        dev_steps: Steps between dev scores, which a search prunes by.
        checkpoint_steps: Steps between checkpoints.
    """

    batch_invariant = True
    free_options = ("checkpoint_steps",)
    fit_options = (
        *("phrases", "fill", "steps", "learning_rate", "dropout"),
        *("dev_steps", "checkpoint_steps"),
    )

    def __init__(
        self,
        context: stylekit.Context,
        *,
        base: Base = ENCODER,
        phrases: PositiveInt = 2000,
        fill: bool = True,
        passes: PositiveInt = 1,
        delete_bias: float = -0.5,
        insert_bias: float = 0.5,
        fill_bias: float = 0.0,
        steps: PositiveInt | None = None,
        learning_rate: PositiveFloat = 1e-4,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        dev_steps: PositiveInt | None = None,
        checkpoint_steps: PositiveInt = 250,
    ) -> None:
        self.context = context
        self.base = base
        self.most_phrases = phrases
        self.fill = fill
        self.passes = passes
        self.delete_bias = delete_bias
        self.insert_bias = insert_bias
        self.fill_bias = fill_bias
        self.dropout = dropout
        self.steps = steps
        self.schedule = (learning_rate, dev_steps, checkpoint_steps)
        self.targets: list[str] = []
        self.phrases = [""]
        self.casing = USUAL
        self.fills = False  # whether it does, which `fit` finds out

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
        self.fills = self.fill and has_masked_word_head(self.base)
        if self.fill and not self.fills:
            log.warning(f"{self.base} has no masked-word head, so it cannot fill gaps.")
        examples = list(self._examples(corpus.tasks("train", training.directions)))
        if not examples:
            raise stylekit.StylekitError(
                "`edit` needs pairs, and the data has none. `distil` makes some."
            )
        counts = common_phrases(examples, self.most_phrases)
        self.phrases = ["", *counts]
        self.fills = self.fills and bool(counts)  # pairs that only delete leave nothing to fill
        examples = within_reach(examples, set(self.phrases))
        self._build()
        if self.fills:
            self.network.prepare_filler(counts)
        fitting = [example for example in examples if len(example.source.pieces) <= self.window]
        if not fitting:
            raise stylekit.StylekitError(f"Every training source is too long for {self.base}.")
        too_long = len(examples) - len(fitting)
        if too_long:
            log.warning(f"Left out {too_long:,} training sources of over {self.window} pieces.")
        groups = batches_of([example.source for example in fitting])
        batches = [[fitting[row] for row in rows] for rows in groups]
        steps = self.steps or min(1200, max(200, 2 * len(batches)))
        bf16 = stylekit.has_native_bf16(torch.device(self.context.device))
        # Each of the trainer's items is already a batch.
        settings = Settings(steps, *self.schedule, 1, self.context, bf16)
        fine_tune(self.network, batches, self._collate, settings, training, "tags")

    def save(self, folder: Path) -> None:
        stored = {
            "targets": self.targets,
            "phrases": self.phrases,
            "turkish": self.casing.turkish,
            "fills": self.fills,
        }
        stylekit.write_json(folder / "edits.json", stored)
        weights = {
            name: weight.cpu().contiguous() for name, weight in self.network.state_dict().items()
        }
        stylekit.write_whole(folder / WEIGHTS, safetensors.torch.save(weights))

    def load(self, folder: Path) -> None:
        stored = stylekit.read_json(folder / "edits.json")
        self.targets = stored["targets"]
        self.phrases = stored["phrases"]
        # Early runs did neither of these, and do not say so.
        self.casing = Casing(stored.get("turkish", False))
        self.fills = stored.get("fills", False)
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
        network = EditNetwork(self.base, len(self.phrases), self.dropout, self.fills)
        self.network = network.to(self.context.device)
        self.window = window_of(load_tokenizer(self.base), network.encoder.network.config)

    def _tokenize(self, words: Sequence[Word], to: Style) -> EncoderInput:
        """Tokenize words after a prefix: the style, if there is a choice, and the controls."""
        tokenizer = load_tokenizer(self.base)
        prefix = f" {to.name}: {to.prefix}" if len(self.targets) > 1 else f" {to.prefix}"
        sentence = tokenized(tokenizer, prefix.rstrip(), words)
        return split_shared(tokenizer, words, sentence) if self.fill else sentence

    def _examples(self, tasks: Sequence[stylekit.Task]) -> Iterator[TrainingExample]:
        for task in tasks:
            for row, references in enumerate(task.references):
                to = Style(task.direction.target, controls=task.controls_of(row))
                pairs = [(task.sources[row], references)] if references else []
                if references and self.passes > 1:  # it must learn to leave a good rewrite alone
                    pairs.append((references[0], references[:1]))
                for source, targets in pairs:
                    words = words_of(source)
                    tags = [tags_of(source, target, self.casing) for target in targets]
                    if self.fills:
                        tags = [with_marks_apart(words, each) for each in tags]
                    yield TrainingExample(words, self._tokenize(words, to), tags)

    def _collate(self, batches: Sequence[list[TrainingExample]]) -> dict[str, Any]:
        """Make the network's arguments from one batch of training examples."""
        (examples,) = batches
        phrase_ids = {phrase: index for index, phrase in enumerate(self.phrases)}
        given = examples, phrase_ids, load_tokenizer(self.base)
        return tag_batch(*given) | (gap_batch(*given) if self.fills else {})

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

    def _parts(self, words: Sequence[Word], to: Style) -> Iterator[Part]:
        """Tokenize a line in parts that fit the encoder. A single word that does not is cut off."""

        def fits(part: Sequence[Word]) -> bool:
            return len(self._tokenize(part, to).pieces) <= self.window

        for part in split_to_fit(words, fits, _halves):
            pieces, places = self._tokenize(part, to)
            places = [min(place, self.window - 1) for place in places]
            yield part, EncoderInput(pieces[: self.window], places)

    @torch.inference_mode()
    def _tags(self, parts: Sequence[Part]) -> list[list[Tag]]:
        """Predict the best tag for each word of each part, and one more for its end."""
        tags: list[list[Tag]] = [[] for _ in parts]
        for rows in batches_of([source for _, source in parts]):
            batch = [parts[row] for row in rows]
            sources = [source for _, source in batch]
            states = self.network.word_states(self._on_device(sources))
            best = self._best_tags(states, sources)
            if self.fills:
                self._fill_gaps(states, batch, best)
            for row, row_tags in zip(rows, best, strict=True):
                tags[row] = row_tags
        return tags

    def _best_tags(self, states: Tensor, sources: Sequence[EncoderInput]) -> list[list[Tag]]:
        scores = self.network.tag_scores(states)
        delete = scores.delete[..., 1] + self.delete_bias > scores.delete[..., 0]  # [B,W]
        phrases = scores.phrase[:, :, 1].where(delete[..., None], scores.phrase[:, :, 0])
        phrases[..., 0] -= self.insert_bias  # the first phrase is the empty one
        best = [delete, phrases.argmax(2), scores.case.argmax(2), scores.space.argmax(2)]
        return [
            [
                Tag(bool(deleted), self.phrases[phrase], case, space)
                for deleted, phrase, case, space in labels[: len(source.places)]
            ]
            for source, labels in zip(sources, torch.stack(best, dim=2).tolist(), strict=True)
        ]

    def _fill_gaps(self, states: Tensor, parts: Sequence[Part], tags: list[list[Tag]]) -> None:
        """Change the phrase in the tag of each gap to the one that the masked-word head chooses."""
        drafts = Drafts(load_tokenizer(self.base).mask_token_id)
        for row, (words, source) in enumerate(parts):
            drafts.add(row, words, source, tags[row])
        if not drafts.gaps:
            return
        gaps = torch.tensor(drafts.gaps, device=self.context.device)
        needed, which = self.network.fill_scores(states, self._on_device(drafts.inputs), gaps)
        best = (which.argmax(1) + 1).where(needed + self.fill_bias > 0, 0)
        for gap, phrase in zip(drafts.gaps, best.tolist(), strict=True):
            tags[gap.source][gap.word] = Tag(True, self.phrases[phrase])

    def _on_device(self, inputs: Sequence[EncoderInput]) -> dict[str, Tensor]:
        batch = padded(load_tokenizer(self.base), inputs)
        return {name: tensor.to(self.context.device) for name, tensor in batch.items()}


def _halves(words: Sequence[Word]) -> list[Sequence[Word]]:
    middle = len(words) // 2
    return [words[:middle], words[middle:]] if middle else []
