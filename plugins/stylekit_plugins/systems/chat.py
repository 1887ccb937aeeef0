"""A local chat model."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

import stylekit
from stylekit import Candidate, NoRewrite, Style
from stylekit.hub import Base
from stylekit_plugins.retrieval import Shown
from stylekit_plugins.steering import Layers
from stylekit_plugins.systems import dpo, lora, steered_chat
from stylekit_plugins.systems.answers import completed
from stylekit_plugins.systems.chat_template import ChatTemplate
from stylekit_plugins.systems.fine_tuning import Settings, training_pairs
from stylekit_plugins.systems.generation import (
    Generator,
    Prompt,
    Request,
    Scored,
    load_for_rewriting,
    positions_of,
)
from stylekit_plugins.systems.prompting import PROMPT, Prompting
from stylekit_plugins.systems.shared_prefix import Ids
from stylekit_plugins.systems.steered_chat import SteeredChat

AS_TRAINED = 0.5  # the strength at which an adjuster's output is as it is
LORA_RATE = 5e-4
ADJUSTER_RATE = 5e-3


class Chat(Prompting):
    """Asks a Hugging Face chat model, through its own template.

    The template is rendered in transformers' sandbox, and the search is greedy. If the prompt
    asks for <rewrite> tags, the answer is begun with the opening one. With `lora` the model is
    first fine-tuned on the corpus's pairs, and with `adjuster` it is frozen and steered. Otherwise
    its answers are kept in stylekit's cache, so no run computes one twice.

    Paper: Reif et al. (2022), https://arxiv.org/abs/2109.03910
    Paper: Hu et al. (2021), for LoRA, https://arxiv.org/abs/2106.09685

    Options:
        base: A Hugging Face name, or a folder.
        prompt: The user's turn, with {text}, and perhaps {style} and {examples}.
        system_prompt: A turn before the others.
        descriptions: What {style} becomes for each style. By default, its name.
        demonstrations: A table of a few pairs to show in every prompt, headed by the styles' names.
        examples: How many of the most similar training examples to show.
        max_tokens: The longest answer. By default, three times the source and 64 more.
        candidates: Answers for rerankers to choose among. By default they are a beam's.
        temperature: Above 0, the first candidate is greedy, and the others are sampled.
        batch_size: Prompts answered, or pairs learnt from, at a time.
        precision: "own" is that of the stored weights. "auto" is too, but fp32 on a CPU without
            bf16, where that is several times as fast and takes twice the memory.
        lora: The rank of the adapters to train.
        adjuster: A style adjuster, which shifts the hidden states as the answer is written.
        adjuster_layers: The blocks that it acts before: "input", "all", or their numbers from 1.
        strength: Scales the adjuster's output: 0 is none of it, 0.5 as trained, and 1 twice that.
        steps: The number of fine-tuning steps. With 0, the adapters are left for `preference`.
        learning_rate: It rises over a tenth of the steps, and then falls to 0. By default it is
            0.0005 for `lora`, and 0.005 for an adjuster.
        dev_steps: Steps between dev scores, which a search prunes by.
        checkpoint_steps: Steps between checkpoints.
    """

    free_options = ("checkpoint_steps",)
    fit_options = (
        "demonstrations",
        "lora",
        "adjuster_layers",
        "steps",
        "learning_rate",
        "dev_steps",
        "checkpoint_steps",
    )

    def __init__(
        self,
        context: stylekit.Context,
        *,
        base: Base,
        prompt: str = PROMPT,
        system_prompt: str | None = None,
        descriptions: dict[str, str] | None = None,
        demonstrations: Path | None = None,
        examples: NonNegativeInt = 0,
        max_tokens: PositiveInt | None = None,
        candidates: PositiveInt = 1,
        temperature: NonNegativeFloat = 0.0,
        batch_size: PositiveInt = 16,
        precision: Literal["auto", "own", "fp32", "bf16"] = "auto",
        lora: PositiveInt | None = None,
        adjuster: stylekit.Part[stylekit.StyleAdjuster] | None = None,
        adjuster_layers: Layers = "all",
        strength: Annotated[float, Field(ge=0, le=1)] = AS_TRAINED,
        steps: NonNegativeInt = 500,
        learning_rate: PositiveFloat | None = None,
        dev_steps: PositiveInt | None = None,
        checkpoint_steps: PositiveInt = 50,
    ) -> None:
        super().__init__(prompt, system_prompt, descriptions, examples, demonstrations)
        self.context = context
        self.base = base
        self.precision = precision
        self.max_tokens = max_tokens
        self.beam = 1 if temperature else candidates
        self.further_samples = candidates - self.beam
        self.temperature = temperature
        self.batch_size = batch_size
        self.rank = lora
        if lora and adjuster:
            raise stylekit.StylekitError("`chat` takes `lora` or an `adjuster`, and not both.")
        if not adjuster and (adjuster_layers != "all" or strength != AS_TRAINED):
            raise stylekit.StylekitError(
                "`chat` takes `adjuster_layers` and `strength` only with an `adjuster`."
            )
        self.adjuster = adjuster
        self.adjuster_layers = adjuster_layers
        self.strength = strength
        self.steered: SteeredChat | None = None  # it is built once the styles are known
        learning_rate = learning_rate or (ADJUSTER_RATE if adjuster else LORA_RATE)
        self.fine_tuning = Settings(
            steps, learning_rate, dev_steps, checkpoint_steps, batch_size, context
        )

    @cached_property
    def template(self) -> ChatTemplate:
        """The model's chat template, which is loaded on first use."""
        return ChatTemplate(self.base)

    @property
    def tokenizer(self) -> Any:
        """The model's tokenizer."""
        return self.template.tokenizer

    @cached_property
    def network(self) -> Any:
        """The pretrained network with any LoRA adapters, which is loaded on first use."""
        end = self.tokenizer.eos_token_id
        network = load_for_rewriting(self.base, self.precision, self.context.device, end)
        network = lora.with_adapters(network, self.rank) if self.rank else network
        return network.to(self.context.device)

    @cached_property
    def generator(self) -> Generator:
        """What runs the network on prompts."""
        network = self.network.get_base_model() if self.rank else self.network  # with its adapters
        may_have_hooks = self.adjuster is not None or type(self) is not Chat
        steer = self._steer if may_have_hooks else None
        return Generator(network, self.batch_size, is_trained=bool(self.rank), steer=steer)

    def trainable(self) -> stylekit.System:
        if not self.rank:
            raise stylekit.StylekitError("`chat` learns only through adapters. Set its `lora`.")
        dpo.require_trl()
        return self

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        super().fit(corpus, training)
        if self.adjuster:
            self.steered = SteeredChat(
                self.network, self.adjuster, self.adjuster_layers, corpus.styles
            )
            pairs = training_pairs(corpus, training)
            self.steered.fit(corpus, self._training_prompt, pairs, self.fine_tuning, training)
        elif self.rank:
            network = self.network  # now, so that the run's seed draws its adapters
            if not self.fine_tuning.steps:
                return
            pairs = training_pairs(corpus, training)
            if not pairs:
                raise stylekit.StylekitError(
                    "system.lora: Fine-tuning needs pairs, and the data has none. "
                    "`distil` makes some."
                )
            lora.train(network, pairs, self._training_ids, self.fine_tuning, training)

    def learn_preferences(
        self,
        pairs: Sequence[stylekit.PreferencePair],
        settings: stylekit.PreferenceSettings,
        training: stylekit.Training,
    ) -> None:
        dpo.learn_preferences(
            self.network,
            self.tokenizer,
            self._training_ids,
            pairs,
            settings,
            self.context,
            self.fine_tuning.checkpoint_steps,
            training,
        )

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.rank:
            lora.save(self.network, folder)
        if self.steered:
            self.steered.save(folder)

    def load(self, folder: Path) -> None:
        super().load(folder)
        if self.rank:
            lora.load(self.network, folder)
        if self.adjuster:
            styles = stylekit.read_json(folder / steered_chat.STYLES)
            self.steered = SteeredChat(self.network, self.adjuster, self.adjuster_layers, styles)
            self.steered.load(folder)

    def check_examples(self) -> None:
        if self.adjuster:
            raise stylekit.StylekitError("Its adjuster knows only the styles that it is made from.")

    def decoding_settings(self) -> Mapping[str, Any]:
        return {"strength": self.strength} if self.adjuster else {}

    def with_decoding(self, **changes: Any) -> Self:
        if "strength" not in changes:
            return self
        if not 0 <= changes["strength"] <= 1:
            raise stylekit.StylekitError("strength: It must be from 0 to 1.")
        changed = copy.copy(self)
        changed.strength = changes["strength"]
        vars(changed).pop("generator", None)  # it would steer by the old strength
        return changed

    @property
    def attempts(self) -> int:
        """With no tags to be reminded of, a search would only find the same answer again."""
        return 2 if self.tag else 1

    def sample(
        self, texts: Sequence[str], to: Style, count: int, temperature: float
    ) -> list[list[str]]:
        answers = self._sampled(texts, to, 0, count, temperature)
        return [
            [self.usable(answer.text, text, self._rewrite_in) for answer in own]
            for text, own in zip(texts, answers, strict=True)
        ]

    def answers(
        self, texts: Sequence[str], to: Style, attempt: int, several: bool
    ) -> list[list[Candidate]]:
        answers = self._generated(texts, to, attempt, temperature=0)
        if several and self.further_samples:
            sampled = self._sampled(texts, to, attempt, self.further_samples, self.temperature)
            answers = [first + others for first, others in zip(answers, sampled, strict=True)]
        return answers

    def _sampled(
        self, texts: Sequence[str], to: Style, attempt: int, count: int, temperature: float
    ) -> list[list[Candidate]]:
        """Sample `count` whole answers for each text."""
        repeated = [text for text in texts for _ in range(count)]
        answers = [own[0] for own in self._generated(repeated, to, attempt, temperature)]
        return [answers[first : first + count] for first in range(0, len(answers), count)]

    def _generated(
        self, texts: Sequence[str], to: Style, attempt: int, temperature: float
    ) -> list[list[Candidate]]:
        """Return each text's answers: a sample, or at temperature 0 those of the search."""
        requests = {}
        for row, (text, shown) in enumerate(zip(texts, self.nearest(texts, to), strict=True)):
            prompt = self._prompt(text, to, shown, attempt)
            if prompt is not None:
                requests[row] = Request(prompt, self._limit(text), partial(self._is_closed, text))
        rows = list(requests)
        if temperature:
            written = self.generator.sample(list(requests.values()), temperature)
        else:
            written = self._searched(list(requests.values()))
        answers = [[Candidate(NoRewrite(text, "too long"))] for text in texts]
        progress = stylekit.Progress("Answering a group of prompts", len(rows))
        for index, own in written:
            row = rows[index]
            answers[row] = [Candidate(self._answer(ids, texts[row]), score) for ids, score in own]
            progress.advance()
        return answers

    def _searched(self, requests: list[Request]) -> Iterator[tuple[int, list[Scored]]]:
        """Yield each request's index and answers, from the cache if the model is as published."""
        if self.rank or self.generator.steer:
            return self.generator.search(requests, self.beam)

        def search(missing: list[int]) -> Iterator[tuple[int, list[Scored]]]:
            for index, own in self.generator.search([requests[n] for n in missing], self.beam):
                yield missing[index], own

        model = [self._version, str(self.network.dtype), self.network.device.type, self.beam]
        keys = [[*model, self.tag, request.prompt.ids, request.limit] for request in requests]
        return stylekit.cached_each("answers", keys, search)

    def _steer(self, prompts: Sequence[Prompt], beam: int) -> AbstractContextManager[None]:
        if self.steered is None:
            return nullcontext()
        return self.steered.generating(prompts, beam, self.strength / AS_TRAINED)

    @cached_property
    def _version(self) -> Any:
        """What tells this model from any other: its pinned name, or the dates of its files."""
        if isinstance(self.base, str):
            return self.base
        files = sorted(filter(Path.is_file, self.base.iterdir()))
        return [[str(file), file.stat().st_size, file.stat().st_mtime_ns] for file in files]

    def _answer(self, tokens: Ids, source: str) -> str:
        """Turn the tokens that the model wrote into its answer, if that came to an end."""
        ends = self.network.generation_config.eos_token_id
        end = next((index for index, token in enumerate(tokens) if token in ends), None)
        if end is None and not self._is_closed(source, tokens):
            return NoRewrite(source, "cut off")
        written = self.template.decode(tokens[:end])
        return completed(written, self.tag, source) if self.tag else written

    def _is_closed(self, source: str, tokens: Ids) -> bool:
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

    def _limit(self, source: str) -> int:
        return self.max_tokens or 3 * len(self.tokenizer.encode(source)) + 64

    def _prompt(self, text: str, to: Style, shown: Sequence[Shown], attempt: int) -> Prompt | None:
        """Return a prompt, or None if it leaves the model no room to answer.

        The least similar examples are dropped first, to make room.
        """
        room = positions_of(self.network) - self._limit(text)
        for dropped in range(len(shown) + 1):
            prompt = self._encoded(text, to, shown[dropped:], attempt)
            if len(prompt.ids) <= room:
                return prompt
        return None

    def _encoded(self, text: str, to: Style, shown: Sequence[Shown], attempt: int = 0) -> Prompt:
        def ids_for(source: str) -> Ids:
            return self.template.encode(self.messages(source, to, shown, attempt), self._opening)

        ids = ids_for(text)
        if not self.adjuster:
            return Prompt(ids)
        return Prompt(ids, steered_chat.source_in(ids, ids_for(steered_chat.OTHER_TEXT)), to.name)

    def _training_ids(self, source: str, reference: str, to: Style) -> tuple[Ids, Ids]:
        prompt, answer = self._training_prompt(source, reference, to)
        return prompt.ids, answer

    def _training_prompt(self, source: str, reference: str, to: Style) -> tuple[Prompt, Ids]:
        """Return a training pair's prompt, and the ids of the answer to learn."""
        retriever = self.retrievers.get(to.name)
        shown = retriever.nearest(source, self.count + 1) if retriever else []
        # A pair must not be shown as its own example.
        shown = [example for example in shown if example[0] != source][-self.count :]
        messages = self.messages(source, to, shown)
        prompt = self._encoded(source, to, shown)
        answer = self.tagged(reference)
        whole = self.template.encode([*messages, {"role": "assistant", "content": answer}], None)
        if whole[: len(prompt.ids)] == prompt.ids:
            return prompt, whole[len(prompt.ids) :]
        # The finished turn is spelt or cut into tokens in another way than one to come.
        ids = self.tokenizer.encode(answer.removeprefix(self._opening), add_special_tokens=False)
        return prompt, [*ids, self.tokenizer.eos_token_id]
