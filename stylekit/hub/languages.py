"""The languages that some pretrained judges know, so that none scores text that it cannot read."""

from collections.abc import Iterable
from pathlib import Path

from stylekit.data.corpus import Corpus
from stylekit.data.languages import foreign_language
from stylekit.errors import StylekitError

# The defaults of the shipped metrics, and other judges that the manual names.
ENGLISH_JUDGES = {
    *("gpt2", "distilgpt2", "SmolLM2-135M", "TextBlob"),
    *("all-MiniLM-L6-v2", "all-MiniLM-L12-v2", "nli-deberta-v3-base"),
    "distilbert-base-uncased-finetuned-sst-2-english",
}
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
        judge: Its Hugging Face name or folder. One that is not listed here is trusted.
        text: What it is to score.
    """
    name = Path(judge).name.partition("@")[0]
    if text is None or name not in {*ENGLISH_JUDGES, Path(LABSE).name}:
        return
    if isinstance(text, Corpus):
        text = [own for row in text.train[:SAMPLE] for own in row.texts.values()]
    language = foreign_language(text)
    if language is None or (name not in ENGLISH_JUDGES and language in LABSE_LANGUAGES):
        return
    advice = "Leave its metric out, or give that metric a model that knows the language."
    if language in LABSE_LANGUAGES:
        advice += f' For meaning, use metrics.similarity.model = "{LABSE}".'
    raise StylekitError(
        f"The judge {name} does not know {language!r}, the language of this text. {advice}"
    )
