"""Reading a chat model's answer.

No list of phrases can tell a rewrite from the talk around it: "I am afraid I cannot do that" is a
refusal, and also the formal version of "no way". So the prompt asks for the rewrite between tags,
and nothing here looks at the words.
"""

import re

# How models mark the start and the end of the reasoning that comes before their answer.
REASONING_START = re.compile(
    r"<(think|thinking|thought|reasoning|seed:think)>|\[THINK\]|◁think▷|<\|START_THINKING\|>"
    r"|<\|channel\|>analysis"
)
REASONING_END = re.compile(
    r"</(think|thinking|thought|reasoning|seed:think)>|\[/THINK\]|◁/think▷|<\|END_THINKING\|>"
    r"|<\|channel\|>final<\|message\|>"
)


def after_reasoning(answer: str, source: str) -> str:
    """Return what follows a model's reasoning, which is nothing if the reasoning never ends.

    The start need not be marked, since some chat templates write that mark themselves. As many
    marks as the `source` holds are taken for its own text.
    """
    ends = list(REASONING_END.finditer(answer))
    added = len(ends) - len(REASONING_END.findall(source))
    if added > 0:
        return answer[ends[added - 1].end() :]
    if REASONING_START.match(answer.lstrip()) and not REASONING_START.search(source):
        return ""
    return answer


def between_tags(answer: str, tag: str, source: str) -> str | None:
    """Return the text between <tag> and </tag>, or None unless the answer has exactly one such."""
    opening, closing = f"<{tag}>", f"</{tag}>"
    if opening in source or closing in source:  # the inner ones are then the text's own
        found = re.findall(f"{opening}(.*){closing}", answer, re.DOTALL)
    else:
        answer = answer.replace(f"{opening} and {closing}", "")  # it may repeat the instruction
        found = re.findall(f"{opening}((?:(?!{opening}).)*?){closing}", answer, re.DOTALL)
    distinct = {text.strip() for text in found}
    return distinct.pop() if len(distinct) == 1 else None


def one_line(text: str) -> str:
    """Join an answer's lines with spaces, since a rewrite is one line."""
    return " ".join(filter(None, map(str.strip, text.splitlines())))


def completed(written: str, tag: str, source: str) -> str:
    """Complete an answer whose opening tag was written for the model.

    A small model often wraps its text in a tag of its own, or ends its turn without closing ours.
    One line that ends the turn has no talk after it, so the tag is closed for it.
    """
    written = after_reasoning(written, source)
    closing = f"</{tag}>"
    wrapped = re.fullmatch(r"\s*(<(\w+)>)(.*)</\2>\s*", written.partition(closing)[0], re.DOTALL)
    if wrapped and wrapped[1] not in source:
        written = wrapped[3] + closing
    if closing not in written and "\n" not in written.strip():
        if "</" not in source:  # it may have tried to close the tag, and misspelt it
            written = re.sub(r"</\S*\s*$", "", written)
        written += closing
    return f"<{tag}>{written}"
