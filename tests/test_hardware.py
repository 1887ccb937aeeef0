from functools import partial

import pytest
import torch
from torch import nn

from stylekit.hardware import full_precision, keep_recurrent_in_fp32


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "rnn"), reason="torch is older than 2.9")
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize(("device", "within"), [("cpu", "tf32"), ("cuda", "ieee")])
def test_full_precision_gives_back_the_users_own_settings(request, device, within):
    conv = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = "ieee"  # after which torch refuses to read its older switch
    with full_precision(torch.device(device)):
        assert torch.backends.cudnn.rnn.fp32_precision == within
    assert torch.backends.cudnn.rnn.fp32_precision == "tf32"


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_can_be_kept_out_of_autocast(kind):
    layer, inputs, state = kind(3, 4), torch.randn(5, 2, 3), torch.ones(1, 2, 4)
    expected, _ = layer(inputs.bfloat16().float(), (state, state) if kind is nn.LSTM else state)
    keep_recurrent_in_fp32(nn.Sequential(layer))
    state = state.bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found, _ = layer(inputs.bfloat16(), (state, state) if kind is nn.LSTM else state)
    torch.testing.assert_close(found, expected)
