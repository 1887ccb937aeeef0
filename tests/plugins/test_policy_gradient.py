from itertools import permutations, product
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from helpers import COUNTS, REVIEWS, sentences, training_data, write

import stylekit
from stylekit_plugins.helpers import LanguageModel, Shape
from stylekit_plugins.losses.policy_gradient import PolicyGradient

OTHERS = ("transfer", "reconstruction", "content_alignment", "style_alignment")


@pytest.mark.slow
def test_this_loss_alone_moves_a_model_towards_the_target_style(tmp_path):
    words = {"cold": ["ice", "snow", "frost", "hail"], "hot": ["sun", "fire", "ember", "lava"]}
    files = {
        style: str(write(tmp_path / style, "\n".join(map(" ".join, product(own, repeat=4)))))
        for style, own in words.items()
    }
    alone = {f"losses.{name}": False for name in OTHERS} | {
        "dataset": {"name": "unpaired", "files": files},
        "losses.policy_gradient.share": 1,
        "model.copy": False,
        "search.sample": True,
        "search.beam": 1,
    }

    def share_in_target_style(steps):
        stylekit.run(REVIEWS, str(steps), overrides=alone | {"train.max_steps": steps})
        model = stylekit.load(str(steps))
        return fmean(
            word in words[target]
            for source, target in permutations(words)
            for line in model.transfer([" ".join(words[source])] * 50, target)
            for word in line.split()
        )

    assert share_in_target_style(1) < 0.7 < 0.9 < share_in_target_style(50)


def test_the_value_is_reinforce_with_the_previous_reward_as_its_baseline():
    written, logits = sentences([5, 6, 7], [8]), torch.randn(2, 4, 20)
    rewards = torch.rand(2, 5)
    loss = PolicyGradient(COUNTS)
    loss.rewards = lambda ids, ends, style: rewards.gather(1, ends)
    sampled = SimpleNamespace(target=written, prediction=stylekit.Logits(logits))
    step = SimpleNamespace(sample=lambda _: sampled, batch=SimpleNamespace(target_style=[0, 1]))
    terms = [
        (rewards[b, t + 1] - rewards[b, t]) * logits[b, t].log_softmax(0)[written.ids[b, t]]
        for b, length in enumerate([4, 2])
        for t in range(length)
    ]
    assert loss(step).item() == pytest.approx(-sum(terms).item() / 6, abs=1e-6)


def test_the_reward_falls_at_the_word_of_the_wrong_style():
    data = training_data(REVIEWS)
    counts = stylekit.Counts(words=len(data.vocabulary), tags=0, styles=2)
    loss = PolicyGradient(counts, rollouts=8, helper_hidden=16, helper_steps=100)
    loss.prepare(data, None)
    texts = ["N said the soup was awful .", "N said the soup was great ."] * 2
    rows = [[data.vocabulary.ids.get(t, stylekit.UNKNOWN) for t in data.split(s)] for s in texts]
    ends, styles = torch.tensor([[5, 6]] * 4), torch.tensor([0, 0, 1, 1])
    rewards = loss.rewards(sentences(*rows).ids, ends, styles)
    assert rewards.round().tolist() == [[1, 1], [1, 0], [1, 0], [1, 1]]
    assert not any(each.requires_grad for each in loss.parameters())


@torch.no_grad()
def test_roll_outs_keep_their_prefixes_and_follow_the_language_model():
    model = LanguageModel(Shape(words=8, hidden=4, steps=1))
    model.output.weight *= 20
    prefixes = torch.tensor([[5, 6, 0, 0, 0], [7, stylekit.END, 0, 0, 0]]).repeat(4000, 1)
    completed = model.complete(prefixes)
    assert torch.equal(completed[1::2], prefixes[1::2])
    assert torch.equal(completed[::2, :2], prefixes[::2, :2])
    scores = model.output(model.read(torch.tensor([[stylekit.START, 5, 6]])))[0, -1]
    scores[[stylekit.PAD, stylekit.START]] = -torch.inf
    shares = completed[::2, 2].bincount(minlength=8) / 4000
    torch.testing.assert_close(shares, scores.softmax(0), atol=0.03, rtol=0)
