"""Each fast path against the plain form, on values and on gradients."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from stylekit.hardware import has_native_bf16
from stylekit_plugins.fast import softmax
from stylekit_plugins.fast.attention import attention
from stylekit_plugins.fast.beams import SourceState
from stylekit_plugins.fast.deberta import near_positions_only
from stylekit_plugins.fast.dropout import Dropout


@pytest.mark.parametrize(("words", "length"), [(1, 5), (3, 20)])
def test_attention(words, length):
    inputs = [torch.randn(2, 3, n, 8, requires_grad=True) for n in (words, length, length)]
    bias, mask = torch.randn(1, 3, words, length), torch.zeros(2, 1, words, length)
    mask[0, ..., 3:] = torch.finfo().min
    fast, _ = attention(None, *inputs, mask, position_bias=bias)
    plain = functional.scaled_dot_product_attention(*inputs, mask + bias).transpose(1, 2)
    weights = torch.randn_like(plain)
    assert_close(*([each, *torch.autograd.grad(each, inputs, weights)] for each in (fast, plain)))


def both_softmaxes(scale):
    inputs = [
        (scale * torch.randn(*shape)).requires_grad_() for shape in ((3, 50, 8), (90, 8), [90])
    ]
    words, weights = torch.randint(90, (3, 50)), torch.randn(3, 50)
    fast = softmax.picked_log_softmax(*inputs, words)
    with torch.autocast("cpu", enabled=False):
        plain = functional.linear(*inputs).log_softmax(2).gather(2, words[..., None])[..., 0]
    return ([each, *torch.autograd.grad(each, inputs, weights)] for each in (fast, plain))


@pytest.mark.parametrize("scale", [1, 6], ids=["usual", "probabilities underflow"])
def test_picked_log_softmax(monkeypatch, scale):
    monkeypatch.setattr(softmax, "CHUNK", 1)
    assert_close(*both_softmaxes(scale), rtol=1e-4, atol=1e-3)


@pytest.mark.skipif(not has_native_bf16(torch.device("cpu")), reason="this CPU has no bf16")
def test_picked_log_softmax_in_bf16():
    with torch.autocast("cpu", torch.bfloat16):
        fast, plain = both_softmaxes(1)
    for found, expected in zip(fast, plain, strict=True):
        assert 0 < (found - expected).norm() / expected.norm() < 0.02


def test_dropout():
    dropout, values = Dropout(0.2), torch.ones(301, 333, requires_grad=True)
    torch.manual_seed(1)
    dropped = dropout(values)
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert_close(torch.autograd.grad(dropped.sum(), values)[0], dropped)
    assert not torch.equal(dropout(values), dropped)
    torch.manual_seed(1)
    assert torch.equal(dropout(values), dropped)
    assert torch.equal(dropout.eval()(values), values)


def test_a_beams_source_is_copied_only_when_a_row_changes_its_sentence():
    state = SourceState(torch.tensor([7, 8])).select(torch.tensor([0, 0, 1, 1]))
    assert state.select(torch.tensor([1, 0, 3, 3])).source is state.source
    for rows in ([0, 2, 2, 3], [0, 1, 2], [2, 3, 0, 1]):
        assert state.select(torch.tensor(rows)).source.equal(state.source[rows])


@pytest.mark.parametrize(("length", "positions"), [(1, 2), (5, 10), (8, 16), (9, 32), (40, 32)])
@torch.inference_mode()
def test_deberta_gives_the_same_with_only_the_near_positions(length, positions):
    import transformers

    config = transformers.DebertaV2Config(
        **{"hidden_size": 16, "intermediate_size": 16, "vocab_size": 20, "initializer_range": 1.0},
        **{"num_hidden_layers": 2, "num_attention_heads": 2, "pooler_hidden_size": 16},
        **{"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]},
        **{"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False},
    )
    network = transformers.DebertaV2ForSequenceClassification(config).eval()
    ids = torch.randint(20, (3, length))
    plain = network(ids).logits
    with near_positions_only(network, length):
        assert len(network.deberta.encoder.get_rel_embedding()) == positions
        assert_close(network(ids).logits, plain, atol=1e-4, rtol=1e-4)
    assert network(ids).logits.equal(plain)
