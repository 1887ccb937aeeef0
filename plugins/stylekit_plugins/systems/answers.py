"""Taking the rewrite out of a chat model's answer. The phrases that it looks for are English.

Text is taken for talk only if it has such a phrase and shares few words with the source, since a
source may itself say "let me know".
"""

import re

from stylekit import NoRewrite


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices), re.I)


THOUGHT = re.compile(r"<think>.*?(</think>|$)", re.S)
FENCED = re.compile(r"```[^\n`]*\n(.*?)```", re.S)
REWRITING = r"\b(rewrit|rewrote|rephras|paraphras)"
TALK = _pattern(
    REWRITING,
    r"\b(this|that|the) (\w+ )?version\b|^[*#]+.*\b(version|style|sentence|text)\b[*:]*$",
    r"\bhere(['’]s| is| are)\b.*\b(text|sentence|version|option|example|style)s?\b",
    r"(happy|glad) to (help|assist)\b|\bcan help (you )?with",
    r"let me know if|hope (this|that) helps|feel free to (ask|let)|would you like me to",
    r"^\W*(note|explanation|changes( made)?)\W*:|^-{3,}$",
    r"^\W*i(['’]ve| have)? (changed|replaced|kept|removed) the\b",
)
# What makes the words before a colon a label, beside the style's own name.
LABEL = _pattern(
    REWRITING,
    r"\b(revised|version|sentence|text|style|tone|option \d|output|answer|result|review)\b",
    r"\bhere(['’]s| is| are| it is| you go)\b",
)
ECHO = _pattern(r"\W*(original|source|input)( text| sentence)?\W*:\W*")
ASSENT = _pattern(r"(sure|certainly|of course|okay|absolutely|no problem)( thing)?(?:[!.]+|$)\s*")
AGREES = _pattern(r"\W*(sure|certainly|of course|ok|k\b|absolutely|no prob|np\b|ye[aps]|aye?\b)")
LEAD_IN = re.compile(r'[^"“]+(?=["“].+["”]\.?$)')  # as in: The rewritten sentence is "..."
ITEM = _pattern(r"(\d+[.)]|[-*•>]|option \d:)\s+")
ASIDE = _pattern(r"\s*\((note|explanation):.*")
REFUSAL = _pattern(
    r"^.{0,60}\b(can['’]?t|cannot|can not|unable to|not able to|won['’]t|will not) "
    r"(rewrite|comply|(help|assist|fulfil+|provide|create|generate|do)( you)?( with)? "
    r"(that|this|your request|the request|(\w+ )?content))\b",
    r"^.{0,60}\bdecline (this|that|your|the) request",
)
QUOTES = {'"': '"', "“": "”", "「": "」"}
WRAPPERS = {"**": "**", **QUOTES, "'": "'", "`": "`", "*": "*"}


def rewrite_in(answer: str, source: str, style: str = "") -> str:
    """Extract the rewrite from a chat model's answer.

    Args:
        answer: Everything that the model wrote.
        source: The text that it was asked to rewrite.
        style: What the prompt called the target style.

    Returns:
        The rewrite as one line, or a `NoRewrite` that says why there is none.
    """
    answer = THOUGHT.sub("", answer).encode(errors="replace").decode().strip()
    if not answer:
        return NoRewrite(source, "empty")
    fenced = FENCED.search(answer)
    if fenced:
        answer = fenced[1]
    refusal = REFUSAL.search(answer)
    if refusal and _is_foreign(refusal[0], source):
        return NoRewrite(source, "refused")
    lines = _from_the_rewrite_on([line.strip() for line in answer.splitlines()], source, style)
    if not lines:
        return NoRewrite(source, "only talk")
    quoted = _quoted(lines[0], source)
    if quoted:
        return quoted
    kept = lines[:1]
    for line in lines[1:]:
        if _is_talk(line, source) or (ITEM.match(line) and not ITEM.match(source)):
            break
        # A new paragraph goes on with the rewrite only while much of the source is still to come.
        if not line and 2 * len(" ".join(kept)) > len(source) and kept[-1][-1] not in ",:":
            break
        kept += [line] if line else []
    text = " ".join(kept)
    text = text if "(" in source else ASIDE.sub("", text)
    return _unwrapped(text, source) or NoRewrite(source, "only talk")


def _from_the_rewrite_on(lines: list[str], source: str, style: str) -> list[str]:
    """Drop the assent, labels, copy of the source and talk that come before the rewrite."""
    while lines:
        line, *rest = lines
        head, colon, tail = line.partition(":")
        is_label = LABEL.search(head) or (len(head.split()) < 4 and _words(head) & _words(style))
        announces = not tail.strip("* ") and any(rest) and not line.startswith(("Dear", "Hello"))
        echo = ECHO.match(line)
        assent = ASSENT.match(line)
        lead_in = LEAD_IN.match(line)
        item = ITEM.match(line)
        if not line:
            lines = rest
        elif echo and any(rest) and ":" not in source:
            lines = rest if line[echo.end() :] else [*filter(None, rest)][1:]
        elif assent and not AGREES.match(source):
            lines = [line[assent.end() :], *rest]
        elif (
            colon and (is_label or (announces and ":" not in source)) and _is_foreign(head, source)
        ):
            lines = [tail.removeprefix("**").strip(), *rest]
        elif lead_in and _is_talk(lead_in[0], source):
            lines = [line[lead_in.end() :], *rest]
        elif _is_talk(line, source) and not _quoted(line, source):
            lines = rest
        elif item and not ITEM.match(source):
            lines = [line[item.end() :], *rest]
        else:
            break
    return lines


def _quoted(line: str, source: str) -> str:
    """Return what is in the quotation marks that open a line, if only talk follows them."""
    if line[0] not in QUOTES or source.startswith(tuple(WRAPPERS)):
        return ""
    inner, closing, after = line[1:].partition(QUOTES[line[0]])
    return inner.strip() if closing and (after in ("", ".") or _is_talk(after, source)) else ""


def _unwrapped(text: str, source: str) -> str:
    for opening, closing in WRAPPERS.items():
        inner = text.removeprefix(opening).removesuffix(closing)
        wrapped = len(inner) == len(text) - len(opening + closing)
        # Two quotations, as in "Yes," he said, "go.", are not one wrapper.
        single = opening == "'" or inner.count(closing) <= source.count(closing)
        if wrapped and single and not source.startswith(tuple(WRAPPERS)):
            text = inner.strip()
    return text


def _is_talk(text: str, source: str) -> bool:
    text = ASIDE.sub("", text).strip() or text  # a rewrite may have a note after it
    return bool(TALK.search(text) and not TALK.search(source) and _is_foreign(text, source))


def _is_foreign(text: str, source: str) -> bool:
    """Say whether a text shares under a third of its words with the source."""
    words = _words(text) - {"a", "i", "is", "it", "me", "the", "to", "you"}
    return 3 * len(words & _words(source)) < len(words) or not words


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+(?:['’]\w+)*", text.casefold()))
