"""Steering a frozen chat model by style adjusters, which read the source within the prompt.

The prompt itself is read as usual. Steering begins at its last token, which predicts the first of
the answer. Shapes: B prompts, L tokens in a padded row, S source tokens, H the network's width.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

import stylekit
from stylekit_plugins.steering import Layers, Source, Steering
from stylekit_plugins.systems import lora
from stylekit_plugins.systems.fine_tuning import Settings, answers_batch, fine_tune
from stylekit_plugins.systems.generation import Prompt
from stylekit_plugins.systems.shared_prefix import Ids, common_prefix

WEIGHTS = "adjuster.safetensors"
STYLES = "styles.json"
OTHER_TEXT = "\ue001"  # stands for the source in a second prompt. No text starts or ends as it does


def source_in(ids: Ids, other: Ids) -> range:
    """Find the source in a prompt, as the part that differs in the prompt for `OTHER_TEXT`."""
    start = min(len(common_prefix([ids, other])), len(ids) - 1)
    end = len(ids) - len(common_prefix([ids[::-1], other[::-1]]))
    return range(start, max(end, start + 1))


class SteeredChat(nn.Module):
    """The adjusters of a causal language model. Only they are its weights, and so in checkpoints.

    Args:
        network: The language model, which is frozen here.
        part: The adjuster's plugin.
        layers: The blocks that it acts before.
        styles: The corpus's styles.
    """

    network: Any

    def __init__(
        self,
        network: Any,
        part: stylekit.Part[stylekit.StyleAdjuster],
        layers: Layers,
        styles: Sequence[str],
    ) -> None:
        super().__init__()
        vars(self)["network"] = network.requires_grad_(False).eval()  # not as a submodule
        self.styles = list(styles)
        words, width = network.get_input_embeddings().weight.shape
        sizes = stylekit.Sizes(
            words=words, tags=0, styles=len(styles), embedding=width, features=width, hidden=width
        )
        self.steering = Steering(part, layers, network, sizes)
        if any(adjuster.example_count for adjuster in self.steering.adjusters):
            raise stylekit.StylekitError(
                f"{part.label} reads encoded examples, and `chat` has no encoder. It shows "
                "examples in its prompt, with no adjuster."
            )

    def generating(
        self, prompts: Sequence[Prompt], beam: int, factor: float
    ) -> AbstractContextManager[None]:
        """Steer transformers' `generate` on prompts that are padded on the left.

        Each prompt has `beam` neighbouring rows. `factor` multiplies the adjusters' output.
        """
        self.eval()  # the trainer switches it back at its next step
        width = max(len(prompt.ids) for prompt in prompts)
        rows = [prompt for prompt in prompts for _ in range(beam)]
        where = self._where(rows, [width - len(prompt.ids) for prompt in rows], width)
        return self._acting(factor, **self._on_device(where))

    def fit(
        self,
        corpus: stylekit.Corpus,
        encode: Callable[[str, str, stylekit.Style], tuple[Prompt, Ids]],
        pairs: Sequence[tuple[str, str, stylekit.Style]],
        settings: Settings,
        training: stylekit.Training,
    ) -> None:
        """Prepare the adjusters from the text, and train any weights of theirs on the pairs.

        `encode(source, reference, style)` returns a prompt, and the ids of its answer.
        """

        def write(texts: Sequence[str], style: str) -> Tensor:
            batch = self._batch([encode(text, text, stylekit.Style(style)) for text in texts])
            batch = self._on_device(batch)
            self.network(
                batch["input_ids"], attention_mask=batch["attention_mask"], logits_to_keep=1
            )
            return batch["steered"] & batch["attention_mask"]

        def collate(some: Sequence[tuple[str, str, stylekit.Style]]) -> dict[str, Tensor]:
            return self._batch([encode(*pair) for pair in some])

        self.steering.prepare(self.network, corpus, write)  # on the CPU, as the activations are
        self.to(self.network.device)
        if self.steering.is_trained and settings.steps:
            if not pairs:
                raise stylekit.StylekitError(
                    "system.adjuster: Training it needs pairs, and the data has none. `distil` "
                    "makes some, and the adjuster `mean_difference` needs none."
                )
            fine_tune(self, pairs, collate, settings, training, "answer")

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        labels: Tensor,
        source: Tensor,
        steered: Tensor,
        style: Tensor,
    ) -> dict[str, Tensor]:
        """Return the answers' cross-entropy, as transformers' trainer wants it."""
        with self._acting(1.0, source, steered, style):
            output = self.network(
                input_ids, attention_mask=attention_mask, labels=labels, use_cache=False
            )
        return {"loss": output.loss}

    def save(self, folder: Path) -> None:
        """Write the adjusters' weights, and the styles that their indexes stand for."""
        lora.save_weights(self.state_dict(), self.network, folder / WEIGHTS)
        stylekit.write_json(folder / STYLES, self.styles)

    def load(self, folder: Path) -> None:
        """Read the weights that `save` wrote."""
        try:
            self.load_state_dict(lora.load_weights(self.network, folder / WEIGHTS))
        except RuntimeError as error:
            raise stylekit.StylekitError(
                f"Cannot load {folder / WEIGHTS}: {error!s:.250}"
            ) from error
        self.to(self.network.device)

    def _on_device(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(self.network.device) for name, tensor in tensors.items()}

    def _acting(
        self, factor: float, source: Tensor, steered: Tensor, style: Tensor
    ) -> AbstractContextManager[None]:
        """Steer a first pass over whole rows, and any later passes over one new token each."""
        sources: dict[int, Tensor] = {}  # the source's states [B,S,H] as they enter each block

        def read_source(layer: int, hidden: Tensor) -> Source:
            if layer in sources:
                return Source(sources[layer], source >= 0)
            sources[layer] = hidden.take_along_dim(source.clamp_min(0)[..., None], dim=1)
            return Source(sources[layer], source >= 0, steered)

        return self.steering.acting(self.network, read_source, style, factor)

    def _batch(self, pairs: Sequence[tuple[Prompt, Ids]]) -> dict[str, Tensor]:
        """Make the arguments of `forward` from prompts and their answers, padded on the right."""
        batch = answers_batch([(prompt.ids, answer) for prompt, answer in pairs])
        prompts = [prompt for prompt, _ in pairs]
        return batch | self._where(prompts, [0] * len(prompts), batch["input_ids"].size(1))

    def _where(
        self, prompts: Sequence[Prompt], starts: Sequence[int], width: int
    ) -> dict[str, Tensor]:
        """Return each row's source positions [B,S], steered positions [B,L] and style [B].

        Each prompt begins at its place in `starts`. The source positions are padded with -1.
        """
        sources = []
        last_of_prompts = []
        for prompt, start in zip(prompts, starts, strict=True):
            if prompt.style not in self.styles:
                raise stylekit.StylekitError(
                    f"Its adjuster knows only the styles of its corpus: {', '.join(self.styles)}."
                )
            sources.append(start + torch.tensor(prompt.source))
            last_of_prompts.append(start + len(prompt.ids) - 1)
        return {
            "source": pad_sequence(sources, batch_first=True, padding_value=-1),
            "steered": torch.arange(width) >= torch.tensor(last_of_prompts)[:, None],
            "style": torch.tensor([self.styles.index(prompt.style) for prompt in prompts]),
        }
