"""Choosing a first model, search and metrics for a corpus. docs/init.md has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stylekit.errors import StylekitError
from stylekit.hub.languages import LABSE, LABSE_LANGUAGES
from stylekit.hub.loading import load_config, load_tokenizer
from stylekit.init.profile import Profile

LARGE = 20_000  # the number of sentences from which a CPU's time is better spent on the LSTM
LARGE_GPU = 14  # gigabytes, which hold a model of 400 million weights as it is fine-tuned
MOSTLY_COPIED = 0.5  # the most new bigrams, as a share, in targets that edits can write
SHORT_RUN = 0.25  # the share of the usual steps in which BART learns such rewrites
SHORT_RUN_WORDS = 150_000  # the fewest in a corpus's pairs for which that is under an epoch
MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
T5_FAMILY = ("t5", "mt5", "umt5", "longt5")  # which learns at a higher rate than BART's
SENTIMENTS = ({"negative", "positive"}, {"neg", "pos"})  # names of styles that differ in opinion

ENGLISH_TEACHER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"  # that of the recipe systems/distil
SMALL_TEACHER = "Qwen/Qwen2.5-1.5B-Instruct"
LARGE_TEACHER = "Qwen/Qwen3-4B-Instruct-2507"
LARGE_TEACHER_GIGABYTES = 14  # of GPU memory: 8 for its weights, and the rest for the student
MULTILINGUAL = "bigscience/mt0-base"
ANY_SCRIPT = "Qwen/Qwen2.5-0.5B-Instruct"
MOST_NORMALIZED = 0.1  # the share of texts in which mT0 may lack a character. A run copies those


@dataclass(frozen=True)
class Choice:
    """The model that `init` chose."""

    recipe: str  # the name of the shipped recipe to extend
    reason: str  # why it was chosen, in sentences for the user
    keys: dict[str, Any] = field(default_factory=dict)  # those that differ from that recipe's
    train: dict[str, Any] = field(default_factory=dict)  # and those of its [train]
    work: float | None = 1.0  # for each token, beside that recipe's own. None is not known

    @property
    def pretrained(self) -> bool:
        """Whether it fine-tunes a pretrained model."""
        return self.recipe != "models/lstm"


def choose_model(data: Profile, gpu_gigabytes: float) -> Choice:
    """Choose a model for a corpus of pairs, by its language and size, and by the machine."""
    if data.sentences >= LARGE and not gpu_gigabytes:
        return Choice(
            "models/lstm",
            "With so many pairs and no GPU, the paper's model learns more in the time than a "
            "pretrained one.",
        )
    if data.language == "en" and gpu_gigabytes >= LARGE_GPU:
        return Choice(
            "models/bart",
            "A pretrained model needs few pairs, and this GPU has room for BART-large.",
            {"model.base": "facebook/bart-large"},
            {"learning_rate": 0.00003},
            work=3.5,
        )
    few_edits_on_cpu = data.new_share <= MOSTLY_COPIED and not gpu_gigabytes
    if data.language == "en":  # T5-small is twice as fast, but cannot write "ñ", "{" or an emoji
        reason = "A pretrained model needs few pairs, and BART reads and writes any character."
        if not few_edits_on_cpu or data.pairs * data.length < SHORT_RUN_WORDS:
            return Choice("models/bart", reason)
        return Choice(
            "models/bart",
            f"{reason} Your rewrites keep most of their sources, so a short run will do. For "
            "another model, remove train.steps_factor and train.keep.",
            # Within one epoch it cannot overfit, and a small dev set might choose early weights.
            train={"steps_factor": SHORT_RUN, "keep": "last"},
        )
    if few_edits_on_cpu:
        return Choice(
            "models/edit",
            "Your rewrites keep most of their sources, so XLM-R learns only what to edit. It was "
            "pretrained on 100 languages.",
            {"system.base": MULTILINGUAL_ENCODER},
        )
    if data.normalized > MOST_NORMALIZED:
        return Choice(
            "models/chat",
            "Qwen can write all of your text's characters, which mT0 cannot. It learns by LoRA.",
            {"system.base": SMALL_TEACHER if gpu_gigabytes >= LARGE_GPU else ANY_SCRIPT},
            work=None,
        )
    return Choice(
        "models/t5",
        "A pretrained model needs few pairs, and mT0 was pretrained on 101 languages.",
        {"model.base": MULTILINGUAL},
        {"learning_rate": 0.0005},
        work=4,
    )


def choose_for_base(base: str, written: str) -> Choice:
    """Choose the recipe that can train the user's own base, which a recipe spells as `written`."""
    config = load_config(base)
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    if config.is_encoder_decoder:
        recipe = "models/t5" if config.model_type in T5_FAMILY else "models/bart"
        reason = "Your base is an encoder-decoder, which is fine-tuned whole."
        return Choice(recipe, reason, {"model.base": written}, work=None)
    if type(config) in MODEL_FOR_MASKED_LM_MAPPING:
        reason = "Your base is an encoder, so it learns to tag each word with an edit."
        return Choice("models/edit", reason, {"system.base": written}, work=None)
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or not load_tokenizer(base).chat_template:
        raise StylekitError(f"--base: {base} is no encoder-decoder, text encoder or chat model.")
    reason = "Your base is a chat model, which learns by LoRA."
    return Choice("models/chat", reason, {"system.base": written}, work=None)


