"""What search and the losses rely on, for every registered model."""

import pytest
import torch
from helpers import COUNTS, sentences
from torch.testing import assert_close

import stylekit
from stylekit import Part
from stylekit_plugins.models.output.shortlist import Shortlist

EXTRAS = {"copy": True, "follow": True, "style_input": True}
PRINTED = {"decoder": Part(stylekit.decoders, "lstm", {"query": "previous_word"})}
VARIANTS = [EXTRAS, PRINTED, PRINTED | EXTRAS, {"style_encoder": None}, {"adjuster": None}]
VARIANTS.append({"adjuster": Part(stylekit.adjusters, "fixed_query"), "copy": True})
VARIANTS += [{"steer": True, "copy": True}, PRINTED | {"steer": True}]
PRETRAINED = ("prompted", "seq2seq")  # test_pretrained.py holds these to the same, by the kit
MODELS = [Part(stylekit.models, name) for name in stylekit.models.names() if name not in PRETRAINED]
MODELS += [Part(stylekit.models, "dual_encoder", options) for options in VARIANTS]
SOURCES = [[5, 6, 5, 6, 7, 25, 5, 6], [9], [20, 4, 20]]
TARGETS = [[5, 6, 8, 5, 6, 25], [10, 11, 12, 9, 9, 9, 9], [20]]
STYLES = torch.tensor([0, 2, 1])


@pytest.fixture(params=MODELS, ids=lambda part: "-".join([part.name, *part.options]))
def model(request):
    return request.param(COUNTS).eval()


def test_steps_give_the_teacher_forced_probabilities(model):
    encoding, target = model.encode(sentences(*SOURCES)), sentences(*TARGETS).ids
    whole = model.score(encoding, target, STYLES).distribution().exp()
    assert_close(whole.sum(2), torch.ones(target.shape))
    state, previous = model.start(encoding, STYLES), torch.full((3,), stylekit.START)
    for t in range(target.size(1)):
        prediction, state = model.step(state, previous)
        assert_close(prediction.distribution()[:, 0].exp(), whole[:, t])
        previous = target[:, t]


def test_padding_changes_nothing(model):
    def log_probs(rows):
        source, target = (sentences(*(side[i] for i in rows)) for side in (SOURCES, TARGETS))
        return model.score(model.encode(source), target.ids, STYLES[rows]).log_probs(target.ids)

    together = log_probs([0, 1, 2])
    for row in range(3):
        assert_close(log_probs([row])[0], together[row, : len(TARGETS[row]) + 1])


def test_a_state_selects_its_rows(model):
    state = model.start(model.encode(sentences(*SOURCES)), STYLES)
    _, state = model.step(state, torch.full((3,), stylekit.START))
    rows, words = torch.tensor([2, 0, 0]), torch.tensor([5, 9, 4])
    expected = model.step(state, words)[0].distribution()[rows]
    assert_close(model.step(state.select(rows), words[rows])[0].distribution(), expected)


def test_gradients_reach_every_parameter(model):
    target = sentences(*TARGETS)
    prediction = model.score(model.encode(sentences(*SOURCES)), target.ids, STYLES)
    prediction.log_probs(target.ids)[target.mask].sum().backward()
    parameters = model.named_parameters()
    assert [name for name, each in parameters if each.grad is None or not each.grad.any()] == []


def test_a_shortlist_of_every_word_is_exact():
    model = Part(stylekit.models, "dual_encoder", EXTRAS | {"shortlist": 40})(COUNTS)
    source, target = sentences(*SOURCES), sentences(*TARGETS).ids
    listed, plain = (
        model.train(mode).score(model.encode(source), target, STYLES) for mode in (True, False)
    )
    assert_close(listed.log_probs(target), plain.log_probs(target))
    assert_close(listed.distribution().exp(), plain.distribution().exp())
    assert_close(listed.top(3), plain.top(3))


def test_a_shortlist_is_exact_about_other_words_and_every_log_probability_is_finite():
    counts = stylekit.Counts(words=200, tags=7, styles=3)
    model = Part(stylekit.models, "dual_encoder", EXTRAS | {"shortlist": 16})(counts)
    source, target = sentences(*SOURCES), sentences(*TARGETS).ids
    listed, plain = (
        model.train(mode).score(model.encode(source), target, STYLES) for mode in (True, False)
    )
    assert not torch.allclose(listed.log_probs(target), plain.log_probs(target))
    assert_close(listed.log_probs(target + 100), plain.log_probs(target + 100))
    assert_close(listed.distribution(), plain.distribution())
    assert listed.distribution().isfinite().all()


def test_the_likeliest_word_is_the_best_one_allowed(model):
    if gate := dict(model.named_modules()).get("heads.gate"):  # so that copying decides some words
        gate.weight.data *= 30
    prediction = model.score(model.encode(sentences(*SOURCES)), sentences(*TARGETS).ids, STYLES)
    for banned in (torch.tensor([0]), torch.tensor([0, 1, 3, 5, 9])):
        expected = prediction.distribution().index_fill(2, banned, -torch.inf).argmax(2)
        assert torch.equal(prediction.likeliest(banned), expected)


def test_a_shortlists_sum_is_right_on_average():
    values, words = torch.rand(500), torch.tensor([[300, 7]])
    shortlists = [Shortlist(32, 500, words, words) for _ in range(300)]
    sums = torch.stack([(values[each.words] * each.correction.exp()).sum() for each in shortlists])
    assert sums.mean().item() == pytest.approx(values.sum().item(), rel=0.03)


def test_a_shortlist_is_the_corrected_softmax_over_its_words():
    counts = stylekit.Counts(words=200, tags=7, styles=3)
    model = Part(stylekit.models, "dual_encoder", {"shortlist": 16, "adjuster": None})(counts)
    target = sentences([150, 9, 77]).ids
    listed = model.score(model.encode(sentences([5, 120])), target, STYLES[:1])
    words, correction = listed.shortlist.words, listed.shortlist.correction
    assert len(words) < 30
    assert correction.max() > 2
    weights = torch.full([200], -torch.inf).index_put_((words,), correction)
    plain = (listed.exact.distribution() + weights).log_softmax(2)
    assert_close(listed.top(3), tuple(plain.topk(3)))
    found, expected = listed.log_probs(target), plain.gather(2, target[..., None])[..., 0]
    assert_close(found, expected)
    parameters = list(model.parameters())
    gradients = (
        torch.autograd.grad(x.sum(), parameters, retain_graph=True) for x in (found, expected)
    )
    assert_close(*gradients)


def test_a_shortlist_takes_rare_words_of_a_longer_sentence():
    model = Part(stylekit.models, "dual_encoder", EXTRAS | {"shortlist": 40})(COUNTS)
    source, target = sentences([5, 26]), sentences([5, 6, 7, 8, 9, 10, 26]).ids
    listed, plain = (
        model.train(mode).score(model.encode(source), target, STYLES[:1]) for mode in (True, False)
    )
    assert_close(listed.log_probs(target), plain.log_probs(target))
