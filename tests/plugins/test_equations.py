"""Each equation of docs/model.md, against a calculation in NumPy, one position at a time."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import COUNTS, SIZES, array, sentences, softmax
from numpy.testing import assert_allclose

import stylekit
from stylekit.layers import Attention
from stylekit.neural.training.step import SharedStep
from stylekit_plugins.adjusters.style_matrix import StyleMatrix
from stylekit_plugins.decoders.lstm import LSTMDecoder
from stylekit_plugins.encoders.bilstm import BiLSTM
from stylekit_plugins.losses.alignment import ContentAlignment, StyleAlignment
from stylekit_plugins.losses.likelihood import Reconstruction, Transfer
from stylekit_plugins.models.dual_encoder.follow import Follow
from stylekit_plugins.models.dual_encoder.heads import Heads
from stylekit_plugins.models.dual_encoder.model import DualEncoder
from stylekit_plugins.models.dual_encoder.steering import GAIN, Steering
from stylekit_plugins.models.embeddings import Embeddings

MASK = torch.tensor([[True, True, True, False]])


def close(tensor, expected):
    assert_allclose(array(tensor), expected, atol=2e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def linear(layer, x):
    return array(layer.weight) @ x + (0 if layer.bias is None else array(layer.bias))


def layer_norm(layer, x):
    return (x - x.mean()) / np.sqrt(x.var() + layer.eps) * array(layer.weight) + array(layer.bias)


def lstm(layer, inputs, hidden=None):
    into, across, bias, other_bias = map(array, layer.parameters())
    cell = np.zeros(layer.hidden_size)
    hidden, states = cell if hidden is None else hidden, []
    for x in inputs:
        enter, forget, new, leave = np.split(into @ x + across @ hidden + bias + other_bias, 4)
        cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(new)
        hidden = sigmoid(leave) * np.tanh(cell)
        states.append(hidden)
    return np.array(states)


def attend(layer, query, states):
    scores = [linear(layer.query, query) @ (array(layer.key.weight).T @ state) for state in states]
    weights = softmax(np.array(scores) / np.sqrt(len(states[0])))
    return weights @ [linear(layer.value, state) for state in states], weights


def test_input_joins_word_and_tag():
    embeddings, source = Embeddings(SIZES), sentences([5, 21])
    words, tags = array(embeddings.words.weight), array(embeddings.tags.weight)
    close(embeddings(source)[0, 0], [*words[5], *tags[source.tags[0, 0]]])
    close(embeddings(source)[0, 1, :4], words[stylekit.UNKNOWN])


def test_soft_word_takes_its_expected_tag():
    embeddings = Embeddings(SIZES)
    texts = SimpleNamespace(ids=np.array([5, 5, 5, 6]), tags=np.array([4, 4, 6, 5]))
    embeddings.prepare(SimpleNamespace(texts=texts))
    soft = stylekit.SoftSentences(torch.tensor([[[5, 6]]]), torch.tensor([[[0.9, 0.1]]]), MASK)
    words, tags = array(embeddings.words.weight), array(embeddings.tags.weight)
    tag = 0.9 * (2 * tags[4] + tags[6]) / 3 + 0.1 * tags[5]
    close(embeddings.soft(soft)[0, 0], [*(0.9 * words[5] + 0.1 * words[6]), *tag])


@pytest.mark.parametrize(("merge", "combine"), [("add", sum), ("join", np.hstack)])
def test_encoder_merges_its_directions(merge, combine):
    encoder, inputs = BiLSTM(SIZES, merge=merge), torch.randn(1, 4, 6)
    real = array(inputs[0, :3])
    expected = combine([lstm(encoder.rightward, real), lstm(encoder.leftward, real[::-1])[::-1]])
    close(encoder(inputs, MASK, None)[0, :3], expected)


def test_a_second_layer_adds_to_the_first_ones_states():
    encoder, inputs = BiLSTM(SIZES, layers=2), torch.randn(1, 4, 6)

    def layer(own, real):
        return lstm(own.rightward, real) + lstm(own.leftward, real[::-1])[::-1]

    first = layer(encoder, array(inputs[0, :3]))
    close(encoder(inputs, MASK, None)[0, :3], first + layer(encoder.above, first))


def test_content_attention():
    attention, query, states = Attention(4, 5), torch.randn(1, 1, 4), torch.randn(1, 4, 5)
    context, weights = attend(attention, array(query[0, 0]), array(states[0, :3]))
    found = attention(query, states, MASK)
    close(found[0][0, 0], context)
    close(found[1][0, 0], [*weights, 0])


def test_style_adjuster():
    adjuster = StyleMatrix(SIZES, attributes=3)
    states, previous = torch.randn(1, 4, 5), torch.randn(1, 2, 4)
    found = adjuster(states, MASK, previous, torch.tensor([2]))
    matrix, bias = array(adjuster.matrices.weight[2]).reshape(3, 5), adjuster.biases.weight[2]
    for t in range(2):
        query = sigmoid(linear(adjuster.mix, array(previous[0, t]))) @ matrix
        close(found[0, t], attend(adjuster.attention, query, array(states[0, :3]))[0] + array(bias))


@pytest.mark.parametrize("query", ["state", "previous_word"])
def test_decoder(query):
    decoder = LSTMDecoder(SIZES, query=query)
    attention = Attention(decoder.query_size, 5)
    content, previous = torch.randn(1, 4, 5), torch.randn(1, 3, 4)
    found = decoder(previous, decoder.start(content, MASK), lambda q: attention(q, content, MASK))
    states, words = array(content[0, :3]), array(previous[0])
    first = np.tanh(linear(decoder.initial, states.mean(0)))
    if query == "state":
        expected = [
            linear(decoder.combine, np.r_[d, attend(attention, d, states)[0]])
            for d in lstm(decoder.lstm, words, first)
        ]
    else:
        inputs = [np.r_[attend(attention, x, states)[0], x] for x in words]
        expected = lstm(decoder.lstm, inputs, first)
    close(found[0][0], expected)


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(("squash", "gamma"), [(False, 1.0), (False, 2.0), (True, 0.1)])
def test_heads_mix_as_probabilities(squash, gamma, copy):
    heads = Heads(SIZES, styled=True, sigmoid=squash, tempered=gamma != 1, copy=copy)
    heads.temperature.fill_(gamma)
    heads.balance.data.fill_(0.7)
    content, style = torch.randn(2, 1, 1, 5)
    source, attention = torch.tensor([[6, 21, 6]]), torch.tensor([[[0.5, 0.3, 0.2]]])

    def head(layer, x):
        scores = linear(layer.output, layer_norm(layer.norm, array(x[0, 0])))
        return softmax((sigmoid(scores) if squash else scores) / gamma)

    alpha = 0.5 + 0.5 * sigmoid(0.7)
    expected = alpha * head(heads.content, content) + (1 - alpha) * head(heads.style, style)
    if copy:
        gate = sigmoid(linear(heads.gate, array(content[0, 0])))[0]
        expected = np.r_[(1 - gate) * expected, 0, 0, 0]
        expected[[6, 21]] += gate * np.array([0.7, 0.3])
    prediction = heads(content, style, attention, source)
    close(prediction.distribution()[0, 0].exp(), expected)
    for word in np.flatnonzero(expected):
        close(prediction.log_probs(torch.tensor([[word]])).exp(), [[expected[word]]])
    assert prediction.top(3)[1][0, 0].tolist() == np.argsort(-expected)[:3].tolist()


def test_heads_start_at_the_words_frequencies():
    heads = Heads(SIZES, styled=True, sigmoid=False, tempered=False, copy=False)
    heads.prepare(SimpleNamespace(texts=SimpleNamespace(ids=np.array([5, 5, 5, 6, 33]))))
    counts = np.ones(20)
    counts[[5, 6, stylekit.UNKNOWN]] += 3, 1, 1
    for head in (heads.content, heads.style):
        close(head.output.bias, np.log(counts / 25))


def test_temperature_schedule():
    model = DualEncoder(COUNTS, temperature=100.0, temperature_end=0.01, temperature_steps=10)
    for step, gamma in [(1, 100), (6, 1), (11, 0.01), (500, 0.01)]:
        model.before_step(step)
        assert model.heads.temperature.item() == pytest.approx(gamma)


def test_follow_favours_matching_contexts_and_their_turn():
    follow, query = Follow(4), torch.randn(1, 9, 4)
    source = [4, 5, 6, 4, 5, 7, 4, 5, 6, stylekit.END]
    written = [4, 5, 6, 8, 4, 5, 7, 4]
    trail = follow.start(torch.tensor([source]))
    cues, _ = follow.advance(trail, torch.tensor([[stylekit.START, *written]]))

    def context(words, position, order):
        return ([stylekit.START] * 3 + words)[position + 3 - order : position + 3]

    expected = np.zeros((9, 10))
    for t, s, n in np.ndindex(9, 10, 3):
        weights, here = linear(follow.weights, array(query[0, t])), context(source, s, n + 1)
        if context(written, t, n + 1) == here:
            times = sum(context(written, i, n + 1) == here for i in range(t))
            places = sum(context(source, i, n + 1) == here for i in range(s))
            expected[t, s] += weights[n] + weights[3 + n] * (times == places)
    close(follow(query, cues)[0], expected)


@pytest.mark.parametrize("style_input", [False, True])
def test_only_style_input_tells_the_content_head_the_style(style_input):
    model, source = DualEncoder(COUNTS, adjuster=None, style_input=style_input), sentences([5, 6])
    first, second = (
        model.score(model.encode(source), source.ids, torch.tensor([style])).distribution()
        for style in (0, 1)
    )
    assert torch.equal(first, second) != style_input


def test_steering_reaches_the_decoders_input_and_its_output():
    steering, words, (content, style) = (
        Steering(SIZES),
        torch.randn(1, 1, 4),
        torch.randn(2, 1, 1, 5),
    )
    s, d = GAIN * layer_norm(steering.norm, array(style[0, 0])), array(content[0, 0])
    close(steering.before(words, style)[0, 0], array(words[0, 0]) + linear(steering.to_input, s))
    first, _, second = steering.to_output
    close(
        steering.after(content, style)[0, 0], d + linear(second, linear(first, np.r_[d, s]).clip(0))
    )


def test_the_adjuster_gets_the_style_states_the_previous_words_and_the_target_style(step):
    given = []
    step.model.adjuster.register_forward_pre_hook(lambda _, arguments: given.extend(arguments))
    Transfer(COUNTS)(step)
    states, _, previous, style = given
    assert states is step.encoded.style
    assert style.tolist() == [1, 0, 0]
    close(previous[0, :3], array(step.model.embeddings.words.weight[[stylekit.START, 5, 9]]))


@pytest.fixture
def step():
    source, target = sentences([5, 6, 7], [8], [9, 4]), sentences([5, 9], [10, 11, 12], [4])
    styles = torch.tensor([0, 1, 2]), torch.tensor([1, 0, 0])
    batch = stylekit.Batch(source, target, *styles, np.arange(3))
    return SharedStep(1, DualEncoder(COUNTS, embedding=4, tag_embedding=2, hidden=5), batch)


@pytest.mark.parametrize(
    ("loss", "side"), [(Transfer(COUNTS), "target"), (Reconstruction(), "source")]
)
def test_cross_entropy_is_a_mean_per_word(step, loss, side):
    answer, style = getattr(step.batch, side).ids, getattr(step.batch, f"{side}_style")
    table = array(step.model.score(step.encoded, answer, style).distribution())
    each = [-table[b, t, word] for (b, t), word in np.ndenumerate(answer.numpy()) if word]
    close(loss(step), np.mean(each))


def test_alignments(step):
    def means(encoding, kind):
        states = array(getattr(encoding, kind))
        return [row[mask].mean(0) for row, mask in zip(states, encoding.mask.numpy(), strict=True)]

    def distance(first, second):
        pairs = zip(first, second, strict=True)
        return np.mean([1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs])

    changed, kept = step.transfer.encoded_rewrite, step.reconstruction.encoded_rewrite
    x = means(step.encoded, "content")
    expected = distance(x, means(changed, "content")) + 2 - distance(x, x[-1:] + x[:-1])
    close(ContentAlignment()(step), expected)
    x = means(step.encoded, "style")
    expected = distance(x, means(kept, "style")) + 2 - distance(x, means(changed, "style"))
    close(StyleAlignment()(step), expected)
    kept, changed = means(kept, "style"), means(changed, "style")
    x, kept, changed = np.array([x, kept, changed]) - np.mean(x + changed, axis=0)
    close(StyleAlignment(centred=True)(step), distance(x, kept) + 2 - distance(x, changed))


def test_rewrite_is_the_best_words_and_passes_gradients_to_the_heads(step):
    best = step.transfer.prediction.distribution().argmax(2)
    hard = replace(step.transfer.rewrite, ids=best[..., None], weights=torch.ones(3, 4, 1))
    close(step.transfer.encoded_rewrite.content, array(step.model.encode_soft(hard).content))
    ContentAlignment()(step).backward()
    assert step.model.heads.content.output.weight.grad.abs().sum() > 0
