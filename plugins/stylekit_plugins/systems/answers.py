"""Taking the rewrite out of a chat model's answer. The phrases that it looks for are English."""

import re

from stylekit import NoRewrite

THOUGHT = re.compile(r"<think>.*?(</think>|$)", re.S)
FENCED = re.compile(r"```[^\n`]*\n(.*?)```", re.S)
ABOUT_IT = r"\b(rewrit\w*|rewrote|revised|rephras\w*|paraphras\w*|version|sentence|text|style)\b"
ASSENT = r"(sure|certainly|of course|okay|ok|absolutely|no problem)( thing)?[,.!]*"
# "Sure! Here is the rewritten text:", or a label such as "**Rewrite:**"
PREAMBLE = re.compile(
    rf"[*#\s]*({ASSENT}\s+)?"
    rf"((?=[^:]*{ABOUT_IT})[^:\"“]{{1,150}}|here (it is|you go|you are)|output|answer|result)"
    r"\**:\**(\s+|$)",
    re.I,
)
LABEL = re.compile(r"[*#]*[A-Z][a-z]+( [A-Za-z]+){0,2}\**:\**\s+")  # as in "Formal review: "
ECHO = re.compile(r"[*#\s]*(original|source|input)( text| sentence)?\**:", re.I)
COMMENT = re.compile(
    r"[*(#\s]*(note|explanation|changes( made)?)\b\**:|-{3,}|[*(\s]*(let me know|i hope th|hope th"
    rf"|feel free|would you like|(in )?(this|the) (\w+ )?{ABOUT_IT}"
    r"|i('ve| have)? (changed|replaced|kept|rewr|made|used))",
    re.I,
)
ITEM = re.compile(r"(\d+[.)]|[-*•>])\s+")
CANNOT = r"\b(can['’]?t|cannot|can not|unable|not able|won['’]t|will not)\b"
REFUSAL = re.compile(
    rf"((i['’]m|i am) (so |very )?sorry|sorry|i apologi[sz]e|as an ai|unfortunately)"
    rf".{{0,60}}{CANNOT}"
    rf"|i(['’]m| am)? {CANNOT} (to )?"
    r"(help|assist|rewrite|comply|fulfil|provide|create|generate|do that)",
    re.I,
)
WRAPPERS = [("**", "**"), ('"', '"'), ("“", "”"), ("'", "'"), ("`", "`"), ("*", "*"), ("「", "」")]


def rewrite_in(answer: str, source: str, cut_off: bool = False) -> str:
    """One line, or a `NoRewrite`. What the source has too, such as a label, is not chatter."""
    answer = THOUGHT.sub("", answer).encode(errors="replace").decode().strip()
    if cut_off or not answer:
        return NoRewrite(source, "cut off" if cut_off else "empty")
    if REFUSAL.match(answer) and not re.search(rf"{CANNOT}|\bsorry\b", source, re.I):
        return NoRewrite(source, "refused")
    if fenced := FENCED.search(answer):
        answer = fenced[1]
    kept: list[str] = []
    for line in _without_preamble([line.strip() for line in answer.splitlines()], source):
        is_item = ITEM.match(line) and not ITEM.match(source)
        is_comment = COMMENT.match(line) and not COMMENT.match(source)
        # A new paragraph is part of the rewrite only while much of the source is still to come.
        if kept and (is_item or is_comment or (not line and 2 * len(" ".join(kept)) > len(source))):
            break
        line = ITEM.sub("", line, count=1) if is_item else line
        if not kept and (bare := _unwrapped(line, source)) != line:
            kept = [bare]
            break
        kept += [line] if line else []
    return _unwrapped(" ".join(kept), source) or NoRewrite(source, "only talk")


def _without_preamble(lines: list[str], source: str) -> list[str]:
    while lines:
        line, more = lines[0], any(lines[1:])
        assents = re.fullmatch(ASSENT, line, re.I) and not re.match(ASSENT, source, re.I)
        if not line or (more and (assents or (ECHO.match(line) and ":" not in source))):
            lines = lines[1:]
        elif (found := PREAMBLE.match(line)) and not _is_of(found[0], source):
            lines = [line[found.end() :], *lines[1:]]
        elif (found := LABEL.match(line)) and _is_new(found[0], source):
            lines = [line[found.end() :], *lines[1:]]
        elif more and line.endswith((":", "：")) and not re.search("[:：]", source):
            lines = lines[1:]
        else:
            break
    return lines


def _is_of(opening: str, source: str) -> bool:
    """Whether words before a colon may be the source's own."""
    words, own = (set(re.findall(r"\w+", each.casefold())) for each in (opening, source))
    return 2 * len(words & own) >= len(words) and (":" in source or len(words) > 2)


def _is_new(label: str, source: str) -> bool:
    """One that ends in a verb, as "He said:" does, may stand for the source's own words."""
    words = re.findall(r"\w+", label.casefold())
    speaks = re.search(r"(said|says|saith|quoth|spake|ed|th)\W*$", label)
    return (
        ":" not in source and not speaks and not any(w in source.casefold().split() for w in words)
    )


def _unwrapped(text: str, source: str) -> str:
    for opening, closing in WRAPPERS:
        inner = text.removeprefix(opening).removesuffix(closing)
        wrapped = len(inner) == len(text) - len(opening + closing)
        # Two quotations, as in "Yes," he said, "go.", are not one wrapper.
        single = opening == "'" or inner.count(closing) <= source.count(closing)
        if wrapped and single and not source.startswith(tuple(each for each, _ in WRAPPERS)):
            text = inner.strip()
    return text
