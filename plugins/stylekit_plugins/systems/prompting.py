"""The conversation that `chat` and `openai` have with a model."""

import logging
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import stylekit
from stylekit import Candidate, NoRewrite, Style
from stylekit_plugins.retrieval import (
    Retriever,
    Shown,
    check_styles,
    demonstrations_of,
    examples_of,
)
from stylekit_plugins.systems.answers import after_reasoning, between_tags, one_line

# Examples come first: a small model that reads them last goes on with their list.
PROMPT = (
    "{examples}Rewrite the text in this style: {style}. Keep its meaning, and put the rewrite "
    "between <rewrite> and </rewrite>.\n\nText: {text}"
)
REMINDER = "Your answer must start with <{tag}> and end with </{tag}>.\n\n"
FROM_A_FILE = 8  # the fewest examples that are shown of a style that is known by nothing else
log = logging.getLogger("stylekit")
Messages = list[dict[str, str]]


class Prompting(stylekit.System):
    """The base of the systems that prompt a chat model.

    It builds the conversation, with its demonstrations and retrieved examples, and reads the
    rewrite in the answer. A subclass defines `answers`, which asks the model.
    """

    def __init__(
        self,
        prompt: str,
        system_prompt: str | None,
        descriptions: dict[str, str] | None,
        examples: int,
        demonstrations: Path | None,
    ) -> None:
        if "{text}" not in prompt:
            raise stylekit.StylekitError("The system's prompt needs {text}, where the source goes.")
        self.prompt = prompt
        self.system_prompt = system_prompt
        # The tag that the answer is to be in. With none, the whole answer is the rewrite.
        self.tag = "rewrite" if "<rewrite>" in prompt + (system_prompt or "") else None
        self.descriptions = descriptions or {}
        self.count = examples
        self.retrievers: dict[str, Retriever] = {}
        self.demonstrations_file = demonstrations
        self.demonstrations: dict[str, list[Shown]] = {}  # the pairs that lead to each style

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return [own[0].text for own in self.ask(texts, to, self._rewrite_in, several=False)]

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        return self.ask(texts, to, self._rewrite_in, several=True)

    def check_examples(self) -> None:
        """A prompt can show the examples of any style."""

    def ask(
        self, texts: Sequence[str], to: Style, read: Callable[[str, str], str], several: bool
    ) -> list[list[Candidate]]:
        """Ask the model about each text, and ask again where no answer can be used.

        Args:
            texts: What goes in the prompt's {text}.
            to: The style that the prompt names.
            read: Is given an answer without its reasoning, and the text. It returns what is
                wanted of the answer, or a `NoRewrite`.
            several: Whether all of the model's candidates are wanted, or only the first.

        Returns:
            What was read in each text's usable answers, or else one `NoRewrite`.
        """
        results: list[list[Candidate]] = [[] for _ in texts]
        rows = list(range(len(texts)))
        for attempt in range(self.attempts):
            answered = self.answers([texts[row] for row in rows], to, attempt, several)
            for row, answers in zip(rows, answered, strict=True):
                found = [
                    Candidate(self.usable(answer, texts[row], read), score)
                    for answer, score in answers
                ]
                results[row] = [candidate for candidate in found if candidate.text] or found[:1]
            rows = [row for row in rows if not results[row][0].text]
            if not rows:
                break
        return results

    def usable(self, answer: str, text: str, read: Callable[[str, str], str]) -> str:
        """Return what `read` finds in a whole answer to a text, after any reasoning."""
        if isinstance(answer, NoRewrite):
            return answer
        return read(after_reasoning(answer, text), text)

    @property
    @abstractmethod
    def attempts(self) -> int:
        """The most times that it asks about one text."""

    @abstractmethod
    def answers(
        self, texts: Sequence[str], to: Style, attempt: int, several: bool
    ) -> list[list[Candidate]]:
        """Return the model's whole answers for each text. One that ended badly is a `NoRewrite`.

        `attempt` counts from 0. The other arguments are those of `ask`.
        """

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        check_styles(self.descriptions, corpus.styles, "system.descriptions")
        fields = re.findall(r"\{\w+\}", self.prompt + (self.system_prompt or ""))
        unknown = sorted({*fields} - {"{style}", "{examples}", "{text}"})
        if unknown:
            log.warning(f"The prompt's {unknown[0]} is no field, and is sent as it stands.")
        if corpus.controls and "{style}" not in fields:
            raise stylekit.StylekitError("The prompt has no {style}, for the data's controls.")
        targets = list(dict.fromkeys(target for _, target in training.directions))
        if self.demonstrations_file:
            styles = dict.fromkeys(style for way in training.directions for style in way)
            self.demonstrations = demonstrations_of(self.demonstrations_file, [*styles], targets)
        if self.count:
            self.retrievers = {style: Retriever(examples_of(corpus, style)) for style in targets}

    def save(self, folder: Path) -> None:
        shown = {style: retriever.shown for style, retriever in self.retrievers.items()}
        stylekit.write_json(folder / "examples.json", shown)
        if self.demonstrations:
            stylekit.write_json(folder / "demonstrations.json", self.demonstrations)

    def load(self, folder: Path) -> None:
        stored = stylekit.read_json(folder / "examples.json")
        self.retrievers = {style: Retriever(shown) for style, shown in stored.items()}
        if self.count and not stored:
            raise stylekit.StylekitError("This run kept no examples, so it cannot show any.")
        if self.demonstrations_file:
            self.demonstrations = stylekit.read_json(folder / "demonstrations.json")

    def nearest(self, texts: Sequence[str], to: Style) -> list[list[Shown]]:
        """Retrieve the examples to show with each text, with the most similar last."""
        if to.examples:
            retriever = Retriever([(None, example) for example in to.examples])
            return [retriever.nearest(text, max(self.count, FROM_A_FILE)) for text in texts]
        retriever = self.retrievers.get(to.name, Retriever([]))
        return [retriever.nearest(text, self.count) for text in texts]

    def described(self, to: Style) -> str:
        """Return the words that stand for a style in the prompt: its description, or its name."""
        return to.description or self.descriptions.get(to.name, to.name)

    def messages(self, text: str, to: Style, shown: Sequence[Shown], attempt: int = 0) -> Messages:
        """Build the conversation that asks for a text to be rewritten in a style.

        The style's demonstrations appear as earlier turns, and then any pairs in `shown`. Unpaired
        sentences are listed within the prompt. After the first `attempt`, the model is reminded of
        the tags.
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

        def turn(role: str, template: str, text: str, examples: str = "") -> dict[str, str]:
            # In one pass, so that braces in a user's text stay text.
            values = {"{style}": style, "{examples}": examples, "{text}": text}
            content = re.sub(r"\{(style|examples|text)\}", lambda m: values[m[0]], template)
            return {"role": role, "content": content}

        messages = [turn("system", self.system_prompt, text, listed)] if self.system_prompt else []
        for source, target in [*self.demonstrations.get(to.name, []), *shown]:
            if source is not None:
                answer = {"role": "assistant", "content": self.tagged(target)}
                messages += [turn("user", prompt, source), answer]
        reminder = REMINDER.format(tag=self.tag) if attempt and self.tag else ""
        return [*messages, turn("user", reminder + prompt, text, listed)]

    def tagged(self, rewrite: str) -> str:
        """Write a rewrite as the prompt asks the model to."""
        return f"<{self.tag}>{rewrite}</{self.tag}>" if self.tag else rewrite

    def _rewrite_in(self, answer: str, source: str) -> str:
        rewrite = between_tags(answer, self.tag, source) if self.tag else answer
        if rewrite is None and answer.strip():
            return NoRewrite(source, "not in tags")
        return one_line(rewrite or "") or NoRewrite(source, "empty")
