"""A local chat model."""

import re
from collections.abc import Sequence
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
from stylekit_plugins.systems.fine_tuning import Settings
from stylekit_plugins.systems.prompting import PROMPT, Messages, Prompting, usable

DTYPES: dict[str, torch.dtype | str] = {
    "own": "auto",
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
}
HELD = "\ue000"  # stands in a template for a control token that a user's text spells


class Chat(Prompting):
    """Asks a Hugging Face chat model, through its own template.

    The template is rendered in transformers' sandbox, and the search is greedy. With `lora` the
    model is first fine-tuned on the corpus's pairs.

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
        network = load_network(self.base, "AutoModelForCausalLM", DTYPES[self.precision])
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

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        examples = self.nearest(texts, to)
        prompts = [
            self._prompt(text, to, shown) for text, shown in zip(texts, examples, strict=True)
        ]
        results = [[Candidate(NoRewrite(text, "too long"))] for text in texts]
        rows = [row for row, prompt in enumerate(prompts) if prompt]
        rows.sort(key=lambda row: len(prompts[row]))  # so that a batch has little padding
        progress = stylekit.Progress("Answering a group of prompts", len(rows))
        for first in range(0, len(rows), self.batch_size):
            batch = rows[first : first + self.batch_size]
            generated = self._generate(
                [prompts[row] for row in batch], [texts[row] for row in batch], to
            )
            for row, candidates in zip(batch, generated, strict=True):
                results[row] = usable(candidates)
            progress.advance(len(batch))
        return results

    @torch.inference_mode()
    def _generate(
        self, prompts: list[list[int]], sources: list[str], to: Style
    ) -> list[list[Candidate]]:
        """Run the model on a batch of prompts' ids, and return each prompt's candidates."""
        network = self.network.eval()
        limits = list(map(self._limit, sources))
        end_ids = network.generation_config.eos_token_id
        if not isinstance(end_ids, list):
            end_ids = [end_ids]
        end_ids = [token for token in [*end_ids, self.tokenizer.eos_token_id] if token is not None]
        width = max(map(len, prompts))
        ids = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt in prompts])  # [B,P]
        ids = ids.to(network.device)
        output = network.generate(
            input_ids=ids.clamp_min(0),
            attention_mask=ids >= 0,
            do_sample=False,
            num_beams=self.beam,
            num_return_sequences=self.beam,
            max_new_tokens=min(max(limits), self._positions - width),
            eos_token_id=end_ids,
            pad_token_id=end_ids[0],
            return_dict_in_generate=True,
            output_scores=self.beam > 1,
        )
        written = output.sequences[:, width:].tolist()  # [B*K,T]
        scores = output.sequences_scores.tolist() if self.beam > 1 else [0.0] * len(written)
        candidates: list[list[Candidate]] = [[] for _ in prompts]
        for row, (tokens, score) in enumerate(zip(written, scores, strict=True)):
            index = row // self.beam
            # Each has its own limit, so that its neighbours do not decide whether it is cut off.
            end = next(
                (n for n, token in enumerate(tokens[: limits[index]]) if token in end_ids), None
            )
            answer = self.tokenizer.decode(tokens[:end], skip_special_tokens=True)
            text = self.taken_from(answer, sources[index], to)
            text = NoRewrite(sources[index], "cut off") if end is None else text
            candidates[index].append(Candidate(text, score))
        return candidates

    @property
    def _positions(self) -> int:
        return getattr(self.network.config, "max_position_embeddings", None) or 10**9

    def _limit(self, source: str) -> int:
        return self.max_tokens or 3 * len(self.tokenizer.encode(source)) + 64

    def _prompt(self, text: str, to: Style, shown: Sequence[Shown]) -> list[int]:
        """Return a prompt's ids, or an empty list if it leaves the model no room to answer.

        The least similar examples are dropped first, to make room.
        """
        room = self._positions - self._limit(text)
        for dropped in range(len(shown) + 1):
            ids = self._encode(self.messages(text, to, shown[dropped:]))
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
        whole = self._encode(
            [*messages, {"role": "assistant", "content": reference}], to_answer=False
        )
        if whole[: len(prompt)] == prompt:
            return prompt, whole[len(prompt) :]
        # Its template writes a finished turn in another way than one to come.
        ids = self.tokenizer.encode(reference, add_special_tokens=False)
        return prompt, [*ids, self.tokenizer.eos_token_id]

    def _encode(self, messages: Messages, to_answer: bool = True) -> list[int]:
        """Apply the chat template. A control token within a message is encoded as plain text."""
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
                safe, tokenize=False, add_generation_prompt=to_answer, enable_thinking=False
            )
        except jinja2.TemplateError as error:
            raise stylekit.StylekitError(f"The chat template of {self.base}: {error}") from error
        ids = []
        for index, part in enumerate(text.split(HELD)):
            is_held = index % 2 == 1
            piece = held[int(part)] if is_held else part
            ids += tokenizer.encode(piece, add_special_tokens=False, split_special_tokens=is_held)
        return ids

    @cached_property
    def _controls(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        spellings = [HELD, *(token.content for token in added if token.special)]
        return re.compile("|".join(map(re.escape, spellings)))
