"""Choosing a first model, search and metrics for a corpus. docs/tasks.md has the evidence."""

from dataclasses import dataclass

from stylekit.init.profile import Profile

# BART was pretrained on English. It spells these other languages in shorter pieces.
BART_LANGUAGES = ("en", "de", "fr", "ro")
LARGE = 20_000  # the number of sentences from which a CPU's time is better spent on the LSTM
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class Choice:
    """The model that `init` chose."""

    recipe: str  # the name of the shipped recipe to extend
    reason: str  # why it was chosen, in sentences for the user
    pretrained: bool = False  # whether it fine-tunes a pretrained model


def choose_model(data: Profile, on_gpu: bool) -> Choice:
    """Choose a model by whether the corpus has pairs, and by its language and size."""
    if not data.paired:
        return Choice(
            "models/unpaired", "With no pairs, the paper's model learns by swapping antonyms."
        )
    if data.language not in BART_LANGUAGES:
        return Choice(
            "models/lstm",
            "BART does not know this language, so the paper's model learns it from your text. "
            "That takes many pairs. With few, try models/t5 with a model.base that knows it, such "
            "as google/mt5-small.",
        )
    if data.sentences >= LARGE and not on_gpu:
        return Choice(
            "models/lstm",
            "With so many pairs and no GPU, the paper's model learns more in the time than a "
            "pretrained one.",
        )
    # T5-small is twice as fast, but it has no pieces for "ñ", "{" or an emoji.
    return Choice(
        "models/bart",
        "A pretrained model needs few pairs, and BART reads and writes any character.",
        pretrained=True,
    )


def choose_metrics(data: Profile) -> list[str]:
    """Return the lines of [metrics] that need no pretrained judge.

    The first is the metric by which the best checkpoint is chosen.
    """
    accuracy = "accuracy = true  # style, by a classifier that learns from your training text"
    if not data.paired:
        return [accuracy, "source_bleu = true  # how much of the source's wording is kept"]
    if data.short:
        return ["chrf = true  # against the references; the lines are too short for BLEU", accuracy]
    return ["bleu = true  # against every reference", accuracy]


def choose_judges(data: Profile) -> list[str]:
    """Return the lines of [metrics] that need a pretrained judge."""
    if data.language == "en":
        hint = "if your styles differ in opinion, write meaning.opinion_may_change = true"
        return [f"meaning = true  # {hint}", "grammar = true"]
    return [f'similarity.model = "{MULTILINGUAL}"  # meaning']
