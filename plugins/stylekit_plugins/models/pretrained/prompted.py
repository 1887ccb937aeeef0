"""A language model that is told what to do, and not trained."""

from typing import Literal

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import stylekit
from stylekit.hub import Backbone, Base, has_encoder_and_decoder
from stylekit_plugins.models.pretrained.examples import Examples
from stylekit_plugins.models.pretrained.huggingface import DecoderState, HuggingFaceModel
from stylekit_plugins.models.pretrained.logits import PieceLogits
from stylekit_plugins.retrieval import check_styles


class Prompted(HuggingFaceModel):
    """Prompts a local model with an instruction and the most similar training examples.

    Nothing is trained. The rewrite ends at a line break. The prompt is plain text: a repository's
    chat template is a program, so it is not used.

    Paper: Brown et al. (2020), for few-shot prompting, https://arxiv.org/abs/2005.14165

    Options:
        base: A Hugging Face name, perhaps with @REVISION, or a folder.
        instruction: The prompt's first line. {style} stands for the target style.
        descriptions: Words for a style in place of its name: { original = "Shakespearean" }.
        examples: How many training examples to show, chosen by TF-IDF on letter 3-grams. With no
            pairs, they are sentences in the target style.
        precision: With "bf16", the pretrained weights take half the memory.
    """

    drafts = False
    line_ends: Tensor  # the pieces with a line break
    at_break: Tensor  # our id for what each piece with a line break has before it, or else END

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        base: Base,
        instruction: str = "Rewrite the text in the {style} style, and keep its meaning.",
        descriptions: dict[str, str] | None = None,
        examples: NonNegativeInt = 4,
        precision: Literal["fp32", "bf16"] = "fp32",
    ) -> None:
        kind = "AutoModelForSeq2SeqLM" if has_encoder_and_decoder(base) else "AutoModelForCausalLM"
        super().__init__(counts, base, Backbone(base, kind, frozen=True, precision=precision))
        self.instruction = instruction
        self.descriptions = descriptions or {}
        self.count = examples
        self.examples = Examples(counts.styles)
        self.register_buffer("at_break", torch.full([len(self.known.line_ends)], stylekit.END))
        line_ends = torch.tensor([*self.known.line_ends], dtype=torch.long)
        self.register_buffer("line_ends", line_ends, persistent=False)

    def prepare(self, data: stylekit.TrainingData) -> None:
        check_styles(self.descriptions, data.corpus.styles, "model.descriptions")
        super().prepare(data)
        self.examples.prepare(data, shown=self.count > 0)
        for index, text in enumerate(self.known.line_ends.values()):
            self.at_break[index] = data.vocabulary.ids.get(text, stylekit.END)

    def encode(self, source: stylekit.Sentences) -> stylekit.Sentences:
        """Return the source as it is. The prompt depends on the style, so `start` encodes it."""
        return source

    def start(self, encoding: stylekit.Sentences, style: Tensor) -> DecoderState:
        rows = zip(self.pieces_for(encoding.ids).tolist(), encoding.mask.sum(1), strict=True)
        texts = [self.tokenizer.decode(row[: length - 1]).strip() for row, length in rows]
        prompts = self.tokenizer(list(map(self.prompt, texts, style.tolist())))["input_ids"]
        side = "right" if self.has_encoder else "left"
        tensors = [torch.tensor(prompt) for prompt in prompts]
        padded = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side)
        padded = padded.to(style.device)
        pieces = padded.clamp_min(0)
        mask = padded >= 0
        if self.has_encoder:
            return self.decoder_start(self.read(pieces, mask))
        return DecoderState(None, pieces, mask)

    def prompt(self, text: str, style: int) -> str:
        """Write the prompt that asks for a text to be rewritten in a style.

        The least similar examples are dropped until the network has room for the prompt and the
        rewrite.
        """
        name = self.examples.names[style]
        instruction = self.instruction.replace("{style}", self.descriptions.get(name, name))
        shown = [
            f"Text: {source}\nRewrite: {target}" if source else f"An example of the style: {target}"
            for source, target in self.examples.nearest(text, style, self.count)
        ]
        room = min(self.longest, self.tokenizer.model_max_length)
        if not self.has_encoder:
            room -= 3 * len(self.tokenizer.encode(text)) + 16
        while True:
            prompt = "\n\n".join([instruction, *shown, f"Text: {text}\nRewrite:"])
            if not shown or len(self.tokenizer.encode(prompt)) <= room:
                return prompt
            del shown[0]

    def prediction(self, logits: Tensor) -> stylekit.Prediction:
        """Treat a line break as the end of the rewrite, and ".\\n" as its full stop."""
        logits = logits.float()
        scores = PieceLogits(logits, self.pieces, self.banned).scores
        greatest = logits.amax(2, keepdim=True)
        breaks = (logits.index_select(2, self.line_ends) - greatest).exp()
        added = torch.zeros_like(scores).index_add_(2, self.at_break, breaks)
        return stylekit.Logits(scores.logaddexp(added.log() + greatest))
