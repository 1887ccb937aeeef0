"""The model card of an exported run. It holds no training text and no local path."""

import json
from importlib.metadata import version

from stylekit.contracts.system import Style
from stylekit.data.controls import format_controls
from stylekit.reporting.formats import markdown, markdown_text
from stylekit.runs.result import StoredResult

USE = """```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("FOLDER")
model = AutoModelForSeq2SeqLM.from_pretrained("FOLDER")
ids = model.generate(**tokenizer("A sentence to rewrite.", return_tensors="pt"))
print(tokenizer.decode(ids[0], skip_special_tokens=True))
```"""


def model_card(result: StoredResult, to: Style, same: int, checked: int) -> str:
    """Return the README.md of an exported model.

    Args:
        result: The run's stored result, which supplies its name, base model and scores.
        to: The style that the exported model writes.
        same: On how many of the checked sentences transformers gave stylekit's own output.
        checked: The number of test sentences on which the export was checked.
    """
    pretrained = result.manifest["pretrained"]
    bases = [name for name, revision in pretrained.items() if not revision.startswith("sha256:")]
    header = ["library_name: transformers", "tags: [text-style-transfer, stylekit]"]
    header += [f"base_model: {json.dumps(name)}" for name in bases[:1]]
    tables = [table for table in result.tables() if table.task.direction.target == to.name]
    sources = " or ".join(table.task.direction.source for table in tables) or "a sentence"
    about = f"It rewrites {sources} as {to.name}, a sentence at a time."
    if to.controls:
        about += (
            f" Its tokenizer gives every sentence these controls: {format_controls(to.controls)}."
        )
    about += f" It is {bases[0] if bases else 'a pretrained model'}, fine-tuned with stylekit."
    blocks = [
        "\n".join(["---", *header, "---"]),
        f"# {markdown_text(result.name)}",
        markdown_text(about),
        "## Use",
        USE,
        f"With transformers {version('transformers')}, that gave stylekit's greedy output for "
        f"{same} of {checked} test sentences. If it warns that the embeddings are not tied, that "
        "is as it should be: the style is kept in the decoder's embeddings. A version of "
        "transformers that ties them gives other outputs.",
        "## Scores",
        "These are by the run's own search, which may have a beam or rerankers.",
        markdown(tables).strip(),
        "## Limits",
        "A character that the base model has no piece for is lost. For T5, those include ñ, { and "
        "emoji. A paragraph should be given a sentence at a time.",
        "A rewrite may change its source's meaning, or keep its style. It has not been tested on "
        "text unlike its training data. The terms of that data and of the base model apply to it.",
    ]
    return "\n\n".join(blocks) + "\n"
