"""What the network learns from: the list of phrases, and each pair's tags and gaps as labels."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

import stylekit
from stylekit_plugins.systems.edit.gaps import Drafts
from stylekit_plugins.systems.edit.inputs import EncoderInput, padded, rows_of
from stylekit_plugins.systems.edit.tags import Tag, Word
from stylekit_plugins.systems.fine_tuning import UNSCORED

log = logging.getLogger("stylekit")


class TrainingExample(NamedTuple):
    """A source, with the tags that turn it into each of its references."""

    words: list[Word]
    source: EncoderInput
    references: list[list[Tag]]


def common_phrases(examples: Sequence[TrainingExample], limit: int) -> dict[str, int]:
    """Count the phrases that the references add most often, leaving out any added only once."""
    counts = Counter[str]()
    for example in examples:
        for tags in example.references:
            counts.update(tag.phrase for tag in tags if tag.phrase)
    return {phrase: count for phrase, count in counts.most_common(limit) if count > 1}


def within_reach(examples: Sequence[TrainingExample], phrases: set[str]) -> list[TrainingExample]:
    """Keep only the references that can be written with these phrases, as LaserTagger does.

    Any other reference would teach the network to delete what it cannot then replace.
    """

    def is_writable(tags: list[Tag]) -> bool:
        return {tag.phrase for tag in tags} <= phrases

    kept = [e._replace(references=list(filter(is_writable, e.references))) for e in examples]
    reached = sum(len(example.references) for example in kept)
    total = sum(len(example.references) for example in examples)
    summary = (
        f"With {len(phrases) - 1:,} phrases, edits can write {reached:,} of the {total:,} targets."
    )
    if not reached:
        raise stylekit.StylekitError(f"{summary} Try the model `seq2seq`.")
    log.info(f"{summary} It learns from those.")
    return [example for example in kept if example.references]


def tag_batch(
    examples: Sequence[TrainingExample], phrase_ids: Mapping[str, int], tokenizer: Any
) -> dict[str, Any]:
    """Make the tagger's arguments of `EditNetwork.forward`."""

    def labels_of(tag: Tag) -> list[int]:
        parts = tag.delete, phrase_ids[tag.phrase], tag.case, tag.space
        return [UNSCORED if part is None else int(part) for part in parts]

    rows = []
    labels = []
    for row, example in enumerate(examples):
        for tags in example.references:
            rows.append(row)
            labels.append([labels_of(tag) for tag in tags])
    return {
        "sources": padded(tokenizer, [example.source for example in examples]),
        "rows": torch.tensor(rows),
        "wanted": rows_of(labels, UNSCORED),
    }


def gap_batch(
    examples: Sequence[TrainingExample], phrase_ids: Mapping[str, int], tokenizer: Any
) -> dict[str, Any]:
    """Make the filler's arguments of `EditNetwork.forward`. There are none if there is no gap."""
    drafts = Drafts(tokenizer.mask_token_id)
    labels = []
    for row, (words, source, references) in enumerate(examples):
        for tags in references:
            for word in drafts.add(row, words, source, tags):
                phrase = phrase_ids[tags[word].phrase]
                labels.append([1, phrase - 1] if phrase else [0, UNSCORED])
    if not labels:
        return {}
    return {
        "drafts": padded(tokenizer, drafts.inputs),
        "gaps": torch.tensor(drafts.gaps),
        "fillings": torch.tensor(labels),
    }
