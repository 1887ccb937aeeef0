"""The languages that some pretrained judges know, so that none scores text that it cannot read."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from stylekit.data.corpus import Corpus
from stylekit.data.languages import foreign_language
from stylekit.errors import StylekitError

# The defaults of the shipped metrics, their relatives, and other judges that the manual names.
ENGLISH_JUDGE = re.compile(
    r"TextBlob|(openai-community/)?gpt2(-\w+)?|(distilbert/)?distilgpt2|HuggingFaceTB/SmolLM2-.*"
    r"|sentence-transformers/all-.*|cross-encoder/nli-.*|(distilbert/)?distilbert-.*-english"
)
LABSE = "sentence-transformers/LaBSE"
# From its model card, and then py3langid's codes for some varieties of those languages.
_LABSE_CODES = """
    af am ar as az be bg bn bo bs ca ceb co cs cy da de el en eo es et eu fa fi fr fy ga gd gl gu ha
    haw he hi hmn hr ht hu hy id ig is it ja jv ka kk km kn ko ku ky la lb lo lt lv mg mi mk ml mn
    mr ms mt my ne nl no ny or pa pl pt ro ru rw si sk sl sm sn so sq sr st su sv sw ta te tg th tk
    tl tr tt ug uk ur uz vi wo xh yi yo zh zu
    ary arz nn wuu yue
"""
LABSE_LANGUAGES = frozenset(_LABSE_CODES.split())
SAMPLE = 500  # training sentences, whose language stands for a corpus's


def check_language(judge: str | Path, text: Corpus | Iterable[str] | None) -> None:
    """Refuse a judge that is known to lack the language of a corpus, or of some sentences.

    Args:
        judge: Its Hugging Face name or folder. A folder is trusted, as is a name not listed here.
        text: What it is to score.
    """
    name = judge.partition("@")[0] if isinstance(judge, str) else ""
    if text is None or not (name == LABSE or ENGLISH_JUDGE.fullmatch(name)):
        return
    if isinstance(text, Corpus):
        text = [own for row in text.train[:SAMPLE] for own in row.texts.values()]
    language = os.environ.get("STYLEKIT_LANGUAGE") or foreign_language(text) or "en"
    if language == "en" or (name == LABSE and language in LABSE_LANGUAGES):
        return
    advice = "Leave its metric out."
    if language in LABSE_LANGUAGES:
        advice += f' For meaning, use metrics.similarity.model = "{LABSE}".'
    raise StylekitError(
        f"The judge {name} does not know this text's language, whose code is {language!r}. "
        f"{advice} If the text is English, set STYLEKIT_LANGUAGE=en."
    )
