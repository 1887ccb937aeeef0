"""`stylekit.init_recipe`, which writes a first recipe, or the demonstrations that one needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stylekit.data import errors
from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.init.dataset import Given, read_dataset
from stylekit.init.demonstrations import blank_demonstrations, why_demonstrations
from stylekit.init.distillation import Teacher, draft_distillation
from stylekit.init.draft import draft_for_pairs

# A reader's own advice names a recipe's keys. There is no recipe yet, so this advice names flags.
ADVICE: dict[type[errors.DataError], str] = {
    errors.WrongEncoding: "Name the right encoding with --encoding.",
    errors.MissingHeader: "For a file with no header, add --no-header.",
    errors.UnequalLengths: "If they are not pairs, add --no-pairs.",
    errors.TooFewExamples: "Add more.",
}


@dataclass(frozen=True)
class Written:
    """What `init_recipe` wrote."""

    recipe: Path | None  # None if the demonstrations must be filled in first
    demonstrations: Path | None  # the table that the recipe uses, or that is to be filled in
    report: list[str]  # what was chosen and why, in lines


def init_recipe(
    file: str | Path | None = None,
    *,
    source: str | Path,
    to: str | Path | Sequence[str | Path] = (),
    dev: str | Path | Sequence[str | Path] = (),
    test: str | Path | Sequence[str | Path] = (),
    split_column: str | bool = True,
    styles: str | Sequence[str] | None = None,
    base: str | Path | None = None,
    demonstrations: str | Path | None = None,
    teacher: str | Path | None = None,
    teacher_model: str | None = None,
    api_key_env: str | None = None,
    controls: Sequence[str] = (),
    both_ways: bool = False,
    text: str | None = None,
    style: str | None = None,
    pairs: bool | None = None,
    header: bool = True,
    language: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    out: str | Path | None = None,
) -> Written:
    """Write a recipe for your own data, as `stylekit init` does. It replaces no file.

    With neither pairs nor demonstrations, it writes a table of demonstrations to fill in.

    Args:
        file: A table. Without it, `source` and `to` name text files, with a sentence on each line.
        source: The column, label or file of the text to rewrite. It is the command's --from.
        to: That of the text in the target style, if there is any, and of any further references.
        dev: The corpus's own dev split: a table, or a text file for `source` and for each `to`.
        test: Its own test split, in the same way. A split that is not given is drawn.
        split_column: The column that names each row's split. By default it is looked for.
        styles: The names of the two styles, in place of those of their columns or files.
        base: The pretrained model to train: a Hugging Face name, or a folder.
        demonstrations: A table of a few pairs for a teacher to follow. Its headings name the
            styles, and its first column is in the style of `source`.
        teacher: A chat model's name or folder, or the address of an OpenAI-compatible server.
        teacher_model: That server's name for its model.
        api_key_env: The environment variable that holds that server's key.
        controls: Columns that say how to rewrite each row.
        both_ways: Whether to learn the reverse direction too.
        text: In a table with no pairs, the column of the sentences.
        style: In such a table, the column of their labels.
        pairs: Whether text files match line by line. By default, their words decide.
        header: With False, columns go by number, from 1.
        language: A code such as "en". By default, it is detected.
        sheet: The sheet to read, in a workbook.
        encoding: The text encoding of the data.
        out: The recipe to write. By default, it is named after the data.
    """
    targets = list(map(str, _listed(to)))
    held_out = {"dev": _listed(dev), "test": _listed(test)}
    styles = styles.split(",") if isinstance(styles, str) else styles
    if (text or style) and (not (text and style) or targets[1:]):
        raise StylekitError("--text and --style go together, and with one --to at most.")
    given = Given(
        file=Path(file) if file else None,
        source=str(source),
        targets=targets,
        demonstrations=Path(demonstrations) if demonstrations else None,
        controls=[controls] if isinstance(controls, str) else controls,
        labelled=(text, style) if text and style else None,
        header=header,
        pairs=pairs,
        sheet=sheet,
        encoding=encoding,
        both_ways=both_ways,
        language=language and _language_code(language),
        splits={split: list(map(Path, files)) for split, files in held_out.items() if files},
        split_column=split_column,
        styles=[name.strip() for name in styles or ()],
        base=str(base) if base else None,
    )
    chosen_teacher = Teacher(str(teacher) if teacher else None, teacher_model, api_key_env)
    named_after = Path(file or (targets[0] if targets else source))
    recipe = Path(out or f"{named_after.name.lstrip('.').partition('.')[0]}.toml").expanduser()
    if recipe.exists():
        raise StylekitError(f"{recipe} exists already. Choose another name with --out.")
    try:
        return _write(given, chosen_teacher, recipe)
    except tuple(ADVICE) as error:
        raise StylekitError(error.with_advice(ADVICE[type(error)])) from error


def _language_code(given: str) -> str:
    """Return the language's own code, without a region such as that of en-US."""
    code = re.split("[-_]", given.lower())[0]
    if not re.fullmatch("[a-z]{2,3}", code):
        raise StylekitError(f"--language takes a code such as en or zh, not {given!r}.")
    return code


def _listed(given: str | Path | Sequence[str | Path]) -> Sequence[str | Path]:
    return [given] if isinstance(given, str | Path) else given


def _write(given: Given, teacher: Teacher, recipe: Path) -> Written:
    table, corpus = read_dataset(given, recipe.parent)
    if given.demonstrations:
        draft = draft_distillation(given, teacher, table, corpus, recipe)
    elif not corpus.task("train", corpus.directions[0]).has_references:
        blank = recipe.with_name(f"{recipe.stem}-demonstrations.csv")
        report = why_demonstrations(given, corpus)
        if blank.exists():
            report.append(f"{blank} exists already, and is left as it is.")
        else:
            write_whole(blank, blank_demonstrations(corpus))
            report.append(f"Wrote {blank}, with some of your own sentences.")
        return Written(None, blank, report)
    elif teacher.name:
        raise StylekitError(
            "This data has pairs, so it needs no --teacher without --demonstrations."
        )
    else:
        draft = draft_for_pairs(given, table, corpus, recipe)
    write_whole(recipe, draft.text)
    return Written(recipe, given.demonstrations, draft.report)
