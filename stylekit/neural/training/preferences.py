"""Training a network on preference pairs: the three losses, and their data.

A batch's target is the chosen rewrite y_w of each source x, and y_l is the rejected one. π is the
model, and log π(y|x) is a sum over the words of y.
"""

import logging
import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from stylekit.contracts.loss import Loss, Pass, Step
from stylekit.contracts.prediction import Prediction
from stylekit.contracts.system import Context, PreferencePair, PreferenceSettings
from stylekit.contracts.training import Training
from stylekit.data.batches import Batches, TrainingData
from stylekit.data.corpus import Corpus
from stylekit.data.sentences import Sentences
from stylekit.errors import StylekitError
from stylekit.neural.decoding.generator import Generator
from stylekit.neural.training.trainer import Trainer, last_checkpoint
from stylekit.recipe.settings import LossSettings, TrainSettings

# The default learning rate, as a share of the one that the model was first trained at. DPO has no
# likelihood term to hold the model to sound text.
RATE_SHARES = {"best": 0.3, "cpo": 0.3, "dpo": 0.1}
LOG_STEPS = 10
log = logging.getLogger(__name__)


def sentence_log_probs(prediction: Prediction, target: Sentences) -> Tensor:
    """Return log π(y|x) [B], the sum of the log-probabilities of each target's words."""
    return prediction.log_probs(target.ids).masked_fill(~target.mask, 0).sum(1)


class PreferenceLoss(Loss):
    """The base of the losses on preference pairs.

    Args:
        data: The pairs of a source and its chosen rewrite. In `data.texts`, each chosen rewrite is
            followed by the rejected one.
        beta: β.
    """

    def __init__(self, data: TrainingData, beta: float) -> None:
        super().__init__()
        self.data = data
        self.beta = beta

    def rejected(self, step: Step) -> Pass:
        """Return the pass that writes each source's rejected rewrite."""
        sources, chosen = self.data.pairs[step.batch.rows].T
        _, rejected = self.data.texts.pairs(sources, chosen + 1)
        return step.teacher_force(rejected.to(step.batch.source.ids.device))

    def preference(self, step: Step, margins: Tensor) -> Tensor:
        """Return the mean of -log σ(β m), where m [B] is how far each chosen rewrite leads."""
        step.log(margin=self.beta * margins, accuracy=margins > 0)
        return -functional.logsigmoid(self.beta * margins).mean()


class Best(PreferenceLoss):
    """Cross-entropy of the chosen rewrites, as a mean over their words."""

    def forward(self, step: Step) -> Tensor:
        chosen = step.transfer
        log_probs = sentence_log_probs(chosen.prediction, chosen.target)
        return -log_probs.sum() / chosen.target.mask.sum()


class DPO(PreferenceLoss):
    """Direct preference optimisation, against the frozen model π_ref that the round began with.

        loss = -log σ(β log [π(y_w|x) / π_ref(y_w|x)] - β log [π(y_l|x) / π_ref(y_l|x)])

    Paper: Rafailov et al. (2023), https://arxiv.org/abs/2305.18290
    """

    needs_reference = True

    def forward(self, step: Step) -> Tensor:
        def log_ratio(own: Pass) -> Tensor:
            """Return log [π(y|x) / π_ref(y|x)] [B]."""
            policy = sentence_log_probs(own.prediction, own.target)
            return policy - sentence_log_probs(own.reference, own.target)

        return self.preference(step, log_ratio(step.transfer) - log_ratio(self.rejected(step)))


class CPO(PreferenceLoss):
    """Contrastive preference optimisation, which has a likelihood term in place of a reference.

        loss = -log σ(β log π(y_w|x) - β log π(y_l|x)) - log π(y_w|x) / |y_w|

    The second term is a mean over all the batch's chosen words, as it is in trl.

    Paper: Xu et al. (2024), https://arxiv.org/abs/2401.08417
    """

    def forward(self, step: Step) -> Tensor:
        chosen = step.transfer
        rejected = self.rejected(step)
        winner = sentence_log_probs(chosen.prediction, chosen.target)
        loser = sentence_log_probs(rejected.prediction, rejected.target)
        return self.preference(step, winner - loser) - winner.sum() / chosen.target.mask.sum()


LOSSES: dict[str, type[Best | DPO | CPO]] = {"best": Best, "dpo": DPO, "cpo": CPO}


def preference_trainer(
    context: Context,
    generator: Generator,
    pairs: Sequence[PreferencePair],
    settings: PreferenceSettings,
    own: TrainSettings,
    training: Training,
) -> Trainer:
    """Return a trainer that goes on from a trained model's weights, or from any checkpoint.

    Args:
        context: The seed and the device.
        generator: The trained model, with its tokenizer and its styles.
        pairs: What to learn.
        settings: The method, and how long and how fast to train.
        own: The [train] table that the model was first trained by.
        training: Where the checkpoint is.
    """
    data = _encoded(pairs, generator, own.max_length)
    batches = Batches(data, context.seed, tokens=0, size=settings.batch_size)
    steps = math.ceil(settings.epochs * batches.per_epoch)
    train = TrainSettings(
        max_steps=steps,
        learning_rate=settings.learning_rate or RATE_SHARES[settings.method] * own.learning_rate,
        warmup_steps=steps // 10,
        schedule="linear",
        clip_norm=1.0,
        log_steps=LOG_STEPS,
        checkpoint_steps=own.checkpoint_steps,
        precision=own.precision,
    )
    loss = LOSSES[settings.method](data, settings.beta)
    return Trainer(
        context,
        generator.features,
        generator.model,
        {settings.method: (loss, LossSettings())},
        train,
        batches,
        last_checkpoint(training),
        as_in_search=True,
    )


def _encoded(
    pairs: Sequence[PreferencePair], generator: Generator, max_length: int
) -> TrainingData:
    """Encode each pair as three texts in a row: its source, the chosen and the rejected.

    After them come any examples of each style that the model is shown when it samples.
    """
    texts = []
    for source, to, chosen, rejected in pairs:
        texts += [to.prefix + source, chosen, rejected]
    styles = np.array([generator.styles.index(pair.to.name) for pair in pairs])
    text_styles = styles.repeat(3).tolist()  # no loss here reads a source's own style
    for style, examples in generator.examples.items():
        texts += examples
        text_styles += [generator.styles.index(style)] * len(examples)
    encoded = generator.features.encode(texts)
    is_example = np.arange(len(texts)) >= 3 * len(pairs)

    lengths = encoded.lengths()[~is_example].reshape(-1, 3).max(1) - 1  # END does not count
    kept = np.flatnonzero(lengths <= max_length)
    too_long = f"longer than the model's train.max_length ({max_length} tokens)"
    if len(kept) == 0:
        raise StylekitError(f"Every preference pair is {too_long}.")
    if len(kept) < len(pairs):
        log.warning("Left out %d of %d pairs: %s.", len(pairs) - len(kept), len(pairs), too_long)
    return TrainingData(
        Corpus(generator.styles, (), (), ()),
        generator.features.tokenizer.vocabulary,
        encoded,
        np.array(text_styles),
        pairs=np.stack([3 * kept, 3 * kept + 1], axis=1),
        target_styles=styles[kept],
        split=generator.features.tokenizer.split,
        # The pairs count as one origin, so that none of their texts is drawn as an example.
        origins=is_example.astype(int),
    )
