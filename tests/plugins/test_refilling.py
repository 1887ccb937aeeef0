"""Delete-and-refill, and back-translation."""

import pytest
import torch
from helpers import COUNTS, REVIEWS, TOY, refusal, sentences, sets, training_data, write

import stylekit
from stylekit.neural.training.step import SharedStep
from stylekit_plugins.models.delete_refill import GAP

RECIPE = f"""extends = "{REVIEWS}"
model = {{ name = "delete_refill", refiller = {{ embedding = 16, hidden = 32 }} }}
train.max_steps = 150
[losses]
reconstruction = {{ weight = 1.0, share = 1.0 }}
transfer = false
content_alignment = false
style_alignment = false
policy_gradient = false
"""


def test_a_run_of_marked_words_becomes_one_gap():
    data = training_data(REVIEWS)
    counts = stylekit.Counts(words=len(data.vocabulary), tags=0, styles=2)
    model = stylekit.models.get("delete_refill")(counts).eval()
    model.prepare(data)

    def ids(text):
        others = {"_": GAP, "Name": counts.words}
        return [others.get(word) or data.vocabulary.ids[word] for word in text.split()]

    source = sentences(ids("Name said the soup was awful sad day"), ids("what a happy view"))
    expected = [ids("Name said the soup was _ day"), ids("what a _ view")]
    found = model.delete(source)
    assert [
        row[mask][:-1].tolist() for row, mask in zip(found.ids, found.mask, strict=True)
    ] == expected


@pytest.mark.slow
def test_it_learns_to_change_style_from_reconstruction_alone(tmp_path):
    result = stylekit.run(write(tmp_path / "refill.toml", RECIPE))
    assert result.scores["all"]["accuracy"] > 90
    rewritten = stylekit.load(result.folder).transfer(
        ["N1234567 said the soup was awful ."], "good"
    )
    assert rewritten == ["N1234567 said the soup was great ."]


@pytest.mark.parametrize("name", ["dual_encoder", "style_embedding"])
def test_back_translation_scores_the_source_given_the_greedy_rewrite(name):
    counts = stylekit.Counts(words=COUNTS.words, tags=0, styles=2)
    model, source = stylekit.models.get(name)(counts), sentences([5, 6, 7], [8])
    styles = torch.tensor([0, 1]), torch.tensor([1, 0])
    step = SharedStep(25, model, stylekit.Batch(source, None, *styles, range(2)))
    rewrite = step.sample(2, temperature=0).target
    log_probs = model.score(model.encode(rewrite), source.ids, styles[0]).log_probs(source.ids)
    loss = stylekit.losses.get("back_translation")(counts, ramp_steps=100)
    assert torch.allclose(loss(step), -log_probs[source.mask].mean() / 4, atol=1e-5)


def test_back_translation_needs_both_directions():
    settings = sets("losses.back_translation=true", "train.directions=['new-old']")
    assert "needs both directions" in refusal("run", TOY, *settings)
