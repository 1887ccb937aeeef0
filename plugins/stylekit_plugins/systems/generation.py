"""Loading a causal language model, and running it on prompts: ids in, ids out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch

import stylekit
from stylekit.hub import load_network
from stylekit_plugins.systems.shared_prefix import Ids, SharedPrefixGenerator, can_share_prefix

Scored = tuple[Ids, float]  # an answer, and its score if a beam found it
DTYPES: dict[str, torch.dtype | str] = {
    "own": "auto",
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
}


class Prompt(NamedTuple):
    """A prompt's ids, with what an adjuster must know of it."""

    ids: Ids
    source: range = range(0)  # where the source is among the ids
    style: str = ""  # the target style's name


class Request(NamedTuple):
    """A prompt to answer, and when to stop."""

    prompt: Prompt
    limit: int  # the most tokens in the answer
    is_whole: Callable[[Ids], bool]  # whether an answer may stop before the model ends its turn


# (a batch's prompts, the rows of each) -> a context in which the network answers them
Steer = Callable[[Sequence[Prompt], int], AbstractContextManager[None]]


class Generator:
    """Answers prompts after their shared prefix where it can, and otherwise by `generate`.

    Args:
        network: The model. Its `generation_config` lists the tokens that end a turn.
        batch_size: The most prompts to work on at a time.
        is_trained: Whether its weights may change from one call to the next.
        steer: For a network that hooks may change. It then always runs by `generate`, so that they
            see a row for each prompt.
    """

    def __init__(
        self, network: Any, batch_size: int, is_trained: bool, steer: Steer | None = None
    ) -> None:
        self.network = network
        self.batch_size = batch_size
        self.is_trained = is_trained
        self.steer = steer
        self.sharing = SharedPrefixGenerator(network)

    def search(self, requests: Sequence[Request], beam: int) -> Iterator[tuple[int, list[Scored]]]:
        """Yield each request's index with its `beam` best answers, in any order."""
        return self._answers(requests, beam, temperature=0)

    def sample(
        self, requests: Sequence[Request], temperature: float
    ) -> Iterator[tuple[int, list[Scored]]]:
        """Yield each request's index with one answer, drawn from the whole distribution."""
        return self._answers(requests, 1, temperature)

    def _answers(
        self, requests: Sequence[Request], beam: int, temperature: float
    ) -> Iterator[tuple[int, list[Scored]]]:
        self.network.eval()
        prompts = [request.prompt.ids for request in requests]
        may_share = prompts and beam == 1 and self.steer is None
        if may_share and can_share_prefix(self.network, prompts):
            yield from self._after_prefix(requests, temperature)
            return
        rows = sorted(range(len(prompts)), key=lambda row: len(prompts[row]))  # for little padding
        for first in range(0, len(rows), self.batch_size):
            batch = rows[first : first + self.batch_size]
            answers = self._padded([requests[row] for row in batch], beam, temperature)
            yield from zip(batch, answers, strict=True)

    def _after_prefix(
        self, requests: Sequence[Request], temperature: float
    ) -> Iterator[tuple[int, list[Scored]]]:
        """Answer prompts that start alike."""
        ends = self.network.generation_config.eos_token_id

        def has_ended(row: int, answer: Ids) -> bool:
            request = requests[row]
            return answer[-1] in ends or len(answer) == request.limit or request.is_whole(answer)

        # A prefix that is remembered would be that of older weights.
        sharing = SharedPrefixGenerator(self.network) if self.is_trained else self.sharing
        prompts = [request.prompt.ids for request in requests]
        for row, answer in sharing.generate(prompts, has_ended, self.batch_size, temperature):
            yield row, [(answer, 0.0)]

    @torch.inference_mode()
    def _padded(self, requests: list[Request], beam: int, temperature: float) -> list[list[Scored]]:
        """Run transformers' `generate` on a batch of B prompts, and return each one's K answers."""
        from transformers import StoppingCriteriaList

        prompts = [request.prompt for request in requests]
        width = max(len(prompt.ids) for prompt in prompts)
        padded = [[-1] * (width - len(prompt.ids)) + prompt.ids for prompt in prompts]
        ids = torch.tensor(padded, device=self.network.device)  # [B,P]

        def have_ended(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            written = sequences[:, width:].tolist()
            each = len(written) // len(requests)  # a beam has several rows for each prompt
            done = [requests[row // each].is_whole(answer) for row, answer in enumerate(written)]
            return torch.tensor(done, device=sequences.device)

        positions = positions_of(self.network)
        sampling = {"do_sample": True, "temperature": temperature, "top_k": 0}
        with self.steer(prompts, beam) if self.steer else nullcontext():
            output = self.network.generate(
                input_ids=ids.clamp_min(0),
                attention_mask=ids >= 0,
                num_beams=beam,
                num_return_sequences=beam,
                max_new_tokens=min(max(request.limit for request in requests), positions - width),
                stopping_criteria=StoppingCriteriaList([have_ended]),
                return_dict_in_generate=True,
                output_scores=beam > 1,
                **(sampling if temperature else {}),
            )
        written = output.sequences[:, width:].tolist()  # [B*K,T]
        scores = output.sequences_scores.tolist() if beam > 1 else [0.0] * len(written)
        answers: list[list[Scored]] = [[] for _ in requests]
        for row, (tokens, score) in enumerate(zip(written, scores, strict=True)):
            # Each has its own limit, so that its neighbours do not decide whether it is cut off.
            answers[row // beam].append((tokens[: requests[row // beam].limit], score))
        return answers


def load_for_rewriting(base: str | Path, precision: str, device: str, end: int | None) -> Any:
    """Load a causal language model on the CPU, without its own settings for generating.

    Those are for chatting. A repetition penalty, for example, would punish the source's words. Only
    the tokens that end a turn are kept.

    Args:
        base: A Hugging Face name, or a folder.
        precision: "auto", or one of `DTYPES`.
        device: Where it is to run, which "auto" goes by.
        end: The tokenizer's own end token, which also ends a turn.
    """
    from transformers import GenerationConfig

    if precision == "auto":
        where = torch.device(device)
        is_slow_in_bf16 = where.type == "cpu" and not stylekit.has_native_bf16(where)
        precision = "fp32" if is_slow_in_bf16 else "own"
    network = load_network(base, "AutoModelForCausalLM", DTYPES[precision])
    ends = network.generation_config.eos_token_id
    ends = [*(ends if isinstance(ends, list) else [ends]), end]
    ends = [token for token in dict.fromkeys(ends) if token is not None]
    network.generation_config = GenerationConfig(eos_token_id=ends, pad_token_id=ends[0])
    return network


def positions_of(network: Any) -> int:
    """Return the most tokens that a network can read, in a prompt and its answer together."""
    return getattr(network.config, "max_position_embeddings", None) or 10**9
