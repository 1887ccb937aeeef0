"""Choosing a first model, search and metrics for a corpus. docs/tasks.md has the evidence."""

from dataclasses import dataclass

import regex

from stylekit.init.profile import Profile

T5_LANGUAGES = ("en", "de", "fr", "ro")
# The characters for which T5 has no piece.
UNKNOWN_TO_T5 = regex.compile(r"[<\\^`{}~]|[^\s -~£«­®°»ÉÎÜßàáâäçèéêîóôöùûüăşţșț–—‘’“”„•′€]")
MOST_UNWRITABLE = 0.02  # the greatest share of targets that may add such a character
LARGE = 20_000  # the number of sentences from which a CPU's time is better spent on the LSTM
SHORTER = 0.9  # a style shortens text if its length is below this share of the sources'
MOOD = 0.1  # the difference in mean polarity from which two styles differ in sentiment
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class Choice:
    """The model that `init` chose."""

    recipe: str  # the name of the shipped recipe to extend
    reason: str  # why it was chosen, in sentences for the user
    pretrained: bool = False  # whether it fine-tunes a pretrained model


def choose_model(data: Profile, on_gpu: bool) -> Choice:
    """Choose a model by whether the corpus has pairs, and by its language, size and characters."""
    if not data.paired:
        return Choice(
            "models/unpaired", "With no pairs, the paper's model learns by swapping antonyms."
        )
    if data.language not in T5_LANGUAGES:
        return Choice(
            "models/lstm",
            "T5 and BART do not know this language, so the paper's model learns it from your text. "
            "That takes many pairs. With few, try models/t5 with a model.base that knows it, such "
            "as google/mt5-small.",
        )
    if data.sentences >= LARGE and not on_gpu:
        return Choice(
            "models/lstm",
            "With so many pairs and no GPU, the paper's model learns more in the time than a "
            "pretrained one.",
        )
    unwritable = unwritable_by_t5(data) if data.language == "en" else 0.0
    if unwritable > MOST_UNWRITABLE:
        return Choice(
            "models/bart",
            f"A pretrained model needs few pairs. {unwritable:.0%} of the targets add a character "
            "that T5 cannot write, and BART can write any.",
            pretrained=True,
        )
    return Choice(
        "models/t5",
        "A pretrained model needs few pairs, and T5-small is quick and knows this language.",
        pretrained=True,
    )


def unwritable_by_t5(data: Profile) -> float:
    """Return the share of targets that add a character which T5's vocabulary lacks."""
    return sum(bool(UNKNOWN_TO_T5.search(added)) for added in data.added) / len(data.added)


def choose_search(data: Profile) -> list[str]:
    """Return the recipe's lines for search, which favour short rewrites if the style cuts words.

    A style that mostly rewords gets none, since its rewrites would lose too many words.
    """
    if data.growth < SHORTER and data.new_share < 0.5:
        return ["search.length_penalty = 0.0  # favours short rewrites, like your targets"]
    return []


def choose_metrics(data: Profile) -> list[str]:
    """Return the lines of [metrics] that need no pretrained judge.

    The first is the metric by which the best checkpoint is chosen.
    """
    tokenize = "zh" if data.language == "zh" else "char"
    bleu = f'{{ tokenize = "{tokenize}" }}' if data.unspaced else "true"
    accuracy = "accuracy = true  # style, by a classifier that learns from your training text"
    if not data.paired:
        return [accuracy, f"source_bleu = {bleu}  # how much of the source's wording is kept"]
    if data.short:
        return ["chrf = true  # against the references; the lines are too short for BLEU", accuracy]
    return [f"bleu = {bleu}  # against every reference", accuracy]


def choose_judges(data: Profile) -> list[str]:
    """Return the lines of [metrics] that need a pretrained judge."""
    if data.language == "en":
        strict = "meaning.opinion_may_change = false  # your styles do not differ in sentiment"
        return ["meaning = true" if abs(data.mood) >= MOOD else strict, "grammar = true"]
    return [f'similarity.model = "{MULTILINGUAL}"  # meaning']
