"""Blinded sheets for raters. The key to whose each rewrite is lies outside their folder."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stylekit.data.files import write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import Table
from stylekit.evaluation.scoring import ALL
from stylekit.reporting.formats import spreadsheet

KEY, SHEETS, FORMAT = "key.json", "sheets", 1
LOWEST, HIGHEST = 1, 5
QUESTIONS = {
    "meaning": "Apart from its style, how much of the source's meaning does the output keep?",
    "style": "How well does the output have the style in the column `to`?",
    "grammar": "How grammatical and natural is the output, read alone?",
}
INSTRUCTIONS = f"""Each row has a source, and an output that rewrites it in the style `to`.
Put a number from {LOWEST} (worst) to {HIGHEST} (best) in each of these columns:

{{questions}}

Rate each row by itself. Leave the other columns as they are.
Save the sheet under the same name, as CSV, Excel or OpenDocument.
"""


def write_sheets(
    tables: Sequence[Table],
    folder: Path,
    raters: int,
    sentences: int,
    questions: Mapping[str, str],
    seed: int,
    to: str | None = None,
) -> int:
    """Every rater gets every item, in an order of their own. Returns the number of items."""
    if folder.exists() and any(folder.iterdir()):
        raise StylekitError(f"{folder} is not empty. Choose another folder with --out.")
    draws = random.Random(seed)
    items = [item | {"to": to or item["to"]} for item in _items(tables, sentences, draws)]
    draws.shuffle(items)
    # With a letter, so that no spreadsheet takes one for a number or a date.
    named = {f"i{number:04}": item for number, item in enumerate(items, 1)}
    names = [f"rater{number}" for number in range(1, raters + 1)]
    key = {"format": FORMAT, "aspects": list(questions), "raters": names, "items": named}
    write_json(folder / KEY, key)
    for name in names:
        rows = [["row", "item", "to", "source", "output", *questions]]
        for number, code in enumerate(draws.sample(list(named), len(named)), 1):
            texts = (named[code][column] for column in ("to", "source", "output"))
            rows.append([str(number), code, *texts, *[""] * len(questions)])
        write_whole(folder / SHEETS / f"{name}.csv", spreadsheet(rows))
    listed = "\n".join(
        f"  {aspect}: {question}".rstrip(": ") for aspect, question in questions.items()
    )
    write_whole(folder / SHEETS / "instructions.txt", INSTRUCTIONS.format(questions=listed))
    return len(items)


def _items(tables: Sequence[Table], count: int, draws: random.Random) -> list[dict[str, Any]]:
    """An output that several systems share is rated once, for them all."""
    systems = {row.name for table in tables for row in table.rows[:-1]}
    shared = [t for t in tables if t.direction != ALL and len(t.rows[:-1]) == len(systems)]
    if not shared:
        raise StylekitError("These results have no test set in common, so they cannot be compared.")
    every = [(table, line) for table in shared for line in range(len(table.task.sources))]
    items = []
    for number, (table, line) in enumerate(draws.sample(every, min(count, len(every)))):
        task, writers = table.task, dict[str, list[str]]()
        for row in table.rows[:-1]:
            writers.setdefault(row.runs[0].outputs[line].strip(), []).append(row.name)
        items += [
            {
                "sentence": number,
                "to": task.direction.target,
                "source": task.sources[line],
                "output": output,
                "references": list(task.references[line]),
                "systems": names,
            }
            for output, names in writers.items()
        ]
    return items