def choose_teacher(data: Profile, gpu_gigabytes: float) -> str:
    """Choose the chat model that follows the demonstrations, by the language and the hardware."""
    if gpu_gigabytes >= LARGE_TEACHER_GIGABYTES:
        return LARGE_TEACHER
    return ENGLISH_TEACHER if data.language == "en" else SMALL_TEACHER


def choose_student(data: Profile) -> tuple[dict[str, Any], str]:
    """Return the keys of [system.student] that differ from the shipped ones, and the reason."""
    if data.language == "en":
        return {}, "BART-base, which reads and writes any character."
    if data.normalized > MOST_NORMALIZED:
        return (
            {"name": "chat", "base": ANY_SCRIPT, "lora": 16},
            f"{ANY_SCRIPT}, by LoRA. It can write all of your text's characters, which "
            "the usual multilingual student cannot.",
        )
    return (
        # T5's family learns at a higher rate than BART.
        {"model.base": MULTILINGUAL, "train.learning_rate": 0.0005},
        f"{MULTILINGUAL}, which was pretrained on 101 languages.",
    )


def choose_metrics(data: Profile, has_target_text: bool = True) -> list[str]:
    """Return the lines of [metrics] that need no pretrained judge.

    The first is the metric by which the best checkpoint is chosen.
    """
    accuracy = "accuracy = true  # style, by a classifier that learns from your training text"
    if not data.paired:
        change = "pinc = true  # how much of the wording is new"
        return [accuracy, change] if has_target_text else [change]
    if data.short:
        return ["chrf = true  # against the references; the lines are too short for BLEU", accuracy]
    return ["bleu = true  # against every reference", accuracy]


def choose_judges(data: Profile, styles: Sequence[str]) -> list[str]:
    """Return the lines of [metrics] that need a pretrained judge.

    The strict `meaning` takes a reversed opinion for a contradiction, so in sentiment transfer it
    would favour the outputs that fail. Only the styles' names tell of that task: by its words,
    toxic text is as negative as a bad review.
    """
    if data.language != "en":
        is_known = data.language in LABSE_LANGUAGES
        return [f'similarity.model = "{LABSE}"  # meaning'] if is_known else []
    if {style.casefold() for style in styles} in SENTIMENTS:
        meaning = "meaning.opinion_may_change = true  # since the styles are named as sentiments"
    else:
        hint = "if your styles differ in opinion, write meaning.opinion_may_change = true"
        meaning = f"meaning = true  # {hint}"
    return [meaning, "grammar = true"]
