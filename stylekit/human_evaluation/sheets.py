"""Writing blinded sheets for raters.

The key, which says which systems wrote each rewrite, is kept outside the sheets' folder.
"""

import hashlib
import json
import random
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from stylekit.data.controls import format_controls
from stylekit.data.files import write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import Table
from stylekit.evaluation.scoring import ALL
from stylekit.reporting.formats import spreadsheet

KEY = "key.json"
SHEETS = "sheets"  # the subfolder that is sent to raters
FORMAT = 1  # the version of the key's format
LOWEST, HIGHEST = 1, 5  # the ends of the rating scale
QUESTIONS = {
    "meaning": "Apart from its style, how much of the source's meaning does the output keep?",
    "style": "How well does the output have the style in the column `to`?",
    "grammar": "How grammatical and natural is the output, read alone?",
}
INSTRUCTIONS = f"""Each row has a source, and an output that rewrites it in the style `to`.
{{controls}}Put a number from {LOWEST} (worst) to {HIGHEST} (best) in each of these columns:

{{questions}}

Rate each row by itself. Leave the other columns as they are.
Save the sheet under the same name, as CSV, Excel or OpenDocument.
"""
CONTROLS = "The column `controls` says how the rewrite was asked for, and is part of that style.\n"


def write_sheets(
    tables: Sequence[Table],
    folder: Path,
    raters: int,
    sentences: int,
    questions: Mapping[str, str],
    seed: int,
    to: str | None = None,
    controls: Collection[str] = (),
) -> int:
    """Write a sheet for each rater, the instructions and the key, and return the item count.

    Every rater gets every item, in an order of their own. An empty output is in the key and on no
    sheet, since there is nothing to rate.

    Args:
        tables: The compared results, whose outputs are to be rated.
        folder: An empty or new folder to write to.
        raters: The number of sheets.
        sentences: The number of test sentences to sample.
        questions: The question to ask about each aspect.
        seed: The seed of the sample and of the orders.
        to: What the sheets call the target style, if not by its own name.
        controls: The names of the test set's columns that told the systems how to rewrite.
    """
    if folder.exists() and any(folder.iterdir()):
        raise StylekitError(f"{folder} is not empty. Choose another folder with --out.")
    generator = random.Random(seed)
    items = _items(tables, sentences, controls, generator)
    items = [item | {"to": to or item["to"]} for item in items]
    generator.shuffle(items)
    # Each code starts with a letter, so that no spreadsheet takes it for a number or a date. It
    # ends with a hash of the study, so that no sheet of another study can be read as this one's.
    study = hashlib.sha256(json.dumps([items, questions]).encode()).hexdigest()[:6]
    by_code = {f"i{number:04}-{study}": item for number, item in enumerate(items, 1)}
    shown = [code for code, item in by_code.items() if item["output"]]
    if not shown:
        raise StylekitError("Every output is empty, so there is nothing to rate.")
    has_controls = any(item["controls"] for item in items)
    columns = ["to", *["controls"] * has_controls, "source", "output"]
    rater_names = [f"rater{number}" for number in range(1, raters + 1)]
    key = {"format": FORMAT, "aspects": list(questions), "raters": rater_names, "items": by_code}
    write_json(folder / KEY, key)
    for name in rater_names:
        rows = [["row", "item", *columns, *questions]]
        for number, code in enumerate(generator.sample(shown, len(shown)), 1):
            texts = (by_code[code][column] for column in columns)
            rows.append([str(number), code, *texts, *[""] * len(questions)])
        write_whole(folder / SHEETS / f"{name}.csv", spreadsheet(rows))
    listed = "\n".join(
        f"  {aspect}: {question}".rstrip(": ") for aspect, question in questions.items()
    )
    instructions = INSTRUCTIONS.format(questions=listed, controls=CONTROLS if has_controls else "")
    write_whole(folder / SHEETS / "instructions.txt", instructions)
    return len(shown)


def _items(
    tables: Sequence[Table], count: int, controls: Collection[str], generator: random.Random
) -> list[dict[str, Any]]:
    """Sample `count` test sentences, and return an item for each distinct output for them.

    An output that several systems share is rated once, for them all.
    """
    systems = {row.name for table in tables for row in table.rows[:-1]}
    shared = [
        table for table in tables if table.direction != ALL and len(table.rows[:-1]) == len(systems)
    ]
    if not shared:
        raise StylekitError("These results have no test set in common, so they cannot be compared.")
    sentences = [(table, line) for table in shared for line in range(len(table.task.sources))]
    items = []
    for number, (table, line) in enumerate(generator.sample(sentences, min(count, len(sentences)))):
        task = table.task
        writers: dict[str, list[str]] = {}
        for row in table.rows[:-1]:
            writers.setdefault(row.runs[0].outputs[line].strip(), []).append(row.name)
        items += [
            {
                "sentence": number,
                "to": task.direction.target,
                "controls": _controls_of(table, line, controls),
                "source": task.sources[line],
                "output": output,
                "references": list(task.references[line]),
                "systems": names,
            }
            for output, names in writers.items()
        ]
    return items


def _controls_of(table: Table, line: int, names: Collection[str]) -> str:
    """Return a sentence's controls as text. Outputs that were scored from files have none."""
    tasks = [row.runs[0].task for row in table.rows[:-1]]
    columns = ChainMap(*(dict(task.columns[line]) for task in tasks if task.columns))
    return format_controls({name: columns[name] for name in names if columns.get(name)})
