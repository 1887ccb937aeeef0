"""The conversation that `chat` and `openai` have with a model."""

import logging
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit import Candidate, NoRewrite, Style
from stylekit_plugins.retrieval import Retriever, Shown, check_styles, examples_of
from stylekit_plugins.systems.answers import rewrite_in

# Examples come first: a small model that reads them last goes on with their list.
PROMPT = (
    "{examples}Rewrite the text in this style: {style}. Keep its meaning, and answer with the "
    "rewrite alone.\n\nText: {text}"
)
FROM_A_FILE = 8  # the fewest examples that are shown of a style that is known by nothing else
log = logging.getLogger("stylekit")
Messages = list[dict[str, str]]


class Prompting(stylekit.System):
    """The base of the systems that prompt a chat model.

    It builds the conversation and retrieves its examples. A subclass defines `candidates`, which
    asks the model, and the rewrite is the first of those.
    """

    verbatim = False  # for a judge, whose answer is wanted whole

    def __init__(
        self,
        prompt: str,
        system_prompt: str | None,
        descriptions: dict[str, str] | None,
        examples: int,
    ) -> None:
        if "{text}" not in prompt:
            raise stylekit.StylekitError("The system's prompt needs {text}, where the source goes.")
        self.prompt = prompt
        self.system_prompt = system_prompt
        self.descriptions = descriptions or {}
        self.count = examples
        self.retrievers: dict[str, Retriever] = {}

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return [candidates[0].text for candidates in self.candidates(texts, to)]

    @abstractmethod
    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]: ...

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        check_styles(self.descriptions, corpus.styles, "system.descriptions")
        fields = re.findall(r"\{\w+\}", self.prompt + (self.system_prompt or ""))
        unknown = sorted({*fields} - {"{style}", "{examples}", "{text}"})
        if unknown:
            log.warning(f"The prompt's {unknown[0]} is no field, and is sent as it stands.")
        if self.count:
            targets = dict.fromkeys(target for _, target in training.directions)
            self.retrievers = {style: Retriever(examples_of(corpus, style)) for style in targets}

    def save(self, folder: Path) -> None:
        shown = {style: retriever.shown for style, retriever in self.retrievers.items()}
        stylekit.write_json(folder / "examples.json", shown)

    def load(self, folder: Path) -> None:
        stored = stylekit.read_json(folder / "examples.json")
        self.retrievers = {style: Retriever(shown) for style, shown in stored.items()}
        if self.count and not stored:
            raise stylekit.StylekitError("This run kept no examples, so it cannot show any.")

    def nearest(self, texts: Sequence[str], to: Style) -> list[list[Shown]]:
        """Retrieve the examples to show with each text, with the most similar last."""
        if to.examples:
            retriever = Retriever([(None, example) for example in to.examples])
            return [retriever.nearest(text, max(self.count, FROM_A_FILE)) for text in texts]
        retriever = self.retrievers.get(to.name, Retriever([]))
        return [retriever.nearest(text, self.count) for text in texts]

    def taken_from(self, answer: str, source: str, to: Style) -> str:
        """Extract the rewrite from the model's answer. A judge's answer is returned whole."""
        return answer if self.verbatim else rewrite_in(answer, source, self.described(to))

    def described(self, to: Style) -> str:
        """Return the words that stand for a style in the prompt: its description, or its name."""
        return to.description or self.descriptions.get(to.name, to.name)

    def messages(self, text: str, to: Style, shown: Sequence[Shown]) -> Messages:
        """Build the conversation that asks for a text to be rewritten in a style.

        Of the examples in `shown`, pairs appear as earlier turns, and unpaired sentences are listed
        within the prompt.
        """
        templates = self.prompt + (self.system_prompt or "")
        if (to.description or to.controls) and "{style}" not in templates:
            raise stylekit.StylekitError(
                "The prompt has no {style}, for a description or controls."
            )
        style = self.described(to) or "that of the examples"
        style += f" ({to.prefix.removesuffix(' | ')})" if to.controls else ""
        listed = "".join(f"- {target}\n" for source, target in shown if source is None)
        listed = f"Examples of the style:\n{listed}\n" if listed else ""
        prompt = self.prompt if "{examples}" in templates else "{examples}" + self.prompt

        def turn(role: str, template: str, text: str) -> dict[str, str]:
            # In one pass, so that braces in a user's text stay text.
            values = {"{style}": style, "{examples}": listed, "{text}": text}
            content = re.sub(r"\{(style|examples|text)\}", lambda m: values[m[0]], template)
            return {"role": role, "content": content}

        messages = [turn("system", self.system_prompt, text)] if self.system_prompt else []
        for source, target in shown:
            if source is not None:
                messages += [turn("user", prompt, source), {"role": "assistant", "content": target}]
        return [*messages, turn("user", prompt, text)]


def usable(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Drop the candidates that failed. If all of them did, keep the first, which says why."""
    rewrites = [candidate for candidate in candidates if not isinstance(candidate.text, NoRewrite)]
    return rewrites or [candidates[0]]
