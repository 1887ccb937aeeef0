"""The baselines and the ablation, each against a small calculation of its own."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import (
    COUNTS,
    REVIEWS,
    SIZES,
    TOY,
    array,
    refusal,
    sentences,
    sets,
    softmax,
    training_data,
)
from torch.testing import assert_close

import stylekit
from stylekit_plugins.adjusters.fixed_query import FixedQuery
from stylekit_plugins.losses.adversary import Adversary
from stylekit_plugins.models.ce_s2s import CopyEnriched
from stylekit_plugins.models.style_embedding import StyleEmbedding


def test_the_sentinels_share_goes_to_the_vocabulary_and_the_rest_is_copied():
    model, seen = CopyEnriched(COUNTS, embedding=4, hidden=5), {}
    model.attention.register_forward_hook(lambda _, __, output: seen.update(weights=output[1]))
    model.head.norm.register_forward_hook(lambda _, __, output: seen.update(vectors=output))
    source = sentences([5, 21, 5])
    found = model.score(model.encode(source), source.ids, torch.tensor([0])).distribution()
    for t in range(4):
        *on_source, sentinel = array(seen["weights"][0, t])
        expected = np.zeros(24)
        expected[:20] = sentinel * softmax(array(model.head.output(seen["vectors"][0, t])))
        np.add.at(expected, source.ids[0].numpy(), on_source)
        np.testing.assert_allclose(array(found[0, t].exp()), expected, atol=1e-6)


@pytest.mark.slow
def test_ce_s2s_learns_one_direction_and_refuses_two():
    alone = [
        f"losses.{name}=false"
        for name in ("reconstruction", "style_alignment", "content_alignment")
    ]
    alone += ["model={name='ce_s2s', embedding=16, hidden=32}", "train.max_steps=400"]
    assert 'train.directions = ["new-old"]' in refusal("run", TOY, *sets(*alone))
    result = stylekit.run(TOY, overrides=[*alone, "train.directions=['new-old']"])
    assert result.scores["new-old"]["bleu"] > 70 > 60 > result.copy_scores["new-old"]["bleu"]


def test_style_embedding_writes_from_one_vector_and_the_style():
    model, source = StyleEmbedding(COUNTS), sentences([5, 6, 7], [5, 6, 7], [5, 6, 8])
    encoding = model.encode(source)
    assert_close(encoding.content, encoding.content[:, :1].expand(-1, 4, -1))
    first, restyled, other = model.score(
        encoding, source.ids, torch.tensor([0, 1, 0])
    ).distribution()
    assert not torch.allclose(first[0], restyled[0])
    assert not torch.allclose(first[0], other[0])


def test_the_adversary_and_the_encoder_each_learn_from_their_own_term():
    loss, counts = Adversary(COUNTS), stylekit.Counts(words=99, tags=0, styles=3)
    loss.prepare(training_data(REVIEWS), StyleEmbedding(counts, hidden=5))
    content, styles = torch.randn(3, 1, 5, requires_grad=True), torch.tensor([0, 2, 1])
    encoded = SimpleNamespace(content=content, mask=torch.ones(3, 1, dtype=torch.bool))
    value = loss(SimpleNamespace(encoded=encoded, batch=SimpleNamespace(source_style=styles)))
    guesses = torch.distributions.Categorical(logits=loss.classifier(content[:, 0]))
    learning, sureness = -guesses.log_prob(styles).mean(), math.log(3) - guesses.entropy().mean()
    assert value.item() == pytest.approx((learning + sureness).item())
    for term, tensor in ((learning, loss.classifier[0].weight), (sureness, content)):
        assert_close(*(torch.autograd.grad(x, tensor, retain_graph=True) for x in (value, term)))


def test_the_fixed_query_ignores_the_previous_word():
    adjuster, states = FixedQuery(SIZES), torch.randn(1, 3, 5)
    mask, attention = torch.tensor([[True, True, False]]), adjuster.attention
    found = adjuster(states, mask, torch.randn(1, 2, 4), torch.tensor([2]))
    probe = attention.key(attention.query(adjuster.queries.weight[2]))
    weights = (states[0, :2] @ probe / math.sqrt(5)).softmax(0)
    expected = weights @ attention.value(states[0, :2]) + adjuster.biases.weight[2]
    assert_close(found[0], expected.expand(2, -1))
