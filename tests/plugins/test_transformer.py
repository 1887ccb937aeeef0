import pytest
import torch
from helpers import TOY, refusal, sets
from torch import nn

import stylekit
from stylekit_plugins.transformer import Layer

PARTS = [f"model.{part}=transformer" for part in ("encoder", "style_encoder", "decoder")]


def test_a_decoder_layer_equals_torchs():
    ours = Layer(8, heads=2, width=12, dropout=0, decoder=True)
    theirs = nn.TransformerDecoderLayer(8, 2, 12, dropout=0, batch_first=True, norm_first=True)
    for mine, its in ((ours.own, theirs.self_attn), (ours.source, theirs.multihead_attn)):
        its.in_proj_weight.data = torch.cat([mine.query.weight, mine.key_and_value.weight])
        its.in_proj_bias.data = torch.cat([mine.query.bias, mine.key_and_value.bias])
        its.out_proj.load_state_dict(mine.output.state_dict())
    theirs.linear1, theirs.linear2 = ours.feed_forward[1], ours.feed_forward[3]
    states, source = torch.randn(2, 4, 8), torch.randn(2, 5, 8)
    earlier, mask = torch.ones(4, 4).tril().bool(), torch.arange(5) < torch.tensor([[5], [2]])
    found, _ = ours(
        states, earlier[None], None, (ours.source.keys_and_values(source), mask[:, None])
    )
    expected = theirs(states, source, ~earlier, memory_key_padding_mask=~mask)
    assert torch.allclose(found, expected, atol=1e-5)


@pytest.mark.slow
def test_it_learns_with_the_papers_adjuster_and_losses():
    small = [
        f"{part.partition('=')[0]}.{key}" for part in PARTS for key in ("layers=1", "width=32")
    ]
    result = stylekit.run(TOY, overrides=[*PARTS, *small, "train.max_steps=300"])
    assert result.scores["new-old"]["bleu"] > 90 > result.copy_scores["new-old"]["bleu"]
    assert "style_alignment" in (result.folder / "log.jsonl").read_text()


def test_heads_must_divide_the_width():
    assert "3 heads must divide" in refusal("run", TOY, *sets(*PARTS, "model.decoder.heads=3"))
