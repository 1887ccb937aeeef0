"""The model card of an exported run. It holds no training text and no local path."""

import json
from collections.abc import Sequence
from importlib.metadata import version

from stylekit.contracts.system import Style
from stylekit.data.controls import format_controls
from stylekit.reporting.formats import markdown, markdown_text
from stylekit.runs.result import StoredResult

WITH_TRANSFORMERS = """```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("FOLDER")
model = AutoModelForSeq2SeqLM.from_pretrained("FOLDER")
ids = model.generate(**tokenizer("A sentence to rewrite.", return_tensors="pt"))
print(tokenizer.decode(ids[0], skip_special_tokens=True))
```"""
WITH_STYLEKIT = """```sh
echo "A sentence to rewrite." | stylekit transfer FOLDER --to STYLE
```

If the folder has `plugins/`, or a server's address in its `recipe.toml`, read those and then add
`--trust-plugins`."""
LIMITS = (
    "A rewrite may change its source's meaning, or keep its style. It has not been tested on text "
    "unlike its training data. The terms of that data and of any base model apply to it."
)


def card_for_transformers(result: StoredResult, to: Style, same: int, checked: int) -> str:
    """Return the README.md of a model that plain transformers loads.

    Args:
        result: The run's stored result, which supplies its name, base model and scores.
        to: The style that the exported model writes.
        same: On how many of the checked sentences transformers gave stylekit's own output.
        checked: The number of test sentences on which the export was checked.
    """
    about = (
        "Give it a paragraph a sentence at a time. Unlike stylekit, plain transformers does not "
        "refuse a rewrite that repeats itself, or put back a character that the base model lacks. "
        "T5 lacks many, such as ñ, { and emoji."
    )
    if to.controls:
        about += (
            f" Its tokenizer gives every sentence these controls: {format_controls(to.controls)}."
        )
    use = [
        WITH_TRANSFORMERS,
        markdown_text(about),
        f"With transformers {version('transformers')}, that gave stylekit's greedy output for "
        f"{same} of {checked} test sentences. If it warns that the embeddings are not tied, that "
        "is as it should be: the style is kept in the decoder's embeddings. A version of "
        "transformers that ties them gives other outputs.",
    ]
    return _card(result, "transformers", [to.name], use)


def card_for_stylekit(result: StoredResult, styles: Sequence[str]) -> str:
    """Return the README.md of a system that stylekit loads, and that writes these styles."""
    return _card(result, "stylekit", styles, [WITH_STYLEKIT])


def _card(result: StoredResult, library: str, styles: Sequence[str], use: Sequence[str]) -> str:
    pretrained = result.manifest["pretrained"]
    bases = [name for name, revision in pretrained.items() if not revision.startswith("sha256:")]
    header = [f"library_name: {library}", "tags: [text-style-transfer, stylekit]"]
    header += [f"base_model: {json.dumps(name)}" for name in bases[:1]]
    tables = [table for table in result.tables() if table.task.direction.target in styles]
    ways = [" as ".join(table.task.direction) for table in tables]
    about = f"It rewrites {', and '.join(ways) or 'text as ' + ' or '.join(styles)}."
    about += f" It was made with stylekit{f', from {bases[0]}' if bases else ''}."
    blocks = [
        "\n".join(["---", *header, "---"]),
        f"# {markdown_text(result.name)}",
        markdown_text(about),
        "## Use",
        *use,
        "## Scores",
        "These are by the run's own search, which may have a beam or rerankers.",
        markdown(tables).strip(),
        "## Limits",
        LIMITS,
    ]
    return "\n\n".join(blocks) + "\n"
