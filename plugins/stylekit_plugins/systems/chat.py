"""A local chat model."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import jinja2
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import stylekit
from stylekit import Candidate, NoRewrite, Style
from stylekit.hub import Base, load_network, load_tokenizer
from stylekit_plugins.retrieval import Shown
from stylekit_plugins.systems import lora
from stylekit_plugins.systems.answers import REASONING_END, REASONING_START, after_reasoning
from stylekit_plugins.systems.fine_tuning import Settings
from stylekit_plugins.systems.prompting import PROMPT, Messages, Prompting

DTYPES: dict[str, torch.dtype | str] = {
    "own": "auto",
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
}
HELD = "\ue000"  # stands in a template for a control token that a user's text spells
# Some templates tell the model the date, which would change its answers from day to day.
DATE = datetime(2024, 7, 26)
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")  # how a template asks for it


class Chat(Prompting):
    """Asks a Hugging Face chat model, through its own template.

    The template is rendered in transformers' sandbox, and the search is greedy. If the prompt
    asks for <rewrite> tags, the answer is begun with the opening one. With `lora` the model is
    first fine-tuned on the corpus's pairs.

    Paper: Reif et al. (2022), https://arxiv.org/abs/2109.03910
    Paper: Hu et al. (2021), for LoRA, https://arxiv.org/abs/2106.09685

    Options:
        base: A Hugging Face name, or a folder.
        prompt: The user's turn, with {text}, and perhaps {style} and {examples}.
        system_prompt: A turn before the others.
        descriptions: What {style} becomes for each style. By default, its name.
        examples: How many of the most similar training examples to show.
        max_tokens: The longest answer. By default, three times the source and 64 more.
        candidates: Above 1, the width of a beam whose answers rerankers choose among.
        batch_size: Prompts answered, or pairs learnt from, at a time.
        precision: "own" is that of the stored weights.
        lora: The rank of the adapters to train.
        steps: The number of fine-tuning steps.
        learning_rate: It rises over a tenth of the steps, and then falls to 0.
        dev_steps: Steps between dev scores, which a search prunes by.
        checkpoint_steps: Steps between checkpoints.
    """

    free_options = ("checkpoint_steps",)
    fit_options = ("lora", "steps", "learning_rate", "dev_steps", "checkpoint_steps")

    def __init__(
        self,
        context: stylekit.Context,
        *,
        base: Base,
        prompt: str = PROMPT,
        system_prompt: str | None = None,
        descriptions: dict[str, str] | None = None,
        examples: NonNegativeInt = 0,
        max_tokens: PositiveInt | None = None,
        candidates: PositiveInt = 1,
        batch_size: PositiveInt = 16,
        precision: Literal["own", "fp32", "bf16"] = "own",
        lora: PositiveInt | None = None,
        steps: PositiveInt = 500,
        learning_rate: PositiveFloat = 5e-4,
        dev_steps: PositiveInt | None = None,
        checkpoint_steps: PositiveInt = 50,
    ) -> None:
        super().__init__(prompt, system_prompt, descriptions, examples)
        self.context = context
        self.base = base
        self.precision = precision
        self.max_tokens = max_tokens
        self.beam = candidates
        self.batch_size = batch_size
        self.rank = lora
        self.schedule = (steps, learning_rate, dev_steps, checkpoint_steps)

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, which is loaded on first use and must have a chat template."""
        tokenizer = load_tokenizer(self.base)
        if not tokenizer.chat_template:
            raise stylekit.StylekitError(
                f"{self.base} has no chat template. The model `prompted` needs none."
            )
        return tokenizer

    @cached_property
    def network(self) -> Any:
        """The pretrained network with any LoRA adapters, which is loaded on first use."""
        from transformers import GenerationConfig

        network = load_network(self.base, "AutoModelForCausalLM", DTYPES[self.precision])
        # A base's own settings are for chatting. A repetition penalty, for example, would punish
        # the source's words. Only the tokens that end a turn are kept.
        ends = network.generation_config.eos_token_id
        ends = [*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id]
        ends = [token for token in dict.fromkeys(ends) if token is not None]
        network.generation_config = GenerationConfig(eos_token_id=ends, pad_token_id=ends[0])
        network = lora.with_adapters(network, self.rank) if self.rank else network
        return network.to(self.context.device)

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        super().fit(corpus, training)
        if not self.rank:
            return
        pairs = [
            (source, reference, Style(task.direction.target, controls=task.controls_of(row)))
            for task in corpus.tasks("train", training.directions)
            for row, source in enumerate(task.sources)
            for reference in task.references[row]
        ]
        if not pairs:
            raise stylekit.StylekitError(
                "system.lora: Fine-tuning needs pairs, and the data has none. `distil` makes some."
            )
        settings = Settings(*self.schedule, self.batch_size, self.context)
        lora.train(self.network, pairs, self._training_ids, settings, training)

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.rank:
            lora.save(self.network, folder)

    def load(self, folder: Path) -> None:
        super().load(folder)
        if self.rank:
            lora.load(self.network, folder)

    @property
    def attempts(self) -> int:
        """With no tags to be reminded of, a search would only find the same answer again."""
        return 2 if self.tag else 1

    def answers(
        self, texts: Sequence[str], to: Style, attempt: int, several: bool
    ) -> list[list[Candidate]]:
        prompts = [
            self._prompt(text, to, shown, attempt)
            for text, shown in zip(texts, self.nearest(texts, to), strict=True)
        ]
        results = [[Candidate(NoRewrite(text, "too long"))] for text in texts]
        rows = [row for row, prompt in enumerate(prompts) if prompt]
        rows.sort(key=lambda row: len(prompts[row]))  # so that a batch has little padding
        progress = stylekit.Progress("Answering a group of prompts", len(rows))
        for first in range(0, len(rows), self.batch_size):
            batch = rows[first : first + self.batch_size]
            generated = self._generate(
                [prompts[row] for row in batch], [texts[row] for row in batch]
            )
            for row, candidates in zip(batch, generated, strict=True):
                results[row] = candidates
            progress.advance(len(batch))
        return results

    @torch.inference_mode()
    def _generate(self, prompts: list[list[int]], sources: list[str]) -> list[list[Candidate]]:
        """Run the model on a batch of B prompts' ids, and return each prompt's K answers."""
        from transformers import StoppingCriteriaList

        network = self.network.eval()
        width = max(map(len, prompts))
        ids = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt in prompts])  # [B,P]
        ids = ids.to(network.device)

        def closed(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            """Stop each answer at its closing tag, since whatever follows is only talk."""
            written = sequences[:, width:].tolist()
            each = len(written) // len(sources)  # a beam has several rows for each source
            done = [self._is_closed(row, sources[n // each]) for n, row in enumerate(written)]
            return torch.tensor(done, device=sequences.device)

        output = network.generate(
            input_ids=ids.clamp_min(0),
            attention_mask=ids >= 0,
            num_beams=self.beam,
            num_return_sequences=self.beam,
            max_new_tokens=min(max(map(self._limit, sources)), self._positions - width),
            stopping_criteria=StoppingCriteriaList([closed]),
            return_dict_in_generate=True,
            output_scores=self.beam > 1,
        )
        written = output.sequences[:, width:].tolist()  # [B*K,T]
        scores = output.sequences_scores.tolist() if self.beam > 1 else [0.0] * len(written)
        answers: list[list[Candidate]] = [[] for _ in prompts]
        for row, (tokens, score) in enumerate(zip(written, scores, strict=True)):
            index = row // self.beam
            answers[index].append(Candidate(self._answer(tokens, sources[index]), score))
        return answers

    def _answer(self, tokens: list[int], source: str) -> str:
        """Turn the tokens that the model wrote into its answer, if that came to an end."""
        ends = self.network.generation_config.eos_token_id
        # Each has its own limit, so that its neighbours do not decide whether it is cut off.
        tokens = tokens[: self._limit(source)]
        end = next((index for index, token in enumerate(tokens) if token in ends), None)
        if end is None and not self._is_closed(tokens, source):
            return NoRewrite(source, "cut off")
        visible = [token for token in tokens[:end] if token not in self._hidden_tokens]
        written = self.tokenizer.decode(visible, clean_up_tokenization_spaces=False)
        return self._in_tags(written, source) if self.tag else written

    def _in_tags(self, written: str, source: str) -> str:
        """Complete an answer whose opening tag was written for the model.

        A small model often wraps its text in a tag of its own, or ends its turn without closing
        ours. One line that ends the turn has no talk after it, so the tag is closed for it.
        """
        written = after_reasoning(written, source)
        closing = f"</{self.tag}>"
        wrapped = re.fullmatch(
            r"\s*(<(\w+)>)(.*)</\2>\s*", written.partition(closing)[0], re.DOTALL
        )
        if wrapped and wrapped[1] not in source:
            written = wrapped[3] + closing
        if closing not in written and "\n" not in written.strip():
            written += closing
        return self._opening + written

    def _is_closed(self, tokens: list[int], source: str) -> bool:
        """Say whether an answer has its closing tag, beside any that the source itself spells."""
        if not self.tag:
            return False
        closing = f"</{self.tag}>"
        spelt = source.count(closing) - source.count(f"<{self.tag}> and {closing}")
        return self.tokenizer.decode(tokens).count(closing) > spelt

    @property
    def _opening(self) -> str:
        """The start of every answer, which is written for the model."""
        return f"<{self.tag}>" if self.tag else ""

    @property
    def _positions(self) -> int:
        return getattr(self.network.config, "max_position_embeddings", None) or 10**9

    def _limit(self, source: str) -> int:
        return self.max_tokens or 3 * len(self.tokenizer.encode(source)) + 64

    def _prompt(self, text: str, to: Style, shown: Sequence[Shown], attempt: int) -> list[int]:
        """Return a prompt's ids, or an empty list if it leaves the model no room to answer.

        The least similar examples are dropped first, to make room.
        """
        room = self._positions - self._limit(text)
        for dropped in range(len(shown) + 1):
            ids = self._encode(self.messages(text, to, shown[dropped:], attempt))
            if len(ids) <= room:
                return ids
        return []

    def _training_ids(self, source: str, reference: str, to: Style) -> tuple[list[int], list[int]]:
        """Return the ids of a training pair's prompt, and those of the answer to learn."""
        shown = self.retrievers[to.name].nearest(source, self.count + 1) if self.count else []
        # A pair must not be shown as its own example.
        shown = [example for example in shown if example[0] != source][-self.count :]
        messages = self.messages(source, to, shown)
        prompt = self._encode(messages)
        answer = self.tagged(reference)
        whole = self._encode([*messages, {"role": "assistant", "content": answer}], to_answer=False)
        if whole[: len(prompt)] == prompt:
            return prompt, whole[len(prompt) :]
        # The finished turn is spelt or cut into tokens in another way than one to come.
        ids = self.tokenizer.encode(answer.removeprefix(self._opening), add_special_tokens=False)
        return prompt, [*ids, self.tokenizer.eos_token_id]

    def _encode(self, messages: Messages, to_answer: bool = True) -> list[int]:
        """Apply the chat template. A control token within a message is encoded as plain text.

        With `to_answer`, the ids end with the start of the model's turn.
        """
        tokenizer = self.tokenizer
        held = []

        def hold(match: re.Match[str]) -> str:
            held.append(match[0])
            return f"{HELD}{len(held) - 1}{HELD}"

        safe = [
            message | {"content": self._controls.sub(hold, message["content"])}
            for message in messages
        ]
        try:
            text = tokenizer.apply_chat_template(
                safe,
                tokenize=False,
                add_generation_prompt=to_answer,
                enable_thinking=False,
                chat_template=self._template,
            )
        except jinja2.TemplateError as error:
            raise stylekit.StylekitError(f"The chat template of {self.base}: {error}") from error
        if to_answer:
            if text.rstrip().endswith("<think>"):  # its template always has it reason first
                text += "</think>\n\n"
            text += self._opening
        ids = []
        for index, part in enumerate(text.split(HELD)):
            is_held = index % 2 == 1
            piece = held[int(part)] if is_held else part
            ids += tokenizer.encode(piece, add_special_tokens=False, split_special_tokens=is_held)
        return ids

    @cached_property
    def _template(self) -> str:
        """The model's chat template, with a fixed date wherever it asks for today's."""
        template = self.tokenizer.get_chat_template()
        return TODAY.sub(lambda call: repr(DATE.strftime(call[2])), template)

    @cached_property
    def _controls(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        spellings = [HELD, *(token.content for token in added if token.special)]
        return re.compile("|".join(map(re.escape, spellings)))

    @cached_property
    def _hidden_tokens(self) -> set[int]:
        """The control tokens to leave out of an answer: all but those that mark reasoning."""
        return {
            number
            for number, token in self.tokenizer.added_tokens_decoder.items()
            if token.special
            and not (REASONING_START.match(token.content) or REASONING_END.match(token.content))
        }
