"""Checks of whole models, and of losses."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from stylekit import registry
from stylekit.contracts.loss import Loss
from stylekit.contracts.model import Ability, Model, SoftSentences
from stylekit.contracts.sizes import STAND_IN, Counts
from stylekit.contracts.tokenizer import Tokenizer
from stylekit.data.batches import Batch, Batches
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import RESERVED
from stylekit.neural.dry_run import show_made_up_examples, stepping_problem
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import prepare_data
from stylekit.neural.training.step import PairText, SharedStep, frozen_copy
from stylekit.registry import Part
from stylekit.testing.faults import (
    check_learning,
    perturbed,
    require,
    require_gradients,
    require_same,
    require_shape,
)
from stylekit.testing.text import sample_corpus

LATE_STEP = 100_000


def check_model(build: Callable[[Counts], Model], tokenizer: Part[Tokenizer] | None) -> None:
    """Check a model on made-up pairs, with its own `tokenizer` if it brings one."""
    text, counts, batch = _sample(1, tokenizer)  # some models write only one style
    assert batch.target is not None
    source = batch.source
    target = batch.target
    style = batch.target_style

    def fresh() -> Model:
        model = build(counts)
        model.prepare(text.data)
        return show_made_up_examples(model, counts.styles)

    def log_probs(model: Model) -> Tensor:
        return model.score(model.encode(source), target.ids, style).log_probs(target.ids)[
            target.mask
        ]

    model = perturbed(fresh())
    encoding = model.encode(source)
    prediction = model.score(encoding, target.ids, style)
    whole = prediction.distribution()
    width = counts.words + source.ids.size(1) * (Ability.COPYING in model.abilities)
    require_shape(whole.exp(), "Its distribution", "B,T,V", [*target.ids.shape, width])
    advice = "Its distribution must be log-probabilities. Wrap scores in stylekit.Logits."
    require_same(whole.exp().sum(2), torch.ones(target.ids.shape), advice)
    check_learning(model, fresh, log_probs)

    likeliest, words = prediction.top(1)
    for found in (likeliest[..., 0], prediction.log_probs(words[..., 0])):
        require_same(found, whole.amax(2), "Its `top` and `log_probs` must fit its `distribution`.")
    changed = torch.cat([target.ids[:, :2], torch.full_like(target.ids[:, 2:], RESERVED)], dim=1)
    require_same(
        model.score(encoding, changed, style).distribution()[:, :3].exp(),
        whole[:, :3].exp(),
        "A position sees its own word or later ones. Shift the target right, with START first.",
    )
    if Ability.SOFT_INPUT in model.abilities:
        weights = torch.ones(*source.ids.shape, 1, requires_grad=True)
        soft = model.encode_soft(SoftSentences(source.ids[..., None], weights, source.mask))
        model.score(soft, target.ids, style).log_probs(target.ids).sum().backward()
        require(weights.grad is not None, "`encode_soft` must pass gradients to the weights.")
    with torch.no_grad():
        problem = stepping_problem(
            show_made_up_examples(perturbed(build(STAND_IN)), STAND_IN.styles)
        )
    require(not problem, f"It {problem}")


def check_loss(
    build: Callable[[Counts], Loss], model: Part[Model] = Part(registry.models, "dual_encoder")
) -> None:
    """Check a loss on made-up pairs, in the very step that training gives it."""
    text, counts, batch = _sample(2, model.plugin.own_tokenizer(model.options))
    network = model(counts)
    loss = build(counts)
    network.prepare(text.data)
    show_made_up_examples(network, counts.styles)
    loss.prepare(text.data, network)
    reference = frozen_copy(network) if loss.needs_reference else None

    def value(batch: Batch, step: int, training: bool) -> Tensor:
        result = loss.train(training)(
            SharedStep(step, network.train(training), batch, text, reference)
        )
        require_shape(result, "Its value", "", [])
        return result

    perturbed(network)
    perturbed(loss)
    for step in (1, LATE_STEP):  # a loss may fade in, or out
        if (result := value(batch, step, training=True)).requires_grad:
            result.backward()
    reached = any(weight.grad is not None and weight.grad.any() for weight in network.parameters())
    require(reached, "No gradient reaches the model. Read the step with no `detach` or `argmax`.")
    require_gradients(loss)

    def wider(sentences: Sentences) -> Sentences:
        return Sentences(*(functional.pad(x, (0, 3)) for x in (sentences.ids, sentences.tags)))

    assert batch.target is not None
    padded = replace(batch, source=wider(batch.source), target=wider(batch.target))
    for step in (1, LATE_STEP):
        drawn = torch.get_rng_state()
        values = [value(given, step, training=False) for given in (batch, padded)]
        if torch.equal(torch.get_rng_state(), drawn):  # or chance would change it too
            advice = "Padding changes its value. Count only where `mask` is true."
            require_same(values[0], values[1], advice)


def _sample(directions: int, own: Part[Tokenizer] | None) -> tuple[PairText, Counts, Batch]:
    corpus = sample_corpus()
    features = Featurizer(own or Part(registry.tokenizers, "word"), Part(registry.taggers, "none"))
    data = prepare_data(corpus, corpus.directions[:directions], features, max_length=100)
    batch = Batches(data, seed=0, tokens=0, size=len(data.pairs)).at(1)
    return PairText(features, data), features.counts(len(corpus.styles)), batch
