import platform

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from stylekit.packed import packed_layers


@pytest.mark.parametrize("rows", [1, 8, 301])
@pytest.mark.parametrize("length", [1, 3])
@torch.inference_mode()
def test_packed_layers_give_the_plain_results(rows, length):
    layers = nn.ModuleList(
        [nn.Linear(128, 200), nn.Linear(128, 200, bias=False), nn.LSTM(128, 64, batch_first=True)]
    )
    inputs, state = torch.randn(rows, length, 128), tuple(torch.randn(2, 1, rows, 64))

    def results():
        return (
            layers[0](inputs),
            layers[1](inputs[:, 0]),
            layers[2](inputs, state),
            layers[2](inputs),
        )

    with packed_layers(layers):
        fast = results()
    assert_close(fast, results())
    assert not any("forward" in vars(layer) for layer in layers)


@torch.inference_mode()
def test_new_weights_are_packed_again():
    layer, inputs = nn.Linear(128, 200, bias=False), torch.randn(2, 128)
    with packed_layers(layer):
        before = layer(inputs)
    layer.weight *= 2
    with packed_layers(layer):
        assert_close(layer(inputs), 2 * before)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="layers are packed only on x86")
@torch.no_grad()
def test_plain_layers_are_packed_and_those_that_remake_their_weights_are_not():
    plain, hooked = nn.Linear(256, 256), nn.utils.spectral_norm(nn.Linear(256, 256)).eval()
    hooked.weight_orig.normal_()  # as loading a run's weights does
    inputs = torch.randn(3, 256)
    with packed_layers(nn.Sequential(plain, hooked)):
        found = hooked(inputs)
        assert "forward" in vars(plain)
    torch.testing.assert_close(found, hooked(inputs))
